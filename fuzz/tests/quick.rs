//! A quick batch with overflow checks, and one without.

use overdub_fuzz::{Batch, PLANTED, Report, program};

/// Runs the batch, and checks that only planted bugs are found.
fn run(batch: Batch) -> Report {
    let report = batch.run().unwrap_or_else(|error| panic!("{error}"));
    for finding in &report.findings {
        assert!(PLANTED.iter().any(|bug| bug.name == finding.runner), "{finding}\n{}", program(finding.seed));
    }
    assert!(report.programs == batch.seeds.count() && report.comparisons > 8 * report.runs, "{report}");
    report
}

#[test]
fn programs_agree_with_overflow_checks_and_planted_bugs_are_found() {
    let report = run(Batch { seeds: 0..15, checks_overflow: true, has_planted_bugs: true });
    // The generator must keep reaching what it is for.
    assert!(report.vectorised > 0, "{report}");
    assert!(report.failing_runs * 20 > report.runs && report.failing_runs * 2 < report.runs, "{report}");
    for bug in PLANTED {
        let is_found =
            report.findings.iter().any(|found| found.runner == bug.name && found.detail.starts_with("differs"));
        assert!(is_found, "nothing showed that {}", bug.name);
    }
}

#[test]
fn programs_agree_without_overflow_checks() {
    run(Batch { seeds: 50..60, checks_overflow: false, has_planted_bugs: false });
}
