//! A compiled module, and the safe way to call it.

use overdub_ir::{Argument, Datum, Module, Output, Result, verify};

use crate::cranelift::{self, Linked};
use crate::optimise::optimise;
use crate::runtime::{Context, Words};
use crate::{LoopReport, Options};

/// Machine code for a module. The code is freed when this is dropped.
pub struct Executable {
    module: Module,
    linked: Linked,
}

impl Executable {
    /// Verifies, optimises and compiles `module`.
    pub fn compile(module: &Module, options: Options) -> Result<Executable> {
        verify(module)?;
        if options.is_strict {
            module.refuse_host_calls()?;
        }
        let vectors = options.chosen_vectors()?;
        let module = optimise(module, options.math)?;
        let linked = cranelift::link(&module, vectors)?;
        Ok(Executable { module, linked })
    }

    /// The IR that was compiled, after optimisation.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// What became of each loop.
    pub fn loops(&self) -> &[LoopReport] {
        &self.linked.tables.loops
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
        let entry = self.module.entry();
        Argument::check(arguments, entry)?;
        let mut context = Context::new(output, self.linked.stack_reserve)?;
        let mut words = Words::new();
        let lent = context.encode_arguments(arguments, &mut words)?;
        words.resize(words.len().max(self.linked.result_words), 0);
        // SAFETY: the arguments have the entry's types and outlive the call, and there is room for the results. The
        // module was verified, so its code touches only those arguments and the context's heap, and only in bounds.
        let status = unsafe { (self.linked.entry)(&mut context, words.as_mut_ptr()) };
        context.return_buffers(arguments, &lent);
        if status != 0 {
            return Err(context.failure(&self.linked.tables.failures[context.failed_site]));
        }
        let mut words = words.into_iter();
        for ty in &entry.signature().results {
            // SAFETY: the entry succeeded, so it wrote values of its result types, whose memory is still alive.
            receive(unsafe { context.decode(ty, &mut words) }?);
        }
        Ok(())
    }
}
