//! Expressions, in rustc's order of evaluation.

use std::hash::{DefaultHasher, Hash, Hasher};

use overdub_ir::{Access, Expr, Literal, Op, Scalar};

use super::library::is_array_index;
use super::memory::vec_of;
use super::place::Place;
use super::scope::Cell;
use super::value::{Holds, Origin, Tag, Val};
use super::{Lowered, Lowerer};
use crate::data::ty::{Shape, Ty};
use crate::reflect::syntax::{Kind, Node, Number, Purpose, Span};

/// The failure that is all of `node`.
fn lone_failure(node: Node) -> Option<Node> {
    match node.2 {
        Kind::Fail(_) => Some(node),
        Kind::Format(format) if format.purpose == Purpose::Failure => Some(node),
        Kind::Block(&[only], None) | Kind::Block(&[], Some(only)) => lone_failure(only),
        _ => None,
    }
}

fn is_place(node: Node) -> bool {
    matches!(
        node.2,
        Kind::Variable(_) | Kind::Shadowed(_) | Kind::Constant | Kind::Deref(_) | Kind::Index(..) | Kind::Field(..)
    )
}

impl<'a> Lowerer<'a, '_> {
    /// Extends the path by a node's address or a loop's number.
    pub(super) fn descend(&mut self, step: usize) {
        let mut hasher = DefaultHasher::new();
        (self.path.0, step).hash(&mut hasher);
        self.path = (hasher.finish(), 0);
    }

    /// Runs `lower` with the location and path of `node`.
    fn inside<T>(&mut self, node: Node, lower: impl FnOnce(&mut Self) -> Lowered<T>) -> Lowered<T> {
        let (location, path) = (self.ir.location(), self.path);
        self.descend(std::ptr::from_ref(node).addr());
        self.locate(node.0);
        let lowered = stacker::maybe_grow(256 << 10, 4 << 20, || lower(self));
        self.ir.set_location(location.as_ref());
        self.path = path;
        lowered
    }

    pub(super) fn expr(&mut self, node: Node) -> Lowered {
        if let Some(value) = self.evaluated(node) {
            return Ok(value);
        }
        self.inside(node, |lowerer| {
            if is_place(node) {
                let read = |lowerer: &mut Self| {
                    lowerer.named_place(node, Access::Shared).and_then(|place| lowerer.read(&place))
                };
                return lowerer.element_at_site(node, read);
            }
            let value = lowerer.computed(node)?;
            // This also checks the translation against rustc's types.
            match lowerer.known_ty(node.1) {
                Some(ty) => lowerer.coerce(value, ty),
                None => Ok(value),
            }
        })
    }

    pub(super) fn place(&mut self, node: Node) -> Lowered<Place> {
        self.place_for(node, Access::Shared)
    }

    /// The place that `node` is. `access` chooses between an annotated `index` and `index_mut`.
    pub(super) fn place_for(&mut self, node: Node, access: Access) -> Lowered<Place> {
        if is_place(node) && self.evaluated(node).is_none() {
            return self.inside(node, |lowerer| lowerer.named_place(node, access));
        }
        let value = self.expr(node)?;
        self.inside(node, |lowerer| lowerer.hold(value))
    }

    pub(super) fn exprs(&mut self, nodes: &[Node]) -> Lowered<Vec<Val>> {
        nodes.iter().map(|node| self.expr(node)).collect()
    }

    pub(super) fn scalar(&mut self, node: Node) -> Lowered<Expr<'a>> {
        self.expr(node).and_then(|value| self.leaf(&value))
    }

    /// The type of a node that was probed.
    pub(super) fn node_ty(&self, node: Node) -> Lowered<&'static Ty> {
        node.1.map_or_else(|| Err(self.refuse("a closure in this place", "call it here instead")), |slot| self.ty(slot))
    }

    fn named_place(&mut self, node: Node, access: Access) -> Lowered<Place> {
        let slots = &self.request.function.witness.slots;
        match node.2 {
            Kind::Variable(variable) => Ok(Place::cell(Cell::Variable(self.frame, variable))),
            Kind::Shadowed(slot) => {
                Ok(Place::cell(Cell::Variable(self.frame, slots[slot].variable.expect("the witness recorded it"))))
            }
            Kind::Constant => {
                let slot = node.1.expect("constants are probed");
                let is_function = slots[slot].ty.is_none() && slots[slot].size == 0 && slots[slot].constant.is_some();
                let value = if is_function { Tag::Function(slot).of([]) } else { self.constant(slot)? };
                Ok(Place::fixed(value, Access::Shared, Origin::Lasting))
            }
            Kind::Deref(operand) => self.place(operand).and_then(|place| self.deref(&place)),
            Kind::Field(base, name) => {
                let (place, _) = self.place_for(base, access).and_then(|place| self.through_references(place))?;
                self.field(&place, name)
            }
            Kind::Index(base, index, brackets) => self.index(base, index, brackets, access),
            _ => unreachable!("it is a place"),
        }
    }

    /// The shape of the tuple, struct or enum in `place`.
    pub(super) fn shape_at(&mut self, place: &Place) -> Lowered<Option<&'static Shape>> {
        let value = self.peek(place)?;
        Ok(match value.tag() {
            Some(
                Tag::Stored(Ty::Record(shape, ..))
                | Tag::Buffer { element: Ty::Record(shape, ..), holds: Holds::One, .. },
            ) => Some(shape),
            None if value == Val::Unset => return Err(self.unreachable()),
            _ => value.shape(),
        })
    }

    fn field(&mut self, place: &Place, name: &str) -> Lowered<Place> {
        if let (Some(Tag::Range { .. }), "start" | "end") = (self.peek(place)?.tag(), name) {
            return self.member(place, usize::from(name == "end"));
        }
        let (shape, module) = (self.shape_at(place)?, self.request.function.instance.definition.module);
        // Where a field can't be seen, its name means a field of what the type dereferences to.
        let is_visible = |shape: &Shape, field: usize| {
            let is_inside =
                module.strip_prefix(shape.module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"));
            !shape.has_deref || is_inside || shape.variants[0].fields[field].1
        };
        match shape
            .filter(|shape| !shape.is_enum)
            .and_then(|shape| shape.field(0, name).filter(|&field| is_visible(shape, field)))
        {
            Some(field) => self.member(place, field),
            None => Err(self.refuse(
                format!("the field `{name}`, which is behind a `Deref` or in an opaque type,"),
                "name each field on the way, or read it in an unannotated callee",
            )),
        }
    }

    fn index(&mut self, base: Node, index: Node, brackets: Span, access: Access) -> Lowered<Place> {
        let (place, _) = self.place_for(base, access).and_then(|place| self.through_references(place))?;
        if self.peek(&place)?.is_array()
            && let Some(ty) = self.known_ty(index.1).filter(|ty| is_array_index(ty))
        {
            let index = self.index_at_site(base, index, access)?;
            self.locate(brackets);
            return self.array_element(&place, index, ty);
        }
        if let Some(whole @ Ty::Record(..)) = self.known_ty(base.1).map(Ty::referent) {
            let (of_trait, method) =
                if access == Access::Shared { ("Index", "index") } else { ("IndexMut", "index_mut") };
            let types = [&Ty::Ref(access, whole.clone().into()), self.node_ty(index)?];
            let refuse = || self.refuse("indexing this type", &format!("put #[overdub] on its impl of `{of_trait}`"));
            let instance = self.annotated_impl(of_trait, method, &types, None).ok_or_else(refuse)?;
            let arguments = vec![self.borrow(&place, access)?, self.index_at_site(base, index, access)?];
            let reference = self.call_annotated(instance, arguments)?;
            return self.target(&reference).ok_or_else(|| self.unreachable());
        }
        let (place, index) = (self.checked_array(place)?, self.index_at_site(base, index, access)?);
        // rustc reports a failure in a call of `Index` at the brackets.
        if index.tag().is_some() || matches!(self.known_ty(base.1).map(Ty::referent), Some(Ty::Vec(_))) {
            self.locate(brackets);
        }
        match index.tag() {
            Some(Tag::Range { .. }) => self.subslice(&place, &index),
            _ => {
                self.sequence(&place)?;
                let index = self.leaf(&index)?;
                self.element(&place, index, true)
            }
        }
    }

    /// An array that is itself an element is checked before its own index is evaluated.
    fn checked_array(&mut self, place: Place) -> Lowered<Place> {
        match self.peek(&place)?.tag() {
            Some(Tag::Stored(Ty::Array(..))) => self.sequence(&place).map(|elements| place.holding(elements)),
            _ => Ok(place),
        }
    }

    fn computed(&mut self, node: Node) -> Lowered {
        match node.2 {
            Kind::Literal(ref number, slot, is_under_cast) => self.literal(number, slot, is_under_cast),
            Kind::Unary(operator, operand, site) => self.unary(operator, operand, site, node),
            Kind::Borrow(is_mutable, operand) => {
                let access = if is_mutable { Access::Mutable } else { Access::Shared };
                let mut place = self.place_for(operand, access)?;
                let wants_slice =
                    matches!(self.known_ty(node.1), Some(Ty::Ref(_, referent)) if matches!(**referent, Ty::Slice(_)));
                if wants_slice && !self.peek(&place)?.is_reference() {
                    if let (false, Place::Fixed(fixed)) = (is_mutable, &mut place) {
                        fixed.access = Access::Shared;
                    }
                    place = self.slice(&place)?;
                }
                self.borrow(&place, access)
            }
            Kind::Binary(left, operator, right, site) => self.binary(left, operator, right, site, node),
            Kind::Logic(left, is_or, right) => {
                let (left, decided) = (self.scalar(left)?, |lowerer: &mut Self| Ok(lowerer.truth(is_or).into()));
                let right = |lowerer: &mut Self| lowerer.expr(right);
                if is_or { self.branch(left, decided, right) } else { self.branch(left, right, decided) }
            }
            Kind::Assign(target, value) => self.assign(target, value).map(|()| Val::unit()),
            Kind::Compound(target, operator, value, site) => {
                self.compound(target, operator, value, site).map(|()| Val::unit())
            }
            Kind::Cast(operand) => self.expr(operand).and_then(|value| self.cast(value, self.node_ty(node)?)),
            Kind::Tuple(fields) => self.exprs(fields).map(Val::tuple),
            Kind::Array(items) | Kind::Vec(items) => {
                self.exprs(items).and_then(|items| self.collection(items, self.node_ty(node)?))
            }
            Kind::ArrayOf(slot, items) => {
                let ty = Ty::Array(self.ty(slot)?.clone().into(), items.len());
                self.exprs(items).and_then(|items| self.collection(items, &ty))
            }
            Kind::Repeat(item) => self.expr(item).and_then(|item| self.repeated(item, None, self.node_ty(node)?)),
            Kind::VecRepeat(item, len) => {
                let (item, len) = (self.expr(item)?, self.scalar(len)?);
                self.repeated(item, Some(len), self.node_ty(node)?)
            }
            Kind::Struct(variant, fields, rest) => self.structure(variant, fields, rest, self.node_ty(node)?),
            Kind::Range(start, end, is_closed) => {
                let tag = Tag::Range { has_start: start.is_some(), has_end: end.is_some(), is_closed };
                let mut bound = |bound: Option<Node>| bound.map_or(Ok(Val::Unset), |bound| self.expr(bound));
                Ok(tag.of([bound(start)?, bound(end)?]))
            }
            Kind::Call(slot, callee, arguments, site) => self.call(slot, callee, arguments, site, node),
            Kind::Method(method) => self.method(method, node),
            Kind::Closure(closure) => self.closure(closure),
            Kind::Format(format) => self.format(format),
            Kind::Fail(message) => Err(self.fail(message)),
            Kind::Skipped(inner) => {
                let was_skipping = std::mem::replace(&mut self.is_skipping, true);
                let value = self.expr(inner);
                self.is_skipping = was_skipping;
                value
            }
            _ => self.control(node),
        }
    }

    fn control(&mut self, node: Node) -> Lowered {
        match node.2 {
            Kind::Block(statements, tail) => self.scoped(|lowerer| {
                lowerer.owning_temporaries(|lowerer| {
                    statements
                        .iter()
                        .try_for_each(|statement| lowerer.expr(statement).map(|value| lowerer.drop(&value)))
                })?;
                tail.map_or(Ok(Val::unit()), |tail| lowerer.expr(tail))
            }),
            Kind::Labelled(id, body) => self.labelled(Some(id), |lowerer, _| lowerer.expr(body)),
            Kind::Let(pattern, value, otherwise) => self.let_statement(pattern, value, otherwise).map(|()| Val::unit()),
            Kind::Matches(pattern, value) => {
                let place = self.scrutinee(value)?;
                self.test_and_bind(pattern, &place).map(Val::from)
            }
            Kind::If(condition, then, otherwise) => self.scoped(|lowerer| lowerer.if_expr(condition, then, otherwise)),
            Kind::Match(value, arms) => self.scrutinee(value).and_then(|place| self.arms(&place, arms)),
            Kind::Loop(id, condition, body) => {
                let depth = self.targets.len();
                self.repeat(Some(id), None, &mut |lowerer, _| {
                    if let Some(condition) = condition {
                        let holds = lowerer.scalar(condition)?;
                        lowerer.guard(holds, false, |lowerer| lowerer.leave(depth, Val::unit()))?;
                    }
                    lowerer.expr(body).map(drop)
                })
            }
            Kind::For(id, pattern, items, body) => {
                let items = self.iterable(items)?;
                self.drive(items, Some(id), &mut |lowerer, item| {
                    lowerer.bind_value(pattern, item).and_then(|()| lowerer.expr(body)).map(drop)
                })?;
                Ok(Val::unit())
            }
            Kind::Break(id, value) => {
                let value = value.map_or(Ok(Val::unit()), |value| self.expr(value))?;
                let value = if id == 0 { self.coerce(value, self.request.function.result()?)? } else { value };
                Err(self.leave(self.depth_of(id), value))
            }
            Kind::Continue(id) => Err(self.jump_into(self.depth_of(id))),
            Kind::Try(operand, id, result, site) => self.attempt(operand, id, result, site),
            _ => unreachable!("the other kinds are lowered before"),
        }
    }

    fn if_expr(&mut self, condition: Node, then: Node, otherwise: Option<Node>) -> Lowered {
        let holds = self.scalar(condition)?;
        let (fails, failure, rest) = match (lone_failure(then), otherwise.and_then(lone_failure)) {
            (Some(failure), _) => (true, failure, otherwise),
            (_, Some(failure)) => (false, failure, Some(then)),
            _ => {
                return self.branch(
                    holds,
                    |lowerer| lowerer.expr(then),
                    |lowerer| otherwise.map_or(Ok(Val::unit()), |node| lowerer.expr(node)),
                );
            }
        };
        let is = |wanted: bool| match self.known(holds) {
            Some(known) => self.truth(known == wanted),
            None => {
                if wanted {
                    holds
                } else {
                    !holds
                }
            }
        };
        match failure.2 {
            Kind::Fail(message) if self.known(holds).is_none() => {
                let passes = is(!fails);
                self.inside(failure, |lowerer| {
                    lowerer.assert(passes, message);
                    Ok(())
                })?;
            }
            _ => self.fail_if(is(fails), |lowerer| lowerer.expr(failure))?,
        }
        rest.map_or(Ok(Val::unit()), |node| self.expr(node))
    }

    pub(super) fn number(&self, number: &Number, ty: Scalar) -> Lowered<Expr<'a>> {
        let literal = match number {
            Number::Int(value) => Some(Literal::from_int(ty, *value)),
            Number::Float(text) if ty == Scalar::F32 => text.parse::<f32>().ok().map(Literal::from),
            Number::Float(text) => text.parse::<f64>().ok().map(Literal::from),
        };
        Ok(self.ir.emit_literal(literal.ok_or_else(|| self.refuse("this literal", "write it in decimal"))?))
    }

    fn literal(&self, number: &Number, slot: usize, is_under_cast: bool) -> Lowered {
        let &Ty::Scalar(probed, _) = self.ty(slot)? else { return Err(self.refuse("this literal", "use a scalar")) };
        let ty = match number {
            Number::Int(_) if is_under_cast && probed == Scalar::Char => Scalar::U8,
            Number::Int(_) if is_under_cast && !probed.is_int() => Scalar::I32,
            _ => probed,
        };
        self.number(number, ty).map(Val::from)
    }

    fn cast(&mut self, value: Val, to: &Ty) -> Lowered {
        let &Ty::Scalar(scalar, _) = to else { return self.coerce(value, to) };
        let Some(shape) = value.shape().filter(|shape| shape.is_enum) else {
            return Ok(self.leaf(&value)?.cast(scalar).into());
        };
        let (tag, mut numbers) =
            (self.part(&value, 0)?, shape.variants.iter().map(|variant| variant.discriminant).zip(0..));
        if numbers.clone().all(|(number, place)| number == place) {
            return Ok(tag.cast(scalar).into());
        }
        let constant = |number| self.ir.emit_literal(Literal::from_int(scalar, number));
        let first = constant(numbers.next().map_or(0, |first| first.0));
        Ok(numbers.fold(first, |other, (number, place)| tag.eq(place).select(constant(number), other)).into())
    }

    fn assign(&mut self, target: Node, value: Node) -> Lowered<()> {
        let (value, place) = (self.expr(value)?, self.place_for(target, Access::Mutable)?);
        let value = if let Some(ty) = self.known_ty(target.1) { self.coerce(value, ty)? } else { value };
        // A closure can go on using a variable's old value only if it moved that, or borrowed through it.
        if let (Place::Cell(cell, _), Some(_)) = (&place, value.tag()) {
            self.spend_closures(*cell);
        }
        self.write(&place, value)
    }

    /// An array or `Vec` of `items`.
    pub(super) fn collection(&mut self, items: Vec<Val>, ty: &Ty) -> Lowered {
        let (Ty::Array(element, _) | Ty::Vec(element)) = ty else {
            return Err(self.refuse("this collection", "use an array or a `Vec`"));
        };
        let items = items.into_iter().map(|item| self.coerce(item, element)).collect::<Lowered<Vec<_>>>()?;
        let holds = match ty {
            Ty::Vec(_) => Holds::Vec,
            _ if ty.is_long_array() => Holds::Array(items.len()),
            _ => return Ok(Tag::Array((**element).clone()).of(items)),
        };
        let buffer = self.new_buffer(element, &items)?;
        items.iter().for_each(|item| self.drop(item));
        Ok(Tag::Buffer { element: (**element).clone(), holds, is_pinned: false }.of([buffer.into()]))
    }

    /// `[item; N]`, or with `len`, `vec![item; len]`.
    fn repeated(&mut self, item: Val, len: Option<Expr<'a>>, ty: &Ty) -> Lowered {
        let repeated = match (ty, len) {
            (Ty::Array(element, len), _) if !ty.is_long_array() => Tag::Array((**element).clone())
                .of((0..*len).map(|_| self.duplicate(&item)).collect::<Lowered<Vec<_>>>()?),
            (Ty::Array(element, len), _) => {
                let buffer = self.ir.emit(Op::Alloc(self.packed(&item, element)?, self.count(*len).id()));
                Tag::Buffer { element: (**element).clone(), holds: Holds::Array(*len), is_pinned: false }
                    .of([buffer.into()])
            }
            (Ty::Vec(element), Some(len)) => {
                self.check_derived_clone(element)?;
                self.check_capacity(element, len);
                vec_of(element, self.ir.emit(Op::Alloc(self.packed(&item, element)?, len.id())))
            }
            _ => return Err(self.refuse("this collection", "use an array or a `Vec`")),
        };
        self.drop(&item);
        Ok(repeated)
    }

    /// The value of a struct, or of the variant at `variant` of an enum.
    pub(super) fn record(&self, shape: &'static Shape, variant: usize, fields: impl IntoIterator<Item = Val>) -> Val {
        if !shape.is_enum {
            return Tag::Record(shape).of(fields);
        }
        let mut children = vec![Val::Unset; shape.variants.len() + 1];
        (children[0], children[variant + 1]) = (self.ir.emit_literal(variant as u32).into(), Val::tuple(fields));
        Tag::Record(shape).of(children)
    }

    /// The place of the variant that `name` spells.
    pub(super) fn variant(&self, shape: &Shape, name: &str) -> Lowered<usize> {
        let refuse = || self.refuse("this variant", "write the variant's own name, and constants in capitals");
        if shape.is_enum { shape.variant(name).ok_or_else(refuse) } else { Ok(0) }
    }

    fn structure(&mut self, variant: &str, given: &[(&str, Node)], rest: Option<Node>, ty: &Ty) -> Lowered {
        let Ty::Record(shape, _, variants) = ty else {
            return Err(self.refuse("a literal of an opaque type", "make it in an unannotated callee"));
        };
        let variant = self.variant(shape, variant)?;
        let mut fields = vec![None; variants[variant].len()];
        for (name, node) in given {
            let field = shape
                .field(variant, name)
                .ok_or_else(|| self.refuse("this variant", "write the variant's own name"))?;
            fields[field] = Some(self.expr(node).and_then(|value| self.coerce(value, &variants[variant][field]))?);
        }
        if let Some(rest) = rest.map(|rest| self.place(rest)).transpose()? {
            for (child, field) in fields.iter_mut().enumerate().filter(|field| field.1.is_none()) {
                *field = Some(self.member(&rest, child).and_then(|member| self.read(&member))?);
            }
        }
        Ok(self.record(shape, variant, fields.into_iter().flatten()))
    }
}
