//! A subgraph as one function of the IR.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::panic::Location;
use std::sync::Arc;

use overdub_ir::{
    self as ir, Builder, Datum, Effects, FunctionId, FunctionRef, Host, Literal, Module, Op, Result, Scalar, Signature,
};
use overdub_passes::Fuse;

use super::array::Arrays;
use super::slots::Id;
use super::staged::{Staged, Tracer};
use super::types::{Type, at, during, guarded, mismatch};
use super::{Graph, NodeRef, Operator, Value};
use crate::Program;

/// A function that is being built from operators. Every shape in it is known.
pub(super) struct Lowering {
    pub ir: Builder,
    module: Module,
    imported: HashMap<*const Module, (Arc<Module>, FunctionRef)>,
}

/// A node's value in that function.
#[derive(Clone)]
pub(super) struct Lowered {
    /// A scalar, or a shared view.
    pub value: ir::Value,
    pub ty: Type,
    /// The buffer that the view is all of, if no other value shares it.
    pub buffer: Option<ir::Value>,
}

impl Lowering {
    /// Starts a function with these parameters.
    pub fn new(name: &str, params: &[(&str, Type)]) -> (Lowering, Vec<Lowered>) {
        let ir = Builder::new(name, params.iter().map(|(_, ty)| ty.param()));
        let to = Lowering { ir, module: Module::new(Builder::new(name, []).finish([])), imported: HashMap::new() };
        let params = params.iter().zip(to.ir.params()).map(|((name, ty), param)| {
            to.ir.set_name(param, name);
            // The subview gives passes its length as a constant.
            let view = || to.checked(param, ty, &format!("`{name}`")).subview(0, to.length(ty)).id();
            let value = if ty.is_scalar() { param } else { view() };
            Lowered { value, ty: ty.clone(), buffer: None }
        });
        let params = params.collect();
        (to, params)
    }

    pub fn import(&mut self, module: &Arc<Module>) -> FunctionRef {
        let import = || (module.clone(), self.module.import(module));
        self.imported.entry(Arc::as_ptr(module)).or_insert_with(import).1.clone()
    }

    pub fn length(&self, ty: &Type) -> ir::Value {
        self.ir.emit_literal(ty.len().expect("shapes are known") as u64).id()
    }

    /// The view, after a check of its length.
    fn checked(&self, view: ir::Value, ty: &Type, what: &str) -> ir::Expr<'_> {
        let (view, length) = (self.ir.value(view), self.length(ty));
        let message = format!("{what} must have the elements of {ty}, as when the graph was lowered");
        self.ir.push(Op::Assert(view.length().eq(length).id(), message.into()));
        view
    }

    /// The value of a scalar or a buffer that an operator gave.
    pub fn result(&self, value: ir::Value, ty: &Type) -> Lowered {
        if ty.is_scalar() {
            return Lowered { value, ty: ty.clone(), buffer: None };
        }
        let view = self.ir.value(value).view().share().id();
        Lowered { value: self.checked(view, ty, "an operator's result").id(), ty: ty.clone(), buffer: Some(value) }
    }

    fn constant(&self, value: &Value) -> Lowered {
        let emitted =
            value.literal().map_or_else(|| self.ir.emit_data(value.to_ir()), |literal| self.ir.emit_literal(literal));
        Lowered { value: emitted.id(), ty: value.ty(), buffer: None }
    }

    /// Appends an operator, if it has IR.
    pub fn emit(&mut self, operator: &Operator, arguments: &[Lowered], result: &Type) -> Result<Option<Lowered>> {
        operator.body().emit(self, arguments, result)
    }

    fn call_on_host(&self, operator: &Operator, arguments: &[Lowered], result: &Type) -> Lowered {
        let types: Vec<Type> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        let returned = if result.is_scalar() { result.element.into() } else { ir::Type::buffer(result.element) };
        let signature = Signature::new(types.iter().map(Type::param), [returned]);
        let (name, operator, expected) = (operator.name(), operator.clone(), result.clone());
        let host = Host::new(name, signature, Effects::TRAP, move |data: &mut [Datum], _| {
            let take = |datum: &mut Datum| std::mem::replace(datum, false.into());
            let values = data.iter_mut().zip(&types).map(|(datum, ty)| Value::from_datum(take(datum), ty.shape()));
            let values = values.collect::<Result<Vec<Value>>>()?;
            let value = operator.run(&values.iter().collect::<Vec<_>>(), &mut None)?;
            if value.ty() != expected {
                let found = format!("`{}` gave {}", operator.name(), value.ty());
                return Err(mismatch(format!("{found}, and not {expected} as when the graph was lowered")));
            }
            Ok(vec![value.to_datum()])
        });
        self.result(self.ir.call(host, arguments.iter().map(|argument| argument.value))[0], result)
    }

    /// The function that returns scalars as they are, and each array as a buffer of its own.
    pub fn finish<'a>(mut self, results: impl IntoIterator<Item = &'a Lowered>) -> Result<Program> {
        let (ir, mut taken) = (&self.ir, HashSet::new());
        let results = results.into_iter().map(|result| match result.buffer {
            _ if result.ty.is_scalar() => result.value,
            Some(buffer) if taken.insert(buffer) => buffer,
            _ => {
                let (zero, length) =
                    (ir.emit_literal(Literal::from_bits(result.ty.element, 0)), self.length(&result.ty));
                let copy = ir.emit(Op::Alloc(zero.id(), length));
                let view = copy.view();
                ir.for_range(ir.emit_literal(0_u64), length, &[], |index, _| {
                    view.store(index, ir.value(result.value).load(index));
                    []
                });
                copy.id()
            }
        });
        let results: Vec<ir::Value> = results.collect();
        self.module.replace(FunctionId::ENTRY, self.ir.finish(results));
        Program::new(self.module)
    }
}

impl Graph {
    /// The subgraph from `inputs` to `outputs` as one fused function, which any pass and back end takes.
    ///
    /// It has a parameter for each of `inputs`, which may be any nodes: a scalar, or a `&[T]` of the present shape. It
    /// returns a scalar or a `Vec<T>` for each of `outputs`. The graph's other inputs are constants in it, and later edits
    /// don't reach it. An array whose shape only its operator knows is demanded.
    ///
    /// ```
    /// # let mut graph = overdub::graph::Graph::new();
    /// graph.input("x", 1.0)?;
    /// graph.define("square", |s| s.node::<f64>("x").powi(2))?;
    /// graph.define("y", |s| s.node::<f64>("square") + 1.0)?;
    /// let fused = graph.program(["x"], ["y"])?.cast::<fn(f64) -> f64>().jit()?;
    /// assert_eq!(fused.call(3.0)?, 10.0);
    /// # Ok::<(), overdub::Error>(())
    /// ```
    #[track_caller]
    pub fn program(
        &mut self,
        inputs: impl IntoIterator<Item: NodeRef>,
        outputs: impl IntoIterator<Item: NodeRef>,
    ) -> Result<Program> {
        let caller = Location::caller();
        let lower = || self.lower_ids(&self.find_all(inputs)?, &self.find_all(outputs)?);
        lower().map_err(|error| at(error, caller))
    }

    fn lower_ids(&mut self, inputs: &[Id], outputs: &[Id]) -> Result<Program> {
        let mut cut = HashSet::new();
        if let Some(&id) = inputs.iter().find(|&&id| !cut.insert(self.slots[id].serial)) {
            return Err(mismatch(format!("`{}` is among the inputs twice", self.slots[id].name)));
        }
        let mut order = self.slots.upstream(outputs.iter().copied(), |slot| !cut.contains(&slot.serial));
        order.retain(|&id| !cut.contains(&self.slots[id].serial));
        for &id in inputs.iter().chain(&order) {
            if self.slots[id].ty.shape().is_none() {
                self.freshen(id)?;
            }
        }
        let params: Vec<_> = inputs.iter().map(|&id| (&*self.slots[id].name, self.known_type(id))).collect();
        let (mut to, params) = Lowering::new(&self.title, &params);
        if let Some(staged) = self.stage(inputs, &order, outputs) {
            let results = staged?.emit(&mut to, &params)?;
            return to.finish(&results)?.apply(Fuse);
        }
        let mut lowered: HashMap<Id, Lowered> = inputs.iter().copied().zip(params).collect();
        let mut located = None;
        for id in order {
            let slot = &self.slots[id];
            if located.replace(slot.defined_at) != Some(slot.defined_at) {
                to.ir.set_location(Some(&slot.defined_at.into()));
            }
            let value = match &slot.operator {
                None => to.constant(slot.fresh_value()),
                Some(operator) => {
                    let arguments = slot.input_ids().map(|input| lowered[&input].clone());
                    let arguments: Vec<_> =
                        arguments.chain(operator.attributes().map(|value| to.constant(value))).collect();
                    let ty = self.known_type(id);
                    // A mismatch that waits for a demand must not reach the IR.
                    let types = slot.input_ids().map(|input| (&*self.slots[input].name, self.known_type(input)));
                    let emitted = operator.infer(types).and_then(|_| to.emit(operator, &arguments, &ty));
                    let emitted = emitted.map_err(|error| during(format_args!("`{}`", slot.name), &error))?;
                    emitted.unwrap_or_else(|| to.call_on_host(operator, &arguments, &ty))
                }
            };
            to.ir.set_name(value.value, &slot.name);
            lowered.insert(id, value);
        }
        to.finish(outputs.iter().map(|id| &lowered[id]))?.apply(Fuse)
    }

    /// A subgraph of array operators as one trace, since whole arrays fuse further than loops do.
    fn stage(&self, inputs: &[Id], order: &[Id], outputs: &[Id]) -> Option<Result<Staged>> {
        let arrays_of = |id: Id| (self.slots[id].operator.as_ref()?.body() as &dyn Any).downcast_ref::<Arrays>();
        let is_traceable = |&id: &Id| arrays_of(id).is_some() || self.slots[id].operator.is_none();
        let is_own = |id: &Id| arrays_of(*id).is_some() && !inputs.contains(id);
        if outputs.is_empty() || !outputs.iter().all(is_own) || !order.iter().all(is_traceable) {
            return None;
        }
        let params: Vec<Type> = inputs.iter().map(|&id| self.known_type(id)).collect();
        params.iter().all(|param| param.element != Scalar::Char).then(|| {
            guarded(|| {
                Staged::new(&params, |arguments| {
                    let mut tracers: HashMap<Id, Tracer> = inputs.iter().copied().zip(arguments).collect();
                    for &id in order {
                        let slot = &self.slots[id];
                        let tracer = slot.operator.as_ref().zip(arrays_of(id)).map(|(operator, arrays)| {
                            let arguments = slot.input_ids().map(|input| tracers[&input].copy());
                            (arrays.apply)(
                                &arguments.chain(operator.attributes().map(Tracer::constant)).collect::<Vec<_>>(),
                            )
                        });
                        tracers.insert(id, tracer.unwrap_or_else(|| Tracer::constant(slot.fresh_value())));
                    }
                    outputs.iter().map(|id| tracers[id].copy()).collect()
                })
            })
        })
    }

    /// The type of a node whose shape is known, or that is fresh.
    fn known_type(&self, id: Id) -> Type {
        let slot = &self.slots[id];
        if slot.ty.shape().is_some() { slot.ty.clone() } else { slot.fresh_value().ty() }
    }
}
