//! The examples that trace.

use crate::examples::{Run, run_with};
use crate::stablehlo::python;

fn run(example: &str, arguments: &[&str]) -> (Option<i32>, String, String) {
    let Run { status, stdout, stderr } = run_with(example, arguments, ["OVERDUB_VIEW", ""]);
    (Some(status), stdout, stderr)
}

/// The number after each `label`.
fn numbers(text: &str, label: &str) -> Vec<f64> {
    text.split(label).skip(1).map(|rest| rest.split([' ', ',', '\n']).next().unwrap().parse().unwrap()).collect()
}

#[test]
fn the_network_learns() {
    let (status, stdout, stderr) = run("network", &["60"]);
    assert!(status == Some(0) && stderr.contains("60/60") && stdout.contains('*'), "{stderr}");
    assert!(numbers(&stdout, "last loss ")[0] < numbers(&stdout, "first loss ")[0] / 3.0, "{stdout}");
    assert_eq!(run("network", &["many"]).0, Some(2));
}

#[test]
fn monte_carlo_gives_one_price_here_and_on_four_devices() {
    let (status, stdout, stderr) = run("monte_carlo", &["16000", "--xla", python()]);
    assert_eq!(status, Some(0), "{stderr}");
    let [prices, deltas, errors] = ["price ", "delta ", "error "].map(|label| numbers(&stdout, label));
    super::assert_close(&[prices[0], deltas[0]], &[prices[1], deltas[1]], 1e-9, &stdout);
    // The geometric mean of the path has a closed form, which the example prints last.
    assert!((prices[0] - prices[2]).abs() < 4.0 * errors[0] && errors[0] < 0.1, "{stdout}");
    assert_eq!(run("monte_carlo", &["0"]).0, Some(2));
}
