//! Formulas that are known only at run time. `docs/expressions.md` is the guide.
//!
//! ```
//! use overdub::expression::Expression;
//!
//! let mut wave: Expression = "2 * sin(x) + y^2".parse()?;
//! assert_eq!(wave.eval(&[[0.0, 0.0], [3.0, 4.0]])?, [9.0, 16.0]);
//! wave.set_constants(&[5.0, 3.0])?;
//! assert_eq!(wave.to_string(), "5 * sin(x) + y^3");
//! # Ok::<(), overdub::Error>(())
//! ```
//!
//! An [`Expression`] is one flat array of nodes. A [`Language`] names its variables and adds operators, and a [`Builder`]
//! makes one without text. A [`Workspace`] computes values, gradients and a [`Loss`], for one expression or a population.

mod builder;
mod edit;
mod language;
mod lex;
mod loss;
mod lower;
mod meaning;
mod operator;
mod parse;
mod print;
mod record;
#[cfg(feature = "serde")]
mod serde;
mod simplify;
mod tree;
mod workspace;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use overdub_ir::{Error, ErrorKind, Result};
pub use overdub_jit::tape::{Statistics, Strategy};

pub use self::builder::Builder;
pub use self::language::Language;
pub use self::loss::Loss;
pub use self::operator::{CustomOperator, Operator};
use self::tree::{Entry, Item, Tree};
pub use self::workspace::{By, Outcome, Workspace};
use crate::array::Float;

/// The most nodes in an expression. Each further use of a shared node counts as one more.
pub const MAX_SIZE: usize = 1 << 20;

/// A node without its children.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Node<T> {
    /// A number. All NaNs are stored as one.
    Constant(T),
    /// The feature with this place in [`Expression::variables`].
    Variable(usize),
    /// An operator on the node's children.
    Operator(Operator),
}

/// The place of a node in an [`Expression`], and in its copies.
///
/// It lasts through edits, after which it stands for whatever took the node's place. An id of another expression, or from
/// before compacting, is an error. Keep the ids of nodes that an edit added to one copy away from the other copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId {
    lineage: u32,
    place: u32,
}

/// A tree of operators over variables and constants, in one array. `T` is `f32` or `f64`.
///
/// A *compact* expression is that tree in postfix order, so copying, comparing and hashing it are flat loops. An edit that
/// changes the shape appends to the array, until [`compact`](Self::compact). No value depends on which state it is in.
/// A node other than a variable may be *shared* by several parents: it is then stored, visited and computed once.
///
/// `Display` and `FromStr` give the infix text. Expressions are equal if they have the same variables, shape and sharing,
/// and constants with the same bits.
pub struct Expression<T = f64> {
    tree: Tree,
    language: Language<T>,
}

fn mismatch(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Mismatch, message)
}

impl<T: Float> Expression<T> {
    /// Its variables and operators. That language parses its text into an equal expression.
    pub fn language(&self) -> &Language<T> {
        &self.language
    }

    /// The name of each feature, in the order in which evaluation takes them. Some may be unused.
    pub fn variables(&self) -> &[String] {
        self.language.variables()
    }

    /// The node that gives the result.
    pub fn root(&self) -> NodeId {
        self.tree.id(self.tree.root())
    }

    /// The count of nodes.
    pub fn size(&self) -> usize {
        self.tree.size()
    }

    /// The most nodes on a path from the root to a leaf.
    pub fn depth(&self) -> usize {
        self.tree.compacted().depth()
    }

    /// Each node, before its children, and those from left to right. A shared node comes where it is first met.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.tree.walk(self.tree.root()).map(|place| self.tree.id(place))
    }

    /// What is at `id`.
    ///
    /// # Errors
    /// `id` is not of this expression.
    pub fn node(&self, id: NodeId) -> Result<Node<T>> {
        Ok(match self.tree.entry(self.tree.find(id)?).item() {
            Item::Constant(bits) => Node::Constant(T::from_bits(bits)),
            Item::Variable(feature) => Node::Variable(feature as usize),
            Item::Operator(operator) => Node::Operator(operator),
            Item::Link(_) => unreachable!("`find` follows links"),
        })
    }

    /// The operands of `id`, from left to right.
    ///
    /// # Errors
    /// `id` is not of this expression.
    pub fn children(&self, id: NodeId) -> Result<impl ExactSizeIterator<Item = NodeId> + use<T>> {
        Ok(self.tree.children(self.tree.find(id)?).into_iter().map(move |place| NodeId { place, ..id }))
    }

    /// A node, each as likely as any other if `random` is a random number. Compacting changes which number picks which.
    pub fn random_node(&self, random: u64) -> NodeId {
        self.tree.id(self.tree.pick((random % self.size() as u64) as usize))
    }

    /// The constants, in the order of [`nodes`](Self::nodes).
    pub fn constants(&self) -> Vec<T> {
        self.tree.constants().iter().map(|&place| T::from_bits(self.tree.entry(place).payload)).collect()
    }

    /// A compact copy of the part below `id`, with all the variables.
    ///
    /// # Errors
    /// `id` is not of this expression.
    pub fn subtree(&self, id: NodeId) -> Result<Expression<T>> {
        Ok(Expression { tree: self.tree.extract(self.tree.find(id)?)?, language: self.language.clone() })
    }

    /// Makes `buffer` a copy, and returns the count of nodes. It allocates only if `buffer` has never been so long.
    #[inline]
    pub fn copy_into(&self, buffer: &mut Expression<T>) -> usize {
        buffer.clone_from(self);
        self.size()
    }

    /// Whether the array is exactly the tree in postfix order.
    pub fn is_compact(&self) -> bool {
        self.tree.is_compact()
    }

    /// Drops what edits have left behind. Unless it [is compact](Self::is_compact) already, nodes get new [`NodeId`]s.
    pub fn compact(&mut self) {
        if !self.is_compact() {
            self.tree = self.tree.compacted().into_owned();
        }
    }
}

impl<T: Float> Node<T> {
    fn entry(self, language: &Language<T>) -> Result<Entry> {
        match self {
            Node::Constant(value) => Ok(Entry::constant(value.into())),
            Node::Variable(feature) if feature < language.variables().len() => Ok(Entry::variable(feature as u32)),
            Node::Variable(feature) => {
                Err(mismatch(format!("there is no variable {feature} among {}", language.variables().len()))
                    .with_help("name them all in `Language::with_variables`"))
            }
            Node::Operator(operator) => Ok(Entry::operator(operator)),
        }
    }
}

impl<T> Clone for Expression<T> {
    #[inline]
    fn clone(&self) -> Self {
        Expression { tree: self.tree.clone(), language: self.language.clone() }
    }

    #[inline]
    fn clone_from(&mut self, source: &Self) {
        self.tree.clone_from(&source.tree);
        self.language.clone_from(&source.language);
    }
}

impl<T> PartialEq for Expression<T> {
    fn eq(&self, other: &Self) -> bool {
        self.tree.size() == other.tree.size()
            && self.tree.compacted().entries() == other.tree.compacted().entries()
            && self.language.has_the_variables_of(&other.language)
    }
}

impl<T> Eq for Expression<T> {}

impl<T> Hash for Expression<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.tree.compacted().entries().hash(state);
    }
}

/// Each name that is not called, other than `pi`, `inf` and `NaN`, is a variable, in order of first appearance.
impl<T: Float> FromStr for Expression<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Language::new().parse(text)
    }
}

/// A precision, as in `{:.3}`, rounds the constants to so many significant digits.
impl<T: Float> fmt::Display for Expression<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::print(&self.tree.compacted(), self.variables(), T::TYPE, f)
    }
}

impl<T: Float> fmt::Debug for Expression<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expression({self})")
    }
}
