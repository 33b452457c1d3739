//! A lazy chain of broadcasts, and the one loop that computes it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use overdub_ir::{
    Access, Argument, Builder, Datum, Error, ErrorKind, FunctionId, Literal, Location, Module, Op, Result, Scalar,
    Signature, Slice, Type, Value,
};

use crate::reflect::registry::{Callee, module_of};

type Caller = &'static std::panic::Location<'static>;

#[derive(Clone)]
pub(super) enum Applied {
    Function(Callee),
    Module(Arc<Module>),
}

#[derive(Clone)]
enum Step<'a> {
    Slice(Slice<'a>),
    Scalar(Literal),
    Apply { function: Applied, operands: Vec<u64>, result: Scalar, caller: Caller },
}

/// Steps by their number, which is unique in the process. So operands come first, and a step that is used twice runs
/// once.
#[derive(Clone, Default)]
pub(super) struct Chain<'a>(BTreeMap<u64, Step<'a>>);

impl<'a> Chain<'a> {
    fn then(mut self, step: Step<'a>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        self.0.insert(NEXT.fetch_add(1, Ordering::Relaxed), step);
        self
    }

    pub fn slice(slice: Slice<'a>) -> Self {
        Chain::default().then(Step::Slice(slice))
    }

    pub fn scalar(literal: Literal) -> Self {
        Chain::default().then(Step::Scalar(literal))
    }

    pub fn apply(function: Applied, columns: impl Iterator<Item = Self>, result: Scalar, caller: Caller) -> Self {
        let (mut chain, mut operands) = (Chain::default(), Vec::new());
        for mut column in columns {
            operands.extend(column.0.keys().next_back());
            if column.0.len() > chain.0.len() {
                std::mem::swap(&mut chain, &mut column);
            }
            chain.0.extend(column.0);
        }
        chain.then(Step::Apply { function, operands, result, caller })
    }

    /// Where the last broadcast was written.
    pub fn location(&self) -> Option<Location> {
        match self.0.values().next_back()? {
            Step::Apply { caller, .. } => Some((*caller).into()),
            _ => None,
        }
    }

    /// The length that the slices share.
    pub fn rows(&self) -> Result<usize> {
        let mut rows = HashMap::new();
        let mut last = 1;
        for (number, step) in &self.0 {
            last = match step {
                Step::Slice(slice) => slice.len(),
                Step::Scalar(_) => 1,
                Step::Apply { operands, caller, .. } => {
                    let mut lengths =
                        operands.iter().map(|operand| rows[operand]).zip(1..).filter(|&(length, _)| length != 1);
                    let (length, place) = lengths.next().unwrap_or((1, 0));
                    if let Some((other_length, other)) = lengths.find(|other| other.0 != length) {
                        let message = format!(
                            "operand {place} of the broadcast has {length} rows, but operand {other} has {other_length}"
                        );
                        return Err(Error::new(ErrorKind::Mismatch, message).at(&Location::from(*caller)));
                    }
                    length
                }
            };
            rows.insert(*number, last);
        }
        Ok(last)
    }

    /// The structure and the data of a loop over `rows`.
    pub fn flatten(&self, rows: usize) -> Result<(Shape, Vec<Argument<'a>>)> {
        let (mut nodes, mut arguments, mut places) = (Vec::new(), Vec::new(), HashMap::new());
        for (number, step) in &self.0 {
            places.insert(number, nodes.len());
            let mut scalar = |literal: Literal| {
                arguments.push(Argument::Value(Datum::Scalar(literal)));
                Node::Scalar(literal.ty())
            };
            nodes.push(match *step {
                Step::Scalar(literal) => scalar(literal),
                Step::Slice(slice) => match slice.get(0).filter(|_| slice.len() != rows) {
                    Some(only) => scalar(only),
                    None => {
                        arguments.push(Argument::Slice(slice));
                        Node::Slice(slice.element().as_scalar().expect("operands are slices of scalars"))
                    }
                },
                Step::Apply { ref function, ref operands, result, caller } => {
                    let module = match function {
                        Applied::Function(callee) => {
                            module_of(*callee).map_err(|error| error.at(&Location::from(caller)))?
                        }
                        Applied::Module(module) => module.clone(),
                    };
                    Node::Apply {
                        module: Shared(module),
                        operands: operands.iter().map(|operand| places[operand]).collect(),
                        result,
                        caller,
                    }
                }
            });
        }
        Ok((Shape(nodes), arguments))
    }
}

/// A module that is compared by address.
#[derive(Clone)]
struct Shared(Arc<Module>);

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone, PartialEq)]
enum Node {
    Slice(Scalar),
    Scalar(Scalar),
    Apply { module: Shared, operands: Vec<usize>, result: Scalar, caller: Caller },
}

/// A chain without its data: all that its code depends on.
#[derive(Clone, PartialEq)]
pub(super) struct Shape(Vec<Node>);

impl Shape {
    pub fn module(&self) -> Result<Module> {
        let Some(&Node::Apply { result, caller, .. }) = self.0.last() else {
            unreachable!("a broadcast ends by applying a function")
        };
        let input = |node: &Node| match *node {
            Node::Slice(element) => Some(Type::view(element, Access::Shared)),
            Node::Scalar(scalar) => Some(scalar.into()),
            Node::Apply { .. } => None,
        };
        let ir =
            Builder::new("broadcast", self.0.iter().filter_map(input).chain([Type::view(result, Access::Mutable)]));
        let mut module = Module::new(Builder::new("broadcast", []).finish([]));
        let (params, mut imported) = (ir.params(), HashMap::new());
        let (mut inputs, output) = (params.iter().map(|&param| ir.value(param)), ir.param(params.len() - 1));
        let (start, end) = (ir.emit_literal(0_u64).id(), output.length().id());
        let row = ir.begin_region([Type::INDEX])[0];
        let mut values: Vec<Value> = Vec::new();
        for node in &self.0 {
            values.push(match node {
                Node::Slice(_) => inputs.next().expect("each input has a parameter").load(row).id(),
                Node::Scalar(_) => inputs.next().expect("each input has a parameter").id(),
                Node::Apply { module: Shared(function), operands, result, caller } => {
                    let location = Location::from(*caller);
                    let expected =
                        Signature::new(operands.iter().map(|&operand| ir.ty(values[operand])), [(*result).into()]);
                    crate::program::check_signature(function, &expected).map_err(|error| error.at(&location))?;
                    let callee =
                        imported.entry(Arc::as_ptr(function)).or_insert_with(|| module.import(function)).clone();
                    ir.set_location(Some(&location));
                    ir.emit(Op::Call(
                        overdub_ir::Callee::Function(callee),
                        operands.iter().map(|&operand| values[operand]).collect(),
                    ))
                    .id()
                }
            });
        }
        output.store(row, values[values.len() - 1]);
        let body = ir.end_region([]);
        ir.set_location(Some(&caller.into()));
        ir.push(Op::For { start, end, carried: Default::default(), body });
        module.replace(FunctionId::ENTRY, ir.finish([]));
        Ok(module)
    }
}
