//! Orders a lane graph so that independent work fills the waits of long dependency chains.
//!
//! The CPU reorders too, but with several vectors interleaved its window spans only a few dozen nodes.

use std::collections::BTreeSet;

use super::graph::{Body, FloatOp, IntOp, LaneOp, NodeId};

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
        LaneOp::Sqrt(_) | LaneOp::Gather { .. } => 24,
        LaneOp::Float(FloatOp::Div, _) => 18,
        LaneOp::Load { .. } | LaneOp::Widen | LaneOp::Narrow | LaneOp::BlockStart => 8,
        LaneOp::MulAdd { .. } | LaneOp::CompareFloat(_) | LaneOp::CompareInt { .. } | LaneOp::Int(IntOp::Mul) => 4,
        LaneOp::Float(..) | LaneOp::Round(..) => 3,
        _ => 2,
    }
}

/// Whether instructions read it straight from memory.
fn needs_no_register(op: LaneOp) -> bool {
    matches!(
        op,
        LaneOp::Splat(_) | LaneOp::Word(_) | LaneOp::LanePlace | LaneOp::Load { is_written: false, .. } | LaneOp::Exit
    )
}

impl Body {
    /// The same graph, ordered for `vectors` interleaved copies.
    pub fn scheduled(&self, vectors: usize) -> Body {
        let count = self.nodes.len();
        let mut users = vec![Vec::new(); count];
        // The cycles from a node's start to the end of the longest chain that it feeds.
        let mut height = vec![0; count];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            height[index] += latency(node.op);
            for arg in &node.args {
                users[arg.index()].push(index);
                height[arg.index()] = height[arg.index()].max(height[index]);
            }
        }
        let mut uses_left: Vec<usize> = users.iter().map(Vec::len).collect();
        self.stores.iter().for_each(|(_, value)| uses_left[value.index()] += 1);
        self.contributions.iter().for_each(|(_, value)| uses_left[value.index()] += 1);
        let mut waiting_for: Vec<usize> = self.nodes.iter().map(|node| node.args.len()).collect();
        let (mut order, available): (Vec<usize>, Vec<usize>) = (0..count)
            .filter(|&index| waiting_for[index] == 0)
            .partition(|&index| needs_no_register(self.nodes[index].op));
        let mut available = BTreeSet::from_iter(available);
        for &user in order.iter().flat_map(|&index| &users[index]) {
            waiting_for[user] -= 1;
            available.extend((waiting_for[user] == 0).then_some(user));
        }
        let (mut ready_at, mut now, mut live) = (vec![0; count], 0, 0_usize);
        while order.len() < count {
            let holds_register = |index: usize| !needs_no_register(self.nodes[index].op);
            let freed = |index: usize| {
                let args = &self.nodes[index].args;
                let is_last_use =
                    |arg: &NodeId| uses_left[arg.index()] == args.iter().filter(|other| *other == arg).count();
                args.iter().filter(|arg| holds_register(arg.index()) && is_last_use(arg)).collect::<BTreeSet<_>>().len()
            };
            // Source order keeps few values alive, so the earliest node is always allowed.
            let fits = |&(place, index): &(usize, usize)| place == 0 || live < LIVE_VALUES || freed(index) > 0;
            let candidates =
                available.iter().copied().take(CANDIDATES).enumerate().filter(fits).map(|(_, index)| index);
            let next = candidates
                .min_by_key(|&index| (ready_at[index].max(now), usize::MAX - height[index]))
                .expect("the graph has no cycle");
            available.remove(&next);
            live = live + usize::from(holds_register(next)) - freed(next);
            let start = ready_at[next].max(now);
            now = start + vectors;
            self.nodes[next].args.iter().for_each(|arg| uses_left[arg.index()] -= 1);
            for &user in &users[next] {
                ready_at[user] = ready_at[user].max(start + WIDTH * latency(self.nodes[next].op));
                waiting_for[user] -= 1;
                available.extend((waiting_for[user] == 0).then_some(user));
            }
            order.push(next);
        }
        self.reordered(&order)
    }
}
