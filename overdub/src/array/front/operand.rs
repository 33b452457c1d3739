//! What lazy arrays are made from.

use overdub_ir::Primitive;

use super::Lazy;
use super::lazy::Call;
use crate::array::Array;
use crate::array::engine::node::{Input, Operation};
use crate::signature::with_arities;

/// An array of `T` that lasts for `'a`: a lazy array, a scalar, or a borrowed [`Array`], slice, `Vec` or Rust array. With
/// the feature `ndarray`, that crate's views and borrowed arrays are too.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array of `{T}`",
    note = "an operand is a `{T}`, a borrowed slice, `Vec` or array of them, or a lazy array; `cast` changes the type of one"
)]
pub trait Operand<'a, T> {
    /// The operand as a lazy array.
    fn into_lazy(self) -> Lazy<'a, T>;
}

/// A tuple with an [`Operand`] for each parameter of the signature `S`. A single array needs no tuple.
pub trait Operands<'a, S> {
    /// The result type of `S`.
    type Element: Primitive;
    #[doc(hidden)]
    #[track_caller]
    fn apply(self, call: Call) -> Lazy<'a, Self::Element>;
}

impl<'a, T: Primitive> Operand<'a, T> for T {
    #[inline]
    fn into_lazy(self) -> Lazy<'a, T> {
        Lazy::new(Input::Scalar(self.into()))
    }
}

impl<'a, T: Primitive> Operand<'a, T> for &T {
    #[inline]
    fn into_lazy(self) -> Lazy<'a, T> {
        (*self).into_lazy()
    }
}

macro_rules! operands {
    ($([$($generics:tt)*] $operand:ty, |$self:ident| $lazy:expr;)*) => {$(
        impl<'a, $($generics)* T: Primitive> Operand<'a, T> for $operand {
            #[inline]
            fn into_lazy($self) -> Lazy<'a, T> {
                $lazy
            }
        }

        impl<'a, $($generics)* R: Primitive, T: Primitive> Operands<'a, fn(T) -> R> for $operand {
            type Element = R;

            fn apply(self, call: Call) -> Lazy<'a, R> {
                Operands::<fn(T) -> R>::apply((self,), call)
            }
        }
    )*};
}
#[cfg(any(feature = "ndarray", feature = "cuda"))]
pub(super) use operands;

operands! {
    [] &'a [T], |self| Lazy::new(Input::Slice { ty: T::TYPE, start: self.as_ptr().expose_provenance(), len: self.len() });
    [] &'a Vec<T>, |self| self.as_slice().into_lazy();
    [] &'a Box<[T]>, |self| (**self).into_lazy();
    [const N: usize,] &'a [T; N], |self| self.as_slice().into_lazy();
    [] &'a Array<T>, |self| self.lazy();
    ['b: 'a,] Lazy<'b, T>, |self| self;
    ['b: 'a,] &Lazy<'b, T>, |self| self.clone();
}

macro_rules! tuples {
    ($($name:ident $ty:ident $operand:ident)*) => {
        impl<'a, R: Primitive, $($ty: Primitive, $operand: Operand<'a, $ty>),*> Operands<'a, fn($($ty),*) -> R>
            for ($($operand,)*)
        {
            type Element = R;

            fn apply(self, call: Call) -> Lazy<'a, R> {
                let ($($name,)*) = self;
                Lazy::call(Operation::Call(call.0, R::TYPE), [$($name.into_lazy().input),*])
            }
        }
    };
}

with_arities!(tuples);
