//! Moving IO into a callback.

use overdub::ir::{Builder, Effects, Host, Module, Scalar, Signature};
use overdub::prelude::*;
use overdub::{Callback, ErrorKind, Program};

pub fn text(io: Callback) -> String {
    let mut bytes = Vec::new();
    io.write_to(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[overdub]
fn add(a: i32, b: i32) -> i32 {
    let c = a + b;
    println!("c = {c}");
    c
}

#[test]
fn the_result_comes_at_once_and_the_text_later_on_any_thread() {
    let (sum, io) = slice_io(add).unwrap().call(2, 3).unwrap();
    assert_eq!(sum, 5);
    assert_eq!(std::thread::spawn(|| text(io)).join().unwrap(), "c = 5\n");
}

#[test]
fn the_computing_half_calls_no_host() {
    let halves = reflect(add).unwrap().split_io(SplitMode::Capture).unwrap();
    assert!(!halves.function().to_string().contains("println") && halves.callback().to_string().contains("println"));
}

#[test]
fn order_holds_through_callees_loops_and_recursion() {
    #[overdub]
    fn count_down(n: i8, mark: char) {
        if n > -2 {
            print!("{n}{mark}");
            count_down(n - 1, mark);
            eprint!("{}", n == 0);
        }
    }
    #[overdub]
    fn story(x: f32) -> i32 {
        let mut total = 0;
        for i in 0..2 {
            total = add(total, i - 5);
            count_down(0, 'λ');
        }
        println!("{x:?}");
        total
    }
    let (total, io) = slice_io(story).unwrap().call(-0.0).unwrap();
    assert_eq!((total, &*text(io)), (-9, "c = -5\n0λ-1λfalsetruec = -9\n0λ-1λfalsetrue-0.0\n"));
}

#[test]
fn a_slice_is_shown_as_it_was_when_printed() {
    #[overdub]
    fn overwrite(y: &mut [u16]) {
        println!("{y:?} {:?}", &y[..0]);
        y[0] = 9;
        println!("{:?} {}", &y[..1], y[1]);
    }
    let ((), io) = slice_io(overwrite).unwrap().call(&mut [1, 2]).unwrap();
    assert_eq!(text(io), "[1, 2] []\n[9] 2\n");
}

#[test]
fn a_failure_carries_the_io_from_before_it() {
    #[overdub]
    fn divide(d: i32) -> i32 {
        println!("before");
        println!("{}", 1 / d);
        d
    }
    let mut error = slice_io(divide).unwrap().call(0).unwrap_err();
    assert_eq!((error.message(), error.kind()), ("attempt to divide by zero", ErrorKind::Failed));
    assert_eq!(text(error.take_io().unwrap()), "before\n");
}

#[test]
fn a_function_without_io_has_an_empty_callback() {
    #[overdub]
    fn quiet() {}
    assert_eq!(text(slice_io(quiet).unwrap().call().unwrap().1), "");
}

#[test]
fn a_writer_that_fails_gives_an_error() {
    let error = slice_io(add).unwrap().call(2, 3).unwrap().1.write_to(&mut [0_u8; 2][..]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
}

#[test]
fn io_whose_result_is_needed_is_refused() {
    let read = Host::new("read", Signature::new([], [Scalar::U8.into()]), Effects::IO, |_, _| Ok(vec![0_u8.into()]));
    let ir = Builder::new("f", []);
    let byte = ir.call(read, []);
    let error = Program::new(Module::new(ir.finish(byte))).unwrap().slice_io().unwrap_err();
    assert_eq!(error.message(), "`read` can't be deferred: the function needs its result");
}
