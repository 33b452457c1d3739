//! What is known of tuples and views.

use overdub_ir::{Builder, Literal, Op, Type, Value};

pub(super) fn apply(ir: &Builder, op: &Op) -> Option<Value> {
    let count = |count: usize| Some(ir.emit_literal(count as u64).id());
    let known = |value| ir.literal(value).map(Literal::bits);
    match (op, ir.definition(*op.operands().first()?)) {
        (Op::Field(_, field), Some(Op::Tuple(fields))) => fields.get(*field as usize).copied(),
        (Op::Field(_, field), Some(Op::Placeholder(Type::Tuple(tuple)))) => {
            Some(ir.emit(Op::Placeholder(tuple.fields().get(*field as usize)?.clone())).id())
        }
        (Op::Len(_), Some(Op::Share(view))) => Some(emit(ir, Op::Len(view))),
        (Op::Len(_), Some(Op::Part(.., fields))) => count(fields as usize),
        (Op::Len(_), Some(Op::Data(data))) => count(data.len()),
        (Op::Len(_), Some(Op::Placeholder(_))) => count(0),
        // Any other length stays, since back ends drop the bounds checks of a loop up to it.
        (Op::Len(_), Some(Op::Subview(_, start, end))) => match (known(start), known(end), ir.definition(end)) {
            (Some(start), Some(end), _) => count(end.checked_sub(start)? as usize),
            (.., Some(Op::Add(a, b))) => [(a, b), (b, a)]
                .into_iter()
                .find_map(|(base, len)| (base == start && known(len).is_some()).then_some(len)),
            _ => None,
        },
        (&Op::Load(_, index), Some(Op::Share(view))) => Some(emit(ir, Op::Load(view, index))),
        (&Op::Load(_, index), Some(Op::Data(data))) => {
            let mut scalars = data.scalars_at(known(index)?.try_into().ok()?)?;
            constant(ir, data.element(), &mut scalars)
        }
        (&Op::Subview(view, start, end), _) => {
            (known(start) == Some(0) && ir.definition(end) == Some(Op::Len(view))).then_some(view)
        }
        (&Op::Share(view), Some(Op::Share(_))) => Some(view),
        _ => None,
    }
}

fn emit(ir: &Builder, op: Op) -> Value {
    apply(ir, &op).unwrap_or_else(|| ir.emit(op).id())
}

fn constant(ir: &Builder, ty: &Type, scalars: &mut dyn Iterator<Item = Literal>) -> Option<Value> {
    let op = match ty {
        Type::Tuple(tuple) => {
            Op::Tuple(tuple.fields().iter().map(|field| constant(ir, field, scalars)).collect::<Option<_>>()?)
        }
        _ => Op::Const(scalars.next()?),
    };
    Some(ir.emit(op).id())
}
