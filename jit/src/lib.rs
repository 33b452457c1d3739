//! The machine-code back ends of overdub. Users reach them through `overdub::jit`.
//!
//! Cranelift compiles every function. Loops that the vectoriser accepts also get a kernel, from the direct AVX-512 or
//! AVX2 emitter or from Cranelift's 128-bit vectors. Run-time expressions go through [`tape`], which skips Cranelift.

mod cranelift;
mod disassembly;
mod divisibility;
mod executable;
mod light;
mod optimise;
mod options;
mod report;
mod runtime;
mod stage_sums;
pub mod tape;
mod unroll_recursion;
mod vector;
mod x86;

pub use disassembly::{Disassembly, MachineInstruction, MachineRoutine};
pub use executable::Executable;
#[cfg(feature = "aarch64")]
pub use executable::compile_for_aarch64;
pub use light::{LightArguments, LightWords};
pub use options::{Options, Vectors};
pub use report::{LoopReport, Obstacle};
