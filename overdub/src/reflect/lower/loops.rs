//! Loops. One that counts and never leaves early is a `For`, and any other is a `Loop`.
//!
//! What a pass changes, through references and closures too, shows only once it is lowered. So a body is lowered until
//! it teaches nothing new, and the earlier attempts are left unused.

use std::collections::BTreeMap;

use overdub_ir::{Expr, Op, Type, Value};

use super::flow::{Ending, Target};
use super::scope::{Cell, State};
use super::value::{Clash, Val};
use super::{Lowered, Lowerer, Stop};

#[derive(Clone, Default, PartialEq)]
pub(super) struct LoopFacts {
    /// For each cell that changes, a tree with a hole for each leaf that does.
    carried: BTreeMap<Cell, Val>,
    leaves_early: bool,
}

impl LoopFacts {
    fn carries_views(&self) -> bool {
        self.carried.values().any(|value| value.has(&|part| matches!(part, Val::Hole(Type::View(..)))))
    }
}

/// Lowers one pass, given the index if the loop counts.
pub(super) type Pass<'p, 'a, 'program> = &'p mut dyn FnMut(&mut Lowerer<'a, 'program>, Option<Expr<'a>>) -> Lowered<()>;

impl<'a, 'program> Lowerer<'a, 'program> {
    /// Lowers a loop over `range`, or an endless one. Its depth as a target is the current count of targets.
    pub(super) fn repeat(
        &mut self,
        id: Option<usize>,
        range: Option<[Expr<'a>; 2]>,
        pass: Pass<'_, 'a, 'program>,
    ) -> Lowered {
        self.path.1 += 1;
        let (ir, depth, key) = (self.ir, self.targets.len(), self.path);
        self.set(Cell::Escaped(depth), self.truth(false));
        let before = self.state.clone();
        loop {
            let facts = self.loops.get(&key).cloned().unwrap_or_default();
            let is_counted = range.is_some() && !facts.leaves_early;
            let mut initial: Vec<Value> = range.iter().map(|range| range[0].id()).collect();
            let outlines = self.outline(&facts, &mut initial).map_err(|clash| self.spill(clash))?;
            let params = ir.begin_region(initial.iter().map(|&value| ir.ty(value)));
            let index = range.map(|_| ir.value(params[0]));
            let next_index = index.filter(|_| !is_counted).map(|index| self.wrapping(|| index + 1).id());
            self.enter(&outlines, &params[usize::from(range.is_some())..]);
            let at_start = self.state.clone();
            self.descend(key.1);

            self.set(Cell::GoesOn(depth), self.truth(true));
            self.targets.push(Target { id, is_loop: true, scope: self.scopes.len(), was_left: false });
            let pass_scope = (!facts.carries_views()).then_some(self.scopes.len());
            let outer_copy_scope = std::mem::replace(&mut self.copy_scope, pass_scope);
            let ending = self.closing_guards(|lowerer| {
                if let Some((index, [_, end])) = index.zip(range).filter(|_| !is_counted) {
                    lowerer.guard(index.lt(end), false, |lowerer| lowerer.leave(depth, Val::unit()))?;
                }
                lowerer.scoped(|lowerer| lowerer.owning_temporaries(|lowerer| pass(lowerer, index)))
            });
            self.copy_scope = outer_copy_scope;
            let was_left = self.targets.pop().is_some_and(|target| target.was_left);
            let goes_on = if ending? == Ending::Fails {
                self.state.clone_from(&at_start);
                self.truth(true)
            } else {
                self.flag(Cell::GoesOn(depth))
            };
            self.state.retain(|cell, _| match cell {
                // A branch can leave a dead one behind. If it were carried, the next attempt would add another.
                Cell::Temporary(..) => before.contains_key(cell),
                _ => ![Cell::GoesOn(depth), Cell::HasJumped].contains(cell),
            });

            let mut learned = self.learn(&facts, &at_start).map_err(|clash| self.spill(clash))?;
            learned.leaves_early |= self.known(goes_on) != Some(true);
            let is_settled = learned.carried == facts.carried && (range.is_none() || learned == facts);
            self.loops.insert(key, learned);
            let mut yields: Vec<Value> = (!is_counted).then_some(goes_on.id()).into_iter().chain(next_index).collect();
            if is_settled {
                self.next_values(&facts, &mut yields).map_err(|clash| self.spill(clash))?;
            }
            let body = ir.end_region(yields);
            (self.state, self.path) = (before.clone(), key);
            if !is_settled {
                continue;
            }
            let results = ir.push(match range.filter(|_| is_counted) {
                Some([start, end]) => Op::For { start: start.id(), end: end.id(), carried: initial[1..].into(), body },
                None => Op::Loop { carried: initial.into(), body },
            });
            self.enter(&outlines, &results[usize::from(next_index.is_some())..]);
            if range.is_some() || was_left {
                return self.after_target(depth).map(|result| if range.is_some() { Val::unit() } else { result });
            }
            let never_ends = self.known(self.flag(Cell::Escaped(depth))) == Some(false);
            self.remove(Cell::Escaped(depth));
            return Err(if never_ends { Stop::Failed } else { Stop::Jumped });
        }
    }

    /// The carried cells as they are now, but with holes. The values for those are added to `initial`.
    fn outline(&self, facts: &LoopFacts, initial: &mut Vec<Value>) -> Result<State, Clash> {
        let mut outlines = State::new();
        for (&cell, carried) in &facts.carried {
            let outline = self.get(cell).zip(carried, &mut |now, carried| {
                let Val::Hole(ty) = carried else { return Ok(now.clone()) };
                initial.push(if let &Val::Leaf(value) = now { value } else { self.placeholder(ty.clone()) });
                Ok(carried.clone())
            });
            outlines.insert(cell, outline?);
        }
        Ok(outlines)
    }

    fn enter(&mut self, outlines: &State, values: &[Value]) {
        let mut values = values.iter().copied();
        for (&cell, outline) in outlines {
            self.set(cell, outline.fill(&mut values));
        }
    }

    fn next_values(&self, facts: &LoopFacts, yields: &mut Vec<Value>) -> Result<(), Clash> {
        for (&cell, carried) in &facts.carried {
            carried.zip(&self.get(cell), &mut |carried, now| {
                if let Val::Hole(ty) = carried {
                    yields.push(if let &Val::Leaf(value) = now { value } else { self.placeholder(ty.clone()) });
                }
                Ok(Val::Unset)
            })?;
        }
        Ok(())
    }

    /// `facts`, with what differs between the state at the start of a pass and the state now.
    fn learn(&self, facts: &LoopFacts, at_start: &State) -> Result<LoopFacts, Clash> {
        let mut learned = facts.clone();
        for (cell, now) in self.state.iter().filter(|&(cell, now)| at_start.get(cell) != Some(now)) {
            let changes = at_start.get(cell).unwrap_or(&Val::Unset).zip(now, &mut |a, b| match (a, b) {
                _ if a == b => Ok(Val::Unset),
                (&Val::Leaf(a), &Val::Leaf(b)) if self.ir.ty(a) != self.ir.ty(b) => Err(Clash(Vec::new())),
                (&Val::Leaf(value), _) | (_, &Val::Leaf(value)) => Ok(Val::Hole(self.ir.ty(value))),
                _ => Ok(Val::Unset),
            })?;
            let known = learned.carried.entry(*cell).or_default();
            *known = known
                .zip(&changes, &mut |known, new| Ok(if *known == Val::Unset { new.clone() } else { known.clone() }))?;
        }
        Ok(learned)
    }
}
