//! The types that hooks can see, take and return.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::value::Value;
use crate::signature::with_primitives;

/// A type with no lifetime parameter, at any depth. Hooks can see, take and return such values.
///
/// Derive it for your own types. Scalars, strings, paths, std's collections, times and common errors have it.
///
/// # Safety
/// No other type differs from this one only in lifetimes. Only the derive implements it.
#[diagnostic::on_unimplemented(
    message = "a hook can't use `{Self}`, which may hold a lifetime",
    note = "put #[derive(overdub::Plain)] on a type that has no lifetime parameter"
)]
pub unsafe trait Plain: 'static {
    #[doc(hidden)]
    const ALIGN: usize;
    #[doc(hidden)]
    const IS_COPY: bool = false;

    /// What a method's receiver dereferences to.
    #[doc(hidden)]
    #[inline]
    fn behind(_receiver: &Value) -> Option<&Self> {
        None
    }

    /// An argument of another instance of a function such as `fs::read`.
    #[doc(hidden)]
    fn converted(argument: &Value) -> Option<&Self> {
        Self::behind(argument)
    }
}

macro_rules! plain {
    (if $is_copy:expr; $([$($parameter:tt)*] $ty:ty),* $(,)?) => {$(
        // SAFETY: the type has no lifetime parameter, and nor do its parameters.
        unsafe impl<$($parameter)*> Plain for $ty {
            const ALIGN: usize = align_of::<Self>();
            const IS_COPY: bool = $is_copy;
        }
    )*};
}

macro_rules! copied {
    ($($ty:ty)*) => {
        plain!(if true; $([] $ty),*);
    };
}

with_primitives!(copied);
copied! {
    i128 u128 std::cmp::Ordering std::convert::Infallible std::io::ErrorKind fmt::Error std::net::IpAddr
    std::net::SocketAddr std::time::Duration std::time::Instant std::time::SystemTime std::process::ExitStatus
}

plain! {
    if false;
    [] String, [] PathBuf, [] OsString, [] std::io::Error, [] std::env::VarError, [] std::fs::File,
    [] std::fs::Metadata, [] std::num::ParseIntError, [] std::num::ParseFloatError, [] std::num::TryFromIntError,
    [] std::str::Utf8Error, [] std::string::FromUtf8Error, [] std::time::SystemTimeError, [] std::process::Output,
    [] std::process::Command, [T: Plain] Vec<T>, [T: Plain] VecDeque<T>, [T: Plain] HashSet<T>, [T: Plain] BTreeSet<T>,
    [K: Plain, V: Plain] HashMap<K, V>, [K: Plain, V: Plain] BTreeMap<K, V>, [T: Plain + ?Sized] Box<T>,
    [T: Plain + ?Sized] Rc<T>, [T: Plain + ?Sized] Arc<T>, [T: Plain] std::ops::Range<T>,
}

plain!(if T::IS_COPY; [T: Plain] Option<T>, [T: Plain, const N: usize] [T; N]);
plain!(if T::IS_COPY && E::IS_COPY; [T: Plain, E: Plain] Result<T, E>);
#[cfg(feature = "num")]
plain!(if T::IS_COPY; [T: Plain] num_complex::Complex<T>);

macro_rules! tuples {
    ($(($($field:ident)*))*) => {
        $(plain!(if true $(&& $field::IS_COPY)*; [$($field: Plain),*] ($($field,)*));)*
    };
}

tuples!(()(A)(A B)(A B C)(A B C D)(A B C D E)(A B C D E F));

// SAFETY: the elements have no lifetime.
unsafe impl<T: Plain> Plain for [T] {
    const ALIGN: usize = align_of::<T>();

    #[inline]
    fn behind(receiver: &Value) -> Option<&[T]> {
        receiver.borrow::<Vec<T>>().map(Vec::as_slice)
    }
}

// SAFETY: it has no parameter.
unsafe impl Plain for str {
    const ALIGN: usize = 1;

    #[inline]
    fn behind(receiver: &Value) -> Option<&str> {
        receiver.borrow::<String>().map(String::as_str)
    }
}

// SAFETY: it has no parameter.
unsafe impl Plain for OsStr {
    const ALIGN: usize = 1;

    fn behind(receiver: &Value) -> Option<&OsStr> {
        receiver.borrow::<OsString>().map(OsString::as_os_str)
    }

    fn converted(argument: &Value) -> Option<&OsStr> {
        let text = argument.borrow::<str>().or_else(|| str::behind(argument)).map(OsStr::new);
        let path = argument.borrow::<Path>().or_else(|| Path::behind(argument)).map(Path::as_os_str);
        argument.borrow().or_else(|| OsStr::behind(argument)).or(text).or(path)
    }
}

// SAFETY: it has no parameter.
unsafe impl Plain for Path {
    const ALIGN: usize = 1;

    fn behind(receiver: &Value) -> Option<&Path> {
        receiver.borrow::<PathBuf>().map(PathBuf::as_path)
    }

    fn converted(argument: &Value) -> Option<&Path> {
        OsStr::converted(argument).map(Path::new)
    }
}

/// Tells apart impls that coherence can't, since another crate could implement `Plain` for a reference.
#[doc(hidden)]
pub struct Mode<const N: u8>;

/// A parameter of a replacement.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a replacement can't take `{Self}`",
    label = "this may hold a lifetime",
    note = "its parameters are `T`, `&T` or `&mut T`, where `T` has `overdub::Plain`, which can be derived"
)]
pub trait Operand<M> {
    type At<'a>;

    /// # Safety
    /// Nothing else is taken from `value`, and the call that it is an operand of isn't made.
    unsafe fn take(value: &Value) -> Option<Self::At<'_>>;
}

#[diagnostic::do_not_recommend]
impl<T: Plain> Operand<Mode<0>> for T {
    type At<'a> = T;

    #[inline(always)]
    unsafe fn take(value: &Value) -> Option<T> {
        // SAFETY: an owned value is moved out once, and any other is `Copy`.
        unsafe {
            match value.owned(TypeId::of::<T>()) {
                Some(address) => {
                    value.mark_taken();
                    Some(address.cast::<T>().read())
                }
                None => value.read::<T>().filter(|_| T::IS_COPY).map(|value| std::ptr::read(value)),
            }
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Plain + ?Sized> Operand<Mode<1>> for &T {
    type At<'a> = &'a T;

    #[inline(always)]
    unsafe fn take(value: &Value) -> Option<&T> {
        let boxed = || value.borrow::<Box<T>>().map(|pointer| &**pointer);
        value.borrow().or_else(boxed).or_else(|| T::converted(value))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Plain + ?Sized> Operand<Mode<2>> for &mut T {
    type At<'a> = &'a mut T;

    #[inline(always)]
    unsafe fn take(value: &Value) -> Option<&mut T> {
        // SAFETY: the argument is such a reference, and this is its one reborrow.
        value.owned(TypeId::of::<&mut T>()).map(|address| unsafe { &mut **address.cast::<&mut T>() })
    }
}

#[diagnostic::do_not_recommend]
impl Operand<Mode<3>> for fmt::Arguments<'_> {
    type At<'a> = fmt::Arguments<'a>;

    #[inline]
    unsafe fn take(value: &Value) -> Option<fmt::Arguments<'_>> {
        // SAFETY: the type is `Copy` and covariant, and the argument outlives `value`.
        value.owned(TypeId::of::<fmt::Arguments<'_>>()).map(|address| unsafe { *address.cast::<fmt::Arguments<'_>>() })
    }
}

/// The result of a replacement.
///
/// # Safety
/// It is a subtype of every type that differs from it only in lifetimes.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a replacement can't return `{Self}`",
    label = "this may hold a lifetime",
    note = "its result has `overdub::Plain`, which can be derived, or is a `&'static` of such a type"
)]
pub unsafe trait Answer<M>: 'static {}

macro_rules! answers {
    ($($mode:literal [$($parameter:tt)*] $ty:ty;)*) => {$(
        // SAFETY: its only lifetime is `'static`, in which it is covariant.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($parameter)*> Answer<Mode<$mode>> for $ty {}
    )*};
}

answers! {
    0 [T: Plain] T;
    1 [T: Plain + ?Sized] &'static T;
    2 [T: Plain + ?Sized] Option<&'static T>;
    3 [T: Plain] Result<T, Box<dyn Error>>;
    4 [T: Plain] Result<T, Box<dyn Error + Send + Sync>>;
    5 [T: Plain] Result<T, &'static str>;
}
