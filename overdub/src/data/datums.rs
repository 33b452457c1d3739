//! Rust values to and from lists of [`Datum`]s: results, constants, and the operands of host calls.

use std::any::TypeId;
use std::sync::{Mutex, PoisonError};

use overdub_ir::{Array, Datum, HostValue, Literal};

use super::records::pack;
use super::{Reflect, Sink, Source};

impl<'a> Sink<'a> for Vec<Datum> {
    fn scalar(&mut self, scalar: Literal) {
        self.push(Datum::Scalar(scalar));
    }

    fn host(&mut self, value: HostValue) {
        self.push(Datum::Host(value));
    }

    fn elements<T: Reflect>(&mut self, items: &'a [T]) {
        self.push(Datum::Array(pack(items)));
    }

    fn blank_elements<T: Reflect>(&mut self, _: usize) {
        self.push(Datum::Array(pack::<T>([])));
    }

    fn copied_elements(&mut self, copy: impl FnOnce() -> Array) {
        self.push(Datum::Array(copy()));
    }
}

/// A value that a reader was given a reference to.
pub(crate) trait Kept {
    fn give(&mut self, results: &mut Vec<Datum>);
}

struct Owner<T: ?Sized>(*mut T);

impl<T: Reflect + ?Sized> Kept for Owner<T> {
    fn give(&mut self, results: &mut Vec<Datum>) {
        // SAFETY: the pointer is a live box's, and the call that borrowed it has returned.
        unsafe { &mut *self.0 }.give(results);
    }
}

impl<T: ?Sized> Drop for Owner<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::into_raw`, and its borrower is done.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

pub(crate) struct Reader<'a> {
    data: &'a mut [Datum],
    place: usize,
    /// Whether a reference that is read now may outlive the reader.
    needs_lasting: bool,
    /// Whether what is read now is behind a `&`, and so can't change.
    is_shared: bool,
    /// Each value that is borrowed, and whether mutably. A value comes after those that it refers to.
    kept: Vec<(Box<dyn Kept + 'a>, bool)>,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(data: &'a mut [Datum]) -> Self {
        Reader { data, place: 0, needs_lasting: true, is_shared: false, kept: Vec::new() }
    }

    /// Lets the references that are read next point into the reader.
    ///
    /// # Safety
    /// If `is_short`, those are not used once the reader is dropped, or after `give_back`.
    pub unsafe fn set_short_borrows(&mut self, is_short: bool) {
        self.needs_lasting = !is_short;
    }

    /// Appends the values that were borrowed mutably.
    pub fn give_back(&mut self, results: &mut Vec<Datum>) {
        self.kept.iter_mut().filter(|kept| kept.1).for_each(|kept| kept.0.give(results));
    }

    #[inline]
    fn next(&mut self) -> Option<&mut Datum> {
        self.place += 1;
        self.data.get_mut(self.place - 1)
    }
}

impl Source for Reader<'_> {
    #[inline]
    fn scalar(&mut self) -> Option<Literal> {
        if let Datum::Scalar(scalar) = self.next()? { Some(*scalar) } else { None }
    }

    #[inline]
    fn skip<T: Reflect>(&mut self) {
        self.place += T::WIDTH;
    }

    fn elements<T: Reflect>(&mut self, _: Option<usize>) -> Option<Vec<T>> {
        if let Datum::Array(array) = self.next()? { T::take_elements(array) } else { None }
    }

    fn host<T: Clone + Send + Sync + 'static>(&mut self) -> Option<T> {
        if let Datum::Host(value) = std::mem::replace(self.next()?, false.into()) { value.into_inner() } else { None }
    }

    fn needs_lasting(&self) -> bool {
        self.needs_lasting
    }

    /// Lowering asks for this only for constants, so few distinct values are ever kept.
    fn lasting<'b, T: Reflect + ?Sized>(&mut self) -> Option<&'b T> {
        struct Lasting(TypeId, Vec<Datum>, *const ());
        // SAFETY: the pointer is only read, and reflected types may be shared between threads.
        unsafe impl Send for Lasting {}
        static VALUES: Mutex<Vec<Lasting>> = Mutex::new(Vec::new());
        let (id, data) = (typeid::of::<T>(), self.data.get(self.place..self.place + T::WIDTH)?.to_vec());
        let fresh = T::read_boxed(self)?;
        let mut values = VALUES.lock().unwrap_or_else(PoisonError::into_inner);
        let place = values.iter().position(|value| value.0 == id && value.1 == data).unwrap_or_else(|| {
            values.push(Lasting(id, data, Box::into_raw(Box::new(fresh)).cast()));
            values.len() - 1
        });
        // SAFETY: the entry holds a leaked box of this type, whose own references are lasting too.
        Some(unsafe { &*values[place].2.cast::<Box<T>>() })
    }

    fn borrow<'b, T: Reflect + ?Sized>(&mut self, is_mutable: bool) -> Option<&'b mut T> {
        if self.needs_lasting {
            return None;
        }
        let is_mutable = is_mutable && !self.is_shared;
        let outer = std::mem::replace(&mut self.is_shared, !is_mutable);
        let value = T::read_boxed(self);
        self.is_shared = outer;
        let value = Box::into_raw(value?);
        let owner: Box<dyn Kept + '_> = Box::new(Owner(value));
        // SAFETY: what the value refers to is kept by this reader too, and dropping it reads none of that.
        self.kept.push((unsafe { std::mem::transmute::<Box<dyn Kept + '_>, Box<dyn Kept>>(owner) }, is_mutable));
        // SAFETY: the reader keeps the box, and `set_short_borrows` promises that the reference ends first.
        Some(unsafe { &mut *value })
    }
}
