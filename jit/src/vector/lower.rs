//! A loop's body to a lane graph: branches become selects, and stores are held back to the end.

use std::collections::HashMap;

use overdub_ir::{Function, Inst, Literal, Op, Overflow, Region, Scalar, ScalarOp, Value};

use super::access::{Address, Addresses, Offset};
use super::chain::{Chains, Link};
use super::graph::{Graph, IntOp, LaneOp, Logic, NodeId, Relation, Stream};
use super::launch::{Access, AccessKind, FIRST_FREE_WORD};
use super::reduction::Reduction;
use super::{VectorLoop, obstacle};
use crate::report::Obstacle;

/// Lowers `body`, which has no obstacle. It fails if one pass may depend on another's store.
pub fn lower(
    function: &Function,
    addresses: &Addresses<'_>,
    chains: &Chains,
    body: Region,
    lane_bits: u32,
) -> Result<VectorLoop, Obstacle> {
    let mut lowerer = Lowerer {
        function,
        addresses,
        links: &chains.links,
        reductions: Vec::new(),
        graph: Graph::new(lane_bits),
        values: HashMap::new(),
        predicate: None,
        sites: Vec::new(),
        stored: Vec::new(),
        captures: Vec::new(),
        word_count: FIRST_FREE_WORD,
        scalar_branches: Vec::new(),
    };
    lowerer.find_sites(body);
    lowerer.check_dependences()?;
    lowerer.counter(function.params(body)[0]);
    for (&reduction, &carried) in chains.reductions.iter().zip(&function.params(body)[1..]) {
        let (word, identity) = (lowerer.reserve(Reduction::WORDS), lowerer.graph.constant(reduction.identity()));
        lowerer.reductions.push(Reduction { word, ..reduction });
        lowerer.define(carried, identity);
    }
    let contributions = lowerer.region(body);
    Ok(lowerer.finish(contributions))
}

/// The accesses of one view at one address.
struct Site {
    view: Value,
    address: Address,
    ty: Scalar,
    is_written: bool,
    /// The argument word that the launcher fills in for it.
    word: usize,
    first: Inst,
}

impl Site {
    fn stream(&self) -> Stream {
        Stream { base: self.word, bytes: self.ty.bytes(), is_reversed: matches!(self.address, Address::Reversed(_)) }
    }
}

struct Lowerer<'a> {
    function: &'a Function,
    addresses: &'a Addresses<'a>,
    links: &'a HashMap<Inst, Link>,
    reductions: Vec<Reduction>,
    graph: Graph,
    values: HashMap<Value, NodeId>,
    /// The lanes that reach the current instruction, unless all do.
    predicate: Option<NodeId>,
    sites: Vec<Site>,
    /// For each site, what the iteration has stored there so far.
    stored: Vec<Option<NodeId>>,
    captures: Vec<(Value, usize)>,
    word_count: usize,
    scalar_branches: Vec<Obstacle>,
}

impl Lowerer<'_> {
    fn vector_arms(&self, condition: Value, arms: [Region; 2]) -> [bool; 2] {
        obstacle::vector_arms(self.function, self.addresses, condition, arms)
    }

    fn find_sites(&mut self, region: Region) {
        for &inst in self.function.insts(region) {
            match *self.function.op(inst) {
                Op::If(condition, then, otherwise) => {
                    let arms = [then, otherwise].into_iter().zip(self.vector_arms(condition, [then, otherwise]));
                    arms.filter(|&(_, is_vector)| is_vector).for_each(|(arm, _)| self.find_sites(arm));
                }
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
            let ty = self
                .function
                .ty(view)
                .element()
                .and_then(|element| element.as_scalar())
                .expect("tuples are an obstacle");
            let word = self.reserve(1);
            self.sites.push(Site { view, address, ty, is_written: false, word, first: inst });
            self.stored.push(None);
            self.sites.len() - 1
        })
    }

    /// Refuses what surely overlaps. The launcher checks the rest against the real addresses.
    fn check_dependences(&self) -> Result<(), Obstacle> {
        for written in self.sites.iter().filter(|site| site.is_written) {
            let clashes = |other: &&Site| match written.address.distance_from(&other.address) {
                Some(distance) => (1..1024).contains(&distance.unsigned_abs()),
                None => other.address == Address::Scattered,
            };
            if let Some(other) = self.sites.iter().filter(|other| other.view == written.view).find(clashes) {
                let reason = "it writes a slice and uses it at another index, so one pass may depend on another";
                return Err(Obstacle::new(reason, self.function.location(other.first)));
            }
        }
        Ok(())
    }

    fn reserve(&mut self, words: usize) -> usize {
        self.word_count += words;
        self.word_count - words
    }

    /// The first argument word of a value from outside the loop. A view has two: its address and its length.
    fn capture(&mut self, value: Value) -> usize {
        self.captures.iter().find(|(captured, _)| *captured == value).map(|&(_, word)| word).unwrap_or_else(|| {
            let word = self.reserve(if self.function.scalar(value).is_some() { 1 } else { 2 });
            self.captures.push((value, word));
            word
        })
    }

    fn ty(&self, value: Value) -> Scalar {
        self.function.scalar(value).expect("other types are an obstacle")
    }

    fn counter(&mut self, counter: Value) {
        let (start, place) = (self.graph.add(LaneOp::BlockStart, []), self.graph.add(LaneOp::LanePlace, []));
        let index = self.graph.add(LaneOp::Int(IntOp::Add), [start, place]);
        self.define(counter, index);
    }

    fn define(&mut self, value: Value, node: NodeId) {
        let node = self.fitted(self.ty(value), node);
        self.values.insert(value, node);
    }

    fn fitted(&mut self, ty: Scalar, node: NodeId) -> NodeId {
        if ty.bits() > self.graph.lane_bits { self.graph.add(LaneOp::TooWide, []) } else { node }
    }

    fn value(&mut self, value: Value) -> NodeId {
        if !self.values.contains_key(&value) {
            let node = match self.function.literal(value) {
                Some(literal) => self.graph.constant(literal),
                None => {
                    let word = self.capture(value);
                    let node = self.graph.add(LaneOp::Word(word), []);
                    if self.ty(value) == Scalar::Bool { self.graph.is_nonzero(node) } else { node }
                }
            };
            self.define(value, node);
        }
        self.values[&value]
    }

    /// Sends the lanes of `mask` that reach here to scalar code.
    fn exit(&mut self, mask: NodeId) {
        let mask = self.within_predicate(mask);
        self.graph.add(LaneOp::Exit, [mask]);
    }

    fn within_predicate(&mut self, mask: NodeId) -> NodeId {
        self.predicate.map_or(mask, |predicate| self.graph.add(LaneOp::Mask(Logic::And), [predicate, mask]))
    }

    fn region(&mut self, region: Region) -> Vec<NodeId> {
        self.function.insts(region).iter().for_each(|&inst| self.inst(inst));
        self.function.yields(region).iter().map(|&value| self.value(value)).collect()
    }

    fn inst(&mut self, inst: Inst) {
        let function = self.function;
        let (result, exit) = match *function.op(inst) {
            _ if let Some(&link) = self.links.get(&inst) => self.link(link),
            Op::Subview(..) | Op::Share(_) => return,
            Op::Len(view) => {
                let len = self.addresses.window(view).expect("other lengths are an obstacle").len;
                (self.graph.constant(len.into()), None)
            }
            Op::If(condition, then, otherwise) => return self.branch(inst, condition, [then, otherwise]),
            Op::Store(view, index, value) => return self.store(inst, view, index, value),
            Op::Assert(holds, _) => {
                let holds = self.value(holds);
                let fails = self.graph.not(holds);
                return self.exit(fails);
            }
            Op::Const(literal) => (self.graph.constant(literal), None),
            Op::Load(view, index) => (self.load(inst, view, index), None),
            Op::Cast(value, to) => {
                let node = self.value(value);
                self.graph.cast(node, self.ty(value), to)
            }
            ref op => {
                let operands: Vec<_> =
                    op.operands().iter().map(|&operand| (self.value(operand), self.ty(operand))).collect();
                self.graph.scalar_op(
                    op.scalar().expect("other ops are an obstacle"),
                    &operands,
                    function.overflow(inst),
                )
            }
        };
        exit.into_iter().for_each(|mask| self.exit(mask));
        self.define(function.results(inst)[0], result);
    }

    /// A step of a reduction, and the lanes whose term is too large for a checked sum.
    fn link(&mut self, Link { chain, op, partial, term }: Link) -> (NodeId, Option<NodeId>) {
        let (reduction, partial, term) = (self.reductions[chain], self.value(partial), self.value(term));
        let (ty, graph) = (reduction.ty, &mut self.graph);
        let result = match op {
            ScalarOp::Min | ScalarOp::Max if ty.is_float() => {
                graph.add(reduction.lane_op(graph.lane_bits), [term, partial])
            }
            _ if op != ScalarOp::Sub && partial == graph.constant(reduction.identity()) => term,
            _ => graph.scalar_op(op, &[(partial, ty), (term, ty)], Overflow::Wrap).0,
        };
        let is_too_large = reduction.headroom.map(|_| {
            let share = graph.add(LaneOp::Word(reduction.share_word()), []);
            let is_above = graph.compare(Relation::Lt, ty, share, term);
            if !ty.is_signed() {
                return is_above;
            }
            let zero = graph.splat(0);
            let least = graph.add(LaneOp::Int(IntOp::Sub), [zero, share]);
            let is_below = graph.compare(Relation::Lt, ty, term, least);
            graph.add(LaneOp::Mask(Logic::Or), [is_above, is_below])
        });
        (result, is_too_large)
    }

    fn branch(&mut self, inst: Inst, condition: Value, arms: [Region; 2]) {
        let holds = self.value(condition);
        let masks = [holds, self.graph.not(holds)];
        let results = match self.vector_arms(condition, arms).iter().position(|is_vector| !is_vector) {
            Some(scalar_arm) => {
                if !self.function.is_unlikely(condition) {
                    self.scalar_branches.extend(obstacle::in_region(self.function, self.addresses, arms[scalar_arm]));
                }
                self.exit(masks[scalar_arm]);
                self.region(arms[1 - scalar_arm])
            }
            None => self.blend(inst, masks, arms),
        };
        self.function.results(inst).iter().zip(results).for_each(|(&value, node)| self.define(value, node));
    }

    /// Runs both arms, and selects between their results and between their stores.
    fn blend(&mut self, inst: Inst, masks: [NodeId; 2], arms: [Region; 2]) -> Vec<NodeId> {
        let (outer, before) = (self.predicate, self.stored.clone());
        let [(then, then_stored), (otherwise, otherwise_stored)] = [0, 1].map(|arm| {
            self.predicate = Some(self.within_predicate(masks[arm]));
            let yields = self.region(arms[arm]);
            self.predicate = outer;
            (yields, std::mem::replace(&mut self.stored, before.clone()))
        });
        for (site, (a, b)) in then_stored.into_iter().zip(otherwise_stored).enumerate() {
            self.stored[site] = a.or(b).map(|_| {
                let [a, b] = [a, b].map(|stored| stored.unwrap_or_else(|| self.original(site)));
                self.graph.choose(self.sites[site].ty, masks[0], a, b)
            });
        }
        let results = self.function.results(inst).iter().zip(then.into_iter().zip(otherwise));
        results.map(|(&result, (a, b))| self.graph.choose(self.ty(result), masks[0], a, b)).collect()
    }

    /// What the stream of `site` holds when the iteration starts.
    fn original(&mut self, site: usize) -> NodeId {
        let Site { ty, is_written, .. } = self.sites[site];
        let bits = self.graph.add(LaneOp::Load { stream: self.sites[site].stream(), is_written }, []);
        let value = self.graph.loaded(bits, ty);
        self.fitted(ty, value)
    }

    fn load(&mut self, inst: Inst, view: Value, index: Value) -> NodeId {
        let site = self.site(inst, view, index);
        let Site { view, ty, word, .. } = self.sites[site];
        let bits = match self.sites[site].address {
            Address::Stream(_) | Address::Reversed(_) => {
                return self.stored[site].unwrap_or_else(|| self.original(site));
            }
            Address::Fixed(_) => self.graph.add(LaneOp::Word(word), []),
            Address::Scattered => {
                let (index, len) = (self.value(index), self.capture(view) + 1);
                let (len, first) = (self.graph.add(LaneOp::Word(len), []), self.graph.constant(Literal::from(0_u64)));
                let is_outside =
                    self.graph.add(LaneOp::CompareInt { relation: Relation::Le, signed: false }, [len, index]);
                self.exit(is_outside);
                // The launcher has checked that there is a first element.
                let safe_index = self.graph.select(is_outside, first, index);
                self.graph.add(LaneOp::Gather { base: word, bytes: ty.bytes() }, [safe_index])
            }
        };
        self.graph.loaded(bits, ty)
    }

    fn store(&mut self, inst: Inst, view: Value, index: Value, value: Value) {
        let site = self.site(inst, view, index);
        self.stored[site] = Some(self.value(value));
    }

    /// `value` as it is kept in memory or in an accumulator.
    fn unmasked(&mut self, ty: Scalar, value: NodeId) -> NodeId {
        if ty == Scalar::Bool { self.graph.mask_to_int(value) } else { value }
    }

    fn finish(mut self, contributions: Vec<NodeId>) -> VectorLoop {
        let contributions = std::mem::take(&mut self.reductions).into_iter().zip(contributions);
        let contributions = contributions.map(|(into, value)| (into, self.unmasked(into.ty, value))).collect();
        let (mut stores, mut accesses) = (Vec::new(), Vec::new());
        for (site, stored) in std::mem::take(&mut self.sites).into_iter().zip(std::mem::take(&mut self.stored)) {
            if let Some(value) = stored {
                stores.push((site.stream(), self.unmasked(site.ty, value)));
            }
            let mut in_words = |offset: Offset<Value>| Offset {
                constant: offset.constant,
                terms: offset
                    .terms
                    .into_iter()
                    .map(|(term, is_subtracted)| (self.capture(term), is_subtracted))
                    .collect(),
            };
            let Site { is_written, .. } = site;
            let kind = match site.address {
                Address::Stream(offset) => {
                    AccessKind::Stream { offset: in_words(offset), is_written, is_reversed: false }
                }
                Address::Reversed(offset) => {
                    AccessKind::Stream { offset: in_words(offset), is_written, is_reversed: true }
                }
                Address::Fixed(offset) => AccessKind::Fixed(in_words(offset)),
                Address::Scattered => AccessKind::Table,
            };
            accesses.push(Access {
                kind,
                view: self.capture(site.view),
                bytes: site.ty.bytes().into(),
                word: site.word,
            });
        }
        let Lowerer { graph, captures, word_count, scalar_branches, .. } = self;
        VectorLoop { body: graph.finish(stores, contributions), captures, accesses, word_count, scalar_branches }
    }
}
