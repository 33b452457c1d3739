//! The part of a batch that isn't generated: it runs a program in every way, and prints a transcript of each run.
//!
//! Output is compared by printing it for real, since that is all that native code can do.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use overdub::passes::{
    CommonSubexpressions, DeadCode, Fold, Fuse, Hoist, Inline, MergeBranches, RemoveBuffers, RemoveTemporaries, Unroll,
};
use overdub::{Error, ErrorKind, Interpreter, Jit, Math, Options, Pass, Program, Result, Signature, Sliced, Vectors};

use crate::PLANTED;
use crate::inputs::{INPUTS, Sampler};

pub(crate) const SEPARATOR: &str = "\n\x1e";
pub(crate) const NATIVE: &str = "rustc";
pub(crate) const SETUP: &str = "setup";
pub(crate) const VECTORISED: &str = "vectorised";
pub(crate) const FAILED: &str = "\nfailed: ";

/// Every program ends at once, so one that takes this long has been miscompiled.
const PATIENCE: Duration = Duration::from_secs(20);

const EXACT_PASSES: &[&(dyn Pass + Sync)] = &[
    &Inline,
    &Fold,
    &CommonSubexpressions,
    &DeadCode,
    &Hoist,
    &MergeBranches,
    &Unroll,
    &RemoveBuffers,
    &RemoveTemporaries,
    &Fuse,
];

thread_local! {
    static SEED: Cell<u64> = const { Cell::new(0) };
    static HAS_PLANTED_BUGS: Cell<bool> = const { Cell::new(false) };
    static PANIC: RefCell<Failure> = RefCell::default();
}

#[derive(Default)]
struct Failure {
    message: String,
    place: String,
}

/// A way to run a program.
pub(crate) enum Runner<S> {
    Native,
    Interpreter(Interpreter<S>),
    Jit(Jit<S>),
    Sliced(Sliced<S>),
}

/// The arguments of one run, which can be shown before and after it.
pub(crate) trait Arguments: std::fmt::Debug {
    fn sample(sampler: &mut Sampler) -> Self;
}

/// Runs the check of each program. The process's arguments are the first seed, and whether to plant bugs.
pub fn main(checks: &[(u64, fn())]) {
    let arguments: Vec<String> = std::env::args().collect();
    let first = arguments.get(1).map_or(0, |first| first.parse().expect("the first argument is a seed"));
    HAS_PLANTED_BUGS.set(arguments.get(2).is_some_and(|flag| flag == "true"));
    panic::set_hook(Box::new(|info| {
        let place = info.location().map(ToString::to_string).unwrap_or_default();
        PANIC.set(Failure { message: info.payload_as_str().unwrap_or_default().into(), place });
    }));
    let (progress, watched) = mpsc::channel();
    std::thread::spawn(move || {
        if std::iter::repeat_with(|| watched.recv_timeout(PATIENCE)).find_map(Result::err)
            == Some(RecvTimeoutError::Timeout)
        {
            eprintln!("the program doesn't end");
            std::process::abort();
        }
    });
    for &(seed, check) in checks.iter().filter(|check| check.0 >= first) {
        progress.send(()).expect("the watchdog is running");
        SEED.set(seed);
        check();
    }
}

fn begin(step: impl std::fmt::Display, runner: &str) {
    println!("{SEPARATOR}{} {step} {runner}", SEED.get());
}

/// Runs a step that has to succeed.
fn set_up<T>(runner: &str, step: impl FnOnce() -> Result<T>) -> Option<T> {
    begin(SETUP, runner);
    let outcome = panic::catch_unwind(AssertUnwindSafe(step)).map_err(|_| PANIC.take());
    let outcome = outcome.inspect_err(|Failure { message, place }| println!("panicked at {place}: {message}")).ok()?;
    outcome.inspect_err(|error| println!("{error}")).ok()
}

fn failure(error: Error) -> Failure {
    let message = if error.kind() == ErrorKind::Failed { error.message().into() } else { format!("{error}") };
    Failure { message, place: error.location().map(ToString::to_string).unwrap_or_default() }
}

/// Prints the transcripts of one program. `call` returns the result as text.
pub(crate) fn check<S: Signature, A: Arguments>(
    reflect: fn() -> Result<Program<S>>,
    call: &dyn Fn(&Runner<S>, &mut A) -> Result<String>,
) {
    // A panic inside a method of std is placed in std, where overdub names the user's call.
    let mut fails_in_std = [false; INPUTS];
    let mut run = |name: &str, runner: &Runner<S>| {
        for (input, fails_in_std) in fails_in_std.iter_mut().enumerate() {
            begin(input, name);
            let mut arguments = A::sample(&mut Sampler::new(SEED.get(), input));
            println!("before: {arguments:?}");
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| call(runner, &mut arguments).map_err(failure)));
            match outcome.unwrap_or_else(|_| Err(PANIC.take())) {
                Ok(result) => println!("\nreturned: {result}"),
                Err(Failure { message, place }) => {
                    *fails_in_std |= name == NATIVE && place.contains("library/");
                    println!("{FAILED}{message:?} at {}", if *fails_in_std { "std" } else { &place });
                }
            }
            println!("after: {arguments:?}");
        }
    };
    run(NATIVE, &Runner::Native);
    let Some(program) = set_up("reflection", reflect) else { return };
    let mut run_new =
        |name: &str, make: &dyn Fn() -> Result<Runner<S>>| set_up(name, make).inspect(|new| run(name, new));

    let interpreter = |program: &Program<S>| Ok(Runner::Interpreter(program.interpret()?.math(Math::Std)));
    run_new("interpreter", &|| interpreter(&program));
    let planted = PLANTED.iter().filter(|_| HAS_PLANTED_BUGS.get()).map(|pass| pass as &(dyn Pass + Sync));
    for pass in EXACT_PASSES.iter().copied().chain(planted) {
        run_new(pass.name(), &|| interpreter(&program.apply(pass)?));
    }

    let options = Options::new().math(Math::Std);
    let mut has_run_vector_code = false;
    for &width in Vectors::ALL.iter().rev().filter(|width| width.is_available()) {
        let compile = || program.jit_with(options.vectors(width)).map(Runner::Jit);
        let Some(Runner::Jit(compiled)) = run_new(&format!("vectors {width}"), &compile) else { break };
        has_run_vector_code |= compiled.loops().iter().any(|report| report.vector_passes() > 0);
        // Without a vector loop at the greatest width, the others would be the same code.
        if compiled.loops().iter().all(|report| report.obstacle().is_some()) {
            break;
        }
    }
    if has_run_vector_code {
        begin(VECTORISED, "");
    }
    run_new("slice_io", &|| program.slice_io_with(options).map(Runner::Sliced));
}
