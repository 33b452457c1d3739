//! Derivatives that functions have of their own, and what has none.

use std::sync::Mutex;

use overdub::passes::{Inline, Reverse};
use overdub::prelude::*;

use super::assert_close;
use crate::support::snapshot;

/// The rule is not the body's derivative, so that the tests can tell which was used.
#[overdub(derivative = through)]
fn quantise(x: f64, _levels: u32) -> f64 {
    x.floor()
}

#[overdub]
fn through(x: f64, levels: u32) -> f64 {
    x * levels as f64
}

#[overdub(no_ir, derivative = sigmoid_slope)]
fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[overdub]
fn sigmoid_slope(x: f64) -> f64 {
    let y = sigmoid(x);
    y * (1.0 - y)
}

#[overdub(no_ir, derivative = norm_slopes)]
fn norm(x: &[f64], scale: f64) -> f64 {
    scale * x.iter().map(|x| x * x).sum::<f64>().sqrt()
}

#[overdub]
fn norm_slopes(x: &[f64], scale: f64) -> (Vec<f64>, f64) {
    let length = norm(x, 1.0);
    (x.iter().map(|x| scale * x / length).collect(), length)
}

#[overdub]
fn layers(x: &[f64], levels: u32) -> f64 {
    let mut sum = 0.0;
    for &x in x {
        sum += quantise(x, levels) * stop_gradient(x);
    }
    sum + norm(x, x[0]) + opaque(stop_gradient(x[0])) + opaque(2.0)
}

fn opaque(x: f64) -> f64 {
    x
}

#[test]
fn a_rule_replaces_the_body_in_both_modes_and_after_other_passes() {
    let program = reflect(layers).unwrap();
    let (x, expected) = ([3.0, 4.0], [18.0 + 1.8 + 5.0, 32.0 + 2.4]);
    for program in [program.clone(), program.apply(Inline.then(Fuse)).unwrap()] {
        let (value, slopes) = program.value_and_grad(Wrt::<0>).unwrap().jit().unwrap().call(&x, 2).unwrap();
        assert_eq!(value, layers(&x, 2));
        assert_close(&slopes, &expected, 1e-15);
        assert_close(
            &program.jvp(Wrt::<0>).unwrap().interpret().map(|jvp| [jvp.call(&x, 2, &[0.0, 1.0]).unwrap().1]).unwrap(),
            &expected[1..],
            1e-15,
        );
    }
    let fixed = program.apply(Specialise::new().value("levels", 2_u32)).unwrap().cast::<super::OfSlice>();
    assert_close(&fixed.grad(Wrt::<0>).unwrap().interpret().unwrap().call(&x).unwrap(), &expected, 1e-15);
    assert_eq!(value_and_grad(quantise).unwrap().call(2.5, 3).unwrap(), (2.0, 7.5));
    assert_eq!(jit(quantise).unwrap().optimised().len(), 1, "compiling inlines it");
}

#[overdub]
fn activation(x: f64) -> f64 {
    sigmoid(2.0 * x)
}

#[test]
fn a_rule_is_differentiated_in_turn() {
    let y = sigmoid(0.6);
    let second = reflect(activation).unwrap().grad(Wrt::<0>).unwrap().grad(Wrt::<0>).unwrap();
    let (curvature, third) = second.jvp(Wrt::<0>).unwrap().jit().unwrap().call(0.3, 1.0).unwrap();
    let expected = [4.0 * y * (1.0 - y) * (1.0 - 2.0 * y), 8.0 * y * (1.0 - y) * (1.0 - 6.0 * y + 6.0 * y * y)];
    assert_close(&[curvature, third], &expected, 1e-14);
    assert_close(&hessian(activation).unwrap().call(0.3).unwrap(), &expected[..1], 1e-14);
}

static STASH: Mutex<f64> = Mutex::new(0.0);

fn stash(x: f64) {
    *STASH.lock().unwrap() = x;
}

fn fetch() -> f64 {
    *STASH.lock().unwrap()
}

#[overdub(derivative = activation)]
fn mismatched(x: f64, y: f64) -> f64 {
    x * y
}

#[overdub]
fn hidden(a: f64, b: f64, c: f64, d: f64, e: f64, n: u32) -> f64 {
    let through_host = opaque(a);
    let through_text: f64 = format!("{b}").parse().unwrap_or(0.0);
    let through_bits = f64::from_bits(c.to_bits() + 1);
    stash(d);
    through_host + through_text + through_bits + fetch() + mismatched(e, n as f64)
}

#[overdub]
fn recorded(x: f64) -> f64 {
    let y = fetch() * x;
    stash(y);
    y
}

#[test]
fn what_has_no_derivative_is_an_error_at_its_line() {
    let hidden = reflect(hidden).unwrap();
    let errors = [
        hidden.grad(Wrt::<0>).unwrap_err(),
        hidden.jvp(Wrt::<1>).unwrap_err(),
        hidden.grad(Wrt::<2>).unwrap_err(),
        hidden.grad(Wrt::<3>).unwrap_err(),
        hidden.grad(Wrt::<4>).unwrap_err(),
        hidden.grad(Wrt::<5>).unwrap_err(),
        hidden.grad((Wrt::<0>, Wrt::<0>)).unwrap_err(),
        reflect(norm_slopes).unwrap().grad(Wrt::<0>).unwrap_err(),
        reflect(quantise).unwrap().apply(Reverse::grad([0])).unwrap_err(),
        jacobian(recorded).unwrap_err(),
    ];
    snapshot(
        "derivative_errors",
        errors.map(|error| error.to_string()).join("\n\n").replace(concat!(env!("CARGO_CRATE_NAME"), "::"), ""),
    );
}

#[test]
fn host_calls_that_the_result_does_not_depend_on_run_once() {
    stash(3.0);
    assert_eq!(value_and_grad(recorded).unwrap().call(2.0).unwrap(), (6.0, 3.0));
    assert_eq!(fetch(), 6.0);
}

#[derive(Reflect, Clone, Copy)]
struct Ramp {
    slope: f32,
}

#[overdub]
impl Ramp {
    #[overdub(derivative = Self::slopes)]
    fn stepped(&self, x: f32) -> f32 {
        (self.slope * x).floor()
    }

    fn slopes(&self, x: f32) -> (Ramp, f32) {
        (Ramp { slope: x }, self.slope)
    }

    fn twice(x: f32) -> f32 {
        Ramp { slope: x }.stepped(2.0 * x)
    }
}

#[test]
fn a_method_has_a_rule_too_and_broadcasts() {
    let program = reflect(Ramp::twice).unwrap();
    assert_eq!(program.broadcast((&[1.5, 2.5],)).eval().unwrap().into_vec(), [4.0, 12.0]);
    assert_eq!(program.grad(Wrt::<0>).unwrap().broadcast((&[1.5, 2.5],)).eval().unwrap().into_vec(), [6.0, 10.0]);
}

fn encode(x: f64) -> u64 {
    x.to_bits()
}

#[overdub]
fn round_trip(x: f64) -> f64 {
    f64::from_bits(encode(x))
}

#[test]
fn bits_that_come_from_the_host_are_no_silent_zero() {
    for error in [grad(round_trip).unwrap_err(), jvp(round_trip).unwrap_err()] {
        assert!(error.message().contains("encode` runs on the host"), "{error}");
    }
}

#[overdub(no_ir, derivative = root_slope)]
fn root(x: f64) -> f64 {
    x.sqrt()
}

#[overdub]
fn root_slope(x: f64) -> f64 {
    0.5 / root(x)
}

#[overdub]
fn steep(x: &[f64]) -> f64 {
    x[0] + root(x[1])
}

#[overdub]
fn masked(x: &[f64]) -> f64 {
    x[0] + (x[1] * x[2]).exp()
}

#[test]
fn an_infinite_factor_adds_no_nan_in_other_directions() {
    assert_eq!(jacobian(steep).unwrap().call(&[1.0, 0.0]).unwrap().into_vec(), [1.0, f64::INFINITY]);
    assert_eq!(jvp(masked).unwrap().call(&[1.0, 2.0, f64::NEG_INFINITY], &[1.0, 0.0, 0.0]).unwrap(), (1.0, 1.0));
}

#[overdub(derivative = no_slopes)]
fn triple(y: &mut [f64]) {
    y[0] *= 3.0;
}

#[overdub]
fn no_slopes(_y: &mut [f64]) {}

#[overdub]
fn tripled(x: &[f64]) -> f64 {
    let mut y = x.to_vec();
    triple(&mut y);
    y[0]
}

#[test]
fn a_function_that_writes_floats_has_no_rule_even_if_it_returns_nothing() {
    let error = grad(tripled).unwrap_err();
    assert!(error.message().contains("can't have a derivative of its own"), "{error}");
}
