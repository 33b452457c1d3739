//! Removes instructions, carried values and functions that nothing observable depends on.

use crate::{Copier, EffectTable, Function, FunctionId, Inst, Module, Op, Point, Region, Transform, Value, Values};

/// A verified module without its dead code. What can fail or may not finish is never dead.
pub fn remove_dead_code(module: &Module) -> Module {
    let effects = EffectTable::new(module);
    let swept = module.map(|id, function| {
        function.transform(&mut Liveness::new(function, |inst| effects.of(id, inst).are_observable()))
    });
    swept.rooted_at(FunctionId::ENTRY)
}

struct Liveness {
    insts: Vec<bool>,
    values: Vec<bool>,
}

impl Liveness {
    fn new(function: &Function, is_observable: impl Fn(Inst) -> bool) -> Liveness {
        let mut live =
            Liveness { insts: vec![false; function.inst_count()], values: vec![false; function.value_count()] };
        // Where each result and region parameter comes from: its instruction, and its place among the carried values.
        let mut sources: Vec<Option<(Inst, Option<usize>)>> = vec![None; function.value_count()];
        let mut pending: Vec<Value> = function.yields(function.body()).to_vec();
        for inst in function.walk(function.body()) {
            for values in [function.results(inst), carried_params(function, inst)] {
                for (place, value) in values.iter().enumerate() {
                    sources[value.index()] = Some((inst, (!function.op(inst).regions().is_empty()).then_some(place)));
                }
            }
            if is_observable(inst) {
                live.require(function, inst, &mut pending);
            }
        }
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut live.values[value.index()], true) {
                continue;
            }
            let Some((inst, place)) = sources[value.index()] else { continue };
            live.require(function, inst, &mut pending);
            let Some(place) = place else { continue };
            pending.push(function.results(inst)[place]);
            let count = function.results(inst).len();
            for region in function.op(inst).regions() {
                pending.push(last(function.yields(region), count)[place]);
            }
            if let Op::For { carried, .. } | Op::Loop { carried, .. } = function.op(inst) {
                pending.push(carried[place]);
            }
        }
        live
    }

    /// Marks `inst`, and what it needs whichever results are live.
    fn require(&mut self, function: &Function, inst: Inst, pending: &mut Vec<Value>) {
        if std::mem::replace(&mut self.insts[inst.index()], true) {
            return;
        }
        match function.op(inst) {
            &Op::For { start, end, .. } => pending.extend([start, end]),
            &Op::Loop { body, .. } => pending.push(function.yields(body)[0]),
            op => pending.extend(op.operands()),
        }
    }

    /// Copies `region` with only the live ones of its last `is_live.len()` yields, and of as many parameters in a loop.
    fn region(&mut self, copier: &Copier<'_>, region: Region, is_live: &[bool]) -> Region {
        let function = copier.source();
        let params = select(function.params(region), is_live);
        copier.builder().region(params.iter().map(|&param| function.ty(param).clone()), |new_params| {
            copier.bind(&params, new_params);
            copier.copy_assignments(Point::Start(region), self);
            function.insts(region).iter().for_each(|&inst| copier.visit(inst, self));
            copier.get_all(&select(function.yields(region), is_live))
        })
    }
}

impl Transform for Liveness {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let function = copier.source();
        if !self.insts[inst.index()] {
            return Some(Values::new());
        }
        if function.op(inst).regions().is_empty() {
            return None;
        }
        let is_live: Vec<bool> = function.results(inst).iter().map(|result| self.values[result.index()]).collect();
        let mut op = copier.op(inst).map_regions(|region| self.region(copier, region, &is_live));
        if let Op::For { carried, .. } | Op::Loop { carried, .. } = &mut op {
            *carried = select(carried, &is_live);
        }
        let mut results = copier.builder().push(op).into_iter();
        Some(is_live.iter().map(|&live| if live { results.next() } else { None }.unwrap_or(Value::MISSING)).collect())
    }
}

fn carried_params(function: &Function, inst: Inst) -> &[Value] {
    match function.op(inst) {
        Op::For { carried, body, .. } | Op::Loop { carried, body } => last(function.params(*body), carried.len()),
        _ => &[],
    }
}

fn last(values: &[Value], count: usize) -> &[Value] {
    &values[values.len() - count..]
}

/// `values` without those of its tail that `is_live` marks dead.
fn select(values: &[Value], is_live: &[bool]) -> Values {
    let fixed = values.len().saturating_sub(is_live.len());
    values
        .iter()
        .enumerate()
        .filter(|&(place, _)| place < fixed || is_live[place - fixed])
        .map(|(_, &value)| value)
        .collect()
}
