//! A job's plan together with its data, so that running it again needn't read the expression.

use std::rc::Rc;

use overdub_ir::{Callback, Result};

use super::node::Input;
use super::walk::Recipe;
use super::{Job, Prepared, Room};
use crate::array::owned::Shape;

/// What an evaluation keeps between its runs. The first leaves nothing, since most have no second.
#[derive(Default)]
pub enum Memo {
    #[default]
    New,
    RanOnce,
    Bound(Box<Binding>),
}

pub struct Binding {
    prepared: Rc<Prepared>,
    /// Those of the targets come first.
    addresses: Vec<usize>,
    buffers: usize,
    scalars: Vec<u64>,
    /// The shape and strides of each target, unless the job always has the same ones.
    targets: Vec<(Shape, Option<Vec<isize>>)>,
}

/// Those that may differ between runs.
fn varying_targets<'a>(job: &Job<'a>) -> &'a [Input] {
    if job.update.is_some() { &[] } else { job.targets }
}

impl Binding {
    /// # Safety
    /// The job's arrays are borrowed.
    unsafe fn new(job: &Job<'_>) -> Result<Option<Binding>> {
        // SAFETY: as the caller promises.
        let layouts = varying_targets(job).iter().map(|target| unsafe { target.layout() });
        let targets = layouts.map(|layout| layout.map(|own| (own.shape.into(), own.strides.map(Vec::from))));
        let Some(targets) = targets.collect::<Option<_>>().filter(|_| job.is_cacheable()) else { return Ok(None) };
        super::with_workspace(|workspace| {
            let (prepared, Recipe { addresses, scalars, .. }) = (workspace.prepare(job)?, &workspace.recipe);
            let (buffers, addresses, scalars) = (addresses.len(), addresses.clone(), scalars.clone());
            Ok(Some(Binding { prepared, addresses, buffers, scalars, targets }))
        })
    }

    /// Takes the addresses of the job's targets. Returns whether they have the layouts that were planned for.
    ///
    /// # Safety
    /// The job's arrays are borrowed.
    #[inline]
    unsafe fn aim(&mut self, job: &Job<'_>) -> bool {
        self.addresses.truncate(self.buffers);
        let mut targets = varying_targets(job).iter().zip(&self.targets).zip(&mut self.addresses);
        varying_targets(job).len() == self.targets.len()
            && targets.all(|((target, (shape, strides)), address)| {
                // SAFETY: as the caller promises.
                unsafe { target.layout() }.is_some_and(|layout| {
                    *address = layout.start;
                    layout.shape.iter().eq(shape) && layout.strides == strides.as_deref()
                })
            })
    }
}

impl Memo {
    /// [`Job::run`], which this may make quicker.
    ///
    /// # Safety
    /// That of `Job::run`. The jobs of one memo differ only in their targets, and not in the types of those.
    #[inline]
    pub unsafe fn run(
        &mut self,
        job: &Job<'_>,
        io: &mut Vec<Callback>,
        allocate: impl FnOnce(&mut Room<'_>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: as the caller promises. A binding is used only if its targets have the layouts of these.
        unsafe {
            if let Memo::RanOnce = self {
                *self = Binding::new(job)?.map_or(Memo::RanOnce, |binding| Memo::Bound(Box::new(binding)));
            }
            if let Memo::Bound(binding) = self
                && binding.aim(job)
            {
                let Binding { prepared, addresses, scalars, .. } = &mut **binding;
                allocate(&mut Room { shapes: prepared.shapes.iter(), addresses })?;
                return prepared.run(addresses, scalars, io);
            }
            *self = Memo::RanOnce;
            job.run(io, allocate)
        }
    }
}
