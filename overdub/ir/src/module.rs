//! A set of functions that call each other.

use std::ops::Index;
use std::sync::Arc;

use crate::arena::{Arena, Id};
use crate::function::index_types;
use crate::{Callee, Function, Op, Signature};

index_types! {
    /// The place of a function in its [`Module`].
    FunctionId "@";
}

impl FunctionId {
    /// The function that a call of the module runs.
    pub const ENTRY: FunctionId = FunctionId(0);

    /// The place with this [`index`](Self::index).
    pub fn from_index(index: usize) -> FunctionId {
        Id::new(index)
    }
}

/// A function as its callers see it. It can be made before the function is, which recursion needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FunctionRef {
    id: FunctionId,
    signature: Arc<Signature>,
}

impl FunctionRef {
    /// Promises that the function at `id` will have `signature`. The verifier checks it.
    pub fn new(id: FunctionId, signature: impl Into<Arc<Signature>>) -> FunctionRef {
        FunctionRef { id, signature: signature.into() }
    }

    /// The function's place.
    pub fn id(&self) -> FunctionId {
        self.id
    }

    /// The types that go in and come out.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }
}

/// An entry function and all that it calls. `Display` and `FromStr` give the text form.
#[derive(Clone, Debug)]
pub struct Module {
    functions: Arena<FunctionId, Arc<Function>>,
}

impl Module {
    /// A module of one function.
    pub fn new(entry: Function) -> Module {
        Module { functions: [Arc::new(entry)].into_iter().collect() }
    }

    /// Adds a function at the next place.
    pub fn add(&mut self, function: Function) -> FunctionRef {
        let id = self.functions.push(Arc::new(function));
        self.reference(id)
    }

    /// Replaces the function at `id`.
    pub fn replace(&mut self, id: FunctionId, function: Function) {
        self.functions[id] = Arc::new(function);
    }

    /// Adds all of `other`, and returns its entry.
    pub fn import(&mut self, other: &Module) -> FunctionRef {
        let offset = self.len();
        for (_, function) in other.functions() {
            self.add(function.with_callees(|id| FunctionId::from_index(id.index() + offset)));
        }
        self.reference(FunctionId::from_index(offset))
    }

    /// The function that a call of the module runs.
    #[inline]
    pub fn entry(&self) -> &Function {
        &self[FunctionId::ENTRY]
    }

    /// The function at `id`, if there is one.
    pub fn get(&self, id: FunctionId) -> Option<&Function> {
        self.functions.get(id).map(|function| &**function)
    }

    /// What a call of the function at `id` needs.
    pub fn reference(&self, id: FunctionId) -> FunctionRef {
        FunctionRef::new(id, self[id].signature.clone())
    }

    /// The functions in order, the entry first.
    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        self.functions.iter().map(|(id, function)| (id, &**function))
    }

    /// The count of functions.
    #[expect(clippy::len_without_is_empty, reason = "a module always has its entry")]
    pub fn len(&self) -> usize {
        self.functions.len()
    }

    /// The module with every function replaced, in place.
    #[must_use]
    pub fn map(&self, mut replace: impl FnMut(FunctionId, &Function) -> Function) -> Module {
        Module { functions: self.functions().map(|(id, function)| Arc::new(replace(id, function))).collect() }
    }

    /// The functions that `root` reaches, `root` included. Outside a cycle, a callee comes before its callers.
    pub fn post_order(&self, root: FunctionId) -> Vec<FunctionId> {
        let mut seen = vec![false; self.len()];
        seen[root.index()] = true;
        let (mut order, mut open) = (Vec::new(), vec![(root, self[root].callees())]);
        while let Some((id, callees)) = open.last_mut() {
            match callees.next() {
                Some(callee) if !std::mem::replace(&mut seen[callee.index()], true) => {
                    open.push((callee, self[callee].callees()));
                }
                Some(_) => {}
                None => {
                    order.push(*id);
                    open.pop();
                }
            }
        }
        order
    }

    /// For each function, by index, whether a call of it can reach a cycle of calls.
    pub fn reaches_recursion(&self) -> Vec<bool> {
        let mut callers = vec![Vec::new(); self.len()];
        let mut unsettled_calls = vec![0_usize; self.len()];
        for (id, function) in self.functions() {
            for callee in function.callees() {
                callers[callee.index()].push(id.index());
                unsettled_calls[id.index()] += 1;
            }
        }
        let mut settled: Vec<usize> = (0..self.len()).filter(|&index| unsettled_calls[index] == 0).collect();
        while let Some(index) = settled.pop() {
            for &caller in &callers[index] {
                unsettled_calls[caller] -= 1;
                if unsettled_calls[caller] == 0 {
                    settled.push(caller);
                }
            }
        }
        unsettled_calls.into_iter().map(|count| count != 0).collect()
    }

    /// The module of `entry` and what it reaches.
    #[must_use]
    pub fn rooted_at(&self, entry: FunctionId) -> Module {
        let mut kept = self.post_order(entry);
        kept.sort_by_key(|&id| (id != entry, id));
        let mut places = vec![FunctionId::ENTRY; self.len()];
        for (place, id) in kept.iter().enumerate() {
            places[id.index()] = FunctionId::from_index(place);
        }
        Module { functions: kept.iter().map(|&id| Arc::new(self[id].with_callees(|id| places[id.index()]))).collect() }
    }
}

impl Index<FunctionId> for Module {
    type Output = Function;

    #[inline]
    fn index(&self, id: FunctionId) -> &Function {
        &self.functions[id]
    }
}

impl Function {
    /// The function called at each call site, in order.
    pub fn callees(&self) -> impl Iterator<Item = FunctionId> + '_ {
        self.walk(self.body()).filter_map(|inst| match self.op(inst) {
            Op::Call(Callee::Function(callee), _) => Some(callee.id()),
            _ => None,
        })
    }

    fn with_callees(&self, renumber: impl Fn(FunctionId) -> FunctionId) -> Function {
        let mut copy = self.clone();
        for inst in self.walk(self.body()) {
            if let Op::Call(Callee::Function(callee), _) = &mut copy.insts[inst].op {
                callee.id = renumber(callee.id);
            }
        }
        copy
    }
}
