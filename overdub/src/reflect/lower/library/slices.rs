//! The methods of slices, arrays and `Vec`s.

use overdub_ir::{Access, Expr, Op};

use super::super::memory::vec_of;
use super::super::methods::Call;
use super::super::place::Place;
use super::super::value::{Holds, Origin, Tag, Val};
use super::super::{Lowered, Lowerer};
use super::{Items, is_among};
use crate::data::ty::Ty;

const READING: &str = "len is_empty iter first last get contains windows chunks chunks_exact split_at to_vec as_slice";
const WRITING: &str = "iter_mut first_mut last_mut get_mut swap fill copy_from_slice reverse split_at_mut chunks_mut \
    chunks_exact_mut as_mut_slice";
const OF_VEC: &str = "push pop clear truncate resize extend extend_from_slice reserve";

impl<'a> Lowerer<'a, '_> {
    /// `place[range]`
    pub(in super::super) fn subslice(&mut self, place: &Place, range: &Val) -> Lowered<Place> {
        let whole = self.slice(place)?;
        let (view, element) = self.elements(&whole)?;
        let [start, end] = self.bounds(range, view)?;
        if let Some(Tag::Range { is_closed: true, .. }) = range.tag() {
            // std words the failure with the end as it was written.
            let (len, last) = (view.length(), self.part(range, 1)?);
            self.fail_if(last.ge(len), |lowerer| {
                Err(lowerer.fail_with("a range", &[start, last, len], |values| {
                    let [start, last, len] = [0, 1, 2].map(|place| values[place].get::<u64>().unwrap_or(0));
                    let (bound, index) = if start > len { ("start", start) } else { ("end", last) };
                    match start > last && start <= len && last <= len {
                        true => format!("slice index starts at {start} but ends at {last}"),
                        false => format!("range {bound} index {index} out of range for slice of length {len}"),
                    }
                }))
            })?;
        }
        Ok(whole.holding(Tag::Elements(element, None).of([view.subview(start, end).into()])))
    }

    /// The start of `range` and its excluded end, which saturates.
    fn bounds(&mut self, range: &Val, view: Expr<'a>) -> Lowered<[Expr<'a>; 2]> {
        let Some(&Tag::Range { has_start, has_end, is_closed }) = range.tag() else { unreachable!("it is a range") };
        let start = if has_start { self.part(range, 0)? } else { self.count(0) };
        let end = if has_end { self.part(range, 1)? } else { view.length() };
        Ok([start, if is_closed { self.wrapping(|| end + 1).max(end) } else { end }])
    }

    pub(in super::super) fn sequences_are_equal(&mut self, a: &Val, b: &Val) -> Lowered<Expr<'a>> {
        let [a, b] = [a, b].map(|value| Place::fixed(value.clone(), Access::Shared, Origin::Short));
        let len = self.len(&a)?;
        let equal = self.len(&b).and_then(|other| self.temporary(len.eq(other)))?;
        let compared = self.current(&equal)?.select(len, 0);
        let depth = self.targets.len();
        self.repeat(None, Some([self.count(0), compared]), &mut |lowerer, index| {
            let mut item = |place| {
                lowerer.element(place, index.expect("the loop counts"), false).and_then(|item| lowerer.observe(&item))
            };
            let (a, b) = (item(&a)?, item(&b)?);
            let same = lowerer.structurally_equal(&a, &b)?;
            lowerer.write(&equal, same)?;
            lowerer.guard(same, false, |lowerer| lowerer.leave(depth, Val::unit()))
        })?;
        self.current(&equal)
    }

    /// The scalar that `place` holds.
    pub(super) fn current(&mut self, place: &Place) -> Lowered<Expr<'a>> {
        self.read(place).and_then(|value| self.leaf(&value))
    }

    pub(super) fn slice_method(&mut self, call: &Call) -> Lowered<Option<Val>> {
        let (name, Some(ty)) = (call.method.name, call.ty.map(Ty::referent)) else { return Ok(None) };
        let (is_vec, is_slice) = (matches!(ty, Ty::Vec(_)), matches!(ty, Ty::Slice(_)));
        let takes = match name {
            _ if is_among(READING, name) => Some(Access::Shared),
            _ if is_among(WRITING, name) || (is_vec && is_among(OF_VEC, name)) => Some(Access::Mutable),
            "into_iter" => call.layers.last().copied().or(is_slice.then_some(Access::Shared)),
            "map" if matches!(ty, Ty::Array(..)) => None,
            _ => return Ok(None),
        };
        let is_inherent = is_slice
            || name == "map"
            || (is_vec && (is_among("len is_empty as_slice as_mut_slice", name) || is_among(OF_VEC, name)));
        let needs = if name == "contains" { "PartialEq" } else { "Clone" };
        let is_known = !is_among("contains to_vec fill resize extend_from_slice", name) || Self::derives(ty, needs);
        if !is_known || !self.is_first(call, takes, is_inherent && !is_among("into_iter extend", name)) {
            return Ok(None);
        }
        let access = takes.unwrap_or(Access::Shared);
        if is_among(OF_VEC, name) {
            return self.vec_method(call).map(Some);
        }
        if name == "map" {
            return self.map_array(call).map(Some);
        }
        let (place, arguments) = (&call.base, self.exprs(call.method.arguments)?);
        Ok(Some(match (name, &arguments[..]) {
            ("len", []) => self.len(place)?.into(),
            ("is_empty", []) => self.len(place)?.eq(0).into(),
            ("into_iter", []) if takes.is_none() => self.read(place).and_then(|items| self.into_iterator(items))?,
            ("iter" | "iter_mut" | "into_iter", []) => self.iterator_over(place, access)?,
            ("get" | "get_mut", [range]) if range.tag().is_some() => {
                let (whole, view, element) = self.whole(place, access)?;
                let ([start, end], len) = (self.bounds(range, view)?, view.length());
                let part = |lowerer: &mut Self| {
                    lowerer
                        .borrow_view(&whole, &element, view.subview(start, end), access)
                        .map(|part| lowerer.some(part))
                };
                self.branch(start.le(end) & end.le(len), part, |lowerer| Ok(lowerer.none()))?
            }
            ("get" | "get_mut" | "first" | "first_mut" | "last" | "last_mut", _) => {
                let len = self.len(place)?;
                let index = match arguments.first() {
                    Some(index) => self.leaf(index)?,
                    None => {
                        if name.starts_with("first") {
                            self.count(0)
                        } else {
                            self.wrapping(|| len - 1)
                        }
                    }
                };
                let item = |lowerer: &mut Self| {
                    let item = lowerer.element(place, index, false)?;
                    lowerer.borrow(&item, access).map(|item| lowerer.some(item))
                };
                self.branch(index.lt(len), item, |lowerer| Ok(lowerer.none()))?
            }
            ("swap", [a, b]) => {
                let (a, b) = (self.leaf(a)?, self.leaf(b)?);
                let (a, b) =
                    (self.element(place, a, true).and_then(|a| self.checked(a))?, self.element(place, b, true)?);
                self.swap(&a, &b)?
            }
            ("contains", [wanted]) => {
                let items = self.iterator_over(place, Access::Shared)?;
                self.search(items, &mut |lowerer, item| lowerer.structurally_equal(&item, wanted))?.into()
            }
            ("fill" | "reverse", _) => self.rearrange(place, arguments.first())?,
            _ => self.view_method(name, place, access, &arguments)?,
        }))
    }

    fn map_array(&mut self, call: &Call) -> Lowered {
        let (array, [change]) = (self.read(&call.base)?, self.arguments(call)?);
        let Some(ty @ Ty::Array(element, len)) = call.result else {
            return Err(self.refuse("an array of these", "use types with `Reflect`"));
        };
        if let Some(Tag::Array(_)) = array.tag() {
            let items = array.children().iter().map(|item| self.apply(&change, [item.clone()]));
            return items.collect::<Lowered<_>>().and_then(|items| self.collection(items, ty));
        }
        if !element.is_storable() {
            return Err(self.refuse("an array of these", "use elements that are made of scalars"));
        }
        let items = self.into_iterator(array).and_then(|items| self.adapt("map", items, &[change]))?;
        let buffer = self.collect(items, element)?.child(0);
        let array =
            Tag::Buffer { element: (**element).clone(), holds: Holds::Array(*len), is_pinned: false }.of([buffer]);
        if ty.is_long_array() { Ok(array) } else { self.temporary(array).and_then(|array| self.read(&array)) }
    }

    /// `fill`, or without a value `reverse`.
    fn rearrange(&mut self, place: &Place, value: Option<&Val>) -> Lowered {
        let len = self.len(place)?;
        let end = if value.is_some() { len } else { len / 2 };
        self.repeat(None, Some([self.count(0), end]), &mut |lowerer, index| {
            let index = index.expect("the loop counts");
            let item = lowerer.element(place, index, false)?;
            match value {
                Some(value) => lowerer.duplicate(value).and_then(|copy| lowerer.write(&item, copy)),
                None => lowerer
                    .element(place, lowerer.wrapping(|| len - 1 - index), false)
                    .and_then(|other| lowerer.swap(&item, &other))
                    .map(drop),
            }
        })?;
        value.inspect(|value| self.drop(value));
        Ok(Val::unit())
    }

    fn whole(&mut self, place: &Place, access: Access) -> Lowered<(Place, Expr<'a>, Ty)> {
        let place = match place {
            Place::Fixed(fixed) => Place::fixed(fixed.value.clone(), access, fixed.origin),
            cell => cell.clone(),
        };
        let whole = self.slice(&place)?;
        self.elements(&whole).map(|(view, element)| (whole, view, element))
    }

    pub(super) fn borrow_view(&mut self, whole: &Place, element: &Ty, view: Expr<'a>, access: Access) -> Lowered {
        self.borrow(&whole.holding(Tag::Elements(element.clone(), None).of([view.into()])), access)
    }

    /// The methods that need the elements in memory.
    fn view_method(&mut self, name: &str, place: &Place, access: Access, arguments: &[Val]) -> Lowered {
        let (whole, view, element) = self.whole(place, access)?;
        let len = view.length();
        match (name.trim_end_matches("_mut"), arguments) {
            ("to_vec", []) => self.observe(&whole).and_then(|elements| self.duplicate(&elements)),
            ("split_at", [middle]) => {
                let middle = self.leaf(middle)?;
                self.assert(middle.le(len), "mid > len");
                let halves = [view.subview(0, middle), view.subview(middle, len)]
                    .map(|half| self.borrow_view(&whole, &element, half, access));
                Ok(Val::tuple(halves.into_iter().collect::<Lowered<Vec<_>>>()?))
            }
            ("copy_from_slice", [source]) => {
                let source = self.source_view(source)?;
                self.fail_if(source.length().ne(len), |lowerer| {
                    Err(lowerer.fail_with("copy_from_slice", &[source.length(), len], |lens| {
                        let [source, own] = [0, 1].map(|place| lens[place].get::<u64>().unwrap_or(0));
                        let mismatch = "does not match destination slice length";
                        format!("copy_from_slice: source slice length ({source}) {mismatch} ({own})")
                    }))
                })?;
                self.copy_elements(view, source);
                Ok(Val::unit())
            }
            (kind @ ("windows" | "chunks" | "chunks_exact"), [size]) => {
                let size = self.leaf(size)?;
                self.assert(
                    size.ne(0),
                    if kind == "windows" { "window size must be non-zero" } else { "chunk size must be non-zero" },
                );
                let (items, count) = self.wrapping(|| match kind {
                    "windows" => (Items::Windows, len.ge(size).select(len - size + 1, 0)),
                    "chunks" => (Items::Chunks, len / size + (len % size).ne(0).cast(overdub_ir::Scalar::INDEX)),
                    _ => (Items::Chunks, len / size),
                });
                let reference = self.borrow(&whole, access)?;
                Ok(self.counted(count, Tag::Items(items).of([reference, size.into()])))
            }
            _ => self.borrow(&whole, access),
        }
    }

    pub(super) fn source_view(&mut self, reference: &Val) -> Lowered<Expr<'a>> {
        let place = Place::fixed(reference.clone(), Access::Shared, Origin::Short);
        let (place, _) = self.through_references(place)?;
        self.whole(&place, Access::Shared).map(|whole| whole.1)
    }

    fn vec_method(&mut self, call: &Call) -> Lowered {
        let arguments = match (call.method.name, call.method.arguments) {
            ("extend", [items]) => vec![self.iterable(items)?],
            (_, nodes) => self.exprs(nodes)?,
        };
        let vec = self.peek(&call.base)?;
        let Some(Tag::Buffer { element, holds: Holds::Vec, .. }) = vec.tag() else { return Err(self.unreachable()) };
        let buffer = self.part(&vec, 0)?;
        let truncate = |lowerer: &Self, len: Expr<'_>| drop(lowerer.ir.push(Op::Truncate(buffer.id(), len.id())));
        match (call.method.name, &arguments[..]) {
            ("push", [item]) => self.push(buffer, item, element)?,
            ("clear", []) => truncate(self, self.count(0)),
            ("truncate", [len]) => truncate(self, self.leaf(len)?),
            ("extend_from_slice", [source]) => {
                self.source_view(source).map(|source| self.append_elements(buffer, source))?
            }
            ("extend", [items]) => {
                // A `Vec` extends from references too.
                let mut append = |lowerer: &mut Self, item: Val| {
                    lowerer.snapshot(&item).and_then(|item| lowerer.push(buffer, item.referent(), element))
                };
                self.drive(items.clone(), None, &mut append)?;
            }
            ("resize", [len, item]) => {
                let (len, packed) = (self.leaf(len)?, self.packed(item, element)?);
                truncate(self, len);
                self.ir.for_range(buffer.view().length(), len, &[], |_, _| self.ir.push(Op::Push(buffer.id(), packed)));
                self.drop(item);
            }
            ("pop", []) => {
                let len = buffer.view().length();
                let pop = |lowerer: &mut Self| {
                    let last = lowerer.wrapping(|| len - 1);
                    let item = lowerer.element(&call.base, last, false).and_then(|item| lowerer.read(&item))?;
                    truncate(lowerer, last);
                    Ok(lowerer.some(item))
                };
                return self.branch(len.ne(0), pop, |lowerer| Ok(lowerer.none()));
            }
            _ => {}
        }
        Ok(Val::unit())
    }

    /// A `Vec` of the items of an iterator.
    pub(super) fn collect(&mut self, items: Val, element: &Ty) -> Lowered {
        let known = self.known_len(&items)?;
        let buffer = self.allocate(element, known.unwrap_or(self.count(0)));
        let Some(view) = known.map(|_| buffer.view()) else {
            self.drive(items, None, &mut |lowerer, item| lowerer.push(buffer, &item, element))?;
            return Ok(vec_of(element, buffer));
        };

        let items = self.adapt("enumerate", items, &[])?;
        self.drive(items, None, &mut |lowerer, pair| {
            lowerer.check_item(&pair.child(1), element)?;
            lowerer.store(&Tag::Stored(element.clone()).of([view.into(), pair.child(0)]), &pair.child(1))?;
            lowerer.drop(&pair);
            Ok(())
        })?;
        Ok(vec_of(element, buffer))
    }
}
