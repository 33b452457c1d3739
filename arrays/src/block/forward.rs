//! Forward mode. A branch or loop takes and gives each value followed by its tangent, if it has one.

use std::sync::Arc;

use overdub_ir::Result;

use super::flow::Mark;
use super::{Block, Control, Flow, Rules, Scan, Statement, Table};
use crate::Reducer;
use crate::graph::{ArrayOp, Node, NodeId, Write, renamed};

type Tangents = Vec<Option<NodeId>>;

fn unpair(paired: &[NodeId], active: &[bool]) -> (Vec<NodeId>, Tangents) {
    let mut rest = paired.iter().copied();
    let mut next = || rest.next().expect("the values were paired by these flags");
    active.iter().map(|&is_active| (next(), is_active.then(&mut next))).unzip()
}

fn paired_count(active: &[bool]) -> usize {
    active.len() + active.iter().filter(|&&is_active| is_active).count()
}

/// The block that takes and gives pairs.
fn paired(block: &Block, inputs: &[bool], outputs: &[bool], rules: Rules) -> Result<Arc<Block>> {
    let types = block.types(&block.inputs).into_iter().zip(inputs);
    Block::build(types.flat_map(|(ty, &is_active)| vec![ty; 1 + usize::from(is_active)]), |new, arguments| {
        let (arguments, mut tangents) = unpair(arguments, inputs);
        if !outputs.contains(&true) {
            tangents.fill(None);
        }
        let (values, tangents) = new.push_forward(block, &arguments, &tangents, rules)?;
        Ok(new.pair(&values, &tangents, outputs))
    })
}

impl Block {
    /// Adds what `block` computes, and how that moves along `tangents`. `None` stands for zeros.
    pub fn push_forward(
        &mut self,
        block: &Block,
        arguments: &[NodeId],
        tangents: &[Option<NodeId>],
        rules: Rules,
    ) -> Result<(Vec<NodeId>, Tangents)> {
        let (mut values, mut table) = (Table::new(block, arguments), Table::new(block, &[]));
        block.inputs.iter().zip(tangents).for_each(|(&input, &tangent)| table.set(input, tangent));
        for statement in block.statements() {
            match statement {
                Statement::Control(control) if control.operands.iter().any(|&own| table.find(own).is_some()) => {
                    let tangents = table.find_all(&control.operands);
                    let (results, tangents) =
                        self.control_forward(control, &values.get_all(&control.operands), &tangents, rules)?;
                    values.bind(&control.results, &results);
                    control.results.iter().zip(tangents).for_each(|(&result, tangent)| table.set(result, tangent));
                }
                Statement::Control(_) => self.replay(block, statement, &mut values)?,
                Statement::Node(id) => {
                    self.replay(block, statement, &mut values)?;
                    let node = &block.graph[id];
                    if node.ty.is_float() && node.op.operands().iter().any(|&own| table.find(own).is_some()) {
                        let tangent = self.tangent(node, values.get(id), &values, &table, rules)?;
                        table.set(id, tangent);
                    }
                }
            }
        }
        Ok((values.get_all(&block.outputs), table.find_all(&block.outputs)))
    }

    fn pair(&mut self, values: &[NodeId], tangents: &[Option<NodeId>], active: &[bool]) -> Vec<NodeId> {
        let tangents = self.or_zeros(tangents, values);
        let pair = |place: usize| [values[place]].into_iter().chain(active[place].then_some(tangents[place]));
        (0..values.len()).flat_map(pair).collect()
    }

    fn control_forward(
        &mut self,
        control: &Control,
        operands: &[NodeId],
        tangents: &[Option<NodeId>],
        rules: Rules,
    ) -> Result<(Vec<NodeId>, Tangents)> {
        let (active, results) = control.flow.marks(tangents.iter().map(Option::is_some).collect(), Mark::Active);
        let inputs = &active[control.flow.own_operands()..];
        let flow = match &control.flow {
            Flow::If([then, otherwise]) => {
                Flow::If([paired(then, inputs, &results, rules)?, paired(otherwise, inputs, &results, rules)?])
            }
            Flow::While { test, body, bound } => Flow::While {
                test: paired(test, inputs, &[false], rules)?,
                body: paired(body, inputs, &results, rules)?,
                bound: *bound,
            },
            Flow::Scan(scan) => Flow::Scan(Scan {
                body: paired(&scan.body, inputs, &results, rules)?,
                carried: paired_count(&inputs[..scan.carried]),
                scanned: paired_count(&inputs[scan.carried..][..scan.scanned]),
                ..*scan
            }),
            Flow::Counted(family) => {
                let (inputs, results) = (inputs.to_vec(), results.clone());
                family.map(move |block| paired(block, &inputs, &results, rules))?
            }
        };
        let operands = self.pair(operands, tangents, &active);
        Ok(unpair(&self.control_for(control, flow, operands)?, &results))
    }

    /// `result` is the copy of `node`, one of whose operands has a tangent.
    fn tangent(
        &mut self,
        node: &Node,
        result: NodeId,
        values: &Table,
        tangents: &Table,
        rules: Rules,
    ) -> Result<Option<NodeId>> {
        let mut or_zeros = |old| self.or_zeros(&[tangents.find(old)], &[values.get(old)])[0];
        let terms = match &node.op {
            ArrayOp::Map(function, args, _) => {
                let (new_args, mut terms) = (values.get_all(args), Vec::new());
                for (place, tangent) in
                    args.iter().enumerate().filter_map(|(place, &arg)| Some((place, tangents.find(arg)?)))
                {
                    let term = rules.chain(&mut self.graph, function, &new_args, result, place, tangent)?;
                    terms.extend(term.map(|term| self.graph.cast(term, node.ty)).transpose()?);
                }
                terms
            }
            &ArrayOp::Reduce(reducer, source) if reducer != Reducer::Sum => {
                let terms = rules.weighted(
                    &mut self.graph,
                    reducer,
                    values.get(source),
                    node.shape.len(),
                    tangents.get(source),
                )?;
                vec![self.graph.add(ArrayOp::Reduce(Reducer::Sum, terms), node.ty, &node.shape)]
            }
            &ArrayOp::MatMul(a, b) => {
                let pairs =
                    [tangents.find(a).map(|a| (a, values.get(b))), tangents.find(b).map(|b| (values.get(a), b))];
                pairs
                    .into_iter()
                    .flatten()
                    .map(|(a, b)| self.graph.add(ArrayOp::MatMul(a, b), node.ty, &node.shape))
                    .collect()
            }
            ArrayOp::Read(source, indices) => {
                vec![self.graph.read(tangents.get(*source), renamed(indices, |old| values.get(old)), &node.shape)]
            }
            ArrayOp::Overlay(writes) => {
                let write = |write: &Write| Write {
                    indices: renamed(&write.indices, |old| values.get(old)),
                    values: or_zeros(write.values),
                    ..*write
                };
                let writes = writes.iter().map(write).collect();
                vec![self.graph.add(ArrayOp::Overlay(writes), node.ty, &node.shape)]
            }
            ArrayOp::Reshape(_) | ArrayOp::Reduce(..) => vec![self.graph.remake(node, |old| tangents.get(old))?],
            ArrayOp::Buffer(_) | ArrayOp::Argument(_) | ArrayOp::Const(_) | ArrayOp::Position(_) => Vec::new(),
        };
        terms.into_iter().try_fold(None, |sum, term| self.graph.plus(sum, term).map(Some))
    }
}
