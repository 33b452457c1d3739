//! Edits of a live graph. Each keeps the values that it doesn't affect.

use std::collections::HashSet;
use std::panic::Location;

use overdub_ir::{Primitive, Result};
use smallvec::SmallVec;

use super::edit::{Definition, Edit};
use super::log::Detail;
use super::slots::Id;
use super::types::{at, mismatch, not_found};
use super::{EventKind, Graph, Node, NodeRef, Operator, Value};

/// Surgery. An unknown node, a cycle, or a mismatch of types or shapes is an error, which leaves the graph as it was.
impl Graph {
    /// Makes a node `operator` of `inputs`. It keeps its name, users and watchers.
    #[track_caller]
    pub fn replace(
        &mut self,
        node: impl NodeRef,
        operator: &Operator,
        inputs: impl IntoIterator<Item: NodeRef>,
    ) -> Result<()> {
        let id = self.located(node)?;
        self.edit(|edit| {
            edit.graph.find_all(inputs).map(|inputs| edit.redefine(id, Definition::new(operator, inputs)))
        })?;
        self.detach(id);
        Ok(())
    }

    /// Makes a node an input that holds `value`.
    #[track_caller]
    pub fn pin(&mut self, node: impl NodeRef, value: impl Into<Value>) -> Result<()> {
        let (id, value) = (self.located(node)?, value.into());
        if self.slots[id].operator.is_none() && self.slots[id].ty == value.ty() {
            return self.set(self.slots.node(id), value);
        }
        self.edit(|edit| {
            edit.redefine(id, Definition { operator: None, inputs: SmallVec::new() });
            edit.retype(id, value.ty());
            Ok(())
        })?;
        self.detach(id);
        if self.slots[id].value.as_ref() == Some(&value) {
            self.record(EventKind::Set, id);
        }
        self.assign(id, value);
        Ok(())
    }

    /// Makes `node` read `new` wherever it reads `old`.
    #[track_caller]
    pub fn rewire(&mut self, node: impl NodeRef, old: impl NodeRef, new: impl NodeRef) -> Result<()> {
        let (id, old, new) = (self.located(node)?, self.located(old)?, self.located(new)?);
        self.edit(|edit| {
            let slots = &edit.graph.slots;
            if !slots[id].input_ids().any(|input| input == old) {
                return Err(mismatch(format!("`{}` doesn't read `{}`", slots[id].name, slots[old].name)));
            }
            edit.rewire(id, old, new);
            Ok(())
        })
    }

    /// Makes the users of `old` read `new`, apart from `new` itself and those that it is computed from.
    ///
    /// So a block that is built on `old` and ends in `new` is spliced in, and redirecting a node to its input cuts it out.
    #[track_caller]
    pub fn redirect(&mut self, old: impl NodeRef, new: impl NodeRef) -> Result<()> {
        let (old, new) = (self.located(old)?, self.located(new)?);
        self.edit(|edit| edit.redirect(old, new))
    }

    /// [`add`](Self::add) and [`redirect`](Self::redirect) in one edit: the new node stands between `node` and its users.
    #[track_caller]
    pub fn insert_after(
        &mut self,
        node: impl NodeRef,
        name: &str,
        operator: &Operator,
        inputs: impl IntoIterator<Item: NodeRef>,
    ) -> Result<Node> {
        let old = self.located(node)?;
        let new =
            self.edit(|edit| edit.add(name, operator, inputs).and_then(|new| edit.redirect(old, new).map(|()| new)))?;
        Ok(self.slots.node(new))
    }

    /// Changes one attribute of a node's operator.
    #[track_caller]
    pub fn set_attribute(&mut self, node: impl NodeRef, name: &str, value: impl Primitive) -> Result<()> {
        let id = self.located(node)?;
        self.edit(|edit| {
            let slot = &edit.graph.slots[id];
            let Some(operator) = slot.operator.as_ref().filter(|operator| operator.has_attribute(name)) else {
                return Err(not_found(format!("`{}` has no attribute `{name}`", slot.name)));
            };
            edit.redefine(id, Definition::new(&operator.with(name, value), slot.input_ids().collect()));
            Ok(())
        })
    }

    /// Removes nodes and their watchers. It is an error if a node that stays reads one of them.
    #[track_caller]
    pub fn remove(&mut self, nodes: impl IntoIterator<Item: NodeRef>) -> Result<()> {
        let caller = Location::caller();
        let mut ids = self.find_all(nodes).map_err(|error| at(error, caller))?;
        let mut doomed = HashSet::new();
        ids.retain(|id| doomed.insert(*id));
        for slot in ids.iter().map(|&id| &self.slots[id]) {
            if let Some(user) = slot.users.iter().find(|user| !doomed.contains(&user.id)) {
                let error = mismatch(format!(
                    "`{}` can't be removed, since `{}` reads it",
                    slot.name, self.slots[user.id].name
                ));
                return Err(at(error.with_help("`redirect` its users first, or remove them with it"), caller));
            }
        }
        for &id in &ids {
            self.log.push(EventKind::Removed, self.slots.node(id), || Detail::Text((*self.slots[id].name).into()));
        }
        self.delete(&ids);
        Ok(())
    }
}

impl Edit<'_> {
    fn rewire(&mut self, id: Id, old: Id, new: Id) {
        let mut definition = Definition::of(&self.graph.slots[id]);
        definition.inputs.iter_mut().filter(|input| **input == old).for_each(|input| *input = new);
        self.redefine(id, definition);
    }

    fn redirect(&mut self, old: Id, new: Id) -> Result<()> {
        let slots = &mut self.graph.slots;
        // Only a node downstream of `old` can read it, so the search for the block stays inside that cone.
        let cone: HashSet<u64> =
            slots.downstream([old]).unwrap_or_default().iter().map(|&id| slots[id].serial).collect();
        let mut passed: HashSet<Id> = slots.upstream([new], |slot| cone.contains(&slot.serial)).into_iter().collect();
        let users: Vec<Id> = slots[old].users.iter().map(|user| user.id).filter(|&user| passed.insert(user)).collect();
        users.into_iter().for_each(|user| self.rewire(user, old, new));
        Ok(())
    }
}
