//! Splitting on a user's selection, recomputing, strings and marked effects, and the host calls that stay.

use std::sync::Mutex;

use overdub::ir::Effects;
use overdub::prelude::*;
use overdub::{ErrorKind, HostCall, Options};

use crate::passes::count;
use crate::slice_io::text;

const MODES: [SplitMode; 2] = [SplitMode::Capture, SplitMode::Recompute];

fn names(calls: &[HostCall]) -> Vec<&str> {
    calls.iter().map(HostCall::name).collect()
}

#[test]
fn a_string_is_returned_and_its_printing_deferred() {
    #[overdub]
    fn addstr(a: i32, b: i32) -> String {
        let sum = format!("{a} + {b} = {}", a + b);
        println!("{sum}");
        sum
    }
    for mode in MODES {
        let fast = reflect(addstr).unwrap().split_io(mode).unwrap().jit().unwrap();
        let (sum, io) = fast.call(2, 3).unwrap();
        assert_eq!(names(&fast.host_calls()), ["format!"]);
        assert_eq!((sum, std::thread::spawn(|| text(io)).join().unwrap()), (addstr(2, 3), "2 + 3 = 5\n".into()));
    }
}

#[overdub]
fn log_norm(label: u32, x: &[f64]) {
    let squares: Vec<f64> = x.iter().map(|x| x * x).collect();
    let norm = squares.iter().sum::<f64>().sqrt();
    let line = format!("{norm:.2} of {squares:?}");
    println!("{label}: {line}");
}

#[overdub]
fn halve(x: &mut [f64], times: u32) {
    for time in 0..times {
        log_norm(time, x);
        for item in x.iter_mut() {
            *item /= 2.0;
        }
    }
}

#[test]
fn recomputing_takes_formatting_loops_and_temporaries_off_the_hot_path() {
    let [captured, recomputed] = MODES.map(|mode| reflect(halve).unwrap().split_io(mode).unwrap());
    assert_eq!((names(&captured.host_calls()), names(&recomputed.host_calls())), (vec!["format!"], vec![]));
    assert_eq!(["mul", "sqrt", "alloc"].map(|op| count(&recomputed.function(), op)), [0; 3]);
    assert_eq!(count(&recomputed.callback(), "sqrt"), 1);
    assert!(captured.jit_with(Options::new().strict(true)).is_err());
    for fast in [captured.jit(), recomputed.jit_with(Options::new().strict(true))] {
        let mut x = [6.0, 8.0];
        let ((), io) = fast.unwrap().call(&mut x, 2).unwrap();
        assert_eq!((x, &*text(io)), ([1.5, 2.0], "0: 10.00 of [36.0, 64.0]\n1: 5.00 of [9.0, 16.0]\n"));
    }
}

#[test]
fn work_for_a_rare_line_leaves_the_loop_which_stays_vector_code() {
    #[overdub]
    fn scale(x: &[f64], y: &mut [f64]) {
        for i in 0..x.len() {
            let decibels = 10.0 * x[i].ln();
            y[i] = 2.0 * x[i];
            if x[i] > 998.0 {
                println!("{i} {} {decibels:.1}", x[0]);
            }
        }
    }
    let halves = reflect(scale).unwrap().split_io(SplitMode::Recompute).unwrap();
    // One element is no reason to copy the slice.
    assert_eq!(["ln", "for"].map(|op| count(&halves.function(), op)), [0, 1]);
    let (fast, x, mut y) = (halves.jit().unwrap(), (0..1000).map(f64::from).collect::<Vec<_>>(), [0.0; 1000]);
    assert_eq!(text(fast.call(&x, &mut y).unwrap().1), "999 0 69.1\n");
    assert!(y[999] == 1998.0 && fast.loops()[0].obstacle().is_none(), "{}", fast.loops()[0]);
}

#[test]
fn moved_work_fails_in_the_callback_after_the_output_before_it() {
    #[overdub]
    fn ratio(n: i32, d: i32) -> i32 {
        println!("start");
        println!("{}", n / d);
        n
    }
    let (n, io) = reflect(ratio).unwrap().split_io(SplitMode::Recompute).unwrap().jit().unwrap().call(7, 0).unwrap();
    let mut written = Vec::new();
    let error = io.write_to(&mut written).unwrap_err();
    assert_eq!((n, &written[..], error.message()), (7, &b"start\n"[..], "attempt to divide by zero"));
    assert!(error.location().unwrap().line_text().unwrap().contains("n / d"));
}

#[test]
fn slices_of_tuples_and_changing_strings_are_shown_as_they_were() {
    #[overdub]
    fn grow(n: u8) -> usize {
        let mut pairs = Vec::new();
        let mut name = String::new();
        for i in 0..n {
            pairs.push((i, f32::from(i) / 2.0));
            name = format!("{name}{i}");
            println!("{name} {:?}", &pairs[..]);
            pairs[0].0 += 10;
        }
        pairs.len()
    }
    for mode in MODES {
        let (len, io) = reflect(grow).unwrap().split_io(mode).unwrap().jit().unwrap().call(2).unwrap();
        assert_eq!((len, &*text(io)), (2, "0 [(0, 0.0)]\n01 [(10, 0.0), (1, 0.5)]\n"));
    }
}

#[test]
fn marked_effects_and_dbg_wait_for_the_callback_and_other_calls_are_reported() {
    static EVENTS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    #[overdub(effect)]
    fn record(event: u32) {
        EVENTS.lock().unwrap().push(event);
    }
    fn opaque(x: u32) -> u32 {
        x + 1
    }
    #[overdub]
    fn work(x: u32) -> u32 {
        record(x);
        let y = dbg!(opaque(x));
        record(y);
        y
    }
    let fast = slice_io(work).unwrap();
    let [stays] = &fast.host_calls()[..] else { panic!("{:?}", fast.host_calls()) };
    assert!(stays.name().ends_with("opaque") && stays.effects() == Effects::all());
    assert!(stays.location().unwrap().line_text().unwrap().contains("dbg!"));
    drop(fast.call(50).unwrap());
    let (y, io) = fast.call(1).unwrap();
    assert_eq!((y, EVENTS.lock().unwrap().len()), (2, 0));
    assert!(text(io).ends_with("opaque(x) = 2\n"));
    assert_eq!(*EVENTS.lock().unwrap(), [1, 2]);
}

#[overdub(effect)]
fn next_ticket() -> u32 {
    7
}

#[test]
fn an_effect_with_a_result_is_refused_only_if_the_function_needs_it() {
    #[overdub]
    fn needs() -> u32 {
        next_ticket() + 1
    }
    #[overdub]
    fn shows() {
        next_ticket();
        println!("ticket {}", next_ticket());
    }
    let error = slice_io(needs).unwrap_err();
    assert!(error.message().ends_with("next_ticket` can't be deferred: the function needs its result"), "{error}");
    assert_eq!(error.location().unwrap().line_text().unwrap().trim(), "next_ticket() + 1");
    assert_eq!(text(slice_io(shows).unwrap().call().unwrap().1), "ticket 7\n");
}

#[overdub]
fn checked_copy(x: &[u8], y: &mut [u8]) {
    for i in 0..x.len() {
        assert!(x[i] != 0);
        y[i] = x[i];
    }
}

#[test]
fn any_op_can_be_selected_unless_the_function_would_miss_it() {
    let program = reflect(checked_copy).unwrap();
    let select = |name| program.split(SplitMode::Recompute, |function, inst| function.op(inst).name() == name);
    let mut y = [9; 3];
    let ((), checks) = select("assert").unwrap().jit().unwrap().call(&[1, 0, 3], &mut y).unwrap();
    let whole = program.jit().unwrap().call(&[1, 0, 3], &mut [9; 3]).unwrap_err();
    assert_eq!((y, checks.run().unwrap_err().to_string()), ([1, 0, 3], whole.to_string()));
    let errors = ["store", "for", "len"].map(|name| select(name).unwrap_err());
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Unsupported && error.location().is_some()));
    assert_eq!(
        errors.each_ref().map(|error| error.message()),
        [
            "`store` can't be deferred: it writes memory that the function can see",
            "`for` can't be deferred: it writes memory that the function can see",
            "`len` can't be deferred: the function needs its result"
        ]
    );
}

#[test]
fn host_calls_are_listed_and_strict_compilation_refuses_them_at_their_line() {
    fn lookup(t: u32) -> u32 {
        t
    }
    #[overdub]
    fn rate(t: u32) -> u32 {
        assert!(t < 10, "{t} is too late");
        t * 2
    }
    #[overdub]
    fn price(t: u32) -> u32 {
        let r = rate(t) + lookup(t);
        println!("{r}");
        r
    }
    let strict = Options::new().strict(true);
    assert_eq!(reflect(rate).unwrap().host_calls(), []);
    assert_eq!(reflect(rate).unwrap().jit_with(strict).unwrap().call(11).unwrap_err().message(), "11 is too late");
    let program = reflect(price).unwrap();
    let listed: Vec<_> = program
        .host_calls()
        .iter()
        .map(|call| (call.name().rsplit("::").next().unwrap().to_owned(), call.effects()))
        .collect();
    assert_eq!(listed, [("lookup".into(), Effects::all()), ("println!".into(), Effects::IO | Effects::TRAP)]);
    let error = program.jit_with(strict).unwrap_err();
    assert!(error.message().ends_with("lookup` runs on the host, which strict compilation doesn't allow"));
    assert!(
        error.to_string().contains("rate(t) + lookup(t)") && error.help().unwrap().contains("#[overdub]"),
        "{error}"
    );
}
