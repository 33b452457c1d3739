//! Arrays that own their elements.

use std::fmt;
use std::ops::{self, Deref, DerefMut, Index, IndexMut};

use overdub_ir::{Error, ErrorKind, Fault, Primitive, Result};
use smallvec::SmallVec;

pub(crate) type Shape = SmallVec<[usize; 4]>;

/// An array of any rank, with its elements in row-major order. It dereferences to the slice of them.
///
/// ```
/// use overdub::Array;
///
/// let mut grid = Array::from_vec([2, 3], vec![1, 2, 3, 4, 5, 6])?;
/// grid[[1, 0]] = 40;
/// assert_eq!(grid.to_string(), "[[1, 2, 3], [40, 5, 6]]");
/// # Ok::<(), overdub::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Array<T> {
    /// As many as the shape says. Compiled code relies on that.
    elements: Vec<T>,
    shape: Shape,
}

/// An empty `Vec` with room for an array of this shape, and the count of its elements.
#[inline(always)]
pub(crate) fn room_for<T>(shape: &[usize]) -> Result<(Vec<T>, usize)> {
    let mut elements = Vec::new();
    reserve(&mut elements, shape).map(|count| (elements, count))
}

#[inline(always)]
fn reserve<T>(elements: &mut Vec<T>, shape: &[usize]) -> Result<usize> {
    #[cold]
    fn too_large(shape: &[usize]) -> Error {
        Error::from(Fault::OutOfMemory).with_help(format!("an array of shape {shape:?} is too large"))
    }
    let count = element_count(shape).filter(|&count| elements.try_reserve_exact(count).is_ok());
    super::pages::advise(elements);
    count.ok_or_else(|| too_large(shape))
}

#[inline]
pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    let product = shape.iter().try_fold(1_usize, |count, &len| count.checked_mul(len));
    product.or_else(|| shape.contains(&0).then_some(0))
}

impl<T: Primitive> Array<T> {
    /// The array of this shape with these elements, in row-major order.
    ///
    /// # Errors
    /// The shape has another count of elements.
    #[track_caller]
    pub fn from_vec(shape: impl AsRef<[usize]>, elements: Vec<T>) -> Result<Self> {
        let shape = shape.as_ref();
        if element_count(shape) != Some(elements.len()) {
            let message = format!("{} elements don't make an array of shape {shape:?}", elements.len());
            return Err(Error::new(ErrorKind::Mismatch, message)
                .at(&overdub_ir::Location::from(std::panic::Location::caller())));
        }
        Ok(Array { elements, shape: Shape::from_slice(shape) })
    }

    /// An array of zeros.
    ///
    /// # Errors
    /// It is too large to allocate.
    pub fn zeros(shape: impl AsRef<[usize]>) -> Result<Self> {
        let (mut elements, count) = room_for(shape.as_ref())?;
        elements.resize(count, T::default());
        Ok(Array { elements, shape: Shape::from_slice(shape.as_ref()) })
    }

    /// The array whose element at each index is `element(index)`.
    ///
    /// # Errors
    /// It is too large to allocate.
    pub fn from_fn<const RANK: usize>(
        shape: [usize; RANK],
        mut element: impl FnMut([usize; RANK]) -> T,
    ) -> Result<Self> {
        let ((mut elements, count), mut index) = (room_for(&shape)?, [0; RANK]);
        for _ in 0..count {
            elements.push(element(index));
            for axis in (0..RANK).rev() {
                index[axis] += 1;
                if index[axis] < shape[axis] {
                    break;
                }
                index[axis] = 0;
            }
        }
        Ok(Array { elements, shape: Shape::from_slice(&shape) })
    }
}

impl<T> Array<T> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, in row-major order.
    pub fn into_vec(self) -> Vec<T> {
        self.elements
    }

    /// The array, if the shape has just that many elements.
    pub(crate) fn if_consistent(shape: &[usize], elements: Vec<T>) -> Option<Self> {
        (element_count(shape) == Some(elements.len())).then(|| Array { elements, shape: Shape::from_slice(shape) })
    }

    pub(crate) fn elements_mut_and_shape(&mut self) -> (&mut [T], &[usize]) {
        (&mut self.elements, &self.shape)
    }

    #[track_caller]
    fn place(&self, index: &[usize]) -> usize {
        let rank = self.shape.len();
        assert!(index.len() == rank, "the count of indices is not the rank of the array");
        // In a closure, a panic would not have the caller's line.
        let mut place = 0_usize;
        for (&index, &len) in index.iter().zip(&self.shape) {
            assert!(index < len, "index out of bounds: the len is {len} but the index is {index}");
            place = place.wrapping_mul(len).wrapping_add(index);
        }
        place
    }
}

impl<T: Primitive> From<Vec<T>> for Array<T> {
    fn from(elements: Vec<T>) -> Self {
        Array { shape: Shape::from_slice(&[elements.len()]), elements }
    }
}

impl<T: Primitive, const LEN: usize> From<[T; LEN]> for Array<T> {
    fn from(elements: [T; LEN]) -> Self {
        Vec::from(elements).into()
    }
}

impl<T: Primitive> From<&[T]> for Array<T> {
    fn from(elements: &[T]) -> Self {
        elements.to_vec().into()
    }
}

impl<T: Primitive> FromIterator<T> for Array<T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}

impl<T> From<Array<T>> for Vec<T> {
    fn from(array: Array<T>) -> Self {
        array.elements
    }
}

impl<T> AsRef<[T]> for Array<T> {
    fn as_ref(&self) -> &[T] {
        &self.elements
    }
}

impl<T> IntoIterator for Array<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.elements.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Array<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.elements.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut Array<T> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.elements.iter_mut()
    }
}

impl<T: Primitive, const ROWS: usize, const COLUMNS: usize> From<[[T; COLUMNS]; ROWS]> for Array<T> {
    fn from(rows: [[T; COLUMNS]; ROWS]) -> Self {
        Array { elements: rows.as_flattened().to_vec(), shape: Shape::from_slice(&[ROWS, COLUMNS]) }
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}

impl<T> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.elements
    }
}

impl<T, const RANK: usize> Index<[usize; RANK]> for Array<T> {
    type Output = T;

    fn index(&self, index: [usize; RANK]) -> &T {
        &self.elements[self.place(&index)]
    }
}

impl<T, const RANK: usize> IndexMut<[usize; RANK]> for Array<T> {
    fn index_mut(&mut self, index: [usize; RANK]) -> &mut T {
        let place = self.place(&index);
        &mut self.elements[place]
    }
}

/// The element at a place in row-major order.
impl<T> Index<usize> for Array<T> {
    type Output = T;

    fn index(&self, place: usize) -> &T {
        &self.elements[place]
    }
}

impl<T> IndexMut<usize> for Array<T> {
    fn index_mut(&mut self, place: usize) -> &mut T {
        &mut self.elements[place]
    }
}

macro_rules! ranges {
    ($($range:ty),*) => {$(
        /// The elements at these places in row-major order.
        impl<T> Index<$range> for Array<T> {
            type Output = [T];

            fn index(&self, places: $range) -> &[T] {
                &self.elements[places]
            }
        }

        impl<T> IndexMut<$range> for Array<T> {
            fn index_mut(&mut self, places: $range) -> &mut [T] {
                &mut self.elements[places]
            }
        }
    )*};
}

ranges!(ops::Range<usize>, ops::RangeInclusive<usize>, ops::RangeFrom<usize>);
ranges!(ops::RangeTo<usize>, ops::RangeToInclusive<usize>, ops::RangeFull);

/// Equal to an array of rank 1.
impl<T: PartialEq, const LEN: usize> PartialEq<[T; LEN]> for Array<T> {
    fn eq(&self, other: &[T; LEN]) -> bool {
        self.shape.len() == 1 && self.elements == other
    }
}

/// Equal to an array of rank 1.
impl<T: PartialEq> PartialEq<Vec<T>> for Array<T> {
    fn eq(&self, other: &Vec<T>) -> bool {
        self.shape.len() == 1 && self.elements == *other
    }
}

/// Writes `elements` as nested lists.
fn nested<T>(
    f: &mut fmt::Formatter<'_>,
    shape: &[usize],
    elements: &[T],
    show: fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    let Some((&len, inner)) = shape.split_first() else { return show(&elements[0], f) };
    f.write_str("[")?;
    for index in 0..len {
        f.write_str(if index == 0 { "" } else { ", " })?;
        let step = elements.len() / len;
        nested(f, inner, &elements[index * step..][..step], show)?;
    }
    f.write_str("]")
}

/// Nested lists, such as `[[1, 2], [3, 4]]`.
impl<T: fmt::Display> fmt::Display for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        nested(f, &self.shape, &self.elements, T::fmt)
    }
}

impl<T: fmt::Debug> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array{:?} ", self.shape)?;
        if self.elements.is_empty() { f.write_str("[]") } else { nested(f, &self.shape, &self.elements, T::fmt) }
    }
}

#[cfg(feature = "jit")]
impl<T> Array<T> {
    /// An array that must not be used before [`assume_filled`](Self::assume_filled).
    #[inline]
    pub(super) fn unfilled() -> Self {
        Array { elements: Vec::new(), shape: Shape::new() }
    }

    /// Gives an unfilled array its shape. Returns the address for its elements.
    #[inline]
    pub(super) fn make_room(&mut self, shape: &Shape) -> Result<*mut T> {
        reserve(&mut self.elements, shape)?;
        shape.iter().for_each(|&len| self.shape.push(len));
        Ok(self.elements.as_mut_ptr())
    }

    /// # Safety
    /// Every element of this unfilled array has been written.
    #[inline]
    pub(super) unsafe fn assume_filled(&mut self) {
        // SAFETY: there is room for this many, and the caller has written them.
        unsafe { self.elements.set_len(element_count(&self.shape).unwrap_or(0)) }
    }

    pub(super) fn shape_address(&self) -> usize {
        (&raw const self.shape).expose_provenance()
    }
}
