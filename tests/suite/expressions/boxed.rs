//! A plain boxed tree, which the arena is compared with.

use fastrand::Rng;
use overdub::array::Float;
use overdub::expression::{Builder, Expression, Language, Node, NodeId, Operator};
use overdub::ir::Literal;

#[derive(Clone, Debug, PartialEq)]
pub struct Boxed {
    pub node: Node<f64>,
    pub children: Vec<Boxed>,
}

pub fn random_leaf(random: &mut Rng) -> Node<f64> {
    match random.u8(..4) {
        0 => Node::Constant(random.choice([0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 1e30, f64::INFINITY]).unwrap()),
        1 => Node::Constant(4.0 * random.f64() - 2.0),
        _ => Node::Variable(random.usize(..3)),
    }
}

impl Boxed {
    /// A tree over three variables, of roughly `size` nodes.
    pub fn random(size: usize, operators: &[Operator], random: &mut Rng) -> Boxed {
        if size <= 1 {
            return Boxed { node: random_leaf(random), children: Vec::new() };
        }
        let operator = operators[random.usize(..operators.len())];
        let child = |_| Boxed::random(random.usize(size / 3..size) * 3 / (2 + operator.arity()), operators, random);
        Boxed { node: Node::Operator(operator), children: (0..operator.arity()).map(child).collect() }
    }

    pub fn read(expression: &Expression, id: NodeId) -> Boxed {
        let children = expression.children(id).unwrap().map(|child| Boxed::read(expression, child)).collect();
        Boxed { node: expression.node(id).unwrap(), children }
    }

    pub fn expression<T: Float>(&self, language: &Language<T>) -> Expression<T> {
        let mut builder = language.builder();
        let root = self.build(&mut builder);
        builder.finish(root).unwrap()
    }

    fn build<T: Float>(&self, builder: &mut Builder<T>) -> NodeId {
        let operands: Vec<NodeId> = self.children.iter().map(|child| child.build(builder)).collect();
        match self.node {
            Node::Constant(value) => builder.constant(Literal::from_float(T::TYPE, value).get().unwrap()),
            Node::Variable(feature) => builder.variable(feature),
            Node::Operator(operator) => builder.apply(operator, &operands),
            _ => unreachable!(),
        }
        .unwrap()
    }

    /// Each subtree, parent first.
    pub fn subtrees(&self) -> Vec<&Boxed> {
        [self].into_iter().chain(self.children.iter().flat_map(Boxed::subtrees)).collect()
    }

    pub fn nth(&mut self, mut number: usize) -> &mut Boxed {
        if number == 0 {
            return self;
        }
        number -= 1;
        for child in &mut self.children {
            let size = child.subtrees().len();
            if number < size {
                return child.nth(number);
            }
            number -= size;
        }
        panic!("there is no such node")
    }

    pub fn depth(&self) -> usize {
        1 + self.children.iter().map(Boxed::depth).max().unwrap_or(0)
    }
}

/// Three columns of moderate numbers.
pub fn random_features<T: Float>(rows: usize, random: &mut Rng) -> Vec<Vec<T>> {
    let mut number = || Literal::from_float(T::TYPE, 6.0 * random.f64() - 3.0).get().unwrap();
    (0..3).map(|_| (0..rows).map(|_| number()).collect()).collect()
}
