//! [`Vmap`], between the IR's flat signatures and the Rust types of batches.

use overdub_ir::{Access, Builder, Error, ErrorKind, Expr, Module, Op, Result, Scalar, Type, Value};
use overdub_passes::Vmap;
use overdub_passes::values::{copy, each, pack, require, unpack};

use crate::data::ty::{Form, Shape, Ty};

/// A part of an argument or result that has a batch of its own.
enum Part {
    /// What is made of scalars, with its type as an element.
    Item(Type),
    /// A slice or `Vec`, with its type in the IR.
    Run(Type),
    /// An `Array`, with the types of its elements and its shape in the IR.
    Array([Type; 2]),
    /// One value of an argument that is not mapped, and whether it is a buffer that each item needs a copy of.
    Shared(Type, bool),
}

fn refuse(module: &Module, what: &str, help: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("`{}` can't be mapped {what}", module.entry().name())).with_help(help)
}

fn flat(ty: &Ty, form: Form) -> Vec<Type> {
    let mut types = Vec::new();
    ty.flatten(form, &mut types);
    types
}

fn mapped_parts(ty: &Ty, form: Form, parts: &mut Vec<Part>) -> Option<()> {
    match ty {
        Ty::Ref(Access::Shared, target) => return mapped_parts(target, Form::Borrowed, parts),
        Ty::Record(shape, ..) if *shape == Shape::TUPLE => {
            return ty.parts().try_for_each(|field| mapped_parts(field, form, parts));
        }
        Ty::Record(shape, ..) if *shape == Shape::ARRAY => parts.push(Part::Array(flat(ty, form).try_into().ok()?)),
        Ty::Slice(element) | Ty::Vec(element) if matches!(**element, Ty::Scalar(..)) => {
            parts.push(Part::Run(flat(ty, form).pop()?));
        }
        _ if ty.is_storable() && ty.find(&Ty::is_long_array).is_none() => parts.push(Part::Item(ty.stored())),
        _ => return None,
    }
    Some(())
}

fn shared_parts(ty: &Ty, parts: &mut Vec<Part>) -> Option<()> {
    if ty.shape() == Some(Shape::TUPLE) {
        return ty.parts().try_for_each(|field| shared_parts(field, parts));
    }
    let is_borrowed = matches!(ty, Ty::Ref(..));
    for own in flat(ty, Form::Owned) {
        let is_copied = !is_borrowed && matches!(own, Type::Buffer(_));
        let is_consumed = !is_borrowed && matches!(own, Type::Host(_));
        let may_be_lent = is_copied && ty.holds_reference(Some(Access::Mutable));
        (!is_consumed && !may_be_lent).then_some(())?;
        parts.push(Part::Shared(own, is_copied));
    }
    Some(())
}

fn shared_view(run: &Type) -> Type {
    Type::view(run.element().unwrap_or(run).clone(), Access::Shared)
}

pub(super) fn map(module: &Module, params: &[Ty], are_mapped: &[bool], result: &Ty) -> Result<Module> {
    const HELP: &str = "a batch is of scalars, of structs of scalars, or of slices, `Vec`s or `Array`s of scalars";
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for (place, (ty, &is_mapped)) in params.iter().zip(are_mapped).enumerate() {
        if is_mapped {
            mapped_parts(ty, Form::Owned, &mut inputs)
                .ok_or_else(|| refuse(module, &format!("over argument {place}"), HELP))?;
        } else {
            let refusal = || refuse(module, &format!("while it consumes argument {place}"), "take it by reference");
            shared_parts(ty, &mut inputs).ok_or_else(refusal)?;
        }
    }
    mapped_parts(result, Form::Owned, &mut outputs).ok_or_else(|| refuse(module, "with this result", HELP))?;
    if inputs.iter().all(|part| matches!(part, Part::Shared(..))) {
        return Err(refuse(module, "over no argument", "write `Each` for at least one"));
    }

    let (mut item_types, mut chosen, mut batch_types) = (Vec::new(), Vec::new(), Vec::new());
    let shape = Type::view(Scalar::INDEX, Access::Shared);
    for part in &inputs {
        chosen.extend((!matches!(part, Part::Shared(..))).then_some(item_types.len()));
        let (item, batch) = match part {
            Part::Item(ty) => (vec![ty.clone()], vec![shared_view(ty)]),
            Part::Run(ty) => (vec![ty.clone()], vec![shared_view(ty), shape.clone()]),
            Part::Array([ty, _]) => (vec![ty.clone(), shape.clone()], vec![shared_view(ty), shape.clone()]),
            Part::Shared(ty, _) => (vec![ty.clone()], vec![ty.clone()]),
        };
        item_types.extend(item);
        batch_types.extend(batch);
    }
    let of_item =
        module.wrap(item_types, |ir, inner| item_results(ir, &outputs, &ir.call(inner, item_arguments(ir, &inputs))));
    let mapped = of_item.apply(Vmap::new(chosen))?;
    let whole = mapped.wrap(batch_types, |ir, inner| {
        let (arguments, count) = batch_arguments(ir, &inputs);
        batch_results(count, &outputs, &ir.call(inner, arguments.into_iter().chain([count.id()])))
    });
    whole.apply(overdub_passes::Inline)
}

/// Takes values in turn.
fn reader<'ir>(ir: &'ir Builder, values: &[Value]) -> impl FnMut() -> Expr<'ir> + use<'ir> {
    let mut values = Vec::from(values).into_iter();
    move || ir.value(values.next().expect("the parts cover the signature"))
}

fn item_arguments(ir: &Builder, inputs: &[Part]) -> Vec<Value> {
    let mut next = reader(ir, &ir.params());
    let of_part = |part: &Part| match part {
        Part::Item(_) => unpack(ir, next().id()),
        Part::Array([_, Type::Buffer(_)]) => vec![next().id(), copy(ir, next().id()).id()],
        Part::Array(_) => vec![next().id(), next().id()],
        Part::Shared(_, true) => vec![copy(ir, next().id()).id()],
        Part::Run(_) | Part::Shared(..) => vec![next().id()],
    };
    inputs.iter().flat_map(of_part).collect()
}

fn item_results(ir: &Builder, outputs: &[Part], results: &[Value]) -> Vec<Value> {
    let mut results = results.iter().copied();
    let of_part = |part: &Part| match part {
        Part::Item(ty) => vec![pack(ir, ty, &mut results)],
        _ => results.by_ref().take(if let Part::Array(_) = part { 2 } else { 1 }).collect(),
    };
    outputs.iter().flat_map(of_part).collect()
}

/// The arguments of the mapped function, and the count of items.
fn batch_arguments<'ir>(ir: &'ir Builder, inputs: &[Part]) -> (Vec<Value>, Expr<'ir>) {
    let (mut next, mut arguments, mut counts) = (reader(ir, &ir.params()), Vec::new(), Vec::new());
    for part in inputs {
        let first = next();
        arguments.push(first.id());
        match part {
            Part::Shared(..) => {}
            Part::Item(_) => counts.push(first.length()),
            Part::Run(_) | Part::Array(_) => {
                let shape = next();
                require(shape.length().gt(0), "an array that is mapped over has no axis");
                counts.push(shape.load(0));
                if let Part::Array(_) = part {
                    arguments.push(shape.subview(1, shape.length()).id());
                } else {
                    require(shape.length().eq(2), "a batch of slices is not an array with two axes");
                }
            }
        }
    }
    for &count in &counts[1..] {
        require(count.eq(counts[0]), "the arguments that are mapped over have different counts of items");
    }
    (arguments, counts[0])
}

fn batch_results(count: Expr<'_>, outputs: &[Part], results: &[Value]) -> Vec<Value> {
    let ir = count.builder();
    let mut next = reader(ir, results);
    let of_part = |part: &Part| {
        let elements = next();
        if let Part::Item(_) = part {
            return vec![elements.id()];
        }
        let shape = ir.emit(Op::Alloc(count.id(), count.like(1).id()));
        let add_axis = |len: Expr<'_>| drop(ir.push(Op::Push(shape.id(), len.id())));
        if let Part::Array(_) = part {
            let shapes = next().view();
            let rank = shapes.length() / count.max(1);
            each(shapes.length(), |place| {
                require(
                    shapes.load(place).eq(shapes.load(place % rank)),
                    "the results of the items of a batch have different shapes",
                );
            });
            each(rank, |axis| add_axis(shapes.load(axis)));
        } else {
            add_axis(elements.view().length() / count.max(1));
        }
        vec![elements.id(), shape.id()]
    };
    outputs.iter().flat_map(of_part).collect()
}
