//! Random modules of `u64`s with callees, recursion, aliased slices, buffers, strings and chains of loops.

use fastrand::Rng;
use overdub::ir::{
    Access, Builder, Datum, Effects, Expr, Function, FunctionId, FunctionRef, Host, HostValue, Location, Module, Op,
    Overflow, Scalar, Signature, Source, Stream, Type, Value, Values,
};

const WORD: Scalar = Scalar::U64;

/// The entry takes `x: &[u64], y: &mut [u64], z: &mut [u64], a: u64, b: u64`, and returns two numbers.
pub fn module(random: &mut Rng) -> Module {
    let count = random.usize(1..4);
    let mut functions = (0..count).map(|index| function(random.fork(), index, count));
    let mut module = Module::new(functions.next().unwrap());
    functions.for_each(|function| drop(module.add(function)));
    module
}

/// Callees take a buffer too.
fn signature(index: usize) -> Signature {
    let views = [Access::Shared, Access::Mutable, Access::Mutable].map(|access| Type::view(WORD, access));
    let params = views.into_iter().chain([WORD.into(), WORD.into()]).chain((index > 0).then(|| Type::buffer(WORD)));
    Signature::new(params, [WORD.into(), WORD.into()])
}

fn function(random: Rng, index: usize, count: usize) -> Function {
    let ir = Builder::new(&format!("f{index}"), signature(index).params);
    let params = ir.params();
    let (numbers, arrays) = (params[3..5].to_vec(), [&params[..3], &params[5..]].concat());
    let mut generator =
        Generator { ir: &ir, random, numbers, arrays, callees: index + 1..count, line: 1000 * index as u32 };
    if index > 0 && generator.random.u8(..3) == 0 {
        let left = ir.param(3) & 3;
        let recurse = || {
            let mut arguments = params.clone();
            arguments.swap(1, 2);
            arguments[3] = (left - 1).id();
            ir.call(FunctionRef::new(FunctionId::from_index(index), signature(index)), arguments)
        };
        generator.numbers.extend(ir.if_else(left.ne(0), recurse, || [params[4], params[3]]));
    }
    let results = generator.block(0, &[], 2);
    ir.finish(results)
}

fn show(datum: &Datum) -> String {
    match datum {
        Datum::Host(text) => text.get::<String>().unwrap().clone(),
        Datum::Scalar(number) => number.bits().to_string(),
        other => format!("{other:?}"),
    }
}

struct Generator<'ir> {
    ir: &'ir Builder,
    random: Rng,
    numbers: Vec<Value>,
    /// Views of parameters, and buffers.
    arrays: Vec<Value>,
    callees: std::ops::Range<usize>,
    line: u32,
}

impl<'ir> Generator<'ir> {
    fn constant(&mut self, below: u64) -> Expr<'ir> {
        self.ir.emit_literal(self.random.u64(..below))
    }

    fn number(&mut self) -> Expr<'ir> {
        let count = self.numbers.len();
        let place = self.random.usize(..count).max(self.random.usize(..count)).max(self.random.usize(..count));
        if self.random.u8(..8) == 0 { self.constant(5) } else { self.ir.value(self.numbers[place]) }
    }

    fn condition(&mut self) -> Expr<'ir> {
        (self.number() & 3).lt(self.number() & 3)
    }

    fn array(&mut self, is_wanted: impl Fn(Value, &Type) -> bool) -> Option<Value> {
        let wanted = self.arrays.iter().copied().filter(|&array| is_wanted(array, &self.ir.ty(array)));
        self.random.choice(wanted.collect::<Vec<_>>())
    }

    fn buffer(&mut self) -> Option<Value> {
        self.array(|_, ty| matches!(ty, Type::Buffer(_)))
    }

    /// A view of anything but `other`, taken afresh.
    fn view_besides(&mut self, other: Option<Value>, is_mutable: bool) -> Expr<'ir> {
        let array = self
            .array(|array, ty| Some(array) != other && !(is_mutable && matches!(ty, Type::View(_, Access::Shared))));
        let array = self.ir.value(array.unwrap());
        if let Type::Buffer(_) = self.ir.ty(array.id()) { array.view() } else { array }
    }

    fn view(&mut self, is_mutable: bool) -> Expr<'ir> {
        self.view_besides(None, is_mutable)
    }

    fn index(&mut self) -> Expr<'ir> {
        match self.random.u8(..40) {
            0 => self.number() & 7,
            1..12 => self.number() & 1,
            _ => self.constant(3),
        }
    }

    fn next_line(&mut self) {
        self.line += 1;
        self.ir.set_location(Some(&Location::new(&Source::new("generated", 1, ""), self.line, 1, 1)));
    }

    /// Statements in a scope of their own, and `count` numbers from it.
    fn block(&mut self, depth: u32, params: &[Value], count: usize) -> Values {
        let (numbers, arrays) = (self.numbers.len(), self.arrays.len());
        self.numbers.extend(params);
        for _ in 0..self.random.usize(..[18, 7, 4, 3][depth as usize]) {
            self.next_line();
            let results = self.statement(depth);
            self.numbers.extend(results);
        }
        let yields = (0..count).map(|_| self.number().id()).collect();
        self.numbers.truncate(numbers);
        for array in self.arrays.split_off(arrays) {
            if let Type::Buffer(_) = self.ir.ty(array) {
                self.ir.push(Op::Drop(array));
            }
        }
        yields
    }

    fn statement(&mut self, depth: u32) -> Values {
        let ir = self.ir;
        match self.random.u8(..48) {
            0..6 => return [self.view(false).load(self.index()).id()][..].into(),
            6..11 => self.view(true).store(self.index(), self.number()),
            11..14 => self.print(),
            14..17 => drop(self.allocate()),
            17 | 18 => self.buffer().into_iter().for_each(|buffer| drop(ir.push(Op::Push(buffer, self.number().id())))),
            19 => self
                .buffer()
                .into_iter()
                .for_each(|buffer| drop(ir.push(Op::Truncate(buffer, ir.emit_literal(3_u64).id())))),
            20 => return [self.view(false).length().id()][..].into(),
            21 | 42 => drop(ir.push(Op::Assert((self.number() & 15).ne(9).id(), "generated".into()))),
            22 => {
                let (y, z) = (ir.param(1).id(), ir.param(2).subview(self.constant(2), ir.param(2).length()).id());
                let either = ir.if_else(self.condition(), || [y], || [z]);
                self.arrays.extend(either);
            }
            23..26 | 39..42 if depth < 2 && !self.callees.is_empty() => return self.call(),
            26..30 if depth < 3 => {
                let (condition, count) = (self.condition(), self.random.usize(..3));
                let [then, otherwise] = [(); 2].map(|()| ir.region([], |_| self.block(depth + 1, &[], count)));
                return ir.push(Op::If(condition.id(), then, otherwise));
            }
            30..35 if depth < 3 => return self.any_loop(depth),
            35..39 if depth < 2 => return self.chain(),
            _ => return [self.arithmetic().id()][..].into(),
        }
        Values::new()
    }

    fn arithmetic(&mut self) -> Expr<'ir> {
        let (a, b) = (self.number(), self.number());
        self.ir.set_overflow(if self.random.u8(..16) == 0 { Overflow::Fail } else { Overflow::Wrap });
        let result = match self.random.u8(..32) {
            0 => a / b,
            1..3 => a - b,
            3..8 => a * b,
            8..12 => a ^ b,
            12..16 => self.condition().select(a, b),
            _ => a + b,
        };
        self.ir.set_overflow(Overflow::Wrap);
        result
    }

    fn print(&mut self) {
        let ir = self.ir;
        let host = |name: &str, arguments: &[Value], results: &[Type], effects| {
            let signature = Signature::new(arguments.iter().map(|&value| ir.ty(value)), results.to_vec());
            let host = Host::new(name, signature, effects, move |arguments, output| {
                let text = arguments.iter().map(show).collect::<Vec<_>>().join(" ");
                match effects.is_empty() {
                    true => Ok(vec![Datum::Host(HostValue::new(text))]),
                    false => output.print(Stream::Stdout, format_args!("{text};")).map(|()| Vec::new()),
                }
            });
            ir.call(host, arguments.to_vec())
        };
        let mut shown = vec![self.number().id()];
        shown.extend((self.random.u8(..4) == 0).then(|| self.view(false).id()));
        let mut strings = Vec::new();
        for _ in 0..self.random.u8(..5).saturating_sub(2) {
            shown = host("format", &shown, &[Type::Host("String".into())], Effects::empty()).to_vec();
            strings.drain(..).for_each(|string| drop(ir.push(Op::Drop(string))));
            strings.push(shown[0]);
            if self.random.u8(..3) == 0 {
                self.view(true).store(self.index(), self.number());
            }
        }
        let print = || host("print", &shown, &[], Effects::IO | Effects::TRAP);
        if self.random.u8(..4) == 0 {
            ir.if_else(self.condition(), print, Values::new);
        }
        if self.random.u8(..6) > 0 {
            print();
        }
        strings.into_iter().for_each(|string| drop(ir.push(Op::Drop(string))));
    }

    fn allocate(&mut self) -> Value {
        let buffer = self.ir.emit(Op::Alloc(self.number().id(), (self.constant(2) + 3).id())).id();
        self.arrays.push(buffer);
        buffer
    }

    fn call(&mut self) -> Values {
        let buffer = self.buffer().unwrap_or_else(|| self.allocate());
        // The callee may push to the buffer, which would end its views.
        let [x, y, z] = [false, true, true].map(|is_mutable| self.view_besides(Some(buffer), is_mutable));
        let arguments = [x.share(), y, z, self.number(), self.number()].map(Expr::id);
        let callee = self.random.usize(self.callees.clone());
        self.ir.call(
            FunctionRef::new(FunctionId::from_index(callee), signature(callee)),
            arguments.into_iter().chain([buffer]),
        )
    }

    fn any_loop(&mut self, depth: u32) -> Values {
        let ir = self.ir;
        let carried: Values = (0..self.random.usize(..4)).map(|_| self.number().id()).collect();
        let end = [self.constant(4), self.number() & 3, ir.param(0).length()][self.random.usize(..3)];
        let is_counted = self.random.u8(..3) > 0;
        let mut body = |counter: Value, carried: &[Value]| {
            let mut next = self.block(depth + 1, &[&[counter], carried].concat(), carried.len());
            if !next.is_empty() && self.random.bool() {
                next[0] = carried[0];
            }
            next
        };
        if is_counted {
            return ir.for_range(end.like(0), end, &carried, |counter, carried| body(counter.id(), carried));
        }
        ir.repeat(&[&[end.like(0).id()], &carried[..]].concat(), |carried| {
            let next = ir.value(carried[0]) + 1;
            (next.lt(end).id(), [next.id()].into_iter().chain(body(carried[0], &carried[1..])))
        })
    }

    /// Loops in a row, each of which reads what the one before collected, as iterator chains give.
    fn chain(&mut self) -> Values {
        let ir = self.ir;
        let (mut source, mut results, mut temporaries) = (ir.param(self.random.usize(..3)), Values::new(), Vec::new());
        let view = |array: Expr<'ir>| if let Type::Buffer(_) = ir.ty(array.id()) { array.view() } else { array };
        for _ in 0..self.random.usize(2..5) {
            self.next_line();
            let (len, stage) = (view(source).length(), self.random.u8(..6));
            let target = match stage {
                0..3 => ir.emit(Op::Alloc(len.like(0).id(), if stage == 0 { len.like(0) } else { len }.id())),
                _ => ir.param(self.random.usize(1..3)),
            };
            let sums = if stage > 3 { vec![self.number().id()] } else { Vec::new() };
            results.extend(ir.for_range(len.like(0), len, &sums, |counter, sums| {
                let outer = self.numbers.len();
                self.numbers.extend([counter.id(), view(source).load(counter).id()]);
                let item = ir.value(self.numbers[outer + 1]) + self.arithmetic();
                if self.random.u8(..6) == 0 {
                    self.block(3, &[], 0);
                }
                match stage {
                    0 => drop(ir.if_else(self.condition(), || ir.push(Op::Push(target.id(), item.id())), Values::new)),
                    1..5 => view(target).store(counter, item),
                    _ => {}
                }
                self.numbers.truncate(outer);
                sums.iter().map(|&sum| (ir.value(sum) * 3 + item).id()).collect::<Values>()
            }));
            temporaries.extend((stage < 3).then_some(target.id()));
            source = if stage < 5 { target } else { source };
        }
        temporaries.into_iter().for_each(|buffer| drop(ir.push(Op::Drop(buffer))));
        self.numbers.extend(results.iter());
        if self.random.u8(..3) == 0 {
            self.print();
            self.numbers.truncate(self.numbers.len() - results.len());
            return Values::new();
        }
        results
    }
}
