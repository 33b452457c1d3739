//! The GPU as one more back end. The suite emulates it and `gpu-check` doesn't, unless `OVERDUB_GPU` is `driver` or `emulator`.

use std::sync::LazyLock;

use overdub::gpu::{Device, Ptx, SlicedCuda};
use overdub::ir::Output;
use overdub::{Interpreter, Math, Program, Result, Signature, SplitMode};

use super::backends::{Input, Outcome, difference, observe};
use super::guarded::Edge;

pub fn is_emulated() -> bool {
    std::env::var_os("OVERDUB_GPU").map_or(env!("CARGO_CRATE_NAME") != "gpu", |choice| choice != "driver")
}

pub fn device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        is_emulated().then(ptx_emulator::install);
        Device::new(0).unwrap().heap_bytes(8 << 20).log_words(1 << 16)
    });
    &DEVICE
}

/// The handle, or nothing if it was refused and the program does need the host.
#[track_caller]
pub fn unless_hosted<S: Signature, H>(program: &Program<S>, handle: Result<H>) -> Option<H> {
    let needs_host = |message: &str| {
        let text = program.to_string();
        message.starts_with("this can't run on the GPU") && (text.contains("host ") || message.contains("std's `"))
    };
    handle.inspect_err(|error| assert!(needs_host(error.message()), "{error}\n{program}")).ok()
}

/// A program on the GPU, with its printing sliced out.
pub struct OnGpu {
    sliced: SlicedCuda,
    /// What it is compared with, where the others use math functions that a GPU lacks.
    reference: Option<Interpreter>,
}

impl OnGpu {
    pub fn new(program: &Program, math: Math) -> Option<OnGpu> {
        // IO whose result is needed can't be split off.
        let halves =
            program.split_io(SplitMode::Capture).inspect_err(|_| assert!(!program.host_calls().is_empty())).ok()?;
        let lacks_math = math == Math::Std && halves.cuda_with(device(), overdub::Options::new().math(math)).is_err();
        let sliced = unless_hosted(
            program,
            halves.cuda_with(device(), overdub::Options::new().math(if lacks_math { Math::Accurate } else { math })),
        )?;
        Some(OnGpu { sliced, reference: lacks_math.then(|| program.interpret().unwrap()) })
    }

    pub fn ptx(&self) -> &Ptx {
        self.sliced.ptx()
    }

    pub fn grid_passes(&self) -> u64 {
        self.sliced.loops().iter().map(|report| report.grid_passes()).sum()
    }

    #[track_caller]
    pub fn agrees(&self, inputs: &[Input], expected: &Outcome) {
        let own = self
            .reference
            .as_ref()
            .map(|own| observe(inputs, Edge::End, |arguments, output| own.call_untyped(arguments, output)));
        let (expected, before) = (own.as_ref().unwrap_or(expected), self.grid_passes());
        let mut actual = observe(inputs, Edge::End, |arguments, output| {
            let Output::Writer(writer) = output else { unreachable!("the text is kept") };
            match self.sliced.call_untyped(arguments) {
                Ok((results, io)) => io.write_to(writer).map(|()| results),
                Err(mut error) => error.take_io().unwrap().write_to(writer).and(Err(error)),
            }
        });
        // After a failure in a grid, what is written is unspecified.
        if expected.results.is_err() && self.grid_passes() > before {
            actual.written.clone_from(&expected.written);
        }
        assert!(actual == *expected, "on the GPU: {}\n{}", difference(inputs, expected, &actual), self.ptx());
    }
}
