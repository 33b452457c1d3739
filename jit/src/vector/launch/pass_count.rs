//! An exact count that threads add to without a locked instruction, and without sharing a cache line.
//!
//! Each running thread holds a seat, which is the same in every count. Only its holder writes to a seat's share.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

pub const SEATS: usize = u64::BITS as usize;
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

/// This thread's seat, which is `SEATS` or more if it has none of its own. Its first count gets it one.
#[inline(always)]
pub fn seat() -> usize {
    SEAT.get()
}

#[cold]
fn take_seat() -> usize {
    let take_first_free = |taken: u64| taken.checked_add(1).map(|next| taken | next);
    let taken = RELEASE.try_with(|_| TAKEN.try_update(Ordering::Acquire, Ordering::Relaxed, take_first_free).ok());
    SEAT.set(taken.ok().flatten().map_or(STANDING, |before| before.trailing_ones() as usize));
    SEAT.get()
}

#[derive(Default)]
#[repr(C, align(64))]
pub struct Share(AtomicU64);

pub struct PassCount {
    /// By seat. Compiled code adds to these too.
    pub shares: Box<[Share]>,
}

impl PassCount {
    pub fn new() -> PassCount {
        PassCount { shares: (0..=STANDING).map(|_| Share::default()).collect() }
    }

    #[inline(always)]
    pub fn add(&self, passes: u64) {
        let seat = if seat() == NOT_YET_SEATED { take_seat() } else { seat() };
        let Share(share) = &self.shares[seat];
        if seat == STANDING {
            share.fetch_add(passes, Ordering::Relaxed);
        } else {
            share.store(share.load(Ordering::Relaxed).wrapping_add(passes), Ordering::Relaxed);
        }
    }

    pub fn get(&self) -> u64 {
        self.shares.iter().fold(0, |total, Share(share)| total.wrapping_add(share.load(Ordering::Relaxed)))
    }
}
