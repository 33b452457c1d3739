//! Bell numbers from a live graph of Stirling numbers, in exact integers.
//!
//! `cargo run --release --example bell -- N [--html FILE]`

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use overdub::graph::{Graph, Rule};
use overdub::{Error, ErrorKind, Result, viewer};

const USAGE: &str = "usage: bell N [--html FILE]";

/// The ways to split `n` things into `k` sets.
const S: Rule<(u64, u64), u64> = Rule::new("S");
/// The ways to split `n` things.
const BELL: Rule<u64, u64> = Rule::new("Bell");

fn build(n: u64) -> Result<Graph> {
    let mut graph = Graph::titled(format!("Bell({n})"));
    graph.define_rule(S, |s, (n, k)| match (n, k) {
        (0, 0) => s.constant(1),
        _ if k == 0 || k > n => s.constant(0),
        _ => k * s.call(S, (n - 1, k)) + s.call(S, (n - 1, k - 1)),
    })?;
    graph.define_rule(BELL, |s, n| s.sum((n.min(1)..=n).map(|k| s.call(S, (n, k)))))?;
    graph.call(BELL, n)?;
    Ok(graph)
}

fn run(n: &str, html: Option<PathBuf>) -> Result<()> {
    let refuse = |why: String| Err(Error::new(ErrorKind::Mismatch, why));
    if n.is_empty() || !n.bytes().all(|byte| byte.is_ascii_digit()) {
        return refuse(format!("N must be a whole number from 0 up, not `{n}`"));
    }
    // Bell(n) is at least 2^(n-1), so no graph of n^2 nodes is needed to see that.
    let Some(n) = n.parse().ok().filter(|&n| n <= 64) else { return refuse(format!("Bell({n}) overflows u64")) };
    let mut graph = build(n)?;
    let bell = graph.demand::<u64>(format!("Bell({n})"));
    // The page of a failure shows where it was.
    if let Some(path) = html {
        viewer::write(&graph, &path)?;
        eprintln!("wrote {}", path.display());
    }
    match bell.map(|bell| writeln!(io::stdout(), "{bell}")) {
        Err(error) => return refuse(format!("Bell({n}) overflows u64: {}", error.message())),
        // Whoever closed the pipe has all that they want.
        Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
            return Err(Error::new(ErrorKind::Io, format!("can't write the result: {error}")));
        }
        Ok(_) => {}
    }
    eprintln!("{} nodes, {} runs", graph.len(), graph.log().filter(|event| event.kind().is_run()).count());
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    // A negative number is bad input, and not wrong usage.
    let is_option = |word: &OsString| matches!(word.as_encoded_bytes(), [b'-', next, ..] if !next.is_ascii_digit());
    let (n, html) = match &arguments[..] {
        [n] if !is_option(n) => (n, None),
        [n, flag, file] | [flag, file, n] if flag == "--html" && !is_option(n) => (n, Some(file.into())),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    run(&n.to_string_lossy(), html).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
