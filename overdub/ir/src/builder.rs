//! Making functions.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;

use smallvec::smallvec;

use crate::arena::Arena;
use crate::effects::own_effects;
use crate::function::{InstData, RegionData, UNKNOWN_TYPE, ValueData};
use crate::names::Variable;
use crate::typing::result_types;
use crate::{
    Array, Assignment, Callee, Effects, Expr, Function, Inst, Literal, Location, Op, Overflow, Point, Region, Scalar,
    Signature, Type, Value, Values,
};

/// Appends instructions to a function.
///
/// No method fails: an ill-typed op is recorded, and [`verify`](crate::verify) reports it. Methods take `&self`, so
/// calls nest and [`Expr`] can overload operators.
///
/// ```
/// use overdub_ir::{Builder, Module, Scalar, verify};
///
/// let ir = Builder::new("area", [Scalar::F64.into()]);
/// let radius = ir.param(0);
/// let area = (radius * radius * 3.25).id();
/// verify(&Module::new(ir.finish([area]))).unwrap();
/// ```
pub struct Builder {
    function: RefCell<Function>,
    open: RefCell<Vec<Region>>,
    location: RefCell<Option<Location>>,
    overflow: Cell<Overflow>,
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}

impl Builder {
    /// Starts a function.
    pub fn new(name: &str, params: impl IntoIterator<Item = Type>) -> Builder {
        let function = Function {
            name: name.into(),
            signature: Arc::default(),
            insts: Arena::new(),
            values: Arena::new(),
            regions: Arena::new(),
            assignments: Vec::new(),
        };
        let (open, location, overflow) = Default::default();
        let builder = Builder { function: RefCell::new(function), open, location, overflow };
        builder.begin_region(params);
        builder
    }

    /// Ends the function, which returns `results`.
    pub fn finish(self, results: impl IntoIterator<Item = Value>) -> Function {
        self.set_yields(Region::BODY, results);
        let mut function = self.function.into_inner();
        let types = |values: &[Value]| values.iter().map(|&value| function.ty(value).clone()).collect::<Vec<_>>();
        let signature = Signature::new(types(function.params(Region::BODY)), types(function.yields(Region::BODY)));
        function.signature = Arc::new(signature);
        function.assignments.sort_by_key(|assignment| assignment.point);
        function
    }

    /// The function's parameters.
    pub fn params(&self) -> Values {
        self.function().params(Region::BODY).into()
    }

    /// One parameter of the function.
    pub fn param(&self, index: usize) -> Expr<'_> {
        self.value(self.params().get(index).copied().unwrap_or(Value::MISSING))
    }

    /// Gives `location` to the instructions that follow.
    pub fn set_location(&self, location: Option<&Location>) {
        *self.location.borrow_mut() = location.cloned();
    }

    /// The location that new instructions get.
    pub fn location(&self) -> Option<Location> {
        self.location.borrow().clone()
    }

    /// Records that the variable `name` gets `value`, here and at the current location. A value that is out of scope is
    /// ignored.
    pub fn set_name(&self, value: Value, name: &str) {
        self.assign(value, Arc::new((name.into(), self.location())));
    }

    pub(crate) fn assign(&self, value: Value, variable: Variable) {
        let (function, open) = (&mut *self.function.borrow_mut(), self.open.borrow());
        let is_in_scope =
            function.values.get(value).is_some_and(|value| open.iter().rev().any(|&open| open == value.home));
        if let Some(&region) = open.last().filter(|_| is_in_scope) {
            let point = function.insts(region).last().map_or(Point::Start(region), |&inst| Point::After(inst));
            function.assignments.push(Assignment { point, value, variable, order: function.assignments.len() });
        }
    }

    /// Gives `overflow` to the integer arithmetic that follows, and returns the setting before.
    pub fn set_overflow(&self, overflow: Overflow) -> Overflow {
        self.overflow.replace(overflow)
    }

    /// Appends `op`, and returns its results.
    pub fn push(&self, op: Op) -> Values {
        let function = &mut *self.function.borrow_mut();
        let types = result_types(function, &op).unwrap_or_else(|_| smallvec![UNKNOWN_TYPE.clone()]);
        let can_overflow =
            op.scalar().zip(types.first().and_then(Type::as_scalar)).is_some_and(|(op, ty)| op.can_overflow(ty));
        let overflow = if can_overflow { self.overflow.get() } else { Overflow::Wrap };
        let home = self.open.borrow().last().copied().unwrap_or(Region::BODY);
        let inst: Inst = function.insts.next_key();
        let results: Values =
            types.into_iter().map(|ty| function.values.push(ValueData { ty, producer: Some(inst), home })).collect();
        function.insts.push(InstData { op, results: results.clone(), overflow, location: self.location() });
        function.regions[home].insts.push(inst);
        results
    }

    /// Appends an `op` that has one result.
    pub fn emit(&self, op: Op) -> Expr<'_> {
        self.value(self.push(op).first().copied().unwrap_or(Value::MISSING))
    }

    /// Appends a call, and returns its results.
    pub fn call(&self, callee: impl Into<Callee>, arguments: impl IntoIterator<Item = Value>) -> Values {
        self.push(Op::Call(callee.into(), arguments.into_iter().collect()))
    }

    /// Appends a constant.
    pub fn emit_literal(&self, literal: impl Into<Literal>) -> Expr<'_> {
        self.emit(Op::Const(literal.into()))
    }

    /// Appends a shared view of constant elements.
    pub fn emit_data(&self, elements: Array) -> Expr<'_> {
        self.emit(Op::Data(elements.into()))
    }

    /// One more than the greatest [`Value::index`] so far.
    pub fn value_count(&self) -> usize {
        self.function().value_count()
    }

    /// The effects of an ended region and of those in it. A call of a function counts as having them all.
    pub fn effects(&self, region: Region) -> Effects {
        let function = self.function();
        function.walk(region).map(|inst| own_effects(&function, inst)).collect()
    }

    /// `value` as an expression, with operators and methods.
    pub fn value(&self, value: Value) -> Expr<'_> {
        Expr::new(self, value)
    }

    /// The type of `value`.
    pub fn ty(&self, value: Value) -> Type {
        self.function().ty(value).clone()
    }

    /// The type of `value`, if it is a scalar.
    pub fn scalar(&self, value: Value) -> Option<Scalar> {
        self.function().scalar(value)
    }

    /// The op that defines `value`, unless it is a parameter.
    pub fn definition(&self, value: Value) -> Option<Op> {
        self.function().definition(value).cloned()
    }

    /// The constant that `value` is.
    pub fn literal(&self, value: Value) -> Option<Literal> {
        self.function().literal(value)
    }

    /// The constant that `value` is, if it is a float.
    pub fn constant(&self, value: Value) -> Option<f64> {
        self.literal(value)?.as_float()
    }

    /// Starts a region, which takes the instructions that follow, and returns its parameters.
    pub fn begin_region(&self, params: impl IntoIterator<Item = Type>) -> Values {
        let types: Vec<Type> = params.into_iter().collect();
        let function = &mut *self.function.borrow_mut();
        let home = function.regions.next_key();
        let params: Values =
            types.into_iter().map(|ty| function.values.push(ValueData { ty, producer: None, home })).collect();
        let region = function.regions.push(RegionData { params: params.clone(), ..RegionData::default() });
        self.open.borrow_mut().push(region);
        params
    }

    /// Ends the region begun last. Hand the result to one `If`, `For` or `Loop`.
    pub fn end_region(&self, yields: impl IntoIterator<Item = Value>) -> Region {
        let region = self.open.borrow_mut().pop().unwrap_or(Region::BODY);
        self.set_yields(region, yields);
        region
    }

    /// Changes what an ended region yields, before its op is appended.
    pub fn set_yields(&self, region: Region, yields: impl IntoIterator<Item = Value>) {
        let yields = yields.into_iter().collect();
        if let Some(region) = self.function.borrow_mut().regions.get_mut(region) {
            region.yields = yields;
        }
    }

    /// Appends an `If`. Each closure builds an arm and returns what it yields.
    pub fn if_else<A, B>(
        &self,
        condition: impl Into<Value>,
        then: impl FnOnce() -> A,
        otherwise: impl FnOnce() -> B,
    ) -> Values
    where
        A: IntoIterator<Item = Value>,
        B: IntoIterator<Item = Value>,
    {
        let then = self.region([], |_| then());
        let otherwise = self.region([], |_| otherwise());
        self.push(Op::If(condition.into(), then, otherwise))
    }

    /// Appends a `For`. `body` takes the index and the carried values, and returns the next ones.
    pub fn for_range<Y: IntoIterator<Item = Value>>(
        &self,
        start: impl Into<Value>,
        end: impl Into<Value>,
        carried: &[Value],
        body: impl FnOnce(Expr<'_>, &[Value]) -> Y,
    ) -> Values {
        let (start, end) = (start.into(), end.into());
        let types = [start].iter().chain(carried).map(|&value| self.ty(value)).collect::<Vec<_>>();
        let body = self.region(types, |params| body(self.value(params[0]), &params[1..]));
        self.push(Op::For { start, end, carried: carried.into(), body })
    }

    /// Appends a `Loop`. `body` takes the carried values, and returns whether to go on and the next ones.
    pub fn repeat<Y: IntoIterator<Item = Value>>(
        &self,
        carried: &[Value],
        body: impl FnOnce(&[Value]) -> (Value, Y),
    ) -> Values {
        let body = self.region(carried.iter().map(|&value| self.ty(value)), |params| {
            let (go_on, next) = body(params);
            [go_on].into_iter().chain(next)
        });
        self.push(Op::Loop { carried: carried.into(), body })
    }

    /// Builds a region. The location is the same afterwards as before.
    pub fn region<Y: IntoIterator<Item = Value>>(
        &self,
        params: impl IntoIterator<Item = Type>,
        build: impl FnOnce(&[Value]) -> Y,
    ) -> Region {
        let location = self.location();
        let yields = build(&self.begin_region(params));
        self.set_location(location.as_ref());
        self.end_region(yields)
    }

    pub(crate) fn function(&self) -> Ref<'_, Function> {
        self.function.borrow()
    }
}
