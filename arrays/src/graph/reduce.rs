//! Reductions and matrix products.

use overdub_ir::{Literal, Result, Scalar, ScalarOp};

use super::{ArrayOp, Graph, Labelled, NodeId};
use crate::{Reducer, Shape};

impl Graph {
    /// Reduces over `axes`, and drops them. The position of an extreme counts through those in row-major order.
    pub fn reduce(&mut self, reducer: Reducer, node: NodeId, axes: &[usize]) -> Result<NodeId> {
        self.check_axes(node, axes)?;
        let (ty, own) = (self[node].ty, self[node].shape.clone());
        let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..own.len()).partition(|axis| axes.contains(axis));
        let shape: Shape = kept.iter().map(|&axis| own[axis]).collect();
        let count: usize = reduced.iter().map(|&axis| own[axis]).product();
        let (takes, wanted) = match reducer {
            Reducer::Any | Reducer::All => (ty == Scalar::Bool, "bools"),
            Reducer::Mean => (ty.is_float(), "floats"),
            _ => (ty.is_float() || ty.is_int(), "numbers"),
        };
        if !takes {
            let error = self.mismatch(format!("`{}` takes {wanted}, not `{ty}`", reducer.name()));
            return Err(error.with_help("convert with `as`; bools are reduced by `any` and `all`"));
        }
        match reducer {
            Reducer::Mean => {
                let sum = self.reduce(Reducer::Sum, node, axes)?;
                // A position is passed to the kernel, where a constant would be compiled in.
                let count = self.position(crate::Affine::constant(count as i64), &[])?;
                let count = self.cast(count, ty)?;
                self.apply(ScalarOp::Div, &[sum, count])
            }
            Reducer::Sum | Reducer::Any if count == 0 => Ok(self.constant(Literal::from_int(ty, 0), &shape)),
            Reducer::Product | Reducer::All if count == 0 => Ok(self.constant(Literal::from_int(ty, 1), &shape)),
            _ if let Some(empty) = reduced.iter().find(|&&axis| own[axis] == 0) => {
                let array = self.describe(node, "the array");
                Err(self.mismatch(format!("axis {empty} of {array} is empty, so it has no `{}`", reducer.name())))
            }
            Reducer::ArgMin
            | Reducer::ArgMax
            | Reducer::Sum
            | Reducer::Product
            | Reducer::Min
            | Reducer::Max
            | Reducer::Any
            | Reducer::All => {
                let source = self.permute(node, &[kept, reduced].concat())?;
                let ty = if matches!(reducer, Reducer::ArgMin | Reducer::ArgMax) { Scalar::INDEX } else { ty };
                Ok(self.add(ArrayOp::Reduce(reducer, source), ty, &shape))
            }
        }
    }

    /// NumPy's `matmul`: a product on the last two axes, where a vector stands for a row on the left and for a column on the
    /// right. The other axes broadcast.
    pub fn matmul(&mut self, left: NodeId, right: NodeId) -> Result<NodeId> {
        let nodes = [left, right];
        let describe = |place: usize| self.describe(nodes[place], ["the left factor", "the right factor"][place]);
        let [a, b] = nodes.map(|node| self[node].shape.clone());
        if let Some(place) = [&a, &b].iter().position(|shape| shape.is_empty()) {
            return Err(self.mismatch(format!("{} of `matmul` has no axes", describe(place))));
        }
        let inner = [a.len() - 1, b.len().saturating_sub(2)];
        if a[inner[0]] != b[inner[1]] {
            return Err(self.mismatch(format!(
                "axis {} of {} has length {}, but axis {} of {} has {}",
                inner[0],
                describe(0),
                a[inner[0]],
                inner[1],
                describe(1),
                b[inner[1]]
            )));
        }
        let batches = [&a, &b].map(|shape| &shape[..shape.len().saturating_sub(2)]);
        let batch = self.common_shape(&batches, describe)?;
        let [row, column, summed] = [0, 1, 2].map(|place| batch.len() + place);
        let mut factors = Vec::new();
        for (node, own, matrix) in [(left, batches[0], [row, summed]), (right, batches[1], [summed, column])] {
            let matrix = if self[node].shape.len() == 1 { &[summed][..] } else { &matrix };
            let labels = (batch.len() - own.len()..batch.len()).chain(matrix.iter().copied()).collect();
            let mut factor = Labelled { node, labels };
            // An axis that broadcasts is one that the factor doesn't have.
            for axis in (0..own.len()).rev().filter(|&axis| own[axis] != batch[batch.len() - own.len() + axis]) {
                factor.node = self.at(factor.node, axis, 0)?;
                factor.labels.remove(axis);
            }
            factors.push(factor);
        }
        Ok(self.contract(factors, &[summed])?.node)
    }
}
