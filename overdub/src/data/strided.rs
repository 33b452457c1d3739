//! [`Reflect`] for ndarray's arrays of fixed rank. Each is a run of elements and a [`Layout`].
//!
//! The gaps between a view's elements may be another view's, and a pass can index anywhere in a run. So only elements
//! that fill their memory are used in place, and others are copied.

use ndarray::{Array, ArrayRef, ArrayView, ArrayViewMut, Axis, Dim, Dimension};

use super::arguments::Arguments;
use super::records::pack;
use super::ty::{Shape, Ty};
use super::{Concrete, Reflect, Sink, Source};
use crate::Arg;

/// The place of the first element in the run, and the length and stride of each axis.
type Layout<const RANK: usize> = (usize, [usize; RANK], [isize; RANK]);

/// The layout of an array of this `shape`, whose run is the memory of `distinct` or else a row-major copy of it.
fn layout<T, D: Dimension, const RANK: usize>(
    shape: &[usize],
    distinct: &ArrayRef<T, D>,
    is_in_place: bool,
) -> Layout<RANK> {
    let (mut first, mut strides, mut inner_count) = (0, [0; RANK], 1);
    for (axis, &len) in distinct.shape().iter().enumerate().rev() {
        strides[axis] = match len {
            // No index uses this stride, and 1 is the one that has vector code.
            _ if shape[axis] <= 1 || distinct.is_empty() => 1,
            1 => 0,
            _ if is_in_place => distinct.strides()[axis],
            _ => inner_count,
        };
        if strides[axis] < 0 {
            first += strides[axis].unsigned_abs() * (len - 1);
        }
        inner_count *= len as isize;
    }
    (first, std::array::from_fn(|axis| shape[axis]), strides)
}

fn show_layout<'a, const RANK: usize>((first, shape, strides): Layout<RANK>, sink: &mut impl Sink<'a>) {
    [first].into_iter().chain(shape).for_each(|count| sink.scalar(count.into()));
    strides.into_iter().for_each(|stride| sink.scalar(stride.into()));
}

fn show<'a, T: Reflect, D: Dimension, const RANK: usize>(array: &'a ArrayRef<T, D>, sink: &mut impl Sink<'a>) {
    // An axis of stride zero repeats its elements.
    let mut distinct = array.view();
    for axis in (0..RANK).filter(|&axis| array.strides()[axis] == 0 && array.shape()[axis] > 1) {
        distinct.collapse_axis(Axis(axis), 0);
    }
    let run = distinct.to_slice_memory_order();
    match run {
        Some(run) => sink.elements(run),
        None => sink.copied_elements(|| pack(distinct.iter())),
    }
    show_layout(layout::<T, D, RANK>(array.shape(), &distinct, run.is_some()), sink);
}

fn lend<'a, T: Reflect, D: Dimension, const RANK: usize>(array: &'a mut ArrayRef<T, D>, arguments: &mut Arguments<'a>) {
    let is_in_place = array.as_slice_memory_order().is_some();
    let layout = layout::<T, D, RANK>(array.shape(), array, is_in_place);
    if is_in_place {
        arguments.elements_mut(array.as_slice_memory_order_mut().expect("it was just seen"));
    } else {
        arguments.copy_in_and_out(pack(array.iter()), array.iter_mut());
    }
    show_layout(layout, arguments);
}

/// What the kinds of array share, given the name of the kind and the type that its run of elements is held as.
macro_rules! strided {
    ($name:literal, $run:ty) => {
        const WIDTH: usize = 1 + Layout::<RANK>::WIDTH;
        const SCALARS: Option<usize> = None;

        fn ty() -> Ty {
            let shape = const { &Shape { name: $name, module: "ndarray", derives: &[], ..*Shape::ARRAY } };
            Ty::record::<Self>(shape, false, || vec![vec![<$run>::ty(), Layout::<RANK>::ty()]])
        }

        fn blank<'a>(sink: &mut impl Sink<'a>) {
            <($run, Layout<RANK>)>::blank(sink);
        }

        /// Lowering refuses whatever would need one.
        fn read_boxed(_: &mut impl Source) -> Option<Box<Self>> {
            None
        }
    };
}

macro_rules! writable {
    () => {
        fn lend<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
            lend::<T, _, RANK>(self, arguments);
        }
    };
}

// SAFETY: the layout flag is off.
unsafe impl<T: Reflect, const RANK: usize> Reflect for ArrayRef<T, Dim<[usize; RANK]>>
where
    Dim<[usize; RANK]>: Dimension,
{
    strided!("ArrayRef", Vec<T>);
    writable!();

    fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
        show::<T, _, RANK>(self, sink);
    }
}

// SAFETY: the layout flag is off.
unsafe impl<T: Reflect, const RANK: usize> Reflect for Array<T, Dim<[usize; RANK]>>
where
    Dim<[usize; RANK]>: Dimension,
{
    strided!("Array", Vec<T>);
    writable!();

    fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
        show::<T, _, RANK>(self, sink);
    }

    fn read(_: &mut impl Source) -> Option<Self> {
        None
    }
}

// SAFETY: the layout flag is off.
unsafe impl<T: Reflect, const RANK: usize> Reflect for ArrayView<'_, T, Dim<[usize; RANK]>>
where
    Dim<[usize; RANK]>: Dimension,
{
    strided!("ArrayView", &[T]);

    fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.borrowed(|sink| show::<T, _, RANK>(self, sink));
    }

    fn read(_: &mut impl Source) -> Option<Self> {
        None
    }
}

// SAFETY: the layout flag is off.
unsafe impl<T: Reflect, const RANK: usize> Reflect for ArrayViewMut<'_, T, Dim<[usize; RANK]>>
where
    Dim<[usize; RANK]>: Dimension,
{
    strided!("ArrayViewMut", &mut [T]);
    writable!();

    fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.borrowed(|sink| show::<T, _, RANK>(self, sink));
    }

    fn pass<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        self.lend(arguments);
    }

    fn read(_: &mut impl Source) -> Option<Self> {
        None
    }
}

impl<T, D> Concrete for ArrayRef<T, D> {}
impl<T, D> Concrete for Array<T, D> {}
impl<T, D> Concrete for ArrayView<'_, T, D> {}
impl<T, D> Concrete for ArrayViewMut<'_, T, D> {}

impl<T: Reflect + 'static, const RANK: usize> Arg for Array<T, Dim<[usize; RANK]>>
where
    Dim<[usize; RANK]>: Dimension,
{
    type At<'a> = Self;
}

impl<T: Reflect + 'static, const RANK: usize> Arg for ArrayView<'static, T, Dim<[usize; RANK]>>
where
    Dim<[usize; RANK]>: Dimension,
{
    type At<'a> = ArrayView<'a, T, Dim<[usize; RANK]>>;
}

impl<T: Reflect + 'static, const RANK: usize> Arg for ArrayViewMut<'static, T, Dim<[usize; RANK]>>
where
    Dim<[usize; RANK]>: Dimension,
{
    type At<'a> = ArrayViewMut<'a, T, Dim<[usize; RANK]>>;
}

overdub_macros::reflect_foreign! {
    "ndarray::dimension"
    #[derive(Clone, PartialEq, PartialOrd, Ord)] struct Axis(pub usize);
}
