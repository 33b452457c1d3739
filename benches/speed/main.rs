//! Times overdub beside rustc's own code, on one thread. `scripts/bench` builds it for each target and adds `jax.jit`.
//!
//! `speed options [FILE]` times Black-Scholes, and writes its columns and prices to `FILE` for the Python peer.
//! `speed loops` times plain loops over math functions. Each line of output is a tab-separated kernel, contender and
//! time per element in nanoseconds.

#[path = "../../examples/options/book.rs"]
mod book;
mod loops;
mod options;

use std::time::Instant;

const ROUNDS: usize = 40;

type Contender<'a> = (String, Box<dyn FnMut() + 'a>);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let wants = |suite: &str| arguments.first().is_none_or(|wanted| wanted == suite);
    if wants("options") {
        options::run(arguments.get(1))?;
    }
    if wants("loops") {
        loops::run()?;
    }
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
