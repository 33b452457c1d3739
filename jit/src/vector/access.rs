//! Finds how each index in a loop depends on the loop's counter, and on the counters of the loops in it.

use std::collections::{BTreeMap, HashMap, HashSet};

use overdub_ir::{Function, Inst, Op, Region, Value};

use super::sum::Sum;

/// A ring has a whole number of the widest vectors, and no more lanes than a block can have.
pub const RING_LENGTHS: [u64; 3] = [16, 32, 64];

/// `offset + slope * counter`, plus a stride for each pass that an inner loop has made. All are fixed during the loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Linear {
    pub offset: Sum,
    pub slope: Sum,
    pub strides: Vec<(Inst, Sum)>,
}

/// How an index moves from one pass to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Forward,
    Reversed,
    Fixed,
    Strided,
}

impl Linear {
    pub fn pace(&self) -> Pace {
        match self.slope.as_constant() {
            Some(1) => Pace::Forward,
            Some(-1) => Pace::Reversed,
            Some(0) => Pace::Fixed,
            _ => Pace::Strided,
        }
    }

    /// Whether the loop reaches consecutive elements, or just one.
    pub fn is_dense(&self) -> bool {
        self.strides.is_empty() && self.pace() != Pace::Strided
    }

    fn is_stream(&self) -> bool {
        self.is_dense() && self.pace() != Pace::Fixed
    }

    /// How far this is past `other`, if that is the same on every pass and known now.
    pub fn distance_from(&self, other: &Linear) -> Option<i64> {
        let is_parallel = self.slope == other.slope && self.strides == other.strides;
        self.offset.minus(&other.offset).as_constant().filter(|_| is_parallel)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Linear(Linear),
    /// The counter plus `offset`, modulo `len`, in a view that the loop writes in that way.
    Ring {
        offset: Sum,
        len: u64,
    },
    Scattered,
}

impl Address {
    pub fn linear(&self) -> Option<&Linear> {
        if let Address::Linear(linear) = self { Some(linear) } else { None }
    }

    /// Whether neighbouring passes reach different elements, in an order that vector code can store.
    pub fn can_be_written(&self) -> bool {
        matches!(self, Address::Ring { .. }) || self.linear().is_some_and(Linear::is_stream)
    }
}

/// A subview of a fixed length that moves with the counter, as `windows` makes.
#[derive(Clone)]
pub struct Window {
    /// The view from outside the loop.
    pub view: Value,
    start: Linear,
    pub len: u64,
}

impl Window {
    pub fn address(&self, index: u64) -> Address {
        Address::Linear(Linear { offset: self.start.offset.plus(&Sum::constant(index)), ..self.start.clone() })
    }
}

pub struct Addresses<'a> {
    function: &'a Function,
    counter: Value,
    inside: HashSet<Value>,
    /// The inner `For`s whose bounds are fixed during the loop, by their counters.
    counted: BTreeMap<Value, Inst>,
    sums: HashMap<Value, Sum>,
    /// The indices that go round, each with its offset and its period.
    cycles: HashMap<Value, (Sum, u64)>,
    /// The views that are written at such indices, and the one period that they share.
    rings: (HashSet<Value>, Option<u64>),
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
        let (counted, cycles, rings, windows) = Default::default();
        let sums = HashMap::from([(counter, Sum::of(counter))]);
        let mut addresses = Addresses { function, counter, inside, counted, sums, cycles, rings, windows };
        function.walk(body).for_each(|inst| addresses.learn(inst));
        addresses
    }

    fn learn(&mut self, inst: Inst) {
        let (function, op) = (self.function, self.function.op(inst));
        match (op, function.results(inst)) {
            (&Op::For { body, .. }, _) if self.fixed_bounds(inst).is_some() => {
                let counter = function.params(body)[0];
                self.counted.insert(counter, inst);
                self.sums.insert(counter, Sum::of(counter));
            }
            (&Op::Store(view, index, _), _) => {
                if let Some(&(_, len)) = self.cycles.get(&index)
                    && *self.rings.1.get_or_insert(len) == len
                {
                    self.rings.0.insert(view);
                }
            }
            (_, &[result]) => {
                let is_wide = self.is_wide(result);
                self.windows.extend(self.window_of(op).map(|window| (result, window)));
                self.cycles.extend(self.cycle_of(op).map(|cycle| (result, cycle)));
                self.sums.extend(is_wide.then(|| Some((result, self.sum_of(op).filter(Sum::is_small)?))).flatten());
            }
            _ => {}
        }
    }

    fn is_wide(&self, value: Value) -> bool {
        self.function.scalar(value).is_some_and(|ty| ty.is_int() && ty.bits() == 64)
    }

    fn sum_of(&self, op: &Op) -> Option<Sum> {
        Some(match *op {
            Op::Add(a, b) => self.sum(a)?.plus(&self.sum(b)?),
            Op::Sub(a, b) => self.sum(a)?.minus(&self.sum(b)?),
            Op::Mul(a, b) => self.sum(a)?.times(&self.sum(b)?),
            Op::Shl(a, by) => self.sum(a)?.times(&Sum::constant(1 << (self.function.literal(by)?.bits() % 64))),
            // The narrow values that have a sum are counters, constants and values from outside.
            Op::Cast(value, _) if self.function.scalar(value)?.is_int() => self.sum(value)?,
            _ => return None,
        })
    }

    fn cycle_of(&self, op: &Op) -> Option<(Sum, u64)> {
        match *op {
            Op::And(a, b) => [(a, b), (b, a)].into_iter().find_map(|(index, mask)| {
                let len =
                    self.function.literal(mask)?.bits().checked_add(1).filter(|len| RING_LENGTHS.contains(len))?;
                let index = self.linear(index).filter(|index| index.is_dense() && index.pace() == Pace::Forward)?;
                Some((index.offset, len))
            }),
            Op::Cast(value, to) if to.is_int() => self.cycles.get(&value).cloned(),
            _ => None,
        }
    }

    fn window_of(&self, op: &Op) -> Option<Window> {
        match *op {
            Op::Share(view) => self.window(view).cloned(),
            Op::Subview(view, start, end) if !self.is_inside(view) => {
                let start = self.linear(start).filter(Linear::is_stream)?;
                let len = self.linear(end)?.distance_from(&start).filter(|&len| len > 0)? as u64;
                let is_of_scalars = self.function.ty(view).element()?.as_scalar().is_some();
                is_of_scalars.then_some(Window { view, start, len })
            }
            _ => None,
        }
    }

    pub fn window(&self, view: Value) -> Option<&Window> {
        self.windows.get(&view)
    }

    /// The start and the end of the inner loop `inst`, if it is a `For` that has the same ones on every pass.
    pub fn fixed_bounds(&self, inst: Inst) -> Option<[Sum; 2]> {
        let Op::For { start, end, .. } = *self.function.op(inst) else { return None };
        Some([self.fixed(start)?, self.fixed(end)?])
    }

    /// The element `view[index]` as a place in a view from outside the loop.
    pub fn place(&self, view: Value, index: Value) -> Option<(Value, Address)> {
        let (mut view, address) = match self.window(view) {
            Some(window) => {
                let index =
                    self.function.literal(index).map(|index| index.bits()).filter(|&index| index < window.len)?;
                (window.view, window.address(index))
            }
            None if self.is_inside(view) => return None,
            None => (view, self.linear(index).map_or(Address::Scattered, Address::Linear)),
        };
        while let Some(&Op::Share(inner)) = self.function.definition(view) {
            view = inner;
        }
        Some(match self.cycles.get(&index).cloned() {
            Some((offset, len)) if self.rings.0.contains(&view) && self.rings.1 == Some(len) => {
                (view, Address::Ring { offset, len })
            }
            _ => (view, address),
        })
    }

    fn is_inside(&self, value: Value) -> bool {
        self.inside.contains(&value)
    }

    fn fixed(&self, value: Value) -> Option<Sum> {
        match self.function.literal(value) {
            Some(literal) => Some(Sum::constant(literal.as_int()? as u64)),
            None => (!self.is_inside(value)).then(|| Sum::of(value)),
        }
    }

    fn sum(&self, value: Value) -> Option<Sum> {
        self.sums.get(&value).cloned().or_else(|| self.fixed(value))
    }

    fn linear(&self, index: Value) -> Option<Linear> {
        let sum = self.sum(index)?;
        let mut counters = Vec::new();
        for (mut factors, _) in sum.terms() {
            factors.retain(|factor| self.is_inside(*factor));
            (factors.len() <= 1).then(|| counters.extend(factors))?;
        }
        let [slope, mut offset] = sum.split(self.counter);
        let mut strides = Vec::new();
        for (&counter, &inst) in self.counted.iter().filter(|(counter, _)| counters.contains(counter)) {
            let ([stride, rest], [start, _]) = (offset.split(counter), self.fixed_bounds(inst)?);
            offset = rest.plus(&stride.times(&start));
            strides.push((inst, stride));
        }
        Some(Linear { offset, slope, strides })
    }
}
