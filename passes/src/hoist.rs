use std::collections::HashSet;

use overdub_ir::{
    Copier, EffectTable, FunctionId, Inst, Module, Op, Overflow, Pass, Region, Result, Transform, Value, Values,
};

/// Moves pure work that is the same on every pass of a loop to before the loop. Unlikely arms keep theirs.
///
/// Arithmetic that may overflow is computed before the loop too, wrapping, and only its check stays in place.
#[derive(Clone, Copy, Debug)]
pub struct Hoist;

impl Pass for Hoist {
    fn name(&self) -> &str {
        "hoist"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let effects = &EffectTable::new(module);
        Ok(module.map(|id, function| {
            function.transform(&mut Hoister { effects, id, places: vec![Place::Loop; function.inst_count()] })
        }))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Loop,
    Before,
    /// The result comes from before the loop, and the overflow check is still in it.
    Split,
}

struct Hoister<'a> {
    effects: &'a EffectTable,
    id: FunctionId,
    places: Vec<Place>,
}

impl Hoister<'_> {
    /// Emits the invariant instructions of `region`. `varying` collects the values that stay in the loop.
    fn hoist(&mut self, copier: &Copier<'_>, region: Region, varying: &mut HashSet<Value>) {
        let function = copier.source();
        varying.extend(function.params(region));
        for &inst in function.insts(region) {
            let op = function.op(inst);
            if self.places[inst.index()] != Place::Loop {
                continue;
            }
            let is_invariant = op.operands().iter().all(|operand| !varying.contains(operand));
            // A loop or a call may take very long, on operands that the program would never have given it.
            let is_brief = op.regions().is_empty() && !matches!(op, Op::Call(..));
            let is_pure = is_brief && self.effects.of(self.id, inst).is_empty();
            if is_invariant && (is_pure || function.overflow(inst) == Overflow::Fail) {
                copier.adopt(inst);
                copier.builder().set_overflow(Overflow::Wrap);
                copier.bind(function.results(inst), &copier.builder().push(copier.op(inst)));
                self.places[inst.index()] = if is_pure { Place::Before } else { Place::Split };
                continue;
            }
            varying.extend(function.results(inst));
            let is_unlikely = matches!(op, Op::If(condition, ..) if function.is_unlikely(*condition));
            for inner in op.regions().into_iter().skip(usize::from(is_unlikely)) {
                self.hoist(copier, inner, varying);
            }
        }
    }
}

impl Transform for Hoister<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        if self.places[inst.index()] == Place::Split {
            copier.builder().push(copier.op(inst));
        }
        if self.places[inst.index()] != Place::Loop {
            return Some(copier.get_all(copier.source().results(inst)));
        }
        if let Op::For { body, .. } | Op::Loop { body, .. } = copier.source().op(inst) {
            self.hoist(copier, *body, &mut HashSet::new());
        }
        None
    }
}
