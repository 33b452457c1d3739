//! Whole-array operations with known shapes. Every method that users' shapes reach checks them.

mod contract;
mod function;
mod indexing;
mod reduce;
mod remake;
mod views;

use std::collections::HashMap;
use std::ops;

use overdub_ir::{Error, ErrorKind, Fault, Literal, Location, Result, Scalar, ScalarOp};

pub use self::contract::Labelled;
pub use self::function::{Callee, Function};
pub(crate) use self::remake::renamed;
pub(crate) use self::views::reshaped;
use crate::{Affine, Reducer, Shape, volume};

/// The greatest rank of an array.
pub const MAX_RANK: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub(crate) usize);

impl NodeId {
    /// A small number, for side tables.
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: ArrayOp,
    pub ty: Scalar,
    pub shape: Shape,
}

/// Where the elements of an array are in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub buffer: usize,
    /// In elements, as a function of the array's axes.
    pub address: Affine,
}

/// An index into one axis, as a function of the axes of the array that is being made.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Index {
    Affine(Affine),
    /// An array of `u64`s that are in bounds.
    Computed(NodeId),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ArrayOp {
    Buffer(Place),
    /// A scalar that is given with each evaluation.
    Argument(usize),
    /// The same in every element.
    Const(Literal),
    /// An `i64` that depends on the element's indices.
    Position(Affine),
    /// The arguments have the result's shape. The location is that of a function that can fail.
    Map(Function, Vec<NodeId>, Option<Located>),
    Read(NodeId, Vec<Index>),
    Reshape(NodeId),
    /// Over the axes past the result's rank, none of which is empty.
    Reduce(Reducer, NodeId),
    /// Of floats, on the last two axes. The others are equal.
    MatMul(NodeId, NodeId),
    /// The writes in turn, which together set every element.
    Overlay(Vec<Write>),
}

/// Puts each element of `values` at the `indices` of another array.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Write {
    pub indices: Vec<Index>,
    pub values: NodeId,
    pub accumulates: bool,
}

/// A location that can be part of a key.
#[derive(Clone, PartialEq, Eq)]
pub struct Located(pub Location);

impl std::hash::Hash for Located {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.0.line(), self.0.column()).hash(state);
    }
}

/// Memory that a plan reads or writes.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub ty: Scalar,
    pub len: usize,
}

/// Each node comes after those that it uses, and equal nodes are one.
#[derive(Default)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    known: HashMap<Node, NodeId>,
    names: HashMap<NodeId, String>,
    pub(crate) buffers: Vec<Buffer>,
    /// Whether a view of a buffer stays a `Read`, so that each `Buffer` node is a whole array.
    pub(crate) keeps_views: bool,
    /// Where the operations that follow were written.
    pub location: Option<Location>,
}

impl ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Index {
    pub fn axis(axis: usize) -> Index {
        Index::Affine(Affine::variable(axis))
    }

    pub fn computed(&self) -> Option<NodeId> {
        if let Index::Computed(node) = *self { Some(node) } else { None }
    }

    /// The indices, if all are affine.
    pub(crate) fn all_affine(indices: &[Index]) -> Option<Vec<Affine>> {
        indices
            .iter()
            .map(|index| if let Index::Affine(affine) = index { Some(affine.clone()) } else { None })
            .collect()
    }
}

impl Node {
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub(crate) fn size(&self) -> f64 {
        volume(self.shape.iter().copied())
    }
}

impl Graph {
    pub(crate) fn mismatch(&self, message: String) -> Error {
        Error::new(ErrorKind::Mismatch, message).at(&self.location)
    }

    /// Fails unless the elements of such an array can be counted.
    pub fn check_size(&self, shape: &[usize]) -> Result<()> {
        if shape.len() > MAX_RANK {
            return Err(self.mismatch(format!("an array has at most {MAX_RANK} axes, not {}", shape.len())));
        }
        // As in NumPy, an empty axis doesn't excuse the others: reducing over it leaves them.
        if shape.iter().try_fold(1_isize, |count, &len| count.checked_mul(len.max(1).try_into().ok()?)).is_none() {
            let error = Error::from(Fault::OutOfMemory).at(&self.location);
            return Err(error.with_help(format!("an array of shape {shape:?} is too large")));
        }
        Ok(())
    }

    pub(crate) fn add(&mut self, op: ArrayOp, ty: Scalar, shape: &[usize]) -> NodeId {
        let is_blank = shape.contains(&0) && !matches!(op, ArrayOp::Buffer(_));
        let op = if is_blank { ArrayOp::Const(Literal::from_bits(ty, 0)) } else { op };
        *self.known.entry(Node { op, ty, shape: shape.into() }).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            NodeId(self.nodes.len() - 1)
        })
    }

    /// An array in a new buffer, which spans just its elements.
    pub fn buffer(&mut self, ty: Scalar, shape: &[usize], strides: Option<&[isize]>) -> Result<NodeId> {
        self.check_size(shape)?;
        let strided = |strides: &[isize]| Affine::strided(0, strides.iter().map(|&stride| stride as i64)).within(shape);
        let address = strides.map_or_else(|| Affine::row_major(shape), strided);
        let [least, greatest] = if shape.contains(&0) { [0, -1] } else { address.bounds(shape) };
        self.buffers.push(Buffer { ty, len: (greatest + 1 - least) as usize });
        let place = Place { buffer: self.buffers.len() - 1, address: address.shifted(-least as i64) };
        Ok(self.add(ArrayOp::Buffer(place), ty, shape))
    }

    pub fn argument(&mut self, ty: Scalar, place: usize) -> NodeId {
        self.add(ArrayOp::Argument(place), ty, &[])
    }

    pub fn constant(&mut self, literal: Literal, shape: &[usize]) -> NodeId {
        self.add(ArrayOp::Const(literal), literal.ty(), shape)
    }

    pub fn position(&mut self, position: Affine, shape: &[usize]) -> Result<NodeId> {
        self.check_size(shape)?;
        Ok(self.add(ArrayOp::Position(position.within(shape)), Scalar::I64, shape))
    }

    pub fn set_name(&mut self, node: NodeId, name: &str) {
        self.names.insert(node, name.into());
    }

    pub(crate) fn name(&self, node: NodeId) -> Option<&str> {
        self.names.get(&node).map(String::as_str)
    }

    /// The node's name, or else `role`, with its shape.
    pub(crate) fn describe(&self, node: NodeId, role: &str) -> String {
        let name = self.name(node).map_or(role.into(), |name| format!("`{name}`"));
        format!("{name} (shape {:?})", self[node].shape)
    }

    /// The shape that `shapes` broadcast to. `describe` words the one at a place.
    pub(crate) fn common_shape(&self, shapes: &[&[usize]], describe: impl Fn(usize) -> String) -> Result<Shape> {
        let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
        let common = |from_end: usize| {
            let axes = shapes
                .iter()
                .enumerate()
                .filter_map(|(place, shape)| shape.len().checked_sub(from_end).map(|axis| (place, axis, shape[axis])));
            let mut long = axes.filter(|&(.., len)| len != 1);
            let Some((place, axis, len)) = long.next() else { return Ok(1) };
            let Some((other, other_axis, other_len)) = long.find(|other| other.2 != len) else { return Ok(len) };
            let (one, other) = (describe(place), describe(other));
            let message =
                format!("axis {axis} of {one} has length {len}, but axis {other_axis} of {other} has {other_len}");
            Err(self.mismatch(message).with_help("axes are matched from the last, and must be equal or of length 1"))
        };
        (1..=rank).rev().map(common).collect()
    }

    /// `function` of each element, after broadcasting.
    pub fn map(&mut self, function: Function, args: &[NodeId]) -> Result<NodeId> {
        let types: Vec<Scalar> = args.iter().map(|&arg| self[arg].ty).collect();
        let ty = function.result_type(&types).map_err(|error| error.at(&self.location))?;
        let shapes: Vec<&[usize]> = args.iter().map(|&arg| &self[arg].shape[..]).collect();
        let describe =
            |place: usize| self.describe(args[place], &format!("operand {} of `{}`", place + 1, function.name()));
        let shape = self.common_shape(&shapes, describe)?;
        if function == Function::Cast(ty) && types == [ty] {
            return Ok(args[0]);
        }
        let args = args.iter().map(|&arg| self.broadcast_to(arg, &shape)).collect::<Result<_>>()?;
        let location = self.location.clone().filter(|_| function.can_fail(ty)).map(Located);
        Ok(self.add(ArrayOp::Map(function.numbered(self.nodes.len()), args, location), ty, &shape))
    }

    pub fn apply(&mut self, op: ScalarOp, args: &[NodeId]) -> Result<NodeId> {
        self.map(Function::Scalar(op), args)
    }

    pub fn cast(&mut self, node: NodeId, ty: Scalar) -> Result<NodeId> {
        self.map(Function::Cast(ty), &[node])
    }

    /// `base` to a whole power. That of an integer is not negative.
    pub fn power(&mut self, base: NodeId, exponent: i32) -> Result<NodeId> {
        let ty = self[base].ty;
        if ty.is_float() {
            let exponent = self.constant(exponent.into(), &[]);
            return self.apply(ScalarOp::Powi, &[base, exponent]);
        }
        let (mut power, mut square) = (self.constant(Literal::from_int(ty, 1), &self[base].shape.clone()), base);
        for bit in 0..i32::BITS - exponent.leading_zeros() {
            if exponent >> bit & 1 == 1 {
                power = self.apply(ScalarOp::Mul, &[power, square])?;
            }
            square = self.apply(ScalarOp::Mul, &[square, square])?;
        }
        Ok(power)
    }

    /// The write that sets all of `target` to `values`, after broadcasting those.
    pub fn assignment(&mut self, target: NodeId, values: NodeId) -> Result<Write> {
        let shape = self[target].shape.clone();
        let values = self.stretch(values, &shape, &self.describe(target, "the output"))?;
        Ok(Write { indices: (0..shape.len()).map(Index::axis).collect(), values, accumulates: false })
    }

    /// The same elements, in memory of their own.
    pub(crate) fn copy(&mut self, node: NodeId) -> NodeId {
        let Node { ty, shape, .. } = self[node].clone();
        let write = Write { indices: (0..shape.len()).map(Index::axis).collect(), values: node, accumulates: false };
        self.add(ArrayOp::Overlay(vec![write]), ty, &shape)
    }
}
