//! The methods that run an iterator.

use overdub_ir::{Expr, Literal, Scalar, ScalarOp};

use super::super::methods::Call;
use super::super::place::Place;
use super::super::value::{Origin, Tag, Val};
use super::super::{Lowered, Lowerer};
use super::adaptors::ADAPTORS;
use super::is_among;
use super::iterators::Body;
use crate::data::ty::Ty;
use crate::reflect::syntax::Kind;

const BY_VALUE: &str =
    "for_each fold reduce sum product count last min max min_by max_by min_by_key max_by_key collect";
const BY_REFERENCE: &str = "any all position find next";

type Test<'t, 'a, 'program> = &'t mut dyn FnMut(&mut Lowerer<'a, 'program>, Val) -> Lowered<Expr<'a>>;

impl<'a, 'program> Lowerer<'a, 'program> {
    pub(super) fn iterator_method(&mut self, call: &Call) -> Lowered<Option<Val>> {
        let (method, name) = (call.method, call.method.name);
        // By value, a rival would make the call ambiguous. Otherwise, one of the crate's own might come first.
        let is_by_value = (is_among(ADAPTORS, name) || is_among(BY_VALUE, name)) && call.layers.is_empty();
        let has_rival = method.namesakes.iter().any(|namesake| !namesake.1.is_empty() && namesake.1 != "Iterator");
        if !is_by_value
            && (has_rival || !(is_among(BY_REFERENCE, name) || is_among("len contains clone is_empty", name)))
        {
            return Ok(None);
        }
        let is_temporary = matches!(method.receiver.2, Kind::Method(_) | Kind::Range(..)) && call.layers.is_empty();
        let iterator = if is_by_value || is_temporary { self.read(&call.base)? } else { self.peek(&call.base)? };
        let arguments = match (name, method.arguments) {
            ("zip" | "chain", [other]) => vec![self.iterable(other)?],
            (_, nodes) => self.exprs(nodes)?,
        };
        Ok(Some(match (name, &arguments[..]) {
            _ if is_among(ADAPTORS, name) => self.adapt(name, iterator, &arguments)?,
            _ if is_by_value => self.consume(call, iterator, &arguments)?,
            ("clone", []) if !iterator.needs_drop() => iterator,
            ("len" | "is_empty", []) if let Some(len) = self.known_len(&iterator)? => {
                if name == "len" { len } else { len.eq(0) }.into()
            }
            ("contains", [item]) if let Some(&Tag::Range { has_start, has_end, is_closed }) = iterator.tag() => {
                let item = self.leaf(item.referent())?;
                let above = if has_start { self.part(&iterator, 0)?.le(item) } else { self.truth(true) };
                let below = has_end
                    .then(|| self.part(&iterator, 1))
                    .transpose()?
                    .map(|end| if is_closed { item.le(end) } else { item.lt(end) });
                self.both(above, below.unwrap_or(self.truth(true))).into()
            }
            ("next", []) => {
                let place = if is_temporary { self.temporary(iterator)? } else { call.base.clone() };
                self.labelled(None, |lowerer, depth| {
                    lowerer.pull(&place, &|lowerer| lowerer.leave(depth, lowerer.none())).map(|item| lowerer.some(item))
                })?
            }
            (_, [test]) if is_among(BY_REFERENCE, name) => {
                self.find(name, is_temporary.then_some(iterator), &call.base, test)?
            }
            _ => return Err(self.refuse(format!("`{name}` on this iterator"), "write a `for` loop")),
        }))
    }

    /// Whether `test` holds for any item.
    pub(super) fn search(&mut self, iterator: Val, test: Test<'_, 'a, 'program>) -> Lowered<Expr<'a>> {
        let (found, depth) = (self.temporary(self.truth(false))?, self.targets.len());
        self.drive(iterator, None, &mut |lowerer, item| {
            let holds = test(lowerer, item)?;
            lowerer.stop_if(holds, depth, &found, lowerer.truth(true).into())
        })?;
        self.current(&found)
    }

    /// Where `holds`, puts `value` in `result` and leaves the loop at `depth`.
    fn stop_if(&mut self, holds: Expr<'a>, depth: usize, result: &Place, value: Val) -> Lowered<()> {
        self.guard(holds, true, |lowerer| {
            lowerer.write(result, value).map_or_else(|stop| stop, |()| lowerer.leave(depth, Val::unit()))
        })
    }

    /// `any`, `all`, `position` and `find`, on an iterator that is used up or else on the one in `place`.
    fn find(&mut self, name: &str, iterator: Option<Val>, place: &Place, test: &Val) -> Lowered {
        let initial = if is_among("any all", name) { self.truth(name == "all").into() } else { self.none() };
        let (result, count, depth) = (self.temporary(initial)?, self.temporary(self.count(0))?, self.targets.len());
        let is_numbered = name == "position" && iterator.is_some();
        let body: Body<'_, 'a, 'program> = &mut |lowerer, item| {
            if name == "find" {
                let holds = lowerer.holds_for(test, &item)?;
                return lowerer
                    .stop_if(holds, depth, &result, lowerer.some(item.clone()))
                    .map(|()| lowerer.drop(&item));
            }
            let (position, item) = match name {
                _ if is_numbered => (item.child(0), item.child(1)),
                "position" => (lowerer.advance(&count, 1)?.into(), item),
                _ => (Val::Unset, item),
            };
            let holds = lowerer.apply(test, [item]).and_then(|holds| lowerer.leaf(&holds))?;
            match name {
                "position" => lowerer.stop_if(holds, depth, &result, lowerer.some(position)),
                "any" => lowerer.stop_if(holds, depth, &result, lowerer.truth(true).into()),
                _ => lowerer.stop_if(!holds, depth, &result, lowerer.truth(false).into()),
            }
        };
        match iterator {
            Some(iterator) if is_numbered => {
                self.adapt("enumerate", iterator, &[]).and_then(|iterator| self.drive(iterator, None, body))?
            }
            Some(iterator) => self.drive(iterator, None, body)?,
            None => self.drive_in_place(place, None, depth, body)?,
        }
        self.read(&result)
    }

    fn fold(&mut self, iterator: Val, initial: Val, step: &mut dyn FnMut(&mut Self, Val, Val) -> Lowered) -> Lowered {
        let total = self.temporary(initial)?;
        self.drive(iterator, None, &mut |lowerer, item| {
            let next = lowerer.extract(&total).and_then(|so_far| step(lowerer, so_far, item))?;
            lowerer.write(&total, next)
        })?;
        self.extract(&total)
    }

    fn reduce(&mut self, iterator: Val, step: &mut dyn FnMut(&mut Self, Val, Val) -> Lowered) -> Lowered {
        self.fold(iterator, self.none(), &mut |lowerer, so_far, item| {
            let (is_some, so_far) = lowerer.open_option(&so_far)?;
            lowerer
                .branch(is_some, |lowerer| step(lowerer, so_far, item.clone()), |_| Ok(item.clone()))
                .map(|next| lowerer.some(next))
        })
    }

    fn consume(&mut self, call: &Call, iterator: Val, arguments: &[Val]) -> Lowered {
        let name = call.method.name;
        let unknown =
            |lowerer: &Self| lowerer.refuse(format!("`{name}` into this type"), "write a `for` loop, or a `fold`");
        match (name, arguments, call.result) {
            ("for_each", [each], _) => self
                .drive(iterator, None, &mut |lowerer, item| lowerer.apply(each, [item]).map(drop))
                .map(|()| Val::unit()),
            ("fold", [initial, step], _) => {
                self.fold(iterator, initial.clone(), &mut |lowerer, so_far, item| lowerer.apply(step, [so_far, item]))
            }
            ("reduce", [step], _) => {
                self.reduce(iterator, &mut |lowerer, so_far, item| lowerer.apply(step, [so_far, item]))
            }
            ("last", [], _) => self.reduce(iterator, &mut |lowerer, so_far, item| Ok((lowerer.drop(&so_far), item).1)),
            ("count", [], _) if let Some(len) = self.len_without_effects(&iterator)? => {
                self.hold(iterator).map(|_| len.into())
            }
            ("count", [], _) => self.fold(iterator, self.count(0).into(), &mut |lowerer, count, item| {
                lowerer.drop(&item);
                lowerer.leaf(&count).map(|count| lowerer.wrapping(|| count + 1).into())
            }),
            ("collect", [], Some(Ty::Vec(element))) => self.collect(iterator, element),
            ("collect", [], Some(Ty::Unsupported(what, remedy))) => Err(self.refuse(what, remedy)),
            ("sum" | "product", [], Some(ty)) => {
                let op = if name == "sum" { ScalarOp::Add } else { ScalarOp::Mul };
                let identity = self.identity(op, ty).ok_or_else(|| unknown(self))?;
                self.fold(iterator, identity, &mut |lowerer, so_far, item| {
                    lowerer.arithmetic(op, &[so_far, item])?.ok_or_else(|| unknown(lowerer))
                })
            }
            ("min" | "max", [], Some(ty)) => {
                match ty.parts().next().map(|item| (item.referent(), item.reference_depth())) {
                    Some((&Ty::Scalar(scalar, _), depth))
                        if scalar.is_int() && !ty.holds_reference(Some(overdub_ir::Access::Mutable)) =>
                    {
                        self.integer_extreme(iterator, name == "min", scalar, depth)
                    }
                    _ if Self::derives(ty, "Ord") => self.extreme(name, iterator, None),
                    _ => Err(self.refuse(format!("`{name}` of a type with its own `Ord`"), "use `min_by` or `max_by`")),
                }
            }
            ("min_by" | "max_by", [compare], _) => self.extreme(name, iterator, Some(compare)),
            ("min_by_key" | "max_by_key", [key], _) => {
                let keyed = self.fold(iterator, self.none(), &mut |lowerer, best, item| {
                    let pair = Val::tuple([lowerer.shared(&item).and_then(|item| lowerer.apply(key, [item]))?, item]);
                    let (is_some, best) = lowerer.open_option(&best)?;
                    let choose = |lowerer: &mut Self| {
                        lowerer.choose(name, [best.child(0), pair.child(0)], [best.clone(), pair.clone()], None)
                    };
                    lowerer.branch(is_some, choose, |_| Ok(pair.clone())).map(|best| lowerer.some(best))
                })?;
                let (is_some, best) = self.open_option(&keyed)?;
                self.branch(is_some, |lowerer| Ok(lowerer.some(best.child(1))), |lowerer| Ok(lowerer.none()))
            }
            _ => Err(unknown(self)),
        }
    }

    /// What an empty sum or product of this type is.
    fn identity(&self, op: ScalarOp, ty: &Ty) -> Option<Val> {
        let number = |ty: &Ty, value: f64| {
            if let &Ty::Scalar(scalar, _) = ty {
                Some(self.ir.emit_literal(Literal::from_float(scalar, value)).into())
            } else {
                None
            }
        };
        let is_sum = op == ScalarOp::Add;
        match ty {
            Ty::Record(shape, _, parts) if shape.is("num_complex", "Complex") => {
                Some(Tag::Record(shape).of([number(&parts[0][0], f64::from(!is_sum))?, number(&parts[0][1], 0.0)?]))
            }
            _ => number(ty, if is_sum { -0.0 } else { 1.0 }),
        }
    }

    /// As a plain reduction, which vectorises. Equal integers can't be told apart.
    fn integer_extreme(&mut self, iterator: Val, is_min: bool, ty: Scalar, reference_depth: usize) -> Lowered {
        let (is_counted, range) = (self.known_len(&iterator)?.map(|len| len.ne(0)), ty.int_range());
        let initial = Val::tuple(
            [self.truth(false), self.ir.emit_literal(Literal::from_int(ty, if is_min { range.1 } else { range.0 }))]
                .map(Val::from),
        );
        let mut origin = Origin::Short;
        let found = self.fold(iterator, initial, &mut |lowerer, so_far, item| {
            origin = origin.max(item.origin());
            let (best, item) = (lowerer.part(&so_far, 1)?, lowerer.leaf(item.referent())?);
            let has_any = if is_counted.is_some() {
                so_far.child(0)
            } else {
                (lowerer.part(&so_far, 0)? | lowerer.truth(true)).into()
            };
            Ok(Val::tuple([has_any, if is_min { best.min(item) } else { best.max(item) }.into()]))
        })?;
        let best = (0..reference_depth).fold(found.child(1), |value, _| Tag::Shared(origin).of([value]));
        Ok(self.option(is_counted.map_or_else(|| self.part(&found, 0), Ok)?, best))
    }

    fn extreme(&mut self, name: &str, iterator: Val, compare: Option<&Val>) -> Lowered {
        self.reduce(iterator, &mut |lowerer, best, item| {
            lowerer.choose(name, [best.clone(), item.clone()], [best, item], compare)
        })
    }

    /// Of the best so far and a later item, the first that is least or the last that is greatest, by their keys.
    fn choose(&mut self, name: &str, keys: [Val; 2], [best, item]: [Val; 2], compare: Option<&Val>) -> Lowered {
        let keys = [self.shared(&keys[0])?, self.shared(&keys[1])?];
        let has_own_order =
            keys.iter().any(|key| key.has(&|part| part.shape().is_some_and(|shape| !shape.derives.contains(&"Ord"))));
        let order = match compare {
            Some(compare) => self.apply(compare, keys).and_then(|order| self.order_in(&order))?,
            None if has_own_order => {
                return Err(self.refuse(format!("`{name}` of a type with its own `Ord`"), "use `min_by` or `max_by`"));
            }
            None => self.structural_order(&keys[0], &keys[1])?,
        };
        let keeps_best = if name.starts_with("min") { order.le(0) } else { order.gt(0) };
        self.branch(
            keeps_best,
            |lowerer| Ok((lowerer.drop(&item), best.clone()).1),
            |lowerer| Ok((lowerer.drop(&best), item.clone()).1),
        )
    }
}
