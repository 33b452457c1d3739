//! A loop's body to a lane graph: branches become selects, and stores are held back to the end.

mod inner;
mod sites;

use std::collections::HashMap;

use overdub_ir::{Function, Inst, Op, Overflow, Region, Scalar, ScalarOp, Value};

use self::sites::Site;
use super::VectorLoop;
use super::access::Addresses;
use super::arguments::Arguments;
use super::body::{Course, Effects};
use super::chain::{Chains, Link};
use super::graph::{Graph, IntOp, LaneOp, Logic, NodeId, Relation, Scope};
use super::launch::{FIRST_FREE_WORD, Preparation};
use super::obstacle::Obstacles;
use super::reduction::Reduction;
use crate::report::Obstacle;

/// Lowers `body`, which has no obstacle. It fails if one pass may depend on another's store.
pub fn lower(
    function: &Function,
    (addresses, obstacles): (&Addresses<'_>, &Obstacles<'_>),
    chains: &Chains,
    body: Region,
    lane_bits: u32,
) -> Result<VectorLoop, Obstacle> {
    let mut graph = Graph::new(lane_bits);
    let mut lowerer = Lowerer {
        function,
        addresses,
        obstacles,
        counter: function.params(body)[0],
        links: &chains.links,
        reductions: Vec::new(),
        exited: graph.mask(false),
        graph,
        values: HashMap::new(),
        predicate: None,
        sites: Vec::new(),
        stored: Vec::new(),
        loops: Vec::new(),
        open_loops: Vec::new(),
        arguments: Arguments::default(),
        preparation: Preparation::default(),
        word_count: FIRST_FREE_WORD,
        scalar_branches: Vec::new(),
    };
    lowerer.find_sites(body);
    lowerer.check_dependences()?;
    let index = lowerer.index();
    lowerer.define(lowerer.counter, index);
    for (&reduction, &carried) in chains.reductions.iter().zip(&function.params(body)[1..]) {
        let (word, identity) = (lowerer.reserve(Reduction::WORDS), lowerer.graph.constant(reduction.identity()));
        lowerer.reductions.push(Reduction { word, ..reduction });
        lowerer.define(carried, identity);
    }
    let contributions = lowerer.region(body);
    Ok(lowerer.finish(contributions))
}

struct Lowerer<'a> {
    function: &'a Function,
    addresses: &'a Addresses<'a>,
    obstacles: &'a Obstacles<'a>,
    counter: Value,
    links: &'a HashMap<Inst, Link>,
    reductions: Vec<Reduction>,
    graph: Graph,
    values: HashMap<Value, NodeId>,
    /// The lanes that reach the current instruction, unless all do.
    predicate: Option<NodeId>,
    /// The lanes that have exited so far.
    exited: NodeId,
    sites: Vec<Site>,
    /// For each site, what the iteration has stored there so far.
    stored: Vec<Option<NodeId>>,
    /// The inner loops so far, by their numbers in the graph.
    loops: Vec<(Inst, Course)>,
    /// The numbers of those around the current instruction, outermost first.
    open_loops: Vec<usize>,
    arguments: Arguments,
    preparation: Preparation,
    word_count: usize,
    scalar_branches: Vec<Obstacle>,
}

impl Lowerer<'_> {
    fn reserve(&mut self, words: usize) -> usize {
        self.word_count += words;
        self.word_count - words
    }

    /// The first argument word of a value from outside the loop. A view has two: its address and its length.
    fn capture(&mut self, value: Value) -> usize {
        let known = self.arguments.values.iter().find(|(captured, _)| *captured == value);
        known.map(|&(_, word)| word).unwrap_or_else(|| {
            let word = self.reserve(if self.function.scalar(value).is_some() { 1 } else { 2 });
            self.arguments.values.push((value, word));
            word
        })
    }

    fn scope(&self) -> Scope {
        self.open_loops.last().map_or(0, |inner| inner + 1)
    }

    fn ty(&self, value: Value) -> Scalar {
        self.function.scalar(value).expect("other types are an obstacle")
    }

    /// The counter, or as much of it as a lane holds.
    fn index(&mut self) -> NodeId {
        let (start, place) = (self.graph.add(LaneOp::BlockStart, []), self.graph.add(LaneOp::LanePlace, []));
        self.graph.add(LaneOp::Int(IntOp::Add), [start, place])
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
        self.exited = self.graph.or(self.exited, mask);
        // An inner loop carries its exits to its end.
        if self.open_loops.is_empty() && self.graph.truth(mask) != Some(false) {
            self.graph.add(LaneOp::Exit, [mask]);
        }
    }

    fn within_predicate(&mut self, mask: NodeId) -> NodeId {
        self.predicate.map_or(mask, |predicate| self.graph.and(predicate, mask))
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
            Op::For { .. } | Op::Loop { .. } => return self.inner_loop(inst),
            Op::Lt(index, len) if self.is_checked_at_launch(index, len) => (self.graph.mask(true), None),
            Op::Store(view, index, value) => return self.store(inst, view, index, value),
            Op::Assert(holds, _) => {
                let holds = self.value(holds);
                let fails = self.graph.not(holds);
                return self.exit(fails);
            }
            Op::Const(literal) => (self.graph.constant(literal), None),
            Op::Load(view, index) => (self.load(inst, view, index), None),
            // The low bits of the counter need no wide lanes.
            Op::Cast(value, to) if value == self.counter && to.is_int() => {
                let index = self.index();
                (self.graph.wrap(index, to), None)
            }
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
        let results = match self.obstacles.vector_arms(condition, arms).iter().position(|is_vector| !is_vector) {
            Some(scalar_arm) => {
                if !self.function.is_unlikely(condition) {
                    self.scalar_branches.extend(self.obstacles.in_region(arms[scalar_arm]));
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

    /// `value` as it is kept in memory or in an accumulator.
    fn unmasked(&mut self, ty: Scalar, value: NodeId) -> NodeId {
        if ty == Scalar::Bool { self.graph.mask_to_int(value) } else { self.graph.lasting(value) }
    }

    fn finish(mut self, contributions: Vec<NodeId>) -> VectorLoop {
        self.preparation.reductions = self.reductions.clone();
        let contributions = std::mem::take(&mut self.reductions).into_iter().zip(contributions);
        let contributions = contributions.map(|(into, value)| (into, self.unmasked(into.ty, value))).collect();
        let mut effects = Effects { contributions, ..Effects::default() };
        self.finish_sites(&mut effects);
        let Lowerer { graph, loops, mut arguments, preparation, word_count, scalar_branches, .. } = self;
        let (inner_loops, courses) = loops.into_iter().unzip();
        let body = graph.finish(effects, courses, preparation.rings.first().map(|ring| ring.len as u32));
        // Some accesses are there only for their bounds checks.
        let is_used: Vec<bool> = arguments.spans.iter().map(|span| body.goes_through(span.word)).collect();
        arguments.apart.retain(|pair| pair.iter().all(|&span| is_used[span]));
        VectorLoop { body, arguments, preparation, word_count, inner_loops, scalar_branches }
    }
}
