//! The cube root and the hypotenuse. Each scales to near 1, and corrects a first guess by its exact residue.

use super::coefficients::CBRT;
use super::float::{
    EXPONENT_BIAS, LARGE, LEAST_NORMAL, Pair, at_least, at_most, bits_of, polynomial, power_of_two, round_product,
    sorted,
};
use super::ln::split;
use crate::Expr;

/// The cube roots of 1/2 and 2, about as precise as the first guess.
const ROOT_OF_HALF: f64 = 0.793_700_5;
const ROOT_OF_TWO: f64 = 1.259_921;

pub fn cbrt(x: Expr<'_>) -> Expr<'_> {
    let magnitude = x.abs();
    let is_subnormal = magnitude.lt(LEAST_NORMAL.of(x));
    let (k, m) = split(is_subnormal.select(magnitude * LARGE, magnitude).to_bits());
    let k = is_subnormal.select(k - LARGE.log2(), k);
    let third = round_product(k, 1.0 / 3.0, EXPONENT_BIAS.of(x));
    let left_over = third.float.mul_add(-3.0, k);
    let by_left_over = |half, two| left_over.lt(0.0).select(x.like(half), left_over.gt(0.0).select(x.like(two), 1.0));
    let reduced = m * by_left_over(0.5, 2.0);
    let guess = polynomial(m, CBRT.of(x)) * by_left_over(ROOT_OF_HALF, ROOT_OF_TWO);

    let square = Pair::product(guess, guess);
    let excess = square.low.mul_add(guess, square.high.mul_add(guess, -reduced)) / reduced;
    // The binomial series of (1 + excess)^(-1/3).
    let root = (guess * excess).mul_add(polynomial(excess, &[-1.0 / 3.0, 2.0 / 9.0, -14.0 / 81.0]), guess);
    (magnitude.gt(0.0) & magnitude.lt(f64::INFINITY)).select((root * power_of_two(third.low_bits)).copysign(x), x)
}

pub fn hypot<'ir>(x: Expr<'ir>, y: Expr<'ir>) -> Expr<'ir> {
    let (less, greater) = sorted(x.abs(), y.abs());
    // A power of two near `greater`, whose reciprocal is normal too.
    let bounded = at_most(at_least(greater, LEAST_NORMAL.of(x)), 1.0 / LEAST_NORMAL.of(x));
    let unit = bounded.to_bits() & bits_of(x, f64::INFINITY);
    let reciprocal = (unit.like(2 * bits_of(x, 1.0)) - unit).to_float();
    let [small, large] = [less, greater].map(|side| side * reciprocal).map(|side| Pair::product(side, side));
    let sum = Pair::sum(large.high, small.high);
    let root = sum.high.sqrt();
    let residue = (-root).mul_add(root, sum.high) + (sum.low + large.low + small.low);
    let length = (root + residue / root.mul_add(2.0, LEAST_NORMAL.of(x))) * unit.to_float();
    // An infinite side wins even over NaN.
    (less.eq(f64::INFINITY) | greater.eq(f64::INFINITY)).select(x.like(f64::INFINITY), length)
}
