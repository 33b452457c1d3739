//! Traces whose arguments and results have types that are known only at run time.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use overdub_ir::{Argument, Literal, Module, Op, Result, Scalar};

use super::lower::{Lowered, Lowering};
use super::processor::{Code, Processor};
use super::types::{Form, Type};
use super::{Element, Value};
use crate::trace::{Trace, Traced, constant, placeholder, trace};
use crate::{Array, Lazy, lazy};

/// A [`Traced`] of any element.
pub struct Tracer(Box<dyn Any>, Scalar);

impl Tracer {
    pub(super) fn new<T: Element>(array: Traced<T>) -> Tracer {
        Tracer(Box::new(array), T::TYPE)
    }

    pub(super) fn element(&self) -> Scalar {
        self.1
    }

    pub(super) fn get<T: Element>(&self) -> Traced<T> {
        self.0.downcast_ref::<Traced<T>>().expect("the types of operands are checked").clone()
    }
}

fn lazy_of<T: Element>(value: &Value) -> Lazy<'_, T> {
    match value.get::<&Array<T>>() {
        Some(array) => array.lazy(),
        None => lazy(value.literal().and_then(Literal::get::<T>).expect("the value has this element")),
    }
}

macro_rules! bundles {
    ($($place:tt $variant:ident $ty:ident),*) => {
        /// Arrays of any elements, as one tree: a list for each element, in the order of [`Scalar`].
        type Bundle<'a> = ($(Vec<Lazy<'a, $ty>>,)*);

        /// Runs `$body` with `T` as the Rust type of an element, and `$list` as that type's list of a bundle.
        macro_rules! by_element {
            ($element:expr, $bundle:expr, |$list:pat_param| $body:expr) => {
                match $element {
                    $(Scalar::$variant => {
                        type T = $ty;
                        let $list = &mut $bundle.$place;
                        $body
                    })*
                    other => unreachable!("no array operator takes {other}"),
                }
            };
        }
    };
}

bundles!(0 Bool bool, 1 I8 i8, 2 I16 i16, 3 I32 i32, 4 I64 i64, 5 U8 u8, 6 U16 u16, 7 U32 u32, 8 U64 u64, 9 F32 f32, 10 F64 f64);

impl Tracer {
    /// A copy of `value`, inside a trace.
    pub(super) fn constant(value: &Value) -> Tracer {
        by_element!(value.element(), Bundle::default(), |_| Tracer::new(constant(lazy_of::<T>(value))))
    }

    pub(super) fn copy(&self) -> Tracer {
        by_element!(self.1, Bundle::default(), |_| Tracer::new(self.get::<T>()))
    }
}

/// The places of these elements in the order that a bundle has them.
fn bundled(elements: impl Iterator<Item = Scalar>) -> Vec<usize> {
    let mut places: Vec<(Scalar, usize)> = elements.zip(0..).collect();
    places.sort_by_key(|&(element, _)| element as usize);
    places.into_iter().map(|(_, place)| place).collect()
}

/// An array program for arguments of fixed shapes.
pub(super) struct Staged {
    trace: Trace<Bundle<'static>, Bundle<'static>>,
    /// One with no axes is a scalar.
    pub results: Vec<Type>,
    argument_order: Vec<usize>,
    result_order: Vec<usize>,
    module: OnceLock<Result<Arc<Module>>>,
    on_device: OnceLock<Result<Code>>,
}

impl Staged {
    pub fn new(params: &[Type], body: impl FnOnce(Vec<Tracer>) -> Vec<Tracer>) -> Result<Staged> {
        let (mut placeholders, mut elements) = (Bundle::default(), Vec::new());
        for param in params {
            let shape = param.shape().expect("shapes are known");
            by_element!(param.element, placeholders, |list| list.push(placeholder::<T>(shape)));
        }
        let trace = trace(placeholders, |mut arguments: Bundle<'static>| {
            let mut take = |ty: &Type| by_element!(ty.element, arguments, |list| list.pop().map(Tracer::new::<T>));
            let mut tracers: Vec<Tracer> = params.iter().rev().filter_map(&mut take).collect();
            tracers.reverse();
            let mut results = Bundle::default();
            for result in body(tracers) {
                elements.push(result.1);
                by_element!(result.1, results, |list| list.push(result.get::<T>()));
            }
            results
        })?;
        let result_order = bundled(elements.iter().copied());
        let mut results: Vec<Type> = elements.into_iter().map(Type::scalar).collect();
        for (&place, output) in result_order.iter().zip(&trace.outputs().types).filter(|(_, own)| !own.shape.is_empty())
        {
            results[place].form = Form::Array(Some(output.shape[..].into()));
        }
        let argument_order = bundled(params.iter().map(|param| param.element));
        Ok(Staged { trace, results, argument_order, result_order, module: OnceLock::new(), on_device: OnceLock::new() })
    }

    fn module(&self) -> Result<&Arc<Module>> {
        self.module.get_or_init(|| self.trace.program().map(|program| program.module)).as_ref().map_err(Clone::clone)
    }

    /// Computes the results as arrays, one of them in the memory of `spare` if that fits. `processor` is always the same.
    pub fn call(&self, processor: &Processor, arguments: &[&Value], spare: &mut Option<Value>) -> Result<Vec<Value>> {
        let blank = |ty: &Type| Value::blank(ty.element, ty.shape().unwrap_or_default(), spare);
        let mut results = self.results.iter().map(blank).collect::<Result<Vec<Value>>>()?;
        let mut slices: Vec<Option<Argument<'_>>> =
            results.iter_mut().map(|result| Some(result.argument_mut())).collect();
        let outputs = self.result_order.iter().filter_map(|&place| slices[place].take());
        if processor.is_cpu() {
            let mut bundle = Bundle::default();
            for argument in arguments {
                by_element!(argument.element(), bundle, |list| list.push(lazy_of::<T>(argument)));
            }
            self.trace.call_into(&bundle, &mut outputs.collect::<Vec<_>>())?;
        } else {
            let code = self.on_device.get_or_init(|| processor.compile(&self.trace.program()?));
            let inputs = self.argument_order.iter().map(|&place| match arguments[place].literals().next() {
                Some(only) if arguments[place].shape().is_empty() => Argument::Value(overdub_ir::Datum::Scalar(only)),
                _ => arguments[place].argument(),
            });
            code.as_ref().map_err(Clone::clone)?.call(&mut inputs.chain(outputs).collect::<Vec<_>>())?;
        }
        Ok(results)
    }

    /// Appends a call of its loops.
    pub fn emit(&self, to: &mut Lowering, arguments: &[Lowered]) -> Result<Vec<Lowered>> {
        let callee = to.import(self.module()?);
        let ir = &to.ir;
        let allocate =
            |ty: &Type| ir.emit(Op::Alloc(ir.emit_literal(Literal::from_bits(ty.element, 0)).id(), to.length(ty)));
        let buffers: Vec<_> = self.results.iter().map(allocate).collect();
        let inputs = self.argument_order.iter().map(|&place| match &arguments[place] {
            Lowered { value, ty, .. } if !ty.is_scalar() && ty.shape() == Some(&[]) => ir.value(*value).load(0).id(),
            other => other.value,
        });
        let all: Vec<_> = inputs.chain(self.result_order.iter().map(|&place| buffers[place].view().id())).collect();
        ir.call(callee, all);
        let results = buffers.into_iter().zip(&self.results);
        Ok(results
            .map(|(buffer, ty)| to.result(if ty.is_scalar() { buffer.view().load(0) } else { buffer }.id(), ty))
            .collect())
    }
}
