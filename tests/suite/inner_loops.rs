//! Loops that run in the lanes of the loop around them.
#![allow(clippy::needless_range_loop, reason = "these forms are under test")]

use overdub::ir::{Access, Builder, Module, Scalar, Type, Value};
use overdub::{Func, Math, Options, Program, Signature, Vectors, overdub, reflect};

use crate::support::backends::{Backends, assorted_slice, mutable, shared};

fn backends<S: Signature>(function: impl Func<S>) -> Backends {
    Backends::new(&reflect(function).unwrap(), Math::Accurate)
}

#[overdub]
fn escape_while(cx: f32, cy: f32, limit: u32) -> u32 {
    let (mut zr, mut zi, mut n) = (0.0_f32, 0.0_f32, 0);
    while n < limit && zr * zr + zi * zi <= 4.0 {
        (zr, zi) = (zr * zr - zi * zi + cx, 2.0 * zr * zi + cy);
        n += 1;
    }
    n
}

#[overdub]
fn escape_return(cx: f32, cy: f32, limit: u32) -> u32 {
    let (mut zr, mut zi) = (0.0_f32, 0.0_f32);
    for n in 0..limit {
        if zr * zr + zi * zi > 4.0 {
            return n;
        }
        (zr, zi) = (zr * zr - zi * zi + cx, 2.0 * zr * zi + cy);
    }
    limit
}

#[test]
fn mandelbrot_runs_under_masks_in_narrow_lanes() {
    #[overdub]
    fn row(cx: &[f32], cy: f32, limit: u32, counts: &mut [u32]) {
        for i in 0..cx.len() {
            counts[i] = escape_while(cx[i], cy, limit) * 1000 + escape_return(cx[i], -cy, limit);
        }
    }
    let backends = backends(row);
    for (length, limit) in [(16, 20_u32), (17, 0), (23, 1), (45, 30), (64, 7), (77, 12)] {
        let cx: Vec<f32> = (0..length).map(|i| 3.0 * i as f32 / length as f32 - 2.2).collect();
        let inputs = [shared(&cx), 0.4_f32.into(), limit.into(), mutable(&vec![0_u32; length])];
        assert_eq!(backends.agree_and_count(&inputs).1 as usize, length);
    }
    let narrowest = reflect(row).unwrap().jit_with(Options::new().vectors(Vectors::Bits128)).unwrap();
    assert!(narrowest.loops()[0].to_string().ends_with("x 4 lanes"), "{}", narrowest.loops()[0]);
}

#[test]
fn loops_of_both_kinds_nest_and_sit_in_branches() {
    #[overdub]
    fn mixed(x: &mut [f64], counts: &[i8], weights: &[f64], from: i32) -> i64 {
        let mut total = 0_i64;
        for i in 0..x.len() {
            let (mut a, mut b, mut flag) = (x[i], 1.0, false);
            for _ in -2..counts[i] / 12 {
                for k in 0..weights.len() {
                    (a, b) = (b, a * weights[k] + x[i]);
                }
                flag = !flag;
            }
            if flag {
                for step in from..2 {
                    while a.abs() > 1.0 && a.is_finite() {
                        a = a * 0.25 + f64::from(step) * 0.1;
                        b += 1.0;
                    }
                    a *= 9.0;
                }
            }
            x[i] = a + b;
            total ^= b as i64;
        }
        total
    }
    let backends = backends(mixed);
    for (length, weights, from) in [(16, 3, -1), (37, 0, 0), (50, 2, 2), (70, 1, -3)] {
        let slices = [(Scalar::F64, length, true), (Scalar::I8, length, false), (Scalar::F64, weights, false)];
        let mut inputs = slices.map(|(ty, length, is_mutable)| assorted_slice(ty, length, is_mutable)).to_vec();
        inputs.push(from.into());
        let (outcome, passes) = backends.agree_and_count(&inputs);
        assert!(outcome.results.is_ok());
        assert_eq!(passes as usize, length);
    }
}

#[test]
fn exits_within_a_loop_keep_failures_and_output_in_order() {
    #[overdub]
    fn collatz(starts: &[u32], steps: &mut [u32]) {
        for i in 0..starts.len() {
            let (mut n, mut count) = (starts[i], 0);
            while n != 1 {
                assert!(n != 0, "zero never ends");
                if n == 9232 {
                    println!("{i} peaks after {count}");
                }
                n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
                count += 1;
            }
            steps[i] = count;
        }
    }
    let backends = backends(collatz);
    for (place, special) in [0, 7, 16, 58].into_iter().flat_map(|at| [(at, 9232), (at, 0), (at, 1)]) {
        let starts: Vec<u32> = (0..59).map(|i| if i == place { special } else { i % 6 + 1 }).collect();
        let (outcome, passes) = backends.agree_and_count(&[shared(&starts), mutable(&starts)]);
        assert_eq!((outcome.results.is_err(), outcome.printed.is_empty()), (special == 0, special != 9232));
        assert!(passes >= if special == 0 { place.into() } else { 40 });
    }
}

/// Each of these would hang if a lane ran a loop that scalar code never reaches.
#[test]
fn no_lane_keeps_a_loop_going_that_scalar_code_would_not_run() {
    #[overdub]
    fn shrink(x: &mut [f32], passes: u64) {
        for i in 0..x.len() {
            let mut value = x[i];
            assert!(value != 7.0);
            if value.is_finite() || value < 0.0 {
                while value.abs() > 1.0 {
                    value *= 0.5;
                }
                // The loop is endless for this value, which the edge routine reads again outside its window.
                value = if value == 0.75 { f32::NEG_INFINITY } else { value };
            } else if value.is_nan() {
                for _ in 0..passes {
                    value = value * 0.5 + 1.0;
                }
            }
            assert!(value != 0.625);
            x[i] = value;
        }
    }
    let mut backends = backends(shrink);
    // A grid does run the passes after a failure, as docs/gpu.md says.
    backends.gpu = None;
    let run = |specials: &[(usize, f32)], passes: u64| {
        let mut x = [3.0_f32; 37];
        specials.iter().for_each(|&(place, special)| x[place] = special);
        let (outcome, passes) = backends.agree_and_count(&[mutable(&x), passes.into()]);
        (outcome.results.is_ok(), passes)
    };
    assert_eq!(run(&[(5, f32::INFINITY), (6, f32::NAN)], 3), (true, 37));
    assert_eq!(run(&[(17, 7.0), (18, f32::NEG_INFINITY)], 3), (false, 17));
    assert_eq!(run(&[(17, 5.0), (18, f32::NEG_INFINITY)], 3), (false, 17));
    assert_eq!(run(&[(17, 5.0), (18, f32::NAN)], u64::MAX), (false, 0));
}

#[test]
fn a_loop_that_outlasts_the_fuel_ends_in_scalar_code() {
    #[overdub]
    fn wind(x: &[f32], y: &mut [f32]) {
        for i in 0..x.len() {
            let (mut left, mut turns) = (x[i], 0.0);
            while left > 0.0 {
                left -= 1.0;
                turns += 1.0;
            }
            y[i] = turns;
        }
    }
    let x: Vec<f32> = (0..70).map(|i| if i == 20 { 5e6 } else { i as f32 }).collect();
    for (width, compiled) in backends(wind).compiled {
        let mut y = [0.0_f32; 70];
        compiled
            .call_untyped(
                &mut [(&x[..]).into(), (&mut y[..]).into()],
                &mut overdub::ir::Output::Writer(&mut Vec::new()),
            )
            .unwrap();
        assert_eq!((&y[..], compiled.loops()[0].vector_passes()), (&x[..], if width == Vectors::Off { 0 } else { 69 }));
    }
}

/// More variables, masks, invariants and addresses than there are registers of any kind, passed round in a cycle.
#[test]
fn variables_spill() {
    for (count, is_masked) in [(3, false), (5, true), (12, false), (20, true), (40, false)] {
        let params =
            [Type::view(Scalar::F32, Access::Shared), Type::view(Scalar::F32, Access::Mutable), Scalar::U32.into()];
        let ir = Builder::new("crowded", params);
        ir.for_range(ir.emit_literal(0_u64), ir.param(1).length(), &[], |i, _| {
            let x = ir.param(1).load(i);
            let numbers: Vec<_> = (0..count).map(|k| x * (k as f64 + 0.5)).collect();
            let flags = numbers.iter().map(|number| number.lt(3.0));
            let initial: Vec<Value> = numbers.iter().copied().chain(flags).map(Into::into).collect();
            let end = if is_masked { x.lt(0.0).select(ir.param(2), 2) } else { ir.param(2) };
            let results = ir.for_range(end.like(0), end, &initial, |pass, carried| {
                let (number, flag) =
                    (|k: usize| ir.value(carried[k % count]), |k: usize| ir.value(carried[count + k % count]));
                let at = |k: usize| if is_masked { i } else { i + pass.cast(Scalar::U64) + k as i128 };
                let next = |k| match k % 3 {
                    0 => number(k + 1),
                    _ => flag(k).select(number(k + 1) * 0.5 + numbers[k], ir.param(0).load(at(k))),
                };
                let next_flag = |k| if k % 2 == 0 { flag(k + 1) } else { flag(k + 1) ^ number(k).lt(1.0) };
                (0..count).map(next).chain((0..count).map(next_flag)).map(Into::into).collect::<Vec<Value>>()
            });
            let mix = |sum, k: usize| ir.value(results[count + k]).select(sum + results[k], sum - numbers[k]);
            ir.param(1).store(i, (0..count).fold(x, mix));
            []
        });
        let backends = Backends::new(&Program::new(Module::new(ir.finish([]))).unwrap(), Math::Accurate);
        for passes in [0_u32, 1, 4] {
            let inputs = [assorted_slice(Scalar::F32, 81, false), assorted_slice(Scalar::F32, 37, true), passes.into()];
            assert_eq!(backends.agree_and_count(&inputs).1, 37);
        }
    }
}

#[test]
fn an_inner_loop_that_does_well_alone_keeps_its_own_kernel() {
    #[overdub]
    fn row_sums(x: &[u32], sums: &mut [u32], width: usize) {
        for row in 0..sums.len() {
            let mut sum = 0_u32;
            for column in 0..width {
                sum = sum.wrapping_add(x[row * width + column]);
            }
            sums[row] = sum;
        }
    }
    let inputs = [assorted_slice(Scalar::U32, 2000, false), mutable(&[0_u32; 20]), 100_usize.into()];
    assert_eq!(backends(row_sums).agree_and_count(&inputs).1, 2000);
}
