//! The examples that use graphs.

use super::example;

#[test]
fn bell_prints_exact_numbers() {
    for (n, expected) in [("0", "1\n"), ("6", "203\n"), ("25", "4638590332229999353\n")] {
        let (status, stdout, stderr) = example("bell", &[n], "");
        assert_eq!((status, &*stdout), (0, expected), "{stderr}");
    }
}

#[test]
fn bell_names_the_cause_of_bad_input() {
    let cases: [(&[&str], _, _); 7] = [
        (&["26"], 1, "Bell(26) overflows u64"),
        (&["99999999999999999999999"], 1, "overflows u64"),
        (&["-3"], 1, "not `-3`"),
        (&["4", "--html", "/dev/null/page.html"], 1, "can't write /dev/null/page.html"),
        (&["4", "--html"], 2, "usage"),
        (&["-h"], 2, "usage"),
        (&["--fast", "--html", "/dev/null/page.html"], 2, "usage"),
    ];
    for (arguments, expected, cause) in cases {
        let (status, stdout, stderr) = example("bell", arguments, "");
        assert!(status == expected && stdout.is_empty() && stderr.contains(cause), "{arguments:?}: {stderr}");
    }
}

#[test]
fn surgery_keeps_the_loss_and_the_optimiser_and_training_goes_on() {
    let (status, stdout, stderr) = example("hot_surgery", &["80"], "");
    assert_eq!(status, 0, "{stderr}");
    let after = |label: &str| stdout.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap().trim();
    let [first, before, later, last] = ["step     0  loss", "loss before:", "loss after:", "step    80  loss"]
        .map(|label| after(label).parse::<f64>().unwrap());
    assert!(first > before && before == later && last < 0.5 * later, "{stdout}");
    assert_eq!(after("ran:"), "block/in/output, block/hidden, block/out/output, block/sum, head/output");
    assert_eq!([after("kept:"), after("optimiser:")], ["loss", "12 of 12 values unchanged"]);
    assert_eq!(
        [after("first/weights has had"), after("block/out/weights has had")],
        ["80 steps of Adam", "40 steps of Adam"]
    );
}
