//! Every scalar op and cast, on every type that it takes and on awkward values, on every back end and vector width.
//!
//! `operators.rs` ties the interpreter's meaning to rustc's, and `memory.rs` covers the other ops.

use overdub::gpu::Ptx;
use overdub::ir::{Access, Builder, Literal, Module, Op, Overflow, Scalar, ScalarOp, Type, Value};
use overdub::{Math, Program};

use crate::support::aarch64;
use crate::support::backends::{Backends, Input};
use crate::support::ptxas::assemble_all;
use crate::support::values::awkward;

/// Long enough for the widest kernel's blocks, its tail and its alignment step.
const SHORTEST: usize = 531;

/// `out[i] = op(operands[..][i])`. With `is_widened`, the loop also copies a `u64`, so that it needs 64-bit lanes.
fn mapped(
    types: &[Scalar],
    result: Scalar,
    overflow: Overflow,
    is_widened: bool,
    op: &dyn Fn(&[Value]) -> Op,
) -> Program {
    let outputs = [result, Scalar::U64].map(|ty| Type::view(ty, Access::Mutable));
    let ir = Builder::new("mapped", types.iter().map(|&ty| Type::view(ty, Access::Shared)).chain(outputs));
    let (out, wide) = (ir.param(types.len()), ir.param(types.len() + 1));
    ir.set_overflow(overflow);
    ir.for_range(ir.emit_literal(0_u64), out.length(), &[], |index, _| {
        let operands: Vec<Value> = (0..types.len()).map(|place| ir.param(place).load(index).id()).collect();
        out.store(index, ir.emit(op(&operands)));
        if is_widened {
            wide.store(index, index);
        }
        []
    });
    Program::new(Module::new(ir.finish([]))).unwrap()
}

fn inputs(types: &[Scalar], result: Scalar, rows: &[Vec<Literal>]) -> Vec<Input> {
    let column = |(place, &element): (usize, &Scalar)| Input::Slice {
        element,
        items: rows.iter().map(|row| row[place]).collect(),
        is_mutable: false,
    };
    let blank = |element| Input::Slice {
        element,
        items: vec![Literal::from_bits(element, 0x55); rows.len()],
        is_mutable: true,
    };
    types.iter().enumerate().map(column).chain([blank(result), blank(Scalar::U64)]).collect()
}

/// Every combination of awkward values, thinned out for three operands.
fn rows(types: &[Scalar]) -> Vec<Vec<Literal>> {
    let extend = |rows: Vec<Vec<Literal>>, &ty| {
        rows.iter().flat_map(|row| awkward(ty).into_iter().map(|value| [&row[..], &[value]].concat())).collect()
    };
    let mut rows = types.iter().fold(vec![Vec::new()], extend);
    fastrand::Rng::with_seed(1).shuffle(&mut rows);
    rows.truncate(3000);
    rows
}

fn check(
    types: &[Scalar],
    result: Scalar,
    overflow: Overflow,
    op: &dyn Fn(&[Value]) -> Op,
    fails: &dyn Fn(&[Literal]) -> bool,
    has_vector_form: bool,
) -> Vec<Ptx> {
    let mut kernels = Vec::new();
    let (failing, passing): (Vec<_>, Vec<_>) = rows(types).into_iter().partition(|row| fails(row));
    let passing: Vec<_> = passing.iter().cycle().take(passing.len().max(SHORTEST)).cloned().collect();
    let needs_wide_lanes = types.iter().chain([&result]).any(|ty| ty.bits() == 64);
    for is_widened in [false, true].into_iter().take(if needs_wide_lanes { 1 } else { 2 }) {
        let program = mapped(types, result, overflow, is_widened, op);
        let backends = Backends::new(&program, Math::Accurate);
        assert_eq!(aarch64::compile(&program, aarch64::LINUX) > 1, has_vector_form, "{program}");
        assert!(backends.agree(&inputs(types, result, &passing)).results.is_ok());
        assert_eq!(
            backends.vector_passes() > 0,
            has_vector_form,
            "{:?} on {types:?}",
            op(&[Builder::new("", []).param(0).id(); 3][..types.len()])
        );
        // Each failure falls in another lane, with rows before it to be written and rows after it to be left alone.
        for (place, row) in failing.iter().take(12).enumerate() {
            let mut rows = passing[..80].to_vec();
            rows[5 + 6 * place] = row.clone();
            assert!(backends.agree(&inputs(types, result, &rows)).results.is_err());
        }
        let gpu = backends.gpu.expect("every op runs on the GPU");
        assert!(gpu.grid_passes() > 0);
        kernels.extend((!is_widened).then(|| gpu.ptx().clone()));
    }
    kernels
}

fn check_scalar_ops(wanted: impl Fn(ScalarOp, Scalar) -> bool) {
    let mut kernels = Vec::new();
    for &op in ScalarOp::ALL {
        let extend = |lists: Vec<Vec<Scalar>>, _| {
            lists.iter().flat_map(|list| Scalar::ALL.iter().map(|&ty| [&list[..], &[ty]].concat())).collect()
        };
        let typed = (0..op.arity())
            .fold(vec![Vec::new()], extend)
            .into_iter()
            .filter_map(|types| Some((op.result_type(&types)?, types)));
        // A shift takes any two integer types. These amounts cover narrower, wider, signed and unsigned.
        let is_sampled = |types: &[Scalar]| {
            !matches!(op, ScalarOp::Shl | ScalarOp::Shr) || [types[0], Scalar::I8, Scalar::U64].contains(&types[1])
        };
        for (result, types) in typed.filter(|(_, types)| wanted(op, types[types.len() / 3]) && is_sampled(types)) {
            for overflow in
                [Overflow::Wrap, Overflow::Fail].into_iter().take(1 + usize::from(op.can_overflow(types[0])))
            {
                let fails = |row: &[Literal]| op.evaluate(row, overflow).unwrap().is_err();
                let has_vector_form = match op {
                    ScalarOp::Rem => result.is_int(),
                    ScalarOp::MulHigh => result.bits() < 64,
                    _ => true,
                };
                kernels.extend(check(
                    &types,
                    result,
                    overflow,
                    &|operands| op.with(operands).unwrap(),
                    &fails,
                    has_vector_form,
                ));
            }
        }
    }
    assert!(kernels.len() > 10);
    assemble_all(&kernels);
}

#[test]
fn ops_on_signed_integers() {
    check_scalar_ops(|_, ty| ty.is_signed());
}

#[test]
fn ops_on_unsigned_integers() {
    check_scalar_ops(|_, ty| ty.is_unsigned());
}

#[test]
fn ops_on_floats() {
    check_scalar_ops(|op, ty| ty.is_float() && !op.is_math());
}

#[test]
fn math_functions() {
    check_scalar_ops(|op, _| op.is_math());
}

#[test]
fn ops_on_bools_and_chars() {
    check_scalar_ops(|_, ty| !ty.is_int() && !ty.is_float());
}

#[test]
fn casts() {
    let mut kernels = Vec::new();
    for &from in Scalar::ALL {
        for &to in Scalar::ALL.iter().filter(|&&to| from.casts_to(to)) {
            let has_vector_form = to != Scalar::Char || matches!(from, Scalar::U8 | Scalar::Char);
            kernels.extend(check(
                &[from],
                to,
                Overflow::Wrap,
                &|operands| Op::Cast(operands[0], to),
                &|_| false,
                has_vector_form,
            ));
        }
    }
    assemble_all(&kernels);
}
