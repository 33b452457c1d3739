//! What std, `num-traits`, `num-complex` and the arrays provide, written out as IR. Whatever is missing here is a host
//! call.

mod adaptors;
mod arrays;
mod complex;
mod consumers;
mod iterators;
mod options;
mod scalars;
mod slices;
mod strided;

use overdub_ir::{Access, Op, ScalarOp};

pub(super) use self::arrays::{is_array_constructor, is_array_index};
pub(super) use self::iterators::{Adaptor, Items};
pub(super) use self::options::std_enum;
pub(super) use self::scalars::may_be_std_method;
use super::memory::vec_of;
use super::methods::Call;
use super::operators::op_of_method;
use super::place::Place;
use super::value::{Holds, Tag, Val};
use super::{Lowered, Lowerer};
use crate::data::ty::{Form, HostTy, Shape, Ty};
use crate::reflect::names::Name;
use crate::reflect::witness::Nature;

/// Whether `name` is a method of `str` or `String` that only computes.
pub(super) fn is_text_method(name: &str) -> bool {
    let names = "len is_empty push push_str pop clear truncate insert insert_str remove to_string to_owned as_str trim \
        trim_start trim_end to_uppercase to_lowercase repeat replace contains starts_with ends_with find as_bytes";
    is_among(names, name)
}

pub(super) fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

impl Lowerer<'_, '_> {
    /// Lowers a call of a library's method. With `None`, the arguments have not been evaluated.
    pub(in super::super) fn library_method(&mut self, call: &Call) -> Lowered<Option<Val>> {
        let base = self.peek(&call.base)?;
        if let Some(Tag::Iterator(_) | Tag::Range { .. }) = base.tag() {
            return self.iterator_method(call);
        }
        if call.method.name == "clone" {
            return self.clone_method(call);
        }
        if let ("into", Some(from), Some(to), true) =
            (call.method.name, call.ty, call.result, call.method.namesakes.is_empty())
            && call.layers.is_empty()
            && let Some(instance) = self.annotated_impl("From", "from", &[from], Some(to))
        {
            return self.read(&call.base).and_then(|value| self.call_annotated(instance, vec![value])).map(Some);
        }
        let is_scalar = match base.tag() {
            Some(Tag::Stored(ty) | Tag::Buffer { element: ty, holds: Holds::One, .. }) => matches!(ty, Ty::Scalar(..)),
            tag => tag.is_none(),
        };
        match self.shape_at(&call.base)? {
            _ if is_scalar => self.scalar_method(call),
            _ if call.nature != Nature::Concrete => Ok(None),
            Some(shape) if shape.is("num_complex", "Complex") => self.complex_method(call),
            Some(shape) if shape == Shape::ARRAY => self.array_method(call),
            Some(shape) if shape.is_strided() => self.strided_method(call),
            Some(shape) if shape.is_enum && shape.module == "core" => self.enum_method(call, shape),
            Some(_) => self.ordering_method(call),
            None if matches!(
                base.tag(),
                Some(Tag::Array(_) | Tag::Elements(..) | Tag::Buffer { .. } | Tag::Stored(_))
            ) =>
            {
                self.slice_method(call)
            }
            None => Ok(None),
        }
    }

    fn clone_method(&mut self, call: &Call) -> Lowered<Option<Val>> {
        let Some(ty) = call.result.filter(|&ty| call.ty.is_some_and(|own| own.referent() == ty)) else {
            return Ok(None);
        };
        // A crate's own `clone` for this type shows as a type that doesn't derive it.
        let has_inherent = call.method.namesakes.iter().any(|namesake| namesake.1 != "Clone");
        if has_inherent || call.layers.len() > 1 || !Self::derives(ty, "Clone") {
            return Ok(None);
        }
        let value = self.observe(&call.base)?;
        self.duplicate(&value).map(Some)
    }

    pub(in super::super) fn check_derived_clone(&self, ty: &Ty) -> Lowered<()> {
        if Self::derives(ty, "Clone") {
            Ok(())
        } else {
            Err(self.refuse("cloning elements that have their own `Clone`", "derive `Clone`"))
        }
    }

    /// `cmp` and `partial_cmp` of tuples and derived types.
    fn ordering_method(&mut self, call: &Call) -> Lowered<Option<Val>> {
        let of_trait = match call.method.name {
            "cmp" => "Ord",
            "partial_cmp" => "PartialOrd",
            _ => return Ok(None),
        };
        let other = call.method.arguments.first().and_then(|node| self.known_ty(node.1));
        let is_known = call
            .ty
            .zip(other)
            .is_some_and(|(own, other)| own.referent() == other.referent() && Self::derives(own, of_trait));
        if !is_known || call.method.namesakes.iter().any(|namesake| namesake.1 != of_trait) {
            return Ok(None);
        }
        let (a, b) = (self.observe(&call.base)?, self.expr(call.method.arguments[0])?);
        let order = self.snapshot(&b).and_then(|b| self.structural_order(&a, &b))?;
        Ok(Some(if of_trait == "Ord" {
            self.ordering(order)
        } else {
            self.option(order.ne(2), self.ordering(order.min(1)))
        }))
    }

    /// Lowers a call of a library's function by its path. With `None`, nothing has been emitted.
    pub(in super::super) fn library_function(
        &mut self,
        name: &Name,
        arguments: &[Val],
        result: Option<&Ty>,
    ) -> Lowered<Option<Val>> {
        let target =
            |lowerer: &Self, place: usize| arguments.get(place).and_then(|reference| lowerer.target(reference));
        Ok(Some(match (&*name.path, arguments, result) {
            ("core::mem::swap", ..) if let (Some(a), Some(b)) = (target(self, 0), target(self, 1)) => {
                self.swap(&a, &b)?
            }
            ("core::mem::replace", [_, new], _) if let Some(place) = target(self, 0) => {
                self.replace(&place, new.clone())?
            }
            ("core::mem::take", _, Some(ty)) if let (Some(place), Some(new)) = (target(self, 0), self.default(ty)) => {
                self.replace(&place, new)?
            }
            ("core::mem::drop", [value], _) => {
                self.drop(value);
                Val::unit()
            }
            ("core::hint::black_box" | "core::convert::identity", [value], _) => value.clone(),
            ("core::default::Default::default", [], Some(ty)) => return Ok(self.default(ty)),
            ("alloc::vec::Vec::with_capacity", [len], Some(ty @ Ty::Vec(element))) => {
                self.check_capacity(element, self.leaf(len)?);
                return Ok(self.default(ty));
            }
            ("alloc::vec::Vec::new", _, Some(ty)) => return Ok(self.default(ty)),
            ("core::convert::From::from", [elements], Some(ty)) if ty.shape() == Some(Shape::ARRAY) => {
                return self.array_from(elements, ty);
            }
            ("core::cmp::min" | "core::cmp::max", [Val::Leaf(_), Val::Leaf(_)], _) => {
                return self.arithmetic(if name.function == "min" { ScalarOp::Min } else { ScalarOp::Max }, arguments);
            }
            _ if name.is_std()
                && let Some(op) = op_of_method(name.parent(), &name.function) =>
            {
                return self.arithmetic(op, arguments);
            }
            _ if name.path.starts_with("num_complex::") => {
                return self.complex_function(&name.function, arguments, result);
            }
            _ => return self.scalar_function(name, arguments, result),
        }))
    }

    /// What `Default` gives, where that is zeros and empty `Vec`s.
    fn default(&mut self, ty: &Ty) -> Option<Val> {
        Some(match ty {
            Ty::Scalar(scalar, _) => self.ir.emit_literal(overdub_ir::Literal::from_bits(*scalar, 0)).into(),
            Ty::Vec(element) => vec_of(element, self.allocate(element, self.count(0))),
            Ty::Record(shape, ..) if shape.is("core", "Option") => self.none(),
            Ty::Record(shape, _, fields) if !shape.is_enum && shape.derives.contains(&"Default") => {
                Tag::Record(shape).of(fields[0].iter().map(|field| self.default(field)).collect::<Option<Vec<_>>>()?)
            }
            Ty::Array(element, len) if !ty.is_long_array() => Tag::Array((**element).clone())
                .of((0..*len).map(|_| self.default(element)).collect::<Option<Vec<_>>>()?),
            Ty::Host(HostTy::TEXT) => {
                let empty = overdub_ir::Datum::Host(overdub_ir::HostValue::new(String::new()));
                self.unflatten(ty, Form::Owned, &mut [self.host_constant(empty, HostTy::TEXT.ir())].into_iter())
            }
            _ => return None,
        })
    }

    fn replace(&mut self, place: &Place, new: Val) -> Lowered {
        let old = self.extract(place)?;
        self.write(place, new).map(|()| old)
    }

    fn swap(&mut self, a: &Place, b: &Place) -> Lowered {
        let (first, second) = (self.extract(a)?, self.extract(b)?);
        self.write(a, second)?;
        self.write(b, first).map(|()| Val::unit())
    }

    /// Evaluates the arguments of a method that takes this many.
    fn arguments<const N: usize>(&mut self, call: &Call) -> Lowered<[Val; N]> {
        let arguments = self.exprs(call.method.arguments)?;
        arguments
            .try_into()
            .map_err(|_| self.refuse(format!("`{}` with these arguments", call.method.name), "call std's method"))
    }

    fn shared(&mut self, value: &Val) -> Lowered {
        self.borrow(&Place::fixed(value.clone(), Access::Shared, super::value::Origin::Short), Access::Shared)
    }

    /// A crate may implement `FromIterator` or `Extend` of its own items for a `Vec` of others.
    fn check_item(&mut self, item: &Val, element: &Ty) -> Lowered<()> {
        self.coerce(item.clone(), element).map(drop)
    }

    fn push(&mut self, buffer: overdub_ir::Expr<'_>, item: &Val, element: &Ty) -> Lowered<()> {
        let packed = self.check_item(item, element).and_then(|()| self.packed(item, element))?;
        self.ir.push(Op::Push(buffer.id(), packed));
        self.drop(item);
        Ok(())
    }
}
