use std::collections::HashMap;

use overdub_ir::{
    Copier, EffectTable, Effects, FunctionId, Inst, Module, Op, Overflow, Pass, Result, Transform, Values,
};

/// Reuses the results of an earlier identical op, and of an earlier load or store of the same element.
///
/// An op that may fail is reused too: if the first one had failed, the second would not be reached.
#[derive(Clone, Copy, Debug)]
pub struct CommonSubexpressions;

impl Pass for CommonSubexpressions {
    fn name(&self) -> &str {
        "common subexpressions"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let effects = &EffectTable::new(module);
        Ok(module.map(|id, function| {
            function.transform(&mut Numbering { effects, id, known: HashMap::new(), scopes: Vec::new(), epoch: 1 })
        }))
    }
}

/// An op, its overflow mode, and the epoch of the state that it reads, or zero.
type Key = (Op, Overflow, u64);

struct Numbering<'a> {
    effects: &'a EffectTable,
    id: FunctionId,
    known: HashMap<Key, Values>,
    /// The keys added in each open region.
    scopes: Vec<Vec<Key>>,
    /// Grows whenever state may have changed.
    epoch: u64,
}

impl Numbering<'_> {
    fn remember(&mut self, key: Key, results: Values) {
        self.scopes.last_mut().expect("a region is open").push(key.clone());
        self.known.insert(key, results);
    }
}

impl Transform for Numbering<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (effects, op) = (self.effects.of(self.id, inst), copier.op(inst));
        if effects.intersects(Effects::WRITE | Effects::IO | Effects::RANDOM) {
            // The start of a loop's body comes after its own writes. Those in a branch count when they are reached.
            self.epoch += u64::from(!matches!(op, Op::If(..)));
            if let Op::Store(view, index, value) = op {
                self.remember((Op::Load(view, index), Overflow::Wrap, self.epoch), [value].into_iter().collect());
            }
            return None;
        }
        if !op.regions().is_empty() {
            return None;
        }
        let key = (
            canonical(op.clone()),
            copier.source().overflow(inst),
            if effects.contains(Effects::READ) { self.epoch } else { 0 },
        );
        if let Some(results) = self.known.get(&key) {
            return Some(results.clone());
        }
        let results = copier.builder().push(op);
        self.remember(key, results.clone());
        Some(results)
    }

    fn enter_region(&mut self) {
        self.scopes.push(Vec::new());
    }

    fn leave_region(&mut self) {
        for key in self.scopes.pop().unwrap_or_default() {
            self.known.remove(&key);
        }
    }
}

/// Orders the operands of commutative ops.
fn canonical(op: Op) -> Op {
    match op {
        Op::Add(a, b) => Op::Add(a.min(b), a.max(b)),
        Op::Mul(a, b) => Op::Mul(a.min(b), a.max(b)),
        Op::And(a, b) => Op::And(a.min(b), a.max(b)),
        Op::Or(a, b) => Op::Or(a.min(b), a.max(b)),
        op => op,
    }
}
