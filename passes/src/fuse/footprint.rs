//! What a loop does, as far as running it in turns with another is concerned.

use std::collections::HashMap;

use overdub_ir::{Callee, EffectTable, Effects, Function, FunctionId, Inst, Memory, Op, Storage, Touch, Uses, Value};

/// The analyses of one function.
pub(super) struct Facts<'a> {
    pub id: FunctionId,
    pub function: &'a Function,
    pub effects: &'a EffectTable,
    pub memory: &'a Memory<'a>,
    pub uses: Uses,
}

#[derive(Default)]
pub(super) struct Footprint {
    /// What it does to each storage, and the one view through which it does so, if always at the counter.
    pub storage: HashMap<Storage, (Touch, Option<Value>)>,
    /// The views used at the counter, that may be shorter than the loop.
    pub unproved: Vec<Value>,
    /// Whether it may fail or never end, those views and memory running out aside.
    pub may_fail: bool,
    /// Whether it does IO, or writes what the caller sees after a failure.
    pub is_visible: bool,
    /// Whether it has work that vector code does far faster.
    pub is_costly: bool,
    /// Whether it carries a float or has something else that tends to keep a loop scalar.
    pub is_serial: bool,
}

impl Facts<'_> {
    /// The length of `view`, if it is all of a buffer that keeps the length it was made with.
    pub fn fixed_length(&self, view: Value) -> Option<Value> {
        let &Op::View(buffer) = self.function.definition(view)? else { return None };
        let &Op::Alloc(_, len) = self.function.definition(buffer)? else { return None };
        (!self.memory.total(self.id, self.memory.storage(self.id, buffer)?).contains(Touch::RESIZE)).then_some(len)
    }

    fn reaches(&self, view: Value, end: Value) -> bool {
        match self.function.definition(end) {
            _ if self.fixed_length(view) == Some(end) => true,
            Some(&Op::Len(measured)) => measured == view,
            Some(&Op::Min(a, b)) => {
                [a, b].into_iter().any(|bound| self.function.definition(bound) == Some(&Op::Len(view)))
            }
            _ => false,
        }
    }

    pub fn footprint(&self, of: Inst) -> Footprint {
        let (function, mut footprint) = (self.function, Footprint::default());
        let range = match *function.op(of) {
            Op::For { end, body, .. } => Some((function.params(body)[0], end)),
            _ => None,
        };
        footprint.is_serial =
            function.results(of).iter().any(|&result| !function.scalar(result).is_some_and(|ty| ty.is_int()));
        for inst in function.walk_from(of) {
            let op = function.op(inst);
            let aligned = match (op, range) {
                (&(Op::Load(view, index) | Op::Store(view, index, _)), Some((counter, end)))
                    if index == counter && !self.uses.defines(function, of, view) =>
                {
                    if !self.reaches(view, end) && !footprint.unproved.contains(&view) {
                        footprint.unproved.push(view);
                    }
                    Some(view)
                }
                _ => None,
            };
            footprint.may_fail |= match *op {
                _ if aligned.is_some() => false,
                Op::If(..) | Op::For { .. } => false,
                Op::Push(buffer, _) => !matches!(function.definition(buffer), Some(Op::Alloc(..))),
                _ => self.effects.of(self.id, inst).intersects(Effects::TRAP | Effects::DIVERGE),
            };
            footprint.is_costly |= matches!(op, Op::Div(..) | Op::Sqrt(_) | Op::Call(Callee::Function(_), _))
                || op.scalar().is_some_and(|op| op.is_math());
            footprint.is_serial |=
                inst != of && matches!(op, Op::For { .. } | Op::Loop { .. } | Op::Push(..) | Op::Call(..));
            footprint.is_serial |= aligned.is_none() && matches!(op, Op::Store(..));
            for (storage, touch) in self.memory.touches(self.id, inst) {
                let (all, view) = footprint.storage.entry(storage).or_insert((touch, aligned));
                (*all, *view) = (*all | touch, aligned.filter(|_| *view == aligned));
            }
        }
        let mut changed = footprint.storage.iter().filter(|(_, (touch, _))| touch.intersects(Touch::CHANGE));
        footprint.is_visible = changed.any(|(&storage, _)| self.memory.is_callers(self.id, storage));
        footprint
    }
}

impl Footprint {
    /// The storages that both use and at least one changes, each with whether every use is of one element a pass.
    pub fn conflicts<'a>(&'a self, other: &'a Footprint) -> impl Iterator<Item = (Storage, bool)> + 'a {
        self.storage.iter().filter_map(|(&storage, &(touch, view))| {
            let &(other_touch, other_view) = other.storage.get(&storage)?;
            (touch | other_touch).intersects(Touch::CHANGE).then_some((storage, view.is_some() && view == other_view))
        })
    }

    pub fn fails(&self, is_guarded: bool) -> bool {
        self.may_fail || (!is_guarded && !self.unproved.is_empty())
    }

    /// Whether nobody could tell how far it had come when something else failed.
    pub fn is_silent(&self, is_guarded: bool) -> bool {
        !self.fails(is_guarded) && !self.is_visible
    }

    /// Whether a failure in either leaves the same behind when the two take turns.
    pub fn fails_alike_with(&self, other: &Footprint, is_guarded: bool) -> bool {
        [(self, other), (other, self)].iter().all(|(a, b)| !a.fails(is_guarded) || b.is_silent(is_guarded))
    }

    /// Whether joining them would leave costly work in a scalar loop that was not in one.
    pub fn slows(&self, other: &Footprint) -> bool {
        [(self, other), (other, self)].iter().any(|(a, b)| a.is_costly && !a.is_serial && b.is_serial)
    }
}
