//! A kernel as a function in the IR.

use std::collections::HashMap;
use std::sync::Arc;

use overdub_ir::{self as ir, Builder, Expr, FunctionId, FunctionRef, Module, Op, Scalar, Type, Value, Values};

use super::kernel::Step;
use super::{Access, AffineId, Kernel, Levels, Term, TermId, Var};
use crate::graph::{Function, Located};

pub(super) struct Emitter<'a> {
    pub ir: &'a Builder,
    kernel: &'a Kernel,
    levels: &'a Levels,
    applier: &'a mut Applier,
    views: Vec<Expr<'a>>,
    arguments: Vec<Expr<'a>>,
    ranges: Vec<[Expr<'a>; 2]>,
    /// For each affine function, its constant and then its coefficients that are parameters.
    numbers: Vec<Vec<Option<Expr<'a>>>>,
    /// The open loops, outermost first, each with its counter.
    pub counters: Vec<(Var, Expr<'a>)>,
    values: Vec<Option<Expr<'a>>>,
}

impl Kernel {
    pub fn module(&self) -> Module {
        let access = |is_written| if is_written { ir::Access::Mutable } else { ir::Access::Shared };
        let views = self.buffers.iter().map(|&(ty, is_written)| Type::view(ty, access(is_written)));
        let coefficients = self.affines.iter().flatten().filter(|term| term.1 == Step::Any).count();
        let numbers = self.body.outer.len() + self.body.limits.len() + self.affines.len() + coefficients;
        let params =
            views.chain(self.arguments.iter().map(|&ty| ty.into())).chain(std::iter::repeat_n(Type::INDEX, numbers));
        let (ir, mut applier) = (Builder::new("kernel", params), Applier::default());
        let mut params = ir.params().into_iter();
        let mut next = || ir.value(params.next().expect("the parameters were counted"));
        let views = self.buffers.iter().map(|_| next()).collect();
        let arguments = self.arguments.iter().map(|_| next()).collect();
        let range = |var| [if var < self.body.outer.len() { next() } else { ir.emit_literal(0_u64) }, next()];
        let ranges = (0..self.body.limits.len()).map(range).collect();
        let of_affine = |terms: &Vec<(Var, Step)>| {
            [Step::Any]
                .into_iter()
                .chain(terms.iter().map(|term| term.1))
                .map(|step| (step == Step::Any).then(&mut next))
                .collect()
        };
        let numbers = self.affines.iter().map(of_affine).collect();
        let mut emitter = Emitter {
            ir: &ir,
            kernel: self,
            levels: &Levels::of(&self.body, |affine| self.affines[affine].iter().map(|term| term.0).collect()),
            applier: &mut applier,
            views,
            arguments,
            ranges,
            numbers,
            counters: Vec::new(),
            values: vec![None; self.body.terms.len()],
        };
        emitter.terms_at(None);
        emitter.loops(&self.body.outer, Values::new(), &|emitter, _| emitter.stores());
        drop(emitter);
        applier.finish(ir)
    }
}

impl<'a> Emitter<'a> {
    pub fn value(&self, term: TermId) -> Expr<'a> {
        self.values[term].expect("a term comes before its uses")
    }

    pub fn ty(&self, term: TermId) -> Scalar {
        self.kernel.body.terms[term].1
    }

    /// Runs `innermost` in the loops of `vars`. It takes the carried values, and gives the next ones.
    pub fn loops(&mut self, vars: &[Var], carried: Values, innermost: &dyn Fn(&Self, Values) -> Values) -> Values {
        let Some((&var, inner)) = vars.split_first() else { return innermost(self, carried) };
        let (ir, [start, end]) = (self.ir, self.ranges[var]);
        let end = self.kernel.body.limits[var].map_or(end, |limit| end.min(self.affine(limit)));
        let params = ir.begin_region([Type::INDEX].into_iter().chain(carried.iter().map(|&value| ir.ty(value))));
        self.counters.push((var, ir.value(params[0])));
        self.terms_at(Some(var));
        let body = ir.end_region(self.loops(inner, params[1..].into(), innermost));
        self.counters.pop();
        ir.push(Op::For { start: start.id(), end: end.id(), carried, body })
    }

    /// Outer loops are added first, so that their part of the sum can be hoisted.
    fn affine(&self, id: AffineId) -> Expr<'a> {
        let (terms, numbers) = (&self.kernel.affines[id], &self.numbers[id]);
        self.counters.iter().fold(numbers[0].expect("the constant is a parameter"), |sum, &(var, counter)| {
            let Some(place) = terms.iter().position(|term| term.0 == var) else { return sum };
            match numbers[place + 1] {
                Some(coefficient) => sum + counter * coefficient,
                None if terms[place].1 == Step::Forward => sum + counter,
                None => sum - counter,
            }
        })
    }

    fn address(&self, access: &Access) -> Expr<'a> {
        let add = |sum, &(index, stride): &(TermId, AffineId)| sum + self.value(index) * self.affine(stride);
        access.computed.iter().fold(self.affine(access.address), add)
    }

    fn stores(&self) -> Values {
        for store in &self.kernel.body.stores {
            let (view, address, value) =
                (self.views[store.access.buffer], self.address(&store.access), self.value(store.value));
            let value = match (store.accumulates, self.ty(store.value)) {
                (false, _) => value,
                (true, Scalar::Bool) => view.load(address) | value,
                (true, _) => view.load(address) + value,
            };
            view.store(address, value);
        }
        Values::new()
    }

    fn terms_at(&mut self, level: Option<Var>) {
        for id in self.levels.terms_at(level) {
            self.values[id] = self.term(&self.kernel.body.terms[id].0);
        }
    }

    fn term(&mut self, term: &Term) -> Option<Expr<'a>> {
        Some(match term {
            Term::Const(literal) => self.ir.emit_literal(*literal),
            Term::Argument(place) => self.arguments[*place],
            Term::Position(affine) => self.affine(*affine).cast(Scalar::I64),
            Term::Load(access, _) => self.views[access.buffer].load(self.address(access)),
            Term::Apply(function, args, location) => {
                let args = args.iter().map(|&arg| self.value(arg).id()).collect();
                self.applier.apply(self.ir, function, args, location)
            }
            Term::Reduce(reduction) => self.reduce(reduction),
            &Term::Row { var, value, buffer } => {
                self.loops(&[var], Values::new(), &|emitter, carried| {
                    emitter.views[buffer].store(emitter.innermost_counter(), emitter.value(value));
                    carried
                });
                return None;
            }
        })
    }

    pub fn innermost_counter(&self) -> Expr<'a> {
        self.counters.last().expect("a loop is open").1
    }
}

/// Emits functions of elements, and gathers the callees of a kernel.
pub struct Applier {
    module: Module,
    imported: HashMap<*const Module, FunctionRef>,
}

impl Default for Applier {
    fn default() -> Applier {
        Applier { module: Module::new(Builder::new("kernel", []).finish([])), imported: HashMap::new() }
    }
}

impl Applier {
    /// `args` are those of a [`Term::Apply`].
    pub fn apply<'a>(
        &mut self,
        ir: &'a Builder,
        function: &Function,
        mut args: Values,
        at: &Option<Located>,
    ) -> Expr<'a> {
        args.truncate(args.len() - usize::from(function.has_effects()));
        ir.set_location(at.as_ref().map(|located| &located.0));
        let result = match function {
            Function::Scalar(op) => ir.emit(op.with(&args).expect("the graph checked the arguments")),
            Function::Cast(to) if to.is_float() && matches!(ir.scalar(args[0]), Some(Scalar::Bool | Scalar::Char)) => {
                ir.value(args[0]).cast(Scalar::U32).cast(*to)
            }
            Function::Cast(to) => ir.value(args[0]).cast(*to),
            Function::Call(callee) => {
                let imported = self.imported.entry(Arc::as_ptr(&callee.module));
                let callee = imported.or_insert_with(|| self.module.import(&callee.module));
                ir.value(ir.call(callee.clone(), args)[0])
            }
            Function::CheckIndex(message) => checked_index(ir.value(args[0]), args[1], message),
        };
        ir.set_location(None);
        result
    }

    pub fn finish(mut self, kernel: Builder) -> Module {
        self.module.replace(FunctionId::ENTRY, kernel.finish([]));
        self.module
    }
}

fn checked_index<'a>(number: Expr<'a>, len: Value, message: &Arc<str>) -> Expr<'a> {
    // A negative integer becomes too large, but a negative float would become zero.
    let index = number.cast(Scalar::INDEX);
    let mut is_valid = index.lt(len);
    if number.scalar().is_some_and(Scalar::is_float) {
        is_valid = is_valid & number.ge(0.0) & number.eq(number.trunc());
    }
    number.builder().push(Op::Assert(is_valid.id(), message.clone()));
    index
}
