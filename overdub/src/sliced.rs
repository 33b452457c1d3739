//! Compiled functions whose IO is deferred.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use overdub_ir::{Argument, Array, Callback, Datum, Output, Result};
use overdub_jit::{Executable, LoopReport, Options, Vectors};

use crate::signature::with_arities;
use crate::{Arg, Func, Program, Ret, Signature, reflect};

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
        self.check_signature()?;
        let halves = overdub_passes::slice_io(&self.module)?;
        let compute = Arc::new(Executable::compile(&halves.compute, options)?);
        let replay = Arc::new(Executable::compile(&halves.replay, options.vectors(Vectors::Off))?);
        Ok(Sliced { compute, replay, signature: PhantomData })
    }
}

/// A compiled function that returns its IO as a [`Callback`] instead of doing it.
pub struct Sliced<S> {
    compute: Arc<Executable>,
    replay: Arc<Executable>,
    signature: PhantomData<S>,
}

impl<S> Sliced<S> {
    /// For each loop, whether it is vector code, and if not, why.
    pub fn loops(&self) -> &[LoopReport] {
        self.compute.loops()
    }

    /// Runs the function on arguments that are checked at run time.
    ///
    /// # Errors
    /// If the function fails, [`Error::take_io`](crate::Error::take_io) gives the IO from before the failure.
    pub fn call_untyped(&self, arguments: &mut [Argument<'_>]) -> Result<(Vec<Datum>, Callback)> {
        let mut log = Array::U64(Vec::new());
        let mut arguments: Vec<_> =
            arguments.iter_mut().map(Argument::reborrow).chain([Argument::Buffer(&mut log)]).collect();
        let outcome = self.compute.call(&mut arguments, &mut Output::Standard);
        let replay = self.replay.clone();
        let io = Callback::new(move |output| replay.call(&mut [Argument::Slice(log.as_slice())], output).map(drop));
        match outcome {
            Ok(results) => Ok((results, io)),
            Err(error) => Err(error.with_io(io)),
        }
    }
}

impl<S> Clone for Sliced<S> {
    fn clone(&self) -> Self {
        Sliced { compute: self.compute.clone(), replay: self.replay.clone(), signature: PhantomData }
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
                let (mut results, io) = self.call_untyped(&mut [$($ty::argument($name)),*])?;
                Ok((R::from_datum(results.pop()), io))
            }
        }
    };
}

with_arities!(call);
