//! Runs kernels for compiled code: hoisted bounds and overlap checks, alignment, tails, and when to try again.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::access::Offset;
use super::reduction::{LONGEST_CHECKED_RUN, Reduction};

/// How many iterations scalar code ran last time. Compiled code zeroes it when the loop starts.
pub const BURST: usize = 0;
/// Where scalar code stops and launches again.
pub const SCALAR_END: usize = 1;
/// The first lane of an edge routine that has effect.
pub const WINDOW_START: usize = 2;
pub const WINDOW_END: usize = 3;
pub const FIRST_FREE_WORD: usize = 4;

/// The most iterations that scalar code runs before the kernel gets another chance.
const LONGEST_BURST: u64 = 1024;

#[cfg(target_arch = "x86_64")]
pub type Entry = unsafe extern "sysv64" fn(words: *mut u64, start: u64, end: u64) -> u64;
#[cfg(not(target_arch = "x86_64"))]
pub type Entry = unsafe extern "C" fn(words: *mut u64, start: u64, end: u64) -> u64;

pub struct Access {
    pub kind: AccessKind,
    /// The word with the view's address. Its length is the next.
    pub view: usize,
    pub bytes: u64,
    /// The word that the kernel reads: an address, or for `Fixed` the element itself.
    pub word: usize,
}

pub enum AccessKind {
    Stream {
        offset: Offset<usize>,
        is_written: bool,
        /// Whether the element is the offset minus the index, and not plus it.
        is_reversed: bool,
    },
    Fixed(Offset<usize>),
    /// Any element may be read.
    Table,
}

pub struct Kernel {
    pub accesses: Vec<Access>,
    pub reductions: Vec<Reduction>,
    pub word_count: usize,
    pub lane_bits: u32,
    pub lanes: u64,
    /// The iterations in a block of the wide routine.
    pub block: u64,
    /// Roughly how many instructions an iteration takes.
    pub cost: u64,
    pub is_signed: bool,
    /// The wide routine and the edge routine, once their code is executable.
    pub entries: OnceLock<[Entry; 2]>,
    pub iterations_run: AtomicU64,
}

/// Runs vector code from `index` on, and returns where it stopped. Scalar code goes on from there to
/// `words[SCALAR_END]`, which is further on unless the loop is done.
///
/// # Safety
/// `words` has `kernel.word_count` words with the captures and carried values in place, each captured view is valid,
/// and `index < end`.
pub unsafe extern "C" fn launch(kernel: &Kernel, words: *mut u64, index: u64, end: u64) -> u64 {
    // SAFETY: the caller provides this many words, and doesn't touch them during the call.
    let words = unsafe { std::slice::from_raw_parts_mut(words, kernel.word_count) };
    if kernel.is_signed && (index as i64) < 0 {
        words[SCALAR_END] = (end as i64).min(0) as u64;
        return index;
    }
    let mut limit = kernel.in_bounds_until(words, index, end);
    if kernel.reductions.iter().any(|reduction| reduction.headroom.is_some()) {
        limit = limit.min(index.saturating_add(LONGEST_CHECKED_RUN));
    }
    let can_run = limit - index >= kernel.lanes
        && kernel.reductions.iter().all(|reduction| reduction.can_start(words))
        && !kernel.overlaps(words, index..limit);
    // SAFETY: every access is in bounds from `index` to `limit`, and what is written overlaps nothing else.
    let reached = if can_run { unsafe { kernel.run(words, index, limit) } } else { index };
    // Where exits are dense, each launch wastes a block, so scalar code gets longer and longer turns.
    let was_worthwhile = reached - index >= kernel.shortest_run();
    words[BURST] = if was_worthwhile { 1 } else { (words[BURST] * 2).clamp(1, LONGEST_BURST) };
    words[SCALAR_END] = reached.saturating_add(words[BURST]).min(end);
    reached
}

impl Kernel {
    /// Scalar code does fewer iterations than this in the time that a launch takes.
    pub fn shortest_run(&self) -> u64 {
        (160 / self.cost.max(1)).clamp(self.lanes, if self.reductions.is_empty() { 32 } else { 64 })
    }

    /// The end of the run of iterations from `index` in which every access is in bounds.
    fn in_bounds_until(&self, words: &[u64], index: u64, end: u64) -> u64 {
        let room = |access: &Access| {
            let len = words[access.view + 1];
            match &access.kind {
                AccessKind::Stream { offset, is_reversed: true, .. } => {
                    let first = offset.value(words).wrapping_sub(index);
                    if first < len { first + 1 } else { 0 }
                }
                AccessKind::Stream { offset, .. } => len.saturating_sub(index.wrapping_add(offset.value(words))),
                AccessKind::Fixed(offset) if offset.value(words) < len => u64::MAX,
                AccessKind::Table if len > 0 => u64::MAX,
                _ => 0,
            }
        };
        index + self.accesses.iter().map(room).fold(end - index, u64::min)
    }

    fn overlaps(&self, words: &[u64], iterations: Range<u64>) -> bool {
        if !self.accesses.iter().any(Access::is_written) {
            return false;
        }
        let extents: SmallVec<[Range<u64>; 12]> =
            self.accesses.iter().map(|access| access.extent(words, &iterations)).collect();
        self.accesses.iter().enumerate().filter(|(_, access)| access.is_written()).any(|(place, _)| {
            let written = &extents[place];
            extents
                .iter()
                .enumerate()
                .any(|(other, extent)| other != place && extent.start < written.end && written.start < extent.end)
        })
    }

    /// Returns the first unfinished index.
    ///
    /// # Safety
    /// `start..limit` is at least one vector long, and has passed the bounds and overlap checks.
    unsafe fn run(&self, words: &mut [u64], start: u64, limit: u64) -> u64 {
        for access in &self.accesses {
            // SAFETY: the bounds check covers the fixed elements.
            words[access.word] = unsafe { access.word_value(words) };
        }
        self.reductions.iter().for_each(|reduction| reduction.start(words, self.lane_bits, limit - start));
        let &[wide, edge] = self.entries.get().expect("kernels are linked before any call");
        let mut index = start;
        let mut misalignment = self.lanes_to_alignment(words, start, limit);
        while index < limit {
            // The routine covers `first..end`, and has effect in `index..goal`.
            let (entry, first, end, goal) = match limit - index {
                _ if misalignment > 0 => (edge, index, index + self.lanes, index + std::mem::take(&mut misalignment)),
                left if left >= self.block => (wide, index, limit - left % self.block, limit - left % self.block),
                left if left >= self.lanes => (edge, index, limit - left % self.lanes, limit - left % self.lanes),
                _ => (edge, limit - self.lanes, limit, limit),
            };
            (words[WINDOW_START], words[WINDOW_END]) = (index - first, (goal - first).min(self.lanes));
            // SAFETY: `first..end` is whole blocks of that routine inside `start..limit`, and its words are set.
            index = unsafe { entry(words.as_mut_ptr(), first, end) }.min(goal);
            if index < goal {
                break;
            }
        }
        self.reductions.iter().for_each(|reduction| reduction.finish(words, self.lane_bits, self.lanes as usize));
        self.iterations_run.fetch_add(index - start, Ordering::Relaxed);
        index
    }

    /// How many iterations bring a stream, for choice a written one, to a vector boundary, if that pays.
    fn lanes_to_alignment(&self, words: &[u64], start: u64, limit: u64) -> u64 {
        // Accesses that straddle cache lines matter only where memory sets the pace.
        let pays = self.cost <= 64 && limit - start >= 8 * self.block;
        // Aligning moves iterations to other lanes, which would make a float sum depend on addresses.
        let may = self.reductions.iter().all(|reduction| !reduction.ty.is_float());
        let is_forward = |access: &&Access| matches!(access.kind, AccessKind::Stream { is_reversed: false, .. });
        let streams = self.accesses.iter().filter(is_forward).filter(|_| pays && may);
        streams.min_by_key(|access| !access.is_written()).map_or(0, |access| {
            let element = (words[access.word] / access.bytes).wrapping_add(start);
            element.wrapping_neg() % self.lanes
        })
    }
}

impl Access {
    fn is_written(&self) -> bool {
        matches!(self.kind, AccessKind::Stream { is_written: true, .. })
    }

    fn address(&self, words: &[u64], element: u64) -> u64 {
        words[self.view].wrapping_add(element.wrapping_mul(self.bytes))
    }

    /// The addresses that `iterations` touch, given that they are in bounds.
    fn extent(&self, words: &[u64], iterations: &Range<u64>) -> Range<u64> {
        let (first, count) = match &self.kind {
            AccessKind::Stream { offset, is_reversed: true, .. } => {
                (offset.value(words).wrapping_sub(iterations.end - 1), iterations.end - iterations.start)
            }
            AccessKind::Stream { offset, .. } => {
                (iterations.start.wrapping_add(offset.value(words)), iterations.end - iterations.start)
            }
            AccessKind::Fixed(offset) => (offset.value(words), 1),
            AccessKind::Table => (0, words[self.view + 1]),
        };
        self.address(words, first)..self.address(words, first + count)
    }

    /// # Safety
    /// A fixed element is in bounds.
    unsafe fn word_value(&self, words: &[u64]) -> u64 {
        match &self.kind {
            AccessKind::Stream { offset, .. } => self.address(words, offset.value(words)),
            AccessKind::Table => words[self.view],
            // SAFETY: the element is in bounds, as the caller promises.
            AccessKind::Fixed(offset) => unsafe {
                crate::runtime::read_bits(self.address(words, offset.value(words)), self.bytes)
            },
        }
    }
}

impl Offset<usize> {
    fn value(&self, words: &[u64]) -> u64 {
        let term = |&(word, is_subtracted): &(usize, bool)| {
            if is_subtracted { words[word].wrapping_neg() } else { words[word] }
        };
        self.terms.iter().map(term).fold(self.constant, u64::wrapping_add)
    }
}
