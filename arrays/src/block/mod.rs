//! Graphs with inputs, outputs and control flow, which is what a trace is.
//!
//! A block is closed: all that it uses is among its inputs. A transformation replays one block into another, so
//! transformations nest in any order, and no level can see the derivatives of another.

mod batch;
mod flow;
mod forward;
mod lower;
mod partials;
mod print;
mod reverse;
mod reverse_flow;
mod stages;

use std::sync::Arc;

use overdub_ir::{Location, Result, Scalar};

pub use self::flow::{Family, Flow, Scan};
pub use self::partials::Rules;
pub use self::print::Printer;
pub use self::reverse::Recording;
pub use self::stages::{Slot, Stage, Stages};
use crate::graph::{ArrayOp, NodeId};
use crate::{Graph, Shape};

/// What is known of an array without its elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayType {
    pub ty: Scalar,
    pub shape: Shape,
}

impl ArrayType {
    pub fn new(ty: Scalar, shape: &[usize]) -> ArrayType {
        ArrayType { ty, shape: shape.into() }
    }

    /// The count of elements. The shape has passed [`Graph::check_size`].
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// With a new first axis.
    #[must_use]
    pub fn stacked(mut self, len: usize) -> ArrayType {
        self.shape.insert(0, len);
        self
    }

    /// Without its first axis.
    fn row(mut self) -> ArrayType {
        self.shape.remove(0);
        self
    }
}

/// A branch or a loop. Its results are `Buffer` nodes, as the inputs of a block are.
pub struct Control {
    pub flow: Flow,
    pub operands: Vec<NodeId>,
    pub results: Vec<NodeId>,
    pub location: Option<Location>,
    /// The count of nodes that come before it.
    position: usize,
}

pub struct Block {
    pub graph: Graph,
    pub inputs: Vec<NodeId>,
    pub outputs: Vec<NodeId>,
    controls: Vec<Control>,
}

#[derive(Clone, Copy)]
pub enum Statement<'a> {
    Node(NodeId),
    Control(&'a Control),
}

/// Something for each node of a block that has been reached.
pub struct Table<T = NodeId>(Vec<Option<T>>);

impl<T: Clone> Table<T> {
    /// The table that has `arguments` for the inputs.
    pub fn new(block: &Block, arguments: &[T]) -> Table<T> {
        let mut table = Table(vec![None; block.graph.nodes.len()]);
        table.bind(&block.inputs, arguments);
        table
    }

    pub fn find(&self, node: NodeId) -> Option<T> {
        self.0[node.0].clone()
    }

    pub fn find_all(&self, nodes: &[NodeId]) -> Vec<Option<T>> {
        nodes.iter().map(|&node| self.find(node)).collect()
    }

    pub fn get(&self, node: NodeId) -> T {
        self.find(node).expect("a node comes before its uses")
    }

    pub fn get_all(&self, nodes: &[NodeId]) -> Vec<T> {
        nodes.iter().map(|&node| self.get(node)).collect()
    }

    pub fn set(&mut self, node: NodeId, value: impl Into<Option<T>>) {
        self.0[node.0] = value.into();
    }

    pub fn bind(&mut self, nodes: &[NodeId], values: &[T]) {
        nodes.iter().zip(values).for_each(|(&node, value)| self.set(node, value.clone()));
    }
}

/// The items whose flags are set.
fn chosen<T: Clone>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|pair| *pair.1).map(|pair| pair.0.clone()).collect()
}

/// The reverse of [`chosen`]: the next item for each flag that is set.
fn spread_out(items: &mut impl Iterator<Item = NodeId>, flags: &[bool]) -> Vec<Option<NodeId>> {
    flags.iter().map(|&flag| if flag { items.next() } else { None }).collect()
}

impl Default for Block {
    fn default() -> Block {
        let mut graph = Graph::default();
        graph.keeps_views = true;
        Block { graph, inputs: Vec::new(), outputs: Vec::new(), controls: Vec::new() }
    }
}

impl Block {
    /// The block with inputs of these types, whose outputs `body` makes.
    pub fn build(
        inputs: impl IntoIterator<Item = ArrayType>,
        body: impl FnOnce(&mut Block, &[NodeId]) -> Result<Vec<NodeId>>,
    ) -> Result<Arc<Block>> {
        let mut block = Block::default();
        let inputs = inputs.into_iter().map(|ty| block.input(&ty)).collect::<Result<Vec<_>>>()?;
        block.outputs = body(&mut block, &inputs)?;
        Ok(Arc::new(block))
    }

    pub fn input(&mut self, ArrayType { ty, shape }: &ArrayType) -> Result<NodeId> {
        let input = self.graph.buffer(*ty, shape, None)?;
        Ok(*self.inputs.push_mut(input))
    }

    pub fn type_of(&self, node: NodeId) -> ArrayType {
        ArrayType::new(self.graph[node].ty, &self.graph[node].shape)
    }

    pub fn types(&self, nodes: &[NodeId]) -> Vec<ArrayType> {
        nodes.iter().map(|&node| self.type_of(node)).collect()
    }

    /// Adds a branch or loop, whose operands have the types that it takes, and returns its results.
    pub fn control(&mut self, flow: Flow, operands: Vec<NodeId>) -> Result<Vec<NodeId>> {
        let (position, location) = (self.graph.nodes.len(), self.graph.location.clone());
        let results = flow.result_types().into_iter().map(|own| self.graph.buffer(own.ty, &own.shape, None));
        let results = results.collect::<Result<Vec<_>>>()?;
        self.controls.push(Control { flow, operands, results: results.clone(), location, position });
        Ok(results)
    }

    /// [`control`](Self::control), at the location of `original`.
    fn control_for(&mut self, original: &Control, flow: Flow, operands: Vec<NodeId>) -> Result<Vec<NodeId>> {
        let location = std::mem::replace(&mut self.graph.location, original.location.clone());
        let results = self.control(flow, operands);
        self.graph.location = location;
        results
    }

    /// What the outputs and the effects need, in order.
    pub fn statements(&self) -> Vec<Statement<'_>> {
        let (mut is_live, mut statements) = (vec![false; self.graph.nodes.len()], Vec::new());
        self.outputs.iter().for_each(|output| is_live[output.0] = true);
        let mut controls = self.controls.iter().rev().peekable();
        for place in (0..=self.graph.nodes.len()).rev() {
            if let Some(node) = self.graph.nodes.get(place)
                && (is_live[place] || node.op.has_effects())
                && !matches!(node.op, ArrayOp::Buffer(_))
            {
                node.op.operands().into_iter().for_each(|operand| is_live[operand.0] = true);
                statements.push(Statement::Node(NodeId(place)));
            }
            while let Some(control) = controls.next_if(|control| control.position == place) {
                if control.results.iter().any(|result| is_live[result.0])
                    || control.flow.blocks().iter().any(|block| block.has_effects())
                {
                    control.operands.iter().for_each(|operand| is_live[operand.0] = true);
                    statements.push(Statement::Control(control));
                }
            }
        }
        statements.reverse();
        statements
    }

    fn has_effects(&self) -> bool {
        self.graph.nodes.iter().any(|node| node.op.has_effects())
            || self.controls.iter().flat_map(|control| control.flow.blocks()).any(|block| block.has_effects())
    }

    /// Adds what `block` computes from `arguments`, and returns its outputs.
    pub fn inline(&mut self, block: &Block, arguments: &[NodeId]) -> Result<Vec<NodeId>> {
        let mut values = Table::new(block, arguments);
        block.statements().into_iter().try_for_each(|statement| self.replay(block, statement, &mut values))?;
        Ok(values.get_all(&block.outputs))
    }

    fn replay(&mut self, block: &Block, statement: Statement<'_>, values: &mut Table) -> Result<()> {
        match statement {
            Statement::Node(id) => {
                let new = self.graph.remake(&block.graph[id], |old| values.get(old))?;
                values.set(id, new);
            }
            Statement::Control(control) => {
                let results = self.control_for(control, control.flow.clone(), values.get_all(&control.operands))?;
                values.bind(&control.results, &results);
            }
        }
        Ok(())
    }

    /// The same block with inputs of the types `inputs`, of which it uses those at `places`.
    pub fn rewired(&self, inputs: &[ArrayType], places: impl Iterator<Item = usize>) -> Result<Arc<Block>> {
        Block::build(inputs.iter().cloned(), |new, inputs| {
            new.inline(self, &places.map(|place| inputs[place]).collect::<Vec<_>>())
        })
    }

    /// Each of `values`, or else zeros like the matching one of `like`.
    pub fn or_zeros(&mut self, values: &[Option<NodeId>], like: &[NodeId]) -> Vec<NodeId> {
        values.iter().zip(like).map(|(value, &like)| value.unwrap_or_else(|| self.graph.zeros_like(like))).collect()
    }
}
