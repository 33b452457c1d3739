//! From what `#[overdub]` emits to IR.

pub mod lower;
pub mod names;
mod numbers;
pub mod registry;
pub mod syntax;
pub mod thunk;
pub mod witness;
