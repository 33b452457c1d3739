//! Which values surely reach the objective.
//!
//! The adjoint of any other may be zero just because it was not selected, and must then stay zero even if the value's own
//! derivative is not finite. That takes a test, which these values can do without.

use std::collections::HashSet;

use overdub_ir::{Function, Op, Region, ScalarOp, Value};

use crate::derivative::calls::{Calls, Marker};

pub(super) fn find(function: &Function, calls: &Calls, objective: Value) -> HashSet<Value> {
    let mut search = Search { function, calls, certain: HashSet::new(), doubted: HashSet::new() };
    loop {
        let doubts = search.doubted.len();
        search.certain = HashSet::from([objective]);
        search.region(function.body());
        if search.doubted.len() == doubts {
            return search.certain;
        }
    }
}

struct Search<'a> {
    function: &'a Function,
    calls: &'a Calls,
    certain: HashSet<Value>,
    /// The carried parameters that turned out not to be certain. The others are assumed to be.
    doubted: HashSet<Value>,
}

impl Search<'_> {
    /// A use makes a value certain only in its own region, since an inner one may not run.
    fn confirm(&mut self, region: Region, value: Value) {
        if self.function.home(value) == region {
            self.certain.insert(value);
        }
    }

    fn region(&mut self, region: Region) {
        let function = self.function;
        for &inst in function.insts(region).iter().rev() {
            let (op, regions) = (function.op(inst), function.op(inst).regions());
            let is_certain = |merge: &overdub_ir::Merge| {
                self.certain.contains(&merge.result) && merge.param.is_none_or(|param| !self.doubted.contains(&param))
            };
            let merges: Vec<_> = function.merges(inst).filter(is_certain).collect();
            for merge in &merges {
                self.confirm(if merge.param.is_some() { region } else { regions[0] }, merge.inputs[0]);
                self.confirm(regions[regions.len() - 1], merge.inputs[1]);
            }
            regions.into_iter().for_each(|inner| self.region(inner));
            let params = merges.iter().filter_map(|merge| merge.param);
            self.doubted.extend(params.filter(|param| !self.certain.contains(param)));

            let chooses = |op| matches!(op, ScalarOp::Select | ScalarOp::Min | ScalarOp::Max);
            let passes_on = match op.scalar() {
                Some(op) => !chooses(op) && crate::has_slope(op, 0),
                None => matches!(op, Op::Cast(..)) || self.calls.marker(op) == Some(Marker::Attach),
            };
            if passes_on && self.certain.contains(&function.results(inst)[0]) {
                let operands = op.operands().into_iter().take(if let Op::Copysign(..) = op { 1 } else { 3 });
                let floats = operands.filter(|&operand| function.scalar(operand).is_some_and(|ty| ty.is_float()));
                floats.for_each(|operand| self.confirm(region, operand));
            }
        }
    }
}
