//! Writes blocks of array operations, and functions in the IR, as StableHLO. Users reach it as `overdub::stablehlo`.
//!
//! StableHLO has no way to fail. So every check that can't be decided here feeds one number, which is the module's last
//! result: zero, or the number of the check that failed. Loops stop once it is set.
#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only `overdub` uses it, and documents what it exports")]

mod access;
mod block;
mod code;
mod exported;
mod math;
mod scalar;
mod text;

pub use exported::{Exported, Layout};
