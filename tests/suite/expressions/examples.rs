//! `formula`, `prospero` and `regression`, run as a user runs them.

use std::path::Path;

use overdub::expression::Language;

use crate::examples::{Run, run};
use crate::support::data_file;

fn run_with(example: &str, arguments: &[&str]) -> Run {
    run(example, &arguments.iter().map(Path::new).collect::<Vec<_>>(), "")
}

#[track_caller]
fn printed(example: &str, arguments: &[&str]) -> String {
    let Run { status, stdout, stderr } = run_with(example, arguments);
    assert_eq!(status, 0, "{stderr}");
    stdout
}

#[track_caller]
fn assert_refuses(example: &str, arguments: &[&str], status: i32, cause: &str) {
    let run = run_with(example, arguments);
    assert!(run.status == status && run.stdout.is_empty() && run.stderr.contains(cause), "{}", run.stderr);
}

#[test]
fn formula_prints_values_slopes_and_code() {
    assert_eq!(printed("formula", &["-x^2", "x=3"]), "-9\n");
    assert_eq!(
        printed("formula", &["x / y", "y=-4", "unused=1", "x=1e300", "--grad"]),
        "-2.5e299\n-6.25e298\n0\n-0.25\n"
    );
    let asm = if cfg!(target_arch = "x86_64") { "sqrtpd" } else { "vector loop" };
    for (form, sign) in
        [("ir", "%2: &mut [f64]"), ("asm", asm), ("ptx", "sqrt.rn.f64"), ("stablehlo", "tensor<1024xf64>")]
    {
        let code = printed("formula", &["sqrt(b) + a", "--emit", form]);
        assert!(code.contains(sign), "{code}");
    }
}

#[test]
fn formula_names_the_cause_of_bad_input() {
    assert_refuses("formula", &["x", "x"], 2, "usage: formula");
    assert_refuses("formula", &["x", "--emit", "c"], 2, "usage: formula");
    assert_refuses("formula", &["x + y", "x=1"], 1, "`y` is not a variable\n --> <expression>:1:5");
    assert_refuses("formula", &["x", "x=1,5"], 1, "the value of `x` must be a number, not `1,5`");
}

#[test]
fn prospero_counts_the_pixels_of_its_page() {
    let Some(path) = data_file("prospero.vm") else { return };
    for (size, count) in [("256", "8356\n"), ("1024", "132816\n")] {
        assert_eq!(printed("prospero", &[path.to_str().unwrap(), size]), count);
    }
}

fn vm_file(name: &str, text: &str) -> String {
    let path = format!("{}/{name}.vm", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&path, text).unwrap();
    path
}

#[test]
fn prospero_takes_every_operation_and_draws_with_y_up() {
    let text = "# all of them\r\nx var-x\r\ny var-y\nz var-z\nh const 0.3 # a comment\r\ra sin x\nb cos y\nc exp z\nd abs a\n\
        e square d\nf add e c\ng ln f\ni sqrt g\nj div i b\nk mul j h\nl neg y\nm min k h\nn sub m y\no max n l\n";
    let (path, png) = (vm_file("all", text), format!("{}/all.png", env!("CARGO_TARGET_TMPDIR")));
    let is_inside = |pixel: usize| {
        let [x, y] = [pixel % 50, 49 - pixel / 50].map(|place| (2.0 * place as f64 - 49.0) / 50.0);
        (((x.sin().powi(2) + 1.0).ln().sqrt() / y.cos() * 0.3).min(0.3) - y).max(-y) < 0.0
    };
    let expected: Vec<u8> = (0..2500).map(|pixel| 255 * u8::from(is_inside(pixel))).collect();
    let count = (0..2500).filter(|&pixel| is_inside(pixel)).count();
    assert_eq!(printed("prospero", &[&path, "50", "--png", &png]), format!("{count}\n"));
    let mut reader = png::Decoder::new(std::io::Cursor::new(std::fs::read(png).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; 2500];
    reader.next_frame(&mut pixels).unwrap();
    assert_eq!(pixels, expected);

    assert_refuses("prospero", &[&path], 2, "usage: prospero");
    assert_refuses("prospero", &[&path, "0"], 1, "SIZE must be a whole number");
    assert_refuses("prospero", &[&vm_file("bad", "x var-x\n\ny add x w"), "8"], 1, "line 3: `w` is not defined above");
}

#[test]
fn regression_recovers_the_law() {
    let Run { status, stdout, stderr } = run_with("regression", &["16", "6"]);
    assert!(status == 0 && stderr.contains("generation   0"), "{stderr}");
    let found = Language::<f64>::with_variables(["angle", "speed"]).unwrap().parse(&stdout).unwrap();
    // These are far outside the samples, where only the true form fits.
    for (angle, speed) in [(0.0, 0.0), (7.0, 1.0), (-9.0, 12.0_f64)] {
        let law = 0.5 * speed * speed + 9.81 * (1.0 - f64::cos(angle));
        assert!((found.value(&[angle, speed]).unwrap() - law).abs() < 0.1 + 0.02 * law, "{stderr}");
    }
}
