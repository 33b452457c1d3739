//! The forward sweep: the function itself, which also fills the tapes.

use std::collections::HashMap;

use overdub_ir::{Callee, Copier, Expr, Inst, Op, Region, Scalar, Transform, Type, Value, Values};

use super::Shared;
use super::plan::{Export, Plan};
use crate::values::{blank, passes, zeros};

/// The tapes of one function, as values of the function being written.
pub(super) struct Tapes {
    /// The stacks of all functions but the entry, which every call passes on.
    pub threaded: Values,
    pub stacks: HashMap<Region, Value>,
    /// The buffer of each value of an indexed scope.
    pub buffers: HashMap<Value, Value>,
    /// The view of each of those, within its nest.
    pub views: HashMap<Value, Value>,
    /// For each open indexed scope, how many of its passes came before this one.
    pub positions: HashMap<Region, Value>,
}

impl Tapes {
    /// Notes the position of the pass at `counter` of the `For` whose body is `scope`.
    pub fn enter(&mut self, plan: &Plan<'_>, copier: &Copier<'_>, owner: Inst, counter: Value) {
        let (ir, Op::For { start, end, body, .. }) = (copier.builder(), copier.op(owner)) else { return };
        let Some(nest) = plan.nest(body) else { return };
        let mut position = ir.value(counter).cast(Scalar::INDEX) - ir.value(start).cast(Scalar::INDEX);
        if nest != body {
            position = passes(ir.value(start), ir.value(end)) * self.positions[&plan.uses.region(owner)] + position;
        }
        self.positions.insert(body, position.id());
    }

    /// The values that the loops of the nest `owner` save.
    pub fn of_nest(plan: &Plan<'_>, owner: Inst) -> Vec<Value> {
        let nest = plan.function.op(owner).regions()[0];
        let scopes = plan.function.walk_from(owner).flat_map(|inst| plan.function.op(inst).regions());
        scopes.filter(|&scope| plan.nest(scope) == Some(nest)).flat_map(|scope| plan.saved(scope)).copied().collect()
    }
}

pub(super) struct Recorder<'a> {
    pub shared: &'a Shared<'a>,
    pub plan: &'a Plan<'a>,
    pub tapes: Tapes,
    /// The buffers to drop after the backward sweep.
    pub postponed: Vec<Value>,
}

impl Recorder<'_> {
    /// Puts the values of this run of `scope` on its tapes.
    pub fn save(&self, copier: &Copier<'_>, scope: Region) {
        let (ir, saved) = (copier.builder(), self.plan.saved(scope));
        match self.tapes.stacks.get(&scope) {
            Some(&stack) => drop(ir.push(Op::Push(stack, ir.emit(Op::Tuple(copier.get_all(saved))).id()))),
            None => saved.iter().for_each(|value| {
                ir.value(self.tapes.views[value]).store(self.tapes.positions[&scope], copier.get(*value));
            }),
        }
    }

    /// Makes the tapes of the indexed loop `owner`, which starts `runs` times, and of those in it.
    fn allocate(&mut self, copier: &Copier<'_>, owner: Inst, runs: Expr<'_>) {
        let (function, ir) = (copier.source(), copier.builder());
        let Op::For { start, end, body, .. } = copier.op(owner) else { return };
        let len = passes(ir.value(start), ir.value(end)) * runs;
        for &value in self.plan.saved(body) {
            let buffer = zeros(function.ty(value), len);
            self.tapes.buffers.insert(value, buffer.id());
            self.tapes.views.insert(value, buffer.view().id());
        }
        for &inner in function.insts(body) {
            if function.op(inner).regions().first().is_some_and(|&scope| self.plan.nest(scope).is_some()) {
                self.allocate(copier, inner, len);
            }
        }
    }

    fn branch(&mut self, copier: &Copier<'_>, condition: Value, arms: [Region; 2]) -> Values {
        let (function, ir, plan) = (copier.source(), copier.builder(), self.plan);
        let [then, otherwise] = arms.map(|arm| {
            ir.region([], |_| {
                let mut yields = copier.splice(arm, &[], self);
                for owner in arms {
                    yields.extend(plan.exports(owner).iter().map(|&export| match export {
                        Export::Value(value) if owner == arm => copier.get(value),
                        Export::Tape(value) if owner == arm => self.tapes.buffers[&value],
                        Export::Value(value) => blank(ir, function.ty(value)).id(),
                        Export::Tape(value) => blank(ir, &Type::buffer(function.ty(value).clone())).id(),
                    }));
                }
                yields
            })
        });
        let results = ir.push(Op::If(condition, then, otherwise));
        let exports = arms.iter().flat_map(|&arm| plan.exports(arm));
        for (&export, &result) in exports.zip(&results[function.yields(arms[0]).len()..]) {
            match export {
                Export::Value(value) => copier.bind(&[value], &[result]),
                Export::Tape(value) => drop(self.tapes.buffers.insert(value, result)),
            }
        }
        results
    }
}

impl Transform for Recorder<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (function, ir, op) = (copier.source(), copier.builder(), copier.op(inst));
        match op {
            Op::Call(_, ref operands) if self.plan.calls.marker(&op).is_some() => Some(operands[..1].into()),
            Op::Drop(buffer) if self.plan.is_postponed(inst) => {
                self.postponed.push(buffer);
                Some(Values::new())
            }
            _ if !self.plan.has_work(inst) => None,
            Op::Call(Callee::Function(callee), arguments) => {
                let [record, _] = self.shared.versions.get(&callee.id())?;
                Some(ir.call(record.clone(), arguments.into_iter().chain(self.tapes.threaded.clone())))
            }
            Op::If(condition, then, otherwise) => Some(self.branch(copier, condition, [then, otherwise])),
            Op::For { body, .. } | Op::Loop { body, .. } => {
                if self.plan.nest(body) == Some(body) {
                    self.allocate(copier, inst, ir.emit_literal(1_u64));
                }
                let new_body =
                    ir.region(function.params(body).iter().map(|&param| function.ty(param).clone()), |params| {
                        self.tapes.enter(self.plan, copier, inst, params[0]);
                        let yields = copier.splice(body, params, self);
                        copier.adopt(inst);
                        self.save(copier, body);
                        yields
                    });
                Some(ir.push(op.map_regions(|_| new_body)))
            }
            _ => None,
        }
    }
}
