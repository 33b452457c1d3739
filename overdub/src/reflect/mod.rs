//! From what `#[overdub]` emits to IR.

pub mod erased;
pub mod lower;
mod names;
mod numbers;
pub mod registry;
pub mod std_functions;
pub mod syntax;
pub mod thunk;
pub mod witness;
