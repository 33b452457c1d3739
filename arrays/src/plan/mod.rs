//! From a graph to the steps that compute it.

mod costs;
mod fuse;
mod gpu;
mod memory;
mod packing;
mod reductions;
mod repeats;

use std::fmt;

use overdub_ir::{Error, ErrorKind, Result, Scalar};
use overdub_jit::Vectors;

pub use self::gpu::{GpuPlan, GpuStep};
pub use self::memory::{ALIGNMENT, Home, Memory};
use crate::graph::{Graph, Index, NodeId, Place, Write};
pub use crate::nest::Call;
use crate::nest::{Nest, Var};
use crate::schedule::THREADED_WORK;
use crate::{Affine, DefaultScheduler, Kernel, LoopNest, Schedule, Scheduler, volume};

/// The rows of a fractal differ a lot in their cost.
const MOST_SHARES: usize = 16;

pub struct Plan {
    pub steps: Vec<Step>,
    pub memory: Memory,
}

#[expect(clippy::large_enum_variant, reason = "a plan has few steps, and is soon dropped")]
pub enum Step {
    Loops(Loops),
    MatMul(MatMul),
}

pub struct Loops {
    pub kernel: Kernel,
    pub call: Call,
    pub tiling: Tiling,
    pub vectors: Option<Vectors>,
    nest: Nest,
}

/// How the outer loops of a kernel are divided among its calls.
#[derive(Clone)]
pub struct Tiling {
    pub extents: Vec<usize>,
    pub tile: Vec<usize>,
    /// How many of the loops, from the outermost, can be divided further without repeating work.
    pub divisible: usize,
    /// The most threads. Their calls write different elements.
    pub threads: usize,
    /// The calls that each thread should have, to even out their loads.
    pub shares: usize,
}

#[derive(Clone)]
pub struct MatMul {
    pub ty: Scalar,
    /// That of the product.
    pub shape: Vec<usize>,
    pub summed: usize,
    /// The two factors and the product.
    pub places: [Place; 3],
    pub threads: usize,
}

impl MatMul {
    fn describe(&self, names: &[String]) -> String {
        let [a, b, c] = self.places.each_ref().map(|place| &names[place.buffer]);
        format!("matrix product {c} = {a} x {b}, of shape {:?} over {} terms", self.shape, self.summed)
    }
}

/// A step before it is scheduled.
enum Task {
    /// The flag says whether it writes a result.
    Nest(Nest, bool),
    MatMul(MatMul),
}

/// The tasks that make each write to its target, and their memory. Without `has_rows`, no thread has any of its own.
fn tasks(graph: &mut Graph, writes: &[(NodeId, Write)], is_in_place: bool, has_rows: bool) -> (Vec<Task>, Memory) {
    let targets: Vec<usize> = writes.iter().map(|&(target, _)| graph.place(target).buffer).collect();
    let mut memory = Memory::new(graph, &targets, has_rows);
    let mut tasks = fuse::fuse(graph, writes, is_in_place, &mut memory);
    if is_in_place && reads_what_it_wrote(&tasks, &targets) {
        let copied = |(target, write): &(NodeId, Write)| {
            let copy = |index: &Index| index.computed().map_or(index.clone(), |node| Index::Computed(graph.copy(node)));
            let indices = write.indices.iter().map(copy).collect();
            (*target, Write { indices, values: graph.copy(write.values), accumulates: write.accumulates })
        };
        let writes: Vec<_> = writes.iter().map(copied).collect();
        memory = Memory::new(graph, &targets, has_rows);
        tasks = fuse::fuse(graph, &writes, is_in_place, &mut memory);
    }
    (tasks, memory)
}

impl Plan {
    /// The plan that makes each write to its target, which is a buffer. All reads see the targets as they were before.
    pub fn new(
        graph: &mut Graph,
        writes: &[(NodeId, Write)],
        is_in_place: bool,
        scheduler: &dyn Scheduler,
    ) -> Result<Plan> {
        let (tasks, memory) = tasks(graph, writes, is_in_place, true);
        let mut plan = Plan { steps: Vec::new(), memory };
        for task in tasks {
            match task {
                Task::Nest(nest, is_result) => plan.add_nest(nest, is_result, true, scheduler)?,
                Task::MatMul(product) => plan.add_product(product, scheduler)?,
            }
        }
        let buffers = |step: &Step| match step {
            Step::Loops(loops) => loops.call.buffers.clone(),
            Step::MatMul(product) => product.places.iter().map(|place| place.buffer).collect(),
        };
        plan.memory.lay_out(&plan.steps.iter().map(buffers).collect::<Vec<_>>())?;
        Ok(plan)
    }

    fn add_product(&mut self, product: MatMul, scheduler: &dyn Scheduler) -> Result<()> {
        let axes: Vec<Var> = (0..product.shape.len()).collect();
        let description = LoopNest {
            shape: product.shape.clone(),
            write_strides: strides(&product.places[2].address, &axes),
            read_strides: Vec::new(),
            work: volume(product.shape.iter().copied().chain([product.summed])) * f64::from(product.ty.bytes()) / 8.0,
            has_reductions: true,
            is_result: false,
        };
        let threads = choose(scheduler, &description)?.threads.unwrap_or(1);
        self.steps.push(Step::MatMul(MatMul { threads, ..product }));
        Ok(())
    }

    /// Schedules `nest`, and adds it after the nests that are split off it. Its reductions are arranged if it `is_new`.
    fn add_nest(&mut self, mut nest: Nest, is_result: bool, is_new: bool, scheduler: &dyn Scheduler) -> Result<()> {
        let description = describe(&nest, is_result);
        let mut schedule = choose(scheduler, &description)?;
        let has_effects = nest.body.has_effects();
        if has_effects || !nest.writes_apart() {
            let order = if has_effects { None } else { DefaultScheduler.schedule(&description).order };
            schedule = Schedule { order, tiles: None, threads: Some(1), ..schedule };
        }
        let axes = std::mem::take(&mut nest.body.outer);
        let order = schedule.order.unwrap_or_else(|| (0..axes.len()).collect());
        let tile_of = |var| Some(schedule.tiles.as_ref()?[axes.iter().position(|&axis| axis == var)?]);
        let mut outer: Vec<Var> =
            order.into_iter().map(|axis| axes[axis]).filter(|&var| nest.extents[var] > 1).collect();
        // Tiles must not change a result, so the reductions are arranged as if there were none.
        let mut merged = nest.clone();
        merged.body.outer = merged.coalesced(&outer);
        let has_loops = merged.body.live().into_iter().any(|id| !merged.body.terms[id].0.loops().is_empty());
        let tile: Vec<usize> = if schedule.tiles.is_some() && !has_loops {
            nest.body.outer = std::mem::take(&mut outer);
            nest.body.outer.iter().filter_map(|&var| tile_of(var)).collect()
        } else {
            // A loop that took in its neighbours has as many elements in a tile as they had together.
            let groups = outer.split_inclusive(|var| merged.body.outer.contains(var));
            let of_var = |&var: &Var| tile_of(var).unwrap_or(usize::MAX).min(nest.extents[var]);
            let tile = groups.map(|group| group.iter().map(of_var).product()).collect();
            nest = merged;
            tile
        };
        if is_new {
            reductions::arrange(&mut nest, &self.memory);
            while !has_effects && let Some(earlier) = repeats::split_off_repeated(&mut nest, &mut self.memory) {
                self.add_nest(earlier, false, true, scheduler)?;
                reductions::arrange(&mut nest, &self.memory);
            }
        }
        while !has_effects
            && let Some(earlier) = packing::split_off_copy(&mut nest, &mut self.memory)
                .or_else(|| reductions::split_off_blocks(&mut nest, &mut self.memory))
        {
            self.add_nest(earlier, false, false, scheduler)?;
        }
        let (levels, (kernel, call)) = (nest.levels(), nest.kernel(&self.memory.buffers));
        let with_loops = levels.live.iter().filter(|&&id| !nest.body.terms[id].0.loops().is_empty());
        let depths = with_loops.map(|&id| levels.chain(levels.level(id)).len()).filter(|&depth| depth > 0);
        // What was split off took its work along.
        let work = nest.work(&levels);
        let is_light = work < description.work.min(THREADED_WORK) / 2.0;
        let extents: Vec<usize> = nest.body.outer.iter().map(|&var| nest.extents[var]).collect();
        let divisible = depths.fold(extents.len(), usize::min);
        let length = |place: usize| if place < divisible { tile[place].min(extents[place]) } else { extents[place] };
        let tiling = Tiling {
            tile: (0..extents.len()).map(length).collect(),
            divisible,
            threads: schedule.threads.filter(|_| !is_light && !extents.is_empty()).unwrap_or(1),
            shares: ((work / THREADED_WORK * 2.0) as usize).clamp(2, MOST_SHARES),
            extents,
        };
        self.steps.push(Step::Loops(Loops { kernel, call, tiling, vectors: schedule.vectors, nest }));
        Ok(())
    }
}

fn strides(address: &Affine, vars: &[Var]) -> Vec<isize> {
    vars.iter().map(|&var| address.coefficient(var) as isize).collect()
}

fn describe(nest: &Nest, is_result: bool) -> LoopNest {
    let (body, levels) = (&nest.body, nest.levels());
    let written = body
        .stores
        .first()
        .map_or_else(|| nest.row_major(&body.outer), |store| nest.affines[store.access.address].clone());
    LoopNest {
        shape: body.outer.iter().map(|&var| nest.extents[var]).collect(),
        write_strides: strides(&written, &body.outer),
        read_strides: body.loads().map(|(_, access)| strides(&nest.affines[access.address], &body.outer)).collect(),
        work: nest.work(&levels),
        has_reductions: levels.live.iter().any(|&id| !body.terms[id].0.loops().is_empty()),
        is_result,
    }
}

fn choose(scheduler: &dyn Scheduler, nest: &LoopNest) -> Result<Schedule> {
    let chosen = scheduler.schedule(nest);
    if let Some(fault) = chosen.fault(nest.shape.len()) {
        return Err(
            Error::new(ErrorKind::Mismatch, fault).with_help(format!("the loops have the shape {:?}", nest.shape))
        );
    }
    let default = DefaultScheduler.schedule(nest);
    // The default tiles suit the default order.
    let tiles = default.tiles.filter(|_| chosen.order.is_none());
    Ok(chosen.or(Schedule { tiles, ..default }))
}

/// Whether an element of a target may be read after it is written.
fn reads_what_it_wrote(tasks: &[Task], targets: &[usize]) -> bool {
    let mut written = Vec::new();
    tasks.iter().any(|task| {
        // A product is never written in place, and comes before all that is.
        let Task::Nest(nest, _) = task else { return false };
        let mut loads = nest.body.loads().map(|load| load.1).filter(|load| targets.contains(&load.buffer));
        let is_late = loads.any(|load| {
            let mut stores = nest.body.stores.iter().filter(|store| store.access.buffer == load.buffer);
            written.contains(&load.buffer) || stores.any(|store| store.access != *load || !nest.writes_apart())
        });
        written.extend(nest.body.stores.iter().map(|store| store.access.buffer));
        is_late
    })
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = &self.memory.names;
        self.memory.fmt(f)?;
        let on = |threads| match threads {
            1 => String::new(),
            usize::MAX => ", on all threads".into(),
            _ => format!(", on {threads} threads"),
        };
        for step in &self.steps {
            match step {
                Step::MatMul(product) => writeln!(f, "{}{}", product.describe(names), on(product.threads))?,
                Step::Loops(loops) => {
                    let Tiling { extents, tile, threads, .. } = &loops.tiling;
                    let tiles = if tile == extents { String::new() } else { format!(", in tiles of {tile:?}") };
                    let vectors = loops.vectors.map_or(String::new(), |vectors| format!(", with vectors {vectors}"));
                    writeln!(f, "loops{tiles}{vectors}{}", on(*threads))?;
                    loops.nest.print(names, true, f)?;
                }
            }
        }
        Ok(())
    }
}
