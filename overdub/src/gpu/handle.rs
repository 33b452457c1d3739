//! Functions that are compiled for a GPU.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use overdub_ir::{Argument, Callback, Datum, Math, Module, Result};
use overdub_jit::{Executable, Options, Vectors};
use overdub_passes::Split;
use overdub_ptx::cuda::{Device, DeviceArgument, Loaded, Session};
use overdub_ptx::{GpuLoop, GpuProgram, Ptx};

use super::arguments::{DeviceArg, Pass, Passed};
use crate::signature::{read_result, with_arguments, with_arities};
use crate::{Arg, Halves, Program, Ret, Signature, Untyped};

impl<S: Signature> Program<S> {
    /// Compiles the program for `device`, with the default [`Options`].
    ///
    /// # Errors
    /// Those of [`ptx`](Self::ptx), and the driver's.
    pub fn cuda(&self, device: &Device) -> Result<Cuda<S>> {
        self.cuda_with(device, Options::new())
    }

    /// Compiles the program for `device`, with these options. Their vector width doesn't apply.
    pub fn cuda_with(&self, device: &Device, options: Options) -> Result<Cuda<S>> {
        Cuda::new(self, device, options.chosen_math(), None)
    }
}

impl<S: Signature> Halves<S> {
    /// Compiles the function for `device` and the callback for the host, with the default [`Options`].
    pub fn cuda(&self, device: &Device) -> Result<SlicedCuda<S>> {
        self.cuda_with(device, Options::new())
    }

    /// The same, with these options.
    pub fn cuda_with(&self, device: &Device, options: Options) -> Result<SlicedCuda<S>> {
        let math = options.chosen_math();
        let function = Cuda::new(&self.whole, device, math, Some(&self.split))?;
        Ok(SlicedCuda { function, replay: compile_replay(self.split.callback(), math)? })
    }
}

pub(crate) fn compile_replay(callback: &Module, math: Math) -> Result<Arc<Executable>> {
    Executable::compile(callback, Options::new().math(math).vectors(Vectors::Off)).map(Arc::new)
}

pub(crate) fn replay(callback: &Arc<Executable>, log: Vec<u64>) -> Callback {
    let callback = callback.clone();
    Callback::new(move |output| callback.call(&mut [log[..].into()], output).map(drop))
}

/// A function that runs on a GPU. Clones share the code.
pub struct Cuda<S = Untyped> {
    program: Arc<GpuProgram>,
    loaded: Arc<Loaded>,
    device: Device,
    signature: PhantomData<S>,
}

/// A function that runs on a GPU, and returns its IO as a [`Callback`]. If it fails, the error carries the IO from before
/// the failure. More IO in one kernel than [`Device::log_words`] is an error.
pub struct SlicedCuda<S = Untyped> {
    function: Cuda<S>,
    replay: Arc<Executable>,
}

/// What a call gives, and its log.
type Logged<R> = (Result<R>, Vec<u64>);

impl<S: Signature> Cuda<S> {
    fn new(whole: &Program<S>, device: &Device, math: Math, split: Option<&Split>) -> Result<Self> {
        whole.check_signature()?;
        let program = Arc::new(GpuProgram::new(&whole.module, math, split)?);
        Ok(Cuda { loaded: device.load(program.ptx())?, program, device: device.clone(), signature: PhantomData })
    }
}

impl<S> Cuda<S> {
    /// For each loop that isn't within a kernel's own work, whether it is a grid, and if not, why.
    pub fn loops(&self) -> &[GpuLoop] {
        self.program.loops()
    }

    /// The kernels.
    pub fn ptx(&self) -> &Ptx {
        self.program.ptx()
    }

    /// Runs the function on arguments that are checked at run time.
    pub fn call_untyped(&self, arguments: &mut [Argument<'_>]) -> Result<Vec<Datum>> {
        self.run_untyped(arguments).0
    }

    fn in_session<'a, R>(&'a self, run: impl FnOnce(&mut Session<'a>) -> Result<R>) -> Logged<R> {
        match Session::new(&self.device) {
            Ok(mut session) => (run(&mut session), std::mem::take(&mut session.log)),
            Err(error) => (Err(error), Vec::new()),
        }
    }

    fn run_untyped(&self, arguments: &mut [Argument<'_>]) -> Logged<Vec<Datum>> {
        self.in_session(|session| {
            Argument::check(arguments, self.program.entry())?;
            let mut arguments: Vec<_> = arguments.iter_mut().map(DeviceArgument::Host).collect();
            // SAFETY: the arguments were checked.
            unsafe { self.program.run(session, &self.loaded, &mut arguments) }
        })
    }

    /// `pass` gives arguments that fit the signature.
    fn run_resident<'a, R: Ret>(&'a self, pass: impl FnOnce(&mut Passed<'_, 'a>) -> Result<()>) -> Logged<R> {
        self.in_session(|session| {
            let mut passed = Passed { session, host: Default::default(), resident: Vec::new() };
            pass(&mut passed)?;
            let Passed { session, mut host, resident } = passed;
            let mut results = host.call(|arguments| {
                let mut arguments: Vec<_> = arguments.iter_mut().map(DeviceArgument::Host).collect();
                resident.into_iter().for_each(|(place, view)| arguments.insert(place, DeviceArgument::Resident(view)));
                // SAFETY: the signature was checked when the handle was made, and the session has borrowed the views.
                unsafe { self.program.run(session, &self.loaded, &mut arguments) }
            })?;
            read_result(&mut results)
        })
    }
}

impl<S> SlicedCuda<S> {
    /// [`Cuda::loops`]
    pub fn loops(&self) -> &[GpuLoop] {
        self.function.loops()
    }

    /// The kernels.
    pub fn ptx(&self) -> &Ptx {
        self.function.ptx()
    }

    /// Runs the function on arguments that are checked at run time.
    pub fn call_untyped(&self, arguments: &mut [Argument<'_>]) -> Result<(Vec<Datum>, Callback)> {
        self.with_io(self.function.run_untyped(arguments))
    }

    fn with_io<R>(&self, (outcome, log): Logged<R>) -> Result<(R, Callback)> {
        match (outcome, replay(&self.replay, log)) {
            (Ok(result), io) => Ok((result, io)),
            (Err(error), io) => Err(error.with_io(io)),
        }
    }
}

impl<S> Clone for Cuda<S> {
    fn clone(&self) -> Self {
        Cuda {
            program: self.program.clone(),
            loaded: self.loaded.clone(),
            device: self.device.clone(),
            signature: PhantomData,
        }
    }
}

impl<S> Clone for SlicedCuda<S> {
    fn clone(&self) -> Self {
        SlicedCuda { function: self.function.clone(), replay: self.replay.clone() }
    }
}

impl<S> fmt::Debug for Cuda<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cuda({})", self.program.entry().name())
    }
}

impl<S> fmt::Debug for SlicedCuda<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sliced{:?}", self.function)
    }
}

macro_rules! call {
    ($($name:ident $ty:ident $spare:ident)*) => {
        #[allow(clippy::too_many_arguments, unused_variables, reason = "the arity is the user's")]
        impl<R: Ret, $($ty: Arg),*> Cuda<fn($($ty),*) -> R> {
            /// Runs the function. Its slices are copied to the GPU, and the mutable ones back.
            ///
            /// It fails where the native one panics, with the failure of the first pass that has one.
            pub fn call(&self, $($name: $ty::At<'_>),*) -> Result<R> {
                read_result(&mut with_arguments!([$($name)*] |arguments| self.call_untyped(arguments))?)
            }

            /// Runs the function on arrays that are on the GPU. It doesn't wait for kernels that can't fail.
            pub fn call_on_device(&self, $(mut $name: impl DeviceArg<$ty>),*) -> Result<R> {
                $(let $name = &mut $name;)*
                self.run_resident(move |passed| Ok(())$(.and_then(|()| Pass::pass({ $name }, passed)))*).0
            }
        }

        #[allow(clippy::too_many_arguments, unused_variables, reason = "the arity is the user's")]
        impl<R: Ret, $($ty: Arg),*> SlicedCuda<fn($($ty),*) -> R> {
            /// [`Cuda::call`], which also gives the IO.
            pub fn call(&self, $($name: $ty::At<'_>),*) -> Result<(R, Callback)> {
                let mut log = Vec::new();
                let outcome = with_arguments!([$($name)*] |arguments| {
                    let outcome;
                    (outcome, log) = self.function.run_untyped(arguments);
                    outcome
                });
                self.with_io((outcome.and_then(|mut results| read_result(&mut results)), log))
            }

            /// [`Cuda::call_on_device`], which also gives the IO.
            pub fn call_on_device(&self, $(mut $name: impl DeviceArg<$ty>),*) -> Result<(R, Callback)> {
                $(let $name = &mut $name;)*
                self.with_io(self.function.run_resident(move |passed| Ok(())$(.and_then(|()| Pass::pass({ $name }, passed)))*))
            }
        }
    };
}

with_arities!(call);
