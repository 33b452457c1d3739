//! Copying a function while changing parts of it. Every pass is built on this.

use std::cell::RefCell;

use crate::{Assignment, Builder, Callee, Function, FunctionRef, Inst, Op, Point, Region, Signature, Value, Values};

/// Decides what each instruction of a function becomes in its copy.
pub trait Transform {
    /// Emits the replacement of `inst`, and returns the values that stand for its results. `None` keeps the
    /// instruction, and transforms its regions.
    ///
    /// The builder already has the location and overflow mode of `inst`.
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values>;

    /// Called where a variable of the source gets a value. The copy keeps the assignment.
    fn assignment(&mut self, _: &Copier<'_>, _: &Assignment) {}

    /// Called when the copy of a region begins.
    fn enter_region(&mut self) {}

    /// Called when the copy of a region ends. Values defined since `enter_region` go out of scope.
    fn leave_region(&mut self) {}
}

impl<F: FnMut(&Copier<'_>, Inst) -> Option<Values>> Transform for F {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        self(copier, inst)
    }
}

/// The transform that changes nothing.
#[derive(Clone, Copy, Debug)]
pub struct Verbatim;

impl Transform for Verbatim {
    fn inst(&mut self, _: &Copier<'_>, _: Inst) -> Option<Values> {
        None
    }
}

/// Copies instructions from a function into a builder, and remembers which new value stands for each old one.
pub struct Copier<'a> {
    source: &'a Function,
    builder: &'a Builder,
    values: RefCell<Vec<Value>>,
    /// The functions that take `threaded` after their own parameters.
    takes_threaded: &'a [bool],
    threaded: &'a [Value],
}

impl std::fmt::Debug for Copier<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Copier").finish_non_exhaustive()
    }
}

impl<'a> Copier<'a> {
    /// A copier that has mapped nothing yet.
    pub fn new(source: &'a Function, builder: &'a Builder) -> Self {
        Copier {
            source,
            builder,
            values: RefCell::new(vec![Value::MISSING; source.value_count()]),
            takes_threaded: &[],
            threaded: &[],
        }
    }

    pub(crate) fn threading(self, takes_threaded: &'a [bool], threaded: &'a [Value]) -> Self {
        Copier { takes_threaded, threaded, ..self }
    }

    /// The parameters that [`Module::thread`](crate::Module::thread) added to the function being written.
    pub fn threaded(&self) -> &'a [Value] {
        self.threaded
    }

    /// The function being read.
    pub fn source(&self) -> &'a Function {
        self.source
    }

    /// The function being written.
    pub fn builder(&self) -> &'a Builder {
        self.builder
    }

    /// The new value for `old`.
    pub fn get(&self, old: Value) -> Value {
        self.values.borrow().get(old.index()).copied().unwrap_or(Value::MISSING)
    }

    /// The new value for each of `old`.
    pub fn get_all(&self, old: &[Value]) -> Values {
        old.iter().map(|&value| self.get(value)).collect()
    }

    /// Lets each of `new` stand for the matching one of `old`.
    pub fn bind(&self, old: &[Value], new: &[Value]) {
        let mut values = self.values.borrow_mut();
        for (index, &old) in old.iter().enumerate() {
            values[old.index()] = new.get(index).copied().unwrap_or(Value::MISSING);
        }
    }

    /// The op of `inst` with new operands. Its regions are still the source's.
    pub fn op(&self, inst: Inst) -> Op {
        match self.source.op(inst).clone().map_operands(|operand| self.get(operand)) {
            Op::Call(Callee::Function(callee), mut arguments)
                if self.takes_threaded.get(callee.id().index()) == Some(&true) =>
            {
                let Signature { params, results } = callee.signature().clone();
                let params = params.into_iter().chain(self.threaded.iter().map(|&value| self.builder.ty(value)));
                arguments.extend_from_slice(self.threaded);
                Op::Call(FunctionRef::new(callee.id(), Signature::new(params, results)).into(), arguments)
            }
            op => op,
        }
    }

    /// Gives the builder the location and overflow mode of `inst`.
    pub fn adopt(&self, inst: Inst) {
        self.builder.set_location(self.source.location(inst));
        self.builder.set_overflow(self.source.overflow(inst));
    }

    /// Emits `inst` as `transform` decides, and binds its results.
    pub fn visit(&self, inst: Inst, transform: &mut dyn Transform) {
        self.adopt(inst);
        let results = transform.inst(self, inst).unwrap_or_else(|| self.keep(inst, transform));
        self.bind(self.source.results(inst), &results);
        self.copy_assignments(Point::After(inst), transform);
    }

    /// Copies the assignments at `point`. [`visit`](Self::visit) and [`splice`](Self::splice) do it themselves.
    pub fn copy_assignments(&self, point: Point, transform: &mut dyn Transform) {
        for assignment in self.source.assignments_at(point) {
            transform.assignment(self, assignment);
            self.builder.assign(self.get(assignment.value), assignment.variable.clone());
        }
    }

    /// Emits `inst` itself, with its regions transformed, and returns the new results.
    pub fn keep(&self, inst: Inst, transform: &mut dyn Transform) -> Values {
        let op = self.op(inst).map_regions(|region| self.region(region, transform));
        self.adopt(inst);
        self.builder.push(op)
    }

    /// Builds a transformed copy of `region`.
    pub fn region(&self, region: Region, transform: &mut dyn Transform) -> Region {
        let types = self.source.params(region).iter().map(|&param| self.source.ty(param).clone());
        self.builder.region(types, |params| self.scoped(region, params, transform))
    }

    /// Emits the instructions of `region` into the region being built, and returns what it yields.
    pub fn splice(&self, region: Region, arguments: &[Value], transform: &mut dyn Transform) -> Values {
        self.bind(self.source.params(region), arguments);
        self.copy_assignments(Point::Start(region), transform);
        for &inst in self.source.insts(region) {
            self.visit(inst, transform);
        }
        self.get_all(self.source.yields(region))
    }

    /// [`splice`](Self::splice), as the whole of a region that the caller has begun.
    pub fn scoped(&self, region: Region, arguments: &[Value], transform: &mut dyn Transform) -> Values {
        transform.enter_region();
        let yields = self.splice(region, arguments, transform);
        transform.leave_region();
        yields
    }
}

impl Function {
    /// A copy of the function, changed by `transform`.
    #[must_use]
    pub fn transform(&self, transform: &mut dyn Transform) -> Function {
        let builder = Builder::new(self.name(), self.signature().params.iter().cloned());
        let results = Copier::new(self, &builder).scoped(self.body(), &builder.params(), transform);
        builder.finish(results)
    }
}
