//! Copying nodes from one graph to another.

use overdub_ir::{Literal, Result, Scalar};
use smallvec::{SmallVec, smallvec};

use super::{ArrayOp, Graph, Index, Node, NodeId, Write};

impl ArrayOp {
    /// The nodes that it uses.
    pub fn operands(&self) -> SmallVec<[NodeId; 3]> {
        match self {
            ArrayOp::Buffer(_) | ArrayOp::Argument(_) | ArrayOp::Const(_) | ArrayOp::Position(_) => SmallVec::new(),
            ArrayOp::Map(_, args, _) => args[..].into(),
            ArrayOp::Read(source, indices) => indices.iter().filter_map(Index::computed).chain([*source]).collect(),
            &(ArrayOp::Reshape(source) | ArrayOp::Reduce(_, source)) => smallvec![source],
            &ArrayOp::MatMul(a, b) => smallvec![a, b],
            ArrayOp::Overlay(writes) => writes
                .iter()
                .flat_map(|write| write.indices.iter().filter_map(Index::computed).chain([write.values]))
                .collect(),
        }
    }

    pub(crate) fn has_effects(&self) -> bool {
        matches!(self, ArrayOp::Map(function, ..) if function.has_effects())
    }
}

/// `indices`, with each computed one replaced.
pub(crate) fn renamed(indices: &[Index], new: impl Fn(NodeId) -> NodeId) -> Vec<Index> {
    indices
        .iter()
        .map(|index| index.computed().map_or_else(|| index.clone(), |old| Index::Computed(new(old))))
        .collect()
}

impl Write {
    /// The write that sets all of an array of this rank.
    pub(crate) fn whole(values: NodeId, rank: usize) -> Write {
        Write { indices: (0..rank).map(Index::axis).collect(), values, accumulates: false }
    }
}

impl Graph {
    /// A node of another graph, with each operand replaced by one of the same type and shape. It is no buffer.
    pub(crate) fn remake(&mut self, node: &Node, new: impl Fn(NodeId) -> NodeId) -> Result<NodeId> {
        let op = match &node.op {
            ArrayOp::Buffer(_) | ArrayOp::Argument(_) => unreachable!("inputs are bound, not copied"),
            ArrayOp::Const(_) | ArrayOp::Position(_) => node.op.clone(),
            ArrayOp::Map(function, args, location) => ArrayOp::Map(
                function.clone().numbered(self.nodes.len()),
                args.iter().map(|&arg| new(arg)).collect(),
                location.clone(),
            ),
            ArrayOp::Read(source, indices) => return Ok(self.read(new(*source), renamed(indices, &new), &node.shape)),
            &ArrayOp::Reshape(source) => return self.reshape(new(source), &node.shape),
            &ArrayOp::Reduce(reducer, source) => ArrayOp::Reduce(reducer, new(source)),
            &ArrayOp::MatMul(a, b) => ArrayOp::MatMul(new(a), new(b)),
            ArrayOp::Overlay(writes) => {
                let remade = |write: &Write| Write {
                    indices: renamed(&write.indices, &new),
                    values: new(write.values),
                    ..*write
                };
                ArrayOp::Overlay(writes.iter().map(remade).collect())
            }
        };
        Ok(self.add(op, node.ty, &node.shape))
    }

    pub fn filled(&mut self, ty: Scalar, number: i128, shape: &[usize]) -> NodeId {
        self.constant(Literal::from_int(ty, number), shape)
    }

    pub fn zeros_like(&mut self, node: NodeId) -> NodeId {
        self.filled(self[node].ty, 0, &self[node].shape.clone())
    }
}
