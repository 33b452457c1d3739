//! Rules and terms.

use std::collections::HashSet;

use overdub::Array;
use overdub::graph::{Graph, Node, Operator, Rule};

use super::{ran, refusal, scale};

pub const S: Rule<(u64, u64), u64> = Rule::new("S");

pub fn bell(n: u64) -> (Graph, Node) {
    let mut graph = Graph::titled(format!("Bell({n})"));
    let defined = graph.define_rule(S, |s, (n, k)| match (n, k) {
        (0, 0) => s.constant(1),
        _ if k == 0 || k > n => s.constant(0),
        _ => k * s.call(S, (n - 1, k)) + s.call(S, (n - 1, k - 1)),
    });
    let sum = defined.and_then(|()| graph.define("Bell", |s| s.sum((1..=n).map(|k| s.call(S, (n, k))))));
    (graph, sum.unwrap())
}

#[test]
fn each_distinct_call_is_one_node_that_runs_once() {
    let (mut graph, sum) = bell(6);
    assert_eq!(graph.log().len(), 0);
    let calls: Vec<_> = graph.nodes().filter(|&node| node != sum).map(|node| graph.inspect(node).unwrap()).collect();
    assert!(calls.iter().all(|call| call.last_value().is_none()));
    assert_eq!((calls.len(), calls.iter().filter(|call| !call.inputs().is_empty()).count()), (33, 21));
    assert_eq!(graph.inspect("S(6, 3)").unwrap().formula(), "3 * S(5, 3) + S(5, 2)");

    assert_eq!(graph.demand::<u64>(sum).unwrap(), 203);
    let runs = ran(&mut graph);
    assert_eq!((runs.len(), runs.iter().collect::<HashSet<_>>().len()), (34, 34));
    let again = graph.call(S, (6, 3)).unwrap();
    assert_eq!((graph.demand::<u64>(again).unwrap(), graph.len(), ran(&mut graph).len()), (90, 34, 0));
}

#[test]
fn integers_are_exact_and_overflow_is_an_error() {
    for (n, expected) in [(10, 115_975), (20, 51_724_158_235_372), (25, 4_638_590_332_229_999_353)] {
        let (mut graph, sum) = bell(n);
        assert_eq!(graph.demand::<u64>(sum).unwrap(), expected);
    }
    let (mut graph, sum) = bell(26);
    assert_eq!(graph.demand::<u64>(sum).unwrap_err().message(), "`Bell` failed: attempt to add with overflow");
    assert_eq!(graph.demand::<u64>("S(26, 2)").unwrap(), (1 << 25) - 1);
}

#[test]
fn attributes_tell_nodes_apart() {
    let (mut graph, scale) = (Graph::new(), scale());
    let x = graph.input("x", 7_i64).unwrap();
    let [double, triple, again] = [2_i64, 3, 2].map(|factor| graph.apply(&scale.with("factor", factor), [x]).unwrap());
    assert!(double != triple && double == again && graph.len() == 3);
    assert_eq!([double, triple].map(|node| graph.demand::<i64>(node).unwrap()), [14, 21]);
    assert_eq!(graph.inspect(triple).unwrap().formula(), "scale(x, factor = 3)");

    let over = Operator::new("over", |s: f64| 1.0 / s);
    let [plus, minus] = [0.0, -0.0].map(|zero| graph.apply(&over.with("s", zero), [x; 0]).unwrap());
    assert_eq!([plus, minus].map(|node| graph.demand::<f64>(node).unwrap()), [f64::INFINITY, f64::NEG_INFINITY]);

    graph.set_attribute(double, "factor", 5_i64).unwrap();
    let new = graph.apply(&scale.with("factor", 2_i64), [x]).unwrap();
    assert_eq!([double, new].map(|node| graph.demand::<i64>(node).unwrap()), [35, 14]);
}

const BALANCE: Rule<u32, i64> = Rule::new("balance");

fn define_balance(graph: &mut Graph, bonus_year: u32) -> overdub::Result<()> {
    graph.define_rule(BALANCE, move |s, year| match year {
        0 => s.node("start"),
        _ if year == bonus_year => s.call(BALANCE, year - 1) * 2 + 100,
        _ => s.call(BALANCE, year - 1) * 2,
    })
}

#[test]
fn redefining_a_rule_reruns_only_the_calls_that_it_changes() {
    let mut graph = Graph::new();
    graph.input("start", 1_i64).unwrap();
    define_balance(&mut graph, 99).unwrap();
    let last = graph.call(BALANCE, 5).unwrap();
    assert_eq!((graph.demand::<i64>(last).unwrap(), ran(&mut graph).len()), (32, 6));
    define_balance(&mut graph, 4).unwrap();
    assert_eq!(graph.demand::<i64>(last).unwrap(), 232);
    assert_eq!(ran(&mut graph), ["balance(4)", "balance(5)"]);

    graph.pin("balance(2)", 0_i64).unwrap();
    define_balance(&mut graph, 2).unwrap();
    assert_eq!(graph.demand::<i64>(last).unwrap(), 0);
}

#[test]
fn a_bad_rule_changes_nothing() {
    let mut graph = Graph::new();
    graph.input("start", 1_i64).unwrap();
    define_balance(&mut graph, 99).unwrap();
    let last = graph.call(BALANCE, 3).unwrap();
    graph.demand::<i64>(last).unwrap();
    graph.limit_calls(50);
    let mut message = |edit: fn(&mut Graph) -> overdub::Result<()>| refusal(&mut graph, edit);
    assert!(message(|g| g.define_rule(BALANCE, |s, n| s.call(BALANCE, (n + 1) % 7))).contains("would make a cycle"));
    assert!(message(|g| g.define_rule(BALANCE, |s, n| s.call(BALANCE, n + 1))).contains("may never end"));
    assert!(message(|g| g.define_rule(BALANCE, |s, _| s.node("end"))).ends_with("no node is called `end`"));
    assert!(message(|g| g.define_rule(BALANCE, |s, _| s.node::<f64>("start").cast())).ends_with("`start` is i64"));
    assert!(message(|g| g.define_rule(BALANCE, |_, _| panic!("no case"))).ends_with("no case"));
    assert!(message(|g| g.define_rule(Rule::<u8, u8>::new("balance"), |s, n| s.constant(n))).contains("other types"));
    assert!(message(|g| g.call(Rule::<u32, f64>::new("balance"), 1).map(drop)).contains("u32 -> i64"));
    assert_eq!(message(|g| g.call(S, (1, 1)).map(drop)), "no rule is called `S`");
    let next = graph.call(BALANCE, 6).unwrap();
    assert_eq!(graph.demand::<i64>(next).unwrap(), 64);
}

#[test]
fn rules_call_each_other_to_any_depth() {
    const EVEN: Rule<u32, bool> = Rule::new("even");
    const ODD: Rule<u32, bool> = Rule::new("odd");
    let mut graph = Graph::new();
    graph.within("parity", |graph| {
        graph.define_rule(EVEN, |s, n| if n == 0 { s.constant(true) } else { s.call(ODD, n - 1) }).unwrap();
        graph.define_rule(ODD, |s, n| if n == 0 { s.constant(false) } else { s.call(EVEN, n - 1) }).unwrap();
    });
    let node = graph.call(Rule::<u32, bool>::new("parity/odd"), 20_001).unwrap();
    assert!(graph.demand::<bool>(node).unwrap() && graph.contains("parity/even(0)"));
}

#[test]
fn a_rule_applies_operators_to_arrays() {
    const ROW: Rule<u8, Array<u64>> = Rule::new("row");
    let next = Operator::new("next", |row: &[u64], factor: u64| -> Vec<u64> {
        (0..=row.len()).map(|k| factor * row.get(k).unwrap_or(&0) + k.checked_sub(1).map_or(0, |k| row[k])).collect()
    });
    let total = Operator::new("total", |row: &[u64]| row.iter().sum::<u64>());
    let mut graph = Graph::new();
    graph.input("top", vec![1_u64]).unwrap();
    graph.input("factor", 0_u64).unwrap();
    let defined = graph.define_rule(ROW, move |s, n| match n {
        0 => s.node("top"),
        _ => s.apply(&next, (s.call(ROW, n - 1), s.node::<u64>("factor") + 1)),
    });
    defined.unwrap();
    graph.define("twice", |s| 2 * s.apply::<u64>(&total, s.call(ROW, 4))).unwrap();
    assert_eq!(graph.demand::<&[u64]>("row(4)").unwrap(), [1, 4, 6, 4, 1]);
    graph.set("factor", 1_u64).unwrap();
    assert_eq!(graph.demand::<u64>("twice").unwrap(), 2 * 81);
    // The inputs, five rows, one `factor + 1`, the total and its double.
    assert_eq!(graph.len(), 10);
}

#[test]
fn terms_mean_what_rust_does() {
    let (mut graph, x, n) = (Graph::new(), 0.75_f64, -7_i32);
    graph.input("x", x).unwrap();
    graph.input("n", n).unwrap();
    let defined = graph.define("y", |s| {
        let (x, n) = (s.node::<f64>("x"), s.node::<i32>("n"));
        let _unused = n / 0;
        n.less(0).select(-(x - (1.0 - x)), x) / (n % 4).abs().cast::<f64>() + x.exp().min(x.powi(3))
    });
    let y = defined.unwrap();
    assert_eq!(graph.demand::<f64>(y).unwrap(), -(x - (1.0 - x)) / f64::from((n % 4).abs()) + x.exp().min(x.powi(3)));
    let expected = "select(n < 0, -(x - (1.0 - x)), x) / abs(n % 4) as f64 + min(exp(x), powi(x, 3))";
    assert_eq!(graph.inspect(y).unwrap().formula(), expected);

    graph.define("y", |s| (0..200).fold(s.node::<f64>("x"), |term, _| (term + term) * 0.5)).unwrap();
    assert!(graph.demand::<f64>(y).unwrap() == x && graph.inspect(y).unwrap().formula().len() <= 400);
}
