//! The Rust signatures that operators can have, and operators that are closures.

use std::any::Any;
use std::fmt::Display;
use std::marker::PhantomData;

use overdub_ir::{Error, ErrorKind, Primitive, Result, Scalar};

use super::operator::Body;
use super::types::{Type, mismatch};
use super::{Element, Operator, Value};
use crate::Array;
use crate::signature::{with_arities, with_primitives};

/// How a value crosses a signature.
#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    Scalar,
    /// A slice or a `Vec`.
    Elements,
    /// An [`Array`], which has its shape too.
    Shaped,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub element: Scalar,
    pub passing: Passing,
    /// Whether it is the `&mut` that takes the result.
    pub is_output: bool,
}

impl Place {
    const fn of<T: Primitive>(passing: Passing, is_output: bool) -> Place {
        Place { element: T::TYPE, passing, is_output }
    }

    fn ty(self) -> Type {
        if self.passing == Passing::Scalar { Type::scalar(self.element) } else { Type::array(self.element) }
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub params: &'static [Place],
    /// Nothing, if a parameter is the output.
    pub result: Option<Place>,
}

impl Layout {
    const fn new(params: &'static [Place], result: Option<Place>) -> Layout {
        let (mut outputs, mut place) = (result.is_some() as usize, 0);
        while place < params.len() {
            (outputs, place) = (outputs + params[place].is_output as usize, place + 1);
        }
        assert!(outputs == 1, "an operator either returns its value, or writes it to one `&mut` parameter");
        Layout { params, result }
    }

    pub fn output(self) -> Place {
        self.result.or(self.params.iter().copied().find(|param| param.is_output)).expect("a layout has an output")
    }

    pub(super) fn operator(self, name: &str, body: impl Body) -> Operator {
        let params = self.params.iter().filter(|param| !param.is_output).map(|param| param.ty()).collect();
        Operator::from_body(name, params, self.output().ty(), body)
    }
}

/// What is left to hand to a closure.
pub struct Arguments<'a> {
    inputs: std::slice::Iter<'a, &'a Value>,
    output: Option<&'a mut Value>,
}

#[diagnostic::on_unimplemented(
    message = "an operator can't take `{Self}`",
    note = "its parameters are scalars, `&[T]` and `&Array<T>`, and at most one `&mut [T]` or `&mut Array<T>`"
)]
pub trait Parameter: 'static {
    type At<'a>;
    const PLACE: Place;

    fn take<'a>(arguments: &mut Arguments<'a>) -> Option<Self::At<'a>>;

    fn to_value(&self) -> Value;
}

#[diagnostic::on_unimplemented(
    message = "an operator can't return `{Self}`",
    note = "it returns a scalar, a `Vec`, an `Array` or `()`, or a `Result` of one"
)]
pub trait Outcome: 'static {
    const PLACE: Option<Place>;

    fn into_value(self) -> Result<Option<Value>>;
}

macro_rules! scalars {
    ($($ty:ty)*) => {$(
        impl Parameter for $ty {
            type At<'a> = $ty;
            const PLACE: Place = Place::of::<$ty>(Passing::Scalar, false);

            #[inline]
            fn take<'a>(arguments: &mut Arguments<'a>) -> Option<$ty> {
                arguments.inputs.next()?.get()
            }

            fn to_value(&self) -> Value {
                (*self).into()
            }
        }

        outcomes!([] $ty, $ty, Scalar);
    )*};
}

macro_rules! outcomes {
    ([$($generics:tt)*] $ty:ty, $element:ty, $passing:ident) => {
        impl<$($generics)*> Outcome for $ty {
            const PLACE: Option<Place> = Some(Place::of::<$element>(Passing::$passing, false));

            #[inline]
            fn into_value(self) -> Result<Option<Value>> {
                Ok(Some(self.into()))
            }
        }
    };
}

macro_rules! arrays {
    ($($referent:ty, $passing:ident;)*) => {$(
        impl<T: Element> Parameter for &'static $referent {
            type At<'a> = &'a $referent;
            const PLACE: Place = Place::of::<T>(Passing::$passing, false);

            fn take<'a>(arguments: &mut Arguments<'a>) -> Option<&'a $referent> {
                arguments.inputs.next()?.get()
            }

            fn to_value(&self) -> Value {
                <$referent>::to_owned(*self).into()
            }
        }

        impl<T: Element> Parameter for &'static mut $referent {
            type At<'a> = &'a mut $referent;
            const PLACE: Place = Place::of::<T>(Passing::$passing, true);

            fn take<'a>(arguments: &mut Arguments<'a>) -> Option<&'a mut $referent> {
                let array: &'a mut $referent = arguments.output.take()?.array_mut::<T>()?;
                Some(array)
            }

            fn to_value(&self) -> Value {
                <$referent>::to_owned(&**self).into()
            }
        }
    )*};
}

with_primitives!(scalars);
outcomes!([T: Element] Vec<T>, T, Elements);
outcomes!([T: Element] Array<T>, T, Shaped);
arrays! { [T], Elements; Array<T>, Shaped; }

impl Outcome for () {
    const PLACE: Option<Place> = None;

    fn into_value(self) -> Result<Option<Value>> {
        Ok(None)
    }
}

impl<T: Outcome, E: Display + 'static> Outcome for Result<T, E> {
    const PLACE: Option<Place> = T::PLACE;

    #[inline]
    fn into_value(self) -> Result<Option<Value>> {
        let own = |error: &E| (error as &dyn Any).downcast_ref::<Error>().cloned();
        self.map_err(|error| own(&error).unwrap_or_else(|| Error::new(ErrorKind::Failed, error.to_string())))?
            .into_value()
    }
}

/// The signature of an [`Operator`], as `fn(A, B, ..) -> R`.
///
/// Its parameters are scalars, `&[T]` and `&Array<T>`. It returns a scalar, a `Vec` or an [`Array`]. Or it returns
/// nothing, and writes to one `&mut [T]` or `&mut Array<T>`, which starts as zeros in memory that the node reuses.
/// A closure may return a `Result` of these.
pub trait OperatorSignature: 'static {
    #[doc(hidden)]
    const LAYOUT: Layout;
}

/// A closure or function with the [`OperatorSignature`] `S`. The types of a closure's parameters must be written out.
#[diagnostic::on_unimplemented(
    message = "this closure can't be an operator",
    note = "write the types of its parameters: scalars, `&[T]`, `&Array<T>`, and at most one `&mut` of those arrays",
    note = "it returns a scalar, a `Vec`, an `Array` or `()`, or a `Result` of one, and is `Send + Sync + 'static`"
)]
pub trait Closure<S>: Send + Sync + 'static {
    #[doc(hidden)]
    fn call_on(&self, arguments: Arguments<'_>) -> Result<Option<Value>>;
}

#[cold]
pub(super) fn wrong_form() -> Error {
    mismatch("it got an array for a scalar, or a scalar for an array")
}

macro_rules! closures {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<R: Outcome, $($ty: Parameter),*> OperatorSignature for fn($($ty),*) -> R {
            const LAYOUT: Layout = Layout::new(&[$($ty::PLACE),*], R::PLACE);
        }

        impl<Function, R: Outcome, $($ty: Parameter),*> Closure<fn($($ty),*) -> R> for Function
        where
            Function: Fn($($ty),*) -> R + for<'a> Fn($($ty::At<'a>),*) -> R + Send + Sync + 'static,
        {
            #[allow(unused_mut, unused_variables, reason = "there may be no parameter")]
            #[inline]
            fn call_on(&self, mut arguments: Arguments<'_>) -> Result<Option<Value>> {
                fn call<R, $($ty),*>(function: &impl Fn($($ty),*) -> R, ($($name,)*): ($($ty,)*)) -> R {
                    function($($name),*)
                }
                $(let $name = $ty::take(&mut arguments).ok_or_else(wrong_form)?;)*
                call::<R, $($ty::At<'_>),*>(self, ($($name,)*)).into_value()
            }
        }
    };
}

with_arities!(closures);

pub(super) struct Native<F, S>(pub F, pub PhantomData<fn() -> S>);

impl<F: Closure<S>, S: OperatorSignature> Body for Native<F, S> {
    fn run(&self, arguments: &[&Value], buffer: &mut Option<Value>) -> Result<Value> {
        let result = self.0.call_on(Arguments { inputs: arguments.iter(), output: buffer.as_mut() })?;
        Ok(result.or_else(|| buffer.take()).expect("a body that writes is given a buffer"))
    }

    fn writes(&self) -> bool {
        S::LAYOUT.result.is_none()
    }
}

impl Operator {
    /// An operator that calls Rust code. An `Err` or a panic of it fails the demand, and leaves the graph usable.
    ///
    /// ```
    /// # use overdub::graph::Operator;
    /// let total = Operator::new("total", |x: &[u64]| x.iter().sum::<u64>());
    /// let sorted = Operator::new("sorted", |x: &[u64], out: &mut [u64]| {
    ///     out.copy_from_slice(x);
    ///     out.sort();
    /// });
    /// ```
    pub fn new<F: Closure<S>, S: OperatorSignature>(name: &str, closure: F) -> Operator {
        S::LAYOUT.operator(name, Native(closure, PhantomData))
    }
}
