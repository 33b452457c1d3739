//! Writes an expression onto a tape, with its derivatives and its checks. Both evaluators run that tape.

use overdub_ir::{Literal, Result, Scalar};
use overdub_jit::Options;
use overdub_jit::tape::{Source, Tape};
use smallvec::SmallVec;

use super::meaning::{BothTypes, Meaning};
use super::tree::{Item, Place, Tree};
use super::{By, Operator};

/// It keeps its memory from one expression to the next.
pub struct Recorder {
    pub tape: Tape,
    ty: Scalar,
    /// The value of each entry.
    values: Vec<Source>,
    /// The values that wait for their operator.
    stack: Vec<Source>,
    /// For each entry, whether a derivative passes through it, and the change of the result for a change of its value.
    changes: Vec<(bool, Option<Source>)>,
    /// The derivative by each feature or constant.
    slopes: Vec<Option<Source>>,
    /// While checks are on: zero, but NaN in each row where a value is not finite.
    alarm: Option<Source>,
}

/// Whether the result of `operator` is surely not finite if its operand at `place` is not.
fn passes_on_faults(operator: Operator, place: usize) -> bool {
    use Operator::*;
    matches!((operator, place), (Add | Sub | Mul | MulAdd | Neg | Abs | Square | Sqrt | Ln | Sin | Cos, _) | (Div, 0))
}

impl Recorder {
    pub fn new(options: Options) -> Result<Recorder> {
        let (values, stack, changes, slopes) = Default::default();
        Ok(Recorder { tape: Tape::new(options)?, ty: Scalar::F64, values, stack, changes, slopes, alarm: None })
    }

    pub fn number(&mut self, value: f64) -> Source {
        self.tape.scalar(Literal::from_float(self.ty, value).bits())
    }

    /// Starts the tape afresh with the compact `tree`, and returns its value.
    pub fn record(&mut self, tree: &Tree, ty: Scalar, has_checks: bool) -> Result<Source> {
        self.tape.restart(ty);
        self.values.clear();
        self.stack.clear();
        self.ty = ty;
        self.alarm = has_checks.then(|| self.number(0.0));
        for entry in tree.entries() {
            let value = match entry.item() {
                Item::Constant(bits) => self.tape.scalar(bits),
                Item::Variable(feature) => self.tape.column(feature as usize),
                Item::Link(target) => self.values[target as usize],
                Item::Operator(operator) => {
                    let first = self.stack.len() - entry.arity();
                    for place in (0..entry.arity()).filter(|&place| has_checks && !passes_on_faults(operator, place)) {
                        self.check(self.stack[first + place])?;
                    }
                    let operands = &self.stack[first..];
                    let value = self.tape.apply(&self.cheapest(operator, operands).meaning(ty).stencil, operands)?;
                    self.stack.truncate(first);
                    value
                }
            };
            self.values.push(value);
            self.stack.push(value);
        }
        Ok(self.stack[0])
    }

    /// A power of 2 has the bits of a square, which takes a hundredth of the instructions.
    #[inline]
    fn cheapest(&self, operator: Operator, operands: &[Source]) -> Operator {
        let is_two = |source| self.tape.bits(source) == Some(Literal::from_float(self.ty, 2.0).bits());
        if operator == Operator::Pow && is_two(operands[1]) { Operator::Square } else { operator }
    }

    /// Has the alarm go off where `value` is not finite, if checks are on.
    pub fn check(&mut self, value: Source) -> Result<()> {
        static CHECK: BothTypes = BothTypes::new();
        let (Some(alarm), ty) = (self.alarm, self.ty) else { return Ok(()) };
        let is_finite = |bits| Literal::from_bits(ty, bits).as_float().is_some_and(f64::is_finite);
        if !self.tape.bits(value).is_some_and(is_finite) {
            let check = CHECK.get(ty, || Meaning::of("check", ty, 2, None, &|x| x[0].mul_add(0.0, x[1])));
            self.alarm = Some(self.tape.apply(&check.stencil, &[value, alarm])?);
        }
        Ok(())
    }

    /// Makes `value` the next output, and checks it.
    pub fn output(&mut self, value: Source) -> Result<()> {
        self.tape.output(value);
        self.check(value)
    }

    /// Makes the alarm the last output, if checks are on.
    pub fn finish(&mut self) -> &Tape {
        self.alarm.take().into_iter().for_each(|alarm| self.tape.output(alarm));
        &self.tape
    }

    /// What `change` of the `result` of `meaning` passes on to its operand at `place`.
    pub fn pass_back(
        &mut self,
        meaning: &'static Meaning,
        operands: &[Source],
        place: usize,
        [result, change]: [Source; 2],
    ) -> Result<Option<Source>> {
        let arguments: SmallVec<[Source; 8]> = operands.iter().copied().chain([result, change]).collect();
        meaning.slope(place)?.map(|slope| self.tape.apply(slope, &arguments)).transpose()
    }

    fn sum(&mut self, total: Option<Source>, term: Source) -> Result<Source> {
        total.map_or(Ok(term), |total| self.tape.apply(&Operator::Add.meaning(self.ty).stencil, &[total, term]))
    }

    fn add_change(&mut self, place: Place, term: Source) -> Result<()> {
        self.changes[place as usize].1 = Some(self.sum(self.changes[place as usize].1, term)?);
        Ok(())
    }

    /// Outputs `seed` times the derivative of the tree that was recorded, by each of its `count` features or constants.
    pub fn output_slopes(&mut self, tree: &Tree, by: By, count: usize, seed: Option<Source>) -> Result<()> {
        self.changes.clear();
        for (entry, place) in tree.entries().iter().zip(0..) {
            let is_active = match entry.item() {
                Item::Constant(_) => by == By::Constants,
                Item::Variable(_) => by == By::Variables,
                _ => tree.children_reversed(place).any(|child| self.changes[child as usize].0),
            };
            self.changes.push((is_active, None));
        }
        self.changes[tree.root() as usize].1 = seed;
        self.slopes.clear();
        self.slopes.resize(count, None);
        let mut constant = count;
        for place in (0..tree.entries().len() as Place).rev() {
            match (tree.entry(place).item(), self.changes[place as usize]) {
                (Item::Constant(_), (true, change)) => {
                    constant -= 1;
                    self.slopes[constant] = change;
                }
                (Item::Variable(feature), (true, Some(change))) => {
                    self.slopes[feature as usize] = Some(self.sum(self.slopes[feature as usize], change)?);
                }
                (Item::Operator(operator), (true, Some(change))) => {
                    self.differentiate(tree, place, operator, change)?
                }
                _ => {}
            }
        }
        for number in 0..count {
            let slope = self.slopes[number].unwrap_or_else(|| self.number(0.0));
            self.output(slope)?;
        }
        Ok(())
    }

    fn differentiate(&mut self, tree: &Tree, place: Place, operator: Operator, change: Source) -> Result<()> {
        let (children, ends) = (tree.children(place), [self.values[place as usize], change]);
        let operands: SmallVec<[Source; 4]> = children.iter().map(|&child| self.values[child as usize]).collect();
        for (number, &child) in children.iter().enumerate() {
            let operator = if number == 0 { self.cheapest(operator, &operands) } else { operator };
            if self.changes[child as usize].0
                && let Some(term) =
                    self.pass_back(operator.meaning(self.ty), &operands[..operator.arity()], number, ends)?
            {
                self.add_change(child, term)?;
            }
        }
        Ok(())
    }
}
