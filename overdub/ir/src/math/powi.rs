//! Powers with an integer exponent, in the order of rustc's run-time `powi`: square and multiply from the lowest bit
//! up, then take the reciprocal if the exponent is negative.

use super::float::unless_rare;
use crate::{Expr, Literal, Scalar};

/// A variable exponent with more bits than this takes a loop.
const UNROLLED_BITS: i128 = 6;

pub fn powi<'ir>(x: Expr<'ir>, n: Expr<'ir>) -> Expr<'ir> {
    if let Some(n) = x.builder().literal(n.id()).and_then(Literal::as_int) {
        let power = multiplied(x, n.unsigned_abs());
        return if n < 0 { 1.0 / power } else { power };
    }
    // `abs` wraps, so as a `u32` it is right for `i32::MIN` too.
    let count = n.abs().cast(Scalar::U32);
    let power = unless_rare(unrolled(x, count), count.ge(1 << UNROLLED_BITS), || looped(x, count));
    n.lt(0).select(1.0 / power, power)
}

fn multiplied(x: Expr<'_>, count: u128) -> Expr<'_> {
    let (mut power, mut square) = (None, x);
    for bit in 0..u128::BITS - count.leading_zeros() {
        if bit > 0 {
            square = square * square;
        }
        if count >> bit & 1 == 1 {
            power = Some(power.map_or(square, |power| power * square));
        }
    }
    power.unwrap_or_else(|| x.like(1.0))
}

fn unrolled<'ir>(x: Expr<'ir>, count: Expr<'ir>) -> Expr<'ir> {
    let (mut power, mut square) = ((count & 1).eq(0).select(x.like(1.0), x), x);
    for bit in 1..UNROLLED_BITS {
        square = square * square;
        power = (count & (1 << bit)).eq(0).select(power, power * square);
    }
    power
}

fn looped<'ir>(x: Expr<'ir>, count: Expr<'ir>) -> Expr<'ir> {
    let ir = x.builder();
    let results = ir.repeat(&[x.like(1.0).id(), x.id(), count.id()], |carried| {
        let [power, square, count] = [0, 1, 2].map(|index| ir.value(carried[index]));
        let rest = count >> 1;
        (rest.ne(0).id(), [(count & 1).eq(0).select(power, power * square), square * square, rest].map(Expr::id))
    });
    ir.value(results[0])
}
