//! The hyperbolic sine and cosine, from the exponential, and the inverse functions, from `ln(1 + x)`.

use super::coefficients::SINH;
use super::exp::half_exp;
use super::float::{LARGE, odd_polynomial};
use super::ln::ln_1p_plus;
use crate::Expr;

pub fn sinh(x: Expr<'_>) -> Expr<'_> {
    let magnitude = x.abs();
    let half = half_exp(magnitude);
    // Under 1 the two exponentials would cancel.
    magnitude.lt(1.0).select(odd_polynomial(magnitude, SINH.of(x)), half - 0.25 / half).copysign(x)
}

pub fn cosh(x: Expr<'_>) -> Expr<'_> {
    let half = half_exp(x.abs());
    half + 0.25 / half
}

pub fn asinh(x: Expr<'_>) -> Expr<'_> {
    let magnitude = x.abs();
    let root = magnitude.mul_add(magnitude, 1.0).sqrt();
    ln_of_sum(magnitude, magnitude.mul_add(magnitude / (root + 1.0), magnitude)).copysign(x)
}

pub fn acosh(x: Expr<'_>) -> Expr<'_> {
    let above_one = x - 1.0;
    let root = above_one.mul_add(above_one, above_one + above_one).sqrt();
    x.lt(1.0).select(x.like(f64::NAN), ln_of_sum(x, above_one + root))
}

pub fn atanh(x: Expr<'_>) -> Expr<'_> {
    let magnitude = x.abs();
    (ln_1p_plus((magnitude + magnitude) / (1.0 - magnitude), None) * 0.5).copysign(x)
}

/// `ln(x + √(x² ± 1))`, given that sum less 1. Where the square may have overflowed, it is `ln(x) + ln 2`.
fn ln_of_sum<'ir>(x: Expr<'ir>, sum_less_one: Expr<'ir>) -> Expr<'ir> {
    let is_large = x.gt(LARGE);
    ln_1p_plus(is_large.select(x, sum_less_one), Some(is_large.select(x.like(1.0), 0.0)))
}
