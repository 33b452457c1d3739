//! Compiles and runs the Rust in the README and in these pages.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("arrays.md")]
#[doc = include_str!("contexts.md")]
#[doc = include_str!("index-notation.md")]
#[doc = include_str!("passes.md")]
#[doc = include_str!("slicing.md")]
#[doc = include_str!("splitting.md")]
#[doc = include_str!("vector-loops.md")]
struct Pages;

/// Annotated code in a crate of its own, for the tests to call.
#[path = "../tests/suite/support/library.rs"]
pub mod library;
