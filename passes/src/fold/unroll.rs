//! Loops and recursion whose course is known, written out.

use overdub_ir::{Builder, Copier, Function, FunctionId, Inst, Literal, Op, Region, Value, Values};

use super::Folder;

/// How far folding may go in copying code.
#[derive(Clone, Copy)]
pub(crate) struct Unrolling {
    /// Whether the user asked for it, so that size matters less than removing every known branch.
    is_thorough: bool,
    /// How large the loop at hand may become.
    room: usize,
    /// How much all loops together may still grow.
    budget: usize,
}

impl Unrolling {
    pub const NONE: Unrolling = Unrolling { is_thorough: false, room: 0, budget: 0 };
    pub const SHORT: Unrolling = Unrolling { is_thorough: false, room: 640, budget: 20_000 };
    pub const THOROUGH: Unrolling = Unrolling { is_thorough: true, room: 8_000, budget: 60_000 };
}

/// The most passes to write out of a loop that uses memory, which may do better as vector code.
const SHORT_OVER_MEMORY: usize = 16;
/// The same, of one that only computes. Written out, it lets the loop around it be vector code.
const SHORT_OVER_VALUES: usize = 64;
/// The same, of one that holds a loop of unknown length.
const SHORT_OVER_LOOPS: usize = 3;
const THOROUGH_PASSES: usize = 256;
const DEEPEST_CALL: usize = 64;

impl Folder<'_> {
    pub(super) fn unroll_for(
        &mut self,
        copier: &Copier<'_>,
        range: [Value; 2],
        carried: &[Value],
        body: Region,
    ) -> Option<Values> {
        let (function, ir) = (copier.source(), copier.builder());
        let (start, end) = (ir.literal(range[0])?, ir.literal(range[1])?);
        let (first, passes) = (start.as_int()?, usize::try_from(end.as_int()? - start.as_int()?).ok()?);
        if passes > 1 {
            let limit = if self.unrolling.is_thorough { THOROUGH_PASSES } else { short(function, body) };
            self.spend((passes <= limit).then(|| passes * size(function, body))?)?;
        }
        let room = self.unrolling.room;
        self.unrolling.room /= passes;
        let results = (0..passes as i128).fold(Values::from(carried), |mut carried, pass| {
            carried.insert(0, ir.emit_literal(Literal::from_int(start.ty(), first + pass)).id());
            copier.splice(body, &carried, self)
        });
        self.unrolling.room = room;
        Some(results)
    }

    /// Writes out a `Loop`, if a trial shows that constants decide every pass.
    pub(super) fn unroll_loop(
        &mut self,
        copier: &Copier<'_>,
        inst: Inst,
        carried: &[Value],
        body: Region,
    ) -> Option<Values> {
        let (function, ir) = (copier.source(), copier.builder());
        if !self.unrolling.is_thorough
            || self.unrolling.budget == 0
            || carried.iter().all(|&value| ir.literal(value).is_none())
        {
            return None;
        }
        let scratch = Builder::new("trial", []);
        let trial = Copier::new(function, &scratch);
        let stand_in = |value: Value| match ir.definition(value) {
            Some(op @ (Op::Const(_) | Op::Data(_))) => scratch.emit(op).id(),
            _ => scratch.begin_region([ir.ty(value)])[0],
        };
        for inner in function.walk_from(inst) {
            let op = function.op(inner);
            let yielded = op.regions().into_iter().flat_map(|region| function.yields(region).iter().copied());
            // Values from inside the loop are bound again as they are reached.
            op.operands()
                .into_iter()
                .chain(yielded)
                .for_each(|used| trial.bind(&[used], &[stand_in(copier.get(used))]));
        }
        let (size, before) = (size(function, body), self.unrolling);
        let counters = std::mem::take(&mut self.counters);
        let (mut values, mut passes): (Values, _) = (carried.iter().map(|&value| stand_in(value)).collect(), 0);
        let ends = loop {
            passes += 1;
            if passes > THOROUGH_PASSES || passes * size > before.room || self.spend(size).is_none() {
                break false;
            }
            values = trial.splice(body, &values, self);
            match scratch.literal(values.remove(0)) {
                Some(go_on) if go_on.bits() != 0 => {}
                decided => break decided.is_some(),
            }
        };
        self.counters = counters;
        // The real passes need not repeat every choice of the trial, so each has to end as the trial's did.
        ends.then(|| self.peel(copier, passes, carried.into(), body))
    }

    fn peel(&mut self, copier: &Copier<'_>, passes: usize, mut carried: Values, body: Region) -> Values {
        let ir = copier.builder();
        for pass in 1..=passes {
            carried = copier.splice(body, &carried, self);
            let go_on = carried.remove(0);
            match ir.literal(go_on).map(|go_on| go_on.bits() != 0) {
                Some(false) => break,
                Some(true) if pass < passes => {}
                _ => {
                    let rest = || {
                        ir.push(Op::Loop {
                            carried: carried.clone(),
                            body: copier.region(body, &mut overdub_ir::Verbatim),
                        })
                    };
                    return ir.if_else(go_on, rest, || carried.clone());
                }
            }
        }
        carried
    }

    /// Writes out a call with a constant argument, unless it is a recursive one that run-time values decide on.
    pub(super) fn unroll_call(&mut self, ir: &Builder, callee: FunctionId, arguments: &[Value]) -> Option<Values> {
        let is_known = |&value: &Value| matches!(ir.definition(value), Some(Op::Const(_) | Op::Data(_)));
        let is_undecided = self.calls.iter().any(|&(open, depth)| open == callee && depth < self.depth);
        if !self.unrolling.is_thorough
            || is_undecided
            || self.calls.len() == DEEPEST_CALL
            || !arguments.iter().any(is_known)
        {
            return None;
        }
        let function = &self.module[callee];
        if crate::derivative::has_rule(function)
            || self.depth + crate::inline::depth(function, function.body()) > DEEPEST_CALL
        {
            return None;
        }
        self.spend(function.inst_count() + 1)?;
        self.calls.push((callee, self.depth));
        let caller = std::mem::replace(&mut self.id, callee);
        let results = Copier::new(function, ir).splice(function.body(), arguments, self);
        self.id = caller;
        self.calls.pop();
        Some(results)
    }

    fn spend(&mut self, size: usize) -> Option<()> {
        self.unrolling.budget = self.unrolling.budget.checked_sub(size).filter(|_| size <= self.unrolling.room)?;
        Some(())
    }
}

/// About how many instructions `body` becomes.
fn size(function: &Function, body: Region) -> usize {
    let of_op = |op: &Op| match op {
        Op::Const(_) => 0,
        _ if op.scalar().is_some_and(|op| op.is_math()) => 30,
        _ => 1,
    };
    1 + function.walk(body).map(|inst| of_op(function.op(inst))).sum::<usize>()
}

fn short(function: &Function, body: Region) -> usize {
    let of_op = |op: &Op| match *op {
        Op::For { end, .. } if function.literal(end).is_some_and(|end| end.bits() <= SHORT_OVER_MEMORY as u64) => {
            SHORT_OVER_MEMORY
        }
        Op::For { .. } | Op::Loop { .. } => SHORT_OVER_LOOPS,
        Op::Load(..) | Op::Store(..) | Op::Push(..) | Op::Call(..) => SHORT_OVER_MEMORY,
        _ => SHORT_OVER_VALUES,
    };
    function.walk(body).map(|inst| of_op(function.op(inst))).min().unwrap_or(SHORT_OVER_VALUES)
}
