//! The op table. A scalar op is one row: its name, operands, typing and meaning.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::scalar as meaning;
use crate::typing::Rule;
use crate::{Data, Fault, FunctionRef, Host, Literal, Overflow, Region, Scalar, Signature, Type, Value, Values};

/// What a [`Op::Call`] calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Callee {
    /// A function of the same module.
    Function(FunctionRef),
    /// Rust code.
    Host(Host),
}

impl Callee {
    /// The types that go in and come out.
    pub fn signature(&self) -> &Signature {
        match self {
            Callee::Function(function) => function.signature(),
            Callee::Host(host) => host.signature(),
        }
    }
}

impl From<FunctionRef> for Callee {
    fn from(function: FunctionRef) -> Callee {
        Callee::Function(function)
    }
}

impl From<Host> for Callee {
    fn from(host: Host) -> Callee {
        Callee::Host(host)
    }
}

macro_rules! value {
    ($operand:ident) => {
        Value
    };
}

macro_rules! ops {
    (
        scalar { $($(#[$doc:meta])* $variant:ident($($operand:ident),+) $name:literal $rule:ident $meaning:expr;)* }
        other { $($other:tt)* }
    ) => {
        /// An operation with its operands.
        ///
        /// Integer arithmetic wraps or fails as its instruction's [`Overflow`] says. Both operands of a binary op have
        /// one type, except where a variant says otherwise.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[$doc])* $variant($(value!($operand)),+),)*
            $($other)*
        }

        /// An [`Op`] from scalars to one scalar, without its operands.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ScalarOp {
            $($(#[$doc])* $variant,)*
        }

        impl ScalarOp {
            /// Every scalar op.
            pub const ALL: &[ScalarOp] = &[$(ScalarOp::$variant),*];

            /// The name in IR text.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The count of operands.
            pub fn arity(self) -> usize {
                match self { $(Self::$variant => [$(stringify!($operand)),+].len()),* }
            }

            /// The op on these operands, if they are the right count.
            pub fn with(self, operands: &[Value]) -> Option<Op> {
                match (self, operands) {
                    $((Self::$variant, &[$($operand),+]) => Some(Op::$variant($($operand),+)),)*
                    _ => None,
                }
            }

            pub(crate) fn rule(self) -> Rule {
                match self { $(Self::$variant => Rule::$rule),* }
            }

            /// The meaning of the op on well-typed operands. For a math function it is std's.
            pub(crate) fn apply(self, operands: &[Literal], overflow: Overflow) -> Result<Literal, Fault> {
                match (self, operands) {
                    $((Self::$variant, &[$($operand),+]) => {
                        meaning::Outcome::from($meaning).settle(self, overflow)
                    })*
                    _ => unreachable!("the operands were checked"),
                }
            }
        }

        impl Op {
            /// The op without its operands, if it is a scalar one.
            pub fn scalar(&self) -> Option<ScalarOp> {
                match self {
                    $(Op::$variant(..) => Some(ScalarOp::$variant),)*
                    _ => None,
                }
            }

            /// The meaning of a scalar op, given the value of each operand.
            pub(crate) fn apply(
                &self,
                get: impl Fn(Value) -> Literal,
                overflow: Overflow,
            ) -> Option<Result<Literal, Fault>> {
                match *self {
                    $(Op::$variant($($operand),+) => Some(ScalarOp::$variant.apply(&[$(get($operand)),+], overflow)),)*
                    _ => None,
                }
            }

            fn scalar_operands_mut(&mut self) -> SmallVec<[&mut Value; 4]> {
                match self {
                    $(Op::$variant($($operand),+) => smallvec![$($operand),+],)*
                    _ => SmallVec::new(),
                }
            }

            fn scalar_operands(&self) -> Values {
                match *self {
                    $(Op::$variant($($operand),+) => smallvec![$($operand),+],)*
                    _ => Values::new(),
                }
            }
        }
    };
}

ops! {
    scalar {
        /// `a + b`
        Add(a, b) "add" Number meaning::arithmetic(a, b, i128::checked_add, |a, b| a + b, |a, b| a + b);
        /// `a - b`
        Sub(a, b) "sub" Number meaning::arithmetic(a, b, i128::checked_sub, |a, b| a - b, |a, b| a - b);
        /// `a * b`
        Mul(a, b) "mul" Number meaning::arithmetic(a, b, meaning::product, |a, b| a * b, |a, b| a * b);
        /// `a / b`. On integers it fails on zero and on `MIN / -1`, whatever the [`Overflow`].
        Div(a, b) "div" Number meaning::division(a, b, i128::checked_div, |a, b| a / b, |a, b| a / b);
        /// `a % b`. It fails where `Div` does.
        Rem(a, b) "rem" Number meaning::division(a, b, i128::checked_rem, |a, b| a % b, |a, b| a % b);
        /// `-a`
        Neg(a) "neg" Signed meaning::arithmetic(a, a, |a, _| Some(-a), |a, _| -a, |a, _| -a);
        /// `a.abs()`
        Abs(a) "abs" Signed meaning::arithmetic(a, a, |a, _| Some(a.abs()), |a, _| a.abs(), |a, _| a.abs());
        /// `a.min(b)`: `b` if it is less or `a` is NaN, else `a`.
        Min(a, b) "min" Number meaning::extreme(a, b, std::cmp::Ordering::Less);
        /// `a.max(b)`: `b` if it is greater or `a` is NaN, else `a`.
        Max(a, b) "max" Number meaning::extreme(a, b, std::cmp::Ordering::Greater);
        /// `a * b + c` with one rounding.
        MulAdd(a, b, c) "mul_add" Float meaning::mul_add(a, b, c);
        /// `a.sqrt()`
        Sqrt(a) "sqrt" Float meaning::unary(a, f32::sqrt, f64::sqrt);
        /// `a.floor()`
        Floor(a) "floor" Float meaning::unary(a, f32::floor, f64::floor);
        /// `a.ceil()`
        Ceil(a) "ceil" Float meaning::unary(a, f32::ceil, f64::ceil);
        /// `a.trunc()`
        Trunc(a) "trunc" Float meaning::unary(a, f32::trunc, f64::trunc);
        /// `a.round_ties_even()`
        RoundTiesEven(a) "round_ties_even" Float meaning::unary(a, f32::round_ties_even, f64::round_ties_even);
        /// `a.copysign(b)`
        Copysign(a, b) "copysign" Float meaning::binary(a, b, f32::copysign, f64::copysign);
        /// `a & b`
        And(a, b) "and" Bits Literal::from_bits(a.ty(), a.bits() & b.bits());
        /// `a | b`
        Or(a, b) "or" Bits Literal::from_bits(a.ty(), a.bits() | b.bits());
        /// `a ^ b`
        Xor(a, b) "xor" Bits Literal::from_bits(a.ty(), a.bits() ^ b.bits());
        /// `!a`
        Not(a) "not" Bits meaning::not(a);
        /// `a << b`, with `b` of any integer type. An amount past the width overflows, and wraps modulo the width.
        Shl(a, b) "shl" Shift meaning::shift(a, b, |a, by| a << by);
        /// `a >> b`, which extends the sign of a signed `a`. The amount is as in `Shl`.
        Shr(a, b) "shr" Shift meaning::shift(a, b, |a, by| a >> by);
        /// `a.count_ones()`, a `u32`.
        CountOnes(a) "count_ones" Count Literal::from(a.bits().count_ones());
        /// `a.leading_zeros()`, a `u32`.
        LeadingZeros(a) "leading_zeros" Count Literal::from(a.bits().leading_zeros() - (64 - a.ty().bits()));
        /// `a.trailing_zeros()`, a `u32`.
        TrailingZeros(a) "trailing_zeros" Count Literal::from(a.bits().trailing_zeros().min(a.ty().bits()));
        /// `a.swap_bytes()`
        SwapBytes(a) "swap_bytes" Integer meaning::reversed(a, u64::swap_bytes);
        /// `a.reverse_bits()`
        ReverseBits(a) "reverse_bits" Integer meaning::reversed(a, u64::reverse_bits);
        /// `a.rotate_left(b)`, with `b` a `u32` that counts modulo the width.
        RotateLeft(a, b) "rotate_left" Rotate meaning::rotate_left(a, b);
        /// The high half of the product `a * b` in twice the width, signed or unsigned as the type is.
        MulHigh(a, b) "mul_high" Integer Literal::from_int(a.ty(), a.int().wrapping_mul(b.int()) >> a.ty().bits());
        /// `a == b`
        Eq(a, b) "eq" Compare meaning::compare(a, b, |order| order.is_some_and(|order| order.is_eq()));
        /// `a != b`
        Ne(a, b) "ne" Compare meaning::compare(a, b, |order| order.is_none_or(|order| order.is_ne()));
        /// `a < b`
        Lt(a, b) "lt" Compare meaning::compare(a, b, |order| order.is_some_and(|order| order.is_lt()));
        /// `a <= b`
        Le(a, b) "le" Compare meaning::compare(a, b, |order| order.is_some_and(|order| order.is_le()));
        /// `a > b`
        Gt(a, b) "gt" Compare meaning::compare(a, b, |order| order.is_some_and(|order| order.is_gt()));
        /// `a >= b`
        Ge(a, b) "ge" Compare meaning::compare(a, b, |order| order.is_some_and(|order| order.is_ge()));
        /// `if condition { a } else { b }`, on scalars.
        Select(condition, a, b) "select" Select if condition.bits() != 0 { a } else { b };
        /// The `bool` itself. Vector code leaves the first arm of an `If` on it to scalar code.
        Unlikely(a) "unlikely" Bool a;
        /// `a.to_bits()`
        ToBits(a) "to_bits" ToBits Literal::from_bits(a.ty().unsigned(), a.bits());
        /// `f32::from_bits` of a `u32`, or `f64::from_bits` of a `u64`.
        FromBits(a) "from_bits" FromBits meaning::from_bits(a);
        /// `a.exp()`
        Exp(a) "exp" Float meaning::unary(a, f32::exp, f64::exp);
        /// `a.ln()`
        Ln(a) "ln" Float meaning::unary(a, f32::ln, f64::ln);
        /// `a.sin()`
        Sin(a) "sin" Float meaning::unary(a, f32::sin, f64::sin);
        /// `a.cos()`
        Cos(a) "cos" Float meaning::unary(a, f32::cos, f64::cos);
        /// `a.tanh()`
        Tanh(a) "tanh" Float meaning::unary(a, f32::tanh, f64::tanh);
        /// `a.powi(b)`, with `b` an `i32`.
        Powi(a, b) "powi" Powi meaning::powi(a, b);
        /// `a.powf(b)`
        Powf(a, b) "powf" Float meaning::binary(a, b, f32::powf, f64::powf);
        /// `a.exp2()`
        Exp2(a) "exp2" Float meaning::unary(a, f32::exp2, f64::exp2);
        /// `a.exp_m1()`
        ExpM1(a) "exp_m1" Float meaning::unary(a, f32::exp_m1, f64::exp_m1);
        /// `a.ln_1p()`
        Ln1p(a) "ln_1p" Float meaning::unary(a, f32::ln_1p, f64::ln_1p);
        /// `a.log2()`
        Log2(a) "log2" Float meaning::unary(a, f32::log2, f64::log2);
        /// `a.log10()`
        Log10(a) "log10" Float meaning::unary(a, f32::log10, f64::log10);
        /// `a.tan()`
        Tan(a) "tan" Float meaning::unary(a, f32::tan, f64::tan);
        /// `a.asin()`
        Asin(a) "asin" Float meaning::unary(a, f32::asin, f64::asin);
        /// `a.acos()`
        Acos(a) "acos" Float meaning::unary(a, f32::acos, f64::acos);
        /// `a.atan()`
        Atan(a) "atan" Float meaning::unary(a, f32::atan, f64::atan);
        /// `a.atan2(b)`
        Atan2(a, b) "atan2" Float meaning::binary(a, b, f32::atan2, f64::atan2);
        /// `a.sinh()`
        Sinh(a) "sinh" Float meaning::unary(a, f32::sinh, f64::sinh);
        /// `a.cosh()`
        Cosh(a) "cosh" Float meaning::unary(a, f32::cosh, f64::cosh);
        /// `a.asinh()`
        Asinh(a) "asinh" Float meaning::unary(a, f32::asinh, f64::asinh);
        /// `a.acosh()`
        Acosh(a) "acosh" Float meaning::unary(a, f32::acosh, f64::acosh);
        /// `a.atanh()`
        Atanh(a) "atanh" Float meaning::unary(a, f32::atanh, f64::atanh);
        /// `a.cbrt()`
        Cbrt(a) "cbrt" Float meaning::unary(a, f32::cbrt, f64::cbrt);
        /// `a.hypot(b)`
        Hypot(a, b) "hypot" Float meaning::binary(a, b, f32::hypot, f64::hypot);
    }
    other {
        /// A constant.
        Const(Literal),
        /// Rust's `as`. Any integer also casts to `char`, by its low 32 bits, and gives U+FFFD if those are no `char`.
        Cast(Value, Scalar),
        /// A shared view of constant elements.
        Data(Data),
        /// A stand-in on a path that won't use it: zero, an empty view, or a handle to nothing. Dropping such a handle
        /// does nothing, its view is empty, and Rust gets it as an empty array or as `()`. It can't change length.
        Placeholder(Type),
        /// A tuple of the operands.
        Tuple(Values),
        /// One field of a tuple.
        Field(Value, u32),
        /// The length of a view.
        Len(Value),
        /// `view[index]`, bounds-checked.
        Load(Value, Value),
        /// `view[index] = value`, bounds-checked.
        Store(Value, Value, Value),
        /// `view[start..end]`, bounds-checked.
        Subview(Value, Value, Value),
        /// `Part(view, index, field, count)`: a view of `count` neighbouring fields of one type, from `field` on, in the
        /// tuple `view[index]`. The index is bounds-checked.
        Part(Value, Value, u32, u32),
        /// The same view, for reading only.
        Share(Value),
        /// A new buffer: `vec![element; len]`.
        Alloc(Value, Value),
        /// Appends an element to a buffer.
        Push(Value, Value),
        /// Shortens a buffer to at most the given length.
        Truncate(Value, Value),
        /// A mutable view of all of a buffer. It is valid until the buffer is next pushed to, truncated or dropped.
        /// It never fails: the view of a dropped buffer is no longer valid from the start.
        View(Value),
        /// Frees a buffer or host value. What is never dropped is freed when the outermost call ends.
        Drop(Value),
        /// Fails with the message unless the operand is true.
        Assert(Value, Arc<str>),
        /// Calls a function or host function.
        Call(Callee, Values),
        /// Runs the first region if the operand is true, else the second. The results are what that region yields.
        If(Value, Region, Region),
        /// Runs `body` for each integer in `start..end`. The results are the last carried values.
        For {
            /// The first index.
            start: Value,
            /// The index past the last.
            end: Value,
            /// The values carried into the first pass.
            carried: Values,
            /// Takes the index and the carried values, and yields the next carried values.
            body: Region,
        },
        /// Runs `body` once, and again for as long as it asks. The results are the last carried values.
        Loop {
            /// The values carried into the first pass.
            carried: Values,
            /// Takes the carried values, and yields whether to go on, then the next carried values.
            body: Region,
        },
    }
}

impl ScalarOp {
    /// Whether this is a math function: one whose result depends on the [`Math`](crate::Math) option.
    pub fn is_math(self) -> bool {
        use ScalarOp::*;
        matches!(self, Exp | Exp2 | ExpM1 | Ln | Ln1p | Log2 | Log10 | Powi | Powf | Cbrt | Hypot)
            || matches!(self, Sin | Cos | Tan | Asin | Acos | Atan | Atan2)
            || matches!(self, Sinh | Cosh | Tanh | Asinh | Acosh | Atanh)
    }

    /// Whether [`Overflow`] matters to this op when its first operand is a `ty`.
    pub fn can_overflow(self, ty: Scalar) -> bool {
        ty.is_int() && matches!(self, Self::Add | Self::Sub | Self::Mul | Self::Neg | Self::Abs | Self::Shl | Self::Shr)
    }

    /// The result type on operands of these types, if the op takes them.
    pub fn result_type(self, operands: &[Scalar]) -> Option<Scalar> {
        (operands.len() == self.arity()).then(|| self.rule().result(operands)).flatten()
    }

    /// The result on constants, with std's math functions. `None` if the operands are ill-typed.
    pub fn evaluate(self, operands: &[Literal], overflow: Overflow) -> Option<Result<Literal, Fault>> {
        let types: SmallVec<[Scalar; 3]> = operands.iter().map(|operand| operand.ty()).collect();
        self.result_type(&types).map(|_| self.apply(operands, overflow))
    }
}

/// One listing of the operands of the other ops serves both `&` and `&mut`.
macro_rules! operands {
    ($op:expr, $iter:ident, $scalar:expr, $each:expr) => {
        match $op {
            Op::Cast(a, _) | Op::Field(a, _) | Op::Assert(a, _) | Op::If(a, ..) => smallvec![$each(a)],
            Op::Len(a) | Op::Share(a) | Op::View(a) | Op::Drop(a) => smallvec![$each(a)],
            Op::Part(a, b, ..) => smallvec![$each(a), $each(b)],
            Op::Load(a, b) | Op::Alloc(a, b) | Op::Push(a, b) | Op::Truncate(a, b) => smallvec![$each(a), $each(b)],
            Op::Store(a, b, c) | Op::Subview(a, b, c) => smallvec![$each(a), $each(b), $each(c)],
            Op::Tuple(list) | Op::Call(_, list) | Op::Loop { carried: list, .. } => list.$iter().map($each).collect(),
            Op::For { start, end, carried, .. } => [start, end].into_iter().chain(carried).map($each).collect(),
            op => $scalar(op),
        }
    };
}

impl Op {
    /// The name in IR text.
    pub fn name(&self) -> &'static str {
        match self {
            Op::Const(_) => "const",
            Op::Cast(..) => "cast",
            Op::Placeholder(_) => "placeholder",
            Op::Tuple(_) => "tuple",
            Op::Field(..) => "field",
            Op::Len(_) => "len",
            Op::Load(..) => "load",
            Op::Store(..) => "store",
            Op::Subview(..) => "subview",
            Op::Part(..) => "part",
            Op::Data(_) => "data",
            Op::Share(_) => "share",
            Op::Alloc(..) => "alloc",
            Op::Push(..) => "push",
            Op::Truncate(..) => "truncate",
            Op::View(_) => "view",
            Op::Drop(_) => "drop",
            Op::Assert(..) => "assert",
            Op::Call(..) => "call",
            Op::If(..) => "if",
            Op::For { .. } => "for",
            Op::Loop { .. } => "loop",
            _ => self.scalar().expect("every other op is scalar").name(),
        }
    }

    /// The values that the op itself uses, not counting those used inside its regions.
    pub fn operands(&self) -> Values {
        operands!(self, iter, Op::scalar_operands, Clone::clone)
    }

    /// The op with each operand replaced.
    #[must_use]
    pub fn map_operands(mut self, mut replace: impl FnMut(Value) -> Value) -> Op {
        let operands: SmallVec<[_; 4]> =
            operands!(&mut self, iter_mut, Op::scalar_operands_mut, std::convert::identity);
        operands.into_iter().for_each(|operand| *operand = replace(*operand));
        self
    }

    /// The regions that the op runs.
    pub fn regions(&self) -> SmallVec<[Region; 2]> {
        match *self {
            Op::If(_, then, otherwise) => smallvec![then, otherwise],
            Op::For { body, .. } | Op::Loop { body, .. } => smallvec![body],
            _ => SmallVec::new(),
        }
    }

    /// The op with each region replaced.
    #[must_use]
    pub fn map_regions(mut self, mut replace: impl FnMut(Region) -> Region) -> Op {
        match &mut self {
            Op::If(_, then, otherwise) => (*then, *otherwise) = (replace(*then), replace(*otherwise)),
            Op::For { body, .. } | Op::Loop { body, .. } => *body = replace(*body),
            _ => {}
        }
        self
    }
}
