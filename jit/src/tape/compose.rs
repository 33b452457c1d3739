//! A tape as one kernel: the templates of its stencils, copied straight into a routine for the x86 emitter.
//!
//! Results are stored as soon as they are known. Rows from the first that exits on may be wrong, and are done again.

use std::collections::BTreeMap;

use overdub_ir::ScalarOp;
use smallvec::SmallVec;

use super::pages::Pages;
use super::{Kind, Source, Stencil, Structure};
use crate::vector::graph::{FloatOp, LaneOp, Node, NodeId, Relation, Stream};
use crate::vector::launch::Entry;
use crate::vector::routine::{Routine, Step};
use crate::vector::template::{INTERLEAVED, Template};
use crate::x86::{self, Isa};

/// The most bytes of one column that a block reads.
pub const WIDEST_BLOCK_BYTES: usize = 64 * INTERLEAVED;

/// Longer code would come from memory as it runs, which is slower than a plan.
const LONGEST: usize = 1 << 17;
/// A longer loop would overflow the CPU's cache of decoded instructions.
const LONGEST_INTERLEAVED: usize = 4096;
/// A template with more nodes is a chain that one vector alone would wait on, and has constants that are worth registers.
const LONG_TEMPLATE: usize = 8;
/// A tape that costs more has, as a rule, too many values alive for the most vectors.
const SHORT_TAPE: usize = 256;
/// With this many minima and maxima, one test for NaN costs less than one in each.
const MANY_EXTREMES: usize = 4;
/// A frame up to this size is as safe as that of a Rust call.
const UNCHECKED_STACK: usize = 16 << 10;

/// A node in each vector of the block.
type Copies = [NodeId; INTERLEAVED];

pub struct Kernel {
    entry: Entry,
    frame_bytes: usize,
    _pages: Pages,
}

/// How a tape is laid out as a routine.
pub struct Layout {
    isa: Isa,
    lane_bits: u32,
    vectors: usize,
    has_long_template: bool,
    /// Roughly, the instructions for one vector.
    cost: usize,
}

impl Layout {
    /// `None` if the direct emitter can't compile the tape.
    pub fn new(structure: &Structure) -> Option<Layout> {
        let isa = Isa::of(structure.vectors)?;
        let costs = |lane_bits| {
            let add = |(sum, most): (usize, usize), stencil: &&Stencil| {
                stencil.template(lane_bits).map(|template| (sum + template.cost, most.max(template.cost)))
            };
            structure.stencils.iter().try_fold((structure.outputs.len(), 0), add).map(|costs| (lane_bits, costs))
        };
        let (lane_bits, (cost, longest)) = costs(structure.ty.bits()).or_else(|| costs(64))?;
        let has_long_template = longest > LONG_TEMPLATE;
        // Plain arithmetic has short chains, so the CPU overlaps one pass with the next by itself.
        let most_vectors = match (cost, has_long_template, isa) {
            (..=LONG_TEMPLATE, ..) | (..=SHORT_TAPE, true, Isa::Avx512) => INTERLEAVED,
            (_, true, _) => 2,
            (_, false, _) => 1,
        };
        let vectors = 1 << (LONGEST_INTERLEAVED / cost.max(1)).clamp(1, most_vectors).ilog2();
        (cost <= LONGEST).then_some(Layout { isa, lane_bits, vectors, has_long_template, cost })
    }

    /// How many instructions the emitter will go through.
    pub fn work(&self) -> usize {
        self.cost * self.vectors * (1 + usize::from(self.has_long_template))
    }
}

impl Kernel {
    /// `None` if the direct emitter can't compile the tape, or the system gives no executable memory.
    pub fn new(structure: &Structure) -> Option<Kernel> {
        let layout = Layout::new(structure)?;
        let routine = compose(structure, &layout);
        let code = if layout.has_long_template { x86::emit } else { x86::emit_unpinned }(&routine, layout.isa);
        let pages = Pages::new(&code.bytes)?;
        // SAFETY: the code is a routine, and lives as long as the pages.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(pages.start()) };
        Some(Kernel { entry, frame_bytes: code.frame_bytes as usize, _pages: pages })
    }

    /// Computes rows from `start` on, and returns the first that it can't, or `end`.
    ///
    /// # Safety
    /// `words` are those of the structure, with `end` elements at each address, and nothing overlaps an output.
    /// `start..end` is a grain of rows, or [`WIDEST_BLOCK_BYTES`], or more.
    #[inline]
    pub unsafe fn run(&self, words: &mut [u64], start: usize, end: usize) -> usize {
        // SAFETY: as the caller promises. No input is written, so the last block may overlap the one before.
        let mut run = || unsafe { (self.entry)(words.as_mut_ptr(), start as u64, end as u64) } as usize;
        match self.frame_bytes {
            ..=UNCHECKED_STACK => run(),
            bytes => stacker::maybe_grow(bytes + UNCHECKED_STACK, bytes + 4 * UNCHECKED_STACK, run),
        }
    }
}

fn extreme(stencil: &Stencil) -> Option<FloatOp> {
    match stencil.exact_op? {
        ScalarOp::Min => Some(FloatOp::Lesser),
        ScalarOp::Max => Some(FloatOp::Greater),
        _ => None,
    }
}

fn compose(structure: &Structure, layout: &Layout) -> Routine {
    let mut composer = Composer {
        structure,
        vectors: layout.vectors,
        lanes: layout.isa.vector_bytes() * 8 / layout.lane_bits,
        steps: Vec::with_capacity(layout.cost * layout.vectors + structure.stream_count() * layout.vectors + 16),
        results: Vec::with_capacity(structure.stencils.len()),
        columns: vec![None; structure.column_count],
        scalars: Vec::new(),
        splats: BTreeMap::new(),
        copies: Vec::new(),
        suspects: None,
    };
    let has_many_extremes = layout.lane_bits == structure.ty.bits()
        && structure.stencils.iter().filter(|stencil| extreme(stencil).is_some()).count() >= MANY_EXTREMES;
    let mut outputs: Vec<(Source, usize)> = structure.outputs.iter().copied().zip(0..).collect();
    outputs.sort_by_key(|(source, _)| (source.0 != Kind::Step, source.1));
    let mut outputs = outputs.into_iter().peekable();
    for ((stencil, sources), step) in structure.steps().zip(0..) {
        let result = match extreme(stencil).filter(|_| has_many_extremes) {
            Some(pick) => (composer.extreme(pick, sources[0], sources[1]), true),
            None => (composer.copy(stencil.template(layout.lane_bits).expect("the layout saw it"), sources), false),
        };
        composer.results.push(result);
        while let Some((source, word)) = outputs.next_if(|output| output.0 == Source(Kind::Step, step)) {
            composer.store(source, word);
        }
    }
    outputs.for_each(|(source, word)| composer.store(source, word));
    if let Some(sum) = composer.suspects {
        let is_nan = composer.each(LaneOp::CompareFloat(Relation::Ne), &[sum, sum]);
        composer.each(LaneOp::Exit, &[is_nan]);
    }
    Routine {
        lane_bits: layout.lane_bits,
        block: composer.lanes * layout.vectors as u32,
        commit_start: composer.steps.len(),
        salvage_start: composer.steps.len(),
        steps: composer.steps,
        loops: Vec::new(),
        is_streaming: false,
    }
}

struct Composer<'a> {
    structure: &'a Structure,
    vectors: usize,
    lanes: u32,
    steps: Vec<Step>,
    /// For each step of the tape, its result, and whether that is NaN only in lanes that exit.
    results: Vec<(Copies, bool)>,
    columns: Vec<Option<Copies>>,
    scalars: Vec<Option<NodeId>>,
    splats: BTreeMap<u64, NodeId>,
    /// Those of the template that is being copied.
    copies: Vec<Copies>,
    /// The sum of the values that are taken not to be NaN. Lanes in which it is NaN exit.
    suspects: Option<Copies>,
}

impl Composer<'_> {
    #[inline]
    fn push(&mut self, op: LaneOp, args: SmallVec<[NodeId; 3]>, vector: usize) -> NodeId {
        self.steps.push(Step { node: Node { op, args }, first_lane: vector as u32 * self.lanes });
        NodeId(self.steps.len() as u32 - 1)
    }

    #[inline]
    fn each(&mut self, op: LaneOp, args: &[Copies]) -> Copies {
        let mut copies = [NodeId(0); INTERLEAVED];
        for vector in 0..self.vectors {
            let own = std::array::from_fn(|place| args.get(place).map_or(NodeId(0), |arg| arg[vector]));
            copies[vector] = self.push(op, SmallVec::from_buf_and_len(own, args.len()), vector);
        }
        copies
    }

    fn stream(&self, word: usize) -> Stream {
        Stream { base: word, bytes: self.structure.ty.bytes(), is_reversed: false }
    }

    fn source(&mut self, source: Source) -> Copies {
        let index = source.index();
        match source.0 {
            Kind::Step => self.results[index].0,
            Kind::Column => self.columns[index].unwrap_or_else(|| {
                let stream = self.stream(self.structure.outputs.len() + index);
                let loaded = self.each(LaneOp::Load { stream, is_written: false }, &[]);
                *self.columns[index].insert(loaded)
            }),
            Kind::Scalar => {
                self.scalars.resize(self.scalars.len().max(index + 1), None);
                let word = LaneOp::Word(self.structure.stream_count() + index);
                let node = self.scalars[index].unwrap_or_else(|| self.push(word, SmallVec::new(), 0));
                [*self.scalars[index].insert(node); INTERLEAVED]
            }
        }
    }

    fn store(&mut self, source: Source, word: usize) {
        let value = self.source(source);
        self.each(LaneOp::Store(self.stream(word)), &[value]);
    }

    fn copy(&mut self, template: &Template, sources: &[Source]) -> Copies {
        self.copies.clear();
        for Node { op, args } in &template.nodes {
            let copies = match *op {
                LaneOp::Word(param) => self.source(sources[param]),
                LaneOp::Splat(bits) => {
                    let node = self.splats.get(&bits).copied().unwrap_or_else(|| {
                        let node = self.push(*op, SmallVec::new(), 0);
                        self.splats.insert(bits, node);
                        node
                    });
                    [node; INTERLEAVED]
                }
                _ => {
                    let mut own = [[NodeId(0); INTERLEAVED]; 3];
                    own.iter_mut().zip(args).for_each(|(own, arg)| *own = self.copies[arg.index()]);
                    self.each(*op, &own[..args.len()])
                }
            };
            self.copies.push(copies);
        }
        self.copies[template.result.index()]
    }

    /// The CPU's own minimum or maximum is right unless `first` is NaN, and is then no NaN either. So a chain of them needs
    /// only its start looked at.
    fn extreme(&mut self, pick: FloatOp, first: Source, second: Source) -> Copies {
        let (ty, [a, b]) = (self.structure.ty, [first, second].map(|source| self.source(source)));
        if first.0 != Kind::Step || !std::mem::replace(&mut self.results[first.index()].1, true) {
            let sum = self.suspects.map_or(a, |sum| self.each(LaneOp::Float(FloatOp::Add, ty), &[sum, a]));
            self.suspects = Some(sum);
        }
        self.each(LaneOp::Float(pick, ty), &[b, a])
    }
}
