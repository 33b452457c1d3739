//! Runs a tape with no compilation: step by step, on tiles that stay in the cache.

use std::ops::Range;
use std::sync::OnceLock;

use overdub_ir::{Result, Scalar};

use super::compose::Kernel;
use super::memory::{GRAIN, Scratch, copy, fill, next_tile, tile_rows};
use super::{Kind, Source, Stencil, Structure};
use crate::x86::Isa;

/// What the slots of a tile may take, which leaves room in the first cache for the columns.
const TILE_BYTES: usize = 16 << 10;

/// A stream, by its word, or else the slot that comes so far after the streams.
type Place = u32;

enum Action {
    Apply(&'static Stencil),
    /// With the scalar of this number.
    Fill(u32),
    Copy,
}

/// Where the result of a step is.
#[derive(Clone, Copy, Default)]
struct Home {
    place: Option<Place>,
    /// The step after which its slot is free.
    last_use: usize,
}

/// It keeps its memory from one tape to the next.
#[derive(Default)]
pub struct Plan {
    actions: Vec<Action>,
    /// For each action in turn, the place that it writes, and then those that it reads.
    places: Vec<Place>,
    /// One more than the greatest place.
    end: Place,
    homes: Vec<Home>,
    free: Vec<Place>,
    /// While planning, the places that a step reads. While running, the address of each of `places`.
    operands: Vec<u64>,
    slots: Scratch,
}

/// A kernel that repeats a scalar, with wider stores than Rust's default target has.
fn filler(&Structure { ty, vectors, .. }: &Structure) -> Option<&'static Kernel> {
    static FILLERS: [[OnceLock<Option<Kernel>>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let compile = || Kernel::new(&Structure { outputs: vec![Source(Kind::Scalar, 0)], ..Structure::new(ty, vectors) });
    FILLERS[Isa::of(vectors)? as usize][usize::from(ty == Scalar::F64)].get_or_init(compile).as_ref()
}

impl Plan {
    /// Gives each value a slot, which another takes over after its last use. An output is computed where it belongs.
    pub fn prepare(&mut self, structure: &Structure) {
        let streams = structure.stream_count() as Place;
        self.actions.clear();
        self.places.clear();
        self.free.clear();
        self.homes.clear();
        self.homes.resize(structure.stencils.len(), Home::default());
        self.end = streams;
        for (step, (_, sources)) in structure.steps().enumerate() {
            let results = sources.iter().filter(|source| source.0 == Kind::Step);
            results.for_each(|source| self.homes[source.index()].last_use = step);
        }
        let outputs = || structure.outputs.iter().copied().zip(0..);
        for (source, place) in outputs().filter(|output| output.0.0 == Kind::Step) {
            self.homes[source.index()] = Home { place: Some(place), last_use: usize::MAX };
        }
        for (step, (stencil, sources)) in structure.steps().enumerate() {
            self.operands.clear();
            for &source in sources {
                let place = self.place(structure, source).unwrap_or_else(|| {
                    let slot = self.slot();
                    self.push(Action::Fill(source.1), [slot]);
                    slot
                });
                self.operands.push(place.into());
            }
            // The operands are still alive here, since a kernel may read them again after it has stored.
            let result = self.homes[step].place.unwrap_or_else(|| self.slot());
            self.homes[step].place = Some(result);
            self.push(Action::Apply(stencil), [result]);
            for (source, &place) in sources.iter().zip(&self.operands) {
                self.places.push(place as Place);
                match source.0 {
                    Kind::Step if self.homes[source.index()].last_use == step => {
                        self.homes[source.index()].last_use = usize::MAX;
                    }
                    Kind::Scalar => {}
                    _ => continue,
                }
                self.free.push(place as Place);
            }
        }
        for (source, output) in outputs() {
            match self.place(structure, source) {
                None => self.push(Action::Fill(source.1), [output]),
                Some(place) if place != output => self.push(Action::Copy, [output, place]),
                Some(_) => {}
            }
        }
    }

    fn place(&self, structure: &Structure, source: Source) -> Option<Place> {
        match source.0 {
            Kind::Column => Some(structure.outputs.len() as Place + source.1),
            Kind::Step => self.homes[source.index()].place,
            Kind::Scalar => None,
        }
    }

    fn slot(&mut self) -> Place {
        self.free.pop().unwrap_or_else(|| {
            self.end += 1;
            self.end - 1
        })
    }

    fn push<const N: usize>(&mut self, action: Action, places: [Place; N]) {
        self.actions.push(action);
        self.places.extend(places);
    }

    /// Computes the `rows` that are below `wanted`, and maybe the others.
    ///
    /// # Safety
    /// The plan was prepared for `structure`, and `words` are its words. There are `rows.end` elements at each address,
    /// and nothing overlaps an output. There is a grain of rows, or more.
    pub unsafe fn run(
        &mut self,
        structure: &Structure,
        words: &[u64],
        rows: Range<usize>,
        wanted: usize,
    ) -> Result<()> {
        let (streams, bytes) = (structure.stream_count(), structure.element_bytes());
        let slot_count = self.end as usize - streams;
        let (tile, filler) = (tile_rows(TILE_BYTES, slot_count, bytes), filler(structure));
        let stride = (tile + GRAIN).min(rows.len().next_multiple_of(GRAIN)) * bytes;
        let (slots, mut start) = (self.slots.reserve(slot_count * stride), rows.start);
        while start < rows.end.min(wanted) {
            let len = next_tile(rows.end - start, tile);
            let address = |&place: &Place| match (place as usize).checked_sub(streams) {
                Some(slot) => slots + (slot * stride) as u64,
                None => words[place as usize] + (start * bytes) as u64,
            };
            self.operands.clear();
            self.operands.extend(self.places.iter().map(address));
            let mut rest = &mut self.operands[..];
            for action in &self.actions {
                let count = match action {
                    Action::Apply(stencil) => 1 + stencil.reads.len(),
                    Action::Fill(_) => 1,
                    Action::Copy => 2,
                };
                let own;
                (own, rest) = rest.split_at_mut(count);
                // SAFETY: each place has `len` elements, and the one that is written is none of the others.
                unsafe {
                    match *action {
                        Action::Apply(stencil) => stencil.run(structure.vectors, own, len, len.min(wanted - start))?,
                        Action::Fill(scalar) => match (filler, words[streams + scalar as usize]) {
                            (Some(kernel), bits) => _ = kernel.run(&mut [own[0], bits], 0, len),
                            (None, bits) => fill(structure.ty, own[0], len, bits),
                        },
                        Action::Copy => copy(own[1], own[0], len * bytes),
                    }
                }
            }
            start += len;
        }
        Ok(())
    }
}
