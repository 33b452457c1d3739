//! Finds the counter of a general loop. A `for` with a `break` is such a loop, and its tape needs a size.

use std::collections::HashMap;

use overdub_ir::{Function, Op, Region, Value};

#[derive(Clone, Copy, PartialEq)]
enum Fact {
    Known(bool),
    /// One more than the counter.
    Next,
}

/// Adds what follows in `region` from the `facts` so far.
fn deduce(function: &Function, region: Region, counter: Value, facts: &mut HashMap<Value, Fact>) {
    for &inst in function.insts(region) {
        function.op(inst).regions().into_iter().for_each(|inner| deduce(function, inner, counter, facts));
        for (place, &result) in function.results(inst).iter().enumerate() {
            let of = |value: Value| facts.get(&value).copied();
            let either = |test, then, otherwise| match of(test) {
                Some(Fact::Known(holds)) => of(if holds { then } else { otherwise }),
                _ => of(then).filter(|&fact| Some(fact) == of(otherwise)),
            };
            let fact = match *function.op(inst) {
                Op::Add(a, b) if a == counter && function.literal(b).is_some_and(|step| step.bits() == 1) => {
                    Some(Fact::Next)
                }
                Op::Not(a) if let Some(Fact::Known(holds)) = of(a) => Some(Fact::Known(!holds)),
                Op::And(a, b) => [a, b].into_iter().filter_map(of).find(|&fact| fact == Fact::Known(false)),
                Op::Or(a, b) => [a, b].into_iter().filter_map(of).find(|&fact| fact == Fact::Known(true)),
                Op::Select(test, then, otherwise) => either(test, then, otherwise),
                Op::If(test, then, otherwise) => {
                    either(test, function.yields(then)[place], function.yields(otherwise)[place])
                }
                _ => None,
            };
            facts.extend(fact.map(|fact| (result, fact)));
        }
    }
}

/// The place of a carried integer that rises by one while it is below some value and then ends the loop, and that value.
pub fn counter(function: &Function, body: Region) -> Option<(usize, Value)> {
    let constants = function.walk(function.body()).flat_map(|inst| function.results(inst));
    let known = |&value: &Value| Some((value, Fact::Known(function.literal(value)?.get()?)));
    let constants: HashMap<Value, Fact> = constants.filter_map(known).collect();
    function.insts(body).iter().find_map(|&inst| {
        let Op::Lt(counter, end) = *function.op(inst) else { return None };
        let place = function.params(body).iter().position(|&param| param == counter)?;
        let yields_if = |is_below, place: usize| {
            let mut facts = constants.clone();
            facts.insert(function.results(inst)[0], Fact::Known(is_below));
            deduce(function, body, counter, &mut facts);
            facts.get(&function.yields(body)[place]).copied()
        };
        (yields_if(false, 0) == Some(Fact::Known(false)) && yields_if(true, place + 1) == Some(Fact::Next))
            .then_some((place, end))
    })
}
