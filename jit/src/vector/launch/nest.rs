//! Inner loops and strides at run time: counts of passes, bounds checks, and a limit on wasted work.
//!
//! A lane may run a loop that scalar code would never reach, since an earlier iteration fails. That loop may be endless.
//! So the passes that a block with exits makes are limited, and longer loops are left to scalar code.

use super::FUEL;

/// The most passes of counted loops in a block that can exit.
const MOST_COUNTED_PASSES: u64 = 1 << 26;
/// The most passes of masked loops, and of the counted loops in them.
const MOST_MASKED_PASSES: u64 = 1 << 22;

/// A counted loop.
pub struct Trips {
    /// The word with its start, which becomes its count of passes. The next has its end.
    pub word: usize,
    pub is_signed: bool,
    /// The first word of the nearest counted loop around it.
    pub parent: Option<usize>,
    pub is_in_masked: bool,
}

impl Trips {
    /// The last has the count of passes in all those of the counted loops around.
    pub const WORDS: usize = 3;

    /// Fills in the words of `loops`, which has outer ones first, and the fuel. Returns whether a block is short enough
    /// to be wasted.
    pub fn count(loops: &[Trips], words: &mut [u64]) -> bool {
        let (mut counted, mut in_masked) = (0_u64, 1_u64);
        for &Trips { word, is_signed, parent, is_in_masked } in loops {
            let (start, end) = (words[word], words[word + 1]);
            let has_pass = if is_signed { (start as i64) < end as i64 } else { start < end };
            words[word] = if has_pass { end.wrapping_sub(start) } else { 0 };
            words[word + 2] = words[word].saturating_mul(parent.map_or(1, |parent| words[parent + 2]));
            counted = counted.saturating_add(words[word + 2]);
            in_masked = in_masked.saturating_add(if is_in_masked { words[word + 2] } else { 0 });
        }
        words[FUEL] = if in_masked == 1 { MOST_MASKED_PASSES } else { MOST_MASKED_PASSES / in_masked };
        counted <= MOST_COUNTED_PASSES
    }
}

/// The elements `view[offset + slope * counter + the sum of stride * pass]`, over the passes of counted loops.
pub struct Lattice {
    /// The word with the address of `view[offset]`. The next has the slope, which becomes a count of bytes, and the one
    /// after that the offset.
    pub word: usize,
    /// The word with the view's length.
    pub len: usize,
    pub bytes: u32,
    /// For each loop, the word with its count of passes, and that with the stride, which becomes a cursor's step.
    pub axes: Vec<[usize; 2]>,
}

impl Lattice {
    /// How many of the `wanted` iterations from `index` stay in bounds, given the loops' counts. `wanted` is not zero.
    ///
    /// The slope and strides count as signed. If the corners are in bounds without wrapping, so is all between them.
    pub fn room(&self, words: &[u64], index: u64, wanted: u64) -> u64 {
        if self.axes.iter().any(|&[trips, _]| words[trips] == 0) {
            return wanted;
        }
        let (last, slope) = (words[self.len].checked_sub(1), words[self.word + 1]);
        let first = words[self.word + 2].wrapping_add(slope.wrapping_mul(index));
        // How far the index may still go up and down.
        let Some(mut slack) = last.and_then(|last| Some([last.checked_sub(first)?, first])) else { return 0 };
        let side_and_size = |stride: u64| (usize::from((stride as i64) < 0), (stride as i64).unsigned_abs());
        for &[trips, stride] in &self.axes {
            let (side, size) = side_and_size(words[stride]);
            let Some(left) = size.checked_mul(words[trips] - 1).and_then(|reach| slack[side].checked_sub(reach)) else {
                return 0;
            };
            slack[side] = left;
        }
        let (side, size) = side_and_size(slope);
        if size.checked_mul(wanted - 1).is_some_and(|reach| reach <= slack[side]) {
            wanted
        } else {
            slack[side] / size + 1
        }
    }

    /// Turns the words from elements into bytes.
    pub fn aim(&self, words: &mut [u64]) {
        let bytes = u64::from(self.bytes);
        words[self.word + 1] = words[self.word + 1].wrapping_mul(bytes);
        for &[trips, step] in &self.axes {
            words[step] = words[step].wrapping_mul(bytes);
            words[step + 1] = words[step].wrapping_mul(words[trips]);
        }
    }
}
