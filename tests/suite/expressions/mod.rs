//! Run-time expressions, the listing of machine code, and the three parsers under random input.

mod boxed;
mod disassembly;
mod edits;
mod evaluation;
mod examples;
mod fuzzing;
mod gradients;
mod lowering;
mod mutation;
mod text;

use overdub::Vectors;
use overdub::array::Float;
use overdub::expression::{Expression, Language, Operator, Strategy, Workspace};
use overdub::ir::{Argument, Datum, Literal, Output};

use crate::support::backends::widths;
use crate::support::values::canonical;

#[overdub::overdub]
fn blend(a: f64, b: f64, share: f64) -> f64 {
    if share > 0.5 { a * b } else { a - b * share }
}

fn blend_operator() -> Operator {
    Operator::custom("blend", blend).unwrap()
}

#[track_caller]
fn parse(text: &str) -> Expression {
    text.parse().unwrap()
}

fn xyz<T: Float>() -> Language<T> {
    Language::with_variables(["x", "y", "z"]).unwrap()
}

/// Each evaluator at each width that has it. The plan without a direct kernel is Cranelift's, and is tried at one width.
fn workspaces() -> Vec<Workspace> {
    let has_it = |&(width, strategy): &(Vectors, Strategy)| {
        width >= Vectors::Avx2 || (width, strategy) == (Vectors::Off, Strategy::Plan)
    };
    let pairs = widths().iter().flat_map(|&width| [(width, Strategy::Plan), (width, Strategy::Compile)]).filter(has_it);
    pairs.map(|(width, strategy)| Workspace::new().vectors(width).strategy(strategy)).collect()
}

fn has_compiler() -> bool {
    Vectors::Avx2.is_available()
}

/// For comparing by bits, with all NaNs alike.
fn bits<T: Float>(values: &[T]) -> Vec<Literal> {
    values.iter().map(|&value| canonical(value.into())).collect()
}

/// What the reference interpreter makes of the expression's IR.
fn interpreted<T: Float>(expression: &Expression<T>, features: &[Vec<T>]) -> Vec<Literal> {
    let mut values = vec![T::default(); features[0].len()];
    let mut arguments: Vec<Argument> = features.iter().map(|column| column[..].into()).collect();
    arguments.push((&mut values[..]).into());
    let interpreter = expression.mapped_program().unwrap().interpret().unwrap();
    let results: Vec<Datum> = interpreter.call_untyped(&mut arguments, &mut Output::Standard).unwrap();
    assert!(results.is_empty());
    bits(&values)
}
