//! A pass that counts floating-point operations as they run, through callees, and returns the count as one more result.

use overdub::ir::{Access, Function, Inst, Module, Scalar, Type};
use overdub::prelude::*;

/// A math function counts as one operation, and a fused multiply-add as two.
fn flops(function: &Function, inst: Inst) -> i128 {
    let op = function.op(inst);
    let is_float = |value| function.scalar(value).is_some_and(Scalar::is_float);
    match op {
        _ if !op.operands().first().copied().is_some_and(is_float) => 0,
        Op::MulAdd(..) => 2,
        Op::Add(..) | Op::Sub(..) | Op::Mul(..) | Op::Div(..) | Op::Rem(..) | Op::Sqrt(_) => 1,
        _ => op.scalar().is_some_and(|op| op.is_math()).into(),
    }
}

fn count_flops(module: &Module) -> overdub::Result<Module> {
    let counting = module.thread(&[Type::view(Scalar::U64, Access::Mutable)], |copier, inst| {
        let (counter, count) = (copier.builder().value(copier.threaded()[0]), flops(copier.source(), inst));
        if count > 0 {
            counter.store(0, counter.load(0) + count);
        }
        None
    });
    Ok(counting.wrap(module.entry().signature().params.clone(), |ir, inner| {
        let counter = ir.emit(Op::Alloc(ir.emit_literal(0_u64).id(), ir.emit_literal(1_u64).id())).view();
        let mut results = ir.call(inner, ir.params().into_iter().chain([counter.id()]));
        results.push(counter.load(0).id());
        results
    }))
}

#[overdub]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The length of `matrix * vector`.
#[overdub]
fn stretch(matrix: &[f64], vector: &[f64]) -> f64 {
    let image: Vec<f64> = matrix.chunks(vector.len()).map(|row| dot(row, vector)).collect();
    dot(&image, &image).sqrt()
}

fn main() -> overdub::Result<()> {
    let counted = reflect(stretch)?.apply(ModulePass::new("count flops", count_flops))?;
    let fast = counted.cast::<fn(&'static [f64], &'static [f64]) -> (f64, u64)>().jit()?;
    for n in [4, 100] {
        let (matrix, vector) = (vec![0.5; n * n], vec![1.0; n]);
        let (length, flops) = fast.call(&matrix, &vector)?;
        assert_eq!(length, stretch(&matrix, &vector));
        println!("n = {n}: length {length}, {flops} operations");
    }
    Ok(())
}
