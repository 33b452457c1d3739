//! Changing what functions take and return.

use crate::{Builder, Callee, Copier, FunctionId, Inst, Module, Transform, Type, Value, Values};

impl Module {
    /// Transforms every function, and gives each the `extra` parameters, which every call passes on.
    ///
    /// `transform` finds them in [`Copier::threaded`]. It is how a pass keeps state, such as a counter, across callees.
    /// [`wrap`](Self::wrap) then supplies them.
    #[must_use]
    pub fn thread(&self, extra: &[Type], transform: impl Fn(&Copier<'_>, Inst) -> Option<Values>) -> Module {
        self.thread_through(&vec![true; self.len()], extra, |_| &transform)
    }

    /// [`thread`](Self::thread), for only the functions that `takes` marks by index, each with a transform of its own.
    /// Their callers must be marked too, as [`reaching`](Self::reaching) does.
    #[must_use]
    pub fn thread_through<T: Transform>(
        &self,
        takes: &[bool],
        extra: &[Type],
        mut transform: impl FnMut(FunctionId) -> T,
    ) -> Module {
        self.map(|id, function| {
            if takes.get(id.index()) != Some(&true) {
                return function.clone();
            }
            let own = &function.signature().params;
            let ir = Builder::new(function.name(), own.iter().chain(extra).cloned());
            let params = ir.params();
            let copier = Copier::new(function, &ir).threading(takes, &params[own.len()..]);
            let results = copier.scoped(function.body(), &params, &mut transform(id));
            ir.finish(results)
        })
    }

    /// The module with a new entry of the same name. `body` builds it, given the old entry to call, and returns its
    /// results. Leading parameters that keep their types keep their names.
    #[must_use]
    pub fn wrap<Y: IntoIterator<Item = Value>>(
        &self,
        params: impl IntoIterator<Item = Type>,
        body: impl FnOnce(&Builder, Callee) -> Y,
    ) -> Module {
        let (old, ir) = (self.entry(), Builder::new(self.entry().name(), params));
        let kept = old.params(old.body()).iter().zip(ir.params()).take_while(|&(&was, is)| *old.ty(was) == ir.ty(is));
        for (&was, is) in kept {
            old.first_assignment(was).into_iter().for_each(|named| ir.assign(is, named.variable.clone()));
        }
        let results = body(&ir, Callee::Function(self.reference(FunctionId::ENTRY)));
        let mut module = self.clone();
        let entry = module.add(ir.finish(results));
        module.rooted_at(entry.id())
    }

    /// For each function, by index, whether it is chosen or calls one that is, at any depth.
    pub fn reaching(&self, mut is_chosen: impl FnMut(FunctionId) -> bool) -> Vec<bool> {
        let mut reaches: Vec<bool> = self.functions().map(|(id, _)| is_chosen(id)).collect();
        let mut callers = vec![Vec::new(); self.len()];
        for (id, function) in self.functions() {
            function.callees().for_each(|callee| callers[callee.index()].push(id.index()));
        }
        let mut pending: Vec<usize> = (0..self.len()).filter(|&index| reaches[index]).collect();
        while let Some(index) = pending.pop() {
            pending.extend(callers[index].iter().filter(|&&caller| !std::mem::replace(&mut reaches[caller], true)));
        }
        reaches
    }
}
