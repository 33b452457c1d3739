//! The exponential: `exp(x) = 2^k exp(r)`, where `x = k ln 2 + r` and `|r| ≤ ln(2)/2`.

use std::f64::consts::LOG2_E;

use super::Math;
use super::coefficients::{EXP, EXP2, EXPM1_CUBIC, LN_2};
use super::float::{
    EXPONENT_BIAS, Pair, PerType, Rounded, at_least, at_most, clamp, polynomial, power_of_two, round_product,
};
use crate::Expr;

/// Past this magnitude the result is zero or infinite.
const LIMIT: PerType<f64> = PerType { single: 105.0, double: 750.0 };

/// Past this magnitude, one of the terms of `exp(x) - 1` is lost beside the other.
const SWAMPING: f64 = 50.0;

pub fn exp(x: Expr<'_>, math: Math) -> Expr<'_> {
    let x = clamp(x, LIMIT.of(x));
    if math == Math::Fast {
        return square_of_root(x);
    }
    exp_times_power_of_two(x, 0)
}

/// `exp(x)/2` for `x ≥ 0`. It stays finite a little longer than `exp(x)`.
pub fn half_exp(x: Expr<'_>) -> Expr<'_> {
    exp_times_power_of_two(at_most(x, LIMIT.of(x)), -1)
}

fn exp_times_power_of_two(x: Expr<'_>, exponent: i128) -> Expr<'_> {
    let [ln_2, ln_2_low] = LN_2.of(x);
    let k = round_product(x, LOG2_E, 2 * EXPONENT_BIAS.of(x) + exponent);
    let r = k.float.mul_add(-ln_2_low, k.float.mul_add(-ln_2, x));
    scale(polynomial(r, &series(x)), k)
}

pub fn exp2(x: Expr<'_>) -> Expr<'_> {
    let x = clamp(x, LIMIT.of(x) * 1.5);
    let k = round_product(x, 1.0, 2 * EXPONENT_BIAS.of(x));
    let r = x - k.float;
    scale(r.mul_add(polynomial(r, EXP2.of(r)), 1.0), k)
}

/// `2^k (1 - 2^-k + r + r²/2 + r³ P(r))`. The terms before the last cancel, so they are summed exactly.
pub fn exp_m1(x: Expr<'_>) -> Expr<'_> {
    let bounded = at_least(at_most(x, LIMIT.of(x)), -SWAMPING);
    let [ln_2, ln_2_low] = LN_2.of(x);
    let k = count_of_ln_2(bounded);
    let Pair { high: r, low: r_low } = Pair::mul_add(k.float, x.like(-ln_2_low), k.float.mul_add(-ln_2, bounded));
    let minus_k = round_product(at_most(bounded, SWAMPING), -LOG2_E, EXPONENT_BIAS.of(x));
    let constant = Pair::sum(x.like(1.0), -power_of_two(minus_k.low_bits));
    let linear = Pair::sum(constant.high, r);
    let quadratic = Pair::mul_add(r * 0.5, r, linear.high);
    let low = constant.low + linear.low + quadratic.low + r_low.mul_add(r, r_low);
    scale(quadratic.high + (r * r * r).mul_add(polynomial(r, EXPM1_CUBIC.of(r)), low), k).copysign(x)
}

/// `exp(x.high + x.low)`. Where `x.high` is out of range, `x.low` may be anything.
pub fn exp_of_pair(x: Pair<'_>, math: Math) -> Expr<'_> {
    let high = clamp(x.high, LIMIT.of(x.high));
    let low = high.eq(x.high).select(x.low, 0.0);
    let [ln_2, ln_2_low] = LN_2.of(high);
    let k = count_of_ln_2(high);
    let (r_high, r_low) = (k.float.mul_add(-ln_2, high), k.float.mul_add(-ln_2_low, low));
    let r = r_high + r_low;
    if math == Math::Fast {
        return scale(polynomial(r, &series(r)), k);
    }
    // The linear term is kept exact, which leaves room under 1 ULP for the error that `x` comes with.
    let linear = Pair::sum(r.like(1.0), r_high);
    scale(linear.high + (r * r).mul_add(polynomial(r, EXP.of(r)), linear.low + r_low), k)
}

/// `exp(x/2)²`. The root is always normal, so it is cheap to scale, but squaring doubles the error.
fn square_of_root(x: Expr<'_>) -> Expr<'_> {
    let [ln_2, ln_2_low] = LN_2.of(x);
    let k = round_product(x, LOG2_E / 2.0, EXPONENT_BIAS.of(x));
    let twice_r = k.float.mul_add(-2.0 * ln_2_low, k.float.mul_add(-2.0 * ln_2, x));
    let halved: Vec<f64> = series(x).iter().zip(0..).map(|(term, power)| term / f64::from(1 << power)).collect();
    let root = polynomial(twice_r, &halved) * power_of_two(k.low_bits);
    root * root
}

fn series(x: Expr<'_>) -> Vec<f64> {
    [&[1.0, 1.0], EXP.of(x)].concat()
}

/// `k`, with one exponent bias for each of the two factors of [`scale`].
fn count_of_ln_2(x: Expr<'_>) -> Rounded<'_> {
    round_product(x, LOG2_E, 2 * EXPONENT_BIAS.of(x))
}

/// `x * 2^k`. Two factors reach past the range of one, so the last product underflows or overflows as it should.
fn scale<'ir>(x: Expr<'ir>, k: Rounded<'ir>) -> Expr<'ir> {
    let half = k.low_bits >> 1;
    x * power_of_two(half) * power_of_two(k.low_bits - half)
}
