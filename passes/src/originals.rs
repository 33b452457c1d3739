//! Sees through branches and loops that hand a value on unchanged.

use overdub_ir::{Function, Region, Value};

/// For each result or parameter of a branch or loop, the earlier value that it always is, if there is one.
pub(crate) struct Originals(Vec<Option<Value>>);

impl Originals {
    pub fn new(function: &Function) -> Originals {
        let mut originals = Originals(vec![None; function.value_count()]);
        originals.fill(function, function.body());
        originals
    }

    pub fn of(&self, mut value: Value) -> Value {
        while let Some(original) = self.0[value.index()] {
            value = original;
        }
        value
    }

    pub fn is_idle(&self, value: Value) -> bool {
        self.0[value.index()].is_some()
    }

    fn fill(&mut self, function: &Function, region: Region) {
        for &inst in function.insts(region) {
            function.op(inst).regions().into_iter().for_each(|inner| self.fill(function, inner));
            for merge in function.merges(inst) {
                let [first, second] = merge.inputs.map(|input| self.of(input));
                let is_same_constant =
                    function.literal(first).is_some_and(|first| function.literal(second) == Some(first));
                if first == second || merge.param.is_some_and(|param| param == second || is_same_constant) {
                    merge.param.into_iter().chain([merge.result]).for_each(|idle| self.0[idle.index()] = Some(first));
                }
            }
        }
    }
}
