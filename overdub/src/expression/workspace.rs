//! Evaluation: values and gradients of one expression, and work on many across threads.

use std::cell::Cell;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use overdub_ir::Result;
use overdub_jit::tape::{Evaluator, Statistics, Strategy, Tile};
use overdub_jit::{Options, Vectors};

use super::record::Recorder;
use super::{Expression, mismatch};
use crate::array::Float;
use crate::array::engine::helpers::run_with_helpers;

/// What a gradient is taken by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum By {
    /// Each of [`Expression::variables`].
    Variables,
    /// Each of [`Expression::constants`].
    Constants,
}

/// How an evaluation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// Every row was computed.
    Complete,
    /// [Early exit](Workspace::early_exit) stopped it. The results from `row` on are unspecified.
    Incomplete {
        /// The first row in which a value is infinite or NaN.
        row: usize,
    },
}

impl Outcome {
    /// Whether every row was computed.
    pub fn is_complete(self) -> bool {
        self == Outcome::Complete
    }
}

/// The settings, memory and compiled code for evaluating expressions.
///
/// A plan evaluator starts at once, and allocates nothing once the workspace has held as much. The compiler takes over
/// where the rows or the reuse pay for it. Code is kept by structure, so new constants and new data reuse it.
///
/// *Features* are one column for each of [`Expression::variables`], all of one length.
///
/// ```
/// use overdub::expression::{By, Expression, Workspace};
///
/// let area: Expression = "x * y".parse()?;
/// let (mut values, mut slopes) = ([0.0; 2], [0.0; 4]);
/// Workspace::new().value_and_grad_into(&area, &[[2.0, 3.0], [5.0, 7.0]], By::Variables, &mut values, &mut slopes)?;
/// assert_eq!((values, slopes), ([10.0, 21.0], [5.0, 7.0, 2.0, 3.0]));
/// # Ok::<(), overdub::Error>(())
/// ```
#[derive(Default)]
pub struct Workspace {
    settings: Settings,
    recorder: Option<Recorder>,
    evaluator: Evaluator,
    /// The running sums of a loss and its derivatives.
    pub(super) sums: Vec<super::loss::Sum>,
    /// Those of the other threads of [`map`](Self::map).
    helpers: Vec<Workspace>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Settings {
    strategy: Strategy,
    options: Options,
    exits_early: bool,
    threads: Option<usize>,
}

thread_local!(static SPARE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) });

fn with_spare<R>(work: impl FnOnce(&mut Workspace) -> R) -> R {
    let mut workspace = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut workspace);
    let _ = SPARE.try_with(|spare| spare.set(Some(workspace)));
    result
}

/// These use a [`Workspace`] that belongs to the thread.
impl<T: Float> Expression<T> {
    /// The value in each row. There is a column for each variable, and with none there is one row.
    ///
    /// # Errors
    /// Those of [`Workspace::eval_into`].
    pub fn eval(&self, features: &[impl AsRef<[T]>]) -> Result<Vec<T>> {
        let mut values = vec![T::default(); features.first().map_or(1, |column| column.as_ref().len())];
        with_spare(|workspace| workspace.eval_into(self, features, &mut values))?;
        Ok(values)
    }

    /// The value at one point, which has a number for each variable.
    ///
    /// # Errors
    /// Those of [`Workspace::eval_into`].
    pub fn value(&self, point: &[T]) -> Result<T> {
        let mut value = [T::default()];
        with_spare(|workspace| workspace.eval_into(self, point.as_chunks::<1>().0, &mut value))?;
        Ok(value[0])
    }

    /// The value at one point, and the derivative by each variable there.
    ///
    /// # Errors
    /// Those of [`Workspace::value_and_grad_into`].
    pub fn value_and_grad(&self, point: &[T]) -> Result<(T, Vec<T>)> {
        let (mut value, mut slopes) = ([T::default()], vec![T::default(); self.variables().len()]);
        with_spare(|workspace| {
            workspace.value_and_grad_into(self, point.as_chunks::<1>().0, By::Variables, &mut value, &mut slopes)
        })?;
        Ok((value[0], slopes))
    }

    pub(super) fn check_feature_count(&self, count: usize) -> Result<()> {
        match self.variables().len() {
            own if own == count => Ok(()),
            own => Err(mismatch(format!("the expression needs a feature for each variable: {own}, not {count}"))
                .with_help("`Language::with_variables` gives the features their names and their order")),
        }
    }

    fn check_features(&self, features: &[impl AsRef<[T]>], rows: usize) -> Result<()> {
        self.check_feature_count(features.len())?;
        match features.iter().map(|column| column.as_ref().len()).zip(self.variables()).find(|(len, _)| *len != rows) {
            Some((len, name)) => {
                let error = mismatch(format!("the feature `{name}` has the length {len}, not {rows}"));
                Err(error.with_help("every feature has one value for each result"))
            }
            None => Ok(()),
        }
    }
}

impl Workspace {
    /// A workspace that chooses the evaluator, follows IEEE in every row, and has the default [`Options`]' vectors.
    pub fn new() -> Workspace {
        Workspace::default()
    }

    /// Forces one of the evaluators.
    #[must_use]
    pub fn strategy(mut self, strategy: Strategy) -> Workspace {
        self.settings.strategy = strategy;
        self
    }

    /// Forces a vector width. The compiler needs AVX2 or AVX-512, and evaluation fails if the CPU lacks the width.
    #[must_use]
    pub fn vectors(mut self, vectors: Vectors) -> Workspace {
        self.set(Settings { options: Options::new().vectors(vectors), ..self.settings });
        self
    }

    /// Whether to stop at the first row in which any node, derivative or term of a loss is infinite or NaN.
    #[must_use]
    pub fn early_exit(mut self, exits_early: bool) -> Workspace {
        self.settings.exits_early = exits_early;
        self
    }

    /// The most threads that [`map`](Self::map) and [`losses`](Self::losses) use. The default is all of rayon's current pool.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Workspace {
        self.settings.threads = Some(threads);
        self
    }

    fn set(&mut self, settings: Settings) {
        self.recorder.take_if(|_| settings.options != self.settings.options);
        self.settings = settings;
    }

    /// What it has done so far, on all threads.
    pub fn statistics(&self) -> Statistics {
        self.helpers.iter().map(Workspace::statistics).fold(self.evaluator.statistics(), |mut total, own| {
            total.compilations += own.compilations;
            total.compiled_rows += own.compiled_rows;
            total.planned_rows += own.planned_rows;
            total
        })
    }

    /// Computes a value for each row.
    ///
    /// # Errors
    /// The count or the lengths of the features are wrong, or a custom operator fails.
    pub fn eval_into<T: Float>(
        &mut self,
        expression: &Expression<T>,
        features: &[impl AsRef<[T]>],
        values: &mut [T],
    ) -> Result<Outcome> {
        expression.check_features(features, values.len())?;
        let (recorder, exits_early) = self.recorder()?;
        let value = recorder.record(&expression.tree.compacted(), T::TYPE, exits_early)?;
        recorder.output(value)?;
        self.run(values.len(), 1, |feature| features[feature].as_ref(), [values], |_| ())
    }

    /// Computes a value and its derivatives for each row. `slopes` gets all the rows of the first derivative, then those of the
    /// second, and so on.
    ///
    /// # Errors
    /// Those of [`eval_into`](Self::eval_into), `slopes` has the wrong length, or a custom operator has no derivative.
    pub fn value_and_grad_into<T: Float>(
        &mut self,
        expression: &Expression<T>,
        features: &[impl AsRef<[T]>],
        by: By,
        values: &mut [T],
        slopes: &mut [T],
    ) -> Result<Outcome> {
        let (rows, tree) = (values.len(), expression.tree.compacted());
        expression.check_features(features, rows)?;
        let count = if by == By::Variables { features.len() } else { tree.constant_count() };
        if Some(slopes.len()) != count.checked_mul(rows) {
            return Err(mismatch(format!("{count} derivatives in {rows} rows don't fit {} slopes", slopes.len())));
        }
        let (recorder, exits_early) = self.recorder()?;
        let (value, one) = (recorder.record(&tree, T::TYPE, exits_early)?, recorder.number(1.0));
        recorder.output(value)?;
        recorder.output_slopes(&tree, by, count, Some(one))?;
        let stored = [values].into_iter().chain(slopes.chunks_exact_mut(rows.max(1)));
        self.run(rows, 1 + count, |feature| features[feature].as_ref(), stored, |_| ())
    }

    /// Runs `work` on each item, such as the members of a population, across threads. Each thread has a workspace with these
    /// settings, which is kept for the next time. The results are in the order of the items.
    pub fn map<I, R>(&mut self, items: I, work: impl Fn(&mut Workspace, I::Item) -> R + Sync) -> Vec<R>
    where
        I: IntoIterator<IntoIter: Send>,
        R: Send,
    {
        let items = items.into_iter();
        let most = self.settings.threads.unwrap_or(usize::MAX).min(items.size_hint().1.unwrap_or(usize::MAX));
        if most <= 1 {
            return items.map(|item| work(self, item)).collect();
        }
        let (mut helpers, settings) = (std::mem::take(&mut self.helpers), self.settings);
        let count = most.min(rayon_core::current_num_threads()) - 1;
        helpers.resize_with(helpers.len().max(count), Workspace::new);
        let (items, results) = (Mutex::new(items.enumerate().fuse()), Mutex::new(Vec::new()));
        let share = |workspace: &mut Workspace| {
            let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
            let own: Vec<_> = std::iter::from_fn(next).map(|(place, item)| (place, work(workspace, item))).collect();
            results.lock().unwrap_or_else(PoisonError::into_inner).extend(own);
        };
        helpers.iter_mut().for_each(|helper| helper.set(settings));
        let workspaces: Vec<_> = std::iter::once(&mut *self).chain(&mut helpers).map(Mutex::new).collect();
        // A scope would wait for threads that are busy, or that a fork has left behind.
        run_with_helpers(count, &|place| {
            let mut workspace = workspaces[place].lock().unwrap_or_else(PoisonError::into_inner);
            share(&mut workspace);
        });
        drop(workspaces);
        self.helpers = helpers;
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|result| result.0);
        results.into_iter().map(|result| result.1).collect()
    }

    /// The recorder, and whether it is to check values.
    pub(super) fn recorder(&mut self) -> Result<(&mut Recorder, bool)> {
        let recorder = match &mut self.recorder {
            Some(recorder) => recorder,
            none => none.insert(Recorder::new(self.settings.options)?),
        };
        Ok((recorder, self.settings.exits_early))
    }

    /// Runs what was recorded, which has `outputs` before its alarm. `visit` sees each tile in which that didn't go off.
    pub(super) fn run<'a, T: Float>(
        &mut self,
        rows: usize,
        outputs: usize,
        column: impl Fn(usize) -> &'a [T],
        stored: impl IntoIterator<Item = &'a mut [T]>,
        mut visit: impl FnMut(&Tile<'_>),
    ) -> Result<Outcome> {
        let (Settings { strategy, exits_early, .. }, mut outcome) = (self.settings, Outcome::Complete);
        (self.evaluator.strategy, self.evaluator.starts_small) = (strategy, exits_early);
        let tape = self.recorder.as_mut().expect("something was recorded").finish();
        self.evaluator.run(tape, rows, column, stored, &mut |tile| {
            let alarms = if exits_early { tile.output::<T>(outputs) } else { &[] };
            // An alarm is +0 or NaN. Looking at all of them first vectorises.
            if alarms.iter().fold(0, |any, alarm| any | alarm.into_bits()) == 0 {
                visit(tile);
                return ControlFlow::Continue(());
            }
            let row = tile.rows().start + alarms.iter().take_while(|alarm| alarm.into_bits() == 0).count();
            outcome = Outcome::Incomplete { row };
            ControlFlow::Break(())
        })?;
        Ok(outcome)
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace").field("settings", &self.settings).field("statistics", &self.statistics()).finish()
    }
}
