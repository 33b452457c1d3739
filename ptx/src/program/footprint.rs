//! The memory that each pass of a loop touches, as polynomials in the counters and in values from before the loop.

use std::collections::{HashMap, HashSet};

use overdub_ir::{Function, FunctionId, Inst, Memory, Op, Overflow, Scalar, Storage, Touch, Type, Value};

use super::polynomial::Polynomial;
use crate::layout::{element, field_offset};

/// A loop's counter, or a stand-in for any index of a subview. It runs from zero, unless it `is_absolute`.
pub struct Counter {
    pub value: Value,
    pub bounds: [Polynomial; 2],
    pub is_signed: bool,
    pub is_absolute: bool,
}

/// `bytes` from `offset` on in a view from before the loop. With no offset it may be anywhere in that.
#[derive(PartialEq)]
pub struct Access {
    pub view: Value,
    pub offset: Option<Polynomial>,
    pub bytes: u64,
    pub writes: bool,
}

pub struct Footprint {
    /// The loop's own is the first.
    pub counters: Vec<Counter>,
    /// Those to storage that the loop writes.
    pub accesses: Vec<Access>,
    pub written: HashSet<Storage>,
    numbers: HashMap<Value, Polynomial>,
}

struct Finder<'a> {
    function: &'a Function,
    captured: &'a [Value],
    footprint: Footprint,
    /// For a view that is cut in the loop: the view that it is of, and its offset there in bytes.
    cuts: HashMap<Value, (Value, Polynomial)>,
}

impl Footprint {
    /// What `inst`, a `For` that uses `captured`, touches. The error says why its passes can't run side by side.
    pub fn of(
        function: &Function,
        memory: &Memory<'_>,
        inst: Inst,
        captured: &[Value],
    ) -> Result<Footprint, &'static str> {
        let storage = |value| memory.storage(FunctionId::ENTRY, value);
        let changes = memory.touches_within(FunctionId::ENTRY, inst).filter(|touch| touch.1.intersects(Touch::CHANGE));
        let mut written = HashSet::new();
        for (own, touch) in changes {
            let mut outside = captured.iter().filter(|&&value| storage(value) == Some(own)).peekable();
            written.extend(outside.peek().map(|_| own));
            let resizes = touch.intersects(Touch::RESIZE | Touch::FREE);
            if outside.any(|&value| resizes || !matches!(function.ty(value), Type::View(..))) {
                return Err("it grows, shrinks or drops a `Vec` from outside it");
            }
        }
        let footprint = Footprint { counters: Vec::new(), accesses: Vec::new(), written, numbers: HashMap::new() };
        let mut finder = Finder { function, captured, footprint, cuts: HashMap::new() };
        for inner in function.walk_from(inst) {
            finder.follow(inner, inner == inst);
            for (own, touch) in memory.touches(FunctionId::ENTRY, inner) {
                if !finder.footprint.written.contains(&own) || !touch.intersects(Touch::READ | Touch::WRITE) {
                    continue;
                }
                let (writes, known) = (touch.contains(Touch::WRITE), finder.access(inner));
                let counter = finder.footprint.counters[0].value;
                let accesses = match known {
                    Some((_, offset, _)) if writes && offset.degree(|value| value == counter) == 0 => {
                        return Err("every pass writes the same elements");
                    }
                    Some((view, offset, bytes)) => vec![Access { view, offset: Some(offset), bytes, writes }],
                    None if writes => return Err("it writes at an index that doesn't step evenly with the counters"),
                    None => {
                        let views = captured.iter().filter(|&&value| storage(value) == Some(own));
                        views.map(|&view| Access { view, offset: None, bytes: 0, writes }).collect()
                    }
                };
                for access in accesses {
                    if !finder.footprint.accesses.contains(&access) {
                        finder.footprint.accesses.push(access);
                    }
                }
            }
        }
        Ok(finder.footprint)
    }

    /// The polynomial of a value that is computed in the loop.
    pub fn number(&self, value: Value) -> Option<&Polynomial> {
        self.numbers.get(&value)
    }

    pub fn degree(&self, number: &Polynomial) -> usize {
        number.degree(|value| self.counters.iter().any(|counter| counter.value == value))
    }
}

impl Finder<'_> {
    fn number(&self, value: Value) -> Option<Polynomial> {
        self.function.scalar(value).filter(|ty| ty.is_int())?;
        match self.function.literal(value) {
            Some(literal) => Some(Polynomial::constant(literal.as_int()? as u64)),
            None if self.captured.contains(&value) => Some(Polynomial::variable(value)),
            None => self.footprint.number(value).cloned(),
        }
    }

    fn cut(&self, view: Value) -> Option<(Value, Polynomial)> {
        if self.captured.contains(&view) { Some((view, Polynomial::default())) } else { self.cuts.get(&view).cloned() }
    }

    /// The cut that starts at an element of `view`.
    fn at(&self, view: Value, index: &Polynomial) -> Option<(Value, Polynomial)> {
        let (whole, offset) = self.cut(view)?;
        Some((whole, offset.plus(element(self.function.ty(view)).size() as i64, index)))
    }

    fn follow(&mut self, inst: Inst, is_outermost: bool) {
        let (function, result) = (self.function, self.function.results(inst).first().copied());
        let cut = match *function.op(inst) {
            Op::For { start, end, body, .. } => {
                return self.count(function.params(body)[0], [start, end], is_outermost);
            }
            Op::Share(view) => self.cut(view),
            Op::Subview(view, start, _) => self.number(start).and_then(|start| self.at(view, &start)),
            Op::Part(view, index, field, _) => self.number(index).and_then(|index| self.at(view, &index)).map(|cut| {
                (cut.0, cut.1.plus(1, &Polynomial::constant(field_offset(element(function.ty(view)), field))))
            }),
            _ => {
                let number = self.arithmetic(inst).filter(|own| own.is_small() && self.footprint.degree(own) <= 1);
                return self.footprint.numbers.extend(result.zip(number));
            }
        };
        self.cuts.extend(result.zip(cut));
    }

    fn arithmetic(&self, inst: Inst) -> Option<Polynomial> {
        let (function, number) = (self.function, |value| self.number(value));
        let ty = function.scalar(*function.results(inst).first()?).filter(|ty| ty.is_int())?;
        // A narrower type wraps elsewhere than the polynomial does.
        let is_wide = ty.bits() == 64;
        Some(match *function.op(inst) {
            _ if !is_wide && function.overflow(inst) == Overflow::Wrap => return None,
            Op::Add(a, b) => number(a)?.plus(1, &number(b)?),
            Op::Sub(a, b) => number(a)?.plus(-1, &number(b)?),
            Op::Mul(a, b) => number(a)?.times(&number(b)?),
            Op::Shl(a, by) if is_wide => {
                Polynomial::default().plus(1 << (function.literal(by)?.bits() % 64), &number(a)?)
            }
            Op::Cast(a, _) => number(a)?,
            _ => return None,
        })
    }

    fn count(&mut self, value: Value, bounds: [Value; 2], is_outermost: bool) {
        let [Some(start), Some(end)] = bounds.map(|bound| self.number(bound)) else { return assert!(!is_outermost) };
        let is_absolute = self.footprint.degree(&end.clone().plus(-1, &start)) > 0;
        let number = Polynomial::variable(value).plus(i64::from(!is_absolute), &start);
        let is_signed = self.function.scalar(value).is_some_and(Scalar::is_signed);
        self.footprint.counters.push(Counter { value, bounds: [start, end], is_signed, is_absolute });
        self.footprint.numbers.insert(value, number);
    }

    /// A number from before the loop that the length of a cut view is at most, as that of a chunk is.
    fn most_elements(&self, view: Value) -> Option<Polynomial> {
        let (function, fixed) = (self.function, |own: Polynomial| (self.footprint.degree(&own) == 0).then_some(own));
        match *function.definition(view).filter(|_| !self.captured.contains(&view))? {
            Op::Part(.., count) => Some(Polynomial::constant(count.into())),
            Op::Subview(_, start, end) => {
                let exact =
                    self.number(start).zip(self.number(end)).and_then(|(start, end)| fixed(end.plus(-1, &start)));
                exact.or_else(|| {
                    let &Op::Add(a, b) = function.definition(end)? else { return None };
                    let len = [(a, b), (b, a)].into_iter().find(|pair| pair.0 == start)?.1;
                    let &Op::Min(a, b) = function.definition(len)? else { return None };
                    [a, b].into_iter().find_map(|limit| fixed(self.number(limit)?))
                })
            }
            _ => None,
        }
    }

    /// The view, offset and size of a load or a store.
    fn access(&mut self, inst: Inst) -> Option<(Value, Polynomial, u64)> {
        let (Op::Load(view, index) | Op::Store(view, index, _)) = *self.function.op(inst) else { return None };
        let bytes = element(self.function.ty(view)).size();
        let index = self.number(index).or_else(|| {
            let mut owner = view;
            while let Some(&Op::Share(source)) =
                self.function.definition(owner).filter(|_| !self.captured.contains(&owner))
            {
                owner = source;
            }
            let bounds = [Polynomial::default(), self.most_elements(owner)?];
            if self.footprint.counters.iter().all(|counter| counter.value != owner) {
                self.footprint.counters.push(Counter { value: owner, bounds, is_signed: false, is_absolute: false });
            }
            Some(Polynomial::variable(owner))
        });
        self.at(view, &index?).map(|(whole, offset)| (whole, offset, bytes))
    }
}
