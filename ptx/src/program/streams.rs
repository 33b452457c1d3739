//! Finds the slices that a light loop reads or writes in order, so that a thread can take 16 bytes of each at once.

use std::collections::HashMap;

use overdub_ir::{Callee, Function, FunctionId, Inst, Memory, Op, Scalar, Value};

use super::Grid;
use super::polynomial::Polynomial;
use crate::Kernel;
use crate::layout::element;

/// A longer body is bound by its arithmetic, and copying it would only cost registers.
const LONGEST_BODY: usize = 96;

pub struct Stream {
    pub view: Value,
    pub ty: Scalar,
    pub is_written: bool,
}

pub struct Streams {
    pub list: Vec<Stream>,
    /// The stream of each load and store that is in one.
    pub members: HashMap<Inst, usize>,
    /// The index of the first pass, in all of them.
    pub first: Polynomial,
    pub width: usize,
}

/// The kernel that runs `width` passes at a time, for when the streams are aligned and long enough.
pub struct Wide {
    pub streams: Streams,
    pub kernel: Kernel,
}

pub fn find(function: &Function, memory: &Memory<'_>, grid: &Grid, captured: &[Value]) -> Option<Streams> {
    let (footprint, body) = (&grid.footprint, function.op(grid.levels[0]).regions()[0]);
    let is_heavy =
        |inst| matches!(function.op(inst), Op::For { .. } | Op::Loop { .. } | Op::Call(Callee::Function(_), _));
    if function.walk(body).count() > LONGEST_BODY || function.walk(body).any(is_heavy) {
        return None;
    }
    let counter = Polynomial::variable(footprint.counters[0].value);
    let in_order = |inst: Inst| {
        let (Op::Load(view, index) | Op::Store(view, index, _)) = *function.op(inst) else { return None };
        let (ty, first) =
            (element(function.ty(view)).as_scalar()?, footprint.number(index)?.clone().plus(-1, &counter));
        let is_passed = captured.contains(&view) && !super::is_constant(function, view);
        (is_passed && footprint.degree(&first) == 0).then_some((view, ty, first))
    };
    let is_store = |inst: &Inst| matches!(function.op(*inst), Op::Store(..));
    let every_pass = function.insts(body).iter().copied();
    let (.., first) = every_pass.clone().filter(is_store).chain(every_pass.clone()).find_map(in_order)?;
    let mut streams = Streams { list: Vec::new(), members: HashMap::new(), first, width: 4 };
    for (view, ty, _) in every_pass.clone().filter_map(in_order).filter(|found| found.2 == streams.first) {
        let storage = memory.storage(FunctionId::ENTRY, view)?;
        let is_written = footprint.written.contains(&storage);
        let touches = |&inst: &Inst| memory.touches(FunctionId::ENTRY, inst).any(|touch| touch.0 == storage);
        let is_member = |inst: &Inst| {
            in_order(*inst).is_some_and(|own| own.0 == view && own.2 == streams.first)
                && (!is_store(inst) || function.insts(body).contains(inst))
        };
        let (members, others): (Vec<Inst>, Vec<Inst>) = function.walk(body).filter(touches).partition(is_member);
        // Stores wait until the last pass, so nothing else may look at their storage.
        if streams.list.iter().all(|known| known.view != view) && (!is_written || others.is_empty()) {
            streams.members.extend(members.into_iter().map(|inst| (inst, streams.list.len())));
            streams.list.push(Stream { view, ty, is_written });
            streams.width = streams.width.min(16 / ty.bytes() as usize);
        }
    }
    (!streams.list.is_empty()).then_some(streams)
}
