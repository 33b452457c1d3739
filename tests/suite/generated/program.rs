//! The frame of a random program: its parameters and buffers, a main loop, loops over what that made, and inputs.

use fastrand::Rng;
use overdub::Program;
use overdub::ir::{
    Access, Array, Builder, Callee, Expr, Function, FunctionId, FunctionRef, Literal, Module, Op, Scalar, ScalarOp,
    Signature, Type, Value,
};

use super::memory::Place;
use super::statements::{Generator, Total, value_of};
use crate::support::backends::Input;

/// The line of the main loop. Statements have the later ones.
pub const MAIN_LINE: u32 = 1;

pub struct Generated {
    pub program: Program,
    pub inputs: Vec<Vec<Input>>,
    pub prints: bool,
    pub reduces: bool,
    pub has_ring: bool,
}

pub fn generate(seed: u64) -> Generated {
    let mut random = Rng::with_seed(seed);
    let mut types: Vec<Scalar> =
        (0..random.u8(1..4)).map(|_| Scalar::ALL[random.usize(1..Scalar::ALL.len())]).collect();
    types.extend([if random.bool() { Scalar::F32 } else { Scalar::F64 }, Scalar::Bool]);
    // Most programs are small, which finds more for the time. Some are large enough to run out of registers.
    let (most_slices, most_statements) = if random.u8(..16) == 0 { (14, 90) } else { (5, 24) };
    let slices: Vec<(Scalar, bool)> =
        (0..random.usize(2..most_slices)).map(|place| (types[random.usize(..types.len())], place % 2 == 0)).collect();
    let view =
        |&(ty, is_mutable): &(Scalar, bool)| Type::view(ty, if is_mutable { Access::Mutable } else { Access::Shared });
    let ir = Builder::new("generated", slices.iter().map(view).chain(types.iter().map(|&ty| ty.into())));
    let places = slices.iter().zip(ir.params()).map(|(slice, source)| Place {
        source,
        is_mutable: slice.1,
        mask: None,
        is_ring: false,
    });
    let mut generator =
        Generator::new(&ir, random.fork(), types.clone(), places.collect(), ir.params()[slices.len()..].into());

    let length = ir.param(0).length();
    let mut buffers: Vec<Value> = (0..random.u8(..7).saturating_sub(4)).map(|_| generator.buffer(length)).collect();
    let (rings, ring_len) = (random.u8(..8).saturating_sub(5), 16 << random.u8(..3));
    buffers.extend((0..rings).map(|_| generator.ring(ring_len)));
    if random.u8(..4) == 0 {
        generator.table();
    }
    let mut results = generator.main_loop(length, random.usize(3..most_statements));
    let reduces = !results.is_empty();
    for buffer in buffers {
        results.extend(generator.digest(buffer));
        if random.bool() {
            ir.push(Op::Drop(buffer));
        }
    }
    let (prints, calls) = (generator.prints, generator.calls);
    let mut module = Module::new(ir.finish(results));
    if calls {
        module.add(recursive_function());
    }

    let inputs =
        [random.usize(4..50), if random.u8(..8) == 0 { random.usize(150..600) } else { random.usize(66..150) }];
    let inputs = inputs.map(|length| {
        let slice = |&(element, is_mutable): &(Scalar, bool)| {
            let length = if random.u8(..50) == 0 { random.usize(length / 2 + 1..=length) } else { length };
            Input::Slice { element, items: (0..length).map(|_| value_of(&mut random, element)).collect(), is_mutable }
        };
        let slices: Vec<Input> = slices.iter().map(slice).collect();
        slices.into_iter().chain(types.iter().map(|&ty| Input::Scalar(value_of(&mut random, ty)))).collect()
    });
    Generated { program: Program::new(module).unwrap(), inputs: inputs.into(), prints, reduces, has_ring: rings > 0 }
}

pub fn recursive_callee() -> Callee {
    let byte = || [Type::from(Scalar::U8)];
    Callee::Function(FunctionRef::new(FunctionId::from_index(1), Signature::new(byte(), byte())))
}

/// `if n == 0 { 1 } else { 3 * f(n - 1) + n }`
fn recursive_function() -> Function {
    let ir = Builder::new("recursive", [Scalar::U8.into()]);
    let n = ir.param(0);
    let deeper = || [(ir.emit(Op::Call(recursive_callee(), [(n - 1).id()][..].into())) * 3 + n).id()];
    let result = ir.if_else(n.eq(0), || [n.like(1).id()], deeper);
    ir.finish(result)
}

impl<'ir> Generator<'ir> {
    /// A buffer of scalars or tuples, which is as long as the slices or has a small constant length.
    fn buffer(&mut self, length: Expr<'ir>) -> Value {
        let fields: Vec<Scalar> = (0..self.random.usize(..8).saturating_sub(4)).map(|_| self.any_type()).collect();
        let element = match fields[..] {
            [] => self.any_type().into(),
            [.., last] => Type::tuple(fields.iter().copied().chain([last]).map(Type::from)),
        };
        let mask = (self.random.u8(..4) == 0).then(|| [3, 63][self.random.usize(..2)]);
        let fill =
            if self.random.bool() { self.ir.emit(Op::Placeholder(element)).id() } else { self.element(&element) };
        let source = self.ir.emit(Op::Alloc(fill, mask.map_or(length, |mask| length.like(mask + 1)).id())).id();
        self.places.push(Place { source, is_mutable: true, mask, is_ring: false });
        source
    }

    fn ring(&mut self, len: u64) -> Value {
        let ty = self.any_type();
        let source = self.ir.emit(Op::Alloc(self.pick(ty).id(), self.ir.emit_literal(len).id())).id();
        self.places.push(Place { source, is_mutable: true, mask: Some(i128::from(len) - 1), is_ring: true });
        source
    }

    fn table(&mut self) {
        let ty = self.any_type();
        let items = Array::from_bits(ty, (0..8).map(|_| value_of(&mut self.random, ty).bits()));
        self.places.push(Place {
            source: self.ir.emit_data(items).id(),
            is_mutable: false,
            mask: Some(7),
            is_ring: false,
        });
    }

    fn main_loop(&mut self, length: Expr<'ir>, statements: usize) -> Vec<Value> {
        use ScalarOp::{Add, And, Max, Min, Mul, Or, Xor};
        let ir = self.ir;
        for _ in 0..self.random.u8(..4) {
            let (ty, op) = (self.any_type(), [Add, Add, Add, Mul, Min, Max, And, Or, Xor][self.random.usize(..9)]);
            // A float total keeps the loop scalar, so it is rare.
            if op.result_type(&[ty, ty]).is_some() && (!ty.is_float() || self.random.u8(..8) == 0) {
                let value = self.pick(ty).id();
                self.totals.push(Total { op, value });
            }
        }
        let (start, end) = (ir.emit_literal(self.random.u64(..12).min(1)), length - self.random.i128(0..12).min(2));
        self.last = (length - 1).id();
        self.is_reversed = self.random.u8(..6) == 0;
        self.locate(MAIN_LINE);
        let initial = self.total_values();
        if self.random.u8(..4) > 0 {
            let pass = |counter: Expr<'_>, totals: &[Value]| self.pass(counter.id(), totals, statements);
            return ir.for_range(start, end, &initial, pass).to_vec();
        }
        // The same passes in a loop that may end early, and whose last index is a result.
        let results = ir.repeat(&[&[start.id()], &initial[..]].concat(), |carried| {
            let (counter, stop) = (ir.value(carried[0]), || [&[ir.emit_literal(false).id()], carried].concat());
            let next = ir.if_else(
                counter.lt(end),
                || {
                    self.counter = counter.id();
                    let stops = (self.condition() & counter.gt(self.random.i128(20..120))).id();
                    ir.if_else(stops, stop, || {
                        let totals = self.pass(carried[0], &carried[1..], statements);
                        [ir.emit_literal(true).id(), (counter + 1).id()].into_iter().chain(totals)
                    })
                },
                stop,
            );
            (next[0], next[1..].to_vec())
        });
        results.to_vec()
    }

    /// One pass of the main loop, which gives the next totals.
    fn pass(&mut self, counter: Value, totals: &[Value], statements: usize) -> Vec<Value> {
        let outer = self.in_scope.len();
        self.counter = counter;
        self.set_totals(totals);
        self.in_scope.push(counter);
        self.load_all();
        self.statements(statements, 0);
        self.store_some();
        (0..self.totals.len()).for_each(|total| self.reduce(total));
        self.in_scope.truncate(outer);
        self.total_values()
    }

    /// A buffer's length, and a total of each of its fields.
    fn digest(&mut self, buffer: Value) -> Vec<Value> {
        let (ir, buffer) = (self.ir, self.ir.value(buffer));
        ir.set_location(None);
        ir.set_overflow(overdub::ir::Overflow::Wrap);
        let leaves = ir.ty(buffer.id()).element().unwrap().leaves();
        let zero = |&(_, ty): &(u64, Scalar)| {
            ir.emit_literal(Literal::from_bits(if ty.is_float() { ty } else { Scalar::U64 }, 0))
        };
        let (zeros, length): (Vec<Value>, _) =
            (leaves.iter().map(|leaf| zero(leaf).id()).collect(), buffer.view().length());
        let totals = ir.for_range(length.like(0), length, &zeros, |index, totals| {
            let fields = self.fields(buffer.view().load(index));
            let add = |(&total, field): (&Value, Value)| match ir.scalar(total) {
                Some(Scalar::U64) => (ir.value(total) + ir.value(field).cast(Scalar::U64) * (index + 1)).id(),
                _ => (ir.value(total) * 0.5 + field).id(),
            };
            totals.iter().zip(fields).map(add).collect::<Vec<_>>()
        });
        totals.into_iter().chain([length.id()]).collect()
    }
}
