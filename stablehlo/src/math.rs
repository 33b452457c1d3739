//! Operators on tensors, and the functions of floats that StableHLO lacks.

use std::f64::consts::{LN_2, LN_10};
use std::ops;

use overdub_ir::{Literal, Scalar, ScalarOp};

use crate::text::Tensor;

/// A tensor, or a number that takes the type of what it stands beside.
pub trait Beside<'h>: Copy {
    fn beside(self, other: Tensor<'h>) -> Tensor<'h>;
}

impl<'h> Beside<'h> for Tensor<'h> {
    fn beside(self, _: Tensor<'h>) -> Tensor<'h> {
        self
    }
}

impl<'h> Beside<'h> for f64 {
    fn beside(self, other: Tensor<'h>) -> Tensor<'h> {
        other.hlo.constant(Literal::from_float(other.ty(), self))
    }
}

impl<'h> Beside<'h> for i128 {
    fn beside(self, other: Tensor<'h>) -> Tensor<'h> {
        other.hlo.constant(Literal::from_int(other.ty(), self))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $name:literal)*) => {$(
        impl<'h, Right: Beside<'h>> ops::$trait<Right> for Tensor<'h> {
            type Output = Tensor<'h>;

            fn $method(self, right: Right) -> Tensor<'h> {
                self.binary($name, right)
            }
        }
    )*};
}

operators! {
    Add add "add" Sub sub "subtract" Mul mul "multiply" Div div "divide" Rem rem "remainder"
    BitAnd bitand "and" BitOr bitor "or" BitXor bitxor "xor" Shl shl "shift_left" Shr shr "shift_right_logical"
}

impl<'h> ops::Not for Tensor<'h> {
    type Output = Tensor<'h>;

    fn not(self) -> Tensor<'h> {
        self.unary("not")
    }
}

macro_rules! comparisons {
    ($($method:ident $direction:literal)*) => {$(
        pub fn $method(self, other: impl Beside<'h>) -> Tensor<'h> {
            let direction = concat!("comparison_direction = #stablehlo<comparison_direction ", $direction, ">");
            elementwise("compare", [self, other.beside(self)], direction, Scalar::Bool)
        }
    )*};
}

fn elementwise<'h, const N: usize>(name: &str, operands: [Tensor<'h>; N], attributes: &str, ty: Scalar) -> Tensor<'h> {
    let shape = operands.iter().map(|operand| operand.shape()).max_by_key(|shape| shape.len()).unwrap_or_default();
    operands[0].hlo.op(name, &operands.map(|operand| operand.widened(&shape)), attributes, ty, &shape)
}

impl<'h> Tensor<'h> {
    comparisons! { eq "EQ" ne "NE" lt "LT" le "LE" gt "GT" ge "GE" }

    pub fn like(self, number: impl Beside<'h>) -> Tensor<'h> {
        number.beside(self)
    }

    pub fn unary(self, name: &str) -> Tensor<'h> {
        elementwise(name, [self], "", self.ty())
    }

    pub fn binary(self, name: &str, other: impl Beside<'h>) -> Tensor<'h> {
        elementwise(name, [self, other.beside(self)], "", self.ty())
    }

    pub fn select(self, then: Tensor<'h>, otherwise: impl Beside<'h>) -> Tensor<'h> {
        elementwise("select", [self, then, otherwise.beside(then)], "", then.ty())
    }

    /// StableHLO's conversion, which is Rust's `as` except from floats to integers.
    pub fn convert(self, to: Scalar) -> Tensor<'h> {
        if self.ty() == to { self } else { elementwise("convert", [self], "", to) }
    }

    pub fn bitcast(self, to: Scalar) -> Tensor<'h> {
        if self.ty() == to { self } else { elementwise("bitcast_convert", [self], "", to) }
    }

    fn copysign(self, sign: Tensor<'h>) -> Tensor<'h> {
        let (bits, top) = (self.ty().unsigned(), 1_i128 << (self.ty().bits() - 1));
        (self.bitcast(bits) & (top - 1) | sign.bitcast(bits) & top).bitcast(self.ty())
    }

    fn powi(self, exponent: Tensor<'h>) -> Tensor<'h> {
        let Some(exponent) = exponent.literal().and_then(Literal::as_int) else {
            // An `f32` can't hold every exponent, nor so tell whether it is odd.
            return self.convert(Scalar::F64).binary("power", exponent.convert(Scalar::F64)).convert(self.ty());
        };
        let (mut power, mut square, mut rest) = (None, self, exponent.unsigned_abs());
        while rest > 0 {
            if rest & 1 == 1 {
                power = Some(power.map_or(square, |power| power * square));
            }
            rest >>= 1;
            square = if rest > 0 { square * square } else { square };
        }
        let power = power.unwrap_or_else(|| self.like(1.0));
        if exponent < 0 { self.like(1.0) / power } else { power }
    }
}

/// An op that takes only floats.
pub fn float_op<'h>(op: ScalarOp, args: &[Tensor<'h>]) -> Option<Tensor<'h>> {
    /// From here on, a square is the same with one added or taken away.
    const LARGE: f64 = 1e9;
    let (x, y) = (args[0], args[args.len().min(2) - 1]);
    let (sqrt, ln, ln_1p) =
        (|x: Tensor<'h>| x.unary("sqrt"), |x: Tensor<'h>| x.unary("log"), |x: Tensor<'h>| x.unary("log_plus_one"));
    let (size, half_exp) = (|| x.unary("abs"), |x: Tensor<'h>| (x - LN_2).unary("exponential"));
    let cosine = || sqrt((x.like(1.0) - x) * (x + 1.0));
    Some(match op {
        ScalarOp::MulAdd => x * y + args[2],
        ScalarOp::Sqrt => sqrt(x),
        ScalarOp::Floor => x.unary("floor"),
        ScalarOp::Ceil => x.unary("ceil"),
        ScalarOp::Trunc => x.lt(0.0).select(x.unary("ceil"), x.unary("floor")),
        ScalarOp::RoundTiesEven => x.unary("round_nearest_even"),
        ScalarOp::Copysign => x.copysign(y),
        ScalarOp::ToBits => x.bitcast(x.ty().unsigned()),
        ScalarOp::Exp => x.unary("exponential"),
        ScalarOp::Exp2 => x.like(2.0).binary("power", x),
        ScalarOp::ExpM1 => x.unary("exponential_minus_one"),
        ScalarOp::Ln => ln(x),
        ScalarOp::Ln1p => ln_1p(x),
        ScalarOp::Log2 => ln(x) / LN_2,
        ScalarOp::Log10 => ln(x) / LN_10,
        ScalarOp::Powi => x.powi(y),
        ScalarOp::Powf => x.binary("power", y),
        ScalarOp::Cbrt => x.unary("cbrt"),
        ScalarOp::Sin => x.unary("sine"),
        ScalarOp::Cos => x.unary("cosine"),
        ScalarOp::Tan => x.unary("tan"),
        ScalarOp::Tanh => x.unary("tanh"),
        ScalarOp::Asin => x.binary("atan2", cosine()),
        ScalarOp::Acos => cosine().binary("atan2", x),
        ScalarOp::Atan => x.binary("atan2", 1.0),
        ScalarOp::Atan2 => x.binary("atan2", y),
        ScalarOp::Cosh => half_exp(x) + half_exp(x.unary("negate")),
        ScalarOp::Sinh => {
            let (size, less_one) = (size(), size().unary("exponential_minus_one"));
            size.gt(20.0).select(half_exp(size), (less_one + less_one / (less_one + 1.0)) * 0.5).copysign(x)
        }
        ScalarOp::Asinh => {
            let (size, square) = (size(), x * x);
            size.gt(LARGE).select(ln(size) + LN_2, ln_1p(size + square / (sqrt(square + 1.0) + 1.0))).copysign(x)
        }
        ScalarOp::Acosh => x.gt(LARGE).select(ln(x) + LN_2, ln_1p(x - 1.0 + sqrt(x - 1.0) * sqrt(x + 1.0))),
        ScalarOp::Atanh => (ln_1p(x) - ln_1p(x.unary("negate"))) * 0.5,
        ScalarOp::Hypot => {
            let (a, b) = (size(), y.unary("abs"));
            let (long, short) = (a.binary("maximum", b), a.binary("minimum", b));
            let finite = long.eq(0.0).select(long, long * sqrt(short / long * (short / long) + 1.0));
            (a.eq(f64::INFINITY) | b.eq(f64::INFINITY)).select(x.like(f64::INFINITY), finite)
        }
        _ => return None,
    })
}
