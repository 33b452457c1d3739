//! A block of array operations.

use overdub_arrays::block::{Block, Control, Flow, Scan, Statement, Table};
use overdub_arrays::graph::{ArrayOp, Function, Index, Node};
use overdub_arrays::{Affine, Reducer};
use overdub_ir::{Literal, Overflow, Result, Scalar};

use crate::access::Subscript;
use crate::text::{Hlo, Tensor, list};
use crate::{code, scalar};

pub fn emit<'h>(hlo: &'h Hlo, block: &Block, arguments: &[Tensor<'h>]) -> Result<Vec<Tensor<'h>>> {
    let (mut values, outer) = (Table::new(block, arguments), hlo.location.borrow().clone());
    for statement in block.statements() {
        match statement {
            Statement::Node(id) => {
                let own =
                    if let ArrayOp::Map(_, _, Some(located)) = &block.graph[id].op { Some(&located.0) } else { None };
                hlo.location.replace(own.or(outer.as_ref()).cloned());
                let tensor = node(hlo, &block.graph[id], &values)?;
                values.set(id, tensor);
            }
            Statement::Control(own) => {
                hlo.location.replace(own.location.clone());
                let results = control(hlo, own, &values.get_all(&own.operands))?;
                values.bind(&own.results, &results);
            }
        }
    }
    hlo.location.replace(outer);
    Ok(values.get_all(&block.outputs))
}

fn node<'h>(hlo: &'h Hlo, Node { op, ty, shape }: &Node, values: &Table<Tensor<'h>>) -> Result<Tensor<'h>> {
    let subscripts = |indices: &[Index]| -> Vec<Subscript<'h>> {
        let subscript = |index: &Index| match index {
            Index::Affine(affine) => Subscript::Affine(affine.clone()),
            &Index::Computed(node) => Subscript::Computed(values.get(node)),
        };
        indices.iter().map(subscript).collect()
    };
    Ok(match op {
        ArrayOp::Buffer(_) | ArrayOp::Argument(_) => unreachable!("inputs are no statements"),
        ArrayOp::Const(literal) => hlo.splat(*literal, shape),
        ArrayOp::Position(affine) => hlo.position(affine, shape),
        ArrayOp::Map(function, args, _) => {
            let args = values.get_all(args);
            let result = match function {
                Function::Scalar(op) => scalar::apply(*op, &args, Overflow::Wrap)?,
                Function::Cast(to) => scalar::cast(args[0], *to),
                Function::CheckIndex(message) => scalar::checked_index(args[0], args[1], message),
                Function::Call(callee) => code::map(hlo, callee.module(), &args, shape)?[0],
            };
            result.widened(shape)
        }
        ArrayOp::Read(source, indices) => values.get(*source).read(&subscripts(indices), shape),
        ArrayOp::Reshape(source) => values.get(*source).reshape(shape),
        ArrayOp::Reduce(reducer, source) => reduce(*reducer, values.get(*source), shape.len()),
        &ArrayOp::MatMul(a, b) => {
            let (batch, last) = (list(0..shape.len() - 2), shape.len() - 1);
            let batch = format!("lhs_batching_dimensions = [{batch}], rhs_batching_dimensions = [{batch}]");
            let summed = format!("lhs_contracting_dimensions = [{last}], rhs_contracting_dimensions = [{}]", last - 1);
            let precision = list(["#stablehlo<precision HIGHEST>"; 2]);
            let attributes =
                format!("dot_dimension_numbers = #stablehlo.dot<{batch}, {summed}>, precision_config = [{precision}]");
            hlo.op("dot_general", &values.get_all(&[a, b]), &attributes, *ty, shape)
        }
        ArrayOp::Overlay(writes) => writes.iter().fold(hlo.zeros(*ty, shape), |array, write| {
            array.write(&subscripts(&write.indices), values.get(write.values), write.accumulates)
        }),
    })
}

fn reduce(reducer: Reducer, source: Tensor<'_>, rank: usize) -> Tensor<'_> {
    let (ty, shape) = (source.ty(), source.shape());
    let (identity, name) = match reducer {
        Reducer::Sum | Reducer::Mean => (Literal::from_int(ty, 0), "add"),
        Reducer::Product => (Literal::from_int(ty, 1), "multiply"),
        Reducer::Any => (false.into(), "or"),
        Reducer::All => (true.into(), "and"),
        Reducer::Min | Reducer::ArgMin => (Literal::from_float(ty, f64::INFINITY), "minimum"),
        Reducer::Max | Reducer::ArgMax => (Literal::from_float(ty, f64::NEG_INFINITY), "maximum"),
    };
    let mut total = source.reduce(rank, identity, |a, b| a.binary(name, b));
    // XLA's own reductions to an extreme don't always keep a NaN.
    if ty.is_float() && matches!(name, "minimum" | "maximum") {
        total = source.ne(source).reduce(rank, false.into(), |a, b| a | b).select(total.like(f64::NAN), total);
    }
    if !matches!(reducer, Reducer::ArgMin | Reducer::ArgMax) {
        return total;
    }
    let position = Affine::row_major(&shape[rank..]).substitute(|axis| Affine::variable(axis + rank));
    let found =
        (source.eq(total) | source.ne(source)).select(source.hlo.position(&position, &shape), i128::from(i64::MAX));
    found.reduce(rank, i64::MAX.into(), |a, b| a.binary("minimum", b)).convert(Scalar::INDEX)
}

fn control<'h>(hlo: &'h Hlo, control: &Control, operands: &[Tensor<'h>]) -> Result<Vec<Tensor<'h>>> {
    match &control.flow {
        Flow::If(branches) => hlo.branch(operands[0], |place| emit(hlo, &branches[place], &operands[1..])),
        Flow::While { test, body, .. } => {
            let (carried, fixed) = operands.split_at(body.outputs.len());
            hlo.repeat(emit(hlo, test, operands)?[0], carried, |carried| {
                let next = emit(hlo, body, &[carried, fixed].concat())?;
                Ok((emit(hlo, test, &[&next, fixed].concat())?[0], next))
            })
        }
        Flow::Scan(own) => scan(hlo, own, operands),
        Flow::Counted(_) => Err(control.lacks_bound()),
    }
}

fn scan<'h>(hlo: &'h Hlo, scan: &Scan, operands: &[Tensor<'h>]) -> Result<Vec<Tensor<'h>>> {
    let Scan { ref body, length, carried, scanned, is_reversed } = *scan;
    let stacks =
        body.types(&body.outputs[carried..]).into_iter().map(|own| hlo.zeros(own.ty, &own.stacked(length).shape));
    let mut state: Vec<_> = operands[..carried].iter().copied().chain(stacks).collect();
    if length > 0 {
        state.push(hlo.constant(0_i64));
        state = hlo.repeat(hlo.constant(true), &state, |state| {
            let pass = state[state.len() - 1];
            let index = if is_reversed { pass.like(length as i128 - 1) - pass } else { pass };
            let rows: Vec<_> = operands[carried..][..scanned].iter().map(|whole| whole.row(index)).collect();
            let mut next = emit(hlo, body, &[&state[..carried], &rows, &operands[carried + scanned..]].concat())?;
            (carried..next.len()).for_each(|place| next[place] = state[place].with_row(index, next[place]));
            next.push(pass + 1);
            Result::<_>::Ok((pass.lt(length as i128 - 1), next))
        })?;
        state.pop();
    }
    Ok(state)
}
