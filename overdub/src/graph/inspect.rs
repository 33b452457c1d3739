//! Looking at a node without computing anything.

use std::fmt;

use overdub_ir::Result;

use super::slots::{Slot, State};
use super::{Graph, Node, NodeRef, Value};

/// A node as it is now. `Display` shows it as `area = times(width, height)`.
#[derive(Clone, Copy)]
pub struct NodeInfo<'g> {
    graph: &'g Graph,
    slot: &'g Slot,
}

impl Graph {
    /// Looks at a node. It computes nothing.
    #[track_caller]
    pub fn inspect(&self, node: impl NodeRef) -> Result<NodeInfo<'_>> {
        self.located(node).map(|id| NodeInfo { graph: self, slot: &self.slots[id] })
    }
}

impl<'g> NodeInfo<'g> {
    /// Its whole path.
    pub fn name(&self) -> &'g str {
        &self.slot.name
    }

    /// What it computes, in terms of its inputs' names. For an input, that is `input`.
    pub fn formula(&self) -> String {
        let names = self.slot.input_ids().map(|input| &*self.graph.slots[input].name);
        self.slot.operator.as_ref().map_or("input".into(), |operator| operator.formula(names))
    }

    /// Its type, with the shape if that is known: `f64`, `f32[2, 3]` or `f32[..]`.
    pub fn type_name(&self) -> String {
        self.slot.ty.to_string()
    }

    /// Whether it is set, and not computed.
    pub fn is_input(&self) -> bool {
        self.slot.operator.is_none()
    }

    /// Whether its value is up to date, so that a demand would do nothing.
    pub fn is_fresh(&self) -> bool {
        self.slot.state == State::Fresh
    }

    /// The value that it had last, which is out of date unless it [is fresh](Self::is_fresh).
    pub fn last_value(&self) -> Option<&'g Value> {
        self.slot.value.as_ref()
    }

    /// The nodes that it reads, in order.
    pub fn inputs(&self) -> Vec<Node> {
        self.slot.input_ids().map(|input| self.graph.slots.node(input)).collect()
    }

    /// The nodes that read it, each once.
    pub fn users(&self) -> Vec<Node> {
        let mut users: Vec<_> = self.slot.users.iter().map(|user| user.id).collect();
        users.sort_unstable();
        users.dedup();
        users.into_iter().map(|user| self.graph.slots.node(user)).collect()
    }
}

impl fmt::Display for NodeInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name(), self.formula())
    }
}

impl fmt::Debug for NodeInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
