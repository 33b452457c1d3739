//! Syntax trees to IR. Whatever isn't certain to mean what rustc means is refused, at the user's line.

mod calls;
mod expr;
mod flow;
mod loops;

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use overdub_ir::{
    self as ir, Builder, Error, FunctionId, FunctionRef, Module, Overflow, Result, Signature, Source, Type, Value,
    remove_dead_code, verify,
};

use self::flow::{Guard, State};
use super::erased::ir_type;
use super::registry::{Callee, Definition, unsupported};
use super::syntax::{Function, Span};
use super::witness::{Probed, Witness};

/// What a context puts in the place of a callee.
pub(crate) enum Substitute {
    Annotated(Callee),
    Host(ir::Host),
    /// A host call that would need a slice, with its callee's name.
    Unavailable(&'static str),
}

/// The IR of `entry` and all that it calls, with the callees in `substitutes` replaced.
pub(crate) fn module(entry: Callee, substitutes: &[(TypeId, Substitute)]) -> Result<Module> {
    let mut program = Program { substitutes, known: HashMap::new(), pending: Vec::new() };
    let callee = program.callee(entry, true)?;
    let mut module = Module::new(Builder::new(entry.name, []).finish([]));
    while let Some(instance) = program.pending.get_mut(module.len() - 1).and_then(Option::take) {
        module.add(lower_function(&mut program, &instance)?);
    }
    let root = match callee {
        ir::Callee::Function(function) => function.id(),
        _ => {
            let ir = Builder::new(entry.name, callee.signature().params.clone());
            let results = ir.push(ir::Op::Call(callee, ir.params()));
            module.add(ir.finish(results)).id()
        }
    };
    let module = module.rooted_at(root);
    verify(&module)?;
    Ok(remove_dead_code(&module))
}

/// The functions of the module being built.
struct Program<'a> {
    substitutes: &'a [(TypeId, Substitute)],
    known: HashMap<(TypeId, bool), FunctionRef>,
    /// The functions by their place less one, until they are lowered.
    pending: Vec<Option<Instance>>,
}

struct Instance {
    definition: &'static Definition,
    tree: &'static Function,
    source: Arc<Source>,
    slots: Vec<Probed>,
    /// A replacement and its callees run outside the context, as they do natively.
    is_under_context: bool,
}

impl Program<'_> {
    fn substitute(&mut self, id: TypeId, is_under_context: bool) -> Option<Result<ir::Callee>> {
        let (_, substitute) = self.substitutes.iter().find(|substitute| is_under_context && substitute.0 == id)?;
        Some(match substitute {
            Substitute::Annotated(replacement) => self.callee(*replacement, false),
            Substitute::Host(host) => Ok(ir::Callee::Host(host.clone())),
            Substitute::Unavailable(name) => Err(unsupported(
                format!("the replacement of `{name}`, which takes a slice,"),
                "make it an #[overdub] function without `self`",
            )),
        })
    }

    fn callee(&mut self, callee: Callee, is_under_context: bool) -> Result<ir::Callee> {
        if let Some(substitute) = self.substitute(callee.id, is_under_context) {
            return substitute;
        }
        let key = (callee.id, is_under_context);
        if !self.known.contains_key(&key) {
            let definition = callee.definition()?;
            let (tree, mut witness) = (definition.function()?, Witness::default());
            (tree.describe)(&mut witness);
            let instance =
                Instance { definition, tree, source: definition.source(), slots: witness.slots, is_under_context };
            let reference = FunctionRef::new(FunctionId::from_index(self.pending.len() + 1), instance.signature()?);
            self.pending.push(Some(instance));
            self.known.insert(key, reference);
        }
        Ok(ir::Callee::Function(self.known[&key].clone()))
    }
}

impl Instance {
    fn ty(&self, slot: usize, span: Span) -> Result<Type> {
        let Probed { id, name, .. } = self.slots[slot];
        ir_type(id).ok_or_else(|| {
            unsupported(format!("a value of type `{name}`"), "use numbers, `bool`, `char`, and slices of those")
                .at(&span.in_source(&self.source))
        })
    }

    fn variable_type(&self, variable: usize) -> Result<Type> {
        self.ty(self.tree.variables[variable].slot, self.tree.variables[variable].span)
    }

    fn result_type(&self) -> Result<Option<Type>> {
        let is_unit = self.slots[self.tree.result].id == TypeId::of::<()>();
        (!is_unit).then(|| self.ty(self.tree.result, self.definition.span)).transpose()
    }

    fn signature(&self) -> Result<Signature> {
        let params =
            (0..self.tree.parameter_count).map(|variable| self.variable_type(variable)).collect::<Result<Vec<_>>>()?;
        Ok(Signature::new(params, self.result_type()?))
    }
}

/// What an expression gives.
#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Unit,
    Value(Value),
    /// A reference to an element, as iterating over a slice gives.
    Element {
        view: Value,
        index: Value,
    },
}

/// Why lowering doesn't go on past an expression.
enum Stop {
    /// Every path through it has jumped away.
    Jumped,
    Refused(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Refused(error)
    }
}

type Lowered<T = Operand> = Result<T, Stop>;

struct Lowerer<'a, 'program> {
    program: &'a mut Program<'program>,
    instance: &'a Instance,
    ir: &'a Builder,
    state: State,
    guards: Vec<Guard>,
    /// How many loops enclose the current expression.
    loop_depth: usize,
}

fn lower_function(program: &mut Program<'_>, instance: &Instance) -> Result<ir::Function> {
    let ir = Builder::new(instance.definition.name, instance.signature()?.params);
    ir.set_overflow(if instance.definition.checks_overflow { Overflow::Fail } else { Overflow::Wrap });
    let mut lowerer =
        Lowerer { program, instance, ir: &ir, state: State::new(&ir.params()), guards: Vec::new(), loop_depth: 0 };
    let result = lowerer.function_body()?;
    Ok(ir.finish(result))
}

impl Lowerer<'_, '_> {
    /// Gives `span` to the ops and refusals that follow.
    fn locate(&self, span: Span) {
        self.ir.set_location(Some(&span.in_source(&self.instance.source)));
    }

    fn refuse(&self, what: impl std::fmt::Display, remedy: &str) -> Error {
        unsupported(what, remedy).at(&self.ir.location())
    }
}
