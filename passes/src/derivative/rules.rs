//! The derivative of each scalar op.

use std::f64::consts::{LN_2, LN_10};

use overdub_ir::{Expr, ScalarOp};

use crate::values::scalar_of;

/// A value that a rule may read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    Operand(usize),
    Result,
}

/// Whether the result of `op`, on floats, changes smoothly with the operand at `place`.
pub fn has_slope(op: ScalarOp, place: usize) -> bool {
    use ScalarOp::*;
    place < op.arity()
        && match op {
            Select => place > 0,
            Powi | Copysign => place == 0,
            Add | Sub | Mul | Div | Rem | Neg | Abs | Min | Max | MulAdd | Sqrt => true,
            _ => op.is_math(),
        }
}

/// `change` times the derivative of `result`, which is `op` on `operands`, by the operand at `place`. It is `None` if
/// the result is no float, or there is [no slope](has_slope).
///
/// It serves both modes: `change` is the operand's tangent, or the result's cotangent. A `change` of zero gives zero even
/// where the derivative is infinite or NaN. `min` and `max` follow the operand that they return, which in a tie is the
/// first, and `abs` has the slope 1 at zero.
pub fn chain_rule<'ir>(
    op: ScalarOp,
    operands: &[Expr<'ir>],
    result: Expr<'ir>,
    place: usize,
    change: Expr<'ir>,
) -> Option<Expr<'ir>> {
    let read = |input| if let Input::Operand(place) = input { operands[place] } else { result };
    (has_slope(op, place) && operands.len() == op.arity() && result.scalar()?.is_float())
        .then(|| scaled(op, &read, place, change, true))
}

/// [`chain_rule`] for a place that has a slope. It reads only the inputs that it needs. Unless it `keeps_zero`, a change
/// of zero may give NaN.
pub(super) fn scaled<'ir>(
    op: ScalarOp,
    read: &dyn Fn(Input) -> Expr<'ir>,
    place: usize,
    d: Expr<'ir>,
    keeps_zero: bool,
) -> Expr<'ir> {
    use ScalarOp::*;
    let operand = |place| read(Input::Operand(place));
    let (a, b, result) = (|| operand(0), || operand(1), || read(Input::Result));
    let if_first = |is_first: Expr<'ir>, first| match place == first {
        true => is_first.select(d, 0.0),
        false => is_first.select(d.like(0.0), d),
    };
    let product = match (op, place) {
        (Add, _) | (Sub | Rem, 0) | (MulAdd, 2) => return d,
        (Sub | Neg, _) => return -d,
        (Abs, _) => return a().lt(0.0).select(-d, d),
        (Copysign, _) => return d * (d.like(1.0).copysign(a()) * d.like(1.0).copysign(b())),
        (Select, _) => return if_first(a(), 1),
        (Min, _) => return if_first(b().lt(a()) | a().ne(a()), 1),
        (Max, _) => return if_first(b().gt(a()) | a().ne(a()), 1),
        (Mul | MulAdd, _) => {
            let factor = operand(1 - place);
            if d.builder().constant(factor.id()).is_some_and(f64::is_finite) {
                return d * factor;
            }
            d * factor
        }
        (Div, 0) => d / b(),
        (Div, _) => -(d / b()) * result(),
        (Rem, _) => -d * ((a() - result()) / b()).round_ties_even(),
        (Sqrt, _) => d * 0.5 / result(),
        (Cbrt, _) => d / (result() * result() * 3.0),
        (Hypot, _) => d * zero_with(operand(place), operand(place) / result()),
        (Exp, _) => d * result(),
        (Exp2, _) => d * (result() * LN_2),
        (ExpM1, _) => d * a().exp(),
        (Ln, _) => d / a(),
        (Ln1p, _) => d / (a() + 1.0),
        (Log2, _) => d / (a() * LN_2),
        (Log10, _) => d / (a() * LN_10),
        (Powi, _) => {
            // One less than the least exponent is odd, as one more is.
            let lower = b().eq(i128::from(i32::MIN)).select(b() + 1, b() - 1);
            d * b().eq(0).select(d.like(0.0), b().cast(scalar_of(d)) * a().powi(lower))
        }
        (Powf, 0) => d * zero_with(b(), b() * a().powf(b() - 1.0)),
        (Powf, _) => d * zero_with(result(), result() * a().ln()),
        (Sin, _) => d * a().cos(),
        (Cos, _) => -d * a().sin(),
        (Tan, _) => d * (result() * result() + 1.0),
        (Asin, _) => d / ((1.0 - a()) * (1.0 + a())).sqrt(),
        (Acos, _) => -d / ((1.0 - a()) * (1.0 + a())).sqrt(),
        (Atan, _) => d / (a() * a() + 1.0),
        (Atan2, _) => {
            let radius = a().hypot(b());
            d * ((if place == 0 { b() } else { -a() }) / radius / radius)
        }
        (Sinh, _) => d * a().cosh(),
        (Cosh, _) => d * a().sinh(),
        (Tanh, _) => d * ((1.0 - result()) * (1.0 + result())),
        (Asinh, _) => d / a().hypot(1.0),
        (Acosh, _) => d / ((a() - 1.0).sqrt() * (a() + 1.0).sqrt()),
        (Atanh, _) => d / ((1.0 - a()) * (1.0 + a())),
        _ => unreachable!("every op with a slope has a rule"),
    };
    if keeps_zero { zero_with(d, product) } else { product }
}

/// `product`, or zero if it is NaN and its `factor` is zero. Testing the factor alone would hide the product from the
/// next derivative.
pub(super) fn zero_with<'ir>(factor: Expr<'ir>, product: Expr<'ir>) -> Expr<'ir> {
    (product.ne(product) & factor.eq(0.0)).select(product.like(0.0), product)
}
