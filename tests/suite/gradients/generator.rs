//! Random differentiable programs of a slice and a float, whose values stay near one.

use std::cell::RefCell;

use overdub::Program;
use overdub::ir::{
    Access, Builder, Expr, Function, FunctionId, FunctionRef, Module, Op, Scalar, Signature, Type, Value,
};

/// The length of the argument. Loops over it are long enough for vector code.
pub const LEN: usize = 70;

pub type Generated = Program<fn(&'static [f64], f64) -> f64>;

pub fn generate(seed: u64) -> Generated {
    let random = RefCell::new(fastrand::Rng::with_seed(seed));
    let ir = Builder::new("generated", [Type::view(Scalar::F64, Access::Shared), Scalar::F64.into()]);
    let generator = Generator { ir: &ir, random: &random, fuel: None };
    let (x, indices) = (ir.param(0), vec![ir.emit_literal(3_u64)]);
    let mut scope =
        Scope { floats: vec![ir.param(1), x.load(0)], indices, views: vec![x], vectors: Vec::new(), depth: 0 };
    generator.allocate(&mut scope, x.length());
    let result = generator.summary(&mut scope, 8).id();
    let mut module = Module::new(ir.finish([result]));
    module.add(recursive(&random));
    Program::new(module).unwrap().cast()
}

fn callee() -> FunctionRef {
    let params = [Type::view(Scalar::F64, Access::Mutable), Scalar::F64.into(), Type::INDEX];
    FunctionRef::new(FunctionId::from_index(1), Signature::new(params, [Scalar::F64.into()]))
}

/// A function that may call itself while it has fuel.
fn recursive(random: &RefCell<fastrand::Rng>) -> Function {
    let ir = Builder::new("recursive", callee().signature().params.clone());
    let generator = Generator { ir: &ir, random, fuel: Some(ir.param(2)) };
    let (floats, indices, views) = (vec![ir.param(1)], vec![ir.param(2)], vec![ir.param(0)]);
    let mut scope = Scope { floats, indices, views, vectors: Vec::new(), depth: 2 };
    generator.call(&mut scope);
    let result = generator.summary(&mut scope, 3).id();
    ir.finish([result])
}

/// No view in it is empty.
#[derive(Clone)]
struct Scope<'ir> {
    floats: Vec<Expr<'ir>>,
    indices: Vec<Expr<'ir>>,
    views: Vec<Expr<'ir>>,
    /// Buffers that grow and shrink, and so have no lasting view.
    vectors: Vec<Expr<'ir>>,
    depth: usize,
}

struct Generator<'ir> {
    ir: &'ir Builder,
    random: &'ir RefCell<fastrand::Rng>,
    fuel: Option<Expr<'ir>>,
}

impl<'ir> Generator<'ir> {
    fn below(&self, end: usize) -> usize {
        self.random.borrow_mut().usize(..end)
    }

    /// One of `all`, and most often a late one.
    fn pick(&self, all: &[Expr<'ir>]) -> Expr<'ir> {
        all[self.below(all.len()).max(self.below(all.len()))]
    }

    fn count(&self, end: usize) -> Expr<'ir> {
        self.ir.emit_literal(self.below(end) as u64)
    }

    fn index(&self, scope: &Scope<'ir>, view: Expr<'ir>) -> Expr<'ir> {
        (self.pick(&scope.indices) * self.count(4) + self.count(3)) % view.length()
    }

    fn mutable(&self, scope: &Scope<'ir>) -> Expr<'ir> {
        let is_mutable = |view: &Expr<'_>| matches!(self.ir.ty(view.id()), Type::View(_, Access::Mutable));
        self.pick(&scope.views.iter().copied().filter(is_mutable).collect::<Vec<_>>())
    }

    fn float(&self, scope: &Scope<'ir>) -> Expr<'ir> {
        let [a, b] = [(); 2].map(|()| self.pick(&scope.floats));
        match self.below(10) {
            0 => (a * b).tanh(),
            1 => (a + b) * 0.6,
            2 => a.sin() - b * 0.3,
            3 => a / (b * b + 1.0),
            4 => a.max(b * 0.9),
            5 => self.condition(scope).select(a, b.cos()),
            6 => (a * a + 0.5).sqrt().ln() + 0.1,
            7 => a.like(self.below(9) as f64 / 7.0 - 0.6),
            _ => {
                let view = self.pick(&scope.views);
                view.load(self.index(scope, view))
            }
        }
    }

    fn condition(&self, scope: &Scope<'ir>) -> Expr<'ir> {
        if self.below(3) == 0 { (self.pick(&scope.indices) & 1).eq(0) } else { self.pick(&scope.floats).lt(0.123) }
    }

    fn allocate(&self, scope: &mut Scope<'ir>, len: Expr<'ir>) -> Expr<'ir> {
        let buffer = self.ir.emit(Op::Alloc(self.float(scope).id(), len.id()));
        scope.views.push(buffer.view());
        buffer
    }

    /// Some statements, and then a float that depends on most of what is in scope.
    fn summary(&self, scope: &mut Scope<'ir>, statements: usize) -> Expr<'ir> {
        (0..statements).for_each(|_| self.statement(scope));
        let views = scope.views.iter().copied().chain(scope.vectors.iter().map(|vector| vector.view()));
        let start = scope.floats.iter().fold(scope.floats[0], |sum, &float| sum * 0.7 + float);
        views.fold(start, |sum, view| {
            let term = |index: Expr<'_>, sum: &[Value]| {
                [((view.load(index) + index.cast(Scalar::F64)).sin() * 0.1 + sum[0]).id()]
            };
            self.ir.value(self.ir.for_range(view.length().like(0), view.length(), &[sum.id()], term)[0]).sin()
        })
    }

    /// An inner region, given its counter and the two floats and the view that it carries. It returns the next ones.
    fn block(&self, outer: &Scope<'ir>, counter: Option<Value>, carried: &[Value]) -> Vec<Value> {
        let mut scope = Scope { depth: outer.depth + 1, ..outer.clone() };
        scope.indices.extend(counter.map(|counter| self.ir.value(counter).cast(Scalar::INDEX) & 127));
        self.receive(&mut scope, carried);
        let view = self.mutable(&scope).id();
        let temporary = (self.below(4) == 0).then(|| self.allocate(&mut scope, self.count(3) + 1));
        (0..=self.below(3)).for_each(|_| self.statement(&mut scope));
        let sum = carried.first().filter(|_| self.below(2) == 0).map(|&sum| self.float(&scope) * 0.1 + sum);
        let next = vec![sum.unwrap_or_else(|| self.pick(&scope.floats)).id(), self.float(&scope).id(), view];
        temporary.into_iter().for_each(|buffer| drop(self.ir.push(Op::Drop(buffer.id()))));
        next
    }

    fn receive(&self, scope: &mut Scope<'ir>, values: &[Value]) {
        for value in values.iter().map(|&value| self.ir.value(value)) {
            match value.scalar() {
                Some(Scalar::F64) => scope.floats.push(value),
                Some(_) => scope.indices.push(value),
                None => scope.views.push(value),
            }
        }
    }

    fn call(&self, scope: &mut Scope<'ir>) {
        let (view, float) = (self.mutable(scope), self.pick(&scope.floats).id());
        let view = view.subview(0, view.length().min(4)).id();
        let call = |fuel: Expr<'_>| self.ir.call(callee(), [view, float, fuel.id()]);
        let results = match self.fuel {
            Some(fuel) => self.ir.if_else(fuel.gt(0), || call(fuel - 1), || [float]),
            None => call(self.count(3)),
        };
        self.receive(scope, &results);
    }

    fn statement(&self, scope: &mut Scope<'ir>) {
        let ir = self.ir;
        let state = || [self.float(scope).id(), self.pick(&scope.floats).id(), self.mutable(scope).id()];
        let results = match self.below(16) {
            0 | 1 if scope.depth < 4 => {
                ir.if_else(self.condition(scope), || self.block(scope, None, &[]), || self.block(scope, None, &[]))
            }
            2 | 3 if scope.depth < 3 => {
                let ty = [Scalar::U64, Scalar::I32][self.below(2)];
                let end = (self.pick(&scope.indices).cast(ty) + self.pick(&scope.views).length().cast(ty)) % 5;
                let start = self.count(3).cast(ty) - i128::from(ty == Scalar::I32);
                ir.for_range(start, end, &state(), |counter, carried| self.block(scope, Some(counter.id()), carried))
            }
            4 if scope.depth < 3 => ir.repeat(&[&[self.count(2).id()], &state()[..]].concat(), |carried| {
                let (next, count) = (self.block(scope, Some(carried[0]), &carried[1..]), ir.value(carried[0]) + 1);
                ((count.lt(4) & ir.value(next[1]).lt(0.55)).id(), [count.id()].into_iter().chain(next))
            }),
            5..=7 if scope.depth < 2 => self.stream(scope),
            8 if scope.depth < 3 => return self.call(scope),
            9 | 10 => {
                let view = self.mutable(scope);
                return view.store(self.index(scope, view), self.float(scope));
            }
            11 => {
                let view = self.pick(&scope.views);
                ir.push(Op::Subview(view.id(), self.index(scope, view).id(), view.length().id()))
            }
            12 => return self.vector(scope),
            13 => {
                let [a, b, c] = [(); 3].map(|()| self.float(scope).id());
                let record = ir.emit(Op::Tuple([a, self.count(9).id(), b, c][..].into()));
                let records = ir.emit(Op::Alloc(record.id(), ir.emit_literal(2_u64).id())).view();
                let pair = records.part(self.index(scope, records), 2, 2);
                pair.store(self.index(scope, pair), self.float(scope));
                let loaded = records.load(self.index(scope, records));
                let chosen = ir.if_else(self.condition(scope), || [loaded.id()], || [record.id()])[0];
                [pair.id()].into_iter().chain((0..4).map(|field| ir.emit(Op::Field(chosen, field)).id())).collect()
            }
            _ => [self.float(scope).id()][..].into(),
        };
        self.receive(scope, &results);
    }

    fn vector(&self, scope: &mut Scope<'ir>) {
        if scope.vectors.is_empty() {
            scope.vectors.push(self.ir.emit(Op::Alloc(self.float(scope).id(), (self.count(2) + 1).id())));
        }
        let vector = self.pick(&scope.vectors);
        if self.below(3) == 0 {
            self.ir.push(Op::Truncate(vector.id(), (self.count(3) + 1).id()));
        }
        (0..self.below(5)).for_each(|_| drop(self.ir.push(Op::Push(vector.id(), self.float(scope).id()))));
        scope.floats.push(vector.view().load(self.index(scope, vector.view())));
    }

    /// A loop along whole views at neighbouring places, with a sum and a maximum.
    fn stream(&self, outer: &Scope<'ir>) -> overdub::ir::Values {
        let (from, to) =
            (if self.below(2) == 0 { outer.views[0] } else { self.pick(&outer.views) }, self.mutable(outer));
        let end = from.length().min(to.length()).max(2) - 2;
        let initial = [self.float(outer).id(), self.float(outer).id()];
        self.ir.for_range(end.like(0), end, &initial, |counter, totals| {
            let (mut scope, i) = (outer.clone(), self.ir.value(counter.id()));
            let first = from.load(i + self.count(3));
            scope.floats.extend([first, from.load(if self.below(4) == 0 { end - i } else { i + self.count(3) })]);
            let term = || (self.pick(&scope.floats) * self.pick(&scope.floats) + first).sin();
            let write = || {
                let place = i + self.count(2);
                to.store(place, if self.below(2) == 0 { term() } else { to.load(place) * 0.5 + term() });
            };
            (0..self.below(5) / 2).for_each(|_| write());
            let add = || [(term() * 0.05 + totals[0]).id()];
            let sum =
                if self.below(2) == 0 { add()[0] } else { self.ir.if_else(first.gt(0.2), add, || [totals[0]])[0] };
            [sum, self.ir.value(totals[1]).max(if self.below(4) == 0 { term() } else { first }).id()]
        })
    }
}
