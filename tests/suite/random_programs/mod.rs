//! Random programs with calls and buffers, through each pass, slicing and splitting.
//!
//! `OVERDUB_SEEDS=start..end` runs more of them.

mod generator;

use std::collections::BTreeMap;

use fastrand::Rng;
use overdub::ir::{Argument, Array, Callee, Module, Output, interpret};
use overdub::passes::{Split, split};
use overdub::prelude::*;
use overdub::{Math, Program};

use crate::support::backends::{Input, Outcome, mutable, observe, shared};
use crate::support::guarded::Edge;
use crate::support::native::EXACT_PASSES;

/// How often each thing that a check is for came up.
#[derive(Debug, Default)]
struct Tally(BTreeMap<String, usize>);

impl Tally {
    fn count(&mut self, what: &str, happened: bool) {
        *self.0.entry(what.into()).or_default() += usize::from(happened);
    }
}

struct Case {
    program: Program,
    runs: Vec<(Vec<Input>, Outcome)>,
    random: Rng,
}

fn inputs(random: &mut Rng) -> Vec<Input> {
    let len = random.usize(4..6);
    let mut items = || {
        (0..if random.u8(..12) == 0 { random.usize(..7) } else { len }).map(|_| random.u64(1..9)).collect::<Vec<_>>()
    };
    vec![shared(&items()), mutable(&items()), mutable(&items()), random.u64(..9).into(), random.u64(1..9).into()]
}

fn run(module: &Module, inputs: &[Input]) -> Outcome {
    observe(inputs, Edge::End, |arguments, output| interpret(module, Math::Std, arguments, output))
}

fn size(module: &Module) -> usize {
    module.functions().map(|(_, function)| function.walk(function.body()).count()).sum()
}

/// Runs `check` on each program. All that it counts must come up, or the generator no longer reaches it.
fn for_each_case(mut check: impl FnMut(&mut Case, &mut Tally)) {
    let seeds = std::env::var("OVERDUB_SEEDS").unwrap_or("0..60".into());
    let (start, end) = seeds.split_once("..").expect("OVERDUB_SEEDS is start..end");
    let mut tally = Tally::default();
    for seed in start.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let program = Program::new(generator::module(&mut random)).unwrap();
        let runs = [(); 3].map(|()| inputs(&mut random)).map(|inputs| (inputs.clone(), run(program.module(), &inputs)));
        tally.count("successes", runs[0].1.results.is_ok());
        tally.count("failures", runs[0].1.results.is_err());
        check(&mut Case { program, runs: runs.into(), random }, &mut tally);
    }
    println!("{tally:?}");
    assert!(tally.0.values().all(|&count| count > 0), "{tally:?}");
}

#[test]
fn every_exact_pass_and_compiling_keep_the_outcome() {
    for_each_case(|Case { program, runs, .. }, tally| {
        let tidy = program.apply(overdub::passes::DeadCode).unwrap().to_string();
        for pass in EXACT_PASSES {
            let after = program.apply(pass).unwrap();
            if !["dead code", "merge branches"].contains(&pass.name()) {
                tally.count(pass.name(), after.to_string() != tidy);
            }
            for (inputs, expected) in &*runs {
                assert_eq!(run(after.module(), inputs), *expected, "after {}:\n{program}\n{after}", pass.name());
            }
        }
        let compiled = program.jit().unwrap();
        for (inputs, expected) in &*runs {
            let actual = observe(inputs, Edge::End, |arguments, output| compiled.call_untyped(arguments, output));
            assert_eq!(actual, *expected, "{program}\n{}", compiled.optimised());
        }
    });
}

#[test]
fn specialising_keeps_the_outcome() {
    for_each_case(|Case { program, runs, .. }, _| {
        let (inputs, expected) = &runs[0];
        let [Input::Slice { element, items, .. }, y, z, Input::Scalar(a), b] = &inputs[..] else { unreachable!() };
        let x = Array::from_bits(*element, items.iter().map(|item| item.bits()));
        let fixed = program.apply(Specialise::new().slice(0, x).value(3, *a)).unwrap();
        assert_eq!(run(fixed.module(), &[y.clone(), z.clone(), b.clone()]), *expected, "{program}\n{fixed}");
    });
}

#[test]
fn a_backward_slice_gives_what_the_original_gives() {
    for_each_case(|Case { program, runs, .. }, tally| {
        for place in 0..2 {
            let [of_result, of_argument] = [Criterion::Result(place), Criterion::argument(place + 1)]
                .map(|criterion| program.slice_backward(criterion).unwrap().program().clone());
            tally.count("much smaller", 2 * size(of_result.module()) < size(program.module()));
            tally.count("with callees", of_result.module().len() > 2);
            for (inputs, expected) in &*runs {
                let Ok(results) = &expected.results else { continue };
                let (sliced, context) =
                    (run(of_result.module(), inputs), || format!("{place}\n{program}\n{of_result}\n{of_argument}"));
                assert_eq!((sliced.results, &*sliced.printed), (Ok(vec![results[place].clone()]), ""), "{}", context());
                let sliced = run(of_argument.module(), inputs);
                assert_eq!(
                    (sliced.results, &sliced.written[place]),
                    (Ok(Vec::new()), &expected.written[place]),
                    "{}",
                    context()
                );
            }
        }
    });
}

#[test]
fn what_is_outside_a_forward_slice_ignores_the_argument() {
    for_each_case(|Case { program, runs, random }, tally| {
        for param in 0..5 {
            let slice = program.slice_forward(Criterion::argument(param)).unwrap();
            for (inputs, before) in &*runs {
                let mut changed = inputs.clone();
                changed[param] = self::inputs(random).swap_remove(param);
                let after = run(program.module(), &changed);
                let (Ok(old), Ok(new)) = (&before.results, &after.results) else { continue };
                for place in 0..2 {
                    tally.count("changed", old[place] != new[place]);
                    tally.count("outside", !slice.results().contains(&place));
                    assert!(old[place] == new[place] || slice.results().contains(&place), "{param} {place}\n{program}");
                    let is_same = before.written[place] == after.written[place];
                    assert!(is_same || slice.arguments().contains(&(place + 1)), "{param} {place}\n{program}");
                }
            }
        }
    });
}

/// The outcome of the function and then the callback, and whether the callback failed.
fn run_halves(halves: &Split, inputs: &[Input]) -> (Outcome, bool) {
    let (mut log, mut text) = (halves.new_log(), Vec::new());
    let outcome = observe(inputs, Edge::End, |arguments, output| {
        let mut arguments: Vec<_> = arguments.iter_mut().map(Argument::reborrow).chain(log.for_function()).collect();
        interpret(halves.function(), Math::Std, &mut arguments, output)
    });
    assert_eq!(outcome.printed, "");
    let replayed = interpret(halves.callback(), Math::Std, &mut log.for_callback(), &mut Output::Writer(&mut text));
    (Outcome { printed: String::from_utf8(text).unwrap(), ..outcome }, replayed.is_err())
}

#[test]
fn a_function_and_its_callback_give_the_original_output() {
    for_each_case(|Case { program, runs, random }, tally| {
        let [captured, recomputed] = [SplitMode::Capture, SplitMode::Recompute]
            .map(|mode| overdub::passes::slice_io(program.module(), mode).unwrap());
        let loops = |halves: &Split| halves.callback().to_string().matches(" = for ").count();
        tally.count("loops moved", loops(&recomputed) > loops(&captured));
        tally.count("strings kept", captured.function().to_string().contains("@keep"));
        let mode = if random.bool() { SplitMode::Capture } else { SplitMode::Recompute };
        let chosen = split(program.module(), mode, |function, inst| match function.op(inst) {
            Op::Call(Callee::Host(host), _) => host.only_does_io(),
            Op::Assert(..) => true,
            Op::If(..) | Op::For { .. } | Op::Loop { .. } | Op::Call(..) => random.u8(..12) == 0,
            _ => random.u8(..250) == 0,
        });
        tally.count("selection refused", chosen.is_err());
        tally.count("selection split", chosen.is_ok());
        for (inputs, expected) in &*runs {
            let (actual, has_failed) = run_halves(&captured, inputs);
            assert!(actual == *expected && !has_failed, "{actual:?}\n{expected:?}\n{program}\n{}", captured.function());
            for halves in chosen.iter().chain([&recomputed]) {
                let (actual, has_failed) = run_halves(halves, inputs);
                tally.count("failed in the callback", has_failed);
                let agrees = match expected.results {
                    Ok(_) => actual == *expected && !has_failed,
                    Err(_) => actual.printed == expected.printed && (has_failed || actual.results.is_err()),
                };
                assert!(agrees, "{actual:?}\n{expected:?}\n{program}\n{}\n{}", halves.function(), halves.callback());
            }
        }
        chosen.inspect_err(|error| assert!(error.message().contains("can't be deferred"), "{error}")).ok();
    });
}
