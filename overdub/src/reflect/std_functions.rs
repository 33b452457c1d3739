//! The methods of std's scalars that have IR.

use std::any::TypeId;
use std::sync::LazyLock;

use overdub_ir::{Builder, Expr, Overflow, Scalar, ScalarOp};

use super::erased::identity;
use super::numbers::{Outcome, method};

/// A float method that can also be called by its path, as `f64::sin(x)`.
pub(crate) struct FloatFunction {
    pub id: TypeId,
    pub name: &'static str,
    pub ty: Scalar,
}

macro_rules! float_functions {
    ($($name:ident)*) => {
        vec![$(
            FloatFunction { id: identity(&f32::$name), name: stringify!($name), ty: Scalar::F32 },
            FloatFunction { id: identity(&f64::$name), name: stringify!($name), ty: Scalar::F64 },
        )*]
    };
}

static FLOAT_FUNCTIONS: LazyLock<Vec<FloatFunction>> = LazyLock::new(|| {
    float_functions! {
        exp ln sin cos tanh sqrt powi powf abs min max mul_add floor ceil trunc round round_ties_even
        copysign recip is_nan to_bits from_bits
    }
});

impl FloatFunction {
    pub fn with_id(id: TypeId) -> Option<&'static FloatFunction> {
        FLOAT_FUNCTIONS.iter().find(|function| function.id == id)
    }

    pub fn named(name: &str, ty: Scalar) -> Option<&'static FloatFunction> {
        FLOAT_FUNCTIONS.iter().find(|function| function.ty == ty && function.name == name)
    }

    /// The op of a function that contexts can replace.
    pub fn replaceable_op(&self) -> Option<ScalarOp> {
        op_named(self.name).filter(|&op| op.is_math() || op == ScalarOp::Sqrt)
    }

    /// Emits the function on `operands`, which have its parameter types.
    pub fn emit<'ir>(&self, operands: &[Expr<'ir>]) -> Option<Expr<'ir>> {
        scalar_method(self.ty, self.name, operands)
    }
}

fn op_named(name: &str) -> Option<ScalarOp> {
    ScalarOp::ALL.iter().copied().find(|op| op.name() == name)
}

/// Emits `op`, if `operands` fit it.
pub(crate) fn emit<'ir>(op: ScalarOp, operands: &[Expr<'ir>]) -> Option<Expr<'ir>> {
    op.result_type(&operands.iter().map(|operand| operand.scalar()).collect::<Option<Vec<_>>>()?)?;
    Some(operands[0].builder().emit(op.with(&operands.iter().map(|operand| operand.id()).collect::<Vec<_>>())?))
}

/// Runs `emit` with integer arithmetic that wraps, whatever the user's build does.
pub(crate) fn wrapping<T>(ir: &Builder, emit: impl FnOnce() -> T) -> T {
    let overflow = ir.set_overflow(Overflow::Wrap);
    let emitted = emit();
    ir.set_overflow(overflow);
    emitted
}

/// Emits the method `name`, if it has IR, takes `self` by value and returns a scalar.
pub(crate) fn scalar_method<'ir>(owner: Scalar, name: &str, operands: &[Expr<'ir>]) -> Option<Expr<'ir>> {
    match method(owner, name, operands).filter(|_| !name.contains("ascii"))? {
        Outcome::Scalar(result) => Some(result),
        _ => None,
    }
}
