//! The results that must have particular bits.

use overdub_ir::{Expr, Math};

use crate::harness::{Float, MODES, Random, around, run, same};
use crate::reference::{self, Exact, scale};

/// Each kind of number that C99 has a rule for, with both signs.
fn special_values<T: Float>() -> Vec<T> {
    let greatest = around::<T>(f64::INFINITY, 1).next().unwrap();
    let all_even = scale(1.0, T::DIGITS);
    let mut values = vec![0.0, 0.25, 0.5, 1.5, 2.0, 2.5, 3.0, 4.0, 1e4, f64::INFINITY, f64::NAN];
    values.extend([scale(1.0, T::LEAST_EXPONENT), all_even / 2.0 - 0.5, all_even - 1.0, all_even, greatest]);
    values.extend(around::<T>(1.0, 1));
    values.into_iter().flat_map(|x| [x, -x]).map(T::round_from).collect()
}

/// Zeros, infinities and NaN must be std's. Anything else must be near it.
fn agrees<T: Float>(result: T, std: f64) -> bool {
    let expected = T::round_from(std);
    let is_special = expected.into() == 0.0 || !expected.into().is_finite();
    if is_special { same(result, expected) } else { around::<T>(std, 4).any(|near| near == result.into()) }
}

fn check_special<T: Float>(function: fn(Expr<'_>) -> Expr<'_>, std: fn(f64) -> f64) {
    let inputs: Vec<(T, T)> = special_values().into_iter().map(|x| (x, x)).collect();
    for math in MODES {
        for (&(x, _), result) in inputs.iter().zip(run(math, &inputs, |x, _| function(x))) {
            assert!(agrees(result, std(x.into())), "{math:?}: {x:?} gives {result:?}, not {}", std(x.into()));
        }
    }
}

pub fn special_cases_match_std<T: Float>() {
    check_special::<T>(|x| x.exp(), f64::exp);
    check_special::<T>(|x| x.ln(), f64::ln);
    check_special::<T>(|x| x.sin(), f64::sin);
    check_special::<T>(|x| x.cos(), f64::cos);
    check_special::<T>(|x| x.tanh(), f64::tanh);
    check_special::<T>(|x| x.exp2(), f64::exp2);
    check_special::<T>(|x| x.exp_m1(), f64::exp_m1);
    check_special::<T>(|x| x.ln_1p(), f64::ln_1p);
    check_special::<T>(|x| x.log2(), f64::log2);
    check_special::<T>(|x| x.log10(), f64::log10);
    check_special::<T>(|x| x.tan(), f64::tan);
    check_special::<T>(|x| x.asin(), f64::asin);
    check_special::<T>(|x| x.acos(), f64::acos);
    check_special::<T>(|x| x.atan(), f64::atan);
    check_special::<T>(|x| x.sinh(), f64::sinh);
    check_special::<T>(|x| x.cosh(), f64::cosh);
    check_special::<T>(|x| x.cbrt(), f64::cbrt);
    // std's own formulas for these overflow and cancel, so it gives only the special results.
    check_special::<T>(|x| x.asinh(), |x| ordinary_or_std(x, x.is_finite(), reference::asinh, f64::asinh));
    check_special::<T>(|x| x.acosh(), |x| ordinary_or_std(x, x.is_finite() && x > 1.0, reference::acosh, f64::acosh));
    check_special::<T>(|x| x.atanh(), |x| ordinary_or_std(x, x.abs() < 1.0, reference::atanh, f64::atanh));
}

fn ordinary_or_std(x: f64, is_in_domain: bool, truth: fn(f64) -> Exact, std: fn(f64) -> f64) -> f64 {
    if is_in_domain && x != 0.0 { truth(x).rounded() } else { std(x) }
}

pub fn special_pairs_match_std<T: Float>() {
    check_special_pairs::<T>(|x, y| x.powf(y), f64::powf);
    check_special_pairs::<T>(|y, x| y.atan2(x), f64::atan2);
    check_special_pairs::<T>(|x, y| x.hypot(y), f64::hypot);
}

fn check_special_pairs<T: Float>(function: for<'ir> fn(Expr<'ir>, Expr<'ir>) -> Expr<'ir>, std: fn(f64, f64) -> f64) {
    let values = special_values::<T>();
    let inputs: Vec<(T, T)> = values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y))).collect();
    for math in MODES {
        for (&(x, y), result) in inputs.iter().zip(run(math, &inputs, function)) {
            let std = std(x.into(), y.into());
            assert!(agrees(result, std), "{math:?}: ({x:?}, {y:?}) gives {result:?}, not {std}");
        }
    }
}

pub fn exact_cases_are_exact<T: Float>() {
    let check = |function: for<'ir> fn(Expr<'ir>, Expr<'ir>) -> Expr<'ir>, x: f64, y: f64, expected: f64| {
        let result = run(Math::Accurate, &[(T::round_from(x), T::round_from(y))], function)[0];
        assert_eq!(result.into(), expected, "at {x} and {y}");
    };
    check(|x, _| x.exp(), 0.0, 0.0, 1.0);
    check(|x, _| x.cos(), 0.0, 0.0, 1.0);
    check(|x, _| x.cosh(), 0.0, 0.0, 1.0);
    check(|x, y| x.hypot(y), 5.0, -12.0, 13.0);
    for exponent in [T::LEAST_EXPONENT, -1, 0, 10, T::MAX_EXPONENT - 1] {
        check(|x, _| x.exp2(), exponent.into(), 0.0, scale(1.0, exponent));
        check(|x, _| x.log2(), scale(1.0, exponent), 0.0, exponent.into());
    }
    for n in 0..=10 {
        check(|x, _| x.log10(), 10u64.pow(n) as f64, 0.0, n.into());
        check(|x, _| x.cbrt(), n.pow(3).into(), 0.0, n.into());
    }
    for big in [20.0, 1e30, f64::INFINITY] {
        check(|x, _| x.tanh(), big, 0.0, 1.0);
        check(|x, _| x.tanh(), -big, 0.0, -1.0);
    }
    let least = (2.0, T::LEAST_EXPONENT.into(), scale(1.0, T::LEAST_EXPONENT));
    let whole = [(2.0, 10.0, 1024.0), (10.0, 2.0, 100.0), (10.0, 10.0, 1e10), (-3.0, 15.0, -14348907.0), least];
    let roots = [(9.0, 0.5, 3.0), (81.0, 0.25, 3.0), (25.0, 1.5, 125.0), (4.0, -0.5, 0.5)];
    let ones = [(1.0, f64::NAN, 1.0), (f64::NAN, 0.0, 1.0), (-1.0, f64::INFINITY, 1.0), (-1.0, 3.0, -1.0)];
    for (x, y, expected) in whole.into_iter().chain(roots).chain(ones) {
        check(|x, y| x.powf(y), x, y, expected);
    }
}

pub fn a_constant_exponent_changes_no_bit<T: Float>() {
    for y in special_values::<T>() {
        let mut bases = special_values::<T>();
        let has_short_form = [0.5, 1.0, 2.0].contains(&y.into());
        bases.extend(
            Random::default().many(if has_short_form { 500 } else { 10 }, 0.0, 4.0).into_iter().map(T::round_from),
        );
        let inputs: Vec<(T, T)> = bases.into_iter().map(|x| (x, y)).collect();
        for math in MODES {
            let variable = run(math, &inputs, |x, y| x.powf(y));
            let constant = run(math, &inputs, |x, _| x.powf(y.into()));
            for ((input, variable), constant) in inputs.iter().zip(variable).zip(constant) {
                assert!(same(variable, constant), "{math:?}: {input:?} gives {variable:?} and {constant:?}");
            }
        }
    }
}

pub fn powi_has_the_bits_of_std<T: Float>() {
    let mut bases = special_values::<T>();
    bases.extend(Random::default().many(10, -2.0, 2.0).into_iter().map(T::round_from));
    for n in (-66..=66).chain([127, 1000, -1074, 1 << 20, 123_456_789, i32::MAX, i32::MIN + 1, i32::MIN]) {
        let inputs: Vec<(T, i32)> = bases.iter().map(|&x| (x, n)).collect();
        let variable = run(Math::Accurate, &inputs, |x, n| x.powi(n));
        let constant = run(Math::Accurate, &inputs, |x, _| x.powi(i128::from(n)));
        for ((&x, variable), constant) in bases.iter().zip(variable).zip(constant) {
            let std = x.std_powi(n);
            assert!(same(variable, std) && same(constant, std), "{x:?}^{n}: {variable:?}, {constant:?}, not {std:?}");
        }
    }
}
