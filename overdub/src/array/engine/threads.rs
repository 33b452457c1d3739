//! Shares the tiles of a loop nest between the calling thread and rayon's.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use overdub_arrays::plan::Tiling;
use overdub_ir::{Error, Result};
use smallvec::SmallVec;

use super::helpers::run_with_helpers;

/// A tile of the innermost loop is a multiple of this, so that it is whole vectors and cache lines.
const GRAIN: usize = 64;

/// The next tile of one thread's part. It has cache lines to itself.
#[repr(align(128))]
struct Cursor(AtomicUsize);

struct Shared<'a> {
    extents: &'a [usize],
    tile: SmallVec<[usize; 4]>,
    count: usize,
    parts: SmallVec<[Cursor; 4]>,
    /// The first tile that is known to fail. Those before it still run, so that the first failure is found.
    failed: AtomicUsize,
}

/// The tiles that are left. A thread begins with its own part, which its cache may hold from the run before.
pub struct Tiles<'a> {
    shared: &'a Shared<'a>,
    own_part: usize,
}

impl Shared<'_> {
    fn start_of(&self, part: usize) -> usize {
        self.count / self.parts.len() * part + (self.count % self.parts.len()).min(part)
    }
}

impl Tiles<'_> {
    /// Calls `run` on tiles until none are left, with the start and the end of each loop. A failure comes with its tile.
    pub fn each(&self, mut run: impl FnMut(&[[usize; 2]]) -> Result<()>) -> Result<(), (usize, Error)> {
        let Shared { extents, tile, parts, failed, .. } = self.shared;
        let (mut ranges, mut outcome) = (SmallVec::<[_; 4]>::from_elem([0; 2], extents.len()), Ok(()));
        for part in (self.own_part..parts.len()).chain(0..self.own_part) {
            let (first, end) = (self.shared.start_of(part), self.shared.start_of(part + 1));
            let numbers = std::iter::repeat_with(|| first + parts[part].0.fetch_add(1, Ordering::Relaxed));
            for number in numbers.take_while(|&number| number < end.min(failed.load(Ordering::Relaxed))) {
                let mut rest = number;
                for ((range, &extent), &tile) in ranges.iter_mut().zip(*extents).zip(tile).rev() {
                    let start = rest % extent.div_ceil(tile) * tile;
                    (*range, rest) = ([start, extent.min(start + tile)], rest / extent.div_ceil(tile));
                }
                if let Err(error) = run(&ranges) {
                    failed.fetch_min(number, Ordering::Relaxed);
                    outcome = Err((number, error));
                }
            }
        }
        outcome
    }
}

/// Runs `work` on each thread. With several threads there are at least about `tiling.shares` tiles for each.
pub fn share(tiling: &Tiling, work: impl Fn(&Tiles<'_>) -> Result<(), (usize, Error)> + Sync) -> Result<()> {
    let threads = if tiling.threads > 1 { tiling.threads.min(rayon_core::current_num_threads()) } else { 1 };
    let (extents, mut tile) = (&tiling.extents[..], SmallVec::<[usize; 4]>::from_slice(&tiling.tile));
    let count =
        |tile: &[usize]| extents.iter().zip(tile).map(|(extent, &tile)| extent.div_ceil(tile)).product::<usize>();
    for place in (0..tiling.divisible).filter(|_| threads > 1) {
        let shorter = tile[place].div_ceil((tiling.shares * threads).div_ceil(count(&tile)));
        tile[place] = tile[place].min(if place + 1 == extents.len() && extents[place] > GRAIN {
            shorter.next_multiple_of(GRAIN)
        } else {
            shorter
        });
    }
    let count = count(&tile);
    let parts = (0..threads.min(count)).map(|_| Cursor(AtomicUsize::new(0))).collect();
    let shared = &Shared { extents, count, tile, parts, failed: AtomicUsize::new(usize::MAX) };
    if shared.parts.len() == 1 {
        return work(&Tiles { shared, own_part: 0 }).map_err(|failure| failure.1);
    }
    let failures = Mutex::new(Vec::new());
    run_with_helpers(shared.parts.len() - 1, &|own_part| {
        if let Err(failure) = work(&Tiles { shared, own_part }) {
            failures.lock().unwrap_or_else(PoisonError::into_inner).push(failure);
        }
    });
    let failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
    failures.into_iter().min_by_key(|failure| failure.0).map_or(Ok(()), |failure| Err(failure.1))
}
