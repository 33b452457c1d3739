use std::collections::HashMap;

use overdub_ir::{
    Copier, EffectTable, Effects, FunctionId, Inst, Memory, Module, Op, Overflow, Pass, Result, Storage, Touch,
    Transform, Values,
};

/// Reuses the results of an earlier identical op, and of an earlier load or store of the same element.
///
/// An op that may fail is reused too: if the first one had failed, the second would not be reached. A buffer has one
/// view for as long as its length stays the same.
#[derive(Clone, Copy, Debug)]
pub struct CommonSubexpressions;

impl Pass for CommonSubexpressions {
    fn name(&self) -> &str {
        "common subexpressions"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let (effects, memory) = (&EffectTable::new(module), &Memory::new(module));
        Ok(module.map(|id, function| {
            let (known, scopes, changes) = Default::default();
            function.transform(&mut Numbering { effects, memory, id, known, scopes, epoch: 1, changes })
        }))
    }
}

/// An op, its overflow mode, and the epoch of the state that it reads, or zero.
type Key = (Op, Overflow, u64);

struct Numbering<'a> {
    effects: &'a EffectTable,
    memory: &'a Memory<'a>,
    id: FunctionId,
    known: HashMap<Key, Values>,
    /// The keys added in each open region.
    scopes: Vec<Vec<Key>>,
    /// Grows whenever any state may have changed.
    epoch: u64,
    changes: HashMap<Storage, Changes>,
}

/// The epochs in which a storage last changed.
#[derive(Clone, Copy, Default)]
struct Changes {
    elements: u64,
    length: u64,
}

impl Numbering<'_> {
    fn remember(&mut self, key: Key, results: Values) {
        self.scopes.last_mut().expect("a region is open").push(key.clone());
        self.known.insert(key, results);
    }

    /// The changes to the storage that `inst` uses, which is a load, store, view or allocation.
    fn changes(&self, inst: Inst) -> Changes {
        let storage = self.memory.touches(self.id, inst).next();
        storage.and_then(|(storage, _)| self.changes.get(&storage)).copied().unwrap_or_default()
    }

    fn note_changes(&mut self, inst: Inst) {
        self.epoch += 1;
        for (storage, touch) in
            self.memory.touches_within(self.id, inst).filter(|(_, touch)| touch.intersects(Touch::CHANGE))
        {
            let changes = self.changes.entry(storage).or_default();
            changes.elements = self.epoch;
            if touch.intersects(Touch::RESIZE | Touch::FREE) {
                changes.length = self.epoch;
            }
        }
    }

    fn write(&mut self, copier: &Copier<'_>, inst: Inst, op: Op) -> Option<Values> {
        // The start of a loop's body comes after its own writes. Those in a branch count when they are reached.
        if !matches!(op, Op::If(..)) {
            self.note_changes(inst);
        }
        match op {
            Op::Store(view, index, value) => {
                self.remember((Op::Load(view, index), Overflow::Wrap, self.changes(inst).elements), [value][..].into());
                None
            }
            Op::Alloc(_, len) => {
                let buffer = copier.builder().emit(op);
                let view = buffer.view().id();
                self.remember((Op::View(buffer.id()), Overflow::Wrap, self.changes(inst).length), [view][..].into());
                self.remember((Op::Len(view), Overflow::Wrap, 0), [len][..].into());
                Some([buffer.id()][..].into())
            }
            _ => None,
        }
    }
}

impl Transform for Numbering<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (effects, op) = (self.effects.of(self.id, inst), copier.op(inst));
        if effects.intersects(Effects::WRITE | Effects::IO | Effects::RANDOM) {
            return self.write(copier, inst, op);
        }
        let epoch = match op {
            _ if !op.regions().is_empty() => return None,
            Op::Load(..) => self.changes(inst).elements,
            Op::View(_) => self.changes(inst).length,
            _ if effects.contains(Effects::READ) => self.epoch,
            _ => 0,
        };
        let key = (canonical(op.clone()), copier.source().overflow(inst), epoch);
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
