//! Runs kernels for compiled code: hoisted checks, alignment, tails, and when to try again.

mod nest;
mod overlap;
mod pass_count;
mod ring;

use std::sync::OnceLock;

pub use self::nest::{Lattice, Trips};
use self::overlap::Overlaps;
pub use self::overlap::Span;
use self::pass_count::PassCount;
pub use self::ring::Ring;
use super::body::Body;
use super::graph::{LaneOp, Stream};
use super::reduction::{LONGEST_CHECKED_RUN, Reduction};
use crate::runtime::read_bits;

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
pub const FIRST_FREE_WORD: usize = 6;

/// The most iterations that scalar code runs before the kernel gets another chance.
const LONGEST_BURST: u64 = 1024;

#[cfg(target_arch = "x86_64")]
pub type Entry = unsafe extern "sysv64" fn(words: *mut u64, start: u64, end: u64) -> u64;
#[cfg(not(target_arch = "x86_64"))]
pub type Entry = unsafe extern "C" fn(words: *mut u64, start: u64, end: u64) -> u64;

/// What the launcher checks and fills in, beyond the runs that compiled code has seen to.
#[derive(Default)]
pub struct Preparation {
    pub overlaps: Overlaps,
    /// Each word with an address that is to be replaced by the element there, and the element's size.
    pub fixed: Vec<(usize, u32)>,
    pub trips: Vec<Trips>,
    pub lattices: Vec<Lattice>,
    pub rings: Vec<Ring>,
    pub reductions: Vec<Reduction>,
}

/// One routine of a kernel.
pub struct Gear {
    /// The iterations in a block, a power of two.
    pub block: u64,
    /// The fewest iterations, left after whole blocks, that are worth a block that overlaps the one before.
    shortest_rest: u64,
    /// The code, once it is executable.
    pub entry: OnceLock<Entry>,
}

pub struct Kernel {
    pub preparation: Preparation,
    pub word_count: usize,
    lane_bits: u32,
    pub lanes: u64,
    /// The widest first. The last is the edge routine.
    pub gears: Vec<Gear>,
    /// The block of the edge routine, which no run is shorter than.
    edge_block: u64,
    /// Scalar code does fewer iterations than this in the time that a launch takes.
    pub shortest_run: u64,
    /// The stream that long runs bring to a vector boundary first.
    aligned: Option<Stream>,
    shortest_aligned: u64,
    pub is_signed: bool,
    can_exit: bool,
    /// Whether overlap is all that there is to prepare for.
    is_plain: bool,
    pub passes: PassCount,
}

/// Runs vector code from `index` on, and returns where it stopped. Scalar code goes on from there to
/// `words[SCALAR_END]`, which is further on unless the loop is done.
///
/// # Safety
/// `words` has `kernel.word_count` words with the arguments and carried values in place, and each view in them is valid.
/// `index < end`. Each run is in bounds for `room` iterations from `index`, which don't go past `end`.
pub unsafe extern "C" fn launch(kernel: &Kernel, words: *mut u64, index: u64, end: u64, room: u64) -> u64 {
    // SAFETY: the caller provides this many words, and doesn't touch them during the call.
    let words = unsafe { std::slice::from_raw_parts_mut(words, kernel.word_count) };
    if kernel.is_signed && (index as i64) < 0 {
        words[SCALAR_END] = (end as i64).min(0) as u64;
        return index;
    }
    // SAFETY: the runs are in bounds, and a plain kernel touches nothing else.
    let reached = unsafe {
        match kernel.is_plain {
            true if kernel.can_run(words, index, room) => kernel.run::<false>(words, index, index + room),
            true => index,
            false => kernel.prepare_and_run(words, index, room),
        }
    };
    kernel.passes.add(reached - index);
    if reached == end {
        words[SCALAR_END] = end;
        return end;
    }
    // Where exits are dense, each launch wastes a block, so scalar code gets longer and longer turns.
    let was_worthwhile = reached - index >= kernel.shortest_run;
    words[BURST] = if was_worthwhile { 1 } else { (words[BURST] * 2).clamp(1, LONGEST_BURST) };
    words[SCALAR_END] = reached.saturating_add(words[BURST]).min(end);
    reached
}

impl Kernel {
    /// A kernel whose routines have `blocks`, in the order of its gears.
    pub fn new(
        body: &Body,
        preparation: Preparation,
        word_count: usize,
        lanes: u32,
        blocks: &[u32],
        is_signed: bool,
    ) -> Kernel {
        let (cost, has_loops) = (body.cost() as u64, !body.loops.is_empty());
        let (block, edge_block) = (u64::from(blocks[0]), u64::from(blocks[blocks.len() - 1]));
        let gear = |&block: &u32| {
            let shortest_rest = match u64::from(block) {
                _ if !body.is_repeatable() => u64::MAX,
                // Such a block takes less time than a call.
                _ if cost <= 24 && !has_loops => 1,
                block => block / 2 + 1,
            };
            Gear { block: block.into(), shortest_rest, entry: OnceLock::new() }
        };
        let Preparation { fixed, trips, lattices, rings, reductions, .. } = &preparation;
        // Accesses that straddle cache lines matter only where memory sets the pace. Aligning moves iterations to other
        // lanes, which would make a float sum depend on addresses, and turn a ring.
        let aligns =
            cost <= 64 && !has_loops && rings.is_empty() && reductions.iter().all(|total| !total.ty.is_float());
        let loads = body.nodes.iter().filter_map(|node| match node.op {
            LaneOp::Load { stream, .. } => Some(stream),
            _ => None,
        });
        let mut streams = body.effects.stores.iter().map(|&(stream, _)| stream).chain(loads);
        let launch_cost = if reductions.is_empty() { 64 } else { 160 };
        Kernel {
            word_count,
            lane_bits: body.lane_bits,
            lanes: lanes.into(),
            gears: blocks.iter().map(gear).collect(),
            edge_block,
            shortest_run: match has_loops {
                true => edge_block,
                false => (launch_cost / cost.max(1)).min(if reductions.is_empty() { 16 } else { 64 }).max(edge_block),
            },
            aligned: streams.find(|stream| aligns && !stream.is_reversed),
            shortest_aligned: 16 * block,
            is_signed,
            can_exit: body.has(|op| op == LaneOp::Exit),
            is_plain: !has_loops && fixed.len() + trips.len() + lattices.len() + rings.len() + reductions.len() == 0,
            preparation,
            passes: PassCount::default(),
        }
    }

    #[inline(always)]
    fn can_run(&self, words: &[u64], index: u64, room: u64) -> bool {
        room >= self.edge_block && !self.preparation.overlaps.exist(words, index..index + room)
    }

    /// Returns the first unfinished index.
    ///
    /// # Safety
    /// As for [`launch`].
    #[inline(never)]
    unsafe fn prepare_and_run(&self, words: &mut [u64], index: u64, mut room: u64) -> u64 {
        let Preparation { fixed, trips, lattices, rings, reductions, .. } = &self.preparation;
        if !Trips::count(trips, words) && self.can_exit {
            return index;
        }
        for lattice in lattices {
            room = if room == 0 { 0 } else { lattice.room(words, index, room) };
        }
        if reductions.iter().any(|reduction| reduction.headroom.is_some()) {
            room = room.min(LONGEST_CHECKED_RUN);
        }
        let can_start = rings.iter().all(|ring| ring.is_in_bounds(words))
            && reductions.iter().all(|reduction| reduction.can_start(words))
            && self.can_run(words, index, room);
        if !can_start {
            return index;
        }
        for &(word, bytes) in fixed {
            // SAFETY: there is room, so the element is in bounds.
            words[word] = unsafe { read_bits(words[word], bytes.into()) };
        }
        lattices.iter().for_each(|lattice| lattice.aim(words));
        reductions.iter().for_each(|reduction| reduction.start(words, self.lane_bits, room));
        // SAFETY: every access has been checked, and every word filled in.
        let reached = unsafe { self.run::<true>(words, index, index + room) };
        reductions.iter().for_each(|reduction| reduction.finish(words, self.lane_bits, self.lanes as usize));
        reached
    }

    /// Returns the first unfinished index.
    ///
    /// # Safety
    /// `start..limit` is no shorter than the edge routine's block, and has passed the bounds and overlap checks. The
    /// words are filled in.
    #[inline(always)]
    unsafe fn run<const MAY_HAVE_RINGS: bool>(&self, words: &mut [u64], start: u64, limit: u64) -> u64 {
        let (edge, full) = self.gears.split_last().expect("a kernel has an edge routine");
        let rings: &[Ring] = if MAY_HAVE_RINGS { &self.preparation.rings } else { &[] };
        let call = |words: &mut [u64], gear: &Gear, first: u64, end: u64| {
            let (entry, words) = (gear.entry.get().expect("kernels are linked before any call"), words.as_mut_ptr());
            // SAFETY: each `first..end` below is inside `start..limit`. It is whole blocks, or else longer than one
            // block of a body that can be repeated.
            unsafe {
                rings.iter().for_each(|ring| ring.lend(words, first));
                let reached = entry(words, first, end);
                rings.iter().for_each(|ring| ring.take_back(words, first));
                reached
            }
        };
        let mut index = start;
        if limit - start >= self.shortest_aligned
            && let Some(goal) = self.first_aligned(words, start).filter(|&goal| goal > start)
        {
            (words[WINDOW_START], words[WINDOW_END]) = (0, goal - start);
            index = call(words, edge, start, start + edge.block).min(goal);
            if index < goal {
                return index;
            }
        }
        for gear in full {
            let rest = (limit - index) & (gear.block - 1);
            let (first, end) = match rest >= gear.shortest_rest && limit - start >= gear.block {
                true => (index.min(limit - gear.block), limit),
                false if limit - index >= gear.block => (index, limit - rest),
                false => continue,
            };
            index = call(words, gear, first, end).max(index);
            if index < end || index == limit {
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

    /// The first iteration from `start` on at which the aligned stream is at a vector boundary.
    fn first_aligned(&self, words: &[u64], start: u64) -> Option<u64> {
        let Stream { base, bytes, .. } = self.aligned?;
        let element = (words[base] >> bytes.trailing_zeros()).wrapping_add(start);
        Some(start + (element.wrapping_neg() & (self.lanes - 1)))
    }
}
