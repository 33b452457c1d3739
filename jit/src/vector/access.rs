//! Finds how each index in a loop depends on the loop's counter.

use std::collections::{HashMap, HashSet};

use overdub_ir::{Function, Op, Region, Value};

/// A wrapping sum of a constant and of values from outside the loop, each added or (if flagged) subtracted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offset<Term> {
    pub constant: u64,
    pub terms: Vec<(Term, bool)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// The counter plus an offset.
    Stream(Offset<Value>),
    /// The same on every pass.
    Fixed(Offset<Value>),
    Scattered,
}

/// Longer sums count as scattered, which bounds the analysis.
const MAX_TERMS: usize = 8;

pub struct Addresses<'a> {
    function: &'a Function,
    inside: HashSet<Value>,
    known: HashMap<Value, Address>,
}

impl<'a> Addresses<'a> {
    pub fn new(function: &'a Function, body: Region) -> Self {
        let counter = function.params(body)[0];
        let mut inside: HashSet<Value> = function.params(body).iter().copied().collect();
        for inst in function.walk(body) {
            inside.extend(function.results(inst));
            inside.extend(function.op(inst).regions().iter().flat_map(|&region| function.params(region)));
        }
        let start = Address::Stream(Offset { constant: 0, terms: Vec::new() });
        let mut addresses = Addresses { function, inside, known: HashMap::from([(counter, start)]) };
        let is_wide = |value| function.scalar(value).is_some_and(|ty| ty.is_int() && ty.bits() == 64);
        for inst in function.walk(body) {
            let &[result] = function.results(inst) else { continue };
            let address = match *function.op(inst) {
                _ if !is_wide(result) => continue,
                Op::Const(literal) => Address::Fixed(Offset { constant: literal.bits(), terms: Vec::new() }),
                Op::Add(a, b) => sum(addresses.of(a), addresses.of(b), false),
                Op::Sub(a, b) => sum(addresses.of(a), addresses.of(b), true),
                // Kernels run only while the counter is not negative, so widening it keeps its value.
                Op::Cast(value, _) if is_wide(value) || value == counter => addresses.of(value),
                _ => continue,
            };
            addresses.known.insert(result, address);
        }
        addresses
    }

    pub fn is_inside(&self, value: Value) -> bool {
        self.inside.contains(&value)
    }

    pub fn of(&self, index: Value) -> Address {
        match self.function.literal(index) {
            _ if self.is_inside(index) => self.known.get(&index).cloned().unwrap_or(Address::Scattered),
            Some(literal) => Address::Fixed(Offset { constant: literal.bits(), terms: Vec::new() }),
            None => Address::Fixed(Offset { constant: 0, terms: vec![(index, false)] }),
        }
    }
}

fn sum(a: Address, b: Address, subtract: bool) -> Address {
    let (make, mut a, b): (fn(_) -> _, _, _) = match (a, b) {
        (Address::Fixed(a), Address::Fixed(b)) => (Address::Fixed, a, b),
        (Address::Stream(a), Address::Fixed(b)) => (Address::Stream, a, b),
        (Address::Fixed(a), Address::Stream(b)) if !subtract => (Address::Stream, a, b),
        _ => return Address::Scattered,
    };
    a.constant = if subtract { a.constant.wrapping_sub(b.constant) } else { a.constant.wrapping_add(b.constant) };
    a.terms.extend(b.terms.into_iter().map(|(term, is_subtracted)| (term, is_subtracted != subtract)));
    a.terms.sort_unstable();
    if a.terms.len() > MAX_TERMS { Address::Scattered } else { make(a) }
}
