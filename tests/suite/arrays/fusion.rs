//! What is fused, what is stored, and what is cached.

use overdub::array::{keep, together};
use overdub::prelude::*;

use super::in_pool;
use crate::support::{allocations, snapshot};

fn grid(rows: usize, columns: usize) -> Array<f64> {
    Array::from_fn([rows, columns], |[i, j]| ((i * 7 + j * 3) % 11) as f64 / 4.0).unwrap()
}

/// The count of nests, and the bytes of temporaries.
fn cost(array: &Lazy<'_, f64>) -> (usize, usize) {
    let plan = array.plan().unwrap();
    (plan.kernels().len(), plan.temporary_bytes())
}

#[test]
fn a_chain_and_its_reduction_are_one_nest() {
    let (a, x, y) = (grid(20, 50), grid(1, 50), grid(20, 1));
    let loss = ((&a * &x + 0.5).tanh() - y.exp()).powi(2).mean();
    snapshot("plan_of_a_loss", loss.plan().unwrap());
    assert_eq!(cost(&loss), (1, 0));
}

#[test]
fn softmax_keeps_one_row() {
    let x = grid(20, 64);
    let powers = (&x - x.max_over(keep(1))).exp();
    let softmax = &powers / powers.sum_over(keep(1));
    snapshot("plan_of_softmax", softmax.plan().unwrap());
    assert!(softmax.sum_over(1).eval().unwrap().iter().all(|total| (total - 1.0).abs() < 1e-14));
    assert_eq!(cost(&softmax), (1, 0));
}

#[test]
fn only_dear_work_that_would_be_repeated_is_stored() {
    let x = grid(40, 40);
    let neighbours = |x: Lazy<'_, f64>| cost(&(x.slice(0, 2..) + x.slice(0, ..38)));
    assert_eq!([neighbours(&x * 2.0), neighbours(x.sin())], [(1, 0), (2, 40 * 40 * 8)]);
    assert_eq!([cost(&(&x + x.at(0, 0) * 2.0)), cost(&(&x + x.at(0, 0).sin()))], [(1, 0), (2, 40 * 8)]);
    assert_eq!(cost(&(&x - x.mean_over(0))), (2, 40 * 8));
}

#[test]
fn a_long_chain_of_stencils_reuses_its_temporaries() {
    let x = vec![1.0; 1000];
    let smooth = |x: Lazy<'static, f64>, step: usize| {
        (x.slice(0, 2..) + x.slice(0, 1..999 - 2 * step) + x.slice(0, ..998 - 2 * step)) / 3.0
    };
    let smoothed = (0..300).fold(lazy(1.0).broadcast_to([1000]) * overdub::array::arange::<f64>(1000), smooth);
    assert_eq!((&smoothed * &x[..400]).eval().unwrap(), Vec::from_iter((300..700).map(f64::from)));
    assert!(cost(&smoothed).1 <= 3 * 8000);
}

#[test]
fn shared_work_is_done_once() {
    let x = grid(4, 8);
    let wave = x.sin();
    let plan = together((&wave + 1.0, wave.greater(0.0), x.sin() * 2.0)).plan().unwrap();
    assert_eq!((plan.kernels().len(), plan.to_string().matches("sin").count()), (1, 1));
    let squared = (0..100).fold(lazy(&[1.0, -1.0]), |x, _| &x * &x);
    assert_eq!(squared.eval().unwrap(), [1.0, 1.0]);
}

#[test]
fn a_deep_expression_needs_no_stack() {
    let deep = (0..200_000).fold(lazy(&[1, 2]), |x, _| x.reversed(0));
    assert_eq!(deep.eval().unwrap(), [1, 2]);
}

#[test]
fn new_data_and_lengths_reuse_the_code() {
    let kernel = |rows, columns, scale: f64| {
        let x = grid(rows, columns);
        let plan = ((&x - x.mean_over(keep(1))).cbrt() * scale).plan().unwrap();
        plan.kernels()[0].clone()
    };
    let (first, second) = (kernel(10, 100, 2.0), kernel(777, 41, -0.0));
    assert!(std::ptr::eq(first.optimised(), second.optimised()));
}

#[test]
fn threads_share_the_cache() {
    let work =
        |thread: usize| (2..300).all(|len| (lazy(&vec![thread; len]) + 1).sum().value().unwrap() == (thread + 1) * len);
    std::thread::scope(|scope| {
        assert!(
            [0, 1, 2, 3]
                .map(|thread| scope.spawn(move || work(thread)))
                .into_iter()
                .all(|thread| thread.join().unwrap())
        )
    });
}

#[test]
fn a_fused_expression_allocates_only_its_output() {
    let (a, x, mut out) = (grid(30, 100), vec![0.5; 100], grid(30, 100));
    let view = ndarray::ArrayView::from(&x[..]);
    let expression = || ((&a * &x + 1.0).tanh() - view).powi(2) / a.sum_over(keep(1));
    let counts = |out: &mut Array<f64>| {
        [
            allocations::during(|| drop(expression().eval().unwrap())),
            allocations::during(|| expression().eval_into(&mut *out).unwrap()),
            allocations::during(|| assert!(expression().mean().value().unwrap() > 0.0)),
            allocations::during(|| tensor!(out[i, j] += a[i, j] * x[j]).eval().unwrap()),
            allocations::during(|| drop(together((a.exp(), overdub::array::concatenate(0, [&x, &x]))).eval().unwrap())),
            allocations::during(|| {
                (0..30).for_each(|row| a.at(0, row).exp().eval_into(out.view_mut().at(0, row)).unwrap())
            }),
        ]
    };
    in_pool(1, || assert_eq!([counts(&mut out), counts(&mut out)][1], [1, 0, 0, 0, 2, 0]));
}

#[test]
fn a_kept_evaluation_follows_its_targets_and_settings() {
    let (x, e) = (Array::from(vec![1.0, 2.0]), f64::EPSILON);
    let kept = (&x * 10.0).evaluation();
    for _ in 0..2 {
        for rows in [1, 1, 1, 3, 3, 3, 2] {
            let mut out = grid(rows, 2);
            kept.eval_into(&mut out).unwrap();
            assert_eq!(out.into_vec(), [10.0, 20.0].repeat(rows));
        }
        let mut out = ndarray::Array2::zeros((2, 2));
        (0..3).for_each(|_| kept.eval_into(out.view_mut()).unwrap());
        kept.eval_into(out.view_mut().reversed_axes()).unwrap();
        assert_eq!(out, ndarray::array![[10.0, 10.0], [20.0, 20.0]]);
        (0..3).for_each(|_| assert_eq!(kept.eval().unwrap(), [10.0, 20.0]));
        (0..3).for_each(|_| assert!(kept.eval_into(&mut [0.0; 3]).is_err()));
    }

    let residue = (lazy(1.0 + e) * (1.0 + e) - (1.0 + 2.0 * e)).evaluation();
    (0..3).for_each(|_| assert_eq!(residue.eval().unwrap()[0], 0.0));
    assert_eq!(residue.options(overdub::Options::new().math(overdub::Math::Fast)).eval().unwrap()[0], e * e);

    let mut a = Array::from(vec![1, 2, 3]);
    let step = a.update(|a| &a + a.reversed(0));
    (0..5).for_each(|_| step.eval().unwrap());
    assert_eq!(a, [64; 3]);
}

#[test]
fn a_sum_of_very_many_arrays_is_cut_into_loops_that_share_code() {
    let parts: Vec<Vec<f64>> = (0..400).map(|part| vec![f64::from(part); 20]).collect();
    let total = parts.iter().fold(lazy(0.0), |total, part| total + part);
    assert_eq!(total.eval().unwrap(), [399.0 * 200.0; 20]);
    assert_eq!(cost(&total), (7, 2 * 192));
}
