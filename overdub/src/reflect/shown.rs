//! Formats a run-time value as its Rust type would be, with every flag of the format spec.
#![allow(missing_docs)]

use std::fmt::{self, Formatter};

use overdub_ir::{Array, Datum, Literal, Scalar, Slice};

pub struct Shown<'a>(pub &'a Datum);

/// A width or precision.
pub fn count(datum: &Datum) -> usize {
    datum.get().unwrap_or(0)
}

macro_rules! formats {
    ($($format:ident: $($scalar:ident $rust:ty),*;)*) => {$(
        impl fmt::$format for Shown<'_> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $(Datum::Scalar(literal) if literal.ty() == Scalar::$scalar => {
                        fmt::$format::fmt(&get::<$rust>(*literal), f)
                    })*
                    Datum::Array(array) => list(array, f),
                    // Only a pass that changed the argument's type gets here.
                    other => fmt::Debug::fmt(other, f),
                }
            }
        }
    )*};
}

formats! {
    Debug: Bool bool, Char char, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64;
    Display: Bool bool, Char char, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64;
    LowerExp: I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64;
    UpperExp: I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64;
    LowerHex: I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64;
    UpperHex: I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64;
    Octal: I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64;
    Binary: I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64;
}

fn get<T: overdub_ir::Primitive>(literal: Literal) -> T {
    T::from_bits(literal.bits())
}

/// Slices have only `Debug`.
fn list(array: &Array, f: &mut Formatter<'_>) -> fmt::Result {
    let (slice, mut list): (Slice<'_>, _) = (array.as_slice(), f.debug_list());
    for element in (0..).map_while(|index| slice.get(index)) {
        list.entry(&Shown(&Datum::Scalar(element)));
    }
    list.finish()
}
