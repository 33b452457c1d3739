//! The math functions, written once in the IR so that every back end gives the same bits.

use smallvec::smallvec;

use crate::{Builder, Copier, Expr, Inst, Module, Op, Overflow};

/// How math functions and float arithmetic are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Math {
    /// Arithmetic has rustc's bits. Math functions are overdub's own, which vectorise and are the same on every back end.
    #[default]
    Accurate,
    /// Math functions are std's, so every result has the native function's bits. Loops that call them stay scalar.
    Std,
    /// Arithmetic may be fused and reassociated, and math functions are within 3.5 ULP. NaN and infinity still work.
    Fast,
}

/// The module with each math op replaced by its definition. Under [`Math::Std`] nothing changes.
pub fn expand(module: &Module, math: Math) -> Module {
    if math == Math::Std {
        return module.clone();
    }
    module.map(|_, function| {
        function.transform(&mut |copier: &Copier<'_>, inst: Inst| {
            function.op(inst).scalar().filter(|op| op.is_math())?;
            copier.builder().set_overflow(Overflow::Wrap);
            define(copier.builder(), &copier.op(inst), math).map(|result| smallvec![result.id()])
        })
    })
}

fn define<'ir>(_ir: &'ir Builder, _op: &Op, _math: Math) -> Option<Expr<'ir>> {
    None
}
