//! What the backward sweep of a function does, and how it gets each value that it needs from the forward one.
//!
//! A *scope* is the body of a function or loop. Each run of one saves its values on a tape, those from inside its
//! branches included. The entry's body runs once, and so needs no tape.

use std::cell::RefCell;
use std::collections::HashMap;

use overdub_ir::{
    Builder, Callee, Function, FunctionId, Inst, Memory, Op, Region, Scalar, ScalarOp, Touch, Type, Uses, Value,
};

use crate::derivative::activity::Activity;
use crate::derivative::calls::{Calls, Marker};
use crate::derivative::rules::{Input, has_slope, scaled};

/// What it takes to have a value again, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    /// The counter, values of outer scopes, and memory that stays as it is.
    Nothing,
    /// Also the state of its scope: carried values, and results of inner loops, branches, calls and math functions.
    State,
    /// Also memory that changes. Saving such a value takes less room than saving what it is made from.
    Memory,
    /// It is a view that is lost.
    Impossible,
}

/// What a branch yields beyond its own results, for the backward sweep.
#[derive(Clone, Copy)]
pub(super) enum Export {
    Value(Value),
    /// The tape of this value.
    Tape(Value),
}

pub(super) struct Plan<'a> {
    pub function: &'a Function,
    pub id: FunctionId,
    pub calls: &'a Calls,
    activity: &'a Activity<'a>,
    pub uses: Uses,
    scopes: Vec<Region>,
    has_work: Vec<bool>,
    costs: Vec<Cost>,
    is_recomputed: Vec<bool>,
    is_needed: Vec<bool>,
    saved: HashMap<Region, Vec<Value>>,
    exports: HashMap<Region, Vec<Export>>,
    /// The bodies of the loops whose count of passes is known before the outermost one starts, each with that one's.
    /// They have a tape for each value, which is made in one piece. Other scopes push tuples on a stack.
    indexed: HashMap<Region, Region>,
    /// For each storage, the position of the last instruction that changes it.
    last_changes: HashMap<overdub_ir::Storage, usize>,
}

impl<'a> Plan<'a> {
    pub fn new(
        (id, function): (FunctionId, &'a Function),
        activity: &'a Activity<'a>,
        calls: &'a Calls,
        memory: &Memory<'_>,
    ) -> Plan<'a> {
        let (values, (saved, exports, indexed, last_changes)) = (function.value_count(), Default::default());
        let mut plan = Plan {
            function,
            id,
            calls,
            activity,
            uses: Uses::new(function),
            scopes: vec![function.body(); function.region_count()],
            has_work: vec![false; function.inst_count()],
            costs: vec![Cost::Nothing; values],
            is_recomputed: vec![false; values],
            is_needed: vec![false; values],
            saved,
            exports,
            indexed,
            last_changes,
        };
        for (position, inst) in function.walk(function.body()).enumerate() {
            if !plan.is_postponed(inst) {
                let changes = memory.touches(id, inst).filter(|touch| touch.1.intersects(Touch::CHANGE));
                plan.last_changes.extend(changes.map(|(storage, _)| (storage, position)));
            }
        }
        plan.survey(function.body(), memory, None);
        plan.find_needs();
        plan
    }

    pub fn is_active(&self, value: Value) -> bool {
        self.activity.is_active(self.id, value)
    }

    pub fn slots(&self, inst: Inst) -> Vec<bool> {
        self.activity.slots(self.id, inst)
    }

    pub fn has_work(&self, inst: Inst) -> bool {
        self.has_work[inst.index()]
    }

    /// Whether the backward sweep computes the result of `inst` again.
    pub fn replays(&self, inst: Inst) -> bool {
        matches!(self.function.results(inst), [result] if self.is_needed[result.index()] && self.is_recomputed[result.index()])
    }

    /// Whether `inst` is a drop that waits until after the backward sweep, which can then read the buffer.
    pub fn is_postponed(&self, inst: Inst) -> bool {
        matches!(*self.function.op(inst), Op::Drop(handle) if matches!(self.function.ty(handle), Type::Buffer(_)))
            && self.id == FunctionId::ENTRY
            && self.uses.region(inst) == self.function.body()
    }

    pub fn saved(&self, scope: Region) -> &[Value] {
        self.saved.get(&scope).map_or(&[], Vec::as_slice)
    }

    pub fn exports(&self, arm: Region) -> &[Export] {
        self.exports.get(&arm).map_or(&[], Vec::as_slice)
    }

    /// The body of the outermost loop of its nest, if `scope` has indexed tapes.
    pub fn nest(&self, scope: Region) -> Option<Region> {
        self.indexed.get(&scope).copied()
    }

    /// The scopes that push on a stack, each with the type of its elements.
    pub fn stacks(&self) -> Vec<(Region, Type)> {
        let mut scopes: Vec<Region> = self.saved.keys().copied().filter(|&scope| self.nest(scope).is_none()).collect();
        scopes.sort_unstable();
        let element = |scope| Type::tuple(self.saved(scope).iter().map(|&value| self.function.ty(value).clone()));
        scopes.into_iter().map(|scope| (scope, element(scope))).collect()
    }

    /// The active values from outside that the regions of `inst` use.
    pub fn captured(&self, inst: Inst) -> Vec<Value> {
        let function = self.function;
        let yields = function.walk_from(inst).flat_map(|inner| function.op(inner).regions());
        let yields = yields.flat_map(|region| function.yields(region).iter().copied());
        let operands = function.walk_from(inst).skip(1).filter(|&inner| self.has_work(inner));
        let mut values: Vec<Value> = operands.flat_map(|inner| function.op(inner).operands()).chain(yields).collect();
        values.retain(|&value| self.is_active(value) && !self.uses.defines(function, inst, value));
        values.sort_unstable();
        values.dedup();
        values
    }

    fn runs_once(&self, region: Region) -> bool {
        self.id == FunctionId::ENTRY && self.scopes[region.index()] == self.function.body()
    }

    /// Finds the cost of each value and the instructions that have work. `start` is the position of the outermost loop.
    fn survey(&mut self, region: Region, memory: &Memory<'_>, start: Option<usize>) -> bool {
        let function = self.function;
        function.params(region).iter().for_each(|&param| self.set_cost(param, Cost::State, false));
        if let Some(Op::For { .. }) = self.uses.owner(region).map(|owner| function.op(owner)) {
            self.set_cost(function.params(region)[0], Cost::Nothing, true);
        }
        let mut has_any = false;
        for &inst in function.insts(region) {
            let (op, results) = (function.op(inst), function.results(inst));
            let mut has_work = results.iter().any(|&result| self.is_active(result))
                || matches!(self.calls.marker(op), Some(Marker::Write(_)))
                || matches!(op, Op::Call(Callee::Function(callee), _) if self.activity.involved.contains(&callee.id()));
            for inner in op.regions() {
                let is_loop = !matches!(op, Op::If(..));
                self.scopes[inner.index()] = if is_loop { inner } else { self.scopes[region.index()] };
                if let Op::For { start, end, .. } = *op {
                    let is_fixed = |bound| self.runs_once(function.home(bound));
                    let outer = self.nest(region).filter(|_| is_fixed(start) && is_fixed(end));
                    self.indexed.extend(self.runs_once(region).then_some(inner).or(outer).map(|nest| (inner, nest)));
                }
                has_work |= self.survey(inner, memory, start.or(is_loop.then(|| self.uses.span(inst).start)));
            }
            let (cost, is_recomputed) = self.cost(inst, memory, start);
            results.iter().for_each(|&result| self.set_cost(result, cost, is_recomputed));
            self.has_work[inst.index()] = has_work;
            has_any |= has_work;
        }
        has_any
    }

    fn set_cost(&mut self, value: Value, cost: Cost, is_recomputed: bool) {
        let function = self.function;
        let is_lost = !is_recomputed && !function.ty(value).is_plain() && !self.runs_once(function.home(value));
        self.costs[value.index()] = if is_lost { Cost::Impossible } else { cost };
        self.is_recomputed[value.index()] = is_recomputed;
    }

    /// What the result of `inst` is computed from.
    fn ingredients(&self, inst: Inst) -> overdub_ir::Values {
        let op = self.function.op(inst);
        op.operands().into_iter().take(if self.calls.marker(op).is_some() { 1 } else { usize::MAX }).collect()
    }

    /// The cost of the results of `inst`, and whether they are computed again.
    fn cost(&self, inst: Inst, memory: &Memory<'_>, start: Option<usize>) -> (Cost, bool) {
        let (function, region) = (self.function, self.uses.region(inst));
        let op = function.op(inst);
        match *op {
            Op::Const(_) | Op::Data(_) | Op::Placeholder(_) => return (Cost::Nothing, true),
            _ if self.runs_once(region) => return (Cost::Nothing, false),
            Op::Load(view, _) => {
                let change = memory.storage(self.id, view).and_then(|storage| self.last_changes.get(&storage));
                if change.is_some_and(|&change| self.id != FunctionId::ENTRY || Some(change) >= start) {
                    return (Cost::Memory, false);
                }
            }
            Op::Cast(..)
            | Op::Tuple(_)
            | Op::Field(..)
            | Op::Len(_)
            | Op::Subview(..)
            | Op::Part(..)
            | Op::Share(_) => {}
            _ if op.scalar().is_some() || self.calls.marker(op).is_some() => {}
            _ => return (Cost::State, false),
        }
        let of = |value: Value| match self.costs[value.index()] {
            Cost::Impossible => Cost::Impossible,
            _ if self.scopes[function.home(value).index()] != self.scopes[region.index()] => Cost::Nothing,
            cost => cost,
        };
        let is_slow = op.scalar().is_some_and(|op| op.is_math() && op != ScalarOp::Powi);
        match self.ingredients(inst).into_iter().map(of).max().unwrap_or(Cost::Nothing) {
            Cost::Nothing => (Cost::Nothing, true),
            Cost::State => (Cost::State, !is_slow),
            _ => (Cost::Memory, false),
        }
    }

    fn find_needs(&mut self) {
        let function = self.function;
        let working = function.walk(function.body()).filter(|&inst| self.has_work(inst));
        let mut pending: Vec<Value> = working.flat_map(|inst| self.needs(inst)).collect();
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut self.is_needed[value.index()], true) {
                continue;
            }
            if self.is_recomputed[value.index()] {
                pending.extend(function.producer(value).into_iter().flat_map(|inst| self.ingredients(inst)));
                continue;
            }
            let home = function.home(value);
            self.export(home, Export::Value(value));
            if !self.runs_once(home) {
                let scope = self.scopes[home.index()];
                self.saved.entry(scope).or_default().push(value);
                if let Some(owner) = self.nest(scope).and_then(|nest| self.uses.owner(nest)) {
                    self.export(self.uses.region(owner), Export::Tape(value));
                }
            }
        }
    }

    /// Passes `export` up from `region` through the branches of its scope.
    fn export(&mut self, mut region: Region, export: Export) {
        while let Some(owner) = self.uses.owner(region).filter(|_| self.scopes[region.index()] != region) {
            self.exports.entry(region).or_default().push(export);
            region = self.uses.region(owner);
        }
    }

    /// The values that the adjoint of `inst` reads.
    fn needs(&self, inst: Inst) -> Vec<Value> {
        let (op, results) = (self.function.op(inst), self.function.results(inst));
        let operands = op.operands();
        match (op, self.calls.marker(op), op.scalar()) {
            (Op::If(..), ..) => operands.to_vec(),
            (Op::For { .. }, ..) => operands[..2].to_vec(),
            (Op::Loop { .. }, ..) => results[results.len() - 1..].to_vec(),
            (_, Some(Marker::Read(_) | Marker::Write(_)), _) => vec![operands[1]],
            (.., Some(scalar)) => {
                let (trial, read) = (Builder::new("trial", [Scalar::F64.into()]), RefCell::new(Vec::new()));
                let note = |input| {
                    read.borrow_mut().push(if let Input::Operand(place) = input {
                        operands[place]
                    } else {
                        results[0]
                    });
                    trial.param(0)
                };
                for place in
                    (0..operands.len()).filter(|&place| has_slope(scalar, place) && self.is_active(operands[place]))
                {
                    scaled(scalar, &note, place, trial.param(0), false);
                }
                read.into_inner()
            }
            _ => Vec::new(),
        }
    }
}
