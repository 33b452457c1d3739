//! Evaluates lazy arrays. Types and lifetimes are the front's job: here an array is an address and a layout.

mod binding;
pub mod build;
mod cache;
#[cfg(feature = "cuda")]
pub mod device;
mod gemm;
mod gpu;
pub mod helpers;
mod layout;
pub mod node;
mod run;
pub mod scratch;
mod threads;
mod walk;

use std::cell::Cell;
use std::rc::Rc;

use overdub_arrays::{Plan, Scheduler};
use overdub_ir::{Callback, Result};
use overdub_jit::Options;

pub use self::binding::Memo;
use self::cache::Plans;
use self::node::Input;
pub use self::run::Prepared;
use self::walk::Recipe;
use super::owned::Shape;

/// What to compute, and how.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub values: &'a [Input],
    /// One for each value, or none for new arrays.
    pub targets: &'a [Input],
    /// The number of the [`Input::Target`] that the values may read.
    pub update: Option<u64>,
    pub options: Options,
    pub scheduler: Option<&'a dyn Scheduler>,
    pub defers_io: bool,
}

/// Where new results go.
pub struct Room<'a> {
    shapes: std::slice::Iter<'a, Shape>,
    addresses: &'a mut Vec<usize>,
}

impl<'a> Room<'a> {
    /// The shape of the next result, whose address must then be given.
    #[inline]
    pub(super) fn next_shape(&mut self) -> &'a Shape {
        self.shapes.next().expect("each result has a shape")
    }

    pub(super) fn give<T>(&mut self, start: *mut T) {
        self.addresses.push(start.expose_provenance());
    }
}

/// What a thread keeps between evaluations, so that one that it has seen before needs no lock and no allocation.
#[derive(Default)]
struct Workspace {
    recipe: Recipe,
    plans: Plans,
}

thread_local!(static WORKSPACE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) });

impl<'a> Job<'a> {
    #[inline]
    pub fn new(values: &'a [Input]) -> Job<'a> {
        Job { values, targets: &[], update: None, options: Options::new(), scheduler: None, defers_io: false }
    }

    pub fn plan(&self) -> Result<(Plan, Prepared)> {
        let built = build::build(self)?;
        built.plan(self)
    }

    /// The shapes of the values.
    pub fn shapes(&self) -> Result<Vec<Shape>> {
        Ok(build::build(self)?.shapes())
    }

    /// Runs the job. `allocate` makes room for each new result, and the results are initialised if this succeeds.
    ///
    /// # Safety
    /// The inputs are still borrowed, the targets exclusively. Each result gets room for its shape and type.
    #[inline]
    pub unsafe fn run(&self, io: &mut Vec<Callback>, allocate: impl FnOnce(&mut Room<'_>) -> Result<()>) -> Result<()> {
        with_workspace(|workspace| {
            let (prepared, Recipe { addresses, scalars, .. }) = (workspace.prepare(self)?, &mut workspace.recipe);
            allocate(&mut Room { shapes: prepared.shapes.iter(), addresses })?;
            // SAFETY: the plan is for these layouts, since they are in its key, and the caller vouches for the memory.
            unsafe { prepared.run(addresses, scalars, io) }
        })
    }

    fn is_cacheable(&self) -> bool {
        self.scheduler.is_none_or(|scheduler| scheduler.as_schedule().is_some())
    }
}

#[inline(always)]
fn with_workspace<R>(work: impl FnOnce(&mut Workspace) -> R) -> R {
    // An annotated function's host call may evaluate arrays too. It finds no workspace, and makes its own.
    let mut workspace = WORKSPACE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut workspace);
    // While the thread ends there is nowhere to keep it.
    let _ = WORKSPACE.try_with(|kept| kept.set(Some(workspace)));
    result
}

impl Workspace {
    fn prepare(&mut self, job: &Job<'_>) -> Result<Rc<Prepared>> {
        self.recipe.read(job);
        let is_cacheable = job.is_cacheable();
        if let Some(prepared) = self.plans.get(&self.recipe.key).filter(|_| is_cacheable) {
            return Ok(prepared);
        }
        let prepared = Rc::new(job.plan()?.1);
        if is_cacheable {
            self.plans.insert(&self.recipe.key, prepared.clone());
        }
        Ok(prepared)
    }
}

pub use self::build::element_type;
