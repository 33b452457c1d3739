//! Branches that cost less as selects, and selects that cost less as branches.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, InstructionData, types};
use overdub_ir::{Function, Inst, Op, Overflow, Region, Value};

use super::layout::Leaves;
use super::translator::Translator;

/// The most ops that run for nothing when a branch becomes selects. A wrong guess of the CPU's costs about four times that.
const MOST_SPECULATED: usize = 4;
/// How many selects deep a value is looked up.
const SEARCH_DEPTH: u32 = 8;

/// Whether both arms of the `If` are a few quick integer ops.
pub(super) fn is_worth_selecting(function: &Function, inst: Inst) -> bool {
    let Op::If(condition, then, otherwise) = *function.op(inst) else { return false };
    let is_integer = |value| function.scalar(value).is_some_and(|ty| ty.is_int());
    let is_quick = |inst| {
        use Op::{Add, And, Cast, Mul, Neg, Not, Or, Select, Shl, Shr, Sub, Xor};
        let op = function.op(inst);
        matches!(
            op,
            Add(..)
                | Sub(..)
                | Mul(..)
                | Neg(_)
                | Not(_)
                | And(..)
                | Or(..)
                | Xor(..)
                | Shl(..)
                | Shr(..)
                | Cast(..)
                | Select(..)
        ) && function.overflow(inst) == Overflow::Wrap
            && op.operands().last().is_some_and(|&operand| is_integer(operand))
    };
    let work = [then, otherwise].into_iter().flat_map(|arm| function.insts(arm)).copied();
    let mut work = work.filter(|&inst| !matches!(function.op(inst), Op::Const(_)));
    // A `bool` result is mostly a flag for a later branch, which is better taken at once.
    !function.is_unlikely(condition)
        && function.results(inst).len() <= MOST_SPECULATED
        && function.results(inst).iter().all(|&result| is_integer(result))
        && work.by_ref().take(MOST_SPECULATED).all(is_quick)
        && work.next().is_none()
}

impl Translator<'_, '_, '_> {
    pub fn select_between(&mut self, inst: Inst, condition: Value, arms: [Region; 2]) {
        let function = self.function;
        arms.iter().flat_map(|&arm| function.insts(arm)).for_each(|&inst| self.simple(inst));
        let (holds, [then, otherwise]) = (self.get(condition), arms.map(|arm| self.all_leaves(function.yields(arm))));
        let select = |(a, b)| self.builder.ins().select(holds, a, b);
        let results: Leaves = then.into_iter().zip(otherwise).map(select).collect();
        self.bind(function.results(inst), &results);
    }

    /// Whether `condition` has the value `wanted`, as a comparison where possible, since a branch can use that directly.
    pub fn test(&mut self, mut condition: Value, mut wanted: bool) -> ir::Value {
        while let Some(op @ &(Op::Not(inner) | Op::Unlikely(inner))) = self.function.definition(condition) {
            (condition, wanted) = (inner, wanted != matches!(op, Op::Not(_)));
        }
        let (holds, dfg) = (self.get(condition), &self.builder.func.dfg);
        match dfg.value_def(holds).inst().map(|inst| dfg.insts[inst]) {
            _ if wanted => holds,
            Some(InstructionData::FloatCompare { cond, args: [a, b], .. }) => {
                self.builder.ins().fcmp(cond.complement(), a, b)
            }
            Some(InstructionData::IntCompare { cond, args: [a, b], .. }) => self.compare(cond.complement(), a, b),
            _ => self.builder.ins().icmp_imm_u(IntCC::Equal, holds, 0),
        }
    }

    /// The leaves of `values`, without the selects and logic that the current path has decided. What a loop changes only
    /// as it ends then costs nothing while it runs.
    pub fn leaves_on_path(&mut self, values: &[Value]) -> Vec<ir::Value> {
        let mut leaves = Vec::new();
        for &value in values {
            let value = self.decided(value, SEARCH_DEPTH);
            match self.truth(value) {
                Some(holds) => leaves.push(self.builder.ins().iconst(types::I8, i64::from(holds))),
                None => leaves.extend(self.leaves(value)),
            }
        }
        leaves
    }

    fn decided(&self, value: Value, depth: u32) -> Value {
        let simpler = match self.function.definition(value).filter(|_| depth > 0) {
            Some(&Op::Select(condition, a, b)) => self.truth(condition).map(|holds| if holds { a } else { b }),
            Some(op @ &(Op::And(a, b) | Op::Or(a, b))) => [(a, b), (b, a)].into_iter().find_map(|(known, other)| {
                Some(if self.truth(known)? == matches!(op, Op::Or(..)) { known } else { other })
            }),
            _ => None,
        };
        simpler.map_or(value, |simpler| self.decided(simpler, depth - 1))
    }
}
