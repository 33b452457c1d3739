//! Turns whole-array operations into loops in the IR. Users reach it as `overdub::array`.
//!
//! A [`Graph`] holds the operations, with their shapes. [`Plan::new`] fuses them into loop nests and schedules those.
//! Each nest is a [`Kernel`], which is free of lengths and strides and so can be cached, and the numbers to call it with.
#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only `overdub` uses it, and documents what it exports")]

mod affine;
pub mod block;
pub mod gpu;
pub mod graph;
mod nest;
pub mod notation;
pub mod plan;
mod schedule;

pub use affine::Affine;
pub use graph::Graph;
pub use nest::Kernel;
pub use overdub_notation::Reducer;
pub use plan::Plan;
pub use schedule::{DefaultScheduler, LoopNest, Schedule, Scheduler};

pub type Shape = smallvec::SmallVec<[usize; 4]>;

/// The product of `lengths`, in a type that can't overflow.
fn volume(lengths: impl IntoIterator<Item = usize>) -> f64 {
    lengths.into_iter().map(|len| len as f64).product()
}
