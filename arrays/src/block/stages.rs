//! A block as a list of plans and controls, with a place in memory for each array that passes between those.

use std::collections::HashMap;

use overdub_ir::Result;

use super::{ArrayType, Block, Control, Statement, Table};
use crate::Graph;
use crate::graph::{ArrayOp, Index, NodeId, Write};

/// An array in row-major order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Input(usize),
    Output(usize),
    Local(usize),
}

pub enum Stage<'a> {
    /// What a plan is made of. There is a slot for each buffer of the graph.
    Arrays {
        graph: Graph,
        writes: Vec<(NodeId, Write)>,
        buffers: Vec<Slot>,
    },
    Control {
        control: &'a Control,
        operands: Vec<Slot>,
        results: Vec<Slot>,
    },
    /// To the output at this place.
    Copy(Slot, usize),
}

pub struct Stages<'a> {
    pub stages: Vec<Stage<'a>>,
    pub locals: Vec<ArrayType>,
}

/// Whether each plan that uses it makes it anew, which costs nothing.
fn is_view(op: &ArrayOp) -> bool {
    match op {
        ArrayOp::Read(_, indices) => indices.iter().all(|index| matches!(index, Index::Affine(_))),
        _ => matches!(op, ArrayOp::Const(_) | ArrayOp::Position(_)),
    }
}

/// The nodes to compute just before a control or the end, and whether each is kept in memory.
type Round<'a> = (Vec<(NodeId, bool)>, Option<&'a Control>);

/// The graph of one plan.
struct Cut<'a> {
    block: &'a Block,
    slots: &'a Table<Slot>,
    graph: Graph,
    buffers: Vec<Slot>,
    made: HashMap<NodeId, NodeId>,
}

impl Cut<'_> {
    fn buffer(&mut self, id: NodeId) -> Result<NodeId> {
        self.buffers.push(self.slots.get(id));
        self.graph.buffer(self.block.graph[id].ty, &self.block.graph[id].shape, None)
    }

    fn make(&mut self, id: NodeId) -> Result<NodeId> {
        let node = &self.block.graph[id];
        for operand in node.op.operands() {
            if !self.made.contains_key(&operand) {
                // What has no slot is a view, and views of views are one node, so this goes only one level down.
                let new = if self.slots.find(operand).is_some() { self.buffer(operand)? } else { self.make(operand)? };
                self.made.insert(operand, new);
            }
        }
        let new = self.graph.remake(node, |old| self.made[&old])?;
        self.made.insert(id, new);
        Ok(new)
    }
}

impl Block {
    fn rounds<'a>(&self, statements: &[Statement<'a>]) -> Vec<Round<'a>> {
        let control =
            |statement: &Statement<'a>| if let Statement::Control(own) = *statement { Some(Some(own)) } else { None };
        let mut rounds: Vec<_> =
            statements.iter().filter_map(control).chain([None]).map(|own| (Vec::new(), own)).collect();
        let mut round = rounds.len() - 1;
        // The first and the last round that use each node, and whether one needs it in memory.
        let mut uses = vec![(usize::MAX, 0, false); self.graph.nodes.len()];
        let note =
            |uses: &mut Vec<(usize, usize, bool)>, nodes: &[NodeId], [first, last]: [usize; 2], is_kept: bool| {
                for node in nodes {
                    let old = uses[node.0];
                    uses[node.0] = (old.0.min(first), old.1.max(last), old.2 || is_kept);
                }
            };
        note(&mut uses, &self.outputs, [round; 2], true);
        for statement in statements.iter().rev() {
            match *statement {
                Statement::Control(control) => {
                    round -= 1;
                    note(&mut uses, &control.operands, [round; 2], true);
                }
                Statement::Node(id) => {
                    let op = &self.graph[id].op;
                    if op.has_effects() {
                        note(&mut uses, &[id], [round; 2], true);
                    }
                    let (first, last, is_kept) = uses[id.0];
                    let is_remade = is_view(op) && !is_kept;
                    note(&mut uses, &op.operands(), [first, if is_remade { last } else { first }], false);
                    rounds[first].0.extend((!is_remade).then_some((id, is_kept || last > first)));
                }
            }
        }
        rounds.iter_mut().for_each(|round| round.0.reverse());
        rounds
    }

    pub fn stages(&self) -> Result<Stages<'_>> {
        let mut slots = Table::new(self, &(0..self.inputs.len()).map(Slot::Input).collect::<Vec<_>>());
        let (mut stages, mut locals) = (Vec::new(), Vec::new());
        let outputs: HashMap<NodeId, usize> = self.outputs.iter().enumerate().map(|(place, &id)| (id, place)).collect();
        let mut place = |slots: &mut Table<Slot>, id: NodeId| {
            let local = || {
                locals.push(self.type_of(id));
                Slot::Local(locals.len() - 1)
            };
            slots.set(id, outputs.get(&id).map_or_else(local, |&place| Slot::Output(place)));
        };
        for (nodes, control) in self.rounds(&self.statements()) {
            nodes.iter().filter(|node| node.1).for_each(|node| place(&mut slots, node.0));
            let mut cut =
                Cut { block: self, slots: &slots, graph: Graph::default(), buffers: Vec::new(), made: HashMap::new() };
            let mut writes = Vec::new();
            for (id, is_kept) in nodes {
                let values = cut.make(id)?;
                if is_kept {
                    writes.push((cut.buffer(id)?, Write::whole(values, self.graph[id].shape.len())));
                }
            }
            stages.extend((!writes.is_empty()).then_some(Stage::Arrays {
                graph: cut.graph,
                writes,
                buffers: cut.buffers,
            }));
            if let Some(control) = control {
                control.results.iter().for_each(|&result| place(&mut slots, result));
                let (operands, results) = (slots.get_all(&control.operands), slots.get_all(&control.results));
                stages.push(Stage::Control { control, operands, results });
            }
        }
        let copies =
            slots.get_all(&self.outputs).into_iter().enumerate().filter(|&(place, slot)| slot != Slot::Output(place));
        stages.extend(copies.map(|(place, slot)| Stage::Copy(slot, place)));
        Ok(Stages { stages, locals })
    }
}
