//! Joins counted loops that follow each other over one range.

use std::collections::{HashMap, HashSet};

use overdub_ir::{
    Copier, Effects, Function, Inst, Op, Region, Storage, Touch, Transform, Use, Value, Values, Verbatim,
};

use super::footprint::{Facts, Footprint};
use super::report;

/// Checking a loop against those before it is quadratic.
const MOST_LOOPS: usize = 16;

/// Loops that become one, at the place of the last.
#[derive(Default)]
struct Group {
    loops: Vec<(Inst, Footprint)>,
    /// What stood between the loops and now comes after them.
    postponed: Vec<Inst>,
    /// Whether the joined loop runs only after a check of lengths, with the separate ones as the other arm.
    is_guarded: bool,
    /// The instructions that make buffers that only a guarded group uses. Each arm gets its own.
    temporaries: Vec<Inst>,
}

fn regions(function: &Function) -> impl Iterator<Item = Region> + '_ {
    function.walk(function.body()).flat_map(|inst| function.op(inst).regions()).chain([function.body()])
}

/// Reports why the loops of a function with no temporaries stay apart, and changes nothing.
pub(super) fn explain(facts: &Facts<'_>) -> Option<Function> {
    for insts in regions(facts.function).map(|region| facts.function.insts(region)) {
        (0..insts.len()).for_each(|start| drop(Group::starting(facts, &insts[start..], true)));
    }
    None
}

pub(super) fn fuse(facts: &Facts<'_>, only_temporaries: bool) -> Option<Function> {
    let function = facts.function;
    let mut fuser = Fuser { facts, groups: HashMap::new(), moved: HashSet::new() };
    for region in regions(function) {
        let mut rest = function.insts(region);
        while !rest.is_empty() {
            let (mut group, length) = Group::starting(facts, rest, only_temporaries);
            rest = &rest[length..];
            // An earlier group may have taken a drop along with its temporary.
            group.postponed.retain(|inst| !fuser.moved.contains(inst));
            if let [_, .., (last, _)] = group.loops[..] {
                group.loops.windows(2).for_each(|pair| report::note(function, [pair[0].0, pair[1].0], None));
                if group.is_guarded {
                    fuser.moved.extend(group.take_temporaries(facts, region));
                }
                fuser
                    .moved
                    .extend(group.loops.iter().map(|(inst, _)| inst).chain(&group.postponed).chain(&group.temporaries));
                fuser.groups.insert(last, group);
            }
        }
    }
    (!fuser.groups.is_empty()).then(|| function.transform(&mut fuser))
}

fn parts(function: &Function, inst: Inst) -> (Value, Value, &[Value], Region) {
    match function.op(inst) {
        Op::For { start, end, carried, body } => (*start, *end, carried, *body),
        _ => unreachable!("a group holds counted loops"),
    }
}

/// The values that `inst` and all in its regions use.
pub(crate) fn used_within(function: &Function, inst: Inst) -> impl Iterator<Item = Value> + '_ {
    function.walk_from(inst).flat_map(|inst| {
        let yielded = function.op(inst).regions().into_iter().flat_map(|region| function.yields(region));
        function.op(inst).operands().into_iter().chain(yielded.copied())
    })
}

impl Group {
    /// The group that begins `insts`, and how many of them it spans.
    fn starting(facts: &Facts<'_>, insts: &[Inst], only_temporaries: bool) -> (Group, usize) {
        let (function, mut group, mut length) = (facts.function, Group::default(), 1);
        if !matches!(function.op(insts[0]), Op::For { .. }) {
            return (group, length);
        }
        group.loops.push((insts[0], facts.footprint(insts[0])));
        let mut late: HashSet<Value> = function.results(insts[0]).iter().copied().collect();
        let (mut postponed, mut dropped) = (Vec::new(), HashSet::new());
        let mut obstacle = "the code between them can't be moved";
        for (place, &inst) in insts.iter().enumerate().skip(1) {
            let (op, effects) = (function.op(inst), facts.effects.of(facts.id, inst));
            let is_late = used_within(function, inst).any(|value| late.contains(&value));
            let touches_dropped =
                facts.memory.touches_within(facts.id, inst).any(|(storage, _)| dropped.contains(&storage));
            let storage = facts.memory.touches(facts.id, inst).next().map(|(storage, _)| storage);
            match op {
                _ if touches_dropped => break,
                Op::For { .. } => {
                    let admitted = match is_late {
                        true => Err("the second needs a result of the first"),
                        false => group.admit(facts, inst, only_temporaries),
                    };
                    if let Err(reason) = admitted {
                        obstacle = reason;
                        break;
                    }
                    group.postponed.append(&mut postponed);
                    length = place + 1;
                }
                _ if !op.regions().is_empty() => break,
                &Op::Drop(handle) if matches!(function.definition(handle), Some(Op::Alloc(..))) => {
                    dropped.extend(storage);
                    postponed.push(inst);
                }
                _ if is_late && effects.is_empty() => postponed.push(inst),
                _ if !is_late && group.may_follow(op, effects, storage) => continue,
                _ => break,
            }
            late.extend(function.results(inst));
        }
        if report::is_wanted()
            && let Some(&next) = insts[length..].iter().find(|&&inst| matches!(function.op(inst), Op::For { .. }))
        {
            report::note(function, [insts[length - 1], next], Some(obstacle));
        }
        (group, length)
    }

    /// Whether the loops so far may run after `op` instead of before it.
    fn may_follow(&self, op: &Op, effects: Effects, storage: Option<Storage>) -> bool {
        let mut footprints = self.loops.iter().map(|(_, footprint)| footprint);
        match op {
            Op::Alloc(..) => true,
            Op::View(_) => footprints.all(|footprint| {
                let touched = storage.and_then(|storage| footprint.storage.get(&storage));
                touched.is_none_or(|(touch, _)| !touch.intersects(Touch::RESIZE | Touch::FREE))
            }),
            _ => {
                effects.is_empty()
                    || (effects == Effects::TRAP && footprints.all(|footprint| footprint.is_silent(false)))
            }
        }
    }

    fn admit(&mut self, facts: &Facts<'_>, inst: Inst, only_temporaries: bool) -> Result<(), &'static str> {
        let function = facts.function;
        let ((start, end, ..), (first_start, first_end, ..)) =
            (parts(function, inst), parts(function, self.loops[0].0));
        let surely_differ =
            end != first_end && function.literal(end).is_some() && function.literal(first_end).is_some();
        let require = |holds: bool, obstacle| holds.then_some(()).ok_or(obstacle);
        require(start == first_start && !surely_differ, "their ranges differ")?;
        require(self.loops.len() < MOST_LOOPS, "too many loops are joined already")?;
        let new = facts.footprint(inst);
        let earlier = || self.loops.iter().map(|(_, footprint)| footprint);
        let conflicts = || earlier().flat_map(|footprint| footprint.conflicts(&new));
        let is_exact = |is_guarded| earlier().all(|footprint| footprint.fails_alike_with(&new, is_guarded));
        let is_aligned = conflicts().all(|(_, is_aligned)| is_aligned);
        require(is_aligned, "one writes an array that both use, and not only at the loop's index")?;
        require(is_exact(true), "a failure in one would leave other writes or output behind")?;
        if only_temporaries {
            let has_temporary = conflicts().any(|(storage, _)| !facts.memory.is_callers(facts.id, storage));
            require(has_temporary, "that would remove no temporary, so it takes the pass `Fuse`")?;
            let is_slower = earlier().any(|footprint| footprint.slows(&new));
            require(!is_slower, "that would take costly work out of vector code")?;
        }
        self.is_guarded |= end != first_end || !is_exact(false);
        self.loops.push((inst, new));
        Ok(())
    }

    /// Finds the temporaries, and returns their drops.
    fn take_temporaries(&mut self, facts: &Facts<'_>, region: Region) -> Vec<Inst> {
        let (function, uses, mut drops) = (facts.function, &facts.uses, Vec::new());
        let mut views: Vec<Value> =
            self.loops.iter().flat_map(|(_, footprint)| footprint.storage.values().flat_map(|used| used.1)).collect();
        views.sort_unstable();
        views.dedup();
        for view in views.into_iter().filter(|&view| facts.fixed_length(view).is_some()) {
            let buffer = function.origin(view);
            let is_in_group = |user: Option<Inst>| {
                user.is_some_and(|user| self.loops.iter().any(|&(inst, _)| inst != user && uses.contains(inst, user)))
            };
            let drop = match *uses.of(buffer) {
                [_] => None,
                [_, Use::Operand(drop)] if matches!(function.op(drop), Op::Drop(_)) && uses.region(drop) == region => {
                    Some(drop)
                }
                _ => continue,
            };
            let last_user = uses.users(view).flatten().map(|user| uses.span(user).start).max();
            if function.home(buffer) == region
                && uses.users(view).all(is_in_group)
                && drop.is_none_or(|drop| Some(uses.span(drop).start) > last_user)
            {
                self.temporaries.extend([buffer, view].into_iter().flat_map(|value| function.producer(value)));
                self.postponed.retain(|&inst| Some(inst) != drop);
                drops.extend(drop);
            }
        }
        drops
    }
}

struct Fuser<'a> {
    facts: &'a Facts<'a>,
    /// By their last loops.
    groups: HashMap<Inst, Group>,
    moved: HashSet<Inst>,
}

impl Fuser<'_> {
    fn joined(&mut self, copier: &Copier<'_>, group: &Group) -> Values {
        let function = copier.source();
        let loops: Vec<_> = group.loops.iter().map(|&(inst, _)| parts(function, inst)).collect();
        let carried: Values = loops.iter().flat_map(|&(_, _, carried, _)| copier.get_all(carried)).collect();
        copier.adopt(group.loops[0].0);
        copier.builder().for_range(copier.get(loops[0].0), copier.get(loops[0].1), &carried, |counter, mut rest| {
            let mut yields = Values::new();
            for &(_, _, carried, body) in &loops {
                let own;
                (own, rest) = rest.split_at(carried.len());
                yields.extend(copier.splice(body, &[&[counter.id()], own].concat(), self));
            }
            yields
        })
    }

    fn guarded(&mut self, copier: &Copier<'_>, group: &Group) -> Values {
        let (function, ir) = (copier.source(), copier.builder());
        let end_of = |inst| ir.value(copier.get(parts(function, inst).1));
        let (end, mut fits) = (end_of(group.loops[0].0), ir.emit_literal(true));
        for (inst, footprint) in &group.loops {
            fits = fits & end.eq(end_of(*inst));
            for &view in &footprint.unproved {
                let len = self.facts.fixed_length(view).map(|len| ir.value(copier.get(len)));
                fits = fits & end.le(len.unwrap_or_else(|| ir.value(copier.get(view)).length()));
            }
        }
        let with_temporaries = |loops: &mut dyn FnMut() -> Values| {
            group.temporaries.iter().for_each(|&inst| copier.visit(inst, &mut Verbatim));
            let results = loops();
            for &alloc in group.temporaries.iter().step_by(2) {
                ir.push(Op::Drop(copier.get(function.results(alloc)[0])));
            }
            results
        };
        let mut separate = || group.loops.iter().flat_map(|&(inst, _)| copier.keep(inst, &mut Verbatim)).collect();
        ir.if_else(fits, || with_temporaries(&mut || self.joined(copier, group)), || with_temporaries(&mut separate))
    }
}

impl Transform for Fuser<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let Some(group) = self.groups.remove(&inst) else { return self.moved.contains(&inst).then(Values::new) };
        let function = copier.source();
        let results = if group.is_guarded { self.guarded(copier, &group) } else { self.joined(copier, &group) };
        let old: Values = group.loops.iter().flat_map(|&(inst, _)| function.results(inst)).copied().collect();
        copier.bind(&old, &results);
        group.postponed.iter().for_each(|&inst| copier.visit(inst, &mut Verbatim));
        Some(copier.get_all(function.results(inst)))
    }
}
