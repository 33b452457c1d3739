//! A compiled module, and the safe way to call it.

use overdub_ir::{Argument, Datum, Error, Literal, Module, Output, Result, verify};

use crate::cranelift::{self, Linked};
use crate::light::LightSignature;
use crate::optimise::optimise;
use crate::runtime::{Context, Words};
use crate::{Disassembly, LightArguments, LightWords, LoopReport, Options};

/// Machine code for a module. The code is freed when this is dropped.
pub struct Executable {
    module: Module,
    linked: Linked,
    light: Option<LightSignature>,
}

/// The machine code of each routine of `module` for the aarch64 system that `triple` names, with 128-bit vectors.
#[cfg(feature = "aarch64")]
pub fn compile_for_aarch64(module: &Module, triple: &str) -> Result<Vec<Vec<u8>>> {
    verify(module)?;
    let math = Options::new().math;
    cranelift::aarch64_routines(triple, &optimise(module, math, crate::Vectors::Bits128)?, math)
}

impl Executable {
    /// Verifies, optimises and compiles `module`.
    pub fn compile(module: &Module, options: Options) -> Result<Executable> {
        verify(module)?;
        if options.is_strict {
            module.refuse_host_calls()?;
        }
        let vectors = options.chosen_vectors()?;
        let module = optimise(module, options.math, vectors)?;
        let linked = cranelift::link(&module, options.math, vectors)?;
        Ok(Executable { light: LightSignature::new(module.entry().signature()), module, linked })
    }

    /// The IR that was compiled, after optimisation.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// What became of each loop.
    pub fn loops(&self) -> &[LoopReport] {
        &self.linked.tables.loops
    }

    /// The machine code.
    pub fn disassembly(&self) -> Disassembly {
        self.linked.disassembly()
    }

    /// Runs the entry. On a failure, `arguments` hold the writes made before it. A panic in a host call goes on from
    /// here.
    pub fn call(&self, arguments: &mut [Argument<'_>], output: &mut Output<'_>) -> Result<Vec<Datum>> {
        let mut results = Vec::new();
        self.call_with(arguments, output, &mut |result| results.push(result))?;
        Ok(results)
    }

    /// [`call`](Self::call), handing each result to `receive`, so that nothing is allocated.
    pub fn call_with(
        &self,
        arguments: &mut [Argument<'_>],
        output: &mut Output<'_>,
        receive: &mut dyn FnMut(Datum),
    ) -> Result<()> {
        let mut words = LightWords::default();
        let mut light = LightArguments::new(&mut words);
        arguments.iter_mut().for_each(|argument| light.any(argument));
        if let Some(results) = self.call_light(light, output) {
            return results.map(|results| results.map(Datum::Scalar).for_each(receive));
        }
        Argument::check(arguments, self.module.entry())?;
        // SAFETY: the arguments were checked.
        unsafe { self.call_encoding(Words::new(), arguments, output, receive) }
    }

    /// Whether the entry takes only scalars and slices of them, and gives only scalars.
    #[inline]
    pub fn is_light(&self) -> bool {
        self.light.is_some()
    }

    /// [`call`](Self::call) at the least cost, if the entry takes these arguments and gives only scalars.
    #[inline(always)]
    pub fn call_light<'a>(
        &'a self,
        arguments: LightArguments<'a>,
        output: &mut Output<'_>,
    ) -> Option<Result<impl Iterator<Item = Literal> + use<'a>>> {
        let signature = self.light.as_ref().filter(|signature| signature.takes(&arguments))?;
        let mut context = match Context::new(output, self.linked.stack_reserve) {
            Ok(context) => context,
            Err(error) => return Some(Err(error)),
        };
        // SAFETY: the arguments have the entry's types and are still borrowed, and there is room for the results.
        if !unsafe { self.enter(&mut context, arguments.words.as_mut_ptr()) } {
            return Some(Err(self.failure(&mut context)));
        }
        context.end();
        // SAFETY: the call succeeded.
        Some(Ok(unsafe { signature.results(arguments.words) }))
    }

    /// Runs an entry that has no results on arguments that are words: the bits of a scalar, or a view's address and length.
    /// Unlike a slice, such a view may be uninitialised, or have elements that other threads use.
    ///
    /// # Safety
    /// The words have the entry's types. Each element that the code touches is valid for that, and is not written elsewhere.
    #[inline]
    pub unsafe fn call_words(&self, words: &mut [u64], output: &mut Output<'_>) -> Result<()> {
        let mut context = Context::new(output, self.linked.stack_reserve)?;
        // SAFETY: as the caller promises.
        if !unsafe { self.enter(&mut context, words.as_mut_ptr()) } {
            return Err(self.failure(&mut context));
        }
        context.end();
        Ok(())
    }

    /// [`call_words`](Self::call_words), with `rest` as the last arguments.
    ///
    /// # Safety
    /// That of `call_words`, for all the arguments.
    pub unsafe fn call_words_and(
        &self,
        words: &[u64],
        rest: &mut [Argument<'_>],
        output: &mut Output<'_>,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.call_encoding(Words::from_slice(words), rest, output, &mut drop) }
    }

    /// Runs the code, and returns whether it succeeded.
    ///
    /// # Safety
    /// `words` holds live arguments of the entry's types, and has room for its results.
    #[inline(always)]
    unsafe fn enter(&self, context: &mut Context<'_, '_>, words: *mut u64) -> bool {
        // SAFETY: the module was verified, so its code touches only the arguments and the context's heap, in bounds.
        unsafe { (self.linked.entry)(context, words) == 0 }
    }

    #[cold]
    fn failure(&self, context: &mut Context<'_, '_>) -> Error {
        context.failure(&self.linked.tables.failures[context.failed_site])
    }

    /// # Safety
    /// `words` and then `arguments` are valid arguments of the entry.
    unsafe fn call_encoding(
        &self,
        mut words: Words,
        arguments: &mut [Argument<'_>],
        output: &mut Output<'_>,
        receive: &mut dyn FnMut(Datum),
    ) -> Result<()> {
        let entry = self.module.entry();
        let mut context = Context::new(output, self.linked.stack_reserve)?;
        let lent = context.encode_arguments(arguments, &mut words)?;
        words.resize(words.len().max(self.linked.result_words), 0);
        // SAFETY: the arguments have the entry's types and outlive the call, and there is room for the results.
        let succeeded = unsafe { self.enter(&mut context, words.as_mut_ptr()) };
        context.return_buffers(arguments, &lent);
        if !succeeded {
            return Err(self.failure(&mut context));
        }
        let mut words = words.into_iter();
        for ty in &entry.signature().results {
            // SAFETY: the entry succeeded, so it wrote values of its result types, whose memory is still alive.
            receive(unsafe { context.decode(ty, &mut words) }?);
        }
        Ok(())
    }
}
