//! The backward sweep: the adjoint of each instruction, from the last to the first.

use std::collections::{HashMap, HashSet};

use overdub_ir::{Callee, Copier, Expr, Inst, Op, Overflow, Region, Scalar, Value, Values};

use super::Shared;
use super::independent::{self, Independent};
use super::plan::Plan;
use super::record::Tapes;
use crate::derivative::calls::Marker;
use crate::derivative::rules::{Input, has_slope, scaled};
use crate::values::{blank, passes, scalar_of, zeros};

/// An independent loop adds to the adjoint of a variable in this many partial sums, which vector code can keep.
pub(super) const RING: u64 = 16;
/// The most variables of one loop that get such sums, which all stay in registers.
const MOST_RINGS: usize = 8;
/// A loop that is known to be shorter would gain nothing by them.
const FEWEST_RING_PASSES: i128 = 64;

/// The partial result that the pass at `counter` goes into.
pub(super) fn ring_place(counter: Expr<'_>) -> Expr<'_> {
    (counter & i128::from(RING - 1)).cast(Scalar::INDEX)
}

pub(super) struct Sweeper<'a, 'ir> {
    shared: &'a Shared<'a>,
    plan: &'a Plan<'a>,
    copier: &'a Copier<'ir>,
    tapes: Tapes,
    /// A view of each arena.
    arenas: Values,
    certain: HashSet<Value>,
    /// The sum so far for each old value. One that is missing is zero.
    adjoints: HashMap<Value, Expr<'ir>>,
    /// The independent loop that is being written, and which copy of it.
    copy: Option<(Independent, usize)>,
}

impl<'a, 'ir> Sweeper<'a, 'ir> {
    pub fn new(
        (shared, plan): (&'a Shared<'a>, &'a Plan<'a>),
        copier: &'a Copier<'ir>,
        tapes: Tapes,
        arenas: Values,
        certain: HashSet<Value>,
    ) -> Self {
        Sweeper { shared, plan, copier, tapes, arenas, certain, adjoints: HashMap::new(), copy: None }
    }

    fn primal(&self, old: Value) -> Expr<'ir> {
        self.copier.builder().value(self.copier.get(old))
    }

    pub fn add(&mut self, old: Value, term: impl Into<Value>) {
        if self.plan.is_active(old) {
            let term = self.copier.builder().value(term.into());
            self.adjoints.entry(old).and_modify(|sum| *sum = *sum + term).or_insert(term);
        }
    }

    /// The adjoint of `old`, which then starts afresh.
    pub fn take(&mut self, old: Value) -> Value {
        self.adjoints.remove(&old).unwrap_or_else(|| blank(self.copier.builder(), self.plan.function.ty(old))).id()
    }

    fn take_all(&mut self, old: &[Value]) -> Values {
        old.iter().map(|&value| self.take(value)).collect()
    }

    pub fn add_all(&mut self, old: &[Value], terms: &[Value]) {
        old.iter().zip(terms).for_each(|(&value, &term)| self.add(value, term));
    }

    /// Sweeps one run of a scope, whose values come off its tapes.
    pub fn scope(&mut self, scope: Region) {
        let (ir, saved) = (self.copier.builder(), self.plan.saved(scope));
        let values: Values = match self.tapes.stacks.get(&scope) {
            Some(&stack) => {
                let view = ir.value(stack).view();
                let last = view.length() - 1;
                let top = view.load(last).id();
                ir.push(Op::Truncate(stack, last.id()));
                (0..saved.len() as u32).map(|field| ir.emit(Op::Field(top, field)).id()).collect()
            }
            None => saved
                .iter()
                .map(|value| ir.value(self.tapes.views[value]).load(self.tapes.positions[&scope]).id())
                .collect(),
        };
        self.copier.bind(saved, &values);
        self.region(scope);
    }

    fn region(&mut self, region: Region) {
        let (plan, copier, ir) = (self.plan, self.copier, self.copier.builder());
        // What could fail has run once already.
        ir.set_overflow(Overflow::Wrap);
        for &inst in plan.function.insts(region).iter().filter(|&&inst| plan.replays(inst)) {
            ir.set_location(plan.function.location(inst));
            let op = copier.op(inst);
            copier.bind(
                plan.function.results(inst),
                &if plan.calls.marker(&op).is_some() { op.operands() } else { ir.push(op) },
            );
        }
        for &inst in plan.function.insts(region).iter().rev().filter(|&&inst| plan.has_work(inst)) {
            ir.set_location(plan.function.location(inst));
            self.inst(inst);
        }
    }

    fn inst(&mut self, inst: Inst) {
        let (function, ir) = (self.plan.function, self.copier.builder());
        let (op, results) = (function.op(inst), function.results(inst));
        let operands = op.operands();
        match (op, self.plan.calls.marker(op)) {
            (&Op::If(condition, then, otherwise), _) => self.branch(inst, condition, [then, otherwise]),
            (&(Op::For { body, .. } | Op::Loop { body, .. }), _) => self.repeat(inst, body),
            (_, Some(Marker::Write(arena))) => {
                let (arena, address) = (ir.value(self.arenas[arena]), self.primal(operands[1]));
                let adjoint = arena.load(address);
                if self.is_turn_of(inst) {
                    arena.store(address, adjoint.like(0.0));
                }
                self.add_cast(operands[0], adjoint);
            }
            (Op::Call(Callee::Function(callee), _), _) => {
                let ([_, sweep], inner) = (&self.shared.versions[&callee.id()], &self.shared.plans[&callee.id()]);
                let active = |outer: &[Value], own: &[Value]| -> Values {
                    outer.iter().zip(own).filter(|&(_, &own)| inner.is_active(own)).map(|(&outer, _)| outer).collect()
                };
                let body = inner.function.body();
                let seeds = self.take_all(&active(results, inner.function.yields(body)));
                let adjoints = ir.call(sweep.clone(), [&seeds[..], &self.tapes.threaded, &self.arenas].concat());
                self.add_all(&active(&operands, inner.function.params(body)), &adjoints);
            }
            (_, marker) => {
                let Some(adjoint) = self.adjoints.remove(&results[0]) else { return };
                match (marker, op.scalar()) {
                    (Some(Marker::Read(arena)), _) if self.is_turn_of(inst) => {
                        let (arena, address) = (ir.value(self.arenas[arena]), self.primal(operands[1]));
                        let before = arena.load(address);
                        arena.store(address, before + adjoint.cast(scalar_of(before)));
                    }
                    (Some(Marker::Read(_)), _) => {}
                    (Some(_), _) => self.add(operands[1], adjoint),
                    (None, None) => self.add_cast(operands[0], adjoint),
                    (None, Some(op)) => {
                        let keeps_zero = !self.certain.contains(&results[0]);
                        for (place, &operand) in operands.iter().enumerate() {
                            if has_slope(op, place) && self.plan.is_active(operand) {
                                let old = |input| {
                                    if let Input::Operand(place) = input { operands[place] } else { results[0] }
                                };
                                let term = scaled(op, &|input| self.primal(old(input)), place, adjoint, keeps_zero);
                                self.add(operand, term);
                            }
                        }
                    }
                }
            }
        }
    }

    fn add_cast(&mut self, old: Value, term: Expr<'ir>) {
        self.add(old, term.cast(self.plan.function.scalar(old).expect("only floats are active")));
    }

    /// Whether this copy of the loop is the one that changes the arena for `inst`.
    fn is_turn_of(&self, inst: Inst) -> bool {
        self.copy.as_ref().is_none_or(|(all, copy)| *copy == all.copy_of.get(&inst).copied().unwrap_or(all.copies - 1))
    }

    fn branch(&mut self, inst: Inst, condition: Value, arms: [Region; 2]) {
        let (function, ir) = (self.plan.function, self.copier.builder());
        let captured = self.plan.captured(inst);
        let seeds: Vec<_> = function.results(inst).iter().map(|result| self.adjoints.remove(result)).collect();
        let before: Vec<_> = captured.iter().map(|value| self.adjoints.remove(value)).collect();
        let [then, otherwise] = arms.map(|arm| {
            ir.region([], |_| {
                self.adjoints.extend(captured.iter().zip(&before).filter_map(|(&value, &sum)| Some((value, sum?))));
                for (&yielded, seed) in function.yields(arm).iter().zip(&seeds) {
                    seed.iter().for_each(|&seed| self.add(yielded, seed));
                }
                self.region(arm);
                self.take_all(&captured)
            })
        });
        let after = ir.push(Op::If(self.copier.get(condition), then, otherwise));
        self.add_all(&captured, &after);
    }

    fn repeat(&mut self, inst: Inst, body: Region) {
        let (plan, ir) = (self.plan, self.copier.builder());
        let taped = if plan.nest(body) == Some(body) { Tapes::of_nest(plan, inst) } else { Vec::new() };
        for value in &taped {
            self.tapes.views.insert(*value, ir.value(self.tapes.buffers[value]).view().id());
        }
        let merges = plan.function.merges(inst).zip(plan.slots(inst)).filter(|slot| slot.1);
        let merges: Vec<_> = merges
            .filter_map(|(merge, _)| Some([merge.result, merge.param?, merge.inputs[0], merge.inputs[1]]))
            .collect();
        let [results, params, initial, yields] =
            [0, 1, 2, 3].map(|role| merges.iter().map(|merge| merge[role]).collect::<Values>());
        let (seeds, captured) = (self.take_all(&results), plan.captured(inst));

        let finals = match independent::find(plan, inst) {
            Some(independent) => {
                self.in_any_order(inst, independent, &captured, |sweeper| {
                    sweeper.add_all(&yields, &seeds);
                    sweeper.scope(body);
                    sweeper.take_all(&params);
                });
                seeds
            }
            None => {
                let carried = [seeds, self.take_all(&captured)].concat();
                let mut finals = self.backwards(inst, &carried, |sweeper, carried| {
                    sweeper.add_all(&captured, &carried[params.len()..]);
                    sweeper.add_all(&yields, carried);
                    sweeper.scope(body);
                    sweeper.take_all(&[&params[..], &captured].concat())
                });
                self.add_all(&captured, &finals[params.len()..]);
                finals.truncate(params.len());
                finals
            }
        };
        self.add_all(&initial, &finals);
        taped.iter().for_each(|value| drop(ir.push(Op::Drop(self.tapes.buffers[value]))));
    }

    fn enter(&mut self, inst: Inst, counter: Value) {
        self.copier.bind(&self.plan.function.params(self.plan.function.op(inst).regions()[0])[..1], &[counter]);
        self.tapes.enter(self.plan, self.copier, inst, counter);
    }

    /// A loop over the passes of `inst`, from the last to the first.
    fn backwards(&mut self, inst: Inst, carried: &[Value], pass: impl FnOnce(&mut Self, &[Value]) -> Values) -> Values {
        let (ir, results) = (self.copier.builder(), self.plan.function.results(inst));
        let zero = ir.emit_literal(0_u64);
        let &Op::For { start, end, .. } = self.plan.function.op(inst) else {
            return ir
                .for_range(zero, self.primal(results[results.len() - 1]), carried, |_, carried| pass(self, carried));
        };
        let (start, end) = (self.primal(start), self.primal(end));
        let last = end.cast(Scalar::INDEX) - 1;
        ir.for_range(zero, passes(start, end), carried, |done, carried| {
            self.enter(inst, (last - done).cast(scalar_of(start)).id());
            pass(self, carried)
        })
    }

    /// The copies of an independent loop, which go forwards.
    fn in_any_order(&mut self, inst: Inst, independent: Independent, captured: &[Value], pass: impl Fn(&mut Self)) {
        let (function, ir) = (self.plan.function, self.copier.builder());
        let [start, end] = [0, 1].map(|place| self.primal(function.op(inst).operands()[place]));
        let bounds = [start, end].map(|bound| ir.literal(bound.id()).and_then(|bound| bound.as_int()));
        let is_short = matches!(bounds, [Some(start), Some(end)] if end - start < FEWEST_RING_PASSES);
        let has_rings = independent.is_dense && !is_short && captured.len() <= MOST_RINGS;
        let before: Vec<_> = captured.iter().map(|value| self.adjoints.remove(value)).collect();
        let rings =
            captured.iter().filter(|_| has_rings).map(|&value| zeros(function.ty(value), ir.emit_literal(RING)));
        let rings: Vec<_> = rings.map(|buffer| (buffer, buffer.view())).collect();
        let nothing = self.take_all(if has_rings { &[] } else { captured });

        let (copies, mut sums) = (independent.copies, Values::new());
        self.copy = Some((independent, 0));
        for copy in 0..copies {
            self.copy.iter_mut().for_each(|current| current.1 = copy);
            sums = ir.for_range(start, end, &nothing, |counter, sums| {
                self.enter(inst, counter.id());
                pass(self);
                let terms = self.take_all(captured);
                let place = ring_place(counter);
                for (&(_, ring), &term) in rings.iter().zip(&terms).filter(|_| copy == copies - 1) {
                    ring.store(place, ring.load(place) + term);
                }
                sums.iter().zip(terms).map(|(&sum, term)| (ir.value(sum) + term).id()).collect::<Values>()
            });
        }
        self.copy = None;

        for (buffer, ring) in rings {
            let mut parts: Vec<_> = (0..i128::from(RING)).map(|place| ring.load(place)).collect();
            while parts.len() > 1 {
                parts = parts.chunks(2).map(|pair| pair[0] + pair[1]).collect();
            }
            sums.push(parts[0].id());
            ir.push(Op::Drop(buffer.id()));
        }
        self.adjoints.extend(captured.iter().zip(before).filter_map(|(&value, sum)| Some((value, sum?))));
        self.add_all(captured, &sums);
    }
}
