//! Powers with a float exponent: `exp(y ln |x|)` in extra precision, then C99's signs and special cases.
//!
//! The result never depends on whether the exponent is a constant. The general path has less than half an ULP of error
//! before its last rounding, so it is exact for 0 and 1, and it selects the short forms for 2 and 0.5 at run time.

use super::Math;
use super::coefficients::EXP2_WIDENED;
use super::exp::exp_of_pair;
use super::float::{EXPONENT_BIAS, Pair, clamp, flip_sign, is_single, polynomial, power_of_two, round_product};
use super::ln::{Classified, half_ln_as_pair, log2_of_widened};
use crate::{Expr, Scalar};

/// Past this magnitude, a power of two is zero or infinite as an `f32`.
const SINGLE_EXPONENT_LIMIT: f64 = 160.0;

pub fn powf<'ir>(x: Expr<'ir>, y: Expr<'ir>, math: Math) -> Expr<'ir> {
    match x.builder().constant(y.id()) {
        Some(0.0) => x.like(1.0),
        Some(1.0) => x,
        Some(2.0) => x * x,
        Some(0.5) => x.eq(f64::NEG_INFINITY).select(x.like(f64::INFINITY), x.sqrt().abs()),
        // `positive_power` doubles the exponent, and an infinite one needs the special cases.
        Some(constant) if (2.0 * constant).is_finite() => with_constant_exponent(x, y, constant, math),
        _ => with_any_exponent(x, y, math),
    }
}

fn with_constant_exponent<'ir>(x: Expr<'ir>, y: Expr<'ir>, constant: f64, math: Math) -> Expr<'ir> {
    let (power, is_ordinary) = positive_power(x.abs(), y, math);
    match constant.abs() % 2.0 {
        0.0 => power,
        1.0 => flip_sign(power, x.to_bits()),
        _ => (x.lt(0.0) & is_ordinary).select(x.like(f64::NAN), power),
    }
}

fn with_any_exponent<'ir>(x: Expr<'ir>, y: Expr<'ir>, math: Math) -> Expr<'ir> {
    let base = x.abs();
    let (power, is_ordinary) = positive_power(base, y, math);
    let power = y.eq(2.0).select(x * x, y.eq(0.5).select(base.sqrt(), power));
    let power = (y.eq(0.0) | base.eq(1.0)).select(x.like(1.0), power);

    // An infinity counts as even, and NaN as a fraction.
    let (whole, half) = (y.floor(), y * 0.5);
    let is_odd = whole.eq(y) & half.floor().ne(half);
    let signed = is_odd.select(flip_sign(power, x.to_bits()), power);
    (x.lt(0.0) & is_ordinary & whole.ne(y)).select(x.like(f64::NAN), signed)
}

/// `exp(y ln base)`, and whether `base` is finite and not zero. Zero times infinity gives NaN here.
fn positive_power<'ir>(base: Expr<'ir>, y: Expr<'ir>, math: Math) -> (Expr<'ir>, Expr<'ir>) {
    let argument = Classified::new(base.cast(Scalar::F64));
    let power = if is_single(base) {
        exp2_to_single(log2_of_widened(argument, math) * y.cast(Scalar::F64))
    } else {
        let twice_y = y + y;
        let half_ln = half_ln_as_pair(argument);
        let product = Pair::product(twice_y, half_ln.high);
        exp_of_pair(Pair { high: product.high, low: twice_y.mul_add(half_ln.low, product.low) }, math)
    };
    (power, argument.is_ordinary)
}

fn exp2_to_single(x: Expr<'_>) -> Expr<'_> {
    let x = clamp(x, SINGLE_EXPONENT_LIMIT);
    let k = round_product(x, 1.0, EXPONENT_BIAS.double);
    let r = x - k.float;
    (r.mul_add(polynomial(r, EXP2_WIDENED), 1.0) * power_of_two(k.low_bits)).cast(Scalar::F32)
}
