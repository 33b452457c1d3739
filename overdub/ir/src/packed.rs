//! Elements as bytes in their C layout: slices and arrays of tuples, and constant data.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::{Array, Fault, Literal, Scalar, Slice, SliceMut, Type};

/// Valid elements of a plain type, held in `Bytes`. Make one with `from_bytes` of [`Slice`], [`SliceMut`] or [`Array`].
#[derive(Clone, Copy)]
pub struct Packed<Element, Bytes> {
    pub(crate) element: Element,
    pub(crate) bytes: Bytes,
}

/// Owned bytes, aligned for every scalar.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AlignedBytes {
    words: Vec<u64>,
    len: usize,
}

impl AlignedBytes {
    fn copy_of(bytes: &[u8]) -> AlignedBytes {
        let mut copy = AlignedBytes { words: vec![0; bytes.len().div_ceil(8)], len: bytes.len() };
        copy.get_mut().copy_from_slice(bytes);
        copy
    }

    pub(crate) fn get(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }

    pub(crate) fn get_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }

    pub(crate) fn resize(&mut self, len: u64) -> Result<(), Fault> {
        let len = usize::try_from(len).map_err(|_| Fault::OutOfMemory)?;
        let words = len.div_ceil(8);
        self.words.try_reserve(words.saturating_sub(self.words.len())).map_err(|_| Fault::OutOfMemory)?;
        self.words.resize(words, 0);
        self.len = len;
        Ok(())
    }
}

/// The bits of the scalar of type `ty` that `bytes` begins with.
#[inline]
pub(crate) fn read_bits(bytes: &[u8], ty: Scalar) -> u64 {
    match bytes[..ty.bytes() as usize] {
        [byte] => byte.into(),
        [a, b] => u16::from_ne_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
        ref word => bytemuck::pod_read_unaligned(word),
    }
}

/// Writes `value` at the start of `bytes`.
pub(crate) fn write(bytes: &mut [u8], value: Literal) {
    let (word, size) = (value.bits().to_ne_bytes(), value.ty().bytes() as usize);
    bytes[..size].copy_from_slice(if cfg!(target_endian = "little") { &word[..size] } else { &word[8 - size..] });
}

/// Whether `bytes` are a whole number of valid `element`s.
#[inline]
fn are_elements(element: &Type, bytes: &[u8]) -> bool {
    element.is_element()
        && (bytes.len() as u64).is_multiple_of(element.size())
        && (bytes.is_empty() || element.takes_any_bits() || are_valid(element, bytes))
}

fn are_valid(element: &Type, bytes: &[u8]) -> bool {
    element.leaves().into_iter().filter(|&(_, ty)| !Type::from(ty).takes_any_bits()).all(|(offset, ty)| {
        let each = bytes.chunks_exact(element.size() as usize).map(|item| read_bits(&item[offset as usize..], ty));
        each.into_iter().all(|bits| Literal::from_bits(ty, bits).bits() == bits)
    })
}

#[inline]
fn are_tuples_in_place(element: &Type, bytes: &[u8]) -> bool {
    let is_aligned = bytes.is_empty() || (bytes.as_ptr().addr() as u64).is_multiple_of(element.align());
    matches!(element, Type::Tuple(_)) && is_aligned && are_elements(element, bytes)
}

impl<'a> Slice<'a> {
    /// The tuples in `bytes`, which have C's layout. `None` if `element` is no tuple of scalars, or if the bytes are
    /// misaligned, end within an element or hold an invalid `bool` or `char`.
    #[inline]
    pub fn from_bytes(element: &'a Type, bytes: &'a [u8]) -> Option<Slice<'a>> {
        are_tuples_in_place(element, bytes).then_some(Slice::Tuples(Packed { element, bytes }))
    }

    /// The elements in C's layout, if they are tuples.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        if let Slice::Tuples(tuples) = self { Some(tuples.bytes) } else { None }
    }

    /// The scalar of type `ty` that is `offset` bytes in.
    pub(crate) fn read(self, offset: usize, ty: Scalar) -> Literal {
        match self.as_bytes() {
            Some(bytes) => Literal::from_bits(ty, read_bits(&bytes[offset..], ty)),
            None => self.get(offset / ty.bytes() as usize).expect("the offset is within the slice"),
        }
    }

    /// Every scalar of every element in order, with its offset in bytes.
    pub(crate) fn leaves(self) -> impl Iterator<Item = (usize, Literal)> {
        let (leaves, size) = (self.element().leaves(), self.element().size() as usize);
        (0..self.len() * leaves.len()).map(move |place| {
            let (offset, ty) = leaves[place % leaves.len()];
            let offset = place / leaves.len() * size + offset as usize;
            (offset, self.read(offset, ty))
        })
    }

    /// A copy as bytes, with zeros for padding.
    pub(crate) fn packed(self) -> AlignedBytes {
        let len = self.len() * self.element().size() as usize;
        let mut bytes = AlignedBytes { words: vec![0; len.div_ceil(8)], len };
        self.leaves().for_each(|(offset, value)| write(&mut bytes.get_mut()[offset..], value));
        bytes
    }
}

impl<'a> SliceMut<'a> {
    /// [`Slice::from_bytes`], for writing. Padding is never written.
    #[inline]
    pub fn from_bytes(element: &'a Type, bytes: &'a mut [u8]) -> Option<SliceMut<'a>> {
        are_tuples_in_place(element, bytes).then_some(SliceMut::Tuples(Packed { element, bytes }))
    }
}

impl Array {
    /// A copy of the scalars or tuples in `bytes`, which have C's layout. `None` if `element` is not made of scalars,
    /// or if the bytes end within an element or hold an invalid `bool` or `char`.
    pub fn from_bytes(element: &Type, bytes: &[u8]) -> Option<Array> {
        are_elements(element, bytes).then(|| match *element {
            Type::Scalar(ty) => Array::of_scalars(ty, bytes),
            _ => Array::Tuples(Packed { element: element.clone(), bytes: AlignedBytes::copy_of(bytes) }),
        })
    }
}

impl Packed<Type, AlignedBytes> {
    pub(crate) fn borrowed(&self) -> Packed<&Type, &[u8]> {
        Packed { element: &self.element, bytes: self.bytes.get() }
    }
}

/// By the bits of each scalar. Padding doesn't count.
impl PartialEq for Packed<&Type, &[u8]> {
    fn eq(&self, other: &Self) -> bool {
        self.element == other.element && Slice::Tuples(*self).leaves().eq(Slice::Tuples(*other).leaves())
    }
}

impl PartialEq for Packed<Type, AlignedBytes> {
    fn eq(&self, other: &Self) -> bool {
        self.borrowed() == other.borrowed()
    }
}

impl fmt::Debug for Packed<&Type, &[u8]> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(Slice::Tuples(*self).leaves().map(|(_, value)| value)).finish()
    }
}

impl fmt::Debug for Packed<&Type, &mut [u8]> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Packed { element: self.element, bytes: &*self.bytes }.fmt(f)
    }
}

impl fmt::Debug for Packed<Type, AlignedBytes> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.borrowed().fmt(f)
    }
}

/// The read-only elements of an [`Op::Data`](crate::Op::Data). Two are equal when they have the same type and bits.
#[derive(Clone, PartialEq, Eq)]
pub struct Data(Arc<Contents>);

#[derive(PartialEq, Eq)]
struct Contents {
    hash: u64,
    element: Type,
    bytes: AlignedBytes,
}

impl Data {
    pub(crate) fn new(element: Type, bytes: AlignedBytes) -> Data {
        let mut hasher = DefaultHasher::new();
        bytes.get().hash(&mut hasher);
        Data(Arc::new(Contents { hash: hasher.finish(), element, bytes }))
    }

    /// The element type.
    pub fn element(&self) -> &Type {
        &self.0.element
    }

    /// The count of elements.
    pub fn len(&self) -> usize {
        self.as_bytes().len() / self.element().size() as usize
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements in C's layout. They are aligned, and stay in place for as long as any clone lives.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.bytes.get()
    }

    /// Every scalar of every element, in order.
    pub fn scalars(&self) -> impl Iterator<Item = Literal> {
        Slice::Tuples(Packed { element: self.element(), bytes: self.as_bytes() }).leaves().map(|(_, value)| value)
    }

    /// Every scalar of the element at `index`, if there is one.
    pub fn scalars_at(&self, index: usize) -> Option<impl Iterator<Item = Literal>> {
        let bytes = self.as_bytes().chunks_exact(self.element().size() as usize).nth(index)?;
        Some(Slice::Tuples(Packed { element: self.element(), bytes }).leaves().map(|(_, value)| value))
    }
}

impl From<Array> for Data {
    fn from(array: Array) -> Data {
        Data::new(array.as_slice().element().clone(), array.as_slice().packed())
    }
}

impl Hash for Data {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash.hash(state);
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}]", self.element(), self.len())
    }
}
