//! The arrays of the `ndarray` crate as operands and targets, with any strides and without copying.

use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};
use overdub_ir::Primitive;

use super::lazy::Call;
use super::operand::operands;
use super::target::targets;
use super::{Lazy, Operand, Operands, Target, ViewMut};
use crate::array::engine::node::{Input, Operation};

/// The array whose element at index zero is at `first`.
fn strided<T: Primitive>(first: *const T, shape: &[usize], strides: &[isize]) -> Input {
    let lowest = |(&len, &stride): (&usize, &isize)| len.saturating_sub(1) as isize * stride.min(0);
    let start = first.wrapping_offset(shape.iter().zip(strides).map(lowest).sum()).expose_provenance();
    Input::node(Operation::Strided(shape.into(), strides.into()), [Input::Slice { ty: T::TYPE, start, len: 0 }])
}

operands! {
    ['b: 'a, D: Dimension,] ArrayView<'b, T, D>, |self| Lazy::new(strided(self.as_ptr(), self.shape(), self.strides()));
    [S: Data<Elem = T>, D: Dimension,] &'a ArrayBase<S, D, T>, |self| self.view().into_lazy();
    [D: Dimension,] &'a ArrayRef<T, D>, |self| self.view().into_lazy();
}

fn writable<'a, T: Primitive, D: Dimension>(mut view: ArrayViewMut<'a, T, D>) -> ViewMut<'a, T> {
    ViewMut::new(strided(view.as_mut_ptr(), view.shape(), view.strides()))
}

targets! {
    ['b: 'a, D: Dimension,] ArrayViewMut<'b, T, D>, |self| writable(self);
    [S: DataMut<Elem = T>, D: Dimension,] &'a mut ArrayBase<S, D, T>, |self| writable(self.view_mut());
    [D: Dimension,] &'a mut ArrayRef<T, D>, |self| writable(self.view_mut());
}
