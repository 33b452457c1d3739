//! An exact count that threads add to without a locked instruction, and without sharing a cache line.
//!
//! Each running thread holds a seat, which is the same in every count. Only its holder writes to a seat's share.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

const SEATS: usize = u64::BITS as usize;
/// Threads that find no seat have this one together.
const STANDING: usize = SEATS;
const NOT_YET_SEATED: usize = usize::MAX;

/// A bit for each seat.
static TAKEN: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static SEAT: Cell<usize> = const { Cell::new(NOT_YET_SEATED) };
    static RELEASE: Release = const { Release };
}

/// Gives up the thread's seat when the thread ends.
struct Release;

impl Drop for Release {
    fn drop(&mut self) {
        let seat = SEAT.replace(STANDING);
        if seat < SEATS {
            TAKEN.fetch_and(!(1 << seat), Ordering::Release);
        }
    }
}

#[cold]
fn take_seat() -> usize {
    let take_first_free = |taken: u64| taken.checked_add(1).map(|next| taken | next);
    let taken = RELEASE.try_with(|_| TAKEN.try_update(Ordering::Acquire, Ordering::Relaxed, take_first_free).ok());
    SEAT.set(taken.ok().flatten().map_or(STANDING, |before| before.trailing_ones() as usize));
    SEAT.get()
}

#[derive(Default)]
#[repr(align(64))]
struct Share(AtomicU64);

#[derive(Default)]
pub struct PassCount {
    first: Share,
    /// The shares from the second seat on, which most kernels never need.
    others: OnceLock<Box<[Share]>>,
}

impl PassCount {
    #[inline(always)]
    pub fn add(&self, passes: u64) {
        let seat = if SEAT.get() == NOT_YET_SEATED { take_seat() } else { SEAT.get() };
        let Share(share) = match seat {
            0 => &self.first,
            _ => &self.others.get_or_init(|| (0..SEATS).map(|_| Share::default()).collect())[seat - 1],
        };
        if seat == STANDING {
            share.fetch_add(passes, Ordering::Relaxed);
        } else {
            share.store(share.load(Ordering::Relaxed).wrapping_add(passes), Ordering::Relaxed);
        }
    }

    pub fn get(&self) -> u64 {
        let shares = self.others.get().into_iter().flatten().chain([&self.first]);
        shares.fold(0, |total, Share(share)| total.wrapping_add(share.load(Ordering::Relaxed)))
    }
}
