//! Edits of a live graph.

use overdub::graph::{Graph, Operator};

use super::{plus, ran, refusal, scale};

/// `x -> double -> sum <- y`, and `other <- y`, all fresh.
fn live() -> Graph {
    let mut graph = Graph::new();
    graph.input("x", 3_i64).unwrap();
    graph.input("y", 10_i64).unwrap();
    graph.add("double", &scale().with("factor", 2_i64), ["x"]).unwrap();
    graph.add("sum", &plus(), ["double", "y"]).unwrap();
    graph.add("other", &plus(), ["y", "y"]).unwrap();
    assert_eq!(outcome(&mut graph).0, 16);
    graph
}

/// The value of `sum`, and what ran to bring it and `other` up to date.
fn outcome(graph: &mut Graph) -> (i64, String) {
    graph.demand::<i64>("other").unwrap();
    (graph.demand("sum").unwrap(), ran(graph).join(" "))
}

#[test]
fn each_edit_keeps_the_values_that_it_does_not_affect() {
    let graph = &mut live();
    graph.insert_after("double", "tweak", &scale().with("factor", 1_i64), ["double"]).unwrap();
    assert_eq!(outcome(graph), (16, "tweak".into()));
    graph.set_attribute("tweak", "factor", 5_i64).unwrap();
    assert_eq!(outcome(graph), (40, "tweak sum".into()));
    graph.replace("double", &plus(), ["x", "y"]).unwrap();
    assert_eq!(outcome(graph), (75, "double tweak sum".into()));
    graph.rewire("sum", "y", "x").unwrap();
    assert_eq!(outcome(graph), (68, "sum".into()));
    graph.redirect("tweak", "double").unwrap();
    graph.remove(["tweak"]).unwrap();
    assert_eq!(graph.log().next_back().unwrap().to_string(), "removed tweak");
    assert_eq!(outcome(graph), (16, "sum".into()));
    graph.pin("double", 13_i64).unwrap();
    graph.set("y", 1_i64).unwrap();
    assert_eq!(outcome(graph), (16, "other".into()));
    graph.replace("x", &plus(), ["y", "other"]).unwrap();
    assert_eq!(outcome(graph), (16, "x".into()));
}

#[test]
fn a_block_that_reads_a_node_is_spliced_in_after_it() {
    let graph = &mut live();
    graph.add("branch", &scale().with("factor", 100_i64), ["double"]).unwrap();
    graph.insert_after("double", "residual", &plus(), ["double", "branch"]).unwrap();
    assert_eq!(outcome(graph), (616, "branch residual sum".into()));
    assert_eq!(graph.inspect("sum").unwrap().to_string(), "sum = plus(residual, y)");
}

#[test]
fn a_refused_edit_leaves_the_graph_as_it_was() {
    let (graph, to_float) = (&mut live(), Operator::new("to_float", |x: i64| x as f64));
    assert_eq!(
        refusal(graph, |g| g.rewire("double", "x", "sum")),
        "this would make a cycle: `double` -> `sum` -> `double`"
    );
    assert_eq!(refusal(graph, |g| g.replace("x", &plus(), ["x", "y"])), "this would make a cycle: `x` -> `x`");
    assert_eq!(
        refusal(graph, |g| g.replace("double", &to_float, ["x"])),
        "`sum`: `plus` takes i64, but `double` is f64"
    );
    assert!(refusal(graph, |g| g.insert_after("y", "new", &to_float, ["y"])).ends_with("but `new` is f64"));
    assert!(refusal(graph, |g| g.pin("double", vec![1_i64])).ends_with("but `double` is i64[1]"));
    assert_eq!(refusal(graph, |g| g.rewire("sum", "x", "y")), "`sum` doesn't read `x`");
    assert_eq!(refusal(graph, |g| g.redirect("sum", "nowhere")), "no node is called `nowhere`");
    assert_eq!(refusal(graph, |g| g.set_attribute("double", "by", 1_i64)), "`double` has no attribute `by`");
    assert_eq!(refusal(graph, |g| g.remove(["other", "y"])), "`y` can't be removed, since `sum` reads it");
    assert_eq!(outcome(graph), (16, String::new()));
}

#[test]
fn a_removed_node_is_not_mistaken_for_the_next_in_its_place() {
    let graph = &mut live();
    let old = graph.node("other").unwrap();
    graph.watch(old, |_| panic!("its node is gone")).unwrap();
    graph.remove([old, old]).unwrap();
    graph.add("other", &plus(), ["x", "x"]).unwrap();
    assert!(graph.demand::<i64>(old).is_err() && graph.demand::<i64>("other").unwrap() == 6);
}
