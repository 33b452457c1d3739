//! Functions in the IR.
//!
//! Code runs for many *lanes* at once: the elements that a function is mapped over, and the passes of the independent
//! loops around it. A value is a tensor over the first axes of those. Both arms of a branch run, each under a mask that
//! decides what counts as stored or failed. Memory is a tensor that each store replaces.

mod bound;
mod loops;
mod memory;
mod value;

use std::collections::HashMap;

use overdub_arrays::Shape;
use overdub_arrays::block::ArrayType;
use overdub_ir::{Callee, Error, Function, FunctionId, Inst, Module, Op, Region, Result, Type, Value};

use self::memory::{Access, Column};
use self::value::{Number, Val};
use crate::text::{Hlo, Tensor};

/// Calls and regions nest no deeper, which bounds the stack.
const DEEPEST: usize = 100;

enum Stop {
    Refused(Error),
    /// The lanes can't run at once.
    NeedsOrder,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Refused(error)
    }
}

type Emitted<T> = Result<T, Stop>;

/// The instruction that makes a buffer.
type Site = (FunctionId, Inst);

struct Emitter<'h, 'm> {
    hlo: &'h Hlo,
    module: &'m Module,
    lanes: Shape,
    columns: Vec<Column<'h>>,
    /// All that were made with lanes.
    accesses: Vec<Access>,
    /// For each `while` around the code, the most passes that it makes.
    passes: Vec<Option<usize>>,
    /// For each buffer that changes length, the most elements that it has been seen to need.
    capacities: HashMap<Site, usize>,
    /// How often a loop may still turn out not to be independent. Each time its body is written again.
    retries: usize,
    calls: Vec<FunctionId>,
    depth: usize,
}

struct Frame<'h, 'm> {
    id: FunctionId,
    function: &'m Function,
    values: Vec<Option<Val<'h>>>,
}

impl<'h> Frame<'h, '_> {
    fn get(&self, value: Value) -> Val<'h> {
        self.values[value.index()].clone().expect("the IR is verified")
    }

    fn get_all(&self, values: &[Value]) -> Vec<Val<'h>> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn number(&self, value: Value) -> Number<'h> {
        self.get(value).into_number()
    }
}

/// Runs `emit` until each buffer has had the room that it needs.
fn with_room<'h, 'm, T>(
    hlo: &'h Hlo,
    module: &'m Module,
    lanes: &[usize],
    emit: impl Fn(&mut Emitter<'h, 'm>) -> Emitted<T>,
) -> Emitted<T> {
    const MOST_TRIES: usize = 16;
    let (mark, mut capacities, location) = (hlo.mark(), HashMap::new(), hlo.location.borrow().clone());
    for _ in 0..MOST_TRIES {
        let (columns, accesses, passes, calls) = Default::default();
        let (lanes, known) = (lanes.into(), capacities.clone());
        let mut emitter =
            Emitter { hlo, module, lanes, columns, accesses, passes, capacities, retries: 1000, calls, depth: 0 };
        let outcome = emit(&mut emitter);
        hlo.location.replace(location.clone());
        capacities = emitter.capacities;
        if capacities != known || outcome.is_err() {
            hlo.rewind(&mark);
        }
        if capacities == known {
            return outcome;
        }
    }
    Err(hlo.refuse("no bound is found for the length of a buffer", "allocate it at its full length").into())
}

fn refusal(stop: Stop) -> Error {
    let Stop::Refused(error) = stop else { unreachable!("without lanes, all code is in order") };
    error
}

/// The results of a function of scalars, for each element of `arguments`, which have this shape.
pub fn map<'h>(hlo: &'h Hlo, module: &Module, arguments: &[Tensor<'h>], shape: &[usize]) -> Result<Vec<Tensor<'h>>> {
    let call = |arguments: &[Tensor<'h>], lanes: &[usize]| {
        with_room(hlo, module, lanes, |emitter| {
            let arguments = arguments.iter().map(|&argument| Val::Scalar(Number::of(argument))).collect();
            let results = emitter.call(FunctionId::ENTRY, arguments)?;
            Ok(emitter.results(&results)?.into_iter().map(|result| result.widened(lanes)).collect::<Vec<_>>())
        })
    };
    let results = &module.entry().signature().results;
    if !results.iter().all(Type::is_plain) {
        return Err(hlo.refuse("a function that is mapped can return only scalars", "loop over slices instead"));
    }
    match call(arguments, shape) {
        Err(Stop::NeedsOrder) => {}
        outcome => return outcome.map_err(refusal),
    }
    let count: usize = shape.iter().product();
    let mut state: Vec<_> =
        results.iter().flat_map(Type::leaves).map(|(_, ty)| hlo.zeros(ty, &[count.max(1)])).collect();
    if count == 0 {
        return Ok(state.iter().map(|own| hlo.zeros(own.ty(), shape)).collect());
    }
    let flat: Vec<_> = arguments.iter().map(|argument| argument.reshape(&[count])).collect();
    state.insert(0, hlo.constant(0_i64));
    let state = hlo.repeat(hlo.constant(true), &state, |state| {
        let (index, wholes) = (state[0], &state[1..]);
        let results = call(&flat.iter().map(|whole| whole.row(index)).collect::<Vec<_>>(), &[]).map_err(refusal)?;
        let wholes = wholes.iter().zip(results).map(|(whole, result)| whole.with_row(index, result));
        Result::<_>::Ok((index.lt(count as i128 - 1), [index + 1].into_iter().chain(wholes).collect()))
    })?;
    Ok(state[1..].iter().map(|whole| whole.reshape(shape)).collect())
}

/// The arguments and the results of the entry. The last results are the arrays that it may have written.
pub fn entry<'h>(hlo: &'h Hlo, module: &Module, shapes: &[Shape]) -> Result<(Vec<Tensor<'h>>, Vec<Tensor<'h>>)> {
    let emitted = with_room(hlo, module, &[], |emitter| {
        let (mut shapes, mut arguments, mut params, mut written) = (shapes.iter(), Vec::new(), Vec::new(), Vec::new());
        for ty in &module.entry().signature().params {
            let shape = ty.element().and_then(|_| shapes.next()).cloned().unwrap_or_default();
            let element = Some(ty.element().unwrap_or(ty)).filter(|element| element.is_plain());
            let element =
                element.ok_or_else(|| hlo.refuse(format!("StableHLO has no `{ty}`"), "pass numbers and slices"))?;
            let tensors: Vec<_> =
                element.leaves().into_iter().map(|leaf| hlo.declare(ArrayType::new(leaf.1, &shape))).collect();
            arguments.extend(&tensors);
            if ty.is_plain() {
                params.push(Val::assemble(ty, &mut tensors.into_iter().map(Number::Tensor)));
                continue;
            }
            let (first, is_mutable) = (emitter.columns.len(), !matches!(ty, Type::View(_, overdub_ir::Access::Shared)));
            let count = shape.iter().product();
            params.push(Val::View(emitter.new_view(
                element,
                tensors.iter().map(|own| own.reshape(&[count])).collect(),
                is_mutable,
            )));
            written.extend((first..emitter.columns.len()).filter(|_| is_mutable).map(|column| (column, shape.clone())));
        }
        let results = emitter.call(FunctionId::ENTRY, params)?;
        let mut results = emitter.results(&results)?;
        results.extend(written.iter().map(|(column, shape)| emitter.columns[*column].elements.reshape(shape)));
        Ok((arguments, results))
    });
    emitted.map_err(refusal)
}

impl<'h, 'm> Emitter<'h, 'm> {
    fn refuse<T>(&self, message: impl Into<String>, help: &str) -> Emitted<T> {
        Err(self.hlo.refuse(message, help).into())
    }

    fn results(&mut self, values: &[Val<'h>]) -> Emitted<Vec<Tensor<'h>>> {
        let mut tensors = Vec::new();
        for value in values {
            match value {
                Val::Scalar(number) => tensors.push(self.tensor(number)),
                Val::Tuple(fields) => tensors.extend(self.results(fields)?),
                Val::View(view) => tensors.extend(self.contents(view)?),
                Val::Opaque => return self.refuse("StableHLO can't return a value of the host", "return numbers"),
            }
        }
        Ok(tensors)
    }

    fn call(&mut self, id: FunctionId, arguments: Vec<Val<'h>>) -> Emitted<Vec<Val<'h>>> {
        let function = &self.module[id];
        if self.calls.contains(&id) {
            return self
                .refuse(format!("`{}` is recursive, which StableHLO can't express", function.name()), "use a loop");
        }
        self.calls.push(id);
        let results = self.region(
            &mut Frame { id, function, values: vec![None; function.value_count()] },
            function.body(),
            arguments,
        );
        self.calls.pop();
        results
    }

    fn region(&mut self, frame: &mut Frame<'h, 'm>, region: Region, arguments: Vec<Val<'h>>) -> Emitted<Vec<Val<'h>>> {
        if self.depth == DEEPEST {
            return self.refuse(format!("calls and regions nest over {DEEPEST} deep"), "flatten the code");
        }
        let (function, outer) = (frame.function, self.hlo.location.borrow().clone());
        let bind = |frame: &mut Frame<'h, 'm>, names: &[Value], values: Vec<Val<'h>>| {
            names.iter().zip(values).for_each(|(name, value)| frame.values[name.index()] = Some(value));
        };
        bind(frame, function.params(region), arguments);
        self.depth += 1;
        let outcome = function.insts(region).iter().try_for_each(|&inst| {
            self.hlo.location.replace(function.location(inst).or(outer.as_ref()).cloned());
            self.inst(frame, inst).map(|results| bind(frame, function.results(inst), results))
        });
        self.depth -= 1;
        self.hlo.location.replace(outer);
        outcome.map(|()| frame.get_all(function.yields(region)))
    }

    fn inst(&mut self, frame: &mut Frame<'h, 'm>, inst: Inst) -> Emitted<Vec<Val<'h>>> {
        match frame.function.op(inst) {
            Op::Call(Callee::Function(callee), arguments) => self.call(callee.id(), frame.get_all(arguments)),
            &Op::If(test, then, otherwise) => self.branch(frame, frame.number(test), [then, otherwise]),
            Op::For { start, end, carried, body } => {
                self.for_loop(frame, [*start, *end].map(|bound| frame.number(bound)), frame.get_all(carried), *body)
            }
            Op::Loop { carried, body } => self.open_loop(frame, frame.get_all(carried), *body),
            _ => self.plain_inst(frame, inst),
        }
    }

    fn plain_inst(&mut self, frame: &Frame<'h, 'm>, inst: Inst) -> Emitted<Vec<Val<'h>>> {
        let op = frame.function.op(inst);
        let result = match op {
            _ if let Some(scalar) = op.scalar() => {
                let operands: Vec<_> = op.operands().iter().map(|&operand| frame.number(operand)).collect();
                Val::Scalar(self.apply(scalar, &operands, frame.function.overflow(inst))?)
            }
            &Op::Const(literal) => Val::Scalar(Number::Const(literal)),
            &Op::Cast(value, to) => Val::Scalar(self.cast(frame.number(value), to)),
            Op::Placeholder(ty) => Val::blank(ty),
            Op::Tuple(fields) => Val::Tuple(frame.get_all(fields)),
            &Op::Field(tuple, field) if let Val::Tuple(fields) = frame.get(tuple) => fields[field as usize].clone(),
            Op::Assert(test, message) => {
                self.require(&frame.number(*test), message);
                return Ok(Vec::new());
            }
            Op::Call(Callee::Host(host), _) if host.only_fails() => {
                self.require(&Number::Const(false.into()), &format!("`{}` failed", host.name()));
                return Ok(Vec::new());
            }
            // Such as the text in the message of a panic.
            Op::Call(Callee::Host(host), _)
                if host.effects().is_empty() && matches!(host.signature().results[..], [Type::Host(_)]) =>
            {
                Val::Opaque
            }
            Op::Call(Callee::Host(host), _) => {
                let help = match host.only_does_io() {
                    true => "remove it, or take it out with a pass".into(),
                    false if let Some(way) = host.way_to_ir() => way,
                    false => format!("add #[overdub] to `{}`, or pass its result in as an argument", host.name()),
                };
                return self
                    .refuse(format!("`{}` runs on the host, which StableHLO can't express", host.name()), &help);
            }
            _ => return self.memory_inst(frame, inst),
        };
        Ok(vec![result])
    }

    fn require(&self, test: &Number<'h>, message: &str) {
        if test.literal() != Some(true.into()) {
            self.hlo.check(!self.tensor(test), message);
        }
    }

    fn branch(&mut self, frame: &mut Frame<'h, 'm>, test: Number<'h>, arms: [Region; 2]) -> Emitted<Vec<Val<'h>>> {
        if let Some(known) = test.literal() {
            return self.region(frame, arms[usize::from(known.bits() == 0)], Vec::new());
        }
        let (hlo, test, outer) = (self.hlo, self.tensor(&test), self.hlo.mask());
        let mut arm = |mask: Tensor<'h>, region| {
            hlo.set_mask(Some(hlo.masked(mask)));
            let results = self.region(frame, region, Vec::new());
            hlo.set_mask(outer);
            results
        };
        let (then, otherwise) = (arm(test, arms[0])?, arm(!test, arms[1])?);
        then.iter().zip(&otherwise).map(|(then, otherwise)| self.choose(test, then, otherwise)).collect()
    }
}
