//! Random programs, compared between the interpreter, each pass and each back end, failures and printing included.
//!
//! `OVERDUB_SEEDS=start..end` runs more of them, on every core. Use a release build for that. With
//! `OVERDUB_IN_TURNS` set, each program gets one vector width and one pass, which is several times faster.

mod inner_loops;
mod memory;
mod program;
mod statements;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use overdub::{Math, Options, Sliced, Untyped};

use crate::support::backends::{Input, Outcome, observe, widths};
use crate::support::guarded::Edge;
use crate::support::native::Everywhere;

/// The outcome with the IO sliced out, and replayed at the end or after the failure.
fn sliced_outcome(sliced: &Sliced<Untyped>, inputs: &[Input]) -> Outcome {
    let mut printed = Vec::new();
    let outcome = observe(inputs, Edge::End, |arguments, _| match sliced.call_untyped(arguments) {
        Ok((results, io)) => io.write_to(&mut printed).map(|()| results),
        Err(mut error) => error.take_io().unwrap().write_to(&mut printed).and(Err(error)),
    });
    assert_eq!(outcome.printed, "");
    Outcome { printed: String::from_utf8(printed).unwrap(), ..outcome }
}

/// Counts of programs, by what they reached.
#[derive(Debug, Default)]
struct Tally {
    programs: AtomicU64,
    vectorised: AtomicU64,
    reduced_in_vectors: AtomicU64,
    ringed_in_vectors: AtomicU64,
    nested_in_vectors: AtomicU64,
    succeeded: AtomicU64,
    failed: AtomicU64,
    printed: AtomicU64,
    in_a_grid: AtomicU64,
}

fn check(seed: u64, tally: &Tally) {
    let program::Generated { program, inputs, prints, reduces, has_ring } = program::generate(seed);
    let in_turns = std::env::var_os("OVERDUB_IN_TURNS").is_some();
    let everywhere = match in_turns {
        true => Everywhere::in_turns(&program, Math::Accurate, seed as usize),
        false => Everywhere::new(&program, Math::Accurate),
    };
    let outcomes: Vec<Outcome> = inputs.iter().map(|inputs| everywhere.agree(inputs)).collect();
    if prints && (!in_turns || seed.is_multiple_of(3)) {
        let sliced = program.slice_io_with(Options::new().vectors(widths()[seed as usize % widths().len()])).unwrap();
        inputs
            .iter()
            .zip(&outcomes)
            .for_each(|(inputs, outcome)| assert_eq!(sliced_outcome(&sliced, inputs), *outcome));
    }
    let (_, compiled) = everywhere.backends.compiled.last().unwrap();
    let on_main_line =
        |report: &&overdub::LoopReport| report.location().is_some_and(|at| at.line() == program::MAIN_LINE);
    let is_vectorised = compiled.loops().iter().filter(on_main_line).any(|report| report.vector_passes() > 0);
    let is_in_lanes =
        |report: &overdub::LoopReport| report.obstacle().is_some_and(|why| why.reason().ends_with("each lane"));
    for (counter, is_reached) in [
        (&tally.programs, true),
        (&tally.vectorised, is_vectorised),
        (&tally.reduced_in_vectors, is_vectorised && reduces),
        (&tally.ringed_in_vectors, is_vectorised && has_ring),
        (&tally.nested_in_vectors, is_vectorised && compiled.loops().iter().any(is_in_lanes)),
        (&tally.in_a_grid, everywhere.backends.gpu.as_ref().expect("it needs no host").grid_passes() > 0),
        (&tally.succeeded, outcomes.iter().any(|outcome| outcome.results.is_ok())),
        (&tally.failed, outcomes.iter().any(|outcome| outcome.results.is_err())),
        (&tally.printed, outcomes.iter().any(|outcome| !outcome.printed.is_empty())),
    ] {
        counter.fetch_add(is_reached.into(), Relaxed);
    }
}

/// Checks `seeds` until one fails, and returns those that did.
fn check_all(seeds: Range<u64>, threads: usize, tally: &Tally) -> Vec<u64> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut mine = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| seeds.contains(seed));
        mine.find(|&seed| std::panic::catch_unwind(|| check(seed, tally)).is_err())
            .inspect(|_| next.store(seeds.end, Relaxed))
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().filter_map(|worker| worker.join().unwrap()).collect()
    })
}

#[test]
fn random_programs_agree_everywhere() {
    let (seeds, threads) = std::env::var("OVERDUB_SEEDS").map_or((0..100, 1), |seeds| {
        let (start, end) = seeds.split_once("..").expect("OVERDUB_SEEDS is start..end");
        (start.parse().unwrap()..end.parse().unwrap(), std::thread::available_parallelism().map_or(1, Into::into))
    });
    let tally = Tally::default();
    assert_eq!(check_all(seeds, threads, &tally), [0_u64; 0], "these seeds failed");
    println!("{tally:?}");
    // The generator must keep reaching what it is for.
    let count = tally.programs.into_inner();
    let shares = [
        (tally.vectorised, 8),
        (tally.reduced_in_vectors, 15),
        (tally.ringed_in_vectors, 50),
        (tally.nested_in_vectors, 50),
        (tally.succeeded, 2),
        (tally.failed, 10),
        (tally.printed, 25),
        (tally.in_a_grid, 8),
    ];
    assert!(count < 100 || shares.into_iter().all(|(reached, one_in)| reached.into_inner() * one_in >= count));
}
