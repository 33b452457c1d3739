//! Nodes, edges and steps in time: what graphs and call trees have in common.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::page::{GRAPH, list, or_null};
use crate::contexts::json::Json;

/// A page shows at most this many nodes, and the latest steps up to that many.
pub const MOST_NODES: usize = 20_000;
pub const MOST_STEPS: usize = 200_000;

pub struct Diagram {
    pub title: String,
    /// What is left out.
    pub notice: String,
    /// In a tree, a node comes before its inputs, which are the calls inside it. In a graph it comes after them.
    pub is_tree: bool,
    pub nodes: Vec<Vertex>,
    pub steps: Vec<Step>,
    /// The groups of calls that are the same.
    pub repeats: Vec<Vec<usize>>,
}

pub struct Vertex {
    pub name: String,
    pub namespace: String,
    pub formula: String,
    /// A type, or a place in the source.
    pub detail: String,
    pub state: State,
    pub value: Option<String>,
    pub inputs: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Input,
    Pending,
    Computed,
    Invalidated,
    Failed,
}

pub struct Step {
    /// A key of `STEPS` in `graph.js`.
    pub kind: String,
    pub node: usize,
    pub value: Option<String>,
}

impl Diagram {
    pub fn to_html(&self) -> String {
        let text = |text: &Option<String>| or_null(text.as_deref().map(Json));
        let nodes = list(self.nodes.iter().map(|Vertex { name, formula, detail, state, value, inputs, .. }| {
            let state = format!("{state:?}").to_lowercase();
            let [name, formula, detail, state] = [name, formula, detail, &state].map(|text| Json(text));
            format!("[{name},{formula},{detail},{state},{},{}]", text(value), list(inputs))
        }));
        let steps =
            list(self.steps.iter().map(|step| format!("[{},{},{}]", Json(&step.kind), step.node, text(&step.value))));
        let (is_tree, repeats) = (self.is_tree, list(self.repeats.iter().map(list)));
        let fields = format_args!(r#""isTree":{is_tree},"nodes":{nodes},"steps":{steps},"repeats":{repeats}"#);
        GRAPH.page(&self.title, &self.notice, fields)
    }

    pub fn to_dot(&self) -> String {
        let mut dot = String::new();
        self.write_dot(&mut dot).expect("a string takes any text");
        dot
    }

    fn write_dot(&self, dot: &mut String) -> fmt::Result {
        let mut sharing = vec![0; self.nodes.len()];
        self.repeats.iter().flatten().for_each(|&place| sharing[place] = 2);
        let mut edges = Vec::new();
        let mut namespaces = BTreeMap::<&str, Vec<usize>>::new();
        for (place, node) in self.nodes.iter().enumerate() {
            namespaces.entry(&node.namespace).or_default().push(place);
            let mut inputs = node.inputs.clone();
            inputs.sort_unstable();
            inputs.dedup();
            inputs.iter().for_each(|&input| sharing[input] += 1);
            edges.extend(inputs.into_iter().map(|input| if self.is_tree { (place, input) } else { (input, place) }));
        }
        writeln!(dot, "digraph {} {{\n  rankdir=LR;\n  node [shape=box];", Quoted(&self.title))?;
        for (number, (namespace, places)) in namespaces.into_iter().enumerate() {
            let indent = if namespace.is_empty() { "  " } else { "    " };
            if !namespace.is_empty() {
                writeln!(dot, "  subgraph cluster_{number} {{\n    label={};", Quoted(namespace))?;
            }
            for place in places {
                let Vertex { name, formula, state, value, .. } = &self.nodes[place];
                let label = value.as_ref().map_or(name.clone(), |value| format!("{name}\n{value}"));
                write!(dot, "{indent}n{place} [label={}, tooltip={}", Quoted(&label), Quoted(formula))?;
                let look = match state {
                    State::Computed => "",
                    State::Input => ", style=rounded",
                    State::Pending => ", style=dashed",
                    State::Invalidated => ", style=dashed, color=darkorange",
                    State::Failed => ", color=red",
                };
                writeln!(dot, "{look}{}];", if sharing[place] > 1 { ", peripheries=2" } else { "" })?;
            }
            dot.write_str(if namespace.is_empty() { "" } else { "  }\n" })?;
        }
        edges.into_iter().try_for_each(|(from, to)| writeln!(dot, "  n{from} -> n{to};"))?;
        writeln!(dot, "}}")
    }
}

/// Shows as a string of DOT, in which Graphviz expands nothing.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for c in self.0.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                '\n' => f.write_str("\\n")?,
                '&' => f.write_str("&amp;")?,
                _ => f.write_char(if c.is_control() { char::REPLACEMENT_CHARACTER } else { c })?,
            }
        }
        f.write_char('"')
    }
}
