//! Integer arithmetic in its `wrapping_`, `checked_`, `saturating_`, `overflowing_` and `strict_` forms, and `pow`.

use overdub_ir::{Expr, Fault, Overflow, Scalar, ScalarOp};

use super::{Call, Outcome, assert, known, scalar_of, signed};

/// What a method does about overflow.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Wrapping,
    Checked,
    Saturating,
    Overflowing,
    Strict,
}

#[derive(Clone, Copy)]
enum Arithmetic<'ir> {
    /// The second term of a sum or difference may have the other signedness.
    Add(Expr<'ir>, Expr<'ir>),
    Sub(Expr<'ir>, Expr<'ir>),
    Mul(Expr<'ir>, Expr<'ir>),
    Pow(Expr<'ir>, Expr<'ir>),
    Shl(Expr<'ir>, Expr<'ir>),
    Shr(Expr<'ir>, Expr<'ir>),
    Neg(Expr<'ir>),
    Abs(Expr<'ir>),
    Division {
        op: ScalarOp,
        divide: fn(Expr<'ir>, Expr<'ir>) -> Expr<'ir>,
        operands: [Expr<'ir>; 2],
    },
}

pub(super) fn emit<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    if !call.owner.is_int() {
        return None;
    }
    let (form, name) = match call.name.split_once('_') {
        Some(("wrapping", name)) => (Form::Wrapping, name),
        Some(("checked", name)) => (Form::Checked, name),
        Some(("saturating", name)) => (Form::Saturating, name),
        Some(("overflowing", name)) => (Form::Overflowing, name),
        Some(("strict", name)) => (Form::Strict, name),
        None if call.name == "pow" => {
            (if call.overflow == Overflow::Wrap { Form::Wrapping } else { Form::Strict }, "pow")
        }
        _ => return None,
    };
    let never_saturates = ["rem", "div_euclid", "rem_euclid", "shl", "shr"].contains(&name);
    if form == Form::Saturating && (never_saturates || (name == "neg" && call.owner.is_unsigned())) {
        return None;
    }
    let arithmetic = Arithmetic::new(name, call)?;
    if form == Form::Wrapping {
        return Some(Outcome::Scalar(arithmetic.wrapped()));
    }
    let (value, overflows) = arithmetic.flagged(form);
    Some(match form {
        Form::Checked => Outcome::Option { is_some: !overflows, value },
        Form::Overflowing => Outcome::Tuple(vec![value, overflows]),
        Form::Saturating => Outcome::Scalar(overflows.select(arithmetic.bound(value), value)),
        _ => {
            assert(!overflows, &Fault::Overflow(arithmetic.op()).to_string());
            Outcome::Scalar(value)
        }
    })
}

impl<'ir> Arithmetic<'ir> {
    fn new(name: &str, call: &Call<'_, 'ir>) -> Option<Self> {
        let (owner, is_signed) = (call.owner, call.owner.is_signed());
        let division = |op, divide| call.alike().map(|operands| Self::Division { op, divide, operands });
        let (binary, right): (fn(_, _) -> _, _) = match (name, is_signed) {
            ("add", _) => (Self::Add, owner),
            ("sub", _) => (Self::Sub, owner),
            ("mul", _) => (Self::Mul, owner),
            ("add_unsigned", true) => (Self::Add, owner.unsigned()),
            ("sub_unsigned", true) => (Self::Sub, owner.unsigned()),
            ("add_signed", false) => (Self::Add, signed(owner)),
            ("sub_signed", false) => (Self::Sub, signed(owner)),
            ("pow", _) => (Self::Pow, Scalar::U32),
            ("shl", _) => (Self::Shl, Scalar::U32),
            ("shr", _) => (Self::Shr, Scalar::U32),
            ("neg", _) => return call.alike().map(|[x]| Self::Neg(x)),
            ("abs", true) => return call.alike().map(|[x]| Self::Abs(x)),
            ("div", _) => return division(ScalarOp::Div, |a, b| a / b),
            ("rem", _) => return division(ScalarOp::Rem, |a, b| a % b),
            ("div_euclid", _) => return division(ScalarOp::Div, div_euclid),
            ("rem_euclid", _) => return division(ScalarOp::Rem, rem_euclid),
            _ => return None,
        };
        call.typed([owner, right]).map(|[a, b]| binary(a, b))
    }

    /// The op that the message of a failure names.
    fn op(self) -> ScalarOp {
        match self {
            Self::Add(..) => ScalarOp::Add,
            Self::Sub(..) => ScalarOp::Sub,
            Self::Mul(..) | Self::Pow(..) => ScalarOp::Mul,
            Self::Shl(..) => ScalarOp::Shl,
            Self::Shr(..) => ScalarOp::Shr,
            Self::Neg(_) | Self::Abs(_) => ScalarOp::Neg,
            Self::Division { op, .. } => op,
        }
    }

    fn wrapped(self) -> Expr<'ir> {
        match self {
            Self::Add(a, b) => a + b.cast(scalar_of(a)),
            Self::Sub(a, b) => a - b.cast(scalar_of(a)),
            Self::Mul(a, b) => a * b,
            Self::Shl(x, amount) => x << amount,
            Self::Shr(x, amount) => x >> amount,
            Self::Neg(x) => x.like(0) - x,
            Self::Abs(x) => x.abs(),
            Self::Pow(..) | Self::Division { .. } => self.flagged(Form::Wrapping).0,
        }
    }

    /// The wrapped result, and whether it is not the true one.
    fn flagged(self, form: Form) -> (Expr<'ir>, Expr<'ir>) {
        let with = |overflows: &dyn Fn(Expr<'ir>) -> Expr<'ir>| {
            let value = self.wrapped();
            (value, overflows(value))
        };
        let unless_negative =
            |flag: Expr<'ir>, x: Expr<'ir>| if scalar_of(x).is_signed() { flag ^ x.lt(0) } else { flag };
        match self {
            // The result wrapped if it moved the wrong way.
            Self::Add(a, b) => with(&|sum| unless_negative(sum.lt(a), b)),
            Self::Sub(a, b) => with(&|difference| unless_negative(difference.gt(a), b)),
            Self::Shl(x, amount) | Self::Shr(x, amount) => with(&|_| amount.ge(i128::from(scalar_of(x).bits()))),
            Self::Neg(x) if scalar_of(x).is_unsigned() => with(&|_| x.ne(0)),
            Self::Neg(x) | Self::Abs(x) => with(&|_| x.eq(scalar_of(x).int_range().0)),
            Self::Mul(a, b) => overflowing_mul(a, b),
            Self::Pow(base, exponent) => overflowing_pow(base, exponent),
            Self::Division { divide, operands: [a, b], .. } => {
                let ty = scalar_of(a);
                if known(b).is_some_and(|b| b > 0) || (ty.is_unsigned() && form != Form::Checked) {
                    return (divide(a, b), a.builder().emit_literal(false));
                }
                let too_large = ty.is_signed().then(|| a.eq(ty.int_range().0) & b.eq(-1));
                let by_zero = (form == Form::Checked).then(|| b.eq(0));
                let fails = too_large.into_iter().chain(by_zero).reduce(|a, b| a | b).expect("one of them applies");
                // Dividing the least integer by 1 gives the wrapped result of dividing it by -1.
                (divide(a, fails.select(b.like(1), b)), fails)
            }
        }
    }

    /// The end of the type's range that the true result lies beyond, if it overflows.
    fn bound(self, result: Expr<'ir>) -> Expr<'ir> {
        let (min, max) = scalar_of(result).int_range();
        let by_sign = |x: Expr<'ir>, if_negative: i128, otherwise: i128| match scalar_of(x).is_signed() {
            true => x.lt(0).select(result.like(if_negative), otherwise),
            false => result.like(otherwise),
        };
        match self {
            Self::Add(_, b) => by_sign(b, min, max),
            Self::Sub(_, b) => by_sign(b, max, min),
            Self::Mul(a, b) => by_sign(a ^ b, min, max),
            Self::Pow(base, exponent) => (exponent & 1).eq(1).select(by_sign(base, min, max), max),
            _ => result.like(max),
        }
    }
}

pub(super) fn div_euclid<'ir>(a: Expr<'ir>, b: Expr<'ir>) -> Expr<'ir> {
    let quotient = a / b;
    if scalar_of(a).is_unsigned() {
        return quotient;
    }
    (quotient * b).gt(a).select(quotient - b.max(-1).min(1), quotient)
}

pub(super) fn rem_euclid<'ir>(a: Expr<'ir>, b: Expr<'ir>) -> Expr<'ir> {
    let rest = a % b;
    if scalar_of(a).is_unsigned() { rest } else { rest.lt(0).select(rest + b.abs(), rest) }
}

/// The low and the high half of the product.
pub(super) fn widening_mul<'ir>(a: Expr<'ir>, b: Expr<'ir>) -> (Expr<'ir>, Expr<'ir>) {
    (a * b, a.mul_high(b))
}

fn overflowing_mul<'ir>(a: Expr<'ir>, b: Expr<'ir>) -> (Expr<'ir>, Expr<'ir>) {
    let (ty, (low, high)) = (scalar_of(a), widening_mul(a, b));
    (low, if ty.is_signed() { high.ne(low >> i128::from(ty.bits() - 1)) } else { high.ne(0) })
}

/// Squares and multiplies from the lowest bit up. A constant exponent needs no loop.
fn overflowing_pow<'ir>(base: Expr<'ir>, exponent: Expr<'ir>) -> (Expr<'ir>, Expr<'ir>) {
    let ir = base.builder();
    let mut overflows = ir.emit_literal(false);
    if let Some(exponent) = known(exponent) {
        let mut multiply = |a, b| {
            let (product, flag) = overflowing_mul(a, b);
            overflows = overflows | flag;
            product
        };
        let (mut power, mut square) = (None, base);
        for bit in 0..i128::BITS - exponent.leading_zeros() {
            if bit > 0 {
                square = multiply(square, square);
            }
            if exponent >> bit & 1 == 1 {
                power = Some(power.map_or(square, |power| multiply(power, square)));
            }
        }
        return (power.unwrap_or_else(|| base.like(1)), overflows);
    }
    let results = ir.repeat(&[base.like(1), overflows, base, exponent].map(Expr::id), |carried| {
        let [power, overflows, square, exponent] = [0, 1, 2, 3].map(|index| ir.value(carried[index]));
        let (is_odd, rest) = ((exponent & 1).eq(1), exponent >> 1);
        let goes_on = rest.ne(0);
        let (product, product_overflows) = overflowing_mul(power, square);
        let (square, square_overflows) = overflowing_mul(square, square);
        let overflows = overflows | (is_odd & product_overflows) | (goes_on & square_overflows);
        (goes_on.id(), [is_odd.select(product, power), overflows, square, rest].map(Expr::id))
    });
    (ir.value(results[0]), ir.value(results[1]))
}
