//! The types that let one evaluation have several results.

use overdub_ir::{Primitive, Result};

use super::{Evaluation, Operand, Target};
use crate::array::Array;
use crate::array::engine::Room;
use crate::array::engine::node::Input;

mod sealed {
    pub trait Sealed {}

    /// The views that results go into.
    pub struct Views(pub(in super::super) smallvec::SmallVec<[super::Input; 8]>);
}

/// What an [`Evaluation`] gives: an [`Array`], a tuple of them, or `()` if it writes in place.
pub trait Results: sealed::Sealed + Sized {
    #[doc(hidden)]
    fn unfilled() -> Self;

    #[doc(hidden)]
    fn make_room(&mut self, room: &mut Room<'_>) -> Result<()>;

    /// # Safety
    /// Every element has been written.
    #[doc(hidden)]
    unsafe fn assume_filled(&mut self);
}

/// A [`Target`] for each of the results `R`. A single one needs no tuple.
pub trait Targets<'t, R> {
    #[doc(hidden)]
    fn views(self) -> sealed::Views;
}

/// A tuple of up to eight operands, which [`together`](super::together) takes. `R` is the tuple of their arrays.
pub trait Several<'a, R> {
    #[doc(hidden)]
    fn evaluation(self) -> Evaluation<'a, R>;
}

impl<T: Primitive> sealed::Sealed for Array<T> {}

impl<T: Primitive> Results for Array<T> {
    #[inline]
    fn unfilled() -> Self {
        Array::unfilled()
    }

    #[inline]
    fn make_room(&mut self, room: &mut Room<'_>) -> Result<()> {
        Array::make_room(self, room.next_shape()).map(|start| room.give(start))
    }

    #[inline]
    unsafe fn assume_filled(&mut self) {
        // SAFETY: the contract is the same.
        unsafe { Array::assume_filled(self) }
    }
}

impl<'t, T: Primitive, One: Target<'t, T>> Targets<'t, Array<T>> for One {
    fn views(self) -> sealed::Views {
        sealed::Views(smallvec::smallvec![self.into_view().input])
    }
}

impl sealed::Sealed for () {}

impl Results for () {
    #[inline]
    fn unfilled() {}

    #[inline]
    fn make_room(&mut self, _: &mut Room<'_>) -> Result<()> {
        Ok(())
    }

    #[inline]
    unsafe fn assume_filled(&mut self) {}
}

macro_rules! tuples {
    ([$($place:tt $ty:ident $item:ident)*]) => {
        impl<$($ty: Primitive),*> sealed::Sealed for ($(Array<$ty>,)*) {}

        impl<$($ty: Primitive),*> Results for ($(Array<$ty>,)*) {
            fn unfilled() -> Self {
                ($(Array::<$ty>::unfilled(),)*)
            }

            fn make_room(&mut self, room: &mut Room<'_>) -> Result<()> {
                $(Results::make_room(&mut self.$place, room)?;)*
                Ok(())
            }

            unsafe fn assume_filled(&mut self) {
                // SAFETY: the contract is the same.
                unsafe { $(self.$place.assume_filled();)* }
            }
        }

        impl<'t, $($ty: Primitive, $item: Target<'t, $ty>),*> Targets<'t, ($(Array<$ty>,)*)> for ($($item,)*) {
            fn views(self) -> sealed::Views {
                sealed::Views(smallvec::smallvec![$(self.$place.into_view().input),*])
            }
        }

        impl<'a, $($ty, $item: Operand<'a, $ty>),*> Several<'a, ($(Array<$ty>,)*)> for ($($item,)*) {
            fn evaluation(self) -> Evaluation<'a, ($(Array<$ty>,)*)> {
                Evaluation::new([$(self.$place.into_lazy().input),*])
            }
        }
    };
    ([$($done:tt)*] $place:tt $ty:ident $item:ident $($rest:tt)*) => {
        tuples!([$($done)*]);
        tuples!([$($done)* $place $ty $item] $($rest)*);
    };
}

tuples!([0 A IA] 1 B IB 2 C IC 3 D ID 4 E IE 5 F IF 6 G IG 7 H IH);
