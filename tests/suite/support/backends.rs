//! Runs one program on the interpreter and on every back end, and compares all that can be seen.

use std::sync::LazyLock;

use overdub::ir::{Argument, Datum, Literal, Output, Primitive, Scalar};
use overdub::{Interpreter, Jit, Math, Options, Program, Result, Signature, Untyped, Vectors};

use super::gpu::OnGpu;
use super::guarded::{Edge, Guarded};
use super::values::{assorted, canonical};

/// The widths that this machine has. Those that it lacks are named once.
pub fn widths() -> &'static [Vectors] {
    static WIDTHS: LazyLock<Vec<Vectors>> = LazyLock::new(|| {
        let (available, missing): (Vec<_>, Vec<_>) = Vectors::ALL.iter().partition(|width| width.is_available());
        missing.iter().for_each(|width| super::note_skipped(&format!("running {width} code, which this CPU lacks")));
        available
    });
    &WIDTHS
}

#[derive(Clone, Debug)]
pub enum Input {
    Scalar(Literal),
    Slice { element: Scalar, items: Vec<Literal>, is_mutable: bool },
}

impl<T: Primitive> From<T> for Input {
    fn from(value: T) -> Input {
        Input::Scalar(value.into())
    }
}

pub fn shared<T: Primitive>(items: &[T]) -> Input {
    Input::Slice { element: T::TYPE, items: items.iter().map(|&item| item.into()).collect(), is_mutable: false }
}

pub fn mutable<T: Primitive>(items: &[T]) -> Input {
    Input::Slice { element: T::TYPE, items: items.iter().map(|&item| item.into()).collect(), is_mutable: true }
}

pub fn assorted_slice(element: Scalar, length: usize, is_mutable: bool) -> Input {
    Input::Slice { element, items: assorted(element, length), is_mutable }
}

/// All that a call does.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// The results, or the message and place of the failure.
    pub results: std::result::Result<Vec<Datum>, String>,
    /// The mutable slices afterwards.
    pub written: Vec<Vec<Literal>>,
    pub printed: String,
}

pub fn failure(message: &str, location: impl std::fmt::Display) -> String {
    format!("{message} at {location}")
}

pub fn observe(
    inputs: &[Input],
    edge: Edge,
    call: impl FnOnce(&mut [Argument<'_>], &mut Output<'_>) -> Result<Vec<Datum>>,
) -> Outcome {
    let place = |input: &Input| match input {
        Input::Slice { element, items, is_mutable } => Ok((Guarded::new(*element, items, edge), *is_mutable)),
        Input::Scalar(literal) => Err(*literal),
    };
    let (mut placed, mut printed): (Vec<_>, _) = (inputs.iter().map(place).collect(), Vec::new());
    let arguments = placed.iter_mut().map(|input| match input {
        Ok((slice, is_mutable)) => slice.argument(*is_mutable),
        Err(literal) => Argument::Value(Datum::Scalar(*literal)),
    });
    let results = call(&mut arguments.collect::<Vec<_>>(), &mut Output::Writer(&mut printed));
    let settle = |datum| if let Datum::Scalar(literal) = datum { Datum::Scalar(canonical(literal)) } else { datum };
    Outcome {
        results: results
            .map(|results| results.into_iter().map(settle).collect())
            .map_err(|error| failure(error.message(), error.location().map_or("nowhere".into(), ToString::to_string))),
        written: placed
            .iter_mut()
            .flatten()
            .filter(|slice| slice.1)
            .map(|slice| slice.0.items().into_iter().map(canonical).collect())
            .collect(),
        printed: String::from_utf8(printed).unwrap(),
    }
}

pub struct Backends {
    program: Program,
    interpreter: Interpreter,
    pub compiled: Vec<(Vectors, Jit)>,
    /// Unless the program needs the host.
    pub gpu: Option<OnGpu>,
}

impl Backends {
    pub fn new<S: Signature>(program: &Program<S>, math: Math) -> Backends {
        Backends::of_widths(program, math, widths())
    }

    pub fn of_widths<S: Signature>(program: &Program<S>, math: Math, widths: &[Vectors]) -> Backends {
        let program = program.cast::<Untyped>();
        let compile = |&width| {
            (
                width,
                program
                    .jit_with(Options::new().math(math).vectors(width))
                    .unwrap_or_else(|error| panic!("{error}\n{program}")),
            )
        };
        Backends {
            interpreter: program.interpret().unwrap().math(math),
            compiled: widths.iter().map(compile).collect(),
            gpu: OnGpu::new(&program, math),
            program,
        }
    }

    /// The interpreter's outcome, after checking that every back end has the same.
    #[track_caller]
    pub fn agree(&self, inputs: &[Input]) -> Outcome {
        let expected = observe(inputs, Edge::End, |arguments, output| self.interpreter.call_untyped(arguments, output));
        for (width, compiled) in &self.compiled {
            for edge in [Edge::Start, Edge::End] {
                let actual = observe(inputs, edge, |arguments, output| compiled.call_untyped(arguments, output));
                assert!(
                    actual == expected,
                    "vectors {width}: {}\n{}",
                    difference(inputs, &expected, &actual),
                    self.program
                );
            }
        }
        self.gpu.iter().for_each(|gpu| gpu.agrees(inputs, &expected));
        expected
    }

    /// [`agree`](Self::agree), and the fewest passes that vector code ran in one call.
    #[track_caller]
    pub fn agree_and_count(&self, inputs: &[Input]) -> (Outcome, u64) {
        let before = self.passes_by_width();
        let outcome = self.agree(inputs);
        let fewest = self.passes_by_width().into_iter().zip(before).map(|(after, before)| after - before).min();
        // Each back end runs twice, once against each guard page.
        (outcome, fewest.expect("128-bit vectors are always there") / 2)
    }

    /// The fewest passes that vector code has run at any width, over all calls.
    pub fn vector_passes(&self) -> u64 {
        self.passes_by_width().into_iter().min().expect("128-bit vectors are always there")
    }

    fn passes_by_width(&self) -> Vec<u64> {
        let passes =
            |(_, compiled): &(Vectors, Jit)| compiled.loops().iter().map(|report| report.vector_passes()).sum();
        self.compiled.iter().filter(|(width, _)| *width != Vectors::Off).map(passes).collect()
    }
}

pub fn difference(inputs: &[Input], expected: &Outcome, actual: &Outcome) -> String {
    let differing = expected
        .written
        .iter()
        .zip(&actual.written)
        .find_map(|(a, b)| Some((a, b, a.iter().zip(b).position(|(a, b)| a != b)?)));
    let Some((a, b, row)) = differing else {
        return format!(
            "expected {:?} {:?}, got {:?} {:?}",
            expected.results, expected.printed, actual.results, actual.printed
        );
    };
    let cell = |input: &Input| match input {
        Input::Scalar(literal) => Some(*literal),
        Input::Slice { items, .. } => items.get(row).copied(),
    };
    format!("row {row} of {:?}: expected {:?}, got {:?}", inputs.iter().map(cell).collect::<Vec<_>>(), a[row], b[row])
}
