//! A job as kernels for a GPU.

use std::any::Any;
use std::sync::Arc;

use overdub_arrays::plan::{GpuPlan, GpuStep};
use overdub_ir::{Error, Location, Module, Result};
use overdub_passes::{SplitMode, slice_io};
use overdub_ptx::{Kernel, Ptx, Unit, logs_only_words, prepare};

use super::{Job, build};
use crate::array::owned::Shape;

#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only a launch needs the shapes"))]
pub struct GpuJob {
    pub plan: GpuPlan,
    /// Those of the new results.
    pub shapes: Vec<Shape>,
    pub location: Option<Location>,
    pub _kept: Vec<Arc<dyn Any + Send + Sync>>,
}

impl GpuJob {
    /// Adds the kernel of a step to `unit`. Gives the callback of its IO too, if that is deferred.
    pub fn emit(
        &self,
        step: &GpuStep,
        job: &Job<'_>,
        about: &str,
        unit: &mut Unit,
    ) -> Result<(Kernel, Option<Module>)> {
        let module = &step.kernel.module;
        let defers_io = job.defers_io && module.host_calls().iter().any(|call| call.host().only_does_io());
        let mut emit = || {
            let mut split = defers_io.then(|| slice_io(module, SplitMode::Capture)).transpose()?;
            // A string can't be made on the device, but the callback can often make it instead.
            if split.as_ref().is_some_and(|split| !logs_only_words(split)) {
                split = Some(slice_io(module, SplitMode::Recompute)?);
            }
            let kernel =
                unit.add(&prepare(module, job.options.chosen_math(), split.as_ref())?, step.kernel.words.len(), about)?;
            Ok((kernel, split.map(|split| split.callback().clone())))
        };
        emit().map_err(|error: Error| error.at(&self.location))
    }
}

impl Job<'_> {
    pub fn ptx(&self) -> Result<Ptx> {
        let (planned, mut unit) = (build::build(self)?.gpu_plan(self, &[])?, Unit::default());
        planned.plan.steps.iter().try_for_each(|step| planned.emit(step, self, &step.text, &mut unit).map(drop))?;
        Ok(unit.finish())
    }
}
