//! Random array programs: forward mode, reverse mode and finite differences agree, and `vmap` agrees with a loop.

use fastrand::Rng;
use overdub::array::{concatenate, keep};
use overdub::ir::Output;
use overdub::prelude::*;
use overdub::trace::{
    Traced, cond, gather, grad, jvp, scan, scatter_add, trace, value_and_grad, vmap, vmap_over, while_at_most,
    while_loop,
};

use super::{Flat, assert_close, interpret, through_ir};
use crate::support::gpu::device;
use crate::support::seeds;

type Matrix = Traced<f64>;

const SIDE: usize = 3;
/// The kinds of step, and those of them that hold no others.
pub const KINDS: u64 = 20;
const PLAIN_KINDS: u64 = 15;

pub fn matrix(random: &mut Rng) -> Array<f64> {
    Array::from_fn([SIDE; 2], |_| 2.0 * random.f64() - 1.0).unwrap()
}

/// One step from two square matrices to another. Its values stay near 1, which finite differences need.
fn step(kind: u64, random: &mut Rng, [a, b]: [Matrix; 2], is_bounded: bool) -> Matrix {
    let (axis, seed) = (random.usize(..2), random.u64(..));
    let places = [(); SIDE].map(|()| random.usize(..SIDE));
    let inner = |a, b| {
        let mut random = Rng::with_seed(seed);
        let kinds = if random.u8(..4) == 0 { KINDS } else { PLAIN_KINDS };
        step(random.u64(..kinds), &mut random, [a, b], is_bounded).sin()
    };
    match kind {
        0 => a.sin() * b,
        1 => a.tanh() / (b.powi(2) + 1.0).sqrt(),
        2 => a.maximum(&b * 0.7) - a.abs().minimum(0.4),
        3 => a.greater(0.1).select(a.ln() * 0.3, b.exp()),
        4 => a.matmul(b.transpose()) * 0.5,
        5 => a.reversed(axis) + b.reshape([SIDE * SIDE]).step_by(0, -3),
        6 => a.mean_over(keep(axis)) * b.max_over(axis) + a.min() * b,
        7 => a.product_over(keep(axis)) + b,
        8 => concatenate(axis, [a.slice(axis, 1..), b.slice(axis, ..1).cos()]),
        9 => gather(&a, axis, places) * b,
        10 => scatter_add(&a, axis, places, b) * 0.5,
        11 => tensor!(c[i, j] := a[mod(i + 1), j] * b[i, pad(j - 1)] + a[clamp(i - 1), k] * b[k, k]),
        12 => tensor!(c[i + k, j] := a[i, j] * b[k, j]).slice(0, 1..=SIDE),
        13 => (&a - a.max_over(keep(axis))).exp() / b.cosh().sum_over(keep(axis)),
        14 => a.atan2(b.powi(2) + 0.5) + a.hypot(2.0).powf(b.tanh()) * 0.3,
        15 => cond(a.sum().greater(0.05), &a, |a| inner(a, b.clone()), |a| a.cos() * &b),
        16 => {
            let (last, rows) = scan(&a, &b, |carried, row| (inner(carried.clone(), &a * &row), carried.matmul(row)));
            last + rows * 0.3
        }
        17 => {
            let (start, test) = ((&a, b.at(0, 0).at(0, 0).sin()), |(_, time): (Matrix, Matrix)| time.less(1.1));
            let body = |(carried, time): (Matrix, Matrix)| (inner(carried, &b * &time), time + 0.77);
            if is_bounded || axis == 0 {
                while_at_most(3, start, test, body).0
            } else {
                while_loop(start, test, body).0
            }
        }
        18 => vmap_over([Some(axis)], axis, &a, |row| inner(&b * &row, b.cos()).sum_over(axis)) * 0.4,
        _ => grad(&a, |own| (inner(own.clone(), b.clone()) * &a * own).sum()).sin(),
    }
}

/// A function of two matrices. Neighbouring seeds start with different kinds of step.
pub fn function(seed: u64, is_bounded: bool) -> impl Fn((Matrix, Matrix)) -> Traced<f64> + Copy {
    move |(x, y)| {
        let (mut random, mut pool) = (Rng::with_seed(seed), vec![x, y]);
        for kind in [seed % KINDS, random.u64(..PLAIN_KINDS)] {
            let other = pool[random.usize(..pool.len() - 1)].clone();
            pool.push(step(kind, &mut random, [pool[pool.len() - 1].clone(), other], is_bounded));
        }
        (&pool[3] * &[0.5, -1.0, 0.8]).sum()
    }
}

/// The value and the gradient, with an argument for them.
pub fn differentiated(seed: u64, is_bounded: bool) -> (Flat, Vec<Array<f64>>) {
    let mut random = Rng::with_seed(!seed);
    let point = vec![matrix(&mut random), matrix(&mut random)];
    let traced = trace(&point, |point| {
        let (value, (by_x, by_y)) = value_and_grad((&point[0], &point[1]), function(seed, is_bounded));
        vec![value, by_x, by_y]
    });
    (traced.unwrap_or_else(|error| panic!("seed {seed}: {error}")), point)
}

fn dot(a: &[&Array<f64>], b: &[&Array<f64>]) -> f64 {
    a.iter().copied().flatten().zip(b.iter().copied().flatten()).map(|(a, b)| a * b).sum()
}

#[test]
fn forward_reverse_and_finite_differences_agree() {
    for seed in seeds(KINDS) {
        let ((reverse, point), function) = (differentiated(seed, false), function(seed, false));
        let mut random = Rng::with_seed(seed ^ 0xabc);
        let along = [matrix(&mut random), matrix(&mut random)];
        let forward = trace((&point[0], &point[1]), |point| jvp(point, (&along[0], &along[1]), function)).unwrap();
        let moved = |by: f64| {
            let [x, y] =
                [0, 1].map(|place| Array::from_fn([SIDE; 2], |at| point[place][at] + by * along[place][at]).unwrap());
            forward.call((x, y)).unwrap()
        };
        let (results, (value, change)) = (reverse.call(&point).unwrap(), moved(0.0));
        let slope = dot(&[&results[1], &results[2]], &[&along[0], &along[1]]);
        assert_close(&[results[0][0], slope], &[value[0], change[0]], 1e-11, seed);
        assert_close(&[(moved(1e-6).0[0] - moved(-1e-6).0[0]) / 2e-6], &[slope], 1e-5, seed);
        let (bounded, _) = differentiated(seed, true);
        for (interpreted, direct) in interpret(&bounded, &point).unwrap().iter().zip(&results) {
            assert_close(interpreted, direct, 1e-11, seed);
        }
    }
}

#[test]
fn vmap_agrees_with_a_loop_and_composes_with_grad_in_both_orders() {
    for seed in seeds(KINDS) {
        let (mut random, function) = (Rng::with_seed(seed), function(seed, false));
        let (batch, y) = (Array::from_fn([2, SIDE, SIDE], |_| 2.0 * random.f64() - 1.0).unwrap(), matrix(&mut random));
        let mapped = trace(&batch, |batch| {
            let function = |x| function((x, overdub::trace::constant(&y)));
            (vmap(&batch, |x| value_and_grad(x, function)), grad(&batch, |batch| vmap(batch, function).sum()))
        });
        let ((values, inside), outside) =
            mapped.and_then(|mapped| mapped.call(&batch)).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let (alone, _) = differentiated(seed, false);
        let each = [0, 1].map(|row| alone.call(vec![batch.at(0, row), y.lazy()]).unwrap());
        assert_close(&values, &[each[0][0][0], each[1][0][0]], 1e-11, seed);
        for slopes in [inside, outside] {
            assert_close(&slopes, &[&*each[0][1], &*each[1][1]].concat(), 1e-11, seed);
        }
    }
}

#[test]
fn the_ir_of_gradients_and_draws_has_the_same_bits_compiled_and_on_the_gpu() {
    // A shorter inner loop is not worth a launch of its own.
    let point = vec![Array::from_fn([256, 2], |[i, j]| (i + 2 * j) as f64 / 600.0).unwrap()];
    let noisy = trace(&point, |point| {
        let noise = overdub::trace::Generator::new(9_u64).normal::<f64>([256, 2]);
        vec![grad(&point[0], |x| x.transpose().matmul(&x * noise).tanh().sum())]
    });
    let programs = [(noisy.unwrap(), point), differentiated(16, true), differentiated(17, true)];
    for ((traced, point), is_long) in programs.into_iter().zip([true, false, false]) {
        let compiled =
            through_ir(&traced, &point, |program, all| program.jit()?.call_untyped(all, &mut Output::Standard));
        let on_gpu = through_ir(&traced, &point, |program, all| {
            let handle = program.cuda(device())?;
            let results = handle.call_untyped(all);
            assert!(!is_long || handle.loops().iter().any(|report| report.grid_passes() > 0), "{:#?}", handle.loops());
            results
        });
        let expected = interpret(&traced, &point).unwrap();
        assert_eq!([&compiled.unwrap(), &on_gpu.unwrap()], [&expected; 2]);
    }
}
