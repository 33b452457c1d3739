//! How values flow through branches and loops.

use crate::{Function, Inst, Op, Value};

/// One result of a branch or loop, and the two values that it may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Merge {
    /// The result.
    pub result: Value,
    /// In a loop, the parameter that carries it.
    pub param: Option<Value>,
    /// What each arm yields, or what a loop starts with and what its body yields.
    pub inputs: [Value; 2],
}

impl Function {
    /// The merge behind each result of `inst`, if it is a branch or a loop.
    pub fn merges(&self, inst: Inst) -> impl Iterator<Item = Merge> + '_ {
        let results = self.results(inst);
        let (params, first, second): (&[Value], &[Value], &[Value]) = match self.op(inst) {
            &Op::If(_, then, otherwise) => (&[], self.yields(then), self.yields(otherwise)),
            Op::For { carried, body, .. } => (&self.params(*body)[1..], carried, self.yields(*body)),
            Op::Loop { carried, body } => (self.params(*body), carried, &self.yields(*body)[1..]),
            _ => (&[], &[], &[]),
        };
        first.iter().zip(second).enumerate().map(move |(place, (&first, &second))| Merge {
            result: results[place],
            param: params.get(place).copied(),
            inputs: [first, second],
        })
    }
}
