//! Random statements, biased toward what vector code and the passes treat specially.

use fastrand::Rng;
use overdub::ir::{
    Builder, Callee, Datum, Effects, Expr, Host, Literal, Location, Op, Overflow, Scalar, ScalarOp, Signature, Source,
    Stream, Value,
};

use super::memory::Place;
use super::program::{MAIN_LINE, recursive_callee};
use crate::support::values::{awkward, canonical};

/// A value that the main loop carries, and mostly only reduces into.
#[derive(Clone, Copy)]
pub struct Total {
    pub op: ScalarOp,
    pub value: Value,
}

pub struct Generator<'ir> {
    pub ir: &'ir Builder,
    pub random: Rng,
    types: Vec<Scalar>,
    pub places: Vec<Place>,
    pub totals: Vec<Total>,
    pub in_scope: Vec<Value>,
    pub counter: Value,
    /// The last index of the slices.
    pub last: Value,
    pub is_reversed: bool,
    pub prints: bool,
    pub calls: bool,
    /// The counters of the loops with fixed bounds that are open within the main loop.
    pub inner_counters: Vec<Value>,
    pub may_store: bool,
    line: u32,
}

pub fn value_of(random: &mut Rng, ty: Scalar) -> Literal {
    match random.u8(..) {
        0..4 => random.choice(awkward(ty)).unwrap(),
        _ if ty.is_float() => Literal::from_float(ty, random.f64() * 8.0 - 3.0),
        _ if ty == Scalar::Bool => random.bool().into(),
        _ => Literal::from_int(ty, random.i128(1..7)),
    }
}

impl<'ir> Generator<'ir> {
    pub fn new(ir: &'ir Builder, random: Rng, types: Vec<Scalar>, places: Vec<Place>, in_scope: Vec<Value>) -> Self {
        let zero = ir.emit_literal(0_u64).id();
        let (totals, is_reversed, prints, calls) = Default::default();
        Generator {
            ir,
            random,
            types,
            places,
            totals,
            in_scope,
            counter: zero,
            last: zero,
            is_reversed,
            prints,
            calls,
            inner_counters: Vec::new(),
            may_store: true,
            line: MAIN_LINE,
        }
    }

    pub fn locate(&self, line: u32) {
        self.ir.set_location(Some(&Location::new(&Source::new("generated", 1, ""), line, 1, 1)));
    }

    pub fn any_type(&mut self) -> Scalar {
        self.types[self.random.usize(..self.types.len())]
    }

    /// A value of type `ty`, mostly a recent one.
    pub fn pick(&mut self, ty: Scalar) -> Expr<'ir> {
        let candidates: Vec<Value> =
            self.in_scope.iter().copied().filter(|&value| self.ir.scalar(value) == Some(ty)).collect();
        if candidates.is_empty() || self.random.u8(..8) == 0 {
            return self.ir.emit_literal(value_of(&mut self.random, ty));
        }
        let place = self.random.usize(..candidates.len()).max(self.random.usize(..candidates.len()));
        self.ir.value(candidates[place])
    }

    pub fn condition(&mut self) -> Expr<'ir> {
        let ty = self.any_type();
        match self.random.u8(..6) {
            2 if ty.is_int() => (self.pick(ty) % self.random.i128(2..13)).eq(0),
            3 => {
                let (first, second) = (self.pick(ty).lt(self.pick(ty)), self.pick(ty));
                // As `&&` is lowered: the back end jumps straight through the flag.
                let compare = || [second.ne(self.pick(ty)).id()];
                let ir = first.builder();
                let both = ir.value(ir.if_else(first, compare, || [ir.emit_literal(false).id()])[0]);
                if self.random.bool() { both } else { !both }
            }
            0 => (self.ir.value(self.counter) & 31).eq(self.random.i128(0..32)),
            1 => self.pick(Scalar::Bool),
            _ => self.pick(ty).lt(self.pick(ty)),
        }
    }

    pub fn total_values(&self) -> Vec<Value> {
        self.totals.iter().map(|total| total.value).collect()
    }

    pub fn set_totals(&mut self, values: &[Value]) {
        self.totals.iter_mut().zip(values).for_each(|(total, &value)| total.value = value);
    }

    /// Takes a term into a total, in one of the ways to spell that.
    pub fn reduce(&mut self, place: usize) {
        let (ir, Total { op, value }) = (self.ir, self.totals[place]);
        let (total, term) = (ir.value(value), self.pick(ir.scalar(value).unwrap()));
        ir.set_overflow(if self.random.u8(..5) == 0 { Overflow::Fail } else { Overflow::Wrap });
        let next = match (op, self.random.u8(..5)) {
            (ScalarOp::Add, 0) => total - term,
            (ScalarOp::Min, 0) => term.lt(total).select(term, total),
            (ScalarOp::Max, 0) => term.le(total).select(total, term),
            (_, 1) => self.condition().select(ir.emit(op.with(&[value, term.id()]).unwrap()), total),
            _ => ir.emit(op.with(&[term.id(), value]).unwrap()),
        };
        ir.set_overflow(Overflow::Wrap);
        self.totals[place].value = next.id();
    }

    pub fn statements(&mut self, count: usize, depth: u32) {
        for _ in 0..count {
            self.line += 1;
            self.locate(self.line);
            self.ir.set_overflow(if self.random.u8(..20) == 0 { Overflow::Fail } else { Overflow::Wrap });
            let results = self.statement(depth);
            self.in_scope.extend(results);
        }
    }

    fn statement(&mut self, depth: u32) -> Vec<Value> {
        let (place, total) = (self.any_place(), self.random.usize(..self.totals.len().max(1)));
        // What has no vector form is mostly inside a branch, which scalar code can take alone.
        let may_be_scalar = depth < 3 && (depth > 0 && self.may_store || self.random.u8(..6) == 0);
        match self.random.u8(..55) {
            0..7 => return self.load(place),
            7..12 if place.is_mutable && self.may_store => self.store(place),
            12..16 if depth < 3 => return self.branch(depth),
            16..19 if may_be_scalar => return self.rare_effect(depth),
            19 if may_be_scalar => return self.resize(place).into_iter().collect(),
            20 if may_be_scalar => return self.local_buffer(depth),
            21..25 if !self.totals.is_empty() => self.reduce(total),
            25 if may_be_scalar && !self.totals.is_empty() => return vec![self.totals[total].value],
            50.. if depth < 3 => return self.loop_in_lanes(depth),
            26..30 => {
                let (from, to) = (self.any_type(), self.any_type());
                return from.casts_to(to).then(|| self.pick(from).cast(to).id()).into_iter().collect();
            }
            _ => return (0..3).find_map(|_| self.scalar_op()).into_iter().collect(),
        }
        Vec::new()
    }

    fn scalar_op(&mut self) -> Option<Value> {
        let (op, ty) = (ScalarOp::ALL[self.random.usize(..ScalarOp::ALL.len())], self.any_type());
        let types = match op {
            ScalarOp::Select => vec![Scalar::Bool, ty, ty],
            ScalarOp::Powi => vec![ty, Scalar::I32],
            ScalarOp::RotateLeft => vec![ty, Scalar::U32],
            // Each expands to a hundred ops, which take most of the time to compile.
            _ if op.is_math() && self.random.u8(..8) > 0 => return None,
            // These would show a NaN's sign and payload, which are not promised.
            ScalarOp::ToBits | ScalarOp::Copysign => return None,
            // This stops vectorisation, so it is rare.
            ScalarOp::Rem if ty.is_float() && self.random.u8(..8) > 0 => return None,
            _ => vec![ty; op.arity()],
        };
        op.result_type(&types)?;
        let operands: Vec<Value> = types.into_iter().map(|ty| self.pick(ty).id()).collect();
        Some(self.ir.emit(op.with(&operands)?).id())
    }

    pub fn scoped(&mut self, depth: u32, results: &[Scalar]) -> Vec<Value> {
        let (outer, count) = (self.in_scope.len(), self.random.usize(..7));
        self.statements(count, depth + 1);
        let yields = results.iter().map(|&ty| self.pick(ty).id()).collect();
        self.in_scope.truncate(outer);
        yields
    }

    fn branch(&mut self, depth: u32) -> Vec<Value> {
        let (ir, condition) = (self.ir, self.condition());
        let condition = if self.random.u8(..8) == 0 { condition.unlikely() } else { condition };
        let results: Vec<Scalar> = (0..self.random.u8(..3)).map(|_| self.any_type()).collect();
        // Arms that begin alike are what merging and blending take their short cuts on.
        let (shared_seed, shared_count) = (self.random.u64(..), self.random.usize(..8).saturating_sub(3));
        let before = self.total_values();
        let [then, otherwise] = [(); 2].map(|()| {
            ir.region([], |_| {
                self.set_totals(&before);
                let (own, outer) =
                    (std::mem::replace(&mut self.random, Rng::with_seed(shared_seed)), self.in_scope.len());
                self.statements(shared_count, depth + 1);
                self.random = own;
                let yields = self.scoped(depth, &results);
                self.in_scope.truncate(outer);
                [self.total_values(), yields].concat()
            })
        });
        let results = ir.push(Op::If(condition.id(), then, otherwise));
        self.set_totals(&results);
        results[before.len()..].to_vec()
    }

    /// The body of an inner loop that carries `value`, and leaves the totals alone.
    fn inner_body(&mut self, value: Value, depth: u32) -> Value {
        let totals = std::mem::take(&mut self.totals);
        self.in_scope.push(value);
        let next = self.scoped(depth + 1, &[self.ir.scalar(value).unwrap()]);
        self.in_scope.pop();
        self.totals = totals;
        next[0]
    }

    /// A loop of up to three passes, with an early exit.
    fn short_loop(&mut self, value: Value, depth: u32) -> Value {
        let ir = self.ir;
        let results = ir.repeat(&[value, ir.emit_literal(0_u8).id()], |carried| {
            let (passes, stops) = (ir.value(carried[1]), self.condition());
            let stop = || [ir.emit_literal(false).id(), carried[0]];
            let next = ir.if_else(stops, stop, || [passes.lt(2).id(), self.inner_body(carried[0], depth)]);
            (next[0], [next[1], (passes + 1).id()])
        });
        results[0]
    }

    fn rare_effect(&mut self, depth: u32) -> Vec<Value> {
        let (ir, ty) = (self.ir, self.any_type());
        let value = self.pick(ty);
        match self.random.u8(..8) {
            0 => ir.push(Op::Assert((self.condition() | self.condition() | self.condition()).id(), "generated".into())),
            1 | 2 => ir.for_range(ir.emit_literal(0_u8), self.pick(Scalar::U8) & 3, &[value.id()], |_, carried| {
                [self.inner_body(carried[0], depth)]
            }),
            3 | 4 => return vec![self.short_loop(value.id(), depth)],
            5 => {
                self.calls = true;
                let depth = ir.value(self.counter).cast(Scalar::U8) & 7;
                return vec![ir.emit(Op::Call(recursive_callee(), [depth.id()][..].into())).gt(100).id()];
            }
            _ => {
                self.prints = true;
                let print = Host::new("print", Signature::new([ty.into()], []), Effects::IO, |values, output| {
                    let Datum::Scalar(value) = values[0] else { unreachable!("it takes a scalar") };
                    output.print(Stream::Stdout, format_args!("{:?} ", canonical(value))).map(|()| Vec::new())
                });
                ir.push(Op::Call(Callee::Host(print), [value.id()].into_iter().collect()))
            }
        }
        .to_vec()
    }
}
