//! Operators and methods that append ops to a [`Builder`].

use std::ops;

use crate::{Builder, Literal, Op, Scalar, Value};

/// A value together with its builder, so that `x * 0.5 + y.exp()` appends those ops.
#[derive(Clone, Copy)]
pub struct Expr<'ir> {
    builder: &'ir Builder,
    value: Value,
}

impl std::fmt::Debug for Expr<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Expr").field("value", &self.value).finish_non_exhaustive()
    }
}

/// What can stand beside an [`Expr`]: another value, or a number, which takes the expression's type.
pub trait Operand {
    /// The operand as a value. A number becomes a constant of type `ty`.
    fn into_value(self, builder: &Builder, ty: Scalar) -> Value;
}

impl Operand for Value {
    fn into_value(self, _: &Builder, _: Scalar) -> Value {
        self
    }
}

impl Operand for Expr<'_> {
    fn into_value(self, _: &Builder, _: Scalar) -> Value {
        self.value
    }
}

/// Beside anything but a float it stays an `f64`, which the verifier reports.
impl Operand for f64 {
    fn into_value(self, builder: &Builder, ty: Scalar) -> Value {
        builder.emit_literal(Literal::from_float(if ty.is_float() { ty } else { Scalar::F64 }, self)).id()
    }
}

/// Wide enough for every constant of every integer type.
impl Operand for i128 {
    fn into_value(self, builder: &Builder, ty: Scalar) -> Value {
        builder.emit_literal(Literal::from_int(ty, self)).id()
    }
}

impl From<Expr<'_>> for Value {
    fn from(expr: Expr<'_>) -> Value {
        expr.value
    }
}

macro_rules! methods {
    ($($method:ident $op:ident($($operand:ident),*);)*) => {$(
        #[doc = concat!("Appends [`Op::", stringify!($op), "`].")]
        pub fn $method(self, $($operand: impl Operand),*) -> Expr<'ir> {
            self.builder.emit(Op::$op(self.value, $(self.beside($operand)),*))
        }
    )*};
}

impl<'ir> Expr<'ir> {
    pub(crate) fn new(builder: &'ir Builder, value: Value) -> Self {
        Expr { builder, value }
    }

    /// The value.
    pub fn id(self) -> Value {
        self.value
    }

    /// The builder.
    pub fn builder(self) -> &'ir Builder {
        self.builder
    }

    /// The type, if it is a scalar.
    pub fn scalar(self) -> Option<Scalar> {
        self.builder.scalar(self.value)
    }

    /// `operand`, as a constant of this expression's type if it is a number.
    pub fn like(self, operand: impl Operand) -> Expr<'ir> {
        self.builder.value(self.beside(operand))
    }

    fn beside(self, operand: impl Operand) -> Value {
        operand.into_value(self.builder, self.scalar().unwrap_or(Scalar::INDEX))
    }

    methods! {
        abs Abs(); min Min(other); max Max(other); mul_add MulAdd(factor, addend); sqrt Sqrt(); copysign Copysign(sign);
        floor Floor(); ceil Ceil(); trunc Trunc(); round_ties_even RoundTiesEven();
        count_ones CountOnes(); leading_zeros LeadingZeros(); trailing_zeros TrailingZeros();
        swap_bytes SwapBytes(); reverse_bits ReverseBits(); mul_high MulHigh(other);
        eq Eq(other); ne Ne(other); lt Lt(other); le Le(other); gt Gt(other); ge Ge(other); unlikely Unlikely();
        to_bits ToBits(); to_float FromBits();
        exp Exp(); ln Ln(); sin Sin(); cos Cos(); tanh Tanh(); powf Powf(exponent);
        exp2 Exp2(); exp_m1 ExpM1(); ln_1p Ln1p(); log2 Log2(); log10 Log10(); cbrt Cbrt(); hypot Hypot(other);
        tan Tan(); asin Asin(); acos Acos(); atan Atan(); atan2 Atan2(run);
        sinh Sinh(); cosh Cosh(); asinh Asinh(); acosh Acosh(); atanh Atanh();
        length Len(); load Load(index); subview Subview(start, end); share Share(); view View();
    }

    /// Appends [`Op::Powi`].
    pub fn powi(self, exponent: impl Operand) -> Expr<'ir> {
        self.builder.emit(Op::Powi(self.value, exponent.into_value(self.builder, Scalar::I32)))
    }

    /// Appends [`Op::RotateLeft`].
    pub fn rotate_left(self, amount: impl Operand) -> Expr<'ir> {
        self.builder.emit(Op::RotateLeft(self.value, amount.into_value(self.builder, Scalar::U32)))
    }

    /// Appends [`Op::Select`] with this as the condition.
    pub fn select(self, then: impl Into<Value>, otherwise: impl Operand) -> Expr<'ir> {
        let then = self.builder.value(then.into());
        self.builder.emit(Op::Select(self.value, then.value, then.beside(otherwise)))
    }

    /// Appends [`Op::Cast`], unless this is a `to` already.
    pub fn cast(self, to: Scalar) -> Expr<'ir> {
        if self.scalar() == Some(to) { self } else { self.builder.emit(Op::Cast(self.value, to)) }
    }

    /// Appends [`Op::Part`] of this view.
    pub fn part(self, index: impl Operand, field: u32, count: u32) -> Expr<'ir> {
        self.builder.emit(Op::Part(self.value, self.beside(index), field, count))
    }

    /// Appends [`Op::Store`] into this view.
    pub fn store(self, index: impl Operand, value: impl Into<Value>) {
        self.builder.push(Op::Store(self.value, self.beside(index), value.into()));
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident;)*) => {$(
        impl<'ir, Right: Operand> ops::$trait<Right> for Expr<'ir> {
            type Output = Expr<'ir>;

            fn $method(self, right: Right) -> Expr<'ir> {
                self.builder.emit(Op::$op(self.value, self.beside(right)))
            }
        }
    )*};
}

operators! {
    Add add Add; Sub sub Sub; Mul mul Mul; Div div Div; Rem rem Rem;
    BitAnd bitand And; BitOr bitor Or; BitXor bitxor Xor; Shl shl Shl; Shr shr Shr;
}

macro_rules! float_on_the_left {
    ($($trait:ident $method:ident;)*) => {$(
        impl<'ir> ops::$trait<Expr<'ir>> for f64 {
            type Output = Expr<'ir>;

            fn $method(self, right: Expr<'ir>) -> Expr<'ir> {
                ops::$trait::$method(right.like(self), right)
            }
        }
    )*};
}

float_on_the_left! { Add add; Sub sub; Mul mul; Div div; }

impl<'ir> ops::Neg for Expr<'ir> {
    type Output = Expr<'ir>;

    fn neg(self) -> Expr<'ir> {
        self.builder.emit(Op::Neg(self.value))
    }
}

impl<'ir> ops::Not for Expr<'ir> {
    type Output = Expr<'ir>;

    fn not(self) -> Expr<'ir> {
        self.builder.emit(Op::Not(self.value))
    }
}
