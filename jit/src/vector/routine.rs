//! A lane graph laid out as one block of a kernel, which is what the three emitters take.

use super::graph::{Body, LaneOp, Logic, Node, NodeId, Relation, Stream};
use super::launch::{WINDOW_END, WINDOW_START};
use super::reduction::Reduction;

/// A node of one of the block's vectors.
pub struct Step {
    pub node: Node,
    /// The place in the block of this vector's first lane.
    pub first_lane: u32,
}

pub struct Store {
    pub stream: Stream,
    pub first_lane: u32,
    pub value: NodeId,
}

/// The next value of an accumulator, for either way in which a block can end.
pub struct Update {
    /// The step that reads the accumulator.
    pub accumulator: NodeId,
    pub word: usize,
    pub commit: NodeId,
    pub salvage: NodeId,
}

/// `fn(words, start, end) -> first unfinished index`, for a positive multiple of `block` iterations.
///
/// For each block, the kernel runs `steps[..hot_steps]`. If no lane exits, it makes the `commit` stores and goes on.
/// Otherwise it runs the other steps, makes the `salvage` stores, and returns the index of the first lane that exited.
/// Either way it updates the accumulators, which are in their words when it returns.
pub struct Routine {
    pub lane_bits: u32,
    /// The iterations in a block, at most 64.
    pub block: u32,
    pub steps: Vec<Step>,
    pub hot_steps: usize,
    pub commit: Vec<Store>,
    pub salvage: Vec<Store>,
    pub updates: Vec<Update>,
}

impl Routine {
    /// `vectors` copies of `body`, interleaved so that their latencies overlap.
    pub fn wide(body: &Body, lanes: u32, vectors: u32) -> Routine {
        Routine::new(body, lanes, vectors, false)
    }

    /// One vector, of which only the lanes in the window that the launcher sets have any effect.
    pub fn edge(body: &Body, lanes: u32) -> Routine {
        Routine::new(body, lanes, 1, true)
    }

    pub fn can_exit(&self) -> bool {
        self.steps.iter().any(|step| step.node.op == LaneOp::Exit)
    }

    fn new(body: &Body, lanes: u32, vectors: u32, is_windowed: bool) -> Routine {
        let mut routine = Routine {
            lane_bits: body.lane_bits,
            block: lanes * vectors,
            steps: Vec::new(),
            hot_steps: 0,
            commit: Vec::new(),
            salvage: Vec::new(),
            updates: Vec::new(),
        };
        let window = is_windowed.then(|| routine.window());
        // For each node, its copy in each vector, or its one copy if all vectors would compute the same.
        let mut copies: Vec<Vec<NodeId>> = Vec::new();
        let copy_of = |copies: &[NodeId], vector: u32| copies[vector as usize % copies.len()];
        for node in &body.nodes {
            let is_per_vector = matches!(node.op, LaneOp::LanePlace | LaneOp::Load { .. } | LaneOp::Exit)
                || node.args.iter().any(|arg| copies[arg.index()].len() > 1);
            let copy = |vector| {
                let mut args: Vec<NodeId> = node.args.iter().map(|arg| copy_of(&copies[arg.index()], vector)).collect();
                if let (LaneOp::Exit, Some(window)) = (node.op, window) {
                    args[0] = routine.push(LaneOp::Mask(Logic::And), &[args[0], window], 0);
                }
                routine.push(node.op, &args, vector * lanes)
            };
            let new = (0..if is_per_vector { vectors } else { 1 }).map(copy).collect();
            copies.push(new);
        }
        for &(stream, value) in &body.stores {
            for vector in 0..vectors {
                let store =
                    Store { stream, first_lane: vector * lanes, value: copy_of(&copies[value.index()], vector) };
                let store = if let Some(window) = window { routine.only_where(window, &store) } else { store };
                routine.commit.push(store);
            }
        }
        let mut terms = Vec::new();
        for (reduction, value) in &body.contributions {
            let term = |vector| {
                let term = copy_of(&copies[value.index()], vector);
                window.map_or(term, |window| routine.or_identity(window, term, reduction))
            };
            let of_vectors: Vec<NodeId> = (0..vectors).map(term).collect();
            let word = reduction.lanes_word();
            let accumulator = routine.push(LaneOp::Accumulator(word), &[], 0);
            let commit = routine.accumulate(reduction, accumulator, &of_vectors);
            routine.updates.push(Update { accumulator, word, commit, salvage: accumulator });
            terms.push((reduction, of_vectors));
        }
        routine.hot_steps = routine.steps.len();
        if routine.can_exit() {
            routine.add_salvage(lanes, &terms);
        }
        routine
    }

    fn or_identity(&mut self, mask: NodeId, term: NodeId, reduction: &Reduction) -> NodeId {
        let identity = self.push(LaneOp::Splat(reduction.identity_bits(self.lane_bits)), &[], 0);
        self.push(LaneOp::Select, &[mask, term, identity], 0)
    }

    /// Combines the terms first, so that one block waits for only one op of the block before.
    fn accumulate(&mut self, reduction: &Reduction, accumulator: NodeId, terms: &[NodeId]) -> NodeId {
        let op = reduction.lane_op(self.lane_bits);
        let total = terms.iter().copied().reduce(|total, term| self.push(op, &[term, total], 0));
        total.map_or(accumulator, |total| self.push(op, &[total, accumulator], 0))
    }

    fn push(&mut self, op: LaneOp, args: &[NodeId], first_lane: u32) -> NodeId {
        self.steps.push(Step { node: Node { op, args: args.into() }, first_lane });
        NodeId(self.steps.len() as u32 - 1)
    }

    fn window(&mut self) -> NodeId {
        let [place, start, end] =
            [LaneOp::LanePlace, LaneOp::Word(WINDOW_START), LaneOp::Word(WINDOW_END)].map(|op| self.push(op, &[], 0));
        let bounds = [(Relation::Le, [start, place]), (Relation::Lt, [place, end])];
        let bounds = bounds.map(|(relation, args)| self.push(LaneOp::CompareInt { relation, signed: true }, &args, 0));
        self.push(LaneOp::Mask(Logic::And), &bounds, 0)
    }

    /// `store`, writing back the old contents outside `mask`. The loop owns those elements, so nothing can tell.
    fn only_where(&mut self, mask: NodeId, store: &Store) -> Store {
        let old = self.push(LaneOp::Load { stream: store.stream, is_written: true }, &[], store.first_lane);
        Store { value: self.push(LaneOp::Select, &[mask, store.value, old], store.first_lane), ..*store }
    }

    fn add_salvage(&mut self, lanes: u32, terms: &[(&Reduction, Vec<NodeId>)]) {
        let (first_exit, block) = (self.push(LaneOp::FirstExit, &[], 0), self.block);
        let is_before = |first_lane| {
            let place = self.push(LaneOp::LanePlace, &[], first_lane);
            self.push(LaneOp::CompareInt { relation: Relation::Lt, signed: true }, &[place, first_exit], first_lane)
        };
        let is_before: Vec<NodeId> = (0..block).step_by(lanes as usize).map(is_before).collect();
        let commit = std::mem::take(&mut self.commit);
        for store in &commit {
            let store = self.only_where(is_before[(store.first_lane / lanes) as usize], store);
            self.salvage.push(store);
        }
        self.commit = commit;
        for (place, (reduction, terms)) in terms.iter().enumerate() {
            let terms: Vec<NodeId> =
                terms.iter().zip(&is_before).map(|(&term, &mask)| self.or_identity(mask, term, reduction)).collect();
            self.updates[place].salvage = self.accumulate(reduction, self.updates[place].accumulator, &terms);
        }
    }
}
