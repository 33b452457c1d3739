//! Operators, comparisons and math functions.

use std::ops;

use overdub_ir::{Literal, Primitive, Scalar, ScalarOp};

use super::lazy::methods;
use super::{Bits, Float, Integer, Lazy, Number, Operand, Signed};
use crate::array::Array;
use crate::array::engine::node::{Input, Operation};

#[inline]
#[track_caller]
fn binary<'a, T, R>(op: ScalarOp, a: impl Operand<'a, T>, b: impl Operand<'a, T>) -> Lazy<'a, R> {
    Lazy::node(Operation::Scalar(op), [a.into_lazy().input, b.into_lazy().input])
}

/// Calls a macro for each type of array that operators take.
macro_rules! with_arrays {
    ($macro:ident $element:ty, $($rest:tt)*) => {
        $macro!(Lazy<'a, $element>, $($rest)*);
        $macro!(&Lazy<'a, $element>, $($rest)*);
        $macro!(&'a Array<$element>, $($rest)*);
        #[cfg(feature = "cuda")]
        $macro!(&'a crate::gpu::DeviceArray<$element>, $($rest)*);
    };
}

macro_rules! array_on_the_left {
    ($array:ty, $kind:ident $trait:ident $method:ident $op:ident) => {
        impl<'a, T: $kind, Right: Operand<'a, T>> ops::$trait<Right> for $array {
            type Output = Lazy<'a, T>;

            #[inline]
            #[track_caller]
            fn $method(self, right: Right) -> Lazy<'a, T> {
                binary::<T, T>(ScalarOp::$op, self, right)
            }
        }
    };
}

macro_rules! scalar_on_the_left {
    ($array:ty, $scalar:ty, $trait:ident $method:ident $op:ident) => {
        impl<'a> ops::$trait<$array> for $scalar {
            type Output = Lazy<'a, $scalar>;

            #[inline]
            #[track_caller]
            fn $method(self, right: $array) -> Self::Output {
                binary::<$scalar, $scalar>(ScalarOp::$op, self, right)
            }
        }
    };
}

macro_rules! operators {
    ($kind:ident $scalars:tt: $($trait:ident $method:ident $op:ident),*) => {$(
        with_arrays!(array_on_the_left T, $kind $trait $method $op);
        operators!(@scalars $scalars $trait $method $op);
    )*};
    (@scalars [$($scalar:ty)*] $trait:ident $method:ident $op:ident) => {
        $(with_arrays!(scalar_on_the_left $scalar, $scalar, $trait $method $op);)*
    };
}

operators!(Number [i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64]: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
operators!(Bits []: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
operators!(Integer []: Shl shl Shl, Shr shr Shr);

macro_rules! unary {
    ($array:ty, $kind:ident $trait:ident $method:ident) => {
        impl<'a, T: $kind> ops::$trait for $array {
            type Output = Lazy<'a, T>;

            #[inline]
            #[track_caller]
            fn $method(self) -> Lazy<'a, T> {
                Lazy::node(Operation::Scalar(ScalarOp::$trait), [Operand::<T>::into_lazy(self).input])
            }
        }
    };
}

with_arrays!(unary T, Signed Neg neg);
with_arrays!(unary T, Bits Not not);

macro_rules! of_one {
    ($kind:ident: $($name:ident $op:ident),*) => {
        methods! { $kind; $(
            #[doc = concat!("[`f64::", stringify!($name), "`] of each element.")]
            fn $name(self) -> T { self.then(Operation::Scalar(ScalarOp::$op)) }
        )* }
    };
}

of_one!(Signed: abs Abs);
of_one!(Float: sqrt Sqrt, cbrt Cbrt, floor Floor, ceil Ceil, trunc Trunc, round_ties_even RoundTiesEven);
of_one!(Float: exp Exp, exp2 Exp2, exp_m1 ExpM1, ln Ln, ln_1p Ln1p, log2 Log2, log10 Log10);
of_one!(Float: sin Sin, cos Cos, tan Tan, asin Asin, acos Acos, atan Atan);
of_one!(Float: sinh Sinh, cosh Cosh, tanh Tanh, asinh Asinh, acosh Acosh, atanh Atanh);

macro_rules! of_two {
    ($kind:ident -> $element:ty: $($name:ident $op:ident $doc:literal),*) => {
        methods! { $kind; $(
            #[doc = concat!($doc, ", for each element.")]
            fn $name(self, other: impl Operand<'a, T>) -> $element { binary::<T, $element>(ScalarOp::$op, self, other) }
        )* }
    };
}

of_two!(Primitive -> bool: equal Eq "`self == other`", not_equal Ne "`self != other`", less Lt "`self < other`");
of_two!(Primitive -> bool: less_equal Le "`self <= other`", greater Gt "`self > other`", greater_equal Ge "`self >= other`");
of_two!(Number -> T: minimum Min "[`f64::min`], which passes over NaN", maximum Max "[`f64::max`], which passes over NaN");
of_two!(Float -> T: powf Powf "[`f64::powf`]", atan2 Atan2 "[`f64::atan2`]", hypot Hypot "[`f64::hypot`]");
of_two!(Float -> T: copysign Copysign "[`f64::copysign`]");

methods! { Primitive;
    /// Each element `as` a `U`.
    fn cast<U: Number>(self) -> U { self.then(Operation::Cast(U::TYPE)) }
}

fn float<'a, T: Float>(value: f64) -> Lazy<'a, T> {
    Lazy::new(Input::Scalar(Literal::from_float(T::TYPE, value)))
}

methods! { Number;
    /// The nearest value from `low` to `high`, for each element. NaN stays NaN. Unlike [`f64::clamp`], it doesn't fail
    /// where `low` is above `high`: that gives `high`, as in NumPy.
    fn clamp(self, low: impl Operand<'a, T>, high: impl Operand<'a, T>) -> T {
        let (low, high) = (low.into_lazy(), high.into_lazy());
        let raised = self.less(&low).select(&low, self);
        raised.greater(&high).select(&high, &raised)
    }
}

methods! { Float;
    /// [`f64::is_nan`] of each element.
    fn is_nan(self) -> bool { self.not_equal(self) }

    /// [`f64::recip`] of each element.
    fn recip(self) -> T { float::<T>(1.0) / self }

    /// [`f64::fract`] of each element.
    fn fract(self) -> T { self - self.trunc() }

    /// [`f64::signum`] of each element.
    fn signum(self) -> T { self.is_nan().select(self, float::<T>(1.0).copysign(self)) }

    /// [`f64::round`] of each element.
    fn round(self) -> T {
        let nearly_half = if T::TYPE == Scalar::F32 { 0.5_f32.next_down().into() } else { 0.5_f64.next_down() };
        (self + float::<T>(nearly_half).copysign(self)).trunc()
    }

    /// [`f64::powi`] of each element. The exponent is compiled in.
    fn powi(self, exponent: i32) -> T { self.then(Operation::Power(exponent)) }

    /// `self * factor + addend`, with one rounding.
    fn mul_add(self, factor: impl Operand<'a, T>, addend: impl Operand<'a, T>) -> T {
        Lazy::node(Operation::Scalar(ScalarOp::MulAdd), [self.input.clone(), factor.into_lazy().input, addend.into_lazy().input])
    }
}

impl<'a> Lazy<'a, bool> {
    /// The element of `then` where this is true, and else that of `otherwise`. Both are computed, so either may fail.
    #[track_caller]
    pub fn select<T>(&self, then: impl Operand<'a, T>, otherwise: impl Operand<'a, T>) -> Lazy<'a, T> {
        Lazy::node(
            Operation::Scalar(ScalarOp::Select),
            [self.input.clone(), then.into_lazy().input, otherwise.into_lazy().input],
        )
    }
}

impl Array<bool> {
    /// [`Lazy::select`]
    #[track_caller]
    pub fn select<'a, T>(&'a self, then: impl Operand<'a, T>, otherwise: impl Operand<'a, T>) -> Lazy<'a, T> {
        self.lazy().select(then, otherwise)
    }
}
