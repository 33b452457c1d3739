//! Kernels by the structure of their tapes, and when to make one.
//!
//! A structure is compiled once the time that a kernel would have saved, this run included, equals what compiling costs.
//! So the total is never much over twice the best choice in hindsight.

use std::collections::{BTreeMap, VecDeque};

use super::compose::{Kernel, Layout};
use super::{Source, Strategy, Structure};

/// The most kernels, and the size of the table of savings.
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
    /// By their hashes. They are apart from the savings, so that a stream of new structures evicts no code.
    entries: BTreeMap<u64, Box<Entry>>,
    /// The hashes of the entries, from the oldest.
    order: VecDeque<u64>,
    /// A hash, and the time that its kernel would have saved so far. A newcomer replaces whatever has its place.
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
        let hash = hash(structure);
        if self.entries.get(&hash).is_none_or(|entry| entry.structure != *structure) {
            if strategy == Strategy::Automatic && !self.has_earned_code(structure, rows, hash) {
                return None;
            }
            self.compile(structure, hash);
        }
        self.entries[&hash].kernel.as_ref()
    }

    fn compile(&mut self, structure: &Structure, hash: u64) {
        // Evicting first lets the new kernel have the old one's pages.
        if self.entries.remove(&hash).is_none() {
            if self.order.len() == PLACES
                && let Some(oldest) = self.order.pop_front()
            {
                self.entries.remove(&oldest);
            }
            self.order.push_back(hash);
        }
        let kernel = Kernel::new(structure);
        self.compilations += u64::from(kernel.is_some());
        self.entries.insert(hash, Box::new(Entry { structure: structure.clone(), kernel }));
    }

    fn has_earned_code(&mut self, structure: &Structure, rows: usize, hash: u64) -> bool {
        self.savings.resize(PLACES, (0, 0));
        let place = (hash >> (u64::BITS - PLACES.ilog2())) as usize;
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
