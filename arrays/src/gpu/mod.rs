//! Loop nests and matrix products as GPU kernels, in the IR.
//!
//! They have no bounds checks: the graph has checked every affine index, and a computed one is checked where it is made.

mod address;
mod mapping;
mod nest;
mod product;

use overdub_ir::{EffectTable, Effects, FunctionId, Module, ScalarOp};

pub(crate) use self::mapping::Mapping;
use crate::graph::Function;
use crate::nest::{Levels, Nest, Term};

/// Lengths and strides are parameters, so arrays of other sizes mostly give the same code.
pub struct GpuKernel {
    pub module: Module,
    pub words: Vec<Word>,
    /// The most threads that have work.
    pub threads: u64,
}

/// What a kernel is launched with.
#[derive(Clone, Copy)]
pub enum Word {
    /// This many bytes into a buffer, wrapping.
    Address(usize, u64),
    Argument(usize),
    Number(u64),
}

impl GpuKernel {
    pub(crate) fn buffers(&self) -> Vec<usize> {
        self.words
            .iter()
            .filter_map(|word| if let Word::Address(buffer, _) = *word { Some(buffer) } else { None })
            .collect()
    }
}

pub(crate) fn has_effects(term: &Term) -> bool {
    matches!(term, Term::Apply(function, ..) if function.has_effects())
}

/// Whether it may fail or is observed, so that it needs a position.
fn needs_guard((term, ty): &(Term, overdub_ir::Scalar)) -> bool {
    match term {
        Term::Apply(Function::Call(callee), ..) => {
            let effects = EffectTable::new(callee.module()).of_function(FunctionId::ENTRY);
            effects.intersects(Effects::TRAP | Effects::IO | Effects::RANDOM)
        }
        Term::Apply(Function::Scalar(ScalarOp::Div | ScalarOp::Rem), ..) => ty.is_int(),
        _ => matches!(term, Term::Apply(Function::CheckIndex(_), ..)),
    }
}

fn can_fail(nest: &Nest, levels: &Levels) -> bool {
    levels.live.iter().any(|&id| needs_guard(&nest.body.terms[id]))
}
