//! Shows a slice of a function as its source. On a terminal, the other lines are dimmed.

use std::io::{IsTerminal, stdout};
use std::process::ExitCode;

use overdub::prelude::*;

const USAGE: &str = "usage: slice_viewer [backward|forward  result|argument|variable|line  WHICH]
  slice_viewer backward result 1
  slice_viewer backward variable peak
  slice_viewer forward argument limit";

#[overdub]
fn clip(value: f64, limit: f64) -> f64 {
    if value > limit {
        return limit;
    }
    value
}

#[overdub]
fn summarise(samples: &[f64], limit: f64, clipped: &mut [f64]) -> (f64, u32) {
    let mut total = 0.0;
    let mut peak = f64::MIN;
    let mut records = 0;
    for i in 0..samples.len() {
        let sample = samples[i];
        clipped[i] = clip(sample, limit);
        total += clipped[i];
        if sample > peak {
            peak = sample;
            records += 1;
        }
    }
    println!("the peak is {peak}");
    let mean = total / samples.len() as f64;
    (mean, records)
}

fn criterion(kind: &str, which: &str) -> Option<Criterion> {
    Some(match kind {
        "result" => Criterion::Result(which.parse().ok()?),
        "argument" => which.parse::<usize>().map_or_else(|_| Criterion::argument(which), Criterion::argument),
        "variable" => Criterion::variable(which),
        "line" => Criterion::Line(which.parse().ok()?),
        _ => return None,
    })
}

fn show(is_backward: bool, criterion: Criterion) -> overdub::Result<()> {
    let program = reflect(summarise)?;
    let listing = match is_backward {
        true => program.slice_backward(criterion)?.listing().clone(),
        false => program.slice_forward(criterion)?.listing().clone(),
    };
    match stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
        true => print!("{}", listing.ansi()),
        false => print!("{listing}"),
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into()).collect();
    let request = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => Some((true, Criterion::Result(1))),
        [way @ ("backward" | "forward"), kind, which] => {
            criterion(kind, which).map(|found| (*way == "backward", found))
        }
        _ => None,
    };
    let Some((is_backward, criterion)) = request else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    show(is_backward, criterion).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
