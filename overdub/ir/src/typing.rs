//! The result types of ops. The builder uses them to type values, and the verifier to check them.

use smallvec::{SmallVec, smallvec};

use crate::types::Commas;
use crate::verify::{MAX_NESTING, MAX_PARTS};
use crate::{Access, Function, Op, Region, Scalar, Type, Value};

/// The typing rule of a scalar op.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    Number,
    Signed,
    Float,
    Bits,
    Bool,
    Integer,
    Count,
    Shift,
    Rotate,
    Compare,
    Select,
    ToBits,
    FromBits,
    Powi,
}

impl Rule {
    /// `operands` has the op's arity.
    pub fn result(self, operands: &[Scalar]) -> Option<Scalar> {
        let first = operands[0];
        let alike = operands.iter().all(|&operand| operand == first);
        match self {
            Rule::Number => (alike && (first.is_int() || first.is_float())).then_some(first),
            Rule::Signed => (first.is_signed() || first.is_float()).then_some(first),
            Rule::Float => (alike && first.is_float()).then_some(first),
            Rule::Bits => (alike && (first.is_int() || first == Scalar::Bool)).then_some(first),
            Rule::Bool => (first == Scalar::Bool).then_some(first),
            Rule::Shift => (first.is_int() && operands[1].is_int()).then_some(first),
            Rule::Integer => (alike && first.is_int()).then_some(first),
            Rule::Count => first.is_int().then_some(Scalar::U32),
            Rule::Rotate => (first.is_int() && operands[1] == Scalar::U32).then_some(first),
            Rule::Compare => alike.then_some(Scalar::Bool),
            Rule::Select => (first == Scalar::Bool && operands[1] == operands[2]).then_some(operands[1]),
            Rule::ToBits => first.is_float().then(|| first.unsigned()),
            Rule::FromBits => [Scalar::F32, Scalar::F64].into_iter().find(|float| float.unsigned() == first),
            Rule::Powi => (first.is_float() && operands[1] == Scalar::I32).then_some(first),
        }
    }
}

impl Scalar {
    /// Whether [`Op::Cast`] goes from this type to `to`.
    pub fn casts_to(self, to: Scalar) -> bool {
        let is_number = |ty: Scalar| ty.is_int() || ty.is_float();
        self == to || to.is_int() || (is_number(self) && is_number(to)) || (self.is_int() && to == Scalar::Char)
    }
}

pub(crate) type Types = SmallVec<[Type; 1]>;

/// The types of the results of `op`, or a sentence that says why it is ill-typed.
pub(crate) fn result_types(function: &Function, op: &Op) -> Result<Types, String> {
    let operands: SmallVec<[&Type; 4]> = op.operands().iter().map(|&operand| function.ty(operand)).collect();
    if let Some(types) = infer(function, op, &operands) {
        return if types.iter().all(Type::is_within_limits) { Ok(types) } else { Err(too_large()) };
    }
    let mut reason = format!("`{}` can't take ({})", op.name(), Commas(&operands));
    if let Op::Call(callee, _) = op {
        reason += &format!(" for a callee of type {}", callee.signature());
    }
    for region in op.regions() {
        let types = |values: &[Value]| Commas(values.iter().map(|&value| function.ty(value))).to_string();
        let (params, yields) = (types(function.params(region)), types(function.yields(region)));
        reason += &format!(", with a region that takes ({params}) and yields ({yields})");
    }
    Err(reason)
}

pub(crate) fn too_large() -> String {
    format!("types nest more than {MAX_NESTING} deep, or have more than {MAX_PARTS} parts")
}

fn infer(function: &Function, op: &Op, operands: &[&Type]) -> Option<Types> {
    let one = |ty: Type| Some(smallvec![ty]);
    let none = |fits: bool| fits.then(Types::new);
    let index = |ty: &Type| *ty == Type::INDEX;
    if let Some(scalar) = op.scalar() {
        let scalars: Option<SmallVec<[Scalar; 3]>> = operands.iter().map(|ty| ty.as_scalar()).collect();
        return one(scalar.result_type(&scalars?)?.into());
    }
    match (op, operands) {
        (Op::Const(literal), []) => one(literal.ty().into()),
        (Op::Cast(_, to), [Type::Scalar(from)]) if from.casts_to(*to) => one((*to).into()),
        (Op::Placeholder(ty), []) => one(ty.clone()),
        (Op::Tuple(_), fields) => one(Type::tuple(fields.iter().map(|&field| field.clone()))),
        (Op::Field(_, field), [Type::Tuple(tuple)]) => one(tuple.fields().get(*field as usize)?.clone()),
        (Op::Len(_), [Type::View(..)]) => one(Type::INDEX),
        (Op::Load(..), [Type::View(element, _), at]) if index(at) => one((**element).clone()),
        (Op::Store(..), [Type::View(element, Access::Mutable), at, value]) => none(index(at) && **element == **value),
        (Op::Subview(..), [view @ Type::View(..), start, end]) if index(start) && index(end) => one((*view).clone()),
        (&Op::Part(_, _, field, count), [Type::View(element, access), at]) if index(at) => {
            let Type::Tuple(tuple) = &**element else { return None };
            let (first, rest) = tuple.fields().get(field as usize..)?.get(..count as usize)?.split_first()?;
            rest.iter().all(|field| field == first).then(|| smallvec![Type::view(first.clone(), *access)])
        }
        (Op::Data(data), []) => one(Type::view(data.element().clone(), Access::Shared)),
        (Op::Share(_), [Type::View(element, _)]) => one(Type::View(element.clone(), Access::Shared)),
        (Op::Alloc(..), [element, len]) if element.is_plain() && index(len) => one(Type::buffer((*element).clone())),
        (Op::Push(..), [Type::Buffer(element), value]) => none(**element == **value),
        (Op::Truncate(..), [Type::Buffer(_), len]) => none(index(len)),
        (Op::View(_), [Type::Buffer(element)]) => one(Type::View(element.clone(), Access::Mutable)),
        (Op::Drop(_), [Type::Buffer(_) | Type::Host(_)]) | (Op::Assert(..), [Type::Scalar(Scalar::Bool)]) => none(true),
        (Op::Call(callee, _), arguments) => {
            let signature = callee.signature();
            signature.params.iter().eq(arguments.iter().copied()).then(|| signature.results.iter().cloned().collect())
        }
        (&Op::If(_, then, otherwise), [Type::Scalar(Scalar::Bool)]) => {
            let results: SmallVec<[&Type; 4]> = function.yields(then).iter().map(|&value| function.ty(value)).collect();
            let fits = [then, otherwise].iter().all(|&arm| has_types(function, arm, [], results.iter().copied()));
            fits.then(|| results.into_iter().cloned().collect())
        }
        (&Op::For { body, .. }, [start @ Type::Scalar(counter), end, carried @ ..])
            if counter.is_int() && start == end =>
        {
            let params = [*start].into_iter().chain(carried.iter().copied());
            has_types(function, body, params, carried.iter().copied())
                .then(|| carried.iter().map(|&ty| ty.clone()).collect())
        }
        (&Op::Loop { body, .. }, carried) => {
            let go_on = Type::BOOL;
            let yields = [&go_on].into_iter().chain(carried.iter().copied());
            has_types(function, body, carried.iter().copied(), yields)
                .then(|| carried.iter().map(|&ty| ty.clone()).collect())
        }
        _ => None,
    }
}

fn has_types<'a>(
    function: &'a Function,
    region: Region,
    params: impl IntoIterator<Item = &'a Type>,
    yields: impl IntoIterator<Item = &'a Type>,
) -> bool {
    let types = |values: &'a [Value]| values.iter().map(|&value| function.ty(value));
    types(function.params(region)).eq(params) && types(function.yields(region)).eq(yields)
}
