//! Syntax trees to IR. Whatever isn't certain to mean what rustc means is refused, at the user's line.
//!
//! Lowering runs the body abstractly. Variables hold [`Val`]s: trees with IR values as leaves. So references, closures
//! and iterators leave nothing in the IR but the loads, stores and loops that they stand for.

mod calls;
mod closures;
mod expr;
mod flow;
mod hooks;
mod host;
mod layout;
mod library;
mod loops;
mod memory;
mod methods;
mod operators;
mod pattern;
mod place;
mod program;
mod scope;
mod sites;
mod value;

use std::collections::{HashMap, HashSet};

use overdub_ir::{self as ir, Access, Builder, Error, Expr, Overflow, Result, Value};

use self::flow::{Guard, Target};
use self::loops::LoopFacts;
use self::place::Place;
use self::program::{Entry, Program, Request, Typed, mutable_referent};
pub(crate) use self::program::{module, types_of};
use self::scope::{Cell, State};
use self::value::{Origin, Val};
use super::registry::unsupported;
use super::syntax::{Node, Span};
use crate::data::ty::{Form, Ty};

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
    /// Whether native code has no sites here.
    is_skipping: bool,
    /// The name of the callee whose site is being lowered, and what its entry has left to do.
    announced: Option<(&'static str, Entry)>,
    /// The operands that a site has evaluated.
    evaluated: Vec<(Node, Val)>,
}

fn lower_function(program: &mut Program<'_>, request: &Request) -> Result<ir::Function> {
    let (definition, mut spilled) = (request.function.instance.definition, HashSet::new());
    let (takes_strided, mut tests_strides) = (request.function.params()?.into_iter().any(Ty::holds_strided), false);
    let name = match request.function.instance {
        instance if instance.derivative.is_some() => {
            format!("{}{}", overdub_passes::Rules::PREFIX, instance.callee.name)
        }
        _ => definition.name.into(),
    };
    loop {
        let ir = Builder::new(&name, request.signature()?.params);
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
            is_skipping: !definition.has_entry,
            announced: None,
            evaluated: Vec::new(),
        };
        lowerer.locate(definition.span);
        match lowerer.function_body(tests_strides) {
            // Only loops gain from a second version.
            Ok(_) if takes_strided && !tests_strides && !lowerer.loops.is_empty() => tests_strides = true,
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
    fn function_body(&mut self, tests_strides: bool) -> Lowered<Vec<Value>> {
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
            let is_short = param.elided_references == ty.reference_count();
            arguments.push(if is_short { argument.with_origin(Origin::Short) } else { argument });
        }
        let result_ty = function.result()?;
        let body = |lowerer: &mut Self, arguments: &[Val]| {
            lowerer.body(0, |lowerer| {
                for (param, argument) in function.tree.params.iter().zip(arguments) {
                    lowerer.locate(param.span);
                    lowerer.bind_value(param.pattern, argument.clone())?;
                }
                lowerer.expr(function.tree.body).and_then(|result| lowerer.coerce(result, result_ty))
            })
        };
        let result = self.at_entry(&arguments, |lowerer| match tests_strides {
            true => lowerer.by_last_stride(&arguments, body),
            false => body(lowerer, &arguments),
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
