//! The state of one warp: its registers, its stacks, and where its lanes are.
//!
//! Each lane has its own column of the rows, so lanes in different functions can use the same rows for their frames.

use super::{Fault, Outcome};
use crate::code::{Function, LOCAL_BASE, Lanes, Register, Row, Source, each};
use crate::heap::{MOST_VARIABLES, VARIABLE_WINDOW};
use crate::storage::Storage;

/// 64 MiB for each warp.
const MOST_ROWS: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Nothing,
    Warp,
    Block,
}

/// Lanes that are at the same instruction, with their frames at the same row.
#[derive(Clone, Copy)]
pub struct Path {
    pub at: usize,
    pub frame: usize,
    pub lanes: Lanes,
    pub wait: Wait,
}

impl Path {
    /// Those of its lanes that go on at `at`.
    pub fn going(self, lanes: Lanes, at: usize) -> Path {
        Path { at, lanes, wait: Wait::Nothing, ..self }
    }
}

#[derive(Default)]
pub struct Warp {
    pub index: usize,
    /// The lanes that the block has, and those that have not exited.
    pub launched: Lanes,
    pub live: Lanes,
    pub paths: Vec<Path>,
    rows: Vec<Row>,
    /// By row, the lanes that have a value.
    defined: Vec<Lanes>,
    /// By lane, its local variables. Those from `local_count` on are kept only for their memory.
    locals: [Vec<Storage>; 32],
    pub local_count: [usize; 32],
}

#[inline]
fn copy_lanes(to: &mut Row, from: &Row, lanes: Lanes) {
    if lanes == Lanes::MAX {
        *to = *from;
    } else {
        each(lanes).for_each(|lane| to[lane] = from[lane]);
    }
}

/// The lanes among `lanes` for which `test` holds.
#[inline]
pub fn select(lanes: Lanes, test: impl Fn(usize) -> bool) -> Lanes {
    if lanes == Lanes::MAX {
        (0..32).fold(0, |found, lane| found | Lanes::from(test(lane)) << lane)
    } else {
        each(lanes).fold(0, |found, lane| found | Lanes::from(test(lane)) << lane)
    }
}

impl Warp {
    pub fn start(&mut self, index: usize, lanes: Lanes, kernel: &Function) -> Outcome {
        (self.index, self.launched, self.live, self.local_count) = (index, lanes, lanes, [0; 32]);
        self.paths.clear();
        self.enter(kernel, 0, lanes)
    }

    /// Makes a frame with no values in it, and sends `lanes` to the function's start.
    pub fn enter(&mut self, function: &Function, frame: usize, lanes: Lanes) -> Outcome {
        let end = frame + function.rows;
        let too_many = |lane: usize| self.local_count[lane] + function.locals.len() > MOST_VARIABLES;
        if end > MOST_ROWS || each(lanes).any(too_many) {
            return Err(Fault::undefined(lanes, "the call stack overflows".into()));
        }
        if self.rows.len() < end {
            self.rows.resize(end, [0; 32]);
            self.defined.resize(end, 0);
        }
        self.defined[frame..end].iter_mut().for_each(|defined| *defined &= !lanes);
        if !function.locals.is_empty() {
            self.write(frame, LOCAL_BASE, &self.local_count.map(|count| count as u64 * VARIABLE_WINDOW), lanes);
            for lane in each(lanes) {
                let (stack, count) = (&mut self.locals[lane], self.local_count[lane]);
                self.local_count[lane] += function.locals.len();
                stack.resize_with(stack.len().max(self.local_count[lane]), Storage::default);
                stack[count..].iter_mut().zip(&function.locals).for_each(|(storage, &layout)| storage.reset(layout));
            }
        }
        let at = function.start.expect("loading checks that callees are defined");
        self.add(Path { at, frame, lanes, wait: Wait::Nothing });
        Ok(())
    }

    pub fn local(&mut self, lane: usize, index: usize) -> Option<&mut Storage> {
        self.locals[lane][..self.local_count[lane]].get_mut(index)
    }

    /// A source's row, and the lanes that have a value in it.
    #[inline]
    pub fn peek<'a>(&'a self, constants: &'a [Row], frame: usize, source: Source) -> (&'a Row, Lanes) {
        match source {
            Source::Constant(index) => (&constants[index as usize], Lanes::MAX),
            Source::Register(register) => {
                let row = frame.wrapping_add(register as usize);
                (&self.rows[row], self.defined[row])
            }
        }
    }

    #[inline]
    pub fn read<'a>(&'a self, constants: &'a [Row], path: Path, source: Source) -> Outcome<&'a Row> {
        let (row, defined) = self.peek(constants, path.frame, source);
        match path.lanes & !defined {
            0 => Ok(row),
            lanes => Err(Fault::uninitialised_register(lanes)),
        }
    }

    #[inline]
    pub fn write(&mut self, frame: usize, register: Register, values: &Row, lanes: Lanes) {
        let row = frame.wrapping_add(register as usize);
        copy_lanes(&mut self.rows[row], values, lanes);
        self.defined[row] |= lanes;
    }

    /// Passes an argument or a result. One that has no value fails where it is used, since it may be padding.
    pub fn pass(&mut self, constants: &[Row], lanes: Lanes, from: (usize, Source), (frame, to): (usize, Register)) {
        let (&values, defined) = self.peek(constants, from.0, from.1);
        self.write(frame, to, &values, lanes);
        self.defined[frame + to as usize] &= defined | !lanes;
    }

    pub fn add(&mut self, path: Path) {
        let is_same = |other: &&mut Path| (other.at, other.frame, other.wait) == (path.at, path.frame, path.wait);
        match self.paths.iter_mut().find(is_same) {
            Some(other) => other.lanes |= path.lanes,
            None if path.lanes != 0 => self.paths.push(path),
            None => {}
        }
    }

    pub fn can_run(&self) -> bool {
        self.paths.iter().any(|path| path.wait == Wait::Nothing)
    }

    /// Takes a path that can run: by `chance` if given, and otherwise the one that is furthest behind, so that lanes
    /// which parted meet again. Also gives the instruction at which it catches up with another.
    pub fn take_path(&mut self, chance: Option<usize>) -> Option<(Path, usize)> {
        let ready = self.paths.iter().enumerate().filter(|(_, path)| path.wait == Wait::Nothing);
        let (index, _) = match chance {
            Some(chance) => ready.clone().nth(chance % ready.count().max(1)),
            None => ready.min_by_key(|(_, path)| (std::cmp::Reverse(path.frame), path.at)),
        }?;
        let path = self.paths.swap_remove(index);
        let ahead = |other: &&Path| other.wait == Wait::Nothing && other.frame == path.frame && other.at > path.at;
        Some((path, self.paths.iter().filter(ahead).map(|other| other.at).min().unwrap_or(usize::MAX)))
    }

    /// Takes the lanes that wait for the rest of the warp where `path` is.
    pub fn take_waiting(&mut self, path: Path) -> Lanes {
        let is_here = |other: &Path| (other.at, other.frame, other.wait) == (path.at, path.frame, Wait::Warp);
        self.paths.iter().position(is_here).map_or(0, |index| self.paths.swap_remove(index).lanes)
    }

    pub fn exit(&mut self, lanes: Lanes) {
        self.live &= !lanes;
        // Those that waited for them must look again.
        self.paths.iter_mut().filter(|path| path.wait == Wait::Warp).for_each(|path| path.wait = Wait::Nothing);
    }
}
