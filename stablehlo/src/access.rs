//! Reads, writes and reductions. Slices, transposes and broadcasts are used wherever they will do, since XLA can shard
//! those. Anything else is a gather or a scatter.

use overdub_arrays::block::ArrayType;
use overdub_arrays::{Affine, Shape};
use overdub_ir::{Literal, Scalar};

use crate::text::{Hlo, Tensor, list, numbers};

/// An index into one axis, for each element of some shape.
#[derive(Clone)]
pub enum Subscript<'h> {
    Affine(Affine),
    Computed(Tensor<'h>),
}

/// A box of elements. For each axis it has the least index, the step, the length, and the variable that runs along it.
struct Window(Vec<(usize, i64, usize, Option<usize>)>);

impl Window {
    fn of(subscripts: &[Subscript<'_>], shape: &[usize]) -> Option<Window> {
        let mut window = Window(Vec::new());
        for subscript in subscripts {
            let Subscript::Affine(affine) = subscript else { return None };
            let (affine, least) = (affine.clone().within(shape), affine.bounds(shape)[0] as usize);
            window.0.push(match *affine.terms() {
                [] => (least, 1, 1, None),
                [(variable, step)] if !window.variables().contains(&variable) => {
                    (least, step, shape[variable], Some(variable))
                }
                _ => return None,
            });
        }
        Some(window)
    }

    fn variables(&self) -> Vec<usize> {
        self.0.iter().filter_map(|axis| axis.3).collect()
    }

    fn reversed<'h>(&self, tensor: Tensor<'h>) -> Tensor<'h> {
        let axes: Vec<usize> = (0..self.0.len()).filter(|&axis| self.0[axis].1 < 0).collect();
        if axes.is_empty() {
            tensor
        } else {
            tensor.reshaping("reverse", &numbers("dimensions", axes), &tensor.shape())
        }
    }

    fn cut<'h>(&self, source: Tensor<'h>) -> Tensor<'h> {
        let shape: Shape = self.0.iter().map(|axis| axis.2).collect();
        if shape == source.shape() {
            return source;
        }
        let attributes = [
            numbers("start_indices", self.0.iter().map(|axis| axis.0)),
            numbers(
                "limit_indices",
                self.0.iter().map(|axis| axis.0 + (axis.2 - 1) * axis.1.unsigned_abs() as usize + 1),
            ),
            numbers("strides", self.0.iter().map(|axis| axis.1.unsigned_abs() as usize)),
        ];
        source.reshaping("slice", &list(attributes), &shape)
    }
}

/// If `address` covers a stretch of a flat array as rows do, that stretch, its shape, and the subscripts in that.
fn unflattened<'h>(subscripts: &[Subscript<'h>], shape: &[usize]) -> Option<(Window, Shape, Vec<Subscript<'h>>)> {
    let [Subscript::Affine(address)] = subscripts else { return None };
    let mut terms = address.clone().within(shape).terms().to_vec();
    terms.sort_by_key(|term| std::cmp::Reverse(term.1));
    let rows: Shape = terms.iter().map(|term| shape[term.0]).collect();
    let is_dense = terms.iter().map(|term| term.1).eq(Affine::row_major(&rows).terms().iter().map(|term| term.1));
    let window = Window(vec![(address.constant as usize, 1, rows.iter().product(), None)]);
    is_dense.then(|| (window, rows, terms.iter().map(|term| Subscript::Affine(Affine::variable(term.0))).collect()))
}

impl Hlo {
    /// The value of `affine` at each element of `shape`, as an `i64`.
    pub fn position(&self, affine: &Affine, shape: &[usize]) -> Tensor<'_> {
        let term = |&(axis, step): &(usize, i64)| {
            let iota = self.op("iota", &[], &format!("iota_dimension = {axis} : i64"), Scalar::I64, shape);
            if step == 1 { iota } else { iota * i128::from(step) }
        };
        match affine.terms().iter().map(term).reduce(|sum, term| sum + term) {
            Some(sum) if affine.constant == 0 => sum,
            Some(sum) => sum + i128::from(affine.constant),
            None => self.splat(affine.constant.into(), shape),
        }
    }

    /// The subscripts along a new last axis.
    fn indices<'h>(&'h self, subscripts: &[Subscript<'h>], shape: &[usize]) -> Tensor<'h> {
        let column = |subscript: &Subscript<'h>| match subscript {
            Subscript::Affine(affine) => self.position(affine, shape),
            Subscript::Computed(index) => index.convert(Scalar::I64).widened(shape),
        };
        let columns: Vec<_> = subscripts.iter().map(|own| column(own).reshape(&[shape, &[1]].concat())).collect();
        let attribute = format!("dimension = {} : i64", shape.len());
        self.op("concatenate", &columns, &attribute, Scalar::I64, &[shape, &[columns.len()]].concat())
    }

    /// The region that combines two scalars.
    fn combiner<'h>(&'h self, ty: Scalar, combine: impl FnOnce(Tensor<'h>, Tensor<'h>) -> Tensor<'h>) -> String {
        let Ok(region) = self.region::<std::convert::Infallible>(vec![ArrayType::new(ty, &[]); 2], |own| {
            Ok(vec![combine(own[0], own[1])])
        });
        region
    }
}

impl<'h> Tensor<'h> {
    fn reshaping(self, name: &str, attributes: &str, shape: &[usize]) -> Tensor<'h> {
        match self.literal() {
            Some(literal) => self.hlo.splat(literal, shape),
            None => self.hlo.op(name, &[self], attributes, self.ty(), shape),
        }
    }

    pub fn reshape(self, shape: &[usize]) -> Tensor<'h> {
        if self.shape()[..] == *shape { self } else { self.reshaping("reshape", "", shape) }
    }

    /// Repeated, so that its axes are the `axes` of `shape`, which rise.
    fn spread(self, axes: impl IntoIterator<Item = usize>, shape: &[usize]) -> Tensor<'h> {
        if self.shape()[..] == *shape {
            self
        } else {
            self.reshaping("broadcast_in_dim", &numbers("broadcast_dimensions", axes), shape)
        }
    }

    /// Repeated along new last axes.
    pub fn widened(self, shape: &[usize]) -> Tensor<'h> {
        self.spread(0..self.shape().len(), shape)
    }

    /// With its axes, which stand for the variables `from`, in the order of those in `to`.
    fn reordered(self, from: &[usize], to: &[usize]) -> Tensor<'h> {
        let axes: Vec<usize> = to.iter().filter_map(|wanted| from.iter().position(|own| own == wanted)).collect();
        let shape: Shape = axes.iter().map(|&axis| self.shape()[axis]).collect();
        if from == to { self } else { self.reshaping("transpose", &numbers("permutation", axes), &shape) }
    }

    /// The tensor of `shape` with the elements at `subscripts`. Those that are affine are in bounds.
    pub fn read(self, subscripts: &[Subscript<'h>], shape: &[usize]) -> Tensor<'h> {
        let (hlo, rank) = (self.hlo, subscripts.len());
        if shape.contains(&0) || self.shape().contains(&0) {
            return hlo.zeros(self.ty(), shape);
        }
        if let Some(window) = Window::of(subscripts, shape) {
            let (variables, mut sorted) = (window.variables(), window.variables());
            sorted.sort_unstable();
            let lengths: Shape = variables.iter().map(|&variable| shape[variable]).collect();
            return window
                .reversed(window.cut(self))
                .reshape(&lengths)
                .reordered(&variables, &sorted)
                .spread(sorted, shape);
        }
        if let Some((window, rows, subscripts)) = unflattened(subscripts, shape) {
            return window.cut(self).reshape(&rows).read(&subscripts, shape);
        }
        if let ([Subscript::Computed(index)], []) = (subscripts, shape) {
            return self.row(*index);
        }
        let (axes, last) = (list(0..rank), shape.len());
        let attributes = format!(
            "dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [{axes}], start_index_map = [{axes}], index_vector_dim = {last}>, {}",
            numbers("slice_sizes", vec![1; rank])
        );
        hlo.op("gather", &[self, hlo.indices(subscripts, shape)], &attributes, self.ty(), shape)
    }

    /// With `values` put at, or added to, the elements at `subscripts`.
    pub fn write(self, subscripts: &[Subscript<'h>], values: Tensor<'h>, accumulates: bool) -> Tensor<'h> {
        let (hlo, shape) = (self.hlo, values.shape());
        let combine = |old: Tensor<'h>, new| match (accumulates, old.ty()) {
            (false, _) => new,
            (true, Scalar::Bool) => old | new,
            (true, _) => old + new,
        };
        if shape.contains(&0) || self.shape().contains(&0) {
            return self;
        }
        let long: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
        let is_solid =
            |window: &Window| window.variables().len() == long.len() && window.0.iter().all(|axis| axis.1.abs() == 1);
        if let Some(window) = Window::of(subscripts, &shape).filter(is_solid) {
            let values = values.reshape(&long.iter().map(|&axis| shape[axis]).collect::<Shape>());
            let values = values
                .reordered(&long, &window.variables())
                .reshape(&window.0.iter().map(|axis| axis.2).collect::<Shape>());
            let values = window.reversed(values);
            return self.put(&window, if accumulates { combine(window.cut(self), values) } else { values });
        }
        if let Some((window, rows, inner)) = unflattened(subscripts, &shape).filter(|own| own.1.len() > 1) {
            let part = window.cut(self).reshape(&rows).write(&inner, values, accumulates);
            return self.put(&window, part.reshape(&[window.0[0].2]));
        }
        if subscripts.is_empty() {
            return self.reshape(&[1]).write(&[Subscript::Affine(Affine::default())], values, accumulates).reshape(&[]);
        }
        if let ([Subscript::Computed(index)], [], false) = (subscripts, &shape[..], accumulates) {
            return self.with_row(*index, values);
        }
        let (axes, last) = (list(0..subscripts.len()), shape.len());
        let attributes = format!(
            "scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [{axes}], scatter_dims_to_operand_dims = [{axes}], index_vector_dim = {last}>"
        );
        let operands = [self, hlo.indices(subscripts, &shape), values];
        hlo.push("scatter", &operands, &[hlo.combiner(self.ty(), combine)], &attributes, vec![self.array_type()])[0]
    }

    fn put(self, window: &Window, part: Tensor<'h>) -> Tensor<'h> {
        if part.shape() == self.shape() {
            return part;
        }
        let operands = [self, part].into_iter().chain(window.0.iter().map(|axis| self.hlo.constant(axis.0 as i64)));
        self.hlo.op("dynamic_update_slice", &operands.collect::<Vec<_>>(), "", self.ty(), &self.shape())
    }

    /// The indices at which a row starts.
    fn corner(self, index: Tensor<'h>) -> Vec<Tensor<'h>> {
        [index.convert(Scalar::I64)]
            .into_iter()
            .chain((1..self.shape().len()).map(|_| self.hlo.constant(0_i64)))
            .collect()
    }

    /// The elements at one index of the first axis.
    pub fn row(self, index: Tensor<'h>) -> Tensor<'h> {
        let shape = [&[1], &self.shape()[1..]].concat();
        let operands = [vec![self], self.corner(index)].concat();
        self.hlo
            .op("dynamic_slice", &operands, &numbers("slice_sizes", shape.clone()), self.ty(), &shape)
            .reshape(&shape[1..])
    }

    pub fn with_row(self, index: Tensor<'h>, row: Tensor<'h>) -> Tensor<'h> {
        let operands = [vec![self, row.reshape(&[&[1], &row.shape()[..]].concat())], self.corner(index)].concat();
        self.hlo.op("dynamic_update_slice", &operands, "", self.ty(), &self.shape())
    }

    /// Reduced over the axes past `rank`.
    pub fn reduce(
        self,
        rank: usize,
        identity: Literal,
        combine: impl FnOnce(Tensor<'h>, Tensor<'h>) -> Tensor<'h>,
    ) -> Tensor<'h> {
        let (hlo, shape) = (self.hlo, self.shape());
        if rank == shape.len() {
            return self;
        }
        let (operands, result) = ([self, hlo.constant(identity)], ArrayType::new(self.ty(), &shape[..rank]));
        hlo.push(
            "reduce",
            &operands,
            &[hlo.combiner(self.ty(), combine)],
            &numbers("dimensions", rank..shape.len()),
            vec![result],
        )[0]
    }

    pub fn any(self) -> Tensor<'h> {
        self.reduce(0, false.into(), |a, b| a | b)
    }
}
