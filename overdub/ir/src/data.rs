//! The run-time values that go into and come out of a call.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::packed::{self, AlignedBytes, Packed};
use crate::{Access, Error, ErrorKind, Function, Literal, Result, Scalar, Type};

/// An owned run-time value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Datum {
    /// A number, `bool` or `char`.
    Scalar(Literal),
    /// A tuple.
    Tuple(Vec<Datum>),
    /// A copy of what a view or buffer held.
    Array(Array),
    /// A Rust value that only host calls can open.
    Host(HostValue),
}

impl Datum {
    /// The scalar inside, if it has the type `T`.
    pub fn get<T: Primitive>(&self) -> Option<T> {
        match self {
            Datum::Scalar(literal) => literal.get(),
            _ => None,
        }
    }

    /// Whether this can enter compiled code as a value of type `ty`. An array enters as a new buffer.
    #[inline]
    pub fn fits(&self, ty: &Type) -> bool {
        match (self, ty) {
            (Datum::Scalar(literal), Type::Scalar(scalar)) => literal.ty() == *scalar,
            (Datum::Tuple(items), Type::Tuple(tuple)) => Datum::all_fit(items, tuple.fields()),
            (Datum::Array(array), Type::Buffer(element)) => **element == *array.as_slice().element(),
            (Datum::Host(_), Type::Host(_)) => true,
            _ => false,
        }
    }

    pub(crate) fn all_fit(items: &[Datum], types: &[Type]) -> bool {
        items.len() == types.len() && items.iter().zip(types).all(|(item, ty)| item.fits(ty))
    }
}

impl<T: Primitive> From<T> for Datum {
    fn from(value: T) -> Datum {
        Datum::Scalar(value.into())
    }
}

/// A shared, immutable Rust value. Two are equal when they are the same allocation.
#[derive(Clone)]
pub struct HostValue(Arc<dyn Any + Send + Sync>);

impl HostValue {
    /// Wraps `value`.
    pub fn new(value: impl Any + Send + Sync) -> Self {
        HostValue(Arc::new(value))
    }

    /// The value inside, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }

    /// The value inside, if it is a `T`: moved out if nothing else shares it, and cloned otherwise.
    pub fn into_inner<T: Any + Clone + Send + Sync>(self) -> Option<T> {
        self.0.downcast().ok().map(Arc::unwrap_or_clone)
    }
}

impl PartialEq for HostValue {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for HostValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HostValue")
    }
}

/// One argument of an untyped call.
#[derive(Debug)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// A value that is passed by copy.
    Value(Datum),
    /// For a `&[T]` parameter.
    Slice(Slice<'a>),
    /// For a `&mut [T]` parameter.
    SliceMut(SliceMut<'a>),
    /// For a buffer parameter. It holds the buffer's last contents after the call, even if the call failed.
    Buffer(&'a mut Array),
}

impl Argument<'_> {
    /// The same argument, borrowed for a shorter time.
    pub fn reborrow(&mut self) -> Argument<'_> {
        match self {
            Argument::Value(datum) => Argument::Value(datum.clone()),
            Argument::Slice(slice) => Argument::Slice(*slice),
            Argument::SliceMut(slice) => Argument::SliceMut(slice.reborrow()),
            Argument::Buffer(array) => Argument::Buffer(array),
        }
    }

    /// Checks `arguments` against the parameters of `function`.
    #[inline]
    pub fn check(arguments: &[Argument<'_>], function: &Function) -> Result<()> {
        let params = &function.signature().params;
        if arguments.len() == params.len() && arguments.iter().zip(params).all(|(argument, ty)| argument.fits(ty)) {
            return Ok(());
        }
        let place = match arguments.iter().zip(params).position(|(argument, ty)| !argument.fits(ty)) {
            Some(index) => format!("argument {} is not a {}", index + 1, params[index]),
            None => format!("it got {} arguments", arguments.len()),
        };
        let message = format!("`{}` has the signature {}, but {place}", function.name(), function.signature());
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    #[inline]
    fn fits(&self, ty: &Type) -> bool {
        let holds = |slice: Slice<'_>| ty.element() == Some(slice.element());
        match (self, ty) {
            (Argument::Value(datum), _) => datum.fits(ty),
            (Argument::Slice(slice), Type::View(_, Access::Shared)) => holds(*slice),
            (Argument::SliceMut(slice), Type::View(_, Access::Mutable)) => holds(slice.as_slice()),
            (Argument::Buffer(array), Type::Buffer(_)) => holds(array.as_slice()),
            _ => false,
        }
    }
}

impl<T: Primitive> From<T> for Argument<'_> {
    fn from(value: T) -> Self {
        Argument::Value(value.into())
    }
}

impl<'a, T: Primitive> From<&'a [T]> for Argument<'a> {
    fn from(slice: &'a [T]) -> Self {
        Argument::Slice(T::slice(slice))
    }
}

impl<'a, T: Primitive> From<&'a mut [T]> for Argument<'a> {
    fn from(slice: &'a mut [T]) -> Self {
        Argument::SliceMut(T::slice_mut(slice))
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is a [`Scalar`] of the IR.
pub trait Primitive: sealed::Sealed + Copy + Default + Send + Sync + 'static {
    /// Its type in the IR.
    const TYPE: Scalar;
    #[doc(hidden)]
    fn into_bits(self) -> u64;
    #[doc(hidden)]
    fn from_bits(bits: u64) -> Self;
    #[doc(hidden)]
    fn slice(items: &[Self]) -> Slice<'_>;
    #[doc(hidden)]
    fn slice_mut(items: &mut [Self]) -> SliceMut<'_>;
    #[doc(hidden)]
    fn array(items: Vec<Self>) -> Array;
    #[doc(hidden)]
    fn from_slice(slice: Slice<'_>) -> Option<&[Self]>;
    #[doc(hidden)]
    fn from_slice_mut<'a>(slice: &'a mut SliceMut<'_>) -> Option<&'a mut [Self]>;
}

impl<T: Primitive> From<T> for Literal {
    #[inline]
    fn from(value: T) -> Literal {
        Literal::from_bits(T::TYPE, value.into_bits())
    }
}

impl<T: Primitive> From<Vec<T>> for Array {
    fn from(items: Vec<T>) -> Array {
        T::array(items)
    }
}

macro_rules! primitives {
    ($($variant:ident($rust:ty) = $scalar:expr, $into_bits:expr, $from_bits:expr;)*) => {
        /// A `&[T]` of any [`Primitive`], or of tuples.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Slice<'a> {
            $(#[doc = stringify!($rust)] $variant(&'a [$rust]),)*
            /// See [`Slice::from_bytes`].
            Tuples(Packed<&'a Type, &'a [u8]>),
        }

        /// A `&mut [T]` of any [`Primitive`], or of tuples.
        #[derive(Debug)]
        #[non_exhaustive]
        pub enum SliceMut<'a> {
            $(#[doc = stringify!($rust)] $variant(&'a mut [$rust]),)*
            /// See [`SliceMut::from_bytes`].
            Tuples(Packed<&'a Type, &'a mut [u8]>),
        }

        /// A `Vec<T>` of any [`Primitive`], or of tuples.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Array {
            $(#[doc = stringify!($rust)] $variant(Vec<$rust>),)*
            /// See [`Array::from_bytes`].
            Tuples(Packed<Type, AlignedBytes>),
        }

        impl<'a> Slice<'a> {
            /// The element type.
            #[inline]
            pub fn element(self) -> &'a Type {
                match self {
                    $(Self::$variant(_) => const { &Type::Scalar(<$rust>::TYPE) },)*
                    Self::Tuples(tuples) => tuples.element,
                }
            }

            /// The count of elements.
            #[inline]
            pub fn len(self) -> usize {
                match self {
                    $(Self::$variant(items) => items.len(),)*
                    Self::Tuples(tuples) => tuples.bytes.len() / tuples.element.size() as usize,
                }
            }

            /// Whether there are no elements.
            pub fn is_empty(self) -> bool {
                self.len() == 0
            }

            /// The element at `index`, if there is one and it is a scalar.
            pub fn get(self, index: usize) -> Option<Literal> {
                match self {
                    $(Self::$variant(items) => items.get(index).map(|&item| item.into()),)*
                    Self::Tuples(_) => None,
                }
            }

            /// The address of the first element.
            #[inline]
            pub fn as_ptr(self) -> *const u8 {
                match self {
                    $(Self::$variant(items) => items.as_ptr().cast(),)*
                    Self::Tuples(tuples) => tuples.bytes.as_ptr(),
                }
            }
        }

        impl SliceMut<'_> {
            /// The same elements, shared.
            #[inline]
            pub fn as_slice(&self) -> Slice<'_> {
                match self {
                    $(Self::$variant(items) => Slice::$variant(items),)*
                    Self::Tuples(Packed { element, bytes }) => Slice::Tuples(Packed { element, bytes }),
                }
            }

            /// The address of the first element.
            #[inline]
            pub fn as_mut_ptr(&mut self) -> *mut u8 {
                match self {
                    $(Self::$variant(items) => items.as_mut_ptr().cast(),)*
                    Self::Tuples(tuples) => tuples.bytes.as_mut_ptr(),
                }
            }

            /// The same elements, borrowed for a shorter time.
            #[inline]
            pub fn reborrow(&mut self) -> SliceMut<'_> {
                match self {
                    $(Self::$variant(items) => SliceMut::$variant(items),)*
                    Self::Tuples(Packed { element, bytes }) => SliceMut::Tuples(Packed { element, bytes }),
                }
            }

            /// Replaces the scalar that is `offset` bytes in.
            pub(crate) fn write(&mut self, offset: usize, value: Literal) {
                match self {
                    $(Self::$variant(items) => items[offset / size_of::<$rust>()] = Primitive::from_bits(value.bits()),)*
                    Self::Tuples(tuples) => packed::write(&mut tuples.bytes[offset..], value),
                }
            }
        }

        impl Array {
            /// An array of `element`s, given the bits of each.
            pub fn from_bits(element: Scalar, bits: impl Iterator<Item = u64>) -> Array {
                $(if element == <$rust>::TYPE {
                    return Self::$variant(bits.map(Primitive::from_bits).collect());
                })*
                unreachable!("every scalar has a variant")
            }

            pub(crate) fn of_scalars(element: Scalar, bytes: &[u8]) -> Array {
                $(if element == <$rust>::TYPE {
                    if let Ok(items) = bytemuck::checked::try_cast_slice::<u8, $rust>(bytes) {
                        return Self::$variant(items.to_vec());
                    }
                    let bits = bytes.chunks_exact(size_of::<$rust>()).map(|item| packed::read_bits(item, <$rust>::TYPE));
                    return Self::$variant(bits.map(Primitive::from_bits).collect());
                })*
                unreachable!("every scalar has a variant")
            }

            /// The elements.
            pub fn as_slice(&self) -> Slice<'_> {
                match self {
                    $(Self::$variant(items) => Slice::$variant(items),)*
                    Self::Tuples(tuples) => Slice::Tuples(tuples.borrowed()),
                }
            }

            /// The elements, for writing.
            pub fn as_slice_mut(&mut self) -> SliceMut<'_> {
                match self {
                    $(Self::$variant(items) => SliceMut::$variant(items),)*
                    Self::Tuples(Packed { element, bytes }) => {
                        SliceMut::Tuples(Packed { element, bytes: bytes.get_mut() })
                    }
                }
            }
        }

        $(
            impl sealed::Sealed for $rust {}

            impl Primitive for $rust {
                const TYPE: Scalar = $scalar;
                #[inline]
                fn into_bits(self) -> u64 { $into_bits(self) }
                #[inline]
                fn from_bits(bits: u64) -> Self { $from_bits(bits) }
                #[inline]
                fn slice(items: &[Self]) -> Slice<'_> { Slice::$variant(items) }
                #[inline]
                fn slice_mut(items: &mut [Self]) -> SliceMut<'_> { SliceMut::$variant(items) }
                fn array(items: Vec<Self>) -> Array { Array::$variant(items) }
                fn from_slice(slice: Slice<'_>) -> Option<&[Self]> {
                    if let Slice::$variant(items) = slice { Some(items) } else { None }
                }
                fn from_slice_mut<'a>(slice: &'a mut SliceMut<'_>) -> Option<&'a mut [Self]> {
                    if let SliceMut::$variant(items) = slice { Some(items) } else { None }
                }
            }
        )*
    };
}

const IS_64_BIT: bool = usize::BITS == 64;

primitives! {
    Bool(bool) = Scalar::Bool, u64::from, |bits| bits as u8 != 0;
    Char(char) = Scalar::Char, u64::from, |bits| char::from_u32(bits as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
    I8(i8) = Scalar::I8, |x| u64::from(x as u8), |bits| bits as i8;
    I16(i16) = Scalar::I16, |x| u64::from(x as u16), |bits| bits as i16;
    I32(i32) = Scalar::I32, |x| u64::from(x as u32), |bits| bits as i32;
    I64(i64) = Scalar::I64, |x| x as u64, |bits| bits as i64;
    U8(u8) = Scalar::U8, u64::from, |bits| bits as u8;
    U16(u16) = Scalar::U16, u64::from, |bits| bits as u16;
    U32(u32) = Scalar::U32, u64::from, |bits| bits as u32;
    U64(u64) = Scalar::U64, u64::from, u64::from;
    F32(f32) = Scalar::F32, |x| u64::from(f32::to_bits(x)), |bits| f32::from_bits(bits as u32);
    F64(f64) = Scalar::F64, f64::to_bits, f64::from_bits;
    Isize(isize) = if IS_64_BIT { Scalar::I64 } else { Scalar::I32 }, |x| x as usize as u64, |bits| bits as isize;
    Usize(usize) = if IS_64_BIT { Scalar::U64 } else { Scalar::U32 }, |x| x as u64, |bits| bits as usize;
}
