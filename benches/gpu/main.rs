//! The checks of the GPU back end and its benchmark, as one program for a machine with a GPU. `scripts/gpu_check` builds it.
//!
//! Run it with `--test-threads 1 --nocapture`, so that the benchmark comes last and alone.
#![allow(dead_code, unused_imports, unused_macros, reason = "it shares a part of the suite's code")]

#[path = "../../tests/suite/conformance.rs"]
mod conformance;
#[path = "../../tests/suite/generated/mod.rs"]
mod generated;
#[path = "../../tests/suite/gpu"]
mod gpu {
    mod arrays;
    mod functions;
    pub mod kernels;
    mod sample;
    mod transformations;
}
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod timing;
