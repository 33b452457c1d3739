//! Annotated functions and their gradients.

use overdub::ir::{Argument, Datum, Output};
use overdub::passes::Reverse;
use overdub::prelude::*;
use overdub::stablehlo::{Export, Sharding};
use overdub::{Program, Signature, Untyped};

use super::{Jobs, literals};
use crate::traces::refusal;

#[overdub]
fn product(a: &[f64], b: &[f64], c: &mut [f64]) {
    for i in 0..4 {
        for j in 0..4 {
            let mut sum = 0.0;
            for k in 0..a.len() / 4 {
                sum += a[i * (a.len() / 4) + k] * b[k * 4 + j];
            }
            c[j * 4 + i] = if sum > 0.0 { sum.sqrt() } else { c[j * 4 + i] };
        }
    }
}

/// Its passes depend on each other, and its indices on the data.
#[overdub]
fn running(x: &[f64], y: &mut [f64]) -> f64 {
    for i in 1..x.len() {
        y[i] = y[i - 1] * 0.5 + x[i];
    }
    for &own in x {
        y[own.abs() as usize] += 1.0;
    }
    for i in 0..x.len() {
        if i > 0 && x[i - 1] > 9.0 {
            return x[i];
        }
    }
    assert!(y[0] < 50.0, "{} is too much", y[0]);
    -1.0
}

/// Each element loops for another count of passes.
#[overdub]
fn roots(x: &[f64], y: &mut [f64]) {
    for i in 0..x.len() {
        let mut guess = 1.0;
        while x[i] > 0.0 && (guess * guess - x[i]).abs() > 1e-9 {
            guess = 0.5 * (guess + x[i] / guess);
        }
        y[i] = guess;
    }
}

#[overdub]
fn recurrence(x: &[f64]) -> f64 {
    let mut state = 1.0;
    for i in 0..x.len() {
        state = (state * x[i]).sin() + x[i] * x[x.len() - 1 - i];
        if state > 3.0 {
            break;
        }
    }
    state
}

#[overdub]
fn halved(x: &[f64]) -> f64 {
    let mut rest = x[0];
    while rest > 1.0 {
        rest = rest.sqrt() * 0.5;
    }
    rest
}

/// It has memory of its own, so it is mapped one element at a time.
#[overdub]
#[allow(clippy::useless_vec)]
fn tallied(x: f64) -> f64 {
    let mut table = vec![x; 3];
    table[x.abs() as usize % 3] = 2.0;
    table[0] + table[1] * 10.0
}

#[overdub]
fn noisy(x: f64, depth: u32) -> f64 {
    if depth == 0 {
        println!("{x}");
    }
    x
}

#[overdub]
fn factorial(n: u64) -> u64 {
    if n == 0 { 1 } else { n * factorial(n - 1) }
}

/// Adds a job that must do what the interpreter does.
fn add<S: Signature>(jobs: &mut Jobs, name: &str, program: &Program<S>, slices: &[&[f64]], devices: usize) -> Export {
    let export =
        program.stablehlo(slices.iter().map(|slice| [slice.len()])).unwrap_or_else(|error| panic!("{name}: {error}"));
    let export = export.shard(&Sharding::over(devices).argument(0, 0)).unwrap();
    let is_mutable = |place: usize| program.module().entry().signature().params[place].to_string().starts_with("&mut");
    let mut copies: Vec<Vec<f64>> = slices.iter().map(|slice| slice.to_vec()).collect();
    let arguments = copies
        .iter_mut()
        .enumerate()
        .map(|(place, own)| if is_mutable(place) { own.as_mut_slice().into() } else { own.as_slice().into() });
    let outcome = program
        .cast::<Untyped>()
        .interpret()
        .unwrap()
        .call_untyped(&mut Vec::<Argument<'_>>::from_iter(arguments), &mut Output::Standard);
    let elements = |datum: &Datum| match datum {
        Datum::Scalar(literal) => vec![*literal],
        Datum::Array(array) => (0..).map_while(|place| array.as_slice().get(place)).collect(),
        _ => unreachable!("the functions return scalars and buffers"),
    };
    let written = (0..copies.len()).filter(|&place| is_mutable(place)).map(|place| literals(&copies[place]));
    let expected = outcome.map(|results| results.iter().map(elements).chain(written).collect());
    jobs.add(name, &export, slices.to_vec(), expected.map_err(|error| format!(", at {}", error.location().unwrap())));
    export
}

#[test]
fn functions_match_the_interpreter_and_fail_where_it_does() {
    let mut jobs = Jobs::new("functions");
    let x = [0.5, -1.5, 2.0, 0.25, 3.0, -0.75, 1.25, 7.5];
    for devices in [1, 4] {
        let export =
            add(&mut jobs, &format!("product{devices}"), &reflect(product).unwrap(), &[&x, &x, &[9.0; 16]], devices);
        assert!(
            !export.to_string().contains("while")
                && !export.to_string().contains("gather")
                && export.checks().is_empty(),
            "{export}"
        );
        let export = add(&mut jobs, &format!("roots{devices}"), &reflect(roots).unwrap(), &[&x, &x], devices);
        assert_eq!(export.to_string().matches("stablehlo.while").count(), 1);
    }
    add(&mut jobs, "short", &reflect(roots).unwrap(), &[&x, &x[..7]], 1);
    let running = reflect(running).unwrap();
    add(&mut jobs, "running", &running, &[&x, &x], 1);
    add(&mut jobs, "returns", &running, &[&[1.0, 9.5, 2.0, 9.75, 3.0], &[1.0; 10]], 1);
    add(&mut jobs, "outside", &running, &[&[1.0, 2.0], &[1.0; 2]], 1);
    add(&mut jobs, "asserts", &running, &[&[1.0], &[60.0; 2]], 1);
    assert_eq!(jobs.jobs.iter().filter(|job| job.1.is_err()).count(), 3);
    add(&mut jobs, "gradient", &reflect(recurrence).unwrap().apply(Reverse::grad([0])).unwrap(), &[&x], 1);
    add(&mut jobs, "unbounded", &reflect(halved).unwrap(), &[&[1e6]], 1);
    jobs.add("tallied", &reflect(tallied).unwrap().stablehlo([[8]]).unwrap(), x, Ok(vec![literals(&x.map(tallied))]));
    jobs.run();
}

#[test]
fn what_stablehlo_can_not_express_is_refused_at_its_line() {
    assert_eq!(
        refusal(reflect(noisy).unwrap().stablehlo([[4]; 2])),
        "`println!` runs on the host, which StableHLO can't express"
    );
    assert!(refusal(broadcast(noisy, (&[1.0], &[1])).stablehlo()).contains("runs on the host"));
    assert!(refusal(reflect(factorial).unwrap().stablehlo([[4]])).contains("is recursive"));
    assert!(
        refusal(reflect(halved).unwrap().apply(Reverse::grad([0])).unwrap().stablehlo([[1]]))
            .contains("no known bound")
    );
    assert_eq!(refusal(reflect(roots).unwrap().stablehlo([[4]])), "`roots` takes 2 slices, but 1 shapes are given");
    let export = reflect(roots).unwrap().stablehlo([[6]; 2]).unwrap();
    assert!(refusal(export.shard(&Sharding::over(4).argument(0, 0))).contains("can't share evenly"));
    assert!(refusal(export.shard(&Sharding::over(2).result(1, 0))).contains("there is no result 1"));
    assert!(refusal(export.shard(&Sharding::over(2).argument(0, 1))).contains("has no axis 1"));
    assert!(refusal(export.shard(&Sharding::over(0))).contains("no count of devices"));
    assert!(refusal(export.save(env!("CARGO_TARGET_TMPDIR"), [1.0; 6])).contains("the program takes (f64[6], f64[6])"));
}
