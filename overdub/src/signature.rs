//! The traits that let rustc check the arguments of compiled functions.

use overdub_ir::{self as ir, Access, Argument, Datum, Primitive, Type};

mod sealed {
    pub trait Sealed {}
}

/// A parameter type: a scalar, `&[T]` or `&mut [T]`. A slice is named with `'static`, and borrowed for one call only.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be passed to compiled code",
    note = "parameters are numbers, `bool`, `char`, and slices of those"
)]
pub trait Arg: sealed::Sealed + 'static {
    /// The type, borrowed for `'a`.
    type At<'a>;
    #[doc(hidden)]
    fn ty() -> Type;
    #[doc(hidden)]
    fn argument(value: Self::At<'_>) -> Argument<'_>;
    #[doc(hidden)]
    fn take<'a>(argument: &'a mut Argument<'_>) -> Option<Self::At<'a>>;
}

/// A result type: a scalar or `()`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be returned from compiled code",
    note = "results are numbers, `bool`, `char` or `()`"
)]
pub trait Ret: sealed::Sealed + Sized + 'static {
    #[doc(hidden)]
    fn ty() -> Option<Type>;
    #[doc(hidden)]
    fn into_datum(self) -> Option<Datum>;
    /// The signature was checked, so the datum fits.
    #[doc(hidden)]
    fn from_datum(datum: Option<Datum>) -> Self;
}

impl sealed::Sealed for () {}

impl Ret for () {
    fn ty() -> Option<Type> {
        None
    }

    fn into_datum(self) -> Option<Datum> {
        None
    }

    #[inline]
    fn from_datum(_: Option<Datum>) {}
}

/// Calls a macro with every [`Primitive`].
macro_rules! with_primitives {
    ($macro:ident) => {
        $macro!(bool char i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);
    };
}
pub(crate) use with_primitives;

macro_rules! scalars {
    ($($scalar:ty)*) => {$(
        impl sealed::Sealed for $scalar {}

        impl Arg for $scalar {
            type At<'a> = $scalar;

            fn ty() -> Type {
                Self::TYPE.into()
            }

            #[inline]
            fn argument(value: Self::At<'_>) -> Argument<'_> {
                value.into()
            }

            fn take(argument: &mut Argument<'_>) -> Option<$scalar> {
                if let Argument::Value(datum) = argument { datum.get() } else { None }
            }
        }

        impl Ret for $scalar {
            fn ty() -> Option<Type> {
                Some(Self::TYPE.into())
            }

            fn into_datum(self) -> Option<Datum> {
                Some(self.into())
            }

            #[inline]
            fn from_datum(datum: Option<Datum>) -> Self {
                datum.and_then(|datum| datum.get()).expect("the signature was checked")
            }
        }
    )*};
}

with_primitives!(scalars);

impl<T: Primitive> sealed::Sealed for &'static [T] {}

impl<T: Primitive> Arg for &'static [T] {
    type At<'a> = &'a [T];

    fn ty() -> Type {
        Type::view(T::TYPE, Access::Shared)
    }

    fn argument(value: Self::At<'_>) -> Argument<'_> {
        value.into()
    }

    fn take<'a>(argument: &'a mut Argument<'_>) -> Option<&'a [T]> {
        if let Argument::Slice(slice) = argument { T::from_slice(*slice) } else { None }
    }
}

impl<T: Primitive> sealed::Sealed for &'static mut [T] {}

impl<T: Primitive> Arg for &'static mut [T] {
    type At<'a> = &'a mut [T];

    fn ty() -> Type {
        Type::view(T::TYPE, Access::Mutable)
    }

    fn argument(value: Self::At<'_>) -> Argument<'_> {
        value.into()
    }

    fn take<'a>(argument: &'a mut Argument<'_>) -> Option<&'a mut [T]> {
        if let Argument::SliceMut(slice) = argument { T::from_slice_mut(slice) } else { None }
    }
}

/// The type of a handle: `fn(A, B, ..) -> R` with up to twelve parameters, or [`Untyped`].
pub trait Signature: sealed::Sealed + 'static {
    #[doc(hidden)]
    fn expected() -> Option<ir::Signature>;
}

/// The signature of a program whose types are known only at run time. Call it with `call_untyped`.
#[derive(Debug)]
pub enum Untyped {}

impl sealed::Sealed for Untyped {}

impl Signature for Untyped {
    fn expected() -> Option<ir::Signature> {
        None
    }
}

/// A function with the signature `S`. Whether it is annotated is checked when its IR is asked for.
///
/// A function that keeps its argument is not one, since a handle takes short borrows:
///
/// ```compile_fail
/// #[overdub::overdub]
/// fn keep(_: &'static [f64]) {}
///
/// overdub::reflect(keep);
/// ```
#[diagnostic::on_unimplemented(
    message = "this function's signature can't be compiled",
    note = "parameters are numbers, `bool`, `char`, and slices of those; the result is a scalar or `()`"
)]
pub trait Func<S>: Copy {}

/// Calls a macro once for each arity, with a name and a type for each parameter, and a spare type name.
macro_rules! with_arities {
    ($macro:ident) => {
        with_arities!(@each $macro []
            a A OA b B OB c C OC d D OD e E OE f F OF g G OG h H OH i I OI j J OJ k K OK l L OL);
    };
    (@each $macro:ident [$($done:ident)*] $($name:ident $ty:ident $spare:ident $($rest:ident)*)?) => {
        $macro!($($done)*);
        with_arities!(@next $macro [$($done)*] $($name $ty $spare $($rest)*)?);
    };
    (@next $macro:ident [$($done:ident)*]) => {};
    (@next $macro:ident [$($done:ident)*] $name:ident $ty:ident $spare:ident $($rest:ident)*) => {
        with_arities!(@each $macro [$($done)* $name $ty $spare] $($rest)*);
    };
}
pub(crate) use with_arities;

macro_rules! signatures {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<R: Ret, $($ty: Arg),*> sealed::Sealed for fn($($ty),*) -> R {}

        impl<R: Ret, $($ty: Arg),*> Signature for fn($($ty),*) -> R {
            fn expected() -> Option<ir::Signature> {
                Some(ir::Signature::new([$($ty::ty()),*], R::ty()))
            }
        }

        // The second bound keeps a function that needs a `'static` slice from being handed a short borrow.
        impl<Function, R: Ret, $($ty: Arg),*> Func<fn($($ty),*) -> R> for Function
        where
            Function: Copy + Fn($($ty),*) -> R + for<'a> Fn($($ty::At<'a>),*) -> R,
        {
        }
    };
}

with_arities!(signatures);
