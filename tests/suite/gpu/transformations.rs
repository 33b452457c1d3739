//! Gradients and random draws as kernels.

use overdub::array::arange;
use overdub::prelude::*;
use overdub::random;

use crate::support::gpu::device;
use crate::support::ptxas::assemble_all;

#[overdub]
fn settle(mut x: f64) -> f64 {
    while x.abs() > 0.1 {
        x = 0.7 * x.sin();
    }
    x
}

#[test]
fn each_thread_has_a_tape_for_its_loop() {
    let (slope, x) = (reflect(settle).unwrap().grad(Wrt::<0>).unwrap(), arange::<f64>(600) / 200.0);
    let slopes = slope.broadcast(&x);
    assemble_all(&[slopes.ptx().unwrap()]);
    let actual = slopes.on(device()).eval().unwrap();
    assert_eq!(actual, slopes.eval().unwrap());
    assert!((actual[25] - 0.7 * 0.125_f64.cos()).abs() < 1e-15);
}

#[test]
fn the_gradient_by_a_slice_has_the_cpus_bits() {
    #[overdub]
    fn roughness(x: &[f64]) -> f64 {
        (1..x.len()).map(|i| settle(x[i] - x[i - 1]).powi(2)).sum()
    }
    let (both, x) = (reflect(roughness).unwrap().value_and_grad(Wrt::<0>).unwrap(), [1.0, 4.0, 9.0, 7.0, 7.05]);
    let (value, slopes) = both.cuda(device()).unwrap().call(&x).unwrap();
    assert!((slopes[4] - 0.1).abs() < 1e-12);
    assert_eq!((value, slopes), both.interpret().unwrap().call(&x).unwrap());
}

#[test]
fn draws_are_the_native_ones() {
    #[overdub]
    fn walks(random: &Random, ends: &mut [f64]) {
        for (i, end) in ends.iter_mut().enumerate() {
            let mut own = random.fold_in(i as u64);
            while own.uniform() < 0.8 {
                *end += own.normal();
            }
        }
    }
    let (fast, mut ends, mut expected) = (reflect(walks).unwrap().cuda(device()).unwrap(), [0.0; 300], [0.0; 300]);
    walks(&Random::new(5), &mut expected);
    fast.call(&Random::new(5), &mut ends).unwrap();
    assert_eq!((ends, fast.loops()[0].grid_passes()), (expected, 300));
    let draws = broadcast(random::normal_f32, (9, arange(100))).on(device()).eval().unwrap();
    assert_eq!(*draws, Vec::from_iter((0..100).map(|counter| random::normal_f32(9, counter))));
}
