//! Operations that only rearrange elements.

use std::ops::Bound;

use overdub_ir::Result;

use super::{ArrayOp, Graph, Index, Node, NodeId, Place, Write};
use crate::{Affine, Shape};

impl Graph {
    /// The array of `shape` whose elements are those of `source` at `indices`, which are in bounds.
    pub(crate) fn read(&mut self, source: NodeId, indices: Vec<Index>, shape: &[usize]) -> NodeId {
        let Node { op, ty, shape: before } = self[source].clone();
        let tidy = |index| if let Index::Affine(affine) = index { Index::Affine(affine.within(shape)) } else { index };
        let indices: Vec<Index> = indices.into_iter().map(tidy).collect();
        let Some(affines) = Index::all_affine(&indices) else {
            return self.add(ArrayOp::Read(source, indices), ty, shape);
        };
        if before[..] == *shape && (0..shape.len()).all(|axis| affines[axis] == Affine::variable(axis).within(shape)) {
            return source;
        }
        let composed = |affine: &Affine| affine.substitute(|axis| affines[axis].clone());
        let op = match op {
            ArrayOp::Const(_) | ArrayOp::Argument(_) => op,
            ArrayOp::Position(position) => ArrayOp::Position(composed(&position)),
            ArrayOp::Buffer(Place { buffer, address }) if !self.keeps_views => {
                ArrayOp::Buffer(Place { buffer, address: composed(&address) })
            }
            ArrayOp::Read(inner, indices) if let Some(indices) = Index::all_affine(&indices) => {
                ArrayOp::Read(inner, indices.iter().map(|index| Index::Affine(composed(index))).collect())
            }
            _ => ArrayOp::Read(source, indices),
        };
        self.add(op, ty, shape)
    }

    pub fn broadcast_to(&mut self, node: NodeId, shape: &[usize]) -> Result<NodeId> {
        self.stretch(node, shape, &format!("the shape {shape:?}"))
    }

    /// Broadcasts `node` to `shape`, which is that of `goal`.
    pub(super) fn stretch(&mut self, node: NodeId, shape: &[usize], goal: &str) -> Result<NodeId> {
        self.check_size(shape)?;
        let (own, array) = (self[node].shape.clone(), || self.describe(node, "the array"));
        let Some(extra) = shape.len().checked_sub(own.len()) else {
            return Err(self.mismatch(format!("{} has more axes than {goal}", array())));
        };
        let index = |(axis, &len): (usize, &usize)| match shape[axis + extra] {
            _ if len == 1 => Ok(Index::Affine(Affine::default())),
            wanted if wanted == len => Ok(Index::axis(axis + extra)),
            wanted => Err(self.mismatch(format!(
                "axis {axis} of {} has length {len}, but axis {} of {goal} has {wanted}",
                array(),
                axis + extra
            ))),
        };
        let indices = own.iter().enumerate().map(index).collect::<Result<_>>()?;
        Ok(self.read(node, indices, shape))
    }

    pub(crate) fn length(&self, node: NodeId, axis: usize) -> Result<usize> {
        let missing = || self.mismatch(format!("{} has no axis {axis}", self.describe(node, "the array")));
        self[node].shape.get(axis).copied().ok_or_else(missing)
    }

    pub(super) fn check_axes(&self, node: NodeId, axes: &[usize]) -> Result<()> {
        for (place, &axis) in axes.iter().enumerate() {
            self.length(node, axis)?;
            if axes[..place].contains(&axis) {
                return Err(
                    self.mismatch(format!("axis {axis} of {} is listed twice", self.describe(node, "the array")))
                );
            }
        }
        Ok(())
    }

    /// The array whose axes are these of `node`.
    pub fn permute(&mut self, node: NodeId, axes: &[usize]) -> Result<NodeId> {
        self.check_axes(node, axes)?;
        let index = |axis| {
            let missing =
                || self.mismatch(format!("axis {axis} of {} is not listed", self.describe(node, "the array")));
            axes.iter().position(|&listed| listed == axis).map(Index::axis).ok_or_else(missing)
        };
        let indices = (0..self[node].shape.len()).map(index).collect::<Result<_>>()?;
        let shape: Shape = axes.iter().map(|&axis| self[node].shape[axis]).collect();
        Ok(self.read(node, indices, &shape))
    }

    /// Every `step`th element of a range of one axis. A negative step starts at the range's end.
    pub fn slice(&mut self, node: NodeId, axis: usize, bounds: [Bound<usize>; 2], step: isize) -> Result<NodeId> {
        let len = self.length(node, axis)?;
        let [start, end] =
            [(bounds[0], 0, false), (bounds[1], len, true)].map(|(bound, default, is_end)| match bound {
                Bound::Included(index) => index.saturating_add(is_end.into()),
                Bound::Excluded(index) => index.saturating_add((!is_end).into()),
                Bound::Unbounded => default,
            });
        if start > end || end > len {
            let array = self.describe(node, "the array");
            return Err(self
                .mismatch(format!("{start}..{end} is not a range of axis {axis} of {array}, whose length is {len}")));
        }
        if step == 0 {
            return Err(
                self.mismatch(format!("the step along axis {axis} of {} is zero", self.describe(node, "the array")))
            );
        }
        let mut shape = self[node].shape.clone();
        let mut indices: Vec<Index> = (0..shape.len()).map(Index::axis).collect();
        let first = if step > 0 { start as i64 } else { end as i64 - 1 };
        indices[axis] = Index::Affine(Affine::constant(first).plus(step as i64, &Affine::variable(axis)));
        shape[axis] = (end - start).div_ceil(step.unsigned_abs());
        Ok(self.read(node, indices, &shape))
    }

    /// The elements at one index of an axis, without that axis.
    pub fn at(&mut self, node: NodeId, axis: usize, index: usize) -> Result<NodeId> {
        let len = self.length(node, axis)?;
        if index >= len {
            let array = self.describe(node, "the array");
            return Err(
                self.mismatch(format!("index {index} is outside axis {axis} of {array}, whose length is {len}"))
            );
        }
        let mut shape = self[node].shape.clone();
        shape.remove(axis);
        let mut indices: Vec<Index> = (0..shape.len()).map(Index::axis).collect();
        indices.insert(axis, Index::Affine(Affine::constant(index as i64)));
        Ok(self.read(node, indices, &shape))
    }

    pub fn insert_axis(&mut self, node: NodeId, axis: usize) -> Result<NodeId> {
        let mut shape = self[node].shape.clone();
        axis.checked_sub(1).map_or(Ok(0), |before| self.length(node, before))?;
        shape.insert(axis, 1);
        self.reshape(node, &shape)
    }

    /// The same elements in row-major order, with another shape.
    pub fn reshape(&mut self, node: NodeId, shape: &[usize]) -> Result<NodeId> {
        self.check_size(shape)?;
        let Node { op, ty, shape: before } = self[node].clone();
        let [count, wanted] = [&before[..], shape].map(|shape| shape.iter().product::<usize>());
        if count != wanted {
            let array = self.describe(node, "the array");
            return Err(self.mismatch(format!("{array} has {count} elements, but the shape {shape:?} has {wanted}")));
        }
        let op = match op {
            ArrayOp::Const(_) | ArrayOp::Argument(_) => op,
            ArrayOp::Buffer(_) if count == 0 && self.keeps_views => ArrayOp::Reshape(node),
            ArrayOp::Buffer(_) if count == 0 => {
                ArrayOp::Buffer(Place { address: Affine::default(), ..self.place(node) })
            }
            _ if count == 0 => op,
            ArrayOp::Buffer(Place { buffer, address })
                if !self.keeps_views
                    && let Some(address) = reshaped(&address, &before, shape) =>
            {
                ArrayOp::Buffer(Place { buffer, address })
            }
            _ => {
                let index = |axis| reshaped(&Affine::variable(axis), &before, shape).map(Index::Affine);
                match (0..before.len()).map(index).collect() {
                    Some(indices) => return Ok(self.read(node, indices, shape)),
                    None => ArrayOp::Reshape(node),
                }
            }
        };
        Ok(self.add(op, ty, shape))
    }

    /// The place of an array that is in a buffer.
    pub(crate) fn place(&self, node: NodeId) -> Place {
        let ArrayOp::Buffer(place) = &self[node].op else { unreachable!("the node is a buffer") };
        place.clone()
    }

    /// Fails unless elements can be written to `node`.
    pub fn check_target(&self, node: NodeId) -> Result<()> {
        if matches!(self[node].op, ArrayOp::Buffer(_)) {
            return Ok(());
        }
        let message = format!("the output's strides can't give it the shape {:?}", self[node].shape);
        Err(self.mismatch(message).with_help("reshape the lazy array instead"))
    }

    pub fn concatenate(&mut self, axis: usize, parts: &[NodeId]) -> Result<NodeId> {
        let &first = parts.first().ok_or_else(|| self.mismatch("there are no arrays to concatenate".into()))?;
        self.length(first, axis)?;
        let (mut shape, mut writes) = (self[first].shape.clone(), Vec::new());
        shape[axis] = 0;
        for (place, &part) in parts.iter().enumerate() {
            let own = &self[part].shape;
            let both = || (self.describe(first, "part 1"), self.describe(part, &format!("part {}", place + 1)));
            if own.len() != shape.len() {
                return Err(self.mismatch(format!("{} and {} differ in rank", both().0, both().1)));
            }
            if let Some(other) = (0..shape.len()).find(|&other| other != axis && own[other] != shape[other]) {
                let ((one, part), lengths) = (both(), [shape[other], own[other]]);
                let message =
                    format!("axis {other} of {one} has length {}, but that of {part} has {}", lengths[0], lengths[1]);
                return Err(self.mismatch(message));
            }
            let index = |own| Affine::variable(own).shifted(if own == axis { shape[axis] as i64 } else { 0 });
            let indices = (0..shape.len()).map(index).map(Index::Affine).collect();
            writes.push(Write { indices, values: part, accumulates: false });
            shape[axis] = shape[axis].saturating_add(own[axis]);
        }
        self.check_size(&shape)?;
        Ok(self.add(ArrayOp::Overlay(writes), self[first].ty, &shape))
    }
}

/// `affine`, a function of the axes of `before`, as one of the axes of `after`, if it is affine there too. The two shapes
/// have the same count of elements, which is not zero.
pub(crate) fn reshaped(affine: &Affine, before: &[usize], after: &[usize]) -> Option<Affine> {
    let mut old_axes = (0..before.len()).rev().filter(|&axis| before[axis] > 1);
    // The step that the next new axis takes, and how many such steps lie evenly in the old axes so far.
    let (mut stride, mut room) = (0_i64, 1_usize);
    let mut strides = vec![0; after.len()];
    for (axis, &len) in after.iter().enumerate().rev().filter(|(_, len)| **len > 1) {
        while !room.is_multiple_of(len) {
            let old = old_axes.next()?;
            if room == 1 {
                stride = affine.coefficient(old);
            } else if stride.wrapping_mul(room as i64) != affine.coefficient(old) {
                return None;
            }
            room *= before[old];
        }
        strides[axis] = stride;
        (stride, room) = (stride.wrapping_mul(len as i64), room / len);
    }
    Some(Affine::strided(affine.constant, strides))
}
