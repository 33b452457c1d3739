//! The safe way to run a tape.

use std::ops::{ControlFlow, Range};

use overdub_ir::{Primitive, Result, Scalar};

use super::cache::Cache;
use super::compose::Kernel;
use super::memory::{GRAIN, Scratch, copy, fill, next_tile, tile_rows};
use super::plan::Plan;
use super::{Structure, Tape};

/// What the outputs that are only looked at may take in one tile.
const BUFFER_BYTES: usize = 16 << 10;
/// The rows of a tile when there are no such outputs.
const LONG_TILE: usize = 1 << 16;
/// The rows that the plan does where the kernel has exited within so many.
const LONG_TURN: usize = 1024;

/// Which of the two evaluators runs. The choice changes no result, but for the sign and payload of a NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// The plan evaluator, until the rows or the reuse pay for compiling.
    #[default]
    Automatic,
    /// Always the plan evaluator.
    Plan,
    /// The compiler at once, wherever it can serve.
    Compile,
}

/// What the evaluators have done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// How many times machine code was made for a whole expression.
    pub compilations: u64,
    /// The rows that such code computed.
    pub compiled_rows: u64,
    /// The rows that the plan evaluator computed.
    pub planned_rows: u64,
}

/// The outputs of a tape in some rows.
pub struct Tile<'a> {
    ty: Scalar,
    rows: Range<usize>,
    outputs: &'a [u64],
}

impl Tile<'_> {
    /// The rows. The first is a multiple of 64.
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// # Panics
    /// There is no such output, or it is not of `T`s.
    pub fn output<T: Primitive>(&self, number: usize) -> &[T] {
        assert!(T::TYPE == self.ty);
        // SAFETY: the address is that of these rows of the output, which nothing writes while the tile is visited.
        unsafe {
            std::slice::from_raw_parts(
                std::ptr::with_exposed_provenance(self.outputs[number] as usize),
                self.rows.len(),
            )
        }
    }
}

type Visit<'a> = &'a mut dyn FnMut(&Tile<'_>) -> ControlFlow<()>;

/// Runs tapes, and keeps their code and its own memory from one run to the next.
#[derive(Default)]
pub struct Evaluator {
    /// Which evaluator runs.
    pub strategy: Strategy,
    /// Whether the first tile is short, for a visitor that may well stop there.
    pub starts_small: bool,
    cache: Cache,
    runner: Runner,
    /// The address of each output and then of each column, or `None` for an output that is only visited.
    streams: Vec<Option<u64>>,
    buffers: Scratch,
}

#[derive(Default)]
struct Runner {
    words: Vec<u64>,
    plan: Plan,
    is_planned: bool,
    compiled_rows: u64,
    planned_rows: u64,
}

impl Evaluator {
    /// What it has done so far.
    pub fn statistics(&self) -> Statistics {
        let Runner { compiled_rows, planned_rows, .. } = self.runner;
        Statistics { compilations: self.cache.compilations, compiled_rows, planned_rows }
    }

    /// Runs `tape` on `rows` rows of the columns. Its first outputs go to `stored`. `visit` sees all outputs, tile by tile in
    /// order, and may stop the run.
    ///
    /// # Panics
    /// The tape is not of `T`s or has fewer outputs than `stored`, or a slice is shorter than `rows`.
    pub fn run<'a, T: Primitive>(
        &mut self,
        tape: &Tape,
        rows: usize,
        column: impl Fn(usize) -> &'a [T],
        stored: impl IntoIterator<Item = &'a mut [T]>,
        visit: Visit<'_>,
    ) -> Result<()> {
        self.streams.clear();
        let stored = stored.into_iter().map(|output| output[..rows].as_mut_ptr().expose_provenance());
        self.streams.extend(stored.map(|address| Some(address as u64)));
        assert!(T::TYPE == tape.structure.ty && self.streams.len() <= tape.structure.outputs.len());
        self.streams.resize(tape.structure.outputs.len(), None);
        let columns = tape.columns.iter().map(|&number| column(number)[..rows].as_ptr().expose_provenance());
        self.streams.extend(columns.map(|address| Some(address as u64)));
        // SAFETY: the slices are borrowed for `'a`, and have `rows` elements of the tape's type.
        unsafe { self.run_streams(tape, rows, visit) }
    }

    /// # Safety
    /// Each address in `streams` is that of `rows` elements, and nothing overlaps an output.
    unsafe fn run_streams(&mut self, tape: &Tape, rows: usize, visit: Visit<'_>) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let (structure, runner) = (&tape.structure, &mut self.runner);
        let (kernel, bytes) = (self.cache.kernel(structure, rows, self.strategy), structure.element_bytes());
        // Too few rows for a kernel go through buffers.
        let is_padded = rows < GRAIN;
        let buffered = self.streams.iter().filter(|stream| is_padded || stream.is_none()).count();
        let tile = if buffered == 0 { LONG_TILE } else { tile_rows(BUFFER_BYTES, buffered, bytes) };
        let stride = if is_padded { GRAIN } else { tile + GRAIN } * bytes;
        let (buffers, output_count) = (self.buffers.reserve(buffered * stride), structure.outputs.len());
        runner.is_planned = false;
        runner.words.clear();
        runner.words.resize(self.streams.len(), 0);
        runner.words.extend(&tape.scalars);
        let mut start = 0;
        while start < rows {
            let len = next_tile(rows - start, if start == 0 && self.starts_small { GRAIN } else { tile });
            let mut free_buffers = (buffers..).step_by(stride);
            for (word, stream) in runner.words.iter_mut().zip(&self.streams) {
                let direct = stream.filter(|_| !is_padded).map(|address| address + (start * bytes) as u64);
                *word = direct.or_else(|| free_buffers.next()).expect("the range has no end");
            }
            let padded = self.streams.iter().enumerate().filter_map(|(word, stream)| Some((word, (*stream)?)));
            let padded = padded.take(if is_padded { usize::MAX } else { 0 });
            // SAFETY: each word has `len` elements and at least a grain, in a stream or in a buffer of its own.
            unsafe {
                for (word, address) in padded.clone().filter(|&(word, _)| word >= output_count) {
                    // Ones are slow for no function, unlike what an earlier run may have left.
                    let one = overdub_ir::Literal::from_float(structure.ty, 1.0).bits();
                    fill(structure.ty, runner.words[word], GRAIN, one);
                    copy(address, runner.words[word], len * bytes);
                }
                runner.tile(structure, kernel, len)?;
                for (word, address) in padded.filter(|&(word, _)| word < output_count) {
                    copy(runner.words[word], address, len * bytes);
                }
            }
            let outputs = &runner.words[..output_count];
            if visit(&Tile { ty: structure.ty, rows: start..start + len, outputs }).is_break() {
                break;
            }
            start += len;
        }
        Ok(())
    }
}

impl Runner {
    /// Computes `wanted` rows. Where the kernel exits, the plan takes a turn, which is long if exits are dense.
    ///
    /// # Safety
    /// The words are those of `structure`, with `wanted` elements and at least a grain at each address.
    unsafe fn tile(&mut self, structure: &Structure, kernel: Option<&Kernel>, wanted: usize) -> Result<()> {
        let (len, mut row) = (wanted.max(GRAIN), 0);
        while row < wanted {
            // SAFETY: a turn of the plan leaves no rows, or at least a grain.
            let reached = kernel.map_or(row, |kernel| unsafe { kernel.run(&mut self.words, row, len) }).min(wanted);
            self.compiled_rows += (reached - row) as u64;
            if reached == wanted {
                break;
            }
            if !std::mem::replace(&mut self.is_planned, true) {
                self.plan.prepare(structure);
            }
            let (start, turn) = (reached.min(len - GRAIN), if reached - row < LONG_TURN { LONG_TURN } else { GRAIN });
            row = if kernel.is_some() { start + next_tile(len - start, turn) } else { len };
            // SAFETY: as the caller promises, and the rows are at least a grain.
            unsafe { self.plan.run(structure, &self.words, start..row, wanted) }?;
            self.planned_rows += (row.min(wanted) - reached) as u64;
        }
        Ok(())
    }
}
