//! Branches, loops and random state.

use overdub::prelude::*;
use overdub::random::Random;
use overdub::trace::{
    Generator, Traced, cond, gather, grad, repeat, run, scan, scatter_add, trace, vmap, while_at_most, while_loop,
};

use super::refusal;

fn collatz_steps(start: Traced<i64>) -> Traced<i64> {
    let step =
        |(n, count): (Traced<i64>, Traced<i64>)| (cond((&n % 2).equal(0), n, |n| n / 2, |n| n * 3 + 1), count + 1);
    while_loop((start, 0_i64), |(n, _)| n.not_equal(1), step).1
}

#[test]
fn loops_and_branches_run_alone_and_for_each_row() {
    assert_eq!(run(27_i64, collatz_steps).unwrap()[0], 111);
    assert_eq!(run([1_i64, 6, 27], |starts| vmap(starts, collatz_steps)).unwrap(), [0, 8, 111]);
    let fibonacci = |count| run((0_u64, 1_u64), |pair| repeat(count, pair, |(a, b)| (b.clone(), a + b)).0).unwrap()[0];
    assert_eq!([0, 1, 2, 10].map(fibonacci), [0, 1, 1, 55]);
    let (total, rows) =
        run(Array::<i32>::zeros([0, 2]).unwrap(), |x| scan(5_i32, x, |sum, row| (sum + row.sum(), row))).unwrap();
    assert!(total[0] == 5 && rows.shape() == [0, 2]);
}

#[test]
fn what_does_not_run_can_not_fail() {
    let guarded = |n: Traced<i32>| cond(n.not_equal(0), (), |()| 12 / &n, |()| -1_i32);
    assert_eq!(run(0_i32, guarded).unwrap()[0], -1);
    assert_eq!(run([3, 0, 4], |n| vmap(n, guarded)).unwrap(), [4, -1, 3]);
    assert_eq!(run(0_i32, |n| while_loop(&n, |left| left.greater(0), |left| left - 12 / &n)).unwrap()[0], 0);
    assert_eq!(refusal(run(0_i32, |n| cond(n.equal(0), (), |()| 12 / &n, |()| -1_i32))), "attempt to divide by zero");
}

#[test]
fn a_bound_that_is_too_low_fails_also_under_grad() {
    let halve = |most, x: Traced<f64>| while_at_most(most, x, |x| x.greater(1.0), |x| x * 0.5);
    assert_eq!(
        run(8.0_f64, |x| (halve(3, x.clone()), grad(x, |x| halve(3, x)))).map(|(a, b)| [a[0], b[0]]).unwrap(),
        [1.0, 0.125]
    );
    assert_eq!(refusal(run(8.0_f64, |x| halve(2, x))), "the loop needs more than 2 passes");
    assert_eq!(refusal(run(8.0_f64, |x| grad(x, |x| halve(2, x)))), "the loop needs more than 2 passes");
}

#[test]
fn gathers_and_scatters_check_their_indices() {
    let (x, places) = (Array::from([[1, 2, 3], [4, 5, 6]]), [2_u8, 0, 2]);
    let (read, added) =
        run((&x, places), |(x, at)| (gather(&x, 1, &at), scatter_add(&x, 1, at, [10, 100, 1000]))).unwrap();
    assert_eq!((read, added), (Array::from([[3, 1, 3], [6, 4, 6]]), Array::from([[101, 2, 1013], [104, 5, 1016]])));
    assert!(refusal(run(&x, |x| gather(x, 0, -1_i32))).starts_with("an index is outside axis 0"));
    assert!(refusal(run(&x, |x| scatter_add(x, 0, [2_i32], 1_i32))).starts_with("an index is outside axis 0"));
}

#[test]
fn trees_and_tests_must_fit() {
    let x = [1.0, 2.0];
    assert_eq!(
        refusal(trace(x, |x| cond(true, x, |x| x.sum(), |x| x))),
        "the first branch gives f64[], but the second gives f64[2]"
    );
    assert_eq!(refusal(trace(x, |x| while_loop(x, |x| x.less(1.0), |x| x))), "a test is one `bool`, not a bool[2]");
    assert_eq!(
        refusal(trace(x, |x| repeat(2, 0.0_f64, |sum| sum + x))),
        "the body carries f64[2], but the loop starts with f64[]"
    );
    assert!(refusal(trace(x, |x| scan(x, (), |x, ()| (x, ())))).contains("has no array to go along"));
}

#[test]
fn what_a_loop_does_not_change_is_computed_before_it() {
    let text = trace([1.0, 2.0], |x: Traced<f64>| repeat(3, 0.0_f64, |sum| sum + x.exp().sum())).unwrap().to_string();
    assert!(text.find("exp").unwrap() < text.find("scan").unwrap(), "{text}");
}

#[test]
fn draws_keep_their_order_in_branches_and_loops() {
    let draw = |mut random: Generator| {
        let _unused = random.bits([2, 2]);
        let (sum, mut random) = repeat(6, (0.0_f64, random), |(sum, mut random)| {
            let is_low = random.uniform::<f64>([]).less(0.5);
            cond(is_low, random, |mut random| (&sum + random.normal::<f64>([]), random), |random| (&sum, random))
        });
        let rows = vmap([0_u64, 1], |index| random.fold_in(index).uniform::<f32>([]));
        (sum, rows, random.normal::<f32>([2, 1]), random)
    };
    let ((sum, rows, last, after), mut native) = (run(Random::new(3), draw).unwrap(), Random::at(3, 4));
    let mut terms = Vec::new();
    for _ in 0..6 {
        if native.uniform() < 0.5 {
            terms.push(native.normal());
        }
    }
    assert!((1..6).contains(&terms.len()) && sum[0] == terms.iter().sum::<f64>());
    assert_eq!(rows, [0, 1].map(|index| native.fold_in(index).uniform_f32()));
    assert_eq!((last, after), (Array::from([[native.normal_f32()], [native.normal_f32()]]), native));
}

#[test]
fn a_generator_that_is_not_carried_is_refused_but_grad_may_capture_one() {
    let repeated = trace(Random::new(1), |mut random| repeat(3, 0.0_f64, |sum| sum + random.uniform::<f64>([])));
    assert!(refusal(repeated).starts_with("this generator belongs outside"));
    assert!(refusal(run([1_u64, 2], |keys| vmap(keys, Generator::new))).contains("a batch of generators"));
    let drawn =
        run(Random::new(1), |mut random| (grad(2.0_f64, |x| x * random.uniform::<f64>([])), random.uniform::<f64>([])));
    let ((slope, next), mut native) = (drawn.unwrap(), Random::new(1));
    assert_eq!([slope[0], next[0]], [native.uniform(), native.uniform()]);
}

#[test]
fn the_test_of_a_loop_may_not_draw_from_what_is_carried() {
    let repeated = trace(Random::new(1), |random| {
        while_loop(random, |mut random| random.uniform::<f64>([]).less(0.9), |random| random)
    });
    assert!(refusal(repeated).starts_with("the test of a loop can't draw"));
    let (random, is_low) = (Random::new(1), |index: &u64| Random::new(1).fold_in(*index).uniform() < 0.9);
    let passes = run(random, |random| {
        let test = |(count, random): (Traced<u64>, Generator)| random.fold_in(count).uniform::<f64>([]).less(0.9);
        while_loop((0_u64, random), test, |(count, random)| (count + 1, random)).0
    });
    assert_eq!(passes.unwrap()[0], (0_u64..).take_while(is_low).count() as u64);
}

#[test]
fn a_captured_generator_may_not_be_passed_on() {
    let repeated = trace(Random::new(1), |random| {
        repeat(3, 0.0_f64, |sum| sum + cond(true, &random, |mut own| own.uniform::<f64>([]), |_| 0.0_f64))
    });
    assert!(refusal(repeated).starts_with("this generator belongs outside"));
}
