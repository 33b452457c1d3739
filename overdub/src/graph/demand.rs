//! Setting inputs, invalidating, demanding and watching.

use std::any::type_name;
use std::panic::Location;

use overdub_ir::{Error, Result};
use smallvec::SmallVec;

use super::log::Detail;
use super::slots::{Id, Stamp, State};
use super::types::{at, during, mismatch};
use super::{EventKind, FromValue, Graph, Node, NodeRef, Value};

/// A callback on a node, for [`Graph::unwatch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Watcher {
    node: Node,
    number: u64,
}

pub(super) type Watch = (Watcher, Box<dyn FnMut(&Value) + Send>);

impl Graph {
    /// Gives an input a new value, and invalidates what is downstream unless it is the same. An array may change shape.
    ///
    /// # Errors
    /// The node is unknown, is no input, or has another type.
    #[track_caller]
    pub fn set(&mut self, node: impl NodeRef, value: impl Into<Value>) -> Result<()> {
        let id = self.located(node)?;
        self.set_input(id, value.into())
    }

    #[track_caller]
    fn set_input(&mut self, id: Id, value: Value) -> Result<()> {
        let (slot, ty) = (&self.slots[id], value.ty());
        if slot.operator.is_some() {
            let error = mismatch(format!("`{}` is computed, so it can't be set", slot.name));
            return Err(at(error.with_help("`pin` makes it an input"), Location::caller()));
        }
        if !slot.ty.agrees_with(&ty) {
            let error = mismatch(format!("`{}` holds {}, so it can't be set to {ty}", slot.name, slot.ty));
            return Err(at(error, Location::caller()));
        }
        if slot.ty != ty {
            self.reshape(id, ty);
        }
        self.assign(id, value);
        Ok(())
    }

    /// Gives an input a value of its type.
    pub(super) fn assign(&mut self, id: Id, value: Value) {
        let is_changed = self.store(id, value);
        self.slots[id].spare = None;
        if is_changed {
            self.record(EventKind::Set, id);
            self.invalidate_users(id);
            self.notify(id);
        }
    }

    /// Makes `value` the fresh value of a node. Returns whether it differs from the one before.
    #[inline]
    pub(super) fn store(&mut self, id: Id, value: Value) -> bool {
        let slot = &mut self.slots[id];
        slot.state = State::Fresh;
        let is_changed = slot.value.as_ref() != Some(&value);
        match value.literal() {
            Some(literal) => (slot.stamp, slot.value) = (Stamp::Scalar(literal.bits()), Some(value)),
            None if is_changed => {
                self.counter += 1;
                (slot.stamp, slot.spare) = (Stamp::Array(self.counter), slot.value.replace(value));
            }
            None => slot.spare = Some(value),
        }
        is_changed
    }

    /// Logs an event with the node's value.
    #[inline]
    pub(super) fn record(&mut self, kind: EventKind, id: Id) {
        self.log.push(kind, self.slots.node(id), || Detail::of(self.slots[id].fresh_value()));
    }

    pub(super) fn invalidate_users(&mut self, root: Id) {
        self.path.clear();
        self.path.push((root, 0));
        while let Some((id, _)) = self.path.pop() {
            for place in 0..self.slots[id].users.len() {
                let user = self.slots[id].users[place].id;
                if self.slots[user].state == State::Fresh {
                    self.slots[user].state = State::Stale;
                    self.log.push(EventKind::Invalidated, self.slots.node(user), || Detail::None);
                    self.path.push((user, 0));
                }
            }
        }
    }

    /// The value of a node, after running what it needs. That is only its ancestors whose inputs have changed.
    ///
    /// # Errors
    /// The node is unknown, or its value is no `T`. Or an operator fails or panics: what was computed before it is
    /// kept, and the next demand tries it again.
    #[track_caller]
    pub fn demand<'g, T: FromValue<'g>>(&'g mut self, node: impl NodeRef) -> Result<T> {
        let id = self.located(node)?;
        self.freshen(id)?;
        let (slot, caller) = (&self.slots[id], Location::caller());
        slot.fresh_value().get().ok_or_else(|| {
            at(
                mismatch(format!("`{}` holds {}, not `{}`", slot.name, slot.fresh_value().ty(), type_name::<T>())),
                caller,
            )
        })
    }

    pub(super) fn freshen(&mut self, root: Id) -> Result<()> {
        self.path.clear();
        if self.slots[root].state != State::Fresh {
            self.path.push((root, 0));
        }
        while let Some((id, next)) = self.path.last_mut() {
            let (id, rest) = (*id, &self.slots[*id].inputs[*next as usize..]);
            match rest.iter().position(|input| self.slots[input.id].state != State::Fresh) {
                Some(place) => {
                    *next += place as u32 + 1;
                    self.path.push((rest[place].id, 0));
                }
                None => {
                    self.path.pop();
                    self.settle(id)?;
                }
            }
        }
        Ok(())
    }

    /// Makes a node fresh whose inputs are.
    #[inline]
    fn settle(&mut self, id: Id) -> Result<()> {
        let slot = &self.slots[id];
        if slot.state == State::Stale && slot.inputs.iter().all(|input| input.seen == self.slots[input.id].stamp) {
            self.slots[id].state = State::Fresh;
            self.log.push(EventKind::Kept, self.slots.node(id), || Detail::None);
            return Ok(());
        }
        let mut spare = self.slots[id].spare.take();
        let operator = self.slots[id].operator.as_ref().expect("an input is always fresh");
        let outcome = operator.run(&self.arguments(id), &mut spare);
        let value = outcome.map_err(|error| self.failure(id, &error))?;
        self.see_inputs(id);
        let is_changed = self.store(id, value);
        self.record(if is_changed { EventKind::Computed } else { EventKind::Unchanged }, id);
        if is_changed {
            self.notify(id);
        }
        Ok(())
    }

    /// The values of a node's inputs, which are fresh, and then its attributes.
    #[inline]
    pub(super) fn arguments(&self, id: Id) -> SmallVec<[&Value; 6]> {
        let (slot, mut arguments) = (&self.slots[id], SmallVec::new());
        slot.inputs.iter().for_each(|input| arguments.push(self.slots[input.id].fresh_value()));
        slot.operator.iter().flat_map(|operator| operator.attributes()).for_each(|value| arguments.push(value));
        arguments
    }

    #[inline]
    pub(super) fn see_inputs(&mut self, id: Id) {
        for place in 0..self.slots[id].inputs.len() {
            self.slots[id].inputs[place].seen = self.slots[self.slots[id].inputs[place].id].stamp;
        }
    }

    #[cold]
    fn failure(&mut self, id: Id, error: &Error) -> Error {
        self.log.push(EventKind::Failed, self.slots.node(id), || Detail::Text(error.message().into()));
        at(during(format_args!("`{}` failed", self.slots[id].name), error), self.slots[id].defined_at)
    }

    /// Calls `callback` whenever the node gets another value: when an input is set, or a demand reaches a computed node.
    #[track_caller]
    pub fn watch(&mut self, node: impl NodeRef, callback: impl FnMut(&Value) + Send + 'static) -> Result<Watcher> {
        let id = self.located(node)?;
        let watcher = Watcher { node: self.slots.node(id), number: self.next_number() };
        self.slots[id].is_watched = true;
        self.watchers.entry(id).or_default().push((watcher, Box::new(callback)));
        Ok(watcher)
    }

    /// Drops a callback. Returns whether it was there.
    pub fn unwatch(&mut self, watcher: Watcher) -> bool {
        let id = watcher.node.id;
        let Some(watches) = self.watchers.get_mut(&id) else { return false };
        let was_there = watches.extract_if(.., |watch| watch.0 == watcher).count() > 0;
        if watches.is_empty() {
            self.watchers.remove(&id);
            self.slots[id].is_watched = false;
        }
        was_there
    }

    /// Demands every watched node, so that the watchers of those that have changed fire.
    ///
    /// # Errors
    /// The first failure, once all have been tried.
    pub fn refresh(&mut self) -> Result<()> {
        let watched: Vec<Id> = self.watchers.keys().copied().collect();
        let outcomes: Vec<Result<()>> = watched.into_iter().map(|id| self.freshen(id)).collect();
        outcomes.into_iter().collect()
    }

    #[inline]
    fn notify(&mut self, id: Id) {
        let slot = &self.slots[id];
        if slot.is_watched {
            self.watchers.get_mut(&id).into_iter().flatten().for_each(|(_, callback)| callback(slot.fresh_value()));
        }
    }
}
