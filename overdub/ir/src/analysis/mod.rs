//! What passes can ask about a module. [`EffectTable`](crate::EffectTable) is the coarse view of effects.

mod host_calls;
mod memory;
mod merges;
mod uses;

pub use host_calls::HostCall;
pub use memory::{Memory, Storage, Touch};
pub use merges::Merge;
pub use uses::{Use, Uses};
