//! The diagram of a live graph.

use std::collections::{HashMap, HashSet};

use overdub_ir::Result;

use super::diagram::{Diagram, MOST_NODES, MOST_STEPS, State, Step, Vertex};
use super::{View, sealed};
use crate::graph::{EventKind, Graph, Node};

impl sealed::Sealed for Graph {}

impl View for Graph {
    fn to_html(&self) -> Result<String> {
        Ok(diagram(self, MOST_NODES)?.to_html())
    }
}

impl Graph {
    /// The graph in Graphviz's DOT, with a cluster for each namespace. A node that isn't fresh is dashed, and a shared
    /// one has a double border.
    pub fn to_dot(&self) -> String {
        diagram(self, usize::MAX).expect("the nodes are the graph's own").to_dot()
    }
}

/// Of a graph that is too large, it shows the nodes that the log names last.
fn diagram(graph: &Graph, most_nodes: usize) -> Result<Diagram> {
    let mut shown = HashSet::new();
    let logged = graph.log().rev().map(|event| event.node()).filter(|&node| graph.contains(node));
    let mut nodes: Vec<Node> =
        logged.chain(graph.nodes()).filter(|&node| shown.insert(node)).take(most_nodes).collect();
    nodes.sort_unstable();
    let order = inputs_first(graph, &nodes, shown)?;
    let places: HashMap<Node, usize> = order.iter().copied().zip(0..).collect();

    let events = graph.log().filter(|event| places.contains_key(&event.node())).collect::<Vec<_>>();
    let events = &events[events.len().saturating_sub(MOST_STEPS)..];
    let last_kinds: HashMap<Node, EventKind> = events.iter().map(|event| (event.node(), event.kind())).collect();
    let steps = events.iter().map(|event| Step {
        kind: event.kind().to_string(),
        node: places[&event.node()],
        value: event.detail(),
    });
    let vertices = order.iter().map(|node| {
        let info = graph.inspect(node)?;
        let state = match info.last_value() {
            _ if info.is_input() => State::Input,
            _ if info.is_fresh() => State::Computed,
            _ if last_kinds.get(node) == Some(&EventKind::Failed) => State::Failed,
            Some(_) => State::Invalidated,
            None => State::Pending,
        };
        Ok(Vertex {
            name: info.name().into(),
            namespace: info.name().rsplit_once('/').map_or("", |(namespace, _)| namespace).into(),
            formula: info.formula(),
            detail: info.type_name(),
            state,
            value: info.last_value().map(ToString::to_string),
            inputs: info.inputs().iter().filter_map(|input| places.get(input).copied()).collect(),
        })
    });
    let mut notices = Vec::new();
    if order.len() < graph.len() {
        notices.push(format!("This shows {} of the graph's {} nodes.", order.len(), graph.len()));
    }
    if graph.is_log_cut() || events.len() == MOST_STEPS {
        notices.push("The log's earliest steps are left out.".into());
    }
    let (title, notice, nodes) = (graph.title().into(), notices.join(" "), vertices.collect::<Result<_>>()?);
    Ok(Diagram { title, notice, is_tree: false, nodes, steps: steps.collect(), repeats: Vec::new() })
}

/// `nodes`, each after those of them that it reads. `unvisited` holds the same nodes.
fn inputs_first(graph: &Graph, nodes: &[Node], mut unvisited: HashSet<Node>) -> Result<Vec<Node>> {
    let mut order = Vec::new();
    let mut stack: Vec<(Node, bool)> = nodes.iter().rev().map(|&node| (node, false)).collect();
    while let Some((node, is_expanded)) = stack.pop() {
        if is_expanded {
            order.push(node);
        } else if unvisited.remove(&node) {
            stack.push((node, true));
            stack.extend(graph.inspect(node)?.inputs().into_iter().rev().map(|input| (input, false)));
        }
    }
    Ok(order)
}
