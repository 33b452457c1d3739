//! What an evaluation can write into.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

use overdub_ir::Primitive;

use super::{Evaluation, Lazy, Operand};
use crate::array::Array;
use crate::array::engine::node::{Input, Operation};

/// Elements that can be written, with a shape. Its methods pick a part of them or rearrange them.
#[must_use]
pub struct ViewMut<'a, T> {
    pub(super) input: Input,
    borrow: PhantomData<&'a mut T>,
}

impl<T> std::fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ViewMut").finish_non_exhaustive()
    }
}

/// An array of `T` that is mutably borrowed for `'a`: a [`ViewMut`], an [`Array`], a slice, a `Vec`, a Rust array or a
/// scalar. With the feature `ndarray`, that crate's arrays and mutable views are too.
#[diagnostic::on_unimplemented(
    message = "an array of `{T}` can't be written into `{Self}`",
    note = "a target is a `&mut` to an `Array`, slice or `Vec` of `{T}`, or a `ViewMut`"
)]
pub trait Target<'a, T> {
    /// The target as a view.
    fn into_view(self) -> ViewMut<'a, T>;
}

/// A view of `target`, to write into a part of it or to [`update`](ViewMut::update) it.
pub fn view_mut<'a, T>(target: impl Target<'a, T>) -> ViewMut<'a, T> {
    target.into_view()
}

impl<'a, T> ViewMut<'a, T> {
    /// `input` has distinct elements of type `T`, which are borrowed exclusively for `'a`.
    #[inline]
    pub(super) fn new(input: Input) -> Self {
        ViewMut { input, borrow: PhantomData }
    }

    #[track_caller]
    pub(super) fn then(self, operation: Operation) -> Self {
        // SAFETY: a view borrows its data.
        ViewMut::new(unsafe { self.input.view(operation) })
    }

    /// The evaluation that sets the elements to what `new` makes of their old values.
    ///
    /// It works in place if each element depends only on itself, and otherwise through a temporary.
    ///
    /// ```
    /// # use overdub::{array::view_mut, prelude::*};
    /// let mut a = vec![1, 2, 3];
    /// view_mut(&mut a).update(|a| &a + 10 * a.reversed(0)).eval()?;
    /// assert_eq!(a, [31, 22, 13]);
    /// # Ok::<(), overdub::Error>(())
    /// ```
    pub fn update<New: Operand<'a, T>>(self, new: impl FnOnce(Lazy<'a, T>) -> New) -> Evaluation<'a, ()> {
        let (number, old) = new_update();
        Evaluation::update(self.input, number, new(Lazy::new(old)).into_lazy().input)
    }
}

/// A number that no other update has, and what stands for that update's target. It holds no address, so it is harmless if
/// it is kept.
pub(super) fn new_update() -> (u64, Input) {
    static UPDATES: AtomicU64 = AtomicU64::new(0);
    let number = UPDATES.fetch_add(1, Ordering::Relaxed);
    (number, Input::Target(number))
}

impl<T: Primitive> Array<T> {
    /// The array as a view that can be written.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(Input::Dense {
            ty: T::TYPE,
            start: self.as_mut_ptr().expose_provenance(),
            shape: self.shape_address(),
        })
    }

    /// [`ViewMut::update`] of the whole array.
    pub fn update<'a, New: Operand<'a, T>>(&'a mut self, new: impl FnOnce(Lazy<'a, T>) -> New) -> Evaluation<'a, ()> {
        self.view_mut().update(new)
    }
}

macro_rules! targets {
    ($([$($generics:tt)*] $target:ty, |$self:ident| $view:expr;)*) => {$(
        impl<'a, $($generics)* T: Primitive> Target<'a, T> for $target {
            #[inline]
            #[track_caller]
            fn into_view($self) -> ViewMut<'a, T> {
                $view
            }
        }
    )*};
}
#[cfg(any(feature = "ndarray", feature = "cuda"))]
pub(super) use targets;

targets! {
    [] &'a mut [T], |self| ViewMut::new(Input::Slice { ty: T::TYPE, start: self.as_mut_ptr().expose_provenance(), len: self.len() });
    [] &'a mut Vec<T>, |self| self.as_mut_slice().into_view();
    [const N: usize,] &'a mut [T; N], |self| self.as_mut_slice().into_view();
    [] &'a mut T, |self| std::slice::from_mut(self).into_view().at(0, 0);
    [] &'a mut Array<T>, |self| self.view_mut();
    ['b: 'a,] ViewMut<'b, T>, |self| self;
    [] &'a mut ViewMut<'_, T>, |self| ViewMut::new(self.input.clone());
}
