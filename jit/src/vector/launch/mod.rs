//! Runs kernels for compiled code: hoisted checks, alignment, tails, and when to try again.

mod kernel;
mod nest;
pub mod pass_count;
mod ring;

pub use self::kernel::{Gear, Kernel, Preparation};
pub use self::nest::{Lattice, Trips};
pub use self::ring::Ring;
use super::reduction::LONGEST_CHECKED_RUN;
use super::routine::Routines;

/// How many iterations scalar code ran last time. Compiled code zeroes it when the loop starts.
pub const BURST: usize = 0;
/// Where scalar code stops and launches again.
pub const SCALAR_END: usize = 1;
/// The first lane of an edge routine that has effect.
pub const WINDOW_START: usize = 2;
pub const WINDOW_END: usize = 3;
/// How many passes of masked loops each block may make.
pub const FUEL: usize = 4;
/// Scratch, for a routine to count those down.
pub const FUEL_LEFT: usize = 5;
/// The length of the view that a kernel with a streaming routine writes.
pub const OUTPUT_LEN: usize = 6;
pub const FIRST_FREE_WORD: usize = 7;

/// The most iterations that scalar code runs before the kernel gets another chance.
const LONGEST_BURST: u64 = 1024;
/// An output of this many bytes would not stay in the caches, with its inputs, until it is next used.
const LARGE_OUTPUT: u64 = 12 << 20;
const CACHE_LINE: u64 = 64;

#[cfg(target_arch = "x86_64")]
pub type Entry = unsafe extern "sysv64" fn(words: *mut u64, start: u64, end: u64) -> u64;
#[cfg(not(target_arch = "x86_64"))]
pub type Entry = unsafe extern "C" fn(words: *mut u64, start: u64, end: u64) -> u64;

/// Runs vector code from `index` on, and returns where it stopped. Unless that is `end`, scalar code goes on from there
/// to `words[SCALAR_END]`, which is further on.
///
/// # Safety
/// `words` has `kernel.word_count` words with the arguments and carried values in place, and each view in them is valid.
/// `index < end`. For `room` iterations from `index`, which don't go past `end`, the spans are in bounds and apart.
pub unsafe extern "C" fn launch(words: *mut u64, index: u64, end: u64, room: u64, kernel: &Kernel) -> u64 {
    // SAFETY: the caller provides this many words, and doesn't touch them during the call.
    let words = unsafe { std::slice::from_raw_parts_mut(words, kernel.word_count) };
    if kernel.is_signed && (index as i64) < 0 {
        words[SCALAR_END] = (end as i64).min(0) as u64;
        return index;
    }
    // SAFETY: the arguments are the caller's.
    let reached = unsafe { kernel.prepare_and_run(words, index, room) };
    kernel.passes.add(reached - index);
    if reached != end {
        // Where exits are dense, each launch wastes a block, so scalar code gets longer and longer turns.
        let was_worthwhile = reached - index >= kernel.shortest_run;
        words[BURST] = if was_worthwhile { 1 } else { (words[BURST] * 2).clamp(1, LONGEST_BURST) };
        words[SCALAR_END] = reached.saturating_add(words[BURST]).min(end);
    }
    reached
}

impl Kernel {
    /// Returns the first unfinished index.
    ///
    /// # Safety
    /// As for [`launch`].
    #[inline(always)]
    unsafe fn prepare_and_run(&self, words: &mut [u64], index: u64, mut room: u64) -> u64 {
        let Preparation { trips, lattices, reductions, .. } = &self.preparation;
        if !Trips::count(trips, words) && self.can_exit {
            return index;
        }
        for lattice in lattices {
            room = if room == 0 { 0 } else { lattice.room(words, index, room) };
        }
        if reductions.iter().any(|reduction| reduction.headroom.is_some()) {
            room = room.min(LONGEST_CHECKED_RUN);
        }
        if room < self.gears.edge.block || !reductions.iter().all(|reduction| reduction.can_start(words)) {
            return index;
        }
        lattices.iter().for_each(|lattice| lattice.aim(words));
        reductions.iter().for_each(|reduction| reduction.start(words, self.lane_bits, room));
        // SAFETY: every access has been checked, and every word filled in.
        let reached = unsafe { self.run(words, index, index + room) };
        reductions.iter().for_each(|reduction| reduction.finish(words, self.lane_bits, self.lanes as usize));
        reached
    }

    /// Returns the first unfinished index.
    ///
    /// # Safety
    /// `start..limit` is no shorter than the edge routine's block, and has passed the bounds and overlap checks. The
    /// words are filled in.
    #[inline(always)]
    unsafe fn run(&self, words: &mut [u64], start: u64, limit: u64) -> u64 {
        let (Routines { wide, narrower, edge, streaming }, rings) = (&self.gears, &self.preparation.rings);
        let call = |words: &mut [u64], gear: &Gear, first: u64, end: u64| {
            let entry = gear.entry.get().expect("kernels are linked before any call");
            // SAFETY: each `first..end` below is inside `start..limit`. It is whole blocks, or else longer than one
            // block of a body that can be repeated.
            unsafe {
                rings.iter().for_each(|ring| ring.lend(words, first));
                let reached = entry(words.as_mut_ptr(), first, end);
                rings.iter().for_each(|ring| ring.take_back(words, first));
                reached
            }
        };
        let mut index = start;
        if let Some(stream) = self.aligned.filter(|_| limit - start >= self.shortest_aligned) {
            let shift = stream.bytes.trailing_zeros();
            // The first iteration from `from` on whose element starts a group of `count` in memory.
            let boundary = |from: u64, count: u64, base: u64| {
                from + ((base >> shift).wrapping_add(from).wrapping_neg() & (count - 1))
            };
            if let Some(streaming) = streaming.as_ref().filter(|_| words[OUTPUT_LEN] << shift >= LARGE_OUTPUT) {
                // No cache line gets both kinds of store. Each part has at least a vector, and can be repeated.
                let first = boundary(start + edge.block, CACHE_LINE >> shift, words[stream.base]);
                let last = first + ((limit - edge.block - first) & !(streaming.block - 1));
                (words[WINDOW_START], words[WINDOW_END]) = (0, edge.block);
                for (gear, end) in [(edge, first), (streaming, last), (edge, limit)] {
                    index = call(words, gear, index, end).max(index);
                    if index < end {
                        break;
                    }
                }
                return index;
            }
            let goal = boundary(start, edge.block, words[stream.base]);
            if goal > start {
                (words[WINDOW_START], words[WINDOW_END]) = (0, goal - start);
                index = call(words, edge, start, start + edge.block).min(goal);
                if index < goal {
                    return index;
                }
            }
        }
        for gear in std::iter::once(wide).chain(narrower) {
            let rest = (limit - index) & (gear.block - 1);
            let (first, end) = match rest >= gear.shortest_rest && limit - start >= gear.block {
                true => (index.min(limit - gear.block), limit),
                false if limit - index >= gear.block => (index, limit - rest),
                false => continue,
            };
            index = call(words, gear, first, end).max(index);
            if index < end || index == limit || self.leaves_tail {
                return index;
            }
        }
        let whole_end = limit - ((limit - index) & (edge.block - 1));
        words[WINDOW_END] = edge.block;
        if index < whole_end {
            words[WINDOW_START] = 0;
            index = call(words, edge, index, whole_end);
            if index < whole_end || index == limit {
                return index;
            }
        }
        words[WINDOW_START] = index - (limit - edge.block);
        call(words, edge, limit - edge.block, limit)
    }
}
