//! Rust's operators, methods and casts against rustc, on awkward values: results, panic messages and panic locations.
#![allow(clippy::unnecessary_cast, reason = "one source serves every type")]

use overdub::ir::Primitive;
use overdub::overdub;

use crate::support::backends::Input;
use crate::support::native::agrees;
use crate::support::values::awkward;

fn pairs<T: Primitive>() -> impl Iterator<Item = (Input, Input)> {
    let values = awkward(T::TYPE);
    (0..values.len().pow(2))
        .map(move |place| (Input::Scalar(values[place / values.len()]), Input::Scalar(values[place % values.len()])))
}

/// rustc places a panic at the outermost macro call, so a function made by `macro_rules!` can't check places. These
/// modules include a file instead.
macro_rules! for_types {
    ($file:literal: $($module:ident $ty:ty),*) => {$(
        mod $module {
            use super::*;
            type T = $ty;
            include!($file);
        }
    )*};
}

for_types!("operators/integer.rs": of_i8 i8, of_i16 i16, of_i32 i32, of_i64 i64, of_u8 u8, of_u16 u16, of_u32 u32, of_usize usize);
for_types!("operators/float.rs": of_f32 f32, of_f64 f64);

#[test]
fn negation_and_abs_overflow_as_rustc_does() {
    #[overdub]
    fn unary(a: i16, negates: bool) -> i16 {
        if negates { -a } else { a.abs() }
    }
    agrees!(unary(a, negates)
        for (a, negates) in [i16::MIN, -1, 0, i16::MAX].into_iter().flat_map(|a| [(a, false), (a, true)]));
}

#[test]
fn bools_and_chars() {
    #[overdub]
    fn logic(a: bool, b: bool, c: char) -> u32 {
        let mixed = ((a & b) | (a ^ !b)) as u32 + 2 * (a == b) as u32 + 4 * (c >= 'a' && c != '\u{ff}') as u32;
        mixed + (c as u8 as char as u32) + b'x' as u32
    }
    agrees!(logic(a, b, c)
        for (a, b, c) in [(false, false, 'a'), (false, true, '\u{ff}'), (true, false, char::MAX), (true, true, '\0')]);
}
