//! Which inner loops may run in the lanes of the loop around them.

use std::collections::{HashMap, HashSet};

use overdub_ir::{Function, Inst, Math, Op, Region, Scalar, Value};

use super::access::{Address, Addresses, Pace};

/// How many levels of loops a vector loop may hold. Each level doubles the time that it takes to judge them.
const DEEPEST: usize = 4;

/// The loops in `body` that must not, each with the reason.
pub fn refusals(
    function: &Function,
    addresses: &Addresses<'_>,
    body: Region,
    math: Math,
) -> HashMap<Inst, &'static str> {
    let loops = likely_insts(function, body).into_iter().filter(|&inst| is_loop(function, inst));
    loops.filter_map(|inst| Some((inst, refusal(function, addresses, inst, math)?))).collect()
}

fn refusal(function: &Function, addresses: &Addresses<'_>, inst: Inst, math: Math) -> Option<&'static str> {
    let body = function.op(inst).regions()[0];
    let insts = likely_insts(function, body);
    let holds = |test: &dyn Fn(&Op) -> bool| insts.iter().any(|&inst| test(function.op(inst)));
    if holds(&|op| matches!(op, Op::Store(..))) {
        return Some("it holds a loop that writes to a slice");
    }
    if depth(function, body) >= DEEPEST {
        return Some("it holds loops that are nested over four deep");
    }
    // A load whose result is unused is the check that hoisting left, and happens once.
    let used = used_values(function, body);
    let loads = insts.iter().filter_map(|&inst| match *function.op(inst) {
        Op::Load(view, index) if used.contains(&function.results(inst)[0]) => Some((view, index)),
        _ => None,
    });
    let loads: Vec<(Value, Value)> = loads.collect();
    let address = |addresses: &Addresses<'_>, (view, index)| addresses.place(view, index).map(|place| place.1);
    if loads.iter().any(|&load| address(addresses, load) == Some(Address::Scattered)) {
        return Some("it holds a loop that reads at scattered places");
    }
    // Vector division is slow, and such loops tend to run long for few lanes, as a test for primes does.
    let divides = |op: &Op| match *op {
        Op::Div(_, b) | Op::Rem(_, b) => {
            function.scalar(b).is_some_and(Scalar::is_int) && function.literal(b).is_none()
        }
        _ => false,
    };
    if addresses.fixed_bounds(inst).is_none() && holds(&divides) {
        return Some("it holds a loop of varying length that divides integers");
    }
    if matches!(function.op(inst), Op::For { .. }) {
        let alone = Addresses::new(function, body);
        let is_strided = |addresses, load| Some(address(addresses, load)?.linear()?.pace() == Pace::Strided);
        let gains = |&load: &_| is_strided(&alone, load) == Some(true) && is_strided(addresses, load) == Some(false);
        if loads.iter().any(gains) {
            return None;
        }
    }
    super::vectorise(function, inst, math).is_ok().then_some("it holds a loop that is vector code itself")
}

fn is_loop(function: &Function, inst: Inst) -> bool {
    matches!(function.op(inst), Op::For { .. } | Op::Loop { .. })
}

/// The regions of `inst`, without an unlikely arm, which vector code never enters.
fn likely_regions(function: &Function, inst: Inst) -> impl Iterator<Item = Region> {
    let op = function.op(inst);
    op.regions().into_iter().skip(matches!(*op, Op::If(condition, ..) if function.is_unlikely(condition)).into())
}

fn likely_insts(function: &Function, region: Region) -> Vec<Inst> {
    let (mut insts, mut regions) = (Vec::new(), vec![region]);
    while let Some(region) = regions.pop() {
        insts.extend(function.insts(region));
        regions.extend(function.insts(region).iter().flat_map(|&inst| likely_regions(function, inst)));
    }
    insts
}

fn depth(function: &Function, region: Region) -> usize {
    let of_inst = |&inst: &Inst| {
        let inner = likely_regions(function, inst).map(|inner| depth(function, inner)).max();
        inner.unwrap_or(0) + usize::from(is_loop(function, inst))
    };
    function.insts(region).iter().map(of_inst).max().unwrap_or(0)
}

fn used_values(function: &Function, region: Region) -> HashSet<Value> {
    let mut used: HashSet<Value> = function.yields(region).iter().copied().collect();
    for op in function.walk(region).map(|inst| function.op(inst)) {
        used.extend(op.operands().iter().chain(op.regions().iter().flat_map(|&inner| function.yields(inner))));
    }
    used
}
