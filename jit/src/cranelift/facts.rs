//! What is known on the current path, so that checks which can't fail are left out.

use std::collections::HashSet;

use cranelift_codegen::ir::{self, InstructionData, Opcode};
use overdub_ir::{Op, Scalar, Value};

use super::translator::Translator;

/// How many definitions deep a search goes.
const SEARCH_DEPTH: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Fact {
    /// The `bool` has this value.
    Is(Value, bool),
    /// The index is less than the length.
    Below(ir::Value, ir::Value),
    /// This frame is within the stack's limit.
    StackWasChecked,
}

/// Facts that end with the region in which they were learnt.
#[derive(Default)]
pub(super) struct Facts {
    set: HashSet<Fact>,
    in_order: Vec<Fact>,
}

impl Facts {
    /// Returns whether the fact is new.
    pub fn learn(&mut self, fact: Fact) -> bool {
        let is_new = self.set.insert(fact);
        self.in_order.extend(is_new.then_some(fact));
        is_new
    }

    pub fn mark(&self) -> usize {
        self.in_order.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for fact in self.in_order.drain(mark..) {
            self.set.remove(&fact);
        }
    }
}

impl Translator<'_, '_, '_> {
    /// Learns that `condition` has the value `holds`, and what follows from that.
    pub fn assume(&mut self, condition: Value, holds: bool) {
        self.assume_within(condition, holds, SEARCH_DEPTH);
    }

    fn assume_within(&mut self, condition: Value, holds: bool, depth: u32) {
        self.facts.learn(Fact::Is(condition, holds));
        let (Some(op), Some(depth)) = (self.function.definition(condition), depth.checked_sub(1)) else { return };
        match (op, holds) {
            (&Op::Not(inner), _) => self.assume_within(inner, !holds, depth),
            (&Op::Unlikely(inner), _) => self.assume_within(inner, holds, depth),
            (&Op::And(a, b), true) | (&Op::Or(a, b), false) => {
                [a, b].into_iter().for_each(|part| self.assume_within(part, holds, depth));
            }
            (&(Op::Lt(low, high) | Op::Gt(high, low)), true) | (&(Op::Ge(low, high) | Op::Le(high, low)), false) => {
                self.assume_less(low, high);
            }
            _ => {}
        }
    }

    pub fn assume_less(&mut self, low: Value, high: Value) {
        let mut bounds = vec![(high, SEARCH_DEPTH)];
        while let Some((bound, depth)) = bounds.pop().filter(|_| self.scalar(low) == Scalar::INDEX) {
            self.facts.learn(Fact::Below(self.get(low), self.get(bound)));
            if let (Some(&Op::Min(a, b)), 1..) = (self.function.definition(bound), depth) {
                bounds.extend([(a, depth - 1), (b, depth - 1)]);
            }
        }
    }

    /// The value of `flag` on the current path, if that is known.
    pub fn truth(&self, flag: Value) -> Option<bool> {
        self.truth_within(flag, SEARCH_DEPTH)
    }

    fn truth_within(&self, flag: Value, depth: u32) -> Option<bool> {
        let on_path = [true, false].into_iter().find(|&holds| self.facts.set.contains(&Fact::Is(flag, holds)));
        on_path.or_else(|| match *self.function.definition(flag)? {
            Op::Const(literal) => literal.get(),
            Op::Not(inner) => self.truth_within(inner, depth.checked_sub(1)?).map(|holds| !holds),
            Op::Unlikely(inner) => self.truth_within(inner, depth.checked_sub(1)?),
            Op::Lt(low, high) if self.scalar(low) == Scalar::INDEX => {
                // The comparison may lie ahead, with operands that have no leaves yet.
                let (&low, &high) = (self.leaves(low).first()?, self.leaves(high).first()?);
                let of_constants = || Some(self.constant_of(low)? < self.constant_of(high)?);
                self.facts.set.contains(&Fact::Below(low, high)).then_some(true).or_else(of_constants)
            }
            _ => None,
        })
    }

    /// Whether `index` needs a check against `len`. From here on it is taken to have passed one.
    pub fn needs_check(&mut self, index: Value, len: ir::Value) -> bool {
        let is_small = self.constant_of(len).is_some_and(|len| self.greatest(index, SEARCH_DEPTH) < len);
        !is_small && self.facts.learn(Fact::Below(self.get(index), len))
    }

    pub fn constant_of(&self, value: ir::Value) -> Option<u64> {
        let dfg = &self.builder.func.dfg;
        match dfg.insts[dfg.value_def(value).inst()?] {
            InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits() as u64),
            _ => None,
        }
    }

    /// A bound on an unsigned integer.
    fn greatest(&self, value: Value, depth: u32) -> u64 {
        let of_type = self.scalar(value).int_range().1 as u64;
        let Some(depth) = depth.checked_sub(1) else { return of_type };
        let literal = |value| self.function.literal(value).map(|literal| literal.bits());
        let of_definition = match self.function.definition(value) {
            Some(Op::Const(literal)) => Some(literal.bits()),
            Some(&(Op::And(a, b) | Op::Min(a, b))) => Some(self.greatest(a, depth).min(self.greatest(b, depth))),
            Some(&Op::Rem(_, divisor)) => self.greatest(divisor, depth).checked_sub(1),
            Some(&Op::Shr(a, by)) => {
                literal(by).map(|by| self.greatest(a, depth) >> (by % u64::from(self.scalar(a).bits())))
            }
            Some(&Op::Cast(from, _)) if self.scalar(from).is_unsigned() => Some(self.greatest(from, depth)),
            Some(_) => None,
            None => self.counter_ends.get(&value).and_then(|&end| self.greatest(end, depth).checked_sub(1)),
        };
        of_definition.map_or(of_type, |bound| bound.min(of_type))
    }
}
