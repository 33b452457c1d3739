//! Which loops become vector code, that it really runs, and that it changes nothing.
#![allow(clippy::needless_range_loop, clippy::manual_memcpy, reason = "these forms are under test")]

use overdub::ir::{Access, Builder, Module, Scalar, Type};
use overdub::{Func, Math, Options, Program, Signature, Vectors, overdub, reflect};

use crate::support::backends::{Backends, Input, assorted_slice, mutable, shared, widths};
use crate::support::native::agrees;
use crate::support::snapshot;

fn ramp(length: usize) -> Vec<f64> {
    (0..length).map(|i| (i * 37 % 101) as f64 / 10.0 - 5.0).collect()
}

/// The share of `passes` that ran as vector code, at the width where it is least.
fn vector_share<S: Signature>(function: impl Func<S>, inputs: &[Input], passes: usize) -> f64 {
    let backends = Backends::new(&reflect(function).unwrap(), Math::Accurate);
    assert!(backends.agree(inputs).results.is_ok());
    // Each back end runs twice, once against each guard page.
    backends.vector_passes() as f64 / (2 * passes) as f64
}

#[overdub]
fn damp(x: &[f64], y: &mut [f64]) {
    for i in 0..x.len() {
        y[i] += (-x[i]).exp() * x[i].sin();
    }
}

#[test]
fn every_length_and_alignment_gives_the_same_bits() {
    #[overdub]
    fn axpy(a: f32, x: &[f32], y: &mut [f32]) {
        for i in 0..x.len() {
            y[i] += a * x[i];
        }
    }
    let (heavy, light) = (
        Backends::new(&reflect(damp).unwrap(), Math::Accurate),
        Backends::new(&reflect(axpy).unwrap(), Math::Accurate),
    );
    for length in (0..140).chain(512..545) {
        let x = ramp(length);
        let single: Vec<f32> = x.iter().map(|&x| x as f32).collect();
        heavy.agree(&[shared(&x), mutable(&x)]);
        light.agree(&[0.3_f32.into(), shared(&single), mutable(&single)]);
    }
    assert_eq!(vector_share(damp, &[shared(&ramp(1001)), mutable(&ramp(1001))], 1001), 1.0);
}

#[test]
fn the_terms_of_an_ordered_sum_of_math_functions_are_vector_code() {
    #[overdub]
    fn likelihood(x: &[f64], first: i32, end: i32, seen: &mut [f64]) -> f64 {
        let (mut logs, mut powers) = (0.5, -0.0);
        for i in first..end {
            let place = (i - first) as usize;
            logs += (x[place].abs() + 0.25).ln() * f64::from(i);
            powers += x[place].exp();
            seen[place] = x[place];
        }
        logs / powers
    }
    let backends = Backends::new(&reflect(likelihood).unwrap(), Math::Accurate);
    for first in [0, -300, i32::MIN, i32::MAX - 800] {
        // The last runs past the slice.
        for count in [0, 1, 255, 256, 257, 700, 800] {
            let inputs = [shared(&ramp(700)), first.into(), (first + count).into(), mutable(&[0.0; 700])];
            assert_eq!(backends.agree(&inputs).results.is_ok(), count <= 700);
        }
    }

    #[overdub]
    fn total(x: &[f64]) -> f64 {
        x.iter().map(|x| x.exp()).sum()
    }
    assert!(vector_share(total, &[shared(&ramp(1000))], 1000) > 0.99);
    let compiled = overdub::jit(total).unwrap();
    assert!(matches!(compiled.loops(), [only] if only.obstacle().is_none()), "{:?}", compiled.loops());
}

#[test]
fn branches_early_returns_and_conditional_stores_become_masks() {
    #[overdub]
    fn shape(x: f64) -> f64 {
        if x < -2.0 {
            return 0.0;
        }
        if x > 0.0 && x * x < 9.0 { x.sqrt() } else { x * 3.0 }
    }
    #[overdub]
    fn masked(x: &[f64], y: &mut [f64], flags: &mut [bool], limit: f64) {
        for i in 0..x.len() {
            if x[i] > limit {
                continue;
            }
            y[i] = shape(x[i]);
            if y[i] > 1.0 {
                flags[i] = !flags[i];
                y[i] -= 1.0;
            }
        }
    }
    let inputs = [shared(&ramp(300)), mutable(&[7.0; 300]), mutable(&[false; 300]), 4.0.into()];
    agrees!(masked(inputs[0].clone(), inputs[1].clone(), inputs[2].clone(), 4.0));
    assert_eq!(vector_share(masked, &inputs, 300), 1.0);
}

#[test]
fn a_store_that_both_arms_make_is_kept() {
    #[overdub]
    #[allow(clippy::branches_sharing_code)]
    fn clear(x: &mut [f64], y: &mut [f64]) {
        for i in 0..x.len() {
            if x[i] < 0.0 {
                y[i] = 0.0;
                x[i] = 0.0;
            } else {
                y[i] = 0.0;
            }
        }
    }
    assert_eq!(agrees!(clear(mutable(&ramp(100)), mutable(&[1.0; 100]))).written[1], [0.0.into(); 100]);
}

#[test]
fn a_select_is_a_minimum_only_if_its_comparison_has_its_type() {
    #[overdub]
    fn punned(x: &[u32], y: &mut [f32]) {
        for i in 0..y.len() {
            let is_less = f64::from_bits(x[i] as u64) < f64::from_bits(x[i + 1] as u64);
            y[i] = if is_less { f32::from_bits(x[i]) } else { f32::from_bits(x[i + 1]) };
        }
    }
    let bits: Vec<u32> = ramp(101).iter().map(|&x| (x as f32).to_bits()).collect();
    agrees!(punned(shared(&bits), mutable(&[0.0_f32; 100])));
}

#[test]
fn stencils_rows_fixed_elements_and_gathers() {
    #[overdub]
    fn mixed(x: &[f64], order: &[u32], y: &mut [f64], width: usize) {
        for row in 0..2 {
            for i in 0..=width - 1 {
                let left = if i > 0 { x[i - 1] } else { 0.0 };
                y[row * width + i] = left + x[i + 1] * x[row] + x[order[i] as usize] + x[width - i] + i as f64;
            }
        }
    }
    let order: Vec<u32> = (0..200).map(|i| i * 7 % 201).collect();
    agrees!(mixed(shared(&ramp(length)), shared(&order), mutable(&[0.0; 400]), 200_usize)
        for length in [201, 200, 150, 0]);
    assert!(
        vector_share(mixed, &[shared(&ramp(201)), shared(&order), mutable(&[0.0; 400]), 200_usize.into()], 400) > 0.99
    );
}

#[test]
fn a_signed_counter_and_element_loops() {
    #[overdub]
    fn centred(y: &mut [f32], from: i32) {
        for i in from..y.len() as i32 {
            if i >= 0 {
                y[i as usize] = i as f32;
            }
        }
        for item in y.iter_mut() {
            *item *= 0.5;
        }
    }
    agrees!(centred(mutable(&[1.0_f32; 200]), from) for from in [-100, -1, 0, 30, 500]);
    assert_eq!(vector_share(centred, &[mutable(&[1.0_f32; 200]), (-100).into()], 400), 1.0);
}

#[test]
fn overlap_is_found_at_run_time() {
    #[overdub]
    fn shift(y: &mut [f64], by: usize, count: usize) {
        for i in 0..count {
            y[i + by] = y[i] + 1.0;
        }
    }
    agrees!(shift(mutable(&ramp(400)), by, 200_usize) for by in [0_usize, 1, 7, 33, 199, 200]);
    assert_eq!(vector_share(shift, &[mutable(&ramp(400)), 200_usize.into(), 200_usize.into()], 200), 1.0);
    assert_eq!(vector_share(shift, &[mutable(&ramp(400)), 1_usize.into(), 200_usize.into()], 200), 0.0);
}

#[test]
fn overlap_is_exact_for_every_kind_of_access() {
    #[overdub]
    fn copy(y: &mut [f64], from: usize, kind: u8) {
        match kind {
            0 => (0..40).for_each(|i| y[50 + i] = y[from + i] + 1.0),
            1 => (0..40).for_each(|i| y[50 + i] = y[from + 39 - i] + 1.0),
            2 => (0..40).for_each(|i| y[89 - i] = y[from + 39 - i] + 1.0),
            _ => (0..40).for_each(|i| y[50 + i] = y[from] + 1.0),
        }
    }
    let backends = Backends::new(&reflect(copy).unwrap(), Math::Accurate);
    for (kind, reach) in [(0_u8, 40), (1, 40), (2, 40), (3, 1)] {
        for (from, is_apart) in [(50_usize - reach, true), (51 - reach, false), (89, false), (90, true)] {
            let (_, passes) = backends.agree_and_count(&[mutable(&ramp(130)), from.into(), kind.into()]);
            assert_eq!(passes == 40, is_apart, "kind {kind} from {from}");
        }
    }
}

#[test]
fn a_short_run_of_a_cheap_body_is_vector_code() {
    #[overdub]
    fn double(x: &[f32], y: &mut [f32]) {
        for i in 0..x.len() {
            y[i] = x[i] * 2.0 + i as u16 as f32;
        }
    }
    let backends = Backends::new(&reflect(double).unwrap(), Math::Accurate);
    for length in 16..140 {
        let inputs = [false, true].map(|is_mutable| assorted_slice(Scalar::F32, length, is_mutable));
        assert_eq!(backends.agree_and_count(&inputs).1, length as u64);
    }
}

/// Such stores go past the caches, and must be aligned.
#[test]
fn parts_of_a_large_output_are_written_exactly() {
    #[overdub]
    fn halve(x: &[f32], y: &mut [f32], at: usize) {
        for i in 0..x.len() {
            assert!(x[i] >= 0.0);
            y[at + i] = x[i] * 0.5;
        }
    }
    for &width in widths() {
        let compiled = reflect(halve).unwrap().jit_with(Options::new().vectors(width)).unwrap();
        let mut y = vec![-1.0_f32; 4 << 20];
        for (at, bad) in (0..20).flat_map(|at| [0, 9, 30, 1500, 2990, 3000 + at].map(|bad| (at, bad))) {
            let x: Vec<f32> = (0..3000 + at).map(|i| if i == bad { -2.0 } else { i as f32 }).collect();
            y[..4000].fill(-1.0);
            assert_eq!(compiled.call(&x, &mut y, at).is_ok(), bad == x.len());
            let expected = |place: usize| if (at..at + bad).contains(&place) { x[place - at] * 0.5 } else { -1.0 };
            assert!((0..4000).all(|place| y[place] == expected(place)), "{width}: from {at}, failing at {bad}");
        }
    }
}

#[test]
fn passes_are_counted_exactly_on_many_threads() {
    #[overdub]
    fn clear(y: &mut [f64]) {
        y.iter_mut().for_each(|item| *item = 0.0);
    }
    let compiled = reflect(clear).unwrap().jit_with(Options::new().vectors(Vectors::widest())).unwrap();
    // More threads are alive at once than can have a counter of their own.
    let all_started = std::sync::Barrier::new(80);
    let work = || {
        for _ in 0..2 {
            (0..50).for_each(|_| compiled.call(&mut [1.0; 64]).unwrap());
            all_started.wait();
        }
    };
    std::thread::scope(|scope| (0..80).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(compiled.loops()[0].vector_passes(), 80 * 100 * 64);
}

#[test]
fn rare_io_leaves_the_other_passes_in_vector_code_and_dense_io_still_works() {
    #[overdub]
    fn logged(x: &[f64], y: &mut [f64], limit: f64) {
        for i in 0..x.len() {
            y[i] = x[i].tanh();
            if x[i] > limit {
                println!("{i}: {}", y[i]);
            }
        }
    }
    let inputs = |limit: f64| [shared(&ramp(2020)), mutable(&[0.0; 2020]), limit.into()];
    assert!(vector_share(logged, &inputs(4.95), 2020) > 0.98);
    assert!(vector_share(logged, &inputs(-9.0), 2020) < 0.01);
}

#[test]
fn huge_arguments_take_the_slow_path_in_their_own_lane() {
    let mut x = ramp(500);
    (x[3], x[64], x[499]) = (1e300, f64::INFINITY, 1e22);
    assert!((0.98..1.0).contains(&vector_share(damp, &[shared(&x), mutable(&[0.0; 500])], 500)));
}

/// More live values, masks and streams than there are registers of any kind.
#[test]
fn registers_spill() {
    for (ty, streams, live) in [(Scalar::F64, 14, 100), (Scalar::F32, 2, 600)] {
        let ir = Builder::new("crowded", vec![Type::view(ty, Access::Mutable); streams]);
        ir.for_range(ir.emit_literal(0_u64), ir.param(0).length(), &[], |index, _| {
            let values: Vec<_> =
                (0..live).map(|k| ir.param(k % streams).load(index) * (k as f64 + 0.5) + 1.0).collect();
            let masks: Vec<_> = values.iter().map(|value| value.lt(3.0)).collect();
            // The first total needs every value, and the second needs them all again after it.
            let first = values.iter().zip(&masks).fold(values[0], |sum, (&value, mask)| mask.select(sum + value, sum));
            let second =
                values.iter().zip(&masks).fold(first, |sum, (&value, mask)| mask.select(sum, value.mul_add(0.25, sum)));
            (0..streams).for_each(|stream| ir.param(stream).store(index, second + values[stream]));
            []
        });
        let backends = Backends::new(&Program::new(Module::new(ir.finish([]))).unwrap(), Math::Accurate);
        let items = ramp(150).into_iter().map(|x| overdub::ir::Literal::from_float(ty, x)).collect();
        backends.agree(&vec![Input::Slice { element: ty, items, is_mutable: true }; streams]);
        assert_eq!(backends.vector_passes(), 300);
    }
}

#[test]
fn scalar_loops_say_why() {
    #[overdub]
    fn stubborn(x: &[f64], y: &mut [f64], n: &mut [i32]) -> f64 {
        let mut sum = 0.0;
        for i in 0..x.len() {
            sum += x[i];
        }
        for i in 1..y.len() {
            y[i] += y[i - 1];
        }
        for i in 0..x.len() {
            y[n[i] as usize] = x[i];
        }
        for i in 0..y.len() {
            y[i] %= 3.0;
        }
        for i in 0..x.len() {
            println!("{}", x[i]);
        }
        for i in 0..x.len() {
            y[i] = x[i].exp();
        }
        for i in 0..x.len() {
            while y[i] > 1.0 {
                y[i] -= 1.0;
            }
        }
        for i in 0..x.len() {
            if x[i] < 0.0 {
                println!("negative");
            }
            y[i] = x[i];
        }
        sum
    }
    let compiled =
        reflect(stubborn).unwrap().jit_with(Options::new().math(Math::Std).vectors(Vectors::Bits128)).unwrap();
    let show = |report: &overdub::LoopReport| {
        let (verdict, obstacle) = report
            .obstacle()
            .map_or_else(|| ("vector, but", &report.scalar_branches()[0]), |obstacle| ("scalar:", obstacle));
        let [head, cause] =
            [report.location(), obstacle.location()].map(|location| location.unwrap().line_text().unwrap().trim());
        format!("{head}\n  {verdict} {}\n  at {cause}\n", obstacle.reason())
    };
    snapshot("loop_reports", compiled.loops().iter().map(show).collect::<String>());
}

#[test]
fn loops_that_count_and_may_end_early() {
    #[overdub]
    fn copy_until(x: &[f64], y: &mut [f64], limit: f64) -> usize {
        let mut positive = 0;
        for i in 0..x.len() {
            if x[i] > limit {
                return positive + i;
            }
            y[i] = x[i];
            if x[i] > 0.0 {
                positive += 1;
            }
        }
        positive
    }
    #[overdub]
    fn total_from(x: &[i32], mut i: i32, end: i32) -> i32 {
        let mut total = 0;
        while i < end && total_is_wanted(x, i) {
            total ^= i;
            i += 1;
        }
        total + i
    }
    #[overdub]
    fn total_is_wanted(x: &[i32], i: i32) -> bool {
        i < 0 || x[i as usize] != 0
    }
    let spiked =
        |place: usize| (0..500).map(|i| if i == place { 9.0 } else { (i % 7) as f64 - 3.0 }).collect::<Vec<_>>();
    agrees!(copy_until(shared(&spiked(place)), mutable(&vec![0.0; room]), 5.0)
        for (place, room) in [(0, 500), (32, 500), (33, 500), (137, 500), (499, 500), (500, 500), (400, 300)]);
    assert!(vector_share(copy_until, &[shared(&spiked(400)), mutable(&[0.0; 500]), 5.0.into()], 400) > 0.9);
    let items: Vec<i32> = (0..400).map(|i| i - 300).collect();
    agrees!(total_from(shared(&items[..length]), from, end)
        for (length, from, end) in [(400, -200, 400), (400, 0, 250), (200, 5, 400), (400, 301, 400), (400, 9, -9)]);
    assert!(vector_share(total_from, &[shared(&items), 0.into(), 400.into()], 300) > 0.85);
}

#[test]
fn a_slice_of_tuples_is_named_as_the_obstacle() {
    #[overdub]
    fn products(pairs: &[(f64, f64)], y: &mut [f64]) {
        for (y, &(a, b)) in y.iter_mut().zip(pairs) {
            *y = a * b;
        }
    }
    let report = overdub::jit(products).unwrap().loops()[0].to_string();
    assert!(report.contains("keep each field in a slice of its own"), "{report}");
}
