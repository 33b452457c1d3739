//! A finished lane graph: its nodes in an order that can run, and its effects.

use super::graph::{Graph, LaneOp, Node, NodeId, Stream};
use super::reduction::Reduction;

/// Above this cost, memory doesn't set the pace of a body.
const MEMORY_BOUND: usize = 64;

/// How a loop in the graph ends.
#[derive(Clone, Debug)]
pub enum Course {
    /// After as many passes as the argument word `trips` says. The word after that is scratch.
    Counted { trips: usize, cursors: Vec<Cursor> },
    /// When no lane goes on, or the block has used up its fuel.
    Masked,
}

/// An address that moves with a counted loop, and is back where it began once the loop ends.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    /// The argument word with the address.
    pub base: usize,
    /// The word with the bytes that one pass adds. The next has those that all passes add.
    pub step: usize,
}

/// What an iteration leaves behind: at most one store to each stream, one contribution to each reduction, and one
/// next value for each [`LaneOp::Ring`].
#[derive(Clone, Default)]
pub struct Effects {
    pub stores: Vec<(Stream, NodeId)>,
    pub contributions: Vec<(Reduction, NodeId)>,
    pub rings: Vec<[NodeId; 2]>,
}

impl Effects {
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        let (stored, contributed) = (self.stores.iter().map(|s| s.1), self.contributions.iter().map(|c| c.1));
        stored.chain(contributed).chain(self.rings.iter().flatten().copied())
    }
}

/// One iteration. An inner loop is its `Variable`s, `Enter`, its nodes, its `Next`s, `Repeat` and its `Final`s.
pub struct Body {
    pub lane_bits: u32,
    pub nodes: Vec<Node>,
    pub loops: Vec<Course>,
    pub effects: Effects,
    /// The length that all rings have, if there are any.
    pub ring_len: Option<u32>,
}

impl Graph {
    /// The body that has `effects`, without the nodes that neither they nor an exit need.
    pub fn finish(self, effects: Effects, loops: Vec<Course>, ring_len: Option<u32>) -> Body {
        let is_root = |node: &Node| matches!(node.op, LaneOp::Exit | LaneOp::Enter(_) | LaneOp::Repeat(_));
        let ids = || (0..).map(NodeId).zip(&self.nodes);
        let mut next_of = vec![None; self.nodes.len()];
        ids()
            .filter(|(_, node)| node.op == LaneOp::Next)
            .for_each(|(id, node)| next_of[node.args[0].index()] = Some(id));
        let mut needed: Vec<NodeId> = ids().filter(|(_, node)| is_root(node)).map(|(id, _)| id).collect();
        needed.extend(effects.nodes());
        let mut is_live = vec![false; self.nodes.len()];
        while let Some(id) = needed.pop() {
            if !std::mem::replace(&mut is_live[id.index()], true) {
                needed.extend(self.node(id).args.iter().copied().chain(next_of[id.index()]));
            }
        }
        let mut members = vec![Vec::new(); loops.len() + 1];
        (0..self.nodes.len()).filter(|&index| is_live[index]).for_each(|index| members[self.scopes[index]].push(index));
        let mut order = Vec::new();
        self.lay_out(&members, 0, &mut order);
        Body { lane_bits: self.lane_bits, nodes: self.nodes, loops, effects, ring_len }.reordered(&order)
    }

    /// A loop goes where it was closed, which is after all that was hoisted out of it.
    fn lay_out(&self, members: &[Vec<usize>], scope: usize, order: &mut Vec<usize>) {
        let mut members_here = members[scope].clone();
        members_here.sort_by_key(|&index| match self.nodes[index].op {
            LaneOp::Variable(_) => 0,
            LaneOp::Enter(_) => 1,
            LaneOp::Next => 3,
            _ => 2,
        });
        for index in members_here {
            if let LaneOp::Repeat(inner) = self.nodes[index].op {
                self.lay_out(members, inner + 1, order);
            }
            order.push(index);
        }
    }
}

impl Body {
    /// The nodes at the indices in `order`, which has each after its operands.
    pub fn reordered(&self, order: &[usize]) -> Body {
        let mut places = vec![NodeId(0); self.nodes.len()];
        order.iter().zip(0..).for_each(|(&index, place)| places[index] = NodeId(place));
        let place = |node: NodeId| places[node.index()];
        let moved = |Node { op, args }: &Node| Node { op: *op, args: args.iter().copied().map(place).collect() };
        let Effects { stores, contributions, rings } = &self.effects;
        Body {
            nodes: order.iter().map(|&index| moved(&self.nodes[index])).collect(),
            loops: self.loops.clone(),
            effects: Effects {
                stores: stores.iter().map(|&(stream, value)| (stream, place(value))).collect(),
                contributions: contributions.iter().map(|&(into, value)| (into, place(value))).collect(),
                rings: rings.iter().map(|ring| ring.map(place)).collect(),
            },
            ..*self
        }
    }

    /// The indices of the nodes, in runs that either are straight-line code or only open and close loops.
    pub fn stretches(&self) -> Vec<std::ops::Range<usize>> {
        let mut start = 0;
        let to_range = |run: &[Node]| {
            start += run.len();
            start - run.len()..start
        };
        self.nodes.chunk_by(|a, b| a.op.is_control() == b.op.is_control()).map(to_range).collect()
    }

    pub fn has(&self, test: impl Fn(LaneOp) -> bool) -> bool {
        self.nodes.iter().any(|node| test(node.op))
    }

    pub fn has_masked_loop(&self) -> bool {
        self.loops.iter().any(|course| matches!(course, Course::Masked))
    }

    /// Whether running an iteration again changes nothing.
    pub fn is_repeatable(&self) -> bool {
        self.effects.contributions.is_empty()
            && !self.has(|op| matches!(op, LaneOp::Load { is_written: true, .. } | LaneOp::Ring(_)))
    }

    pub fn is_memory_bound(&self) -> bool {
        self.cost() <= MEMORY_BOUND && self.loops.is_empty()
    }

    /// Whether its one store may gain by going past the caches.
    pub fn can_stream(&self) -> bool {
        let fills_lines = |stream: Stream| !stream.is_reversed && stream.bytes * 8 == self.lane_bits;
        self.is_memory_bound()
            && self.is_repeatable()
            && matches!(self.effects.stores[..], [(stream, _)] if fills_lines(stream))
    }

    /// Whether it loads or stores through the address in the argument word.
    pub fn goes_through(&self, word: usize) -> bool {
        let loads = |op| match op {
            LaneOp::Load { stream: Stream { base, .. }, .. } | LaneOp::Ring(base) => base == word,
            LaneOp::Gather { base, .. } | LaneOp::Repeated { base, .. } | LaneOp::Strided { base, .. } => base == word,
            _ => false,
        };
        self.has(loads) || self.effects.stores.iter().any(|(stream, _)| stream.base == word)
    }

    /// Roughly how many instructions an iteration takes, with one pass of each inner loop.
    pub fn cost(&self) -> usize {
        self.nodes.iter().filter(|node| !node.op.is_free()).count()
            + self.effects.stores.len()
            + self.effects.contributions.len()
    }

    /// The same, of the inner loops alone.
    pub fn cost_of_loops(&self) -> usize {
        let mut depth = 0;
        let is_in_loop = |node: &&Node| {
            match node.op {
                LaneOp::Enter(_) => depth += 1,
                LaneOp::Repeat(_) => depth -= 1,
                _ => {}
            }
            depth > 0 && !node.op.is_free()
        };
        self.nodes.iter().filter(is_in_loop).count()
    }
}
