//! Demand, invalidation, watchers, the log and namespaces.

use std::sync::mpsc::channel;

use overdub::graph::{Graph, Node, Operator};
use overdub::{Array, ErrorKind};

use super::{plus, ran, refusal, scale};

/// `sign = signum(a)`, `left = sign + b`, `right = 10 * b`, `top = left + right`
fn diamond() -> Graph {
    let mut graph = Graph::new();
    graph.input("a", 5_i64).unwrap();
    graph.input("b", 2_i64).unwrap();
    graph.add("sign", &Operator::new("signum", i64::signum), ["a"]).unwrap();
    graph.add("left", &plus(), ["sign", "b"]).unwrap();
    graph.add("right", &scale().with("factor", 10_i64), ["b"]).unwrap();
    graph.add("top", &plus(), ["left", "right"]).unwrap();
    graph
}

#[test]
fn a_demand_runs_only_the_stale_ancestors() {
    let mut graph = diamond();
    assert_eq!((graph.demand::<i64>("left").unwrap(), ran(&mut graph)), (3, vec!["sign".into(), "left".into()]));
    assert_eq!((graph.demand::<i64>("top").unwrap(), ran(&mut graph)), (23, vec!["right".into(), "top".into()]));
    graph.set("a", -5_i64).unwrap();
    assert!(graph.inspect("right").unwrap().is_fresh() && !graph.inspect("top").unwrap().is_fresh());
    assert_eq!(graph.demand::<i64>("top").unwrap(), 21);
    assert_eq!(ran(&mut graph), ["sign", "left", "top"]);
}

#[test]
fn an_equal_value_stops_there_and_the_log_says_so() {
    let mut graph = diamond();
    graph.demand::<i64>("top").unwrap();
    graph.clear_log();
    graph.set("b", 2_i64).unwrap();
    graph.set("a", 9_i64).unwrap();
    assert_eq!(graph.demand::<i64>("top").unwrap(), 23);
    let log: Vec<String> = graph.log().map(|event| event.to_string()).collect();
    let expected =
        "set a = 9, invalidated sign, invalidated left, invalidated top, unchanged sign = 1, kept left, kept top";
    assert_eq!(log.join(", "), expected);

    graph.limit_log(2);
    assert!(graph.is_log_cut() && graph.log().map(|event| event.name()).eq(["left", "top"]));
    graph.limit_log(0);
    graph.set("a", 0_i64).unwrap();
    assert_eq!((graph.demand::<i64>("top").unwrap(), graph.log().len()), (22, 0));
}

#[test]
fn values_are_equal_by_their_bits() {
    let mut graph = Graph::new();
    graph.input("x", vec![0.0, f64::NAN]).unwrap();
    graph.add("y", &Operator::new("inverse", |x: &[f64]| 1.0 / x[0]), ["x"]).unwrap();
    assert_eq!((graph.demand::<f64>("y").unwrap(), ran(&mut graph).len()), (f64::INFINITY, 1));
    graph.set("x", vec![0.0, f64::NAN]).unwrap();
    assert_eq!((graph.demand::<f64>("y").unwrap(), ran(&mut graph).len()), (f64::INFINITY, 0));
    graph.set("x", vec![-0.0, f64::NAN]).unwrap();
    assert_eq!(graph.demand::<f64>("y").unwrap(), f64::NEG_INFINITY);
}

#[test]
fn watchers_fire_on_each_change_only() {
    let (mut graph, (sender, seen)) = (diamond(), channel());
    let [_, watcher] = ["a", "top"].map(|name| {
        let sender = sender.clone();
        graph.watch(name, move |value| sender.send(format!("{name} = {value}")).unwrap()).unwrap()
    });
    graph.refresh().unwrap();
    for a in [6_i64, 6, -1] {
        graph.set("a", a).unwrap();
        graph.refresh().unwrap();
    }
    assert!(graph.unwatch(watcher) && !graph.unwatch(watcher));
    graph.set("b", 3_i64).unwrap();
    graph.demand::<i64>("top").unwrap();
    assert_eq!(seen.try_iter().collect::<Vec<_>>(), ["top = 23", "a = 6", "a = -1", "top = 21"]);
}

#[test]
fn a_failing_operator_leaves_the_graph_usable() {
    let mut graph = diamond();
    let checked = Operator::new("share", |a: i64, b: i64| a.checked_div(b).ok_or("nobody to share with"));
    graph.add("share", &checked, ["top", "a"]).unwrap();
    graph.add("rest", &Operator::new("rest", |a: i64, b: i64| a % b), ["top", "a"]).unwrap();
    assert_eq!(graph.demand::<i64>("share").unwrap(), 4);
    graph.set("a", 0_i64).unwrap();
    let error = graph.demand::<i64>("share").unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::Failed, "`share` failed: nobody to share with"));
    assert!(error.location().unwrap().file().ends_with("live.rs"));
    assert_eq!(graph.log().next_back().unwrap().to_string(), "failed share: nobody to share with");
    assert!(graph.demand::<i64>("rest").unwrap_err().message().ends_with("a divisor of zero"));
    assert!(graph.demand::<i64>("share").is_err() && graph.inspect("top").unwrap().is_fresh());
    graph.set("a", 2_i64).unwrap();
    assert_eq!(["share", "rest"].map(|name| graph.demand::<i64>(name).unwrap()), [11, 1]);
}

#[test]
fn arrays_are_written_into_reused_zeroed_buffers() {
    let histogram =
        Operator::new("histogram", |x: &[u8], counts: &mut [u32]| x.iter().for_each(|&x| counts[x as usize] += 1));
    let mut graph = Graph::new();
    graph.input("x", vec![0_u8; 5]).unwrap();
    graph.add("counts", &histogram.shaped(|_| vec![3]), ["x"]).unwrap();
    graph.add("wide", &histogram, ["x"]).unwrap();
    let mut addresses = std::collections::HashSet::new();
    for ones in 0..6 {
        graph.set("x", (0..5).map(|place| u8::from(place < ones)).collect::<Vec<_>>()).unwrap();
        let counts = graph.demand::<&[u32]>("counts").unwrap();
        assert_eq!(counts, [5 - ones, ones, 0]);
        addresses.insert(counts.as_ptr());
    }
    assert_eq!(addresses.len(), 2);
    graph.set("x", Array::from([[0_u8, 1], [1, 3]])).unwrap();
    assert_eq!(graph.demand::<Array<u32>>("wide").unwrap(), Array::from([[1, 2], [0, 1]]));
}

#[test]
fn names_resolve_from_the_innermost_namespace() {
    let mut graph = diamond();
    for (layer, a) in [("one", 100_i64), ("two", 200)] {
        graph.within(layer, |graph| {
            graph.input("a", a).unwrap();
            graph
                .within("inner", |graph| {
                    graph.add("sum", &plus(), ["a", "b"]).and(graph.add("all", &plus(), ["sum", "/a"]))
                })
                .unwrap();
        });
    }
    assert_eq!(["one/inner/all", "two/inner/sum"].map(|name| graph.demand::<i64>(name).unwrap()), [107, 202]);
    assert_eq!(graph.node("sum").unwrap_err().help(), Some("there is `one/inner/sum`"));
    graph.remove(graph.nodes_in("one")).unwrap();
    assert_eq!((graph.len(), graph.nodes_in("two/inner").len(), graph.nodes_in("tw").len()), (9, 2, 0));
}

/// It would take minutes if each miss looked at every name.
#[test]
fn asking_for_a_missing_name_is_cheap() {
    let mut graph = Graph::new();
    for number in 0..100_000 {
        let name = format!("n{number}");
        assert!(!graph.contains(&name));
        graph.input(&name, 0_u8).unwrap();
    }
}

#[test]
fn misuse_is_an_error() {
    let (mut graph, foreign) = (diamond(), diamond().node("a").unwrap());
    graph.demand::<i64>("top").unwrap();
    let graph = &mut graph;
    assert_eq!(refusal(graph, |g| g.set("a", 1.5)), "`a` holds i64, so it can't be set to f64");
    assert_eq!(refusal(graph, |g| g.set("a", vec![1_i64])), "`a` holds i64, so it can't be set to i64[1]");
    assert_eq!(refusal(graph, |g| g.set("top", 1_i64)), "`top` is computed, so it can't be set");
    assert_eq!(refusal(graph, |g| g.set(foreign, 1_i64)), "this node was removed, or belongs to another graph");
    assert_eq!(refusal(graph, |g| g.demand::<f64>("top")), "`top` holds i64, not `f64`");
    assert_eq!(refusal(graph, |g| g.input("a", 1)), "there is a node called `a` already");
    assert_eq!(refusal(graph, |g| g.input("", 1)), "a name can't be empty");
    assert_eq!(refusal(graph, |g| g.add("c", &plus(), ["a", "c"])), "no node is called `c`");
    assert!(refusal(graph, |g| g.add("c", &plus(), ["a"])).contains("`plus` takes 2 arguments, not 1"));
    let errors = [graph.input("a", 1).err(), graph.pin("z", 1).err(), graph.replace("a", &plus(), ["a", "a"]).err()];
    assert_eq!(
        errors.map(|error| error.unwrap().kind()),
        [ErrorKind::AlreadyExists, ErrorKind::NotFound, ErrorKind::Cycle]
    );
    assert_eq!(
        refusal(graph, |g| g.apply(&scale().with("by", 2.0), ["a"])).split_once(": ").unwrap().1,
        "`scale` takes i64, but `by` is f64"
    );
}

/// Builds a chain, checks it and drops it, all on a small stack.
fn on_a_chain(links: u32, check: fn(&mut Graph, [Node; 2])) {
    let (mut graph, next) = (Graph::new(), Operator::new("next", |x: u32| x + 1));
    let work = move || {
        graph.limit_log(0);
        let first = graph.input("first", 0_u32).unwrap();
        let last = (0..links).fold(first, |node, link| graph.add(&link.to_string(), &next, [node]).unwrap());
        check(&mut graph, [first, last]);
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_chain_of_a_million_nodes_builds_evaluates_and_drops() {
    on_a_chain(1_000_000, |graph, [_, last]| assert_eq!(graph.demand::<u32>(last).unwrap(), 1_000_000));
}

#[test]
fn edits_of_a_long_chain_need_no_stack() {
    on_a_chain(20_000, |graph, [first, last]| {
        graph.demand::<u32>(last).unwrap();
        graph.set(first, 7_u32).unwrap();
        assert_eq!(graph.demand::<u32>(last).unwrap(), 20_007);
        assert!(graph.rewire("0", first, last).unwrap_err().message().contains("19992 more"));
        graph.remove(graph.nodes_in("")).unwrap();
        assert!(graph.is_empty());
    });
}
