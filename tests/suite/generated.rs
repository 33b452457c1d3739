//! Random loops, compared between the interpreter, each pass and each back end, failures and printing included.
//!
//! `OVERDUB_SEEDS=start..end` runs more of them.

use fastrand::Rng;
use overdub::ir::{
    Access, Builder, Callee, Effects, Expr, Host, Literal, Location, Module, Op, Overflow, Scalar, ScalarOp, Signature,
    Source, Stream, Type, Value,
};
use overdub::{Math, Program, Untyped};

use crate::support::backends::{Input, Outcome, observe};
use crate::support::guarded::Edge;
use crate::support::native::Everywhere;
use crate::support::values::{awkward, canonical};

struct Generator<'ir> {
    ir: &'ir Builder,
    random: Rng,
    types: Vec<Scalar>,
    /// Each view, and whether it is mutable.
    views: Vec<(Expr<'ir>, bool)>,
    counter: Value,
    in_scope: Vec<Value>,
    line: u32,
}

fn value_of(random: &mut Rng, ty: Scalar) -> Literal {
    match random.u8(..) {
        0..4 => random.choice(awkward(ty)).unwrap(),
        _ if ty.is_float() => Literal::from_float(ty, random.f64() * 8.0 - 3.0),
        _ if ty == Scalar::Bool => random.bool().into(),
        _ => Literal::from_int(ty, random.i128(1..7)),
    }
}

impl<'ir> Generator<'ir> {
    fn any_type(&mut self) -> Scalar {
        self.types[self.random.usize(..self.types.len())]
    }

    /// A value of type `ty`, mostly a recent one.
    fn pick(&mut self, ty: Scalar) -> Expr<'ir> {
        let candidates: Vec<Value> =
            self.in_scope.iter().copied().filter(|&value| self.ir.scalar(value) == Some(ty)).collect();
        if candidates.is_empty() || self.random.u8(..8) == 0 {
            return self.ir.emit_literal(value_of(&mut self.random, ty));
        }
        let place = self.random.usize(..candidates.len()).max(self.random.usize(..candidates.len()));
        self.ir.value(candidates[place])
    }

    fn condition(&mut self) -> Expr<'ir> {
        let ty = self.any_type();
        match self.random.u8(..4) {
            0 => (self.ir.value(self.counter) & 31).eq(self.random.i128(0..32)),
            1 => self.pick(Scalar::Bool),
            _ => self.pick(ty).lt(self.pick(ty)),
        }
    }

    fn index(&mut self, is_mutable: bool) -> Expr<'ir> {
        let counter = self.ir.value(self.counter);
        // Other indices into a slice that is written mostly stop vectorisation, so they are rare.
        match self.random.u16(..if is_mutable { 200 } else { 12 }) {
            0 => counter + self.random.i128(1..3),
            1 => counter - 1,
            2 => counter.like(self.random.i128(0..4)),
            3 => counter >> 1,
            _ => counter,
        }
    }

    fn statements(&mut self, count: usize, depth: u32) {
        for _ in 0..count {
            self.line += 1;
            self.ir.set_location(Some(&Location::new(&Source::new("generated", 1, ""), self.line, 1, 1)));
            self.ir.set_overflow(if self.random.u8(..20) == 0 { Overflow::Fail } else { Overflow::Wrap });
            let (view, is_mutable) = self.views[self.random.usize(..self.views.len())];
            let element = self.ir.ty(view.id()).element().unwrap().as_scalar().unwrap();
            let results = match self.random.u8(..40) {
                0..7 => vec![view.load(self.index(is_mutable)).id()],
                7..13 if is_mutable => {
                    view.store(self.index(is_mutable), self.pick(element));
                    Vec::new()
                }
                13..17 if depth < 3 => self.branch(depth),
                17 if depth > 0 => self.rare_effect(depth),
                18..21 => {
                    let (from, to) = (self.any_type(), self.any_type());
                    if from.casts_to(to) { vec![self.pick(from).cast(to).id()] } else { Vec::new() }
                }
                _ => self.scalar_op().into_iter().collect(),
            };
            self.in_scope.extend(results);
        }
    }

    fn scalar_op(&mut self) -> Option<Value> {
        let (op, ty) = (ScalarOp::ALL[self.random.usize(..ScalarOp::ALL.len())], self.any_type());
        let types = match op {
            ScalarOp::Select => vec![Scalar::Bool, ty, ty],
            ScalarOp::Powi => vec![ty, Scalar::I32],
            // These would show a NaN's sign and payload, which are not promised.
            ScalarOp::ToBits | ScalarOp::Copysign => return None,
            // These stop vectorisation, so they are rare.
            ScalarOp::Rem | ScalarOp::Div if !(op == ScalarOp::Div && ty.is_float()) && self.random.u8(..8) > 0 => {
                return None;
            }
            // There are many of these, and each expands to dozens of ops.
            _ if op.is_math() && self.random.u8(..6) > 0 => return None,
            _ => vec![ty; op.arity()],
        };
        op.result_type(&types)?;
        let operands: Vec<Value> = types.into_iter().map(|ty| self.pick(ty).id()).collect();
        Some(self.ir.emit(op.with(&operands)?).id())
    }

    fn scoped(&mut self, depth: u32, results: &[Scalar]) -> Vec<Value> {
        let (outer, count) = (self.in_scope.len(), self.random.usize(..10));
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
        let [then, otherwise] = [(); 2].map(|()| {
            ir.region([], |_| {
                let (own, outer) =
                    (std::mem::replace(&mut self.random, Rng::with_seed(shared_seed)), self.in_scope.len());
                self.statements(shared_count, depth + 1);
                self.random = own;
                let yields = self.scoped(depth, &results);
                self.in_scope.truncate(outer);
                yields
            })
        });
        ir.push(Op::If(condition.id(), then, otherwise)).to_vec()
    }

    fn rare_effect(&mut self, depth: u32) -> Vec<Value> {
        let (ir, ty) = (self.ir, self.any_type());
        let value = self.pick(ty);
        match self.random.u8(..5) {
            0 => ir.push(Op::Assert((self.condition() | self.condition() | self.condition()).id(), "generated".into())),
            1 => ir.for_range(ir.emit_literal(0_u8), self.pick(Scalar::U8) & 3, &[value.id()], |_, carried| {
                self.in_scope.push(carried[0]);
                let next = self.scoped(depth + 1, &[ty]);
                self.in_scope.pop();
                next
            }),
            _ => {
                let print = Host::new("print", Signature::new([ty.into()], []), Effects::IO, |values, output| {
                    let overdub::ir::Datum::Scalar(value) = values[0] else { unreachable!("it takes a scalar") };
                    output.print(Stream::Stdout, format_args!("{:?} ", canonical(value))).map(|()| Vec::new())
                });
                ir.push(Op::Call(Callee::Host(print), [value.id()].into_iter().collect()))
            }
        }
        .to_vec()
    }
}

/// A program, and three sets of inputs.
fn generate(seed: u64) -> (Program, Vec<Vec<Input>>) {
    let mut random = Rng::with_seed(seed);
    let mut types: Vec<Scalar> =
        (0..random.u8(1..4)).map(|_| Scalar::ALL[random.usize(2..Scalar::ALL.len())]).collect();
    types.extend([if random.bool() { Scalar::F32 } else { Scalar::F64 }, Scalar::Bool]);
    let slices: Vec<(Scalar, bool)> =
        (0..random.usize(2..14)).map(|place| (types[random.usize(..types.len())], place % 2 == 0)).collect();
    let views = slices
        .iter()
        .map(|&(ty, is_mutable)| Type::view(ty, if is_mutable { Access::Mutable } else { Access::Shared }));
    let ir = Builder::new("generated", views.chain(types.iter().map(|&ty| ty.into())));
    let views: Vec<_> = slices.iter().enumerate().map(|(place, slice)| (ir.param(place), slice.1)).collect();
    ir.for_range(
        ir.emit_literal(random.u64(..12).min(1)),
        views[0].0.length() - random.i128(0..12).min(2),
        &[],
        |counter, _| {
            let mut in_scope = ir.params()[slices.len()..].to_vec();
            in_scope.push(counter.id());
            in_scope.extend(views.iter().map(|view| view.0.load(counter).id()));
            let mut generator = Generator {
                ir: &ir,
                random: random.fork(),
                types: types.clone(),
                views: views.clone(),
                counter: counter.id(),
                in_scope,
                line: 0,
            };
            generator.statements(random.usize(3..90), 0);
            for (&(view, _), &(ty, _)) in views.iter().zip(&slices).step_by(2) {
                let value = generator.pick(ty);
                // Some slices keep what the statements stored.
                if random.bool() {
                    view.store(counter, value);
                }
            }
            []
        },
    );
    let inputs = [random.usize(4..40), random.usize(40..140), random.usize(140..600)].map(|length| {
        let slice = |&(element, is_mutable): &(Scalar, bool)| {
            let length = if random.u8(..100) == 0 { random.usize(length / 2 + 1..=length) } else { length };
            Input::Slice { element, items: (0..length).map(|_| value_of(&mut random, element)).collect(), is_mutable }
        };
        let slices: Vec<Input> = slices.iter().map(slice).collect();
        slices.into_iter().chain(types.iter().map(|&ty| Input::Scalar(value_of(&mut random, ty)))).collect()
    });
    (Program::new(Module::new(ir.finish([]))).unwrap(), inputs.into())
}

/// The outcome with the IO sliced out, and replayed at the end or after the failure.
fn sliced_outcome(sliced: &overdub::Sliced<Untyped>, inputs: &[Input]) -> Outcome {
    let mut printed = Vec::new();
    let outcome = observe(inputs, Edge::End, |arguments, _| match sliced.call_untyped(arguments) {
        Ok((results, io)) => io.write_to(&mut printed).map(|()| results),
        Err(mut error) => error.take_io().unwrap().write_to(&mut printed).and(Err(error)),
    });
    assert_eq!(outcome.printed, "");
    Outcome { printed: String::from_utf8(printed).unwrap(), ..outcome }
}

#[test]
fn random_loops_agree_everywhere() {
    let seeds = std::env::var("OVERDUB_SEEDS").unwrap_or("0..150".into());
    let (start, end) = seeds.split_once("..").expect("OVERDUB_SEEDS is start..end");
    let (mut count, mut vectorised, mut failed, mut printed) = (0, 0, 0, 0);
    for seed in start.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let (program, inputs) = generate(seed);
        let (everywhere, sliced) = (Everywhere::new(&program, Math::Accurate), program.slice_io().unwrap());
        for inputs in &inputs {
            let outcome = everywhere.agree(inputs);
            assert_eq!(sliced_outcome(&sliced, inputs), outcome);
            failed += usize::from(outcome.results.is_err());
            printed += usize::from(!outcome.printed.is_empty());
        }
        vectorised += usize::from(everywhere.backends.vector_passes() > 0);
        count += 1;
    }
    // The generator must keep reaching what it is for.
    println!("{count} programs, {vectorised} with vector passes; {failed} runs failed and {printed} printed");
    assert!(vectorised * 3 > count && failed * 10 > count && failed < 2 * count && printed * 20 > count);
}
