//! Orders a lane graph so that independent work fills the waits of long dependency chains.
//!
//! The CPU reorders too, but with several vectors interleaved its window spans only a few dozen nodes.

use std::collections::BTreeSet;
use std::ops::Range;

use super::body::Body;
use super::graph::{FloatOp, IntOp, LaneOp, Node, NodeId};

/// How many of the earliest available nodes compete for each place, which keeps scheduling linear.
const CANDIDATES: usize = 32;
/// Work is brought forward only while fewer values than this are alive. More would hide more latency, and spill more.
const LIVE_VALUES: usize = 8;
/// Time is counted in instructions, of which about this many start in a cycle.
const WIDTH: usize = 3;

/// The cycles until the result of `op` can be used.
fn latency(op: LaneOp) -> usize {
    match op {
        _ if needs_no_register(op) => 0,
        LaneOp::Sqrt(_) | LaneOp::Gather { .. } | LaneOp::Strided { .. } => 24,
        LaneOp::Float(FloatOp::Div, _) => 18,
        LaneOp::Load { .. } | LaneOp::Repeated { .. } | LaneOp::Widen | LaneOp::Narrow | LaneOp::BlockStart => 8,
        LaneOp::MulAdd { .. } | LaneOp::CompareFloat(_) | LaneOp::CompareInt { .. } | LaneOp::Int(IntOp::Mul) => 4,
        LaneOp::Float(..) | LaneOp::Round(..) => 3,
        _ => 2,
    }
}

/// Whether instructions read it straight from memory.
fn needs_no_register(op: LaneOp) -> bool {
    matches!(
        op,
        LaneOp::Splat(_)
            | LaneOp::Word(_)
            | LaneOp::LanePlace
            | LaneOp::Ring(_)
            | LaneOp::Load { is_written: false, .. }
            | LaneOp::Exit
    )
}

impl Body {
    /// The same graph, ordered for `vectors` interleaved copies. No node leaves or enters a loop.
    pub fn scheduled(&self, vectors: usize) -> Body {
        let mut uses = vec![0; self.nodes.len()];
        let operands = self.nodes.iter().flat_map(|node| node.args.iter().copied());
        operands.chain(self.effects.nodes()).for_each(|used| uses[used.index()] += 1);
        let mut order = Vec::new();
        for stretch in self.stretches() {
            if self.nodes[stretch.start].op.is_control() {
                order.extend(stretch);
                continue;
            }
            let (start, nodes) = (stretch.start, self.on_their_own(stretch.clone()));
            order.extend(schedule(&nodes, uses[stretch].to_vec(), vectors).into_iter().map(|index| start + index));
        }
        self.reordered(&order)
    }

    /// The nodes in `stretch`, numbered from zero and without the operands from before it.
    fn on_their_own(&self, stretch: Range<usize>) -> Vec<Node> {
        let start = stretch.start as u32;
        let renumbered = |Node { op, args }: &Node| Node {
            op: *op,
            args: args.iter().filter_map(|arg| arg.0.checked_sub(start).map(NodeId)).collect(),
        };
        self.nodes[stretch].iter().map(renumbered).collect()
    }
}

/// An order for straight-line `nodes`, each of which has as many uses as `uses_left` says.
fn schedule(nodes: &[Node], mut uses_left: Vec<usize>, vectors: usize) -> Vec<usize> {
    let count = nodes.len();
    let mut users = vec![Vec::new(); count];
    // The cycles from a node's start to the end of the longest chain that it feeds.
    let mut height = vec![0; count];
    for (index, node) in nodes.iter().enumerate().rev() {
        height[index] += latency(node.op);
        for arg in &node.args {
            users[arg.index()].push(index);
            height[arg.index()] = height[arg.index()].max(height[index]);
        }
    }
    let mut waiting_for: Vec<usize> = nodes.iter().map(|node| node.args.len()).collect();
    let (mut order, available): (Vec<usize>, Vec<usize>) =
        (0..count).filter(|&index| waiting_for[index] == 0).partition(|&index| needs_no_register(nodes[index].op));
    let mut available = BTreeSet::from_iter(available);
    for &user in order.iter().flat_map(|&index| &users[index]) {
        waiting_for[user] -= 1;
        available.extend((waiting_for[user] == 0).then_some(user));
    }
    let (mut ready_at, mut now, mut live) = (vec![0; count], 0, 0_usize);
    while order.len() < count {
        let holds_register = |index: usize| !needs_no_register(nodes[index].op);
        let freed = |index: usize| {
            let args = &nodes[index].args;
            let is_last_use =
                |arg: &NodeId| uses_left[arg.index()] == args.iter().filter(|other| *other == arg).count();
            args.iter().filter(|arg| holds_register(arg.index()) && is_last_use(arg)).collect::<BTreeSet<_>>().len()
        };
        // Source order keeps few values alive, so the earliest node is always allowed.
        let fits = |&(place, index): &(usize, usize)| place == 0 || live < LIVE_VALUES || freed(index) > 0;
        let candidates = available.iter().copied().take(CANDIDATES).enumerate().filter(fits).map(|(_, index)| index);
        let next = candidates
            .min_by_key(|&index| (ready_at[index].max(now), usize::MAX - height[index]))
            .expect("the graph has no cycle");
        available.remove(&next);
        live = live + usize::from(holds_register(next)) - freed(next);
        let start = ready_at[next].max(now);
        now = start + vectors;
        nodes[next].args.iter().for_each(|arg| uses_left[arg.index()] -= 1);
        for &user in &users[next] {
            ready_at[user] = ready_at[user].max(start + WIDTH * latency(nodes[next].op));
            waiting_for[user] -= 1;
            available.extend((waiting_for[user] == 0).then_some(user));
        }
        order.push(next);
    }
    order
}
