//! `vmap`: each array that depends on the batch gets a new first axis.

use std::sync::Arc;

use overdub_ir::{Result, ScalarOp};

use super::flow::{Mark, flags};
use super::{ArrayType, Block, Control, Flow, Scan, Statement, Table, chosen};
use crate::graph::{ArrayOp, Index, Node, NodeId, Write};
use crate::{Affine, Graph, Reducer};

fn batched(block: &Block, inputs: &[bool], outputs: &[bool], len: usize) -> Result<Arc<Block>> {
    let ty = |(ty, &is_batched): (ArrayType, &bool)| if is_batched { ty.stacked(len) } else { ty };
    Block::build(block.types(&block.inputs).into_iter().zip(inputs).map(ty), |new, arguments| {
        new.batch(block, arguments, inputs, outputs, len)
    })
}

impl Graph {
    /// Each element of the batch from `then` or from `otherwise`, as its `test` says.
    fn choose(&mut self, test: NodeId, then: &[NodeId], otherwise: &[NodeId]) -> Result<Vec<NodeId>> {
        let choose = |(&then, &otherwise): (&NodeId, &NodeId)| {
            let test = self.read(test, vec![Index::axis(0)], &self[then].shape.clone());
            self.apply(ScalarOp::Select, &[test, then, otherwise])
        };
        then.iter().zip(otherwise).map(choose).collect()
    }
}

impl Block {
    /// Adds what `block` computes for each of `len` elements of a batch. The flags say which arguments have the batch as
    /// their first axis, and which outputs must. Those include all that depend on it.
    pub fn batch(
        &mut self,
        block: &Block,
        arguments: &[NodeId],
        inputs: &[bool],
        outputs: &[bool],
        len: usize,
    ) -> Result<Vec<NodeId>> {
        let (mut values, marks) = (Table::new(block, arguments), block.marks(inputs, Mark::Batched));
        for statement in block.statements() {
            match statement {
                Statement::Node(id) if marks[id.0] => {
                    let new = self.batch_node(block, &block.graph[id], &values, &marks, len)?;
                    values.set(id, new);
                }
                Statement::Control(control) if flags(&marks, &control.operands).contains(&true) => {
                    let (operands, given) = (values.get_all(&control.operands), flags(&marks, &control.operands));
                    let results = self.batch_control(control, &operands, &given, len)?;
                    values.bind(&control.results, &results);
                }
                _ => self.replay(block, statement, &mut values)?,
            }
        }
        self.widen(&values.get_all(&block.outputs), &flags(&marks, &block.outputs), outputs, len)
    }

    /// Repeats along the batch each node that is `wanted` batched, and is not.
    fn widen(&mut self, nodes: &[NodeId], batched: &[bool], wanted: &[bool], len: usize) -> Result<Vec<NodeId>> {
        let widen = |(place, &node): (usize, &NodeId)| match wanted[place] && !batched[place] {
            true => self.graph.broadcast_to(node, &self.type_of(node).stacked(len).shape),
            false => Ok(node),
        };
        nodes.iter().enumerate().map(widen).collect()
    }

    fn batch_node(&mut self, block: &Block, node: &Node, values: &Table, marks: &[bool], len: usize) -> Result<NodeId> {
        let (graph, shape) = (&mut self.graph, ArrayType::new(node.ty, &node.shape).stacked(len).shape);
        graph.check_size(&shape)?;
        let wide = |graph: &mut Graph, old: NodeId| {
            graph.broadcast_to(values.get(old), &block.type_of(old).stacked(len).shape)
        };
        let shifted = |graph: &mut Graph, indices: &[Index], has_batch: bool| -> Result<Vec<Index>> {
            let own = indices.iter().map(|index| match index {
                Index::Affine(affine) => Ok(Index::Affine(affine.substitute(|axis| Affine::variable(axis + 1)))),
                &Index::Computed(old) => wide(graph, old).map(Index::Computed),
            });
            has_batch.then(|| Ok(Index::axis(0))).into_iter().chain(own).collect()
        };
        let op = match &node.op {
            ArrayOp::Map(function, args, location) => {
                let args = args.iter().map(|&arg| wide(graph, arg)).collect::<Result<_>>()?;
                ArrayOp::Map(function.clone(), args, location.clone())
            }
            ArrayOp::Read(source, indices) => {
                ArrayOp::Read(values.get(*source), shifted(graph, indices, marks[source.0])?)
            }
            &ArrayOp::Reshape(source) => ArrayOp::Reshape(values.get(source)),
            &ArrayOp::Reduce(reducer, source) => ArrayOp::Reduce(reducer, values.get(source)),
            &ArrayOp::MatMul(a, b) => return graph.matmul(values.get(a), values.get(b)),
            ArrayOp::Overlay(writes) => {
                let write = |write: &Write| {
                    Ok(Write {
                        indices: shifted(graph, &write.indices, true)?,
                        values: wide(graph, write.values)?,
                        ..*write
                    })
                };
                ArrayOp::Overlay(writes.iter().map(write).collect::<Result<_>>()?)
            }
            ArrayOp::Buffer(_) | ArrayOp::Argument(_) | ArrayOp::Const(_) | ArrayOp::Position(_) => {
                unreachable!("it has no operand to be batched by")
            }
        };
        graph.remake(&Node { op, ty: node.ty, shape }, |new| new)
    }

    /// Whether it may run for elements of a batch that don't ask for it.
    fn is_harmless(&self) -> bool {
        self.statements().into_iter().all(|statement| match statement {
            Statement::Node(id) => {
                !matches!(&self.graph[id].op, ArrayOp::Map(function, ..) if function.can_do_harm(self.graph[id].ty))
            }
            Statement::Control(Control { flow: Flow::While { .. }, .. }) => false,
            Statement::Control(control) => control.flow.blocks().iter().all(|block| block.is_harmless()),
        })
    }

    fn batch_control(
        &mut self,
        control: &Control,
        operands: &[NodeId],
        given: &[bool],
        len: usize,
    ) -> Result<Vec<NodeId>> {
        let (wanted, results) = control.flow.marks(given.to_vec(), Mark::Batched);
        let inputs = &wanted[control.flow.own_operands()..];
        let diverges = match &control.flow {
            Flow::If(_) | Flow::Counted(_) => wanted[0],
            Flow::While { test, .. } => test.marked_outputs(inputs, Mark::Batched)[0],
            Flow::Scan(_) => false,
        };
        let is_harmless = || control.flow.blocks().iter().all(|block| block.is_harmless());
        if diverges && (matches!(control.flow, Flow::Counted(_)) || !is_harmless()) {
            return self.one_by_one(control, operands, given, len);
        }
        let mut operands = self.widen(operands, given, &wanted, len)?;
        let flow = match &control.flow {
            Flow::If([then, otherwise]) if diverges => {
                let then = self.batch(then, &operands[1..], inputs, &results, len)?;
                let otherwise = self.batch(otherwise, &operands[1..], inputs, &results, len)?;
                return self.graph.choose(operands[0], &then, &otherwise);
            }
            Flow::If([then, otherwise]) => {
                Flow::If([batched(then, inputs, &results, len)?, batched(otherwise, inputs, &results, len)?])
            }
            Flow::While { test, body, bound } if diverges => {
                let any = Block::build(self.types(&operands), |new, arguments| {
                    let each = new.batch(test, arguments, inputs, &[true], len)?[0];
                    Ok(vec![new.graph.reduce(Reducer::Any, each, &[0])?])
                })?;
                let body = Block::build(self.types(&operands), |new, arguments| {
                    let each = new.batch(test, arguments, inputs, &[true], len)?[0];
                    let next = new.batch(body, arguments, inputs, &results, len)?;
                    new.graph.choose(each, &next, arguments)
                })?;
                Flow::While { test: any, body, bound: *bound }
            }
            Flow::While { test, body, bound } => {
                let (test, body) = (batched(test, inputs, &[false], len)?, batched(body, inputs, &results, len)?);
                Flow::While { test, body, bound: *bound }
            }
            Flow::Scan(scan) => {
                for place in (scan.carried..scan.carried + scan.scanned).filter(|&place| wanted[place]) {
                    operands[place] = self.graph.move_axis(operands[place], 1, 0)?;
                }
                let flow = Flow::Scan(Scan { body: batched(&scan.body, inputs, &results, len)?, ..*scan });
                let mut nodes = self.control_for(control, flow, operands)?;
                for place in (scan.carried..nodes.len()).filter(|&place| results[place]) {
                    nodes[place] = self.graph.move_axis(nodes[place], 1, 0)?;
                }
                return Ok(nodes);
            }
            Flow::Counted(family) => {
                let inputs = inputs.to_vec();
                family.map(move |block| batched(block, &inputs, &results, len))?
            }
        };
        self.control_for(control, flow, operands)
    }

    /// Runs the control for each element of the batch in turn.
    fn one_by_one(
        &mut self,
        control: &Control,
        operands: &[NodeId],
        given: &[bool],
        len: usize,
    ) -> Result<Vec<NodeId>> {
        let shared: Vec<bool> = given.iter().map(|is_batched| !is_batched).collect();
        let (rows, fixed) = (chosen(operands, given), chosen(operands, &shared));
        let types = self.types(&rows).into_iter().map(ArrayType::row).chain(self.types(&fixed));
        let body = Block::build(types, |new, inputs| {
            let (mut own, mut others) = (inputs.iter().copied(), inputs[rows.len()..].iter().copied());
            let operands = given.iter().filter_map(|&is_batched| if is_batched { own.next() } else { others.next() });
            new.control_for(control, control.flow.clone(), operands.collect())
        })?;
        let scan = Scan { body, length: len, carried: 0, scanned: rows.len(), is_reversed: false };
        self.control_for(control, Flow::Scan(scan), [rows, fixed].concat())
    }
}
