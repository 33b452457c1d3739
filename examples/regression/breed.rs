//! Random trees, and new trees from old ones.

use fastrand::Rng;
use overdub::Result;
use overdub::expression::{Builder, Expression, Language, Node, NodeId, Operator};

const OPERATORS: [Operator; 7] =
    [Operator::Add, Operator::Sub, Operator::Mul, Operator::Div, Operator::Square, Operator::Cos, Operator::Exp];

pub struct Breeder {
    pub language: Language,
    pub random: Rng,
}

impl Breeder {
    fn operator(&mut self) -> Operator {
        OPERATORS[self.random.usize(..OPERATORS.len())]
    }

    fn grow(&mut self, builder: &mut Builder, depth: usize) -> Result<NodeId> {
        match (depth, self.random.u8(..3)) {
            (0, 0) => builder.constant(4.0 * self.random.f64() - 2.0),
            (0, _) => builder.variable(self.random.usize(..self.language.variables().len())),
            _ => {
                let first = self.grow(builder, depth - 1)?;
                self.wrap(builder, first, depth)
            }
        }
    }

    /// A random operator on `operand`, and on a new tree of less than `depth` if it takes two.
    fn wrap(&mut self, builder: &mut Builder, operand: NodeId, depth: usize) -> Result<NodeId> {
        let (operator, mut operands) = (self.operator(), vec![operand]);
        if operator.arity() == 2 {
            let depth = self.random.usize(..depth);
            operands.insert(self.random.usize(..2), self.grow(builder, depth)?);
        }
        builder.apply(operator, &operands)
    }

    pub fn tree(&mut self, depth: usize) -> Result<Expression> {
        let mut builder = self.language.builder();
        let root = self.grow(&mut builder, depth)?;
        builder.finish(root)
    }

    /// `parent` with one random change, which may take a part of `mate`.
    pub fn child(&mut self, parent: &Expression, mate: &Expression) -> Result<Expression> {
        let (mut child, mut builder) = (parent.clone(), self.language.builder());
        let (place, gift) = (parent.random_node(self.random.u64(..)), mate.random_node(self.random.u64(..)));
        let operands: Vec<NodeId> = parent.children(place)?.collect();
        let operator = self.operator();
        let replacement = match self.random.u8(..8) {
            0 if operator.arity() == operands.len() => {
                child.set_node(place, Node::Operator(operator))?;
                return Ok(child);
            }
            1 if let Some(&operand) = self.random.choice(&operands) => builder.copy(parent, operand)?,
            2 => builder.copy(mate, gift)?,
            3 | 4 => {
                let own = builder.copy(parent, place)?;
                self.wrap(&mut builder, own, 2)?
            }
            // A new term, with a factor for the fit to find.
            5 | 6 => {
                let term = if self.random.bool() { builder.copy(mate, gift)? } else { self.grow(&mut builder, 1)? };
                let (own, factor) = (builder.copy(parent, place)?, builder.constant(0.1)?);
                let term = builder.apply(Operator::Mul, &[factor, term])?;
                builder.apply(Operator::Add, &[own, term])?
            }
            _ => {
                let depth = self.random.usize(..3);
                self.grow(&mut builder, depth)?
            }
        };
        let replacement = builder.finish(replacement)?;
        child.replace(place, &replacement, replacement.root())?;
        child.simplified()
    }
}
