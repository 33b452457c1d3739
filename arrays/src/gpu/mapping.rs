//! Which loops of a nest are spread over the grid, and how many threads share each of their passes.

use std::fmt;

use overdub_ir::Scalar;
use overdub_ptx::{BLOCK, WARP};

use super::{can_fail, has_effects};
use crate::nest::{Levels, Nest, Term, TermId};

/// With fewer rows than this, a thread for each leaves a GPU idle.
const MANY_ROWS: f64 = 4096.0;
const SHORT_ROW: f64 = 64.0;
const LONG_ROW: f64 = 2048.0;

pub struct Mapping {
    /// How many of the outer loops are spread. A pass of those is a row.
    pub spread: usize,
    /// The threads that share a row: its reductions, and the other outer loops.
    pub lanes: u32,
    /// Whether two passes may add to one element.
    pub is_atomic: bool,
    /// Whether colliding writes need their order, so that one thread makes them all.
    pub is_serial: bool,
}

/// Whether computing the term again in an inner loop would be slow or wrong.
pub(super) fn is_heavy(term: &Term) -> bool {
    !term.loops().is_empty() || has_effects(term)
}

impl Mapping {
    pub fn of(nest: &Nest, levels: &Levels) -> Mapping {
        let (body, term) = (&nest.body, |id: TermId| &nest.body.terms[id].0);
        let depth = |id| levels.chain(levels.level(id)).len();
        let heavy = || levels.live.iter().copied().filter(|&id| is_heavy(term(id)));
        let spread = heavy().map(depth).fold(body.outer.len(), usize::min);
        let has_atomics = |ty: Scalar| ty.bytes() >= 4 && ty != Scalar::Char;
        let is_atomic = !nest.writes_apart()
            && body.stores.iter().all(|store| store.accumulates && has_atomics(body.terms[store.value].1));
        let is_serial = !nest.writes_apart() && !is_atomic;

        let own = || {
            heavy().filter(|&id| depth(id) == spread).filter_map(|id| match term(id) {
                Term::Reduce(reduction) => Some(reduction),
                _ => None,
            })
        };
        let rows = nest.volume(body.outer[..spread].iter().copied());
        let loops = own().map(|reduction| &reduction.vars[..]).chain([&body.outer[spread..]]);
        let longest = loops.map(|vars| nest.volume(vars.iter().copied())).fold(1.0, f64::max);
        let is_worth_it = own().any(|reduction| reduction.is_along) || rows < MANY_ROWS && longest >= SHORT_ROW;
        let is_safe = !is_serial && !body.has_effects() && Mapping::can_share_rows(nest, levels);
        let lanes = match longest {
            _ if !is_worth_it || !is_safe => 1,
            LONG_ROW.. => BLOCK,
            _ if rows * f64::from(WARP) < MANY_ROWS && longest >= f64::from(BLOCK) => BLOCK,
            _ => WARP,
        };
        Mapping { spread, lanes, is_atomic, is_serial }
    }

    /// A thread that fails leaves its loop with a wrong total, and one that lags could read what another has replaced.
    pub fn can_share_rows(nest: &Nest, levels: &Levels) -> bool {
        let is_written = |buffer| nest.body.stores.iter().any(|store| store.access.buffer == buffer);
        let is_in_place = nest.body.loads().any(|load| is_written(load.1.buffer));
        !is_in_place && (!can_fail(nest, levels) || Mapping::only_reduces(nest, levels))
    }

    /// Whether the nest does nothing with its outermost reductions but store them.
    fn only_reduces(nest: &Nest, levels: &Levels) -> bool {
        let body = &nest.body;
        let is_total =
            |id: TermId| !body.terms[id].0.loops().is_empty() && levels.chain(levels.level(id)) == body.outer;
        let is_outer = |id| levels.level(id).is_none_or(|var| body.outer.contains(&var));
        let is_used = |id| levels.live.iter().any(|&user| body.terms[user].0.args().contains(&id));
        let mut reductions = levels.live.iter().filter(|&&id| !body.terms[id].0.loops().is_empty() && is_outer(id));
        body.checks.is_empty()
            && body.stores.iter().all(|store| is_total(store.value) && store.access.computed.is_empty())
            && reductions.all(|&id| !is_used(id))
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = match self.lanes {
            _ if self.is_serial => return f.write_str("on one thread, since their writes may collide"),
            1 => "a thread",
            WARP => "a warp",
            _ => "a block",
        };
        match self.spread {
            0 => write!(f, "on {who}")?,
            1 => write!(f, "with {who} for each pass of the first")?,
            count => write!(f, "with {who} for each pass of the first {count}")?,
        }
        f.write_str(if self.is_atomic { ", adding atomically" } else { "" })
    }
}
