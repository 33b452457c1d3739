//! The layout of the float types, and the small steps that the math functions share.

use crate::{Expr, Scalar};

/// A constant that has one value for `f32` and another for `f64`.
#[derive(Clone, Copy)]
pub struct PerType<T> {
    pub single: T,
    pub double: T,
}

impl<T> PerType<T> {
    /// The value for the width of `x`, which is a float or its bits.
    pub fn of(self, x: Expr<'_>) -> T {
        if x.scalar().is_some_and(|ty| ty.bits() == 32) { self.single } else { self.double }
    }
}

pub const WIDTH: PerType<i128> = PerType { single: 32, double: 64 };
pub const FRACTION_BITS: PerType<i128> = PerType { single: 23, double: 52 };
pub const EXPONENT_BIAS: PerType<i128> = PerType { single: 127, double: 1023 };

/// A number that lies among floats spaced 1 apart. Adding it rounds to an integer, and leaves that integer in the low
/// bits of the sum, which saves a slow cast.
pub const ROUNDER: PerType<f64> = PerType { single: (3u64 << 22) as f64, double: (3u64 << 51) as f64 };

pub const LEAST_NORMAL: PerType<f64> = PerType { single: f32::MIN_POSITIVE as f64, double: f64::MIN_POSITIVE };

/// Adding 1 to this changes nothing, and its square still fits an `f32`.
pub const LARGE: f64 = (1u64 << 60) as f64;

/// An integer, both as a float and in two's complement.
#[derive(Clone, Copy)]
pub struct Rounded<'ir> {
    pub float: Expr<'ir>,
    /// The integer plus an offset in the low bits, under bits that mean nothing.
    pub low_bits: Expr<'ir>,
}

/// The integer nearest to `x * factor`, with `offset` added to its `low_bits`.
pub fn round_product(x: Expr<'_>, factor: f64, offset: i128) -> Rounded<'_> {
    let rounder = ROUNDER.of(x) + offset as f64;
    let sum = x.mul_add(factor, rounder);
    Rounded { float: sum - rounder, low_bits: sum.to_bits() }
}

/// The power of two whose biased exponent is in the low bits of `exponent`.
pub fn power_of_two(exponent: Expr<'_>) -> Expr<'_> {
    (exponent << FRACTION_BITS.of(exponent)).to_float()
}

/// The bits of `value` as a constant of the type of `x`.
pub fn bits_of(x: Expr<'_>, value: f64) -> i128 {
    PerType { single: (value as f32).to_bits().into(), double: value.to_bits().into() }.of(x)
}

/// `x` with its sign flipped if the top bit of `bits` is set.
pub fn flip_sign<'ir>(x: Expr<'ir>, bits: Expr<'ir>) -> Expr<'ir> {
    (x.to_bits() ^ (bits & bits_of(x, -0.0))).to_float()
}

/// The lesser of `x` and `limit`. Unlike `min` it keeps NaN, and is one vector instruction.
pub fn at_most(x: Expr<'_>, limit: f64) -> Expr<'_> {
    let limit = x.like(limit);
    limit.lt(x).select(limit, x)
}

/// The greater of `x` and `limit`. It keeps NaN.
pub fn at_least(x: Expr<'_>, limit: f64) -> Expr<'_> {
    let limit = x.like(limit);
    limit.gt(x).select(limit, x)
}

/// `x` brought within `±limit`. It keeps NaN.
pub fn clamp(x: Expr<'_>, limit: f64) -> Expr<'_> {
    at_least(at_most(x, limit), -limit)
}

/// The lesser and the greater. A NaN ends up as one of them.
pub fn sorted<'ir>(a: Expr<'ir>, b: Expr<'ir>) -> (Expr<'ir>, Expr<'ir>) {
    let is_reversed = b.lt(a);
    (is_reversed.select(b, a), is_reversed.select(a, b))
}

/// The polynomial in `x` with these coefficients, constant term first.
pub fn polynomial<'ir>(x: Expr<'ir>, coefficients: &[f64]) -> Expr<'ir> {
    let (&highest, rest) = coefficients.split_last().expect("a polynomial has a term");
    rest.iter().rev().fold(x.like(highest), |sum, &coefficient| sum.mul_add(x, coefficient))
}

/// `r + r³ P(r²)`, which keeps the sign of zero.
pub fn odd_polynomial<'ir>(r: Expr<'ir>, coefficients: &[f64]) -> Expr<'ir> {
    let square = r * r;
    // Adding +0 turns a product of -0 into +0, so both terms of the last sum have the sign of `r`.
    r.mul_add(square.mul_add(polynomial(square, coefficients), 0.0), r)
}

/// A number held as the sum of two floats, for about twice the precision.
#[derive(Clone, Copy)]
pub struct Pair<'ir> {
    pub high: Expr<'ir>,
    pub low: Expr<'ir>,
}

impl<'ir> Pair<'ir> {
    /// `large + small` exactly. `large` must be a multiple of the last place of `small`, as any greater float is.
    pub fn sum(large: Expr<'ir>, small: Expr<'ir>) -> Self {
        let high = large + small;
        Pair { high, low: (large - high) + small }
    }

    /// `a * b` exactly.
    pub fn product(a: Expr<'ir>, b: Expr<'ir>) -> Self {
        let high = a * b;
        Pair { high, low: a.mul_add(b, -high) }
    }

    /// `a * b + large`, where the product is less than half of `large`.
    pub fn mul_add(a: Expr<'ir>, b: Expr<'ir>, large: Expr<'ir>) -> Self {
        let high = a.mul_add(b, large);
        Pair { high, low: a.mul_add(b, large - high) }
    }

    /// The square root of `x`, which may be zero.
    pub fn sqrt(x: Expr<'ir>) -> Self {
        let high = x.sqrt();
        Pair { high, low: (-high).mul_add(high, x) / high.mul_add(2.0, LEAST_NORMAL.of(x)) }
    }

    /// `then` if `condition` holds, else `otherwise`.
    pub fn select(condition: Expr<'ir>, then: Self, otherwise: Self) -> Self {
        Pair { high: condition.select(then.high, otherwise.high), low: condition.select(then.low, otherwise.low) }
    }
}

/// `x` times a constant that comes in two parts.
pub fn times(x: Expr<'_>, [high, low]: [f64; 2]) -> Pair<'_> {
    let product = Pair::product(x, x.like(high));
    Pair { high: product.high, low: x.mul_add(low, product.low) }
}

/// `usual`, or what `slow` builds if `is_rare`. Vector code leaves `slow` to scalar code.
pub fn unless_rare<'ir>(usual: Expr<'ir>, is_rare: Expr<'ir>, slow: impl FnOnce() -> Expr<'ir>) -> Expr<'ir> {
    let ir = usual.builder();
    ir.value(ir.if_else(is_rare.unlikely(), || [slow().id()], || [usual.id()])[0])
}

/// Whether `x` is an `f32`.
pub fn is_single(x: Expr<'_>) -> bool {
    x.scalar() == Some(Scalar::F32)
}
