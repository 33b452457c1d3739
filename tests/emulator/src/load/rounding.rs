//! Floats as bits, and rounding in a direction: the nearest result moves one step if the exact one lies beyond it.

use std::cmp::Ordering;

use crate::code::{Mode, Rounding, Type};

/// The ISA does not say which NaN a single-precision instruction gives. This is the one that devices give.
pub const SINGLE_NAN: u64 = 0x7fff_ffff;

#[inline]
pub fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline]
pub fn double(bits: u64) -> f64 {
    f64::from_bits(bits)
}

#[inline]
pub fn single_bits(value: f32) -> u64 {
    if value.is_nan() { SINGLE_NAN } else { value.to_bits().into() }
}

/// The value of a float of either width.
#[inline]
pub fn value(bits: u64, ty: Type) -> f64 {
    if ty.bits == 32 { single(bits).into() } else { double(bits) }
}

/// The float of `ty` that is nearest to `value`.
#[inline]
pub fn nearest(value: f64, ty: Type) -> u64 {
    if ty.bits == 32 { single_bits(value as f32) } else { value.to_bits() }
}

/// Turns a subnormal single into a zero of its sign.
#[inline]
pub fn flush(bits: u64) -> u64 {
    if bits & 0x7f80_0000 == 0 { bits & 0x8000_0000 } else { bits }
}

/// Rounds as `mode` says, given the nearest result and how the exact one compares with it.
pub fn direct(bits: u64, exact: Ordering, mode: Mode) -> u64 {
    let is_negative = value(bits, mode.to).is_sign_negative();
    let wanted = match mode.rounding {
        Rounding::Nearest => return bits,
        Rounding::Up => Ordering::Greater,
        Rounding::Zero if is_negative => Ordering::Greater,
        Rounding::Down | Rounding::Zero => Ordering::Less,
    };
    // A result that rounded to zero keeps its sign, so no step crosses zero.
    match exact {
        _ if exact != wanted => bits,
        Ordering::Greater if is_negative => bits - 1,
        Ordering::Less if !is_negative => bits - 1,
        _ => bits + 1,
    }
}

/// How a sum of products of finite numbers compares with zero.
fn sign_of_sum(products: &[(f64, f64)]) -> Ordering {
    // In fixed point, 32 bits to a digit, from the least product of two subnormals to the greatest of two doubles.
    let mut digits = [0i128; 132];
    let split = |x: f64| match (x.to_bits() >> 52 & 0x7ff, x.to_bits() & ((1 << 52) - 1)) {
        (0, fraction) => (1, u128::from(fraction)),
        (exponent, fraction) => (exponent as usize, u128::from(fraction | 1 << 52)),
    };
    for &(a, b) in products {
        let ((a_exponent, a_digits), (b_exponent, b_digits)) = (split(a), split(b));
        let (place, sign) = (a_exponent + b_exponent, if (a < 0.0) == (b < 0.0) { 1 } else { -1 });
        for part in 0..4 {
            digits[place / 32 + part] +=
                sign * (i128::from(((a_digits * b_digits) >> (32 * part)) as u32) << (place % 32));
        }
    }
    let (carry, rest) =
        digits.iter().fold((0, 0), |(carry, rest), digit| ((carry + digit) >> 32, rest | (carry + digit) as u32));
    carry.cmp(&0).then(rest.cmp(&0))
}

/// Redirects `bits`, the nearest result of an operation on finite numbers. `excess` compares the exact result with it.
fn redirect(bits: u64, mode: Mode, excess: impl FnOnce(f64) -> Ordering) -> u64 {
    let result = value(bits, mode.to);
    direct(bits, if result.is_infinite() { 0f64.total_cmp(&result) } else { excess(result) }, mode)
}

pub fn fma(a: f64, b: f64, c: f64, mode: Mode) -> u64 {
    // An exact zero from terms of opposite signs is negative when rounding down, as it is if the signs are flipped twice.
    let flip = if mode.rounding == Rounding::Down { -1.0 } else { 1.0 };
    let bits = match mode.to.bits {
        32 => single_bits(flip as f32 * ((flip * a) as f32).mul_add(b as f32, (flip * c) as f32)),
        _ => (flip * (flip * a).mul_add(b, flip * c)).to_bits(),
    };
    if [a, b, c].iter().all(|x| x.is_finite()) {
        redirect(bits, mode, |result| sign_of_sum(&[(a, b), (c, 1.0), (result, -1.0)]))
    } else {
        bits
    }
}

pub fn multiply(a: f64, b: f64, mode: Mode) -> u64 {
    // Adding this zero changes no product, not even a zero.
    fma(a, b, if mode.rounding == Rounding::Down { 0.0 } else { -0.0 }, mode)
}

// Doubles have enough digits that a quotient or root of singles can be rounded twice.

pub fn divide(a: f64, b: f64, mode: Mode) -> u64 {
    let bits = nearest(a / b, mode.to);
    if a.is_finite() && b.is_finite() && b != 0.0 {
        redirect(bits, mode, |result| sign_of_sum(&[(a, b.signum()), (-result, b.abs())]))
    } else {
        bits
    }
}

pub fn square_root(a: f64, mode: Mode) -> u64 {
    let bits = nearest(a.sqrt(), mode.to);
    if a.is_finite() && a > 0.0 { redirect(bits, mode, |root| sign_of_sum(&[(a, 1.0), (-root, root)])) } else { bits }
}
