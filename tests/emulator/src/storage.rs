//! The bytes of one allocation or variable, and which of them have been written.

use std::ops::Range;

/// What the host sees of a byte that nothing wrote.
pub const POISON: u8 = 0xa5;

#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub size: usize,
    pub alignment: usize,
}

#[derive(Default)]
pub struct Storage {
    bytes: Vec<u8>,
    /// A bit for each byte. No aligned access spans two of these words.
    written: Vec<u16>,
    pub alignment: usize,
}

/// The words of `written` that hold `range`, each with its bits.
fn words(range: Range<usize>) -> impl Iterator<Item = (usize, u16)> {
    (range.start / 16..range.end.div_ceil(16)).map(move |word| {
        let (first, end) = (range.start.saturating_sub(word * 16), (range.end - word * 16).min(16));
        (word, ((1u32 << end) - (1u32 << first)) as u16)
    })
}

#[inline]
fn bits_of(offset: usize, size: usize) -> u16 {
    (((1u32 << size) - 1) << (offset % 16)) as u16
}

impl Storage {
    pub fn new(layout: Layout) -> Self {
        Storage { bytes: vec![0; layout.size], written: vec![0; layout.size.div_ceil(16)], alignment: layout.alignment }
    }

    /// Starts afresh without giving the memory back.
    pub fn reset(&mut self, layout: Layout) {
        self.bytes.resize(layout.size, 0);
        self.written.clear();
        self.written.resize(layout.size.div_ceil(16), 0);
        self.alignment = layout.alignment;
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Whether all of an aligned access of at most 16 bytes has been written.
    #[inline]
    pub fn is_written(&self, offset: usize, size: usize) -> bool {
        !self.written[offset / 16] & bits_of(offset, size) == 0
    }

    #[inline]
    pub fn read(&self, offset: usize, size: usize) -> u64 {
        match self.bytes[offset..offset + size] {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            ref bytes => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
        }
    }

    #[inline]
    pub fn write(&mut self, offset: usize, size: usize, value: u64) {
        let bytes = &mut self.bytes[offset..offset + size];
        match size {
            4 => bytes.copy_from_slice(&(value as u32).to_le_bytes()),
            8 => bytes.copy_from_slice(&value.to_le_bytes()),
            _ => bytes.copy_from_slice(&value.to_le_bytes()[..size]),
        }
        self.written[offset / 16] |= bits_of(offset, size);
    }

    /// Marks `range` as written, for the caller to fill.
    pub fn overwrite(&mut self, range: Range<usize>) -> &mut [u8] {
        for (word, bits) in words(range.clone()) {
            self.written[word] |= bits;
        }
        &mut self.bytes[range]
    }

    /// The bytes of `range`, with [`POISON`] for those never written, and the places of those within it.
    pub fn copy_out(&self, range: Range<usize>) -> (Vec<u8>, Vec<u32>) {
        let (mut bytes, mut gaps) = (self.bytes[range.clone()].to_vec(), Vec::new());
        for (word, bits) in words(range.clone()) {
            for bit in crate::code::each(u32::from(bits & !self.written[word])) {
                let place = word * 16 + bit - range.start;
                bytes[place] = POISON;
                gaps.push(place as u32);
            }
        }
        (bytes, gaps)
    }

    pub fn forget(&mut self, offset: usize) {
        self.written[offset / 16] &= !bits_of(offset, 1);
    }
}
