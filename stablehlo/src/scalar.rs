//! The IR's scalar ops on whole tensors, with Rust's meaning where StableHLO's differs, and with their checks.

use overdub_ir::{Fault, Literal, Overflow, Result, Scalar, ScalarOp};

use crate::math::float_op;
use crate::text::Tensor;

pub fn apply<'h>(op: ScalarOp, args: &[Tensor<'h>], overflow: Overflow) -> Result<Tensor<'h>> {
    let (a, b) = (args[0], args[args.len().min(2) - 1]);
    if a.ty().is_int() && (overflow == Overflow::Fail || matches!(op, ScalarOp::Div | ScalarOp::Rem)) {
        check(op, a, b);
    }
    Ok(match op {
        ScalarOp::Add => a + b,
        ScalarOp::Sub => a - b,
        ScalarOp::Mul => a * b,
        ScalarOp::Div => a / b,
        ScalarOp::Rem => a % b,
        ScalarOp::Neg => a.unary("negate"),
        ScalarOp::Abs => a.unary("abs"),
        ScalarOp::Min if a.ty().is_float() => (b.lt(a) | a.ne(a)).select(b, a),
        ScalarOp::Max if a.ty().is_float() => (b.gt(a) | a.ne(a)).select(b, a),
        ScalarOp::Min => a.binary("minimum", b),
        ScalarOp::Max => a.binary("maximum", b),
        ScalarOp::And => a & b,
        ScalarOp::Or => a | b,
        ScalarOp::Xor => a ^ b,
        ScalarOp::Not => !a,
        ScalarOp::Eq => a.eq(b),
        ScalarOp::Ne => a.ne(b),
        ScalarOp::Lt => a.lt(b),
        ScalarOp::Le => a.le(b),
        ScalarOp::Gt => a.gt(b),
        ScalarOp::Ge => a.ge(b),
        ScalarOp::Select => a.select(b, args[2]),
        ScalarOp::Unlikely => a,
        ScalarOp::FromBits => a.bitcast(if a.ty() == Scalar::U32 { Scalar::F32 } else { Scalar::F64 }),
        _ => {
            let result = if a.ty().is_float() { float_op(op, args) } else { integer_op(op, a, b) };
            result.ok_or_else(|| {
                a.hlo.refuse(format!("StableHLO has no `{}`", op.name()), "write it with other operations")
            })?
        }
    })
}

/// Rust's `as`.
pub fn cast(value: Tensor<'_>, to: Scalar) -> Tensor<'_> {
    if to == Scalar::Char && value.ty() != to {
        let code = value.convert(Scalar::U32);
        let is_invalid = code.gt(0x10_ffff) | code.ge(0xd800) & code.le(0xdfff);
        return is_invalid.select(code.like(0xfffd), code).convert(to);
    }
    if !value.ty().is_float() || to.is_float() {
        return value.convert(to);
    }
    let ((least, greatest), converted) = (to.int_range(), value.convert(to));
    let inside = value.ne(value).select(converted.like(0), converted);
    let raised = value.le(least as f64).select(converted.like(least), inside);
    value.ge((greatest + 1) as f64).select(converted.like(greatest), raised)
}

/// Fails unless `number` is a whole one below `len`, and gives it as an index.
pub fn checked_index<'h>(number: Tensor<'h>, len: Tensor<'h>, message: &str) -> Tensor<'h> {
    let index = cast(number, Scalar::INDEX);
    let is_fraction = number.ty().is_float().then(|| number.lt(0.0) | number.ne(number.unary("floor")));
    number.hlo.check(is_fraction.map_or(index.ge(len), |is_fraction| is_fraction | index.ge(len)), message);
    index
}

fn check<'h>(op: ScalarOp, a: Tensor<'h>, b: Tensor<'h>) {
    let (ty, known) = (a.ty(), b.literal().and_then(Literal::as_int));
    let least = ty.int_range().0;
    let overflows = match op {
        ScalarOp::Div | ScalarOp::Rem => {
            if known.is_none_or(|known| known == 0) {
                a.hlo.check(b.eq(0), Fault::ZeroDivisor(op));
            }
            if !ty.is_signed() || known.is_some_and(|known| known != -1) {
                return;
            }
            a.eq(least) & b.eq(-1)
        }
        ScalarOp::Add if ty.is_signed() => ((a ^ (a + b)) & (b ^ (a + b))).lt(0),
        ScalarOp::Sub if ty.is_signed() => ((a ^ b) & (a ^ (a - b))).lt(0),
        ScalarOp::Mul if ty.is_signed() => {
            mul_high(a, b).ne((a * b).binary("shift_right_arithmetic", i128::from(ty.bits() - 1)))
        }
        ScalarOp::Add => a.gt(!b),
        ScalarOp::Sub => a.lt(b),
        ScalarOp::Mul => mul_high(a, b).ne(0),
        ScalarOp::Neg | ScalarOp::Abs => a.eq(least),
        ScalarOp::Shl | ScalarOp::Shr if known.is_none_or(|known| !(0..ty.bits().into()).contains(&known)) => {
            b.convert(Scalar::U64).ge(i128::from(ty.bits()))
        }
        _ => return,
    };
    a.hlo.check(overflows, Fault::Overflow(op));
}

fn mul_high<'h>(a: Tensor<'h>, b: Tensor<'h>) -> Tensor<'h> {
    let ty = a.ty();
    if ty.bits() < 64 {
        let wide = if ty.is_signed() { Scalar::I64 } else { Scalar::U64 };
        return ((a.convert(wide) * b.convert(wide)) >> i128::from(ty.bits())).convert(ty);
    }
    let halves = |whole: Tensor<'h>| (whole & 0xffff_ffff, whole >> 32);
    let ((a_low, a_high), (b_low, b_high)) = (halves(a.bitcast(Scalar::U64)), halves(b.bitcast(Scalar::U64)));
    let middle = halves(a_high * b_low + ((a_low * b_low) >> 32));
    let high = (a_high * b_high + middle.1 + ((a_low * b_high + middle.0) >> 32)).bitcast(ty);
    if ty.is_signed() { high - a.lt(0).select(b, 0) - b.lt(0).select(a, 0) } else { high }
}

fn integer_op<'h>(op: ScalarOp, a: Tensor<'h>, b: Tensor<'h>) -> Option<Tensor<'h>> {
    let (ty, last) = (a.ty(), i128::from(a.ty().bits() - 1));
    let amount = || match b.literal().and_then(Literal::as_int) {
        Some(known) => a.like(known & last),
        None => b.convert(ty) & last,
    };
    // Swaps neighbouring groups of bits, from this width up to that of half the number.
    let swapped = |narrowest: u32| {
        (narrowest.ilog2()..ty.bits().ilog2()).map(|power| 1_i128 << power).fold(a, |bits, width| {
            let low = i128::from(u64::MAX) / ((1 << width) + 1);
            (bits & low) << width | bits >> width & low
        })
    };
    Some(match op {
        ScalarOp::Shl => a << amount(),
        ScalarOp::Shr if ty.is_signed() => a.binary("shift_right_arithmetic", amount()),
        ScalarOp::Shr => a >> amount(),
        ScalarOp::RotateLeft => a << amount() | a >> ((a.like(last + 1) - amount()) & last),
        ScalarOp::CountOnes => a.unary("popcnt").convert(Scalar::U32),
        ScalarOp::LeadingZeros => a.unary("count_leading_zeros").convert(Scalar::U32),
        ScalarOp::TrailingZeros => (!a & (a - 1)).unary("popcnt").convert(Scalar::U32),
        ScalarOp::SwapBytes => swapped(8),
        ScalarOp::ReverseBits => swapped(1),
        ScalarOp::MulHigh => mul_high(a, b),
        _ => return None,
    })
}
