//! Derivatives and batches of annotated functions and of IR.

mod batches;
mod functions;
mod generated;
mod generator;
mod loops;
mod ops;
mod rules;

/// Checks that two lists of numbers agree to `tolerance`, relative to the largest or to one.
#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let scale = expected.iter().fold(1.0, |scale: f64, value| scale.max(value.abs()));
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * scale);
    assert!(is_close && actual.len() == expected.len(), "expected {expected:?}, got {actual:?}");
}

/// The gradient of `function` at `x`, by central differences.
fn differences(x: &[f64], function: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    const STEP: f64 = 1e-6;
    let at = |place: usize, by: f64| {
        let mut moved = x.to_vec();
        moved[place] += by;
        function(&moved)
    };
    (0..x.len()).map(|place| (at(place, STEP) - at(place, -STEP)) / (2.0 * STEP)).collect()
}

/// Numbers between -1 and 1.
fn samples(seed: u64, len: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.f64() * 2.0 - 1.0).collect()
}

type OfSlice = fn(&'static [f64]) -> f64;

/// The gradient at `x`, once both modes agree on it and every width has the interpreter's bits.
#[track_caller]
fn gradient(program: &overdub::Program<OfSlice>, x: &[f64]) -> Vec<f64> {
    use overdub::{Options, Wrt};
    let reverse = program.value_and_grad(Wrt::<0>).unwrap();
    let (value, slopes) = reverse.interpret().unwrap().call(x).unwrap();
    assert_eq!(value, program.interpret().unwrap().call(x).unwrap());
    for &width in crate::support::backends::widths() {
        let compiled = reverse.jit_with(Options::new().vectors(width)).unwrap();
        assert_eq!(compiled.call(x).unwrap(), (value, slopes.clone()), "at {width}");
    }
    assert_close(&program.jacobian(Wrt::<0>).unwrap().jit().unwrap().call(x).unwrap(), &slopes, 1e-12);
    slopes
}

#[test]
fn the_greeks_example_matches_its_closed_forms() {
    let crate::examples::Run { status, stdout: table, stderr } = crate::examples::run("greeks", &[], "");
    assert_eq!(status, 0, "{stderr}");
    let at_the_money: Vec<f64> = table.lines().nth(2).unwrap().split_whitespace().flat_map(str::parse).collect();
    assert_close(&at_the_money, &[100.0, 6.8887, 0.5977, 0.0274, 27.3587, -8.1160, 26.4424], 2e-5);
}
