//! The arguments of a typed call.

use overdub_ir::{Argument, Array, Datum, Error, ErrorKind, HostValue, Literal, Result, Slice};
use smallvec::SmallVec;

use super::records::pack;
use super::{Reflect, Sink};

/// Writes elements back to where they were copied from, if they are valid.
type WriteBack<'a> = Box<dyn FnOnce(Slice<'_>) -> Option<()> + 'a>;

enum Role<'a> {
    Shared,
    Mutable(WriteBack<'a>),
    Buffer(WriteBack<'a>),
}

/// An argument that compiled code can't use in place.
struct Copied<'a> {
    place: usize,
    array: Array,
    role: Role<'a>,
}

#[derive(Default)]
pub struct Arguments<'a> {
    list: SmallVec<[Argument<'a>; 6]>,
    copies: Vec<Copied<'a>>,
    is_borrowed: bool,
}

pub(crate) fn invalid_value() -> Error {
    Error::new(ErrorKind::Mismatch, "compiled code made a value that its Rust type doesn't have")
        .with_help("a pass may have changed the tag of an enum or the length or shape of an array")
}

impl<'a> Arguments<'a> {
    #[cfg(feature = "cuda")]
    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    fn copy(&mut self, array: Array, role: Role<'a>) {
        self.copies.push(Copied { place: self.list.len(), array, role });
        self.list.push(false.into());
    }

    pub(super) fn elements_mut<T: Reflect>(&mut self, items: &'a mut [T]) {
        if T::HAS_IR_LAYOUT {
            return self.list.extend(T::as_slice_mut(items).map(Argument::SliceMut));
        }
        self.copy_in_and_out(pack(&*items), items.iter_mut());
    }

    /// Passes `array`, which is a copy of `items`, and writes it back to them.
    pub(super) fn copy_in_and_out<T: Reflect + 'a>(
        &mut self,
        array: Array,
        items: impl Iterator<Item = &'a mut T> + 'a,
    ) {
        let write_back = |slice: Slice<'_>| {
            items.zip(T::from_slice(slice)?).for_each(|(item, new)| *item = new);
            Some(())
        };
        self.copy(array, Role::Mutable(Box::new(write_back)));
    }

    pub(super) fn buffer<T: Reflect>(&mut self, items: &'a mut Vec<T>) {
        self.copy(pack(&*items), Role::Buffer(Box::new(|slice| T::from_slice(slice).map(|new| *items = new))));
    }

    /// Runs `call` on the arguments. What was copied is written back, also after a failure.
    #[inline]
    pub(crate) fn call<R>(&mut self, call: impl FnOnce(&mut [Argument<'_>]) -> Result<R>) -> Result<R> {
        if self.copies.is_empty() { call(&mut self.list) } else { self.call_with_copies(call) }
    }

    #[inline(never)]
    fn call_with_copies<R>(&mut self, call: impl FnOnce(&mut [Argument<'_>]) -> Result<R>) -> Result<R> {
        let mut list: Vec<_> = self.list.iter_mut().map(Argument::reborrow).collect();
        for Copied { place, array, role } in &mut self.copies {
            list[*place] = match role {
                Role::Shared => Argument::Slice(array.as_slice()),
                Role::Mutable(_) => Argument::SliceMut(array.as_slice_mut()),
                Role::Buffer(_) => Argument::Buffer(array),
            };
        }
        // A host call's panic goes on after the writes that came before it.
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call(&mut list)));
        let mut all_are_valid = true;
        for Copied { array, role, .. } in self.copies.drain(..) {
            if let Role::Mutable(write_back) | Role::Buffer(write_back) = role {
                all_are_valid &= write_back(array.as_slice()).is_some();
            }
        }
        let result = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        if all_are_valid { Ok(result) } else { Err(invalid_value()) }
    }
}

impl<'a> Sink<'a> for Arguments<'a> {
    #[inline]
    fn scalar(&mut self, scalar: Literal) {
        self.list.push(Argument::Value(Datum::Scalar(scalar)));
    }

    fn host(&mut self, value: HostValue) {
        self.list.push(Argument::Value(Datum::Host(value)));
    }

    #[inline]
    fn elements<T: Reflect>(&mut self, items: &'a [T]) {
        match self.is_borrowed && T::HAS_IR_LAYOUT {
            true => self.list.extend(T::as_slice(items).map(Argument::Slice)),
            false => self.copied_elements(|| pack(items)),
        }
    }

    fn blank_elements<T: Reflect>(&mut self, _: usize) {
        self.copied_elements(|| pack::<T>([]));
    }

    fn copied_elements(&mut self, copy: impl FnOnce() -> Array) {
        match self.is_borrowed {
            true => self.copy(copy(), Role::Shared),
            false => self.list.push(Argument::Value(Datum::Array(copy()))),
        }
    }

    #[inline]
    fn borrowed(&mut self, show: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.is_borrowed, true);
        show(self);
        self.is_borrowed = outer;
    }
}
