//! What the tests share.

pub mod aarch64;
pub mod allocations;
pub mod backends;
pub mod gpu;
pub mod guarded;
pub mod native;
pub mod ptxas;
pub mod shapes;
pub mod typed;
pub mod values;

use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

/// Says that a check could not run. Where `OVERDUB_NO_SKIP` is set, as in CI, that is a failure.
pub fn skip(what: &str) {
    assert!(std::env::var_os("OVERDUB_NO_SKIP").is_none(), "may not skip {what}");
    note_skipped(what);
}

/// Writes past the test harness, which would swallow `eprintln!`.
fn note_skipped(what: &str) {
    writeln!(std::io::stderr(), "skipped: {what}").expect("standard error is open");
}

/// A file of the public workloads, which are not part of the project.
pub fn data_file(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("OVERDUB_DATA").map(|folder| PathBuf::from(folder).join(name));
    if path.is_none() {
        skip(&format!("the checks on {name}; set OVERDUB_DATA to its folder"));
    }
    path
}

/// `OVERDUB_SEEDS`, or the first `count`.
pub fn seeds(count: u64) -> Range<u64> {
    let Ok(text) = std::env::var("OVERDUB_SEEDS") else { return 0..count };
    let (start, end) = text.split_once("..").expect("OVERDUB_SEEDS is a range");
    start.parse().unwrap()..end.parse().unwrap()
}

/// Compares `text` with the file of that name under `snapshots/`.
#[track_caller]
pub fn snapshot(name: &str, text: impl ToString) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("../../../snapshots");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text.to_string()));
}

/// The program of IR text without its first line.
pub fn parse(functions: &str) -> overdub::Program {
    let module = format!("overdub-ir 1\n{functions}").parse().unwrap_or_else(|error| panic!("{error}"));
    overdub::Program::new(module).unwrap()
}
