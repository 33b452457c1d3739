//! Values that tend to break arithmetic.

use overdub::ir::{Literal, Scalar};

pub fn awkward(ty: Scalar) -> Vec<Literal> {
    let mut values: Vec<Literal> = match ty {
        Scalar::Bool => vec![false.into(), true.into()],
        Scalar::Char => ['\0', 'a', '\u{ff}', '\u{d7ff}', '\u{e000}', char::MAX].map(Literal::from).into(),
        _ if ty.is_float() => {
            let (tiny, least_normal, greatest) = match ty {
                Scalar::F32 => (f32::from_bits(1).into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
                _ => (f64::from_bits(1), f64::MIN_POSITIVE, f64::MAX),
            };
            let near_halves =
                [0.5_f64.next_down(), 0.5_f32.next_down().into(), 0.5, 1.5, 2.5, 8388607.5, 4503599627370495.5];
            let near_limits = [127.9, 255.5, 65535.9, 2147483648.0, 4294967295.5, 2251799813685249.0, 9.3e18, 1.9e19];
            let others = [0.0, tiny, least_normal, 0.1, 1.0, 3.0, 88.8, 745.0, 1e22, greatest, f64::INFINITY];
            let sizes = near_halves.into_iter().chain(near_limits).chain(others);
            sizes.flat_map(|size| [size, -size]).chain([f64::NAN]).map(|value| Literal::from_float(ty, value)).collect()
        }
        _ => {
            let ((min, max), bits) = (ty.int_range(), i128::from(ty.bits()));
            let small = [0, 1, 2, 3, 7, -1, -2, -7, 100, bits - 1, bits, bits + 1];
            let large =
                [min, min + 1, max, max - 1, max / 2 + 1, 1 << (bits / 2), (1 << (bits / 2)) - 1, 0xd800, 0x11_0000];
            // Each lies just past a tie of an `f32`, which rounding twice gets wrong.
            let ties =
                [(1 << 24) + 1, (1 << 60) + (1 << 36) + 1, -(1 << 60) - (1 << 36) - 1, (1 << 63) + (1 << 39) + 1];
            small.into_iter().chain(large).chain(ties).map(|value| Literal::from_int(ty, value)).collect()
        }
    };
    values.sort_by_key(|value| value.bits());
    values.dedup();
    values
}

/// Small values with no short period. Sums of the floats depend on their order.
pub fn assorted(ty: Scalar, length: usize) -> Vec<Literal> {
    let value = |place: usize| match (place * 37 % 101) as i128 - 50 {
        number if ty.is_float() => Literal::from_float(ty, number as f64 / 7.0),
        number if ty == Scalar::Bool => (number % 3 == 0).into(),
        number if ty == Scalar::Char => char::from(number as u8).into(),
        number => Literal::from_int(ty, number),
    };
    (0..length).map(value).collect()
}

/// Makes all NaNs of a type equal, since their payloads are not promised.
pub fn canonical(value: Literal) -> Literal {
    if value.as_float().is_some_and(f64::is_nan) { Literal::from_float(value.ty(), f64::NAN) } else { value }
}
