//! A failure is an `Err` with the native panic's message and place, after the native function's writes.
#![allow(clippy::needless_range_loop, reason = "indexing is under test")]

use overdub::{ErrorKind, jit, overdub, reflect};

use crate::support::backends::{mutable, shared};
use crate::support::native::agrees;

#[overdub]
fn scale(x: &[f64], y: &mut [f64], z: &mut [f64]) {
    for i in 0..x.len() {
        y[i] = 2.0 * x[i];
        z[i] += x[i];
    }
}

#[test]
fn a_bad_index_in_a_vector_loop_stops_between_two_stores() {
    let x: Vec<f64> = (0..100).map(f64::from).collect();
    let outcomes = agrees!(scale(shared(&x), mutable(&vec![-1.0; y]), mutable(&vec![-1.0; z]))
        for (y, z) in [(100, 77), (77, 100), (0, 100), (100, 32)]);
    assert!(outcomes.iter().all(|outcome| outcome.results.is_err()));
    assert_eq!(outcomes[0].written[0][76..79], [152.0, 154.0, -1.0].map(Into::into));
}

#[test]
fn the_error_shows_the_users_line() {
    let error = jit(scale).unwrap().call(&[1.0, 2.0], &mut [0.0; 2], &mut [0.0]).unwrap_err();
    let location = error.location().unwrap();
    assert_eq!((error.kind(), location.file(), location.line()), (ErrorKind::Failed, file!(), 13));
    let expected = "\
index out of bounds: the len is 1 but the index is 1
  --> tests/suite/failures.rs:13:9
   |
13 |         z[i] += x[i];
   |         ^^^^";
    assert_eq!(format!("{error:?}"), expected);
}

#[test]
fn division_by_zero_in_a_callee_keeps_earlier_writes() {
    #[overdub]
    fn ratio(a: i32, b: i32) -> i32 {
        1 + (a / b)
    }
    #[overdub]
    fn ratios(x: &[i32], y: &mut [i32]) {
        for i in 0..x.len() {
            y[i] = ratio(i32::MIN + 1 - i as i32 % 2, x[i]);
        }
    }
    let outcomes = agrees!(ratios(shared(&[5, divisor, 5]), mutable(&[0; 3])) for divisor in [0, -1]);
    assert!(
        outcomes[0].results.as_ref().unwrap_err().starts_with("attempt to divide by zero at tests/suite/failures.rs:")
    );
    assert!(outcomes[1].results.as_ref().unwrap_err().starts_with("attempt to divide with overflow"));
}

#[test]
fn overflow_in_a_vector_loop_follows_the_build() {
    #[overdub]
    fn accumulate(x: &[u8], y: &mut [u8]) {
        for i in 0..x.len() {
            if x[i] % 2 == 1 {
                y[i] += x[i];
            }
        }
    }
    let x: Vec<u8> = (0..=255).collect();
    agrees!(accumulate(shared(&x), mutable(&[start; 256])) for start in [0_u8, 1, 100, 200]);
}

#[test]
fn bad_ranges_have_stds_messages() {
    #[overdub]
    fn cut(x: &[u8], start: usize, end: usize, form: u8) -> usize {
        if form == 0 {
            x[start..end].len()
        } else if form == 1 {
            x[start..].len()
        } else {
            x[..end].len()
        }
    }
    let cases = (0..108).map(|case| (case % 6, case / 6 % 6, (case / 36) as u8));
    agrees!(cut(shared(&[0_u8; 3]), start, end, form)
        for (start, end, form) in cases.collect::<Vec<(usize, usize, u8)>>());
}

#[test]
fn an_unused_result_still_fails() {
    #[overdub]
    fn unused(x: &[i32], d: i32) {
        let _quotient = 1 / d;
        let _ = x[1];
    }
    let outcomes = agrees!(unused(shared(&[0]), d) for d in [0, 1]);
    assert!(outcomes.iter().all(|outcome| outcome.results.is_err()));
}

#[test]
fn endless_recursion_is_an_error_on_any_stack() {
    #[overdub]
    fn descend(n: u64) -> u64 {
        if n == 0 { 0 } else { 1 + descend(n - 1) }
    }
    let program = reflect(descend).unwrap();
    let compiled = program.jit().unwrap();
    for stack in [64 << 10, 8 << 20] {
        let compiled = compiled.clone();
        let run = move || (compiled.call(100).unwrap(), compiled.call(u64::MAX).unwrap_err());
        let (shallow, error) = std::thread::Builder::new().stack_size(stack).spawn(run).unwrap().join().unwrap();
        assert_eq!((shallow, error.message()), (100, "recursion is too deep for the stack"));
    }
    assert_eq!(
        program.interpret().unwrap().call(u64::MAX).unwrap_err().message(),
        "recursion is too deep for the stack"
    );
}
