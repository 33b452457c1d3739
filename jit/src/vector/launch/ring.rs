//! A ring at run time: the elements `view[(counter + offset) % len]`, which a routine keeps as one block of lanes.

use crate::runtime::read_bits;

pub struct Ring {
    /// The word with the view's address. Its length is the next.
    pub view: usize,
    /// The word that tells the routine where its lanes are. The next has the offset.
    pub word: usize,
    /// The first of the words that can hold the lanes.
    pub scratch: usize,
    /// A power of two.
    pub len: u64,
    pub bytes: u32,
    pub lane_bytes: u32,
}

impl Ring {
    pub fn is_in_bounds(&self, words: &[u64]) -> bool {
        words[self.view + 1] >= self.len
    }

    /// Gives the lanes to a routine that starts at the iteration `first`.
    ///
    /// # Safety
    /// `words` are the kernel's, and the ring is in bounds.
    #[inline]
    pub unsafe fn lend(&self, words: *mut u64, first: u64) {
        // SAFETY: the ring's words are among the kernel's, and its elements are in the view.
        unsafe {
            let (view, lanes) = (*words.add(self.view), words.add(self.scratch).expose_provenance() as u64);
            let phase = self.phase_if_moved(words, first);
            *words.add(self.word) = if phase.is_some() { lanes } else { view };
            for (element, lane) in phase.into_iter().flat_map(|phase| self.places(view, lanes, phase)) {
                write_bits(lane, self.lane_bytes, read_bits(element, self.bytes.into()));
            }
        }
    }

    /// Undoes [`lend`](Self::lend), once the routine has returned.
    ///
    /// # Safety
    /// As for `lend`, which was called with the same `first`. The view may be written.
    #[inline]
    pub unsafe fn take_back(&self, words: *mut u64, first: u64) {
        // SAFETY: as in `lend`.
        unsafe {
            let (view, lanes, phase) =
                (*words.add(self.view), *words.add(self.word), self.phase_if_moved(words, first));
            for (element, lane) in phase.into_iter().flat_map(|phase| self.places(view, lanes, phase)) {
                write_bits(element, self.bytes, read_bits(lane, self.lane_bytes.into()));
            }
        }
    }

    /// The element that the first lane has, unless the view can serve as the lanes.
    ///
    /// # Safety
    /// `words` are the kernel's.
    unsafe fn phase_if_moved(&self, words: *const u64, first: u64) -> Option<u64> {
        // SAFETY: the offset is among the kernel's words.
        let phase = first.wrapping_add(unsafe { *words.add(self.word + 1) }) & (self.len - 1);
        (phase != 0 || self.bytes != self.lane_bytes).then_some(phase)
    }

    /// The address of each element, and that of its lane.
    fn places(&self, view: u64, lanes: u64, phase: u64) -> impl Iterator<Item = (u64, u64)> + use<> {
        let (len, bytes, lane_bytes) = (self.len, u64::from(self.bytes), u64::from(self.lane_bytes));
        (0..len).map(move |lane| (view + ((phase + lane) & (len - 1)) * bytes, lanes + lane * lane_bytes))
    }
}

/// # Safety
/// `address` is that of a writable, aligned element of `bytes`.
unsafe fn write_bits(address: u64, bytes: u32, bits: u64) {
    let place = std::ptr::with_exposed_provenance_mut::<u8>(address as usize);
    // SAFETY: as the caller promises.
    unsafe {
        match bytes {
            1 => place.write(bits as u8),
            2 => place.cast::<u16>().write(bits as u16),
            4 => place.cast::<u32>().write(bits as u32),
            _ => place.cast::<u64>().write(bits),
        }
    }
}
