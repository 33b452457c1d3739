//! Tests for a remainder of zero without dividing.

use overdub_ir::{Expr, Op, Pass, Rewrite};

/// Rewrites `a % constant == 0`, and `!= 0`.
pub fn pass() -> impl Pass {
    Rewrite::new("divisibility", |op, ir| {
        let (Op::Eq(remainder, zero) | Op::Ne(remainder, zero)) = op else { return None };
        let known = |value| ir.literal(value)?.as_int();
        let Op::Rem(dividend, divisor) = ir.definition(remainder).filter(|_| known(zero) == Some(0))? else {
            return None;
        };
        let divisor = known(divisor).filter(|divisor| divisor.abs() > 1)?.unsigned_abs() as u64;
        let (key, limit) = key_and_limit(ir.value(dividend), divisor)?;
        Some(match (op, limit) {
            (Op::Eq(..), 0) => key.eq(0),
            (_, 0) => key.ne(0),
            (Op::Eq(..), _) => key.le(limit),
            _ => key.gt(limit),
        })
    })
}

/// A number that is at most the limit just for the multiples of `divisor`. Multiplying by the inverse of an odd divisor
/// maps its multiples onto the smallest numbers, and a rotation moves what a factor of two leaves over to the top.
fn key_and_limit(dividend: Expr<'_>, divisor: u64) -> Option<(Expr<'_>, i128)> {
    let (ty, twos) = (dividend.scalar()?, divisor.trailing_zeros());
    let odd = divisor >> twos;
    if odd == 1 {
        return Some((dividend & i128::from(divisor - 1), 0));
    }
    // Each step of Newton's method doubles the correct bits, of which there are three at first.
    let inverse = (0..5).fold(odd, |guess, _| guess.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(guess))));
    let magnitude = if ty.is_signed() { dividend.abs().cast(ty.unsigned()) } else { dividend };
    let product = magnitude * i128::from(inverse);
    let key = if twos == 0 { product } else { product.rotate_left(i128::from(ty.bits() - twos)) };
    Some((key, ty.unsigned().int_range().1 / i128::from(divisor)))
}
