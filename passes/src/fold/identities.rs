//! Rewrites that keep every bit of every result, NaN payloads aside, and every failure.

use overdub_ir::{Builder, Literal, Op, Overflow, Scalar, Value};

pub(super) fn apply(ir: &Builder, op: &Op) -> Option<Value> {
    let first = op.operands().first().and_then(|&first| ir.scalar(first));
    match first {
        Some(Scalar::Bool) => boolean(ir, op),
        Some(ty) if ty.is_int() => integer(ir, op, ty),
        Some(ty) if ty.is_float() => float(ir, op, ty),
        _ => super::views::apply(ir, op),
    }
    .or_else(|| match *op {
        Op::Cast(value, to) if first == Some(to) => Some(value),
        _ => None,
    })
}

fn boolean(ir: &Builder, op: &Op) -> Option<Value> {
    let known =
        |value| ir.literal(value).filter(|literal| literal.ty() == Scalar::Bool).map(|literal| literal.bits() != 0);
    match *op {
        Op::Not(a) => match ir.definition(a)? {
            Op::Not(inner) => Some(inner),
            _ => None,
        },
        Op::And(a, b) | Op::Or(a, b) if a == b => Some(a),
        Op::And(a, b) | Op::Or(a, b) => {
            let deciding = matches!(op, Op::Or(..));
            [(a, b), (b, a)]
                .into_iter()
                .find_map(|(constant, other)| Some(if known(constant)? == deciding { constant } else { other }))
        }
        Op::Select(condition, a, b) => Some(match (known(condition), known(a), known(b)) {
            _ if a == b || ir.literal(a).is_some_and(|a| Some(a) == ir.literal(b)) => a,
            (Some(holds), ..) => [b, a][usize::from(holds)],
            (_, Some(true), Some(false)) => condition,
            (_, Some(false), Some(true)) => (!ir.value(condition)).id(),
            (_, Some(true), _) => (ir.value(condition) | b).id(),
            (_, _, Some(false)) => (ir.value(condition) & a).id(),
            _ => return select_chain(ir, condition, a, b),
        }),
        _ => None,
    }
}

fn integer(ir: &Builder, op: &Op, ty: Scalar) -> Option<Value> {
    let known = |value| ir.literal(value).and_then(Literal::as_int);
    let power_of_two = |value| known(value).filter(|&divisor| ty.is_unsigned() && divisor.count_ones() == 1);
    let wrapping = |op: Op| {
        ir.set_overflow(Overflow::Wrap);
        Some(ir.emit(op).id())
    };
    match *op {
        Op::Add(a, b) | Op::Or(a, b) | Op::Xor(a, b) if known(a) == Some(0) => Some(b),
        Op::Add(a, b) | Op::Sub(a, b) | Op::Or(a, b) | Op::Xor(a, b) | Op::Shl(a, b) | Op::Shr(a, b)
            if known(b) == Some(0) =>
        {
            Some(a)
        }
        Op::Mul(a, b) if known(a) == Some(1) => Some(b),
        Op::Mul(a, b) | Op::Div(a, b) if known(b) == Some(1) => Some(a),
        Op::Mul(a, b) | Op::And(a, b) => [a, b].into_iter().find(|&zero| known(zero) == Some(0)),
        Op::Min(a, b) | Op::Max(a, b) if a == b => Some(a),
        Op::Sub(a, b) if a == b => Some(ir.value(a).like(0).id()),
        Op::Eq(a, b) | Op::Le(a, b) | Op::Ge(a, b) if a == b => Some(ir.emit_literal(true).id()),
        Op::Ne(a, b) | Op::Lt(a, b) | Op::Gt(a, b) if a == b => Some(ir.emit_literal(false).id()),
        Op::Eq(a, b) | Op::Ne(a, b) => tag_test(ir, a, b, matches!(op, Op::Eq(..))),
        Op::Div(a, b) => {
            let shift = power_of_two(b)?.trailing_zeros();
            wrapping(Op::Shr(a, ir.emit_literal(shift).id()))
        }
        Op::Rem(a, b) => Some((ir.value(a) & (power_of_two(b)? - 1)).id()),
        Op::FromBits(a) => match ir.definition(a)? {
            Op::ToBits(inner) => Some(inner),
            _ => None,
        },
        _ => None,
    }
}

fn float(ir: &Builder, op: &Op, ty: Scalar) -> Option<Value> {
    let negated = |value| match ir.definition(value)? {
        Op::Neg(inner) => Some(inner),
        _ => None,
    };
    match *op {
        Op::Mul(a, b) if ir.constant(a) == Some(1.0) => Some(b),
        Op::Mul(a, b) | Op::Div(a, b) if ir.constant(b) == Some(1.0) => Some(a),
        Op::Mul(a, b) => Some(ir.emit(Op::Mul(negated(a)?, negated(b)?)).id()),
        Op::Div(a, b) => Some((ir.value(a) * exact_reciprocal(ir.constant(b)?, ty)?).id()),
        Op::Add(a, b) => Some(ir.emit(Op::Sub(a, negated(b)?)).id()),
        Op::Sub(a, b) => Some(ir.emit(Op::Add(a, negated(b)?)).id()),
        Op::Neg(a) => negated(a),
        Op::Abs(a) => Some(ir.emit(Op::Abs(negated(a)?)).id()),
        Op::ToBits(a) => match ir.definition(a)? {
            Op::FromBits(inner) => Some(inner),
            _ => None,
        },
        _ => None,
    }
}

/// `1 / divisor`, if it is a power of two that `ty` holds.
fn exact_reciprocal(divisor: f64, ty: Scalar) -> Option<f64> {
    let is_power_of_two = divisor.is_normal() && divisor.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - 1;
    let reciprocal = divisor.recip();
    (is_power_of_two && Literal::from_float(ty, reciprocal).as_float() == Some(reciprocal)).then_some(reciprocal)
}

/// `left == right`, where one is a constant and the other a choice between constants, as the tag of an enum is.
fn tag_test(ir: &Builder, left: Value, right: Value, is_equal: bool) -> Option<Value> {
    let (Op::Select(condition, a, b), wanted) = (ir.definition(left)?, ir.literal(right)?) else { return None };
    Some(match [ir.literal(a)?, ir.literal(b)?].map(|tag| (tag == wanted) == is_equal) {
        [true, false] => condition,
        [false, true] => (!ir.value(condition)).id(),
        [both, _] => ir.emit_literal(both).id(),
    })
}

/// Shortens a chain of selects that asks the same question twice.
fn select_chain(ir: &Builder, condition: Value, a: Value, b: Value) -> Option<Value> {
    let decided = |value, arm: usize| match ir.definition(value) {
        Some(Op::Select(inner, a, b)) if inner == condition => [a, b][arm],
        _ => value,
    };
    let shorter = match (ir.definition(condition), decided(a, 0), decided(b, 1)) {
        (_, new_a, new_b) if (new_a, new_b) != (a, b) => Op::Select(condition, new_a, new_b),
        (Some(Op::Not(inverse)), ..) => Op::Select(inverse, b, a),
        _ => return None,
    };
    Some(boolean(ir, &shorter).unwrap_or_else(|| ir.emit(shorter).id()))
}
