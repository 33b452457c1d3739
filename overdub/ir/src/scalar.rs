//! The building blocks of the scalar meanings in the op table. Operands are already well-typed.

use std::cmp::Ordering;

use crate::{Fault, Literal, Overflow, Primitive, Scalar, ScalarOp};

/// A result before the instruction's [`Overflow`] is applied to it.
pub(crate) enum Outcome {
    Exact(Literal),
    Wrapped(Literal),
    ZeroDivisor,
    QuotientOverflow,
}

impl Outcome {
    pub fn settle(self, op: ScalarOp, overflow: Overflow) -> Result<Literal, Fault> {
        match (self, overflow) {
            (Outcome::Exact(result), _) | (Outcome::Wrapped(result), Overflow::Wrap) => Ok(result),
            (Outcome::Wrapped(_) | Outcome::QuotientOverflow, _) => Err(Fault::Overflow(op)),
            (Outcome::ZeroDivisor, _) => Err(Fault::ZeroDivisor(op)),
        }
    }
}

impl From<Literal> for Outcome {
    fn from(literal: Literal) -> Outcome {
        Outcome::Exact(literal)
    }
}

type Binary<T> = fn(T, T) -> T;
type IntOp = fn(i128, i128) -> Option<i128>;

fn get<T: Primitive>(literal: Literal) -> T {
    T::from_bits(literal.bits())
}

pub(crate) fn unary(a: Literal, single: fn(f32) -> f32, double: fn(f64) -> f64) -> Literal {
    if a.ty() == Scalar::F32 { single(get(a)).into() } else { double(get(a)).into() }
}

pub(crate) fn binary(a: Literal, b: Literal, single: Binary<f32>, double: Binary<f64>) -> Literal {
    if a.ty() == Scalar::F32 { single(get(a), get(b)).into() } else { double(get(a), get(b)).into() }
}

/// A product of two `u64`s can pass `i128::MAX`. It then wraps to a negative number, which still fits no `u64`.
pub(crate) fn product(a: i128, b: i128) -> Option<i128> {
    Some(a.wrapping_mul(b))
}

pub(crate) fn arithmetic(a: Literal, b: Literal, int: IntOp, single: Binary<f32>, double: Binary<f64>) -> Outcome {
    if a.ty().is_float() {
        return binary(a, b, single, double).into();
    }
    let Some(exact) = int(a.int(), b.int()) else { return Outcome::ZeroDivisor };
    let result = Literal::from_int(a.ty(), exact);
    if result.int() == exact { Outcome::Exact(result) } else { Outcome::Wrapped(result) }
}

pub(crate) fn division(a: Literal, b: Literal, int: IntOp, single: Binary<f32>, double: Binary<f64>) -> Outcome {
    if a.ty().is_signed() && a.int() == a.ty().int_range().0 && b.int() == -1 {
        return Outcome::QuotientOverflow;
    }
    arithmetic(a, b, int, single, double)
}

fn order(a: Literal, b: Literal) -> Option<Ordering> {
    if a.ty().is_float() { a.as_float().partial_cmp(&b.as_float()) } else { Some(a.int().cmp(&b.int())) }
}

pub(crate) fn compare(a: Literal, b: Literal, holds: fn(Option<Ordering>) -> bool) -> Literal {
    holds(order(a, b)).into()
}

pub(crate) fn extreme(a: Literal, b: Literal, wanted: Ordering) -> Literal {
    if order(a, a).is_none() || order(b, a) == Some(wanted) { b } else { a }
}

pub(crate) fn mul_add(a: Literal, b: Literal, c: Literal) -> Literal {
    match a.ty() {
        Scalar::F32 => get::<f32>(a).mul_add(get(b), get(c)).into(),
        _ => get::<f64>(a).mul_add(get(b), get(c)).into(),
    }
}

pub(crate) fn powi(a: Literal, b: Literal) -> Literal {
    match a.ty() {
        Scalar::F32 => get::<f32>(a).powi(get(b)).into(),
        _ => get::<f64>(a).powi(get(b)).into(),
    }
}

pub(crate) fn not(a: Literal) -> Literal {
    Literal::from_bits(a.ty(), if a.ty() == Scalar::Bool { a.bits() ^ 1 } else { !a.bits() })
}

pub(crate) fn shift(a: Literal, amount: Literal, shift: fn(i128, u32) -> i128) -> Outcome {
    let wrapped = amount.bits() as u32 & (a.ty().bits() - 1);
    let result = Literal::from_int(a.ty(), shift(a.int(), wrapped));
    if amount.int() == wrapped.into() { Outcome::Exact(result) } else { Outcome::Wrapped(result) }
}

pub(crate) fn reversed(a: Literal, reverse: fn(u64) -> u64) -> Literal {
    Literal::from_bits(a.ty(), reverse(a.bits()) >> (64 - a.ty().bits()))
}

pub(crate) fn rotate_left(a: Literal, amount: Literal) -> Literal {
    let shifted = u128::from(a.bits()) << (amount.bits() as u32 % a.ty().bits());
    Literal::from_bits(a.ty(), (shifted | shifted >> a.ty().bits()) as u64)
}

pub(crate) fn from_bits(a: Literal) -> Literal {
    Literal::from_bits(if a.ty() == Scalar::U32 { Scalar::F32 } else { Scalar::F64 }, a.bits())
}
