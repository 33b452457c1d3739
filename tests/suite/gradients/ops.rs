//! Every op on floats, through both modes.

use overdub::Program;
use overdub::ir::{Builder, Module, Scalar, ScalarOp};
use overdub::passes::has_slope;
use overdub::prelude::*;

use super::{OfSlice, assert_close, differences};

/// `op` on the elements of a slice, in the type `ty`, if it takes and gives floats.
fn applying(op: ScalarOp, ty: Scalar) -> Option<Program<OfSlice>> {
    let ir = Builder::new(op.name(), [overdub::ir::Type::view(Scalar::F64, overdub::ir::Access::Shared)]);
    let mut operands: Vec<_> = (0..op.arity() as i128).map(|place| ir.param(0).load(place).cast(ty)).collect();
    match op {
        ScalarOp::Select => operands[0] = operands[0].gt(0.5),
        ScalarOp::Powi => operands[1] = ir.emit_literal(-3_i32),
        _ => {}
    }
    op.result_type(&operands.iter().flat_map(|operand| operand.scalar()).collect::<Vec<_>>())
        .filter(|ty| ty.is_float())?;
    let result =
        ir.emit(op.with(&operands.iter().map(|operand| operand.id()).collect::<Vec<_>>())?).cast(Scalar::F64).id();
    Some(Program::new(Module::new(ir.finish([result]))).unwrap().cast())
}

#[test]
fn every_op_matches_differences_to_second_order() {
    let mut with_slopes = 0;
    for &op in ScalarOp::ALL {
        let Some((double, single)) = applying(op, Scalar::F64).zip(applying(op, Scalar::F32)) else { continue };
        let (function, gradient) = (double.interpret().unwrap(), double.grad(Wrt::<0>).unwrap());
        let (reverse, forward) =
            (gradient.interpret().unwrap(), double.jacobian(Wrt::<0>).unwrap().interpret().unwrap());
        let (hessian, rounded) =
            (double.hessian(Wrt::<0>).unwrap(), single.grad(Wrt::<0>).unwrap().interpret().unwrap());
        let points = [[0.3, 0.8, -1.1], [1.7, -0.6, 0.2], [-0.4, 1.3, 2.5]];
        let points: Vec<_> = points.into_iter().filter(|x| function.call(x).unwrap().is_finite()).collect();
        assert!(!points.is_empty(), "{op:?}");
        for x in points {
            println!("{op:?} at {x:?}");
            let slopes = reverse.call(&x).unwrap();
            assert_close(&slopes, &differences(&x, |x| function.call(x).unwrap()), 1e-8);
            assert_close(&forward.call(&x).unwrap(), &slopes, 1e-15);
            assert_close(&rounded.call(&x).unwrap(), &slopes, 1e-5);
            let rows: Vec<f64> = (0..3).flat_map(|row| differences(&x, |x| reverse.call(x).unwrap()[row])).collect();
            assert_close(&hessian.interpret().unwrap().call(&x).unwrap(), &rows, 1e-7);
        }
        with_slopes += usize::from((0..3).any(|place| has_slope(op, place)));
    }
    assert_eq!(with_slopes, 37);
}

#[test]
fn kinks_and_poles_have_their_documented_slopes() {
    use ScalarOp::*;
    let cases = [
        (Abs, [0.0, 0.0], [1.0, 0.0]),
        (Max, [2.0, 2.0], [1.0, 0.0]),
        (Min, [f64::NAN, 2.0], [0.0, 1.0]),
        (Max, [2.0, f64::NAN], [1.0, 0.0]),
        (Sqrt, [0.0, 0.0], [f64::INFINITY, 0.0]),
        (Hypot, [0.0, 0.0], [0.0, 0.0]),
        (Powf, [0.0, 2.0], [0.0, 0.0]),
    ];
    for (op, x, expected) in cases {
        let program = applying(op, Scalar::F64).unwrap();
        assert_eq!(program.grad(Wrt::<0>).unwrap().interpret().unwrap().call(&x).unwrap(), expected, "{op:?}");
        assert_eq!(
            program.jacobian(Wrt::<0>).unwrap().interpret().unwrap().call(&x).unwrap().into_vec(),
            expected,
            "{op:?}"
        );
    }
}
