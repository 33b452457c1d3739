//! Generates Rust programs, and compares rustc's build of each with the interpreter, every exact pass and every back end.
//!
//! A [`Batch`] of programs is one executable. It links this crate, runs each program in every way, and prints a
//! transcript of each run. The transcripts of one program on one input must all be equal.

mod batch;
mod generate;
pub mod harness;
mod inputs;
mod planted;
mod report;
pub mod signatures;

pub use batch::Batch;
pub use generate::program;
// A batch links this crate under the name `overdub`, so it can't get a different build of overdub than the harness has.
#[doc(hidden)]
pub use overdub::*;
pub use planted::PLANTED;
pub use report::{Finding, Report};
