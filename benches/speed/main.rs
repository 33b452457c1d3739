//! Times overdub beside rustc's own code, on one thread. `scripts/bench` builds it for each target and adds `jax.jit`.
//!
//! `speed options [FILE]` times Black-Scholes, and writes its columns and prices to `FILE` for the Python peer.
//! `speed SUITE` runs one of `loops`, `scalar`, `calls`, `chains`, `contexts` and `logging`. Each line of output is
//! a tab-separated kernel, contender and time per element in nanoseconds.

#[path = "../../examples/options/book.rs"]
mod book;
mod calls;
mod chains;
mod contexts;
mod logging;
mod loops;
mod options;
mod scalar;

use std::fmt::Debug;
use std::hint::black_box;
use std::time::Instant;

const ROUNDS: usize = 40;

type Contender<'a> = (String, Box<dyn FnMut() + 'a>);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let wants = |suite: &str| arguments.first().is_none_or(|wanted| wanted == suite);
    if wants("options") {
        options::run(arguments.get(1))?;
    }
    type Suite = fn() -> overdub::Result<()>;
    let suites: [(&str, Suite); 6] = [
        ("loops", loops::run),
        ("scalar", scalar::run),
        ("calls", calls::run),
        ("chains", chains::run),
        ("contexts", contexts::run),
        ("logging", logging::run),
    ];
    suites.iter().filter(|(name, _)| wants(name)).try_for_each(|(_, run)| run())?;
    Ok(())
}

/// Defines the same functions in `annotated`, with the attribute, and in `plain`, without it.
macro_rules! twice {
    ($($function:item)*) => {
        #[allow(clippy::needless_range_loop, reason = "indexing is what is timed")]
        mod annotated {
            #[allow(unused_imports)]
            use super::*;
            $(#[overdub::overdub] $function)*
        }

        #[allow(clippy::needless_range_loop, reason = "indexing is what is timed")]
        mod plain {
            #[allow(unused_imports)]
            use super::*;
            $($function)*
        }
    };
}
use twice;

fn repeated<'a>(times: usize, mut run: impl FnMut() + 'a) -> Box<dyn FnMut() + 'a> {
    Box::new(move || (0..times).for_each(|_| run()))
}

/// Checks that both give the same result, and races them.
fn against_rustc<T: PartialEq + Debug>(
    kernel: &str,
    elements: usize,
    native: impl Fn() -> T,
    compiled: impl Fn() -> overdub::Result<T>,
) -> overdub::Result<()> {
    assert_eq!(compiled()?, native());
    let (native, compiled) = (repeated(1, || drop(black_box(native()))), repeated(1, || drop(black_box(compiled()))));
    race(kernel, elements, vec![("rustc".into(), native), ("overdub".into(), compiled)]);
    Ok(())
}

/// Prints each contender's best time. They take turns, so that a change in the machine's load falls on all.
fn race(kernel: &str, elements: usize, mut contenders: Vec<Contender<'_>>) {
    let mut best = vec![f64::INFINITY; contenders.len()];
    for _ in 0..ROUNDS {
        for ((_, run), best) in contenders.iter_mut().zip(&mut best) {
            let start = Instant::now();
            run();
            *best = best.min(start.elapsed().as_secs_f64());
        }
    }
    for ((name, _), seconds) in contenders.iter().zip(best) {
        println!("{kernel}\t{name}\t{:.3}", seconds * 1e9 / elements as f64);
    }
}

fn widths() -> impl Iterator<Item = overdub::Vectors> {
    overdub::Vectors::ALL.iter().copied().filter(|vectors| vectors.is_available())
}
