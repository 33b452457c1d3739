//! Rewrites that keep every bit of every result, NaN payloads aside, and every failure.

use overdub_ir::{Builder, Literal, Op, Overflow, Scalar, Value};

pub(super) fn apply(ir: &Builder, op: &Op) -> Option<Value> {
    let first = op.operands().first().and_then(|&first| ir.scalar(first));
    match first {
        Some(Scalar::Bool) => boolean(ir, op),
        Some(ty) if ty.is_int() => integer(ir, op, ty),
        Some(ty) if ty.is_float() => float(ir, op, ty),
        _ => structural(ir, op),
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
            _ => return None,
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

fn structural(ir: &Builder, op: &Op) -> Option<Value> {
    match (op, ir.definition(*op.operands().first()?)?) {
        (Op::Field(_, field), Op::Tuple(fields)) => Some(fields[*field as usize]),
        (Op::Len(_), Op::Share(view)) => Some(ir.value(view).length().id()),
        _ => None,
    }
}
