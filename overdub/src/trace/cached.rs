//! A closure that is traced again for each new structure of its arguments.

use std::fmt;
use std::sync::Arc;

use overdub_ir::Result;

use super::traced::{InMemory, structure_of};
use super::tree::Parts;
use super::{Outcome, Structure, Trace, Tracers, Tree};
use crate::cache::Cache;

/// A function that keeps a [`Trace`] for each [`Structure`] that it has been called with.
pub struct Cached<X, Y, F> {
    function: F,
    traces: Cache<Structure, Arc<Trace<X, Y>>>,
}

/// `function`, traced once for each set of shapes, lengths of `Vec`s and [`Static`](super::Static) values.
///
/// ```
/// use overdub::trace::{Static, Traced, cached};
///
/// let power = cached(|(x, Static(n)): (Traced<f64>, Static<i32>)| x.powi(n));
/// assert_eq!(power.call(([2.0, 3.0], Static(2)))?, [4.0, 9.0]);
/// assert_eq!(power.call(([2.0], Static(3)))?, [8.0]);
/// # Ok::<(), overdub::Error>(())
/// ```
pub fn cached<X: Tracers, R: Outcome, F: Fn(X) -> R>(function: F) -> Cached<X, <R::Tree as Tree>::Traced, F> {
    Cached { function, traces: Cache::default() }
}

impl<X: Tracers, Y: Tracers, R: Outcome<Tree: Tree<Traced = Y>>, F: Fn(X) -> R> Cached<X, Y, F> {
    /// [`Trace::call`] of the trace for these arguments.
    #[track_caller]
    pub fn call(&self, arguments: impl Tree<Traced = X>) -> Result<Y::Values> {
        let arguments = InMemory::of(&arguments)?;
        self.for_structure(&arguments.structure)?.call_with(&arguments)
    }

    /// The trace for these arguments, whose elements are not read.
    #[track_caller]
    pub fn trace(&self, arguments: impl Tree<Traced = X>) -> Result<Arc<Trace<X, Y>>> {
        self.for_structure(&structure_of(&Parts::of(&arguments))?)
    }

    #[track_caller]
    fn for_structure(&self, structure: &Structure) -> Result<Arc<Trace<X, Y>>> {
        if let Some(known) = self.traces.get(structure) {
            return Ok(known);
        }
        Ok(self.traces.keep(structure.clone(), Arc::new(Trace::new(structure.clone(), &self.function)?)))
    }
}

impl<X, Y, F> fmt::Debug for Cached<X, Y, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.traces.entries().values()).finish()
    }
}
