//! A block with its plans compiled, and how it is run. Arrays are addresses here, and no pass of a loop allocates.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use overdub_arrays::block::{ArrayType, Block, Family, Flow, Slot, Stage};
use overdub_arrays::plan::ALIGNMENT;
use overdub_arrays::{Plan, Schedule};
use overdub_ir::{Fault, Result, Scalar};
use smallvec::SmallVec;

use super::lowering::read_bits;
use crate::Options;
use crate::array::engine::scratch::Scratch;
use crate::array::engine::{Job, Prepared};

type Addresses = SmallVec<[usize; 16]>;

/// Arrays side by side in scratch memory.
struct Arena {
    /// The offset and the size of each, in bytes.
    parts: Vec<(usize, usize)>,
    bytes: usize,
}

pub(super) struct Routine {
    locals: Arena,
    /// Each with its operands and results.
    steps: Vec<(Step, Vec<Slot>, Vec<Slot>)>,
}

enum Step {
    Plan(Prepared),
    /// Of this many bytes.
    Copy(usize),
    If([Routine; 2]),
    While {
        test: Routine,
        body: Routine,
        carried: Arena,
    },
    /// With the size of a row of each scanned operand, and of each stacked result.
    Scan {
        body: Routine,
        carried: Arena,
        length: usize,
        is_reversed: bool,
        rows: [Vec<usize>; 2],
    },
    /// With the members that have been needed, by their bounds.
    Counted(Family, Options, Mutex<HashMap<usize, Arc<Routine>>>),
}

fn bytes(ty: &ArrayType) -> Result<usize> {
    Ok(ty.count().checked_mul(ty.ty.bytes() as usize).ok_or(Fault::OutOfMemory)?)
}

/// # Safety
/// The two are different arrays of this size, or one array.
unsafe fn copy(from: usize, to: usize, bytes: usize) {
    if from != to {
        let (from, to) = (std::ptr::with_exposed_provenance::<u8>(from), std::ptr::with_exposed_provenance_mut(to));
        // SAFETY: as the caller promises.
        unsafe { std::ptr::copy_nonoverlapping(from, to, bytes) }
    }
}

impl Arena {
    fn new(types: &[ArrayType]) -> Result<Arena> {
        let mut arena = Arena { parts: Vec::new(), bytes: 0 };
        for ty in types {
            let (offset, size) = *arena.parts.push_mut((arena.bytes, bytes(ty)?));
            let end = offset.checked_add(size).and_then(|end| end.checked_next_multiple_of(ALIGNMENT));
            arena.bytes = end.ok_or(Fault::OutOfMemory)?;
        }
        Ok(arena)
    }

    /// The memory, and the address of each array in it.
    fn allocate(&self) -> Result<(Option<Scratch>, Addresses)> {
        let mut scratch = Scratch::new(self.bytes)?;
        let start = scratch.as_mut().map_or(ALIGNMENT, Scratch::address);
        Ok((scratch, self.parts.iter().map(|part| start + part.0).collect()))
    }

    /// Runs the passes of a loop that carries these arrays. `pass` takes its inputs and outputs, of which the first are
    /// the carried ones, and says whether it has run.
    ///
    /// # Safety
    /// That of [`Routine::run`], for the loop.
    unsafe fn carry(
        &self,
        operands: &[usize],
        results: &[usize],
        mut pass: impl FnMut(&mut [usize], &mut [usize]) -> Result<bool>,
    ) -> Result<()> {
        let ((_memory, spare), count) = (self.allocate()?, self.parts.len());
        let (mut inputs, mut outputs) = (Addresses::from(operands), Addresses::from(results));
        let mut sides = [&results[..count], &spare[..]];
        while pass(&mut inputs, &mut outputs)? {
            inputs[..count].copy_from_slice(sides[0]);
            outputs[..count].copy_from_slice(sides[1]);
            sides.swap(0, 1);
        }
        // SAFETY: both are arrays of the carried types.
        self.parts.iter().enumerate().for_each(|(place, part)| unsafe { copy(inputs[place], results[place], part.1) });
        Ok(())
    }
}

impl Routine {
    pub fn new(block: &Block, options: Options) -> Result<Routine> {
        let stages = block.stages()?;
        let step = |stage| {
            Ok(match stage {
                Stage::Arrays { mut graph, writes, buffers } => {
                    let (plan, job) =
                        (Plan::new(&mut graph, &writes, false, &Schedule::new())?, Job { options, ..Job::new(&[]) });
                    (Step::Plan(Prepared::new(&plan, &job, Vec::new(), Vec::new())?), buffers, Vec::new())
                }
                Stage::Copy(slot, place) => {
                    (Step::Copy(bytes(&block.type_of(block.outputs[place]))?), vec![slot], vec![Slot::Output(place)])
                }
                Stage::Control { control, operands, results } => {
                    (Step::of_flow(&control.flow, options)?, operands, results)
                }
            })
        };
        Ok(Routine {
            locals: Arena::new(&stages.locals)?,
            steps: stages.stages.into_iter().map(step).collect::<Result<_>>()?,
        })
    }

    /// Writes every element of the outputs, unless it fails.
    ///
    /// # Safety
    /// The addresses are those of arrays in row-major order, of the block's types. The inputs are initialised, and only
    /// this run uses the outputs.
    pub unsafe fn run(&self, inputs: &[usize], outputs: &[usize]) -> Result<()> {
        let (_memory, locals) = self.locals.allocate()?;
        let addresses = |slots: &[Slot]| -> Addresses {
            let address = |slot: &Slot| match *slot {
                Slot::Input(place) => inputs[place],
                Slot::Output(place) => outputs[place],
                Slot::Local(place) => locals[place],
            };
            slots.iter().map(address).collect()
        };
        // SAFETY: each slot is an array of its type, and is written by one step, before any other reads it.
        self.steps
            .iter()
            .try_for_each(|(step, operands, results)| unsafe { step.run(&addresses(operands), &addresses(results)) })
    }
}

impl Step {
    fn of_flow(flow: &Flow, options: Options) -> Result<Step> {
        let compile = |block: &Block| Routine::new(block, options);
        Ok(match flow {
            Flow::If([then, otherwise]) => Step::If([compile(then)?, compile(otherwise)?]),
            Flow::While { test, body, .. } => Step::While {
                test: compile(test)?,
                body: compile(body)?,
                carried: Arena::new(&body.types(&body.outputs))?,
            },
            Flow::Scan(scan) => {
                let (body, sizes) =
                    (&scan.body, |nodes| scan.body.types(nodes).iter().map(bytes).collect::<Result<_>>());
                Step::Scan {
                    body: compile(body)?,
                    carried: Arena::new(&body.types(&body.outputs[..scan.carried]))?,
                    length: scan.length,
                    is_reversed: scan.is_reversed,
                    rows: [sizes(&body.inputs[scan.carried..][..scan.scanned])?, sizes(&body.outputs[scan.carried..])?],
                }
            }
            Flow::Counted(family) => Step::Counted(family.clone(), options, Mutex::default()),
        })
    }

    /// # Safety
    /// That of [`Routine::run`]. The operands of a plan include what it writes.
    unsafe fn run(&self, operands: &[usize], results: &[usize]) -> Result<()> {
        // SAFETY: each block is given arrays of its types, as its flow lays them out.
        unsafe {
            match self {
                Step::Plan(prepared) => prepared.run(operands, &[], &mut Vec::new()),
                &Step::Copy(bytes) => {
                    copy(operands[0], results[0], bytes);
                    Ok(())
                }
                Step::If(branches) => {
                    branches[usize::from(read_bits(operands[0], Scalar::Bool) == 0)].run(&operands[1..], results)
                }
                Step::While { test, body, carried } => carried.carry(operands, results, |inputs, outputs| {
                    let mut goes_on = false;
                    test.run(inputs, &[(&raw mut goes_on).expose_provenance()])?;
                    if goes_on { body.run(inputs, outputs).map(|()| true) } else { Ok(false) }
                }),
                Step::Scan { body, carried, length, is_reversed, rows } => {
                    let (mut passes, first) = (0..*length, carried.parts.len());
                    carried.carry(operands, results, |inputs, outputs| {
                        let Some(index) = (if *is_reversed { passes.next_back() } else { passes.next() }) else {
                            return Ok(false);
                        };
                        for (own, wholes, rows) in
                            [(&mut *inputs, operands, &rows[0]), (&mut *outputs, results, &rows[1])]
                        {
                            (first..).zip(rows).for_each(|(place, row)| own[place] = wholes[place] + index * row);
                        }
                        body.run(inputs, outputs).map(|()| true)
                    })
                }
                Step::Counted(family, options, members) => {
                    // Rounding up keeps the members few, and at most doubles the tape.
                    let bound = (read_bits(operands[0], Scalar::INDEX) as usize).next_power_of_two();
                    let lock = || members.lock().unwrap_or_else(PoisonError::into_inner);
                    let known = lock().get(&bound).cloned();
                    let member =
                        known.map_or_else(|| Routine::new(&*family.member(bound)?, *options).map(Arc::new), Ok)?;
                    lock().insert(bound, member.clone());
                    member.run(&operands[1..], results)
                }
            }
        }
    }
}
