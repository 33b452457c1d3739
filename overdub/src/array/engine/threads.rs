//! Shares the tiles of a loop nest between the calling thread and rayon's.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use overdub_arrays::plan::Tiling;
use overdub_ir::{Error, Result};
use smallvec::SmallVec;

/// A tile of the innermost loop is a multiple of this, so that it is whole vectors and cache lines.
const GRAIN: usize = 64;
/// How long the caller waits for the other threads before it sleeps, which costs about as long again.
const PATIENCE: Duration = Duration::from_micros(100);

/// The tiles that are left.
pub struct Tiles<'a> {
    extents: &'a [usize],
    tile: SmallVec<[usize; 4]>,
    count: usize,
    next: AtomicUsize,
}

impl Tiles<'_> {
    /// Calls `run` on tiles until none are left, with the start and the end of each loop. A failure comes with its tile.
    pub fn each(&self, mut run: impl FnMut(&[[usize; 2]]) -> Result<()>) -> Result<(), (usize, Error)> {
        let mut ranges = SmallVec::<[_; 4]>::from_elem([0; 2], self.extents.len());
        loop {
            let number = self.next.fetch_add(1, Ordering::Relaxed);
            if number >= self.count {
                return Ok(());
            }
            let mut rest = number;
            for ((range, &extent), &tile) in ranges.iter_mut().zip(self.extents).zip(&self.tile).rev() {
                let start = rest % extent.div_ceil(tile) * tile;
                (*range, rest) = ([start, extent.min(start + tile)], rest / extent.div_ceil(tile));
            }
            if let Err(error) = run(&ranges) {
                // Earlier tiles are all taken, so the first failure is still found.
                self.next.store(self.count, Ordering::Relaxed);
                return Err((number, error));
            }
        }
    }
}

/// Runs `work` on each thread. With several threads there are at least about `shares` tiles for each, to even out their loads.
pub fn share(
    tiling: &Tiling,
    shares: usize,
    work: impl Fn(&Tiles<'_>) -> Result<(), (usize, Error)> + Sync,
) -> Result<()> {
    let threads = if tiling.threads > 1 { tiling.threads.min(rayon_core::current_num_threads()) } else { 1 };
    let (extents, mut tile) = (&tiling.extents[..], SmallVec::<[usize; 4]>::from_slice(&tiling.tile));
    let count =
        |tile: &[usize]| extents.iter().zip(tile).map(|(extent, &tile)| extent.div_ceil(tile)).product::<usize>();
    for place in (0..tiling.divisible).filter(|_| threads > 1) {
        let shorter = tile[place].div_ceil((shares * threads).div_ceil(count(&tile)));
        tile[place] = tile[place].min(if place + 1 == extents.len() && extents[place] > GRAIN {
            shorter.next_multiple_of(GRAIN)
        } else {
            shorter
        });
    }
    let tiles = Tiles { extents, count: count(&tile), tile, next: AtomicUsize::new(0) };
    let threads = threads.min(tiles.count);
    if threads == 1 {
        return work(&tiles).map_err(|failure| failure.1);
    }
    let (failures, working) = (Mutex::new(Vec::new()), AtomicUsize::new(threads));
    let take_part = || {
        if let Err(failure) = work(&tiles) {
            failures.lock().unwrap_or_else(PoisonError::into_inner).push(failure);
        }
        working.fetch_sub(1, Ordering::Relaxed);
    };
    rayon_core::in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| take_part()));
        take_part();
        let start = Instant::now();
        while working.load(Ordering::Relaxed) > 0 && start.elapsed() < PATIENCE {
            std::hint::spin_loop();
        }
    });
    let failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
    failures.into_iter().min_by_key(|failure| failure.0).map_or(Ok(()), |failure| Err(failure.1))
}
