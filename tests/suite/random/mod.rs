//! The generator, natively and on every back end.

use overdub::ir::{Builder, Module, Scalar};
use overdub::prelude::*;
use overdub::random::{self, Draw};
use overdub::{Math, Options, Program};

use crate::support::backends::widths;
use crate::support::typed::same;

#[test]
fn threefry_has_its_published_vectors() {
    // The known answers of the Random123 library, for threefry2x32 with 20 rounds.
    let known = [
        (0, 0, 0x6b20_0159_99ba_4efe),
        (u64::MAX, u64::MAX, 0x1cb9_96fc_bb00_2be7),
        (0x1319_8a2e_0370_7344, 0x243f_6a88_85a3_08d3, 0xc492_3a9c_483d_f7a0),
    ];
    let compiled = jit(random::bits).unwrap();
    for (key, counter, expected) in known {
        assert_eq!([random::bits(key, counter), compiled.call(key, counter).unwrap()], [expected; 2]);
        assert_eq!(Random::at(key, counter).bits(), expected);
    }
}

/// The share of the normal distribution above `x`, by Simpson's rule.
fn upper_tail(x: f64) -> f64 {
    let (steps, density) = (20_000, |t: f64| (-0.5 * t * t).exp() / std::f64::consts::TAU.sqrt());
    let weight = |step| if step == 0 { 1.0 } else { f64::from(2 + 2 * (step % 2)) };
    (0..steps).map(|step| weight(step) * density(x + f64::from(step) * 5e-4)).sum::<f64>() * 5e-4 / 3.0
}

#[test]
fn a_normal_draw_is_the_quantile_of_the_uniform_one() {
    // Threefry is a permutation, so the rarest bits can be run backwards to their counters.
    let rare = [0, 1 << 20, 1 << 27, 1 << 29, 1 << 45, u64::MAX].map(counter_of);
    for counter in (0..40).chain(rare) {
        let (p, x) = (random::uniform(0, counter) + f64::EPSILON / 2.0, random::normal(0, counter));
        assert!((upper_tail(x.abs()) / p.min(1.0 - p) - 1.0).abs() < 1e-11 && (x > 0.0) == (p > 0.5), "{p}: {x}");
        assert_eq!(random::normal_f32(0, counter), x as f32);
    }
    assert_eq!([rare[0], rare[5]].map(|counter| random::uniform(0, counter)), [0.0, 1.0 - f64::EPSILON]);
    assert_eq!([rare[0], rare[5]].map(|counter| random::uniform_f32(0, counter)), [0.0, 1.0 - f32::EPSILON]);
}

/// The counter that gives `bits` under the key zero.
fn counter_of(bits: u64) -> u64 {
    let (schedule, turns) = ([0, 0, 0x1bd1_1bda_u32], [13, 15, 26, 6, 17, 29, 16, 24]);
    let (mut a, mut b) = ((bits >> 32) as u32, bits as u32);
    for round in (0..20).rev() {
        if round % 4 == 3 {
            let step = round / 4 + 1;
            (a, b) = (a.wrapping_sub(schedule[step % 3]), b.wrapping_sub(schedule[(step + 1) % 3] + step as u32));
        }
        b = (b ^ a).rotate_right(turns[round % 8]);
        a = a.wrapping_sub(b);
    }
    u64::from(a) << 32 | u64::from(b)
}

#[test]
fn split_and_folded_generators_are_uncorrelated() {
    let (mut parent, count) = (Random::new(1), 20_000);
    let (family, mut child) = (parent.clone(), parent.split());
    let draws: Vec<[f64; 4]> = (0..count)
        .map(|i| [parent.normal(), child.normal(), family.fold_in(i).normal(), family.fold_in(i + 1).normal()])
        .collect();
    for (a, b) in (0..4).flat_map(|a| (0..4).map(move |b| (a, b))) {
        let moment = draws.iter().map(|draw| draw[a] * draw[b]).sum::<f64>() / count as f64;
        assert!((moment - f64::from(a == b)).abs() < 0.04, "{a}, {b}: {moment}");
    }
    assert_ne!(parent.fold_in(0), family.fold_in(0));
}

#[overdub]
fn mixed(random: &mut Random, y: &mut [f64]) -> f64 {
    let mut side = random.split();
    for y in y.iter_mut() {
        *y = if random.uniform_f32() < 0.5 { random.normal() } else { side.normal_f32() as f64 };
    }
    let mut total = 0.0;
    for y in y.iter() {
        while !random.bits().is_multiple_of(3) {
            total += y * random.uniform();
        }
    }
    total
}

#[test]
fn draws_in_branches_and_loops_keep_their_order_under_every_pass() {
    same!(mixed(&mut random, &mut y) with random = Random::new(key), y = [0.0; 20]; for key in [0, u64::MAX]);
}

#[overdub]
fn noisy(random: &mut Random, scale: f64) -> f64 {
    println!("{}", random.uniform());
    let unused = random.normal();
    let kept = scale * random.normal();
    println!("{unused}");
    kept * kept
}

#[test]
fn slicing_splitting_and_differentiating_draw_once() {
    let (program, start) = (reflect(noisy).unwrap(), Random::new(5));
    let (z, end) = (random::normal(5, 2), Random::at(5, 3));
    for mode in [SplitMode::Capture, SplitMode::Recompute] {
        let (mut random, mut text) = (start.clone(), Vec::new());
        let (value, io) = program.split_io(mode).unwrap().jit().unwrap().call(&mut random, 1.0).unwrap();
        io.write_to(&mut text).unwrap();
        assert_eq!(text, format!("{}\n{}\n", random::uniform(5, 0), random::normal(5, 1)).as_bytes());
        assert_eq!((value, &random), (z * z, &end));
    }
    let mut random = start.clone();
    assert_eq!(program.grad(Wrt::<1>).unwrap().slice_io().unwrap().call(&mut random, 1.0).unwrap().0, 2.0 * z * z);
    assert_eq!(random, end);
    let mut random = start.clone();
    assert_eq!(
        program.hessian(Wrt::<1>).unwrap().slice_io().unwrap().call(&mut random, 1.0).unwrap().0[0],
        2.0 * z * z
    );
    assert_eq!(random, end);
}

#[overdub]
fn fill(random: &Random, y: &mut [f64]) {
    for (i, y) in y.iter_mut().enumerate() {
        let mut own = random.fold_in(i as u64);
        *y = own.normal() + own.uniform_f32() as f64;
    }
}

#[test]
fn a_generator_for_each_pass_gives_vector_code_with_the_native_bits() {
    let (random, mut expected) = (Random::at(9, 4), [0.0; 300]);
    fill(&random, &mut expected);
    for (&width, math) in widths().iter().zip([Math::Accurate, Math::Std].into_iter().cycle()) {
        let (compiled, mut y) = (
            reflect(fill).unwrap().jit_with(Options::new().vectors(width).math(math).strict(true)).unwrap(),
            [0.0; 300],
        );
        compiled.call(&random, &mut y).unwrap();
        assert_eq!(y, expected, "at {width}");
        assert_eq!(compiled.loops()[0].vector_passes() > 0, width != overdub::Vectors::Off);
    }
}

#[test]
fn broadcasts_and_built_ir_have_the_native_bits() {
    let expected: Vec<f64> = (0..5000).map(|counter| random::normal(3, counter)).collect();
    for threads in [1, 3] {
        let draws = broadcast(random::normal, (3, overdub::array::arange::<u64>(5000)));
        assert_eq!(draws.eval_with(Schedule::new().threads(threads)).unwrap().into_vec(), expected);
    }

    let ir = Builder::new("draws", [Scalar::U64.into(), Scalar::U64.into()]);
    let all = [Draw::Bits, Draw::Uniform, Draw::UniformF32, Draw::Normal, Draw::NormalF32];
    let results = all.map(|draw| random::emit(draw, ir.param(0), ir.param(1)).unwrap().id());
    let function = ir.finish(results);
    let is_exact = |op: &Op| matches!(op, Op::Const(_) | Op::Cast(..)) || op.scalar().is_some_and(|op| !op.is_math());
    assert!(function.walk(function.body()).all(|inst| is_exact(function.op(inst))));
    let program = Program::new(Module::new(function)).unwrap().cast::<fn(u64, u64) -> (u64, f64, f32, f64, f32)>();
    let native =
        (random::bits(3, 8), random::uniform(3, 8), random::uniform_f32(3, 8), expected[8], expected[8] as f32);
    assert_eq!(program.interpret().unwrap().call(3, 8).unwrap(), native);
}
