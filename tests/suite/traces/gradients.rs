//! Derivatives of arrays and index notation.

use std::sync::atomic::{AtomicUsize, Ordering};

use overdub::array::concatenate;
use overdub::prelude::*;
use overdub::trace::{
    Traced, Tree, cond, grad, hessian, hessian_blocks, jacobian, jacobian_forward, jvp, repeat, run, stop_gradient,
    trace, value_and_grad, vjp, vmap, while_loop,
};

use super::{assert_close, refusal};

type Function = fn(Traced<f64>) -> Traced<f64>;

/// Reverse and forward mode both give `expected`.
#[track_caller]
fn check(x: impl Tree<Traced = Traced<f64>>, expected: &[f64], spellings: &[Function]) {
    for &function in spellings {
        let (reverse, forward) = run(&x, |x| (grad(&x, function), jacobian_forward(&x, function))).unwrap();
        assert_eq!([&*reverse, &*forward], [expected; 2]);
    }
}

#[overdub]
fn root_above_one(x: f64) -> f64 {
    if x > 1.0 { x.sqrt() } else { 1.0 }
}

#[test]
fn the_known_cases_hold_as_arrays_and_as_index_notation() {
    check([1.0, 2.0, 4.0], &[14.0; 3], &[|a| (a.insert_axis(1) * &a).sum(), |a| tensor!(s := a[i] * a[j])]);
    check(
        [1.0, 4.0, 9.0, 7.0],
        &[-6.0, -4.0, 14.0, -4.0],
        &[|x| (x.slice(0, 1..) - x.slice(0, ..3)).powi(2).sum(), |x| tensor!(s := (x[i + 1] - x[i]) ^ 2)],
    );
    check(
        [0.0, 16.0],
        &[0.0, 0.125],
        &[
            |x| x.greater(1.0).select(x.sqrt(), 1.0).sum(),
            |x| tensor!(s := select(x[i] > 1, sqrt(x[i]), 1)),
            |x| tensor!(s := root_above_one(x[i])),
            |x| vmap(x, |x| cond(x.greater(1.0), x, |x| x.sqrt(), |_| 1.0_f64)).sum(),
        ],
    );
    check(
        0.0,
        &[3.0],
        &[
            |x| x.powi(0) * 5.0 + x.powi(1) * 3.0 + x.powi(2) * 2.0,
            |x| (x.powf(&[0.0, 1.0, 2.0]) * &[5.0, 3.0, 2.0]).sum(),
            |x| tensor!(s := 5 * x ^ 0 + 3 * x ^ 1 + 2 * x ^ 2),
        ],
    );
    check([2.0, 0.0, 5.0], &[0.0, 10.0, 0.0], &[|x| x.product(), |x| tensor!(p := product(x[i]))]);
    check(3.0, &[6.0], &[|x| x.powi(2).mean(), |x| tensor!(m := x ^ 2).mean()]);
}

#[test]
fn levels_are_not_confused() {
    let nested: [Function; 3] = [
        |x| &x * grad(1.0_f64, |y| &x * y),
        |x| &x * grad(&x, |y| tensor!(s := x * y)),
        |x| &x * jvp(&x, 1.0_f64, |y| &x * y).1,
    ];
    check(2.0, &[4.0], &nested);
    check(1.0, &[2.0], &nested);
    check(2.0, &[20.0], &[|x| &x * grad(&x, |y| &x * y * 5.0), |x| &x * grad(&x, |y| tensor!(s := 5 * x * y))]);
    check(1.0, &[1.0], &[|x| &x * grad(1.0_f64, |y| &x + y), |x| &x * stop_gradient(&x)]);
    check(2.0, &[120.0], &[|x| grad(x, |x| grad(x, |x| grad(x, |x| x.powi(5)))) * 0.5]);
}

#[test]
fn second_derivatives_are_right_at_zeros() {
    let of = |x: &[f64], function: Function| run(x, |x| hessian(x, function)).unwrap();
    assert_eq!(of(&[2.0, 0.0, 5.0], |x| x.product()), Array::from([[0.0, 5.0, 0.0], [5.0, 0.0, 2.0], [0.0, 2.0, 0.0]]));
    assert_eq!(of(&[0.0], |x| x.sin().powi(2).sum()), Array::from([[2.0]]));
    assert_eq!(
        of(&[0.0, 4.0], |x| x.greater(1.0).select(x.sqrt(), &x * &x).sum()),
        Array::from([[2.0, 0.0], [0.0, -0.03125]])
    );
}

#[test]
fn an_extreme_follows_its_first_place() {
    check(
        [4.0, 9.0, 2.0, 9.0],
        &[0.0, 1.0, -1.0, 0.0],
        &[|x| x.max() - x.min(), |x| tensor!(s := max(x[i]) - min(x[j]))],
    );
    check([1.0, 3.0], &[2.0, 1.0], &[|x| (x.maximum(2.0) + x.minimum(2.0) * 2.0).sum()]);
    check([3.0, 0.0], &[1.0, 0.0], &[|x| concatenate(0, [x.clone(), x.sqrt()]).slice(0, ..1).sum()]);
}

#[derive(Tree)]
struct Line<A> {
    slope: A,
    offset: A,
}

#[test]
fn structs_have_gradients_jacobians_and_hessians() {
    let line = Line { slope: Array::from([2.0_f32, 3.0]), offset: Array::from([1.0]) };
    let image = |line: Line<Traced<f32>>| &line.slope * &line.slope * line.offset;
    let (((value, extra), slopes), rows, blocks, pulled) = run(&line, |line| {
        let both = value_and_grad(&line, |line| (line.slope.cast::<f64>().sum(), line.slope.argmax()));
        let (y, pullback) = vjp(&line, image);
        (both, jacobian(&line, image), hessian_blocks(&line, |line| image(line).sum()), pullback.call(y))
    })
    .unwrap();
    assert!(value[0] == 5.0 && extra[0] == 1 && slopes.slope == [1.0, 1.0] && slopes.offset == [0.0]);
    assert_eq!((rows.slope, rows.offset), (Array::from([[4.0, 0.0], [0.0, 6.0]]), Array::from([[4.0], [9.0]])));
    assert_eq!(
        [&blocks[0].slope, &blocks[0].offset],
        [&Array::from([[2.0, 0.0], [0.0, 2.0]]), &Array::from([[4.0, 6.0]])]
    );
    assert_eq!([&blocks[1].slope, &blocks[1].offset], [&Array::from([[4.0], [6.0]]), &Array::from([[0.0]])]);
    assert!(pulled.slope == [16.0, 54.0] && pulled.offset == [97.0]);
}

#[test]
fn matrix_products_agree_with_their_sums() {
    let matrix = |shape: [usize; 3]| Array::from_fn(shape, |[i, j, k]| ((i + 3 * j + 5 * k * j) % 7) as f64).unwrap();
    let (a, b) = (matrix([2, 8, 9]), matrix([2, 9, 10]));
    let traced = trace((&a, &b), |both| {
        let by_sums = grad(&both, |(a, b)| (a.insert_axis(3) * b.insert_axis(1)).sum_over(2).powi(2).sum());
        let by_rows = vmap(&both, |both| grad(both, |(a, b)| a.matmul(b).powi(2).sum()));
        let change = jvp(&both, &both, |(a, b)| a.matmul(b)).1 - both.0.matmul(&both.1) * 2.0;
        (grad(&both, |(a, b)| a.matmul(b).powi(2).sum()), by_rows, by_sums, change.abs().max())
    });
    let traced = traced.unwrap();
    let (whole, by_rows, by_sums, change) = traced.call((&a, &b)).unwrap();
    assert!(traced.to_string().contains("matmul") && whole == by_sums && by_rows == by_sums && change[0] == 0.0);
}

#[test]
fn a_loop_without_a_bound_has_derivatives_of_any_order() {
    // The least power of `x` that reaches 100.
    let power = |x: Traced<f64>| while_loop(1.0_f64, |power| power.less(100.0), |power| power * &x);
    let both = trace(0.0_f64, |x| (grad(&x, power), grad(&x, |x| grad(x, power)), hessian(&x, power))).unwrap();
    for (x, n) in [(200.0_f64, 1), (3.0, 5), (1.001, 4608)] {
        let (first, second, forward) = both.call(x).unwrap();
        let expected = [1, n - 1, n - 1]
            .into_iter()
            .zip([1, 2, 2])
            .map(|(factor, order)| f64::from(n * factor) * x.powi(n - order));
        assert_close(&[first[0], second[0], forward[0]], &Vec::from_iter(expected), 1e-10, x);
    }
    let each = run([200.0_f64, 3.0], |x| (vmap(&x, |x| grad(x, power)), grad(x, |x| vmap(x, power).sum()))).unwrap();
    assert!(each.0 == [1.0, 405.0] && each.1 == each.0);
    assert!(refusal(both.program()).contains("has no known bound"));
    assert!(refusal(both.stablehlo()).contains("has no known bound"));
}

#[test]
fn a_call_with_effects_runs_where_it_is_written() {
    static TICKS: AtomicUsize = AtomicUsize::new(0);
    fn tick() -> f64 {
        TICKS.fetch_add(1, Ordering::Relaxed) as f64 + 1.0
    }
    #[overdub]
    fn clock(start: f64) -> f64 {
        start + tick()
    }
    let ticks =
        |body: fn(Traced<f64>) -> Traced<f64>| (run(0.0_f64, body).unwrap()[0], TICKS.swap(0, Ordering::Relaxed));
    assert_eq!(ticks(|x| repeat(3, 0.0_f64, |sum| sum + broadcast(clock, &x))), (6.0, 3));
    let around_a_branch = |x| {
        let now = broadcast(clock, x);
        cond(true, (), |()| &now, |()| &now) - &now
    };
    assert_eq!(ticks(around_a_branch), (0.0, 1));
    let before_a_loop = |x| {
        let now = broadcast(clock, x);
        overdub::trace::while_loop(0.0_f64, |sum| sum.less(3.0), |sum| sum + &now)
    };
    assert_eq!(ticks(before_a_loop), (3.0, 1));
}

static LOGGED: AtomicUsize = AtomicUsize::new(0);

#[overdub(effect)]
fn log() {
    LOGGED.fetch_add(1, Ordering::Relaxed);
}

#[overdub]
fn logged_square(x: f64) -> f64 {
    log();
    x * x
}

#[test]
fn io_happens_once() {
    let body = |x: Traced<f64>| repeat(2, x, |x| cond(true, x, |x| broadcast(logged_square, x), |x| x)).sum();
    assert_eq!(run([1.0, 2.0, 3.0], |x| grad(x, body)).unwrap(), [4.0, 32.0, 108.0]);
    assert_eq!(LOGGED.swap(0, Ordering::Relaxed), 6);
    assert_eq!(run([2.0], |x| hessian(x, |x| broadcast(logged_square, x).sum())).unwrap()[0], 2.0);
    assert_eq!(LOGGED.swap(0, Ordering::Relaxed), 1);
}

fn unannotated(x: f64) -> f64 {
    x
}

#[overdub]
fn through_the_host(x: f64) -> f64 {
    unannotated(x)
}

#[test]
fn what_has_no_derivative_is_refused() {
    assert!(refusal(trace([1.0], |x| grad(x, |x| broadcast(through_the_host, x).sum()))).contains("unannotated"));
    assert_eq!(run([2.0], |x| grad(&x, |y| (y * broadcast(through_the_host, &x)).sum())).unwrap(), [2.0]);
    assert_eq!(refusal(trace([1.0, 2.0], |x| grad(x, |x| x))), "a gradient is that of one float, not of f64[2]");
    assert!(refusal(trace((1.0_f64, 2_i32), |both| grad(both, |both| both.0))).contains("holds a i32[]"));
    assert!(refusal(trace([1.0, 2.0], |x| jvp(x, [1.0], |x| x))).starts_with("the tangent is f64[1]"));
}

#[test]
fn a_lazy_expression_has_a_gradient_by_an_array_that_it_reads() {
    let (x, weights) = (Array::from([[1.0, 2.0], [3.0, 4.0]]), vec![10.0, 100.0]);
    let loss = (x.at(1, 1) * &weights).sum() + x.powi(2).sum();
    assert_eq!(loss.grad(&x).unwrap(), Array::from([[2.0, 14.0], [6.0, 108.0]]));
    assert_eq!(loss.grad(&weights).unwrap(), [2.0, 4.0]);
    assert_eq!(refusal(loss.grad(&weights.clone())), "the expression doesn't read this array");
    assert!(refusal(loss.grad(&weights[..1])).contains("holds more than this one"));
    assert!(refusal(loss.grad(x.transpose())).contains("row-major"));
}
