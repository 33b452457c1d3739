//! How Rust values cross into and out of the IR.
//!
//! A value is a flat list of IR values. A struct is its fields, an enum a tag and the fields of every variant, and a
//! short array its elements. A `Vec` or a long array is a buffer, or a view when it is borrowed.
#![allow(missing_docs)]

pub mod arguments;
mod array;
pub mod datums;
mod impls;
#[cfg(feature = "jit")]
pub mod light;
mod records;
#[cfg(feature = "ndarray")]
mod strided;
pub mod ty;

use overdub_ir::{Array, HostValue, Literal, Slice, SliceMut};

use self::arguments::Arguments;
use self::ty::Ty;

/// A type whose values annotated functions can hold, take and return. Derive it for your structs and enums.
///
/// Scalars, tuples, arrays, `Option`, `Result`, `Ordering`, references, slices, `Vec`, `str`, `String` and
/// [`Array`](crate::Array) have it. With the feature `ndarray`, so do that crate's arrays and views of fixed rank.
///
/// ```
/// use overdub::prelude::*;
///
/// #[derive(Reflect, Clone, Copy)]
/// enum Shape {
///     Circle { radius: f64 },
///     Square(f64),
/// }
///
/// #[overdub]
/// fn area(shape: Shape) -> f64 {
///     match shape {
///         Shape::Circle { radius } => 3.0 * radius * radius,
///         Shape::Square(side) => side * side,
///     }
/// }
///
/// assert_eq!(reflect(area)?.interpret()?.call(Shape::Square(2.0))?, 4.0);
/// # Ok::<(), overdub::Error>(())
/// ```
///
/// With `#[reflect(opaque)]`, any `Clone + Send + Sync + 'static` type is a *host value*: compiled code holds it, and
/// only host calls look inside. It may be cloned and dropped at other times than in the native function.
///
/// A pass can give a derived type's fields any values, so your `unsafe` code must not rely on their invariants.
///
/// # Safety
/// Only the derive implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be used in compiled code",
    note = "put #[derive(overdub::Reflect)] on it, with #[reflect(opaque)] if only host calls need to look inside"
)]
pub unsafe trait Reflect {
    /// The count of IR values that stand for one value.
    #[doc(hidden)]
    const WIDTH: usize;
    /// The count of scalars, if the type is made of scalars alone.
    #[doc(hidden)]
    const SCALARS: Option<usize>;
    /// Whether the type is laid out as the IR lays out an element, with no padding.
    #[doc(hidden)]
    const HAS_IR_LAYOUT: bool = false;

    #[doc(hidden)]
    fn ty() -> Ty;

    #[doc(hidden)]
    fn show<'a>(&'a self, sink: &mut impl Sink<'a>);

    /// Shows what stands in for a field of a variant that the value isn't.
    #[doc(hidden)]
    fn blank<'a>(sink: &mut impl Sink<'a>);

    /// Shows an argument, which may hold mutable references.
    #[doc(hidden)]
    #[inline]
    fn pass<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        Self::show(self, arguments);
    }

    /// Lends the value, so that compiled code changes it in place.
    #[doc(hidden)]
    fn lend<'a>(&'a mut self, _: &mut Arguments<'a>) {}

    /// The value as a slice that compiled code can change in place, if it is one.
    #[doc(hidden)]
    #[inline]
    fn in_place(&mut self) -> Option<SliceMut<'_>> {
        None
    }

    #[doc(hidden)]
    fn read(source: &mut impl Source) -> Option<Self>
    where
        Self: Sized;

    #[doc(hidden)]
    fn read_boxed(source: &mut impl Source) -> Option<Box<Self>>;

    /// Shows the value as a host call's result, and may leave it empty.
    #[doc(hidden)]
    fn give<'a>(&'a mut self, sink: &mut impl Sink<'a>) {
        Self::show(self, sink);
    }

    #[doc(hidden)]
    fn borrow_lasting<'a>(source: &mut impl Source) -> Option<&'a Self>
    where
        Self: 'a,
    {
        source.lasting()
    }

    #[doc(hidden)]
    fn as_slice(items: &[Self]) -> Option<Slice<'_>>
    where
        Self: Sized,
    {
        records::as_slice(items)
    }

    #[doc(hidden)]
    fn as_slice_mut(items: &mut [Self]) -> Option<SliceMut<'_>>
    where
        Self: Sized,
    {
        records::as_slice_mut(items)
    }

    /// As `from_slice`, but it may leave `array` empty.
    #[doc(hidden)]
    fn take_elements(array: &mut Array) -> Option<Vec<Self>>
    where
        Self: Sized,
    {
        Self::from_slice(array.as_slice())
    }

    #[doc(hidden)]
    fn from_slice(slice: Slice<'_>) -> Option<Vec<Self>>
    where
        Self: Sized,
    {
        records::unpack(slice)
    }
}

/// Takes the parts of a value, in order.
pub trait Sink<'a>: Sized {
    fn scalar(&mut self, scalar: Literal);
    fn host(&mut self, value: HostValue);
    fn elements<T: Reflect>(&mut self, items: &'a [T]);
    fn blank_elements<T: Reflect>(&mut self, len: usize);

    /// Takes elements that are no slice, and that `copy` puts in a row.
    fn copied_elements(&mut self, _copy: impl FnOnce() -> Array) {
        unreachable!("only a strided array has those, and it is neither an element nor `Plain`")
    }

    /// Runs `show` on what is behind a reference.
    fn borrowed(&mut self, show: impl FnOnce(&mut Self)) {
        show(self);
    }
}

/// Gives the parts of a value, in order. `None` means that they don't make a valid one.
pub trait Source: Sized {
    fn scalar(&mut self) -> Option<Literal>;
    /// Passes over a field of a variant that the value isn't.
    fn skip<T: Reflect>(&mut self);
    /// `len` is that of an array.
    fn elements<T: Reflect>(&mut self, len: Option<usize>) -> Option<Vec<T>>;

    fn host<T: Clone + Send + Sync + 'static>(&mut self) -> Option<T> {
        None
    }

    /// Whether a reference that is read now must stay valid for ever.
    fn needs_lasting(&self) -> bool {
        true
    }

    /// Reads a value that is never freed.
    fn lasting<'a, T: Reflect + ?Sized>(&mut self) -> Option<&'a T> {
        None
    }

    /// Reads a value that lives for as long as its reader may use it.
    fn borrow<'a, T: Reflect + ?Sized>(&mut self, _is_mutable: bool) -> Option<&'a mut T> {
        None
    }
}

/// A type that is no reference. Method lookup on a reference to one can be watched.
pub trait Referent {}

/// A type that is no type parameter, behind any references.
pub trait Concrete {}

/// Tells a derive about traits that the type may or may not have.
pub struct Implements<T: ?Sized>(std::marker::PhantomData<T>);

pub trait Lacks {
    const DROP: bool = false;
    const DEREF: bool = false;
    const COPY: bool = false;
}

impl<T: ?Sized> Lacks for Implements<T> {}

#[expect(drop_bounds, reason = "the question is whether the type has a `Drop` of its own")]
impl<T: ?Sized + Drop> Implements<T> {
    pub const DROP: bool = true;
}

impl<T: ?Sized + std::ops::Deref> Implements<T> {
    pub const DEREF: bool = true;
}

impl<T: Copy> Implements<T> {
    pub const COPY: bool = true;
}

/// The total of the fields' [`Reflect::SCALARS`].
pub const fn total(fields: &[Option<usize>]) -> Option<usize> {
    let (mut place, mut total) = (0, 0_usize);
    while place < fields.len() {
        let Some(count) = fields[place] else { return None };
        (place, total) = (place + 1, total.saturating_add(count));
    }
    Some(total)
}

/// Whether `fields`, each as its layout flag, offset and size, fill `size` bytes in their declared order.
pub const fn fill_in_order(fields: &[(bool, usize, usize)], size: usize) -> bool {
    let (mut place, mut end) = (0, 0);
    while place < fields.len() {
        let (has_ir_layout, offset, field_size) = fields[place];
        if !has_ir_layout || offset != end {
            return false;
        }
        (place, end) = (place + 1, end + field_size);
    }
    end == size
}

/// Lends a value that is made of scalars as a slice of one. Any other is given back.
pub fn lend_whole<'a, T: Reflect>(value: &'a mut T, arguments: &mut Arguments<'a>) -> Option<&'a mut T> {
    if T::SCALARS.is_none_or(|count| count == 0) {
        return Some(value);
    }
    arguments.elements_mut(std::slice::from_mut(value));
    None
}
