//! What `tensor!` expands to. It is not part of the API.
#![allow(missing_docs)]

use std::marker::PhantomData;
use std::sync::OnceLock;

use overdub_ir::Primitive;

use super::{Bindings, Evaluation, Lazy, Notation, Operand, Target, ViewMut};
use crate::signature::with_arities;
use crate::{Func, Program};

const CHECKED: &str = "the macro checked the statement and bound its names";

/// Text that the macro has parsed.
pub struct Checked(&'static str, OnceLock<Notation>);

impl Checked {
    pub const fn new(text: &'static str) -> Checked {
        Checked(text, OnceLock::new())
    }

    pub fn bind<'a>(&self) -> Bindings<'a> {
        self.1.get_or_init(|| self.0.parse().expect(CHECKED)).bind()
    }
}

/// As a method, it borrows a variable whether or not that is a reference already.
pub trait BorrowedOperand<'a, T> {
    fn __overdub_lazy(self) -> Lazy<'a, T>;
}

impl<'a, 'b, T, Data: ?Sized> BorrowedOperand<'a, T> for &'b Data
where
    &'b Data: Operand<'a, T>,
{
    fn __overdub_lazy(self) -> Lazy<'a, T> {
        self.into_lazy()
    }
}

pub trait BorrowedTarget<'a, T> {
    fn __overdub_target(self) -> ViewMut<'a, T>;
}

impl<'a, T, Data: ?Sized> BorrowedTarget<'a, T> for &'a mut Data
where
    &'a mut Data: Target<'a, T>,
{
    fn __overdub_target(self) -> ViewMut<'a, T> {
        self.into_view()
    }
}

pub trait Returns<R> {}

macro_rules! returns {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<R: Primitive, $($ty: Primitive),*> Returns<R> for fn($($ty),*) -> R {}
    };
}

with_arities!(returns);

pub fn array<'a, T: Primitive>(
    bindings: Bindings<'a>,
    name: &str,
    _: PhantomData<T>,
    array: Lazy<'a, T>,
) -> Bindings<'a> {
    bindings.array::<T>(name, array)
}

/// `Kind` only keeps the impls apart.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a function of scalars that returns `{R}`, or a `Program`")]
pub trait Function<R, Kind> {
    fn bind<'a>(&self, bindings: Bindings<'a>, name: &str) -> Bindings<'a>;
}

impl<R, S: Returns<R>, F: Func<S>> Function<R, (S,)> for F {
    fn bind<'a>(&self, bindings: Bindings<'a>, name: &str) -> Bindings<'a> {
        bindings.function(name, *self)
    }
}

impl<R, S> Function<R, ()> for Program<S> {
    fn bind<'a>(&self, bindings: Bindings<'a>, name: &str) -> Bindings<'a> {
        bindings.program(name, self)
    }
}

impl<R, S> Function<R, ()> for &Program<S> {
    fn bind<'a>(&self, bindings: Bindings<'a>, name: &str) -> Bindings<'a> {
        bindings.program(name, self)
    }
}

pub fn function<'a, R, Kind>(
    bindings: Bindings<'a>,
    name: &str,
    _: PhantomData<R>,
    function: &impl Function<R, Kind>,
) -> Bindings<'a> {
    function.bind(bindings, name)
}

#[track_caller]
pub fn define<T: Primitive>(bindings: Bindings<'_>, _: PhantomData<T>) -> Lazy<'_, T> {
    bindings.lazy().expect(CHECKED)
}

#[track_caller]
pub fn assign<'a, T: Primitive>(
    bindings: Bindings<'a>,
    _: PhantomData<T>,
    target: ViewMut<'a, T>,
) -> Evaluation<'a, ()> {
    bindings.assign::<T>(target).expect(CHECKED)
}
