//! Traces, and their transformations.

mod control;
mod examples;
pub mod generated;
mod gradients;
mod tracing;

use overdub::ir::{Argument, Datum, Output};
use overdub::trace::{Trace, Traced};
use overdub::{Array, Program, Result};

/// A trace of any count of `f64` arrays.
pub type Flat = Trace<Vec<Traced<f64>>, Vec<Traced<f64>>>;

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, what: impl std::fmt::Display) {
    let is_close = |(&a, &b): (&f64, &f64)| {
        a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= tolerance * b.abs().clamp(1.0, f64::MAX)
    };
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_close),
        "{what}: {actual:?} is not {expected:?}"
    );
}

/// What the trace's IR gives on the interpreter.
pub fn interpret(trace: &Flat, arguments: &[Array<f64>]) -> Result<Vec<Vec<f64>>> {
    through_ir(trace, arguments, |program, all| program.interpret()?.call_untyped(all, &mut Output::Standard))
}

fn through_ir(
    trace: &Flat,
    arguments: &[Array<f64>],
    call: impl FnOnce(&Program, &mut [Argument<'_>]) -> Result<Vec<Datum>>,
) -> Result<Vec<Vec<f64>>> {
    let mut results: Vec<Vec<f64>> =
        trace.outputs().arrays().map(|(_, shape)| vec![f64::NAN; shape.iter().product()]).collect();
    let inputs =
        arguments.iter().map(|own| if own.shape().is_empty() { own[0].into() } else { Argument::from(&**own) });
    let mut all: Vec<Argument<'_>> =
        inputs.chain(results.iter_mut().map(|result| result.as_mut_slice().into())).collect();
    call(&trace.program()?, &mut all)?;
    Ok(results)
}

/// The error's message, once it is seen to be at a line of the caller's file.
#[track_caller]
pub fn refusal<T>(outcome: Result<T>) -> String {
    let Err(error) = outcome else { panic!("it was not refused") };
    assert_eq!(
        error.location().map(|location| location.file()),
        Some(std::panic::Location::caller().file()),
        "{error}"
    );
    error.message().into()
}
