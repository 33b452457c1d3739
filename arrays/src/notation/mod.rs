//! A statement of index notation as operations of a graph.

mod boundary;
mod element;
mod linear;
mod ranges;
mod types;
mod values;

use overdub_ir::{Error, Literal, Result, Scalar};
use overdub_notation::{ExprId, Mistake, Mode, Role, Statement};

use self::linear::{Linear, Ranges};
use crate::graph::{ArrayOp, Callee, Graph, Index, NodeId, Write};
use crate::{Affine, Shape};

/// What a name stands for. There is one for each operand of a statement, in its role.
#[derive(Clone)]
pub enum Binding {
    Array(NodeId),
    Size(i128),
    Function(Callee),
}

struct Lowerer<'a> {
    graph: &'a mut Graph,
    statement: &'a Statement,
    bindings: &'a [Binding],
    /// For each expression, its value if that is linear in the indices.
    linear: Vec<Option<Linear>>,
    types: Vec<Scalar>,
}

/// The type of the statement's elements, unless it has only numbers and indices, which suit any.
pub fn element_type(graph: &mut Graph, statement: &Statement, bindings: &[Binding]) -> Result<Option<Scalar>> {
    Ok(Lowerer::new(graph, statement, bindings)?.own_types()?[statement.right])
}

/// The array of `ty`s that a `:=` defines.
pub fn define(graph: &mut Graph, statement: &Statement, bindings: &[Binding], ty: Scalar) -> Result<NodeId> {
    let mut lowerer = Lowerer::new(graph, statement, bindings)?;
    lowerer.settle_types(ty)?;
    let ranges = lowerer.ranges()?;
    let left = lowerer.left(&ranges)?;
    let shape = lowerer.new_shape(&left, &ranges)?;
    let mut writes = lowerer.writes(&left, &ranges, &shape)?;
    let values = graph[writes[0].values].shape.clone();
    let whole: Vec<Index> = (0..shape.len()).map(|axis| Index::Affine(Affine::variable(axis).within(&shape))).collect();
    if writes.len() == 1 && values == shape && writes[0].indices == whole {
        return Ok(writes[0].values);
    }
    let written: f64 = writes.iter().map(|write| graph[write.values].size()).sum();
    if writes[0].accumulates || written < crate::volume(shape.iter().copied()) {
        let values = graph.constant(Literal::from_int(ty, 0), &shape);
        writes.insert(0, Write { indices: whole, values, accumulates: false });
    }
    Ok(graph.add(ArrayOp::Overlay(writes), ty, &shape))
}

/// The writes that a `=` or `+=` makes to its target.
pub fn assign(graph: &mut Graph, statement: &Statement, bindings: &[Binding]) -> Result<Vec<(NodeId, Write)>> {
    let mut lowerer = Lowerer::new(graph, statement, bindings)?;
    let target = lowerer.array(statement.target.expect("the statement is an assignment"));
    let (ty, shape) = (lowerer.graph[target].ty, lowerer.graph[target].shape.clone());
    lowerer.settle_types(ty)?;
    let ranges = lowerer.ranges()?;
    let left = lowerer.left(&ranges)?;
    let mut writes = lowerer.writes(&left, &ranges, &shape)?;
    if statement.mode == Mode::Assign && writes[0].accumulates {
        let values = graph.constant(Literal::from_int(ty, 0), &graph[writes[0].values].shape.clone());
        writes.insert(0, Write { values, accumulates: false, ..writes[0].clone() });
    }
    Ok(writes.into_iter().map(|write| (target, write)).collect())
}

impl<'a> Lowerer<'a> {
    fn new(graph: &'a mut Graph, statement: &'a Statement, bindings: &'a [Binding]) -> Result<Self> {
        let mut lowerer = Lowerer { graph, statement, bindings, linear: Vec::new(), types: Vec::new() };
        for (operand, binding) in statement.operands.iter().zip(bindings) {
            match (operand.role, binding) {
                (Role::Array(rank), &Binding::Array(node)) if lowerer.graph[node].shape.len() != rank => {
                    let (name, shape) = (&operand.name, &lowerer.graph[node].shape);
                    return Err(lowerer
                        .graph
                        .mismatch(format!("`{name}` has the shape {shape:?}, but is used with {rank} subscripts")));
                }
                (Role::Array(_), &Binding::Array(node)) => lowerer.graph.set_name(node, &operand.name),
                (Role::Function(arity), Binding::Function(callee)) if callee.signature().params.len() != arity => {
                    let (name, signature) = (&operand.name, callee.signature());
                    return Err(lowerer
                        .graph
                        .mismatch(format!("`{name}` has the signature {signature}, but is given {arity} arguments")));
                }
                _ => {}
            }
        }
        lowerer.find_linear()?;
        Ok(lowerer)
    }

    fn array(&self, operand: usize) -> NodeId {
        let Binding::Array(node) = self.bindings[operand] else { unreachable!("each binding has its operand's role") };
        node
    }

    fn callee(&self, operand: usize) -> &'a Callee {
        let Binding::Function(callee) = &self.bindings[operand] else {
            unreachable!("each binding has its operand's role")
        };
        callee
    }

    fn text(&self, expr: ExprId) -> &'a str {
        self.statement.text_of(expr)
    }

    fn mistake(&self, Mistake { message, help, .. }: Mistake) -> Error {
        help.into_iter().fold(self.graph.mismatch(message), Error::with_help)
    }

    /// The indices on the left, which are the first ones.
    fn free(&self) -> Vec<usize> {
        (0..self.statement.indices.iter().filter(|index| index.is_free).count()).collect()
    }

    /// The subscripts on the left that are linear, with `+ _` filled in.
    fn left(&self, ranges: &Ranges) -> Result<Vec<Option<Linear>>> {
        let subscript = |subscript: &overdub_notation::Subscript| match self.linear[subscript.expr].clone() {
            Some(mut linear) => {
                linear.constant -= linear.bounds(ranges).filter(|_| subscript.is_rebased).map_or(0, |bounds| bounds[0]);
                Ok(Some(linear))
            }
            None if self.statement.mode == Mode::Define || subscript.is_rebased => {
                let error = self
                    .graph
                    .mismatch(format!("`{}` is not linear, so its extent is unknown", self.text(subscript.expr)));
                Err(error.with_help("make the array first, and write into it with `=` or `+=`"))
            }
            None => Ok(None),
        };
        self.statement.left.iter().map(subscript).collect()
    }

    fn new_shape(&self, left: &[Option<Linear>], ranges: &Ranges) -> Result<Shape> {
        let length = |(axis, linear): (usize, &Linear)| match linear.bounds(ranges) {
            None => Ok(0),
            Some([0, last]) => Ok(usize::try_from(last + 1).unwrap_or(usize::MAX)),
            Some([first, last]) => {
                let (name, text) = (&self.statement.name, self.text(self.statement.left[axis].expr));
                let message = format!(
                    "`{text}` runs over {first}..{}, but axis {axis} of the new array `{name}` starts at 0",
                    last + 1
                );
                let shift = format!("{} {}", if first > 0 { '-' } else { '+' }, first.abs());
                let help = format!(
                    "write `{text} {shift}` or `{text} + _` on the left, or assign to an existing array with `=`"
                );
                Err(self.graph.mismatch(message).with_help(help))
            }
        };
        let shape: Shape = left.iter().flatten().enumerate().map(length).collect::<Result<_>>()?;
        self.graph.check_size(&shape).map(|()| shape)
    }

    /// The writes to an array of `shape`. There are several only if no two elements go to one place.
    fn writes(&mut self, left: &[Option<Linear>], ranges: &Ranges, shape: &[usize]) -> Result<Vec<Write>> {
        let whole = self.write_indices(left, ranges, shape)?;
        let extents = linear::extents(&self.free(), ranges);
        let is_apart = Index::all_affine(&whole).is_some_and(|indices| {
            let place = Affine::row_major(shape).substitute(|axis| indices[axis].clone());
            extents.contains(&0) || place.is_injective(0..extents.len(), &extents)
        });
        let accumulates = !is_apart || self.statement.mode == Mode::Add;
        let ty = self.types[self.statement.right];
        let can_be_added = ty.is_float() || ty.is_int() || ty == Scalar::Bool && self.statement.mode != Mode::Add;
        if accumulates && !can_be_added {
            return Err(self
                .graph
                .mismatch(format!("elements of `{}` would be added, but they are `{ty}`s", self.statement.name)));
        }
        let regions = if is_apart { self.regions(ranges) } else { vec![ranges.clone()] };
        let write = |region: Ranges| {
            let (values, free) = (self.value(self.statement.right, &region)?, self.free());
            let values = self.graph.arranged(&values, &free, &linear::extents(&free, &region))?;
            Ok(Write { indices: self.write_indices(left, &region, shape)?, values, accumulates })
        };
        regions.into_iter().map(write).collect()
    }

    fn write_indices(&mut self, left: &[Option<Linear>], ranges: &Ranges, shape: &[usize]) -> Result<Vec<Index>> {
        let (free, statement) = (self.free(), self.statement);
        let extents = linear::extents(&free, ranges);
        let index = |(axis, linear): (usize, &Option<Linear>)| {
            let site =
                element::Site { expr: statement.left[axis].expr, array: &statement.name, axis, len: shape[axis] };
            match linear {
                Some(linear) => {
                    self.check_bounds(&site, linear, ranges).map(|()| Index::Affine(linear.over(&free, ranges)))
                }
                None => {
                    let value = self.value(site.expr, ranges)?;
                    let checked = self.checked(&site, value)?;
                    self.graph.arranged(&checked, &free, &extents).map(Index::Computed)
                }
            }
        };
        left.iter().enumerate().map(index).collect()
    }
}
