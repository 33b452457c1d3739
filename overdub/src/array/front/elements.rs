//! The kinds of element that operations take.

use overdub_ir::Primitive;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident: $parent:ident = $($ty:ty)*;)*) => {$(
        $(#[$doc])*
        pub trait $kind: $parent {}

        $(impl $kind for $ty {})*
    )*};
}

kinds! {
    /// An integer or a float.
    Number: Primitive = i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64;
    /// A number that can be negative.
    Signed: Number = i8 i16 i32 i64 isize f32 f64;
    /// `f32` or `f64`.
    Float: Signed = f32 f64;
    /// An integer. Its arithmetic wraps, but division by zero and `MIN / -1` fail.
    Integer: Number = i8 i16 i32 i64 isize u8 u16 u32 u64 usize;
    /// An integer or `bool`.
    Bits: Primitive = i8 i16 i32 i64 isize u8 u16 u32 u64 usize bool;
    /// `bool`.
    Truth: Bits = bool;
}
