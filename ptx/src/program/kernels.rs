//! The kernels of a function's parts. Each lists its parameters in the order in which the host gives them.

use overdub_ir::{Access, Builder, Copier, Expr, Inst, Module, Op, Result, Scalar, Type, Value, Values, Verbatim};

use super::streams::{Streams, Wide};
use super::{GpuLoop, Grid, is_constant};
use crate::intrinsic::Intrinsic;
use crate::layout::leaves;
use crate::{Kernel, Space, Threads, Unit, WARP};

pub struct Outliner<'a> {
    pub module: &'a Module,
    pub unit: Unit,
}

fn write_words(threads: &Threads<'_>, address: Expr<'_>, values: &[Value]) {
    let ir = threads.ir;
    let types = values.iter().flat_map(|&value| leaves(&ir.ty(value))).map(Type::from);
    for (place, leaf) in (0..).zip(Intrinsic::Reinterpret.call(ir, values, types)) {
        let leaf = ir.value(leaf);
        let bits = if leaf.scalar().is_some_and(Scalar::is_float) { leaf.to_bits() } else { leaf };
        threads.store(Space::Global, address + 8 * place, &[bits.cast(Scalar::U64)]);
    }
}

impl Outliner<'_> {
    /// `build` gives the views that leave the kernel.
    fn kernel(&mut self, about: &str, build: impl FnOnce(&Threads<'_>, &Copier<'_>) -> Values) -> Result<Kernel> {
        let ir = Builder::new(self.module.entry().name(), []);
        let threads = Threads::new(&ir);
        let results = build(&threads, &Copier::new(self.module.entry(), &ir));
        let (words, mut module) = (threads.words(), self.module.clone());
        let entry = module.add(ir.finish(results));
        self.unit.add(&module.rooted_at(entry.id()), words, about)
    }

    /// Takes the function's parameters, and where its results go.
    pub fn whole(&mut self, loops: &[GpuLoop]) -> Result<Kernel> {
        let reasons: String = loops.iter().map(|report| format!("\n{report}")).collect();
        self.kernel(&format!("The whole function, on one thread.{reasons}"), |threads, copier| {
            let function = copier.source();
            let params: Values = function.signature().params.iter().map(|ty| threads.param(ty.clone()).id()).collect();
            let room = threads.param(Type::INDEX);
            let results = copier.splice(function.body(), &params, &mut Verbatim);
            write_words(threads, room, &results);
            results
        })
    }

    /// Takes what it captures, and where its results go.
    pub fn serial(&mut self, inst: Inst, captured: &[Value], loops: &[GpuLoop]) -> Result<Kernel> {
        let (function, is_loop) = (self.module.entry(), !self.module.entry().op(inst).regions().is_empty());
        let report = loops.iter().find(|report| is_loop && report.location() == function.location(inst));
        let about = report.map_or(format!("A {}", function.op(inst).name()), GpuLoop::to_string);
        self.kernel(&format!("{about}. One thread."), |threads, copier| {
            capture(threads, copier, captured);
            let room = threads.param(Type::INDEX);
            let results = copier.keep(inst, &mut Verbatim);
            write_words(threads, room, &results);
            results
        })
    }

    /// Takes an address, a length and the element.
    pub fn fill(&mut self, element: &Type) -> Result<Kernel> {
        self.kernel("Fills a new buffer.", |threads, _| {
            let (ir, view) = (threads.ir, threads.param(Type::view(element.clone(), Access::Mutable)));
            let (start, fill) = (
                Intrinsic::Reinterpret.call(ir, &[view.id()], [Type::INDEX, Type::INDEX])[0],
                threads.param(element.clone()),
            );
            let scalars = Intrinsic::Reinterpret.call(ir, &[fill.id()], leaves(element).into_iter().map(Type::from));
            let [first, step] = [threads.global_thread(), threads.global_threads()].map(|own| own.cast(Scalar::U64));
            threads.strided([first, view.length(), step], None, &[], |index, _| {
                for ((offset, _), &scalar) in element.leaves().into_iter().zip(&scalars) {
                    let address = index * i128::from(element.size()) + start + i128::from(offset);
                    threads.store(Space::Global, address, &[ir.value(scalar)]);
                }
                Values::new()
            })
        })
    }

    fn about(&self, grid: &Grid, how: &str) -> String {
        let place = self.module.entry().location(grid.levels[0]).map_or(String::new(), |at| format!(" at {at}"));
        format!("The loop{place}, {how}.")
    }

    /// Takes what [`Passes::new`] does, and then for each inner level its count of passes and whether those are spread.
    pub fn grid(&mut self, grid: &Grid, captured: &[Value]) -> Result<Kernel> {
        self.kernel(&self.about(grid, "with a thread for each pass"), |threads, copier| {
            let (ir, passes) = (threads.ir, Passes::new(threads, copier, grid, captured));
            let inner: Vec<_> = grid.levels[1..]
                .iter()
                .map(|&inst| (inst, threads.param(Type::INDEX), threads.param(Type::BOOL)))
                .collect();
            passes.run(|mut flat, totals| {
                let mut shares = Vec::new();
                for &(inst, count, is_spread) in inner.iter().rev() {
                    let outer = threads.divide(flat, count);
                    shares.push((inst, flat - outer * count, is_spread));
                    flat = outer;
                }
                passes.one(flat, totals, &mut Shares { ir, shares })
            })
        })
    }

    /// Takes what [`Passes::new`] does, with groups for passes, and then the address of each stream.
    pub fn wide(&mut self, grid: &Grid, captured: &[Value], streams: Streams) -> Result<Wide> {
        let Streams { list, members, width, .. } = &streams;
        let about = self.about(grid, &format!("with a thread for each {width} passes over aligned slices"));
        let kernel = self.kernel(&about, |threads, copier| {
            let passes = Passes::new(threads, copier, grid, captured);
            let starts: Vec<Expr<'_>> = list.iter().map(|_| threads.param(Type::INDEX)).collect();
            passes.run(|group, totals| {
                let first = group * *width as i128;
                let address = |place: usize| starts[place] + first * i128::from(list[place].ty.bytes());
                let space = |place: usize| if list[place].is_written { Space::Global } else { Space::ReadOnly };
                let load = |place| threads.load(space(place), address(place), list[place].ty, *width);
                let mut items: Vec<Vec<Expr<'_>>> = (0..list.len()).map(load).collect();
                let totals = (0..*width).fold(Values::from(totals), |totals, lane| {
                    passes.one(first + lane as i128, &totals, &mut |copier: &Copier<'_>, inst: Inst| {
                        let item = &mut items[*members.get(&inst)?][lane];
                        let Op::Store(.., value) = copier.op(inst) else { return Some([item.id()][..].into()) };
                        *item = threads.ir.value(value);
                        Some(Values::new())
                    })
                });
                for place in (0..list.len()).filter(|&place| list[place].is_written) {
                    threads.store(Space::Global, address(place), &items[place]);
                }
                totals
            })
        })?;
        Ok(Wide { streams, kernel })
    }
}

/// Takes each of `captured` that is not a constant.
fn capture(threads: &Threads<'_>, copier: &Copier<'_>, captured: &[Value]) {
    let function = copier.source();
    for &value in captured {
        let own = match function.definition(value) {
            Some(op) if is_constant(function, value) => threads.ir.emit(op.clone()),
            _ => threads.param(function.ty(value).clone()),
        };
        copier.bind(&[value], &[own.id()]);
    }
}

/// The loop of a grid's kernel.
struct Passes<'a, 'ir> {
    threads: &'a Threads<'ir>,
    copier: &'a Copier<'a>,
    grid: &'a Grid,
    /// The first pass, the end, how many threads share them, and where each warp's totals go.
    params: [Expr<'ir>; 4],
}

impl<'a, 'ir> Passes<'a, 'ir> {
    /// Takes what the loop captures, and then the four `params`.
    fn new(threads: &'a Threads<'ir>, copier: &'a Copier<'a>, grid: &'a Grid, captured: &[Value]) -> Self {
        capture(threads, copier, captured);
        Passes { threads, copier, grid, params: [(); 4].map(|()| threads.param(Type::INDEX)) }
    }

    fn run(&self, body: impl FnOnce(Expr<'ir>, &[Value]) -> Values) -> Values {
        let (threads, ir, totals, [first, end, step, room]) =
            (self.threads, self.threads.ir, &self.grid.totals, self.params);
        let thread = threads.global_thread().cast(Scalar::U64);
        let start = (thread.lt(step) & thread.lt(end - first)).select(first + thread, end);
        let identities: Values = totals.iter().map(|total| ir.emit_literal(total.identity()).id()).collect();
        let parts = threads.strided([start, end, step], Some(first.like(0)), &identities, body);
        if !totals.is_empty() {
            let parts = threads.all_reduce(WARP, parts.iter().map(|&part| ir.value(part)).collect(), |a, b| {
                let add = |place: usize| {
                    totals[place].op.with(&[a[place].id(), b[place].id()]).expect("a total's op takes two")
                };
                (0..totals.len()).map(|place| ir.emit(add(place))).collect()
            });
            let publish = || {
                let own = room + thread / i128::from(WARP) * (8 * totals.len() as i128);
                write_words(threads, own, &parts.iter().map(|part| part.id()).collect::<Values>());
                []
            };
            ir.if_else((thread % i128::from(WARP)).eq(0), publish, || []);
        }
        Values::new()
    }

    /// The pass that comes `count` after the first.
    fn one(&self, count: Expr<'_>, totals: &[Value], transform: &mut dyn overdub_ir::Transform) -> Values {
        let (copier, ir) = (self.copier, self.threads.ir);
        let Op::For { start, body, .. } = copier.op(self.grid.levels[0]) else { unreachable!("a grid is a `For`") };
        let arguments: Values =
            [offset(ir.value(start), count).id()].into_iter().chain(totals.iter().copied()).collect();
        let totals = copier.splice(body, &arguments, transform);
        ir.set_overflow(Default::default());
        totals
    }
}

fn offset<'ir>(start: Expr<'ir>, count: Expr<'_>) -> Expr<'ir> {
    let ir = start.builder();
    ir.set_overflow(Default::default());
    let count = ir.value(count.id()).cast(start.scalar().expect("a counter is an integer"));
    if ir.literal(start.id()).is_some_and(|start| start.bits() == 0) { count } else { start + count }
}

/// Cuts each inner level down to the thread's own pass, if it is spread.
struct Shares<'ir> {
    ir: &'ir Builder,
    shares: Vec<(Inst, Expr<'ir>, Expr<'ir>)>,
}

impl overdub_ir::Transform for Shares<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let &(_, count, is_spread) = self.shares.iter().find(|share| share.0 == inst)?;
        let Op::For { start, end, carried, body } = copier.op(inst) else { unreachable!("a level is a `For`") };
        let start = offset(self.ir.value(start), count);
        let (start, end) = (start.id(), is_spread.select((start + 1).min(end), end).id());
        let body = copier.region(body, self);
        Some(self.ir.push(Op::For { start, end, carried, body }))
    }
}
