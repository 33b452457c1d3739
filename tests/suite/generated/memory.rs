//! Random statements on slices, buffers and constant data.

use overdub::ir::{Expr, Op, Scalar, Type, Value};

use super::statements::Generator;

#[derive(Clone, Copy)]
pub struct Place {
    /// A view, or a buffer, of which each access takes a new view.
    pub source: Value,
    pub is_mutable: bool,
    /// One less than the length, if that is constant.
    pub mask: Option<i128>,
    /// Whether the main loop goes round it.
    pub is_ring: bool,
}

impl<'ir> Generator<'ir> {
    pub fn view(&self, place: Place) -> Expr<'ir> {
        let source = self.ir.value(place.source);
        if matches!(self.ir.ty(place.source), Type::Buffer(_)) { source.view() } else { source }
    }

    fn element_type(&self, place: Place) -> Type {
        self.ir.ty(place.source).element().unwrap().clone()
    }

    pub fn any_place(&mut self) -> Place {
        self.places[self.random.usize(..self.places.len())]
    }

    pub fn element(&mut self, ty: &Type) -> Value {
        let Type::Tuple(tuple) = ty else { return self.pick(ty.as_scalar().unwrap()).id() };
        self.ir.emit(Op::Tuple(tuple.fields().iter().map(|field| self.element(field)).collect())).id()
    }

    pub fn fields(&self, element: Expr<'ir>) -> Vec<Value> {
        let Type::Tuple(tuple) = self.ir.ty(element.id()) else { return vec![element.id()] };
        (0..tuple.fields().len() as u32).map(|field| self.ir.emit(Op::Field(element.id(), field)).id()).collect()
    }

    fn usual_index(&mut self, place: Place) -> Expr<'ir> {
        let counter = self.ir.value(self.counter);
        match place.mask {
            Some(mask) if place.is_ring => counter & mask,
            Some(mask) if self.random.bool() => counter.like(self.random.i128(0..=mask)),
            // The wider mask sometimes goes out of bounds.
            Some(mask) => counter & if self.random.u8(..30) == 0 { mask + 1 } else { mask },
            None if self.is_reversed && place.source.index() % 3 != 1 => self.ir.value(self.last) - counter,
            None => counter,
        }
    }

    fn index(&mut self, place: Place) -> Expr<'ir> {
        let usual = self.usual_index(place);
        // Other indices into a slice that is written mostly stop vectorisation, so they are rare.
        match self.random.u16(..if place.is_mutable || place.mask.is_some() { 100 } else { 12 }) {
            0 => usual + self.random.i128(1..3),
            1 => usual - 1,
            2 => usual.like(self.random.i128(0..4)),
            3 => usual >> 1,
            4 => self.ir.value(self.last) - usual,
            5..8 if !place.is_mutable => self.strided_index(),
            _ => usual,
        }
    }

    /// Vector code can't reach tuples or masked indices, so those are mostly left to the branches.
    fn is_left_out(&mut self, place: Place) -> bool {
        let is_awkward = place.mask.is_some() && !place.is_ring || self.element_type(place).as_scalar().is_none();
        is_awkward && self.random.bool()
    }

    pub fn load_all(&mut self) {
        for place in self.places.clone() {
            if self.is_left_out(place) {
                continue;
            }
            let index = self.usual_index(place);
            self.in_scope.extend(self.fields(self.view(place).load(index)));
        }
    }

    /// The other places keep what the statements stored.
    pub fn store_some(&mut self) {
        for place in self.places.clone() {
            if place.is_mutable && self.random.u8(..3) > 0 && !self.is_left_out(place) {
                let (index, value) = (self.usual_index(place), self.element(&self.element_type(place)));
                self.view(place).store(index, value);
            }
        }
    }

    /// The view and index of an element, reached directly or through a window or a part.
    fn reach(&mut self, place: Place) -> (Expr<'ir>, Expr<'ir>) {
        let (index, view) = (self.index(place), self.view(place));
        match (self.random.u8(..6), self.element_type(place)) {
            (0, _) if !place.is_ring => {
                let len = if place.is_mutable || place.mask.is_some() { 1 } else { self.random.i128(1..4) };
                (view.subview(index, index + len), index.like(self.random.i128(0..len)))
            }
            // The last two fields have one type.
            (1..4, Type::Tuple(tuple)) => {
                (view.part(index, tuple.fields().len() as u32 - 2, 2), self.ir.value(self.counter) & 1)
            }
            _ => (view, index),
        }
    }

    pub fn load(&mut self, place: Place) -> Vec<Value> {
        let (view, index) = self.reach(place);
        self.fields(view.load(index))
    }

    pub fn store(&mut self, place: Place) {
        let (view, index) = self.reach(place);
        view.store(index, self.element(self.ir.ty(view.id()).element().unwrap()));
    }

    /// Pushes to a buffer or shortens it, and gives its new length.
    pub fn resize(&mut self, place: Place) -> Option<Value> {
        let Type::Buffer(element) = self.ir.ty(place.source) else { return None };
        self.ir.push(match self.random.u8(..5) {
            0 => Op::Truncate(place.source, (self.ir.value(self.last) + self.random.i128(0..3)).id()),
            _ => Op::Push(place.source, self.element(&element)),
        });
        Some(self.view(place).length().cast(self.any_integer()).id())
    }

    /// A few statements with a small buffer of their own.
    pub fn local_buffer(&mut self, depth: u32) -> Vec<Value> {
        let (ty, mask) = (self.any_type(), [1, 7, 63][self.random.usize(..3)]);
        let source = self.ir.emit(Op::Alloc(self.pick(ty).id(), self.ir.emit_literal(mask as u64 + 1).id())).id();
        let place = Place { source, is_mutable: true, mask: Some(mask), is_ring: false };
        self.places.push(place);
        self.store(place);
        self.statements(3, depth + 1);
        let loaded = self.load(place);
        self.places.pop();
        (0..[0, 1, 1, 1, 1, 1, 1, 1, 1, 2][self.random.usize(..10)]).for_each(|_| drop(self.ir.push(Op::Drop(source))));
        loaded
    }

    fn any_integer(&mut self) -> Scalar {
        Some(self.any_type()).filter(|ty| ty.is_int()).unwrap_or(Scalar::INDEX)
    }
}
