//! Live computation graphs: named nodes that keep their values, and can be edited between demands. `docs/graphs.md` is
//! the guide.
//!
//! ```
//! use overdub::graph::{Graph, Operator};
//!
//! let mut graph = Graph::new();
//! graph.input("width", 3.0)?;
//! graph.input("height", 4.0)?;
//! graph.add("area", &Operator::new("times", |a: f64, b: f64| a * b), ["width", "height"])?;
//! assert_eq!(graph.demand::<f64>("area")?, 12.0);
//! graph.set("width", 5.0)?;
//! assert_eq!(graph.demand::<f64>("area")?, 20.0);
//! # Ok::<(), overdub::Error>(())
//! ```

mod array;
mod closure;
mod demand;
mod edit;
mod formula;
mod function;
mod gradient;
mod inspect;
mod log;
mod lower;
mod names;
mod operator;
mod processor;
mod recorder;
mod rule;
mod slots;
mod staged;
mod surgery;
mod term;
mod types;
mod value;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use overdub_ir::Result;

pub use self::array::ArrayClosure;
pub use self::closure::{Closure, OperatorSignature};
pub use self::demand::Watcher;
use self::edit::Definition;
pub use self::inspect::NodeInfo;
pub use self::log::{Event, EventKind};
pub use self::names::{Node, NodeRef};
pub use self::operator::Operator;
pub use self::recorder::Recorder;
pub use self::rule::{Arguments, Rule};
use self::slots::{Id, Slots};
pub use self::term::{Scope, Term, TermLike, Terms};
pub use self::value::{Content, Element, FromValue, Value};
use crate::viewer::{self, View};

/// A persistent graph of named values and the operators between them.
///
/// Building and editing compute nothing. [`demand`](Self::demand) runs the operators whose inputs differ from those of
/// their last run. An edit that returns an error has changed nothing.
pub struct Graph {
    title: String,
    slots: Slots,
    names: HashMap<Arc<str>, Id>,
    /// Where new names go: nothing, or a path that ends in `/`.
    namespace: String,
    /// The nodes that have no name of the user's, by what they compute.
    applied: HashMap<Definition, Id>,
    rules: rule::Rules,
    watchers: BTreeMap<Id, Vec<demand::Watch>>,
    log: log::Log,
    /// The source of array stamps, and of the numbers of watchers and unnamed nodes.
    counter: u64,
    /// The stack of a walk, kept for its memory.
    path: Vec<(Id, u32)>,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Graph {
        Graph::titled("graph")
    }

    /// An empty graph, with the title that the viewer shows.
    pub fn titled(title: impl Into<String>) -> Graph {
        let (slots, names, namespace, applied, rules, watchers, log, counter, path) = Default::default();
        Graph { title: title.into(), slots, names, namespace, applied, rules, watchers, log, counter, path }
    }

    /// Adds a node that holds `value` until it is [`set`](Self::set).
    ///
    /// # Errors
    /// The name is empty or taken.
    #[track_caller]
    pub fn input(&mut self, name: &str, value: impl Into<Value>) -> Result<Node> {
        let value = value.into();
        let id = self.edit(|edit| edit.create_named(name, value.ty()))?;
        self.assign(id, value);
        Ok(self.slots.node(id))
    }

    /// Adds a node that is `operator` of `inputs`.
    ///
    /// # Errors
    /// The name is empty or taken, an input is unknown, or the operator doesn't take such inputs.
    #[track_caller]
    pub fn add(&mut self, name: &str, operator: &Operator, inputs: impl IntoIterator<Item: NodeRef>) -> Result<Node> {
        self.edit(|edit| edit.add(name, operator, inputs)).map(|id| self.slots.node(id))
    }

    /// [`add`](Self::add) with no name. Applying one operator again, with equal attributes and the same inputs, gives
    /// the same node.
    #[track_caller]
    pub fn apply(&mut self, operator: &Operator, inputs: impl IntoIterator<Item: NodeRef>) -> Result<Node> {
        self.edit(|edit| edit.apply(Definition::new(operator, edit.graph.find_all(inputs)?)))
            .map(|id| self.slots.node(id))
    }

    /// How many nodes it has.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub(crate) fn title(&self) -> &str {
        &self.title
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}

impl Default for Graph {
    fn default() -> Graph {
        Graph::new()
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !self.is_empty() {
            viewer::write_if_asked(&self.title, || self.to_html());
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("title", &self.title).field("len", &self.len()).finish_non_exhaustive()
    }
}
