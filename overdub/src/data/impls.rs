//! [`Reflect`] for the types of std and of `num-complex`.

use std::any::{Any, type_name};
use std::array::TryFromSliceError;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::mem::offset_of;
use std::num::{FpCategory, ParseFloatError, ParseIntError, TryFromIntError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

#[cfg(feature = "num")]
use num_complex::Complex;
use overdub_ir::{Access, Array, HostValue, Primitive, Slice, SliceMut};

use super::arguments::Arguments;
use super::ty::{HostTy, SHORT_ARRAY, Shape, Ty, Variant, run_of};
use super::{Concrete, Referent, Reflect, Sink, Source, fill_in_order, lend_whole, total};
use crate::signature::{with_arities, with_primitives};

macro_rules! boxed {
    () => {
        fn read_boxed(source: &mut impl Source) -> Option<Box<Self>> {
            Self::read(source).map(Box::new)
        }
    };
}

macro_rules! markers {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        impl<$($generics)*> Referent for $ty {}
        impl<$($generics)*> Concrete for $ty {}
    )*};
}

markers! { [T] Vec<T>; [T, const N: usize] [T; N]; [] String; }
impl<T> Concrete for [T] {}
impl Concrete for str {}
impl<T: Concrete + ?Sized> Concrete for &T {}
impl<T: Concrete + ?Sized> Concrete for &mut T {}

macro_rules! scalars {
    ($($scalar:ty)*) => {$(
        markers! { [] $scalar; }

        // SAFETY: a scalar is laid out as itself.
        unsafe impl Reflect for $scalar {
            const WIDTH: usize = 1;
            const SCALARS: Option<usize> = Some(1);
            const HAS_IR_LAYOUT: bool = true;

            fn ty() -> Ty {
                Ty::Scalar(Self::TYPE, stringify!($scalar).ends_with("size"))
            }

            #[inline]
            fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
                sink.scalar((*self).into());
            }

            #[inline]
            fn blank<'a>(sink: &mut impl Sink<'a>) {
                sink.scalar(Self::default().into());
            }

            fn lend<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
                lend_whole(self, arguments);
            }

            #[inline]
            fn read(source: &mut impl Source) -> Option<Self> {
                source.scalar()?.get()
            }

            boxed!();

            #[inline]
            fn as_slice(items: &[Self]) -> Option<Slice<'_>> {
                Some(Primitive::slice(items))
            }

            #[inline]
            fn as_slice_mut(items: &mut [Self]) -> Option<SliceMut<'_>> {
                Some(Primitive::slice_mut(items))
            }

            fn take_elements(array: &mut Array) -> Option<Vec<Self>> {
                let floats: &mut dyn Any = match array {
                    Array::F32(items) => items,
                    Array::F64(items) => items,
                    _ => return Reflect::from_slice(array.as_slice()),
                };
                floats.downcast_mut().map(std::mem::take)
            }

            fn from_slice(slice: Slice<'_>) -> Option<Vec<Self>> {
                // A `usize` comes back as the integer of its width.
                let one_by_one = || (0..slice.len()).map(|index| slice.get(index)?.get()).collect();
                Primitive::from_slice(slice).map(<[Self]>::to_vec).or_else(one_by_one)
            }
        }
    )*};
}

with_primitives!(scalars);

macro_rules! tuples {
    ($($name:ident $ty:ident $spare:ident)*) => { tuples!(@number [] [$($name $ty)*] 0 1 2 3 4 5 6 7 8 9 10 11); };
    (@number [$($done:tt)*] [$name:ident $ty:ident $($rest:ident)*] $place:tt $($places:tt)*) => {
        tuples!(@number [$($done)* $place $ty] [$($rest)*] $($places)*);
    };
    (@number [$($place:tt $ty:ident)*] [] $($places:tt)*) => {
        markers! { [$($ty),*] ($($ty,)*); }

        // SAFETY: the layout flag is computed from the real offsets.
        #[allow(unused_variables, reason = "the empty tuple has no fields")]
        unsafe impl<$($ty: Reflect),*> Reflect for ($($ty,)*) {
            const WIDTH: usize = 0 $(+ $ty::WIDTH)*;
            const SCALARS: Option<usize> = total(&[$($ty::SCALARS),*]);
            const HAS_IR_LAYOUT: bool =
                fill_in_order(&[$(($ty::HAS_IR_LAYOUT, offset_of!(Self, $place), size_of::<$ty>())),*],
                    size_of::<Self>());

            fn ty() -> Ty {
                Ty::tuple(vec![$($ty::ty()),*])
            }

            #[inline]
            fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
                $(self.$place.show(sink);)*
            }

            fn blank<'a>(sink: &mut impl Sink<'a>) {
                $($ty::blank(sink);)*
            }

            fn pass<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
                $(self.$place.pass(arguments);)*
            }

            fn lend<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
                if let Some(tuple) = lend_whole(self, arguments) {
                    $(tuple.$place.lend(arguments);)*
                }
            }

            #[inline]
            fn read(source: &mut impl Source) -> Option<Self> {
                Some(($($ty::read(source)?,)*))
            }

            boxed!();
        }
    };
}

with_arities!(tuples);

const fn is_long<T: Reflect>(len: usize) -> bool {
    matches!(T::SCALARS, Some(count) if count.saturating_mul(len) > SHORT_ARRAY)
}

// SAFETY: an array adds no padding to its elements.
unsafe impl<T: Reflect, const N: usize> Reflect for [T; N] {
    const WIDTH: usize = if is_long::<T>(N) { 1 } else { N.saturating_mul(T::WIDTH) };
    const SCALARS: Option<usize> = if let Some(count) = T::SCALARS { Some(count.saturating_mul(N)) } else { None };
    const HAS_IR_LAYOUT: bool = T::HAS_IR_LAYOUT && N > 0;

    fn ty() -> Ty {
        if is_long::<T>(N) || N > SHORT_ARRAY {
            return run_of::<T>(type_name::<Self>(), |element| Ty::Array(element, N));
        }
        Ty::Array(T::ty().into(), N)
    }

    fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
        if is_long::<T>(N) { sink.elements(self) } else { self.iter().for_each(|item| item.show(sink)) }
    }

    fn blank<'a>(sink: &mut impl Sink<'a>) {
        if is_long::<T>(N) { sink.blank_elements::<T>(N) } else { (0..N).for_each(|_| T::blank(sink)) }
    }

    fn lend<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        if Self::SCALARS != Some(0) {
            arguments.elements_mut(self);
        }
    }

    fn read(source: &mut impl Source) -> Option<Self> {
        let items = if is_long::<T>(N) { source.elements(Some(N)) } else { (0..N).map(|_| T::read(source)).collect() };
        items?.try_into().ok()
    }

    boxed!();
}

// SAFETY: the layout flag is off.
unsafe impl<T: Reflect> Reflect for [T] {
    const WIDTH: usize = 1;
    const SCALARS: Option<usize> = None;

    fn ty() -> Ty {
        run_of::<T>(type_name::<Self>(), Ty::Slice)
    }

    #[inline]
    fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.elements(self);
    }

    fn blank<'a>(sink: &mut impl Sink<'a>) {
        sink.blank_elements::<T>(0);
    }

    #[inline]
    fn lend<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        arguments.elements_mut(self);
    }

    #[inline]
    fn in_place(&mut self) -> Option<SliceMut<'_>> {
        if T::HAS_IR_LAYOUT { T::as_slice_mut(self) } else { None }
    }

    fn read_boxed(source: &mut impl Source) -> Option<Box<Self>> {
        source.elements(None).map(Vec::into_boxed_slice)
    }
}

// SAFETY: the layout flag is off.
unsafe impl<T: Reflect> Reflect for Vec<T> {
    const WIDTH: usize = 1;
    const SCALARS: Option<usize> = None;

    fn ty() -> Ty {
        run_of::<T>(type_name::<Self>(), Ty::Vec)
    }

    fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.elements(self);
    }

    fn blank<'a>(sink: &mut impl Sink<'a>) {
        sink.blank_elements::<T>(0);
    }

    fn lend<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        arguments.buffer(self);
    }

    fn read(source: &mut impl Source) -> Option<Self> {
        source.elements(None)
    }

    boxed!();
}

macro_rules! reference {
    ($access:ident) => {
        const WIDTH: usize = T::WIDTH;
        const SCALARS: Option<usize> = None;

        fn ty() -> Ty {
            Ty::Ref(Access::$access, T::ty().into())
        }

        #[inline]
        fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
            sink.borrowed(|sink| T::show(self, sink));
        }

        fn blank<'a>(sink: &mut impl Sink<'a>) {
            sink.borrowed(T::blank);
        }

        boxed!();
    };
}

// SAFETY: the layout flag is off.
unsafe impl<T: Reflect + ?Sized> Reflect for &T {
    reference!(Shared);

    fn read(source: &mut impl Source) -> Option<Self> {
        if source.needs_lasting() { T::borrow_lasting(source) } else { source.borrow(false).map(|value| &*value) }
    }
}

// SAFETY: the layout flag is off.
unsafe impl<T: Reflect + ?Sized> Reflect for &mut T {
    reference!(Mutable);

    #[inline]
    fn pass<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        T::lend(self, arguments);
    }

    fn read(source: &mut impl Source) -> Option<Self> {
        source.borrow(true)
    }
}

macro_rules! text {
    () => {
        const WIDTH: usize = 1;
        const SCALARS: Option<usize> = None;

        fn ty() -> Ty {
            Ty::Host(HostTy::TEXT)
        }

        fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
            sink.host(HostValue::new(self.to_owned()));
        }

        fn blank<'a>(sink: &mut impl Sink<'a>) {
            sink.host(HostValue::new(()));
        }
    };
}

// SAFETY: the layout flag is off.
unsafe impl Reflect for str {
    text!();

    fn read_boxed(source: &mut impl Source) -> Option<Box<Self>> {
        source.host().map(String::into_boxed_str)
    }

    fn borrow_lasting<'a>(source: &mut impl Source) -> Option<&'a Self> {
        static TEXTS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let (text, mut texts) = (source.host::<String>()?, TEXTS.lock().unwrap_or_else(PoisonError::into_inner));
        let lasting = texts.get(&*text).copied().unwrap_or_else(|| text.leak());
        texts.insert(lasting);
        Some(lasting)
    }
}

// SAFETY: the layout flag is off.
unsafe impl Reflect for String {
    text!();

    fn give<'a>(&'a mut self, sink: &mut impl Sink<'a>) {
        sink.host(HostValue::new(std::mem::take(self)));
    }

    fn read(source: &mut impl Source) -> Option<Self> {
        source.host()
    }

    boxed!();
}

macro_rules! empty {
    ($($ty:ty = $description:expr, $scalars:expr, $value:expr;)*) => {$(
        // SAFETY: the layout flag is off.
        unsafe impl Reflect for $ty {
            const WIDTH: usize = 0;
            const SCALARS: Option<usize> = $scalars;

            fn ty() -> Ty {
                $description
            }

            fn show<'a>(&'a self, _: &mut impl Sink<'a>) {}

            fn blank<'a>(_: &mut impl Sink<'a>) {}

            fn read(_: &mut impl Source) -> Option<Self> {
                $value
            }

            boxed!();
        }
    )*};
}

const TRY_FROM_INT_ERROR: &Shape = &Shape {
    name: "TryFromIntError",
    variants: &[Variant { name: "TryFromIntError", discriminant: 0, fields: &[] }],
    ..*Shape::TUPLE
};

empty! {

    Infallible = Ty::Never, None, None;
    TryFromIntError = Ty::Record(TRY_FROM_INT_ERROR, None, [Vec::new()].into()), Some(0), u8::try_from(-1).err();
}

overdub_macros::reflect_foreign! {
    "core"
    #[derive(Clone, PartialEq, PartialOrd, Ord)] enum Option<T> { None, Some(T) }
    #[derive(Clone, PartialEq, PartialOrd, Ord)] enum Result<T, E> { Ok(T), Err(E) }
    #[derive(Clone, PartialEq, PartialOrd, Ord)] enum Ordering { Less, Equal, Greater }
    #[derive(Clone, PartialEq)] enum FpCategory { Nan, Infinite, Zero, Subnormal, Normal }
    #[reflect(opaque)] struct Duration;
    #[reflect(opaque)] struct Instant;
    #[reflect(opaque)] struct ParseFloatError;
    #[reflect(opaque)] struct ParseIntError;
    #[reflect(opaque)] struct TryFromSliceError;
}

#[cfg(feature = "num")]
overdub_macros::reflect_foreign! {
    "num_complex"
    #[derive(Clone, PartialEq, Default)] struct Complex<T> { pub re: T, pub im: T }
}
