//! The lane graph: one iteration of a loop, in ops that every vector width has.
//!
//! All lanes of a graph have one size, 32 or 64 bits. A narrower integer is kept extended to that size. An `f32` in a
//! 64-bit lane has the low half, and the high half is junk. A `bool` is a mask.

use std::collections::HashMap;

use overdub_ir::{Scalar, ScalarOp};
use smallvec::SmallVec;

use super::reduction::Reduction;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Consecutive elements, one for each iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    /// The argument word that holds the address of the element for iteration zero.
    pub base: usize,
    pub bytes: u32,
    /// Whether later iterations have lower addresses.
    pub is_reversed: bool,
}

impl Stream {
    /// The bytes from one iteration's element to the next one's.
    pub fn stride(self) -> i32 {
        if self.is_reversed { -(self.bytes as i32) } else { self.bytes as i32 }
    }

    /// The bytes from the element of a block's first iteration to the lowest address of one of its vectors.
    pub fn vector_offset(self, first_lane: u32, lanes: u32) -> i32 {
        self.stride() * (if self.is_reversed { first_lane + lanes - 1 } else { first_lane }) as i32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    /// `if a < b { a } else { b }`
    Lesser,
    /// `if a > b { a } else { b }`
    Greater,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    /// By an amount for each lane, which is below the lane's size.
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Logic {
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    Left,
    Right,
    RightSigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    TiesEven,
    Down,
    Up,
    TowardZero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Eq,
    Ne,
    Lt,
    Le,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaneOp {
    /// These bits in every lane.
    Splat(u64),
    /// An argument word in every lane.
    Word(usize),
    /// The index of the block's first iteration in every lane.
    BlockStart,
    /// Each lane's place in the block.
    LanePlace,
    /// The place in the block of the first lane that exits, in every lane.
    FirstExit,
    /// What each lane has reduced in earlier blocks. It is kept in the argument words from this one on.
    Accumulator(usize),
    /// Zero-extends. A stream that the loop never writes may be read at any time, and more than once.
    Load {
        stream: Stream,
        is_written: bool,
    },
    /// The zero-extended elements at the operand's indices, from the address in the word `base`. Lanes are 64 bits.
    Gather {
        base: usize,
        bytes: u32,
    },
    Float(FloatOp, Scalar),
    MulAdd {
        ty: Scalar,
        negate_product: bool,
        negate_addend: bool,
    },
    Sqrt(Scalar),
    Round(Rounding, Scalar),
    /// `f32` to `f64`.
    Widen,
    /// `f64` to `f32`.
    Narrow,
    Int(IntOp),
    IntExtreme {
        is_max: bool,
        signed: bool,
    },
    Bits(Logic),
    Shift(Shift, u32),
    /// On the float as wide as the lane.
    CompareFloat(Relation),
    CompareInt {
        relation: Relation,
        signed: bool,
    },
    Mask(Logic),
    MaskNot,
    /// Takes a mask and two vectors.
    Select,
    /// The lanes of the mask need scalar code. It has no result.
    Exit,
    /// A value that needs 64-bit lanes, in a graph with narrower ones.
    TooWide,
}

impl LaneOp {
    /// `Min` or `Max` on integers of type `ty`.
    pub fn int_extreme(op: ScalarOp, ty: Scalar, lane_bits: u32) -> LaneOp {
        LaneOp::IntExtreme { is_max: op == ScalarOp::Max, signed: ty.is_signed() || ty.bits() < lane_bits }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: LaneOp,
    pub args: SmallVec<[NodeId; 3]>,
}

/// Builds nodes in order, and gives the same node for the same op on the same operands.
pub struct Graph {
    pub lane_bits: u32,
    nodes: Vec<Node>,
    known: HashMap<Node, NodeId>,
}

impl Graph {
    pub fn new(lane_bits: u32) -> Graph {
        Graph { lane_bits, nodes: Vec::new(), known: HashMap::new() }
    }

    pub fn add<const N: usize>(&mut self, op: LaneOp, args: [NodeId; N]) -> NodeId {
        *self.known.entry(Node { op, args: args.into_iter().collect() }).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            NodeId(self.nodes.len() as u32 - 1)
        })
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn splat(&mut self, bits: u64) -> NodeId {
        self.add(LaneOp::Splat(bits & (u64::MAX >> (64 - self.lane_bits))), [])
    }

    pub fn select(&mut self, mask: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        if then == otherwise { then } else { self.add(LaneOp::Select, [mask, then, otherwise]) }
    }

    pub fn not(&mut self, mask: NodeId) -> NodeId {
        match self.node(mask) {
            Node { op: LaneOp::MaskNot, args } => args[0],
            _ => self.add(LaneOp::MaskNot, [mask]),
        }
    }

    /// The body that makes `stores` and `contributions`, without the nodes that neither they nor an exit need.
    pub fn finish(self, stores: Vec<(Stream, NodeId)>, contributions: Vec<(Reduction, NodeId)>) -> Body {
        let mut is_live: Vec<bool> = self.nodes.iter().map(|node| node.op == LaneOp::Exit).collect();
        stores.iter().for_each(|(_, value)| is_live[value.index()] = true);
        contributions.iter().for_each(|(_, value)| is_live[value.index()] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if is_live[index] {
                node.args.iter().for_each(|arg| is_live[arg.index()] = true);
            }
        }
        let live: Vec<usize> = (0..self.nodes.len()).filter(|&index| is_live[index]).collect();
        Body { lane_bits: self.lane_bits, nodes: self.nodes, stores, contributions }.reordered(&live)
    }
}

/// One iteration: nodes in order, then at most one store to each stream and one contribution to each reduction.
pub struct Body {
    pub lane_bits: u32,
    pub nodes: Vec<Node>,
    pub stores: Vec<(Stream, NodeId)>,
    pub contributions: Vec<(Reduction, NodeId)>,
}

impl Body {
    /// The nodes at the indices in `order`, which has each after its operands.
    pub fn reordered(&self, order: &[usize]) -> Body {
        let mut places = vec![NodeId(0); self.nodes.len()];
        order.iter().zip(0..).for_each(|(&index, place)| places[index] = NodeId(place));
        let moved =
            |Node { op, args }: &Node| Node { op: *op, args: args.iter().map(|arg| places[arg.index()]).collect() };
        Body {
            lane_bits: self.lane_bits,
            nodes: order.iter().map(|&index| moved(&self.nodes[index])).collect(),
            stores: self.stores.iter().map(|&(stream, value)| (stream, places[value.index()])).collect(),
            contributions: self.contributions.iter().map(|&(into, value)| (into, places[value.index()])).collect(),
        }
    }

    pub fn fits_its_lanes(&self) -> bool {
        self.nodes.iter().all(|node| node.op != LaneOp::TooWide)
    }

    /// Roughly how many instructions an iteration takes.
    pub fn cost(&self) -> usize {
        self.nodes.iter().filter(|node| !matches!(node.op, LaneOp::Splat(_) | LaneOp::Word(_))).count()
            + self.stores.len()
            + self.contributions.len()
    }
}
