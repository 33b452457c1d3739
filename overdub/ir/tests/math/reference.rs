//! The true values of the functions, from Taylor series and big integers. No constant comes from the library.

use std::sync::LazyLock;

use num_bigint::BigInt;

use crate::wide::Wide;

/// The count of bits after the point in a fixed-point angle.
const POINT: i32 = 1300;

static LN_2: LazyLock<Wide> = LazyLock::new(|| atanh_series(Wide::from(1.0) / 3.0) * 2.0);

static WIDE_HALF_PI: LazyLock<Wide> = LazyLock::new(|| atan_of_fraction(1.0.into()) * 2.0);

/// Under this, a function that starts as `x` is `x` to 100 bits. Over its reciprocal, adding 1 is as good as nothing.
const TINY: f64 = 1e-31;

/// By Machin's formula, in fixed point.
static HALF_PI: LazyLock<BigInt> = LazyLock::new(|| {
    let atan_of_reciprocal = |n: i32| {
        let (mut power, mut sum) = ((BigInt::from(1) << POINT) / n, BigInt::ZERO);
        for odd in (1..POINT).step_by(2) {
            sum += &power / odd;
            power /= -n * n;
        }
        sum
    };
    atan_of_reciprocal(5) * 8 - atan_of_reciprocal(239) * 2
});

/// `value * 2^exponent`, which keeps its precision where an `f64` would underflow or overflow.
#[derive(Clone, Copy)]
pub struct Exact {
    value: Wide,
    exponent: i32,
}

impl From<Wide> for Exact {
    fn from(value: Wide) -> Exact {
        Exact { value, exponent: 0 }
    }
}

impl Exact {
    pub fn rounded(self) -> f64 {
        scale(self.value.high, self.exponent)
    }

    /// The error of `result` in ULP, for a type with these `MANTISSA_DIGITS` and `MAX_EXP`.
    pub fn error_of(self, result: f64, digits: i32, max_exponent: i32) -> f64 {
        if self.value.high == 0.0 {
            return if result == 0.0 { 0.0 } else { f64::INFINITY };
        }
        if result.is_nan() || result.is_sign_negative() != self.value.high.is_sign_negative() {
            return f64::INFINITY;
        }
        // A value just under a power of two has the finer spacing.
        let is_under = self.value.low != 0.0 && (self.value.low < 0.0) != (self.value.high < 0.0);
        let magnitude = if is_under { self.value.high.abs().next_down() } else { self.value.high.abs() };
        let binade = binade_of(magnitude) + self.exponent;
        if binade >= max_exponent {
            return if result.is_infinite() { 0.0 } else { f64::INFINITY };
        }
        let last_place = binade.max(2 - max_exponent) + 1 - digits;
        let [high, low] = [self.value.high, self.value.low].map(|part| scale(part, self.exponent - last_place));
        (scale(result, -last_place) - high - low).abs()
    }
}

pub fn exp(x: f64) -> Exact {
    exp_of_wide(x.clamp(-800.0, 800.0).into())
}

pub fn ln(x: f64) -> Exact {
    wide_ln(x).into()
}

pub fn sin(x: f64) -> Exact {
    if x.abs() < 0.5 { (taylor(x.into(), 1) * x).into() } else { shifted_sin(x, 0) }
}

pub fn cos(x: f64) -> Exact {
    shifted_sin(x, 1)
}

pub fn tanh(x: f64) -> Exact {
    let twice = 2.0 * x.clamp(-30.0, 30.0);
    let Exact { value, exponent } = exp(twice);
    let grown = if exponent == 0 { expm1(twice.into()) } else { value * scale(1.0, exponent) - 1.0 };
    (grown / (grown + 2.0)).into()
}

pub fn exp2(x: f64) -> Exact {
    exp_of_wide(*LN_2 * x.clamp(-1100.0, 1100.0))
}

pub fn exp_m1(x: f64) -> Exact {
    match exp(x.max(-100.0)) {
        Exact { exponent: 0, .. } => expm1(x.into()).into(),
        Exact { value, exponent } => Exact { value: value - scale(1.0, -exponent), exponent },
    }
}

pub fn log2(x: f64) -> Exact {
    (wide_ln(x) / *LN_2).into()
}

pub fn log10(x: f64) -> Exact {
    (wide_ln(x) / wide_ln(10.0)).into()
}

pub fn ln_1p(x: f64) -> Exact {
    wide_ln_1p(x.into()).into()
}

pub fn tan(x: f64) -> Exact {
    (sin(x).value / cos(x).value).into()
}

pub fn asin(x: f64) -> Exact {
    (angle(x.abs().into(), other_side(x)) * x.signum()).into()
}

pub fn acos(x: f64) -> Exact {
    angle(other_side(x), x.into()).into()
}

pub fn atan2(y: f64, x: f64) -> Exact {
    let (y_binade, x_binade) = (binade_of(y), binade_of(x));
    if x > 0.0 && y_binade < x_binade - 60 {
        return Exact { value: Wide::from(scale(y, -y_binade)) / scale(x, -x_binade), exponent: y_binade - x_binade };
    }
    let exponent = y_binade.max(x_binade);
    (angle(scale(y.abs(), -exponent).into(), scale(x, -exponent).into()) * y.signum()).into()
}

pub fn sinh(x: f64) -> Exact {
    if x.abs() < TINY {
        return Wide::from(x).into();
    }
    let Exact { value, exponent } = exp_m1(x.abs());
    let sum = value + value * scale(1.0, -exponent) / (value + scale(1.0, -exponent));
    Exact { value: sum * x.signum(), exponent: exponent - 1 }
}

pub fn cosh(x: f64) -> Exact {
    let Exact { value, exponent } = exp(x.abs());
    Exact { value: value + Wide::from(scale(1.0, -2 * exponent.min(100))) / value, exponent: exponent - 1 }
}

pub fn asinh(x: f64) -> Exact {
    let square = Wide::from(x) * x;
    (ln_of_sum(x.abs(), square / ((square + 1.0).sqrt() + 1.0) + x.abs()) * x.signum()).into()
}

pub fn acosh(x: f64) -> Exact {
    let above_one = Wide::from(x) - 1.0;
    ln_of_sum(x, above_one + (above_one * (above_one + 2.0)).sqrt()).into()
}

pub fn atanh(x: f64) -> Exact {
    ((wide_ln_1p(x.into()) - wide_ln_1p((-x).into())) * 0.5).into()
}

pub fn cbrt(x: f64) -> Exact {
    let root = exp_of_wide(wide_ln(x.abs()) / 3.0);
    Exact { value: root.value * x.signum(), ..root }
}

pub fn hypot(x: f64, y: f64) -> Exact {
    let exponent = binade_of(x).max(binade_of(y));
    let [x, y] = [x, y].map(|side| Wide::from(scale(side, -exponent)));
    Exact { value: (x * x + y * y).sqrt(), exponent }
}

/// For a negative `x`, `y` must be an integer.
pub fn powf(x: f64, y: f64) -> Exact {
    let power = exp_of_wide(wide_ln(x.abs()) * y);
    if x < 0.0 && y % 2.0 != 0.0 { Exact { value: power.value * -1.0, ..power } } else { power }
}

/// The multiple of `2^exponent`, with a factor of at most `digits` bits, that is nearest to a multiple of π/2. That
/// factor is the denominator of a convergent of a continued fraction.
pub fn nearest_to_a_quadrant(exponent: i32, digits: i32) -> f64 {
    let (mut dividend, mut divisor) = (HALF_PI.clone(), (BigInt::from(1) << (POINT + exponent)) % &*HALF_PI);
    let (mut previous, mut factor) = (BigInt::ZERO, BigInt::from(1));
    loop {
        let quotient = &dividend / &divisor;
        let next = &quotient * &factor + previous;
        if next.bits() > digits as u64 {
            return scale(u64::try_from(factor).unwrap() as f64, exponent);
        }
        (dividend, divisor) = (divisor.clone(), dividend - quotient * divisor);
        (previous, factor) = (factor, next);
    }
}

/// `x * 2^exponent`.
pub fn scale(x: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((1023 + exponent) as u64) << 52);
    x * power(exponent / 2) * power(exponent - exponent / 2)
}

fn binade_of(x: f64) -> i32 {
    if x.is_subnormal() { binade_of(scale(x, 64)) - 64 } else { (x.abs().to_bits() >> 52) as i32 - 1023 }
}

fn exp_of_wide(x: Wide) -> Exact {
    let count = (x.high / LN_2.high).round();
    Exact { value: expm1(x - *LN_2 * count) + 1.0, exponent: count as i32 }
}

fn expm1(x: Wide) -> Wide {
    (2..20).rev().fold(Wide::from(1.0), |rest, n| rest * x / f64::from(n) + 1.0) * x
}

fn wide_ln(x: f64) -> Wide {
    let count = x.log2().round();
    let near_one = Wide::from(scale(x, -count as i32));
    *LN_2 * count + atanh_series((near_one - 1.0) / (near_one + 1.0)) * 2.0
}

fn wide_ln_1p(x: Wide) -> Wide {
    let sum = x + 1.0;
    match x.high.abs() {
        ..TINY => x,
        ..0.25 => atanh_series(x / (x + 2.0)) * 2.0,
        _ => wide_ln(sum.high) + sum.low / sum.high,
    }
}

/// `ln(x + √(x² ± 1))`, given that sum less 1.
fn ln_of_sum(x: f64, sum_less_one: Wide) -> Wide {
    if x > 1.0 / TINY { wide_ln(x) + *LN_2 } else { wide_ln_1p(sum_less_one) }
}

/// `√(1 - x²)`.
fn other_side(x: f64) -> Wide {
    ((Wide::from(1.0) - x) * (Wide::from(1.0) + x)).sqrt()
}

/// The direction of a point that is not below the axis.
fn angle(rise: Wide, run: Wide) -> Wide {
    if rise.high > run.high.abs() {
        *WIDE_HALF_PI - atan_of_fraction(run / rise)
    } else {
        atan_of_fraction(rise / run) + *WIDE_HALF_PI * if run.high < 0.0 { 2.0 } else { 0.0 }
    }
}

/// Halves the angle until the series is quick.
fn atan_of_fraction(x: Wide) -> Wide {
    let square = x * x;
    if x.high.abs() > 0.1 {
        return atan_of_fraction(x / ((square + 1.0).sqrt() + 1.0)) * 2.0;
    }
    (0..16).rev().fold(Wide::from(0.0), |rest, n| Wide::from(1.0) / f64::from(2 * n + 1) - rest * square) * x
}

fn atanh_series(x: Wide) -> Wide {
    let square = x * x;
    (0..28).rev().fold(Wide::from(0.0), |rest, n| rest * square + Wide::from(1.0) / f64::from(2 * n + 1)) * x
}

/// `cos(x)` if `first_power` is 0, and `sin(x)/x` if it is 1.
fn taylor(x: Wide, first_power: i32) -> Wide {
    let (one, square) = (Wide::from(1.0), x * x);
    (1..13).rev().map(|n| f64::from(2 * n + first_power)).fold(one, |rest, n| one - rest * square / (n * (n - 1.0)))
}

/// `sin(x + quadrants * π/2)`.
fn shifted_sin(x: f64, quadrants: u32) -> Exact {
    let last_place = binade_of(x) - 52;
    let fixed = BigInt::from(scale(x, -last_place) as i64) << (POINT + last_place);
    let turn = &*HALF_PI * 4u32;
    let angle = fixed % &turn + &turn + &*HALF_PI * quadrants;
    let quadrant = (&angle + &*HALF_PI / 2u32) / &*HALF_PI;
    let rest = i128::try_from((angle - &quadrant * &*HALF_PI) >> (POINT - 126)).unwrap();
    let rest = (Wide::from(rest as f64) + (rest - rest as f64 as i128) as f64) * scale(1.0, -126);
    let magnitude = if quadrant.bit(0) { taylor(rest, 0) } else { taylor(rest, 1) * rest };
    (magnitude * if quadrant.bit(1) { -1.0 } else { 1.0 }).into()
}
