//! Compiled functions.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use overdub_ir::{Argument, Datum, Module, Output, Result};
use overdub_jit::{Disassembly, Executable, LightArguments, LightWords, LoopReport, Options};
use smallvec::SmallVec;

use crate::data::arguments::invalid_value;
use crate::data::light::{LightSink, Scalars};
use crate::program::History;
use crate::signature::{read_result, with_arguments, with_arities};
use crate::viewer::{self, Compilation};
use crate::{Arg, Func, Program, Ret, Signature, Untyped, reflect};

/// Compiles an annotated function with the default [`Options`].
///
/// # Errors
/// Those of [`reflect`].
pub fn jit<F: Func<S>, S: Signature>(function: F) -> Result<Jit<S>> {
    reflect(function)?.jit()
}

impl<S: Signature> Program<S> {
    /// Compiles the program with the default [`Options`].
    pub fn jit(&self) -> Result<Jit<S>> {
        self.jit_with(Options::new())
    }

    /// Compiles the program.
    pub fn jit_with(&self, options: Options) -> Result<Jit<S>> {
        self.check_signature()?;
        let executable = Arc::new(compile(&self.module, &self.history, options)?);
        Ok(Jit { executable, origin: Some(Arc::new((self.cast(), options))), signature: PhantomData })
    }
}

/// Compiles `module`, and writes its page if the environment asks for one.
pub(crate) fn compile(module: &Module, history: &History, options: Options) -> Result<Executable> {
    let executable = Executable::compile(module, options)?;
    let compiled = Compilation { source: Some((module, history, options)), executable: &executable };
    viewer::write_if_asked(module.entry().name(), || compiled.to_html());
    Ok(executable)
}

/// A compiled function. It runs on the calling thread. Clones share the code, which is freed with the last of them.
pub struct Jit<S = Untyped> {
    executable: Arc<Executable>,
    /// What was compiled, for the viewer.
    origin: Option<Arc<(Program, Options)>>,
    signature: PhantomData<S>,
}

impl<S> Jit<S> {
    pub(crate) fn new(executable: Arc<Executable>) -> Self {
        Jit { executable, origin: None, signature: PhantomData }
    }

    pub(crate) fn compilation(&self) -> Compilation<'_> {
        let source = self.origin.as_deref().map(|(program, options)| (program.module(), &program.history, *options));
        Compilation { source, executable: &self.executable }
    }

    /// For each loop, whether it is vector code, and if not, why.
    pub fn loops(&self) -> &[LoopReport] {
        self.executable.loops()
    }

    /// The IR that was compiled, after optimisation.
    pub fn optimised(&self) -> &Module {
        self.executable.module()
    }

    /// The machine code, with the source lines that it came from.
    pub fn disassembly(&self) -> Disassembly {
        self.executable.disassembly()
    }

    /// Runs the function on arguments that are checked at run time, with its text going to `output`.
    pub fn call_untyped(&self, arguments: &mut [Argument<'_>], output: &mut Output<'_>) -> Result<Vec<Datum>> {
        self.executable.call(arguments, output)
    }
}

impl<S> Clone for Jit<S> {
    fn clone(&self) -> Self {
        Jit { executable: self.executable.clone(), origin: self.origin.clone(), signature: PhantomData }
    }
}

impl<S> fmt::Debug for Jit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Jit({})", self.optimised().entry().name())
    }
}

macro_rules! call {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<R: Ret, $($ty: Arg),*> Jit<fn($($ty),*) -> R> {
            /// Runs the function. It fails where the native one panics, after the same writes.
            #[allow(clippy::too_many_arguments, unused_mut, reason = "the arity is the user's")]
            #[inline]
            pub fn call(&self, $(mut $name: $ty::At<'_>),*) -> Result<R> {
                if self.executable.is_light() {
                    let mut words = LightWords::default();
                    let mut sink = LightSink::new(LightArguments::new(&mut words));
                    $($ty::pass_light(&mut $name, &mut sink);)*
                    if let Some(results) = self.executable.call_light(sink.arguments, &mut Output::Standard) {
                        return R::read(&mut Scalars(results?)).ok_or_else(invalid_value);
                    }
                }
                self.call_with_copies($($name),*)
            }

            #[allow(clippy::too_many_arguments)]
            #[inline(never)]
            fn call_with_copies(&self, $($name: $ty::At<'_>),*) -> Result<R> {
                let mut results = SmallVec::<[Datum; 2]>::new();
                with_arguments!([$($name)*] |arguments| {
                    self.executable.call_with(arguments, &mut Output::Standard, &mut |datum| results.push(datum))
                })?;
                read_result(&mut results)
            }
        }
    };
}

with_arities!(call);
