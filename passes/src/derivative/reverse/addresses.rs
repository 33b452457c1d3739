//! Takes derivatives out of memory and out of tuples, so that the sweeps see only floats.
//!
//! The adjoints of all elements of a class are in one *arena*. Each active view gets the address of its first float
//! there, and each load and store a marker. An address is an integer, so unlike a view it can go on a tape.
//!
//! The *book* is a buffer that has the size of each arena so far. After those it has the address and the capacity of each
//! buffer that can grow, and such a buffer gets the place of that entry instead of an address.

use std::cell::Cell;
use std::collections::HashMap;

use overdub_ir::{Builder, Copier, Expr, FunctionId, Inst, Module, Op, Overflow, Scalar, Type, Value, Values};

use crate::derivative::activity::Activity;
use crate::derivative::calls::{Calls, Marker};
use crate::derivative::widen::{Shadows, Widening};
use crate::values::{each, elements, field, float_count, floats, holds, map_floats, pack, unpack, zeros};

pub(super) struct Arena {
    pub element: Scalar,
    grows: bool,
    /// How many places in the program take room in it.
    owners: Cell<usize>,
}

/// Where the gradient of a chosen parameter will be. The values are of the new entry.
pub(super) enum Source {
    /// It is the adjoints of these floats.
    Floats(Vec<Value>),
    /// It is all of this arena.
    Whole(usize),
    /// It is in this arena, from this address on.
    Part(usize, Value),
    /// It is a buffer of zeros.
    Unused,
}

pub(super) struct Addressed {
    /// After its own results, the entry returns the size of each arena.
    pub module: Module,
    pub arenas: Vec<Arena>,
    pub sources: Vec<Source>,
}

pub(super) fn assign(module: &Module, activity: &Activity<'_>, calls: &Calls, chosen: &[usize]) -> Addressed {
    let (numbers, arenas) = find_arenas(module, activity);
    let addresses = |id, book: &[Value]| {
        let of = HashMap::new();
        Addresses { activity, calls, numbers: &numbers, arenas: &arenas, id, book: book[0], of }
    };
    let (widening, mut result) = Widening::new(module, activity, &[Type::buffer(Scalar::INDEX)], addresses);

    let (id, entry) = (FunctionId::ENTRY, module.entry());
    let ir = Builder::new(entry.name(), entry.signature().params.iter().cloned());
    let (copier, mut params) = (Copier::new(entry, &ir), ir.params());
    let book = zeros(&Type::INDEX, ir.emit_literal(arenas.len() as u64));
    let mut widener = widening.widener(id, addresses(id, &[book.id()]), &[book.id()]);
    let mut sources = Vec::new();
    for (&old, param) in entry.params(entry.body()).iter().zip(&mut params) {
        sources.push(Some(if entry.ty(old).is_plain() {
            *param = map_floats(&ir, *param, |_, float| float);
            Source::Floats(floats(&ir, *param).into_iter().map(Expr::id).collect())
        } else {
            let address = widener.shadows.start(&copier, old, *param);
            address.map_or(Source::Unused, |address| Source::Part(widener.shadows.arena(old), address))
        }));
    }
    let mut results = copier.splice(entry.body(), &params, &mut widener);
    ir.set_overflow(Overflow::Wrap);
    results.extend((0..arenas.len() as i128).map(|arena| book.view().load(arena).id()));
    ir.push(Op::Drop(book.id()));

    let is_whole = |arena: &Arena, place: usize| {
        arena.owners.get() == 1
            && !arena.grows
            && entry.signature().params[place].element() == Some(&arena.element.into())
    };
    let sources = chosen.iter().filter_map(|&place| match sources[place].take()? {
        Source::Part(arena, _) if is_whole(&arenas[arena], place) => Some(Source::Whole(arena)),
        source => Some(source),
    });
    let sources = sources.collect();
    result.replace(id, ir.finish(results));
    Addressed { module: result, arenas, sources }
}

/// The number of each active class, and their arenas.
fn find_arenas(module: &Module, activity: &Activity<'_>) -> (HashMap<usize, usize>, Vec<Arena>) {
    let (mut numbers, mut arenas) = (HashMap::new(), Vec::<Arena>::new());
    for &id in &activity.involved {
        let function = &module[id];
        let mut note = |value: Value, grows: bool| {
            let ty = function.ty(value);
            if ty.element().is_some() && activity.is_active(id, value) {
                let number = *numbers.entry(activity.class(id, value)).or_insert_with(|| {
                    arenas.push(Arena { element: Scalar::F32, grows: false, owners: Cell::new(0) });
                    arenas.len() - 1
                });
                arenas[number].grows |= grows;
                if holds(ty, |scalar| scalar == Scalar::F64) {
                    arenas[number].element = Scalar::F64;
                }
            }
        };
        function.params(function.body()).iter().for_each(|&param| note(param, false));
        for inst in function.walk(function.body()) {
            function.results(inst).iter().for_each(|&result| note(result, false));
            if let Op::Push(buffer, _) = *function.op(inst) {
                note(buffer, true);
            }
        }
    }
    (numbers, arenas)
}

struct Addresses<'a> {
    activity: &'a Activity<'a>,
    calls: &'a Calls,
    numbers: &'a HashMap<usize, usize>,
    arenas: &'a [Arena],
    id: FunctionId,
    book: Value,
    /// The new address of each old view or buffer.
    of: HashMap<Value, Value>,
}

/// The count of floats in `len` elements of the view or buffer type `ty`.
fn span<'ir>(len: Expr<'ir>, ty: &Type) -> Expr<'ir> {
    match float_count(ty) {
        1 => len,
        stride => len * i128::from(stride),
    }
}

impl Addresses<'_> {
    fn is_active(&self, value: Value) -> bool {
        self.activity.is_active(self.id, value)
    }

    fn arena(&self, old: Value) -> usize {
        self.numbers[&self.activity.class(self.id, old)]
    }

    fn get<'ir>(&self, copier: &Copier<'ir>, old: Value) -> Expr<'ir> {
        let ir = copier.builder();
        self.of.get(&old).map_or_else(|| ir.emit_literal(0_u64), |&address| ir.value(address))
    }

    /// The address of the element at `index` of the view `old`.
    fn at<'ir>(&self, copier: &Copier<'ir>, old: Value, index: Value) -> Expr<'ir> {
        self.get(copier, old) + span(copier.builder().value(index), copier.source().ty(old))
    }

    /// Takes room for `size` floats, and returns its address.
    fn reserve<'ir>(&self, arena: usize, size: Expr<'ir>) -> Expr<'ir> {
        let (book, owners) = (size.builder().value(self.book).view(), &self.arenas[arena].owners);
        let address = book.load(arena as i128);
        book.store(arena as i128, address + size);
        owners.set(owners.get() + 1);
        address
    }

    /// Gives room to elements that were not there before, if they are active, and returns its address.
    fn start(&mut self, copier: &Copier<'_>, old: Value, new: Value) -> Option<Value> {
        let (ir, ty) = (copier.builder(), copier.source().ty(old));
        ty.element().filter(|_| self.is_active(old))?;
        let (arena, len) = (self.arena(old), elements(ir, new).length());
        let address = self.reserve(arena, span(len, ty));
        let mut shadow = address;
        if self.arenas[arena].grows && matches!(ty, Type::Buffer(_)) {
            shadow = ir.value(self.book).view().length();
            [address, len].iter().for_each(|entry| drop(ir.push(Op::Push(self.book, entry.id()))));
        }
        self.of.insert(old, shadow.id());
        Some(address.id())
    }

    fn write(&self, arena: usize, value: Value, address: Expr<'_>) {
        for (float, number) in floats(address.builder(), value).into_iter().zip(0..) {
            self.calls.mark(Marker::Write(arena), float, address + number);
        }
    }

    /// The address of the element that is about to be pushed to the buffer `old`. A full buffer moves first.
    fn make_room<'ir>(&self, copier: &Copier<'ir>, old: Value) -> Expr<'ir> {
        let (ir, ty, arena) = (copier.builder(), copier.source().ty(old), self.arena(old));
        let (entry, len) = (self.get(copier, old), elements(ir, copier.get(old)).length());
        let book = ir.value(self.book).view();
        let relocate = || {
            let (from, capacity) = (book.load(entry), len * 2 + 4);
            let to = self.reserve(arena, span(capacity, ty));
            each(span(len, ty), |place| {
                let nothing = crate::values::blank(ir, &self.arenas[arena].element.into());
                self.write(arena, self.calls.mark(Marker::Read(arena), nothing, from + place)[0], to + place);
            });
            book.store(entry, to);
            book.store(entry + 1, capacity);
            []
        };
        ir.if_else(len.ge(book.load(entry + 1)).unlikely(), relocate, || []);
        book.load(entry) + span(len, ty)
    }
}

impl Shadows for Addresses<'_> {
    fn types(ty: &Type) -> Vec<Type> {
        match ty.is_plain() {
            true => ty.leaves().into_iter().map(|leaf| leaf.1.into()).collect(),
            false => vec![ty.clone(), Type::INDEX],
        }
    }

    fn spread(&mut self, copier: &Copier<'_>, old: Value) -> Values {
        match copier.source().ty(old).is_plain() {
            true => unpack(copier.builder(), copier.get(old)).into(),
            false => [copier.get(old), self.get(copier, old).id()][..].into(),
        }
    }

    fn gather(&mut self, copier: &Copier<'_>, old: Value, parts: &[Value]) -> Value {
        let ty = copier.source().ty(old);
        if ty.is_plain() {
            return pack(copier.builder(), ty, &mut parts.iter().copied());
        }
        self.of.insert(old, parts[1]);
        parts[0]
    }

    fn op(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (function, ir) = (copier.source(), copier.builder());
        let (op, results) = (copier.op(inst), function.results(inst));
        let first = function.op(inst).operands().first().copied();
        match (op.clone(), first) {
            (Op::Field(tuple, place), _) => return Some([field(ir, tuple, place)][..].into()),
            (Op::Store(_, index, value), Some(view)) if self.is_active(view) => {
                self.write(self.arena(view), value, self.at(copier, view, index));
                return None;
            }
            (Op::Push(_, value), Some(buffer)) if self.is_active(buffer) => {
                self.write(self.arena(buffer), value, self.make_room(copier, buffer));
                return None;
            }
            (Op::Placeholder(_), _) => return None,
            _ if !results.iter().any(|&result| self.is_active(result)) => return None,
            _ => {}
        }

        let mut new = ir.push(op.clone());
        let address = match (op, first) {
            (Op::Load(_, index), Some(view)) => {
                let (marker, address) = (Marker::Read(self.arena(view)), self.at(copier, view, index));
                let read = |number, float| ir.value(self.calls.mark(marker, float, address + i128::from(number))[0]);
                new[0] = map_floats(ir, new[0], read);
                return Some(new);
            }
            (Op::Subview(_, start, _), Some(view)) => self.at(copier, view, start),
            (Op::Part(_, index, field, _), Some(view)) => {
                let Some(Type::Tuple(tuple)) = function.ty(view).element() else {
                    unreachable!("the module is verified")
                };
                self.at(copier, view, index)
                    + i128::from(tuple.fields()[..field as usize].iter().map(float_count).sum::<u64>())
            }
            (Op::View(_), Some(buffer)) if self.arenas[self.arena(buffer)].grows => {
                ir.value(self.book).view().load(self.get(copier, buffer))
            }
            (Op::View(_) | Op::Share(_), Some(whole)) => self.get(copier, whole),
            (Op::Alloc(fill, len), Some(old_fill)) => {
                if let Some(address) = self.start(copier, results[0], new[0]).filter(|_| self.is_active(old_fill)) {
                    let (arena, ty) = (self.arena(results[0]), function.ty(results[0]));
                    each(ir.value(len), |index| self.write(arena, fill, ir.value(address) + span(index, ty)));
                }
                return Some(new);
            }
            _ => {
                results.iter().zip(&new).for_each(|(&old, &new)| _ = self.start(copier, old, new));
                return Some(new);
            }
        };
        self.of.insert(results[0], address.id());
        Some(new)
    }
}
