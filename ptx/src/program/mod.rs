//! A function as kernels, with the code between them left to the host.
//!
//! A `for` loop whose passes may be independent becomes a grid. The host runs the branches and loops around those, and
//! the arithmetic between them. Any other loop or call is a kernel of one thread.

mod footprint;
mod independence;
mod kernels;
mod polynomial;
mod report;
mod streams;
mod totals;

use std::collections::HashMap;

use overdub_ir::{
    Callee, EffectTable, Effects, Function, FunctionId, Inst, Math, Memory, Module, Op, Region, Result, Uses, Value,
};
use overdub_passes::Split;

use self::footprint::Footprint;
#[cfg(feature = "cuda")]
pub(crate) use self::independence::Known;
use self::kernels::Outliner;
pub use self::report::GpuLoop;
use self::streams::Wide;
use self::totals::{Total, totals};
use crate::{Kernel, Ptx, Unit, prepare};

/// The host runs at most this many loops around a grid. Each has a kernel too, so deep nests would copy much code.
const DEEPEST_HOST_LOOP: usize = 4;
/// The most loops that make one grid.
const MOST_LEVELS: usize = 4;

pub struct GpuProgram {
    pub(crate) module: Module,
    pub(crate) ptx: Ptx,
    /// The kernel of the whole function, if it has no grid.
    pub(crate) whole: Option<Kernel>,
    pub(crate) steps: HashMap<Inst, Step>,
    /// The kernel that fills each buffer that the host allocates.
    pub(crate) fills: HashMap<Inst, Kernel>,
    pub(crate) loops: Vec<GpuLoop>,
}

/// An instruction that has a kernel.
pub(crate) struct Step {
    pub captured: Vec<Value>,
    pub kernel: Kernel,
    pub grid: Option<Grid>,
    /// The grids inside, which the host reaches by running this loop itself.
    pub inner: Vec<Inst>,
}

pub(crate) struct Grid {
    /// The loop and those that it holds alone, from the outermost. Any number of the first can be spread over threads.
    pub levels: Vec<Inst>,
    pub footprint: Footprint,
    pub totals: Vec<Total>,
    pub wide: Option<Wide>,
    /// Its place among the reports.
    pub report: usize,
}

struct Planner<'a> {
    function: &'a Function,
    uses: Uses,
    memory: Memory<'a>,
    effects: EffectTable,
    math: Math,
    /// The instructions that need a kernel, in order.
    found: Vec<(Inst, Option<Grid>, Vec<Inst>)>,
    loops: Vec<GpuLoop>,
}

impl GpuProgram {
    /// `module` is verified. With a `split` of it, what that moves goes to a log.
    pub fn new(module: &Module, math: Math, split: Option<&Split>) -> Result<GpuProgram> {
        let module = prepare(module, math, split)?;
        let (function, memory, effects) = (module.entry(), Memory::new(&module), EffectTable::new(&module));
        let mut planner = Planner {
            function,
            uses: Uses::new(function),
            memory,
            effects,
            math,
            found: Vec::new(),
            loops: Vec::new(),
        };
        let has_grids = !planner.region(function.body(), 0).is_empty();
        let mut outliner = Outliner { module: &module, unit: Unit::default() };
        let (mut whole, mut steps, mut fills) = (None, HashMap::new(), HashMap::new());
        if !has_grids {
            planner.found.clear();
            whole = Some(outliner.whole(&planner.loops)?);
        }
        for (inst, mut grid, inner) in std::mem::take(&mut planner.found) {
            if let Op::Alloc(fill, _) = *function.op(inst) {
                fills.insert(inst, outliner.fill(function.ty(fill))?);
                continue;
            }
            let captured = planner.captured(inst);
            let kernel = match &mut grid {
                Some(grid) => {
                    let kernel = outliner.grid(grid, &captured)?;
                    let streams = streams::find(function, &planner.memory, grid, &captured);
                    grid.wide = streams.map(|streams| outliner.wide(grid, &captured, streams)).transpose()?;
                    kernel
                }
                None => outliner.serial(inst, &captured, &planner.loops)?,
            };
            steps.insert(inst, Step { captured, kernel, grid, inner });
        }
        let (ptx, loops) = (outliner.unit.finish(), planner.loops);
        Ok(GpuProgram { module, ptx, whole, steps, fills, loops })
    }

    pub fn ptx(&self) -> &Ptx {
        &self.ptx
    }

    pub fn entry(&self) -> &Function {
        self.module.entry()
    }

    pub fn loops(&self) -> &[GpuLoop] {
        &self.loops
    }
}

/// Whether a kernel makes the value itself.
pub(crate) fn is_constant(function: &Function, value: Value) -> bool {
    matches!(function.definition(value), Some(Op::Const(_) | Op::Data(_) | Op::Placeholder(_)))
}

impl Planner<'_> {
    /// The values from outside `inst` that it uses, in order.
    fn captured(&self, inst: Inst) -> Vec<Value> {
        let function = self.function;
        let used = function.walk_from(inst).flat_map(|inner| {
            let yielded = function.op(inner).regions().into_iter().flat_map(|region| function.yields(region));
            function.op(inner).operands().into_iter().chain(yielded.copied())
        });
        let mut captured: Vec<Value> = used.filter(|&value| !self.uses.defines(function, inst, value)).collect();
        captured.sort_unstable();
        captured.dedup();
        captured
    }

    /// Plans a region that the host runs, inside `depth` loops, and gives the grids in it.
    fn region(&mut self, region: Region, depth: usize) -> Vec<Inst> {
        let (function, mut grids) = (self.function, Vec::new());
        for &inst in function.insts(region) {
            match *function.op(inst) {
                Op::If(_, then, otherwise) => {
                    grids.extend([then, otherwise].map(|arm| self.region(arm, depth)).concat())
                }
                Op::For { body, .. } | Op::Loop { body, .. } => grids.extend(self.plan_loop(inst, body, depth)),
                Op::Call(Callee::Function(_), _) | Op::Push(..) | Op::Truncate(..) | Op::Alloc(..) => {
                    self.found.push((inst, None, Vec::new()));
                }
                _ => {}
            }
        }
        grids
    }

    fn plan_loop(&mut self, inst: Inst, body: Region, depth: usize) -> Vec<Inst> {
        let (grid, place) = (self.grid(inst), self.found.len());
        self.loops.push(GpuLoop::new(self.function.location(inst), grid.as_ref().err().copied()));
        let reports = self.loops.len();
        self.found.push((inst, grid.ok(), Vec::new()));
        // A loop that writes nothing from outside it is always a grid.
        let is_whole = self.found[place].1.as_ref().is_some_and(|grid| grid.footprint.accesses.is_empty());
        let mut grids = if depth < DEEPEST_HOST_LOOP && !is_whole { self.region(body, depth + 1) } else { Vec::new() };
        if grids.is_empty() {
            self.found.truncate(place + 1);
            self.loops.truncate(reports);
        }
        self.found[place].2.clone_from(&grids);
        grids.extend(self.found[place].1.as_ref().map(|_| inst));
        grids
    }

    fn grid(&self, inst: Inst) -> Result<Grid, &'static str> {
        let function = self.function;
        if !matches!(function.op(inst), Op::For { .. }) {
            return Err("it may end early, or doesn't count");
        }
        let totals = totals(function, &self.uses, inst, self.math)?;
        let footprint = Footprint::of(function, &self.memory, inst, &self.captured(inst))?;
        let next = |&outer: &Inst| self.only_inner_loop(inst, outer).filter(|_| totals.is_empty());
        let levels = std::iter::successors(Some(inst), next).take(MOST_LEVELS).collect();
        Ok(Grid { levels, footprint, totals, wide: None, report: self.loops.len() })
    }

    /// The loop that is all the work of `outer`, so that the rest can be repeated for each of its passes.
    fn only_inner_loop(&self, outermost: Inst, outer: Inst) -> Option<Inst> {
        let (function, effects) = (self.function, |inst| self.effects.of(FunctionId::ENTRY, inst));
        let insts = function.insts(function.op(outer).regions()[0]);
        let is_long = |&inst: &Inst| {
            function
                .walk_from(inst)
                .any(|inner| matches!(function.op(inner), Op::For { .. } | Op::Call(Callee::Function(_), _)))
        };
        let (before, rest) = insts.split_at(insts.iter().position(is_long)?);
        let Op::For { start, end, ref carried, .. } = *function.op(rest[0]) else { return None };
        let is_fixed = |bound| !self.uses.defines(function, outermost, bound);
        let can_repeat = before.iter().all(|&inst| (Effects::TRAP | Effects::READ).contains(effects(inst)));
        (rest.len() == 1 && carried.is_empty() && is_fixed(start) && is_fixed(end) && can_repeat).then_some(rest[0])
    }
}
