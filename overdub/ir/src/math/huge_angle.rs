//! Payne-Hanek reduction of a huge angle: multiply by only those bits of 2/π that matter modulo a full turn.

use super::coefficients::{HALF_PI, TWO_OVER_PI, TWO_OVER_PI_PADDING};
use super::float::{EXPONENT_BIAS, FRACTION_BITS, Pair, PerType, is_single};
use crate::{Expr, Scalar};

/// The angle `quadrant * π/2 + r - excess`.
#[derive(Clone, Copy)]
pub struct Angle<'ir> {
    /// Only its two lowest bits count.
    pub quadrant: Expr<'ir>,
    /// At most about π/4 in magnitude.
    pub r: Expr<'ir>,
    /// The error of `r`. It is subtracted so that a zero here leaves the sign of a zero `r` alone.
    pub excess: Expr<'ir>,
}

/// The count of bits in the index of the first word of 2/π that the greatest float needs.
const INDEX_BITS: PerType<i128> = PerType { single: 1, double: 4 };

const LOW_HALF: i128 = u32::MAX as i128;

/// Reduces an `x` of at least 2^17. Infinity gives NaN.
pub fn reduce_huge(x: Expr<'_>) -> Angle<'_> {
    let bits = x.cast(Scalar::F64).to_bits();
    let shift = FRACTION_BITS.double;
    let mantissa = (bits & ((1 << shift) - 1)) | (1 << shift);
    // Bits before this one add whole turns.
    let first_bit = (bits >> shift) - (EXPONENT_BIAS.double + shift + 2 - TWO_OVER_PI_PADDING);
    let [first, second, third] = window(first_bit, INDEX_BITS.of(x));

    // The angle in quadrants, in fixed point with 2 + 126 bits. No `f64` cancels more than 62 of them.
    let middle = mantissa * second;
    let low = middle + high_product(mantissa, third);
    let high = mantissa * first + high_product(mantissa, second) + low.lt(middle).cast(Scalar::U64);
    let quadrant = (high + (1 << 61)) >> 62;

    let r = radians(high, low);
    let nan_if_infinite = x * 0.0;
    if is_single(x) {
        let narrow = r.high.cast(Scalar::F32);
        let excess = (narrow.cast(Scalar::F64) - r.high).cast(Scalar::F32);
        Angle { quadrant: quadrant.cast(Scalar::U32), r: narrow + nan_if_infinite, excess }
    } else {
        Angle { quadrant, r: r.high + nan_if_infinite, excess: -r.low }
    }
}

/// 192 bits of 2/π. The IR has no tables, so each bit of the index shifts the words by a row of selects.
fn window(first_bit: Expr<'_>, index_bits: i128) -> [Expr<'_>; 3] {
    let reachable = &TWO_OVER_PI[..(1 << index_bits) + 3];
    let mut words: Vec<_> = reachable.iter().map(|&word| first_bit.like(i128::from(word))).collect();
    for bit in (0..index_bits).rev() {
        let skips = (first_bit & (64 << bit)).ne(0);
        words = words.iter().zip(&words[1 << bit..]).map(|(&near, &far)| skips.select(far, near)).collect();
    }
    let left = first_bit & 63;
    let right = left ^ 63;
    // Two right shifts, since one by 64 would wrap.
    [0, 1, 2].map(|index| (words[index] << left) | (words[index + 1] >> 1 >> right))
}

/// The upper 64 bits of `mantissa * word`.
fn high_product<'ir>(mantissa: Expr<'ir>, word: Expr<'ir>) -> Expr<'ir> {
    let (mantissa_high, mantissa_low) = (mantissa >> 32, mantissa & LOW_HALF);
    let (word_high, word_low) = (word >> 32, word & LOW_HALF);
    let cross = mantissa_low * word_high;
    // `mantissa_high` has 21 bits, so this sum can't overflow.
    let middle = mantissa_high * word_low + ((mantissa_low * word_low) >> 32) + (cross & LOW_HALF);
    mantissa_high * word_high + (cross >> 32) + (middle >> 32)
}

/// The distance of the fixed-point angle from its nearest quadrant.
fn radians<'ir>(high: Expr<'ir>, low: Expr<'ir>) -> Pair<'ir> {
    let piece =
        |bits: Expr<'ir>, place: u32| bits.cast(Scalar::I64).cast(Scalar::F64) * (1.0 / (1u128 << place) as f64);
    // Each piece fits an `f64`. Shifting out the quadrant makes the first one signed.
    let leading = Pair::sum(piece(high >> 20 << 22, 64), piece(((high & 0xf_ffff) << 32) | (low >> 32), 94));
    let trailing = leading.low + piece(low & LOW_HALF, 126);
    let [half_pi, half_pi_low, _] = HALF_PI.double;
    let product = Pair::product(leading.high, trailing.like(half_pi));
    Pair::sum(product.high, trailing.mul_add(half_pi, leading.high.mul_add(half_pi_low, product.low)))
}
