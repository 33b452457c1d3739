//! An evaluation with its settings, and the plan that it follows.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use overdub_ir::{Callback, Result};
use smallvec::SmallVec;

use super::{Results, Schedule, Scheduler, Several, Targets};
use crate::array::engine::node::Input;
use crate::array::engine::{Job, Memo};
use crate::gpu::Ptx;
use crate::{Jit, Options};

/// Lazy arrays that are ready to be computed, giving `R`. It can be run any number of times, and from the third
/// it costs no more for a long expression than for a short one.
#[must_use = "nothing is computed until `eval` is called"]
pub struct Evaluation<'a, R, S = Schedule> {
    values: SmallVec<[Input; 8]>,
    /// The target of an update, and the number by which the values read it.
    update: Option<(Input, u64)>,
    options: Options,
    scheduler: Option<S>,
    /// It also keeps the evaluation on one thread, so that two runs can't write one target at once.
    memo: Cell<Memo>,
    results: PhantomData<(&'a (), R)>,
}

impl<R, S> fmt::Debug for Evaluation<'_, R, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluation").finish_non_exhaustive()
    }
}

/// The evaluation of a tuple of arrays. Those of one shape are computed in one loop, and share their common work.
///
/// ```
/// # use overdub::{array::together, prelude::*};
/// let x = vec![1.0, 4.0];
/// let root = lazy(&x).sqrt();
/// let (shifted, is_large) = together((&root + 1.0, root.greater(1.5))).eval()?;
/// assert!(shifted == [2.0, 3.0] && is_large == [false, true]);
/// # Ok::<(), overdub::Error>(())
/// ```
pub fn together<'a, R>(arrays: impl Several<'a, R>) -> Evaluation<'a, R> {
    arrays.evaluation()
}

/// Runs a job whose arrays are borrowed, and whose new results are `R`.
#[inline]
pub(super) fn run_new<R: Results>(job: &Job<'_>, io: &mut Vec<Callback>) -> Result<R> {
    let mut results = R::unfilled();
    // SAFETY: the callers hold the borrows, and `R` has the values' types. A run that succeeds writes every element.
    unsafe {
        job.run(io, |room| results.make_room(room))?;
        results.assume_filled();
    }
    Ok(results)
}

impl<'a, R> Evaluation<'a, R> {
    /// The values have the types of `R`, and are borrowed for `'a`.
    pub(super) fn new(values: impl IntoIterator<Item = Input>) -> Self {
        let (values, options, memo) = (values.into_iter().collect(), Options::new(), Cell::default());
        Evaluation { values, update: None, options, scheduler: None, memo, results: PhantomData }
    }
}

impl<R, S: Scheduler> Evaluation<'_, R, S> {
    /// [`run_new`] of its own job, or of that with targets for `R`.
    #[inline]
    fn run<New: Results>(&self, job: &Job<'_>) -> Result<New> {
        let (mut results, mut memo) = (New::unfilled(), self.memo.take());
        // SAFETY: as in `run_new`. Whatever changes the job starts a new memo.
        unsafe {
            let outcome = memo.run(job, &mut Vec::new(), |room| results.make_room(room));
            self.memo.set(memo);
            outcome?;
            results.assume_filled();
        }
        Ok(results)
    }

    #[inline]
    pub(super) fn job(&self) -> Job<'_> {
        Job {
            targets: self.update.as_ref().map_or(&[], |update| std::slice::from_ref(&update.0)),
            update: self.update.as_ref().map(|update| update.1),
            options: self.options,
            scheduler: self.scheduler.as_ref().map(|scheduler| scheduler as &dyn Scheduler),
            ..Job::new(&self.values)
        }
    }
}

impl Evaluation<'_, ()> {
    pub(super) fn update(target: Input, number: u64, value: Input) -> Self {
        Evaluation { update: Some((target, number)), ..Evaluation::new([value]) }
    }
}

impl<'a, R: Results, S: Scheduler> Evaluation<'a, R, S> {
    /// Chooses how the loops are compiled.
    pub fn options(self, options: Options) -> Self {
        Evaluation { options, memo: Cell::default(), ..self }
    }

    /// Chooses how the loops run. A [`Schedule`] is cached with the plan, and any other scheduler is asked
    /// again on each run.
    pub fn schedule<New: Scheduler>(self, scheduler: New) -> Evaluation<'a, R, New> {
        let Evaluation { values, update, options, results, .. } = self;
        Evaluation { values, update, options, scheduler: Some(scheduler), memo: Cell::default(), results }
    }

    /// Moves the IO of its functions into a callback. IO that few elements do then leaves the loop at full speed.
    pub fn slice_io(self) -> SlicedEvaluation<'a, R, S> {
        SlicedEvaluation(self)
    }

    /// Computes the results.
    ///
    /// # Errors
    /// Those of [`Lazy::eval`](super::Lazy::eval).
    pub fn eval(&self) -> Result<R> {
        self.run(&self.job())
    }

    /// Computes the results under this scheduler.
    pub fn eval_with(&self, scheduler: impl Scheduler) -> Result<R> {
        run_new(&Job { scheduler: Some(&scheduler), ..self.job() }, &mut Vec::new())
    }

    /// Computes each result into its target, to whose shape it is broadcast.
    pub fn eval_into<'t>(&self, targets: impl Targets<'t, R>) -> Result<()> {
        self.run(&Job { targets: &targets.views().0, ..self.job() })
    }

    /// The steps that [`eval`](Self::eval) takes, compiled.
    pub fn plan(&self) -> Result<Plan> {
        Plan::of(&self.job())
    }

    /// The kernels that compute the results on a GPU, where no schedule applies. That needs no GPU.
    pub fn ptx(&self) -> Result<Ptx> {
        self.job().ptx()
    }
}

/// An [`Evaluation`] that returns its IO as a [`Callback`]. If an element fails, the error carries the IO from before it.
#[must_use = "nothing is computed until `eval` is called"]
pub struct SlicedEvaluation<'a, R, S = Schedule>(Evaluation<'a, R, S>);

impl<R, S> fmt::Debug for SlicedEvaluation<'_, R, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlicedEvaluation").finish_non_exhaustive()
    }
}

fn run_deferring<R: Results>(job: Job<'_>) -> Result<(R, Callback)> {
    gathering_io(|io| run_new(&Job { defers_io: true, ..job }, io))
}

/// Joins the IO that `run` defers. If that fails, its error carries the IO.
pub(super) fn gathering_io<R>(run: impl FnOnce(&mut Vec<Callback>) -> Result<R>) -> Result<(R, Callback)> {
    let mut parts = Vec::new();
    let outcome = run(&mut parts);
    let io = parts.into_iter().collect();
    match outcome {
        Ok(results) => Ok((results, io)),
        Err(error) => Err(error.with_io(io)),
    }
}

impl<R: Results, S: Scheduler> SlicedEvaluation<'_, R, S> {
    /// Computes the results.
    pub fn eval(&self) -> Result<(R, Callback)> {
        run_deferring(self.0.job())
    }

    /// Computes each result into its target.
    pub fn eval_into<'t>(&self, targets: impl Targets<'t, R>) -> Result<Callback> {
        run_deferring(Job { targets: &targets.views().0, ..self.0.job() }).map(|((), io)| io)
    }

    /// The steps that [`eval`](Self::eval) takes, compiled.
    pub fn plan(&self) -> Result<Plan> {
        Plan::of(&Job { defers_io: true, ..self.0.job() })
    }

    /// [`Evaluation::ptx`], with the IO going to a log.
    pub fn ptx(&self) -> Result<Ptx> {
        Job { defers_io: true, ..self.0.job() }.ptx()
    }
}

/// The steps of an evaluation. `Display` shows its temporaries, and each loop nest with what is computed in it.
pub struct Plan {
    text: String,
    kernels: Vec<Jit>,
    temporary_bytes: usize,
}

impl Plan {
    pub(super) fn of(job: &Job<'_>) -> Result<Plan> {
        let (plan, prepared) = job.plan()?;
        Ok(Plan { text: plan.to_string(), kernels: prepared.kernels(), temporary_bytes: plan.memory.temporary_bytes })
    }

    /// The code of each loop nest, in order. [`Jit::loops`] says which loops are vector code.
    pub fn kernels(&self) -> &[Jit] {
        &self.kernels
    }

    /// The most memory that temporary arrays take at once. The rows that each thread keeps in cache are not counted.
    pub fn temporary_bytes(&self) -> usize {
        self.temporary_bytes
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
