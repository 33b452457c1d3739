//! A ring at run time: the elements `view[(counter + offset) % len]`, which a routine keeps as one block of lanes.

use std::ptr::with_exposed_provenance_mut;

use crate::runtime::read_bits;

pub struct Ring {
    /// The word with the address of the elements, or of the lanes while a routine has those. The next has the offset,
    /// and the one after that is scratch.
    pub word: usize,
    /// The first of the words that can hold the lanes.
    pub scratch: usize,
    /// A power of two.
    pub len: u64,
    pub bytes: u32,
    pub lane_bytes: u32,
}

impl Ring {
    /// Whether the elements can serve as the lanes of a routine that starts at the iteration `first`.
    #[inline(always)]
    pub fn is_in_place(&self, words: &[u64], first: u64) -> bool {
        self.phase(words, first) == 0 && self.bytes == self.lane_bytes
    }

    /// The element that the first lane has.
    fn phase(&self, words: &[u64], first: u64) -> u64 {
        first.wrapping_add(words[self.word + 1]) & (self.len - 1)
    }

    /// Gives the lanes to a routine that starts at the iteration `first`.
    ///
    /// # Safety
    /// `words` are the kernel's, filled in, and the ring is in bounds.
    pub unsafe fn lend(&self, words: &mut [u64], first: u64) {
        if self.is_in_place(words, first) {
            return;
        }
        let (elements, phase) = (words[self.word], self.phase(words, first));
        words[self.word + 2] = elements;
        let lanes = words[self.scratch..].as_mut_ptr().expose_provenance() as u64;
        words[self.word] = lanes;
        for (element, lane, count) in self.halves(elements, lanes, phase) {
            // SAFETY: the ring is in bounds, and the scratch words hold all of its lanes.
            unsafe { copy((element, self.bytes), (lane, self.lane_bytes), count) };
        }
    }

    /// Undoes [`lend`](Self::lend), once the routine has returned.
    ///
    /// # Safety
    /// `lend` was called with the same arguments, and the elements may be written.
    pub unsafe fn take_back(&self, words: &mut [u64], first: u64) {
        if self.is_in_place(words, first) {
            return;
        }
        let (elements, phase) = (words[self.word + 2], self.phase(words, first));
        words[self.word] = elements;
        let lanes = words[self.scratch..].as_mut_ptr().expose_provenance() as u64;
        for (element, lane, count) in self.halves(elements, lanes, phase) {
            // SAFETY: as in `lend`.
            unsafe { copy((lane, self.lane_bytes), (element, self.bytes), count) };
        }
    }

    /// The parts from `phase` on and before it: the address of the first element, that of its lane, and the length.
    fn halves(&self, elements: u64, lanes: u64, phase: u64) -> [(u64, u64, u64); 2] {
        let (bytes, lane_bytes, rest) = (u64::from(self.bytes), u64::from(self.lane_bytes), self.len - phase);
        [(elements + phase * bytes, lanes, rest), (elements, lanes + rest * lane_bytes, phase)]
    }
}

/// Copies `count` integers between two addresses, each given with its size of integer. They are zero-extended or cut.
///
/// # Safety
/// Both arrays are valid, aligned and apart, and the second may be written.
unsafe fn copy((from, from_bytes): (u64, u32), (to, to_bytes): (u64, u32), count: u64) {
    let [source, target] = [from, to].map(|address| with_exposed_provenance_mut::<u8>(address as usize));
    // SAFETY: as the caller promises.
    unsafe {
        if from_bytes == to_bytes {
            return target.copy_from_nonoverlapping(source, count as usize * to_bytes as usize);
        }
        for place in 0..count {
            let bits = read_bits(from + place * u64::from(from_bytes), from_bytes.into());
            let target = target.add(place as usize * to_bytes as usize);
            match to_bytes {
                1 => target.write(bits as u8),
                2 => target.cast::<u16>().write(bits as u16),
                4 => target.cast::<u32>().write(bits as u32),
                _ => target.cast::<u64>().write(bits),
            }
        }
    }
}
