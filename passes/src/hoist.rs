use std::collections::HashSet;

use overdub_ir::{
    Copier, EffectTable, FunctionId, Inst, Module, Op, Pass, Region, Result, Transform, Value, Values, Verbatim,
};

/// Moves pure work that is the same on every pass of a loop to before the loop. Unlikely arms keep theirs.
#[derive(Clone, Copy, Debug)]
pub struct Hoist;

impl Pass for Hoist {
    fn name(&self) -> &str {
        "hoist"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let effects = &EffectTable::new(module);
        Ok(module.map(|id, function| {
            function.transform(&mut Hoister { effects, id, hoisted: vec![false; function.inst_count()] })
        }))
    }
}

struct Hoister<'a> {
    effects: &'a EffectTable,
    id: FunctionId,
    hoisted: Vec<bool>,
}

impl Hoister<'_> {
    /// Emits the invariant instructions of `region`. `varying` collects the values that stay in the loop.
    fn hoist(&mut self, copier: &Copier<'_>, region: Region, varying: &mut HashSet<Value>) {
        let function = copier.source();
        varying.extend(function.params(region));
        for &inst in function.insts(region) {
            let op = function.op(inst);
            if self.hoisted[inst.index()] {
                continue;
            }
            let is_invariant = op.operands().iter().all(|operand| !varying.contains(operand));
            if is_invariant && op.regions().is_empty() && self.effects.of(self.id, inst).is_empty() {
                copier.visit(inst, &mut Verbatim);
                self.hoisted[inst.index()] = true;
                continue;
            }
            varying.extend(function.results(inst));
            let is_unlikely =
                matches!(op, Op::If(condition, ..) if matches!(function.definition(*condition), Some(Op::Unlikely(_))));
            for inner in op.regions().into_iter().skip(usize::from(is_unlikely)) {
                self.hoist(copier, inner, varying);
            }
        }
    }
}

impl Transform for Hoister<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        if self.hoisted[inst.index()] {
            return Some(copier.get_all(copier.source().results(inst)));
        }
        if let Op::For { body, .. } | Op::Loop { body, .. } = copier.source().op(inst) {
            self.hoist(copier, *body, &mut HashSet::new());
        }
        None
    }
}
