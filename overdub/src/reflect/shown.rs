//! Formats a run-time value as its Rust type would be, with every flag of the format spec.
#![allow(missing_docs)]

use std::fmt::{self, Formatter};

use overdub_ir::{Array, Datum, Slice};

pub struct Shown<'a>(pub &'a Datum);

/// A width or precision.
pub fn count(datum: &Datum) -> usize {
    datum.get().unwrap_or(0)
}

macro_rules! formats {
    ($($format:ident: $($scalar:ty)*;)*) => {$(
        impl fmt::$format for Shown<'_> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                $(if let Some(scalar) = self.0.get::<$scalar>() {
                    return fmt::$format::fmt(&scalar, f);
                })*
                match self.0 {
                    Datum::Array(array) => list(array, f),
                    // Only a pass that changed the argument's type gets here.
                    other => fmt::Debug::fmt(other, f),
                }
            }
        }
    )*};
}

formats! {
    Debug: bool char i8 i16 i32 i64 u8 u16 u32 u64 f32 f64;
    Display: bool char i8 i16 i32 i64 u8 u16 u32 u64 f32 f64;
    LowerExp: i8 i16 i32 i64 u8 u16 u32 u64 f32 f64;
    UpperExp: i8 i16 i32 i64 u8 u16 u32 u64 f32 f64;
    LowerHex: i8 i16 i32 i64 u8 u16 u32 u64;
    UpperHex: i8 i16 i32 i64 u8 u16 u32 u64;
    Octal: i8 i16 i32 i64 u8 u16 u32 u64;
    Binary: i8 i16 i32 i64 u8 u16 u32 u64;
}

/// Slices have only `Debug`.
fn list(array: &Array, f: &mut Formatter<'_>) -> fmt::Result {
    let (slice, mut list): (Slice<'_>, _) = (array.as_slice(), f.debug_list());
    for element in (0..).map_while(|index| slice.get(index)) {
        list.entry(&Shown(&Datum::Scalar(element)));
    }
    list.finish()
}
