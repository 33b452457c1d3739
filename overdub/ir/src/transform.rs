//! Copying a function while changing parts of it. Every pass is built on this.

use std::cell::RefCell;

use crate::{Builder, Function, Inst, Op, Region, Value, Values};

/// Decides what each instruction of a function becomes in its copy.
pub trait Transform {
    /// Emits the replacement of `inst`, and returns the values that stand for its results. `None` keeps the
    /// instruction, and transforms its regions.
    ///
    /// The builder already has the location and overflow mode of `inst`.
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values>;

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
}

impl<'a> Copier<'a> {
    /// A copier that has mapped nothing yet.
    pub fn new(source: &'a Function, builder: &'a Builder) -> Self {
        Copier { source, builder, values: RefCell::new(vec![Value::MISSING; source.value_count()]) }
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

    /// Lets each of `new` stand for the matching one of `old`, and take its names.
    pub fn bind(&self, old: &[Value], new: &[Value]) {
        let mut values = self.values.borrow_mut();
        for (index, &old) in old.iter().enumerate() {
            let new = new.get(index).copied().unwrap_or(Value::MISSING);
            values[old.index()] = new;
            self.source.names(old).for_each(|name| self.builder.add_name(new, name.clone()));
        }
    }

    /// The op of `inst` with new operands. Its regions are still the source's.
    pub fn op(&self, inst: Inst) -> Op {
        self.source.op(inst).clone().map_operands(|operand| self.get(operand))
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
