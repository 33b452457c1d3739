//! Kernels by the structure of their tapes, and when to make one.
//!
//! A structure is compiled once the time that a kernel would have saved, this run included, equals what compiling costs.
//! So the total is never much over twice the best choice in hindsight.

use super::compose::{Kernel, Layout};
use super::{Source, Strategy, Structure};

/// The size of both tables, in which a newcomer replaces whatever has its place.
const PLACES: usize = 1024;

// Times in nanoseconds. Only their ratios matter.
const COMPILING: usize = 8000;
const COMPILING_AN_INSTRUCTION: usize = 120;
const PLANNING_A_STEP: usize = 15;
/// The bytes of one step's result that a plan stores and reloads in a nanosecond.
const BYTES_A_NANOSECOND: usize = 192;

struct Entry {
    structure: Structure,
    /// `None` if it can't be compiled.
    kernel: Option<Kernel>,
}

#[derive(Default)]
pub struct Cache {
    /// Each with its hash. They are apart from the savings, so that a stream of new structures evicts no code.
    entries: Vec<Option<(u64, Box<Entry>)>>,
    /// A hash, and the time that its kernel would have saved so far.
    savings: Vec<(u64, usize)>,
    pub compilations: u64,
}

fn hash(structure: &Structure) -> u64 {
    let stencils = structure.stencils.iter().map(|&stencil| std::ptr::from_ref(stencil).addr() as u64);
    let sources = structure.arguments.iter().chain(&structure.outputs);
    let words = stencils.chain(sources.map(|&Source(kind, index)| u64::from(index) << 2 | kind as u64));
    words.fold(structure.ty as u64, |hash, word| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

impl Cache {
    /// The kernel to run `rows` of `structure` with, unless a plan is better or is all there is.
    pub fn kernel(&mut self, structure: &Structure, rows: usize, strategy: Strategy) -> Option<&Kernel> {
        if strategy == Strategy::Plan {
            return None;
        }
        if self.entries.is_empty() {
            self.entries.resize_with(PLACES, || None);
            self.savings.resize(PLACES, (0, 0));
        }
        let hash = hash(structure);
        let home = (hash >> (u64::BITS - PLACES.ilog2())) as usize;
        let holds_it = |&place: &usize| {
            self.entries[place].as_ref().is_some_and(|(own, entry)| *own == hash && entry.structure == *structure)
        };
        if let Some(place) = [home, home ^ 1].into_iter().find(holds_it) {
            return self.entries[place].as_ref()?.1.kernel.as_ref();
        }
        if strategy == Strategy::Automatic && !self.has_earned_code(structure, rows, hash, home) {
            return None;
        }
        // The newest is at home, and the one before it next door.
        if self.entries[home].is_some() {
            self.entries[home ^ 1] = self.entries[home].take();
        }
        let kernel = Kernel::new(structure);
        self.compilations += u64::from(kernel.is_some());
        self.entries[home].insert((hash, Box::new(Entry { structure: structure.clone(), kernel }))).1.kernel.as_ref()
    }

    fn has_earned_code(&mut self, structure: &Structure, rows: usize, hash: u64, place: usize) -> bool {
        let each_step = PLANNING_A_STEP + rows.saturating_mul(structure.element_bytes()) / BYTES_A_NANOSECOND;
        // The plan of one step is its kernel already.
        let saving = structure.stencils.len().saturating_sub(1).saturating_mul(each_step);
        let (own, earlier) = self.savings[place];
        let saved = if own == hash { earlier.saturating_add(saving) } else { saving };
        let is_earned = saved >= COMPILING
            && Layout::new(structure)
                .is_some_and(|layout| saved >= COMPILING + COMPILING_AN_INSTRUCTION * layout.work());
        self.savings[place] = (hash, if is_earned { 0 } else { saved });
        is_earned
    }
}
