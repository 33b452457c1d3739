//! One function of floats, in each form that a tape needs.

use std::sync::OnceLock;

use overdub_ir::{
    Builder, Copier, Error, ErrorKind, Function, Literal, Math, Module, Output, Overflow, Result, Scalar, ScalarOp,
    Type, Uses, Values, Verbatim, remove_dead_code, verify,
};
use smallvec::SmallVec;

use super::compose::{Kernel, WIDEST_BLOCK_BYTES};
use super::memory::repeated;
use super::{Kind, Source, Structure};
use crate::optimise::optimise;
use crate::vector::template::{Template, over_rows};
use crate::x86::Isa;
use crate::{Executable, Options, Vectors};

/// A function from floats of one type to another such float. Stencils are equal if they are one object.
pub struct Stencil {
    pub(super) ty: Scalar,
    /// The parameters that it uses. All the fields below know only these.
    pub(super) reads: Vec<usize>,
    pub(super) is_identity: bool,
    /// The op that it is, if that is one whose meaning doesn't depend on the math functions.
    pub(super) exact_op: Option<ScalarOp>,
    module: Module,
    /// For lanes of 32 and of 64 bits.
    templates: [Option<Template>; 2],
    /// For each [`Isa`], a kernel of this one step.
    kernels: [OnceLock<Option<Kernel>>; 2],
    /// For each of [`Vectors::ALL`], a loop that does any row. It is compiled only if a kernel can't do them all.
    loops: [OnceLock<Result<Executable>>; Vectors::ALL.len()],
}

impl PartialEq for Stencil {
    fn eq(&self, other: &Stencil) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Stencil {
    /// Prepares the entry of `module`, with [`Math::Accurate`].
    ///
    /// # Errors
    /// It doesn't verify, or is no function of `f32`s alone or of `f64`s alone.
    pub fn new(module: &Module) -> Result<Stencil> {
        verify(module)?;
        let (name, signature) = (module.entry().name(), module.entry().signature());
        let ty = signature.results.first().and_then(Type::as_scalar).filter(|&ty| {
            ty.is_float() && signature.results.len() == 1 && signature.params.iter().all(|param| *param == ty.into())
        });
        let Some(ty) = ty else {
            let error = Error::new(ErrorKind::Mismatch, format!("`{name}` has the signature {signature}"));
            return Err(error.with_help("it must take only floats of one type, and return one of that type"));
        };
        let (module, reads) = without_unused_params(&remove_dead_code(module), ty);
        let (entry, optimised) = (module.entry(), optimise(&module, Math::Accurate, crate::Vectors::Off)?);
        Ok(Stencil {
            ty,
            is_identity: entry.insts(entry.body()).is_empty(),
            exact_op: exact_op(entry),
            templates: [32, 64].map(|bits| (bits >= ty.bits()).then(|| Template::new(&optimised, bits)).flatten()),
            reads,
            module,
            kernels: Default::default(),
            loops: Default::default(),
        })
    }

    /// The type of its parameters and its result.
    pub fn ty(&self) -> Scalar {
        self.ty
    }

    pub(super) fn template(&self, lane_bits: u32) -> Option<&Template> {
        self.templates[usize::from(lane_bits == 64)].as_ref()
    }

    #[inline]
    fn kernel(&'static self, vectors: Vectors) -> Option<&'static Kernel> {
        let compile = || {
            Kernel::new(&Structure {
                column_count: self.reads.len(),
                stencils: vec![self],
                arguments: (0..self.reads.len() as u32).map(|place| Source(Kind::Column, place)).collect(),
                outputs: vec![Source(Kind::Step, 0)],
                ..Structure::new(self.ty, vectors)
            })
        };
        self.kernels[Isa::of(vectors)? as usize].get_or_init(compile).as_ref()
    }

    /// The bits of the result, from those of the arguments that it reads.
    pub(super) fn at(&'static self, arguments: &[u64], vectors: Vectors) -> Result<u64> {
        if let Some(op) = self.exact_op {
            let operands: SmallVec<[Literal; 3]> =
                arguments.iter().map(|&bits| Literal::from_bits(self.ty, bits)).collect();
            return Ok(op.evaluate(&operands, Overflow::Wrap).expect("the module was verified")?.bits());
        }
        let block = |&bits: &u64| [repeated(self.ty, bits); WIDEST_BLOCK_BYTES / 8];
        let mut blocks: SmallVec<[_; 4]> = [&0].into_iter().chain(arguments).map(block).collect();
        let mut words: SmallVec<[u64; 4]> =
            blocks.iter_mut().map(|block| block.as_mut_ptr().expose_provenance() as u64).collect();
        // SAFETY: each word is the address of a block of its own.
        unsafe { self.run(vectors, &mut words, WIDEST_BLOCK_BYTES / self.ty.bytes() as usize, 1) }?;
        Ok(Literal::from_bits(self.ty, blocks[0][0]).bits())
    }

    /// Computes the first `wanted` rows of `len`, and maybe the others.
    ///
    /// # Safety
    /// The CPU has `vectors`. `words` has the address of the results, and then of each argument that is read. There are
    /// `len` elements at each, which fill a block, and nothing else overlaps the results.
    #[inline]
    pub(super) unsafe fn run(
        &'static self,
        vectors: Vectors,
        words: &mut [u64],
        len: usize,
        wanted: usize,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        let reached = self.kernel(vectors).map_or(0, |kernel| unsafe { kernel.run(words, 0, len) });
        // SAFETY: as the caller promises.
        if reached < wanted { unsafe { self.run_loop(vectors, words, reached, wanted) } } else { Ok(()) }
    }

    /// # Safety
    /// As for [`run`](Self::run), with `end` elements.
    #[inline(never)]
    unsafe fn run_loop(&self, vectors: Vectors, words: &[u64], start: usize, end: usize) -> Result<()> {
        let compile = || Executable::compile(&over_rows(&self.module), Options::new().vectors(vectors));
        let executable = self.loops[vectors as usize].get_or_init(compile).as_ref().map_err(Error::clone)?;
        let view = |address: &u64| [address + start as u64 * u64::from(self.ty.bytes()), (end - start) as u64];
        let mut views: SmallVec<[u64; 16]> = words[1..].iter().chain(&words[..1]).flat_map(view).collect();
        // SAFETY: the loop takes a view of each argument and then of the results, which the caller vouches for.
        unsafe { executable.call_words(&mut views, &mut Output::Standard) }
    }
}

/// Also returns the places of the parameters that are left.
fn without_unused_params(module: &Module, ty: Scalar) -> (Module, Vec<usize>) {
    let entry = module.entry();
    let (uses, params) = (Uses::new(entry), entry.params(entry.body()));
    let reads: Vec<usize> = (0..params.len()).filter(|&place| !uses.of(params[place]).is_empty()).collect();
    let ir = Builder::new(entry.name(), reads.iter().map(|_| ty.into()));
    let argument = |place| match reads.binary_search(&place) {
        Ok(place) => ir.param(place).id(),
        Err(_) => ir.emit_literal(Literal::from_bits(ty, 0)).id(),
    };
    let arguments: Values = (0..params.len()).map(argument).collect();
    let results = Copier::new(entry, &ir).splice(entry.body(), &arguments, &mut Verbatim);
    let mut module = module.clone();
    let narrowed = module.add(ir.finish(results));
    (remove_dead_code(&module.rooted_at(narrowed.id())), reads)
}

fn exact_op(function: &Function) -> Option<ScalarOp> {
    let body = function.body();
    let &[inst] = function.insts(body) else { return None };
    let is_whole =
        function.op(inst).operands()[..] == *function.params(body) && function.results(inst) == function.yields(body);
    function.op(inst).scalar().filter(|op| is_whole && !op.is_math())
}
