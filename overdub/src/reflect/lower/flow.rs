//! Variables and branches in SSA form, and jumps as flags.
//!
//! After code that may have jumped, a *guard* opens a branch whose one arm takes everything up to the end of the
//! enclosing region, and whose other arm is the path that jumped. So each region keeps one entry and one exit.

use std::collections::BTreeMap;

use overdub_ir::{self as ir, Op, Region, Result, Type, Value};

use super::{Lowered, Lowerer, Operand, Stop};
use crate::reflect::syntax::Node;

/// Something that has a value at a point of the function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Name {
    Variable(usize),
    /// The value of the branch being lowered.
    Outcome,
    /// Whether this path has jumped.
    HasJumped,
    Returned,
    /// Whether the loop at this depth makes another pass.
    GoesOn(usize),
    /// Whether the loop at this depth was left by a jump to somewhere outside it.
    Escaped(usize),
}

/// The names in scope. `None` is not yet assigned.
#[derive(Clone)]
pub(super) struct State(pub BTreeMap<Name, Option<Operand>>);

impl State {
    pub fn new(parameters: &[Value]) -> State {
        let variables = parameters
            .iter()
            .enumerate()
            .map(|(variable, &value)| (Name::Variable(variable), Some(Operand::Value(value))));
        State(variables.chain([Name::Outcome, Name::HasJumped, Name::Returned].map(|name| (name, None))).collect())
    }

    pub fn get(&self, name: Name) -> Option<Operand> {
        *self.0.get(&name)?
    }

    pub fn value(&self, name: Name) -> Option<Value> {
        match self.get(name)? {
            Operand::Value(value) => Some(value),
            _ => None,
        }
    }

    pub fn set(&mut self, name: Name, value: Value) {
        self.0.insert(name, Some(Operand::Value(value)));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Jumps {
    Never,
    /// [`Name::HasJumped`] says.
    Maybe,
    Always,
}

/// A finished arm of a branch. What it yields is set when the other arm is known.
struct Arm {
    region: Region,
    state: State,
    jumps: Jumps,
}

pub(super) struct Guard {
    condition: Value,
    location: Option<ir::Location>,
    jumped: Arm,
    /// The value of the condition on the path that jumped.
    jumped_when: bool,
}

impl Lowerer<'_, '_> {
    pub(super) fn function_body(&mut self) -> Result<Option<Value>> {
        let body = self.instance.tree.body;
        self.region_body(|lowerer| {
            let result = lowerer.expr(body)?;
            lowerer.set_returned(result)
        })?;
        // A function that never finishes has returned nothing.
        Ok(self
            .instance
            .result_type()?
            .map(|ty| self.state.value(Name::Returned).unwrap_or_else(|| self.placeholder(ty))))
    }

    pub(super) fn set_returned(&mut self, result: Operand) -> Lowered<()> {
        if let Some(ty) = self.instance.result_type()? {
            let value = self.coerce(result, &ty)?;
            self.state.set(Name::Returned, value);
        }
        Ok(())
    }

    pub(super) fn placeholder(&self, ty: Type) -> Value {
        self.ir.emit(Op::Placeholder(ty)).id()
    }

    pub(super) fn set_flag(&mut self, name: Name, flag: bool) {
        self.state.set(name, self.ir.emit_literal(flag).id());
    }

    /// Lowers the rest of a region, and closes the guards that it opens.
    pub(super) fn region_body(&mut self, lower: impl FnOnce(&mut Self) -> Lowered<()>) -> Result<()> {
        self.closing_guards(lower).map(drop)
    }

    fn closing_guards(&mut self, lower: impl FnOnce(&mut Self) -> Lowered<()>) -> Result<Jumps> {
        let outer_guards = self.guards.len();
        let mut jumps = match lower(self) {
            Ok(()) => Jumps::Never,
            Err(Stop::Jumped) => Jumps::Always,
            Err(Stop::Refused(error)) => return Err(error),
        };
        for Guard { condition, location, jumped, jumped_when } in self.guards.split_off(outer_guards).into_iter().rev()
        {
            let rest = self.end_arm(jumps);
            self.ir.set_location(location.as_ref());
            jumps = self.merge(condition, if jumped_when { [jumped, rest] } else { [rest, jumped] })?;
        }
        Ok(jumps)
    }

    fn end_arm(&mut self, jumps: Jumps) -> Arm {
        Arm { region: self.ir.end_region([]), state: self.state.clone(), jumps }
    }

    /// Lowers `lower` as an arm, whose value becomes [`Name::Outcome`]. The state is the same afterwards as before.
    fn arm(&mut self, lower: impl FnOnce(&mut Self) -> Lowered) -> Result<Arm> {
        let (before, location) = (self.state.clone(), self.ir.location());
        self.ir.begin_region([]);
        self.state.0.insert(Name::Outcome, None);
        let jumps = self.closing_guards(|lowerer| {
            let outcome = lower(lowerer)?;
            lowerer.state.0.insert(Name::Outcome, Some(outcome));
            Ok(())
        })?;
        let arm = self.end_arm(jumps);
        self.state = before;
        self.ir.set_location(location.as_ref());
        Ok(arm)
    }

    fn open_guard(&mut self, condition: Value, jumped: Arm, jumped_when: bool) {
        self.guards.push(Guard { condition, location: self.ir.location(), jumped, jumped_when });
        self.ir.begin_region([]);
    }

    /// Goes on only where `condition` differs from `jumps_when`. On the other path, `jump` has its effect on the state.
    pub(super) fn guard(&mut self, condition: Value, jumps_when: bool, jump: impl FnOnce(&mut Self)) -> Result<()> {
        let jumped = self.arm(|lowerer| {
            jump(lowerer);
            Err(Stop::Jumped)
        })?;
        self.open_guard(condition, jumped, jumps_when);
        Ok(())
    }

    pub(super) fn branch(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Lowered,
        otherwise: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        let then = self.arm(then)?;
        // After `if c { return a }`, the rest simply is the other arm.
        if then.jumps == Jumps::Always {
            self.open_guard(condition, then, true);
            return otherwise(self);
        }
        let otherwise = self.arm(otherwise)?;
        let jumps = self.merge(condition, [then, otherwise])?;
        let outcome = self.state.0.insert(Name::Outcome, None).flatten().unwrap_or(Operand::Unit);
        if jumps == Jumps::Maybe {
            self.guard(self.state.value(Name::HasJumped).expect("`merge` set the flag"), true, |_| {})?;
        }
        Ok(outcome)
    }

    pub(super) fn if_expr(&mut self, condition: Value, then: Node, otherwise: Option<Node>) -> Lowered {
        self.branch(
            condition,
            |lowerer| lowerer.expr(then),
            |lowerer| otherwise.map_or(Ok(Operand::Unit), |otherwise| lowerer.expr(otherwise)),
        )
    }

    /// Emits the `If` of two arms, with a result for each name that they leave different.
    fn merge(&mut self, condition: Value, mut arms: [Arm; 2]) -> Result<Jumps> {
        let jumps = if arms[0].jumps == arms[1].jumps { arms[0].jumps } else { Jumps::Maybe };
        for arm in &mut arms {
            let flag = match (jumps, arm.jumps) {
                (Jumps::Maybe, Jumps::Maybe) => arm.state.get(Name::HasJumped),
                (Jumps::Maybe, known) => Some(Operand::Value(self.ir.emit_literal(known == Jumps::Always).id())),
                _ => None,
            };
            arm.state.0.insert(Name::HasJumped, flag);
        }
        let (mut merged, mut differing, mut yields) = (BTreeMap::new(), Vec::new(), [Vec::new(), Vec::new()]);
        for (&name, &a) in &arms[0].state.0 {
            let Some(&b) = arms[1].state.0.get(&name) else { continue };
            let pair = match (a, b) {
                _ if a == b => None,
                (Some(Operand::Unit), None) | (None, Some(Operand::Unit)) => None,
                (Some(Operand::Value(a)), None) => Some([a, self.placeholder(self.ir.ty(a))]),
                (None, Some(Operand::Value(b))) => Some([self.placeholder(self.ir.ty(b)), b]),
                (Some(Operand::Value(a)), Some(Operand::Value(b))) if self.ir.ty(a) == self.ir.ty(b) => Some([a, b]),
                _ => {
                    return Err(self.refuse(
                        "a branch that chooses between references of these kinds",
                        "choose between values, or between slices that are both `&` or both `&mut`",
                    ));
                }
            };
            merged.insert(name, a.or(b));
            if let Some([a, b]) = pair {
                differing.push(name);
                yields[0].push(a);
                yields[1].push(b);
            }
        }
        arms.iter().zip(yields).for_each(|(arm, yields)| self.ir.set_yields(arm.region, yields));
        self.state = State(merged);
        for (name, result) in differing.into_iter().zip(self.ir.push(Op::If(condition, arms[0].region, arms[1].region)))
        {
            self.state.set(name, result);
        }
        Ok(jumps)
    }
}
