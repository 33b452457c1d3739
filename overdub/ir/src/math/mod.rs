//! The math functions, written once in the IR so that every back end gives the same bits.
//!
//! The definitions count on each rounding as written, so nothing may fuse or reassociate their ops afterwards.

mod coefficients;
mod exp;
mod float;
mod huge_angle;
mod hyperbolic;
mod inverse_trig;
mod ln;
mod powf;
mod powi;
mod roots;
mod tanh;
mod trig;

use smallvec::smallvec;

use self::trig::Wave;
use crate::{Builder, Copier, Expr, Inst, Module, Op, Overflow};

/// How math functions and float arithmetic are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Math {
    /// Arithmetic has rustc's bits. Math functions are overdub's own, which vectorise and are the same on every back
    /// end.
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

fn define<'ir>(ir: &'ir Builder, op: &Op, math: Math) -> Option<Expr<'ir>> {
    Some(match *op {
        Op::Exp(x) => exp::exp(ir.value(x), math),
        Op::Ln(x) => ln::ln(ir.value(x), math),
        Op::Sin(x) => trig::wave(ir.value(x), Wave::Sin, math),
        Op::Cos(x) => trig::wave(ir.value(x), Wave::Cos, math),
        Op::Tanh(x) => tanh::tanh(ir.value(x), math),
        Op::Powi(x, n) => powi::powi(ir.value(x), ir.value(n)),
        Op::Powf(x, y) => powf::powf(ir.value(x), ir.value(y), math),
        Op::Exp2(x) => exp::exp2(ir.value(x)),
        Op::ExpM1(x) => exp::exp_m1(ir.value(x)),
        Op::Ln1p(x) => ln::ln_1p(ir.value(x)),
        Op::Log2(x) => ln::log2(ir.value(x)),
        Op::Log10(x) => ln::log10(ir.value(x)),
        Op::Tan(x) => trig::tan(ir.value(x)),
        Op::Asin(x) => inverse_trig::asin(ir.value(x)),
        Op::Acos(x) => inverse_trig::acos(ir.value(x)),
        Op::Atan(x) => inverse_trig::atan(ir.value(x)),
        Op::Atan2(a, b) => inverse_trig::atan2(ir.value(a), ir.value(b)),
        Op::Sinh(x) => hyperbolic::sinh(ir.value(x)),
        Op::Cosh(x) => hyperbolic::cosh(ir.value(x)),
        Op::Asinh(x) => hyperbolic::asinh(ir.value(x)),
        Op::Acosh(x) => hyperbolic::acosh(ir.value(x)),
        Op::Atanh(x) => hyperbolic::atanh(ir.value(x)),
        Op::Cbrt(x) => roots::cbrt(ir.value(x)),
        Op::Hypot(a, b) => roots::hypot(ir.value(a), ir.value(b)),
        _ => return None,
    })
}
