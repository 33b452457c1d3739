//! Random arrays. The state is two traced numbers, so a draw's place in the order is part of the data flow.

use overdub_ir::{Error, ErrorKind, Scalar};

use super::scope::{Step, current_body, is_in_test};
use super::tree::{Parts, Source};
use super::{Traced, Tracers, Tree, constant};
use crate::array::{Float, arange};
use crate::random::{self, Random};
use crate::{Array, broadcast, lazy, overdub};

/// A [`Random`] inside a trace, which is what one becomes as an argument. An array is drawn in row-major order, and has
/// the numbers that as many single draws would give.
///
/// To draw in a branch, a loop or a batch, pass the generator in as an operand, and return it.
///
/// ```
/// use overdub::random::Random;
/// use overdub::trace::run;
///
/// let (drawn, mut after) = run(Random::new(7), |mut random| (random.uniform::<f64>([2]), random))?;
/// let mut alone = Random::new(7);
/// assert!(drawn == [alone.uniform(), alone.uniform()] && after.bits() == alone.bits());
/// # Ok::<(), overdub::Error>(())
/// ```
#[derive(Debug)]
pub struct Generator {
    key: Traced<u64>,
    counter: Traced<u64>,
    /// The only body that may draw from it. In any other, each pass would get the same numbers.
    home: Option<u64>,
    /// Whether the test of a loop was given it. A test can't hand its state on.
    is_lent: bool,
}

#[overdub]
fn folded_key(key: u64, counter: u64, index: u64) -> u64 {
    Random::at(key, counter).fold_in(index).key()
}

impl Generator {
    /// [`Random::new`] of a key that may be traced.
    #[track_caller]
    pub fn new(key: impl Tree<Traced = Traced<u64>>) -> Generator {
        Generator { key: constant(key), counter: lazy(0_u64), home: current_body(), is_lent: false }
    }

    /// [`Random::fold_in`]: a generator of its own for each `index`, such as that of a row under `vmap`.
    #[track_caller]
    pub fn fold_in(&self, index: impl Tree<Traced = Traced<u64>>) -> Generator {
        Generator::new(broadcast(folded_key, (&self.key, &self.counter, constant(index))))
    }

    fn fault_if_captured(&self) -> Option<Error> {
        (self.home != current_body()).then(|| {
            Error::new(
                ErrorKind::Mismatch,
                "this generator belongs outside the branch, loop or batch that draws from it",
            )
            .with_help("pass it in as an operand and return it, or make one with `fold_in`")
        })
    }

    /// The key, and the counter for each element of a draw.
    #[track_caller]
    fn advance(&mut self, shape: &[usize]) -> (Traced<u64>, Traced<u64>) {
        if let Some(error) = self.fault_if_captured() {
            Step::new().fail(error);
        }
        if self.is_lent {
            let error = Error::new(ErrorKind::Mismatch, "the test of a loop can't draw, since it returns no generator");
            Step::new().fail(error.with_help("draw in the body, and carry the number to the test"));
        }
        let count = shape.iter().fold(1_usize, |count, &len| count.saturating_mul(len));
        let first = self.counter.reshape([]);
        self.counter = &first + count as u64;
        (self.key.reshape([]), first + arange::<u64>(count).reshape(shape))
    }

    /// An array of random bits.
    #[track_caller]
    pub fn bits(&mut self, shape: impl AsRef<[usize]>) -> Traced<u64> {
        broadcast(random::bits, self.advance(shape.as_ref()))
    }

    /// An array of floats from 0 up to 1.
    #[track_caller]
    pub fn uniform<T: Float>(&mut self, shape: impl AsRef<[usize]>) -> Traced<T> {
        let state = self.advance(shape.as_ref());
        if T::TYPE == Scalar::F32 {
            broadcast(random::uniform_f32, state).cast()
        } else {
            broadcast(random::uniform, state).cast()
        }
    }

    /// An array of floats from the standard normal distribution.
    #[track_caller]
    pub fn normal<T: Float>(&mut self, shape: impl AsRef<[usize]>) -> Traced<T> {
        let state = self.advance(shape.as_ref());
        if T::TYPE == Scalar::F32 {
            broadcast(random::normal_f32, state).cast()
        } else {
            broadcast(random::normal, state).cast()
        }
    }
}

fn show_state<'a>(key: Traced<u64>, counter: Traced<u64>, parts: &mut Parts<'a>) {
    parts.record("Random", &["key", "counter"]);
    parts.array(key);
    parts.array(counter);
}

impl Tree for Random {
    type Traced = Generator;

    fn show<'a>(&'a self, parts: &mut Parts<'a>) {
        show_state(lazy(self.key()), lazy(self.counter()), parts);
    }
}

impl Tree for Generator {
    type Traced = Generator;

    fn show<'a>(&'a self, parts: &mut Parts<'a>) {
        parts.fault = parts.fault.take().or_else(|| self.fault_if_captured());
        show_state(self.key.clone(), self.counter.clone(), parts);
    }
}

impl Tracers for Generator {
    type Values = Random;

    fn read(source: &mut Source<'_>) -> Option<Generator> {
        let (key, counter) = <(Traced<u64>, Traced<u64>)>::read(source)?;
        Some(Generator { key, counter, home: current_body(), is_lent: is_in_test() })
    }

    fn read_values(source: &mut Source<'_>) -> Option<Random> {
        let (key, counter): (Array<u64>, Array<u64>) = <(Traced<u64>, Traced<u64>)>::read_values(source)?;
        (key.shape().is_empty() && counter.shape().is_empty()).then(|| Random::at(key[0], counter[0]))
    }
}
