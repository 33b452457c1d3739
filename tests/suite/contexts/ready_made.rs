//! The contexts in `overdub::contexts`.

use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use overdub::contexts::{Capture, Clock, Memoiser, Mock, NanFinder, Profiler, Tracer};
use overdub::prelude::*;

use super::refusal;

#[test]
fn the_tracer_gives_a_tree_also_after_a_panic() {
    #[overdub]
    fn f(x: i32, y: i32, z: i32) -> i32 {
        x * y + y * z
    }
    #[overdub]
    fn fail(text: &str) -> u8 {
        text.parse::<u8>().unwrap()
    }
    let mut tracer = Tracer::new();
    assert_eq!(tracer.run(|| (refusal(|| fail("\"\n")), f(2, 3, 5))).1, 21);
    let tree = "f(2, 3, 5) = 21\n  mul(2, 3) = 6\n  mul(3, 5) = 15\n  add(6, 15) = 21\n";
    assert_eq!(tracer.to_string(), format!("fail(\"\\\"\\n\")\n  parse(\"\\\"\\n\") = _\n  unwrap(_)\n{tree}"));

    let trace: tinyjson::JsonValue = tracer.to_perfetto().parse().unwrap();
    let events: &Vec<_> = trace["traceEvents"].get().unwrap();
    assert_eq!((events.len(), events[0]["args"]["call"].get::<String>().unwrap().as_str()), (7, r#"fail("\"\n")"#));
    let span = |place: usize| ["ts", "dur"].map(|key| *events[place][key].get::<f64>().unwrap());
    assert!(span(3)[0] <= span(4)[0] && span(6)[0] + span(6)[1] <= span(3)[0] + span(3)[1] + 0.002);
}

#[test]
fn the_profiler_gives_time_to_the_innermost_call() {
    #[overdub]
    fn nap() {
        thread::sleep(Duration::from_millis(20));
    }
    let (mut profiler, start) = (Profiler::timing(), Instant::now());
    profiler.run(|| (nap(), nap()));
    let (profiles, elapsed) = (profiler.profiles(), start.elapsed());
    let sleep = profiles.iter().find(|profile| profile.name == "sleep").unwrap();
    assert!(sleep.count == 2 && sleep.own_time >= Duration::from_millis(40));
    assert!(profiles.iter().map(|profile| profile.own_time).sum::<Duration>() <= elapsed);
    assert_eq!(profiler.to_string().lines().count(), 3);
}

#[test]
fn the_memoiser_keeps_one_result_for_each_list_of_arguments() {
    #[overdub]
    fn fib(n: u32) -> u64 {
        if n < 3 { 1 } else { fib(n - 1) + fib(n - 2) }
    }
    #[overdub]
    fn join(a: &str, b: &[f64], c: String) -> String {
        format!("{a}{b:?}{c}")
    }
    let (mut memoiser, mut profiler) = (Memoiser::new().remember(fib).remember(join), Profiler::counting());
    assert_eq!((profiler.run(|| memoiser.run(|| fib(20) + 10)), memoiser.len()), (6775, 20));
    assert_eq!((profiler.count("fib"), profiler.count("add")), (37, 18));
    memoiser.clear();
    let calls = [("ab", 0.0, ""), ("a", 0.0, "b"), ("ab", -0.0, ""), ("ab", 0.0, "")];
    let joined = memoiser.run(|| calls.map(|(a, b, c)| join(a, &[b], c.into())));
    assert_eq!((joined, memoiser.len()), (["ab[0.0]", "a[0.0]b", "ab[-0.0]", "ab[0.0]"].map(String::from), 3));
}

#[test]
fn the_nan_finder_names_the_first_operator_in_a_nested_closure() {
    #[overdub]
    fn mean(rows: &[Vec<f64>]) -> f64 {
        rows.iter().map(|row| row.iter().map(|x| x / row.iter().sum::<f64>()).sum::<f64>().sqrt()).sum()
    }
    let (line, mut finder) = (line!() - 2, NanFinder::new());
    assert!(finder.run(|| mean(&[vec![1.0], vec![0.0]])).is_nan());
    assert_eq!(finder.first().unwrap().to_string(), format!("{}:{line}:52: div(0.0, 0.0) is NaN", file!()));
}

#[test]
fn output_is_captured_in_order_from_code_that_has_no_ir() {
    #[overdub]
    fn addstr(a: u128, b: u128) -> String {
        let text = format!("{a} + {b} = {}", a + b);
        print!("{a}");
        eprintln!("!");
        println!("{text}");
        println!();
        text
    }
    let (mut capture, mut written) = (Capture::new(), Vec::new());
    assert_eq!(capture.run(|| addstr(2, 3)), "2 + 3 = 5");
    assert_eq!((&*capture.stdout(), &*capture.stderr()), ("22 + 3 = 5\n\n", "!\n"));
    capture.into_callback().write_to(&mut written).unwrap();
    assert_eq!(written, b"2!\n2 + 3 = 5\n\n");
}

#[test]
fn a_mock_answers_with_closures() {
    #[overdub]
    fn greeting() -> (String, Instant, f64) {
        (env::var("NAME").unwrap() + &env::var("NAME").unwrap(), Instant::now(), 9.0_f64.sqrt())
    }
    let (then, mut count) = (Instant::now() - Duration::from_millis(5), 0);
    let mut mock = Mock::new().replace(Instant::now, move || then).replace(f64::sqrt, |x: f64| -x).replace(
        env::var,
        move |name: &str| {
            count += 1;
            Ok(format!("{name}{count}"))
        },
    );
    assert_eq!(mock.run(greeting), ("NAME1NAME2".into(), then, -9.0));
    assert_eq!(mock.calls(), [1, 1, 2]);
    assert!(
        refusal(|| Mock::new().replace(thread::yield_now, || ()).run(greeting))
            .contains("no annotated function calls it")
    );
    assert_eq!(Mock::new().replace_optional(thread::yield_now, || ()).run(|| 1), 1);
}

#[test]
fn a_mock_or_clock_that_no_call_reached_says_so() {
    fn forgotten() -> Instant {
        Instant::now()
    }
    let (then, line) = (Instant::now(), format!("{}:{}:", file!(), line!() + 1));
    let message = refusal(|| Mock::new().replace(Instant::now, move || then).run(forgotten));
    assert!(message.contains("no call of `std::time::Instant::now` reached") && message.contains(&line), "{message}");
    let advanced = || {
        let mut clock = Clock::new();
        clock.advance(Duration::from_secs(1));
        clock.run(forgotten)
    };
    assert!(refusal(advanced).contains("no call reached this `Clock`"));
    // What never ran has nothing to report.
    drop((Mock::new().replace(Instant::now, move || then), Clock::new()));
}

#[test]
fn a_clock_answers_every_way_to_read_the_time() {
    #[overdub]
    fn nap(seconds: u64) -> (Duration, Duration, Duration, Option<Duration>) {
        let (start, date) = (Instant::now(), SystemTime::now());
        thread::sleep(Duration::from_secs(seconds));
        let since_epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap();
        (start.elapsed(), Instant::now() - start, since_epoch, date.elapsed().ok())
    }
    let (mut clock, seconds) = (Clock::at(SystemTime::UNIX_EPOCH), Duration::from_secs);
    clock.advance(seconds(5));
    assert_eq!(clock.run(|| nap(20)), (seconds(20), seconds(20), seconds(25), Some(seconds(20))));
    assert_eq!(clock.elapsed(), seconds(25));

    struct Stamps {
        first: Instant,
        all: Vec<Instant>,
    }
    #[overdub]
    fn ages(stamps: &Stamps, mut unset: Option<Instant>) -> [Option<Duration>; 5] {
        let (start, twice) = (stamps.first, Some(2));
        [
            twice.map(|times| start.elapsed() * times / 2),
            twice.map(|_| stamps.first.elapsed()),
            Some(stamps.all[0].elapsed()),
            stamps.all.iter().map(|stamp| stamp.elapsed()).max(),
            Some(*unset.get_or_insert_with(Instant::now) - start),
        ]
    }
    let stamps = Stamps { first: clock.now(), all: vec![clock.now()] };
    clock.advance(seconds(7));
    assert_eq!(clock.run(|| ages(&stamps, None)), [Some(seconds(7)); 5]);
}
