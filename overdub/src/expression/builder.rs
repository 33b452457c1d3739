//! Making an expression without text.

use std::fmt;

use overdub_ir::Result;

use super::tree::{Entry, Places, Tree, too_large};
use super::{Expression, Language, MAX_SIZE, Node, NodeId, Operator};
use crate::array::Float;

/// A builder holds a link for each operand, and may hold nodes that the result doesn't use.
const MAX_ENTRIES: usize = 16 * MAX_SIZE;

/// Makes an [`Expression`] from its leaves up. A node that is used twice is shared.
///
/// ```
/// use overdub::expression::{Language, Operator};
///
/// let mut builder = Language::<f64>::with_variables(["x"])?.builder();
/// let (x, half) = (builder.variable(0)?, builder.constant(0.5)?);
/// let sum = builder.apply(Operator::Add, &[x, half])?;
/// let square = builder.apply(Operator::Mul, &[sum, sum])?;
/// assert_eq!(builder.finish(square)?.to_string(), "t0 = x + 0.5; t0 * t0");
/// # Ok::<(), overdub::Error>(())
/// ```
pub struct Builder<T = f64> {
    tree: Tree,
    language: Language<T>,
}

impl<T: Float> Language<T> {
    /// Starts an expression in this language.
    pub fn builder(&self) -> Builder<T> {
        Builder { tree: Tree::default(), language: self.clone() }
    }
}

/// Each method fails on an id or a variable that doesn't exist, and once the builder holds many times [`MAX_SIZE`] nodes.
impl<T: Float> Builder<T> {
    fn check_room(&self) -> Result<()> {
        if self.tree.entries().len() > MAX_ENTRIES { Err(too_large()) } else { Ok(()) }
    }

    fn leaf(&mut self, node: Node<T>) -> Result<NodeId> {
        self.check_room()?;
        let place = self.tree.push(node.entry(&self.language)?);
        Ok(self.tree.id(place))
    }

    /// A constant.
    pub fn constant(&mut self, value: T) -> Result<NodeId> {
        self.leaf(Node::Constant(value))
    }

    /// The variable with this place in the language.
    pub fn variable(&mut self, feature: usize) -> Result<NodeId> {
        self.leaf(Node::Variable(feature))
    }

    /// `operator` on as many `operands` as it takes.
    pub fn apply(&mut self, operator: Operator, operands: &[NodeId]) -> Result<NodeId> {
        self.check_room()?;
        operator.check_arity(operands.len())?;
        let operands = operands.iter().map(|&id| self.tree.find(id)).collect::<Result<Places>>()?;
        self.language.admit(operator)?;
        let place = self.tree.push_over(Entry::operator(operator), &operands);
        Ok(self.tree.id(place))
    }

    /// A copy of the subtree at `part` in `donor`. Variables are matched as in [`Expression::replace`].
    pub fn copy(&mut self, donor: &Expression<T>, part: NodeId) -> Result<NodeId> {
        self.check_room()?;
        let part = donor.tree.find(part)?;
        let import = self.language.import(donor, part)?;
        let copy = import.push_copy(&mut self.tree, &donor.tree, part);
        import.finish(&mut self.language);
        Ok(self.tree.id(copy))
    }

    /// The compact expression of `root`, whose nodes have ids of their own.
    pub fn finish(&self, root: NodeId) -> Result<Expression<T>> {
        Ok(Expression { tree: self.tree.extract(self.tree.find(root)?)?, language: self.language.clone() })
    }
}

impl<T> fmt::Debug for Builder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("language", &self.language).finish_non_exhaustive()
    }
}
