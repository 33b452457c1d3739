//! Specialising, unrolling, invariant motion, fusion and the removal of buffers.
#![allow(clippy::needless_range_loop, clippy::vec_init_then_push, reason = "the passes are tested on these shapes")]

use overdub::ir::{Module, Uses};
use overdub::passes::{Fold, Hoist, Inline};
use overdub::prelude::*;
use overdub::{Program, Signature};

use crate::passes::count;
use crate::support::backends::{mutable, shared};
use crate::support::native::agrees;

fn optimised<S: Signature>(program: overdub::Result<Program<S>>) -> Program {
    Program::new(program.unwrap().jit().unwrap().optimised().clone()).unwrap()
}

fn count_in_loops(module: &Module, name: &str) -> usize {
    let (entry, uses) = (module.entry(), Uses::new(module.entry()));
    entry
        .walk(entry.body())
        .filter(|&inst| entry.op(inst).name() == name && uses.enclosing_loop(inst).is_some())
        .count()
}

#[overdub]
fn polynomial(coefficients: &[f64], x: f64, is_negated: bool) -> f64 {
    let mut value = 0.0;
    for &coefficient in coefficients {
        value = value * x + coefficient;
    }
    if is_negated { -value } else { value }
}

#[test]
fn specialising_on_a_slice_and_a_flag_leaves_straight_code() {
    let coefficients: Vec<f64> = (0..40).map(|k| 1.0 / f64::from(k + 1)).collect();
    let fixed = Specialise::new().slice("coefficients", coefficients.clone()).value(2, true);
    let program = reflect(polynomial).unwrap().apply(fixed).unwrap().cast::<fn(f64) -> f64>();
    assert_eq!(["for", "if", "select", "load", "add"].map(|op| count(&program, op)), [0, 0, 0, 0, 40]);
    assert_eq!(program.jit().unwrap().call(0.75).unwrap(), polynomial(&coefficients, 0.75, true));
}

#[test]
fn specialising_writes_out_while_loops_and_recursion_that_it_decides() {
    #[overdub]
    fn by_loop(mut x: f64, mut n: u32) -> f64 {
        let mut power = 1.0;
        while n > 0 {
            if n % 2 == 1 {
                power *= x;
            }
            x *= x;
            n /= 2;
        }
        power
    }
    #[overdub]
    fn by_recursion(x: f64, n: u32) -> f64 {
        if n == 0 { 1.0 } else { x * by_recursion(x, n - 1) }
    }
    let pair = [(reflect(by_loop).unwrap(), by_loop(1.1, 13)), (reflect(by_recursion).unwrap(), by_recursion(1.1, 13))];
    for (program, expected) in pair {
        let fixed = program.apply(Specialise::new().value("n", 13_u32)).unwrap().cast::<fn(f64) -> f64>();
        assert_eq!(["loop", "if", "call"].map(|op| count(&fixed, op)), [0; 3], "{fixed}");
        assert_eq!(fixed.jit().unwrap().call(1.1).unwrap(), expected);
        // The count is still open, so nothing is written out without end.
        let open = program.apply(Specialise::new().value("x", 1.1)).unwrap().cast::<fn(u32) -> f64>();
        assert!(count(&open, "mul") <= 3, "{open}");
        assert_eq!(open.jit().unwrap().call(13).unwrap(), expected);
    }
    let deep = reflect(by_recursion).unwrap().apply(Specialise::new().value("n", 500_u32)).unwrap();
    assert_eq!(deep.cast::<fn(f64) -> f64>().jit().unwrap().call(1.01).unwrap(), by_recursion(1.01, 500));
}

#[test]
fn specialising_says_what_is_wrong_with_an_argument() {
    let wrong = [
        Specialise::new().value("x", 1.0_f32),
        Specialise::new().value("y", 1.0),
        Specialise::new().value(1, 1.0).value("x", 2.0),
    ];
    assert_eq!(
        wrong.map(|pass| reflect(polynomial).unwrap().apply(pass).unwrap_err().message().to_owned()),
        [
            "parameter `x` of `polynomial` has the type f64, but the value given is a f32",
            "`polynomial` has no parameter `y`",
            "parameter `x` of `polynomial` is fixed twice"
        ]
    );
}

#[test]
fn invariant_views_loads_and_what_follows_from_them_leave_the_loop() {
    #[overdub]
    fn gain(k: &[f64], y: &mut [f64], n: usize) -> usize {
        let mut table = Vec::new();
        table.push(2.0);
        for i in 0..n {
            y[i] = (k[1].sqrt() + table[0]) * y[i] + y[0].floor();
        }
        table.len()
    }
    let program = reflect(gain).unwrap().apply(Fold.then(Hoist)).unwrap();
    assert_eq!(["view", "sqrt", "floor"].map(|op| count_in_loops(program.module(), op)), [0, 0, 1]);
    // A short `k` fails only if the loop runs, and a short `y` after the same writes.
    agrees!(gain(shared(&[1.0, 4.0][..k]), mutable(&[1.5, 2.0]), n) for (k, n) in [(2, 2_usize), (1, 0), (1, 1), (2, 3)]);
}

#[overdub]
fn two_steps(x: &[f32], y: &mut [f32], z: &mut [f32]) {
    for i in 0..x.len() {
        y[i] = x[i] * 2.0;
    }
    for i in 0..z.len() {
        z[i] = y[i] + 1.0;
    }
}

#[test]
fn fused_loops_fail_and_write_as_the_separate_ones() {
    let fused = reflect(two_steps).unwrap().apply(Fuse).unwrap();
    let entry = fused.module().entry();
    let arms = entry.insts(entry.body()).iter().flat_map(|&inst| entry.op(inst).regions());
    let loops = |arm| entry.walk(arm).filter(|&inst| entry.op(inst).name() == "for").count();
    assert_eq!(arms.map(loops).collect::<Vec<_>>(), [1, 2], "{fused}");
    let data = [1.0_f32, 2.0, 3.0];
    agrees!(two_steps(shared(&data[..x]), mutable(&data[..y]), mutable(&data[..z])) for (x, y, z) in [(3, 3, 3), (3, 2, 3), (2, 2, 3), (3, 3, 1)]);
}

#[test]
fn loops_that_could_be_told_from_their_fusion_stay_apart() {
    #[overdub]
    fn looks_ahead(y: &mut [u8], z: &mut [u8]) {
        for i in 0..y.len() {
            y[i] ^= 1;
        }
        for i in 0..y.len() {
            z[i] = y[y.len() - 1];
        }
    }
    #[overdub]
    fn may_fail(y: &mut [u8], z: &mut [u8]) {
        for i in 0..y.len() {
            y[i] = 100 / y[i];
        }
        for i in 0..y.len() {
            z[i] = 1;
        }
    }
    #[overdub]
    fn prints(y: &mut [u8], z: &mut [u8]) {
        for i in 0..y.len() {
            print!("{}", y[i]);
        }
        for i in 0..y.len() {
            print!("{}", z[i]);
        }
    }
    for program in [reflect(looks_ahead), reflect(may_fail), reflect(prints)] {
        assert_eq!(count(&program.unwrap().apply(Fuse).unwrap(), "for"), 2);
    }
}

#[test]
fn collected_temporaries_are_gone_by_default() {
    #[overdub]
    fn mapped(x: &[f64]) -> f64 {
        let squares: Vec<f64> = x.iter().map(|x| x * x).collect();
        let shifted: Vec<f64> = squares.iter().map(|x| x + 1.0).collect();
        shifted.iter().sum::<f64>() / shifted.len() as f64
    }
    #[overdub]
    fn filtered(x: &[f64]) -> f64 {
        let positive: Vec<f64> = x.iter().copied().filter(|x| *x > 0.0).collect();
        positive.iter().sum::<f64>() / positive.len() as f64
    }
    for program in [optimised(reflect(mapped)), optimised(reflect(filtered))] {
        assert_eq!(["alloc", "for"].map(|op| count(&program, op)), [0, 1], "{program}");
    }
    agrees!(mapped(shared(&[1.5, -2.0, 4.0])));
    agrees!(filtered(shared(&[1.5, -2.0, 4.0])));
}

#[test]
fn costly_vector_work_joins_a_serial_sum_only_when_asked() {
    #[overdub]
    fn partition(x: &[f64]) -> f64 {
        let weights: Vec<f64> = x.iter().map(|x| x.exp()).collect();
        weights.iter().sum()
    }
    assert_eq!(count(&optimised(reflect(partition)), "alloc"), 1);
    assert_eq!(count(&reflect(partition).unwrap().apply(Fuse).unwrap(), "alloc"), 0);
}

#[test]
fn small_arrays_and_vectors_become_values() {
    #[overdub]
    fn cross_norm(x: &[f64], flip: bool) -> f64 {
        let mut a = [0.0; 3];
        #[expect(clippy::useless_vec, reason = "the buffer is what is tested")]
        let mut b = vec![1.0; 3];
        for k in 0..3 {
            a[k] = x[k];
            if flip {
                b[2 - k] = a[k];
            }
        }
        let mut total = 0.0;
        for k in 0..3 {
            let term = a[(k + 1) % 3] * b[(k + 2) % 3] - a[(k + 2) % 3] * b[(k + 1) % 3];
            total += term * term;
        }
        total
    }
    let program = optimised(reflect(cross_norm));
    assert_eq!(["alloc", "for", "store", "eq", "load"].map(|op| count(&program, op)), [0, 0, 0, 0, 3], "{program}");
    agrees!(cross_norm(shared(&[1.0, 2.0, 4.0][..n]), flip) for (n, flip) in [(3, true), (3, false), (2, true)]);
}

#[test]
fn carried_values_swap_and_rotate_at_once() {
    #[overdub]
    fn swapped(n: u32) -> i32 {
        let (mut a, mut b) = (10, 20);
        for _ in 0..n {
            (a, b) = (b, a);
        }
        a
    }
    #[overdub]
    fn rotated(n: u32) -> i32 {
        let (mut a, mut b, mut c) = (1, 2, 3);
        for _ in 0..n {
            (a, b, c) = (b, c, a);
        }
        100 * a + 10 * b + c
    }
    let results: Vec<_> =
        agrees!(swapped(n) for n in 0..4_u32).into_iter().map(|outcome| outcome.results.unwrap()).collect();
    assert_eq!(results, [10, 20, 10, 20].map(|a| vec![a.into()]));
    assert_eq!(agrees!(rotated(1_u32)).results.unwrap(), [231.into()]);
    let once = reflect(rotated).unwrap().apply(Inline.then(Specialise::new().value(0, 1_u32))).unwrap();
    assert_eq!(once.cast::<fn() -> i32>().jit().unwrap().call().unwrap(), 231);
}
