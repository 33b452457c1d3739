//! Values against the types that rustc gave them: coercions, and the flat lists that calls pass.

use overdub_ir::{Access, Datum, Effects, Host, Op, Signature, Type, Value};

use super::value::{Clash, Holds, Origin, Tag, Val};
use super::{Lowered, Lowerer, Stop};
use crate::data::ty::{Form, Shape, Ty};

impl Lowerer<'_, '_> {
    fn mismatch(&self) -> Stop {
        self.refuse("this conversion", "write it out: name the field, or call the method that converts")
    }

    /// Whether `value` can be of the type `ty`, as it stands.
    fn fits(&mut self, value: &Val, ty: &Ty) -> Lowered<bool> {
        let mut all = |values: &[Val], types: &mut dyn Iterator<Item = &Ty>| {
            values.iter().zip(types).try_fold(true, |all, (value, ty)| Ok::<_, Stop>(all && self.fits(value, ty)?))
        };
        Ok(match (value.tag(), ty) {
            _ if *value == Val::Unset => true,
            (Some(Tag::Record(own)), Ty::Record(shape, _, variants)) if own == shape && shape.is_enum => {
                let mut payloads = value.children()[1..].iter().zip(variants.iter());
                payloads.try_fold(true, |fit, (payload, fields)| {
                    Ok::<_, Stop>(fit && all(payload.children(), &mut fields.iter())?)
                })?
            }
            (Some(Tag::Record(own)), Ty::Record(shape, _, fields)) => {
                own == shape
                    && value.children().len() == fields[0].len()
                    && all(value.children(), &mut fields[0].iter())?
            }
            (Some(Tag::Array(_)), Ty::Array(element, len)) => {
                value.children().len() == *len && all(value.children(), &mut std::iter::repeat(&**element))?
            }
            (Some(Tag::Stored(own) | Tag::Buffer { element: own, holds: Holds::One, .. }), _) => {
                own.stored() == ty.stored()
            }
            (Some(Tag::Elements(_, Some(own)) | Tag::Buffer { holds: Holds::Array(own), .. }), Ty::Array(_, len)) => {
                own == len
            }
            (Some(Tag::Elements(_, None)), Ty::Slice(_) | Ty::Vec(_))
            | (Some(Tag::Buffer { holds: Holds::Vec, .. }), Ty::Vec(_)) => true,
            (Some(Tag::Host(own)), Ty::Host(host)) => own == host,
            // Behind a `&`, a `&mut` is held as a `&`.
            (Some(Tag::Shared(_)), Ty::Ref(_, referent)) | (Some(Tag::Lent), Ty::Ref(Access::Mutable, referent)) => {
                self.fits(&value.child(0), referent)?
            }
            (Some(Tag::Pointer(..)), Ty::Ref(Access::Mutable, referent)) => match self.target(value) {
                Some(target) => self.peek(&target).and_then(|value| self.fits(&value, referent))?,
                None => true,
            },
            (None, Ty::Scalar(scalar, _)) => matches!(value, Val::Leaf(leaf) if self.ir.scalar(*leaf) == Some(*scalar)),
            _ => false,
        })
    }

    /// `value` as the type that rustc gave it. Anything but a coercion of a reference is refused.
    pub(super) fn coerce(&mut self, value: Val, ty: &Ty) -> Lowered {
        if self.fits(&value, ty)? {
            return Ok(value);
        }
        if let Some(Ty::Unsupported(what, remedy)) = ty.find(&|part| matches!(part, Ty::Unsupported(..))) {
            return Err(self.refuse(what, remedy));
        }
        let coerced = match (ty, self.target(&value)) {
            // A block that rustc knows never to end passes for any type.
            _ if value.is_unit() => return Err(self.unreachable()),
            (Ty::Ref(access, referent), Some(mut place)) => {
                while self.through_references(place.clone())?.1.len() > referent.reference_depth() {
                    place = self.deref(&place)?;
                }
                if let Ty::Slice(_) = **referent {
                    place = self.slice(&place)?;
                }
                if let Some(array_ref) = referent.shape().filter(|shape| shape.is("ndarray", "ArrayRef"))
                    && self.shape_at(&place)?.is_some_and(Shape::is_strided)
                {
                    place = self.as_array_ref(&place, array_ref)?;
                }
                self.borrow(&place, *access)?
            }
            (Ty::Record(shape, _, variants), _) if value.shape() == Some(shape) => {
                let payloads = variants.iter().map(|fields| Ty::tuple(fields.clone()));
                let types: Vec<Ty> = if shape.is_enum { payloads.collect() } else { variants[0].clone() };
                let (tag, parts) = value.children().split_at(usize::from(shape.is_enum));
                let parts = parts.iter().zip(&types).map(|(part, ty)| self.coerce(part.clone(), ty));
                value.with_children([tag.to_vec(), parts.collect::<Lowered<_>>()?].concat())
            }
            (Ty::Array(element, _), _) => value.try_map(|item| self.coerce(item.clone(), element))?,
            _ => value,
        };
        if self.fits(&coerced, ty)? { Ok(coerced) } else { Err(self.mismatch()) }
    }

    /// The IR types of a value.
    pub(super) fn flat_types(&self, ty: &Ty, form: Form) -> Lowered<Vec<Type>> {
        let mut types = Vec::new();
        ty.flatten(form, &mut types).ok_or_else(|| self.spill(Clash(Vec::new())))?;
        Ok(types)
    }

    /// Appends the IR values that stand for `value`, which is in that form.
    pub(super) fn flatten(&mut self, value: &Val, ty: &Ty, form: Form, values: &mut Vec<Value>) -> Lowered<()> {
        let (first, types) = (values.len(), self.flat_types(ty, form)?);
        let value = if form == Form::Owned { self.coerce(value.clone(), ty)? } else { value.clone() };
        self.flatten_parts(&value, ty, form, values)?;
        if values[first..].iter().map(|&value| self.ir.ty(value)).eq(types) { Ok(()) } else { Err(self.mismatch()) }
    }

    fn flatten_parts(&mut self, value: &Val, ty: &Ty, form: Form, values: &mut Vec<Value>) -> Lowered<()> {
        match (value.tag(), ty, value.children()) {
            (Some(Tag::Stored(_)), _, [Val::Leaf(view), Val::Leaf(index)]) => {
                let (view, index) = (self.ir.value(*view), self.ir.value(*index));
                values.push(view.subview(index, self.wrapping(|| index + 1)).id());
            }
            (Some(Tag::Pointer(cell, _)), ..) => return Err(self.spill(Clash(vec![*cell]))),
            (Some(Tag::Shared(_)), Ty::Ref(_, referent), [target]) => {
                self.flatten_parts(target, referent, Form::Borrowed, values)?
            }
            (Some(Tag::Lent), Ty::Ref(_, referent), [target]) => {
                self.flatten_parts(target, referent, Form::Lent, values)?
            }
            (Some(Tag::Record(_)), Ty::Record(shape, _, variants), [Val::Leaf(tag), payloads @ ..])
                if shape.is_enum =>
            {
                values.push(*tag);
                for (payload, fields) in payloads.iter().zip(variants.iter()) {
                    self.flatten_parts(payload, &Ty::tuple(fields.clone()), form, values)?;
                }
            }
            (Some(Tag::Record(_)), Ty::Record(shape, _, variants), fields) if !shape.is_enum => {
                fields
                    .iter()
                    .zip(&variants[0])
                    .try_for_each(|(field, ty)| self.flatten_parts(field, ty, form, values))?;
            }
            (Some(Tag::Array(_)), Ty::Array(element, _), items) => {
                items.iter().try_for_each(|item| self.flatten_parts(item, element, form, values))?;
            }
            (_, _, [Val::Leaf(leaf)]) => values.push(*leaf),
            _ => match value {
                Val::Leaf(leaf) => values.push(*leaf),
                _ => values.extend(self.flat_types(ty, form)?.into_iter().map(|ty| self.placeholder(ty))),
            },
        }
        Ok(())
    }

    /// The value that the next of `values` stand for. Its references are taken to be lasting.
    pub(super) fn unflatten(&self, ty: &Ty, form: Form, values: &mut dyn Iterator<Item = Value>) -> Val {
        let mut next = || values.next().map_or(Val::Unset, Val::Leaf);
        let len = if let Ty::Array(_, len) = ty { Some(*len) } else { None };
        match (ty, form) {
            (Ty::Slice(element) | Ty::Array(element, _), Form::Lent) if ty.scalars() != Some(0) => {
                Tag::Elements((**element).clone(), len).of([next()])
            }
            (_, Form::Lent) if let Some((shape, fields)) = ty.lent_array() => {
                Tag::Record(shape).of(fields.map(|(field, form)| self.unflatten(&field, form, values)))
            }
            (_, Form::Lent) if ty.is_storable() => Tag::Stored(ty.clone()).of([next(), self.count(0).into()]),
            (Ty::Scalar(..), _) => next(),
            (Ty::Record(shape, _, variants), _) => {
                let tag = shape.is_enum.then(next);
                let mut fields =
                    |fields: &Vec<Ty>| fields.iter().map(|ty| self.unflatten(ty, form, values)).collect::<Vec<_>>();
                Tag::Record(shape).of(match tag {
                    Some(tag) => {
                        [tag].into_iter().chain(variants.iter().map(|variant| Val::tuple(fields(variant)))).collect()
                    }
                    None => fields(&variants[0]),
                })
            }
            (Ty::Array(element, len), _) if !ty.is_long_array() => {
                Tag::Array((**element).clone()).of((0..*len).map(|_| self.unflatten(element, form, values)))
            }
            (Ty::Array(element, _) | Ty::Slice(element) | Ty::Vec(element), _) => match (form, (**element).clone()) {
                (Form::Borrowed, element) => Tag::Elements(element, len),
                (_, element) => {
                    Tag::Buffer { element, holds: len.map_or(Holds::Vec, Holds::Array), is_pinned: form == Form::Lent }
                }
            }
            .of([next()]),
            (Ty::Ref(Access::Mutable, referent), Form::Owned) => {
                Tag::Lent.of([self.unflatten(referent, Form::Lent, values)])
            }
            (Ty::Ref(_, referent), _) => {
                Tag::Shared(Origin::Lasting).of([self.unflatten(referent, Form::Borrowed, values)])
            }
            (Ty::Host(host), _) => Tag::Host(*host).of([next()]),
            (Ty::Never | Ty::Unsupported(..), _) => Val::Unset,
        }
    }

    /// The borrowed form of the constant in `slot`.
    pub(super) fn constant(&mut self, slot: usize) -> Lowered {
        let ty = self.ty(slot)?;
        let Some(data) = &self.request.function.witness.slots[slot].constant else {
            return Err(self.refuse("a variable that a macro declared", "write the `let` out"));
        };
        let values = data.iter().zip(self.flat_types(ty, Form::Borrowed)?).map(|(datum, ty)| match datum {
            Datum::Scalar(literal) => self.ir.emit_literal(*literal).id(),
            Datum::Array(array) => self.ir.emit_data(array.clone()).id(),
            datum => self.host_constant(datum.clone(), ty),
        });
        let value = self.unflatten(ty, Form::Borrowed, &mut values.collect::<Vec<_>>().into_iter());
        Ok(self.without_other_variants(&value))
    }

    pub(super) fn host_constant(&self, datum: Datum, ty: Type) -> Value {
        let text = if let Datum::Host(value) = &datum { value.get::<String>() } else { None };
        let name = text.map_or("a constant".to_owned(), |text| format!("{text:?}"));
        let host = Host::new(name, Signature::new([], [ty]), Effects::empty(), move |_, _| Ok(vec![datum.clone()]));
        self.ir.emit(Op::Call(overdub_ir::Callee::Host(host), Default::default())).id()
    }

    fn without_other_variants(&self, value: &Val) -> Val {
        let variant = match (value.shape(), value.child(0)) {
            (Some(shape), Val::Leaf(tag)) if shape.is_enum => self.ir.literal(tag).map(|tag| tag.bits() as usize),
            _ => None,
        };
        let is_kept = |child: usize| variant.is_none_or(|variant| child == 0 || child == variant + 1);
        let children = value.children().iter().enumerate();
        value.with_children(
            children.map(|(child, part)| if is_kept(child) { self.without_other_variants(part) } else { Val::Unset }),
        )
    }
}
