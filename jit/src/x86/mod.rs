//! The direct AVX2 and AVX-512 emitter for vector kernels, whose widths Cranelift lacks.

mod allocate;
mod encode;
mod frame;
mod select;
#[cfg(test)]
mod tests;

use self::select::Selection;
use crate::Vectors;
use crate::vector::body::Body;
use crate::vector::graph::LaneOp;
use crate::vector::routine::{Routine, Routines, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    Avx2,
    Avx512,
}

impl Isa {
    pub fn of(vectors: Vectors) -> Option<Isa> {
        match vectors {
            Vectors::Avx512 => Some(Isa::Avx512),
            Vectors::Avx2 => Some(Isa::Avx2),
            Vectors::Off | Vectors::Bits128 => None,
        }
    }

    pub fn vector_bytes(self) -> u32 {
        match self {
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        }
    }
}

/// A routine as position-independent code with the System V convention. It needs 64-byte alignment.
pub struct Code {
    pub bytes: Vec<u8>,
    pub frame_bytes: u32,
    /// The iterations in a block.
    pub block: u32,
    /// The stores that exist only because registers ran out. Like `instructions`, it counts inner loops many times.
    spills: usize,
    instructions: usize,
}

/// A longer loop would overflow the CPU's cache of decoded instructions.
const LONGEST_INTERLEAVED: usize = 4096;

/// The most that inner loops may cost for eight vectors to pay: they must wait for latency with fewer.
const LONGEST_LATENCY_BOUND: usize = 12;

pub fn compile(body: &Body, isa: Isa) -> Routines<Code> {
    let lanes = isa.vector_bytes() * 8 / body.lane_bits;
    let compile = |shape: Shape| (shape, emit(&Routine::new(&body.scheduled(shape.group as usize), shape), isa));
    // More vectors hide more latency, until their spills cost more than that gains.
    let tolerance = if body.loops.is_empty() { 5 } else { 12 };
    let mut shapes = shapes(body, lanes);
    let plainest = shapes.pop().expect("there is a shape");
    let fitting = shapes.into_iter().map(compile).find(|(_, code)| code.spills * tolerance <= code.instructions);
    let (shape, wide) = fitting.unwrap_or_else(|| compile(plainest));
    // An inner loop takes nearly as long for one vector as for several, so a tail goes down by halves.
    let has_halves = !body.loops.is_empty() && body.ring_len.is_none();
    let halves = (1..shape.vectors.ilog2()).rev().filter(|_| has_halves);
    let narrower = halves.map(|power| compile(Shape::wide(lanes, 1 << power, shape.group)).1).collect();
    let streaming = (body.can_stream() && shape.vectors > 1).then(|| compile(Shape { is_streaming: true, ..shape }).1);
    Routines { wide, narrower, edge: compile(shape.edge(body)).1, streaming }
}

/// The shapes to try for the wide routine, the best first.
fn shapes(body: &Body, lanes: u32) -> Vec<Shape> {
    let choices: &[(u32, u32)] = match body.ring_len {
        Some(len) => &[4, 2, 1].map(|group| (len / lanes, group)),
        None if body.loops.is_empty() => &[(4, 4), (2, 2), (1, 1)],
        // Every lane of a block waits for the slowest. And the rows of a strided load may all fall in one cache set.
        None if body.has_masked_loop() || body.has(|op| matches!(op, LaneOp::Strided { .. })) => &[(2, 2), (1, 1)],
        None if body.cost_of_loops() <= LONGEST_LATENCY_BOUND => &[(8, 2), (4, 4), (4, 2), (2, 2), (1, 1)],
        None => &[(4, 4), (4, 2), (2, 2), (1, 1)],
    };
    let fits = |&&(vectors, group): &&(u32, u32)| {
        vectors * lanes <= u64::BITS && (group == 1 || body.cost() * vectors as usize <= LONGEST_INTERLEAVED)
    };
    choices.iter().filter(fits).map(|&(vectors, group)| Shape::wide(lanes, vectors, group)).collect()
}

pub fn emit(routine: &Routine, isa: Isa) -> Code {
    let selection = Selection::new(routine, isa);
    // The registers that a first attempt leaves idle hold constants in the second.
    let (_, idle_registers) = frame::assemble(&selection, 0);
    frame::assemble(&selection, idle_registers).0
}

/// [`emit`] in half the time, with constants read from memory.
pub fn emit_unpinned(routine: &Routine, isa: Isa) -> Code {
    frame::assemble(&Selection::new(routine, isa), 0).0
}
