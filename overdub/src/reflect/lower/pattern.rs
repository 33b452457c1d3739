//! Patterns. A match is a test that changes nothing, and then the bindings.

use overdub_ir::{Access, Expr};

use super::place::Place;
use super::scope::Cell;
use super::value::{Origin, Tag, Val};
use super::{Lowered, Lowerer};
use crate::reflect::syntax::{Arm, Bound, Node, Pat, Pattern};

/// The most alternatives in a pattern with a guard, which runs for each one that matches.
const MAX_ALTERNATIVES: usize = 256;

/// The most arms that nest one inside the other. A longer `match` is halved first.
const MAX_CHAIN: usize = 32;

/// A place that is matched, and how a plain name binds there: by value, or by a reference with this access.
#[derive(Clone)]
struct Subject(Place, Option<Access>);

/// The alternative that is chosen in each or-pattern, if it is chosen beforehand.
type Choices = Vec<(*const Pat, Pattern)>;

fn parts(pattern: Pattern) -> Vec<Pattern> {
    match *pattern {
        Pat::Binding(_, _, Some(inner)) | Pat::Deref(inner) => vec![inner],
        Pat::Positional(_, before, after) => [before, after].concat(),
        Pat::Fields(_, fields) => fields.iter().map(|field| field.1).collect(),
        Pat::Slice(before, rest, after) => [before, rest.as_slice(), after].concat(),
        Pat::Or(cases) => cases.to_vec(),
        _ => Vec::new(),
    }
}

fn variables(pattern: Pattern) -> Vec<usize> {
    let own = if let Pat::Binding(variable, ..) | Pat::Name(variable, _) = *pattern { Some(variable) } else { None };
    own.into_iter().chain(parts(pattern).into_iter().flat_map(variables)).collect()
}

/// Every way to choose among the alternatives of `pattern`, in the order in which they are tried.
fn alternatives(pattern: Pattern) -> Option<Vec<Choices>> {
    let mut all = if let Pat::Or(_) = pattern { Vec::new() } else { vec![Choices::new()] };
    for part in parts(pattern) {
        let inner = alternatives(part)?;
        match pattern {
            Pat::Or(_) => all
                .extend(inner.into_iter().map(|choices| [choices, vec![(std::ptr::from_ref(pattern), part)]].concat())),
            _ => {
                all = all
                    .iter()
                    .flat_map(|earlier| inner.iter().map(move |later| [&earlier[..], later].concat()))
                    .collect()
            }
        }
        if all.len() > MAX_ALTERNATIVES {
            return None;
        }
    }
    Some(all)
}

fn chosen(pattern: Pattern, choices: &Choices) -> Pattern {
    choices.iter().find(|choice| std::ptr::eq(choice.0, pattern)).map_or(pattern, |choice| chosen(choice.1, choices))
}

impl<'a> Lowerer<'a, '_> {
    pub(super) fn scrutinee(&mut self, node: Node) -> Lowered<Place> {
        self.place(node).and_then(|place| self.checked(place))
    }

    pub(super) fn bind_value(&mut self, pattern: Pattern, value: Val) -> Lowered<()> {
        match *pattern {
            Pat::Binding(variable, None, None) => self.declare_variable(variable, value),
            _ => self.hold(value).and_then(|place| self.bind(pattern, &Subject(place, None), &Choices::new(), true)),
        }
    }

    pub(super) fn let_statement(
        &mut self,
        pattern: Pattern,
        value: Option<Node>,
        otherwise: Option<Node>,
    ) -> Lowered<()> {
        let value = match (pattern, value) {
            (_, None) => {
                return variables(pattern)
                    .into_iter()
                    .try_for_each(|variable| self.declare_variable(variable, Val::Unset));
            }
            (Pat::Binding(_, None, None), Some(value)) => {
                return self.expr(value).and_then(|value| self.bind_value(pattern, value));
            }
            (_, Some(value)) => value,
        };
        let subject = Subject(self.scrutinee(value)?, None);
        if let Some(otherwise) = otherwise {
            let matches = self.test(pattern, &subject, &Choices::new())?;
            self.guard(matches, false, |lowerer| {
                lowerer.expr(otherwise).err().unwrap_or_else(|| lowerer.unreachable())
            })?;
        }
        self.bind(pattern, &subject, &Choices::new(), true)
    }

    pub(super) fn test_and_bind(&mut self, pattern: Pattern, place: &Place) -> Lowered<Expr<'a>> {
        let (subject, choices) = (Subject(place.clone(), None), Choices::new());
        let matches = self.test(pattern, &subject, &choices)?;
        self.when(matches, |lowerer| lowerer.bind(pattern, &subject, &choices, true))?;
        Ok(matches)
    }

    pub(super) fn arms(&mut self, place: &Place, arms: &'static [Arm]) -> Lowered {
        let Some((&Arm(pattern, guard, body), rest)) = arms.split_first() else { return Err(self.unreachable()) };
        let (subject, choices) = (Subject(place.clone(), None), Choices::new());
        let (earlier, later) = arms.split_at(arms.len() / 2);
        if arms.len() > MAX_CHAIN && earlier.iter().all(|arm| arm.1.is_none()) {
            let is_earlier = self.test_any(earlier.iter().map(|arm| arm.0), &subject, &choices)?;
            return self.branch(
                is_earlier,
                |lowerer| lowerer.arms(place, earlier),
                |lowerer| lowerer.arms(place, later),
            );
        }
        self.scoped(|lowerer| {
            let matches = match guard {
                Some(guard) => lowerer.guarded(pattern, guard, &subject)?,
                // rustc has checked that the arms cover every value.
                None if rest.is_empty() && lowerer.test_is_not_false(pattern, &subject)? => lowerer.truth(true),
                None => lowerer.test(pattern, &subject, &choices)?,
            };
            let then = |lowerer: &mut Self| {
                lowerer.scoped(|lowerer| {
                    if guard.is_none() {
                        lowerer.bind(pattern, &subject, &choices, true)?;
                    }
                    lowerer.expr(body)
                })
            };
            lowerer.branch(matches, then, |lowerer| lowerer.arms(place, rest))
        })
    }

    fn test_is_not_false(&mut self, pattern: Pattern, subject: &Subject) -> Lowered<bool> {
        self.test(pattern, subject, &Choices::new()).map(|matches| self.known(matches) != Some(false))
    }

    /// Whether `pattern` matches and `guard` holds. If so, the variables are bound.
    fn guarded(&mut self, pattern: Pattern, guard: Node, subject: &Subject) -> Lowered<Expr<'a>> {
        let refuse =
            || self.refuse("a guard on so many alternatives", "split the arm, or test with `matches!` in the guard");
        let alternatives = alternatives(pattern).ok_or_else(refuse)?;
        let (mut matched, may_move) = (self.truth(false), self.peek(&subject.0)?.needs_drop());
        for choices in alternatives {
            let attempt = |lowerer: &mut Self| {
                let matches = lowerer.test(pattern, subject, &choices)?;
                let check = |lowerer: &mut Self| {
                    // The guard sees copies, since a later arm may need what they would be moved from.
                    lowerer.bind(pattern, subject, &choices, !may_move)?;
                    let holds = lowerer.scalar(guard)?;
                    if may_move {
                        lowerer.unbind(pattern);
                        lowerer.when(holds, |lowerer| lowerer.bind(pattern, subject, &choices, true))?;
                    }
                    Ok(holds.into())
                };
                lowerer.branch(matches, check, |lowerer| Ok(lowerer.truth(false).into()))
            };
            matched = self
                .branch(matched, |lowerer| Ok(lowerer.truth(true).into()), attempt)
                .and_then(|matched| self.leaf(&matched))?;
        }
        Ok(matched)
    }

    fn unbind(&mut self, pattern: Pattern) {
        for variable in variables(pattern) {
            let value = self.remove(Cell::Variable(self.frame, variable));
            self.drop(&value);
        }
    }

    /// The subject behind any references, which changes how names bind.
    fn peeled(&mut self, Subject(place, mode): &Subject) -> Lowered<Subject> {
        let (place, layers) = self.through_references(place.clone())?;
        let mode = layers
            .into_iter()
            .fold(*mode, |mode, access| if mode == Some(Access::Shared) { mode } else { Some(access) });
        Ok(Subject(place, mode))
    }

    /// Whether the outermost part of `pattern` matches, and the place of the fields or elements inside it.
    fn open(&mut self, pattern: Pattern, place: &Place) -> Lowered<(Expr<'a>, Place)> {
        let name = match *pattern {
            Pat::Positional(name, ..) | Pat::Fields(name, _) | Pat::Unit(name) => name,
            Pat::Slice(before, rest, after) => {
                let (len, needed) = (self.len(place)?, (before.len() + after.len()) as i128);
                let fits = match self.ir.literal(len.id()).map(|len| i128::from(len.bits())) {
                    Some(len) => self.truth(len == needed || (rest.is_some() && len > needed)),
                    None if rest.is_some() => len.ge(needed),
                    None => len.eq(needed),
                };
                return Ok((fits, place.clone()));
            }
            _ => unreachable!("only these have parts"),
        };
        let refuse = |lowerer: &Self| {
            lowerer.refuse("this pattern", "write constants in capitals, and look into opaque types in a callee")
        };
        let shape = self.shape_at(place)?.ok_or_else(|| refuse(self))?;
        if !shape.is_enum {
            let is_own_name =
                !matches!(pattern, Pat::Unit(_)) || shape.variants.first().is_some_and(|only| only.fields.is_empty());
            return if is_own_name { Ok((self.truth(true), place.clone())) } else { Err(refuse(self)) };
        }
        let variant = self.variant(shape, name)?;
        let (tag, payload) = (self.member(place, 0).and_then(|tag| self.read(&tag))?, self.member(place, variant + 1)?);
        let is_possible = self.peek(&payload)? != Val::Unset || shape.variants[variant].fields.is_empty();
        Ok((if is_possible { self.has_tag(self.leaf(&tag)?, variant) } else { self.truth(false) }, payload))
    }

    pub(super) fn has_tag(&self, tag: Expr<'a>, variant: usize) -> Expr<'a> {
        self.ir
            .literal(tag.id())
            .map_or_else(|| tag.eq(variant as i128), |known| self.truth(known.bits() == variant as u64))
    }

    /// The patterns inside `pattern`, each with its place. `inside` is what `open` gave for `whole`.
    fn members(&mut self, pattern: Pattern, whole: &Place, inside: &Place) -> Lowered<Vec<(Pattern, Place)>> {
        let mut members = Vec::new();
        match *pattern {
            Pat::Positional(_, before, after) => {
                let count = self.field_count(inside)?;
                for (child, &part) in (0..).zip(before).chain((count.saturating_sub(after.len())..).zip(after)) {
                    members.push((part, self.member(inside, child)?));
                }
            }
            Pat::Fields(name, fields) => {
                let shape = self.shape_at(whole)?.expect("`open` found it");
                let variant = self.variant(shape, name)?;
                for &(field, part) in fields {
                    let child = shape
                        .field(variant, field)
                        .ok_or_else(|| self.refuse("this pattern", "write the variant's own name"))?;
                    members.push((part, self.member(inside, child)?));
                }
            }
            Pat::Slice(before, rest, after) => {
                let len = self.len(inside)?;
                let known = self.ir.literal(len.id()).map(|len| len.bits() as usize);
                let from_end = |lowerer: &Self, back: usize| {
                    known.map_or_else(|| lowerer.wrapping(|| len - back as i128), |len| lowerer.count(len - back))
                };
                for (index, &part) in before.iter().enumerate() {
                    members.push((part, self.element(inside, self.count(index), false)?));
                }
                if let Some(rest) = rest.filter(|rest| !matches!(rest, Pat::Wild)) {
                    let (view, element) = self.elements(inside)?;
                    let middle = view.subview(self.count(before.len()), from_end(self, after.len()));
                    let is_array = !matches!(self.sequence(inside)?.tag(), Some(Tag::Elements(_, None)));
                    let len = known.filter(|_| is_array).map(|len| len - before.len() - after.len());
                    members.push((rest, inside.holding(Tag::Elements(element, len).of([middle.into()]))));
                }
                for (back, &part) in (1..=after.len()).rev().zip(after) {
                    members.push((part, self.element(inside, from_end(self, back), false)?));
                }
            }
            _ => {}
        }
        Ok(members)
    }

    fn field_count(&mut self, place: &Place) -> Lowered<usize> {
        let value = self.peek(place).and_then(|value| self.resolve(value))?;
        Ok(if let Some(Tag::Stored(ty)) = value.tag() { ty.parts().count() } else { value.children().len() })
    }

    /// The slot of the constant that `pattern` is, if it is a name that stands for one.
    fn named_constant(&self, pattern: Pattern) -> Option<usize> {
        let &Pat::Name(_, slot) = pattern else { return None };
        self.request.function.witness.slots[slot].constant.is_some().then_some(slot)
    }

    pub(super) fn both(&self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        match (self.known(a), self.known(b)) {
            (Some(true), _) | (_, Some(false)) => b,
            (Some(false), _) | (_, Some(true)) => a,
            _ => a & b,
        }
    }

    fn test(&mut self, pattern: Pattern, subject: &Subject, choices: &Choices) -> Lowered<Expr<'a>> {
        let pattern = chosen(pattern, choices);
        if let Some(slot) = self.named_constant(pattern) {
            return self.equals(&Bound::Constant(slot), &subject.0);
        }
        match *pattern {
            Pat::Wild | Pat::Name(..) | Pat::Binding(_, _, None) => Ok(self.truth(true)),
            Pat::Binding(_, _, Some(inner)) => self.test(inner, subject, choices),
            Pat::Deref(inner) => {
                self.deref(&subject.0).and_then(|place| self.test(inner, &Subject(place, None), choices))
            }
            Pat::Equal(ref bound) => self.equals(bound, &subject.0),
            Pat::Range(ref start, ref end, is_closed) => {
                let value = self.observe(&subject.0).and_then(|value| self.leaf(value.referent()))?;
                let mut bound = |bound: &Option<Bound>| {
                    bound
                        .as_ref()
                        .map(|bound| self.bound(bound, &value.into()).and_then(|bound| self.leaf(&bound)))
                        .transpose()
                };
                let (start, end) = (bound(start)?, bound(end)?);
                let above = start.map_or(self.truth(true), |start| value.ge(start));
                Ok(self.both(
                    above,
                    end.map_or(self.truth(true), |end| if is_closed { value.le(end) } else { value.lt(end) }),
                ))
            }
            Pat::Or(cases) => self.test_any(cases.iter().copied(), subject, choices),
            Pat::Positional(..) | Pat::Fields(..) | Pat::Unit(_) | Pat::Slice(..) => {
                let Subject(whole, _) = self.peeled(subject)?;
                let (fits, inside) = self.open(pattern, &whole)?;
                let test_members = |lowerer: &mut Self| {
                    lowerer.members(pattern, &whole, &inside)?.into_iter().try_fold(
                        lowerer.truth(true),
                        |all, (part, place)| {
                            lowerer.test(part, &Subject(place, None), choices).map(|matches| lowerer.both(all, matches))
                        },
                    )
                };
                let is_trivial = |part: Pattern| {
                    matches!(part, Pat::Wild | Pat::Binding(_, _, None) | Pat::Name(..))
                        && self.named_constant(part).is_none()
                };
                if parts(pattern).into_iter().all(is_trivial) {
                    return Ok(fits);
                }
                // Elements that a slice doesn't have, and handles of another variant, can't be looked at.
                let matches = self.branch(
                    fits,
                    |lowerer| test_members(lowerer).map(Val::from),
                    |lowerer| Ok(lowerer.truth(false).into()),
                );
                self.leaf(&matches?)
            }
        }
    }

    fn test_any(
        &mut self,
        mut patterns: impl Iterator<Item = Pattern>,
        subject: &Subject,
        choices: &Choices,
    ) -> Lowered<Expr<'a>> {
        patterns.try_fold(self.truth(false), |any, pattern| {
            let matches = self.test(pattern, subject, choices)?;
            Ok(match (self.known(any), self.known(matches)) {
                (Some(false), _) | (_, Some(true)) => matches,
                (Some(true), _) | (_, Some(false)) => any,
                _ => any | matches,
            })
        })
    }

    fn bound(&mut self, bound: &Bound, like: &Val) -> Lowered {
        match bound {
            Bound::Constant(slot) => self.constant(*slot),
            Bound::Literal(number) => {
                let ty = self
                    .leaf(like.referent())?
                    .scalar()
                    .ok_or_else(|| self.refuse("this pattern", "match a scalar"))?;
                self.number(number, ty).map(Val::from)
            }
        }
    }

    fn equals(&mut self, bound: &Bound, place: &Place) -> Lowered<Expr<'a>> {
        let value = self.observe(place)?;
        let bound = self.bound(bound, &value)?;
        // rustc accepts only constants whose equality is derived.
        self.structurally_equal(&value, &bound)
    }

    /// Binds the variables of a pattern that matches. Without `may_move`, they get copies.
    fn bind(&mut self, pattern: Pattern, subject: &Subject, choices: &Choices, may_move: bool) -> Lowered<()> {
        let pattern = chosen(pattern, choices);
        let (variable, mode, inner) = match *pattern {
            _ if variables(pattern).is_empty() => return Ok(()),
            Pat::Name(variable, _) if let Some(slot) = self.named_constant(pattern) => {
                let constant = Place::fixed(self.constant(slot)?, Access::Shared, Origin::Lasting);
                return self.read(&constant).and_then(|value| self.declare_variable(variable, value));
            }
            Pat::Name(variable, _) => (variable, subject.1, None),
            Pat::Binding(variable, explicit, inner) => {
                let explicit = explicit.map(|is_mutable| if is_mutable { Access::Mutable } else { Access::Shared });
                // Before edition 2024, `mut` makes a name bind by value again, which its type shows.
                let is_value =
                    matches!(self.cell_ty(Cell::Variable(0, variable)), Some(ty) if ty.reference_depth() == 0);
                (variable, explicit.or(subject.1).filter(|_| !is_value), inner)
            }
            Pat::Deref(inner) => {
                return self
                    .deref(&subject.0)
                    .and_then(|place| self.bind(inner, &Subject(place, None), choices, may_move));
            }
            Pat::Or(cases) => return self.bind_first(cases, subject, choices, may_move),
            _ => {
                let Subject(whole, mode) = self.peeled(subject)?;
                let inside = self.open(pattern, &whole)?.1;
                let members = self.members(pattern, &whole, &inside)?;
                return members
                    .into_iter()
                    .try_for_each(|(part, place)| self.bind(part, &Subject(place, mode), choices, may_move));
            }
        };
        if let Some(inner) = inner {
            self.bind(inner, subject, choices, may_move)?;
        }
        let value = match mode {
            Some(access) => self.borrow(&subject.0, access)?,
            None if may_move => self.read(&subject.0)?,
            None => self.peek(&subject.0).and_then(|value| self.duplicate(&value))?,
        };
        self.declare_variable(variable, value)
    }

    fn bind_first(&mut self, cases: &[Pattern], subject: &Subject, choices: &Choices, may_move: bool) -> Lowered<()> {
        let Some((first, rest)) = cases.split_first() else { return Err(self.unreachable()) };
        let matches = self.test(first, subject, choices)?;
        let matches = if rest.is_empty() && self.known(matches).is_none() { self.truth(true) } else { matches };
        let then = |lowerer: &mut Self| lowerer.bind(first, subject, choices, may_move).map(|()| Val::unit());
        self.branch(matches, then, |lowerer| lowerer.bind_first(rest, subject, choices, may_move).map(|()| Val::unit()))
            .map(drop)
    }
}
