//! A plan with its kernels compiled, and how it is run on some data.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use overdub_arrays::Plan;
use overdub_arrays::plan::{self, Home, MatMul, Tiling};
use overdub_ir::{Callback, Output, Result};
use smallvec::SmallVec;

use super::cache::{Code, compiled};
use super::scratch::Scratch;
use super::threads::share;
use super::{Job, gemm};
use crate::Jit;
use crate::array::owned::Shape;

pub struct Prepared {
    /// Those of the new results.
    pub(super) shapes: Vec<Shape>,
    steps: Vec<Step>,
    homes: Vec<Home>,
    temporary_bytes: usize,
    _kept: Vec<Arc<dyn Any + Send + Sync>>,
}

enum Step {
    Loops(Loops),
    MatMul(MatMul),
}

struct Loops {
    code: Code,
    /// The kernel's arguments for the whole nest, but for addresses and scalars.
    words: Vec<u64>,
    buffers: Vec<usize>,
    arguments: Vec<usize>,
    /// Unless one call does it all.
    tiling: Option<Tiling>,
    row_bytes: usize,
}

/// The memory of one run.
struct Data<'a> {
    homes: &'a [Home],
    addresses: &'a [usize],
    scalars: &'a [u64],
    temporaries: usize,
}

impl Data<'_> {
    #[inline]
    fn address(&self, buffer: usize, rows: usize) -> usize {
        match self.homes[buffer] {
            Home::Given => self.addresses[buffer],
            Home::Temporary(offset) => self.temporaries + offset,
            Home::Row(offset) => rows + offset,
        }
    }
}

impl Prepared {
    pub fn new(
        plan: &Plan,
        job: &Job<'_>,
        shapes: Vec<Shape>,
        kept: Vec<Arc<dyn Any + Send + Sync>>,
    ) -> Result<Prepared> {
        let memory = &plan.memory;
        let step = |step: &plan::Step| {
            let plan::Loops { kernel, call, tiling, vectors, .. } = match step {
                plan::Step::Loops(loops) => loops,
                plan::Step::MatMul(product) => return Ok(Step::MatMul(product.clone())),
            };
            let views = call.buffers.iter().flat_map(|&buffer| [0, memory.buffers[buffer].len as u64]);
            let ranges = tiling.extents.iter().flat_map(|&extent| [0, extent as u64]);
            let has_rows = call.buffers.iter().any(|&buffer| matches!(memory.homes[buffer], Home::Row(_)));
            Ok(Step::Loops(Loops {
                code: compiled(
                    kernel,
                    vectors.map_or(job.options, |vectors| job.options.vectors(vectors)),
                    job.defers_io,
                )?,
                words: views
                    .chain(call.arguments.iter().map(|_| 0))
                    .chain(ranges)
                    .chain(call.numbers.iter().copied())
                    .collect(),
                buffers: call.buffers.clone(),
                arguments: call.arguments.clone(),
                tiling: (tiling.threads > 1 || tiling.tile != tiling.extents).then(|| tiling.clone()),
                row_bytes: if has_rows { memory.row_bytes } else { 0 },
            }))
        };
        let steps = plan.steps.iter().map(step).collect::<Result<_>>()?;
        Ok(Prepared {
            shapes,
            steps,
            homes: memory.homes.clone(),
            temporary_bytes: memory.temporary_bytes,
            _kept: kept,
        })
    }

    pub fn kernels(&self) -> Vec<Jit> {
        let kernel = |step: &Step| match step {
            Step::Loops(Loops { code: Code::Plain(executable), .. }) => Some(Jit::new(executable.clone())),
            Step::Loops(Loops { code: Code::Sliced(sliced), .. }) => Some(sliced.function()),
            Step::MatMul(_) => None,
        };
        self.steps.iter().filter_map(kernel).collect()
    }

    /// Deferred IO is added to `io`, also after a failure.
    ///
    /// # Safety
    /// `addresses` are those of buffers with the layouts that were planned for. Only this run uses those that it writes.
    pub unsafe fn run(&self, addresses: &[usize], scalars: &[u64], io: &mut Vec<Callback>) -> Result<()> {
        let mut scratch = Scratch::new(self.temporary_bytes)?;
        let data =
            &Data { homes: &self.homes, addresses, scalars, temporaries: scratch.as_mut().map_or(0, Scratch::address) };
        for step in &self.steps {
            // SAFETY: as the caller promises, and each temporary is written by an earlier step than any that reads it.
            unsafe {
                match step {
                    Step::Loops(loops) => loops.run(data, io)?,
                    Step::MatMul(product) => {
                        gemm::multiply(product, product.places.each_ref().map(|place| data.address(place.buffer, 0)))?
                    }
                }
            }
        }
        Ok(())
    }
}

type Words = SmallVec<[u64; 96]>;

impl Loops {
    #[inline(always)]
    fn bind(&self, words: &mut Words, data: &Data<'_>, rows: &mut Option<Scratch>) {
        words.extend_from_slice(&self.words);
        let ((views, rest), rows) =
            (words.split_at_mut(2 * self.buffers.len()), rows.as_mut().map_or(0, Scratch::address));
        views
            .chunks_exact_mut(2)
            .zip(&self.buffers)
            .for_each(|(view, &buffer)| view[0] = data.address(buffer, rows) as u64);
        rest.iter_mut().zip(&self.arguments).for_each(|(word, &argument)| *word = data.scalars[argument]);
    }

    /// # Safety
    /// That of [`Prepared::run`].
    #[inline]
    unsafe fn run(&self, data: &Data<'_>, io: &mut Vec<Callback>) -> Result<()> {
        if let Some(tiling) = &self.tiling {
            // SAFETY: the contract is the same.
            return unsafe { self.run_in_tiles(tiling, data, io) };
        }
        let (mut words, mut rows) = (Words::new(), Scratch::new(self.row_bytes)?);
        self.bind(&mut words, data, &mut rows);
        // SAFETY: the words are the kernel's arguments, and their views are valid.
        unsafe { self.call(&mut words, |callback| io.push(callback)) }
    }

    /// # Safety
    /// That of [`Prepared::run`].
    unsafe fn run_in_tiles(&self, tiling: &Tiling, data: &Data<'_>, io: &mut Vec<Callback>) -> Result<()> {
        let io = Mutex::new(io);
        share(tiling, |tiles| {
            let (mut words, mut rows) = (Words::new(), Scratch::new(self.row_bytes).map_err(|error| (0, error))?);
            self.bind(&mut words, data, &mut rows);
            tiles.each(|ranges| {
                let bounds = words[2 * self.buffers.len() + self.arguments.len()..].iter_mut();
                bounds.zip(ranges.as_flattened()).for_each(|(word, &bound)| *word = bound as u64);
                // SAFETY: the views are valid. A nest has threads only if no tile touches an element that another writes.
                unsafe {
                    self.call(&mut words, |callback| io.lock().unwrap_or_else(PoisonError::into_inner).push(callback))
                }
            })
        })
    }

    /// # Safety
    /// `words` are the kernel's arguments, with valid views.
    #[inline(always)]
    unsafe fn call(&self, words: &mut [u64], defer: impl FnOnce(Callback)) -> Result<()> {
        // SAFETY: as the caller promises, and a kernel has no results.
        unsafe {
            match &self.code {
                Code::Plain(executable) => executable.call_words(words, &mut Output::Standard),
                Code::Sliced(sliced) => {
                    let (outcome, io) = sliced.call_words(words);
                    defer(io);
                    outcome
                }
            }
        }
    }
}
