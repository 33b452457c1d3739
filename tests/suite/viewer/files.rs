//! DOT, and the ways to write a page.

use std::path::Path;

use overdub::ErrorKind;
use overdub::graph::{Graph, Operator};
use overdub::viewer::{self, View};

use super::traced_fib;
use crate::graphs::example;
use crate::support::snapshot;

#[test]
fn graphs_and_call_trees_export_to_dot() {
    let mut graph = Graph::titled("a \"small\" graph");
    graph.input("x\\N", vec![1.5, 2.0]).unwrap();
    graph.within("sums", |graph| {
        graph.add("total", &Operator::new("sum", |x: &[f64]| x.iter().sum::<f64>()), ["x\\N"]).unwrap();
        graph.define("square", |s| s.node::<f64>("total") * s.node("total")).unwrap();
        graph.define("less", |s| s.node::<f64>("total") - 1.0).unwrap();
    });
    graph.demand::<f64>("sums/square").unwrap();
    graph.pin("sums/total", 1.0).unwrap();
    snapshot("dot", graph.to_dot() + &traced_fib().to_dot());
}

#[test]
fn a_page_of_a_huge_graph_says_what_it_leaves_out() {
    let mut graph = Graph::new();
    (0..20_001).for_each(|number| _ = graph.input(&format!("n{number}"), number).unwrap());
    let html = graph.to_html().unwrap();
    assert!(html.contains("This shows 20000 of the graph's 20001 nodes.") && html.contains("n20000"));
}

fn pages_in(folder: &Path) -> Vec<String> {
    let mut pages: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    pages.sort();
    pages.into_iter().map(|page| std::fs::read_to_string(page).unwrap()).collect()
}

#[test]
fn one_call_or_one_variable_writes_a_page() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
    let _ = std::fs::remove_dir_all(&folder);
    let missing = viewer::write(&traced_fib(), folder.join("calls.html")).unwrap_err();
    assert!(missing.kind() == ErrorKind::Io && missing.message().contains("calls.html"));

    let (status, stdout, stderr) = example("whole_chain", &[], folder.to_str().unwrap());
    assert_eq!((status, stdout), (0, example("whole_chain", &[], "").1), "{stderr}");
    let pages = pages_in(&folder);
    assert_eq!(stderr.matches("OVERDUB_VIEW: wrote ").count(), pages.len());
    assert!(pages.iter().any(|page| page.contains(r#"["Your passes","halve""#)));

    let (graphs, asked) = (folder.join("graphs"), folder.join("asked.html"));
    example("bell", &["6", "--html", asked.to_str().unwrap()], graphs.to_str().unwrap());
    assert_eq!(pages_in(&graphs), [std::fs::read_to_string(&asked).unwrap()]);

    let (status, stdout, stderr) = example("bell", &["3"], asked.to_str().unwrap());
    assert!(status == 0 && stdout == "5\n" && stderr.contains("OVERDUB_VIEW: can't write"), "{stderr}");
}
