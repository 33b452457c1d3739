//! Slices of structs, tuples and enums as the IR's elements. They are shared where the layouts agree, and else copied.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::{LazyLock, PoisonError, RwLock};

use overdub_ir::{Array, HostValue, Literal, Scalar, Slice, SliceMut, Type};

use super::{Reflect, Sink, Source};

struct Layout {
    element: Type,
    leaves: Vec<(u64, Scalar)>,
}

fn layout<T: Reflect>() -> &'static Layout {
    static LAYOUTS: LazyLock<RwLock<HashMap<TypeId, &'static Layout>>> = LazyLock::new(RwLock::default);
    let id = typeid::of::<T>();
    if let Some(layout) = LAYOUTS.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
        return layout;
    }
    let element = T::ty().stored();
    let layout = Layout { leaves: element.leaves(), element };
    LAYOUTS.write().unwrap_or_else(PoisonError::into_inner).entry(id).or_insert_with(|| Box::leak(Box::new(layout)))
}

pub(super) fn as_slice<T: Reflect>(items: &[T]) -> Option<Slice<'_>> {
    // SAFETY: the type is made of scalars with no padding, so all of its bytes are initialised.
    let bytes =
        T::HAS_IR_LAYOUT.then(|| unsafe { std::slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)) });
    Slice::from_bytes(&layout::<T>().element, bytes?)
}

pub(super) fn as_slice_mut<T: Reflect>(items: &mut [T]) -> Option<SliceMut<'_>> {
    let (start, len) = (items.as_mut_ptr().cast(), size_of_val(items));
    // SAFETY: as in `as_slice`. A `SliceMut` only ever writes a valid scalar in each scalar's place.
    let bytes = T::HAS_IR_LAYOUT.then(|| unsafe { std::slice::from_raw_parts_mut(start, len) });
    SliceMut::from_bytes(&layout::<T>().element, bytes?)
}

/// Walks the scalars of one element after another.
struct Cursor<Bytes> {
    layout: &'static Layout,
    bytes: Bytes,
    element_start: usize,
    leaf: usize,
}

impl<Bytes> Cursor<Bytes> {
    fn new<T: Reflect>(bytes: Bytes) -> Self {
        Cursor { layout: layout::<T>(), bytes, element_start: 0, leaf: 0 }
    }

    fn advance(&mut self) -> (std::ops::Range<usize>, Scalar) {
        let (offset, scalar) = self.layout.leaves[self.leaf];
        let start = self.element_start + offset as usize;
        self.leaf += 1;
        if self.leaf == self.layout.leaves.len() {
            (self.element_start, self.leaf) = (self.element_start + self.layout.element.size() as usize, 0);
        }
        (start..start + scalar.bytes() as usize, scalar)
    }
}

/// Where a scalar of `len` bytes is in a word.
fn low_bytes(len: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "little") { 0..len } else { 8 - len..8 }
}

impl<'a> Sink<'a> for Cursor<Vec<u8>> {
    fn scalar(&mut self, scalar: Literal) {
        let (place, _) = self.advance();
        let word = scalar.bits().to_ne_bytes();
        self.bytes[place.clone()].copy_from_slice(&word[low_bytes(place.len())]);
    }

    fn host(&mut self, _: HostValue) {
        unreachable!("elements are made of scalars")
    }

    fn elements<T: Reflect>(&mut self, items: &'a [T]) {
        items.iter().for_each(|item| item.show(self));
    }

    fn blank_elements<T: Reflect>(&mut self, len: usize) {
        (0..len).for_each(|_| T::blank(self));
    }
}

impl Source for Cursor<&[u8]> {
    fn scalar(&mut self) -> Option<Literal> {
        let ((place, scalar), mut word) = (self.advance(), [0; 8]);
        word[low_bytes(place.len())].copy_from_slice(self.bytes.get(place)?);
        Some(Literal::from_bits(scalar, u64::from_ne_bytes(word)))
    }

    fn skip<T: Reflect>(&mut self) {
        for _ in 0..T::SCALARS.unwrap_or(0) {
            self.advance();
        }
    }

    fn elements<T: Reflect>(&mut self, len: Option<usize>) -> Option<Vec<T>> {
        (0..len?).map(|_| T::read(self)).collect()
    }
}

/// A copy of `items` in the IR's layout.
pub(super) fn pack<'a, T: Reflect + 'a>(items: impl IntoIterator<Item = &'a T, IntoIter: ExactSizeIterator>) -> Array {
    let (element, items) = (&layout::<T>().element, items.into_iter());
    if let Some(scalar) = element.as_scalar() {
        let literal = |item| T::as_slice(std::slice::from_ref(item))?.get(0);
        return Array::from_bits(scalar, items.map(|item| literal(item).expect("it is a scalar").bits()));
    }
    let mut cursor = Cursor::new::<T>(vec![0; items.len() * element.size() as usize]);
    items.for_each(|item| item.show(&mut cursor));
    Array::from_bytes(element, &cursor.bytes).expect("Rust's values are valid elements")
}

pub(super) fn unpack<T: Reflect>(slice: Slice<'_>) -> Option<Vec<T>> {
    Source::elements(&mut Cursor::new::<T>(slice.as_bytes()?), Some(slice.len()))
}
