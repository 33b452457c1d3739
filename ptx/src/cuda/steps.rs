//! Chooses how a loop runs, once its bounds and addresses are known, and launches it.

use overdub_ir::{Inst, Literal, Op, Overflow, Result, Value};

use super::control::Control;
use super::launch::Room;
use crate::layout::{LAST_POSITION, element};
use crate::program::{Grid, Known, Step, is_constant};
use crate::{Kernel, WARP};

/// Inner loops of fewer passes are not worth a launch each.
const FEWEST_PASSES: u64 = 256;

impl Known for Control<'_, '_> {
    fn number(&self, value: Value) -> i128 {
        self.literal(value).as_int().expect("it is an integer")
    }

    fn bytes(&self, view: Value) -> [i128; 2] {
        let [start, len] = self.pair(view);
        [start, start + len * element(self.function.ty(view)).size()].map(i128::from)
    }
}

impl Control<'_, '_> {
    fn counting(&self, inst: Inst) -> ([Value; 2], Value) {
        let Op::For { start, end, body, .. } = *self.function.op(inst) else { unreachable!("a grid is a `For`") };
        ([start, end], self.function.params(body)[0])
    }

    fn passes(&self, inst: Inst) -> u64 {
        let [start, end] = self.counting(inst).0.map(|bound| self.number(bound));
        (end - start).max(0) as u64
    }

    pub(super) fn step(&mut self, inst: Inst, step: &Step) -> Result<Vec<u64>> {
        let passed: Vec<Value> =
            step.captured.iter().copied().filter(|&value| !is_constant(self.function, value)).collect();
        let words = self.all(&passed);
        let is_worth_it = |&inner: &Inst| {
            let is_known = self.counting(inner).0.iter().all(|bound| step.captured.contains(bound));
            !is_known || self.passes(inner) >= FEWEST_PASSES || !self.program.steps[&inner].inner.is_empty()
        };
        let depth = step
            .grid
            .as_ref()
            .and_then(|grid| (1..=grid.levels.len()).rev().find(|&depth| self.can_spread(grid, depth)));
        match &step.grid {
            _ if depth.is_none() && step.inner.iter().any(is_worth_it) => self.on_host(inst),
            Some(grid) => self.spread(grid, &step.kernel, depth, words),
            None => self.on_one_thread(&step.kernel, words, self.function.results(inst)),
        }
    }

    fn on_host(&mut self, inst: Inst) -> Result<Vec<u64>> {
        match *self.function.op(inst) {
            Op::For { start, end, ref carried, body } => {
                let ty = self.literal(start).ty();
                (self.number(start)..self.number(end)).try_fold(self.all(carried), |mut carried, index| {
                    carried.insert(0, Literal::from_int(ty, index).bits());
                    self.region(body, carried)
                })
            }
            Op::Loop { ref carried, body } => {
                let mut carried = self.all(carried);
                loop {
                    carried = self.region(body, carried)?;
                    if carried.remove(0) == 0 {
                        return Ok(carried);
                    }
                }
            }
            _ => unreachable!("only a loop holds grids"),
        }
    }

    /// Whether the first `depth` levels can be one grid.
    fn can_spread(&self, grid: &Grid, depth: usize) -> bool {
        let levels = &grid.levels[..depth];
        let total = levels.iter().try_fold(1_u64, |total, &level| total.checked_mul(self.passes(level).max(1)));
        let counters: Vec<Value> = levels.iter().map(|&level| self.counting(level).1).collect();
        total.is_some_and(|total| total <= LAST_POSITION) && grid.footprint.is_independent(&counters, self)
    }

    /// Runs a loop with `depth` of its levels spread over threads, or with none on one thread.
    fn spread(&mut self, grid: &Grid, kernel: &Kernel, depth: Option<usize>, words: Vec<u64>) -> Result<Vec<u64>> {
        let Op::For { carried, .. } = self.function.op(grid.levels[0]) else { unreachable!("a grid is a `For`") };
        let mut totals: Vec<Literal> = carried.iter().map(|&value| self.literal(value)).collect();
        let share = |(place, &level): (usize, &Inst)| {
            let is_spread = depth.is_some_and(|depth| place < depth);
            [if is_spread { self.passes(level).max(1) } else { 1 }, is_spread.into()]
        };
        let shares: Vec<[u64; 2]> = grid.levels.iter().enumerate().skip(1).map(share).collect();
        let end = shares.iter().fold(self.passes(grid.levels[0]), |total, share| total * share[0]);
        self.program.loops[grid.report].count(depth.map_or(0, |_| end));
        let mut launches = vec![(kernel, 0..end, shares.concat())];
        if let Some(wide) = grid.wide.as_ref().filter(|_| depth.is_some()) {
            let (streams, width) = (&wide.streams, wide.streams.width as u64);
            let first = streams.first.linear(&[], &|value| self.number(value))[0] as u64;
            let starts = streams.list.iter().map(|stream| {
                let ([start, len], size) = (self.pair(stream.view), u64::from(stream.ty.bytes()));
                first.checked_add(end).filter(|&past| past <= len)?;
                Some(start + first * size).filter(|address| address.is_multiple_of(width * size))
            });
            if let Some(starts) = starts.collect() {
                launches[0].1.start = end / width * width;
                launches.insert(0, (&wide.kernel, 0..end / width, starts));
            }
        }
        for (kernel, passes, own) in launches.into_iter().filter(|launch| !launch.1.is_empty()) {
            let wanted = depth.map_or(1, |_| passes.end - passes.start);
            // Totals are shuffled, which takes a whole warp.
            let size = self.session.size(kernel, if totals.is_empty() { wanted } else { wanted.max(WARP.into()) });
            let parts = totals.len() * (size.threads() / u64::from(WARP)) as usize;
            let room = self.session.room(Room::Results, 8 * parts as u64)?;
            let range = [passes.start, passes.end, depth.map_or(1, |_| size.threads()), room];
            self.launch(kernel, size, [&words[..], &range, &own].concat())?;
            for (place, word) in (0..totals.len()).cycle().zip(self.read(room, parts)?) {
                let (total, part) = (&mut totals[place], Literal::from_bits(grid.totals[place].ty, word));
                *total =
                    grid.totals[place].op.evaluate(&[*total, part], Overflow::Wrap).expect("a total's op takes two")?;
            }
        }
        Ok(totals.into_iter().map(Literal::bits).collect())
    }
}
