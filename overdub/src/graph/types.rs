//! What is known of a node's value before it is computed.

use std::fmt;
use std::sync::Arc;

use overdub_ir::{self as ir, Access, Error, ErrorKind, Scalar};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub element: Scalar,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Scalar,
    /// With its shape, if that is known.
    Array(Option<Arc<[usize]>>),
    /// An operand of an array operator, or its result where shapes aren't known.
    Either,
}

impl Type {
    pub const fn scalar(element: Scalar) -> Type {
        Type { element, form: Form::Scalar }
    }

    pub const fn array(element: Scalar) -> Type {
        Type { element, form: Form::Array(None) }
    }

    pub fn is_scalar(&self) -> bool {
        self.form == Form::Scalar
    }

    pub fn shape(&self) -> Option<&[usize]> {
        match &self.form {
            Form::Scalar => Some(&[]),
            Form::Array(shape) => shape.as_deref(),
            Form::Either => None,
        }
    }

    /// The count of elements, if the shape is known.
    pub fn len(&self) -> Option<usize> {
        self.shape().map(|shape| shape.iter().copied().fold(1, usize::saturating_mul))
    }

    /// Whether one value could have both types, shapes aside.
    pub fn agrees_with(&self, other: &Type) -> bool {
        let differ =
            matches!((&self.form, &other.form), (Form::Scalar, Form::Array(_)) | (Form::Array(_), Form::Scalar));
        self.element == other.element && !differ
    }

    /// The type of a parameter of IR that takes such a value.
    pub fn param(&self) -> ir::Type {
        if self.is_scalar() { self.element.into() } else { ir::Type::view(self.element, Access::Shared) }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.form {
            Form::Scalar => write!(f, "{}", self.element),
            Form::Array(Some(shape)) => write!(f, "{}{shape:?}", self.element),
            Form::Array(None) => write!(f, "{}[..]", self.element),
            Form::Either => write!(f, "{0} or {0}[..]", self.element),
        }
    }
}

pub fn mismatch(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Mismatch, message)
}

pub fn not_found(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::NotFound, message)
}

/// `error`, with what was going on put before its message.
#[cold]
pub fn during(what: fmt::Arguments<'_>, error: &Error) -> Error {
    error.clone().prefixed(&format!("{what}: "))
}

/// Runs the user's code, with a panic as an error.
#[inline]
pub fn guarded<R>(body: impl FnOnce() -> ir::Result<R>) -> ir::Result<R> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let panicked = || Error::new(ErrorKind::Failed, text.unwrap_or("it panicked"));
        Err(payload.downcast_ref::<Error>().cloned().unwrap_or_else(panicked))
    })
}

/// Where in the user's code a method was called.
pub type Caller = &'static std::panic::Location<'static>;

#[cold]
pub fn at(error: Error, caller: Caller) -> Error {
    error.at(&ir::Location::from(caller))
}
