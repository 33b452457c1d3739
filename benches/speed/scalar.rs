//! Ordinary scalar Rust, compiled by overdub and by rustc.

use std::hint::black_box;

use overdub::{Reflect, Result, jit};

use crate::{against_rustc, twice};

#[derive(Reflect, Clone, Copy, Debug, PartialEq)]
pub struct Body {
    position: [f64; 3],
    velocity: [f64; 3],
    mass: f64,
}

twice! {
    pub fn n_body(bodies: &mut [Body], steps: u32, dt: f64) {
        for _ in 0..steps {
            for i in 0..bodies.len() {
                for j in i + 1..bodies.len() {
                    let mut offset = [0.0; 3];
                    for k in 0..3 {
                        offset[k] = bodies[i].position[k] - bodies[j].position[k];
                    }
                    let squared: f64 = offset.iter().map(|d| d * d).sum();
                    let scale = dt / (squared * squared.sqrt());
                    let (mass_i, mass_j) = (bodies[i].mass, bodies[j].mass);
                    for k in 0..3 {
                        bodies[i].velocity[k] -= offset[k] * mass_j * scale;
                        bodies[j].velocity[k] += offset[k] * mass_i * scale;
                    }
                }
            }
            for body in bodies.iter_mut() {
                for k in 0..3 {
                    body.position[k] += dt * body.velocity[k];
                }
            }
        }
    }

    pub fn sieve(limit: usize) -> usize {
        let mut is_prime = vec![true; limit + 1];
        let mut candidate = 2;
        while candidate * candidate <= limit {
            if is_prime[candidate] {
                for multiple in (candidate * candidate..=limit).step_by(candidate) {
                    is_prime[multiple] = false;
                }
            }
            candidate += 1;
        }
        is_prime.iter().skip(2).filter(|&&flag| flag).count()
    }

    fn search(sorted: &[u32], wanted: u32) -> Option<usize> {
        let (mut low, mut high) = (0, sorted.len());
        while low < high {
            let middle = low + (high - low) / 2;
            if sorted[middle] == wanted {
                return Some(middle);
            } else if sorted[middle] < wanted {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        None
    }

    pub fn binary_search(sorted: &[u32], queries: &[u32]) -> usize {
        let mut total = 0;
        for &query in queries {
            if let Some(place) = search(sorted, query) {
                total += place;
            }
        }
        total
    }

    pub fn collatz(limit: u64) -> (u64, u32) {
        let mut longest = (1, 0);
        for start in 1..limit {
            let (mut n, mut steps) = (start, 0);
            while n != 1 {
                n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
                steps += 1;
            }
            if steps > longest.1 {
                longest = (start, steps);
            }
        }
        longest
    }

    pub fn scan(readings: &[f64], limit: f64) -> Option<usize> {
        for (place, reading) in readings.iter().enumerate() {
            if reading.abs() > limit {
                return Some(place);
            }
        }
        None
    }

    pub fn fib(n: u32) -> u64 {
        if n < 2 { n as u64 } else { fib(n - 1) + fib(n - 2) }
    }
}

pub fn run() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut triple = |scale: f64| [(); 3].map(|()| scale * (random.f64() - 0.5));
    let bodies = [1.0, 0.01, 0.02, 0.03, 0.04].map(|mass| Body { position: triple(20.0), velocity: triple(0.5), mass });
    let advanced = |advance: &dyn Fn(&mut [Body])| {
        let mut bodies = bodies;
        advance(black_box(&mut bodies));
        bodies
    };
    let compiled = jit(annotated::n_body)?;
    against_rustc(
        "n-body",
        10_000,
        || advanced(&|bodies| plain::n_body(bodies, black_box(10_000), black_box(0.01))),
        || Ok(advanced(&|bodies| compiled.call(bodies, 10_000, 0.01).expect("its indices are in bounds"))),
    )?;

    let compiled = jit(annotated::sieve)?;
    against_rustc("sieve", 500_000, || plain::sieve(black_box(500_000)), || compiled.call(500_000))?;

    let sorted: Vec<u32> = (0..1 << 16).map(|place| 3 * place).collect();
    let queries: Vec<u32> = (0..20_000).map(|_| random.u32(..3 << 16)).collect();
    let compiled = jit(annotated::binary_search)?;
    let native = || plain::binary_search(black_box(&sorted), black_box(&queries));
    against_rustc("binary search", queries.len(), native, || compiled.call(&sorted, &queries))?;

    let compiled = jit(annotated::collatz)?;
    against_rustc("Collatz", 10_000, || plain::collatz(black_box(10_000)), || compiled.call(10_000))?;

    let mut readings: Vec<f64> = (0..100_000).map(|_| random.f64() - 0.5).collect();
    readings[90_000] = -2.0;
    let compiled = jit(annotated::scan)?;
    let native = || plain::scan(black_box(&readings), black_box(1.0));
    against_rustc("early-exit scan", 90_000, native, || compiled.call(&readings, 1.0))?;

    let compiled = jit(annotated::fib)?;
    against_rustc("recursive fib", 1, || plain::fib(black_box(27)), || compiled.call(27))
}
