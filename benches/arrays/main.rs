//! Times array kernels in overdub, in plain Rust and in ndarray. `scripts/bench arrays` adds Numba and JAX.
//!
//! `arrays THREADS [--export FOLDER] [KERNEL..]` prints lines of a tab-separated case, contender and time in nanoseconds.
//! With a folder, it writes each case's inputs and result there for the Python peers to check themselves against.

mod small;

use std::hint::black_box;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The same kernels, for each type of float.
#[path = "."]
mod single {
    type T = f32;
    pub mod cases;
    mod functions;
    mod peers;
}

#[path = "."]
#[allow(clippy::duplicate_mod, reason = "the files are generic in `T`, whose literals need no conversion this way")]
mod double {
    type T = f64;
    pub mod cases;
    mod functions;
    mod peers;
}

type Contender<'a, S> = (&'a str, &'a dyn Fn(&mut S));

struct Settings {
    threads: usize,
    export: Option<PathBuf>,
    kernels: Vec<String>,
}

impl Settings {
    fn wants(&self, kernel: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|wanted| wanted == kernel)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench").peekable();
    let threads = arguments.next().map_or(Ok(1), |threads| threads.parse())?;
    let export = arguments.next_if_eq("--export").and_then(|_| arguments.next()).map(PathBuf::from);
    let settings = Settings { threads, export, kernels: arguments.collect() };
    rayon_core::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    if threads == 1 && settings.wants("small") {
        small::run();
    }
    single::cases::run(&settings)?;
    double::cases::run(&settings)
}

/// Prints each contender's best time. They take turns, so that a change in the machine's load falls on all.
fn race<S>(case: &str, state: &mut S, contenders: &[Contender<'_, S>]) {
    const TURN: Duration = Duration::from_millis(8);
    let mut best = vec![f64::INFINITY; contenders.len()];
    for _ in 0..3 {
        for ((_, run), best) in contenders.iter().zip(&mut best) {
            let (turn, mut batch) = (Instant::now(), 1);
            while turn.elapsed() < TURN {
                let start = Instant::now();
                (0..batch).for_each(|_| run(black_box(state)));
                let time = start.elapsed();
                *best = best.min(time.as_secs_f64() / f64::from(batch));
                // A batch is long beside the reading of the clock.
                batch *= if time < Duration::from_micros(50) { 2 } else { 1 };
            }
        }
    }
    contenders.iter().zip(best).for_each(|((name, _), seconds)| println!("{case}\t{name}\t{:.1}", seconds * 1e9));
}
