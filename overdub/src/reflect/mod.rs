//! From what `#[overdub]` emits to IR.

pub mod erased;
pub mod lower;
pub mod registry;
pub mod shown;
pub mod std_functions;
pub mod syntax;
pub mod witness;
