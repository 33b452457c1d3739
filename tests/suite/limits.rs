//! Huge and deep programs work or get a clear error. `cargo bench --bench limits` measures what they cost.

use overdub::ir::{MAX_NESTING, Module};
use overdub::{ErrorKind, Program};

use crate::support::native::EXACT_PASSES;
use crate::support::parse;
use crate::support::shapes::{self, Nest, STEPS, Shaped};

/// Runs `test` on a stack of the size that Rust gives a new thread.
fn on_small_stack(test: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        drop(std::thread::Builder::new().stack_size(2 << 20).spawn_scoped(scope, test).unwrap())
    });
}

fn assert_compiles_correctly(program: &Program<Shaped>) {
    let mut expected: Vec<u64> = (1..=64).collect();
    let mut actual = expected.clone();
    let result = program.interpret().unwrap().call(&mut expected, 12345).unwrap();
    assert_eq!((program.jit().unwrap().call(&mut actual, 12345).unwrap(), actual), (result, expected));
}

#[test]
fn a_function_of_100_000_ops_works() {
    on_small_stack(|| assert_compiles_correctly(&shapes::long(&STEPS.map(|(_, step)| step), 100_000)));
}

#[test]
fn a_long_loop_body_and_a_long_chain_of_calls_work() {
    on_small_stack(|| {
        [shapes::long_loop(10_000), shapes::chain_of_calls(1_000)].iter().for_each(assert_compiles_correctly)
    });
}

#[test]
fn nesting_works_up_to_its_limit_and_is_refused_beyond() {
    on_small_stack(|| {
        for (kinds, depth) in
            [(&[Nest::If][..], 200), (&[Nest::For], 200), (&[Nest::Loop, Nest::If, Nest::For], MAX_NESTING)]
        {
            let program = shapes::nested(kinds, depth).unwrap();
            assert_compiles_correctly(&program);
            EXACT_PASSES.iter().for_each(|pass| drop(program.apply(pass).unwrap()));
            let text = program.to_string();
            assert_eq!(text.parse::<Module>().unwrap().to_string(), text);
        }
        for depth in [MAX_NESTING + 1, 20_000] {
            let error = shapes::nested(&[Nest::If, Nest::Loop], depth).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert!(error.message().ends_with("nest more than 256 deep") && error.help().is_some());
        }
    });
}

#[test]
fn endless_mutual_recursion_that_allocates_is_an_error() {
    let program = parse(
        "fn @ping(%n: u64) -> (u64) {
           %scratch = alloc %n, %n
           %next = call @pong %n
           push %scratch, %next
           yield %next
         }
         fn @pong(%n: u64) -> (u64) {
           %next = call @ping %n
           yield %next
         }",
    );
    let program = program.cast::<fn(u64) -> u64>();
    on_small_stack(|| {
        for error in [program.jit().unwrap().call(3).unwrap_err(), program.interpret().unwrap().call(3).unwrap_err()] {
            assert_eq!((error.kind(), error.message()), (ErrorKind::Failed, "recursion is too deep for the stack"));
        }
    });
}
