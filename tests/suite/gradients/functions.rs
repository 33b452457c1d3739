//! Annotated functions with known derivatives.

use overdub::Program;
use overdub::ir::{Argument, Output};
use overdub::passes::Reverse;
use overdub::prelude::*;

use super::{OfSlice, assert_close, differences, gradient, samples};

#[overdub]
mod cases {
    pub fn all_pairs(a: &[f64]) -> f64 {
        let mut sum = 0.0;
        for i in 0..a.len() {
            for j in 0..a.len() {
                sum += a[i] * a[j];
            }
        }
        sum
    }

    pub fn roughness(x: &[f64]) -> f64 {
        x.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum()
    }

    pub fn guarded_roots(x: &[f64]) -> f64 {
        x.iter().map(|&x| if x > 1.0 { x.sqrt() } else { 1.0 }).sum()
    }

    pub fn eager_roots(x: &[f64]) -> f64 {
        let mut sum = 0.0;
        for &x in x {
            let root = x.sqrt() * x;
            sum += if x > 1.0 { root } else { 1.0 };
        }
        sum
    }

    pub fn powers(x: f64) -> (f64, f64) {
        (5.0 * x.powi(0) + 3.0 * x.powi(1) + 2.0 * x.powi(2), 5.0 * x.powf(0.0) + 3.0 * x.powf(1.0) + 2.0 * x.powf(2.0))
    }

    pub fn product(x: &[f64]) -> f64 {
        x.iter().product()
    }

    pub fn mean_square(x: &overdub::Array<f64>) -> f64 {
        x.iter().map(|x| x * x).sum::<f64>() / x.len() as f64
    }

    pub fn scaled_product(x: f64, y: f64, scale: f64) -> f64 {
        scale * x * y
    }

    pub fn outer(x: f64, scale: f64) -> f64 {
        x * super::inner_slope(x, 1.0, scale)
    }

    pub fn newton(x: &[f64]) -> f64 {
        let mut total = 0.0;
        'all: for &target in x {
            let (mut root, mut steps) = (1.0_f64, 0);
            while (root * root - target - 2.0).abs() > 1e-13 {
                if steps == 50 || target > 5.0 {
                    break 'all;
                }
                root = 0.5 * (root + (target + 2.0) / root);
                steps += 1;
            }
            if total > 6.0 {
                return total * root;
            }
            total += root;
        }
        total
    }

    pub fn shuffled(x: &[f64]) -> f64 {
        let (mut bins, mut kept) = (vec![x[0]; 3], Vec::new());
        for i in 0..x.len() {
            bins[i * i % 3] += x[i] * x[(i * 7) % x.len()];
            if x[i] > 0.0 {
                kept.push((i, bins[0].sin()));
            } else if let Some((_, last)) = kept.pop() {
                bins[1] *= last;
            }
        }
        kept.reverse();
        kept.iter().fold(bins[1] + bins[2], |sum, &(i, value)| sum * 0.5 + value * x[i])
    }

    pub fn diffusion(x: &[f64]) -> f64 {
        let (mut now, mut next) = (x.to_vec(), vec![0.0; x.len()]);
        for _ in 0..x.len() / 20 {
            for i in 1..x.len() - 1 {
                next[i] = now[i] + x[0] * (now[i - 1] - 2.0 * now[i] + now[i + 1]).tanh();
            }
            std::mem::swap(&mut now, &mut next);
        }
        now.iter().map(|u| u * u).sum()
    }

    pub fn tree(x: &[f64]) -> f64 {
        if x.len() == 1 {
            return x[0];
        }
        let (left, right) = x.split_at(x.len() / 2);
        let mut halves = right.to_vec();
        halves[0] *= left[0];
        (tree(left) * tree(&halves)).sin() + x[0]
    }

    pub fn extremes(x: &[f64]) -> f64 {
        let (mut least, mut running) = (x[0], 0.0_f64);
        for &x in x {
            if x < least {
                least = x;
            }
            running = (running * 0.5).max(x);
        }
        100.0 * x.iter().fold(f64::NEG_INFINITY, |most, &x| most.max(x)) + 10.0 * least + running
    }

    pub fn talk(x: f64, count: u32) -> f64 {
        let mut power = 1.0;
        for step in 0..count {
            power *= x;
            println!("{step}: {power}");
        }
        power
    }

    pub fn squares(x: &[f64], y: &mut [f64]) {
        for i in 0..x.len() {
            y[i] *= x[i] * x[i];
        }
    }
}

#[overdub(no_ir)]
fn inner_slope(x: f64, y: f64, scale: f64) -> f64 {
    reflect(cases::scaled_product).unwrap().grad(Wrt::<1>).unwrap().interpret().unwrap().call(x, y, scale).unwrap()
}

fn of(function: impl overdub::Func<OfSlice>) -> Program<OfSlice> {
    reflect(function).unwrap()
}

#[test]
fn the_known_gradients_are_exact() {
    assert_eq!(gradient(&of(cases::all_pairs), &[1.0, 2.0, 4.0]), [14.0; 3]);
    assert_eq!(gradient(&of(cases::roughness), &[1.0, 4.0, 9.0, 7.0]), [-6.0, -4.0, 14.0, -4.0]);
    assert_eq!(gradient(&of(cases::product), &[2.0, 0.0, 5.0]), [0.0, 10.0, 0.0]);
    assert_eq!(grad(cases::product).unwrap().call(&[]).unwrap(), [0.0; 0]);
    let slope = grad(cases::mean_square).unwrap().call(&Array::from_vec([], vec![3.0]).unwrap()).unwrap();
    assert_eq!((slope.shape(), &*slope), (&[][..], &[6.0][..]));
}

#[test]
fn a_value_that_is_not_taken_adds_no_nan() {
    assert_eq!(gradient(&of(cases::guarded_roots), &[0.0, 16.0]), [0.0, 0.125]);
    assert_eq!(gradient(&of(cases::eager_roots), &[0.0, -1.0, 16.0]), [0.0, 0.0, 6.0]);
    assert_eq!(hessian(cases::eager_roots).unwrap().call(&[0.0]).unwrap().into_vec(), [0.0]);
}

#[test]
fn powers_have_derivatives_of_every_order_at_zero() {
    let powers = reflect(cases::powers).unwrap();
    assert_eq!(jvp(cases::powers).unwrap().call(0.0, 1.0).unwrap(), ((5.0, 5.0), (3.0, 3.0)));
    let slopes = powers.vjp(Wrt::<0>).unwrap();
    let curvatures = slopes.jvp(Wrt::<0>).unwrap().interpret().unwrap();
    for seed in [(1.0, 0.0), (0.0, 1.0)] {
        assert_eq!(curvatures.call(0.0, seed, 1.0).unwrap(), (((5.0, 5.0), 3.0), ((3.0, 3.0), 4.0)));
    }
}

#[test]
fn a_derivative_inside_a_function_keeps_its_own_level() {
    let inner = reflect(cases::scaled_product).unwrap().grad(Wrt::<1>).unwrap();
    let outer = reflect(cases::outer).unwrap().link(inner_slope, &inner).unwrap();
    let (reverse, forward) =
        (outer.grad(Wrt::<0>).unwrap().jit().unwrap(), outer.jvp(Wrt::<0>).unwrap().jit().unwrap());
    for (x, scale, expected) in [(2.0, 1.0, 4.0), (1.0, 1.0, 2.0), (2.0, 5.0, 20.0)] {
        assert_eq!(reverse.call(x, scale).unwrap(), expected);
        assert_eq!(forward.call(x, scale, 1.0).unwrap(), (cases::outer(x, scale), expected));
    }
    let error = reflect(cases::product).unwrap().link(inner_slope, &inner).unwrap_err();
    assert!(error.message().contains("has no host call of"), "{error}");
}

#[test]
fn loops_with_exits_vecs_and_recursion_match_differences() {
    let all = [
        (of(cases::newton), cases::newton as fn(&[f64]) -> f64, 9),
        (of(cases::shuffled), cases::shuffled, 23),
        (of(cases::diffusion), cases::diffusion, 70),
        (of(cases::tree), cases::tree, 11),
    ];
    for (program, native, len) in all {
        let x = samples(len as u64, len);
        assert_close(&gradient(&program, &x), &differences(&x, native), 1e-7);
    }
    assert_close(&gradient(&of(cases::newton), &[2.0, 7.0, 1.0]), &[0.25, 0.0, 0.0], 1e-12);
}

#[test]
fn hessians_agree_with_reverse_over_reverse() {
    for (program, len) in [(of(cases::shuffled), 9), (of(cases::tree), 5), (of(cases::newton), 3)] {
        let (x, direction) = (samples(3, len), samples(4, len));
        let hessian = program.hessian(Wrt::<0>).unwrap().interpret().unwrap().call(&x).unwrap();
        assert_eq!(hessian.shape(), [len, len]);
        let row = |row: &[f64]| row.iter().zip(&direction).map(|(a, b)| a * b).sum();
        let twice = program.grad(Wrt::<0>).unwrap().vjp(Wrt::<0>).unwrap().jit().unwrap();
        assert_close(
            &twice.call(&x, direction.clone()).unwrap().1,
            &hessian.chunks(len).map(row).collect::<Vec<_>>(),
            1e-11,
        );
    }
    let exact = hessian(cases::product).unwrap().call(&[2.0, 0.0, 5.0]).unwrap();
    assert_eq!(*exact, [0.0, 5.0, 0.0, 5.0, 0.0, 2.0, 0.0, 2.0, 0.0]);
}

#[test]
fn an_extreme_follows_the_first_of_equal_terms() {
    assert_eq!(gradient(&of(cases::extremes), &[1.0, 9.0, -3.0, 9.0, -3.0]), [0.0, 100.0, 10.0, 0.5, 0.0]);
    assert_eq!(gradient(&of(cases::extremes), &[2.0, f64::NAN, 2.0]), [110.0, 0.0, 1.0]);
}

#[test]
fn io_happens_once_at_any_order() {
    let talk = reflect(cases::talk).unwrap();
    let third = talk.grad(Wrt::<0>).unwrap().grad(Wrt::<0>).unwrap().grad(Wrt::<0>).unwrap();
    let hessian = talk.hessian(Wrt::<0>).unwrap();
    assert_eq!(third.slice_io().unwrap().call(2.0, 4).unwrap().0, 48.0);
    assert_eq!(hessian.slice_io().unwrap().call(2.0, 4).unwrap().0.into_vec(), [48.0]);
    for program in [third.cast::<overdub::Untyped>(), hessian.cast()] {
        let mut text = Vec::new();
        let arguments = &mut [Argument::from(2.0), 3_u32.into()];
        program.jit().unwrap().call_untyped(arguments, &mut Output::Writer(&mut text)).unwrap();
        assert_eq!(text, b"0: 2\n1: 4\n2: 8\n");
    }
}

#[test]
fn a_slice_that_is_written_has_tangents_and_seeds() {
    let squares = reflect(cases::squares).unwrap();
    let (mut y, mut dy) = ([1.0, 10.0], [1.0, 0.0]);
    let forward = squares.jvp((Wrt::<0>, Wrt::<1>)).unwrap().jit().unwrap();
    forward.call(&[3.0, 4.0], &mut y, (&[0.0, 1.0], &mut dy)).unwrap();
    assert_eq!((y, dy), ([9.0, 160.0], [9.0, 80.0]));

    type Pullback = fn(&'static [f64], &'static mut [f64], &'static [f64]) -> (Vec<f64>, Vec<f64>);
    let reverse = squares.apply(Reverse::new(["x", "y"]).outputs(["y"])).unwrap().cast::<Pullback>().jit().unwrap();
    assert_eq!(reverse.call(&[3.0, 4.0], &mut [1.0, 10.0], &[1.0, 2.0]).unwrap(), (vec![6.0, 160.0], vec![9.0, 32.0]));
}

#[derive(Reflect, Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub id: u8,
    pub x: f32,
    pub y: f64,
}

#[derive(Reflect, Clone, Debug, PartialEq)]
struct Model {
    weights: Vec<f64>,
    bias: Option<f64>,
    unused: Vec<f32>,
    power: i32,
}

#[overdub]
fn loss(model: &Model, points: &[Point], scale: f32) -> f64 {
    let mut sum = 0.0;
    for (point, weight) in points.iter().zip(&model.weights) {
        sum += (weight * point.x as f64 + model.bias.unwrap_or(0.0) - point.y).powi(model.power);
    }
    sum * scale as f64
}

#[test]
fn structs_get_gradients_of_their_own_type() {
    let model = Model { weights: vec![1.0, 2.0], bias: Some(0.5), unused: vec![7.0], power: 2 };
    let points = [Point { id: 4, x: 1.0, y: 0.5 }, Point { id: 9, x: 2.0, y: 1.5 }];
    let program = reflect(loss).unwrap();
    let all = program.apply(Fuse).unwrap().grad((Wrt::<2>, Wrt::<0>, Wrt::<1>)).unwrap();
    let expected = (
        10.0,
        Model { weights: vec![4.0, 24.0], bias: Some(16.0), unused: vec![0.0], power: 2 },
        vec![Point { id: 4, x: 4.0, y: -4.0 }, Point { id: 9, x: 24.0, y: -12.0 }],
    );
    assert_eq!(all.jit().unwrap().call(&model, &points, 2.0).unwrap(), expected);
    assert_eq!(all.interpret().unwrap().call(&model, &points, 2.0).unwrap(), expected);
    let row = program.jacobian((Wrt::<1>, Wrt::<0>)).unwrap().jit().unwrap().call(&model, &points, 2.0).unwrap();
    assert_eq!((row.shape(), &*row), (&[1, 8][..], &[4.0, -4.0, 24.0, -12.0, 4.0, 24.0, 16.0, 0.0][..]));
    assert_eq!(grad(loss).unwrap().call(&Model { bias: None, ..model }, &[], 1.0).unwrap().bias, None);
}

#[test]
fn failures_keep_their_message_and_line() {
    let native = jit(cases::shuffled).unwrap().call(&[]).unwrap_err();
    assert_eq!(grad(cases::shuffled).unwrap().call(&[]).unwrap_err().to_string(), native.to_string());
    let short = jvp(cases::product).unwrap().call(&[1.0, 2.0], &[1.0]).unwrap_err();
    assert_eq!(short.message(), "a tangent's length is not that of its argument");
    let twice = reflect(cases::product).unwrap().grad(Wrt::<0>).unwrap().vjp(Wrt::<0>).unwrap().interpret().unwrap();
    assert_eq!(twice.call(&[1.0], vec![]).unwrap_err().message(), "a seed's length is not that of its result");
}

#[overdub]
fn keep_positive(x: f64, slots: &mut [Option<f64>]) {
    slots[0] = if x > 0.0 { Some(x * x) } else { None };
}

#[test]
fn a_tangent_that_is_written_in_place_has_the_variant_of_its_value() {
    let (mut slots, mut tangents) = ([None], [None]);
    let forward = reflect(keep_positive).unwrap().jvp((Wrt::<0>, Wrt::<1>)).unwrap().jit().unwrap();
    forward.call(3.0, &mut slots, (1.0, &mut tangents)).unwrap();
    assert_eq!((slots, tangents), ([Some(9.0)], [Some(6.0)]));
}

#[test]
fn long_and_deep_functions_fit_the_stack() {
    use overdub::ir::{Builder, Expr, Module, Scalar};
    fn nest(x: Expr<'_>, depth: u32) -> Expr<'_> {
        let deeper = || [if depth == 0 { x } else { nest(x + 1.0, depth - 1) }.id()];
        x.builder().value(x.builder().if_else(x.gt(0.0), deeper, || [(x * x).id()])[0])
    }
    let ir = Builder::new("large", [Scalar::F64.into()]);
    let result = (0..1000).fold(nest(ir.param(0), 250), |sum, _| sum + ir.param(0)).id();
    let program = Program::new(Module::new(ir.finish([result]))).unwrap().cast::<fn(f64) -> f64>();
    assert_eq!(program.grad(Wrt::<0>).unwrap().interpret().unwrap().call(1.0).unwrap(), 1001.0);
    assert_eq!(program.jvp(Wrt::<0>).unwrap().interpret().unwrap().call(1.0, 1.0).unwrap().1, 1001.0);
}
