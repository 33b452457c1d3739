//! Finds the loops whose adjoint passes can run in any order, and arranges them to be vector code.

use std::collections::{BTreeMap, HashMap};

use overdub_ir::{Callee, Inst, Op, Region, Value};

use super::plan::Plan;
use crate::derivative::calls::Marker;

/// Each copy of a loop repeats its work, so more would cost what vector code gains.
const MOST_COPIES: usize = 9;

pub(super) struct Independent {
    /// How many times the adjoint loop is written. One pass of a vector loop can't add to both `dx[i]` and `dx[i + 1]`,
    /// so each copy adds to one place of an arena.
    pub copies: usize,
    /// The copy that adds to the adjoint of each read. It is the last for those that are not here.
    pub copy_of: HashMap<Inst, usize>,
    /// Whether its accesses allow vector code.
    pub is_dense: bool,
}

/// The factor of each value in a sum, and under `None` the constant.
type Linear = BTreeMap<Option<Value>, i64>;

struct Site {
    inst: Inst,
    is_write: bool,
    /// Its address, if neighbouring passes have neighbouring ones.
    stream: Option<Linear>,
}

pub(super) fn find(plan: &Plan<'_>, owner: Inst) -> Option<Independent> {
    let function = plan.function;
    let &Op::For { body, .. } = function.op(owner) else { return None };
    let is_nested =
        |inst| matches!(function.op(inst), Op::For { .. } | Op::Loop { .. } | Op::Call(Callee::Function(_), _));
    let has_stack = plan.nest(body).is_none() && !plan.saved(body).is_empty();
    if has_stack
        || function.walk(body).any(|inst| plan.has_work(inst) && is_nested(inst))
        || !only_sums(plan, owner, body)
    {
        return None;
    }

    let (mut copy_of, mut is_dense, mut can_split) = (HashMap::new(), true, true);
    for sites in sites(plan, owner, body).values() {
        let writes = sites.iter().filter(|site| site.is_write).count();
        if writes > 0 {
            sites.iter().all(|site| site.stream.is_some() && site.stream == sites[0].stream).then_some(())?;
        }
        let mut streams = Vec::new();
        for site in sites.iter().filter(|_| writes == 0) {
            is_dense &= site.stream.is_some();
            if !streams.contains(&&site.stream) {
                streams.push(&site.stream);
            }
            copy_of.extend(streams.iter().position(|&stream| *stream == site.stream).map(|copy| (site.inst, copy)));
        }
        // The earlier copies must find the adjoint of a write as it was before the loop.
        can_split &= writes == 0 || (writes == 1 && sites[sites.len() - 1].is_write);
    }
    let copies = copy_of.values().max().map_or(1, |last| last + 1);
    Some(match is_dense && copies <= if can_split { MOST_COPIES } else { 1 } {
        true => Independent { copies, copy_of, is_dense },
        false => Independent { copies: 1, copy_of: HashMap::new(), is_dense: false },
    })
}

/// Whether each active carried value only has terms added to it, so that its adjoint is the same on every pass.
fn only_sums(plan: &Plan<'_>, owner: Inst, body: Region) -> bool {
    let merges = plan.function.merges(owner).zip(plan.slots(owner));
    let merges: Vec<_> = merges.filter_map(|(merge, is_active)| is_active.then_some(merge)).collect();
    let mut totals = merges.iter().filter_map(|merge| Some((merge.param?, merge.result))).collect();
    follow_sums(plan, body, &mut totals).is_some()
        && merges.iter().all(|merge| totals.get(&merge.inputs[1]) == Some(&merge.result))
}

/// `totals` has the result of the loop that each partial sum is of.
fn follow_sums(plan: &Plan<'_>, region: Region, totals: &mut HashMap<Value, Value>) -> Option<()> {
    let function = plan.function;
    for &inst in function.insts(region).iter().filter(|&&inst| plan.has_work(inst)) {
        let op = function.op(inst);
        op.regions().into_iter().try_for_each(|arm| follow_sums(plan, arm, totals))?;
        let of = |value| totals.get(&value).copied();
        let either = |[a, b]: [Value; 2]| (of(a) == of(b)).then_some(of(a));
        let found: Vec<Option<Value>> = match *op {
            Op::If(..) => {
                let of_merge = |merge: overdub_ir::Merge| {
                    if plan.is_active(merge.result) { either(merge.inputs) } else { Some(None) }
                };
                function.merges(inst).map(of_merge).collect::<Option<_>>()?
            }
            Op::Select(_, a, b) => vec![either([a, b])?],
            Op::Add(a, b) if of(a).is_none() => vec![of(b)],
            Op::Add(a, b) | Op::Sub(a, b) if of(b).is_none() => vec![of(a)],
            _ => op.operands().into_iter().all(|operand| of(operand).is_none()).then(Vec::new)?,
        };
        totals.extend(function.results(inst).iter().zip(found).filter_map(|(&result, total)| Some((result, total?))));
    }
    Some(())
}

/// The reads and writes of each arena, in order.
fn sites(plan: &Plan<'_>, owner: Inst, body: Region) -> BTreeMap<usize, Vec<Site>> {
    let (function, counter) = (plan.function, plan.function.params(body)[0]);
    let (mut sums, mut sites) = (HashMap::<Value, Linear>::new(), BTreeMap::<usize, Vec<Site>>::new());
    for inst in function.walk(body) {
        let sum = |value: Value| match function.literal(value).and_then(|literal| literal.as_int()) {
            Some(constant) => Some(scale(&Linear::new(), &[(None, 1)].into(), constant as i64)),
            None if value == counter || !plan.uses.defines(function, owner, value) => Some([(Some(value), 1)].into()),
            None => sums.get(&value).cloned(),
        };
        let op = function.op(inst);
        if let Some(marker @ (Marker::Read(arena) | Marker::Write(arena))) =
            plan.calls.marker(op).filter(|_| plan.has_work(inst))
        {
            let stream = sum(op.operands()[1]).filter(|sum| matches!(sum.get(&Some(counter)), Some(1 | -1)));
            sites.entry(arena).or_default().push(Site { inst, is_write: marker == Marker::Write(arena), stream });
        }
        let &[result] = function.results(inst) else { continue };
        let linear = || match *op {
            _ if !function.scalar(result).is_some_and(|ty| ty.is_int() && ty.bits() == 64) => None,
            Op::Add(a, b) => Some(scale(&sum(a)?, &sum(b)?, 1)),
            Op::Sub(a, b) => Some(scale(&sum(a)?, &sum(b)?, -1)),
            Op::Cast(value, _) if function.scalar(value)?.is_int() => sum(value),
            _ => None,
        };
        if let Some(linear) = linear() {
            sums.insert(result, linear);
        }
    }
    sites
}

/// `a + b * factor`
fn scale(a: &Linear, b: &Linear, factor: i64) -> Linear {
    let mut sum = a.clone();
    for (&term, &own) in b {
        let total = sum.entry(term).or_default();
        *total = total.wrapping_add(own.wrapping_mul(factor));
    }
    sum.retain(|_, factor| *factor != 0);
    sum
}
