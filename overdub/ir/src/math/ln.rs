//! Logarithms: `ln(x) = k ln 2 + 2 atanh(s)`, where `x = 2^k m` with `√½ ≤ m < √2`, and `s = (m - 1)/(m + 1)`.

use std::f64::consts::FRAC_1_SQRT_2;

use super::Math;
use super::coefficients::{ATANH, LN, LN_2, LN_FAST, LOG2, LOG2_E, LOG2_FAST, LOG10_2, LOG10_E, THIRD};
use super::float::{FRACTION_BITS, Pair, ROUNDER, WIDTH, bits_of, is_single, polynomial, times, unless_rare};
use crate::Expr;

/// The argument of a logarithm, sorted into the cases.
#[derive(Clone, Copy)]
pub struct Classified<'ir> {
    /// The argument, or -∞ for a zero. For zero, +∞ and NaN this is the logarithm.
    pub special: Expr<'ir>,
    /// Whether the argument is positive and finite.
    pub is_ordinary: Expr<'ir>,
}

impl<'ir> Classified<'ir> {
    pub fn new(x: Expr<'ir>) -> Self {
        let special = x.eq(0.0).select(x.like(f64::NEG_INFINITY), x);
        Classified { special, is_ordinary: special.to_bits().lt(bits_of(x, f64::INFINITY)) }
    }

    /// The bits of an ordinary argument. A subnormal one gets a leading 1, and an exponent field that wraps below zero.
    fn normal_bits(self) -> Expr<'ir> {
        let (x, bits) = (self.special, self.special.to_bits());
        let shift = FRACTION_BITS.of(x);
        unless_rare(bits, bits.lt(1 << shift), || (x * (1u64 << shift) as f64).to_bits() - (shift << shift))
    }

    /// The logarithm of the argument `x`, given what it is if `x` is ordinary.
    fn or_special(self, x: Expr<'ir>, logarithm: Expr<'ir>) -> Expr<'ir> {
        self.is_ordinary.select(logarithm, x.lt(0.0).select(x.like(f64::NAN), self.special))
    }
}

pub fn ln(x: Expr<'_>, math: Math) -> Expr<'_> {
    let argument = Classified::new(x);
    let (k, m) = split(argument.normal_bits());
    let [ln_2, ln_2_low] = LN_2.of(x);
    let f = m - 1.0;
    let s = f / (m + 1.0);
    let square = s * s;
    // 2s = f - s f, so ln m = f - s * slope. That leads with the exact `f`, and shrinks the error of `s`.
    let slope = (-square).mul_add(polynomial(square, if math == Math::Fast { LN_FAST } else { LN }.of(x)), f);
    // As an `f32`, ln 2 happens to be close enough that one part of it stays under 1 ULP.
    let rest =
        if math == Math::Fast || is_single(x) { (-s).mul_add(slope, f) } else { f + (-s).mul_add(slope, k * ln_2_low) };
    argument.or_special(x, k.mul_add(ln_2, rest))
}

pub fn log2(x: Expr<'_>) -> Expr<'_> {
    in_base(x, LOG2_E.of(x), |k| Pair { high: k, low: k.like(0.0) })
}

pub fn log10(x: Expr<'_>) -> Expr<'_> {
    in_base(x, LOG10_E.of(x), |k| times(k, LOG10_2.of(x)))
}

/// `log(2^k) + log(e) ln(m)`.
fn in_base<'ir>(x: Expr<'ir>, log_e: [f64; 2], log_of_power: impl FnOnce(Expr<'ir>) -> Pair<'ir>) -> Expr<'ir> {
    let argument = Classified::new(x);
    let (k, m) = split(argument.normal_bits());
    let (whole, ln_m) = (log_of_power(k), ln_1p_of_small(m - 1.0));
    let sum = Pair::mul_add(ln_m.high, x.like(log_e[0]), whole.high);
    let low = ln_m.low.mul_add(log_e[0], ln_m.high.mul_add(log_e[1], whole.low));
    argument.or_special(x, sum.high + (sum.low + low))
}

pub fn ln_1p(x: Expr<'_>) -> Expr<'_> {
    ln_1p_plus(x, None).copysign(x)
}

/// `ln(1 + x) + doublings * ln 2`. The sign of a zero is lost.
pub fn ln_1p_plus<'ir>(x: Expr<'ir>, doublings: Option<Expr<'ir>>) -> Expr<'ir> {
    let sum = Pair::sum(x.like(1.0), x);
    let argument = Classified::new(sum.high);
    let (k, m) = split(sum.high.to_bits());
    // Near zero `x` itself is the exact `m - 1`. Elsewhere one Taylor term makes up for the rounding of `1 + x`.
    let is_small = k.eq(0.0);
    let ln_m = ln_1p_of_small(is_small.select(x, m - 1.0));
    let correction = is_small.select(x.like(0.0), sum.low / sum.high);
    let whole = times(doublings.map_or(k, |doublings| k + doublings), LN_2.of(x));
    let total = Pair::sum(whole.high, ln_m.high);
    argument.or_special(sum.high, total.high + (total.low + (whole.low + ln_m.low + correction)))
}

/// `ln(1 + f)` for `√½ ≤ 1 + f < √2`, in the form that [`ln`] has.
fn ln_1p_of_small(f: Expr<'_>) -> Pair<'_> {
    let s = f / (f + 2.0);
    let square = s * s;
    Pair::mul_add(-s, (-square).mul_add(polynomial(square, LN.of(f)), f), f)
}

/// `ln(x)/2` of an `f64` that is not negative, to about 65 bits: `powf` multiplies the error by up to 745.
pub fn half_ln_as_pair(x: Classified<'_>) -> Pair<'_> {
    let (k, m) = split(x.normal_bits());
    let f = m - 1.0;
    let reciprocal = 1.0 / (m + 1.0);
    let s = f * reciprocal;
    let s_low = (-s).mul_add(f, s.mul_add(-2.0, f)) * reciprocal;

    // atanh(s) = s + cube * factor
    let square = Pair::product(s, s);
    let cube = Pair::product(s, square.high);
    let cube_low = s.mul_add(square.low, cube.low);
    let [third, third_low] = THIRD.double;
    let series = polynomial(square.high, ATANH);
    let factor = Pair::mul_add(square.high, series, s.like(third));
    let factor_low = square.low.mul_add(series, factor.low + third_low);

    let [half_ln_2, half_ln_2_low] = LN_2.double.map(|part| part / 2.0);
    let linear = k.mul_add(half_ln_2, s);
    let linear_low = k.mul_add(half_ln_2, -linear) + s;
    let sum = Pair::mul_add(cube.high, factor.high, linear);

    let low = k.mul_add(half_ln_2_low, linear_low + sum.low);
    let low = cube.high.mul_add(factor_low, cube_low.mul_add(factor.high, low));
    // The derivative of atanh is 1/(1 - s²). The last coefficient stands in for the rest of its series.
    let low = s_low.mul_add(polynomial(square.high, &[1.0, 1.0, 1.03]), low);
    Pair { high: x.is_ordinary.select(sum.high, x.special), low }
}

/// `log2(x)` of an `f32` that is not negative and was widened to `f64`, so is not subnormal.
pub fn log2_of_widened(x: Classified<'_>, math: Math) -> Expr<'_> {
    let (k, m) = split(x.special.to_bits());
    let s = (m - 1.0) / (m + 1.0);
    let series = polynomial(s * s, if math == Math::Fast { LOG2_FAST } else { LOG2 });
    x.is_ordinary.select(s.mul_add(series, k), x.special)
}

/// `k` and `m`, as floats.
pub fn split(bits: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let shift = FRACTION_BITS.of(bits);
    // Above its fraction, this holds `k` in two's complement.
    let offset = bits - bits_of(bits, FRAC_1_SQRT_2);
    let m = (bits - (offset & (-1 << shift))).to_float();
    // Flipping the sign bit of `k` adds a bias, which saves a signed shift.
    let biased_zero = ROUNDER.of(bits) + f64::from(1 << (WIDTH.of(bits) - shift - 1));
    let k = ((offset >> shift) ^ bits_of(bits, biased_zero)).to_float() - biased_zero;
    (k, m)
}
