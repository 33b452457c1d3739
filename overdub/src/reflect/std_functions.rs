//! The math functions that a context can replace.

use std::any::TypeId;
use std::sync::LazyLock;

use overdub_ir::{Scalar, ScalarOp};

use super::erased::identity;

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
    float_functions! { exp ln sin cos tanh sqrt powi powf }
});

impl FloatFunction {
    pub fn with_id(id: TypeId) -> Option<&'static FloatFunction> {
        FLOAT_FUNCTIONS.iter().find(|function| function.id == id)
    }

    pub fn named(name: &str, ty: Scalar) -> Option<&'static FloatFunction> {
        FLOAT_FUNCTIONS.iter().find(|function| function.ty == ty && function.name == name)
    }

    pub fn op(&self) -> Option<ScalarOp> {
        ScalarOp::ALL.iter().copied().find(|op| op.name() == self.name)
    }
}
