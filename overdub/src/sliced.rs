//! Compiled functions whose IO is deferred.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use overdub_ir::{Argument, Callback, Datum, HostCall, Output, Result};
use overdub_jit::{Executable, LoopReport, Options, Vectors};
use overdub_passes::{Log, Split, SplitMode};

use crate::signature::{read_result, with_arguments, with_arities};
use crate::{Arg, Func, Halves, Jit, Program, Ret, Signature, reflect};

/// Compiles an annotated function with its printing moved into a callback.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn add(a: i32, b: i32) -> i32 {
///     let c = a + b;
///     println!("c = {c}");
///     c
/// }
///
/// let (sum, io) = slice_io(add)?.call(2, 3)?;
/// assert_eq!(sum, 5);
/// io.run()?; // prints "c = 5"
/// # Ok::<(), overdub::Error>(())
/// ```
pub fn slice_io<F: Func<S>, S: Signature>(function: F) -> Result<Sliced<S>> {
    reflect(function)?.slice_io()
}

impl<S: Signature> Program<S> {
    /// Compiles the program with its IO moved into a callback, and the default [`Options`].
    pub fn slice_io(&self) -> Result<Sliced<S>> {
        self.slice_io_with(Options::new())
    }

    /// Compiles the program with its IO moved into a callback.
    pub fn slice_io_with(&self, options: Options) -> Result<Sliced<S>> {
        self.split_io(SplitMode::Capture)?.jit_with(options)
    }
}

impl<S: Signature> Halves<S> {
    /// Compiles both halves with the default [`Options`].
    pub fn jit(&self) -> Result<Sliced<S>> {
        self.jit_with(Options::new())
    }

    /// Compiles both halves. [`Options::strict`] applies to the function only.
    pub fn jit_with(&self, options: Options) -> Result<Sliced<S>> {
        self.whole.check_signature()?;
        let history = crate::program::History::after(&self.whole, "split", Vec::new());
        let compute = Arc::new(crate::handle::compile(self.split.function(), &history, options)?);
        let replay = Arc::new(Executable::compile(self.split.callback(), options.vectors(Vectors::Off).strict(false))?);
        Ok(Sliced { split: self.split.clone(), compute, replay, signature: PhantomData })
    }
}

/// A compiled function that returns its IO, or whatever was split off it, as a [`Callback`].
pub struct Sliced<S = crate::Untyped> {
    split: Arc<Split>,
    compute: Arc<Executable>,
    replay: Arc<Executable>,
    signature: PhantomData<S>,
}

impl<S> Sliced<S> {
    /// For each loop, whether it is vector code, and if not, why.
    pub fn loops(&self) -> &[LoopReport] {
        self.compute.loops()
    }

    /// The host calls that stay in the function. Those that may do IO do it before the callback's.
    pub fn host_calls(&self) -> Vec<HostCall> {
        self.split.host_calls()
    }

    /// Runs the function on arguments that are checked at run time.
    ///
    /// # Errors
    /// If the function fails, [`Error::take_io`](crate::Error::take_io) gives the IO from before the failure.
    pub fn call_untyped(&self, arguments: &mut [Argument<'_>]) -> Result<(Vec<Datum>, Callback)> {
        let mut log = self.split.new_log();
        let mut arguments: Vec<_> = arguments.iter_mut().map(Argument::reborrow).chain(log.for_function()).collect();
        let outcome = self.compute.call(&mut arguments, &mut Output::Standard);
        let io = self.callback(log);
        match outcome {
            Ok(results) => Ok((results, io)),
            Err(error) => Err(error.with_io(io)),
        }
    }

    /// # Safety
    /// That of [`Executable::call_words`], for the function before it was split.
    pub(crate) unsafe fn call_words(&self, words: &[u64]) -> (Result<()>, Callback) {
        let mut log = self.split.new_log();
        // SAFETY: as the caller promises, and the log is the rest of the arguments.
        let outcome = unsafe {
            self.compute.call_words_and(words, &mut log.for_function().collect::<Vec<_>>(), &mut Output::Standard)
        };
        (outcome, self.callback(log))
    }

    /// The half that computes.
    pub(crate) fn function(&self) -> Jit {
        Jit::new(self.compute.clone())
    }

    fn callback(&self, log: Log) -> Callback {
        let replay = self.replay.clone();
        Callback::new(move |output| replay.call(&mut log.for_callback(), output).map(drop))
    }
}

impl<S> Clone for Sliced<S> {
    fn clone(&self) -> Self {
        Sliced {
            split: self.split.clone(),
            compute: self.compute.clone(),
            replay: self.replay.clone(),
            signature: PhantomData,
        }
    }
}

impl<S> fmt::Debug for Sliced<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sliced({})", self.compute.module().entry().name())
    }
}

macro_rules! call {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<R: Ret, $($ty: Arg),*> Sliced<fn($($ty),*) -> R> {
            /// Runs the function, and returns its result and its IO.
            ///
            /// # Errors
            /// If the function fails, [`Error::take_io`](crate::Error::take_io) gives the IO from before the failure.
            #[allow(clippy::too_many_arguments)]
            pub fn call(&self, $($name: $ty::At<'_>),*) -> Result<(R, Callback)> {
                let (mut results, io) = with_arguments!([$($name)*] |arguments| self.call_untyped(arguments))?;
                match read_result(&mut results) {
                    Ok(result) => Ok((result, io)),
                    Err(error) => Err(error.with_io(io)),
                }
            }
        }
    };
}

with_arities!(call);
