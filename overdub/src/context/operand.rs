//! The types that a replacement takes and returns.
#![allow(missing_docs)]

use overdub_ir::{Access, Argument, Datum, Primitive, Type};

use crate::signature::with_primitives;

#[diagnostic::on_unimplemented(
    message = "a replacement can't take `{Self}`",
    note = "its parameters are numbers, `bool`, `char`, and slices of those"
)]
pub trait Operand {
    type At<'a>;
    fn ty() -> Type;
    fn take<'a>(argument: &'a mut Argument<'_>) -> Option<Self::At<'a>>;
}

#[diagnostic::on_unimplemented(
    message = "a replacement can't return `{Self}`",
    note = "its result is a number, `bool`, `char` or `()`"
)]
pub trait Answer: 'static {
    fn ty() -> Option<Type>;
    fn into_datum(self) -> Option<Datum>;
}

impl Answer for () {
    fn ty() -> Option<Type> {
        None
    }

    fn into_datum(self) -> Option<Datum> {
        None
    }
}

macro_rules! scalars {
    ($($scalar:ty)*) => {$(
        impl Operand for $scalar {
            type At<'a> = $scalar;

            fn ty() -> Type {
                Self::TYPE.into()
            }

            fn take(argument: &mut Argument<'_>) -> Option<$scalar> {
                if let Argument::Value(datum) = argument { datum.get() } else { None }
            }
        }

        impl Answer for $scalar {
            fn ty() -> Option<Type> {
                Some(Self::TYPE.into())
            }

            fn into_datum(self) -> Option<Datum> {
                Some(self.into())
            }
        }
    )*};
}

with_primitives!(scalars);

impl<T: Primitive> Operand for &[T] {
    type At<'a> = &'a [T];

    fn ty() -> Type {
        Type::view(T::TYPE, Access::Shared)
    }

    fn take<'a>(argument: &'a mut Argument<'_>) -> Option<&'a [T]> {
        if let Argument::Slice(slice) = argument { T::from_slice(*slice) } else { None }
    }
}

impl<T: Primitive> Operand for &mut [T] {
    type At<'a> = &'a mut [T];

    fn ty() -> Type {
        Type::view(T::TYPE, Access::Mutable)
    }

    fn take<'a>(argument: &'a mut Argument<'_>) -> Option<&'a mut [T]> {
        if let Argument::SliceMut(slice) = argument { T::from_slice_mut(slice) } else { None }
    }
}
