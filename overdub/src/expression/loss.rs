//! A mean error over samples, computed with the expression so that no prediction is stored.

use std::fmt;

use overdub_ir::{Literal, Result, Scalar};

use super::meaning::{BothTypes, Meaning};
use super::{By, Expression, Language, Operator, Workspace, mismatch};
use crate::array::Float;

/// How many partial sums there are. Row `i` goes to number `i % LANES`, whatever the tiles and the vectors.
const LANES: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Sum([f64; LANES]);

#[inline]
fn widen<T: Float>(value: T) -> f64 {
    if T::TYPE == Scalar::F32 {
        f32::from_bits(value.into_bits() as u32).into()
    } else {
        f64::from_bits(value.into_bits())
    }
}

fn narrow<T: Float>(value: f64) -> T {
    T::from_bits(Literal::from_float(T::TYPE, value).bits())
}

impl Sum {
    /// `terms` start at a row that is a multiple of [`LANES`].
    fn add<T: Float>(&mut self, terms: &[T]) {
        let (mut sums, (blocks, rest)) = (self.0, terms.as_chunks::<LANES>());
        for block in blocks {
            sums.iter_mut().zip(block).for_each(|(sum, &term)| *sum += widen(term));
        }
        self.0 = sums;
        self.0.iter_mut().zip(rest).for_each(|(sum, &term)| *sum += widen(term));
    }

    fn total(self) -> f64 {
        self.0.into_iter().sum()
    }
}

/// Samples, and how to score an expression on them: the mean of a term for each row. A [`Workspace`] computes it.
///
/// The terms are added as `f64`s in a fixed order, so the evaluator, the vector width and the threads change no bit.
///
/// ```
/// use overdub::expression::{Expression, Loss, Workspace};
///
/// let (features, targets) = ([[1.0, 2.0]], [2.0, 4.0]);
/// let (line, loss): (Expression, _) = ("3 * x".parse()?, Loss::squared(&features, &targets)?);
/// let mut slopes = [0.0];
/// assert_eq!(Workspace::new().loss_and_grad(&line, &loss, &mut slopes)?, 2.5);
/// assert_eq!(slopes, [5.0]);
/// # Ok::<(), overdub::Error>(())
/// ```
#[derive(Clone)]
pub struct Loss<'a, T = f64> {
    features: Vec<&'a [T]>,
    targets: &'a [T],
    weights: Option<&'a [T]>,
    /// What the sum is divided by.
    total_weight: f64,
    term: &'static Meaning,
}

/// Each fails unless there is at least one target, and each feature has as many rows.
impl<'a, T: Float> Loss<'a, T> {
    /// The mean squared error.
    pub fn squared(features: &'a [impl AsRef<[T]>], targets: &'a [T]) -> Result<Self> {
        static TERM: BothTypes = BothTypes::new();
        let term = || Meaning::of("squared_error", T::TYPE, 2, None, &|x| Operator::Square.emit(&[x[0] - x[1]]));
        Loss::new(TERM.get(T::TYPE, term), features, targets)
    }

    /// The mean absolute error.
    pub fn absolute(features: &'a [impl AsRef<[T]>], targets: &'a [T]) -> Result<Self> {
        static TERM: BothTypes = BothTypes::new();
        let term = || Meaning::of("absolute_error", T::TYPE, 2, None, &|x| (x[0] - x[1]).abs());
        Loss::new(TERM.get(T::TYPE, term), features, targets)
    }

    /// The mean of `term(prediction, target)`.
    pub fn custom(term: Operator, features: &'a [impl AsRef<[T]>], targets: &'a [T]) -> Result<Self> {
        term.check_arity(2)?;
        Language::<T>::new().admit(term)?;
        Loss::new(term.meaning(T::TYPE), features, targets)
    }

    fn new(term: &'static Meaning, features: &'a [impl AsRef<[T]>], targets: &'a [T]) -> Result<Self> {
        let (features, rows): (Vec<&[T]>, _) = (features.iter().map(AsRef::as_ref).collect(), targets.len());
        if let Some(odd) = features.iter().position(|column| column.len() != rows) {
            return Err(mismatch(format!(
                "feature {odd} has {} rows, but there are {rows} targets",
                features[odd].len()
            )));
        } else if rows == 0 {
            return Err(mismatch("a loss needs at least one row"));
        }
        Ok(Loss { features, targets, weights: None, total_weight: rows as f64, term })
    }

    /// The weighted mean.
    ///
    /// # Errors
    /// There is not one weight for each row, one is negative, or their sum is not positive and finite.
    pub fn weighted(self, weights: &'a [T]) -> Result<Self> {
        let mut sum = Sum::default();
        sum.add(weights);
        let (total_weight, rows) = (sum.total(), self.targets.len());
        if weights.len() != rows {
            return Err(mismatch(format!("there are {} weights for {rows} targets", weights.len())));
        } else if !total_weight.is_finite() || total_weight == 0.0 || weights.iter().any(|&weight| widen(weight) < 0.0)
        {
            return Err(mismatch("weights must be finite and not negative, and not all zero"));
        }
        Ok(Loss { weights: Some(weights), total_weight, ..self })
    }
}

/// If [early exit](Self::early_exit) stops a loss, it is infinite, so that it ranks last, and its derivatives are NaN.
impl Workspace {
    /// The loss of `expression`.
    ///
    /// # Errors
    /// The count of features is wrong, or a custom operator fails.
    pub fn loss<T: Float>(&mut self, expression: &Expression<T>, loss: &Loss<'_, T>) -> Result<T> {
        self.loss_and_slopes(expression, loss, None)
    }

    /// The loss of `expression`. `slopes` gets its derivative by each of [`Expression::constants`].
    ///
    /// # Errors
    /// Those of [`loss`](Self::loss), `slopes` has the wrong length, or a custom operator has no derivative.
    pub fn loss_and_grad<T: Float>(
        &mut self,
        expression: &Expression<T>,
        loss: &Loss<'_, T>,
        slopes: &mut [T],
    ) -> Result<T> {
        self.loss_and_slopes(expression, loss, Some(slopes))
    }

    /// The loss of each expression, across threads.
    ///
    /// # Errors
    /// The error of the first expression that has one.
    pub fn losses<T: Float>(&mut self, population: &[Expression<T>], loss: &Loss<'_, T>) -> Result<Vec<T>> {
        self.map(population, |workspace, expression| workspace.loss(expression, loss)).into_iter().collect()
    }

    fn loss_and_slopes<T: Float>(
        &mut self,
        expression: &Expression<T>,
        loss: &Loss<'_, T>,
        slopes: Option<&mut [T]>,
    ) -> Result<T> {
        let (tree, feature_count) = (expression.tree.compacted(), loss.features.len());
        expression.check_feature_count(feature_count)?;
        if let Some(slopes) = slopes.as_ref().filter(|slopes| slopes.len() != tree.constant_count()) {
            return Err(mismatch(format!("{} constants don't fit {} slopes", tree.constant_count(), slopes.len())));
        }
        let slopes = slopes.unwrap_or_default();
        let (recorder, exits_early) = self.recorder()?;
        let operands = [recorder.record(&tree, T::TYPE, exits_early)?, recorder.tape.column(feature_count)];
        recorder.check(operands[0])?;
        let term = recorder.tape.apply(&loss.term.stencil, &operands)?;
        let weight = loss.weights.map(|_| recorder.tape.column(feature_count + 1));
        let weigh = |weight| recorder.tape.apply(&Operator::Mul.meaning(T::TYPE).stencil, &[term, weight]);
        let weighted = weight.map_or(Ok(term), weigh)?;
        recorder.output(weighted)?;
        if !slopes.is_empty() {
            let change = weight.unwrap_or_else(|| recorder.number(1.0));
            let seed = recorder.pass_back(loss.term, &operands, 0, [term, change])?;
            recorder.output_slopes(&tree, By::Constants, slopes.len(), seed)?;
        }

        let mut sums = std::mem::take(&mut self.sums);
        sums.clear();
        sums.resize(1 + slopes.len(), Sum::default());
        let column = |number: usize| match number.checked_sub(feature_count) {
            None => loss.features[number],
            Some(0) => loss.targets,
            Some(_) => loss.weights.unwrap_or_default(),
        };
        let outcome = self.run(loss.targets.len(), sums.len(), column, [], |tile| {
            sums.iter_mut().enumerate().for_each(|(output, sum)| sum.add(tile.output::<T>(output)));
        });
        self.sums = sums;
        let is_complete = outcome?.is_complete();
        let mean = |sum: &Sum, otherwise| narrow(if is_complete { sum.total() / loss.total_weight } else { otherwise });
        slopes.iter_mut().zip(&self.sums[1..]).for_each(|(slope, sum)| *slope = mean(sum, f64::NAN));
        Ok(mean(&self.sums[0], f64::INFINITY))
    }
}

impl<T> fmt::Debug for Loss<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loss({}, {} rows)", self.term.module.entry().name(), self.targets.len())
    }
}
