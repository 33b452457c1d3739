//! The check that every back end relies on for memory safety.

use crate::typing::{result_types, too_large};
use crate::{Callee, Error, ErrorKind, Function, Inst, Module, Op, Region, Result, Type, Value};

/// How deeply regions may nest, and how deeply tuples may.
pub const MAX_NESTING: usize = 256;

/// The most parts in the types of one list of parameters, results or yields.
pub(crate) const MAX_PARTS: usize = 16_384;

/// Checks that every op is well-typed, every value is used where it is in scope, and every call fits its callee.
pub fn verify(module: &Module) -> Result<()> {
    for (_, function) in module.functions() {
        let mut verifier = Verifier {
            module,
            function,
            in_scope: vec![false; function.value_count()],
            region_is_used: vec![false; function.regions.len()],
        };
        verifier.region(function.body(), 0).map_err(|error| error.prefixed(&format!("in `{}`, ", function.name())))?;
    }
    Ok(())
}

struct Verifier<'a> {
    module: &'a Module,
    function: &'a Function,
    in_scope: Vec<bool>,
    region_is_used: Vec<bool>,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl Verifier<'_> {
    fn region(&mut self, region: Region, depth: usize) -> Result<()> {
        let function = self.function;
        if depth > MAX_NESTING {
            let error =
                Error::new(ErrorKind::Unsupported, format!("branches and loops nest more than {MAX_NESTING} deep"));
            return Err(error.with_help("move a part into a function of its own; each early exit adds a level too"));
        }
        match self.region_is_used.get_mut(region.index()) {
            Some(is_used @ false) => *is_used = true,
            _ => return Err(invalid("a region is used twice, or belongs to another function")),
        }
        self.define(function.params(region))?;
        for &inst in function.insts(region) {
            self.inst(inst, depth).map_err(|error| error.at(function.location(inst)))?;
        }
        self.check_uses("yield", function.yields(region))?;
        self.check_size(function.yields(region))?;
        let defined = function.insts(region).iter().flat_map(|&inst| function.results(inst));
        for value in defined.chain(function.params(region)) {
            self.in_scope[value.index()] = false;
        }
        Ok(())
    }

    fn inst(&mut self, inst: Inst, depth: usize) -> Result<()> {
        let op = self.function.op(inst);
        self.check_uses(op.name(), &op.operands())?;
        for region in op.regions() {
            self.region(region, depth + 1)?;
        }
        self.check_types(inst)
    }

    fn check_types(&mut self, inst: Inst) -> Result<()> {
        let (function, op) = (self.function, self.function.op(inst));
        let types = result_types(function, op).map_err(invalid)?;
        if !types.iter().eq(function.results(inst).iter().map(|&result| function.ty(result))) {
            return Err(invalid(format!("the regions of `{}` changed after it was built", op.name())));
        }
        match op {
            Op::Call(Callee::Function(callee), _)
                if self.module.get(callee.id()).is_none_or(|function| function.signature() != callee.signature()) =>
            {
                let (id, signature) = (callee.id(), callee.signature());
                return Err(invalid(format!("`call` expects a function {signature} at {id:?}, but there is none")));
            }
            Op::Call(Callee::Host(host), _) => {
                let is_host_value = |&param: &usize| matches!(host.signature().params.get(param), Some(Type::Host(_)));
                if let Some(param) = host.consumed().iter().find(|param| !is_host_value(param)) {
                    return Err(invalid(format!(
                        "`{}` consumes parameter {param}, which is no host value",
                        host.name()
                    )));
                }
            }
            _ => {}
        }
        self.define(function.results(inst))
    }

    fn check_uses(&self, user: &str, values: &[Value]) -> Result<()> {
        if values.iter().all(|value| self.in_scope.get(value.index()) == Some(&true)) {
            return Ok(());
        }
        Err(invalid(format!("`{user}` uses a value outside the region that defines it")))
    }

    fn check_size(&self, values: &[Value]) -> Result<()> {
        let mut types = values.iter().map(|&value| self.function.ty(value));
        let fits = types.clone().map(Type::parts).fold(0, usize::saturating_add) <= MAX_PARTS
            && types.all(Type::is_within_limits);
        if fits { Ok(()) } else { Err(invalid(too_large())) }
    }

    fn define(&mut self, values: &[Value]) -> Result<()> {
        self.check_size(values)?;
        for &value in values {
            check_type(self.function.ty(value))?;
            self.in_scope[value.index()] = true;
        }
        Ok(())
    }
}

fn check_type(ty: &Type) -> Result<()> {
    match ty {
        Type::Tuple(tuple) => tuple.fields().iter().try_for_each(check_type),
        Type::View(element, _) | Type::Buffer(element) => {
            if element.is_element() {
                Ok(())
            } else {
                Err(invalid(format!("{element} can't be an element: it must be made of scalars")))
            }
        }
        Type::Scalar(_) | Type::Host(_) => Ok(()),
    }
}
