//! Iterators, and the two ways to run one: driving all of it as a loop, and pulling its next item.
//!
//! As long as it can, an iterator stays a range of positions with a rule for the item at each. That becomes a counted
//! loop, which vectorises as a plain `for` does.

use overdub_ir::{Access, Expr, Scalar};

use super::super::place::Place;
use super::super::value::{Origin, Tag, Val};
use super::super::{Lowered, Lowerer, Stop};
use crate::reflect::syntax::{Kind, Node};

/// The kind of an iterator. Each comment lists its children.
#[derive(Clone, Copy, PartialEq)]
pub(in super::super) enum Adaptor {
    /// The next position, the end, and the [`Items`].
    Counted,
    /// The inner iterator and a closure.
    Map,
    Filter,
    FilterMap,
    TakeWhile,
    /// The inner iterator.
    Copied,
    /// The inner iterator and a count.
    Enumerate,
    Take,
    Skip,
    /// The inner iterator, how many items to pass over next, and how many from then on.
    StepBy,
    /// The two iterators.
    Zip,
    Chain,
}

/// The rule for the item at a position. Each comment lists its children.
#[derive(Clone, Copy, PartialEq)]
pub(in super::super) enum Items {
    /// The first integer.
    Integers,
    /// A reference to the elements.
    Borrowed,
    /// The array or `Vec`.
    Owned,
    /// A reference to the slice, and the size.
    Windows,
    Chunks,
    /// The inner items, and the position of the first.
    From,
    Backwards,
    /// The inner items and the step.
    Every,
    /// The inner items.
    Numbered,
    Copied,
    /// The inner items and a closure.
    Mapped,
    /// The two rules.
    Paired,
}

/// Lowers what a loop does with an item.
pub(in super::super) type Body<'b, 'a, 'program> = &'b mut dyn FnMut(&mut Lowerer<'a, 'program>, Val) -> Lowered<()>;

/// Jumps to where an iterator that has ended leads.
type Done<'d, 'a, 'program> = &'d dyn Fn(&mut Lowerer<'a, 'program>) -> Stop;

fn held(value: Val) -> Place {
    Place::fixed(value, Access::Shared, Origin::Short)
}

pub(super) fn adaptor(iterator: &Val) -> Option<Adaptor> {
    if let Tag::Iterator(adaptor) = iterator.tag()? { Some(*adaptor) } else { None }
}

impl<'a, 'program> Lowerer<'a, 'program> {
    pub(super) fn counted(&self, len: Expr<'a>, items: Val) -> Val {
        Tag::Iterator(Adaptor::Counted).of([self.count(0).into(), len.into(), items])
    }

    /// What `for` makes of `node`. A borrowed array is left where it is.
    pub(in super::super) fn iterable(&mut self, node: Node) -> Lowered {
        if let Kind::Borrow(is_mutable, operand) = node.2 {
            let place = self.scrutinee(operand)?;
            return self.iterator_over(&place, if is_mutable { Access::Mutable } else { Access::Shared });
        }
        self.expr(node).and_then(|value| self.into_iterator(value))
    }

    /// An iterator over references to the elements in `place`.
    pub(super) fn iterator_over(&mut self, place: &Place, access: Access) -> Lowered {
        if adaptor(&self.peek(place)?).is_some() {
            return Err(
                self.refuse("a loop over a borrowed iterator", "write `while let Some(item) = iterator.next()`")
            );
        }
        let (sequence, len) = (self.sequence(place)?, self.len(place)?);
        let reference = match (sequence.tag(), access) {
            (Some(Tag::Elements(element, _)), _) => {
                self.borrow_view(place, element, self.part(&sequence, 0)?, access)?
            }
            _ => self.borrow(place, access)?,
        };
        Ok(self.counted(len, Tag::Items(Items::Borrowed).of([reference])))
    }

    #[expect(clippy::wrong_self_convention, reason = "it is named for the trait that it stands for")]
    pub(super) fn into_iterator(&mut self, value: Val) -> Lowered {
        match (value.tag(), self.target(&value)) {
            (Some(Tag::Iterator(_) | Tag::Range { .. }), _) => Ok(value),
            (_, Some(target)) => self.iterator_over(&target, target.access()),
            (Some(Tag::Array(_)), _) if value.needs_drop() => {
                Err(self.refuse("a loop that takes these elements", "loop over references to them"))
            }
            _ => self.len(&held(value.clone())).map(|len| self.counted(len, Tag::Items(Items::Owned).of([value]))),
        }
    }

    /// The bounds of a range of integers, and whether its end is included.
    fn integer_range(&self, range: &Val) -> Lowered<(Expr<'a>, Option<Expr<'a>>, bool)> {
        let Some(&Tag::Range { has_end, is_closed, .. }) = range.tag() else { unreachable!("it is a range") };
        let start = self.part(range, 0)?;
        if !start.scalar().is_some_and(Scalar::is_int) {
            return Err(self.refuse("iterating over a range of this type", "count with an integer"));
        }
        Ok((start, has_end.then(|| self.part(range, 1)).transpose()?, is_closed))
    }

    /// `iterator`, with a bounded range as a counted iterator. Of all 2^64 integers, that misses the last.
    pub(super) fn as_counted(&self, iterator: Val) -> Lowered {
        let Some(Tag::Range { has_end: true, .. }) = iterator.tag() else { return Ok(iterator) };
        let (start, Some(end), is_closed) = self.integer_range(&iterator)? else { unreachable!("it has an end") };
        let is_zero = self.ir.literal(start.id()).is_some_and(|start| start.bits() == 0);
        let unsigned = start.scalar().map_or(Scalar::INDEX, Scalar::unsigned);
        let len = self.wrapping(|| {
            let distance = if is_zero { end } else { end - start }.cast(unsigned).cast(Scalar::INDEX);
            match (is_closed, is_zero && start.scalar() == Some(unsigned)) {
                (true, _) => start.le(end).select((distance + 1).max(distance), 0),
                (false, true) => distance,
                (false, false) => start.lt(end).select(distance, 0),
            }
        });
        Ok(self.counted(len, Tag::Items(Items::Integers).of([start.into()])))
    }

    /// The count of items that are left, if the iterator is counted.
    pub(super) fn known_len(&self, iterator: &Val) -> Lowered<Option<Expr<'a>>> {
        let iterator = self.as_counted(iterator.clone())?;
        if adaptor(&iterator) != Some(Adaptor::Counted) {
            return Ok(None);
        }
        let (next, end) = (self.part(&iterator, 0)?, self.part(&iterator, 1)?);
        Ok(Some(if self.known(next) == Some(false) { end } else { self.wrapping(|| end - next) }))
    }

    pub(super) fn item_at(&mut self, items: &Val, position: Expr<'a>) -> Lowered {
        let Some(&Tag::Items(kind)) = items.tag() else { return Err(self.unreachable()) };
        let (first, second) = (items.child(0), items.child(1));
        match kind {
            Items::Integers => {
                let start = self.leaf(&first)?;
                let offset = position.cast(start.scalar().unwrap_or(Scalar::INDEX));
                Ok(if self.known(start) == Some(false) { offset } else { self.wrapping(|| start + offset) }.into())
            }
            Items::Owned => self.element(&held(first), position, false).and_then(|item| self.read(&item)),
            Items::Borrowed | Items::Windows | Items::Chunks => {
                let whole = self.target(&first).ok_or_else(|| self.unreachable())?;
                if kind == Items::Borrowed {
                    return self.element(&whole, position, false).and_then(|item| self.borrow(&item, whole.access()));
                }
                let ((view, element), size) = (self.elements(&whole)?, self.leaf(&second)?);
                let part = self.wrapping(|| {
                    let start = if kind == Items::Windows { position } else { position * size };
                    view.subview(
                        start,
                        start + if kind == Items::Windows { size } else { size.min(view.length() - start) },
                    )
                });
                self.borrow_view(&whole, &element, part, whole.access())
            }
            Items::From | Items::Backwards | Items::Every => {
                let by = self.leaf(&second)?;
                let inner = self.wrapping(|| match kind {
                    Items::From => by + position,
                    Items::Backwards => by - position,
                    _ => position * by,
                });
                self.item_at(&first, inner)
            }
            Items::Numbered => Ok(Val::tuple([position.into(), self.item_at(&first, position)?])),
            Items::Copied => self.item_at(&first, position).and_then(|item| self.copy_referent(&item)),
            Items::Mapped => self.item_at(&first, position).and_then(|item| self.apply(&second, [item])),
            Items::Paired => Ok(Val::tuple([self.item_at(&first, position)?, self.item_at(&second, position)?])),
        }
    }

    /// Runs `body` for each item, in a loop whose depth as a target is the current count of targets.
    pub(in super::super) fn drive(
        &mut self,
        iterator: Val,
        id: Option<usize>,
        body: Body<'_, 'a, 'program>,
    ) -> Lowered<()> {
        let (depth, inner, other) = (self.targets.len(), iterator.child(0), iterator.child(1));
        if let Some(Tag::Range { has_end: true, is_closed: false, .. }) = iterator.tag() {
            let range = [self.integer_range(&iterator)?.0, self.leaf(&other)?];
            return self
                .repeat(id, Some(range), &mut |lowerer, index| body(lowerer, index.expect("the loop counts").into()))
                .map(drop);
        }
        let iterator = self.as_counted(iterator)?;
        match adaptor(&iterator) {
            Some(Adaptor::Counted) => {
                // The temporary drops the elements that the iterator owns.
                let (range, items) = ([self.part(&iterator, 0)?, self.part(&iterator, 1)?], iterator.child(2));
                self.hold(items.clone())?;
                let mut pass = |lowerer: &mut Self, position: Option<Expr<'a>>| {
                    lowerer.item_at(&items, position.expect("the loop counts")).and_then(|item| body(lowerer, item))
                };
                self.repeat(id, Some(range), &mut pass).map(drop)
            }
            Some(Adaptor::Map | Adaptor::Copied | Adaptor::Filter | Adaptor::FilterMap) => {
                self.drive(inner, id, &mut |lowerer, item| {
                    let (is_kept, item) = lowerer.pass_through(&iterator, item)?;
                    let kept = |lowerer: &mut Self| body(lowerer, item.clone()).map(|()| Val::unit());
                    lowerer.branch(is_kept, kept, |lowerer| Ok((lowerer.drop(&item), Val::unit()).1)).map(drop)
                })
            }
            Some(Adaptor::Enumerate) => {
                let count = self.temporary(other)?;
                self.drive(inner, id, &mut |lowerer, item| {
                    lowerer.advance(&count, 1).and_then(|count| body(lowerer, Val::tuple([count.into(), item])))
                })
            }
            _ => self.temporary(iterator).and_then(|place| self.drive_in_place(&place, id, depth, body)),
        }
    }

    /// Drives an iterator that may be used again afterwards.
    pub(super) fn drive_in_place(
        &mut self,
        place: &Place,
        id: Option<usize>,
        depth: usize,
        body: Body<'_, 'a, 'program>,
    ) -> Lowered<()> {
        let done = |lowerer: &mut Self| lowerer.leave(depth, Val::unit());
        self.repeat(id, None, &mut |lowerer, _| lowerer.pull(place, &done).and_then(|item| body(lowerer, item)))
            .map(drop)
    }

    /// Whether an adaptor without state keeps `item`, and what it makes of it.
    fn pass_through(&mut self, iterator: &Val, item: Val) -> Lowered<(Expr<'a>, Val)> {
        let closure = iterator.child(1);
        match adaptor(iterator) {
            Some(Adaptor::Copied) => Ok((self.truth(true), self.copy_referent(&item)?)),
            Some(Adaptor::Map) => Ok((self.truth(true), self.apply(&closure, [item])?)),
            Some(Adaptor::FilterMap) => self.apply(&closure, [item]).and_then(|option| self.open_option(&option)),
            _ => Ok((self.holds_for(&closure, &item)?, item)),
        }
    }

    /// Adds to the counter in `place`, and returns what it was.
    pub(super) fn advance(&mut self, place: &Place, by: i128) -> Lowered<Expr<'a>> {
        let old = self.current(place)?;
        self.write(place, self.wrapping(|| old + by)).map(|()| old)
    }

    /// The next item of the iterator in `place`. If there is none, `done` jumps.
    pub(super) fn pull(&mut self, place: &Place, done: Done<'_, 'a, 'program>) -> Lowered {
        let iterator = self.peek(place)?;
        let (first, second) = (self.member(place, 0)?, self.member(place, 1)?);
        let Some(kind) = adaptor(&iterator) else { return self.pull_range(&iterator, &first, &second, done) };
        match kind {
            Adaptor::Counted => {
                self.guard(self.part(&iterator, 0)?.lt(self.part(&iterator, 1)?), false, done)?;
                self.advance(&first, 1).and_then(|position| self.item_at(&iterator.child(2), position))
            }
            Adaptor::Map | Adaptor::Copied => {
                self.pull(&first, done).and_then(|item| self.pass_through(&iterator, item)).map(|kept| kept.1)
            }
            Adaptor::Filter | Adaptor::FilterMap => {
                let depth = self.targets.len();
                self.repeat(None, None, &mut |lowerer, _| {
                    let (is_kept, item) =
                        lowerer.pull(&first, done).and_then(|item| lowerer.pass_through(&iterator, item))?;
                    lowerer
                        .guard(is_kept, true, |lowerer| lowerer.leave(depth, item.clone()))
                        .map(|()| lowerer.drop(&item))
                })
            }
            Adaptor::TakeWhile => {
                let is_over = self.member(place, 2)?;
                self.current(&is_over).and_then(|is_over| self.guard(is_over, true, done))?;
                let (is_kept, item) = self.pull(&first, done).and_then(|item| self.pass_through(&iterator, item))?;
                self.guard(is_kept, false, |lowerer| {
                    lowerer.drop(&item);
                    lowerer.write(&is_over, lowerer.truth(true)).map_or_else(|stop| stop, |()| done(lowerer))
                })?;
                Ok(item)
            }
            Adaptor::Enumerate => {
                let item = self.pull(&first, done)?;
                Ok(Val::tuple([self.advance(&second, 1)?.into(), item]))
            }
            Adaptor::Take => {
                self.guard(self.part(&iterator, 1)?.eq(0), true, done)?;
                self.advance(&second, -1).and_then(|_| self.pull(&first, done))
            }
            Adaptor::Skip | Adaptor::StepBy => {
                self.write(&second, if kind == Adaptor::Skip { self.count(0).into() } else { iterator.child(2) })?;
                let skipped = [self.count(0), self.part(&iterator, 1)?];
                self.repeat(None, Some(skipped), &mut |lowerer, _| {
                    lowerer.pull(&first, done).map(|item| lowerer.drop(&item))
                })?;
                self.pull(&first, done)
            }
            Adaptor::Zip => Ok(Val::tuple([self.pull(&first, done)?, self.pull(&second, done)?])),
            Adaptor::Chain => {
                let is_past_first = self.member(place, 2)?;
                self.labelled(None, |lowerer, whole| {
                    lowerer.labelled(None, |lowerer, part| {
                        let ended = |lowerer: &mut Self| lowerer.leave(part, Val::unit());
                        lowerer.current(&is_past_first).and_then(|is_past| lowerer.guard(is_past, true, ended))?;
                        lowerer.pull(&first, &ended).and_then(|item| Err(lowerer.leave(whole, item)))
                    })?;
                    lowerer.write(&is_past_first, lowerer.truth(true))?;
                    lowerer.pull(&second, done)
                })
            }
        }
    }

    fn pull_range(&mut self, range: &Val, start: &Place, end: &Place, done: Done<'_, 'a, 'program>) -> Lowered {
        if !matches!(range.tag(), Some(Tag::Range { .. })) {
            return Err(self.refuse("this iterator", "iterate over a range, an array, a slice or a `Vec`"));
        }
        let (next, last, is_closed) = self.integer_range(range)?;
        let Some(last) = last else { return self.write(start, next + 1).map(|()| next.into()) };
        self.guard(if is_closed { next.le(last) } else { next.lt(last) }, false, done)?;
        // Past the greatest integer, the range is emptied from its end instead.
        let is_greatest =
            if is_closed { next.eq(next.scalar().map_or(0, |ty| ty.int_range().1)) } else { self.truth(false) };
        let [stepped, emptied] =
            self.wrapping(|| [[next + 1, last], [next, last - 1]].map(|pair| Val::tuple(pair.map(Val::from))));
        let new = self.select(is_greatest, &emptied, &stepped)?;
        self.write(start, new.child(0))?;
        self.write(end, if is_closed { new.child(1) } else { last.into() }).map(|()| next.into())
    }
}
