//! The hyperbolic tangent. Both forms start from `2x = k ln 2 + 2r`.
//!
//! One part of ln 2 is enough: its error grows with `k`, but the slope of tanh falls faster.

use std::f64::consts::{self, LOG2_E};

use super::Math;
use super::coefficients::{EXPM1, LN_2, TANH};
use super::float::{
    EXPONENT_BIAS, PerType, at_most, clamp, flip_sign, odd_polynomial, polynomial, power_of_two, round_product,
};
use crate::Expr;

/// From here on the result is 1.
const LIMIT: PerType<f64> = PerType { single: 10.0, double: 20.0 };

pub fn tanh(x: Expr<'_>, math: Math) -> Expr<'_> {
    if math == Math::Fast { by_addition_formula(x) } else { flip_sign(by_expm1(x.abs()), x.to_bits()) }
}

/// `g/(g + 1)` with `g = (exp(2x) - 1)/2`, for `x ≥ 0`. The error of `g` partly cancels in the quotient.
fn by_expm1(x: Expr<'_>) -> Expr<'_> {
    let x = at_most(x, LIMIT.of(x));
    // With the nearest `k`, results just under 1/4 would have `k = 1` and lose too much to cancellation.
    let (scale, r) = reduce(x, x - consts::LN_2 / 8.0);
    let doubled: Vec<f64> = EXPM1.of(x).iter().zip(1..).map(|(term, power)| term * f64::from(1 << power)).collect();
    let half_expm1 = (r * r).mul_add(polynomial(r, &doubled), r);
    let g = scale.mul_add(half_expm1, scale.mul_add(0.5, -0.5));
    g / (g + 1.0)
}

/// Combines `tanh(r)` with `tanh(k ln(2)/2) = (2^k - 1)/(2^k + 1)`. The polynomial is odd, so half as long.
fn by_addition_formula(x: Expr<'_>) -> Expr<'_> {
    let x = clamp(x, LIMIT.of(x));
    let (scale, r) = reduce(x, x);
    let tanh_r = odd_polynomial(r, TANH.of(x));
    // Negated so that it is -0 when `k` is 0, which keeps the sign of a zero `x`.
    let below = -(1.0 - scale);
    let above = scale + 1.0;
    above.mul_add(tanh_r, below) / below.mul_add(tanh_r, above)
}

/// `2^k` and `r`, for the `k` that suits `near` best.
fn reduce<'ir>(x: Expr<'ir>, near: Expr<'ir>) -> (Expr<'ir>, Expr<'ir>) {
    let k = round_product(near, 2.0 * LOG2_E, EXPONENT_BIAS.of(x));
    (power_of_two(k.low_bits), k.float.mul_add(LN_2.of(x)[0] / -2.0, x))
}
