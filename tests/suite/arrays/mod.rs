//! Lazy arrays and index notation.

mod broadcast;
mod fusion;
mod naive;
mod notation;
mod operations;
mod random_arrays;
mod random_notation;
mod schedules;

use overdub::{Result, Schedule};

use crate::support::backends::widths;
use crate::support::seeds;

/// The message of an error.
#[track_caller]
fn refusal<T>(outcome: Result<T>) -> String {
    outcome.err().expect("it should have failed").message().into()
}

/// Every vector width, on one thread and on several.
fn every_schedule() -> impl Iterator<Item = Schedule> {
    widths().iter().flat_map(|&width| [1, 3].map(|threads| Schedule::new().vectors(width).threads(threads)))
}

fn in_pool<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon_core::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

fn random_schedule(random: &mut fastrand::Rng, rank: usize) -> Schedule {
    let (mut schedule, mut order) =
        (Schedule::new().vectors(*random.choice(widths()).unwrap()), Vec::from_iter(0..rank));
    if random.u8(..3) == 0 {
        random.shuffle(&mut order);
        schedule = schedule.order(order);
    }
    if random.u8(..3) == 0 {
        schedule = schedule.tiles((0..rank).map(|_| random.usize(1..50)));
    }
    schedule.threads(random.usize(1..4))
}
