//! Lends work to the threads of rayon's current pool, without waiting for one that has not begun.
//!
//! A rayon scope would wait for each thread to wake, which can take longer than the work.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// How long the caller waits for the others to finish before it sleeps, which costs about as long again.
const PATIENCE: Duration = Duration::from_micros(100);

type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// Where helpers find one thread's work. A helper that comes late takes part in the next, so invitations never pile up.
struct Desk {
    owner: Thread,
    offer: Mutex<Offer>,
    /// The helpers that are running the work.
    busy: AtomicUsize,
}

#[derive(Default)]
struct Offer {
    work: Option<Work<'static>>,
    /// The helpers that the work can use, and those that it has had.
    wanted: usize,
    joined: usize,
    /// The helpers that are on their way.
    invited: usize,
    panic: Option<Box<dyn Any + Send>>,
}

thread_local!(static DESK: Cell<Option<Arc<Desk>>> = const { Cell::new(None) });

/// Runs `work(0)`, and meanwhile `work(1)` up to `work(helpers)` on as many other threads as come in time.
pub fn run_with_helpers(helpers: usize, work: Work<'_>) {
    let new = || Arc::new(Desk { owner: std::thread::current(), offer: Mutex::default(), busy: AtomicUsize::new(0) });
    let desk = DESK.try_with(Cell::take).ok().flatten().unwrap_or_else(new);
    let closing = Closing(&desk);
    let missing = {
        let mut offer = desk.offer();
        // SAFETY: `closing` withdraws the reference, and waits for each helper that has it, before this function is left.
        offer.work = Some(unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) });
        let missing = helpers.saturating_sub(offer.invited);
        (offer.wanted, offer.joined, offer.invited) = (helpers, 0, offer.invited + missing);
        missing
    };
    std::iter::repeat_n(desk.clone(), missing).for_each(|desk| rayon_core::spawn(move || desk.help()));
    work(0);
    drop(closing);
    let panic = desk.offer().panic.take();
    let _ = DESK.try_with(|kept| kept.set(Some(desk)));
    if let Some(payload) = panic {
        resume_unwind(payload);
    }
}

impl Desk {
    fn offer(&self) -> MutexGuard<'_, Offer> {
        self.offer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn help(&self) {
        let mut offer = self.offer();
        offer.invited -= 1;
        let Some(work) = offer.work.filter(|_| offer.joined < offer.wanted) else { return };
        offer.joined += 1;
        self.busy.fetch_add(1, Ordering::Relaxed);
        let place = offer.joined;
        drop(offer);
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| work(place))) {
            self.offer().panic = Some(payload);
        }
        if self.busy.fetch_sub(1, Ordering::Release) == 1 {
            self.owner.unpark();
        }
    }
}

struct Closing<'a>(&'a Desk);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.offer().work = None;
        let start = Instant::now();
        while self.0.busy.load(Ordering::Acquire) > 0 {
            if start.elapsed() < PATIENCE { std::hint::spin_loop() } else { std::thread::park() }
        }
    }
}
