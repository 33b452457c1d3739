//! Random loops that can run in the lanes of the main loop, and the indices that move with them.

use overdub::ir::{Expr, Overflow, Scalar, Value};

use super::statements::Generator;

impl<'ir> Generator<'ir> {
    /// `number`, in a form that mostly hides it from the compiler.
    fn hidden(&mut self, number: i128) -> Expr<'ir> {
        let last = self.ir.value(self.last);
        if self.random.u8(..4) == 0 { last.like(number) } else { last.min(1) * number }
    }

    /// A stride times each open counter, plus a start that mostly keeps that in bounds.
    pub fn strided_index(&mut self) -> Expr<'ir> {
        let (ir, overflow) = (self.ir, self.ir.set_overflow(Overflow::Wrap));
        let (counter, last) = (ir.value(self.counter), ir.value(self.last));
        let (mut index, direction) = match self.random.u8(..12) {
            0..3 => (counter, 1),
            3..5 => (last - counter, -1),
            5..8 => (last.like(0), 1),
            8..10 => (counter * self.hidden(1), 1),
            10 => (last + counter * self.hidden(-1), -1),
            _ => (counter * self.hidden(2), 1),
        };
        for inner in self.inner_counters.clone() {
            let stride = direction * self.random.i128(0..2);
            index = index + ir.value(inner).cast(Scalar::U64) * self.hidden(stride);
        }
        ir.set_overflow(overflow);
        index
    }

    /// A loop of a few passes that doesn't store: a `For` with fixed or varying bounds, or a `Loop`.
    pub fn loop_in_lanes(&mut self, depth: u32) -> Vec<Value> {
        let (ir, totals) = (self.ir, std::mem::take(&mut self.totals));
        let may_store = std::mem::replace(&mut self.may_store, false);
        let types: Vec<Scalar> = (0..self.random.u8(1..5)).map(|_| self.any_type()).collect();
        let initial: Vec<Value> = types.iter().map(|&ty| self.pick(ty).id()).collect();
        let counter_type = [Scalar::U64, Scalar::I32, Scalar::U8][self.random.usize(..3)];
        let results = match self.random.u8(..4) {
            0 => {
                let ty = self.any_type();
                let end = self.pick(ty).lt(self.pick(ty)).select(ir.emit_literal(3_u8), 1)
                    - self.condition().cast(Scalar::U8);
                ir.for_range(end.like(0), end, &initial, |counter, carried| {
                    self.inner_pass(&[&[counter.id()], carried].concat(), &types, depth)
                })
            }
            1 => ir.repeat(&[&initial[..], &[ir.emit_literal(0_u8).id()]].concat(), |carried| {
                let mut next = self.inner_pass(carried, &[&types[..], &[Scalar::Bool]].concat(), depth);
                let (passes, goes_on) = (ir.value(carried[types.len()]), next.pop().unwrap());
                ((passes.lt(3) & goes_on).id(), next.into_iter().chain([(passes + 1).id()]))
            }),
            _ => {
                let [start, end] = [self.random.i128(0..5) / 4, self.random.i128(0..8).min(2)];
                let [start, end] = [start, end].map(|bound| self.hidden(bound).cast(counter_type));
                ir.for_range(start, end, &initial, |counter, carried| {
                    self.inner_counters.push(counter.id());
                    let next = self.inner_pass(&[&[counter.id()], carried].concat(), &types, depth);
                    self.inner_counters.pop();
                    next
                })
            }
        };
        (self.totals, self.may_store) = (totals, may_store);
        results[..types.len()].to_vec()
    }

    fn inner_pass(&mut self, params: &[Value], results: &[Scalar], depth: u32) -> Vec<Value> {
        let outer = self.in_scope.len();
        self.in_scope.extend(params);
        for place in self.places.clone() {
            if !place.is_mutable && place.mask.is_none() && self.random.bool() {
                let index = self.strided_index();
                self.in_scope.push(self.view(place).load(index).id());
            }
        }
        let next = self.scoped(depth, results);
        self.in_scope.truncate(outer);
        next
    }
}
