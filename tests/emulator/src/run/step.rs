//! The interpreter's loop.

use super::warp::{Path, Wait, Warp, select};
use super::{Fault, Launch, Outcome};
use crate::code::{Call, FIRST_FORMAL, LINK, Op, Register, Source, Special, each};
use crate::storage::POISON;

impl Launch<'_> {
    /// Runs `path` until it splits, waits, calls, returns or reaches `limit`, or until `end` instructions are issued.
    pub(super) fn follow(&mut self, warp: &mut Warp, mut path: Path, limit: usize, end: u64) -> Outcome {
        let (code, constants) = (&self.module.code[..], &self.module.constants[..]);
        let (frame, width) = (path.frame, u64::from(path.lanes.count_ones()));
        while path.at < limit && self.issued < end {
            let instruction = &code[path.at];
            self.at = path.at;
            self.issued += 1;
            self.counters.instructions += width;
            let mut active = path;
            path.at += 1;
            if let Some((predicate, wanted)) = instruction.guard {
                let row = warp.read(constants, active, Source::Register(predicate))?;
                let set = select(active.lanes, |lane| row[lane] & 1 == 1);
                active.lanes &= if wanted { set } else { !set };
                if active.lanes == 0 {
                    continue;
                }
            }
            let lanes = active.lanes;
            match instruction.op {
                Op::Compute { function, mode, to, from: [a, b, c, d] } => {
                    let read = |source| warp.read(constants, active, source);
                    function(&mut self.values[0], [read(a)?, read(b)?, read(c)?, read(d)?], lanes, mode);
                    warp.write(frame, to, &self.values[0], lanes);
                }
                Op::Access(ref access) => self.access(warp, active, access)?,
                Op::Branch(target) if lanes == path.lanes => path.at = target,
                Op::Special(to, special) => {
                    each(lanes).for_each(|lane| self.values[0][lane] = self.special(special, active, lane));
                    warp.write(frame, to, &self.values[0], lanes);
                }
                Op::Deposit { to, from, shift, ty } => {
                    let new = warp.read(constants, active, from)?;
                    let (old, defined) = warp.peek(constants, frame, Source::Register(to));
                    for lane in each(lanes) {
                        let old = if defined >> lane & 1 == 1 { old[lane] } else { u64::from_le_bytes([POISON; 8]) };
                        self.values[0][lane] = old & !(ty.mask() << shift) | (new[lane] & ty.mask()) << shift;
                    }
                    warp.write(frame, to, &self.values[0], lanes);
                }
                Op::Fence(scope) => self.order.fence(warp.index, lanes, scope),
                Op::FailIf(condition, message) => {
                    let row = warp.read(constants, active, condition)?;
                    let failing = select(lanes, |lane| row[lane] != 0);
                    if failing != 0 {
                        return Err(Fault::undefined(failing, message.into()));
                    }
                }
                ref op => {
                    warp.add(path.going(path.lanes & !lanes, path.at));
                    return self.transfer(warp, active, op);
                }
            }
        }
        warp.add(path);
        Ok(())
    }

    fn special(&self, special: Special, active: Path, lane: usize) -> u64 {
        match special {
            Special::Thread(0) if self.shape.block[1..] == [1, 1] => (self.warp * 32 + lane) as u64,
            Special::Thread(axis) => self.thread(self.warp, lane)[axis],
            Special::BlockSize(axis) => self.shape.block[axis].into(),
            Special::Block(axis) => self.block[axis],
            Special::GridSize(axis) => self.shape.grid[axis].into(),
            Special::Lane => lane as u64,
            Special::Warp => self.warp as u64,
            Special::ActiveMask => active.lanes.into(),
        }
    }

    /// An instruction after which the warp chooses a path afresh.
    fn transfer(&mut self, warp: &mut Warp, path: Path, op: &Op) -> Outcome {
        match op {
            Op::Branch(target) => warp.add(path.going(path.lanes, *target)),
            Op::Call(call) => self.call(warp, path, call)?,
            Op::Return => self.go_back(warp, path),
            Op::Exit => warp.exit(path.lanes),
            Op::Collective(collective) => self.collective(warp, path, collective)?,
            Op::Barrier(_) => warp.add(Path { wait: Wait::Block, ..path }),
            _ => unreachable!("`follow` runs the others"),
        }
        Ok(())
    }

    fn call(&self, warp: &mut Warp, path: Path, call: &Call) -> Outcome {
        let frame = path.frame + self.module.functions[call.caller].rows;
        warp.enter(&self.module.functions[call.callee], frame, path.lanes)?;
        warp.write(frame, LINK, &[path.at as u64; 32], path.lanes);
        for (&argument, to) in call.arguments.iter().zip(FIRST_FORMAL + call.results.len() as Register..) {
            warp.pass(&self.module.constants, path.lanes, (path.frame, argument), (frame, to));
        }
        Ok(())
    }

    fn go_back(&self, warp: &mut Warp, path: Path) {
        let (&links, _) = warp.peek(&[], path.frame, Source::Register(LINK));
        let mut left = path.lanes;
        while let Some(first) = each(left).next() {
            let (at, lanes) = (links[first] as usize, select(left, |lane| links[lane] == links[first]));
            let Op::Call(call) = &self.module.code[at].op else { unreachable!("a link is the place of a call") };
            let frame = path.frame - self.module.functions[call.caller].rows;
            for (&to, from) in call.results.iter().zip(FIRST_FORMAL..) {
                warp.pass(&[], lanes, (path.frame, Source::Register(from)), (frame, to));
            }
            each(lanes).for_each(|lane| warp.local_count[lane] -= self.module.functions[call.callee].locals.len());
            warp.add(Path { at: at + 1, frame, lanes, wait: Wait::Nothing });
            left &= !lanes;
        }
    }
}
