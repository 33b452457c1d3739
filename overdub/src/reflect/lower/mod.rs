//! Syntax trees to IR. Whatever isn't certain to mean what rustc means is refused, at the user's line.
//!
//! Lowering runs the body abstractly. Variables hold [`Val`]s: trees with IR values as leaves. So references, closures
//! and iterators leave nothing in the IR but the loads, stores and loops that they stand for.

mod calls;
mod closures;
mod expr;
mod flow;
mod host;
mod layout;
mod library;
mod loops;
mod memory;
mod methods;
mod operators;
mod pattern;
mod place;
mod scope;
mod value;

use std::any::TypeId;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use overdub_ir::{
    self as ir, Access, Builder, Error, Expr, FunctionId, FunctionRef, Module, Overflow, Result, Signature, Source,
    Value, remove_dead_code, verify,
};

use self::flow::{Guard, Target};
use self::loops::LoopFacts;
use self::place::Place;
use self::scope::{Cell, State};
use self::value::{Origin, Val};
use super::registry::{Callee, Instance, unsupported};
use super::syntax::{Function, Span};
use super::witness::Witness;
use crate::data::ty::{Form, Ty};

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
    let callee = match program.substitute(entry.id, true) {
        Some(substitute) => substitute?,
        None => program.function(entry.instance()?, Vec::new(), true)?,
    };
    let mut module = Module::new(Builder::new(entry.name, []).finish([]));
    while let Some(request) = program.pending.get_mut(module.len() - 1).and_then(Option::take) {
        module.add(lower_function(&mut program, &request)?);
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
    known: HashMap<(TypeId, Vec<usize>, bool), FunctionRef>,
    /// The functions by their place less one, until they are lowered.
    pending: Vec<Option<Request>>,
}

/// An annotated function with the types that rustc gave it.
#[derive(Clone)]
struct Typed {
    instance: &'static Instance,
    tree: &'static Function,
    witness: &'static Witness,
    source: Arc<Source>,
}

struct Request {
    function: Typed,
    /// The `&mut` parameters whose referent is passed by value, and returned after the result.
    copied: Vec<usize>,
    /// A replacement and its callees run outside the context, as they do natively.
    is_under_context: bool,
}

impl Program<'_> {
    fn substitute(&mut self, id: TypeId, is_under_context: bool) -> Option<Result<ir::Callee>> {
        let (_, substitute) = self.substitutes.iter().find(|substitute| is_under_context && substitute.0 == id)?;
        Some(match substitute {
            Substitute::Annotated(replacement) => {
                replacement.instance().and_then(|instance| self.function(instance, Vec::new(), false))
            }
            Substitute::Host(host) => Ok(ir::Callee::Host(host.clone())),
            Substitute::Unavailable(name) => Err(unsupported(
                format!("the replacement of `{name}`, which takes a slice,"),
                "make it an #[overdub] function without `self`",
            )),
        })
    }

    fn function(
        &mut self,
        instance: &'static Instance,
        copied: Vec<usize>,
        is_under_context: bool,
    ) -> Result<ir::Callee> {
        let key = (instance.callee.id, copied.clone(), is_under_context);
        if !self.known.contains_key(&key) {
            let request = Request { function: Typed::new(instance)?, copied, is_under_context };
            let reference = FunctionRef::new(FunctionId::from_index(self.pending.len() + 1), request.signature()?);
            self.pending.push(Some(request));
            self.known.insert(key.clone(), reference);
        }
        Ok(ir::Callee::Function(self.known[&key].clone()))
    }
}

impl Typed {
    fn new(instance: &'static Instance) -> Result<Typed> {
        let definition = instance.definition;
        Ok(Typed { instance, tree: definition.function()?, witness: instance.witness(), source: definition.source() })
    }

    /// The type in `slot`, which must be one that compiled code can hold.
    fn ty(&self, slot: usize) -> Result<&'static Ty> {
        let probed = &self.witness.slots[slot];
        let remedy = match self.instance.definition.is_generic {
            true => {
                "derive `overdub::Reflect` for your own types, and use type parameters in place of associated types"
            }
            false => "put #[derive(overdub::Reflect)] on your own types, and see docs/subset.md for those of std",
        };
        let ty = probed.ty.as_ref().ok_or_else(|| unsupported(format!("a value of type `{}`", probed.name), remedy))?;
        match ty.find(&|part| matches!(part, Ty::Unsupported(..))) {
            Some(Ty::Unsupported(what, remedy)) => Err(unsupported(what, remedy)),
            _ => Ok(ty),
        }
    }

    fn params(&self) -> Result<Vec<&'static Ty>> {
        let located = |span: Span| move |error: Error| error.at(&span.in_source(&self.source));
        self.tree.params.iter().map(|param| self.ty(param.slot).map_err(located(param.span))).collect()
    }

    /// Whether a caller may come to hold a reference that the function made.
    fn gives_references(&self) -> Result<bool> {
        let is_outlet = |ty: &Ty| mutable_referent(ty).is_some_and(|referent| referent.holds_reference(None));
        Ok(self.result()?.holds_reference(None) || self.params()?.iter().any(|ty| ty.find(&is_outlet).is_some()))
    }

    fn result(&self) -> Result<&'static Ty> {
        self.ty(self.tree.result).map_err(|error| error.at(&self.instance.definition.span.in_source(&self.source)))
    }
}

/// The type behind a `&mut`.
fn mutable_referent(ty: &Ty) -> Option<&Ty> {
    if let Ty::Ref(Access::Mutable, referent) = ty { Some(referent) } else { None }
}

impl Request {
    fn signature(&self) -> Result<Signature> {
        let (function, mut signature) = (&self.function, Signature::default());
        let refuse = |span: Span| {
            let remedy = "behind `&mut`, use scalars, slices, `Vec`s and structs of those; take anything else by value";
            unsupported("this `&mut`", remedy).at(&span.in_source(&function.source))
        };
        let result = function.result()?.flatten(Form::Owned, &mut signature.results);
        result.ok_or_else(|| refuse(function.instance.definition.span))?;
        for (place, ty) in function.params()?.into_iter().enumerate() {
            let flattened = match mutable_referent(ty).filter(|_| self.copied.contains(&place)) {
                Some(ty) => {
                    ty.flatten(Form::Owned, &mut signature.params).and(ty.flatten(Form::Owned, &mut signature.results))
                }
                None => ty.flatten(Form::Owned, &mut signature.params),
            };
            flattened.ok_or_else(|| refuse(function.tree.params[place].span))?;
        }
        Ok(signature)
    }
}

/// Why lowering doesn't go on past an expression.
enum Stop {
    /// Every path through it has jumped away.
    Jumped,
    /// Every path through it fails or never ends.
    Failed,
    /// These variables must live in memory, so the function starts again.
    Spill(Vec<Cell>),
    Refused(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Refused(error)
    }
}

type Lowered<T = Val> = Result<T, Stop>;

struct Lowerer<'a, 'program> {
    program: &'a mut Program<'program>,
    request: &'a Request,
    ir: &'a Builder,
    /// `false` and `true`, made once so that flags can be compared by identity.
    truths: [Value; 2],
    state: State,
    /// The cells that each open scope declared.
    scopes: Vec<Vec<Cell>>,
    /// The scope that owns new temporaries.
    temporary_scope: usize,
    /// Tells a `move` closure's copies of variables from the originals.
    frame: usize,
    guards: Vec<Guard>,
    targets: Vec<Target>,
    /// Identifies the current expression and the calls of closures around it, and counts its loops so far.
    path: (u64, usize),
    loops: HashMap<(u64, usize), LoopFacts>,
    spilled: &'a HashSet<Cell>,
    /// The variables that `move` closures may have taken, which are therefore never dropped.
    captured: HashSet<Cell>,
    /// The scope that owns the buffers that are made just to have a slice of a short array. With none, such a slice
    /// might outlive any scope, and lasts until the outermost call ends.
    copy_scope: Option<usize>,
    /// The views of those buffers that hold constants.
    constant_copies: HashSet<Value>,
}

fn lower_function(program: &mut Program<'_>, request: &Request) -> Result<ir::Function> {
    let (definition, mut spilled) = (request.function.instance.definition, HashSet::new());
    loop {
        let ir = Builder::new(definition.name, request.signature()?.params);
        ir.set_overflow(if definition.checks_overflow { Overflow::Fail } else { Overflow::Wrap });
        let (state, guards, targets, loops, captured, constant_copies) = Default::default();
        let mut lowerer = Lowerer {
            program,
            request,
            ir: &ir,
            truths: [false, true].map(|truth| ir.emit_literal(truth).id()),
            state,
            scopes: vec![Vec::new()],
            temporary_scope: 0,
            frame: 0,
            guards,
            targets,
            path: (0, 0),
            loops,
            spilled: &spilled,
            captured,
            copy_scope: (!request.function.gives_references()?).then_some(0),
            constant_copies,
        };
        lowerer.locate(definition.span);
        match lowerer.function_body() {
            Ok(results) => return Ok(ir.finish(results)),
            Err(Stop::Spill(cells)) => spilled.extend(cells),
            Err(Stop::Refused(error)) => return Err(error),
            Err(Stop::Failed | Stop::Jumped) => {
                let results: Vec<_> =
                    request.signature()?.results.into_iter().map(|ty| lowerer.placeholder(ty)).collect();
                return Ok(ir.finish(results));
            }
        }
    }
}

impl<'a> Lowerer<'a, '_> {
    fn function_body(&mut self) -> Lowered<Vec<Value>> {
        let (function, mut values) = (&self.request.function, self.ir.params().into_iter());
        let (mut arguments, mut copies) = (Vec::new(), Vec::new());
        for (place, (param, ty)) in function.tree.params.iter().zip(function.params()?).enumerate() {
            self.locate(param.span);
            let argument = match mutable_referent(ty).filter(|_| self.request.copied.contains(&place)) {
                Some(referent) => {
                    let (cell, copy) = (Cell::Parameter(place), self.unflatten(referent, Form::Owned, &mut values));
                    self.declare(cell, copy, 0)?;
                    copies.push((Place::cell(cell), referent));
                    self.borrow(&Place::cell(cell), Access::Mutable)?
                }
                None => self.unflatten(ty, Form::Owned, &mut values),
            };
            arguments.push(if param.is_short_borrow { argument.with_origin(Origin::Short) } else { argument });
        }
        let result_ty = function.result()?;
        let result = self.body(0, |lowerer| {
            for (param, argument) in function.tree.params.iter().zip(arguments) {
                lowerer.locate(param.span);
                lowerer.bind_value(param.pattern, argument)?;
            }
            lowerer.expr(function.tree.body).and_then(|result| lowerer.coerce(result, result_ty))
        })?;
        let mut results = Vec::new();
        self.locate(function.instance.definition.span);
        self.flatten(&result, result_ty, Form::Owned, &mut results)?;
        for (place, ty) in copies {
            let copy = self.extract(&place)?;
            self.flatten(&copy, ty, Form::Owned, &mut results)?;
        }
        self.drop_scopes(0);
        Ok(results)
    }

    /// Gives `span` to the ops and refusals that follow.
    fn locate(&self, span: Span) {
        self.ir.set_location(Some(&span.in_source(&self.request.function.source)));
    }

    fn refuse(&self, what: impl std::fmt::Display, remedy: &str) -> Stop {
        unsupported(what, remedy).at(&self.ir.location()).into()
    }

    fn ty(&self, slot: usize) -> Lowered<&'static Ty> {
        Ok(self.request.function.ty(slot).map_err(|error| error.at(&self.ir.location()))?)
    }

    /// The type in `slot`, unless it has no `Reflect`, as closures and iterators don't.
    fn known_ty(&self, slot: Option<usize>) -> Option<&'static Ty> {
        self.request.function.witness.slots[slot?].ty.as_ref()
    }

    fn truth(&self, truth: bool) -> Expr<'a> {
        self.ir.value(self.truths[usize::from(truth)])
    }

    fn count(&self, count: usize) -> Expr<'a> {
        self.ir.emit_literal(count as u64)
    }

    fn placeholder(&self, ty: ir::Type) -> Value {
        self.ir.emit(ir::Op::Placeholder(ty)).id()
    }

    /// Runs `emit` with integer arithmetic that wraps, whatever the user's build does.
    fn wrapping<T>(&self, emit: impl FnOnce() -> T) -> T {
        let overflow = self.ir.set_overflow(Overflow::Wrap);
        let emitted = emit();
        self.ir.set_overflow(overflow);
        emitted
    }
}
