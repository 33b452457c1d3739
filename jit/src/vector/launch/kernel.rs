//! What the launcher knows of a kernel, worked out once.

use std::sync::OnceLock;

use super::pass_count::PassCount;
use super::{Entry, Lattice, Ring, Trips};
use crate::vector::body::Body;
use crate::vector::graph::{LaneOp, Stream};
use crate::vector::reduction::Reduction;
use crate::vector::routine::Routines;

/// The greatest cost of a body whose block takes less time than a call.
const CHEAP: usize = 24;

/// What the launcher checks and fills in, beyond the spans that compiled code has seen to.
#[derive(Default)]
pub struct Preparation {
    pub trips: Vec<Trips>,
    pub lattices: Vec<Lattice>,
    pub rings: Vec<Ring>,
    pub reductions: Vec<Reduction>,
}

/// One routine of a kernel.
pub struct Gear {
    /// The iterations in a block, a power of two.
    pub block: u64,
    /// The fewest iterations, left after whole blocks, that are worth a block that overlaps the one before.
    pub(super) shortest_rest: u64,
    /// The code, once it is executable.
    pub entry: OnceLock<Entry>,
}

impl Gear {
    pub fn new(body: &Body, block: u32) -> Gear {
        let shortest_rest = match u64::from(block) {
            _ if !body.is_repeatable() => u64::MAX,
            _ if is_cheap(body) => 1,
            block => block / 2 + 1,
        };
        Gear { block: block.into(), shortest_rest, entry: OnceLock::new() }
    }

    /// Whether it is the best way to do any count of iterations from its block up.
    pub fn takes_any_rest(&self) -> bool {
        self.shortest_rest == 1
    }
}

fn is_cheap(body: &Body) -> bool {
    body.cost() <= CHEAP && body.loops.is_empty()
}

pub struct Kernel {
    pub preparation: Preparation,
    pub word_count: usize,
    pub(super) lane_bits: u32,
    pub lanes: u64,
    /// No run is shorter than the block of the edge routine.
    pub gears: Routines<Gear>,
    /// Whether it can't exit and needs nothing prepared, so that compiled code may call its routines itself.
    pub is_direct: bool,
    /// Whether scalar code does the iterations after the last whole block, since that is faster than turning the rings.
    pub leaves_tail: bool,
    /// Scalar code does fewer iterations than this in the time that a launch takes.
    pub shortest_run: u64,
    /// The stream that runs of `shortest_aligned` or more bring to a vector boundary first.
    pub aligned: Option<Stream>,
    pub shortest_aligned: u64,
    pub is_signed: bool,
    pub(super) can_exit: bool,
    pub passes: PassCount,
}

impl Kernel {
    pub fn new(
        body: &Body,
        preparation: Preparation,
        word_count: usize,
        (lanes, gears): (u32, Routines<Gear>),
        is_signed: bool,
    ) -> Kernel {
        let Preparation { lattices, rings, reductions, .. } = &preparation;
        // Aligning moves iterations to other lanes, which would make a float sum depend on addresses, and turn a ring.
        let may_align = rings.is_empty() && reductions.iter().all(|reduction| !reduction.ty.is_float());
        let loads = body.nodes.iter().filter_map(|node| match node.op {
            LaneOp::Load { stream, .. } => Some(stream),
            _ => None,
        });
        let mut streams = body.effects.stores.iter().map(|&(stream, _)| stream).chain(loads);
        let aligned =
            (may_align && body.is_memory_bound()).then(|| streams.find(|stream| !stream.is_reversed)).flatten();

        let can_exit = body.has(|op| op == LaneOp::Exit);
        let is_direct = !can_exit
            && body.loops.len() + lattices.len() + reductions.len() == 0
            && rings.iter().all(|ring| ring.bytes == ring.lane_bytes);
        // What a launch costs, in the units of a body's cost, and the most iterations that scalar code may do in that.
        let (launch_cost, most) = match reductions.is_empty() {
            _ if !body.loops.is_empty() => (0, 0),
            true if is_direct && gears.edge.takes_any_rest() => (32, 16),
            true => (80, 16),
            false => (160, 64),
        };
        Kernel {
            word_count,
            lane_bits: body.lane_bits,
            lanes: lanes.into(),
            is_direct,
            leaves_tail: !rings.is_empty() && is_cheap(body),
            shortest_run: (launch_cost / body.cost().max(1) as u64).min(most).max(gears.edge.block),
            shortest_aligned: if aligned.is_some() { 32 * gears.wide.block } else { u64::MAX },
            aligned,
            is_signed,
            can_exit,
            gears,
            preparation,
            passes: PassCount::new(),
        }
    }
}
