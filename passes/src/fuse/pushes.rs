//! Runs the loop that reads a buffer inside the loop that pushes to it, as after `filter(..).collect()`.

use std::collections::{HashMap, HashSet};

use overdub_ir::{Copier, Expr, Function, Inst, Op, Region, Transform, Use, Value, Values};

use super::adjacent::used_within;
use super::footprint::Facts;
use super::report;

/// How many instructions may stand between the two loops.
const LONGEST_GAP: usize = 64;

#[derive(Clone)]
struct Pair {
    producer: Inst,
    push: Inst,
    consumer: Inst,
    /// The length of the finished buffer.
    len: Value,
    loads: Vec<Inst>,
    /// What makes, measures and drops the buffer.
    removed: Vec<Inst>,
}

pub(super) fn fuse(facts: &Facts<'_>, only_if_faster: bool) -> Option<Function> {
    let function = facts.function;
    let mut fuser =
        Fuser { pairs: HashMap::new(), skipped: HashSet::new(), active: HashMap::new(), loaded: HashMap::new() };
    for pair in function.walk(function.body()).filter_map(|inst| Pair::of(facts, inst, only_if_faster)) {
        // A loop takes part in one pair at a time.
        if fuser.skipped.is_disjoint(&[pair.producer, pair.consumer].into()) {
            fuser.skipped.extend(pair.removed.iter().chain([&pair.producer, &pair.consumer]));
            report::note(function, [pair.producer, pair.consumer], None);
            fuser.pairs.insert(pair.consumer, pair);
        }
    }
    (!fuser.pairs.is_empty()).then(|| function.transform(&mut fuser))
}

impl Pair {
    fn of(facts: &Facts<'_>, alloc: Inst, only_if_faster: bool) -> Option<Pair> {
        let (function, uses) = (facts.function, &facts.uses);
        let is_zero = |value| function.literal(value) == Some(0_u64.into());
        let users = |value| {
            uses.of(value)
                .iter()
                .map(|&found| if let Use::Operand(inst) = found { Some(inst) } else { None })
                .collect::<Option<Vec<_>>>()
        };
        let &Op::Alloc(_, initial) = function.op(alloc) else { return None };
        let (buffer, region) = (function.results(alloc)[0], uses.region(alloc));
        let buffer_users = users(buffer)?;
        let [push, view, ref drops @ ..] = buffer_users[..] else { return None };
        let (Op::Push(..), Op::View(_), true) = (function.op(push), function.op(view), is_zero(initial)) else {
            return None;
        };
        let view_users = users(function.results(view)[0])?;
        let (&measure, loads) =
            view_users.split_first().filter(|&(&first, _)| matches!(function.op(first), Op::Len(_)))?;
        let len = function.results(measure)[0];
        let Use::Operand(consumer) = *uses.of(len).first()? else { return None };
        let producer = outermost(facts, region, push)?;
        let &Op::For { start, end, ref carried, body } = function.op(consumer) else { return None };
        let is_own_load =
            |&load: &Inst| matches!(*function.op(load), Op::Load(_, index) if index == function.params(body)[0]);
        let is_after = |inst: Inst| uses.span(inst).start >= uses.span(consumer).end;
        let is_last_drop =
            |&drop: &Inst| matches!(function.op(drop), Op::Drop(_)) && uses.region(drop) == region && is_after(drop);
        let has_shape = is_zero(start)
            && end == len
            && producer != push
            && uses.span(producer).end <= uses.span(view).start
            && [view, measure, consumer].iter().all(|&inst| uses.region(inst) == region)
            && carried.iter().all(|&value| function.ty(value).is_plain())
            && loads.iter().all(is_own_load)
            && uses.users(len).skip(1).all(|user| user.is_none_or(|user| is_after(user) || uses.contains(user, alloc)))
            && drops.len() <= 1
            && drops.iter().all(is_last_drop);
        let removed = [&[alloc, view, measure], drops].concat();
        let pair = Pair { producer, push, consumer, len, loads: loads.to_vec(), removed };
        (has_shape && pair.is_exact(facts, region, buffer, only_if_faster)).then_some(pair)
    }

    fn is_exact(&self, facts: &Facts<'_>, region: Region, buffer: Value, only_if_faster: bool) -> bool {
        let (function, insts) = (facts.function, facts.function.insts(region));
        let place = |inst| insts.partition_point(|&other| facts.uses.span(other).start < facts.uses.span(inst).start);
        let gap = &insts[place(self.producer) + 1..=place(self.consumer)];
        let is_independent = |&inst: &Inst| {
            let may_stay =
                inst == self.consumer || self.removed.contains(&inst) || facts.effects.of(facts.id, inst).is_empty();
            let may_stay = may_stay || matches!(*function.op(inst), Op::Alloc(..));
            may_stay && used_within(function, inst).all(|value| function.producer(value) != Some(self.producer))
        };
        let (first, second) = (facts.footprint(self.producer), facts.footprint(self.consumer));
        gap.len() <= LONGEST_GAP
            && gap.iter().all(is_independent)
            && first.conflicts(&second).all(|(storage, _)| Some(storage) == facts.memory.storage(facts.id, buffer))
            && first.fails_alike_with(&second, false)
            && !(only_if_faster && first.slows(&second))
    }
}

/// The instruction directly in `region` that holds `inst`.
fn outermost(facts: &Facts<'_>, region: Region, inst: Inst) -> Option<Inst> {
    std::iter::successors(Some(inst), |&inner| facts.uses.owner(facts.uses.region(inner)))
        .find(|&outer| facts.uses.region(outer) == region)
}

struct Fuser {
    /// By their consumers.
    pairs: HashMap<Inst, Pair>,
    skipped: HashSet<Inst>,
    /// By their pushes, the pairs being copied, with a view of one element for the counter and each carried value.
    active: HashMap<Inst, (Pair, Values)>,
    loaded: HashMap<Inst, Value>,
}

impl Fuser {
    /// The consumer's state lives in small buffers, which [`RemoveBuffers`](crate::RemoveBuffers) turns into values.
    fn pair(&mut self, copier: &Copier<'_>, pair: Pair) -> Values {
        let ir = copier.builder();
        let mut state = copier.op(pair.consumer).operands();
        state.remove(1);
        let cells: Vec<Expr<'_>> =
            state.iter().map(|&value| ir.emit(Op::Alloc(value, ir.emit_literal(1_u64).id()))).collect();
        let views: Values = cells.iter().map(|cell| cell.view().id()).collect();
        self.active.insert(pair.push, (pair.clone(), views.clone()));
        let results = copier.keep(pair.producer, self);
        copier.bind(copier.source().results(pair.producer), &results);
        let mut state: Values = views.iter().map(|&view| ir.value(view).load(0).id()).collect();
        cells.iter().for_each(|cell| drop(ir.push(Op::Drop(cell.id()))));
        copier.bind(&[pair.len], &[state.remove(0)]);
        state
    }

    fn consume(&mut self, copier: &Copier<'_>, pair: &Pair, views: &[Value]) {
        let (ir, item) = (copier.builder(), copier.op(pair.push).operands()[1]);
        self.loaded.extend(pair.loads.iter().map(|&load| (load, item)));
        let state: Values = views.iter().map(|&view| ir.value(view).load(0).id()).collect();
        let count = (ir.value(state[0]) + 1).id();
        let next = copier.splice(copier.source().op(pair.consumer).regions()[0], &state, self);
        views.iter().zip([count].into_iter().chain(next)).for_each(|(&view, value)| ir.value(view).store(0, value));
    }
}

impl Transform for Fuser {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        if let Some(pair) = self.pairs.remove(&inst) {
            return Some(self.pair(copier, pair));
        }
        if let Some((pair, views)) = self.active.remove(&inst) {
            self.consume(copier, &pair, &views);
            return Some(Values::new());
        }
        self.loaded.get(&inst).map(|&item| [item][..].into()).or_else(|| self.skipped.contains(&inst).then(Values::new))
    }
}
