//! Reverse mode: a block is replayed forward, and then each of its statements hands its cotangent to its operands.

use std::collections::HashMap;

use overdub_ir::Result;

use super::flow::{Mark, flags};
use super::reverse_flow::{Reverse, Tape};
use super::{Block, Rules, Statement, Table};
use crate::graph::{ArrayOp, Index, NodeId, Write, renamed};
use crate::{Affine, Graph, Reducer, Shape};

/// A block that has been replayed, with all that its reverse needs.
pub struct Recording<'a> {
    block: &'a Block,
    values: Table,
    active: Vec<bool>,
    /// By the place of a control among the statements.
    tapes: HashMap<usize, Tape>,
}

impl Recording<'_> {
    pub fn outputs(&self) -> Vec<NodeId> {
        self.values.get_all(&self.block.outputs)
    }
}

/// An operand, and a part of its cotangent.
type Share = (NodeId, NodeId);

impl Block {
    /// Adds what `block` computes, of whose inputs the `active` ones will be asked for their cotangents.
    pub fn record<'a>(&mut self, block: &'a Block, arguments: &[NodeId], active: &[bool]) -> Result<Recording<'a>> {
        let (mut values, mut tapes) = (Table::new(block, arguments), HashMap::new());
        let active = block.marks(active, Mark::Active);
        for (place, statement) in block.statements().into_iter().enumerate() {
            match statement {
                Statement::Control(control) if flags(&active, &control.results).contains(&true) => {
                    let (results, tape) = self.record_control(control, values.get_all(&control.operands))?;
                    values.bind(&control.results, &results);
                    tapes.insert(place, tape);
                }
                _ => self.replay(block, statement, &mut values)?,
            }
        }
        Ok(Recording { block, values, active, tapes })
    }

    /// The cotangent of each input, given those of the outputs. `None` stands for zeros.
    pub fn pull_back(
        &mut self,
        recording: &Recording<'_>,
        cotangents: &[Option<NodeId>],
        rules: Rules,
    ) -> Result<Vec<Option<NodeId>>> {
        let Recording { block, values, active, tapes } = recording;
        let mut table = Table::new(block, &[]);
        let gather = |graph: &mut Graph, table: &mut Table, shares: Vec<Share>| {
            shares
                .into_iter()
                .filter(|share| active[share.0.0])
                .try_for_each(|(node, share)| graph.plus(table.find(node), share).map(|sum| table.set(node, sum)))
        };
        let shares = |nodes: &[NodeId], cotangents: &[Option<NodeId>]| -> Vec<Share> {
            nodes.iter().zip(cotangents).filter_map(|(&node, &share)| Some((node, share?))).collect()
        };
        gather(&mut self.graph, &mut table, shares(&block.outputs, cotangents))?;
        for (place, statement) in block.statements().into_iter().enumerate().rev() {
            let new = match statement {
                Statement::Node(id) if let Some(cotangent) = table.find(id) => {
                    recording.shares(&mut self.graph, id, cotangent, rules)?
                }
                Statement::Control(control) if control.results.iter().any(|&own| table.find(own).is_some()) => {
                    let (operands, active) = (values.get_all(&control.operands), flags(active, &control.operands));
                    let reverse =
                        Reverse { control, operands: &operands, cotangents: &table.find_all(&control.results), rules };
                    shares(&control.operands, &reverse.pull(self, &tapes[&place], active)?)
                }
                _ => continue,
            };
            gather(&mut self.graph, &mut table, new)?;
        }
        Ok(table.find_all(&block.inputs))
    }
}

impl Recording<'_> {
    fn shares(&self, graph: &mut Graph, id: NodeId, cotangent: NodeId, rules: Rules) -> Result<Vec<Share>> {
        let (Recording { block, values, active, .. }, node) = (self, &self.block.graph[id]);
        let shape_of = |old: NodeId| &block.graph[old].shape;
        let mut shares = Vec::new();
        match &node.op {
            ArrayOp::Map(function, args, _) => {
                let new_args = values.get_all(args);
                for (place, &arg) in args.iter().enumerate().filter(|(_, arg)| active[arg.0]) {
                    if let Some(share) = rules.chain(graph, function, &new_args, values.get(id), place, cotangent)? {
                        shares.push((arg, graph.cast(share, block.graph[arg].ty)?));
                    }
                }
            }
            ArrayOp::Read(source, indices) => {
                let indices = renamed(indices, |old| values.get(old));
                shares.push((*source, graph.unread(cotangent, indices, shape_of(*source))?));
            }
            &ArrayOp::Reshape(source) => shares.push((source, graph.reshape(cotangent, shape_of(source))?)),
            &ArrayOp::Reduce(reducer, source) => {
                let rank = node.shape.len();
                let spread = graph.read(cotangent, (0..rank).map(Index::axis).collect(), shape_of(source));
                shares.push((source, rules.weighted(graph, reducer, values.get(source), rank, spread)?));
            }
            &ArrayOp::MatMul(a, b) => {
                let last = node.shape.len() - 1;
                let left = graph.move_axis(values.get(a), last, last - 1)?;
                let right = graph.move_axis(values.get(b), last, last - 1)?;
                for (old, product) in [(a, ArrayOp::MatMul(cotangent, right)), (b, ArrayOp::MatMul(left, cotangent))] {
                    shares.push((old, graph.add(product, node.ty, shape_of(old))));
                }
            }
            ArrayOp::Overlay(writes) => {
                let mut rest = cotangent;
                for (place, write) in writes.iter().enumerate().rev().filter(|own| !shape_of(own.1.values).contains(&0))
                {
                    let (indices, shape) = (renamed(&write.indices, |old| values.get(old)), shape_of(write.values));
                    shares.push((write.values, graph.read(rest, indices.clone(), shape)));
                    let is_hidden = |earlier: &Write| {
                        active[earlier.values.0] && may_meet((earlier, shape_of(earlier.values)), (write, shape))
                    };
                    if !write.accumulates && writes[..place].iter().any(is_hidden) {
                        let zeros = Write { indices, values: graph.filled(node.ty, 0, shape), accumulates: false };
                        let writes = vec![Write::whole(rest, node.shape.len()), zeros];
                        rest = graph.add(ArrayOp::Overlay(writes), node.ty, &node.shape);
                    }
                }
            }
            ArrayOp::Buffer(_) | ArrayOp::Argument(_) | ArrayOp::Const(_) | ArrayOp::Position(_) => {}
        }
        Ok(shares)
    }
}

/// Whether two writes, each with the shape of its values, may set one element.
fn may_meet((a, a_shape): (&Write, &Shape), (b, b_shape): (&Write, &Shape)) -> bool {
    let are_apart = |pair: (&Index, &Index)| {
        let (Index::Affine(a), Index::Affine(b)) = pair else { return false };
        let (a, b) = (a.bounds(a_shape), b.bounds(b_shape));
        a[1] < b[0] || b[1] < a[0]
    };
    !a_shape.contains(&0) && !a.indices.iter().zip(&b.indices).any(are_apart)
}

impl Graph {
    /// The transpose of a read from an array of `shape`.
    fn unread(&mut self, mut values: NodeId, indices: Vec<Index>, shape: &[usize]) -> Result<NodeId> {
        let (ty, mut extents, mut is_apart) = (self[values].ty, self[values].shape.clone(), false);
        if let Some(affines) = Index::all_affine(&indices) {
            let is_repeated = |&axis: &usize| extents[axis] > 1 && affines.iter().all(|own| own.coefficient(axis) == 0);
            let repeated: Vec<usize> = (0..extents.len()).filter(is_repeated).collect();
            if !repeated.is_empty() {
                repeated.iter().for_each(|&axis| extents[axis] = 1);
                let sums = self.reduce(Reducer::Sum, values, &repeated)?;
                values = self.reshape(sums, &extents)?;
            }
            if let Some(inverse) = inverse(&affines, &extents, shape) {
                return Ok(self.read(values, inverse, shape));
            }
            let address = Affine::row_major(shape).substitute(|axis| affines[axis].clone());
            is_apart = address.is_injective(0..extents.len(), &extents);
        }
        let zeros = Write::whole(self.filled(ty, 0, shape), shape.len());
        let writes = vec![zeros, Write { indices, values, accumulates: !is_apart }];
        Ok(self.add(ArrayOp::Overlay(writes), ty, shape))
    }
}

/// The indices that undo `affines`, if those only reorder and reverse the axes of `shape`.
fn inverse(affines: &[Affine], extents: &[usize], shape: &[usize]) -> Option<Vec<Index>> {
    let mut inverse = vec![None; extents.len()];
    for (axis, affine) in affines.iter().enumerate().filter(|own| shape[own.0] > 1) {
        let &[(variable, step @ (1 | -1))] = affine.terms() else { return None };
        let undone = Affine::constant(affine.constant).plus(step, &Affine::variable(axis));
        if extents[variable] != shape[axis] || inverse[variable].replace(undone).is_some() {
            return None;
        }
    }
    Some(inverse.into_iter().map(|affine| Index::Affine(affine.unwrap_or_default())).collect())
}
