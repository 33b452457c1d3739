//! The inherent methods of `f32` and `f64`.

use std::f64::consts::PI;

use overdub_ir::{Expr, Literal, Scalar, ScalarOp};

use super::order::ordering;
use super::{Call, Outcome, scalar_of, signed};

/// The ops, besides the math functions, that are the method of their name.
const METHODS: [ScalarOp; 9] = {
    use ScalarOp::*;
    [Abs, Ceil, Copysign, Floor, MulAdd, RoundTiesEven, Sqrt, ToBits, Trunc]
};

pub(super) fn emit<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    if !call.owner.is_float() {
        return None;
    }
    match call.name {
        "from_bits" => call.typed([call.owner.unsigned()]).map(|[bits]| Outcome::Scalar(bits.to_float())),
        "sin_cos" => call.alike().map(|[x]| Outcome::Tuple(vec![x.sin(), x.cos()])),
        "total_cmp" => call.alike().map(|[a, b]| Outcome::Ordering(ordering(rank(a), rank(b)))),
        name => single_op(call)
            .or_else(|| call.alike().and_then(|[x]| unary(name, x)))
            .or_else(|| call.alike().and_then(|[a, b]| binary(name, a, b)))
            .map(Outcome::Scalar),
    }
}

fn single_op<'ir>(call: &Call<'_, 'ir>) -> Option<Expr<'ir>> {
    let op = ScalarOp::ALL.iter().find(|op| op.name() == call.name && (op.is_math() || METHODS.contains(op)))?;
    op.result_type(call.types).filter(|_| call.types[0] == call.owner)?;
    let operands: Vec<_> = call.operands.iter().map(|operand| operand.id()).collect();
    Some(call.operands[0].builder().emit(op.with(&operands)?))
}

fn unary<'ir>(name: &str, x: Expr<'ir>) -> Option<Expr<'ir>> {
    let least_normal = || constant(x, f32::MIN_POSITIVE, f64::MIN_POSITIVE);
    Some(match name {
        // Adding a whole half would carry the number just under a half up to one.
        "round" => (x + constant(x, 0.5_f32.next_down(), 0.5_f64.next_down()).copysign(x)).trunc(),
        "fract" => x - x.trunc(),
        "signum" => x.ne(x).select(x.like(f64::NAN), x.like(1.0).copysign(x)),
        "recip" => 1.0 / x,
        "to_degrees" => x * (180.0 / PI),
        "to_radians" => x * constant(x, 1_f32.to_radians(), 1_f64.to_radians()),
        "next_up" => next_up(x),
        "next_down" => -next_up(-x),
        "is_nan" => x.ne(x),
        "is_infinite" => x.abs().eq(f64::INFINITY),
        "is_finite" => x.abs().lt(f64::INFINITY),
        "is_normal" => x.abs().ge(least_normal()) & x.abs().lt(f64::INFINITY),
        "is_subnormal" => x.abs().lt(least_normal()) & x.ne(0.0),
        "is_sign_negative" => signed_bits(x).lt(0),
        "is_sign_positive" => signed_bits(x).ge(0),
        _ => return None,
    })
}

fn binary<'ir>(name: &str, a: Expr<'ir>, b: Expr<'ir>) -> Option<Expr<'ir>> {
    Some(match name {
        "log" => a.ln() / b.ln(),
        "abs_sub" => a.le(b).select(a.like(0.0), a - b),
        "div_euclid" => {
            let quotient = (a / b).trunc();
            (a % b).lt(0.0).select(b.gt(0.0).select(quotient - 1.0, quotient + 1.0), quotient)
        }
        "rem_euclid" => {
            let rest = a % b;
            rest.lt(0.0).select(rest + b.abs(), rest)
        }
        "midpoint" => {
            let limit = constant(a, f32::MAX / 2.0, f64::MAX / 2.0);
            (a.abs().le(limit) & b.abs().le(limit)).select((a + b) * 0.5, a * 0.5 + b * 0.5)
        }
        _ => return None,
    })
}

/// Whichever of the two has the type of `x`.
fn constant(x: Expr<'_>, single: f32, double: f64) -> Expr<'_> {
    x.builder().emit_literal(if scalar_of(x) == Scalar::F32 { Literal::from(single) } else { double.into() })
}

pub(super) fn signed_bits(x: Expr<'_>) -> Expr<'_> {
    x.to_bits().cast(signed(scalar_of(x)))
}

/// An integer that sorts as `total_cmp` does.
fn rank(x: Expr<'_>) -> Expr<'_> {
    let bits = signed_bits(x);
    bits.lt(0).select(bits ^ scalar_of(bits).int_range().1, bits)
}

fn next_up(x: Expr<'_>) -> Expr<'_> {
    let bits = x.to_bits();
    let next = x.eq(0.0).select(bits.like(1), x.gt(0.0).select(bits + 1, bits - 1));
    x.lt(f64::INFINITY).select(next.to_float(), x)
}
