//! Branches and loops, and which of their values depend on chosen operands.

use std::sync::Arc;

use overdub_ir::{Error, ErrorKind, Result, Scalar, ScalarOp};

use super::{ArrayType, Block, Control, Statement};
use crate::graph::{Function, NodeId};

#[derive(Clone)]
pub enum Flow {
    /// The first operand chooses a branch, which takes the others.
    If([Arc<Block>; 2]),
    /// Both blocks take all operands. The first ones are carried: the body gives their next values.
    While {
        test: Arc<Block>,
        body: Arc<Block>,
        /// The body is known to run no more often.
        bound: Option<usize>,
    },
    Scan(Scan),
    /// The first operand is a count. The others go to a member of the family whose bound is at least that.
    Counted(Family),
}

/// The operands are carried, then scanned along their first axis, then fixed. The results are carried, then stacked.
#[derive(Clone)]
pub struct Scan {
    pub body: Arc<Block>,
    pub length: usize,
    pub carried: usize,
    pub scanned: usize,
    pub is_reversed: bool,
}

/// Blocks of one type that differ in a loop's bound. It is the reverse of a loop whose count only a run can tell.
#[derive(Clone)]
pub struct Family {
    sample: Arc<Block>,
    make: Arc<dyn Fn(usize) -> Result<Arc<Block>> + Send + Sync>,
}

impl Family {
    pub(super) fn new(make: impl Fn(usize) -> Result<Arc<Block>> + Send + Sync + 'static) -> Result<Family> {
        Ok(Family { sample: make(1)?, make: Arc::new(make) })
    }

    pub(super) fn map(
        &self,
        change: impl Fn(&Arc<Block>) -> Result<Arc<Block>> + Send + Sync + 'static,
    ) -> Result<Flow> {
        let make = self.make.clone();
        Family::new(move |bound| change(&make(bound)?)).map(Flow::Counted)
    }

    pub fn member(&self, bound: usize) -> Result<Arc<Block>> {
        (self.make)(bound)
    }
}

impl Control {
    /// The error of a back end that needs every size beforehand, for a [`Flow::Counted`].
    pub fn lacks_bound(&self) -> Error {
        Error::new(ErrorKind::Unsupported, "this loop is differentiated in reverse, but has no known bound")
            .at(&self.location)
            .with_help("use `while_at_most`, `repeat` or `scan`, so that the size of its tape is known at launch")
    }
}

/// What spreads from chosen inputs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    /// A derivative, which only floats have.
    Active,
    /// A batch axis.
    Batched,
}

impl Flow {
    pub(super) fn blocks(&self) -> Vec<&Arc<Block>> {
        match self {
            Flow::If(branches) => branches.iter().collect(),
            Flow::While { test, body, .. } => vec![body, test],
            Flow::Scan(scan) => vec![&scan.body],
            Flow::Counted(family) => vec![&family.sample],
        }
    }

    pub(super) fn result_types(&self) -> Vec<ArrayType> {
        let block = self.blocks()[0];
        let ty = |(place, &output): (usize, &NodeId)| match self {
            Flow::Scan(scan) if place >= scan.carried => block.type_of(output).stacked(scan.length),
            _ => block.type_of(output),
        };
        block.outputs.iter().enumerate().map(ty).collect()
    }

    /// The count of operands that its blocks don't take.
    pub(super) fn own_operands(&self) -> usize {
        usize::from(matches!(self, Flow::If(_) | Flow::Counted(_)))
    }

    /// Which operands must have the mark, given those that have it, and which results then have it.
    pub(super) fn marks(&self, mut operands: Vec<bool>, mark: Mark) -> (Vec<bool>, Vec<bool>) {
        let carried = match self {
            Flow::If(_) | Flow::Counted(_) => {
                let of_blocks: Vec<_> =
                    self.blocks().iter().map(|own| own.marked_outputs(&operands[1..], mark)).collect();
                // A member of a family may run more passes than its sample, and so spread a mark further.
                let is_everywhere = operands[0] || matches!(self, Flow::Counted(_)) && operands.contains(&true);
                let result = |(place, own): (usize, &ArrayType)| {
                    (mark == Mark::Batched || own.ty.is_float()) && is_everywhere
                        || of_blocks.iter().any(|own| own[place])
                };
                let results = self.result_types().iter().enumerate().map(result).collect();
                return (operands, results);
            }
            Flow::While { body, .. } => body.outputs.len(),
            Flow::Scan(scan) => scan.carried,
        };
        loop {
            let mut results = self.blocks()[0].marked_outputs(&operands, mark);
            let ends_apart = matches!(self, Flow::While { test, .. } if test.marked_outputs(&operands, mark)[0]);
            (0..carried).for_each(|place| results[place] |= operands[place] || ends_apart);
            if results[..carried] == operands[..carried] {
                return (operands, results);
            }
            operands[..carried].copy_from_slice(&results[..carried]);
        }
    }
}

/// The flags of `nodes`, among those of all nodes.
pub(super) fn flags(marks: &[bool], nodes: &[NodeId]) -> Vec<bool> {
    nodes.iter().map(|node| marks[node.0]).collect()
}

impl Block {
    /// For each node, whether it has the mark if these inputs do.
    pub(super) fn marks(&self, inputs: &[bool], mark: Mark) -> Vec<bool> {
        let mut marks = vec![false; self.graph.nodes.len()];
        self.inputs.iter().zip(inputs).for_each(|(input, &flag)| marks[input.0] = flag);
        for statement in self.statements() {
            match statement {
                Statement::Node(id) => {
                    let node = &self.graph[id];
                    marks[id.0] = (mark == Mark::Batched || node.ty.is_float())
                        && node.op.operands().iter().any(|operand| marks[operand.0]);
                }
                Statement::Control(control) => {
                    let (_, results) = control.flow.marks(flags(&marks, &control.operands), mark);
                    control.results.iter().zip(results).for_each(|(result, flag)| marks[result.0] = flag);
                }
            }
        }
        marks
    }

    pub(super) fn marked_outputs(&self, inputs: &[bool], mark: Mark) -> Vec<bool> {
        flags(&self.marks(inputs, mark), &self.outputs)
    }

    /// Adds a `while` loop that also counts its passes, and fails at one past `most`. The count is its first result.
    pub fn counting_while(
        &mut self,
        [test, body]: [&Block; 2],
        operands: &[NodeId],
        most: Option<usize>,
    ) -> Result<Vec<NodeId>> {
        let (zero, location) = (self.graph.filled(Scalar::INDEX, 0, &[]), self.graph.location.clone());
        let operands = [&[zero], operands].concat();
        let types = self.types(&operands);
        let test = test.rewired(&types, 1..types.len())?;
        let body = Block::build(types, |new, inputs| {
            new.graph.location = location;
            let mut count = inputs[0];
            if let Some(most) = most {
                let (message, most) = (format!("the loop needs more than {most} passes"), most as i128);
                let most = new.graph.filled(Scalar::INDEX, most, &[]);
                count = new.graph.map(Function::CheckIndex(message.into()), &[count, most])?;
            }
            let one = new.graph.filled(Scalar::INDEX, 1, &[]);
            Ok([vec![new.graph.apply(ScalarOp::Add, &[count, one])?], new.inline(body, &inputs[1..])?].concat())
        })?;
        self.control(Flow::While { test, body, bound: most.map(|most| most.saturating_add(1)) }, operands)
    }
}
