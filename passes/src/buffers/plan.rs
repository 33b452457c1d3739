//! Finds the buffers that need no memory.

use std::collections::HashMap;

use overdub_ir::{Function, Inst, Op, Use, Uses, Value};

/// A longer buffer would not fit in registers anyway.
const MOST_SLOTS: u64 = 32;

/// What an instruction on a removed buffer becomes. A slot is one element of a small buffer.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Remove,
    /// Gives the fill to this many slots, from the first on.
    Fill {
        first: usize,
        count: usize,
    },
    /// Fails if the allocation would, and does nothing else.
    CheckSize,
    Read(usize),
    Write(usize),
    Length(Length),
}

#[derive(Clone, Copy)]
pub(super) enum Length {
    Known(u64),
    Value(Value),
}

#[derive(Default)]
pub(super) struct Plan {
    pub actions: HashMap<Inst, Action>,
    /// For each branch and loop, the slots from outside that it writes.
    pub written: HashMap<Inst, Vec<usize>>,
    pub slot_count: usize,
}

impl Plan {
    pub fn new(function: &Function) -> Plan {
        let (uses, mut plan) = (Uses::new(function), Plan::default());
        for inst in function.walk(function.body()) {
            if let Op::Alloc(_, len) = *function.op(inst) {
                let len = function.literal(len).map_or(Length::Value(len), |len| Length::Known(len.bits()));
                if let Some(accesses) = Accesses::find(function, &uses, inst, len) {
                    plan.add(&uses, inst, len, accesses);
                }
            }
        }
        plan
    }

    fn add(&mut self, uses: &Uses, alloc: Inst, len: Length, accesses: Accesses) {
        let Accesses { mut actions, loads, stores } = accesses;
        if loads.is_empty() {
            actions.extend(stores.iter().map(|&(store, _)| (store, Action::Remove)));
            actions.push((alloc, Action::CheckSize));
            return self.actions.extend(actions);
        }
        let Length::Known(count @ ..=MOST_SLOTS) = len else { return };
        let first = self.slot_count;
        let slots = |accesses: Vec<(Inst, Option<u64>)>| -> Option<Vec<_>> {
            accesses.into_iter().map(|(inst, index)| Some((inst, first + index? as usize))).collect()
        };
        let (Some(loads), Some(stores)) = (slots(loads), slots(stores)) else { return };
        self.slot_count += count as usize;
        actions.push((alloc, Action::Fill { first, count: count as usize }));
        actions.extend(loads.into_iter().map(|(load, slot)| (load, Action::Read(slot))));
        for (store, slot) in stores {
            actions.push((store, Action::Write(slot)));
            let owners = std::iter::successors(Some(store), |&inner| uses.owner(uses.region(inner))).skip(1);
            for owner in owners.take_while(|&owner| !uses.contains(owner, alloc)) {
                let written = self.written.entry(owner).or_default();
                // Each buffer's slots are added together, so a repeat is among the last.
                if written.iter().rev().take(MOST_SLOTS as usize).any(|&known| known == slot) {
                    break;
                }
                written.push(slot);
            }
        }
        self.actions.extend(actions);
    }
}

/// All that happens to a buffer that stays in sight, keeps its length if it has views, and is only used in bounds while it lives.
#[derive(Default)]
struct Accesses {
    actions: Vec<(Inst, Action)>,
    /// Each with its index in the buffer, if that is constant.
    loads: Vec<(Inst, Option<u64>)>,
    stores: Vec<(Inst, Option<u64>)>,
}

impl Accesses {
    fn find(function: &Function, uses: &Uses, alloc: Inst, len: Length) -> Option<Accesses> {
        let (mut found, mut drop, mut last_use) = (Accesses::default(), None, 0);
        let known = |value| function.literal(value).map(|literal| literal.bits());
        let mut users = uses.users(function.results(alloc)[0]).flatten();
        let is_never_viewed = !users.any(|user| matches!(function.op(user), Op::View(_)));
        // Each handle or view, with where it starts in the buffer and its length.
        let mut pending = vec![(function.results(alloc)[0], 0, len)];
        while let Some((handle, offset, len)) = pending.pop() {
            for &found_use in uses.of(handle) {
                let Use::Operand(inst) = found_use else { return None };
                let place = |index| match (known(index), len) {
                    (Some(index), Length::Known(len)) => (index < len).then(|| (inst, Some(offset + index))),
                    _ => is_counter_below(function, uses, index, len).then_some((inst, None)),
                };
                match (function.op(inst), len) {
                    (Op::View(_) | Op::Share(_), _) => pending.push((function.results(inst)[0], offset, len)),
                    (&Op::Subview(_, start, end), Length::Known(len)) => {
                        let (start, end) = (known(start)?, known(end).filter(|&end| end <= len)?);
                        pending.push((
                            function.results(inst)[0],
                            offset + start,
                            Length::Known(end.checked_sub(start)?),
                        ));
                    }
                    (&Op::Load(_, index), _) => found.loads.push(place(index)?),
                    (&Op::Store(_, index, _), _) => found.stores.push(place(index)?),
                    (Op::Len(_), _) => {}
                    (Op::Push(..) | Op::Truncate(..), _) if is_never_viewed => {}
                    (Op::Drop(_), _) if drop.is_none() && uses.enclosing_loop(inst) == uses.enclosing_loop(alloc) => {
                        drop = Some(inst)
                    }
                    _ => return None,
                }
                last_use = last_use.max(uses.span(inst).start);
                found.actions.push((
                    inst,
                    if let Op::Len(_) = function.op(inst) { Action::Length(len) } else { Action::Remove },
                ));
            }
        }
        drop.is_none_or(|drop| uses.span(drop).start == last_use).then_some(found)
    }
}

fn is_counter_below(function: &Function, uses: &Uses, index: Value, len: Length) -> bool {
    let Some(&Op::For { end, body, .. }) = uses.owner(function.home(index)).map(|owner| function.op(owner)) else {
        return false;
    };
    function.params(body)[0] == index
        && match len {
            Length::Known(len) => function.literal(end).is_some_and(|end| end.bits() <= len),
            Length::Value(len) => end == len,
        }
}
