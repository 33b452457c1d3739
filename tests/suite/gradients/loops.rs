//! What the gradients of loops cost: vector code, and the size of tapes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use overdub::Program;
use overdub::ir::{Copier, Effects, Host, Inst, Signature, Type};
use overdub::prelude::*;

use super::{assert_close, differences, gradient, samples};

#[overdub]
fn rosenbrock(x: &[f64]) -> f64 {
    let mut sum = 0.0;
    for i in 0..x.len() - 1 {
        sum += 100.0 * (x[i + 1] - x[i] * x[i]).powi(2) + (1.0 - x[i]).powi(2);
    }
    sum
}

#[overdub]
fn log_sum_exp(x: &[f64]) -> f64 {
    let most = x.iter().fold(f64::NEG_INFINITY, |most, &x| most.max(x));
    most + x.iter().map(|x| (x - most).exp()).sum::<f64>().ln()
}

#[overdub]
fn pendulum(stiffness: f64, steps: u32, stops_early: bool) -> f64 {
    let (mut angle, mut speed) = (1.0_f64, 0.0);
    if stops_early {
        let mut step = 0;
        while step < steps && angle < 2.0 {
            (angle, speed, step) = (angle + 0.01 * speed, speed - 0.01 * stiffness * angle.sin(), step + 1);
        }
    } else {
        for _ in 0..steps {
            (angle, speed) = (angle + 0.01 * speed, speed - 0.01 * stiffness * angle.sin());
        }
    }
    angle
}

/// The program, and the count of elements that it has allocated and pushed.
fn metered<S: overdub::Signature>(program: &Program<S>) -> (Program<S>, Arc<AtomicU64>) {
    let total = Arc::new(AtomicU64::new(0));
    let shared = total.clone();
    let meter = Host::new("meter", Signature::new([Type::INDEX], []), Effects::all(), move |count, _| {
        shared.fetch_add(count[0].get().unwrap(), Relaxed);
        Ok(Vec::new())
    });
    let module = program.module().map(|_, function| {
        function.transform(&mut |copier: &Copier<'_>, inst: Inst| {
            let count = match copier.op(inst) {
                Op::Alloc(_, len) => len,
                Op::Push(..) => copier.builder().emit_literal(1_u64).id(),
                _ => return None,
            };
            copier.builder().call(meter.clone(), [count]);
            None
        })
    });
    (Program::new(module).unwrap().cast(), total)
}

#[test]
fn a_tape_grows_no_faster_than_the_trip_count() {
    let (program, total) = metered(&reflect(pendulum).unwrap().grad(Wrt::<0>).unwrap());
    let compiled = program.jit().unwrap();
    for stops_early in [false, true] {
        let sizes = [100, 200, 300].map(|steps| {
            let expected = differences(&[2.0], |x| pendulum(x[0], steps, stops_early));
            assert_close(&[compiled.call(2.0, steps, stops_early).unwrap()], &expected, 1e-7);
            total.swap(0, Relaxed)
        });
        assert!(sizes[1] > sizes[0] && sizes[1] - sizes[0] == sizes[2] - sizes[1] && sizes[2] <= 3 * 300, "{sizes:?}");
    }
}

#[test]
fn independent_loops_need_no_tape_and_their_adjoints_are_vector_code() {
    let x = samples(1, 200);
    let all =
        [(reflect(rosenbrock).unwrap(), rosenbrock as fn(&[f64]) -> f64), (reflect(log_sum_exp).unwrap(), log_sum_exp)];
    for (program, native) in all {
        assert_close(&gradient(&program, &x), &differences(&x, native), 1e-7);
        let slopes = program.grad(Wrt::<0>).unwrap();
        let (metered, total) = metered(&slopes);
        metered.interpret().unwrap().call(&x).unwrap();
        assert!(total.load(Relaxed) < 2 * 200, "{slopes:#}");

        let compiled = slopes.jit_with(overdub::Options::new().vectors(overdub::Vectors::widest())).unwrap();
        let mut obstacles = compiled.loops().iter().filter_map(|report| report.obstacle());
        assert!(obstacles.all(|obstacle| obstacle.to_string().contains("reduces floats")), "{:?}", compiled.loops());
        compiled.call(&x).unwrap();
        assert!(compiled.loops().iter().map(|report| report.vector_passes()).sum::<u64>() >= 2 * 190);
    }
}
