//! From what `#[overdub]` emits to IR.

pub mod erased;
pub mod lower;
#[allow(dead_code, unused_imports, reason = "reflection has no use yet for results other than scalars")]
mod numbers;
pub mod registry;
pub mod shown;
pub mod std_functions;
pub mod syntax;
pub mod witness;
