//! Rewrites that keep every bit of every result.

use std::collections::HashMap;

use overdub_ir::{Literal, Result, Scalar};
use overdub_jit::Options;
use overdub_jit::tape::{Source, Tape};
use smallvec::SmallVec;

use super::tree::{Entry, Item, Place, Places, Tree};
use super::{Expression, Operator};
use crate::array::Float;

/// These give a compact expression with the same variables, and with the same value for every input, NaN payloads aside.
impl<T: Float> Expression<T> {
    /// The expression with each subtree of constants computed.
    ///
    /// # Errors
    /// A custom operator fails on its constants.
    pub fn folded(&self) -> Result<Expression<T>> {
        Ok(Expression { tree: rewrite(&self.tree.compacted(), T::TYPE, false)?, language: self.language.clone() })
    }

    /// [`folded`](Self::folded), and without the likes of `x * 1`, `x - 0`, `x^1` and `-(-x)`.
    ///
    /// `x * 0`, `x - x` and `x + 0` stay, since infinity, NaN or `-0.0` would tell the difference.
    pub fn simplified(&self) -> Result<Expression<T>> {
        Ok(Expression { tree: rewrite(&self.tree.compacted(), T::TYPE, true)?, language: self.language.clone() })
    }

    /// The expression with equal subtrees, other than single leaves, stored and computed once. That ties their constants.
    #[must_use]
    pub fn with_sharing(&self) -> Expression<T> {
        Expression { tree: share(self.tree.compacted().into_owned()), language: self.language.clone() }
    }
}

fn share(mut tree: Tree) -> Tree {
    // A subtree is known by the first place that has its equal.
    let mut firsts = HashMap::<(Entry, Places), Place>::new();
    let mut classes = Vec::with_capacity(tree.entries().len());
    for place in 0..tree.entries().len() as Place {
        let entry = tree.entry(place);
        let children = tree.children_reversed(place).map(|child| classes[child as usize]).collect();
        classes.push(*firsts.entry((entry.alone(), children)).or_insert(place));
        if classes[place as usize] != place && entry.arity() > 0 {
            tree.overwrite(place, Entry::link(classes[place as usize]));
        }
    }
    tree.loosen();
    tree.compacted().into_owned()
}

fn rewrite(source: &Tree, ty: Scalar, uses_identities: bool) -> Result<Tree> {
    let mut rewriter = Rewriter { tree: Tree::default(), tape: Tape::new(Options::new())?, ty, uses_identities };
    let mut places = Vec::with_capacity(source.entries().len());
    for (entry, place) in source.entries().iter().zip(0..) {
        places.push(match entry.item() {
            Item::Link(target) => places[target as usize],
            Item::Operator(operator) => {
                let operands: Places = source.children(place).iter().map(|&child| places[child as usize]).collect();
                rewriter.apply(operator, operands)?
            }
            _ => rewriter.tree.push(*entry),
        });
    }
    rewriter.tree.extract(places[source.root() as usize])
}

struct Rewriter {
    tree: Tree,
    tape: Tape,
    ty: Scalar,
    uses_identities: bool,
}

enum Rewritten {
    Node(Place),
    Again(Operator, Places),
}

impl Rewriter {
    fn apply(&mut self, mut operator: Operator, mut operands: Places) -> Result<Place> {
        if let Some(bits) = operands.iter().map(|&operand| self.bits(operand)).collect::<Option<SmallVec<[u64; 4]>>>() {
            self.tape.restart(self.ty);
            let sources: SmallVec<[Source; 4]> = bits.into_iter().map(|bits| self.tape.scalar(bits)).collect();
            let result = self.tape.apply(&operator.meaning(self.ty).stencil, &sources)?;
            let bits = self.tape.bits(result).expect("a tape folds scalars");
            return Ok(self.tree.push(Entry::constant(Literal::from_bits(self.ty, bits))));
        }
        // Each round drops a node, so this ends.
        while self.uses_identities
            && let Some(rewritten) = self.identity(operator, &operands)
        {
            match rewritten {
                Rewritten::Node(place) => return Ok(place),
                Rewritten::Again(new, its_operands) => (operator, operands) = (new, its_operands),
            }
        }
        Ok(self.tree.push_over(Entry::operator(operator), &operands))
    }

    fn bits(&self, place: Place) -> Option<u64> {
        if let Item::Constant(bits) = self.tree.entry(place).item() { Some(bits) } else { None }
    }

    fn is(&self, place: Place, value: f64) -> bool {
        self.bits(place) == Some(Literal::from_float(self.ty, value).bits())
    }

    /// The operand of the node, if that is the unary `operator`.
    fn inside(&self, place: Place, operator: Operator) -> Option<Place> {
        self.tree.children_reversed(place).next().filter(|_| self.tree.entry(place).item() == Item::Operator(operator))
    }

    fn identity(&mut self, operator: Operator, operands: &[Place]) -> Option<Rewritten> {
        use Operator::*;
        let again = |operator, operands: &[Place]| Rewritten::Again(operator, operands.into());
        let negated = |place| self.inside(place, Neg);
        Some(match (operator, operands) {
            (Mul | Div | Pow, &[a, b]) if self.is(b, 1.0) => Rewritten::Node(a),
            (Mul, &[a, b]) if self.is(a, 1.0) => Rewritten::Node(b),
            (Sub, &[a, b]) if self.is(b, 0.0) => Rewritten::Node(a),
            (Add, &[a, b] | &[b, a]) if self.is(b, -0.0) => Rewritten::Node(a),
            (Mul | Div, &[a, b]) if self.is(b, -1.0) => again(Neg, &[a]),
            (Mul, &[a, b]) if self.is(a, -1.0) => again(Neg, &[b]),
            (Add, &[a, b] | &[b, a]) if let Some(b) = negated(b) => again(Sub, &[a, b]),
            (Sub, &[a, b]) if let Some(b) = negated(b) => again(Add, &[a, b]),
            (Mul | Div, &[a, b]) if let (Some(a), Some(b)) = (negated(a), negated(b)) => again(operator, &[a, b]),
            (Neg, &[a]) => Rewritten::Node(negated(a)?),
            (Abs, &[a]) if self.inside(a, Square).is_some() => Rewritten::Node(a),
            (Abs | Square, &[a]) => again(operator, &[negated(a).or(self.inside(a, Abs))?]),
            (Pow, &[_, b]) if self.is(b, 0.0) => {
                Rewritten::Node(self.tree.push(Entry::constant(Literal::from_float(self.ty, 1.0))))
            }
            _ => return None,
        })
    }
}
