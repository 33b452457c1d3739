//! The kernels that are benchmarked, and compared with their twins in `kernels.cu`.

use overdub::array::{Evaluation, keep};
use overdub::prelude::*;

/// Abramowitz and Stegun, 26.2.17.
#[overdub]
#[allow(clippy::excessive_precision)]
fn normal_cdf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.2316419 * x.abs());
    let series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
    let tail = series * (-0.5 * x * x).exp() * 0.39894228;
    if x >= 0.0 { 1.0 - tail } else { tail }
}

#[overdub]
fn call_price(spot: f32, strike: f32, years: f32) -> f32 {
    let spread = 0.25 * years.sqrt();
    let d1 = ((spot / strike).ln() + 0.08125 * years) / spread;
    spot * normal_cdf(d1) - strike * (-0.05 * years).exp() * normal_cdf(d1 - spread)
}

pub struct Kernel<'a> {
    pub name: &'static str,
    /// How many arrays of the inputs' size it must read and write.
    #[allow(dead_code, reason = "only the benchmark reads it")]
    pub arrays: usize,
    pub evaluation: Evaluation<'a, Array<f32>>,
}

/// An element of an input, from 0.5 to 1.5.
pub fn input(which: usize, place: usize) -> f32 {
    0.5 + (place * (7 + 6 * which) % 1009) as f32 / 1009.0
}

/// The kernels on three matrices of one shape.
pub fn kernels<'a>([x, y, z]: [Lazy<'a, f32>; 3]) -> Vec<Kernel<'a>> {
    let powers = (&x - x.max_over(keep(1))).exp();
    let stencil = tensor!(s[i + _, j + _] := 0.25 * (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]));
    let kernels = [
        ("saxpy", 3, &x * 1.5 + &y),
        ("black_scholes", 4, broadcast(call_price, (&x, &y, &z))),
        ("softmax", 2, &powers / powers.sum_over(keep(1))),
        ("sum", 1, x.sum()),
        ("stencil", 2, stencil),
    ];
    kernels.into_iter().map(|(name, arrays, lazy)| Kernel { name, arrays, evaluation: lazy.evaluation() }).collect()
}
