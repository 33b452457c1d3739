//! Edits as transactions: the structure is changed first, then checked, and put back on an error.

use std::panic::Location;

use overdub_ir::{Error, ErrorKind, Result};
use smallvec::SmallVec;

use super::log::Detail;
use super::names::path_of;
use super::slots::{Id, Slot, Stamp, State};
use super::types::{Caller, Type, at, during, guarded};
use super::{EventKind, Graph, NodeRef, Operator};

/// What a node computes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Definition {
    /// An input has none.
    pub operator: Option<Operator>,
    pub inputs: SmallVec<[Id; 4]>,
}

impl Definition {
    pub fn new(operator: &Operator, inputs: SmallVec<[Id; 4]>) -> Definition {
        Definition { operator: Some(operator.clone()), inputs }
    }

    pub fn of(slot: &Slot) -> Definition {
        Definition { operator: slot.operator.clone(), inputs: slot.input_ids().collect() }
    }
}

/// A node as it was before an edit.
struct Former {
    id: Id,
    definition: Definition,
    seen: SmallVec<[Stamp; 2]>,
}

pub(super) struct Edit<'g> {
    pub graph: &'g mut Graph,
    pub caller: Caller,
    created: SmallVec<[Id; 4]>,
    redefined: SmallVec<[Former; 1]>,
    retyped: Vec<(Id, Type)>,
}

impl Graph {
    /// Runs `body` and checks what it did. On an error or a panic, the graph is as it was.
    #[track_caller]
    pub(super) fn edit<R>(&mut self, body: impl FnOnce(&mut Edit<'_>) -> Result<R>) -> Result<R> {
        let caller = Location::caller();
        let (created, redefined, retyped) = Default::default();
        let mut edit = Edit { graph: self, caller, created, redefined, retyped };
        let outcome = guarded(|| body(&mut edit).and_then(|result| Ok((result, edit.check()?))));
        match &outcome {
            Ok((_, cone)) => edit.commit(cone),
            Err(_) => edit.roll_back(),
        }
        outcome.map(|(result, _)| result).map_err(|error| at(error, caller))
    }

    fn link(&mut self, id: Id, definition: Definition, seen: &[Stamp]) {
        if self.slots[id].is_unnamed {
            let old = Definition::of(&self.slots[id]);
            if self.applied.get(&old) == Some(&id) {
                self.applied.remove(&old);
            }
            if definition.operator.is_some() {
                self.applied.entry(definition.clone()).or_insert(id);
            }
        }
        self.slots[id].operator = definition.operator;
        let seen = seen.iter().copied().chain(std::iter::repeat(Stamp::None));
        self.slots.set_inputs(id, definition.inputs.into_iter().zip(seen));
    }

    /// Removes nodes that no other node reads.
    pub(super) fn delete(&mut self, ids: &[Id]) {
        for &id in ids {
            self.link(id, Definition { operator: None, inputs: SmallVec::new() }, &[]);
        }
        for &id in ids.iter().rev() {
            self.names.remove(&self.slots[id].name);
            self.watchers.remove(&id);
            if let Some(call) = self.slots[id].call.take() {
                self.rules.forget(&call);
            }
            self.slots.remove(id);
        }
    }

    /// Gives an input another shape. A mismatch downstream is no error, since the next input may be about to follow.
    pub(super) fn reshape(&mut self, root: Id, ty: Type) {
        self.slots[root].ty = ty;
        for id in self.slots.downstream([root]).expect("edits refuse cycles") {
            if let Some(operator) = &self.slots[id].operator {
                self.slots[id].ty = self.infer(id, operator).unwrap_or_else(|_| operator.result().clone());
            }
        }
    }

    fn infer(&self, id: Id, operator: &Operator) -> Result<Type> {
        let inputs = self.slots[id].input_ids().map(|input| (&*self.slots[input].name, self.slots[input].ty.clone()));
        operator.infer(inputs)
    }
}

impl Edit<'_> {
    /// A node that is yet to be defined or assigned. The path is not taken.
    fn create(&mut self, path: String, ty: Type) -> Id {
        let id = self.graph.slots.insert(Slot::new(path.into(), ty, self.caller));
        self.graph.names.insert(self.graph.slots[id].name.clone(), id);
        self.created.push(id);
        id
    }

    pub fn create_named(&mut self, name: &str, ty: Type) -> Result<Id> {
        let path = path_of(&self.graph.namespace, name)?;
        if self.graph.names.contains_key(&*path) {
            let error = Error::new(ErrorKind::AlreadyExists, format!("there is a node called `{path}` already"));
            return Err(error.with_help("`set` or `replace` it"));
        }
        Ok(self.create(path, ty))
    }

    /// A node with this path, and a number after it if that is taken.
    pub fn create_like(&mut self, path: String, ty: Type) -> Id {
        let mut free = path.clone();
        while self.graph.names.contains_key(&*free) {
            free = format!("{path}#{}", self.graph.next_number());
        }
        self.create(free, ty)
    }

    pub fn created(&self) -> usize {
        self.created.len()
    }

    /// Defines a node that this edit created.
    pub fn initialise(&mut self, id: Id, definition: Definition) {
        self.graph.link(id, definition, &[]);
    }

    pub fn add(&mut self, name: &str, operator: &Operator, inputs: impl IntoIterator<Item: NodeRef>) -> Result<Id> {
        let definition = Definition::new(operator, self.graph.find_all(inputs)?);
        let id = self.create_named(name, operator.result().clone())?;
        self.initialise(id, definition);
        Ok(id)
    }

    /// The unnamed node with this definition.
    pub fn apply(&mut self, definition: Definition) -> Result<Id> {
        if let Some(&id) = self.graph.applied.get(&definition) {
            return Ok(id);
        }
        let operator = definition.operator.as_ref().expect("an input has a name");
        let number = self.graph.next_number();
        let id = self
            .create_like(format!("{}{}#{number}", self.graph.namespace, operator.name()), operator.result().clone());
        self.graph.slots[id].is_unnamed = true;
        self.initialise(id, definition);
        Ok(id)
    }

    /// Changes what a node computes, unless that is what it does already.
    pub fn redefine(&mut self, id: Id, definition: Definition) {
        let slot = &self.graph.slots[id];
        let former =
            Former { id, definition: Definition::of(slot), seen: slot.inputs.iter().map(|input| input.seen).collect() };
        if former.definition != definition {
            // The same operator needn't run again on other nodes with the same values.
            self.graph.link(id, definition, &former.seen);
            self.redefined.push(former);
        }
    }

    pub fn retype(&mut self, id: Id, ty: Type) {
        self.retyped.push((id, std::mem::replace(&mut self.graph.slots[id].ty, ty)));
    }

    /// Looks for a cycle, and then infers the types that the edit may have changed. Returns the nodes that need new
    /// ranks, each before its users.
    fn check(&mut self) -> Result<SmallVec<[Id; 4]>> {
        let changed = self.redefined.iter().map(|former| former.id).chain(self.retyped.iter().map(|&(id, _)| id));
        let edited: SmallVec<[Id; 4]> = self.created.iter().copied().chain(changed).collect();
        let order = match edited[..] {
            [only] if self.graph.slots[only].users.is_empty() => edited.clone(),
            [only] if self.retyped.is_empty() && self.keeps_rank_and_type(only) => return Ok(SmallVec::new()),
            _ => self.graph.slots.downstream(edited.iter().copied()).map_err(|cycle| self.cycle(&cycle))?.into(),
        };
        let unchecked = self.graph.slots.new_mark();
        edited.iter().for_each(|&id| self.graph.slots[id].mark = unchecked);
        for &id in &order {
            let slot = &self.graph.slots[id];
            if slot.mark != unchecked {
                continue;
            }
            if let Some(operator) = &slot.operator {
                let ty =
                    self.graph.infer(id, operator).map_err(|error| during(format_args!("`{}`", slot.name), &error))?;
                if ty == slot.ty {
                    continue;
                }
                self.retype(id, ty);
            }
            for place in 0..self.graph.slots[id].users.len() {
                let user = self.graph.slots[id].users[place].id;
                self.graph.slots[user].mark = unchecked;
            }
        }
        Ok(order)
    }

    /// If so, the node is on no cycle, and nothing downstream needs a look.
    fn keeps_rank_and_type(&self, id: Id) -> bool {
        let (graph, slot) = (&self.graph, &self.graph.slots[id]);
        slot.input_ids().all(|input| graph.slots[input].rank < slot.rank)
            && slot.operator.as_ref().is_some_and(|operator| graph.infer(id, operator).is_ok_and(|ty| ty == slot.ty))
    }

    fn cycle(&self, cycle: &[Id]) -> Error {
        const SHOWN: usize = 8;
        let name = |id: &Id| format!("`{}`", self.graph.slots[*id].name);
        let mut names: Vec<String> = cycle.iter().take(SHOWN).map(name).collect();
        names.extend((cycle.len() > SHOWN).then(|| format!("{} more", cycle.len() - SHOWN)));
        Error::new(ErrorKind::Cycle, format!("this would make a cycle: {} -> {}", names.join(" -> "), names[0]))
    }

    fn commit(self, cone: &[Id]) {
        let graph = self.graph;
        for &id in cone {
            graph.slots[id].rank =
                graph.slots[id].input_ids().map(|input| graph.slots[input].rank + 1).max().unwrap_or(0);
        }
        for Former { id, definition, .. } in &self.redefined {
            let slot = &mut graph.slots[*id];
            if slot.operator.is_none() {
                continue;
            }
            slot.state = slot.state.max(if slot.operator == definition.operator { State::Stale } else { State::New });
            if slot.operator != definition.operator && slot.call.is_none() {
                slot.defined_at = self.caller;
            }
            graph.log.push(EventKind::Edited, graph.slots.node(*id), || Detail::None);
        }
        for Former { id, .. } in self.redefined {
            if graph.slots[id].operator.is_some() {
                graph.invalidate_users(id);
            }
        }
    }

    fn roll_back(self) {
        for (id, ty) in self.retyped.into_iter().rev() {
            self.graph.slots[id].ty = ty;
        }
        for Former { id, definition, seen } in self.redefined.into_iter().rev() {
            self.graph.link(id, definition, &seen);
        }
        self.graph.delete(&self.created);
    }
}
