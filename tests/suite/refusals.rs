//! Code outside the subset builds and runs. Asking for its IR gives the user's line and a remedy.

use overdub::{Error, ErrorKind, Func, Signature, overdub, reflect};

use crate::support::snapshot;

fn refusal<S: Signature>(function: impl Func<S>) -> Error {
    let error = reflect(function).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.help().is_some());
    error
}

fn unannotated(x: f64) -> f64 {
    x
}

fn apply(function: fn(f64) -> f64) -> f64 {
    function(2.0)
}

fn peek(x: &f64) -> f64 {
    *x
}

#[derive(overdub::Reflect)]
struct Noisy(f64);

impl Drop for Noisy {
    fn drop(&mut self) {}
}

struct Plain(f64);

macro_rules! double {
    ($x:expr) => {
        2.0 * $x
    };
}

/// Each case is a body over `x: &[f64]`, and its native result on `[2.0]`.
macro_rules! cases {
    ($($x:ident $body:block => $expected:expr;)*) => {
        [$({
            #[overdub]
            fn case($x: &[f64]) -> f64 $body
            assert_eq!(case(&[2.0]), $expected);
            refusal(case)
        }),*]
    };
}

#[test]
#[rustfmt::skip]
#[allow(non_upper_case_globals, unused_variables, unused_braces, reason = "these forms are under test")]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
fn each_refusal_points_at_its_cause() {
    let errors = cases! {
        x { let big = x[0] as u128; big as f64 } => 2.0;
        x { Plain(x[0]).0 } => 2.0;
        x { Noisy(x[0]).0 } => 2.0;
        x { *Box::new(x[0]) } => 2.0;
        x { vec![x.to_vec()][0][0] } => 2.0;
        x { double!(x[0]) } => 4.0;
        x { let square = |a| a * a; apply(square) } => 4.0;
        x { x.iter().flat_map(|a| [a, a]).sum() } => 4.0;
        x { x.iter().peekable().count() as f64 } => 1.0;
        x { x.iter().filter(|a| **a > 0.0).copied().map(unannotated).sum() } => 2.0;
        x { ('a'..='c').count() as f64 } => 3.0;
        x { peek(if x[0] > 0.0 { &2.0 } else { &3.0 }) } => 2.0;
        x { println!("{:p}", &x); 1.0 } => 1.0;
        x { static ONE: f64 = 1.0; ONE } => 1.0;
        x { unsafe { *x.get_unchecked(0) } } => 2.0;
        x { [#[cfg(any())] 0.0, x[0]][0] } => 2.0;
        x { { const x: f64 = 5.0; x } } => 5.0;
    };
    let show = |error: &Error| -> String {
        let text = error.to_string();
        // Line numbers would change with every edit of this file.
        let lines = text.lines().filter(|line| !line.contains("-->") && !line.ends_with('|'));
        lines.map(|line| line.split_once(" | ").map_or(line.trim(), |parts| parts.1).to_owned() + "\n").collect()
    };
    snapshot("refusals", errors.iter().map(show).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_callee_without_ir_runs_on_the_host_or_is_refused_at_its_own_line() {
    #[overdub]
    fn boxed(x: f64) -> f64 {
        *Box::new(x)
    }
    #[overdub]
    fn widened(x: f64) -> u128 {
        x as u128
    }
    #[overdub]
    fn middle(x: f64) -> f64 {
        widened(x) as f64
    }
    #[overdub]
    fn caller(x: f64) -> f64 {
        boxed(x) + middle(x)
    }
    #[overdub]
    fn by_value(x: &[f64]) -> f64 {
        x.iter().copied().map(boxed).sum()
    }
    let program = reflect(caller).unwrap();
    let calls = program.host_calls();
    assert_eq!(Vec::from_iter(calls.iter().flat_map(|call| call.name().rsplit("::").next())), ["boxed", "middle"]);
    assert_eq!(program.jit().unwrap().call(2.5).unwrap(), 4.5);
    assert!(refusal(middle).location().unwrap().line_text().unwrap().contains("fn widened"));
    assert_eq!(refusal(by_value).location().unwrap().line_text().unwrap().trim(), "*Box::new(x)");
}

#[test]
fn a_name_that_means_something_else_is_not_trusted() {
    macro_rules! println {
        ($($ignored:tt)*) => {};
    }
    #[overdub]
    fn silent() {
        println!("never");
    }
    assert_eq!(refusal(silent).message(), "the macro `println!`, which is not std's, can't be compiled");
}

#[test]
fn deep_code_is_compiled_or_refused() {
    macro_rules! sum {
        ($name:ident $x:ident [$($terms:tt)*] twice $($more:tt)*) => { sum!($name $x [$($terms)* $($terms)*] $($more)*); };
        ($name:ident $x:ident [$($terms:tt)*]) => { #[overdub] fn $name($x: f64) -> f64 { $($terms)* 0.0 } };
    }
    sum!(long x [x + x + x + x + x + x + x +] twice twice twice twice twice);
    sum!(longer x [x +] twice twice twice twice twice twice twice twice twice twice);
    assert_eq!(overdub::jit(long).unwrap().call(1.0).unwrap(), 224.0);
    assert_eq!(
        (longer(1.0), refusal(longer).message()),
        (1024.0, "code that nests more than 512 deep can't be compiled")
    );
}

#[test]
fn what_is_not_annotated_is_named() {
    #[overdub]
    fn generic<T>(x: T) -> T {
        x
    }
    assert_eq!(
        refusal(unannotated).message(),
        "`suite::refusals::unannotated` is not annotated, so it can't be compiled"
    );
    assert_eq!(refusal(generic::<(u8,)>).help(), Some("list it, as in #[overdub(instances(<f64, 3>, <Point, 2>))]"));
}

#[test]
fn an_associated_function_never_passes_for_a_free_one_of_its_name() {
    fn twin() -> i32 {
        1
    }
    struct Owner;
    impl Owner {
        #[overdub]
        fn twin() -> i32 {
            2
        }
    }
    assert_eq!((twin(), Owner::twin()), (1, 2));
    assert!(refusal(twin).message().contains("is not annotated"));
    assert_eq!(refusal(Owner::twin).help(), Some("move #[overdub] to its `impl` block"));
}

#[test]
fn what_needs_a_callees_ir_says_why_it_has_none() {
    #[overdub]
    fn median(x: &[f64]) -> f64 {
        let mut sorted = x.to_vec();
        sorted.sort_by(|a, b| a.total_cmp(b));
        sorted[x.len() / 2]
    }
    #[derive(Clone, Copy, overdub::Reflect)]
    struct Scale(f64);
    impl Scale {
        #[overdub]
        fn twice(&self) -> f64 {
            2.0 * self.0
        }
    }
    #[overdub]
    fn by_path(x: &[f64]) -> f64 {
        median(x)
    }
    #[overdub]
    fn by_method(x: &[f64]) -> f64 {
        Scale(x[0]).twice()
    }
    let causes =
        ["`sort_by` with a closure can't be compiled; write it as a loop", "move #[overdub] to its `impl` block"];
    for (program, cause) in [reflect(by_path).unwrap(), reflect(by_method).unwrap()].into_iter().zip(causes) {
        let strict = program.jit_with(overdub::Options::new().strict(true));
        for error in [program.grad(overdub::Wrt::<0>).err(), program.ptx().err(), strict.err()] {
            let help = error.unwrap().help().unwrap().to_owned();
            assert!(help.contains(cause) && help.contains(file!()), "{help}");
        }
    }
}
