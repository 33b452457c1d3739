//! What each node of a graph would cost if it were inlined.

use std::collections::BTreeSet;

use crate::graph::{ArrayOp, Graph, Index, NodeId};

/// A loop over more arrays than this is slow to compile, and too much for a prefetcher.
const MOST_INPUTS: usize = 64;

/// For each node, the instructions for one element if nothing below it is stored that need not be.
pub fn costs(graph: &Graph) -> Vec<f64> {
    let mut costs: Vec<f64> = Vec::new();
    for node in &graph.nodes {
        costs.push(match &node.op {
            ArrayOp::Const(_) | ArrayOp::Argument(_) => 0.0,
            ArrayOp::Map(function, args, _) => {
                let distinct = args.iter().enumerate().filter(|(place, arg)| !args[..*place].contains(arg));
                function.cost() + distinct.map(|(_, arg)| costs[arg.0]).sum::<f64>()
            }
            ArrayOp::Read(source, indices) if Index::all_affine(indices).is_some() => {
                costs[source.0] * (graph[*source].size() / node.size()).min(1.0)
            }
            ArrayOp::Read(_, indices) => {
                4.0 + indices.iter().filter_map(Index::computed).map(|index| costs[index.0]).sum::<f64>()
            }
            ArrayOp::Reduce(_, source) => (costs[source.0] + 1.0) * graph[*source].size() / node.size(),
            _ => 1.0,
        });
    }
    costs
}

/// The element-wise nodes that are stored, so that no loop reads too many arrays.
pub fn cuts(graph: &Graph) -> BTreeSet<usize> {
    let (mut cuts, mut inputs) = (BTreeSet::new(), Vec::<Vec<usize>>::new());
    for (id, node) in graph.nodes.iter().enumerate() {
        let mut own: Vec<usize> = match &node.op {
            ArrayOp::Const(_) | ArrayOp::Argument(_) | ArrayOp::Position(_) => Vec::new(),
            ArrayOp::Map(_, args, _) => args.iter().flat_map(|&NodeId(arg)| &inputs[arg]).copied().collect(),
            ArrayOp::Read(source, _) => inputs[source.0].clone(),
            _ => vec![id],
        };
        own.sort_unstable();
        own.dedup();
        if own.len() > MOST_INPUTS {
            cuts.insert(id);
            own = vec![id];
        }
        inputs.push(own);
    }
    cuts
}
