//! An expression as IR and as a lazy array.

use overdub::expression::Expression;
use overdub::passes::Reverse;
use overdub::prelude::*;

use super::{bits, blend_operator, parse, xyz};

fn sample() -> Expression {
    xyz().with_operator(blend_operator()).unwrap().parse("s = sin(x)^2; blend(s, y^3, x) / s + exp(0.3)").unwrap()
}

#[test]
fn passes_and_the_compiler_take_the_program() {
    let (expression, point) = (sample(), [0.75, 1.5, 9.0]);
    let (program, (value, slopes)) = (expression.program().unwrap(), expression.value_and_grad(&point).unwrap());
    assert_eq!(program.cast::<fn(f64, f64, f64) -> f64>().jit().unwrap().call(0.75, 1.5, 9.0).unwrap(), value);
    let fixed = program.apply(Specialise::new().value("y", 1.5)).unwrap();
    assert_eq!(fixed.cast::<fn(f64, f64) -> f64>().jit().unwrap().call(0.75, 9.0).unwrap(), value);
    let gradient = program.apply(Reverse::grad(["y"])).unwrap().cast::<fn(f64, f64, f64) -> (f64, f64)>();
    let (_, slope) = gradient.interpret().unwrap().call(0.75, 1.5, 9.0).unwrap();
    assert!((slope - slopes[1]).abs() < 1e-14 && (slope - 6.75).abs() < 1e-14);
}

#[test]
fn the_mapped_program_is_a_vector_loop() {
    let expression = parse("exp(-x^2) * y");
    let mapped = expression.mapped_program().unwrap().cast::<fn(&'static [f64], &'static [f64], &'static mut [f64])>();
    let (fast, x, mut values) = (mapped.jit().unwrap(), Vec::from_iter((0..99).map(|k| f64::from(k) / 9.0)), [0.0; 99]);
    fast.call(&x, &[2.0; 99], &mut values).unwrap();
    assert_eq!(bits(&values), bits(&expression.eval(&[&x[..], &[2.0; 99]]).unwrap()));
    assert!(fast.loops()[0].obstacle().is_none());
}

#[test]
fn an_expression_broadcasts_and_fuses() {
    let (expression, x, y) = (sample(), Array::from([[0.25], [0.75]]), Array::from([1.0, 2.0, 3.0]));
    let unused = Array::from_vec([2, 1, 1], vec![0.0; 2]).unwrap();
    let doubled = (expression.broadcast([&x, &y, &unused]).unwrap() * 2.0).eval().unwrap();
    let expected = [0.25, 0.75].map(|x| [1.0, 2.0, 3.0].map(|y| 2.0 * expression.value(&[x, y, 0.0]).unwrap()));
    assert_eq!(doubled, Array::from_vec([2, 2, 3], expected.concat().repeat(2)).unwrap());
    assert!(expression.broadcast([&x]).is_err());
}
