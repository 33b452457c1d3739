//! Where compiled operators run.

use overdub_ir::{Argument, Datum, Output, Result};

#[cfg(feature = "cuda")]
use crate::gpu::{Cuda, Device};
use crate::{Jit, Program};

#[derive(Clone)]
pub(super) enum Processor {
    Cpu,
    #[cfg(feature = "cuda")]
    Gpu(Device),
}

pub(super) enum Code {
    Cpu(Jit),
    #[cfg(feature = "cuda")]
    Gpu(Cuda),
}

impl Processor {
    pub fn is_cpu(&self) -> bool {
        matches!(self, Processor::Cpu)
    }

    pub fn compile(&self, program: &Program) -> Result<Code> {
        match self {
            Processor::Cpu => program.jit().map(Code::Cpu),
            #[cfg(feature = "cuda")]
            Processor::Gpu(device) => program.cuda(device).map(Code::Gpu),
        }
    }
}

impl Code {
    pub fn call(&self, arguments: &mut [Argument<'_>]) -> Result<Vec<Datum>> {
        match self {
            Code::Cpu(jit) => jit.call_untyped(arguments, &mut Output::Standard),
            #[cfg(feature = "cuda")]
            Code::Gpu(cuda) => cuda.call_untyped(arguments),
        }
    }
}

#[cfg(feature = "cuda")]
impl super::Operator {
    /// The same operator on a GPU, with the gradient too if it is an [array operator](Self::array). Nodes keep their
    /// values on the host, so each run copies its arguments there and its result back.
    ///
    /// # Errors
    /// The operator is a closure of Rust code. What else can't run there is an error of the first demand.
    #[track_caller]
    pub fn on(&self, device: &Device) -> Result<Self> {
        let Some(body) = self.body().moved_to(Processor::Gpu(device.clone())) else {
            let message = format!("`{}` runs Rust code, which can't run on the GPU", self.name());
            let error = overdub_ir::Error::new(overdub_ir::ErrorKind::Unsupported, message);
            let error = error.with_help("make it with `Operator::function` or `Operator::array`");
            return Err(super::types::at(error, std::panic::Location::caller()));
        };
        Ok(self.with_body(body))
    }
}
