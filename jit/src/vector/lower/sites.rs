//! Loads and stores as lane ops, and what the launcher must check for them.

use overdub_ir::{Inst, Literal, Op, Region, Scalar, Value};

use super::Lowerer;
use crate::report::Obstacle;
use crate::vector::access::{Address, Linear, Pace};
use crate::vector::arguments::{Reach, Span};
use crate::vector::body::{Course, Cursor, Effects};
use crate::vector::graph::{LaneOp, NodeId, Relation, Stream};
use crate::vector::launch::{Lattice, Ring};
use crate::vector::sum::Sum;

/// The accesses of one view at one address.
#[derive(Clone)]
pub struct Site {
    view: Value,
    address: Address,
    pub ty: Scalar,
    is_written: bool,
    /// The argument word with its address. If it isn't dense, two more follow for its `Ring` or `Lattice`.
    word: usize,
    first: Inst,
}

impl Site {
    fn stream(&self) -> Stream {
        let is_reversed = self.address.linear().is_some_and(|linear| linear.pace() == Pace::Reversed);
        Stream { base: self.word, bytes: self.ty.bytes(), is_reversed }
    }

    fn dense(&self) -> Option<&Linear> {
        self.address.linear().filter(|linear| linear.is_dense())
    }
}

impl Lowerer<'_> {
    pub(super) fn find_sites(&mut self, region: Region) {
        for &inst in self.function.insts(region) {
            match *self.function.op(inst) {
                Op::If(condition, then, otherwise) => {
                    let is_vector = self.obstacles.vector_arms(condition, [then, otherwise]);
                    let arms = [then, otherwise].into_iter().zip(is_vector);
                    arms.filter(|&(_, is_vector)| is_vector).for_each(|(arm, _)| self.find_sites(arm));
                }
                Op::For { body, .. } | Op::Loop { body, .. } => self.find_sites(body),
                // The window is in bounds where both of its ends are.
                Op::Subview(..) => {
                    let window = self.addresses.window(self.function.results(inst)[0]).expect("others are an obstacle");
                    for end in [0, window.len - 1] {
                        self.site_at(inst, window.view, window.address(end));
                    }
                }
                Op::Load(view, index) => drop(self.site(inst, view, index)),
                Op::Store(view, index, _) => {
                    let site = self.site(inst, view, index);
                    self.sites[site].is_written = true;
                }
                _ => {}
            }
        }
    }

    fn site(&mut self, inst: Inst, view: Value, index: Value) -> usize {
        let (view, address) = self.addresses.place(view, index).expect("other places are an obstacle");
        self.site_at(inst, view, address)
    }

    fn site_at(&mut self, inst: Inst, mut view: Value, address: Address) -> usize {
        while let Some(&Op::Share(inner)) = self.function.definition(view) {
            view = inner;
        }
        self.sites.iter().position(|site| site.view == view && site.address == address).unwrap_or_else(|| {
            let element = self.function.ty(view).element();
            let ty = element.and_then(|element| element.as_scalar()).expect("tuples are an obstacle");
            let word = self.reserve(if address.linear().is_some_and(Linear::is_dense) { 1 } else { 3 });
            // A ring is written back even if only scalar code changes it.
            let is_written = matches!(address, Address::Ring { .. });
            self.sites.push(Site { view, address, ty, is_written, word, first: inst });
            self.stored.push(None);
            self.sites.len() - 1
        })
    }

    /// Refuses what surely overlaps. The launcher checks the rest against the real addresses.
    pub(super) fn check_dependences(&self) -> Result<(), Obstacle> {
        for written in self.sites.iter().filter(|site| site.is_written) {
            let clashes = |other: &&Site| match (written.dense(), other.dense()) {
                (Some(a), Some(b)) => a.distance_from(b).is_some_and(|by| (1..1024).contains(&by.unsigned_abs())),
                _ => other.word != written.word,
            };
            if let Some(other) = self.sites.iter().filter(|other| other.view == written.view).find(clashes) {
                let reason = "it writes a slice and uses it at another index, so one pass may depend on another";
                return Err(Obstacle::new(reason, self.function.location(other.first)));
            }
        }
        Ok(())
    }

    /// Whether `index < len` is the bounds check of a site, as hoisting a load out of an inner loop leaves.
    pub(super) fn is_checked_at_launch(&self, index: Value, len: Value) -> bool {
        let Some(&Op::Len(view)) = self.function.definition(len) else { return false };
        self.addresses.place(view, index).is_some_and(|(view, address)| {
            address.linear().is_some() && self.sites.iter().any(|site| site.view == view && site.address == address)
        })
    }

    /// What a site that is not scattered holds when the iteration starts.
    pub(super) fn original(&mut self, site: usize) -> NodeId {
        let Site { ty, is_written, word: base, ref address, .. } = self.sites[site];
        let (bytes, stream) = (ty.bytes(), self.sites[site].stream());
        let mut bits = match address.linear() {
            None => self.graph.add(LaneOp::Ring(base), []),
            Some(linear) => {
                let op = match linear.pace() {
                    Pace::Forward | Pace::Reversed => LaneOp::Load { stream, is_written },
                    Pace::Fixed => LaneOp::Repeated { base, bytes },
                    Pace::Strided => LaneOp::Strided { base, stride: base + 1, bytes },
                };
                let scope = linear.strides.iter().map(|&(inner, _)| self.number_of(inner) + 1).max();
                self.graph.add_in(scope.unwrap_or(0), op, &[])
            }
        };
        if matches!(self.graph.node(bits).op, LaneOp::Repeated { .. }) && !ty.is_float() && !ty.is_signed() {
            bits = self.graph.extend(bits, 8 * bytes, false);
        }
        let value = self.graph.loaded(bits, ty);
        self.fitted(ty, value)
    }

    fn number_of(&self, inner: Inst) -> usize {
        self.loops.iter().position(|(inst, _)| *inst == inner).expect("a counter is used only in its loop")
    }

    pub(super) fn load(&mut self, inst: Inst, view: Value, index: Value) -> NodeId {
        let site = self.site(inst, view, index);
        let Site { view, ty, word, .. } = self.sites[site];
        if self.sites[site].address != Address::Scattered {
            return self.stored[site].unwrap_or_else(|| self.original(site));
        }
        let (index, len) = (self.value(index), self.capture(view) + 1);
        let (len, first) = (self.graph.add(LaneOp::Word(len), []), self.graph.constant(Literal::from(0_u64)));
        let is_outside = self.graph.add(LaneOp::CompareInt { relation: Relation::Le, signed: false }, [len, index]);
        self.exit(is_outside);
        // The first element is checked before each launch.
        let safe_index = self.graph.select(is_outside, first, index);
        let bits = self.graph.add(LaneOp::Gather { base: word, bytes: ty.bytes() }, [safe_index]);
        self.graph.loaded(bits, ty)
    }

    pub(super) fn store(&mut self, inst: Inst, view: Value, index: Value, value: Value) {
        let site = self.site(inst, view, index);
        self.stored[site] = Some(self.value(value));
    }

    /// Adds the stores to `effects`, and tells the launcher of every site.
    pub(super) fn finish_sites(&mut self, effects: &mut Effects) {
        let sites = self.sites.clone();
        for (place, site) in sites.iter().enumerate() {
            if let Address::Ring { .. } = site.address {
                let next = self.stored[place].unwrap_or_else(|| self.original(place));
                let ring = self.graph.add(LaneOp::Ring(site.word), []);
                effects.rings.push([self.fitted(site.ty, ring), self.unmasked(site.ty, next)]);
            } else if let Some(value) = self.stored[place] {
                effects.stores.push((site.stream(), self.unmasked(site.ty, value)));
            }
            let span = self.prepare(site);
            self.arguments.spans.push(span);
        }
        for (place, site) in sites.iter().enumerate().filter(|(_, site)| site.is_written) {
            // Memory holds one type for the whole of a call.
            let may_overlap =
                |&other: &usize| sites[other].ty == site.ty && (other > place || !sites[other].is_written);
            self.arguments.apart.extend((0..sites.len()).filter(may_overlap).map(|other| [place, other]));
        }
    }

    /// Has the words of `site` filled in. Returns the elements that it may touch.
    fn prepare(&mut self, site: &Site) -> Span {
        let (view, word, bytes) = (site.view, site.word, site.ty.bytes());
        let span = |offset, reach| Span { view, offset, reach, bytes, word };
        match &site.address {
            Address::Scattered => span(Sum::default(), Reach::Any),
            &Address::Ring { ref offset, len } => {
                self.arguments.sums.push((offset.clone(), word + 1));
                let lane_bytes = self.graph.lane_bits / 8;
                let scratch = self.reserve(len as usize * lane_bytes as usize / 8);
                self.preparation.rings.push(Ring { word, scratch, len, bytes, lane_bytes });
                span(Sum::default(), Reach::Fixed(len))
            }
            Address::Linear(linear) if linear.is_dense() => {
                let reach = match linear.pace() {
                    Pace::Forward => Reach::Forward,
                    Pace::Reversed => Reach::Reversed,
                    _ => Reach::Fixed(1),
                };
                span(linear.offset.clone(), reach)
            }
            Address::Linear(Linear { offset, slope, strides }) => {
                self.arguments.sums.extend([(slope.clone(), word + 1), (offset.clone(), word + 2)]);
                let axes = strides.iter().map(|(inner, stride)| self.axis(word, *inner, stride)).collect();
                let len = self.capture(view) + 1;
                self.preparation.lattices.push(Lattice { word, len, bytes, axes });
                span(offset.clone(), Reach::Unchecked)
            }
        }
    }

    /// Makes the address in the word `base` move with the loop `inner`. Returns the words of its trips and of the step.
    fn axis(&mut self, base: usize, inner: Inst, stride: &Sum) -> [usize; 2] {
        let (step, number) = (self.reserve(2), self.number_of(inner));
        self.arguments.sums.push((stride.clone(), step));
        let Course::Counted { trips, cursors } = &mut self.loops[number].1 else {
            unreachable!("only a counted loop has a stride")
        };
        cursors.push(Cursor { base, step });
        [*trips, step]
    }
}
