//! The traits that give derivatives and batches their Rust types.

use std::ops::Range;

use crate::data::ty::Ty;
use crate::signature::{with_arities, with_primitives};
use crate::{Arg, Array, Reflect, Ret, Signature};

mod sealed {
    pub trait Sealed {}
}

/// An argument that a function can be differentiated by. `#[derive(Reflect)]` implements it.
#[diagnostic::on_unimplemented(
    message = "a function can't be differentiated by a `{Self}`",
    note = "use floats, or slices, `Vec`s, arrays, tuples and derived structs of them"
)]
pub trait Differentiable {
    /// The type of the gradient: the same without references, and with a `Vec` for a slice.
    type Gradient: Ret;
}

/// An argument or result that a function can be mapped over. `#[derive(Reflect)]` implements it.
#[diagnostic::on_unimplemented(
    message = "there is no batch of `{Self}`",
    note = "use scalars and derived structs of them, slices, `Vec`s and `Array`s of scalars, and tuples of those"
)]
pub trait Batchable {
    /// A batch of arguments: a slice of them, or for slices and arrays an [`Array`] with one more axis in front.
    type Batch: Arg;
    /// A batch of results, which is the same but owned.
    type Stacked: Ret;
}

macro_rules! implement {
    ($([$($generics:tt)*] $ty:ty => $gradient:ty, $batch:ty, $stacked:ty;)*) => {$(
        impl<$($generics)*> Differentiable for $ty {
            type Gradient = $gradient;
        }

        impl<$($generics)*> Batchable for $ty {
            type Batch = $batch;
            type Stacked = $stacked;
        }
    )*};
}

macro_rules! scalars {
    ($($ty:ty)*) => { implement! { $([] $ty => Self, &'static [Self], Vec<Self>;)* } };
}

with_primitives!(scalars);

implement! {
    [T: Ret] [T] => Vec<T>, &'static Array<T>, Array<T>;
    [T: Ret] Vec<T> => Self, &'static Array<T>, Array<T>;
    [T: Ret] Array<T> => Self, &'static Self, Self;
    [T: Ret, const N: usize] [T; N] => Self, &'static [Self], Vec<Self>;
}

impl<T: Differentiable + ?Sized> Differentiable for &T {
    type Gradient = T::Gradient;
}

impl<T: Ret> Differentiable for &mut [T] {
    type Gradient = Vec<T>;
}

impl<T: Ret> Differentiable for &mut Vec<T> {
    type Gradient = Vec<T>;
}

impl<T: Batchable + ?Sized> Batchable for &T {
    type Batch = T::Batch;
    type Stacked = T::Stacked;
}

/// A signature that is known to rustc, which is any but [`Untyped`](crate::Untyped).
pub trait Typed: Signature {
    /// The parameters, as a tuple.
    type Params;
    /// The result.
    type Result: Ret;
    /// The signature with another result.
    type Returning<R: Ret>: Signature;

    #[doc(hidden)]
    fn params() -> Vec<Ty>;

    /// For each parameter, its places among those of the IR.
    #[doc(hidden)]
    fn places() -> Vec<Range<usize>> {
        let mut end = 0;
        let next = |ty: &Ty| {
            let (start, mut types) = (end, Vec::new());
            ty.flatten(crate::data::ty::Form::Owned, &mut types);
            end += types.len();
            start..end
        };
        Self::params().iter().map(next).collect()
    }
}

/// A signature that has room for one more parameter.
pub trait Extensible: Typed {
    /// The signature with an `X` as its last parameter, and another result.
    type Taking<X: Arg, R: Ret>: Signature;
}

/// Chooses the argument at the place `N`, from zero, to differentiate by. A tuple of these chooses several.
#[derive(Clone, Copy, Debug)]
pub struct Wrt<const N: usize>;

/// [`Wrt`], or a tuple of them, among the parameters `P`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` doesn't choose arguments of a function that takes `{P}`",
    note = "write `Wrt::<0>` for the first argument, or a tuple such as `(Wrt::<0>, Wrt::<2>)`"
)]
pub trait Choice<P>: sealed::Sealed {
    /// The type of the chosen arguments, which is also that of their tangent.
    type Chosen: Arg + Differentiable;

    #[doc(hidden)]
    fn arguments() -> Vec<usize>;
}

/// The gradient of a function with the signature `S`, by the arguments that `W` chooses.
pub type Gradient<S, W> = <<W as Choice<<S as Typed>::Params>>::Chosen as Differentiable>::Gradient;

impl<const N: usize> sealed::Sealed for Wrt<N> {}

/// Maps over an argument.
#[derive(Clone, Copy, Debug)]
pub struct Each;

/// Gives an argument to every item of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Same;

impl sealed::Sealed for Each {}
impl sealed::Sealed for Same {}

/// [`Each`] or [`Same`], for a parameter of type `A`.
pub trait Axis<A>: sealed::Sealed {
    /// The type that the mapped function takes.
    type Arg: Arg;
    #[doc(hidden)]
    const IS_MAPPED: bool;
}

impl<A: Batchable> Axis<A> for Each {
    type Arg = A::Batch;
    const IS_MAPPED: bool = true;
}

impl<A: Arg> Axis<A> for Same {
    type Arg = A;
    const IS_MAPPED: bool = false;
}

/// A tuple with an [`Axis`] for each parameter of the signature `S`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` doesn't say how to map a `{S}`",
    note = "write a tuple with `Each` or `Same` for every parameter"
)]
pub trait Axes<S>: sealed::Sealed {
    /// The signature of the mapped function.
    type Mapped: Signature;

    #[doc(hidden)]
    fn are_mapped() -> Vec<bool>;
}

macro_rules! tuples {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<$($ty: Differentiable),*> Differentiable for ($($ty,)*) {
            type Gradient = ($($ty::Gradient,)*);
        }

        impl<$($ty: Batchable),*> Batchable for ($($ty,)*) {
            type Batch = ($($ty::Batch,)*);
            type Stacked = ($($ty::Stacked,)*);
        }

        impl<R: Ret, $($ty: Arg),*> Typed for fn($($ty),*) -> R {
            type Params = ($($ty,)*);
            type Result = R;
            type Returning<T: Ret> = fn($($ty),*) -> T;

            fn params() -> Vec<Ty> {
                vec![$(<$ty as Reflect>::ty()),*]
            }
        }

        impl<$($ty: sealed::Sealed),*> sealed::Sealed for ($($ty,)*) {}

        impl<P, $($ty: Choice<P>),*> Choice<P> for ($($ty,)*) {
            type Chosen = ($($ty::Chosen,)*);

            fn arguments() -> Vec<usize> {
                <[Vec<usize>]>::concat(&[$($ty::arguments()),*])
            }
        }

        impl<R: Batchable, $($ty, $spare: Axis<$ty>),*> Axes<fn($($ty),*) -> R> for ($($spare,)*) {
            type Mapped = fn($($spare::Arg),*) -> R::Stacked;

            fn are_mapped() -> Vec<bool> {
                vec![$($spare::IS_MAPPED),*]
            }
        }

        tuples!(@choose [$($ty)*] [$($ty)*] 0 1 2 3 4 5 6 7 8 9 10 11);
    };
    (@choose [$($all:ident)*] [$ty:ident $($rest:ident)*] $place:tt $($places:tt)*) => {
        impl<$($all),*> Choice<($($all,)*)> for Wrt<$place>
        where
            $ty: Arg + Differentiable,
        {
            type Chosen = $ty;

            fn arguments() -> Vec<usize> {
                vec![$place]
            }
        }

        tuples!(@choose [$($all)*] [$($rest)*] $($places)*);
    };
    (@choose [$($all:ident)*] []) => {};
    (@choose [$($all:ident)*] [] $($places:tt)+) => {
        impl<R: Ret, $($all: Arg),*> Extensible for fn($($all),*) -> R {
            type Taking<X: Arg, T: Ret> = fn($($all,)* X) -> T;
        }
    };
}

with_arities!(tuples);
