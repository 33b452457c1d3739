//! The built-in passes of overdub. Users reach them as `overdub::passes`.
//!
//! They use only what a user's pass can use. [`Forward`], [`Reverse`], [`Jacobian`] and [`Vmap`] make new functions. Every
//! other [`Pass`] here but [`FastMath`] keeps results, failures and the order of effects exactly.
#![warn(missing_debug_implementations)]
#![forbid(unsafe_code)]

mod buffers;
mod common_subexpressions;
mod derivative;
mod fast_math;
mod fold;
mod fuse;
mod hoist;
mod inline;
mod merge_branches;
mod originals;
mod param;
mod slice;
mod specialise;
mod split;
#[doc(hidden)]
pub mod values;
mod vmap;

pub use buffers::RemoveBuffers;
#[doc(hidden)]
pub use buffers::frame_buffers;
pub use common_subexpressions::CommonSubexpressions;
pub use derivative::{ForgetRules, Forward, Jacobian, Reverse, Rules, chain_rule, has_slope};
pub use fast_math::FastMath;
pub use fold::{Fold, Unroll};
pub use fuse::{Fuse, FusionReport, RemoveTemporaries};
pub use hoist::Hoist;
pub use inline::Inline;
pub use merge_branches::MergeBranches;
use overdub_ir::{Module, Pass, Result, remove_dead_code};
pub use param::Param;
pub use slice::{Criterion, ForwardSlice, Listing};
#[doc(hidden)]
pub use slice::{slice_backward, slice_forward};
pub use specialise::Specialise;
pub use split::SplitMode;
#[doc(hidden)]
pub use split::{Log, Split, slice_io, split};
pub use vmap::Vmap;

/// Runs built-in passes in turn, with dead code removed after each.
fn run_all(module: &Module, passes: &[&dyn Pass]) -> Result<Module> {
    passes.iter().try_fold(module.clone(), |module, pass| Ok(remove_dead_code(&pass.run(&module)?)))
}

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
