//! The CUDA back end of overdub. Users reach it as `overdub::gpu`.
//!
//! A kernel is ordinary IR in which [`Threads`] has put calls for what only a GPU has. A [`Unit`] writes kernels as PTX.
//! A [`GpuProgram`] finds the kernels in a function. With the feature `cuda`, a `Session` launches them.
#![allow(missing_docs, reason = "only `overdub` uses it, and documents what it exports")]
#![cfg_attr(not(feature = "cuda"), forbid(unsafe_code), allow(dead_code, reason = "only launches read some fields"))]

#[cfg(feature = "cuda")]
pub mod cuda;
mod emit;
mod intrinsic;
mod layout;
mod lower;
mod prepare;
mod program;
mod threads;

pub use emit::{Kernel, Ptx, Unit};
pub use intrinsic::Space;
pub use prepare::{logs_only_words, prepare};
pub use program::{GpuLoop, GpuProgram};
pub use threads::{BLOCK, Threads, WARP};
