//! The same functions and arrays as CUDA PTX. `docs/gpu.md` is the guide.
//!
//! [`Program::ptx`] needs no feature and no GPU. With the feature `cuda`, a `Device` runs the kernels, and needs only
//! NVIDIA's driver.

#[cfg(feature = "cuda")]
mod arguments;
#[cfg(feature = "cuda")]
mod handle;

use overdub_ir::{Math, Result};
use overdub_passes::Split;
use overdub_ptx::GpuProgram;
pub use overdub_ptx::Ptx;
#[cfg(feature = "cuda")]
pub use overdub_ptx::{
    GpuLoop,
    cuda::{Device, cudarc},
};

#[cfg(feature = "cuda")]
pub use self::arguments::DeviceArg;
#[cfg(feature = "cuda")]
pub use self::handle::{Cuda, SlicedCuda};
#[cfg(feature = "cuda")]
pub(crate) use self::handle::{compile_replay, replay};
#[cfg(feature = "cuda")]
pub use crate::array::on_device::*;
use crate::{Halves, Program, Signature};

impl<S: Signature> Program<S> {
    /// The program's kernels, with [`Math::Accurate`]. Each independent `for` loop is a grid.
    ///
    /// # Errors
    /// It calls the host, or takes or returns a value that lives there.
    pub fn ptx(&self) -> Result<Ptx> {
        kernels(self, Math::Accurate, None)
    }

    /// The program's kernels, with these options. std's math functions are calls of the host.
    #[cfg(feature = "jit")]
    pub fn ptx_with(&self, options: crate::Options) -> Result<Ptx> {
        kernels(self, options.chosen_math(), None)
    }
}

impl<S: Signature> Halves<S> {
    /// The kernels of the function, which write what the callback needs to a log.
    pub fn ptx(&self) -> Result<Ptx> {
        kernels(&self.whole, Math::Accurate, Some(&self.split))
    }

    /// The same, with these options.
    #[cfg(feature = "jit")]
    pub fn ptx_with(&self, options: crate::Options) -> Result<Ptx> {
        kernels(&self.whole, options.chosen_math(), Some(&self.split))
    }
}

fn kernels<S>(program: &Program<S>, math: Math, split: Option<&Split>) -> Result<Ptx> {
    Ok(GpuProgram::new(&program.module, math, split)?.ptx().clone())
}
