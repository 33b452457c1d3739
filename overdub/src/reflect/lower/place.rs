//! Places: reading, writing and borrowing them.

use overdub_ir::{Access, Expr, Location, Value};

use super::memory::vec_of;
use super::scope::Cell;
use super::value::{Clash, Holds, Origin, Tag, Val};
use super::{Lowered, Lowerer, Stop};
use crate::data::ty::{HostTy, Shape, Ty};

#[derive(Clone)]
pub(super) enum Place {
    /// A part of a variable or temporary.
    Cell(Cell, Vec<Step>),
    /// Memory, or a value that nothing can change.
    Fixed(Fixed),
}

#[derive(Clone)]
pub(super) struct Fixed {
    pub value: Val,
    pub access: Access,
    pub origin: Origin,
    /// Where the element was indexed, if its bounds are yet to be checked.
    pub unchecked_at: Option<Location>,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Child(usize),
    /// An element of a short array, at an index that is in bounds.
    At(Value),
}

impl Place {
    pub fn cell(cell: Cell) -> Place {
        Place::Cell(cell, Vec::new())
    }

    pub fn fixed(value: Val, access: Access, origin: Origin) -> Place {
        Place::Fixed(Fixed { value, access, origin, unchecked_at: None })
    }

    pub fn access(&self) -> Access {
        if let Place::Fixed(fixed) = self { fixed.access } else { Access::Mutable }
    }

    pub fn origin(&self) -> Origin {
        if let Place::Fixed(fixed) = self { fixed.origin } else { Origin::Short }
    }

    /// A part of this place that is in memory.
    pub fn holding(&self, value: Val) -> Place {
        Place::fixed(value, self.access(), self.origin())
    }
}

/// Whether all of `value` is in memory that stays where it is.
fn is_lendable(value: &Val) -> bool {
    match value.tag() {
        Some(Tag::Stored(_) | Tag::Elements(..)) => true,
        Some(Tag::Buffer { holds, is_pinned, .. }) => *is_pinned || *holds != Holds::Vec,
        _ if value.is_array() => value.child(0).tag() == Some(&Tag::Lent) || is_lendable(&value.child(0)),
        Some(Tag::Record(_) | Tag::Array(_)) => value.children().iter().all(is_lendable),
        _ => false,
    }
}

impl<'a> Lowerer<'a, '_> {
    /// A place for the value of an expression.
    pub(super) fn hold(&mut self, value: Val) -> Lowered<Place> {
        if value.needs_drop() {
            self.temporary(value)
        } else {
            // rustc promotes a constant that is borrowed.
            let origin = if self.is_constant(&value) { Origin::Lasting } else { Origin::Short };
            Ok(Place::fixed(value, Access::Mutable, origin))
        }
    }

    /// Runs `access` with the location at which `place` was indexed, where a failed bounds check is reported.
    fn accessing<T>(&mut self, place: &Place, access: impl FnOnce(&mut Self) -> T) -> T {
        let Place::Fixed(Fixed { unchecked_at: Some(location), .. }) = place else { return access(self) };
        let outer = self.ir.location();
        self.ir.set_location(Some(location));
        let accessed = access(self);
        self.ir.set_location(outer.as_ref());
        accessed
    }

    /// Checks the bounds of a place now, since it won't be read or written at once.
    pub(super) fn checked(&mut self, place: Place) -> Lowered<Place> {
        let Place::Fixed(Fixed { value, unchecked_at: Some(_), .. }) = &place else { return Ok(place) };
        let (view, index) = (self.part(value, 0)?, self.part(value, 1)?);
        self.accessing(&place, |_| view.load(index));
        Ok(place.holding(value.clone()))
    }

    /// What `place` holds, with nothing loaded or moved.
    pub(super) fn peek(&mut self, place: &Place) -> Lowered {
        let (cell, steps) = match place {
            Place::Fixed(fixed) => return Ok(fixed.value.clone()),
            Place::Cell(cell, steps) => (cell, steps),
        };
        let Some(mut value) = self.state.get(cell).cloned() else {
            return Err(
                self.refuse("a closure that outlives a variable that it uses", "declare the variable further out")
            );
        };
        for step in steps {
            value = match *step {
                Step::Child(place) => value.child(place),
                Step::At(index) => self.pick(&value, index)?,
            };
        }
        Ok(value)
    }

    fn pick(&mut self, array: &Val, index: Value) -> Lowered {
        let Some((last, rest)) = array.children().split_last() else { return Ok(Val::Unset) };
        let index = self.ir.value(index);
        rest.iter()
            .enumerate()
            .rev()
            .try_fold(last.clone(), |other, (place, item)| self.select(index.eq(place as i128), item, &other))
    }

    /// `whole`, with the part at `steps` replaced.
    fn replaced(&mut self, whole: &Val, steps: &[Step], part: &Val) -> Lowered {
        match *steps {
            [] => Ok(part.clone()),
            [Step::Child(place), ref rest @ ..] => {
                Ok(whole.with_child(place, self.replaced(&whole.child(place), rest, part)?))
            }
            [Step::At(index), ref rest @ ..] => {
                let (index, mut places) = (self.ir.value(index), 0_i128..);
                whole.try_map(|old| {
                    let new = self.replaced(old, rest, part)?;
                    self.select(index.eq(places.next().unwrap_or(0)), &new, old)
                })
            }
        }
    }

    /// Puts `value` in a cell's place, with nothing dropped or stored.
    pub(super) fn put(&mut self, place: &Place, value: &Val) -> Lowered<()> {
        if let Place::Cell(cell, steps) = place {
            let whole = self.replaced(&self.get(*cell), steps, value)?;
            self.set(*cell, whole);
        }
        Ok(())
    }

    /// The child at `child` of a tuple, struct or enum.
    pub(super) fn member(&mut self, place: &Place, child: usize) -> Lowered<Place> {
        let value = self.peek(place).and_then(|value| self.resolve(value))?;
        Ok(match (place, value.tag()) {
            (_, Some(Tag::Stored(_))) => {
                place.holding(self.accessing(place, |lowerer| lowerer.stored_member(&value, child))?)
            }
            (Place::Cell(cell, steps), _) => Place::Cell(*cell, [steps, &[Step::Child(child)][..]].concat()),
            (Place::Fixed(_), _) => place.holding(value.child(child)),
        })
    }

    /// What an array, slice, `Vec` or `overdub::Array` holds: an `Array` or `Elements` node.
    pub(super) fn sequence(&mut self, place: &Place) -> Lowered {
        let value = self.peek(place)?;
        let value = self.accessing(place, |lowerer| lowerer.resolve(value))?;
        match value.tag() {
            Some(Tag::Array(_) | Tag::Elements(..)) => Ok(value),
            Some(Tag::Buffer { element, .. }) => {
                Ok(Tag::Elements(element.clone(), None).of([self.part(&value, 0)?.view().into()]))
            }
            _ if value.shape() == Some(Shape::ARRAY) => self.sequence(&place.holding(value.child(0))),
            None if value == Val::Unset => Err(self.unreachable()),
            _ => Err(self.refuse(
                "indexing or iterating over this",
                "use an array, a slice or a `Vec`, or an unannotated callee",
            )),
        }
    }

    pub(super) fn len(&mut self, place: &Place) -> Lowered<Expr<'a>> {
        let sequence = self.sequence(place)?;
        Ok(match sequence.tag() {
            Some(&Tag::Elements(_, Some(len))) => self.count(len),
            Some(Tag::Elements(..)) => self.part(&sequence, 0)?.length(),
            _ => self.count(sequence.children().len()),
        })
    }

    /// `place[index]`. With `is_checked` it fails, at the current location, if that is out of bounds.
    pub(super) fn element(&mut self, place: &Place, index: Expr<'a>, is_checked: bool) -> Lowered<Place> {
        let (mut sequence, known) = (self.sequence(place)?, self.ir.literal(index.id()).map(|index| index.bits()));
        let len = sequence.children().len();
        if let Some(Tag::Array(_)) = sequence.tag() {
            if let Some(known) = known.filter(|&known| known < len as u64) {
                return self.member(place, known as usize);
            }
            match self.as_data(&sequence).filter(|_| matches!(place, Place::Fixed(_))) {
                Some(table) => sequence = table,
                None => {
                    if is_checked {
                        // Reading a table of that length fails as the array would.
                        self.ir.emit_data(vec![0_u8; len].into()).load(index);
                    }
                    return match place {
                        _ if len == 0 => Err(Stop::Failed),
                        Place::Cell(cell, steps) => {
                            Ok(Place::Cell(*cell, [steps, &[Step::At(index.id())][..]].concat()))
                        }
                        Place::Fixed(_) => Ok(place.holding(self.pick(&sequence, index.id())?)),
                    };
                }
            }
        }
        let Some(Tag::Elements(element, _)) = sequence.tag() else { unreachable!("a sequence is one of the two") };
        let value = Tag::Stored(element.clone()).of([sequence.child(0), index.into()]);
        let unchecked_at = self.ir.location().filter(|_| is_checked);
        Ok(Place::Fixed(Fixed { value, access: place.access(), origin: place.origin(), unchecked_at }))
    }

    /// The view and the element type of an array, slice or `Vec`.
    pub(super) fn elements(&mut self, place: &Place) -> Lowered<(Expr<'a>, Ty)> {
        let sequence = self.sequence(place)?;
        match (sequence.tag(), place) {
            (Some(Tag::Elements(element, _)), _) => Ok((self.part(&sequence, 0)?, element.clone())),
            (Some(Tag::Array(element)), _) if !element.is_storable() => {
                Err(self
                    .refuse("a slice of these elements", "use elements that are made of scalars, or index the array"))
            }
            (Some(Tag::Array(_)), &Place::Cell(cell, _)) if !sequence.children().is_empty() => {
                Err(self.spill(Clash(vec![cell])))
            }
            (Some(Tag::Array(element)), _) => {
                let buffer = self.new_buffer(element, sequence.children())?;
                let view = buffer.view();
                if self.is_constant(&sequence) {
                    self.constant_copies.insert(view.id());
                }
                if let Some(scope) = self.copy_scope {
                    self.temporary_in(scope, vec_of(element, buffer))?;
                }
                Ok((view, element.clone()))
            }
            _ => unreachable!("a sequence is one of the two"),
        }
    }

    /// All of an array, slice or `Vec` as a slice.
    pub(super) fn slice(&mut self, place: &Place) -> Lowered<Place> {
        let table = match self.sequence(place)? {
            array if place.access() == Access::Shared => self.as_data(&array),
            _ => None,
        };
        let (view, element) = self.elements(&table.map_or(place.clone(), |table| place.holding(table)))?;
        Ok(place.holding(Tag::Elements(element, None).of([view.into()])))
    }

    /// The place that `reference` points to.
    pub(super) fn target(&self, reference: &Val) -> Option<Place> {
        Some(match reference.tag()? {
            Tag::Shared(origin) => Place::fixed(reference.child(0), Access::Shared, *origin),
            Tag::Lent => Place::fixed(reference.child(0), Access::Mutable, Origin::Short),
            Tag::Pointer(cell, steps) => {
                let mut indices = reference.children().iter();
                let step = |step: &Option<usize>| match step {
                    Some(child) => Some(Step::Child(*child)),
                    None => {
                        if let Val::Leaf(index) = indices.next()? {
                            Some(Step::At(*index))
                        } else {
                            None
                        }
                    }
                };
                Place::Cell(*cell, steps.iter().map(step).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// `*place`
    pub(super) fn deref(&mut self, place: &Place) -> Lowered<Place> {
        let value = self.peek(place)?;
        match (self.target(&value), value.tag()) {
            (Some(target), _) => Ok(target),
            (_, Some(Tag::Host(HostTy::TEXT))) => Ok(place.clone()),
            (_, Some(Tag::Elements(_, None) | Tag::Buffer { holds: Holds::Vec, .. })) => self.slice(place),
            _ if value.shape() == Some(Shape::ARRAY) => self.slice(place),
            (_, None) => Err(self.unreachable()),
            _ => Err(self.refuse("`*` on a type with its own `Deref`", "name the field that it leads to")),
        }
    }

    /// The place behind any references, and the access of each of those.
    pub(super) fn through_references(&mut self, mut place: Place) -> Lowered<(Place, Vec<Access>)> {
        let mut layers = Vec::new();
        while let Some(target) = self.peek(&place).map(|value| self.target(&value))? {
            layers.push(target.access());
            place = target;
        }
        Ok((place, layers))
    }

    pub(super) fn borrow(&mut self, place: &Place, access: Access) -> Lowered {
        if access == Access::Shared {
            return Ok(Tag::Shared(place.origin()).of([self.observe(place)?]));
        }
        self.check_writable(place)?;
        let place = self.checked(place.clone())?;
        let value = self.peek(&place)?;
        match place {
            _ if is_lendable(&value) => Ok(Tag::Lent.of([self.lend(&value)?])),
            Place::Fixed(_) => self.temporary(value).and_then(|temporary| self.borrow(&temporary, access)),
            Place::Cell(cell, steps) => {
                let children = steps.iter().map(|step| if let Step::Child(child) = step { Some(*child) } else { None });
                let indices = steps
                    .iter()
                    .filter_map(|step| if let Step::At(index) = step { Some(Val::Leaf(*index)) } else { None });
                Ok(Tag::Pointer(cell, children.collect()).of(indices))
            }
        }
    }

    /// rustc would copy a constant here, or call `index_mut` where lowering has called `index`.
    fn check_writable(&self, place: &Place) -> Lowered<()> {
        match place.access() {
            Access::Mutable => Ok(()),
            Access::Shared => Err(self.refuse("changing this", "first put it in a variable, or bind a `&mut` to it")),
        }
    }

    fn lend(&mut self, value: &Val) -> Lowered {
        match value.tag() {
            _ if value.is_array() => {
                let elements = match value.child(0) {
                    run if run.is_reference() => run,
                    owned => self.sequence(&Place::fixed(owned, Access::Mutable, Origin::Short))?,
                };
                Ok(value.with_children([elements, self.snapshot(&value.child(1))?]))
            }
            Some(Tag::Record(_) | Tag::Array(_)) => value.try_map(|child| self.lend(child)),
            _ => self.resolve(value.clone()),
        }
    }

    /// What `place` holds now, borrowing any elements and handles in it.
    pub(super) fn observe(&mut self, place: &Place) -> Lowered {
        let value = self.peek(place)?;
        self.accessing(place, |lowerer| lowerer.snapshot(&value))
    }

    /// The value of `place`, moved if it is not `Copy`.
    pub(super) fn read(&mut self, place: &Place) -> Lowered {
        self.take(place, false)
    }

    /// The value of a place that will be written before it is used again, so that even arrays can move.
    pub(super) fn extract(&mut self, place: &Place) -> Lowered {
        self.take(place, true)
    }

    fn take(&mut self, place: &Place, moves_arrays: bool) -> Lowered {
        let value = self.peek(place)?;
        if let Place::Fixed(_) = place {
            return self.accessing(place, |lowerer| lowerer.duplicate(&value));
        }
        let (taken, left) = self.split(&value, moves_arrays)?;
        if left != value {
            self.put(place, &left)?;
        }
        Ok(taken)
    }

    /// What reading `value` gives, and what it leaves behind.
    fn split(&mut self, value: &Val, moves_arrays: bool) -> Lowered<(Val, Val)> {
        Ok(match value.tag() {
            Some(Tag::Buffer { holds, is_pinned, .. }) if *is_pinned || !(moves_arrays || *holds == Holds::Vec) => {
                (self.duplicate(value)?, value.clone())
            }
            Some(tag) if tag.owns_handle() => (value.clone(), value.with_children([Val::Unset])),
            _ if value.needs_drop() => {
                let parts = value.children().iter().map(|child| self.split(child, moves_arrays));
                let (taken, left): (Vec<_>, Vec<_>) = parts.collect::<Lowered<Vec<_>>>()?.into_iter().unzip();
                (value.with_children(taken), value.with_children(left))
            }
            _ => (value.clone(), value.clone()),
        })
    }

    /// Drops what `place` holds, and gives it `value`.
    pub(super) fn write(&mut self, place: &Place, value: impl Into<Val>) -> Lowered<()> {
        self.check_writable(place)?;
        let (old, value) = (self.peek(place)?, value.into());
        let Place::Cell(cell, _) = place else {
            if old.has(&Val::is_array) {
                let what = "an assignment or host call that may replace a whole array behind `&mut`";
                return Err(self.refuse(what, "change its elements, also as a `&mut [T]`, or return a new array"));
            }
            return self.accessing(place, |lowerer| lowerer.overwrite(&old, value, false)).map(drop);
        };
        if old.needs_drop() || old.has(&Val::is_reference) {
            self.spend_closures(*cell);
        }
        self.name(*cell, &value);
        let new = self.overwrite(&old, value, !self.captured.contains(cell))?;
        self.put(place, &new)
    }
}
