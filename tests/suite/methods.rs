//! std's numeric methods, called from annotated functions. `overdub/src/reflect/numbers/tests` checks each on its own.

use overdub::ir::Primitive;
use overdub::{Math, overdub, reflect};

use crate::support::backends::{Backends, Input, mutable, shared};
use crate::support::native::agrees;
use crate::support::values::awkward;

/// A spread of the pairs of awkward values.
fn pairs<A: Primitive, B: Primitive>() -> impl Iterator<Item = (Input, Input)> {
    let with_each = |a| awkward(B::TYPE).into_iter().map(move |b| (Input::Scalar(a), Input::Scalar(b)));
    awkward(A::TYPE).into_iter().flat_map(with_each).step_by(if A::TYPE.is_float() { 17 } else { 2 })
}

#[test]
fn integer_methods_give_options_tuples_arrays_and_orderings() {
    #[overdub]
    #[allow(clippy::manual_unwrap_or, reason = "the pattern is under test")]
    fn results(a: i32, b: i32, out: &mut [i32]) {
        out[0] = a.checked_add(b).unwrap_or(7);
        out[1] = if let Some(quotient) = a.checked_div_euclid(b) { quotient } else { -7 };
        let (product, overflows) = a.overflowing_mul(b);
        out[2] = product ^ overflows as i32;
        out[3] = i32::from_be_bytes(a.to_le_bytes());
        out[4] = a.cmp(&b) as i32;
        out[5] = a.saturating_sub(b).midpoint(a.rotate_right(b as u32));
        out[6] = (a.abs_diff(b).isqrt() ^ a.leading_zeros() ^ a.checked_ilog10().unwrap_or(99)).cast_signed();
        out[7] = i32::saturating_pow(a, b.unsigned_abs());
    }
    agrees!(results(a, b, mutable(&[0; 8])) for (a, b) in pairs::<i32, i32>());
}

#[test]
fn methods_fail_as_std_does() {
    #[overdub]
    fn failing(which: u8, a: u16, b: u16) -> u16 {
        match which {
            0 => a.pow(b as u32),
            1 => a.next_multiple_of(b),
            2 => a.next_power_of_two(),
            3 => a.ilog(b) as u16,
            4 => 5.clamp(a, b),
            5 => (a as i16).rem_euclid(b as i16) as u16,
            6 => 1_f32.clamp(a as f32, b as f32) as u16,
            _ => a.strict_add(b),
        }
    }
    for which in 0..8_u8 {
        let outcomes = agrees!(failing(which, a, b) for (a, b) in pairs::<u16, u16>());
        assert!(outcomes.iter().any(|outcome| outcome.results.is_ok()));
    }
}

#[test]
fn float_methods_have_the_bits_of_std() {
    #[overdub]
    fn results(a: f64, b: f64, out: &mut [f64]) {
        out[0] = a.tan() + a.atan2(b);
        out[1] = a.asin() - b.acos() + b.atan();
        out[2] = a.sinh() / b.cosh();
        out[3] = a.asinh() + b.acosh() + a.atanh();
        out[4] = a.exp2() + b.exp_m1();
        out[5] = a.ln_1p() + a.log2() + b.log10() + a.log(b);
        out[6] = f64::hypot(a.cbrt(), b);
        let (sin, cos) = a.sin_cos();
        out[7] = sin * cos;
        out[8] = a.div_euclid(b) + a.rem_euclid(b);
        out[9] = a.fract().to_degrees() * b.signum();
        out[10] = a.next_up().midpoint(b);
        out[11] = a.partial_cmp(&b).map_or(9.0, |order| order as i8 as f64);
        out[12] = a.total_cmp(&b) as i8 as f64;
    }
    agrees!(results(a, b, mutable(&[0.0; 13])) for (a, b) in pairs::<f64, f64>());
}

#[test]
fn characters_and_bytes_are_classified() {
    #[overdub]
    fn classify(c: char, code: u32) -> u32 {
        let digit = c.to_ascii_uppercase().to_digit(16).unwrap_or(99);
        let length = char::from_u32(code).map_or(0, |other| other.len_utf8() as u32);
        digit + 100 * length + 1000 * (code as u8).is_ascii_lowercase() as u32
    }
    agrees!(classify(c, code) for (c, code) in pairs::<char, u32>());
}

#[test]
fn loops_over_methods_vectorise() {
    #[overdub]
    fn shape(x: &[f32], y: &mut [f32], counts: &mut [i32]) {
        for i in 0..x.len() {
            y[i] = x[i].clamp(-2.0, 2.0).atan().hypot(x[i].round());
            counts[i] = counts[i].saturating_add(x[i] as i32).saturating_mul(3).signum();
        }
    }
    let x: Vec<f32> = (-150..150).map(|i| i as f32 / 7.0).collect();
    let backends = Backends::new(&reflect(shape).unwrap(), Math::Accurate);
    backends.agree(&[shared(&x), mutable(&x), mutable(&[i32::MAX - 3; 300])]);
    assert!(backends.vector_passes() > 0);
}
