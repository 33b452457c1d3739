//! What a node holds.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};

use overdub_ir::{self as ir, Argument, Datum, Literal, Primitive, Result, Scalar, Slice, SliceMut};

use super::types::{Form, Type, mismatch};
use crate::Array;
use crate::signature::with_primitives;

pub(super) mod sealed {
    pub trait Sealed {}
    pub trait Element {}
}

/// The element of an array in a graph: `bool`, a float, or an integer of a fixed width.
pub trait Element: Primitive + sealed::Element {}

/// The type of a node's value: a scalar, or an [`Array`] of an [`Element`].
pub trait Content: Into<Value> + sealed::Sealed + 'static {
    #[doc(hidden)]
    const NODE_TYPE: Type;
}

/// What a [`Value`] can be read as: its scalar, its array as `&Array<T>`, `&[T]` or a copy, or `&Value` itself.
pub trait FromValue<'a>: Sized + sealed::Sealed {
    #[doc(hidden)]
    fn from_value(value: &'a Value) -> Option<Self>;
}

/// A scalar or an array. Equality is by bits, so a NaN equals itself and the two zeros differ.
///
/// `Display` shows a scalar whole, and of an array its shape and first elements.
pub struct Value(Held);

enum Held {
    Scalar(Literal),
    Array(Box<dyn AnyArray>),
}

trait AnyArray: Any + Send + Sync {
    fn axes(&self) -> &[usize];
    fn elements(&self) -> Slice<'_>;
    fn elements_mut(&mut self) -> SliceMut<'_>;
    fn copy(&self) -> Box<dyn AnyArray>;
    fn zero(&mut self);
    fn has_bits_of(&self, other: &dyn AnyArray) -> bool;
}

impl<T: Element> AnyArray for Array<T> {
    fn axes(&self) -> &[usize] {
        self.shape()
    }

    fn elements(&self) -> Slice<'_> {
        T::slice(self)
    }

    fn elements_mut(&mut self) -> SliceMut<'_> {
        T::slice_mut(self)
    }

    fn copy(&self) -> Box<dyn AnyArray> {
        Box::new(self.clone())
    }

    fn zero(&mut self) {
        self.fill(T::default());
    }

    fn has_bits_of(&self, other: &dyn AnyArray) -> bool {
        (other as &dyn Any).downcast_ref::<Self>().is_some_and(|other| {
            self.shape() == other.shape() && self.iter().zip(other).all(|(a, b)| a.into_bits() == b.into_bits())
        })
    }
}

macro_rules! elements {
    ($($variant:ident $ty:ty),*) => {
        $(impl sealed::Element for $ty {}
        impl Element for $ty {})*

        impl Value {
            /// An array of this shape. Without one, it has rank 1.
            pub(super) fn from_ir(array: ir::Array, shape: Option<&[usize]>) -> Result<Value> {
                match (array, shape) {
                    $((ir::Array::$variant(elements), None) => Ok(elements.into()),
                    (ir::Array::$variant(elements), Some(shape)) => Array::from_vec(shape, elements).map(Value::from),)*
                    (other, _) => Err(mismatch(format!("a node can't hold an array of {}", other.as_slice().element()))),
                }
            }

            fn zeros(element: Scalar, shape: &[usize]) -> Result<Value> {
                match element {
                    $(Scalar::$variant => Array::<$ty>::zeros(shape).map(Value::from),)*
                    _ => Err(mismatch(format!("a node can't hold an array of {element}"))),
                }
            }
        }
    };
}

elements!(Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64);

impl Value {
    /// The value, if it is a `T`.
    #[inline]
    pub fn get<'a, T: FromValue<'a>>(&'a self) -> Option<T> {
        T::from_value(self)
    }

    /// The length of each axis. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Held::Scalar(_) => &[],
            Held::Array(array) => array.axes(),
        }
    }

    #[inline]
    pub(super) fn literal(&self) -> Option<Literal> {
        match self.0 {
            Held::Scalar(literal) => Some(literal),
            Held::Array(_) => None,
        }
    }

    #[inline]
    pub(super) fn from_literal(literal: Literal) -> Value {
        Value(Held::Scalar(literal))
    }

    #[inline]
    pub(super) fn element(&self) -> Scalar {
        match &self.0 {
            Held::Scalar(literal) => literal.ty(),
            Held::Array(array) => array.elements().element().as_scalar().expect("elements are scalars"),
        }
    }

    pub(super) fn ty(&self) -> Type {
        let form = if self.literal().is_some() { Form::Scalar } else { Form::Array(Some(self.shape().into())) };
        Type { element: self.element(), form }
    }

    /// The elements, in row-major order.
    pub(super) fn literals(&self) -> impl Iterator<Item = Literal> {
        (0..).map_while(|place| match &self.0 {
            Held::Scalar(literal) => (place == 0).then_some(*literal),
            Held::Array(array) => array.elements().get(place),
        })
    }

    pub(super) fn to_ir(&self) -> ir::Array {
        ir::Array::from_bits(self.element(), self.literals().map(Literal::bits))
    }

    pub(super) fn to_datum(&self) -> Datum {
        self.literal().map_or_else(|| Datum::Array(self.to_ir()), Datum::Scalar)
    }

    pub(super) fn from_datum(datum: Datum, shape: Option<&[usize]>) -> Result<Value> {
        match datum {
            Datum::Scalar(literal) => Ok(Value::from_literal(literal)),
            Datum::Array(array) => Value::from_ir(array, shape),
            _ => Err(mismatch("a node holds a scalar or an array")),
        }
    }

    pub(super) fn argument(&self) -> Argument<'_> {
        match &self.0 {
            Held::Scalar(literal) => Argument::Value(Datum::Scalar(*literal)),
            Held::Array(array) => Argument::Slice(array.elements()),
        }
    }

    pub(super) fn argument_mut(&mut self) -> Argument<'_> {
        match &mut self.0 {
            Held::Scalar(literal) => Argument::Value(Datum::Scalar(*literal)),
            Held::Array(array) => Argument::SliceMut(array.elements_mut()),
        }
    }

    pub(super) fn array_mut<T: Element>(&mut self) -> Option<&mut Array<T>> {
        let Held::Array(array) = &mut self.0 else { return None };
        (&mut **array as &mut dyn Any).downcast_mut()
    }

    /// An array of zeros, in the memory of `spare` if that fits.
    pub(super) fn blank(element: Scalar, shape: &[usize], spare: &mut Option<Value>) -> Result<Value> {
        match spare.take().filter(|spare| spare.element() == element && spare.shape() == shape) {
            Some(Value(Held::Array(mut array))) => {
                array.zero();
                Ok(Value(Held::Array(array)))
            }
            _ => Value::zeros(element, shape),
        }
    }
}

macro_rules! scalars {
    ($($ty:ty)*) => {$(
        impl sealed::Sealed for $ty {}

        impl Content for $ty {
            const NODE_TYPE: Type = Type::scalar(<$ty>::TYPE);
        }

        impl From<$ty> for Value {
            #[inline]
            fn from(scalar: $ty) -> Value {
                Value::from_literal(scalar.into())
            }
        }

        impl FromValue<'_> for $ty {
            #[inline]
            fn from_value(value: &Value) -> Option<$ty> {
                value.literal()?.get()
            }
        }
    )*};
}

with_primitives!(scalars);

impl<T: Element> sealed::Sealed for Array<T> {}
impl<T: Element> sealed::Sealed for &Array<T> {}
impl<T: Element> sealed::Sealed for &[T] {}
impl sealed::Sealed for &Value {}

impl<T: Element> Content for Array<T> {
    const NODE_TYPE: Type = Type::array(T::TYPE);
}

impl<T: Element> From<Array<T>> for Value {
    fn from(array: Array<T>) -> Value {
        Value(Held::Array(Box::new(array)))
    }
}

impl<T: Element> From<Vec<T>> for Value {
    fn from(elements: Vec<T>) -> Value {
        Array::from(elements).into()
    }
}

impl<T: Element> From<&[T]> for Value {
    fn from(elements: &[T]) -> Value {
        Array::from(elements).into()
    }
}

impl<T: Element, const LEN: usize> From<[T; LEN]> for Value {
    fn from(elements: [T; LEN]) -> Value {
        Array::from(elements).into()
    }
}

impl<'a, T: Element> FromValue<'a> for &'a Array<T> {
    fn from_value(value: &'a Value) -> Option<Self> {
        let Held::Array(array) = &value.0 else { return None };
        (&**array as &dyn Any).downcast_ref()
    }
}

impl<'a, T: Element> FromValue<'a> for &'a [T] {
    fn from_value(value: &'a Value) -> Option<Self> {
        value.get::<&Array<T>>().map(|array| &**array)
    }
}

impl<T: Element> FromValue<'_> for Array<T> {
    fn from_value(value: &Value) -> Option<Self> {
        value.get::<&Array<T>>().cloned()
    }
}

impl<'a> FromValue<'a> for &'a Value {
    fn from_value(value: &'a Value) -> Option<Self> {
        Some(value)
    }
}

impl Clone for Value {
    fn clone(&self) -> Value {
        Value(match &self.0 {
            Held::Scalar(literal) => Held::Scalar(*literal),
            Held::Array(array) => Held::Array(array.copy()),
        })
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Value) -> bool {
        match (&self.0, &other.0) {
            (Held::Scalar(a), Held::Scalar(b)) => a == b,
            (Held::Array(a), Held::Array(b)) => a.has_bits_of(&**b),
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.literals().for_each(|literal| literal.bits().hash(state));
    }
}

/// A scalar as Rust shows it.
struct Shown(Literal);

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.get::<char>(), self.0.as_float()) {
            (Some(character), _) => write!(f, "{character:?}"),
            (_, Some(float)) if float.is_nan() => f.write_str("NaN"),
            _ => write!(f, "{}", self.0),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 6;
        if let Some(literal) = self.literal() {
            return Shown(literal).fmt(f);
        }
        write!(f, "{}{:?} [", self.element(), self.shape())?;
        for (place, literal) in self.literals().take(SHOWN + 1).enumerate() {
            f.write_str(if place == 0 { "" } else { ", " })?;
            if place == SHOWN { f.write_str("..") } else { Shown(literal).fmt(f) }?;
        }
        f.write_str("]")
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
