//! Very long and very deep programs, each of the signature [`Shaped`].

use overdub::Program;
use overdub::ir::{
    Access, Builder, Callee, Expr, FunctionId, FunctionRef, Module, Op, Overflow, Scalar, Signature, Type, Value,
};

/// Every shape runs on a slice of at least 64 elements.
pub type Shaped = fn(&'static mut [u64], u64) -> u64;

/// A few ops on the slice and a running value, which differ with the step's number.
pub type Step = for<'ir> fn(Expr<'ir>, Expr<'ir>, i128) -> Expr<'ir>;

fn params() -> [Type; 2] {
    [Type::view(Scalar::U64, Access::Mutable), Scalar::U64.into()]
}

fn function(body: impl for<'ir> FnOnce(Expr<'ir>, Expr<'ir>) -> Expr<'ir>) -> overdub::ir::Function {
    let ir = Builder::new("shaped", params());
    let result = body(ir.param(0), ir.param(1)).id();
    ir.finish([result])
}

fn program(body: impl for<'ir> FnOnce(Expr<'ir>, Expr<'ir>) -> Expr<'ir>) -> overdub::Result<Program<Shaped>> {
    Ok(Program::new(Module::new(function(body)))?.cast())
}

pub const STEPS: [(&str, Step); 5] = [
    ("arithmetic", |_, value, number| (value * (2 * number + 3)) ^ (value >> 7)),
    ("overflow checks", |_, value, number| {
        value.builder().set_overflow(Overflow::Fail);
        let next = (value >> 1) + number;
        value.builder().set_overflow(Overflow::Wrap);
        next
    }),
    ("loads and stores", |items, value, number| {
        items.store(value & 63, value + number);
        value + items.load((value >> 3) & 63)
    }),
    ("branches", |items, value, number| {
        let then = || [(items.load(value & 31) * value + number).id()];
        value.builder().value(value.builder().if_else((value & 4).eq(0), then, || [(value * 5 + 1).id()])[0])
    }),
    ("loops", |items, value, number| {
        let ir = value.builder();
        let pass =
            |index: Expr<'_>, total: &[Value]| [(ir.value(total[0]) * 3 + (items.load(index.id()) ^ number)).id()];
        ir.value(ir.for_range(value.like(0), value & 15, &[value.id()], pass)[0])
    }),
];

/// Takes `steps` in turn until there are `ops` values.
fn repeat<'ir>(steps: &[Step], ops: usize, items: Expr<'ir>, mut value: Expr<'ir>) -> Expr<'ir> {
    for (step, number) in steps.iter().cycle().zip(1..).take_while(|_| items.builder().value_count() < ops) {
        value = step(items, value, number);
    }
    value
}

/// One function of about `ops` ops.
pub fn long(steps: &[Step], ops: usize) -> Program<Shaped> {
    program(|items, value| repeat(steps, ops, items, value)).unwrap()
}

/// One loop that can be vectorised, with a body of about `ops` ops.
pub fn long_loop(ops: usize) -> Program<Shaped> {
    let each = program(|items, value| {
        items.builder().for_range(value.like(0), items.length(), &[], |index, _| {
            items.store(index.id(), repeat(&[STEPS[0].1], ops, items, items.load(index.id())));
            []
        });
        items.load(7)
    });
    each.unwrap()
}

/// `count` functions, each of which calls the next.
pub fn chain_of_calls(count: usize) -> Program<Shaped> {
    let link = |place: usize| {
        function(|items, value| {
            let next =
                FunctionRef::new(FunctionId::from_index(place + 1), Signature::new(params(), [Scalar::U64.into()]));
            let arguments = [items.id(), STEPS[0].1(items, value, place as i128).id()][..].into();
            if place + 1 < count {
                value.builder().emit(Op::Call(Callee::Function(next), arguments)) + 1
            } else {
                value
            }
        })
    };
    let mut module = Module::new(link(0));
    (1..count).for_each(|place| drop(module.add(link(place))));
    Program::new(module).unwrap().cast()
}

#[derive(Clone, Copy, Debug)]
pub enum Nest {
    If,
    For,
    Loop,
}

/// Regions of the `kinds` in turn, `depth` deep. Each runs once.
pub fn nested(kinds: &[Nest], depth: usize) -> overdub::Result<Program<Shaped>> {
    program(|items, mut value| {
        let (ir, mut open) = (items.builder(), Vec::new());
        // One, but not as far as the optimiser knows.
        let one = items.length().min(1);
        for &kind in kinds.iter().cycle().take(depth) {
            let (outer, bounds) = (value.id(), [one.like(0).id(), one.id(), value.ne(0).id()]);
            let params = ir.begin_region(vec![
                Type::INDEX;
                match kind {
                    Nest::If => 0,
                    Nest::Loop => 1,
                    Nest::For => 2,
                }
            ]);
            value = (ir.value(*params.last().unwrap_or(&outer)) * 3 + items.load(open.len() as i128 % 64)) | 1;
            open.push((kind, outer, bounds));
        }
        for (kind, outer, [start, end, condition]) in open.into_iter().rev() {
            let carried = [outer][..].into();
            value = ir.emit(match kind {
                Nest::If => Op::If(condition, ir.end_region([value.id()]), ir.region([], |_| [outer])),
                Nest::For => Op::For { start, end, carried, body: ir.end_region([value.id()]) },
                Nest::Loop => Op::Loop { carried, body: ir.end_region([one.eq(0).id(), value.id()]) },
            });
        }
        value
    })
}
