//! A compiled module, and the safe way to call it.

use std::mem::MaybeUninit;

use overdub_ir::{Access, Argument, Datum, Error, Literal, Module, Output, Result, Scalar, Signature, Type, verify};

use crate::cranelift::{self, Linked};
use crate::optimise::optimise;
use crate::runtime::{Context, Words, view_words};
use crate::{LoopReport, Options};

/// Machine code for a module. The code is freed when this is dropped.
pub struct Executable {
    module: Module,
    linked: Linked,
    /// The entry's types, if few words hold its arguments and results, and only scalars come out.
    light: Option<(Box<[Type]>, Box<[Scalar]>)>,
}

/// The most words of a call that needs no heap.
const LIGHT_WORDS: usize = 32;

impl Executable {
    /// Verifies, optimises and compiles `module`.
    pub fn compile(module: &Module, options: Options) -> Result<Executable> {
        verify(module)?;
        if options.is_strict {
            module.refuse_host_calls()?;
        }
        let vectors = options.chosen_vectors()?;
        let module = optimise(module, options.math)?;
        let linked = cranelift::link(&module, options.math, vectors)?;
        let Signature { params, results } = module.entry().signature();
        let is_light = params.iter().all(|ty| matches!(ty, Type::Scalar(_) | Type::View(..)))
            && (2 * params.len()).max(results.len()) <= LIGHT_WORDS;
        let scalars: Option<Box<[Scalar]>> = results.iter().map(Type::as_scalar).collect();
        let light = scalars.filter(|_| is_light).map(|results| (params[..].into(), results));
        Ok(Executable { module, linked, light })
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
    // Inlined where the kinds of the arguments are known, the check of each is a comparison or two.
    #[inline(always)]
    pub fn call_with(
        &self,
        arguments: &mut [Argument<'_>],
        output: &mut Output<'_>,
        receive: &mut (impl FnMut(Datum) + ?Sized),
    ) -> Result<()> {
        let mut words = [MaybeUninit::uninit(); LIGHT_WORDS];
        let Some((_, results)) = self.light.as_ref().filter(|(params, _)| encode_light(arguments, params, &mut words))
        else {
            return self.call_with_heap(arguments, output, &mut |datum| receive(datum));
        };
        let mut context = Context::new(output, self.linked.stack_reserve)?;
        // SAFETY: the words are arguments of the entry's types, which outlive the call, and there is room for the results.
        unsafe { self.enter(&mut context, words.as_mut_ptr().cast()) }
            .then_some(())
            .ok_or_else(|| self.failure(&mut context))?;
        for (&ty, word) in results.iter().zip(&words) {
            // SAFETY: the entry succeeded, so it wrote a word for each result.
            receive(Datum::Scalar(Literal::from_bits(ty, unsafe { word.assume_init() })));
        }
        Ok(())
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

    fn call_with_heap(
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

/// Writes the words of `arguments`, if they are scalars and slices that fit `params`.
#[inline(always)]
fn encode_light(arguments: &mut [Argument<'_>], params: &[Type], words: &mut [MaybeUninit<u64>]) -> bool {
    if arguments.len() != params.len() {
        return false;
    }
    let mut next = 0;
    let mut push = |word| {
        words[next].write(word);
        next += 1;
    };
    for (argument, ty) in arguments.iter_mut().zip(params) {
        let view = match (argument, ty) {
            (Argument::Value(Datum::Scalar(literal)), Type::Scalar(ty)) if literal.ty() == *ty => {
                push(literal.bits());
                continue;
            }
            (Argument::Slice(slice), Type::View(element, Access::Shared)) if *slice.element() == **element => {
                view_words(slice.as_ptr(), slice.len())
            }
            (Argument::SliceMut(slice), Type::View(element, Access::Mutable))
                if *slice.as_slice().element() == **element =>
            {
                let len = slice.as_slice().len();
                view_words(slice.as_mut_ptr(), len)
            }
            _ => return false,
        };
        view.into_iter().for_each(&mut push);
    }
    true
}
