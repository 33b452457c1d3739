//! Passes, slices and splits on very long and very deep functions.

use overdub::ir::{Access, Builder, Effects, Expr, Host, Module, Scalar, Signature, Type};
use overdub::prelude::*;
use overdub::{Math, Program};

use crate::support::backends::{observe, shared};
use crate::support::guarded::Edge;
use crate::support::native::EXACT_PASSES;

/// Collects `x + seed`, sums that, prints a part of the sum, and returns the sum.
fn stage<'ir>(x: Expr<'ir>, seed: Expr<'ir>) -> Expr<'ir> {
    let (ir, zero, len) = (x.builder(), seed.like(0), x.length());
    let buffer = ir.emit(Op::Alloc(zero.id(), len.id()));
    ir.for_range(zero, len, &[], |i, _| {
        buffer.view().store(i, x.load(i) + seed);
        []
    });
    let sum = ir.for_range(zero, len, &[zero.id()], |i, sum| [(buffer.view().load(i) ^ sum[0]).id()])[0];
    ir.push(Op::Drop(buffer.id()));
    let print = Host::new("print", Signature::new([Type::INDEX], []), Effects::IO, |_, _| Ok(Vec::new()));
    ir.call(print, [(ir.value(sum) & 7).id()]);
    ir.set_name(sum, "sum");
    ir.value(sum)
}

fn nest<'ir>(x: Expr<'ir>, seed: Expr<'ir>, depth: usize) -> Expr<'ir> {
    let (ir, inner) = (x.builder(), |seed| if depth == 0 { stage(x, seed) } else { nest(x, seed + 1, depth - 1) });
    ir.value(match depth % 2 {
        0 => ir.if_else(seed.ne(0), || [inner(seed).id()], || [seed.id()])[0],
        _ => ir
            .for_range(seed.like(0), x.length().min(1), &[seed.id()], |_, carried| [inner(ir.value(carried[0])).id()])
            [0],
    })
}

fn program(stages: usize, depth: usize) -> Program {
    let ir = Builder::new("large", [Type::view(Scalar::U64, Access::Shared), Type::INDEX]);
    let last = (0..stages).fold(ir.param(1), |seed, _| nest(ir.param(0), seed, depth)).id();
    Program::new(Module::new(ir.finish([last]))).unwrap()
}

#[test]
fn long_and_deep_functions_go_through_everything() {
    for program in [program(100, 0), program(1, 250)] {
        let result = |program: &Program| {
            let interpreter = program.interpret().unwrap().math(Math::Std);
            let inputs = [shared(&[3_u64, 5, 9]), 1_u64.into()];
            observe(&inputs, Edge::End, |arguments, output| interpreter.call_untyped(arguments, output))
                .results
                .unwrap()
        };
        let expected = result(&program);
        EXACT_PASSES.iter().for_each(|pass| assert_eq!(result(&program.apply(pass).unwrap()), expected));
        assert_eq!(result(&program.apply(Specialise::new()).unwrap()), expected);
        assert_eq!(result(program.slice_backward(Criterion::variable("sum")).unwrap().program()), expected);
        assert_eq!(program.slice_forward(Criterion::argument(1)).unwrap().results(), [0]);
        assert_eq!(program.split_io(SplitMode::Recompute).unwrap().host_calls(), []);
    }
}
