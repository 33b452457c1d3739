//! Compiles and runs the Rust in the README and in these pages.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("arrays.md")]
#[doc = include_str!("contexts.md")]
#[doc = include_str!("expressions.md")]
#[doc = include_str!("gpu.md")]
#[doc = include_str!("gradients.md")]
#[doc = include_str!("graphs.md")]
#[doc = include_str!("index-notation.md")]
#[doc = include_str!("passes.md")]
#[doc = include_str!("random.md")]
#[doc = include_str!("slicing.md")]
#[doc = include_str!("splitting.md")]
#[doc = include_str!("tracing.md")]
#[doc = include_str!("vector-loops.md")]
#[doc = include_str!("viewer.md")]
#[doc = include_str!("xla.md")]
struct Pages;

/// Annotated code in a crate of its own, for the tests to call.
#[path = "../tests/suite/support/library.rs"]
pub mod library;
