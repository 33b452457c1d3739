//! The math options through the compiler. `overdub/ir/tests` checks the definitions against a precise reference.
#![allow(clippy::needless_range_loop, reason = "plain loops are under test")]

use overdub::ir::{Literal, Output};
use overdub::{Math, Options, overdub, reflect};

use crate::support::backends::{Backends, mutable, observe, shared, widths};
use crate::support::guarded::Edge;

macro_rules! every_function {
    ($name:ident $float:ident) => {
        #[overdub]
        fn $name(x: &[$float], y: &[$float], out: &mut [$float]) {
            let n = x.len();
            for i in 0..n {
                out[i] = x[i].exp();
                out[n + i] = x[i].ln();
                out[2 * n + i] = x[i].sin();
                out[3 * n + i] = x[i].cos();
                out[4 * n + i] = x[i].tanh();
                out[5 * n + i] = x[i].powf(y[i]);
            }
        }
    };
}

every_function!(doubles f64);
every_function!(singles f32);

/// The steps between two floats of one type, where NaNs are equal.
fn distance(a: Literal, b: Literal) -> u64 {
    a.bits().abs_diff(b.bits())
}

#[test]
fn every_width_has_the_same_bits_and_stays_near_std() {
    let mut random = fastrand::Rng::with_seed(3);
    let x: Vec<f64> =
        (0..1500)
            .map(|i| {
                if i % 20 == 0 {
                    f64::from_bits(random.u64(..))
                } else {
                    (random.f64() - 0.3) * [1.0, 30.0, 2e3][i % 3]
                }
            })
            .collect();
    let y: Vec<f64> =
        (0..x.len()).map(|i| (random.f64() * 12.0 - 6.0 * (i % 2) as f64).floor() / [1.0, 3.0][i % 5 / 4]).collect();
    let narrow = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
    let cases = [
        (
            reflect(doubles).unwrap().cast::<overdub::Untyped>(),
            [shared(&x), shared(&y), mutable(&vec![0.0; 6 * x.len()])],
        ),
        (
            reflect(singles).unwrap().cast(),
            [shared(&narrow(&x)), shared(&narrow(&y)), mutable(&vec![0.0_f32; 6 * x.len()])],
        ),
    ];
    for (program, inputs) in cases {
        let (backends, from_std) = (
            Backends::new(&program, Math::Accurate),
            Backends::new(&program, Math::Std).agree(&inputs).written.remove(0),
        );
        let accurate = backends.agree(&inputs).written.remove(0);
        assert!(backends.vector_passes() > x.len() as u64);
        let fast = widths().iter().map(|&width| {
            let compiled = program.jit_with(Options::new().math(Math::Fast).vectors(width)).unwrap();
            observe(&inputs, Edge::End, |arguments, _| compiled.call_untyped(arguments, &mut Output::Standard))
                .written
                .remove(0)
        });
        let fast: Vec<_> = fast.collect();
        assert!(fast.iter().all(|results| *results == fast[0]) && fast[0] != accurate);
        for (place, &expected) in from_std.iter().enumerate() {
            // std's own error is up to one step, or two in tanh.
            let (accurate_steps, fast_steps) = if place / x.len() == 4 { (4, 5) } else { (1, 4) };
            assert!(
                distance(accurate[place], expected) <= accurate_steps,
                "{place}: {:?} and {expected:?}",
                accurate[place]
            );
            assert!(distance(fast[0][place], expected) <= fast_steps, "{place}: {:?} and {expected:?}", fast[0][place]);
        }
    }
}

#[test]
fn powi_has_rustcs_bits_without_std_math() {
    #[overdub]
    fn power(x: f64, n: i32) -> f64 {
        x.powi(n)
    }
    let compiled = overdub::jit(power).unwrap();
    for n in (-70..70).chain([i32::MIN, i32::MAX]) {
        assert_eq!(compiled.call(1.37, n).unwrap(), power(1.37, std::hint::black_box(n)));
    }
}

#[test]
fn only_fast_math_fuses_and_it_keeps_nan_and_infinity() {
    #[overdub]
    fn residue(x: f64, y: f64) -> f64 {
        x * x - y
    }
    let (x, program) = (1.0 + f64::EPSILON, reflect(residue).unwrap());
    assert_eq!(program.jit().unwrap().call(x, x * x).unwrap(), 0.0);
    let fast = program.jit_with(Options::new().math(Math::Fast)).unwrap();
    assert_eq!(fast.call(x, x * x).unwrap(), f64::EPSILON.powi(2));
    assert!(fast.call(f64::INFINITY, f64::INFINITY).unwrap().is_nan());
    assert_eq!(fast.call(f64::INFINITY, 1.0).unwrap(), f64::INFINITY);
}

#[test]
fn fast_division_by_a_fixed_divisor_holds_over_the_whole_range() {
    #[overdub]
    fn divide(x: &[f32], divisor: f32, out: &mut [f32]) {
        for i in 0..x.len() {
            out[i] = x[i] / divisor;
        }
    }
    let fast = reflect(divide).unwrap().jit_with(Options::new().math(Math::Fast)).unwrap();
    let ends = [0.0, -0.0, f32::INFINITY, f32::NAN, f32::MAX, 1e-45, -f32::MIN_POSITIVE];
    let numbers: Vec<f32> =
        (-148..126).step_by(3).map(|power| (1.37 * 2.0_f64.powi(power)) as f32).chain(ends).collect();
    let (mut out, mut inexact) = (numbers.clone(), 0);
    for &divisor in &numbers {
        fast.call(&numbers, divisor, &mut out).unwrap();
        for (x, actual) in numbers.iter().zip(&out) {
            let expected = x / divisor;
            let distance = actual.to_bits().abs_diff(expected.to_bits());
            assert!(distance <= 2 || actual.is_nan() && expected.is_nan(), "{x} / {divisor} gave {actual}");
            inexact += u32::from(distance > 0 && !expected.is_nan());
        }
    }
    assert!(inexact > 0, "no reciprocal was used");
}
