//! The arena: its edits against a boxed tree's, sharing, copying and depth.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use fastrand::Rng;
use overdub::expression::{By, Expression, Language, MAX_SIZE, Node, NodeId, Operator, Workspace};

use super::boxed::{Boxed, random_features, random_leaf};
use super::{bits, blend_operator, parse, xyz};
use crate::support::allocations;

fn operators() -> [Operator; 7] {
    [Operator::Add, Operator::Sub, Operator::Mul, Operator::Pow, Operator::Neg, Operator::Cos, blend_operator()]
}

fn nth(expression: &Expression, number: usize) -> NodeId {
    expression.nodes().nth(number).unwrap()
}

fn assert_same(expression: &Expression, boxed: &Boxed) {
    let nodes: Vec<Node<f64>> = boxed.subtrees().iter().map(|subtree| subtree.node).collect();
    assert_eq!(Boxed::read(expression, expression.root()), *boxed);
    assert_eq!(expression.nodes().map(|id| expression.node(id).unwrap()).collect::<Vec<_>>(), nodes);
    assert_eq!((expression.size(), expression.depth()), (nodes.len(), boxed.depth()));
    let constants = nodes.iter().filter_map(|node| if let Node::Constant(value) = node { Some(*value) } else { None });
    assert_eq!(bits(&expression.constants()), bits(&constants.collect::<Vec<_>>()));
    let (rebuilt, hasher) = (boxed.expression(&xyz()), RandomState::new());
    assert_eq!((&rebuilt, hasher.hash_one(&rebuilt)), (expression, hasher.hash_one(expression)));
    assert_eq!(expression.language().parse(&expression.to_string()).unwrap(), rebuilt);
    let picked: HashSet<NodeId> = (0..nodes.len() as u64).map(|number| expression.random_node(number)).collect();
    assert_eq!(picked, expression.nodes().collect());
}

/// Makes one random edit, which may be a wrong one, of both.
fn edit(expression: &mut Expression, boxed: &mut Boxed, random: &mut Rng) {
    let (number, before) = (random.usize(..expression.size()), expression.clone());
    let (id, own) = (nth(expression, number), boxed.nth(number));
    // The donor has its variables in another order, and is itself edited half the time.
    let gift = Boxed::random(random.usize(1..8), &operators(), random);
    let language = Language::with_variables(["z", "x", "y"]).unwrap().with_operator(blend_operator()).unwrap();
    let mut donor = language.parse(&format!("1 + ({})", gift.expression::<f64>(&xyz()))).unwrap();
    let part = nth(&donor, 2);
    if random.bool() {
        donor.replace(part, &donor.clone(), part).unwrap();
    }
    let outcome = match random.u8(..7) {
        0 => {
            let leaf = random_leaf(random);
            *own = Boxed { node: leaf, children: Vec::new() };
            expression.set_node(id, leaf)
        }
        1 => {
            let operator = random.choice(operators()).unwrap();
            let outcome = expression.set_node(id, Node::Operator(operator));
            assert_eq!(outcome.is_ok(), operator.arity() == own.children.len());
            outcome.inspect(|()| own.node = Node::Operator(operator))
        }
        2 => {
            *own = gift;
            expression.replace(id, &donor, part)
        }
        3 => {
            let child = random.usize(..3);
            let outcome = expression.set_child(id, child, &donor, part);
            assert_eq!(outcome.is_ok(), child < own.children.len());
            outcome.inspect(|()| own.children[child] = gift)
        }
        4 => {
            let below = random.usize(..own.subtrees().len());
            *own = own.nth(below).clone();
            expression.share(id, nth(expression, number + below))
        }
        5 => {
            let mut values = Vec::new();
            for number in 0..expression.size() {
                if let Node::Constant(value) = &mut boxed.nth(number).node {
                    *value = random.f64();
                    values.push(*value);
                }
            }
            expression.set_constants(&values)
        }
        _ => {
            assert_eq!(expression.subtree(id).unwrap(), own.expression(&xyz()));
            expression.compact();
            assert!(expression.is_compact());
            Ok(())
        }
    };
    if outcome.is_err() {
        assert!(expression.nodes().eq(before.nodes()) && expression.is_compact() == before.is_compact());
    }
}

#[test]
fn random_edits_keep_the_arena_equal_to_a_boxed_tree() {
    let (mut buffer, mut loose) = (parse("0"), 0);
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let mut boxed = Boxed::random(25, &operators(), &mut random);
        let (mut expression, features) = (boxed.expression(&xyz()), random_features::<f64>(5, &mut random));
        for _ in 0..20 {
            edit(&mut expression, &mut boxed, &mut random);
            assert_same(&expression, &boxed);
            loose += usize::from(!expression.is_compact());
        }
        assert_eq!(expression.copy_into(&mut buffer), boxed.subtrees().len());
        assert_eq!(bits(&buffer.eval(&features).unwrap()), bits(&boxed.expression(&xyz()).eval(&features).unwrap()));
    }
    assert!(loose > 500);
}

#[test]
fn random_edits_of_shared_nodes_keep_the_text_the_size_and_the_value_in_step() {
    let mut shared = 0;
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let mut expression: Expression = Boxed::random(25, &operators(), &mut random).expression(&xyz());
        for _ in 0..10 {
            let ([a, b], donor) = ([(); 2].map(|()| expression.random_node(random.u64(..))), expression.clone());
            let _ = match random.u8(..6) {
                0 => expression.set_node(a, random_leaf(&mut random)),
                1 => expression.set_child(a, 0, &donor, b),
                2 => expression.replace(a, &donor, b),
                _ => expression.share(a, b),
            };
            let reread = expression.language().parse(&expression.to_string()).unwrap();
            assert_eq!((&reread, reread.size()), (&expression, expression.nodes().count()));
            assert_eq!(bits(&reread.constants()), bits(&expression.constants()));
        }
        let unshared: Expression = Boxed::read(&expression, expression.root()).expression(&xyz());
        let features = random_features::<f64>(5, &mut random);
        for same in [&expression, &unshared.with_sharing(), &expression.with_sharing()] {
            assert_eq!(bits(&same.eval(&features).unwrap()), bits(&unshared.eval(&features).unwrap()), "{same}");
        }
        shared += usize::from(unshared.size() > expression.size());
    }
    assert!(shared > 20, "{shared}");
}

#[test]
fn a_shared_node_is_edited_everywhere_but_one_use_of_it_can_be_replaced() {
    let mut expression = parse("sin(2 * x) * y + sin(2 * x)").with_sharing();
    assert_eq!((expression.to_string().as_str(), expression.size()), ("t0 = sin(2 * x); t0 * y + t0", 7));
    expression.set_constants(&[3.0]).unwrap();
    let (product, sine) = (nth(&expression, 1), nth(&expression, 2));
    expression.set_node(sine, Node::Operator(Operator::Cos)).unwrap();
    assert_eq!(expression.to_string(), "t0 = cos(3 * x); t0 * y + t0");
    assert_eq!(expression.share(sine, product).unwrap_err().message(), "a node can't be its own operand");
    let donor = parse("w");
    expression.set_child(product, 0, &donor, donor.root()).unwrap();
    assert_eq!(expression, Language::with_variables(["x", "y", "w"]).unwrap().parse("w * y + cos(3 * x)").unwrap());
}

#[test]
fn a_failed_edit_changes_nothing() {
    let (mut expression, large) = (xyz().parse("x + 2 * y").unwrap(), parse("a + b + c + d + e + f + g + h"));
    let (root, two, product) = (expression.root(), nth(&expression, 3), nth(&expression, 2));
    let small = parse("x");
    for (outcome, message) in [
        (expression.set_child(root, 2, &small, small.root()), "the node has 2 children, so there is no child 2"),
        (
            expression.set_child(root, 0, &small, large.root()),
            "this id is of another expression, or from before `compact`",
        ),
        (
            expression.replace(large.root(), &small, small.root()),
            "this id is of another expression, or from before `compact`",
        ),
        (expression.replace(root, &large, large.root()), "`a` is not a variable"),
        (expression.set_node(root, Node::Variable(3)), "there is no variable 3 among 3"),
        (expression.set_node(root, Node::Operator(blend_operator())), "`blend` takes 3 operands, not 2"),
        (expression.set_constants(&[1.0, 2.0]), "the expression has 1 constants, not 2"),
    ] {
        assert_eq!(outcome.unwrap_err().message(), message);
    }
    assert!(expression.is_compact() && expression.language().operator("blend").is_none());
    assert_eq!(expression, xyz().parse("x + 2 * y").unwrap());
    expression.set_node(product, Node::Constant(7.0)).unwrap();
    assert!(expression.set_node(two, Node::Constant(1.0)).unwrap_err().message().contains("cut off"));
    assert_eq!(expression.to_string(), "x + 7");
}

#[test]
fn a_copy_into_a_buffer_allocates_nothing() {
    let (source, mut buffer) = (parse("1 * (2 + x) - 3"), parse("a + b + c + d + e"));
    assert_eq!(allocations::during(|| assert_eq!(source.copy_into(&mut buffer), 7)), 0);
    buffer.set_constants(&[4.0, 5.0, 6.0]).unwrap();
    assert_eq!([source.to_string(), buffer.to_string()], ["1 * (2 + x) - 3", "4 * (5 + x) - 6"]);
}

#[test]
fn nothing_recurses_on_depth() {
    const DEPTH: usize = 20_000;
    let test = || {
        let mut deep = parse(&format!("{}x{}", "1 + (".repeat(DEPTH), ")".repeat(DEPTH)));
        let (leaf, donor) = (deep.nodes().last().unwrap(), parse("x * 2"));
        deep.replace(leaf, &donor, donor.root()).unwrap();
        assert_eq!((deep.depth(), &parse(&deep.to_string())), (DEPTH + 2, &deep));
        assert_eq!(deep.with_sharing().simplified().unwrap().size(), deep.size());
        let (mut value, mut slope) = ([0.0], [0.0]);
        Workspace::new().value_and_grad_into(&deep, &[[4.0]], By::Variables, &mut value, &mut slope).unwrap();
        assert_eq!((value, slope), ([DEPTH as f64 + 8.0], [2.0]));
        assert_eq!(deep.program().unwrap().module().entry().inst_count(), deep.size() - 1);
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn an_expression_stops_growing_at_its_limit() {
    let mut expression = parse("x + x");
    while expression.size() < MAX_SIZE - 1 {
        let mut builder = expression.language().builder();
        let halves = [(); 2].map(|()| builder.copy(&expression, expression.root()).unwrap());
        let root = builder.apply(Operator::Add, &halves).unwrap();
        expression = builder.finish(root).unwrap();
    }
    let (leaf, donor) = (expression.random_node(0), parse("x * y"));
    let error = expression.replace(leaf, &donor, donor.root()).unwrap_err();
    assert_eq!(error.message(), "an expression can have at most 1048576 nodes");
    assert!(expression.is_compact() && expression.size() == MAX_SIZE - 1 && expression.variables() == ["x"]);
    assert_eq!(expression.node(leaf).unwrap(), Node::Variable(0));
}

#[test]
fn an_id_from_before_compacting_or_from_another_expression_is_refused() {
    let [mut own, other] = ["x * 2 + y", "x - 3 * y"].map(|text| text.parse::<Expression>().unwrap());
    let (root, last) = (own.root(), own.nodes().last().unwrap());
    assert_eq!(own.node(other.root()).unwrap_err().kind(), overdub::ErrorKind::NotFound);
    own.replace(last, &other, other.root()).unwrap();
    assert_eq!(own.clone().node(root).unwrap(), Node::Operator(Operator::Add));
    own.compact();
    assert_eq!(own.set_node(last, Node::Constant(9.0)).unwrap_err().kind(), overdub::ErrorKind::NotFound);
    assert_eq!(own.to_string(), "x * 2 + (x - 3 * y)");
}

#[test]
fn a_typed_formula_gets_the_remedy_that_fits() {
    let language = Language::<f64>::with_variables(["qty"]).unwrap();
    let cases = [
        ("sqr(qty)", "sqrt, square"),
        ("1_000", "write a number as"),
        ("log(qty, 2)", "`log` takes 1 operand"),
        ("sqrt qty", "`sqrt(..)`"),
        ("2 * PI", "write `pi`"),
        ("e^qty", "`exp(x)`"),
    ];
    for (text, expected) in cases {
        let error = language.parse(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
