//! Eight threads compile, call and drop code at once. `OVERDUB_SOAK_SECONDS` says for how long.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use overdub::expression::{Expression, Strategy, Workspace};
use overdub::prelude::*;
use overdub::{Jit, Options, Result};

use crate::support::backends::widths;

const THREADS: usize = 8;

#[overdub]
fn energy(x: &[f64], scale: f64) -> f64 {
    x.iter().map(|x| scale * x * x).sum()
}

#[overdub]
fn shifted(x: &[f64], shift: f64, y: &mut [f64]) {
    for i in 0..x.len() {
        y[i] = x[i] + shift;
        if x[i] == 7.0 {
            println!("{shift}");
        }
    }
}

#[overdub]
fn root(x: f64) -> f64 {
    x.sqrt()
}

struct Squaring;

#[overdub::context(passes = [Fuse])]
impl Squaring {
    #[replace(f64::sqrt)]
    fn sqrt(x: f64) -> f64 {
        x * x
    }
}

type Energy = Jit<fn(&'static [f64], f64) -> f64>;

/// Each job has its own numbers, so code or data that leaked from another thread gives a wrong result.
fn work(job: usize, kind: usize, shared: &Energy) -> Result<()> {
    let (x, own) = (Vec::from_iter((0..100).map(f64::from)), job as f64);
    let (sums, mut y) = (Vec::from_iter(x.iter().map(|x| x + own)), vec![0.0; 100]);
    let options = Options::new().vectors(widths()[job % widths().len()]);
    assert_eq!(shared.call(&x, own)?, energy(&x, own));
    match kind % 5 {
        0 => {
            let (_, io) = reflect(shifted)?.split_io(SplitMode::Capture)?.jit_with(options)?.call(&x, own, &mut y)?;
            let mut text = Vec::new();
            io.write_to(&mut text)?;
            assert_eq!((y, text), (sums, format!("{own}\n").into_bytes()));
        }
        1 => assert_eq!(reflect(energy)?.grad(Wrt::<0>)?.jit_with(options)?.call(&x, own)?[3], 6.0 * own),
        2 => {
            // Each exponent is a kernel, and there are more of them than the cache holds.
            let exponent = (job % 1500) as i32;
            let powers = (lazy(-1.0_f64).powi(exponent) * lazy(&x).signum().powi(exponent) * &sums).options(options);
            assert_eq!(powers.eval_with(Schedule::new().threads(2))?[9], (-1.0_f64).powi(exponent) * sums[9]);
        }
        3 => {
            let expression: Expression = format!("x + {own}{}", " + x - x".repeat(job % 50)).parse()?;
            let _ = Workspace::new().strategy(Strategy::Compile).eval_into(&expression, &[&x], &mut y)?;
            assert_eq!(y, sums);
        }
        _ => assert_eq!((Squaring.run(|| root(own)), root(own * own)), (own * own, own)),
    }
    Ok(())
}

#[test]
fn eight_threads_compile_and_call_at_once() {
    let seconds = std::env::var("OVERDUB_SOAK_SECONDS").map_or(2, |text| text.parse().unwrap());
    let (shared, start, end) =
        (jit(energy).unwrap(), Barrier::new(THREADS), Instant::now() + Duration::from_secs(seconds));
    let run = |thread: usize| {
        start.wait();
        let rounds = (0..).take_while(|&round| round < 5 || Instant::now() < end);
        rounds.map(|round| work(round * THREADS + thread, round + thread, &shared).unwrap()).count()
    };
    let jobs: usize = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS).map(|thread| scope.spawn(move || run(thread))));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("{jobs} jobs");
}
