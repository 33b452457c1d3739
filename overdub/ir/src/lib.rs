//! The typed IR of overdub. Users reach it as `overdub::ir`.
//!
//! A [`Module`] holds [`Function`]s in SSA form with structured regions. A [`Builder`] makes them, [`verify`] checks
//! them, [`interpret`] gives their reference meaning, and a [`Pass`] turns one module into another.
#![warn(missing_debug_implementations)]
#![forbid(unsafe_code)]

mod analysis;
mod arena;
mod builder;
mod data;
mod effects;
mod error;
mod expr;
mod fault;
mod function;
mod host;
mod interpret;
mod literal;
mod location;
pub mod math;
mod module;
mod names;
mod op;
mod output;
mod packed;
mod pass;
mod scalar;
mod text;
mod transform;
mod types;
mod typing;
mod verify;

pub use analysis::{HostCall, Memory, Merge, Storage, Touch, Use, Uses};
pub use builder::Builder;
pub use data::{Argument, Array, Datum, HostValue, Primitive, Slice, SliceMut};
pub use effects::{EffectTable, Effects};
pub use error::{Error, ErrorKind, Result};
pub use expr::{Expr, Operand};
pub use fault::Fault;
pub use function::{Function, Inst, Overflow, Region, Value, Values};
pub use host::{Host, Thunk};
pub use interpret::{MAX_CALL_DEPTH, interpret};
pub use literal::Literal;
pub use location::{Location, Source};
pub use math::Math;
pub use module::{FunctionId, FunctionRef, Module};
pub use names::{Assignment, Point};
pub use op::{Callee, Op, ScalarOp};
pub use output::{Callback, Output, Stream};
pub use packed::Data;
#[doc(hidden)]
pub use packed::{AlignedBytes, Packed};
pub use pass::{ModulePass, Pass, Pipeline, Rewrite, remove_dead_code};
pub use text::TEXT_VERSION;
pub use transform::{Copier, Transform, Verbatim};
pub use types::{Access, Aggregate, Scalar, Signature, Type};
pub use verify::{MAX_NESTING, verify};
