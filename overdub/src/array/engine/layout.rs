//! Where an array is in memory.

use std::ops::Bound;

use overdub_ir::Scalar;
use smallvec::SmallVec;

use super::node::{Input, Operation};
use crate::array::owned::Shape;

#[derive(PartialEq)]
pub struct Layout<'a> {
    /// The lowest address.
    pub start: usize,
    pub ty: Scalar,
    pub shape: &'a [usize],
    /// Unless they are those of row-major order.
    pub strides: Option<&'a [isize]>,
}

impl Layout<'_> {
    /// The input and the [`Operation::Strided`] for a valid index or range that leaves some elements.
    pub fn part(&self, operation: &Operation) -> Option<(Input, Operation)> {
        let (axis, range) = match *operation {
            Operation::At { axis, index } => (axis, index..index.checked_add(1)?),
            Operation::Slice { axis, bounds: [start, end], step: 1 } => {
                let end = match end {
                    Bound::Included(last) => last.checked_add(1)?,
                    Bound::Excluded(end) => end,
                    Bound::Unbounded => *self.shape.get(axis)?,
                };
                let start = match start {
                    Bound::Included(start) => start,
                    Bound::Excluded(before) => before.checked_add(1)?,
                    Bound::Unbounded => 0,
                };
                (axis, start..end)
            }
            _ => return None,
        };
        let len =
            *self.shape.get(axis).filter(|&&len| range.end <= len && !range.is_empty() && !self.shape.contains(&0))?;
        let row_major = |axis: usize| self.shape[axis + 1..].iter().product::<usize>() as isize;
        let mut strides: SmallVec<[isize; 4]> =
            self.strides.map_or_else(|| (0..self.shape.len()).map(row_major).collect(), SmallVec::from);
        let (mut shape, stride) = (Shape::from(self.shape), strides[axis]);
        let skipped = if stride < 0 { len - range.end } else { range.start } * stride.unsigned_abs();
        shape[axis] = range.len();
        if let Operation::At { .. } = operation {
            shape.remove(axis);
            strides.remove(axis);
        }
        let reach = shape.iter().zip(&strides).map(|(len, stride)| (len - 1) * stride.unsigned_abs()).sum::<usize>();
        let start = self.start + skipped * self.ty.bytes() as usize;
        Some((Input::Slice { ty: self.ty, start, len: reach + 1 }, Operation::Strided(shape, strides)))
    }
}
