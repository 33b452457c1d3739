//! The tests of the public API. They are one binary, since each binary takes a while to link.

mod broadcast;
mod conformance;
mod contexts;
mod elements;
mod examples;
mod failures;
mod generated;
mod handles;
mod ir_text;
mod limits;
mod math;
mod memory;
mod operators;
mod passes;
mod random_programs;
mod reductions;
mod reflection;
mod refusals;
mod slice_io;
mod subset;
mod support;
mod transparency;
mod vector_loops;
