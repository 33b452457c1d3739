//! Copying functions with several values in the place of each active one, through branches, loops and calls.

use std::collections::HashMap;

use overdub_ir::{
    Builder, Callee, Copier, FunctionId, FunctionRef, Inst, Module, Op, Region, Signature, Transform, Type, Value,
    Values,
};

use super::activity::Activity;

/// What goes with the active values of one function.
pub(super) trait Shadows {
    /// The types that stand for an active `ty`.
    fn types(ty: &Type) -> Vec<Type>;

    /// The new values that stand for `old`, which need not be active itself.
    fn spread(&mut self, copier: &Copier<'_>, old: Value) -> Values;

    /// Takes the new values that stand for `old`, and returns its plain copy.
    fn gather(&mut self, copier: &Copier<'_>, old: Value, parts: &[Value]) -> Value;

    /// As [`Transform::inst`], for an instruction that has no region and calls no widened function.
    fn op(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values>;
}

pub(super) struct Widening<'a> {
    module: &'a Module,
    activity: &'a Activity<'a>,
    /// The old functions stay, for the calls that derivatives don't pass through.
    versions: HashMap<FunctionId, FunctionRef>,
}

impl<'a> Widening<'a> {
    /// Returns the module with a widened version of each involved function but the entry. Each takes `threaded` last,
    /// which `shadows` is given.
    pub fn new<S: Shadows>(
        module: &'a Module,
        activity: &'a Activity<'a>,
        threaded: &[Type],
        shadows: impl Fn(FunctionId, &[Value]) -> S,
    ) -> (Widening<'a>, Module) {
        let callees = &activity.involved[1..];
        let version = |(number, &id): (usize, &FunctionId)| {
            let function = &module[id];
            let types = |values: &[Value]| -> Vec<Type> {
                let of = |&value: &Value| widened::<S>(function.ty(value), activity.is_active(id, value));
                values.iter().flat_map(of).collect()
            };
            let params = [&types(function.params(function.body())), threaded].concat();
            let signature = Signature::new(params, types(function.yields(function.body())));
            (id, FunctionRef::new(FunctionId::from_index(module.len() + number), signature))
        };
        let widening = Widening { module, activity, versions: callees.iter().enumerate().map(version).collect() };

        let mut result = module.clone();
        for &id in callees {
            let (function, [params, yields]) = (&module[id], widening.interface(id));
            let ir = Builder::new(function.name(), widening.versions[&id].signature().params.clone());
            let (copier, mut parts) = (Copier::new(function, &ir), ir.params().to_vec());
            let threaded = parts.split_off(parts.len() - threaded.len());
            let mut widener = widening.widener(id, shadows(id, &threaded), &threaded);
            let arguments = widener.gather(&copier, function.params(function.body()), &params, &parts);
            copier.splice(function.body(), &arguments, &mut widener);
            let results = widener.spread(&copier, function.yields(function.body()), &yields);
            result.add(ir.finish(results));
        }
        (widening, result)
    }

    pub fn widener<S>(&self, id: FunctionId, shadows: S, threaded: &[Value]) -> Widener<'_, S> {
        Widener { widening: self, id, shadows, threaded: threaded.into() }
    }

    /// Whether each parameter is active, and each result.
    fn interface(&self, id: FunctionId) -> [Vec<bool>; 2] {
        let function = &self.module[id];
        [function.params(function.body()), function.yields(function.body())]
            .map(|values| values.iter().map(|&value| self.activity.is_active(id, value)).collect())
    }
}

fn widened<S: Shadows>(ty: &Type, is_active: bool) -> Vec<Type> {
    if is_active { S::types(ty) } else { vec![ty.clone()] }
}

pub(super) struct Widener<'a, S> {
    widening: &'a Widening<'a>,
    id: FunctionId,
    pub shadows: S,
    threaded: Values,
}

impl<S: Shadows> Widener<'_, S> {
    /// `slots` says which of the last of `old` to widen.
    fn spread(&mut self, copier: &Copier<'_>, old: &[Value], slots: &[bool]) -> Values {
        let (fixed, old) = old.split_at(old.len() - slots.len());
        let mut parts = copier.get_all(fixed);
        for (&old, &is_active) in old.iter().zip(slots) {
            parts.extend(if is_active { self.shadows.spread(copier, old) } else { copier.get_all(&[old]) });
        }
        parts
    }

    fn gather(&mut self, copier: &Copier<'_>, old: &[Value], slots: &[bool], parts: &[Value]) -> Values {
        let (fixed, mut parts) = parts.split_at(old.len() - slots.len());
        let mut values = Values::from(fixed);
        for (&old, &is_active) in old[fixed.len()..].iter().zip(slots) {
            let own;
            (own, parts) = parts.split_at(widened::<S>(copier.source().ty(old), is_active).len());
            values.push(if is_active { self.shadows.gather(copier, old, own) } else { own[0] });
        }
        values
    }

    fn region(&mut self, copier: &Copier<'_>, region: Region, slots: &[bool], is_loop: bool) -> Region {
        let function = copier.source();
        let (params, carried) = (function.params(region), if is_loop { slots } else { &[] });
        let are_active = std::iter::repeat_n(&false, params.len() - carried.len()).chain(carried);
        let types =
            params.iter().zip(are_active).flat_map(|(&param, &is_active)| widened::<S>(function.ty(param), is_active));
        copier.builder().region(types, |parts| {
            let arguments = self.gather(copier, params, carried, parts);
            copier.splice(region, &arguments, self);
            self.spread(copier, function.yields(region), slots)
        })
    }
}

impl<S: Shadows> Transform for Widener<'_, S> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (function, widening) = (copier.source(), self.widening);
        let (op, slots) = match function.op(inst) {
            Op::Call(Callee::Function(callee), arguments) if widening.versions.contains_key(&callee.id()) => {
                let [params, results] = widening.interface(callee.id());
                let mut arguments = self.spread(copier, arguments, &params);
                arguments.extend_from_slice(&self.threaded);
                (Op::Call(widening.versions[&callee.id()].clone().into(), arguments), results)
            }
            old if old.regions().is_empty() => return self.shadows.op(copier, inst),
            old => {
                let (slots, mut op) = (widening.activity.slots(self.id, inst), copier.op(inst));
                if let (Op::For { carried, .. } | Op::Loop { carried, .. }, operands) = (&mut op, old.operands()) {
                    *carried = self.spread(copier, &operands[operands.len() - slots.len()..], &slots);
                }
                (op.map_regions(|region| self.region(copier, region, &slots, !matches!(old, Op::If(..)))), slots)
            }
        };
        copier.adopt(inst);
        let parts = copier.builder().push(op);
        Some(self.gather(copier, function.results(inst), &slots, &parts))
    }
}
