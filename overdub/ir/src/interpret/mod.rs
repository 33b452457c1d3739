//! The reference meaning of the IR. It is plain rather than fast, and does not recurse.

mod memory;

use smallvec::SmallVec;

use self::memory::{Cell, Memory, View};
use crate::{
    Argument, Callee, Datum, Error, ErrorKind, Fault, Function, Inst, Literal, Math, Module, Op, Output, Region,
    Result, Value, math, verify,
};

/// How deeply calls may nest in the interpreter.
pub const MAX_CALL_DEPTH: usize = 100_000;

/// The most values in all frames together, so that large frames can't exhaust memory first.
const MAX_VALUES: usize = 1 << 23;

/// Verifies `module` and runs its entry. On a failure, `arguments` hold the writes made before it.
pub fn interpret(
    module: &Module,
    math: Math,
    arguments: &mut [Argument<'_>],
    output: &mut Output<'_>,
) -> Result<Vec<Datum>> {
    verify(module)?;
    Argument::check(arguments, module.entry())?;
    // Fast math leaves the result open, and the accurate one is among those that it allows.
    let expanded = (math != Math::Std).then(|| math::expand(module, Math::Accurate));
    let module = expanded.as_ref().unwrap_or(module);
    let (memory, params) = Memory::new(arguments);
    let mut machine = Machine { module, memory, output, frames: vec![Frame::new(module.entry(), params)] };
    let results =
        machine.run().and_then(|cells| machine.memory.export_all(&cells, &module.entry().signature().results));
    machine.memory.write_back_buffers();
    results
}

type Cells = SmallVec<[Cell; 4]>;

struct Machine<'a, 'data, 'out> {
    module: &'a Module,
    memory: Memory<'a, 'data>,
    output: &'a mut Output<'out>,
    frames: Vec<Frame<'a>>,
}

struct Frame<'a> {
    function: &'a Function,
    values: Vec<Cell>,
    /// The count of values in the callers' frames.
    values_below: usize,
    /// The regions being run, outermost first, each with the place of its current instruction.
    cursors: Vec<(Region, usize)>,
}

impl<'a> Frame<'a> {
    fn new(function: &'a Function, arguments: Cells) -> Self {
        let mut frame = Frame {
            function,
            values: vec![Cell::Scalar(false.into()); function.value_count()],
            values_below: 0,
            cursors: Vec::new(),
        };
        frame.enter(function.body(), arguments);
        frame
    }

    fn get(&self, values: &[Value]) -> Cells {
        let mut cells = Cells::new();
        values.iter().for_each(|value| cells.push(self.values[value.index()].clone()));
        cells
    }

    fn set(&mut self, values: &[Value], cells: Cells) {
        for (value, cell) in values.iter().zip(cells) {
            self.values[value.index()] = cell;
        }
    }

    fn literal(&self, value: Value) -> Literal {
        self.values[value.index()].literal()
    }

    fn enter(&mut self, region: Region, arguments: Cells) {
        self.set(self.function.params(region), arguments);
        self.cursors.push((region, 0));
    }

    fn current(&self) -> Option<Inst> {
        let &(region, place) = self.cursors.last()?;
        self.function.insts(region).get(place).copied()
    }

    /// Gives the current instruction its results, and moves past it.
    fn complete(&mut self, results: Cells) {
        let inst = self.current().expect("an instruction is running");
        self.set(self.function.results(inst), results);
        self.cursors.last_mut().expect("a region is running").1 += 1;
    }

    /// Runs instructions for as long as they only compute a scalar from scalars, as most do.
    fn run_scalar_ops(&mut self) -> Result<()> {
        let (function, cursor) = (self.function, self.cursors.len() - 1);
        let (region, start) = self.cursors[cursor];
        for &inst in &function.insts(region)[start..] {
            let result = match *function.op(inst) {
                Op::Const(literal) => literal,
                Op::Cast(value, to) => self.literal(value).cast(to),
                ref op => match op.apply(|operand| self.literal(operand), function.overflow(inst)) {
                    Some(result) => result.map_err(|fault| Error::from(fault).at(function.location(inst)))?,
                    None => break,
                },
            };
            self.values[function.results(inst)[0].index()] = Cell::Scalar(result);
            self.cursors[cursor].1 += 1;
        }
        Ok(())
    }

    fn run_for_pass(&mut self, index: Literal, end: Value, body: Region, mut carried: Cells) {
        if index.int() < self.literal(end).int() {
            carried.insert(0, Cell::Scalar(index));
            self.enter(body, carried);
        } else {
            self.complete(carried);
        }
    }

    /// Leaves the innermost region. Returns the function's results if that was the body.
    fn leave(&mut self) -> Option<Cells> {
        let (region, _) = self.cursors.pop().expect("a region is running");
        let mut yields = self.get(self.function.yields(region));
        let Some(inst) = self.current() else { return Some(yields) };
        match *self.function.op(inst) {
            Op::For { end, body, .. } => {
                let index = self.literal(self.function.params(body)[0]);
                self.run_for_pass(Literal::from_int(index.ty(), index.int() + 1), end, body, yields);
            }
            Op::Loop { body, .. } if yields.remove(0).literal().bits() != 0 => self.enter(body, yields),
            _ => self.complete(yields),
        }
        None
    }
}

impl<'a> Machine<'a, '_, '_> {
    fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("a function is running")
    }

    fn run(&mut self) -> Result<Cells> {
        loop {
            let function = self.frame().function;
            self.frame().run_scalar_ops()?;
            if let Some(inst) = self.frame().current() {
                self.step(function, inst).map_err(|error| error.at(function.location(inst)))?;
            } else if let Some(results) = self.frame().leave() {
                self.frames.pop();
                match self.frames.last_mut() {
                    Some(caller) => caller.complete(results),
                    None => return Ok(results),
                }
            }
        }
    }

    fn step(&mut self, function: &'a Function, inst: Inst) -> Result<()> {
        let op = function.op(inst);
        let operands = self.frame().get(&op.operands());
        match op {
            &Op::If(_, then, otherwise) => {
                self.frame().enter(if operands[0].literal().bits() != 0 { then } else { otherwise }, Cells::new())
            }
            &Op::For { end, body, .. } => {
                self.frame().run_for_pass(operands[0].literal(), end, body, operands[2..].into())
            }
            &Op::Loop { body, .. } => self.frame().enter(body, operands),
            Op::Call(Callee::Function(_), _)
                if self.frames.len() >= MAX_CALL_DEPTH || self.frame().values_below > MAX_VALUES =>
            {
                return Err(Fault::StackOverflow.into());
            }
            Op::Call(Callee::Function(callee), _) => {
                let values_below = self.frame().values_below + function.value_count();
                self.frames.push(Frame { values_below, ..Frame::new(&self.module[callee.id()], operands) });
            }
            Op::Call(Callee::Host(host), _) => {
                let mut arguments = self.memory.export_all(&operands, &host.signature().params)?;
                for &param in host.consumed() {
                    let Cell::Handle(handle) = operands[param] else { unreachable!("the module was verified") };
                    self.memory.drop(handle)?;
                }
                let results = host.call(&mut arguments, self.output)?;
                let results = results.iter().map(|datum| self.memory.import(datum)).collect();
                self.frame().complete(results);
            }
            _ => {
                let result = self.evaluate(function, inst, &operands)?;
                self.frame().complete(result.into_iter().collect());
            }
        }
        Ok(())
    }

    /// Runs an op on tuples or memory, or an assertion.
    fn evaluate(&mut self, function: &Function, inst: Inst, operands: &[Cell]) -> Result<Option<Cell>> {
        let op = function.op(inst);
        let memory = &mut self.memory;
        let element = |array: &Value| function.ty(*array).element().expect("the module was verified");
        Ok(Some(match (op, operands) {
            (Op::Placeholder(ty), []) => Cell::placeholder(ty),
            (Op::Tuple(_), fields) => Cell::Tuple(fields.into()),
            (Op::Field(_, field), [Cell::Tuple(fields)]) => fields[*field as usize].clone(),
            (Op::Len(_), [Cell::View(view)]) => Cell::Scalar(view.len().into()),
            (Op::Data(data), []) => Cell::View(View::of_data(data)),
            (Op::Load(from, _), [Cell::View(view), index]) => memory.load(view, element(from), index.index())?,
            (Op::Subview(from, ..), [Cell::View(view), start, end]) => {
                Cell::View(view.subview(element(from), start.index(), end.index())?)
            }
            (Op::Part(from, _, field, count), [Cell::View(view), index]) => {
                Cell::View(view.part(element(from), index.index(), *field, *count)?)
            }
            (Op::Share(_), [view]) => view.clone(),
            (&Op::Alloc(element, _), [fill, len]) => memory.alloc(function.ty(element), fill, len.index())?,
            (Op::View(_), [Cell::Handle(buffer)]) => Cell::View(memory.view(*buffer)),
            (Op::Store(into, ..), [Cell::View(view), index, value]) => {
                return memory.store(view, element(into), index.index(), value).map(|()| None);
            }
            (Op::Push(into, _), [Cell::Handle(buffer), value]) => {
                return memory.push(*buffer, element(into), value).map(|()| None);
            }
            (Op::Truncate(..), [Cell::Handle(buffer), len]) => {
                return memory.truncate(*buffer, len.index()).map(|()| None);
            }
            (Op::Drop(_), [Cell::Handle(handle)]) => return memory.drop(*handle).map(|()| None),
            (Op::Assert(..), [holds]) if holds.literal().bits() != 0 => return Ok(None),
            (Op::Assert(_, message), _) => return Err(Error::new(ErrorKind::Failed, &**message)),
            _ => unreachable!("the module was verified"),
        }))
    }
}
