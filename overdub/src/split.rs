//! A program split into a function and a callback.

use std::fmt;
use std::sync::Arc;

use overdub_ir::{Function, HostCall, Inst, Result};
use overdub_passes::{Split, SplitMode};

use crate::{Program, Signature, Untyped};

impl<S: Signature> Program<S> {
    /// Moves the ops that `select` chooses into a callback, through callees, branches, loops and recursion.
    ///
    /// A chosen branch, loop or call moves whole.
    ///
    /// # Errors
    /// The function needs the result of a chosen op, or can see memory that it writes.
    pub fn split(&self, mode: SplitMode, select: impl FnMut(&Function, Inst) -> bool) -> Result<Halves<S>> {
        overdub_passes::split(&self.module, mode, select).map(|split| Halves::new(self, split))
    }

    /// [`split`](Self::split), choosing the print macros, `dbg!`, log events and marked effects.
    pub fn split_io(&self, mode: SplitMode) -> Result<Halves<S>> {
        overdub_passes::slice_io(&self.module, mode).map(|split| Halves::new(self, split))
    }
}

/// A function with the signature `S`, and the callback that was split off it. Both are IR.
pub struct Halves<S = Untyped> {
    pub(crate) split: Arc<Split>,
    /// Its signature is checked when the halves are compiled.
    pub(crate) whole: Program<S>,
}

impl<S> Halves<S> {
    fn new(whole: &Program<S>, split: Split) -> Self {
        Halves { split: Arc::new(split), whole: whole.clone() }
    }

    /// The function, which takes the log after its own parameters.
    pub fn function(&self) -> Program {
        Program::from_verified(self.split.function().clone())
    }

    /// The callback, which takes the log.
    pub fn callback(&self) -> Program {
        Program::from_verified(self.split.callback().clone())
    }

    /// The host calls that stay in the function. Those that may do IO do it before the callback's.
    pub fn host_calls(&self) -> Vec<HostCall> {
        self.split.host_calls()
    }
}

impl<S> Clone for Halves<S> {
    fn clone(&self) -> Self {
        Halves { split: self.split.clone(), whole: self.whole.clone() }
    }
}

impl<S> fmt::Debug for Halves<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Halves({})", self.split.function().entry().name())
    }
}
