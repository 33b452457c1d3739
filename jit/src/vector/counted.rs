//! A `Loop` that counts up to a fixed end, as a `For` over the passes that go on to another.
//!
//! The `For` asserts whatever keeps the `Loop` going. So the pass that would end it exits, and scalar code runs that one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use overdub_ir::{
    Builder, Callee, Copier, Function, Inst, Module, Op, Pass, Region, Transform, Value, Values, remove_dead_code,
};
use overdub_passes::Fold;

/// How many definitions deep the conditions for going on are followed.
const SEARCH_DEPTH: u32 = 32;

pub struct Counted {
    /// A function whose only loop is the `For`.
    pub module: Module,
    /// What each of its parameters stands for: a value from outside the `Loop`, or a parameter of its body.
    pub sources: Vec<Value>,
    pub counter: Value,
    pub end: Value,
}

pub fn as_counted(function: &Function, inst: Inst, body: Region) -> Option<Counted> {
    let (params, yields) = (function.params(body), function.yields(body));
    let (mut inside, mut used): (HashSet<Value>, BTreeSet<Value>) = (HashSet::new(), yields.iter().copied().collect());
    for inst in function.walk(body) {
        let op = function.op(inst);
        if matches!(op, Op::For { .. } | Op::Loop { .. } | Op::Call(Callee::Function(_), _)) {
            return None;
        }
        inside.extend(function.results(inst));
        used.extend(op.operands().iter().chain(op.regions().iter().flat_map(|&arm| function.yields(arm))));
    }
    let mut going_on = GoingOn { function, inside: &inside, holds: BTreeMap::new(), guard: yields[0] };
    going_on.assume(yields[0], true, SEARCH_DEPTH);
    let (guard, place, end) = going_on.holds.iter().find_map(|(&guard, &holds)| {
        let (counter, end) = match (function.definition(guard)?, holds) {
            (&(Op::Lt(low, high) | Op::Gt(high, low)), true) | (&(Op::Ge(low, high) | Op::Le(high, low)), false) => {
                (low, high)
            }
            _ => return None,
        };
        let place = params.iter().position(|&param| param == counter)?;
        let is_fixed = !inside.contains(&end) && !params.contains(&end);
        (is_fixed && going_on.is_successor(yields[1 + place], counter)).then_some((guard, place, end))
    })?;
    going_on.guard = guard;

    let (constants, outside): (Vec<Value>, Vec<Value>) = used
        .into_iter()
        .filter(|value| !inside.contains(value) && !params.contains(value))
        .partition(|&value| function.literal(value).is_some() && value != end);
    let sources = [params, &outside].concat();
    let ir = Builder::new(function.name(), sources.iter().map(|&source| function.ty(source).clone()));
    let copier = Copier::new(function, &ir);
    copier.bind(&sources, &ir.params());
    for constant in constants {
        copier.bind(&[constant], &ir.push(Op::Const(function.literal(constant)?)));
    }
    let mut carried = copier.get_all(params);
    let start = carried.remove(place);
    ir.set_location(function.location(inst));
    let results = ir.for_range(start, copier.get(end), &carried, |counter, carried| {
        let mut arguments = carried.to_vec();
        arguments.insert(place, counter.id());
        let mut next = copier.splice(body, &arguments, &mut going_on);
        assert_holds(&ir, next.remove(0), true);
        next.remove(place);
        next
    });
    // The first fold removes the arms that end the loop. Only then can the second see which carried values never change.
    let folded = Fold.run(&Module::new(ir.finish(results))).and_then(|module| Fold.run(&module));
    let module = remove_dead_code(&folded.ok()?);
    Some(Counted { module, sources, counter: params[place], end })
}

fn assert_holds(ir: &Builder, value: Value, holds: bool) {
    let value = if holds { value } else { (!ir.value(value)).id() };
    ir.push(Op::Assert(value, "the loop ends".into()));
}

/// What a pass that goes on has found. As a transform, it asserts each of those and then takes it for a constant.
struct GoingOn<'a> {
    function: &'a Function,
    inside: &'a HashSet<Value>,
    holds: BTreeMap<Value, bool>,
    /// The comparison of the counter with the end, which the range of the `For` makes sure of.
    guard: Value,
}

impl GoingOn<'_> {
    fn assume(&mut self, value: Value, holds: bool, depth: u32) {
        if depth == 0 || !self.inside.contains(&value) || self.holds.contains_key(&value) {
            return;
        }
        self.holds.insert(value, holds);
        let follows = match (self.function.definition(value), self.choice(value)) {
            (Some(&Op::Not(inner)), _) => vec![(inner, !holds)],
            (Some(&Op::Unlikely(inner)), _) => vec![(inner, holds)],
            (Some(op @ &(Op::And(a, b) | Op::Or(a, b))), _) if holds == matches!(op, Op::And(..)) => {
                vec![(a, holds), (b, holds)]
            }
            (_, Some((condition, [a, b]))) if self.function.literal(b) == Some((!holds).into()) => {
                vec![(condition, true), (a, holds)]
            }
            (_, Some((condition, [a, b]))) if self.function.literal(a) == Some((!holds).into()) => {
                vec![(condition, false), (b, holds)]
            }
            _ => Vec::new(),
        };
        follows.into_iter().for_each(|(value, holds)| self.assume(value, holds, depth - 1));
    }

    /// The condition and the two choices of a select, or of a result of a branch.
    fn choice(&self, value: Value) -> Option<(Value, [Value; 2])> {
        let (function, inst) = (self.function, self.function.producer(value)?);
        match *function.op(inst) {
            Op::Select(condition, a, b) => Some((condition, [a, b])),
            Op::If(condition, then, otherwise) => {
                let place = function.results(inst).iter().position(|&result| result == value)?;
                Some((condition, [then, otherwise].map(|arm| function.yields(arm)[place])))
            }
            _ => None,
        }
    }

    fn is_successor(&self, mut next: Value, counter: Value) -> bool {
        while let Some((condition, choices)) = self.choice(next) {
            let Some(&holds) = self.holds.get(&condition) else { return false };
            next = choices[usize::from(!holds)];
        }
        let is_one = |value| self.function.literal(value).and_then(|literal| literal.as_int()) == Some(1);
        matches!(self.function.definition(next), Some(&Op::Add(a, b)) if (a == counter && is_one(b)) || (b == counter && is_one(a)))
    }
}

impl Transform for GoingOn<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (ir, mut results) = (copier.builder(), copier.keep(inst, self));
        for (old, new) in self.function.results(inst).iter().zip(&mut results) {
            if let Some(&holds) = self.holds.get(old) {
                if *old != self.guard {
                    assert_holds(ir, *new, holds);
                }
                *new = ir.emit_literal(holds).id();
            }
        }
        Some(results)
    }
}
