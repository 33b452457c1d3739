//! The lane graph: one iteration of a loop, in ops that every vector width has.
//!
//! All lanes of a graph have one size, 32 or 64 bits. A narrower integer is kept extended to that size. An `f32` in a
//! 64-bit lane has the low half, and the high half is junk. A `bool` is a mask.
//!
//! A node belongs to the innermost loop that it depends on, so whatever is invariant in an inner loop is outside it.

use std::collections::HashMap;

use overdub_ir::{Scalar, ScalarOp};
use smallvec::SmallVec;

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
    /// The lanes that the launcher wants run, as a mask.
    InWindow,
    /// Each lane's element of a ring, zero-extended at first. This word holds the address of a block's worth of lanes.
    Ring(usize),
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
    /// The element at the address in the word `base`, in every lane. The bits above it are junk.
    Repeated {
        base: usize,
        bytes: u32,
    },
    /// Zero-extended elements that are as many bytes apart as the word `stride` says. `base` is as in a stream.
    Strided {
        base: usize,
        stride: usize,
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
    /// Its operand, which keeps its value when the variable or ring that it came from changes.
    Copy,
    /// What an inner loop carries, starting from the operand. The number tells variables apart.
    Variable(usize),
    /// Begins the inner loop of this number. If there is an operand, the loop is skipped unless it has a lane set.
    Enter(usize),
    /// Gives a variable its value for the next pass. All of a loop's take effect at once.
    Next,
    /// Ends a pass of the inner loop. That of a masked loop takes the lanes that go on.
    Repeat(usize),
    /// What a variable is after its loop.
    Final,
    /// Only in routines.
    Store(Stream),
    /// Replaces an accumulator or a ring with the second operand. Only in routines.
    Update,
    /// A value that needs 64-bit lanes, in a graph with narrower ones.
    TooWide,
}

impl LaneOp {
    /// Whether it is part of the frame of an inner loop.
    pub fn is_control(self) -> bool {
        matches!(self, LaneOp::Variable(_) | LaneOp::Enter(_) | LaneOp::Next | LaneOp::Repeat(_) | LaneOp::Final)
    }

    /// Whether it takes no instruction of its own in each vector.
    pub fn is_free(self) -> bool {
        self.is_control() || matches!(self, LaneOp::Splat(_) | LaneOp::Word(_))
    }

    /// Whether it depends on the place of its vector in the block.
    pub fn is_of_its_lanes(self) -> bool {
        use LaneOp::{Exit, InWindow, LanePlace, Load, Ring, Strided};
        matches!(self, LanePlace | InWindow | Ring(_) | Load { .. } | Strided { .. } | Exit)
    }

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

/// Zero for the body itself, or one more than the number of an inner loop. A loop's is above those around it.
pub type Scope = usize;

/// Builds nodes in order, and gives the same node for the same op on the same operands.
pub struct Graph {
    pub lane_bits: u32,
    pub(super) nodes: Vec<Node>,
    pub(super) scopes: Vec<Scope>,
    known: HashMap<Node, NodeId>,
}

impl Graph {
    pub fn new(lane_bits: u32) -> Graph {
        Graph { lane_bits, nodes: Vec::new(), scopes: Vec::new(), known: HashMap::new() }
    }

    pub fn add<const N: usize>(&mut self, op: LaneOp, args: [NodeId; N]) -> NodeId {
        let scope = args.iter().map(|arg| self.scopes[arg.index()]).max();
        self.add_in(scope.unwrap_or(0), op, &args)
    }

    pub fn add_in(&mut self, scope: Scope, op: LaneOp, args: &[NodeId]) -> NodeId {
        *self.known.entry(Node { op, args: args.into() }).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.scopes.push(scope);
            NodeId(self.nodes.len() as u32 - 1)
        })
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn splat(&mut self, bits: u64) -> NodeId {
        self.add(LaneOp::Splat(bits & (u64::MAX >> (64 - self.lane_bits))), [])
    }

    pub fn variable(&mut self, inner: usize, initial: NodeId) -> NodeId {
        self.add_in(inner + 1, LaneOp::Variable(self.nodes.len()), &[initial])
    }

    /// Ends the loop `inner`, which is in the scope `outer`. `nexts` pairs each variable with its next value. Returns
    /// their final values.
    pub fn close_loop(
        &mut self,
        (inner, outer): (usize, Scope),
        [guard, again]: [Option<NodeId>; 2],
        nexts: &[[NodeId; 2]],
    ) -> Vec<NodeId> {
        self.add_in(inner + 1, LaneOp::Enter(inner), guard.as_slice());
        for &[variable, next] in nexts {
            let next = if next == variable { next } else { self.lasting(next) };
            self.add_in(inner + 1, LaneOp::Next, &[variable, next]);
        }
        self.add_in(outer, LaneOp::Repeat(inner), again.as_slice());
        nexts.iter().map(|&[variable, _]| self.add_in(outer, LaneOp::Final, &[variable])).collect()
    }

    /// `value`, in a form that can be read after variables and rings have got their next values.
    pub fn lasting(&mut self, value: NodeId) -> NodeId {
        match self.node(value).op {
            LaneOp::Variable(_) | LaneOp::Ring(_) => self.add(LaneOp::Copy, [value]),
            _ => value,
        }
    }
}
