//! The traits that let rustc check the arguments of compiled functions.

use overdub_ir::{self as ir, Access, Datum, Error, ErrorKind, Result};

use crate::Reflect;
use crate::data::arguments::invalid_value;
use crate::data::datums::Reader;
#[cfg(feature = "jit")]
use crate::data::light::LightSink;
use crate::data::ty::{Form, HostTy, Ty};

mod sealed {
    pub trait Sealed {}

    pub trait Shaped<S> {}

    pub trait Admits<F> {}
}

/// A parameter type: a [`Reflect`] type, or a reference to one. A reference is named with `'static`, and borrowed for
/// one call only.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be passed to compiled code",
    note = "parameters are scalars, tuples, arrays, slices, `Vec`s, strings, and types with #[derive(overdub::Reflect)]"
)]
pub trait Arg: Reflect + 'static {
    /// The type, borrowed for `'a`.
    type At<'a>: Reflect;

    /// A `&mut` inside the value shows as a `&`, which its parameter doesn't take. The call then goes the longer way.
    #[cfg(feature = "jit")]
    #[doc(hidden)]
    #[inline(always)]
    fn pass_light<'a>(value: &'a mut Self::At<'_>, sink: &mut LightSink<'a>) {
        Reflect::show(&*value, sink);
    }
}

/// A result type: a [`Reflect`] type that borrows nothing but `'static` strings.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be returned from compiled code",
    note = "results are scalars, tuples, arrays, `Vec`s, strings, and types with #[derive(overdub::Reflect)]"
)]
pub trait Ret: Reflect + Sized + 'static {}

impl<T: Reflect + 'static> Ret for T {}

/// The Rust value of a call's results.
#[inline]
pub(crate) fn read_result<R: Ret>(results: &mut [Datum]) -> Result<R> {
    R::read(&mut Reader::new(results)).ok_or_else(invalid_value)
}

/// Runs `$call` on the untyped form of the named arguments.
macro_rules! with_arguments {
    ([$($name:ident)*] $call:expr) => {{
        $(let mut $name = $name;)*
        let mut arguments = $crate::data::arguments::Arguments::default();
        $($crate::Reflect::pass(&mut $name, &mut arguments);)*
        arguments.call($call)
    }};
}
pub(crate) use with_arguments;

/// Calls a macro with every [`Primitive`].
macro_rules! with_primitives {
    ($macro:ident) => {
        $macro! { bool char i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64 }
    };
}
pub(crate) use with_primitives;

macro_rules! owned {
    ($($ty:ty)*) => {$(
        impl Arg for $ty {
            type At<'a> = $ty;
        }
    )*};
}

with_primitives!(owned);
owned!(String);

impl<T: Reflect + 'static> Arg for Vec<T> {
    type At<'a> = Self;
}

impl<T: Arg, const N: usize> Arg for [T; N] {
    type At<'a> = [T::At<'a>; N];
}

impl<T: Reflect + ?Sized + 'static> Arg for &'static T {
    type At<'a> = &'a T;
}

impl<T: Reflect + ?Sized + 'static> Arg for &'static mut T {
    type At<'a> = &'a mut T;

    #[cfg(feature = "jit")]
    #[inline(always)]
    fn pass_light<'a>(value: &'a mut Self::At<'_>, sink: &mut LightSink<'a>) {
        match T::in_place(value) {
            Some(slice) => sink.arguments.slice_mut(slice),
            None => sink.arguments.other(),
        }
    }
}

/// The IR signature of a Rust function that is called from Rust.
pub(crate) fn entry_signature(params: &[Ty], result: &Ty) -> Result<ir::Signature> {
    let refuse = |what: &str, help: &str| Err(Error::new(ErrorKind::Unsupported, what).with_help(help));
    let hides_mutable = |ty: &Ty| match ty {
        Ty::Record(shape, ..) if shape.is_enum => ty.holds_reference(Some(Access::Mutable)),
        Ty::Array(..) => ty.holds_reference(Some(Access::Mutable)),
        _ => false,
    };
    if params.iter().any(|param| param.find(&hides_mutable).is_some()) {
        return refuse("a `&mut` inside an enum or array can't be passed to compiled code", "pass it on its own");
    }
    if result.find(&|ty| matches!(ty, Ty::Ref(_, target) if **target != Ty::Host(HostTy::TEXT))).is_some() {
        return refuse("compiled code can't return a reference to Rust", "return a copy, or an index");
    }
    if result.holds_strided() {
        return refuse("compiled code can't return an array of ndarray's", "return an `overdub::Array`");
    }
    let mut signature = ir::Signature::default();
    let params = params.iter().try_for_each(|param| param.flatten(Form::Owned, &mut signature.params));
    match params.and_then(|()| result.flatten(Form::Owned, &mut signature.results)) {
        Some(()) => Ok(signature),
        None => refuse("this signature can't be compiled", "see the types in docs/subset.md"),
    }
}

/// The type of a handle: `fn(A, B, ..) -> R` with up to twelve parameters, or [`Untyped`].
pub trait Signature: sealed::Sealed + 'static {
    #[doc(hidden)]
    fn expected() -> Option<Result<ir::Signature>>;
}

/// The signature of a program whose types are known only at run time. Call it with `call_untyped`.
#[derive(Debug)]
pub enum Untyped {}

impl sealed::Sealed for Untyped {}

impl Signature for Untyped {
    fn expected() -> Option<Result<ir::Signature>> {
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
    message = "`{Self}` is not a function that can be compiled",
    label = "this needs the name of an annotated function, with no `()`",
    note = "it has up to 12 parameters, and its result can't borrow from one",
    note = "for traced arrays and a closure, import `overdub::trace::{{grad, value_and_grad, vmap}}` by name"
)]
pub trait Func<S>: Copy {}

// In two steps, so that rustc knows the signature when it meets a bad type, and names that type.
impl<S: sealed::Admits<F>, F: Copy + sealed::Shaped<S>> Func<S> for F {}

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
        impl<$($ty: Arg),*> Arg for ($($ty,)*) {
            type At<'a> = ($($ty::At<'a>,)*);
        }

        impl<R: Ret, $($ty: Arg),*> sealed::Sealed for fn($($ty),*) -> R {}

        impl<R: Ret, $($ty: Arg),*> Signature for fn($($ty),*) -> R {
            fn expected() -> Option<Result<ir::Signature>> {
                Some(entry_signature(&[$($ty::ty()),*], &R::ty()))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<Function: Fn($($ty),*) -> R, R, $($ty),*> sealed::Shaped<fn($($ty),*) -> R> for Function {}

        // The bound keeps a function that needs a `'static` slice from being handed a short borrow.
        impl<Function, R: Ret, $($ty: Arg),*> sealed::Admits<Function> for fn($($ty),*) -> R
        where
            Function: for<'a> Fn($($ty::At<'a>),*) -> R,
        {
        }
    };
}

with_arities!(signatures);
