//! Derivatives of traced closures. Each is by the tree that it is given: what the closure captures is held fixed.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use overdub_arrays::Affine;
use overdub_arrays::block::{ArrayType, Block, Rules};
use overdub_arrays::graph::NodeId;
use overdub_ir::{Error, ErrorKind, Location, Result, Scalar, ScalarOp};
use overdub_passes::{Forward, chain_rule};

use super::lowering::{Stored, Watched};
use super::scope::{Bound, Closed, Kind, Step, with_scopes};
use super::structure::Token;
use super::{Structure, Traced, Tracers, Tree, run};
use crate::array::engine::node::{Input, Operation};
use crate::array::{Float, Operand};
use crate::{Array, Lazy};

const RULES: Rules = Rules {
    of_op: chain_rule,
    forward: |module, place| module.apply(Forward::new([place]).rules(crate::autodiff::rules())),
};

/// A closure that has been traced at a point.
struct Linearised {
    point: Bound,
    body: Closed,
}

impl Linearised {
    fn new<X: Tree, Y: Tree>(step: &Step, point: X, function: impl FnOnce(X::Traced) -> Y) -> Linearised {
        let point = step.bind(&point);
        if let Some(own) = point.structure.types.iter().find(|own| !own.ty.is_float()) {
            let error = Error::new(
                ErrorKind::Mismatch,
                format!("a derivative is by floats, but {} holds a {own}", point.structure),
            );
            step.fail(error.with_help("let the closure capture that array, or cast it first"));
        }
        Linearised { body: step.close(Kind::Derivative, &point.structure, function), point }
    }

    fn operands(&self) -> Vec<NodeId> {
        [&self.point.nodes[..], &self.body.captures].concat()
    }
}

/// The outputs of `body`, and the cotangents of its first `count` inputs, given those of its first outputs.
fn pull(
    block: &mut Block,
    body: &Block,
    operands: &[NodeId],
    count: usize,
    seeds: &[NodeId],
) -> Result<[Vec<NodeId>; 2]> {
    let recording =
        block.record(body, operands, &(0..operands.len()).map(|place| place < count).collect::<Vec<_>>())?;
    let cotangents = block.pull_back(&recording, &seeds.iter().copied().map(Some).collect::<Vec<_>>(), RULES)?;
    Ok([recording.outputs(), block.or_zeros(&cotangents[..count], operands)])
}

/// `linear` of the operands and of each unit array of this type. The results have a new first axis for those.
fn on_each_unit(
    block: &mut Block,
    operands: &[NodeId],
    unit: &ArrayType,
    linear: impl FnOnce(&mut Block, &[NodeId], NodeId) -> Result<Vec<NodeId>>,
) -> Result<Vec<NodeId>> {
    let (len, types) = (unit.count(), block.types(operands).into_iter().chain([unit.clone()]));
    let body = Block::build(types, |new, inputs| linear(new, &inputs[..operands.len()], inputs[operands.len()]))?;
    let (graph, shape) = (&mut block.graph, unit.clone().stacked(len).shape);
    let element = Affine::row_major(&unit.shape).substitute(|axis| Affine::variable(axis + 1));
    let (distance, zero) =
        (graph.position(element.plus(-1, &Affine::variable(0)), &shape)?, graph.filled(Scalar::I64, 0, &[]));
    let is_diagonal = graph.apply(ScalarOp::Eq, &[distance, zero])?;
    let units = graph.cast(is_diagonal, unit.ty)?;
    let inputs: Vec<bool> = (0..=operands.len()).map(|place| place == operands.len()).collect();
    block.batch(&body, &[operands, &[units]].concat(), &inputs, &vec![true; body.outputs.len()], len)
}

/// The Jacobian of each output of `body` by its input at `place`, in forward mode.
fn columns(block: &mut Block, body: &Block, operands: &[NodeId], place: usize) -> Result<Vec<NodeId>> {
    let input = block.type_of(operands[place]);
    let stacked = on_each_unit(block, operands, &input, |new, operands, unit| {
        let tangents: Vec<_> = (0..operands.len()).map(|own| (own == place).then_some(unit)).collect();
        let (values, tangents) = new.push_forward(body, operands, &tangents, RULES)?;
        Ok(new.or_zeros(&tangents, &values))
    })?;
    let arrange = |(stacked, output): (NodeId, ArrayType)| {
        let moved = block.graph.move_axis(stacked, 0, output.shape.len())?;
        block.graph.reshape(moved, &[&output.shape[..], &input.shape].concat())
    };
    stacked.into_iter().zip(body.types(&body.outputs)).map(arrange).collect()
}

/// The result of `function` at `point`, and its gradient: a tree like `point`. The result is one float, or a tree whose
/// first array is that float and whose others just come along.
///
/// ```
/// use overdub::trace::{run, value_and_grad};
///
/// let (value, (by_a, by_b)) = run((2.0_f64, 5.0_f64), |both| value_and_grad(both, |(a, b)| &a * &a * b))?;
/// assert_eq!([value[0], by_a[0], by_b[0]], [20.0, 20.0, 4.0]);
/// # Ok::<(), overdub::Error>(())
/// ```
#[track_caller]
pub fn value_and_grad<X: Tree, Y: Tree>(point: X, function: impl FnOnce(X::Traced) -> Y) -> (Y::Traced, X::Traced) {
    with_gradient(&Step::new(), point, function)
}

fn with_gradient<X: Tree, Y: Tree>(
    step: &Step,
    point: X,
    function: impl FnOnce(X::Traced) -> Y,
) -> (Y::Traced, X::Traced) {
    let at = Linearised::new(step, point, function);
    let Linearised { point, body } = &at;
    step.finish(&Structure::tuple([&body.results, &point.structure]), |block| {
        let Some(value) = body.results.types.first().filter(|own| own.ty.is_float() && own.shape.is_empty()) else {
            let error =
                Error::new(ErrorKind::Mismatch, format!("a gradient is that of one float, not of {}", body.results));
            return Err(error.with_help("reduce it with `sum`, or use `jacobian` or `vjp`"));
        };
        let one = block.graph.filled(value.ty, 1, &[]);
        Ok(pull(block, &body.block, &at.operands(), point.nodes.len(), &[one])?.concat())
    })
}

/// The gradient of `function`, which gives one float, at `point`.
#[track_caller]
pub fn grad<X: Tree, T: Float, Y: Tree<Traced = Traced<T>>>(
    point: X,
    function: impl FnOnce(X::Traced) -> Y,
) -> X::Traced {
    value_and_grad(point, function).1
}

/// Forward mode: the result of `function` at `point`, and how fast that changes along `tangent`.
#[track_caller]
pub fn jvp<X: Tree, Y: Tree>(
    point: X,
    tangent: impl Tree<Traced = X::Traced>,
    function: impl FnOnce(X::Traced) -> Y,
) -> (Y::Traced, Y::Traced) {
    let step = Step::new();
    let (tangent, at) = (step.bind(&tangent), Linearised::new(&step, point, function));
    step.expect("the tangent is", &tangent.structure, "the point is", &at.point.structure);
    step.finish(&Structure::tuple([&at.body.results; 2]), |block| {
        let tangents: Vec<_> = tangent.nodes.into_iter().map(Some).collect();
        let (values, tangents) = block.push_forward(&at.body.block, &at.operands(), &tangents, RULES)?;
        Ok([&values[..], &block.or_zeros(&tangents, &values)].concat())
    })
}

/// Reverse mode: the result of `function` at `point`, and what takes a cotangent of that back to the point.
#[track_caller]
pub fn vjp<X: Tree, Y: Tree>(
    point: X,
    function: impl FnOnce(X::Traced) -> Y,
) -> (Y::Traced, Pullback<X::Traced, Y::Traced>) {
    let step = Step::new();
    let at = Linearised::new(&step, point, function);
    let value = step.finish(&at.body.results, |block| block.inline(&at.body.block, &at.operands()));
    let (operands, Linearised { point, body }) = (step.tracers(&at.operands()), at);
    (value, Pullback { body: body.block, operands, point: point.structure, results: body.results, trees: PhantomData })
}

/// The transposed derivative of a function from `X` to `Y` at one point, from [`vjp`].
pub struct Pullback<X, Y> {
    body: Arc<Block>,
    operands: Vec<(Input, Scalar)>,
    point: Structure,
    results: Structure,
    trees: PhantomData<fn(Y) -> X>,
}

impl<X: Tracers, Y: Tracers> Pullback<X, Y> {
    /// The cotangent of the point, given that of the result.
    #[track_caller]
    pub fn call(&self, cotangent: impl Tree<Traced = Y>) -> X {
        let step = Step::new();
        // SAFETY: tracers borrow nothing.
        let (seeds, operands) = (step.bind(&cotangent), unsafe { step.nodes(&self.operands) });
        step.expect("the cotangent is", &seeds.structure, "the result is", &self.results);
        step.finish(&self.point, |block| {
            let [_, cotangents] = pull(block, &*self.body.quiet()?, &operands, self.point.types.len(), &seeds.nodes)?;
            Ok(cotangents)
        })
    }
}

impl<X, Y> fmt::Debug for Pullback<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pullback({} -> {})", self.results, self.point)
    }
}

/// The Jacobian of an array by each array of `point`, in reverse mode. The axes of the result come first.
#[track_caller]
pub fn jacobian<X: Tree, T: Float, Y: Tree<Traced = Traced<T>>>(
    point: X,
    function: impl FnOnce(X::Traced) -> Y,
) -> X::Traced {
    let step = Step::new();
    let at = Linearised::new(&step, point, function);
    let (inputs, output) = (&at.point.structure.types, &at.body.results.types[0]);
    step.finish(&at.point.structure, |block| {
        let rows = on_each_unit(block, &at.operands(), output, |new, operands, unit| {
            pull(new, &at.body.block, operands, inputs.len(), &[unit]).map(|[_, cotangents]| cotangents)
        })?;
        rows.into_iter()
            .zip(inputs)
            .map(|(rows, input)| block.graph.reshape(rows, &[&output.shape[..], &input.shape].concat()))
            .collect()
    })
}

/// The Jacobian of each array of a result by one array, in forward mode. The axes of the result come first.
#[track_caller]
pub fn jacobian_forward<T: Float, Y: Tree>(
    point: impl Tree<Traced = Traced<T>>,
    function: impl FnOnce(Traced<T>) -> Y,
) -> Y::Traced {
    let step = Step::new();
    let at = Linearised::new(&step, point, function);
    step.finish(&at.body.results, |block| columns(block, &at.body.block, &at.operands(), 0))
}

/// The second derivatives of one float by one array, whose axes the result has twice.
#[track_caller]
pub fn hessian<T: Float, U: Float, Y: Tree<Traced = Traced<U>>>(
    point: impl Tree<Traced = Traced<T>>,
    function: impl FnOnce(Traced<T>) -> Y,
) -> Traced<T> {
    hessian_blocks(point, function).remove(0)
}

/// The [`hessian`] by a tree. For each array of `point` it has the Jacobian of the whole gradient by that array.
#[track_caller]
pub fn hessian_blocks<X: Tree, T: Float, Y: Tree<Traced = Traced<T>>>(
    point: X,
    function: impl FnOnce(X::Traced) -> Y,
) -> Vec<X::Traced> {
    let step = Step::new();
    let at = Linearised::new(&step, point, |point| with_gradient(&step, point, function).1);
    let (count, own) = (at.point.nodes.len(), &at.point.structure);
    let tokens = [Token::List(count)].into_iter().chain(own.tokens.repeat(count)).collect();
    step.finish(&Structure { tokens, types: vec![own.types.clone(); count].concat() }, |block| {
        let body = |place| if place == 0 { Ok(at.body.block.clone()) } else { at.body.block.quiet() };
        let blocks = (0..count).map(|place| columns(block, &*body(place)?, &at.operands(), place));
        Ok(blocks.collect::<Result<Vec<_>>>()?.concat())
    })
}

/// The same array, as a constant to every derivative.
#[track_caller]
pub fn stop_gradient<'a, T: Float>(array: impl Operand<'a, T>) -> Lazy<'a, T> {
    array.into_lazy().then::<T>(Operation::Scalar(ScalarOp::ToBits)).then(Operation::Scalar(ScalarOp::FromBits))
}

impl<T: Float> Lazy<'_, T> {
    /// The gradient of this one float by `array`, which it reads whole or in parts.
    ///
    /// It traces the expression each time. To take many gradients, keep a [`trace`](super::trace).
    ///
    /// ```
    /// # use overdub::prelude::*;
    /// let x = vec![1.0, 4.0, 9.0, 7.0];
    /// assert_eq!(tensor!(s := (x[i + 1] - x[i]) ^ 2).grad(&x)?, [-6.0, -4.0, 14.0, -4.0]);
    /// # Ok::<(), overdub::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`eval`](Self::eval). `array` is not in memory in row-major order, or the expression doesn't read it.
    #[track_caller]
    pub fn grad<'b, U: Float>(&self, array: impl Operand<'b, U>) -> Result<Array<U>> {
        let (array, caller) = (array.into_lazy(), Location::from(std::panic::Location::caller()));
        let refuse = |message| Error::new(ErrorKind::Mismatch, message).at(&caller);
        // SAFETY: a lazy array borrows its data.
        let memory = unsafe { Stored::of(&array.input) }.filter(Stored::is_row_major).ok_or_else(|| {
            refuse("this gradient is by an array in memory, in row-major order")
                .with_help("use `trace::grad` for any other")
        })?;
        run(&array, |point| {
            let (mut step, mut is_read) = (Step::new(), false);
            step.location = caller.clone();
            let (_, gradient) = with_gradient(&step, point, |point| {
                let node = step.bind(&point).nodes[0];
                with_scopes(|scopes| scopes[1].watched = Some(Watched { memory, node, is_read: false }));
                let value = step.bind(self);
                is_read = with_scopes(|scopes| scopes[1].watched.take().is_some_and(|watched| watched.is_read));
                step.finish::<Traced<T>>(&value.structure, |_| Ok(value.nodes))
            });
            let is_empty = gradient.shape()?.contains(&0);
            if is_read || is_empty { Ok(gradient) } else { Err(refuse("the expression doesn't read this array")) }
        })
    }
}
