//! Every scalar op and cast, on awkward values.

use overdub::ir::{Builder, Literal, Module, Op, Overflow, Primitive, Scalar, ScalarOp};
use overdub::{Array, Program};

use super::Jobs;
use crate::support::values::awkward;

/// XLA flushes subnormal numbers, and so does not tell them from zero.
fn is_plain(value: Literal) -> bool {
    let tiny = if value.ty() == Scalar::F32 { 1e-30 } else { 1e-290 };
    value.as_float().is_none_or(|float| !(float != 0.0 && float.abs() < tiny))
}

fn add_all_ops<T: Primitive>(jobs: &mut Jobs) {
    let values: Vec<Literal> = awkward(T::TYPE).into_iter().filter(|&value| is_plain(value)).collect();
    let pairs: Vec<[Literal; 2]> = values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect();
    let (ir, mut results, mut expected) =
        (Builder::new("ops", [T::TYPE.into(), T::TYPE.into(), Scalar::INDEX.into()]), Vec::new(), Vec::new());
    let (a, b) = (ir.param(0), ir.param(1));
    for &op in ScalarOp::ALL.iter().filter(|op| !matches!(op, ScalarOp::ToBits | ScalarOp::MulAdd)) {
        let second = match op {
            ScalarOp::Powi => Scalar::I32,
            ScalarOp::RotateLeft => Scalar::U32,
            _ => T::TYPE,
        };
        let Some(ty) = op.result_type(&[T::TYPE, second, T::TYPE][..op.arity()]) else { continue };
        let of_pair = |pair: &[Literal; 2]| {
            let result =
                op.evaluate(&[pair[0], pair[1].cast(second), pair[0]][..op.arity()], Overflow::Wrap).unwrap().ok();
            let has_sign = op != ScalarOp::Copysign || !pair[1].as_float().is_some_and(f64::is_nan);
            result.filter(|&result| is_plain(result) && has_sign)
        };
        // Where it would fail it is not run, which also tests the masks of checks.
        let runs = ir.emit_data(pairs.iter().map(|pair| of_pair(pair).is_some()).collect::<Vec<_>>().into());
        let operands = [a.id(), b.cast(second).id(), a.id()];
        let zero = Literal::from_bits(ty, 0);
        let result = || ir.push(op.with(&operands[..op.arity()]).unwrap());
        results.extend(ir.if_else(runs.load(ir.param(2)), result, || [ir.emit_literal(zero).id()]));
        expected.push(pairs.iter().map(|pair| of_pair(pair).unwrap_or(zero)).collect::<Vec<_>>());
    }
    for &to in Scalar::ALL.iter().filter(|&&to| T::TYPE.casts_to(to)) {
        results.push(ir.emit(Op::Cast(a.id(), to)).id());
        expected.push(pairs.iter().map(|pair| pair[0].cast(to)).collect());
    }
    let export = Program::new(Module::new(ir.finish(results))).unwrap().stablehlo([[pairs.len()]; 3]).unwrap();
    let [a, b] =
        [0, 1].map(|place| Array::from(pairs.iter().map(|pair| pair[place].get::<T>().unwrap()).collect::<Vec<_>>()));
    jobs.add(T::TYPE, &export, (a, b, &Vec::from_iter(0..pairs.len())[..]), Ok(expected));
}

/// For each op that can overflow, a job with all the pairs that fit, and one for a pair that doesn't.
fn add_overflows<T: Primitive>(jobs: &mut Jobs) {
    let values = awkward(T::TYPE);
    for op in [ScalarOp::Add, ScalarOp::Sub, ScalarOp::Mul, ScalarOp::Shl] {
        let ir = Builder::new("checked", [T::TYPE.into(), T::TYPE.into()]);
        ir.set_overflow(Overflow::Fail);
        let result = ir.push(op.with(&ir.params()).unwrap());
        let program = Program::new(Module::new(ir.finish(result))).unwrap();
        let evaluate = |pair: &[Literal; 2]| op.evaluate(pair, Overflow::Fail).unwrap();
        let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b]));
        let (fitting, failing): (Vec<_>, Vec<_>) = pairs.partition(|pair| evaluate(pair).is_ok());
        for pairs in [&fitting[..], &failing[..1]] {
            let [a, b] =
                [0, 1].map(|place| pairs.iter().map(|pair| pair[place].get::<T>().unwrap()).collect::<Vec<_>>());
            let expected = pairs
                .iter()
                .map(evaluate)
                .collect::<Result<_, _>>()
                .map(|own| vec![own])
                .map_err(|fault| fault.to_string());
            let name = format!("{}_{}_{}", op.name(), T::TYPE, pairs.len());
            jobs.add(name, &program.stablehlo([[pairs.len()]; 2]).unwrap(), (&a[..], &b[..]), expected);
        }
    }
}

#[test]
fn every_op_has_rusts_meaning() {
    let mut jobs = Jobs::new("ops");
    add_all_ops::<f64>(&mut jobs);
    add_all_ops::<f32>(&mut jobs);
    add_all_ops::<i64>(&mut jobs);
    add_all_ops::<u64>(&mut jobs);
    add_all_ops::<i8>(&mut jobs);
    add_all_ops::<u32>(&mut jobs);
    add_all_ops::<bool>(&mut jobs);
    add_overflows::<i64>(&mut jobs);
    add_overflows::<u8>(&mut jobs);
    jobs.run();
}
