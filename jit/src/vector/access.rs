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
    /// An offset minus the counter.
    Reversed(Offset<Value>),
    /// The same on every pass.
    Fixed(Offset<Value>),
    Scattered,
}

impl Address {
    /// What the counter is multiplied by, and the rest.
    pub fn linear(&self) -> Option<(i8, &Offset<Value>)> {
        match self {
            Address::Stream(offset) => Some((1, offset)),
            Address::Reversed(offset) => Some((-1, offset)),
            Address::Fixed(offset) => Some((0, offset)),
            Address::Scattered => None,
        }
    }

    pub fn is_stream(&self) -> bool {
        matches!(self, Address::Stream(_) | Address::Reversed(_))
    }

    /// How far this is past `other`, if that is the same on every pass and known now.
    pub fn distance_from(&self, other: &Address) -> Option<i64> {
        let ((slope, offset), (other_slope, other)) = (self.linear()?, other.linear()?);
        (slope == other_slope && offset.terms == other.terms)
            .then(|| offset.constant.wrapping_sub(other.constant) as i64)
    }

    fn constant(constant: u64) -> Address {
        Address::Fixed(Offset { constant, terms: Vec::new() })
    }
}

/// A subview of a fixed length that moves with the counter, as `windows` makes.
#[derive(Clone)]
pub struct Window {
    /// The view from outside the loop.
    pub view: Value,
    start: Address,
    pub len: u64,
}

impl Window {
    pub fn address(&self, index: u64) -> Address {
        sum(self.start.clone(), Address::constant(index), false)
    }
}

/// Longer sums count as scattered, which bounds the analysis.
const MAX_TERMS: usize = 8;

pub struct Addresses<'a> {
    function: &'a Function,
    inside: HashSet<Value>,
    known: HashMap<Value, Address>,
    windows: HashMap<Value, Window>,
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
        let mut addresses =
            Addresses { function, inside, known: HashMap::from([(counter, start)]), windows: HashMap::new() };
        let is_wide = |value| function.scalar(value).is_some_and(|ty| ty.is_int() && ty.bits() == 64);
        for inst in function.walk(body) {
            let &[result] = function.results(inst) else { continue };
            if let Some(window) = addresses.window_of(function.op(inst)) {
                addresses.windows.insert(result, window);
            }
            let address = match *function.op(inst) {
                _ if !is_wide(result) => continue,
                Op::Const(literal) => Address::constant(literal.bits()),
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

    fn window_of(&self, op: &Op) -> Option<Window> {
        match *op {
            Op::Share(view) => self.window(view).cloned(),
            Op::Subview(view, start, end) if !self.is_inside(view) => {
                let start = Some(self.of(start)).filter(Address::is_stream)?;
                let len = self.of(end).distance_from(&start).filter(|&len| len > 0)? as u64;
                let is_of_scalars = self.function.ty(view).element()?.as_scalar().is_some();
                is_of_scalars.then_some(Window { view, start, len })
            }
            _ => None,
        }
    }

    pub fn window(&self, view: Value) -> Option<&Window> {
        self.windows.get(&view)
    }

    /// The element `view[index]` as a place in a view from outside the loop.
    pub fn place(&self, view: Value, index: Value) -> Option<(Value, Address)> {
        let Some(window) = self.window(view) else { return (!self.is_inside(view)).then(|| (view, self.of(index))) };
        let index = self.function.literal(index)?.bits();
        (index < window.len).then(|| (window.view, window.address(index)))
    }

    fn is_inside(&self, value: Value) -> bool {
        self.inside.contains(&value)
    }

    pub fn of(&self, index: Value) -> Address {
        match self.function.literal(index) {
            _ if self.is_inside(index) => self.known.get(&index).cloned().unwrap_or(Address::Scattered),
            Some(literal) => Address::constant(literal.bits()),
            None => Address::Fixed(Offset { constant: 0, terms: vec![(index, false)] }),
        }
    }
}

fn sum(a: Address, b: Address, subtract: bool) -> Address {
    let (Some((slope, a)), Some((other_slope, b))) = (a.linear(), b.linear()) else { return Address::Scattered };
    let make = match if subtract { slope - other_slope } else { slope + other_slope } {
        1 => Address::Stream,
        0 => Address::Fixed,
        -1 => Address::Reversed,
        _ => return Address::Scattered,
    };
    let constant = if subtract { a.constant.wrapping_sub(b.constant) } else { a.constant.wrapping_add(b.constant) };
    let mut terms = a.terms.clone();
    terms.extend(b.terms.iter().map(|&(term, is_subtracted)| (term, is_subtracted != subtract)));
    terms.sort_unstable();
    if terms.len() > MAX_TERMS { Address::Scattered } else { make(Offset { constant, terms }) }
}
