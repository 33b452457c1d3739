//! Times three functions and their gradients. `scripts/bench gradients` runs it beside JAX.
//!
//! It takes a case and `exact` or `fast`, and prints one line of JSON. So each first result is in a new process.

use std::hint::black_box;
use std::time::{Duration, Instant};

use overdub::prelude::*;
use overdub::{Func, Math, Options};

const LEN: usize = 10_000;
const STEPS: usize = 2_000;

#[overdub]
fn rosenbrock(x: &[f64]) -> f64 {
    let mut sum = 0.0;
    for i in 0..x.len() - 1 {
        sum += 100.0 * (x[i + 1] - x[i] * x[i]).powi(2) + (1.0 - x[i]).powi(2);
    }
    sum
}

#[overdub]
fn log_sum_exp(x: &[f64]) -> f64 {
    let most = x.iter().fold(f64::NEG_INFINITY, |most, &x| most.max(x));
    most + x.iter().map(|x| (x - most).exp()).sum::<f64>().ln()
}

#[overdub]
fn lotka_volterra(rates: &[f64], prey: f64, hunters: f64) -> (f64, f64) {
    (prey * (rates[0] - rates[1] * hunters), hunters * (rates[2] * prey - rates[3]))
}

/// The populations after many steps of the classical Runge-Kutta method.
#[overdub]
fn ode(rates: &[f64]) -> f64 {
    let (mut u, mut v, h) = (1.0, 1.0, 0.005);
    for _ in 0..STEPS {
        let a = lotka_volterra(rates, u, v);
        let b = lotka_volterra(rates, u + 0.5 * h * a.0, v + 0.5 * h * a.1);
        let c = lotka_volterra(rates, u + 0.5 * h * b.0, v + 0.5 * h * b.1);
        let d = lotka_volterra(rates, u + h * c.0, v + h * c.1);
        u += h / 6.0 * (a.0 + 2.0 * b.0 + 2.0 * c.0 + d.0);
        v += h / 6.0 * (a.1 + 2.0 * b.1 + 2.0 * c.1 + d.1);
    }
    u + v
}

/// The microseconds of one call, in the best batch.
fn time<R>(mut call: impl FnMut() -> R) -> f64 {
    const BATCH: u32 = 20;
    let (start, mut best) = (Instant::now(), Duration::MAX);
    while start.elapsed() < Duration::from_millis(100) {
        let batch = Instant::now();
        (0..BATCH).for_each(|_| drop(black_box(call())));
        best = best.min(batch.elapsed());
    }
    best.as_secs_f64() * 1e6 / f64::from(BATCH)
}

fn measure<F>(function: F, x: &[f64], options: Options) -> overdub::Result<()>
where
    F: Func<fn(&'static [f64]) -> f64> + Fn(&[f64]) -> f64,
{
    let start = Instant::now();
    let both = reflect(function)?.value_and_grad(Wrt::<0>)?.jit_with(options)?;
    let (value, slopes) = both.call(x)?;
    let first = start.elapsed().as_secs_f64() * 1e6;
    let alone = reflect(function)?.jit_with(options)?;
    let (native, alone, both) = (time(|| function(black_box(x))), time(|| alone.call(x)), time(|| both.call(x)));
    println!(
        r#"{{"first": {first}, "native": {native}, "function": {alone}, "both": {both}, "x": {x:?}, "value": {value}, "slopes": {slopes:?}}}"#
    );
    Ok(())
}

fn main() -> overdub::Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let options = Options::new().math(if has("fast") { Math::Fast } else { Math::Accurate });
    let x: Vec<f64> = (0..LEN as u64).map(|counter| overdub::random::normal(1, counter)).collect();
    if has("rosenbrock") {
        measure(rosenbrock, &x, options)
    } else if has("log_sum_exp") {
        measure(log_sum_exp, &x, options)
    } else if has("ode") {
        measure(ode, &[1.5, 1.0, 1.0, 3.0], options)
    } else {
        eprintln!("run scripts/bench gradients, or name a case: rosenbrock, log_sum_exp or ode");
        Ok(())
    }
}
