//! How a loop nest is run, apart from what it computes.

use overdub_jit::Vectors;

/// The choices for a loop nest. Whatever is not set is left to the [`DefaultScheduler`].
///
/// No schedule changes an element-wise result. The order can change how a sum of floats is rounded, but the tiles, the vector
/// width and the threads can't.
///
/// As a [`Scheduler`], it sets the order and tiles of the nests that write a result, and the width and threads of all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub(crate) order: Option<Vec<usize>>,
    pub(crate) tiles: Option<Vec<usize>>,
    pub(crate) vectors: Option<Vectors>,
    pub(crate) threads: Option<usize>,
}

impl Schedule {
    /// A schedule that chooses nothing.
    pub fn new() -> Schedule {
        Schedule::default()
    }

    /// Lists every axis, from the outermost loop to the innermost. Reductions run inside those.
    #[must_use]
    pub fn order(self, axes: impl IntoIterator<Item = usize>) -> Schedule {
        Schedule { order: Some(axes.into_iter().collect()), ..self }
    }

    /// Gives the length of a tile along every axis. Each tile is finished before the next.
    ///
    /// An axis stays whole if each of its tiles would repeat a reduction, as along the rows of a softmax.
    #[must_use]
    pub fn tiles(self, lengths: impl IntoIterator<Item = usize>) -> Schedule {
        Schedule { tiles: Some(lengths.into_iter().collect()), ..self }
    }

    /// Forces a vector width. Evaluation fails if the CPU lacks it.
    #[must_use]
    pub fn vectors(self, vectors: Vectors) -> Schedule {
        Schedule { vectors: Some(vectors), ..self }
    }

    /// Uses this many threads whatever the size, or all of rayon's current pool if it has fewer.
    #[must_use]
    pub fn threads(self, threads: usize) -> Schedule {
        Schedule { threads: Some(threads), ..self }
    }

    pub(crate) fn or(self, other: Schedule) -> Schedule {
        Schedule {
            order: self.order.or(other.order),
            tiles: self.tiles.or(other.tiles),
            vectors: self.vectors.or(other.vectors),
            threads: self.threads.or(other.threads),
        }
    }

    /// What is wrong with it for a nest of this rank.
    pub(crate) fn fault(&self, rank: usize) -> Option<String> {
        match self {
            Schedule { order: Some(order), .. }
                if order.len() != rank || (0..rank).any(|axis| !order.contains(&axis)) =>
            {
                Some(format!("the schedule's order {order:?} doesn't list each of the {rank} axes once"))
            }
            Schedule { tiles: Some(tiles), .. } if tiles.len() != rank || tiles.contains(&0) => {
                Some(format!("the schedule's tiles {tiles:?} don't give each of the {rank} axes a positive length"))
            }
            Schedule { threads: Some(0), .. } => Some("the schedule has no threads".into()),
            _ => None,
        }
    }
}

/// What a [`Scheduler`] is told about the loops over the elements of one array.
#[derive(Debug)]
pub struct LoopNest {
    pub(crate) shape: Vec<usize>,
    pub(crate) write_strides: Vec<isize>,
    pub(crate) read_strides: Vec<Vec<isize>>,
    pub(crate) work: f64,
    pub(crate) has_reductions: bool,
    pub(crate) is_result: bool,
}

impl LoopNest {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements that a step along each axis moves in the array that is written.
    pub fn write_strides(&self) -> &[isize] {
        &self.write_strides
    }

    /// The same for each read.
    pub fn read_strides(&self) -> impl Iterator<Item = &[isize]> {
        self.read_strides.iter().map(Vec::as_slice)
    }

    /// Roughly how many operations on 64 bits the nest makes in all.
    pub fn work(&self) -> f64 {
        self.work
    }

    /// Whether it holds loops of its own, for reductions.
    pub fn has_reductions(&self) -> bool {
        self.has_reductions
    }

    /// Whether it writes a result, and not a temporary array.
    pub fn is_result(&self) -> bool {
        self.is_result
    }
}

/// Chooses how each loop nest of an evaluation runs. A closure of the right type is one.
///
/// A nest that does IO, or whose writes may collide, runs in order on one thread whatever is chosen.
pub trait Scheduler {
    /// The schedule of `nest`.
    fn schedule(&self, nest: &LoopNest) -> Schedule;

    /// The schedule that stands for all its choices, under which a plan can be cached.
    #[doc(hidden)]
    fn as_schedule(&self) -> Option<&Schedule> {
        None
    }
}

impl<F: Fn(&LoopNest) -> Schedule> Scheduler for F {
    fn schedule(&self, nest: &LoopNest) -> Schedule {
        self(nest)
    }
}

impl Scheduler for Schedule {
    fn schedule(&self, nest: &LoopNest) -> Schedule {
        if nest.is_result { self.clone() } else { Schedule { order: None, tiles: None, ..*self } }
    }

    fn as_schedule(&self) -> Option<&Schedule> {
        Some(self)
    }
}

/// Writes in the order of memory, tiles transposed reads, and uses threads for work of about ten microseconds or more.
#[derive(Clone, Copy, Debug)]
pub struct DefaultScheduler;

/// Less work than this is done before another thread has woken.
pub(crate) const THREADED_WORK: f64 = 300_000.0;

/// The lines that a tile reads across stay in the second-level cache, even if few of its sets hold them.
pub(crate) const TILE: [usize; 2] = [64, 256];

impl Scheduler for DefaultScheduler {
    fn schedule(&self, nest: &LoopNest) -> Schedule {
        let order = in_memory_order(nest.write_strides.iter().copied());
        let inner = order.last().copied().filter(|&inner| nest.shape[inner] > TILE[1] && !nest.has_reductions);
        let tiles = inner.and_then(|inner| {
            let mut across = nest.read_strides().filter(|strides| strides[inner].unsigned_abs() >= 16);
            let along = across.find_map(|strides| strides.iter().position(|stride| stride.unsigned_abs() == 1))?;
            let mut tiles = vec![1; order.len()];
            [tiles[along], tiles[inner]] = TILE;
            Some(tiles)
        });
        Schedule {
            order: Some(order),
            tiles,
            vectors: None,
            threads: Some(if nest.work < THREADED_WORK { 1 } else { usize::MAX }),
        }
    }
}

/// The axes from the longest stride to the shortest. One that doesn't move comes first.
pub(crate) fn in_memory_order(strides: impl Iterator<Item = isize>) -> Vec<usize> {
    let mut axes: Vec<(usize, isize)> = strides.enumerate().collect();
    axes.sort_by_key(|&(_, stride)| std::cmp::Reverse(stride.unsigned_abs().wrapping_sub(1)));
    axes.into_iter().map(|(axis, _)| axis).collect()
}
