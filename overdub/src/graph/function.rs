//! Operators that are annotated functions.

use std::sync::OnceLock;

use overdub_ir::{Argument, Datum, Literal, Op, Result, Scalar, Slice};
use overdub_passes::values::require;
use smallvec::SmallVec;

use super::closure::{Layout, Passing};
use super::lower::{Lowered, Lowering};
use super::operator::Body;
use super::processor::{Code, Processor};
use super::types::{Type, mismatch};
use super::{Operator, OperatorSignature, Value};
use crate::{Func, Program, Signature, reflect};

struct Compiled {
    program: Program,
    layout: Layout,
    processor: Processor,
    /// Made on the first run.
    code: OnceLock<Result<Code>>,
}

impl Operator {
    /// An operator that runs an annotated function, compiled.
    ///
    /// # Errors
    /// Those of [`reflect`].
    pub fn function<F: Func<S>, S: Signature + OperatorSignature>(function: F) -> Result<Operator> {
        Operator::program(&reflect(function)?)
    }

    /// An operator that runs a program, which may have been through passes, or be a [lowered](super::Graph::program) graph.
    ///
    /// # Errors
    /// The program doesn't have the signature `S`, or that returns a `Result`.
    pub fn program<S: Signature + OperatorSignature>(program: &Program<S>) -> Result<Operator> {
        program.check_signature()?;
        let (layout, entry) = (S::LAYOUT, program.module().entry());
        let results = layout.result.map_or(0, |result| if result.passing == Passing::Shaped { 2 } else { 1 });
        if entry.signature().results.len() != results {
            let error = mismatch(format!("`{}` returns a `Result`, which a compiled operator can't", entry.name()));
            return Err(error.with_help("let it panic instead, or use `Operator::new`"));
        }
        Ok(layout.operator(
            entry.name(),
            Compiled { program: program.cast(), layout, processor: Processor::Cpu, code: OnceLock::new() },
        ))
    }
}

impl Body for Compiled {
    fn run(&self, inputs: &[&Value], buffer: &mut Option<Value>) -> Result<Value> {
        let code = self.code.get_or_init(|| self.processor.compile(&self.program)).as_ref().map_err(Clone::clone)?;
        let written_shape = SmallVec::<[usize; 4]>::from_slice(buffer.as_ref().map_or(&[], Value::shape));
        let (mut inputs, mut output) = (inputs.iter(), buffer.as_mut());
        let mut arguments = SmallVec::<[Argument<'_>; 8]>::new();
        for param in self.layout.params {
            let (argument, shape) = match param.is_output {
                true => output.take().map(|output| (output.argument_mut(), &written_shape[..])),
                false => inputs.next().map(|input| (input.argument(), input.shape())),
            }
            .expect("the arguments were counted");
            arguments.push(argument);
            if param.passing == Passing::Shaped {
                arguments.push(shape.into());
            }
        }
        let mut results = code.call(&mut arguments)?.into_iter();
        drop(arguments);
        match (results.next(), results.next()) {
            (Some(elements), Some(Datum::Array(shape))) => Value::from_datum(elements, Some(&axes(shape.as_slice()))),
            (Some(result), _) => Value::from_datum(result, None),
            (None, _) => Ok(buffer.take().expect("a body that writes is given a buffer")),
        }
    }

    fn writes(&self) -> bool {
        self.layout.result.is_none()
    }

    #[cfg(feature = "cuda")]
    fn moved_to(&self, processor: Processor) -> Option<std::sync::Arc<dyn Body>> {
        let (program, layout) = (self.program.clone(), self.layout);
        Some(std::sync::Arc::new(Compiled { program, layout, processor, code: OnceLock::new() }))
    }

    fn emit(&self, to: &mut Lowering, inputs: &[Lowered], result: &Type) -> Result<Option<Lowered>> {
        let callee = to.import(&self.program.module);
        let (ir, mut inputs) = (&to.ir, inputs.iter());
        let zero = || ir.emit_literal(Literal::from_bits(result.element, 0)).id();
        let output = self.writes().then(|| ir.emit(Op::Alloc(zero(), to.length(result))));
        let mut arguments = Vec::new();
        for param in self.layout.params {
            let (value, ty) = match output.filter(|_| param.is_output) {
                Some(buffer) => (buffer.view().id(), result),
                None => inputs.next().map(|input| (input.value, &input.ty)).expect("the arguments were counted"),
            };
            arguments.push(value);
            if param.passing == Passing::Shaped {
                let axes = ty.shape().unwrap_or_default().iter().map(|&len| len as u64);
                arguments.push(ir.emit_data(overdub_ir::Array::from_bits(Scalar::INDEX, axes)).id());
            }
        }
        let results = ir.call(callee, arguments);
        if let (Some(&shape), Some(axes)) = (results.get(1), result.shape()) {
            let message = format!("an operator's result must be {result}, as when the graph was lowered");
            let shape = ir.value(shape).view();
            require(shape.length().eq(ir.emit_literal(axes.len() as u64)), &message);
            for (axis, &len) in (0_u64..).zip(axes) {
                require(shape.load(ir.emit_literal(axis)).eq(ir.emit_literal(len as u64)), &message);
            }
        }
        Ok(Some(to.result(output.map_or_else(|| results[0], Into::into), result)))
    }
}

fn axes(shape: Slice<'_>) -> Vec<usize> {
    (0..).map_while(|axis| shape.get(axis)).map(|len| len.bits() as usize).collect()
}
