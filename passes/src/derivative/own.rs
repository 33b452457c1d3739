//! Functions that have a derivative of their own.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use overdub_ir::{
    Access, Builder, Callee, Copier, Error, ErrorKind, Function, FunctionRef, Inst, Module, Op, Pass, Result,
    Signature, Type, Value, Values, Verbatim,
};

use super::activity::{Activity, reached};
use super::calls::{Calls, Marker};
use crate::values::{add_products, holds_floats, require_same_length};

type Find = dyn Fn(&str) -> Option<Result<Module>> + Send + Sync;

/// Finds the derivatives that users have given to functions.
///
/// A rule takes the function's parameters. For each float result in turn, it returns the derivatives by each parameter
/// that holds floats, or by every parameter, with a buffer for a view. A rule that returns nothing makes the function
/// a constant.
#[derive(Clone, Default)]
pub struct Rules(Option<Arc<Find>>);

impl Rules {
    /// What the name of a function starts with if it has a rule. [`Inline`](crate::Inline) keeps the calls of those.
    #[doc(hidden)]
    pub const PREFIX: &str = "ruled ";

    /// `find` is given the name of each host function, and of each other that has the [prefix](Self::PREFIX), without it.
    #[doc(hidden)]
    pub fn new(find: impl Fn(&str) -> Option<Result<Module>> + Send + Sync + 'static) -> Rules {
        Rules(Some(Arc::new(find)))
    }

    pub(super) fn find(&self, name: &str) -> Option<Result<Module>> {
        self.0.as_ref()?(name)
    }

    /// The name of `callee` and its rule, if it should have one.
    fn of(&self, module: &Module, callee: &Callee) -> Option<(String, Result<Module>)> {
        match callee {
            Callee::Host(host) => Some((host.name().into(), self.find(host.name())?)),
            Callee::Function(function) => {
                let name = module[function.id()].name().strip_prefix(Rules::PREFIX)?;
                let missing = || {
                    let message = format!("`{name}` has a derivative of its own, which this pass was not given");
                    Err(Error::new(ErrorKind::Unsupported, message)
                        .with_help("add `.rules(overdub::autodiff::rules())`"))
                };
                Some((name.into(), self.find(name).unwrap_or_else(missing)))
            }
            _ => None,
        }
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rules")
    }
}

pub(crate) fn has_rule(function: &Function) -> bool {
    function.name().starts_with(Rules::PREFIX)
}

/// Makes the functions that have [`Rules`] into ordinary ones, which can be inlined. Compiling starts with it.
#[derive(Clone, Copy, Debug)]
pub struct ForgetRules;

impl Pass for ForgetRules {
    fn name(&self) -> &str {
        "forget rules"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let mut result = module.clone();
        for (id, function) in module.functions() {
            if let Some(name) = function.name().strip_prefix(Rules::PREFIX) {
                let ir = Builder::new(name, function.signature().params.iter().cloned());
                let results = Copier::new(function, &ir).splice(function.body(), &ir.params(), &mut Verbatim);
                result.replace(id, ir.finish(results));
            }
        }
        Ok(result)
    }
}

/// The module with a rule written out at each call that needs it, and `calls` blocking all functions that have one.
pub(super) fn write_out(
    module: Module,
    calls: &mut Calls,
    rules: &Rules,
    ends: impl Fn(&Function) -> [Vec<Value>; 2],
) -> Result<Module> {
    let mut found = HashMap::new();
    for (_, function) in module.functions() {
        for inst in function.walk(function.body()) {
            if let Op::Call(callee, _) = function.op(inst)
                && !found.contains_key(callee)
                && let Some((name, rule)) = rules.of(&module, callee)
            {
                // Floats that it overwrites would keep the derivatives of the old ones.
                let may_write =
                    |ty: &Type| matches!(ty, Type::View(_, Access::Mutable) | Type::Buffer(_)) && holds_floats(ty);
                let is_constant = rule.as_ref().is_ok_and(|rule| rule.entry().signature().results.is_empty())
                    && !callee.signature().params.iter().any(may_write);
                if is_constant { &mut calls.blocked } else { &mut calls.ruled }.insert(callee.clone());
                found.insert(callee.clone(), (name, rule));
            }
        }
    }
    if calls.ruled.is_empty() {
        return Ok(module);
    }

    let [inputs, outputs] = ends(module.entry());
    let activity = Activity::new(&module, calls, &inputs, &outputs)?;
    let (mut result, mut imported) = (module.clone(), HashMap::<Callee, (FunctionRef, Vec<usize>)>::new());
    for id in reached(&module, calls) {
        let function = &module[id];
        for inst in function.walk(function.body()).filter(|&inst| activity.is_active_call(id, inst)) {
            if let Op::Call(callee, _) = function.op(inst)
                && !imported.contains_key(callee)
            {
                let (name, rule) = &found[callee];
                let located = |error: Error| error.at(function.location(inst));
                let rule = rule.as_ref().map_err(|error| located(error.clone()))?;
                let places = places(name, callee.signature(), rule.entry().signature()).map_err(located)?;
                imported.insert(callee.clone(), (result.import(rule), places));
            }
        }
        let mut with_rules = |copier: &Copier<'_>, inst: Inst| match copier.op(inst) {
            Op::Call(callee, arguments) if activity.is_active_call(id, inst) => {
                let (rule, places) = &imported[&callee];
                Some(call(copier.builder(), calls, [rule.clone().into(), callee], places, &arguments))
            }
            _ => None,
        };
        result.replace(id, function.transform(&mut with_rules));
    }
    let ruled = std::mem::take(&mut calls.ruled);
    calls.blocked.extend(ruled.into_iter().chain(imported.into_values().map(|(rule, _)| rule.into())));
    Ok(result)
}

/// The places of the parameters that `rule` gives derivatives by.
fn places(name: &str, function: &Signature, rule: &Signature) -> Result<Vec<usize>> {
    let is_read_only = |ty: &Type| !matches!(ty, Type::View(_, Access::Mutable) | Type::Buffer(_) | Type::Host(_));
    if !function.params.iter().all(is_read_only) || function.results.iter().any(|ty| ty.as_scalar().is_none()) {
        let message = format!("`{name}` has the signature {function}, so it can't have a derivative of its own");
        return Err(Error::new(ErrorKind::Unsupported, message)
            .with_help("take values and `&` slices that are made of scalars, and return scalars"));
    }
    let rows = function.results.iter().filter(|ty| holds_floats(ty)).count();
    let expected = |places: &[usize]| {
        let row = places.iter().map(|&place| &function.params[place]);
        let row = row.map(|ty| ty.element().map_or(ty.clone(), |element| Type::buffer(element.clone())));
        Signature::new(function.params.clone(), row.cycle().take(rows * places.len()))
    };
    let all: Vec<usize> = (0..function.params.len()).collect();
    let floats: Vec<usize> = all.iter().copied().filter(|&place| holds_floats(&function.params[place])).collect();
    let message = format!("the derivative of `{name}` has the signature {rule}, not {}", expected(&floats));
    [floats, all].into_iter().find(|places| expected(places) == *rule).ok_or_else(|| {
        Error::new(ErrorKind::Mismatch, message)
            .with_help("take the same parameters, and return the derivative by each that holds floats")
    })
}

fn call(ir: &Builder, calls: &Calls, [rule, function]: [Callee; 2], places: &[usize], arguments: &[Value]) -> Values {
    let mut results = ir.call(function, arguments.iter().copied());
    let slopes = ir.call(rule, arguments.iter().copied());
    let floats = results.iter_mut().filter(|result| holds_floats(&ir.ty(**result)));
    for (result, row) in floats.zip(slopes.chunks(places.len().max(1))) {
        let carrier = places.iter().zip(row).fold(ir.value(*result).like(0.0), |sum, (&place, &slope)| {
            require_same_length(ir, [arguments[place], slope], "a function's own derivative has the wrong length");
            add_products(sum, arguments[place], slope)
        });
        *result = calls.mark(Marker::Attach, ir.value(*result), carrier)[0];
    }
    for &buffer in slopes.iter().filter(|&&slope| !ir.ty(slope).is_plain()) {
        ir.push(Op::Drop(buffer));
    }
    results
}
