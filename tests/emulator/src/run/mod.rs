//! Runs a kernel: its blocks one after another, and the warps of each in turns, both in a scrambled order.

mod collective;
mod memory;
mod order;
mod shadow;
mod step;
mod warp;

use std::cell::Cell;
use std::sync::OnceLock;

use crate::code::{Lanes, Module, Op, Row};
use crate::load::cite;
use crate::report::{self, Counters};
use crate::status::Error;
use crate::storage::Storage;
use memory::Memory;
use order::Order;
use warp::{Wait, Warp, select};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub shared: usize,
}

impl Shape {
    pub fn threads(&self) -> usize {
        self.block.iter().product::<u32>() as usize
    }

    fn blocks(&self) -> u64 {
        self.grid.iter().map(|&size| u64::from(size)).product()
    }
}

fn coordinates(index: u64, sizes: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = sizes.map(u64::from);
    [index % x, index / x % y, index / x / y]
}

struct Fault {
    error: Error,
    /// The first of these is named.
    lanes: Lanes,
    message: String,
}

type Outcome<T = ()> = Result<T, Box<Fault>>;

impl Fault {
    #[cold]
    fn new(error: Error, lanes: Lanes, message: String) -> Box<Fault> {
        Box::new(Fault { error, lanes, message })
    }

    #[cold]
    fn undefined(lanes: Lanes, message: String) -> Box<Fault> {
        Fault::new(Error::LAUNCH_FAILED, lanes, message)
    }

    #[cold]
    fn uninitialised_register(lanes: Lanes) -> Box<Fault> {
        Fault::undefined(lanes, "read of an uninitialised register".into())
    }
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % bound
    }

    /// A step that visits everything below `count` before it comes round.
    fn stride(&mut self, count: u64) -> u64 {
        loop {
            let stride = 1 + self.below(count);
            let (mut a, mut b) = (count, stride);
            while b != 0 {
                (a, b) = (b, a % b);
            }
            if a == 1 {
                return stride;
            }
        }
    }
}

struct Settings {
    seed: u64,
    budget: u64,
}

fn settings() -> &'static Result<Settings, String> {
    static SETTINGS: OnceLock<Result<Settings, String>> = OnceLock::new();
    let number = |name: &str, default: u32| match std::env::var(name) {
        Ok(text) => text.parse::<u32>().map(u64::from).map_err(|error| format!("{name}={text}: {error}")),
        Err(_) => Ok(default.into()),
    };
    SETTINGS.get_or_init(|| {
        Ok(Settings { seed: number("PTX_EMULATOR_SEED", 0)?, budget: number("PTX_EMULATOR_BUDGET", 100_000_000)? })
    })
}

struct Launch<'a> {
    module: &'a Module,
    kernel: usize,
    shape: Shape,
    memory: Memory,
    order: Order,
    random: Random,
    counters: Counters,
    /// How many instructions the warps have issued, and may.
    issued: u64,
    budget: u64,
    /// Where the launch is: a block, a warp of it, and an instruction.
    block: [u64; 3],
    warp: usize,
    at: usize,
    /// Holds an instruction's values on their way.
    values: [Row; 4],
}

thread_local! {
    /// Kept between launches, whose main cost would otherwise be to get the registers' memory.
    static WARPS: Cell<Vec<Warp>> = const { Cell::new(Vec::new()) };
}

pub fn launch(module: &Module, kernel: usize, shape: Shape, parameters: Storage) -> Result<(), (Error, String)> {
    let settings = settings().as_ref().map_err(|message| (Error::INVALID_VALUE, message.clone()))?;
    let counters = report::count(|counters| {
        counters.launches += 1;
        *counters
    });
    let mut launch = Launch {
        module,
        kernel,
        shape,
        memory: Memory::new(parameters),
        order: Order::default(),
        random: Random(settings.seed << 32 ^ counters.launches),
        counters,
        issued: 0,
        budget: settings.budget,
        block: [0; 3],
        warp: 0,
        at: module.functions[kernel].start.expect("a kernel has a body"),
        values: [[0; 32]; 4],
    };
    let (mut warps, count) = (WARPS.try_with(Cell::take).unwrap_or_default(), shape.threads().div_ceil(32));
    warps.resize_with(warps.len().max(count), Warp::default);
    let outcome = launch.run_grid(&mut warps[..count]);
    // A thread that is ending has no more use for them.
    let _ = WARPS.try_with(|kept| kept.set(warps));
    report::count(|counters| *counters = launch.counters);
    outcome.map_err(|fault| {
        let (name, place) = (&module.functions[kernel].name, cite(&module.text, module.code[launch.at].line));
        let thread = launch.thread(launch.warp, fault.lanes.trailing_zeros() as usize);
        (
            fault.error,
            format!("kernel `{name}`, {place}, block {:?}, thread {thread:?}: {}", launch.block, fault.message),
        )
    })
}

impl Launch<'_> {
    fn thread(&self, warp: usize, lane: usize) -> [u64; 3] {
        coordinates((warp * 32 + lane) as u64, self.shape.block)
    }

    fn run_grid(&mut self, warps: &mut [Warp]) -> Outcome {
        let count = self.shape.blocks();
        let (mut block, stride) = (self.random.below(count), self.random.stride(count));
        for _ in 0..count {
            self.block = coordinates(block, self.shape.grid);
            self.run_block(warps)?;
            block = (block + stride) % count;
        }
        Ok(())
    }

    fn run_block(&mut self, warps: &mut [Warp]) -> Outcome {
        self.order.start_block(warps.len());
        self.memory.start_block();
        for (index, warp) in warps.iter_mut().enumerate() {
            let lanes = Lanes::MAX >> ((index + 1) * 32).saturating_sub(self.shape.threads());
            warp.start(index, lanes, &self.module.functions[self.kernel])?;
        }
        let mut ready = Vec::new();
        while warps.iter().any(|warp| warp.live != 0) {
            ready.extend(0..warps.len());
            while !ready.is_empty() {
                let place = self.random.below(ready.len() as u64) as usize;
                let warp = &mut warps[ready[place]];
                self.take_turn(warp)?;
                if !warp.can_run() {
                    ready.swap_remove(place);
                }
            }
            self.pass_barrier(warps)?;
        }
        Ok(())
    }

    fn take_turn(&mut self, warp: &mut Warp) -> Outcome {
        self.warp = warp.index;
        let end = self.issued + (4 << self.random.below(9));
        // Now and then any path goes first, or lanes that spin would starve the one that they wait for.
        let mut chance = Some(self.random.below(256) as usize).filter(|&chance| chance < 32);
        while self.issued < end
            && let Some((path, limit)) = warp.take_path(chance.take())
        {
            self.follow(warp, path, limit, end)?;
        }
        if self.issued > self.budget && warp.live != 0 {
            let message = format!("runaway kernel: over {} instructions, which PTX_EMULATOR_BUDGET sets", self.budget);
            return Err(Fault::new(Error::LAUNCH_TIMEOUT, warp.live, message));
        }
        Ok(())
    }

    /// Once no lane can run, all must have exited, or all be at the same barrier.
    fn pass_barrier(&mut self, warps: &mut [Warp]) -> Outcome {
        let waiting = || warps.iter().flat_map(|warp| warp.paths.iter().map(|&path| (warp.index, path)));
        let Some((index, first)) = waiting().min_by_key(|(_, path)| path.wait == Wait::Block) else { return Ok(()) };
        (self.warp, self.at) = (index, first.at);
        let fail = |message: String| Err(Fault::undefined(first.lanes, message));
        if first.wait == Wait::Warp {
            return fail("deadlock: lanes in the mask never reach this instruction".into());
        }
        if let Some((index, other)) = waiting().find(|(_, path)| path.at != first.at) {
            let thread = self.thread(index, other.lanes.trailing_zeros() as usize);
            return fail(format!(
                "barrier divergence: thread {thread:?} waits at line {}",
                self.module.code[other.at].line
            ));
        }
        if let Some(warp) = warps.iter().find(|warp| warp.live != warp.launched) {
            let thread = self.thread(warp.index, (warp.launched & !warp.live).trailing_zeros() as usize);
            return fail(format!("barrier divergence: thread {thread:?} has exited"));
        }
        let Op::Barrier(counted) = self.module.code[first.at].op else {
            unreachable!("only barriers wait for the block")
        };
        let mut count = 0;
        if let Some((_, source)) = counted {
            for (index, path) in waiting() {
                self.warp = index;
                let votes = warps[index].read(&self.module.constants, path, source)?;
                count += u64::from(select(path.lanes, |lane| votes[lane] != 0).count_ones());
            }
        }
        for warp in warps {
            for index in 0..warp.paths.len() {
                let path = warp.paths[index];
                if let Some((to, _)) = counted {
                    warp.write(path.frame, to, &[count; 32], path.lanes);
                }
                warp.paths[index] = path.going(path.lanes, path.at + 1);
            }
        }
        self.order.block_barrier();
        Ok(())
    }
}
