//! Which views and handles may be the same storage, and what each instruction does to it.

use smallvec::{SmallVec, smallvec};

use crate::{Callee, Effects, Function, FunctionId, Host, Inst, Module, Op, Value};

/// The views, buffers and host values of one function that may overlap. Values of two storages never do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Storage(u32);

impl Storage {
    /// The state that host calls share, IO included.
    pub const WORLD: Storage = Storage(u32::MAX);
}

bitflags::bitflags! {
    /// What an instruction may do to a [`Storage`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Touch: u8 {
        /// Reads elements.
        const READ = 1;
        /// Writes elements.
        const WRITE = 1 << 1;
        /// Reads the length of a buffer.
        const MEASURE = 1 << 2;
        /// Changes the length of a buffer, which ends its views.
        const RESIZE = 1 << 3;
        /// Makes a new buffer or host value.
        const CREATE = 1 << 4;
        /// Drops a buffer or host value.
        const FREE = 1 << 5;
    }
}

impl Touch {
    /// All that changes what exists already.
    pub const CHANGE: Touch = Touch::WRITE.union(Touch::RESIZE).union(Touch::FREE);
}

type Touches = SmallVec<[(Storage, Touch); 2]>;

/// The alias analysis of a verified module, through branches, loops and calls.
pub struct Memory<'m> {
    module: &'m Module,
    /// For each function, a union-find forest over its values.
    parents: Vec<Vec<u32>>,
    /// For each function, what a call does to each storage in it, and then to the world.
    totals: Vec<Vec<Touch>>,
}

impl std::fmt::Debug for Memory<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Memory").finish_non_exhaustive()
    }
}

impl<'m> Memory<'m> {
    /// Analyses `module`.
    pub fn new(module: &'m Module) -> Memory<'m> {
        let counts = || module.functions().map(|(_, function)| function.value_count());
        let mut memory = Memory {
            module,
            parents: counts().map(|count| (0..count as u32).collect()).collect(),
            totals: counts().map(|count| vec![Touch::empty(); count + 1]).collect(),
        };
        let calls: Vec<Vec<Inst>> =
            module.functions().map(|(id, function)| memory.join_locally(id, function)).collect();
        let mut order = module.post_order(FunctionId::ENTRY);
        if order.len() < module.len() {
            order.extend(module.functions().map(|(id, _)| id));
        }
        let sites: Vec<_> =
            order.iter().flat_map(|&id| calls[id.index()].iter().map(move |&inst| (id, inst))).collect();
        // Results spread to callers and arguments to callees, so each round goes both ways.
        while sites.iter().chain(sites.iter().rev()).filter(|&&(id, inst)| memory.join_call(id, inst)).count() > 0 {}
        for (id, function) in module.functions() {
            (0..function.value_count() as u32).for_each(|value| _ = memory.find(id, value));
            function.walk(function.body()).for_each(|inst| _ = memory.add_to_totals(id, inst));
        }
        while sites.iter().filter(|&&(id, inst)| memory.add_to_totals(id, inst)).count() > 0 {}
        memory
    }

    /// The storage of `value` in `function`, unless it is made of scalars.
    pub fn storage(&self, function: FunctionId, value: Value) -> Option<Storage> {
        (!self.module[function].ty(value).is_plain()).then(|| Storage(self.parents[function.index()][value.index()]))
    }

    /// Whether the caller of `function` can see `storage` even if the call fails.
    pub fn is_callers(&self, function: FunctionId, storage: Storage) -> bool {
        let params = self.module[function].params(self.module[function].body());
        storage == Storage::WORLD || params.iter().any(|&param| self.storage(function, param) == Some(storage))
    }

    /// All that `function` does to `storage`.
    pub fn total(&self, function: FunctionId, storage: Storage) -> Touch {
        let totals = &self.totals[function.index()];
        totals[(storage.0 as usize).min(totals.len() - 1)]
    }

    /// What `inst` does, with its callee but without its regions.
    pub fn touches(&self, function: FunctionId, inst: Inst) -> impl Iterator<Item = (Storage, Touch)> + use<> {
        let source = &self.module[function];
        let on = |value: Value, touch| self.storage(function, value).map(|storage| (storage, touch));
        let one = |value, touch| on(value, touch).into_iter().collect();
        let results = source.results(inst);
        let touches: Touches = match source.op(inst) {
            &Op::Load(view, _) => one(view, Touch::READ),
            &Op::Store(view, ..) => one(view, Touch::WRITE),
            &Op::View(buffer) => one(buffer, Touch::MEASURE),
            &Op::Push(buffer, _) => one(buffer, Touch::WRITE | Touch::RESIZE),
            &Op::Truncate(buffer, _) => one(buffer, Touch::RESIZE),
            &Op::Drop(handle) => one(handle, Touch::FREE),
            Op::Alloc(..) => one(results[0], Touch::CREATE),
            Op::Call(Callee::Host(host), arguments) => {
                let read = arguments.iter().filter_map(|&argument| on(argument, Touch::READ | Touch::MEASURE));
                let freed = host.consumed().iter().filter_map(|&place| on(*arguments.get(place)?, Touch::FREE));
                let made = results.iter().filter_map(|&result| on(result, Touch::CREATE));
                read.chain(freed).chain(made).chain([(Storage::WORLD, of_world(host))]).collect()
            }
            Op::Call(Callee::Function(callee), arguments) => {
                let (id, inner) = (callee.id(), interface(&self.module[callee.id()]));
                let outer = arguments.iter().chain(results);
                let passed = outer.zip(inner).filter_map(|(&outer, inner)| {
                    let storage = self.storage(id, inner)?;
                    on(outer, self.total(id, storage))
                });
                passed.chain([(Storage::WORLD, self.total(id, Storage::WORLD))]).collect()
            }
            _ => smallvec![],
        };
        touches.into_iter().filter(|(_, touch)| !touch.is_empty())
    }

    /// What `inst` and all in its regions do. A storage may come more than once.
    pub fn touches_within(&self, function: FunctionId, inst: Inst) -> impl Iterator<Item = (Storage, Touch)> + '_ {
        self.module[function].walk_from(inst).flat_map(move |inst| self.touches(function, inst))
    }

    fn add_to_totals(&mut self, function: FunctionId, inst: Inst) -> bool {
        let mut has_grown = false;
        for (storage, touch) in self.touches(function, inst) {
            let totals = &mut self.totals[function.index()];
            let place = (storage.0 as usize).min(totals.len() - 1);
            has_grown |= !totals[place].contains(touch);
            totals[place] |= touch;
        }
        has_grown
    }

    /// Joins what flows within `function`, and returns its calls of functions.
    fn join_locally(&mut self, id: FunctionId, function: &Function) -> Vec<Inst> {
        let mut calls = Vec::new();
        for inst in function.walk(function.body()) {
            match (function.op(inst), function.results(inst)) {
                (Op::Call(Callee::Function(_), _), _) => calls.push(inst),
                (Op::Call(..), _) => {}
                (Op::If(..) | Op::For { .. } | Op::Loop { .. }, _) => {
                    for merge in function.merges(inst) {
                        merge
                            .inputs
                            .into_iter()
                            .chain(merge.param)
                            .for_each(|value| _ = self.join(id, merge.result, value));
                    }
                }
                (op, &[result]) if !function.ty(result).is_plain() => {
                    op.operands().into_iter().for_each(|operand| _ = self.join(id, result, operand));
                }
                _ => {}
            }
        }
        calls
    }

    /// Joins parameters whose arguments overlap, and results with what they may have been made from.
    fn join_call(&mut self, caller: FunctionId, inst: Inst) -> bool {
        let function = &self.module[caller];
        let Op::Call(Callee::Function(callee), arguments) = function.op(inst) else { return false };
        let outer = arguments.iter().chain(function.results(inst)).copied();
        let pairs = outer.zip(interface(&self.module[callee.id()])).enumerate();
        let pairs: Vec<_> = pairs.filter(|(_, (outer, _))| !function.ty(*outer).is_plain()).collect();
        let mut has_joined = false;
        for (count, &(place, (outer, inner))) in pairs.iter().enumerate() {
            for &(_, (other_outer, other_inner)) in &pairs[..count] {
                if place < arguments.len() {
                    has_joined |=
                        self.overlap(caller, outer, other_outer) && self.join(callee.id(), inner, other_inner);
                } else {
                    has_joined |=
                        self.overlap(callee.id(), inner, other_inner) && self.join(caller, outer, other_outer);
                }
            }
        }
        has_joined
    }

    fn overlap(&mut self, function: FunctionId, a: Value, b: Value) -> bool {
        self.find(function, a.index() as u32) == self.find(function, b.index() as u32)
    }

    /// Returns whether they were apart. A placeholder is no storage, so it joins nothing.
    fn join(&mut self, id: FunctionId, a: Value, b: Value) -> bool {
        let function = &self.module[id];
        let is_nothing =
            |value| function.ty(value).is_plain() || matches!(function.definition(value), Some(Op::Placeholder(_)));
        if is_nothing(a) || is_nothing(b) {
            return false;
        }
        let (a, b) = (self.find(id, a.index() as u32), self.find(id, b.index() as u32));
        self.parents[id.index()][a.max(b) as usize] = a.min(b);
        a != b
    }

    /// The root of `value`, which also becomes its parent.
    fn find(&mut self, function: FunctionId, mut value: u32) -> u32 {
        let parents = &mut self.parents[function.index()];
        let mut root = value;
        while parents[root as usize] != root {
            root = parents[root as usize];
        }
        while value != root {
            value = std::mem::replace(&mut parents[value as usize], root);
        }
        root
    }
}

/// The parameters, and then the values returned.
fn interface(function: &Function) -> impl Iterator<Item = Value> {
    function.params(function.body()).iter().chain(function.yields(function.body())).copied()
}

fn of_world(host: &Host) -> Touch {
    let effects = host.effects();
    // Consuming a value declares a write, which says nothing about reading.
    let may_update = effects.contains(Effects::WRITE) && host.consumed().is_empty();
    let mut touch = Touch::empty();
    touch.set(Touch::READ, may_update || effects.intersects(Effects::READ | Effects::IO | Effects::RANDOM));
    touch.set(Touch::WRITE, effects.intersects(Effects::WRITE | Effects::IO | Effects::RANDOM));
    touch
}
