//! Live computation graphs.

mod compiled;
mod live;
mod programs;
mod random_edits;
mod recording;
mod rules;
mod surgery;

use overdub::graph::{Graph, Operator};

pub use self::rules::{S, bell};

use crate::examples::{Run, run_with};

/// The names of the nodes that ran since the last call, in order.
pub fn ran(graph: &mut Graph) -> Vec<String> {
    let names = graph.log().filter(|event| event.kind().is_run()).map(|event| event.name().to_owned()).collect();
    graph.clear_log();
    names
}

/// All that can be seen of a graph without running it.
fn picture(graph: &Graph) -> Vec<String> {
    let line = |node| {
        let info = graph.inspect(node).unwrap();
        format!("{info}: {} {:?} {} {:?}", info.type_name(), info.last_value(), info.is_fresh(), info.users())
    };
    graph.nodes().map(line).chain(graph.log().map(|event| event.to_string())).collect()
}

/// The message of an edit that must fail at its own line, and leave the graph as it was.
#[track_caller]
fn refusal<T: std::fmt::Debug>(graph: &mut Graph, edit: impl FnOnce(&mut Graph) -> overdub::Result<T>) -> String {
    let before = picture(graph);
    let error = edit(graph).unwrap_err();
    assert_eq!(picture(graph), before);
    assert!(error.location().is_some_and(|location| location.file().contains("suite/graphs/")), "{error}");
    error.message().to_owned()
}

fn plus() -> Operator {
    Operator::new("plus", |a: i64, b: i64| a + b)
}

fn scale() -> Operator {
    Operator::new("scale", |x: i64, factor: i64| x * factor)
}

/// Runs an example as a user does, with `OVERDUB_VIEW` set to `view`.
pub fn example(name: &str, arguments: &[&str], view: &str) -> (i32, String, String) {
    let Run { status, stdout, stderr } = run_with(name, arguments, ["OVERDUB_VIEW", view]);
    (status, stdout, stderr)
}
