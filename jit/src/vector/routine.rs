//! A lane graph laid out as one block of a kernel, which is what the three emitters take.

use std::ops::Range;

use super::body::{Body, Course};
use super::graph::{LaneOp, Logic, Node, NodeId, Relation};
use super::launch::{WINDOW_END, WINDOW_START};

/// A node of one of the block's vectors.
pub struct Step {
    pub node: Node,
    /// The place in the block of this vector's first lane.
    pub first_lane: u32,
}

/// How a routine covers its block.
#[derive(Clone, Copy)]
pub struct Shape {
    pub lanes: u32,
    pub vectors: u32,
    /// How many vectors are interleaved, so that their latencies overlap. Such groups follow each other.
    pub group: u32,
    /// Whether only the lanes in the window that the launcher sets have any effect.
    pub is_windowed: bool,
    /// Whether the stores of a whole block go past the caches. They must then be aligned.
    pub is_streaming: bool,
}

impl Shape {
    pub fn wide(lanes: u32, vectors: u32, group: u32) -> Shape {
        Shape { lanes, vectors, group: group.min(vectors), is_windowed: false, is_streaming: false }
    }

    /// The shape for the ends of a run whose middle has this one. Only a whole ring can go round.
    pub fn edge(self, body: &Body) -> Shape {
        let shape = if body.ring_len.is_some() { self } else { Shape::wide(self.lanes, 1, 1) };
        Shape { is_windowed: true, ..shape }
    }
}

/// Something for each routine of a kernel.
pub struct Routines<T> {
    pub wide: T,
    /// For what is left after whole blocks, the widest first.
    pub narrower: Vec<T>,
    pub edge: T,
    /// The wide routine again, for large outputs.
    pub streaming: Option<T>,
}

impl<T> Routines<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.wide].into_iter().chain(&self.narrower).chain([&self.edge]).chain(&self.streaming)
    }

    pub fn try_map<U, E>(self, mut map: impl FnMut(T) -> Result<U, E>) -> Result<Routines<U>, E> {
        Ok(Routines {
            wide: map(self.wide)?,
            narrower: self.narrower.into_iter().map(&mut map).collect::<Result<_, E>>()?,
            edge: map(self.edge)?,
            streaming: self.streaming.map(map).transpose()?,
        })
    }
}

/// `fn(words, start, end) -> first unfinished index`, for at least `block` iterations. If those are not whole blocks,
/// the last block overlaps the one before.
///
/// For each block, the kernel runs the steps before `commit_start`. If no lane exits, it runs those before
/// `salvage_start` and goes on. Otherwise it runs those from there on, and returns the index of the first lane that
/// exited. Accumulators and rings are in memory when it returns.
pub struct Routine {
    pub lane_bits: u32,
    /// The iterations in a block, at most 64.
    pub block: u32,
    pub steps: Vec<Step>,
    pub commit_start: usize,
    pub salvage_start: usize,
    pub loops: Vec<Course>,
    pub is_streaming: bool,
}

impl Routine {
    pub fn new(body: &Body, shape: Shape) -> Routine {
        let copies = vec![Vec::new(); body.nodes.len()];
        let mut writer = Writer { body, shape, steps: Vec::new(), varies: varying(body), copies, window: None };
        writer.window = shape.is_windowed.then(|| writer.window());
        let accumulators: Vec<NodeId> = (body.effects.contributions.iter())
            .map(|(reduction, _)| writer.push(LaneOp::Accumulator(reduction.lanes_word()), &[], 0))
            .collect();
        let (can_exit, all) = (body.has(|op| op == LaneOp::Exit), 0..shape.vectors);
        let groups = || all.clone().step_by(shape.group as usize).map(|first| first..first + shape.group);
        let mut stretches = body.stretches();
        let last = stretches.pop_if(|last| !body.nodes[last.start].op.is_control()).unwrap_or_default();
        for stretch in stretches {
            match body.nodes[stretch.start].op.is_control() {
                true => writer.nodes(stretch, all.clone()),
                false => groups().for_each(|group| writer.nodes(stretch.clone(), group)),
            }
        }
        for group in groups() {
            writer.nodes(last.clone(), group.clone());
            // With no exit to wait for, a group's results need not stay in registers.
            if !can_exit {
                writer.store(group, &writer.window.clone());
            }
        }
        let (commit_start, window) = (writer.steps.len(), writer.window.clone());
        if can_exit {
            writer.store(all.clone(), &window);
        }
        writer.reduce(&accumulators, &window);
        let salvage_start = writer.steps.len();
        if can_exit {
            let before_exit = Some(writer.before_exit());
            writer.store(all, &before_exit);
            writer.reduce(&accumulators, &before_exit);
        }
        let (block, loops, is_streaming) = (shape.lanes * shape.vectors, body.loops.clone(), shape.is_streaming);
        Routine {
            lane_bits: body.lane_bits,
            block,
            steps: writer.steps,
            commit_start,
            salvage_start,
            loops,
            is_streaming,
        }
    }

    pub fn can_exit(&self) -> bool {
        self.steps.iter().any(|step| step.node.op == LaneOp::Exit)
    }

    pub fn needs_fuel(&self) -> bool {
        self.loops.iter().any(|course| matches!(course, Course::Masked))
    }
}

/// For each node, whether vectors differ in it.
fn varying(body: &Body) -> Vec<bool> {
    let mut varies = vec![false; body.nodes.len()];
    loop {
        let mut is_settled = true;
        for (index, Node { op, args }) in body.nodes.iter().enumerate() {
            varies[index] |= op.is_of_its_lanes() || args.iter().any(|arg| varies[arg.index()]);
            if *op == LaneOp::Next && varies[index] {
                is_settled &= std::mem::replace(&mut varies[args[0].index()], true);
            }
        }
        if is_settled {
            return varies;
        }
    }
}

/// For each vector, the lanes that have effect, unless all do.
type Limits = Option<Vec<NodeId>>;

struct Writer<'a> {
    body: &'a Body,
    shape: Shape,
    steps: Vec<Step>,
    varies: Vec<bool>,
    /// For each node, its copy in each vector so far, or its one copy if all vectors compute the same.
    copies: Vec<Vec<NodeId>>,
    window: Limits,
}

impl Writer<'_> {
    fn push(&mut self, op: LaneOp, args: &[NodeId], vector: u32) -> NodeId {
        self.steps.push(Step { node: Node { op, args: args.into() }, first_lane: vector * self.shape.lanes });
        NodeId(self.steps.len() as u32 - 1)
    }

    fn copy_of(&self, node: NodeId, vector: u32) -> NodeId {
        self.copies[node.index()][if self.varies[node.index()] { vector as usize } else { 0 }]
    }

    fn nodes(&mut self, indices: Range<usize>, vectors: Range<u32>) {
        for index in indices {
            let Node { op, ref args } = self.body.nodes[index];
            if matches!(op, LaneOp::Enter(_) | LaneOp::Repeat(_)) {
                // All vectors go round together, while any has a lane that does.
                let masks = args.first().map(|mask| self.copies[mask.index()].clone()).unwrap_or_default();
                let any = masks.into_iter().reduce(|a, b| self.push(LaneOp::Mask(Logic::Or), &[a, b], 0));
                self.push(op, any.as_slice(), 0);
                continue;
            }
            let varies = self.varies[index];
            for vector in vectors.clone().filter(|&vector| varies || vector == 0) {
                let args: Vec<NodeId> = args.iter().map(|&arg| self.copy_of(arg, vector)).collect();
                let copy = self.step(op, &args, vector);
                self.copies[index].push(copy);
            }
        }
    }

    fn step(&mut self, op: LaneOp, args: &[NodeId], vector: u32) -> NodeId {
        match (op, self.window.as_ref().map(|window| window[vector as usize])) {
            (LaneOp::InWindow, Some(window)) => window,
            (LaneOp::InWindow, None) => {
                let zero = self.push(LaneOp::Splat(0), &[], vector);
                self.compare(Relation::Eq, [zero, zero])
            }
            (LaneOp::Exit, Some(window)) => {
                let mask = self.push(LaneOp::Mask(Logic::And), &[args[0], window], vector);
                self.push(op, &[mask], vector)
            }
            _ => self.push(op, args, vector),
        }
    }

    fn compare(&mut self, relation: Relation, args: [NodeId; 2]) -> NodeId {
        self.push(LaneOp::CompareInt { relation, signed: true }, &args, 0)
    }

    fn window(&mut self) -> Vec<NodeId> {
        let [start, end] = [WINDOW_START, WINDOW_END].map(|word| self.push(LaneOp::Word(word), &[], 0));
        let vectors = 0..self.shape.vectors;
        let of_vector = |vector| {
            let place = self.push(LaneOp::LanePlace, &[], vector);
            let is_early = self.compare(Relation::Lt, [place, start]);
            let is_before_end = self.compare(Relation::Lt, [place, end]);
            // Every early lane is before the end too.
            self.push(LaneOp::Mask(Logic::Xor), &[is_early, is_before_end], vector)
        };
        vectors.map(of_vector).collect()
    }

    fn before_exit(&mut self) -> Vec<NodeId> {
        let (first_exit, window, vectors) =
            (self.push(LaneOp::FirstExit, &[], 0), self.window.clone(), self.shape.vectors);
        let of_vector = |vector| {
            let place = self.push(LaneOp::LanePlace, &[], vector);
            let is_before = self.compare(Relation::Lt, [place, first_exit]);
            let in_window =
                |window: &Vec<_>| self.push(LaneOp::Mask(Logic::And), &[is_before, window[vector as usize]], 0);
            window.as_ref().map_or(is_before, in_window)
        };
        (0..vectors).map(of_vector).collect()
    }

    /// The copy of `value` within `limits`, and what `other` gives outside them.
    fn limited(&mut self, value: NodeId, vector: u32, limits: &Limits, other: impl Fn(&mut Self) -> NodeId) -> NodeId {
        let value = self.copy_of(value, vector);
        limits.as_ref().map_or(value, |limits| {
            let other = other(self);
            self.push(LaneOp::Select, &[limits[vector as usize], value, other], vector)
        })
    }

    /// Writes back the old contents outside `limits`. The loop owns those elements, so nothing can tell.
    fn store(&mut self, vectors: Range<u32>, limits: &Limits) {
        let effects = &self.body.effects;
        for &(stream, value) in &effects.stores {
            for vector in vectors.clone() {
                let old = |writer: &mut Self| writer.push(LaneOp::Load { stream, is_written: true }, &[], vector);
                let value = self.limited(value, vector, limits, old);
                self.push(LaneOp::Store(stream), &[value], vector);
            }
        }
        for &[ring, next] in &effects.rings {
            for vector in vectors.clone() {
                let ring = self.copy_of(ring, vector);
                let next = self.limited(next, vector, limits, |_| ring);
                self.push(LaneOp::Update, &[ring, next], vector);
            }
        }
    }

    /// Combines the terms first, so that one block waits for only one op of the block before.
    fn reduce(&mut self, accumulators: &[NodeId], limits: &Limits) {
        let body = self.body;
        for (&(reduction, value), &accumulator) in body.effects.contributions.iter().zip(accumulators) {
            let (op, identity) = (reduction.lane_op(body.lane_bits), reduction.identity_bits(body.lane_bits));
            let term = |writer: &mut Self, vector| {
                writer.limited(value, vector, limits, |writer| writer.push(LaneOp::Splat(identity), &[], 0))
            };
            let first = term(self, 0);
            let total = (1..self.shape.vectors).fold(first, |total, vector| {
                let term = term(self, vector);
                self.push(op, &[term, total], 0)
            });
            let next = self.push(op, &[total, accumulator], 0);
            self.push(LaneOp::Update, &[accumulator, next], 0);
        }
    }
}
