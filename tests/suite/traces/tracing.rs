//! Trees, constants, the cache, the printed form and the IR.

use std::sync::atomic::{AtomicUsize, Ordering};

use overdub::passes::{Fold, Fuse};
use overdub::prelude::*;
use overdub::trace::{
    Static, Traced, Tree, cached, cond, constant, map_arrays, placeholder, run, scan, trace, vmap, vmap_over,
};

use super::refusal;
use crate::support::snapshot;

#[derive(Tree)]
struct Layer<A> {
    weights: A,
    gain: Static<f32>,
}

#[derive(Tree)]
struct Stack<A, B>(Vec<Layer<A>>, B);

#[test]
fn trees_go_in_and_come_out_and_the_trace_shows_both() {
    let layer = |weights: Array<f32>, gain| Layer { weights, gain: Static(gain) };
    let stack = Stack(vec![layer([[1.0, 2.0], [3.0, 4.0]].into(), 2.0), layer([[1.0], [-1.0]].into(), 0.5)], 3_i32);
    let bias = vec![10.0_f32];
    let traced = trace((&stack, [1.0_f32, 1.0]), |(Stack(layers, count), x)| {
        let y = layers.iter().fold(x, |x, layer| x.matmul(&layer.weights) * layer.gain.0) + &bias;
        let (total, _) =
            scan(&count, y.cast::<i32>(), |sum, y| (cond(y.greater(0), sum, |sum| sum + &y, |sum| sum), ()));
        Stack(vec![Layer { weights: y, gain: Static(1.5) }], (total, Static(true)))
    });
    let traced = traced.unwrap();
    snapshot("trace_of_a_stack", &traced);
    assert_eq!(
        traced.outputs().to_string(),
        "Stack { 0: [Layer { weights: f32[1], gain: static 1.5 }], 1: (i32[], static true) }"
    );
    assert_eq!(Vec::from_iter(traced.constants()), [(&[1][..], &bias.clone().into())]);
    let Stack(layers, (total, flag)) = traced.call((&stack, [1.0, 1.0])).unwrap();
    assert!(layers[0].weights == [8.0] && layers[0].gain.0 == 1.5 && total[0] == 11 && flag.0);
    assert!(refusal(traced.call((&stack, [1.0]))).contains("f32[1]), but the trace takes"));
}

#[test]
fn static_arguments_are_in_the_cache_key_by_their_bits() {
    let traces = AtomicUsize::new(0);
    let inverse = cached(|(x, Static(s)): (Traced<f64>, Static<f64>)| {
        traces.fetch_add(1, Ordering::Relaxed);
        x / s
    });
    let of = |x: &[f64], s| inverse.call((x, Static(s))).unwrap()[0];
    assert_eq!(
        [of(&[1.0], 0.0), of(&[1.0], -0.0), of(&[-1.0], 0.0)],
        [f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY]
    );
    assert!(of(&[1.0], f64::NAN).is_nan() && of(&[2.0], f64::NAN).is_nan());
    assert_eq!(traces.load(Ordering::Relaxed), 3);
    std::thread::scope(|scope| scope.spawn(|| assert_eq!(of(&[1.0, 2.0], 0.0), f64::INFINITY)).join().unwrap());
    assert_eq!(traces.load(Ordering::Relaxed), 4);
}

#[test]
fn constants_are_copied_when_they_are_traced() {
    let mut table = Array::from([[1.0, 2.0], [3.0, 4.0]]);
    let strided = ndarray::array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let traced = trace(placeholder::<f64>([]), |x| {
        let mut own = [0.0];
        let [plus, minus] = [0.0, -0.0].map(|zero| {
            own[0] = zero;
            constant(&own[..]).recip()
        });
        (x * table.at(1, 1) + table.at(0, 0) + strided.slice(ndarray::s![..;-1, 1]), plus, minus)
    });
    let traced = traced.unwrap();
    table.fill(0.0);
    let (sum, plus, minus) = traced.call(10.0).unwrap();
    assert!(sum == [26.0, 44.0] && plus == [f64::INFINITY] && minus == [f64::NEG_INFINITY]);
    assert_eq!(run([1.0, 2.0], |x| vmap(x, |x| traced.apply(x).0)).unwrap(), Array::from([[8.0, 8.0], [10.0, 12.0]]));
}

#[test]
fn arguments_may_be_views_and_results_may_be_arguments_or_empty() {
    let x = Array::from([[1, 2], [3, 4]]);
    let (same, again, none) = run((x.transpose(), x.slice(0, 0..0)), |(x, none)| (x.clone(), x, none + 1)).unwrap();
    assert!(same == Array::from([[1, 3], [2, 4]]) && again == same && none.shape() == [0, 2]);
}

#[test]
fn a_trace_is_ordinary_ir() {
    let a = Array::from_fn([8, 9], |[i, j]| (i * j % 5) as f64).unwrap();
    let traced =
        trace((&a, 0.0), |(a, scale): (Traced<f64>, Traced<f64>)| (a.matmul(a.transpose()) * scale).max_over(1))
            .unwrap();
    let program = traced.program().unwrap().apply(Fold.then(Fuse)).unwrap();
    let text: overdub::ir::Module = program.to_string().parse().unwrap();
    let program = overdub::Program::new(text).unwrap().cast::<fn(&'static [f64], f64, &'static mut [f64])>();
    let (mut compiled, mut interpreted) = (vec![0.0; 8], vec![0.0; 8]);
    program.jit().unwrap().call(&a, 0.5, &mut compiled).unwrap();
    program.interpret().unwrap().call(&a, 0.5, &mut interpreted).unwrap();
    assert!(traced.call((&a, 0.5)).unwrap() == compiled && compiled == interpreted && compiled[1] > 0.0);
    let error = program.interpret().unwrap().call(a.split_at(1).1, 0.5, &mut compiled).unwrap_err();
    assert_eq!(error.message(), "argument 1 doesn't have the 72 elements of a f64[8, 9]");
}

#[test]
fn vmap_takes_chosen_axes() {
    let x = Array::from([[1, 2, 3], [4, 5, 6]]);
    let mapped = run((&x, [10, 20, 30], 7), |all: (Traced<i32>, Traced<i32>, Traced<i32>)| {
        vmap_over([Some(1), Some(0), None], 1, all, |(column, scale, fixed)| (column * scale, fixed.insert_axis(0)))
    });
    assert_eq!(mapped.unwrap(), (Array::from([[10, 40, 90], [40, 100, 180]]), Array::from([[7, 7, 7]])));
    assert_eq!(run(x.slice(0, 0..0), |x| vmap(x, |row| row.max())).unwrap().shape(), [0]);
}

#[test]
fn misuse_is_an_error_at_its_line() {
    let (two, three) = ([1.0, 2.0], [1.0, 2.0, 3.0]);
    assert!(refusal(trace(two, |x| x + &three)).contains("has length 2"));
    assert!(refusal(trace((two, three), |both| vmap(both, |(a, b)| a + b))).contains("differ in length"));
    assert!(refusal(trace(two, |x| vmap_over([Some(1)], 0, x, |x| x))).contains("lacks the axis"));
    assert!(refusal(trace(two, |x| vmap_over([Some(0); 2], 0, x, |x| x))).contains("2 axes are given"));
    assert!(refusal(trace(two, |x| vmap_over([Some(0)], 1, x, |x| x))).contains("has no axis 1"));
    assert!(
        refusal(trace(two, |x| map_arrays([vec![&x], vec![]], |[a, b]: [Traced<f64>; 2]| a + b))).contains("nests as")
    );
    assert!(refusal(trace(two, |x| Ok(x.reshape([x.slice(0, 0..3).shape()?[0]])))).contains("0..3 is not a range"));
    let mut escaped = None;
    let evaluated = trace(two, |x| escaped.insert(x).sum().value()).unwrap_err();
    assert!(evaluated.message().starts_with("a traced array has no elements"));
    assert!(refusal(trace(two, |x| x + escaped.unwrap())).contains("outside the closure"));
    assert!(vmap(two, |x| x).eval().unwrap_err().message().contains("closure of `trace` or `run`"));
    // A panic in a closure leaves no scope open.
    assert!(
        std::panic::catch_unwind(|| trace(two, |x| vmap(x, |_| -> f64 { std::panic::resume_unwind(Box::new(())) })))
            .is_err()
    );
    assert_eq!(run(two, |x| x.sum()).unwrap()[0], 3.0);
}
