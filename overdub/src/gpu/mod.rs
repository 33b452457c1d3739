//! The same functions and arrays as CUDA PTX. `docs/gpu.md` is the guide.
//!
//! [`Program::ptx`] needs no feature and no GPU. With the feature `cuda`, a `Device` runs the kernels, and needs only
//! NVIDIA's driver.

#[cfg(feature = "cuda")]
mod arguments;
#[cfg(feature = "cuda")]
mod handle;

use overdub_ir::{Math, Result};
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
        self.ptx_with(Math::Accurate)
    }

    /// The program's kernels, with this math. std's math functions are calls of the host.
    pub fn ptx_with(&self, math: Math) -> Result<Ptx> {
        Ok(GpuProgram::new(&self.module, math, None)?.ptx().clone())
    }
}

impl<S: Signature> Halves<S> {
    /// The kernels of the function, which write what the callback needs to a log.
    pub fn ptx(&self) -> Result<Ptx> {
        Ok(GpuProgram::new(&self.whole.module, Math::Accurate, Some(&self.split))?.ptx().clone())
    }
}
