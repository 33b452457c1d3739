//! From a graph to the kernels that compute it on a GPU.
//!
//! The choices look only at shapes, strides and alignment, so a sum is rounded alike on every run and on every GPU.

use std::fmt;

use overdub_ir::Result;

use super::{Memory, Task, describe, reductions, repeats, tasks};
use crate::gpu::{GpuKernel, Mapping, has_effects};
use crate::graph::{Graph, NodeId, Write};
use crate::nest::{Levels, Nest, Term, TermId};
use crate::schedule::in_memory_order;

/// Fewer rows than this leave most of a GPU idle, if each is long.
const FEWEST_ROWS: f64 = 256.0;
const LONG_ROW: f64 = 4096.0;
/// A reduction of fewer terms is not worth a kernel of its own.
const FEWEST_TERMS: f64 = 32.0;
/// A temporary of up to this many elements is always acceptable.
const SMALL_ARRAY: f64 = 1e6;

pub struct GpuPlan {
    pub steps: Vec<GpuStep>,
    pub memory: Memory,
}

pub struct GpuStep {
    pub kernel: GpuKernel,
    /// What it does, as a printed plan shows it.
    pub text: String,
}

impl GpuPlan {
    /// [`Plan::new`](super::Plan::new) for a GPU. The given buffers start at multiples of 16, but for the `misaligned`.
    pub fn new(
        graph: &mut Graph,
        writes: &[(NodeId, Write)],
        is_in_place: bool,
        misaligned: &[usize],
    ) -> Result<GpuPlan> {
        let (tasks, memory) = tasks(graph, writes, is_in_place, false);
        let mut plan = GpuPlan { steps: Vec::new(), memory };
        for task in tasks {
            match task {
                Task::Nest(nest, _) => plan.add_nest(nest, true, misaligned),
                Task::MatMul(product) => {
                    let text = format!("{}, in tiles of shared memory\n", product.describe(&plan.memory.names));
                    plan.steps.push(GpuStep { kernel: GpuKernel::of_product(&product), text });
                }
            }
        }
        plan.memory.lay_out(&plan.steps.iter().map(|step| step.kernel.buffers()).collect::<Vec<_>>())?;
        Ok(plan)
    }

    /// Adds `nest` after the nests that are split off it. Its reductions are arranged if it `is_new`.
    fn add_nest(&mut self, mut nest: Nest, is_new: bool, misaligned: &[usize]) {
        let mut outer = nest.body.outer.clone();
        if !nest.body.has_effects() {
            outer = in_memory_order(describe(&nest, false).write_strides.into_iter())
                .into_iter()
                .map(|axis| outer[axis])
                .collect();
        }
        nest.body.outer = nest.coalesced(&outer);
        loop {
            if is_new {
                reductions::arrange(&mut nest, &self.memory);
            }
            let levels = nest.levels();
            let Some(id) = self.term_to_store(&nest, &levels) else { break };
            let earlier = repeats::split_off(&mut nest, &levels, id, &mut self.memory);
            self.add_nest(earlier, is_new, misaligned);
        }
        while !nest.body.has_effects()
            && let Some(earlier) = reductions::split_off_blocks(&mut nest, &mut self.memory)
        {
            self.add_nest(earlier, false, misaligned);
        }
        let mapping = Mapping::of(&nest, &nest.levels());
        let mut text = format!("loops, {mapping}\n");
        nest.print(&self.memory.names, false, &mut text).expect("a string takes any text");
        self.steps
            .push(GpuStep { kernel: GpuKernel::of_nest(&nest, &mapping, misaligned, &self.memory.buffers), text });
    }

    /// A term that would keep the threads from sharing the nest well, and that can have a kernel of its own.
    fn term_to_store(&self, nest: &Nest, levels: &Levels) -> Option<TermId> {
        let (body, term) = (&nest.body, |id: TermId| &nest.body.terms[id].0);
        let depth = |id| levels.chain(levels.level(id)).len();
        let is_outer = |id| levels.level(id).is_none_or(|var| body.outer.contains(&var));
        let observed: Vec<TermId> = levels.live.iter().copied().filter(|&id| has_effects(term(id))).collect();
        // Functions that share a loop take turns, so only one that is alone can move.
        if !observed.is_empty() {
            return observed.first().copied().filter(|&id| observed.len() == 1 && !is_outer(id));
        }
        let largest = self.memory.buffers.iter().map(|buffer| buffer.len).max().unwrap_or(0) as f64;
        let reductions = || levels.live.iter().copied().filter(|&id| !term(id).loops().is_empty());
        let deepest = reductions().filter(|&id| is_outer(id)).map(depth).max();
        let must_stand_alone = !Mapping::can_share_rows(nest, levels);
        reductions().rfind(|&id| {
            let (Term::Reduce(reduction), free) = (term(id), levels.free(id)) else { return false };
            let (values, terms) = (nest.volume(free.iter().copied()), nest.volume(reduction.vars.iter().copied()));
            let can_store =
                free.iter().all(|&var| body.limits[var].is_none()) && values <= SMALL_ARRAY.max(4.0 * largest);
            let is_all =
                matches!(&body.stores[..], [only] if only.value == id) && free == body.outer && nest.writes_apart();
            let rest = nest.volume(body.outer.iter().skip(depth(id)).copied());
            let is_in_the_way = !is_outer(id)
                || Some(depth(id)) < deepest
                || rest > 1.0 && (!reduction.is_along || values < FEWEST_ROWS && rest >= LONG_ROW)
                || must_stand_alone
                || !nest.writes_apart();
            let is_repeated = nest.evaluations(levels, id) >= 4.0 * values;
            can_store && !is_all && (is_repeated || is_in_the_way && (terms >= FEWEST_TERMS || rest >= LONG_ROW))
        })
    }
}

impl fmt::Display for GpuPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.memory.fmt(f)?;
        self.steps.iter().try_for_each(|step| f.write_str(&step.text))
    }
}
