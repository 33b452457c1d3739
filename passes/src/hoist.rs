use std::collections::{HashMap, HashSet};

use overdub_ir::{
    Builder, Copier, EffectTable, Expr, FunctionId, Inst, Memory, Module, Op, Overflow, Pass, Region, Result, Storage,
    Touch, Transform, Uses, Value, Values,
};

/// Moves work that is the same on every pass of a loop to before the loop. Unlikely arms keep theirs.
///
/// That is pure work, views of buffers that keep their length, and loads from storage that the loop doesn't write. What
/// may fail is computed before the loop in a way that can't, and only its check stays in place.
#[derive(Clone, Copy, Debug)]
pub struct Hoist;

impl Pass for Hoist {
    fn name(&self) -> &str {
        "hoist"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let (effects, memory) = (&EffectTable::new(module), &Memory::new(module));
        Ok(module.map(|id, function| {
            let places = vec![Place::Loop; function.inst_count()];
            function.transform(&mut Hoister { effects, memory, uses: Uses::new(function), id, places })
        }))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Loop,
    Before,
    /// The result comes from before the loop, and the op is still in it as the check.
    Split,
    /// The same, but the op runs only if this value says that it fails.
    Guarded(Value),
}

struct Hoister<'a> {
    effects: &'a EffectTable,
    memory: &'a Memory<'a>,
    uses: Uses,
    id: FunctionId,
    places: Vec<Place>,
}

/// What differs between the passes of a loop.
#[derive(Default)]
struct Varying {
    values: HashSet<Value>,
    storage: HashMap<Storage, Touch>,
}

impl Hoister<'_> {
    /// Emits the invariant instructions of `region`.
    fn hoist(&mut self, copier: &Copier<'_>, region: Region, varying: &mut Varying) {
        let function = copier.source();
        varying.values.extend(function.params(region));
        for &inst in function.insts(region) {
            let op = function.op(inst);
            if self.places[inst.index()] != Place::Loop {
                continue;
            }
            if op.operands().iter().all(|operand| !varying.values.contains(operand))
                && let Some((place, results)) = self.emit_early(copier, inst, varying)
            {
                copier.bind(function.results(inst), &results);
                self.places[inst.index()] = place;
                continue;
            }
            varying.values.extend(function.results(inst));
            let is_unlikely = matches!(op, Op::If(condition, ..) if function.is_unlikely(*condition));
            for inner in op.regions().into_iter().skip(usize::from(is_unlikely)) {
                self.hoist(copier, inner, varying);
            }
        }
    }

    fn emit_early(&self, copier: &Copier<'_>, inst: Inst, varying: &Varying) -> Option<(Place, Values)> {
        let (function, ir, op) = (copier.source(), copier.builder(), copier.op(inst));
        let stays = |changes: Touch| {
            let mut used = self.memory.touches(self.id, inst);
            used.all(|(storage, _)| varying.storage.get(&storage).is_none_or(|touch| !touch.intersects(changes)))
        };
        copier.adopt(inst);
        ir.set_overflow(Overflow::Wrap);
        let fits = match op {
            // A loop or a call may take very long, on operands that the program would never have given it.
            Op::Call(..) | Op::If(..) | Op::For { .. } | Op::Loop { .. } => return None,
            Op::View(_) => return stays(Touch::RESIZE | Touch::FREE).then(|| (Place::Before, ir.push(op))),
            _ if self.effects.of(self.id, inst).is_empty() => return Some((Place::Before, ir.push(op))),
            _ if function.overflow(inst) == Overflow::Fail => return Some((Place::Split, ir.push(op))),
            // This is the check that an earlier run left.
            _ if function.results(inst).iter().all(|&result| self.uses.of(result).is_empty()) => return None,
            Op::Load(view, index) | Op::Part(view, index, ..) if stays(Touch::CHANGE) => {
                ir.value(index).lt(ir.value(view).length())
            }
            Op::Subview(view, start, end) => ir.value(start).le(end) & ir.value(end).le(ir.value(view).length()),
            _ => return None,
        };
        let ty = function.ty(function.results(inst)[0]);
        // Vector code checks a load of a scalar once, and the rest only if it is in a branch.
        let place = if ty.as_scalar().is_some() { Place::Split } else { Place::Guarded((!fits).id()) };
        Some((place, ir.if_else(fits, || ir.push(op), || ir.push(Op::Placeholder(ty.clone())))))
    }
}

fn only_if(ir: &Builder, fails: Expr<'_>, op: Op) {
    let check = || {
        ir.push(op);
        []
    };
    ir.if_else(fails.unlikely(), check, || []);
}

impl Transform for Hoister<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let ir = copier.builder();
        match (self.places[inst.index()], copier.source().op(inst)) {
            (Place::Loop, Op::For { body, .. } | Op::Loop { body, .. }) => {
                let mut varying = Varying::default();
                for (storage, touch) in self.memory.touches_within(self.id, inst) {
                    *varying.storage.entry(storage).or_default() |= touch;
                }
                self.hoist(copier, *body, &mut varying);
                return None;
            }
            (Place::Loop, _) => return None,
            (Place::Before, _) => {}
            (Place::Split, _) => drop(ir.push(copier.op(inst))),
            (Place::Guarded(fails), _) => only_if(ir, ir.value(fails), copier.op(inst)),
        }
        Some(copier.get_all(copier.source().results(inst)))
    }
}
