//! Branches in SSA form, and jumps as flags.
//!
//! After code that may have jumped, a *guard* opens a branch whose one arm takes everything up to the end of the
//! enclosing region or target, and whose other arm is the path that jumped. So each region keeps one entry and one
//! exit.

use overdub_ir::{self as ir, Expr, Op, Region, Type, Value};

use super::scope::{Cell, State};
use super::value::{Clash, Val};
use super::{Lowered, Lowerer, Stop};

/// How the paths through some code end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Falls,
    /// [`Cell::HasJumped`] says.
    MayJump,
    Jumps,
    Fails,
}

/// A finished arm of a branch. What it yields is set when the other arm is known.
struct Arm {
    region: Region,
    state: State,
    ending: Ending,
    /// The values from this index on are the arm's own.
    first_value: usize,
}

pub(super) struct Guard {
    condition: Value,
    location: Option<ir::Location>,
    jumped: Arm,
    /// The value of the condition on the path that jumped.
    jumped_when: bool,
    first_value: usize,
}

/// A loop, block, closure or function that a jump can leave.
pub(super) struct Target {
    /// Its number in the syntax tree, if it is the user's.
    pub id: Option<usize>,
    pub is_loop: bool,
    /// The first scope inside it.
    pub scope: usize,
    pub was_left: bool,
}

impl<'a> Lowerer<'a, '_> {
    pub(super) fn known(&self, condition: Expr<'_>) -> Option<bool> {
        self.ir.literal(condition.id()).map(|literal| literal.bits() != 0)
    }

    pub(super) fn flag(&self, cell: Cell) -> Expr<'a> {
        if let Val::Leaf(flag) = self.get(cell) { self.ir.value(flag) } else { self.truth(false) }
    }

    /// Lowers the rest of a region or target, and closes the guards that it opens.
    pub(super) fn closing_guards(&mut self, lower: impl FnOnce(&mut Self) -> Lowered<()>) -> Lowered<Ending> {
        let (outer_guards, outer_location) = (self.guards.len(), self.ir.location());
        // The frames of lowering are large, and it recurses on the depth of the code.
        let mut ending = match stacker::maybe_grow(256 << 10, 4 << 20, || lower(self)) {
            Ok(()) => Ending::Falls,
            Err(Stop::Jumped) => Ending::Jumps,
            Err(Stop::Failed) => Ending::Fails,
            Err(stop) => return Err(stop),
        };
        for guard in self.guards.split_off(outer_guards).into_iter().rev() {
            let rest = self.end_arm(ending, guard.first_value);
            self.ir.set_location(guard.location.as_ref());
            ending = self
                .merge(guard.condition, if guard.jumped_when { [guard.jumped, rest] } else { [rest, guard.jumped] })?;
        }
        self.ir.set_location(outer_location.as_ref());
        Ok(ending)
    }

    fn end_arm(&mut self, ending: Ending, first_value: usize) -> Arm {
        Arm { region: self.ir.end_region([]), state: std::mem::take(&mut self.state), ending, first_value }
    }

    /// Lowers `lower` as an arm, whose value becomes [`Cell::Outcome`]. The state is the same afterwards as before.
    fn arm(&mut self, lower: impl FnOnce(&mut Self) -> Lowered) -> Lowered<Arm> {
        let (before, first_value) = (self.state.clone(), self.ir.value_count());
        self.ir.begin_region([]);
        let ending =
            self.closing_guards(|lowerer| lower(lowerer).map(|outcome| lowerer.set(Cell::Outcome, outcome)))?;
        let arm = self.end_arm(ending, first_value);
        self.state = before;
        Ok(arm)
    }

    /// Goes on only on the path that doesn't take `arm`, which jumps or fails.
    fn pass_by(&mut self, condition: Value, arm: Arm, taken_when: bool) {
        if arm.ending == Ending::Fails {
            let nothing = self.ir.region([], |_| []);
            let [then, otherwise] = if taken_when { [arm.region, nothing] } else { [nothing, arm.region] };
            self.ir.push(Op::If(condition, then, otherwise));
            return;
        }
        let (location, first_value) = (self.ir.location(), self.ir.value_count());
        self.guards.push(Guard { condition, location, jumped: arm, jumped_when: taken_when, first_value });
        self.ir.begin_region([]);
    }

    /// Goes on only where `condition` differs from `leaves_when`. On the other path, `leave` jumps or fails.
    pub(super) fn guard(
        &mut self,
        condition: Expr<'_>,
        leaves_when: bool,
        leave: impl FnOnce(&mut Self) -> Stop,
    ) -> Lowered<()> {
        match self.known(condition) {
            Some(known) if known == leaves_when => Err(leave(self)),
            Some(_) => Ok(()),
            None => self.arm(|lowerer| Err(leave(lowerer))).map(|arm| self.pass_by(condition.id(), arm, leaves_when)),
        }
    }

    pub(super) fn fail(&self, message: &str) -> Stop {
        self.assert(self.truth(false), message);
        Stop::Failed
    }

    /// Where rustc has shown that no path arrives.
    pub(super) fn unreachable(&self) -> Stop {
        self.fail("internal error: entered unreachable code")
    }

    pub(super) fn assert(&self, condition: Expr<'_>, message: &str) {
        if self.known(condition) != Some(true) {
            self.ir.push(Op::Assert(condition.id(), message.into()));
        }
    }

    /// Runs `fail`, which words a failure, where `condition` holds.
    pub(super) fn fail_if(&mut self, condition: Expr<'_>, fail: impl FnOnce(&mut Self) -> Lowered) -> Lowered<()> {
        let condition = if self.known(condition).is_some() { condition } else { condition.unlikely() };
        self.guard(condition, true, |lowerer| fail(lowerer).err().unwrap_or(Stop::Failed))
    }

    pub(super) fn when(&mut self, condition: Expr<'_>, then: impl FnOnce(&mut Self) -> Lowered<()>) -> Lowered<()> {
        self.branch(condition, |lowerer| then(lowerer).map(|()| Val::unit()), |_| Ok(Val::unit())).map(drop)
    }

    pub(super) fn branch(
        &mut self,
        condition: Expr<'_>,
        then: impl FnOnce(&mut Self) -> Lowered,
        otherwise: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        if let Some(known) = self.known(condition) {
            return if known { then(self) } else { otherwise(self) };
        }
        let then = self.arm(then)?;
        // After `if c { return a }`, the rest simply is the other arm.
        if let Ending::Jumps | Ending::Fails = then.ending {
            self.pass_by(condition.id(), then, true);
            return otherwise(self);
        }
        let otherwise = self.arm(otherwise)?;
        let ending = self.merge(condition.id(), [then, otherwise])?;
        let (outcome, has_jumped) = (self.remove(Cell::Outcome), self.flag(Cell::HasJumped));
        self.remove(Cell::HasJumped);
        if ending == Ending::MayJump {
            self.guard(has_jumped, true, |_| Stop::Jumped)?;
        }
        Ok(outcome)
    }

    /// The value that is `a` where `condition` holds, and else `b`.
    pub(super) fn select(&mut self, condition: Expr<'_>, a: &Val, b: &Val) -> Lowered {
        if let Some(known) = self.known(condition) {
            return Ok(if known { a.clone() } else { b.clone() });
        }
        let chosen = a.zip(b, &mut |a, b| {
            let (&Val::Leaf(x), &Val::Leaf(y)) = (a, b) else {
                let Some([x, y]) = self.complete(a, b)? else { return Ok(Val::Unset) };
                return Ok(Val::Leaf(self.ir.if_else(condition, || [x], || [y])[0]));
            };
            Ok(match self.ir.scalar(x) {
                _ if x == y => a.clone(),
                Some(_) => condition.select(x, y).into(),
                None => Val::Leaf(self.ir.if_else(condition, || [x], || [y])[0]),
            })
        });
        chosen.map_err(|clash| self.spill(clash))
    }

    /// Two leaves as values of one type, with a placeholder for one that is unset.
    fn complete(&self, a: &Val, b: &Val) -> Result<Option<[Value; 2]>, Clash> {
        Ok(match (a, b) {
            (&Val::Leaf(a), &Val::Leaf(b)) if self.ir.ty(a) == self.ir.ty(b) => Some([a, b]),
            (&Val::Leaf(a), Val::Unset) => Some([a, self.placeholder(self.ir.ty(a))]),
            (Val::Unset, &Val::Leaf(b)) => Some([self.placeholder(self.ir.ty(b)), b]),
            (Val::Unset, Val::Unset) => None,
            _ => return Err(Clash(Vec::new())),
        })
    }

    /// Emits the `If` of two arms, with a result for each leaf that they leave different.
    fn merge(&mut self, condition: Value, mut arms: [Arm; 2]) -> Lowered<Ending> {
        let first_value = arms[0].first_value.min(arms[1].first_value);
        if let Some(failing) = arms.iter().position(|arm| arm.ending == Ending::Fails) {
            // Nothing sees the state after a failure, so it may as well be the other arm's.
            let mut visible = |leaf: &Val| {
                if matches!(leaf, Val::Leaf(value) if value.index() < first_value) { leaf.clone() } else { Val::Unset }
            };
            let other = &arms[1 - failing];
            let state = other.state.iter().map(|(&cell, value)| (cell, value.map_leaves(&mut visible))).collect();
            (arms[failing].state, arms[failing].ending) = (state, other.ending);
        }
        let ending = if arms[0].ending == arms[1].ending { arms[0].ending } else { Ending::MayJump };
        for arm in &mut arms {
            match (ending, arm.ending) {
                (Ending::MayJump, Ending::MayJump) => None,
                (Ending::MayJump, known) => {
                    arm.state.insert(Cell::HasJumped, self.truth(known == Ending::Jumps).into())
                }
                _ => arm.state.remove(&Cell::HasJumped),
            };
        }
        let [Arm { region: then, state: mut merged, .. }, Arm { region: otherwise, state: mut other, .. }] = arms;
        other.keys().for_each(|&cell| _ = merged.entry(cell).or_default());
        let (mut differing, mut yields) = (Vec::new(), Vec::new());
        for (&cell, value) in &mut merged {
            let other = other.remove(&cell).unwrap_or_default();
            if *value == other {
                continue;
            }
            let joined = value.zip(&other, &mut |a, b| match (a, b) {
                _ if a == b => Ok(a.clone()),
                // A handle that one arm moved away must become a placeholder there. A scalar or view needn't.
                (&Val::Leaf(outer), Val::Unset) | (Val::Unset, &Val::Leaf(outer))
                    if outer.index() < first_value && matches!(self.ir.ty(outer), Type::Scalar(_) | Type::View(..)) =>
                {
                    Ok(Val::Leaf(outer))
                }
                _ => Ok(self.complete(a, b)?.map_or(Val::Unset, |pair| {
                    yields.push(pair);
                    Val::Hole(self.ir.ty(pair[0]))
                })),
            });
            *value = joined.map_err(|clash| self.spill(clash))?;
            differing.push(cell);
        }
        for (side, region) in [then, otherwise].into_iter().enumerate() {
            self.ir.set_yields(region, yields.iter().map(|pair| pair[side]));
        }
        let mut results = self.ir.push(Op::If(condition, then, otherwise)).into_iter();
        self.state = merged;
        differing.into_iter().for_each(|cell| self.set(cell, self.get(cell).fill(&mut results)));
        Ok(ending)
    }

    /// Lowers code that a jump to `id`, or to the depth that `lower` is given, leaves with a value.
    pub(super) fn labelled(&mut self, id: Option<usize>, lower: impl FnOnce(&mut Self, usize) -> Lowered) -> Lowered {
        let depth = self.targets.len();
        self.targets.push(Target { id, is_loop: false, scope: self.scopes.len(), was_left: false });
        self.set(Cell::Escaped(depth), self.truth(false));
        let ending =
            self.closing_guards(|lowerer| lower(lowerer, depth).map(|result| lowerer.set(Cell::Result(depth), result)));
        self.targets.pop();
        if ending? == Ending::Fails {
            return Err(Stop::Failed);
        }
        self.after_target(depth)
    }

    /// The value of the target that has just ended, on the paths that go on after it.
    pub(super) fn after_target(&mut self, depth: usize) -> Lowered {
        let (result, escaped) = (self.remove(Cell::Result(depth)), self.flag(Cell::Escaped(depth)));
        self.state.retain(|cell, _| ![Cell::Escaped(depth), Cell::HasJumped].contains(cell));
        self.guard(escaped, true, |_| Stop::Jumped)?;
        Ok(result)
    }

    /// Lowers the body of a function or closure.
    pub(super) fn body(&mut self, id: usize, lower: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        self.labelled(Some(id), |lowerer, _| lowerer.scoped(|lowerer| lowerer.owning_temporaries(lower)))
    }

    pub(super) fn depth_of(&self, id: usize) -> usize {
        self.targets.iter().rposition(|target| target.id == Some(id)).expect("the macro found the target")
    }

    /// Leaves the target at `depth` with `value`.
    pub(super) fn leave(&mut self, depth: usize, value: Val) -> Stop {
        self.set(Cell::Result(depth), value);
        self.targets[depth].was_left = true;
        if self.targets[depth].is_loop {
            self.set(Cell::GoesOn(depth), self.truth(false));
        }
        self.jump_into(depth)
    }

    /// Leaves everything inside the target at `depth`. For a loop, that is `continue`.
    pub(super) fn jump_into(&mut self, depth: usize) -> Stop {
        self.drop_scopes(self.targets[depth].scope);
        for inner in depth + 1..self.targets.len() {
            self.set(Cell::Escaped(inner), self.truth(true));
            if self.targets[inner].is_loop {
                self.set(Cell::GoesOn(inner), self.truth(false));
            }
        }
        Stop::Jumped
    }
}
