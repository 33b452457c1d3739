//! The built-in passes of overdub. Users reach them as `overdub::passes`.
//!
//! They use only what a user's pass can use. All but [`FastMath`] and [`slice_io`] keep results, failures and the order
//! of effects exactly.
#![forbid(unsafe_code)]

mod common_subexpressions;
mod fast_math;
mod fold;
mod hoist;
mod inline;
mod merge_branches;
mod slice_io;

pub use common_subexpressions::CommonSubexpressions;
pub use fast_math::FastMath;
pub use fold::Fold;
pub use hoist::Hoist;
pub use inline::Inline;
pub use merge_branches::MergeBranches;
use overdub_ir::{Module, Pass, Result, remove_dead_code};
pub use slice_io::{SlicedModule, slice_io};

/// Removes what no result or effect depends on. `apply` does this after every pass.
#[derive(Clone, Copy, Debug)]
pub struct DeadCode;

impl Pass for DeadCode {
    fn name(&self) -> &str {
        "dead code"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        Ok(remove_dead_code(module))
    }
}
