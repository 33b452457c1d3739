//! Recognises scalars and slices in generic code that has no bounds, which is all that a macro can write.
//!
//! Type ids here ignore lifetimes. That is sound because the types matched hold none, apart from the outer reference of
//! a slice, which is never kept beyond the borrow that it came through.
#![allow(missing_docs)]

use std::any::TypeId;

use overdub_ir::{Argument, Datum, Literal};

use crate::signature::with_primitives;

pub fn identity<T>(_: &T) -> TypeId {
    typeid::of::<T>()
}

fn is<T: ?Sized, Known: ?Sized + 'static>() -> bool {
    typeid::of::<T>() == TypeId::of::<Known>()
}

/// `value` as a `To`, which it is.
///
/// # Safety
/// The types differ at most in a lifetime that the borrow of `From` is within.
unsafe fn rename<From, To>(value: From) -> To {
    // SAFETY: as the caller promises. The original is not dropped.
    unsafe { std::mem::transmute_copy(&std::mem::ManuallyDrop::new(value)) }
}

macro_rules! recognisers {
    ($($scalar:ty)*) => {
        #[inline]
        pub(crate) fn literal<T: ?Sized>(value: &T) -> Option<Literal> {
            // SAFETY: `T` is that scalar.
            $(if is::<T, $scalar>() { return Some(Literal::from(*unsafe { rename::<&T, &$scalar>(value) })); })*
            None
        }

        /// The argument that a scalar or shared slice is.
        pub fn lend<T>(value: &T) -> Option<Argument<'_>> {
            // SAFETY: `T` is that slice, and it outlives the borrow of it.
            $(if is::<T, &[$scalar]>() { return Some(Argument::from(*unsafe { rename::<&T, &&[$scalar]>(value) })); })*
            literal(value).map(|literal| Argument::Value(Datum::Scalar(literal)))
        }

        /// The argument that a mutable slice is.
        pub fn lend_mut<T: ?Sized>(value: &mut T) -> Option<Argument<'_>> {
            $(if is::<T, [$scalar]>() {
                // SAFETY: `T` is that slice.
                return Some(Argument::from(unsafe { rename::<&mut T, &mut [$scalar]>(value) }));
            })*
            None
        }

        /// The `R` that `result` is, where no datum is `()`.
        pub(crate) fn result<R>(result: Option<Datum>) -> Option<R> {
            let Some(datum) = result else {
                // SAFETY: `R` is `()`.
                return is::<R, ()>().then(|| unsafe { rename(()) });
            };
            // SAFETY: `R` is that scalar.
            $(if is::<R, $scalar>() { return datum.get::<$scalar>().map(|value| unsafe { rename(value) }); })*
            None
        }
    };
}

with_primitives!(recognisers);

/// The scalar that `value` is, or the float that it refers to.
#[inline]
pub(crate) fn literal_behind_references<T: ?Sized>(value: &T) -> Option<Literal> {
    macro_rules! follow {
        ($($reference:ty => $stars:expr;)*) => {
            // SAFETY: `T` is that reference, and it outlives the borrow of it.
            $(if is::<T, $reference>() { return Some($stars(unsafe { rename::<&T, &$reference>(value) })); })*
        };
    }
    follow! {
        &f32 => |value: &&f32| Literal::from(**value);
        &f64 => |value: &&f64| Literal::from(**value);
        &mut f32 => |value: &&mut f32| Literal::from(**value);
        &mut f64 => |value: &&mut f64| Literal::from(**value);
        &&f32 => |value: &&&f32| Literal::from(***value);
        &&f64 => |value: &&&f64| Literal::from(***value);
    }
    literal(value)
}
