//! Sine, cosine and tangent: take a multiple of π/2 from the argument, and evaluate a polynomial on what is left.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI};

use super::Math;
use super::coefficients::{COS, HALF_PI, SIN, SIN_FAST};
use super::float::{
    Pair, PerType, ROUNDER, Rounded, WIDTH, flip_sign, odd_polynomial, polynomial, round_product, unless_rare,
};
use super::huge_angle::{Angle, reduce_huge};
use crate::Expr;

/// Up to here three parts of π/2 are enough, even for the floats that are nearest to its multiples.
const HUGE: PerType<f64> = PerType { single: (1u64 << 17) as f64, double: (1u64 << 40) as f64 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wave {
    Sin,
    Cos,
}

pub fn wave(x: Expr<'_>, wave: Wave, math: Math) -> Expr<'_> {
    // This stays outside the `If`, so that the sine and cosine of one value have plain ops in common.
    let usual = if math == Math::Fast { by_half_turns(x, wave) } else { by_quadrant(reduce(x), wave) };
    let magnitude = x.abs();
    unless_rare(usual, magnitude.gt(HUGE.of(x)), || {
        let result = by_quadrant(reduce_huge(magnitude), wave);
        if wave == Wave::Sin { flip_sign(result, x.to_bits()) } else { result }
    })
}

pub fn tan(x: Expr<'_>) -> Expr<'_> {
    let magnitude = x.abs();
    let usual = sin_over_cos(reduce(magnitude));
    flip_sign(unless_rare(usual, magnitude.gt(HUGE.of(x)), || sin_over_cos(reduce_huge(magnitude))), x.to_bits())
}

/// Both waves and their quotient are kept as pairs, since three roundings would not stay under 1 ULP.
fn sin_over_cos(Angle { quadrant, r, excess }: Angle<'_>) -> Expr<'_> {
    let square = Pair::product(r, r);
    let cube = Pair::product(r, square.high);
    let (sin_series, cos_series) = (polynomial(square.high, SIN.of(r)), polynomial(square.high, COS.of(r)));
    let sin = Pair::mul_add(cube.high, sin_series, r);
    let cos = Pair::mul_add(square.high, cos_series, r.like(1.0));
    let sin_low = r.mul_add(square.low, cube.low).mul_add(sin_series, (-excess).mul_add(cos.high, sin.low));
    let cos = Pair { low: square.low.mul_add(cos_series, excess.mul_add(sin.high, cos.low)), ..cos };
    // Near a multiple of π/2, `excess` is not small beside `r`.
    let sin = Pair::sum(sin.high, sin_low);

    let is_even = (quadrant & 1).eq(0);
    let (above, below) = (Pair::select(is_even, sin, cos), Pair::select(is_even, cos, sin));
    let reciprocal = 1.0 / below.high;
    let quotient = above.high * reciprocal;
    let residue = (-quotient).mul_add(below.low, (-quotient).mul_add(below.high, above.high) + above.low);
    flip_sign(residue.mul_add(reciprocal, quotient), quadrant << (WIDTH.of(r) - 1))
}

fn reduce(x: Expr<'_>) -> Angle<'_> {
    let [first, second, third] = HALF_PI.of(x);
    let Rounded { float: k, low_bits: quadrant } = round_product(x, FRAC_2_PI, 0);
    let exact = k.mul_add(-first, x);
    // The product is rounded by itself, since only then is `r - exact` exact however much cancels.
    let r = exact - k * second;
    Angle { quadrant, r, excess: k.mul_add(third, k.mul_add(second, r - exact)) }
}

fn by_quadrant(Angle { quadrant, r, excess }: Angle<'_>, wave: Wave) -> Expr<'_> {
    let square = r.mul_add(r, r * -2.0 * excess);
    let sin = r - (-(r * square)).mul_add(polynomial(square, SIN.of(r)), excess);
    let cos = square.mul_add(polynomial(square, COS.of(r)), 1.0);
    let shift = WIDTH.of(r) - 2;
    let turn = quadrant << shift;
    // Read as a float, `turn` is ±0 in the even quadrants and ±2 in the odd ones.
    let is_even = turn.to_float().eq(0.0);
    match wave {
        Wave::Sin => flip_sign(is_even.select(sin, cos), turn),
        Wave::Cos => flip_sign(is_even.select(cos, sin), turn + (1 << shift)),
    }
}

/// Measures from the nearest zero of the wave, so that one polynomial is enough.
fn by_half_turns(x: Expr<'_>, wave: Wave) -> Expr<'_> {
    let (zero, parity) = match wave {
        Wave::Sin => {
            let k = round_product(x, FRAC_1_PI, 0);
            (k.float, k.low_bits)
        }
        Wave::Cos => {
            let sum = x.mul_add(FRAC_1_PI, 0.5) + ROUNDER.of(x);
            (sum - ROUNDER.of(x) - 0.5, sum.to_bits())
        }
    };
    let r = HALF_PI.of(x).into_iter().fold(x, |rest, part| zero.mul_add(-2.0 * part, rest));
    (odd_polynomial(r, SIN_FAST.of(x)).to_bits() ^ (parity << (WIDTH.of(x) - 1))).to_float()
}
