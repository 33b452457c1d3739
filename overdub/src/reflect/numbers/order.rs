//! `Ord` and `PartialOrd`, and the inherent `min`, `max` and `clamp` of floats.

use overdub_ir::{Callee, Datum, Effects, Error, ErrorKind, Expr, Host, Op, Overflow, Scalar, ScalarOp, Signature};

use super::{Call, Outcome, assert, scalar_of};

pub(super) fn emit<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    if call.name == "clamp" {
        let [x, low, high] = call.alike()?;
        check_bounds(low, high);
        return Some(Outcome::Scalar(clamp(x, low, high)));
    }
    let [a, b] = call.alike()?;
    let is_number = call.owner.is_int() || call.owner.is_float();
    Some(match call.name {
        "min" if is_number => Outcome::Scalar(a.min(b)),
        "max" if is_number => Outcome::Scalar(a.max(b)),
        "min" => Outcome::Scalar(b.lt(a).select(b, a)),
        "max" => Outcome::Scalar(b.lt(a).select(a, b)),
        "cmp" if !call.owner.is_float() => Outcome::Ordering(ordering(a, b)),
        "partial_cmp" => {
            let is_some = if call.owner.is_float() { a.le(b) | a.gt(b) } else { a.builder().emit_literal(true) };
            Outcome::PartialOrdering { is_some, order: ordering(a, b) }
        }
        _ => return None,
    })
}

pub(super) fn ordering<'ir>(a: Expr<'ir>, b: Expr<'ir>) -> Expr<'ir> {
    a.gt(b).cast(Scalar::I8) - a.lt(b).cast(Scalar::I8)
}

fn clamp<'ir>(x: Expr<'ir>, low: Expr<'ir>, high: Expr<'ir>) -> Expr<'ir> {
    if scalar_of(x).is_int() {
        return x.max(low).min(high);
    }
    let raised = x.lt(low).select(low, x);
    raised.gt(high).select(high, raised)
}

fn check_bounds<'ir>(low: Expr<'ir>, high: Expr<'ir>) {
    let (ir, ty) = (low.builder(), scalar_of(low));
    let constants = ir.literal(low.id()).zip(ir.literal(high.id()));
    if constants.and_then(|(low, high)| ScalarOp::Le.evaluate(&[low, high], Overflow::Wrap)) == Some(Ok(true.into())) {
        return;
    }
    if ty == Scalar::Bool {
        return assert(low.le(high), "assertion failed: min <= max");
    }
    let headline = if ty.is_float() { "min > max, or either was NaN" } else { "min > max" };
    let fail = Host::new("clamp", Signature::new([ty.into(), ty.into()], []), Effects::TRAP, move |bounds, _| {
        let message = format!("{headline}. min = {}, max = {}", debug(&bounds[0]), debug(&bounds[1]));
        Err(Error::new(ErrorKind::Failed, message))
    });
    let call = Op::Call(Callee::Host(fail), [low.id(), high.id()][..].into());
    ir.if_else((!low.le(high)).unlikely(), || ir.push(call), || []);
}

/// A bound as `{:?}` shows it.
fn debug(bound: &Datum) -> String {
    match (bound, bound.get::<char>()) {
        (_, Some(character)) => format!("{character:?}"),
        (Datum::Scalar(number), _) if number.as_float().is_some_and(f64::is_nan) => "NaN".into(),
        (Datum::Scalar(number), _) => number.to_string(),
        (other, _) => format!("{other:?}"),
    }
}
