//! An operator as IR, and the stencils of its value and its slopes. Each is made once, when it is first needed.

use std::sync::{Arc, OnceLock};

use overdub_ir::{Builder, Error, Expr, Module, Result, Scalar, ScalarOp};
use overdub_jit::tape::Stencil;
use overdub_passes::{Forward, Inline, chain_rule, has_slope};

pub struct Meaning {
    pub module: Arc<Module>,
    pub stencil: Stencil,
    /// The one op that it is, whose rule can use the result where a derived function would compute that again.
    op: Option<ScalarOp>,
    slopes: Box<[OnceLock<Result<Stencil>>]>,
}

/// A meaning for `f32` and one for `f64`.
pub struct BothTypes([OnceLock<Box<Meaning>>; 2]);

impl BothTypes {
    pub const fn new() -> BothTypes {
        BothTypes([const { OnceLock::new() }; 2])
    }

    #[inline]
    pub fn get(&self, ty: Scalar, make: impl FnOnce() -> Meaning) -> &Meaning {
        self.0[usize::from(ty == Scalar::F64)].get_or_init(|| Box::new(make()))
    }
}

pub type Define<'a> = &'a dyn for<'ir> Fn(&[Expr<'ir>]) -> Expr<'ir>;

fn function(name: &str, ty: Scalar, arity: usize, define: Define<'_>) -> overdub_ir::Function {
    let ir = Builder::new(name, vec![ty.into(); arity]);
    let result = define(&(0..arity).map(|place| ir.param(place)).collect::<Vec<_>>()).id();
    ir.finish([result])
}

impl Meaning {
    pub fn new(module: Arc<Module>, op: Option<ScalarOp>) -> Result<Meaning> {
        let slopes = module.entry().signature().params.iter().map(|_| OnceLock::new()).collect();
        Ok(Meaning { stencil: Stencil::new(&module)?, module, op, slopes })
    }

    /// The meaning of one of overdub's own functions.
    pub fn of(name: &str, ty: Scalar, arity: usize, op: Option<ScalarOp>, define: Define<'_>) -> Meaning {
        Meaning::new(Arc::new(Module::new(function(name, ty, arity, define))), op).expect("it is a function of floats")
    }

    /// What a change of the result passes on to the operand at `place`, unless that is always nothing. The stencil takes the
    /// operands, the result and the change.
    #[inline]
    pub fn slope(&self, place: usize) -> Result<Option<&Stencil>> {
        if self.op.is_some_and(|op| !has_slope(op, place)) {
            return Ok(None);
        }
        self.slopes[place].get_or_init(|| self.derive(place)).as_ref().map(Some).map_err(Error::clone)
    }

    fn derive(&self, place: usize) -> Result<Stencil> {
        let (name, ty, arity) = (self.module.entry().name(), self.stencil.ty(), self.slopes.len());
        if let Some(op) = self.op {
            return Stencil::new(&Module::new(function(name, ty, arity + 2, &|params| {
                chain_rule(op, &params[..arity], params[arity], place, params[arity + 1]).expect("it has a slope")
            })));
        }
        // Between two scalars, the forward derivative is its own transpose.
        let mut module = self.module.apply(Forward::new([place]).rules(crate::autodiff::rules()))?;
        let forward = module.reference(overdub_ir::FunctionId::ENTRY);
        let slope = module.add(function(name, ty, arity + 2, &|params| {
            let (ir, change) = (params[0].builder(), params[arity + 1]);
            let arguments = params[..arity].iter().chain([&change]).map(|param| param.id());
            let slope = ir.value(ir.call(forward.clone(), arguments)[1]);
            // As in `chain_rule`, an operand that the result doesn't depend on may be infinite or NaN.
            (slope.ne(slope) & change.eq(0.0)).select(slope.like(0.0), slope)
        }));
        Stencil::new(&module.rooted_at(slope.id()).apply(Inline)?)
    }
}
