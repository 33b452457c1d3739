//! What can be applied to each element.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use overdub_ir::{EffectTable, Effects, Error, ErrorKind, FunctionId, Module, Op, Result, Scalar, ScalarOp, Signature};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Function {
    Scalar(ScalarOp),
    Cast(Scalar),
    Call(Callee),
    /// Takes a number and a `u64` length. Gives the number as a `u64`, and fails with the message unless it is a whole one
    /// below the length.
    CheckIndex(Arc<str>),
}

/// A verified function of scalars. Two are equal if they are one allocation.
#[derive(Clone)]
pub struct Callee {
    pub(crate) module: Arc<Module>,
    cost: f64,
    /// Set if the function has effects, to a number that keeps each application apart.
    application: Option<usize>,
}

impl PartialEq for Callee {
    fn eq(&self, other: &Callee) -> bool {
        Arc::ptr_eq(&self.module, &other.module) && self.application == other.application
    }
}

impl Eq for Callee {}

impl Hash for Callee {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.module), self.application).hash(state);
    }
}

/// The passes that a loop of unknown length is taken to make.
const TYPICAL_PASSES: f64 = 32.0;

fn cost_of(op: ScalarOp) -> f64 {
    match op {
        ScalarOp::Powi => 2.0,
        ScalarOp::Div | ScalarOp::Rem | ScalarOp::Sqrt => 8.0,
        _ if op.is_math() => 24.0,
        _ => 1.0,
    }
}

impl Callee {
    pub fn new(module: Arc<Module>) -> Callee {
        let ops = || {
            module.functions().flat_map(|(_, function)| function.walk(function.body()).map(|inst| function.op(inst)))
        };
        let passes = if ops().any(|op| matches!(op, Op::For { .. } | Op::Loop { .. })) { TYPICAL_PASSES } else { 1.0 };
        let cost = passes * ops().filter_map(Op::scalar).map(cost_of).sum::<f64>();
        let is_observed =
            EffectTable::new(&module).of_function(FunctionId::ENTRY).intersects(Effects::IO | Effects::RANDOM)
                || module.host_calls().iter().any(|call| call.effects().contains(Effects::WRITE));
        Callee { cost, application: is_observed.then_some(0), module }
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn has_effects(&self) -> bool {
        self.application.is_some()
    }

    pub(crate) fn signature(&self) -> &Signature {
        self.module.entry().signature()
    }
}

impl Function {
    pub fn name(&self) -> &str {
        match self {
            Function::Scalar(op) => op.name(),
            Function::Cast(_) => "as",
            Function::Call(callee) => callee.module.entry().name(),
            Function::CheckIndex(_) => "check",
        }
    }

    /// Roughly how many instructions it takes.
    pub(crate) fn cost(&self) -> f64 {
        match self {
            Function::Scalar(op) => cost_of(*op),
            Function::Call(callee) => callee.cost,
            Function::Cast(_) | Function::CheckIndex(_) => 2.0,
        }
    }

    /// Whether the count and the order of its calls can be told.
    pub(crate) fn has_effects(&self) -> bool {
        matches!(self, Function::Call(callee) if callee.has_effects())
    }

    pub(super) fn numbered(mut self, number: usize) -> Function {
        if let Function::Call(Callee { application: Some(application), .. }) = &mut self {
            *application = number;
        }
        self
    }

    /// Whether it can fail at a place that only its caller knows.
    pub(super) fn can_fail(&self, result: Scalar) -> bool {
        matches!(self, Function::CheckIndex(_))
            || matches!(self, Function::Scalar(ScalarOp::Div | ScalarOp::Rem)) && result.is_int()
    }

    /// Whether it may fail, do IO or never end, so that it must not run where it was not asked to.
    pub(crate) fn can_do_harm(&self, result: Scalar) -> bool {
        let harm = Effects::TRAP | Effects::DIVERGE;
        self.can_fail(result)
            || self.has_effects()
            || matches!(self, Function::Call(callee)
                if EffectTable::new(&callee.module).of_function(FunctionId::ENTRY).intersects(harm))
    }

    pub(super) fn result_type(&self, args: &[Scalar]) -> Result<Scalar> {
        let result = match self {
            Function::Scalar(op) => op.result_type(args),
            Function::Cast(to) => Some(*to),
            Function::CheckIndex(_) => Some(Scalar::INDEX),
            Function::Call(callee) => {
                let Signature { params, results } = callee.signature();
                let takes_them = params.iter().map(|param| param.as_scalar()).eq(args.iter().copied().map(Some));
                results.first().and_then(|result| result.as_scalar()).filter(|_| takes_them && results.len() == 1)
            }
        };
        result.ok_or_else(|| {
            let types = args.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(", ");
            Error::new(ErrorKind::Mismatch, format!("`{}` is not a function from ({types}) to one scalar", self.name()))
        })
    }
}
