//! The ULP bounds, on random inputs and on the hard ones.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_4, LN_2, SQRT_2};

use overdub_ir::{Expr, Math};

use crate::harness::{Float, Random, around, distinct_modes, run};
use crate::reference::{self, Exact, nearest_to_a_quadrant, scale};

const FAST_BOUND: f64 = 3.5;

fn check_pairs<T: Float>(
    inputs: impl IntoIterator<Item = (f64, f64)>,
    function: impl for<'ir> Fn(Expr<'ir>, Expr<'ir>) -> Expr<'ir>,
    truth: impl Fn(f64, f64) -> Exact,
    accurate_bound: f64,
) {
    let inputs: Vec<(T, T)> = inputs.into_iter().map(|(x, y)| (T::round_from(x), T::round_from(y))).collect();
    let truths: Vec<Exact> = inputs.iter().map(|&(x, y)| truth(x.into(), y.into())).collect();
    for math in distinct_modes::<T>(&function) {
        let bound = if math == Math::Fast { FAST_BOUND } else { accurate_bound };
        for ((input, truth), result) in inputs.iter().zip(&truths).zip(run(math, &inputs, &function)) {
            let error = truth.error_of(result.into(), T::DIGITS, T::MAX_EXPONENT);
            assert!(error < bound, "{math:?} {}: {input:?} gives {result:?}, which is {error} ULP off", T::TYPE);
        }
    }
}

fn check<T: Float>(inputs: &[f64], function: fn(Expr<'_>) -> Expr<'_>, truth: fn(f64) -> Exact, accurate_bound: f64) {
    check_pairs::<T>(inputs.iter().map(|&x| (x, 0.0)), |x, _| function(x), |x, _| truth(x), accurate_bound);
}

/// The logarithms of the results that round to zero, turn subnormal and overflow.
fn thresholds<T: Float>() -> [f64; 3] {
    [T::LEAST_EXPONENT - 1, 2 - T::MAX_EXPONENT, T::MAX_EXPONENT].map(|exponent| f64::from(exponent) * LN_2)
}

pub fn exp<T: Float>() {
    let mut random = Random::default();
    let [zero, subnormal, overflow] = thresholds::<T>();
    let mut inputs = random.in_each_binade::<T>();
    inputs.extend(random.many(3000, zero - 10.0, overflow + 10.0));
    inputs.extend(random.many(500, zero, subnormal));
    inputs.extend(thresholds::<T>().into_iter().flat_map(|x| around::<T>(x, 20)));
    inputs.extend((-50..50).flat_map(|k| around::<T>((f64::from(k) + 0.5) * LN_2, 3)));
    check::<T>(&inputs, |x| x.exp(), reference::exp, 1.0);
}

pub fn ln<T: Float>() {
    let mut random = Random::default();
    let mut inputs: Vec<f64> = random.in_each_binade::<T>().into_iter().map(f64::abs).collect();
    inputs.extend(random.many(3000, 0.25, 3.0));
    inputs.extend((1..T::DIGITS).map(|place| 1.0 + scale(random.between(-1.0, 1.0), -place)));
    let least_normal = scale(1.0, 2 - T::MAX_EXPONENT);
    inputs.extend([1.0, SQRT_2, FRAC_1_SQRT_2, least_normal].into_iter().flat_map(|x| around::<T>(x, 50)));
    check::<T>(&inputs, |x| x.ln(), reference::ln, 1.0);
}

pub fn trigonometric<T: Float>() {
    let mut random = Random::default();
    let mut inputs = random.in_each_binade::<T>();
    inputs.extend(random.many(1500, -10.0, 10.0));
    inputs.extend((0..42).flat_map(|exponent| random.many(20, -scale(1.0, exponent), scale(1.0, exponent))));
    inputs.extend((1..100).flat_map(|k| around::<T>(f64::from(k) * FRAC_PI_4, 1)));
    // The ends of the vector path.
    inputs.extend([17, 40].into_iter().flat_map(|exponent| around::<T>(scale(1.0, exponent), 5)));
    let exponents = 1 - T::DIGITS..=T::MAX_EXPONENT - T::DIGITS;
    inputs.extend(exponents.map(|exponent| nearest_to_a_quadrant(exponent, T::DIGITS)));
    check::<T>(&inputs, |x| x.sin(), reference::sin, 1.0);
    check::<T>(&inputs, |x| x.cos(), reference::cos, 1.0);
    check::<T>(&inputs, |x| x.tan(), reference::tan, 1.0);
}

#[test]
fn the_hard_angles_include_the_known_worst_case() {
    assert_eq!(nearest_to_a_quadrant(797, 53), scale(6381956970095103.0, 797));
}

pub fn tanh<T: Float>() {
    let mut random = Random::default();
    let mut inputs = random.in_each_binade::<T>();
    inputs.extend(random.many(3000, -0.6, 0.6));
    inputs.extend(random.many(1500, -21.0, 21.0));
    // This exceeds the bound if the accurate form takes the nearest multiple of ln 2.
    inputs.push(0.20681178185246366);
    check::<T>(&inputs, |x| x.tanh(), reference::tanh, 2.5);
}

pub fn powf<T: Float>() {
    let mut random = Random::default();
    let [zero, _, overflow] = thresholds::<T>();
    let mut bases = random.in_each_binade::<T>();
    bases.extend(random.many(1000, 0.5, 2.0));
    // The logarithm is least precise here.
    bases.extend(random.many(500, 1.39, 1.44));
    bases.extend(around::<T>(1.0, 50).filter(|&x| x != 1.0));
    let mut inputs = Vec::new();
    for x in bases {
        let x: f64 = T::round_from(x).into();
        let y = random.between(zero - 5.0, overflow + 5.0) / x.abs().ln();
        inputs.push((x, if x < 0.0 { y.trunc() } else { y }));
    }
    inputs.extend(random.many(500, 0.0, 100.0).into_iter().zip(random.many(500, -5.0, 5.0)));
    for threshold in thresholds::<T>() {
        inputs.extend(around::<T>(threshold / 1.4f64.ln(), 10).map(|y| (1.4, y)));
    }
    check_pairs::<T>(inputs, |x, y| x.powf(y), reference::powf, 1.0);
}

pub fn exp2_and_exp_m1<T: Float>() {
    let mut random = Random::default();
    let [zero, _, overflow] = thresholds::<T>();
    let mut inputs = random.across_the_range::<T>();
    inputs.extend(random.many(600, -2.0, 2.0));
    inputs.extend(random.many(500, -45.0, 45.0));
    inputs.extend(random.many(500, zero / LN_2 - 5.0, overflow / LN_2 + 5.0));
    inputs.extend(thresholds::<T>().into_iter().flat_map(|x| around::<T>(x, 10).chain(around::<T>(x / LN_2, 10))));
    check::<T>(&inputs, |x| x.exp2(), reference::exp2, 1.0);
    check::<T>(&inputs, |x| x.exp_m1(), reference::exp_m1, 1.0);
}

pub fn other_logarithms<T: Float>() {
    let mut random = Random::default();
    let signed = random.across_the_range::<T>();
    let mut inputs: Vec<f64> = signed.iter().map(|x| x.abs()).collect();
    inputs.extend(random.many(600, 0.25, 3.0));
    inputs.extend([1.0, SQRT_2, FRAC_1_SQRT_2].into_iter().flat_map(|x| around::<T>(x, 20)));
    check::<T>(&inputs, |x| x.log2(), reference::log2, 1.0);
    check::<T>(&inputs, |x| x.log10(), reference::log10, 1.0);
    let shifted = inputs.iter().map(|x| x - 1.0).chain(signed);
    let inputs: Vec<f64> = shifted.filter(|&x| T::round_from(x).into() > -1.0).collect();
    check::<T>(&inputs, |x| x.ln_1p(), reference::ln_1p, 1.0);
}

/// Numbers of magnitude under 1, which crowd near 0 and near ±1.
fn fractions<T: Float>(random: &mut Random) -> Vec<f64> {
    let mut inputs = random.across_the_range::<T>();
    inputs.extend(random.many(800, -1.0, 1.0));
    inputs.extend((1..T::DIGITS).map(|place| 1.0 - scale(random.between(0.5, 1.0), -place)).flat_map(|x| [x, -x]));
    inputs.extend([-1.0, -0.5, 0.5, 1.0].into_iter().flat_map(|x| around::<T>(x, 10)));
    inputs.retain(|&x| T::round_from(x).into().abs() < 1.0);
    inputs
}

pub fn inverse_trigonometric<T: Float>() {
    let mut inputs = fractions::<T>(&mut Random::default());
    inputs.extend([-1.0, 1.0]);
    check::<T>(&inputs, |x| x.asin(), reference::asin, 1.0);
    check::<T>(&inputs, |x| x.acos(), reference::acos, 1.0);
    let reciprocals = inputs.iter().map(|x| 1.0 / x).filter(|&x| T::round_from(x).into().is_finite());
    let inputs: Vec<f64> = inputs.iter().copied().chain(reciprocals).collect();
    check::<T>(&inputs, |x| x.atan(), |x| reference::atan2(x, 1.0), 1.0);
}

pub fn sinh_and_cosh<T: Float>() {
    let mut random = Random::default();
    let [.., overflow] = thresholds::<T>();
    let mut inputs = random.across_the_range::<T>();
    inputs.extend(random.many(600, -3.0, 3.0));
    inputs.extend(random.many(500, -overflow - 2.0, overflow + 2.0));
    inputs.extend([1.0, overflow, overflow + LN_2].into_iter().flat_map(|x| around::<T>(x, 10)));
    check::<T>(&inputs, |x| x.sinh(), reference::sinh, 2.5);
    check::<T>(&inputs, |x| x.cosh(), reference::cosh, 2.5);
}

pub fn inverse_hyperbolic<T: Float>() {
    let mut random = Random::default();
    check::<T>(&fractions::<T>(&mut random), |x| x.atanh(), reference::atanh, 2.5);
    let mut inputs = random.across_the_range::<T>();
    inputs.extend(random.many(600, -3.0, 3.0));
    check::<T>(&inputs, |x| x.asinh(), reference::asinh, 2.5);
    let inputs: Vec<f64> = inputs.iter().map(|x| 1.0 + x.abs()).collect();
    check::<T>(&inputs, |x| x.acosh(), reference::acosh, 2.5);
}

pub fn cbrt<T: Float>() {
    let mut random = Random::default();
    let mut inputs = random.across_the_range::<T>();
    inputs.extend(random.many(600, 1.0, 8.0));
    check::<T>(&inputs, |x| x.cbrt(), reference::cbrt, 1.0);
}

pub fn atan2_and_hypot<T: Float>() {
    let mut random = Random::default();
    let sides = random.across_the_range::<T>();
    let mut inputs: Vec<_> = random.many(600, -2.0, 2.0).into_iter().zip(random.many(600, -2.0, 2.0)).collect();
    for step in [0, 1, 20, sides.len() / 2] {
        inputs.extend(random.across_the_range::<T>().into_iter().zip(sides[step..].iter().copied()));
    }
    inputs.iter_mut().step_by(3).for_each(|(y, x)| std::mem::swap(y, x));
    check_pairs::<T>(inputs.clone(), |y, x| y.atan2(x), reference::atan2, 1.0);
    check_pairs::<T>(inputs, |y, x| y.hypot(x), reference::hypot, 1.0);
}
