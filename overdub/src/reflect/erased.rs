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

/// Runs `$found` if `$id` is that of `$known`, with `$value` the variable `$reference` as a `$renamed`.
///
/// A generic function here would be instantiated for every pair of types, which slows the user's build.
macro_rules! if_type {
    ($id:ident is $known:ty, let $value:ident: $renamed:ty = $reference:ident => $found:expr) => {
        if $id == TypeId::of::<$known>() {
            // SAFETY: the two reference types differ at most in a lifetime that the borrow is within, and the original
            // is not used again.
            let $value: $renamed = unsafe { (&raw const $reference as *const $renamed).read() };
            return Some($found);
        }
    };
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
            let id = typeid::of::<T>();
            $(if_type!(id is $scalar, let scalar: &$scalar = value => Literal::from(*scalar));)*
            None
        }

        /// The argument that a scalar or shared slice is.
        pub fn lend<T>(value: &T) -> Option<Argument<'_>> {
            let id = typeid::of::<T>();
            $(if_type!(id is &[$scalar], let slice: &&[$scalar] = value => Argument::from(*slice));)*
            literal(value).map(|literal| Argument::Value(Datum::Scalar(literal)))
        }

        /// The argument that a mutable slice is.
        pub fn lend_mut<T: ?Sized>(value: &mut T) -> Option<Argument<'_>> {
            let id = typeid::of::<T>();
            $(if_type!(id is [$scalar], let slice: &mut [$scalar] = value => Argument::from(slice));)*
            None
        }

        /// The `R` that `result` is, where no datum is `()`.
        pub(crate) fn result<R>(result: Option<Datum>) -> Option<R> {
            let id = typeid::of::<R>();
            let Some(datum) = result else {
                // SAFETY: `R` is `()`.
                return (id == TypeId::of::<()>()).then(|| unsafe { rename(()) });
            };
            // SAFETY: `R` is that scalar.
            $(if id == TypeId::of::<$scalar>() { return datum.get::<$scalar>().map(|value| unsafe { rename(value) }); })*
            None
        }
    };
}

with_primitives!(recognisers);

/// The scalar that `value` is, or the float that it refers to.
#[inline]
pub(crate) fn literal_behind_references<T: ?Sized>(value: &T) -> Option<Literal> {
    let id = typeid::of::<T>();
    macro_rules! follow {
        ($($reference:ty => $stars:expr;)*) => {
            $(if_type!(id is $reference, let reference: &$reference = value => $stars(reference));)*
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
