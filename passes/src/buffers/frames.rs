//! Finds the buffers that can live in a function's stack frame: small ones of a constant length that go nowhere.

use std::collections::{HashMap, HashSet};

use overdub_ir::{Function, Op, Region, Type, Value};

/// Each buffer that a back end can keep in the function's frame, with its length. Together they fit in `bytes`.
pub fn frame_buffers(function: &Function, bytes: u64) -> HashMap<Value, u64> {
    let mut finder = Finder { function, candidates: HashMap::new(), dropped: HashSet::new(), room: bytes };
    if !passes_on_views(function, function.body()) {
        finder.region(function.body(), Place { loops: 0, carries_views: false });
    }
    finder.candidates.into_iter().map(|(buffer, candidate)| (buffer, candidate.len)).collect()
}

/// Whether a view can outlive one run of `region`, and so the frame or its contents.
fn passes_on_views(function: &Function, region: Region) -> bool {
    fn holds_view(ty: &Type) -> bool {
        match ty {
            Type::Tuple(tuple) => !ty.is_plain() && tuple.fields().iter().any(holds_view),
            _ => matches!(ty, Type::View(..)),
        }
    }
    function.yields(region).iter().any(|&value| holds_view(function.ty(value)))
}

#[derive(Clone, Copy)]
struct Place {
    loops: usize,
    carries_views: bool,
}

struct Candidate {
    len: u64,
    loops: usize,
}

struct Finder<'a> {
    function: &'a Function,
    candidates: HashMap<Value, Candidate>,
    /// The candidates that some path to here has dropped. A frame can't tell, so they may have no further use.
    dropped: HashSet<Value>,
    room: u64,
}

impl Finder<'_> {
    /// Returns the candidates that the region may drop.
    fn region(&mut self, region: Region, place: Place) -> Vec<Value> {
        let (function, mut drops) = (self.function, Vec::new());
        for &inst in function.insts(region) {
            let op = function.op(inst);
            let mut dropped_here = Vec::new();
            match *op {
                Op::Alloc(fill, len) if !place.carries_views => self.offer(function.results(inst)[0], fill, len, place),
                Op::View(buffer) if !self.dropped.contains(&buffer) => {}
                Op::Drop(buffer)
                    if !self.dropped.contains(&buffer)
                        && self.candidates.get(&buffer).is_some_and(|candidate| candidate.loops == place.loops) =>
                {
                    dropped_here.push(buffer);
                }
                _ => self.escape(&op.operands()),
            }
            for inner in op.regions() {
                let inner_place = match op {
                    Op::If(..) => place,
                    _ => Place {
                        loops: place.loops + 1,
                        carries_views: place.carries_views || passes_on_views(function, inner),
                    },
                };
                dropped_here.extend(self.region(inner, inner_place));
            }
            self.dropped.extend(&dropped_here);
            drops.extend(dropped_here);
        }
        self.escape(function.yields(region));
        // The other arm of a branch starts without them.
        self.dropped.retain(|buffer| !drops.contains(buffer));
        drops
    }

    fn offer(&mut self, buffer: Value, fill: Value, len: Value, place: Place) {
        let Some(len) = self.function.literal(len).map(|len| len.bits()).filter(|&len| len > 0) else { return };
        let bytes = len.saturating_mul(self.function.ty(fill).size()).max(16);
        if bytes <= self.room {
            self.room -= bytes;
            self.candidates.insert(buffer, Candidate { len, loops: place.loops });
        }
    }

    fn escape(&mut self, values: &[Value]) {
        for value in values.iter().filter(|&&value| self.function.scalar(value).is_none()) {
            self.candidates.remove(value);
        }
    }
}
