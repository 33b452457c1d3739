//! Checks the programs of a range of seeds. See `docs/testing.md`.

use std::process::ExitCode;

use overdub_fuzz::{Batch, Report, program};

/// Enough programs that linking is a small part of a batch's time.
const BATCH_SIZE: u64 = 50;

fn main() -> ExitCode {
    let argument = std::env::args().nth(1).unwrap_or_default();
    let range = argument.split_once("..").and_then(|(start, end)| Some(start.parse::<u64>().ok()?..end.parse().ok()?));
    let Some(seeds) = range.or_else(|| argument.parse().ok().map(|seed: u64| seed..seed.saturating_add(1))) else {
        eprintln!("usage: overdub-fuzz SEED | START..END");
        return ExitCode::from(2);
    };
    let mut total = Report::default();
    let mut start = seeds.start;
    while start < seeds.end {
        // A seed always has the same setting, whichever range it is run in.
        let (number, end) = (start / BATCH_SIZE, start.saturating_add(BATCH_SIZE - start % BATCH_SIZE).min(seeds.end));
        let batch = Batch { seeds: start..end, checks_overflow: number % 2 == 0, has_planted_bugs: false };
        let report = match batch.run() {
            Ok(report) => report,
            Err(error) => {
                eprintln!("{error}");
                return ExitCode::from(2);
            }
        };
        for finding in &report.findings {
            println!("{finding}\n{}", program(finding.seed));
        }
        eprintln!("{start}..{end}: {report}");
        total.add(report);
        start = end;
    }
    println!("{total}");
    if total.findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
