//! Changing an expression. Each edit checks all that it needs first, so one that fails changes nothing.

use overdub_ir::{Error, ErrorKind, Result};

use super::tree::{Entry, Place, Tree};
use super::{Expression, Node, NodeId, mismatch};
use crate::array::Float;

/// An edit of a shared node shows wherever the node is used. One that changes the shape takes time in proportion to the size.
impl<T: Float> Expression<T> {
    /// Sets the constants, in the order of [`constants`](Self::constants).
    ///
    /// # Errors
    /// There are more or fewer `values` than constants.
    pub fn set_constants(&mut self, values: &[T]) -> Result<()> {
        let places = self.tree.constants();
        if places.len() != values.len() {
            return Err(mismatch(format!("the expression has {} constants, not {}", places.len(), values.len())));
        }
        places
            .into_iter()
            .zip(values)
            .for_each(|(place, &value)| self.tree.overwrite(place, Entry::constant(value.into())));
        Ok(())
    }

    /// Puts `node` at `id`. An operator keeps the children, and a leaf takes the place of the whole subtree.
    ///
    /// # Errors
    /// `id` or the variable doesn't exist, or the operator takes another count of operands.
    pub fn set_node(&mut self, id: NodeId, node: Node<T>) -> Result<()> {
        let (place, entry) = (self.tree.find_attached(id)?, node.entry(&self.language)?);
        let Node::Operator(operator) = node else { return self.tree.set(place, entry) };
        if entry.arity() > 0 {
            operator.check_arity(self.tree.entry(place).arity())?;
        }
        let language = self.language.clone().with_operator(operator)?;
        self.tree.set(place, entry)?;
        self.language = language;
        Ok(())
    }

    /// Replaces the subtree at `id` with a copy of that at `part` in `donor`.
    ///
    /// Variables are matched by name. One that is new is added, unless this expression's [`Language`](super::Language) has
    /// fixed them.
    ///
    /// # Errors
    /// An id doesn't exist, a variable can't be added, or the result is too large.
    pub fn replace(&mut self, id: NodeId, donor: &Expression<T>, part: NodeId) -> Result<()> {
        self.graft(self.tree.find_attached(id)?, donor, part, |_, copy| copy)
    }

    /// [`replace`](Self::replace) for one operand of `parent`, counting from zero. Its other uses, if it is shared, stay.
    ///
    /// # Errors
    /// Those of `replace`, or `parent` has no such operand.
    pub fn set_child(&mut self, parent: NodeId, child: usize, donor: &Expression<T>, part: NodeId) -> Result<()> {
        let parent = self.tree.find_attached(parent)?;
        let mut children = self.tree.children(parent);
        if child >= children.len() {
            return Err(mismatch(format!("the node has {} children, so there is no child {child}", children.len())));
        }
        self.graft(parent, donor, part, |tree, copy| {
            children[child] = copy;
            // Unlike `push_over`, this keeps the ids of variables.
            children.into_iter().for_each(|child| _ = tree.push(Entry::link(child)));
            tree.push(tree.entry(parent))
        })
    }

    /// Replaces the subtree at `id` with the node `target` of this same expression, which is shared if it has other uses.
    ///
    /// # Errors
    /// An id doesn't exist, or `id` is below `target`.
    pub fn share(&mut self, id: NodeId, target: NodeId) -> Result<()> {
        let (place, target) = (self.tree.find_attached(id)?, self.tree.find_attached(target)?);
        if place == target {
            return Ok(());
        } else if self.tree.reaches(target, place) {
            let error = Error::new(ErrorKind::Cycle, "a node can't be its own operand");
            return Err(error.with_help("replace it with a copy, from `subtree`"));
        }
        self.tree.edit(place, |tree| Entry::link(tree.push_use(target)))
    }

    /// Replaces `place` with what `wrap` makes of the copy.
    fn graft(
        &mut self,
        place: Place,
        donor: &Expression<T>,
        part: NodeId,
        wrap: impl FnOnce(&mut Tree, Place) -> Place,
    ) -> Result<()> {
        let part = donor.tree.find(part)?;
        let import = self.language.import(donor, part)?;
        self.tree.edit(place, |tree| {
            let copy = import.push_copy(tree, &donor.tree, part);
            Entry::link(wrap(tree, copy))
        })?;
        import.finish(&mut self.language);
        Ok(())
    }
}
