//! Gathers and scatters along one axis.

use overdub_ir::{Result, Scalar};

use super::{ArrayOp, Function, Graph, Index, NodeId, Write};
use crate::{Affine, Shape};

impl Graph {
    /// The subscripts of `array`, and their shape, when the axes of `indices` take the place of its `axis`.
    fn subscripts(&mut self, array: NodeId, axis: usize, indices: NodeId) -> Result<(Vec<Index>, Shape)> {
        let (len, own, inner) = (self.length(array, axis)?, self[array].shape.clone(), self[indices].shape.clone());
        let shape: Shape = own[..axis].iter().chain(&inner).chain(&own[axis + 1..]).copied().collect();
        self.check_size(&shape)?;
        let message = format!("an index is outside axis {axis} of {}", self.describe(array, "the array"));
        let len = self.position(Affine::constant(len as i64), &[])?;
        let len = self.cast(len, Scalar::INDEX)?;
        let checked = self.map(Function::CheckIndex(message.into()), &[indices, len])?;
        let spread = self.read(checked, (axis..axis + inner.len()).map(Index::axis).collect(), &shape);
        let after = (axis + inner.len()..shape.len()).map(Index::axis);
        Ok(((0..axis).map(Index::axis).chain([Index::Computed(spread)]).chain(after).collect(), shape))
    }

    /// The parts of `array` at `indices` along `axis`.
    pub fn gather(&mut self, array: NodeId, axis: usize, indices: NodeId) -> Result<NodeId> {
        let (subscripts, shape) = self.subscripts(array, axis, indices)?;
        Ok(self.read(array, subscripts, &shape))
    }

    /// `base`, with `values` added to the parts that [`gather`](Self::gather) would read.
    pub fn scatter_add(&mut self, base: NodeId, axis: usize, indices: NodeId, values: NodeId) -> Result<NodeId> {
        let (subscripts, shape) = self.subscripts(base, axis, indices)?;
        let values = self.stretch(values, &shape, &format!("the indexed part (shape {shape:?})"))?;
        let (ty, own) = (self[base].ty, self[base].shape.clone());
        if own.contains(&0) && !shape.contains(&0) {
            return Err(self.mismatch(format!("axis {axis} of {} is empty", self.describe(base, "the array"))));
        }
        let writes = vec![Write::whole(base, own.len()), Write { indices: subscripts, values, accumulates: true }];
        Ok(self.add(ArrayOp::Overlay(writes), ty, &own))
    }

    /// Elements of a flat `array`, at an address that stays inside it.
    pub fn strided(&mut self, array: NodeId, address: Affine, shape: &[usize]) -> NodeId {
        self.read(array, vec![Index::Affine(address)], shape)
    }

    /// The array with axis `from` moved to the place `to`.
    pub fn move_axis(&mut self, node: NodeId, from: usize, to: usize) -> Result<NodeId> {
        self.length(node, from.max(to))?;
        let mut axes: Vec<usize> = (0..self[node].shape.len()).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.permute(node, &axes)
    }
}
