//! Graphs of ordinary recursive functions.

use overdub::graph::Recorder;
use overdub::prelude::*;

use super::ran;

#[overdub]
fn stirling(n: u64, k: u64) -> u64 {
    match (n, k) {
        (0, 0) => 1,
        _ if k == 0 || k > n => 0,
        _ => k * stirling(n - 1, k) + stirling(n - 1, k - 1),
    }
}

#[overdub]
fn cheapest(costs: &[i32], from: usize) -> i32 {
    match costs.get(from) {
        None => 0,
        Some(cost) if cheapest(costs, from + 1) > 100 => cost + cheapest(costs, from + 2),
        Some(cost) => cost + cheapest(costs, from + 1),
    }
}

#[test]
fn each_distinct_call_runs_once_and_becomes_a_live_node() {
    let mut recorder = Recorder::new().record(stirling);
    assert_eq!(recorder.run(|| (1..=6).map(|k| stirling(6, k)).sum::<u64>()), 203);
    let mut graph = recorder.graph();
    let is_base_case = |&node: &_| graph.inspect(node).unwrap().inputs().is_empty();
    assert_eq!((graph.len(), graph.nodes().filter(is_base_case).count()), (33, 12));
    assert_eq!((graph.demand::<u64>("stirling(6, 3)").unwrap(), ran(&mut graph).len()), (90, 33));

    graph.pin("stirling(4, 1)", 11_u64).unwrap();
    assert_eq!(graph.demand::<u64>("stirling(6, 3)").unwrap(), 100);
    assert_eq!(ran(&mut graph), ["stirling(5, 2)", "stirling(6, 3)"]);
}

#[test]
fn an_edit_that_leads_to_an_unrecorded_call_is_an_error() {
    let mut recorder = Recorder::new().record(stirling).record(cheapest);
    assert_eq!(recorder.run(|| cheapest(&[1, 2, 3], 0) + cheapest(&[9], 0)), 15);
    let mut graph = recorder.graph();
    graph.pin("cheapest(#1, 2)", 50).unwrap();
    assert_eq!(graph.demand::<i32>("cheapest(#1, 0)").unwrap(), 53);
    graph.set("cheapest(#1, 2)", 500).unwrap();
    let error = graph.demand::<i32>("cheapest(#1, 0)").unwrap_err();
    assert!(
        error.message().starts_with("`cheapest(#1, 1)` failed: it now calls `cheapest(i32[3] [1, 2, 3], 3)`"),
        "{error}"
    );
    assert_eq!(graph.demand::<i32>("cheapest(#2, 0)").unwrap(), 9);
}

#[test]
fn recording_survives_depth_and_a_panic() {
    let mut recorder = Recorder::new().record(stirling).record(cheapest);
    assert_eq!(recorder.run(|| stirling(3000, 1)), 1);
    let overflow = std::panic::AssertUnwindSafe(|| recorder.run(|| cheapest(&[1, i32::MAX, 1], 0)));
    let did_panic = std::panic::catch_unwind(overflow).is_err();
    let graph = recorder.graph();
    assert!(graph.contains("cheapest(#1, 2)") && graph.contains("cheapest(#1, 0)") != did_panic);
}
