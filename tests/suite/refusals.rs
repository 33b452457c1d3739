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

trait Fake {
    fn sin(&self) -> f64 {
        42.0
    }
}

impl Fake for f64 {}

const TABLE: [f64; 2] = [1.0, 2.0];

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
        x { 1.0 + unannotated(x[0]) } => 3.0;
        x { x[0].classify() as u8 as f64 } => 4.0;
        x { x.iter().sum() } => 2.0;
        x { match x.len() { 0 => 0.0, _ => 1.0 } } => 1.0;
        x { let pair = (x[0], 1.0); pair.0 } => 2.0;
        x { let double = |a: f64| a * 2.0; double(x[0]) } => 4.0;
        x { TABLE[x.len()] } => 2.0;
        x { let big = x[0] as u128; big as f64 } => 2.0;
        x { let mut sum = 0.0; for item in x { sum += item.sin() } sum } => 42.0;
        x { let mut sum = 0.0; for i in (0..x.len()).rev() { sum += x[i] } sum } => 2.0;
        x { let first = &x[0]; *first } => 2.0;
        x { assert!(x[0] > 0.0); x[0] } => 2.0;
        x { unsafe { *x.get_unchecked(0) } } => 2.0;
        x { loop { break x[0] } } => 2.0;
        x { #[cfg(any())] return 0.0; x[0] } => 2.0;
        x { { const x: f64 = 5.0; x } } => 5.0;
        x { if x == x { 1.0 } else { 0.0 } } => 1.0;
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
fn a_callee_is_refused_at_its_own_line() {
    #[overdub]
    fn callee(x: f64) -> f64 {
        [x][0]
    }
    #[overdub]
    fn caller(x: f64) -> f64 {
        callee(x)
    }
    assert_eq!(refusal(caller).location().unwrap().line_text().unwrap().trim(), "[x][0]");
}

#[test]
fn a_name_that_means_something_else_is_not_trusted() {
    macro_rules! println {
        ($($ignored:tt)*) => {};
    }
    trait Length {
        fn len(&self) -> usize {
            99
        }
    }
    impl<T> Length for T {}
    #[overdub]
    fn silent() {
        println!("never");
    }
    #[overdub]
    fn length(y: &mut [i32]) -> usize {
        y.len()
    }
    #[overdub]
    fn true_length(y: &mut [i32]) -> usize {
        (*y).len()
    }
    #[overdub]
    fn overloaded(x: &[i32], y: &mut [i32]) {
        let mut i = 0;
        for item in x {
            y[i] += {
                i += 1;
                item
            };
        }
    }
    assert_eq!(refusal(silent).message(), "this file's own `println!` can't be compiled");
    assert_eq!((length(&mut []), refusal(length).message()), (99, "`len` on this reference can't be compiled"));
    assert_eq!(overdub::jit(true_length).unwrap().call(&mut [0]).unwrap(), 1);
    assert_eq!(refusal(overloaded).message(), "assigning with this reference can't be compiled");
}

#[test]
fn deep_code_is_compiled_or_refused() {
    macro_rules! sum {
        ($name:ident $x:ident [$($terms:tt)*] twice $($more:tt)*) => { sum!($name $x [$($terms)* $($terms)*] $($more)*); };
        ($name:ident $x:ident [$($terms:tt)*]) => { #[overdub] fn $name($x: f64) -> f64 { $($terms)* 0.0 } };
    }
    sum!(long x [x + x + x + x + x + x + x +] twice twice twice twice twice);
    sum!(longer x [x +] twice twice twice twice twice twice twice twice twice);
    assert_eq!(overdub::jit(long).unwrap().call(1.0).unwrap(), 224.0);
    assert_eq!(
        (longer(1.0), refusal(longer).message()),
        (512.0, "code that nests more than 256 deep can't be compiled")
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
    assert_eq!(refusal(generic::<f64>).help(), Some("generic functions have no IR; annotate one with concrete types"));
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
}
