//! The cost of an edit and the demand after it, beside salsa's. Run it with `scripts/bench graphs`.

mod cases;

use std::process::Command;

use overdub::Result;
use overdub::graph::{Graph, Node, Operator};

use self::cases::{CASES, Case, Edit, Kind, Spec, mix, sign};

fn ours(case: &Case) -> Result<(f64, u64)> {
    let [mix, sign] = [Operator::new("mix", mix), Operator::new("sign", sign)];
    let (add, mut graph, mut nodes) = (Operator::new("add", u64::wrapping_add), Graph::new(), Vec::<Node>::new());
    for (number, spec) in case.specs().into_iter().enumerate() {
        let name = &number.to_string();
        let node = match spec {
            Spec::Input => graph.input(name, number as u64),
            Spec::Mix(a) => graph.add(name, &mix, [nodes[a]]),
            Spec::Sign(a) => graph.add(name, &sign, [nodes[a]]),
            Spec::Add(a, b) => graph.add(name, &add, [nodes[a], nodes[b]]),
        }?;
        graph.demand::<u64>(node)?;
        nodes.push(node);
    }
    Ok(case.measure(|edit, demanded| {
        let edited = match edit {
            Edit::Set { input, value } => graph.set(nodes[input], value),
            Edit::Rewire { node, old, new } => graph.rewire(nodes[node], nodes[old], nodes[new]),
        };
        edited.and_then(|()| graph.demand(nodes[demanded])).expect("the edits are sound")
    }))
}

fn peers(program: &str, case: usize) -> (f64, u64) {
    let output = Command::new(program).arg(case.to_string()).output().expect("the peer starts");
    let text = String::from_utf8_lossy(&output.stdout);
    let parsed = text.trim().split_once(' ').and_then(|(time, sum)| time.parse().ok().zip(sum.parse().ok()));
    parsed.unwrap_or_else(|| panic!("the peer failed: {}", String::from_utf8_lossy(&output.stderr)))
}

fn main() -> Result<()> {
    let peer = std::env::var("OVERDUB_SALSA").ok();
    println!("| Edit | Nodes | Cone | overdub, ns | salsa, ns | salsa / overdub |\n|---|--:|--:|--:|--:|--:|");
    for (place, case) in CASES.iter().enumerate() {
        let (mut time, mut salsa) = (f64::INFINITY, f64::NAN);
        for _ in 0..2 {
            let (own, checksum) = ours(case)?;
            time = time.min(own);
            if let Some((theirs, their_checksum)) = peer.as_ref().map(|program| peers(program, place)) {
                assert_eq!(checksum, their_checksum, "overdub and salsa disagree");
                salsa = salsa.min(theirs);
            }
        }
        let edit = match case.kind {
            Kind::Chains => "Set the start of a chain",
            Kind::CutOff => "The same, cut off at once",
            Kind::Rewiring => "Rewire the start of a chain",
            Kind::Narrow => "The same, and demand only its first link",
            Kind::Tree => "Set a leaf of a tree of sums",
        };
        println!("| {edit} | {} | {} | {time:.0} | {salsa:.0} | {:.1} |", case.nodes, case.cone, salsa / time);
    }
    Ok(())
}
