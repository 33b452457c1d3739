//! The execution log.

use std::collections::VecDeque;
use std::fmt;

use overdub_ir::Literal;

use super::{Graph, Node, Value};

/// What happened to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// An input got a new value.
    Set,
    /// Its operator, attributes or inputs were changed.
    Edited,
    /// Something upstream changed, so its value may be out of date.
    Invalidated,
    /// Its operator ran, and gave a new value.
    Computed,
    /// Its operator ran, and gave the value that it had.
    Unchanged,
    /// Its inputs turned out to be as before, so its operator didn't run.
    Kept,
    /// Its operator ran, and failed.
    Failed,
    /// It was removed.
    Removed,
}

impl EventKind {
    /// Whether an operator ran.
    pub fn is_run(self) -> bool {
        matches!(self, EventKind::Computed | EventKind::Unchanged | EventKind::Failed)
    }
}

/// One word, in lower case.
impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Scalars are kept as they are, so that logging one allocates nothing.
pub(super) enum Detail {
    None,
    Scalar(Literal),
    Text(Box<str>),
}

impl Detail {
    #[inline]
    pub fn of(value: &Value) -> Detail {
        value.literal().map_or_else(|| Detail::Text(value.to_string().into()), Detail::Scalar)
    }
}

struct Entry {
    kind: EventKind,
    node: Node,
    detail: Detail,
}

pub(super) struct Log {
    entries: VecDeque<Entry>,
    limit: usize,
    is_cut: bool,
}

impl Default for Log {
    fn default() -> Log {
        Log { entries: VecDeque::new(), limit: 1 << 16, is_cut: false }
    }
}

impl Log {
    #[inline]
    pub fn push(&mut self, kind: EventKind, node: Node, detail: impl FnOnce() -> Detail) {
        if self.entries.len() >= self.limit {
            self.is_cut = true;
            if self.entries.pop_front().is_none() {
                return;
            }
        }
        self.entries.push_back(Entry { kind, node, detail: detail() });
    }
}

/// An entry of a graph's [log](Graph::log). `Display` shows it as `computed area = 12.0`.
#[derive(Clone, Copy)]
pub struct Event<'g> {
    graph: &'g Graph,
    entry: &'g Entry,
}

impl<'g> Event<'g> {
    /// What happened.
    pub fn kind(&self) -> EventKind {
        self.entry.kind
    }

    /// The node that it happened to.
    pub fn node(&self) -> Node {
        self.entry.node
    }

    /// The node's path. In the earlier events of a node that has been removed, it is `(removed)`.
    pub fn name(&self) -> &'g str {
        match (self.graph.slots.find(self.entry.node), self.entry.kind, &self.entry.detail) {
            (Some(id), ..) => &self.graph.slots[id].name,
            (None, EventKind::Removed, Detail::Text(name)) => name,
            _ => "(removed)",
        }
    }

    /// The value that the node got, as [`Value`] shows it, or the message of its failure.
    pub fn detail(&self) -> Option<String> {
        match &self.entry.detail {
            Detail::Scalar(literal) => Some(Value::from_literal(*literal).to_string()),
            Detail::Text(text) if self.entry.kind != EventKind::Removed => Some(text.to_string()),
            _ => None,
        }
    }
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())?;
        let joint = if self.kind() == EventKind::Failed { ":" } else { " =" };
        self.detail().iter().try_for_each(|detail| write!(f, "{joint} {detail}"))
    }
}

impl fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Graph {
    /// What has happened, oldest first.
    pub fn log(&self) -> impl DoubleEndedIterator<Item = Event<'_>> + ExactSizeIterator {
        self.log.entries.iter().map(|entry| Event { graph: self, entry })
    }

    /// Empties the log.
    pub fn clear_log(&mut self) {
        self.log.entries.clear();
        self.log.is_cut = false;
    }

    /// Sets how many of the latest events the log keeps. That starts as 65,536, and zero turns the log off.
    pub fn limit_log(&mut self, events: usize) {
        let excess = self.log.entries.len().saturating_sub(events);
        self.log.entries.drain(..excess);
        (self.log.limit, self.log.is_cut) = (events, self.log.is_cut || excess > 0);
    }

    /// Whether the log has lost events to its limit, since it was last cleared.
    pub fn is_log_cut(&self) -> bool {
        self.log.is_cut
    }
}
