//! The diagram of a traced call tree.

use std::collections::BTreeMap;

use overdub_ir::Result;

use super::diagram::{Diagram, MOST_NODES, State, Step, Vertex};
use super::{View, sealed};
use crate::CallKind;
use crate::contexts::{TracedCall, Tracer};

impl sealed::Sealed for Tracer {}

impl View for Tracer {
    fn to_html(&self) -> Result<String> {
        Ok(diagram(self.calls(), MOST_NODES).to_html())
    }
}

impl Tracer {
    /// The call tree in Graphviz's DOT. A call that is repeated with the same arguments has a double border.
    pub fn to_dot(&self) -> String {
        diagram(self.calls(), usize::MAX).to_dot()
    }
}

fn diagram(all: &[TracedCall], most_nodes: usize) -> Diagram {
    let calls = &all[..all.len().min(most_nodes)];
    let (mut nodes, mut steps) = (Vec::<Vertex>::new(), Vec::new());
    let (mut open, mut by_text) = (Vec::<usize>::new(), BTreeMap::<String, Vec<usize>>::new());
    let ending = |node: usize| match &calls[node].result {
        Some(result) => Step { kind: "returned".into(), node, value: Some(result.clone()) },
        None => Step { kind: "failed".into(), node, value: Some("it didn't return".into()) },
    };
    for (place, call) in calls.iter().enumerate() {
        steps.extend(open.drain(call.level.min(open.len())..).rev().map(ending));
        steps.push(Step { kind: "called".into(), node: place, value: None });
        open.last().into_iter().for_each(|&caller| nodes[caller].inputs.push(place));
        open.push(place);
        let text = written(call);
        // An argument that can't be shown may differ.
        if matches!(call.kind, CallKind::Function | CallKind::Method) && call.arguments.iter().all(|text| text != "_") {
            by_text.entry(text.clone()).or_default().push(place);
        }
        nodes.push(Vertex {
            name: text.clone(),
            namespace: String::new(),
            formula: text,
            detail: call.location.to_string(),
            state: if call.result.is_some() { State::Computed } else { State::Failed },
            value: call.result.clone(),
            inputs: Vec::new(),
        });
    }
    steps.extend(open.into_iter().rev().map(ending));
    let notice =
        (calls.len() < all.len()).then(|| format!("This shows the first {} of {} calls.", calls.len(), all.len()));
    let (title, notice) = (calls.first().map_or("calls", |call| call.name).into(), notice.unwrap_or_default());
    let repeats = by_text.into_values().filter(|places| places.len() > 1).collect();
    Diagram { title, notice, is_tree: true, nodes, steps, repeats }
}

/// The call, with an operator as its sign.
fn written(call: &TracedCall) -> String {
    const NAMES: &str = "add sub mul div rem bitand bitor bitxor shl shr eq ne lt le gt ge";
    const SIGNS: &str = "+ - * / % & | ^ << >> == != < <= > >=";
    let sign = NAMES.split(' ').zip(SIGNS.split(' ')).find(|(name, _)| *name == call.name);
    match (call.kind, sign, &call.arguments[..]) {
        (CallKind::Operator | CallKind::Comparison, Some((_, sign)), [a, b]) => format!("{a} {sign} {b}"),
        _ => format!("{}({})", call.name, call.arguments.join(", ")),
    }
}
