//! Which accesses of a launch happen before which, through barriers and through fences around strong accesses.
//!
//! One clock ticks at each barrier and fence, and blocks run one after another, numbered in that order.

use std::collections::HashMap;
use std::rc::Rc;

use crate::code::{Lanes, Scope, Space, each};
use crate::heap::space_of;

#[derive(Clone, Copy)]
pub struct Thread {
    /// 32 times the block's number, plus the warp's index in it.
    pub warp: u32,
    pub lane: usize,
}

/// Accesses of one class to the same bytes from one block, none of which is known to precede another.
#[derive(Clone, Copy, Default)]
pub struct Accesses {
    /// When the last was made. Zero if there are none.
    pub time: u32,
    pub warp: u32,
    /// Zero if several warps made them.
    pub lanes: Lanes,
    pub line: u32,
    /// One more than the index of earlier ones that could not be merged with these, or zero.
    older: u32,
}

/// For some threads and blocks, in the order of their keys, the time before which all their accesses are known of.
#[derive(Clone, Default)]
struct Knowledge(Option<Rc<[(u64, u32)]>>);

fn thread_key(warp: u32, lane: usize) -> u64 {
    u64::from(warp) << 6 | lane as u64
}

fn block_key(warp: u32) -> u64 {
    thread_key(warp / 32 * 32, 32)
}

impl Knowledge {
    fn of(mut entries: Vec<(u64, u32)>) -> Knowledge {
        entries.sort_by_key(|&(key, time)| (key, std::cmp::Reverse(time)));
        entries.dedup_by_key(|entry| entry.0);
        Knowledge(Some(entries.into()))
    }

    fn join(&mut self, other: &Knowledge) {
        match (&self.0, &other.0) {
            (None, _) => self.clone_from(other),
            (Some(own), Some(other)) if !Rc::ptr_eq(own, other) => *self = Knowledge::of([&own[..], other].concat()),
            _ => {}
        }
    }

    fn covers(&self, key: u64, time: u32) -> bool {
        let entries = self.0.as_deref().unwrap_or_default();
        entries.binary_search_by_key(&key, |entry| entry.0).is_ok_and(|index| time < entries[index].1)
    }
}

/// What fences have done for one thread. The arrays are indexed by scope.
#[derive(Clone, Default)]
struct View {
    /// Came with values that strong reads returned, and counts after the next fence.
    observed: [Knowledge; 2],
    acquired: Knowledge,
    /// Goes with the values of strong writes.
    released: [Knowledge; 2],
}

#[derive(Default)]
pub struct Order {
    now: u32,
    last_barrier: u32,
    /// For each block so far, whether it released anything to the others.
    published: Vec<bool>,
    /// By warp: the time before which the second lane's accesses precede the first's. Empty until a warp's barrier.
    lane_clocks: Vec<[[u32; 32]; 32]>,
    /// By thread of the block. Empty until a fence matters.
    views: Vec<View>,
    /// By scope: what goes with the value at each generic address.
    attached: [HashMap<u64, Knowledge>; 2],
    older: Vec<Accesses>,
    warps: usize,
}

impl Order {
    pub fn start_block(&mut self, warps: usize) {
        self.now += 1;
        self.warps = warps;
        self.published.push(false);
        self.lane_clocks.clear();
        self.views.clear();
        self.attached[Scope::Block as usize].clear();
        self.attached[Scope::Device as usize].retain(|&address, _| space_of(address) != Some(Space::Shared));
    }

    #[inline]
    fn block(&self) -> u32 {
        self.published.len() as u32 - 1
    }

    /// The number of a warp of the running block.
    #[inline]
    pub fn warp(&self, index: usize) -> u32 {
        self.block() * 32 + index as u32
    }

    fn view(&mut self, thread: Thread) -> &mut View {
        self.views.resize_with(self.warps * 32, View::default);
        &mut self.views[thread.warp as usize % 32 * 32 + thread.lane]
    }

    /// Gives each of some threads what any of them knows.
    fn pool(&mut self, threads: &[usize]) {
        let mut all = View::default();
        for view in threads.iter().map(|&thread| &self.views[thread]) {
            all.acquired.join(&view.acquired);
            all.observed.iter_mut().zip(&view.observed).for_each(|(all, own)| all.join(own));
        }
        for &thread in threads {
            (self.views[thread].acquired, self.views[thread].observed) = (all.acquired.clone(), all.observed.clone());
        }
    }

    pub fn block_barrier(&mut self) {
        self.now += 1;
        self.last_barrier = self.now;
        self.pool(&Vec::from_iter(0..self.views.len()));
    }

    pub fn warp_barrier(&mut self, index: usize, members: Lanes) {
        self.now += 1;
        self.lane_clocks.resize(self.warps, [[0; 32]; 32]);
        let clocks = &mut self.lane_clocks[index];
        let merged: [u32; 32] = std::array::from_fn(|other| match members >> other & 1 {
            1 => self.now,
            _ => each(members).map(|member| clocks[member][other]).max().unwrap_or(0),
        });
        each(members).for_each(|member| clocks[member] = merged);
        if !self.views.is_empty() {
            self.pool(&Vec::from_iter(each(members).map(|lane| index * 32 + lane)));
        }
    }

    pub fn fence(&mut self, index: usize, lanes: Lanes, scope: Scope) {
        self.now += 1;
        let warp = self.warp(index);
        for lane in each(lanes) {
            let mut own = vec![(thread_key(warp, lane), self.now), (block_key(warp), self.last_barrier)];
            if let Some(clocks) = self.lane_clocks.get(index) {
                own.extend((0..32).map(|other| (thread_key(warp, other), clocks[lane][other])));
            }
            let View { observed, acquired, released } = self.view(Thread { warp, lane });
            observed[..=scope as usize].iter().for_each(|observed| acquired.join(observed));
            let mut known = Knowledge::of(own);
            known.join(acquired);
            released[..=scope as usize].fill(known);
        }
    }

    /// Passes knowledge through `address` by a strong access.
    #[inline]
    pub fn communicate(&mut self, thread: Thread, address: u64, reads: bool, writes: bool) {
        if self.views.is_empty() && self.attached[Scope::Device as usize].is_empty() {
            return;
        }
        for scope in [Scope::Block, Scope::Device] {
            let mut known = self.attached[scope as usize].get(&address).filter(|_| reads).cloned().unwrap_or_default();
            let view = self.view(thread);
            view.observed[scope as usize].join(&known);
            if writes {
                let releases = view.released[scope as usize].0.is_some();
                known.join(&view.released[scope as usize]);
                let block = self.block() as usize;
                self.published[block] |= releases && scope == Scope::Device;
                match known.0 {
                    Some(_) => self.attached[scope as usize].insert(address, known),
                    None => self.attached[scope as usize].remove(&address),
                };
            }
        }
    }

    /// Of `earlier`, made by `thread`'s own warp, the lanes whose accesses no barrier of the warp puts before it.
    #[inline]
    fn unordered_lanes(&self, earlier: &Accesses, thread: Thread) -> Lanes {
        let others = earlier.lanes & !(1 << thread.lane);
        match self.lane_clocks.get(thread.warp as usize % 32) {
            Some(clocks) if earlier.time < self.now => {
                each(others).filter(|&lane| clocks[thread.lane][lane] <= earlier.time).map(|lane| 1 << lane).sum()
            }
            _ => others,
        }
    }

    /// Some of `earlier` and those before them that do not happen before what `thread` does now.
    #[inline]
    pub fn unordered(&self, earlier: &Accesses, thread: Thread, uncached: bool) -> Option<Accesses> {
        let mut earlier = *earlier;
        while earlier.time != 0 {
            let mut is_ordered = earlier.warp / 32 == thread.warp / 32 && earlier.time < self.last_barrier;
            if !is_ordered && earlier.warp == thread.warp && earlier.lanes != 0 {
                earlier.lanes = self.unordered_lanes(&earlier, thread);
                is_ordered = earlier.lanes == 0;
            }
            if !is_ordered && !self.is_acquired(&earlier, thread, uncached) {
                return Some(earlier);
            }
            earlier = self.older[(earlier.older as usize).checked_sub(1)?];
        }
        None
    }

    fn is_acquired(&self, earlier: &Accesses, thread: Thread, uncached: bool) -> bool {
        let Some(view) = self.views.get(thread.warp as usize % 32 * 32 + thread.lane) else { return false };
        let covers = |key| {
            view.acquired.covers(key, earlier.time)
                || uncached && view.observed.iter().any(|observed| observed.covers(key, earlier.time))
        };
        covers(block_key(earlier.warp))
            || earlier.lanes != 0 && each(earlier.lanes).all(|lane| covers(thread_key(earlier.warp, lane)))
    }

    /// An access that `thread` makes now, alone.
    #[inline]
    pub fn access(&self, thread: Thread, line: u32) -> Accesses {
        Accesses { time: self.now, warp: thread.warp, lanes: 1 << thread.lane, line, older: 0 }
    }

    /// Adds an access to others that it may not follow. Those that it does follow can be forgotten.
    #[inline]
    pub fn add(&mut self, accesses: &mut Accesses, thread: Thread, line: u32) {
        let mut new = Accesses { older: accesses.older, ..self.access(thread, line) };
        let mut keeps_apart = false;
        if accesses.time != 0 && accesses.warp / 32 != thread.warp / 32 {
            // Nothing can come to follow these, so whatever would race with the new access races with them.
            if !self.published[accesses.warp as usize / 32] {
                return;
            }
            keeps_apart = true;
        } else if accesses.time != 0 && accesses.time >= self.last_barrier {
            let same_warp = accesses.warp == thread.warp && accesses.lanes != 0;
            let merged = if same_warp { new.lanes | self.unordered_lanes(accesses, thread) } else { 0 };
            // Merging would move the others to after a fence that released them.
            if merged != new.lanes && accesses.time < self.now && !self.views.is_empty() {
                keeps_apart = !self.is_acquired(accesses, thread, false);
            } else {
                new.lanes = merged;
            }
        }
        if keeps_apart {
            self.older.push(*accesses);
            new.older = self.older.len() as u32;
        }
        *accesses = new;
    }
}
