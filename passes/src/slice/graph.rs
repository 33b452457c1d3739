//! The dependence graph of one function: data, control and memory.
//!
//! A call is a gap between ports. The search fills it with what it finds in the callee, whose graph has the same ports.

use std::collections::BTreeMap;

use overdub_ir::{Callee, Function, FunctionId, Inst, Memory, Op, Region, Storage, Touch, Type, Uses, Value};

use super::criterion::Seeds;
use crate::originals::Originals;

pub(super) type Node = usize;

/// The ports that come first. Those of the parameters follow, and among the outputs then those of the results.
pub(super) const CRITERION: usize = 0;
const WORLD: usize = 1;
const CONTROL: usize = 2;
const FIRST_FREE_PORT: usize = 3;

/// The ports of the parameter or result at `place` among `types`: its value, and for storage its elements and length.
pub(super) fn ports<'a>(types: impl IntoIterator<Item = &'a Type>, place: usize) -> std::ops::Range<usize> {
    let mut counts = types.into_iter().map(|ty| if ty.is_plain() { 1 } else { 3 });
    let start = FIRST_FREE_PORT + counts.by_ref().take(place).sum::<usize>();
    start..start + counts.next().unwrap_or(0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Backward,
    Forward,
}

/// Ports, by the way that the search goes through them.
#[derive(Default)]
pub(super) struct Ports {
    pub entries: Vec<Node>,
    pub exits: Vec<Node>,
}

pub(super) struct Call {
    pub inst: Inst,
    pub callee: FunctionId,
    pub ports: Ports,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Role {
    #[default]
    Inner,
    /// The search leaves the function here, by this port.
    Exit(usize),
    /// It enters this call.
    Call(usize),
}

#[derive(Default)]
pub(super) struct NodeData {
    /// Where the search goes from here.
    pub next: Vec<Node>,
    pub role: Role,
    /// The instruction that is in a slice if this node is.
    pub shown: Option<Inst>,
}

pub(super) struct Graph<'a> {
    pub function: &'a Function,
    pub uses: Uses,
    pub originals: Originals,
    pub nodes: Vec<NodeData>,
    pub ports: Ports,
    pub calls: Vec<Call>,
}

impl Graph<'_> {
    pub fn value(&self, value: Value) -> Node {
        self.originals.of(value).index()
    }

    /// That the instruction runs, on the operands that decide whether it fails.
    pub fn inst(&self, inst: Inst) -> Node {
        self.function.value_count() + inst.index()
    }

    /// How often the region runs.
    pub fn control(&self, region: Region) -> Node {
        self.function.value_count() + self.function.inst_count() + region.index()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Aspect {
    Elements,
    Length,
}

const ASPECTS: [(Aspect, Touch); 2] = [(Aspect::Elements, Touch::WRITE), (Aspect::Length, Touch::RESIZE)];

/// The nodes that write and read one aspect of a storage. A read sees the writes at lower positions than its own.
#[derive(Default)]
struct History {
    writes: Vec<(usize, Node)>,
    reads: Vec<(usize, Node)>,
}

struct Drawer<'a, 'm> {
    graph: Graph<'a>,
    id: FunctionId,
    memory: &'m Memory<'m>,
    direction: Direction,
    histories: BTreeMap<(Storage, Aspect), History>,
    /// The positions of the current instruction's writes and reads. In a loop, a read comes after all of it.
    write_at: usize,
    read_at: usize,
    /// For each instruction, whether it is on the line of the criterion.
    is_seed: Vec<bool>,
    /// The `CRITERION` input and output.
    criterion: [Node; 2],
}

/// `has_seeds` says for each function whether it or a callee has seeds.
pub(super) fn draw<'a>(
    function: &'a Function,
    id: FunctionId,
    memory: &Memory<'_>,
    direction: Direction,
    seeds: &Seeds<'_>,
    has_seeds: &[bool],
) -> Graph<'a> {
    let count = function.value_count() + function.inst_count() + function.region_count();
    let graph = Graph {
        function,
        uses: Uses::new(function),
        originals: Originals::new(function),
        nodes: (0..count + 2).map(|_| NodeData::default()).collect(),
        ports: Ports::default(),
        calls: Vec::new(),
    };
    let mut is_seed = vec![false; function.inst_count()];
    seeds.insts.iter().for_each(|inst| is_seed[inst.index()] = true);
    let criterion = [count, count + 1];
    let mut drawer = Drawer {
        graph,
        id,
        memory,
        direction,
        histories: BTreeMap::new(),
        write_at: 0,
        read_at: 0,
        is_seed,
        criterion,
    };
    drawer.interface();
    drawer.assignments(seeds);
    let mut loop_end = 0;
    for inst in function.walk(function.body()) {
        let span = drawer.graph.uses.span(inst);
        if let Op::For { .. } | Op::Loop { .. } = function.op(inst) {
            loop_end = loop_end.max(span.end);
        }
        (drawer.write_at, drawer.read_at) = (span.start + 1, span.start.max(loop_end) + 1);
        drawer.inst(inst, has_seeds);
    }
    drawer.link_histories();
    drawer.graph
}

impl Drawer<'_, '_> {
    fn add(&mut self, shown: Option<Inst>) -> Node {
        self.graph.nodes.push(NodeData { shown, ..NodeData::default() });
        self.graph.nodes.len() - 1
    }

    fn depend(&mut self, dependent: Node, on: Node) {
        match self.direction {
            Direction::Backward => self.graph.nodes[dependent].next.push(on),
            Direction::Forward => self.graph.nodes[on].next.push(dependent),
        }
    }

    fn depend_on_values(&mut self, dependent: Node, values: &[Value]) {
        values.iter().for_each(|&value| self.depend(dependent, self.graph.value(value)));
    }

    fn seed(&mut self, node: Node) {
        match self.direction {
            Direction::Backward => self.depend(self.criterion[1], node),
            Direction::Forward => self.depend(node, self.criterion[0]),
        }
    }

    fn read(&mut self, storage: Storage, aspect: Aspect, node: Node) {
        self.histories.entry((storage, aspect)).or_default().reads.push((self.read_at, node));
    }

    fn write(&mut self, storage: Storage, aspect: Aspect, node: Node) {
        self.histories.entry((storage, aspect)).or_default().writes.push((self.write_at, node));
    }

    /// The aspects of the storage of `value`, if it has any.
    fn aspects(&self, value: Value) -> impl Iterator<Item = (Storage, Aspect, Touch)> + use<> {
        self.memory
            .storage(self.id, value)
            .into_iter()
            .flat_map(|storage| ASPECTS.map(|(aspect, touch)| (storage, aspect, touch)))
    }

    /// Ports that hand over `values`, with what they point to.
    fn give(&mut self, ports: &mut Vec<Node>, values: &[Value], shown: Option<Inst>) {
        for &value in values {
            let port = self.add(shown);
            self.depend_on_values(port, &[value]);
            ports.push(port);
            for (storage, aspect, _) in self.aspects(value) {
                let port = self.add(None);
                self.read(storage, aspect, port);
                ports.push(port);
            }
        }
    }

    fn by_direction(&self, inputs: Vec<Node>, outputs: Vec<Node>) -> Ports {
        match self.direction {
            Direction::Backward => Ports { entries: outputs, exits: inputs },
            Direction::Forward => Ports { entries: inputs, exits: outputs },
        }
    }

    fn interface(&mut self) {
        let function = self.graph.function;
        let (params, results) = (function.params(function.body()), function.yields(function.body()));
        let [mut inputs, mut outputs] = self.criterion.map(|criterion| vec![criterion, self.add(None), self.add(None)]);
        (self.write_at, self.read_at) = (0, usize::MAX);
        self.write(Storage::WORLD, Aspect::Elements, inputs[WORLD]);
        self.read(Storage::WORLD, Aspect::Elements, outputs[WORLD]);
        self.depend(self.graph.control(function.body()), inputs[CONTROL]);
        for &param in params {
            let port = self.add(None);
            self.depend(self.graph.value(param), port);
            inputs.push(port);
            for (storage, aspect, _) in self.aspects(param) {
                let port = self.add(None);
                self.write(storage, aspect, port);
                inputs.push(port);
            }
        }
        self.give(&mut outputs, params, None);
        self.give(&mut outputs, results, None);
        let ports = self.by_direction(inputs, outputs);
        ports.exits.iter().enumerate().for_each(|(port, &node)| self.graph.nodes[node].role = Role::Exit(port));
        self.graph.ports = ports;
    }

    /// A variable that points to storage stands for all that the storage ever holds.
    fn assignments(&mut self, seeds: &Seeds<'_>) {
        for assignment in &seeds.assignments {
            self.seed(self.graph.value(assignment.value()));
            if self.direction == Direction::Backward {
                self.seed(self.graph.control(self.graph.uses.region_at(assignment.point())));
            }
            // On a line, only what the line itself does counts.
            for (storage, aspect, _) in self.aspects(assignment.value()).filter(|_| seeds.insts.is_empty()) {
                let node = self.add(None);
                self.seed(node);
                match self.direction {
                    Direction::Backward => self.read(storage, aspect, node),
                    Direction::Forward => self.write(storage, aspect, node),
                }
            }
        }
    }

    /// A node for something that `inst` produces.
    fn outcome(&mut self, inst: Inst) -> Node {
        let node = self.add(Some(inst));
        self.depend(node, self.graph.inst(inst));
        if self.is_seed[inst.index()] {
            self.seed(node);
        }
        node
    }

    fn inst(&mut self, inst: Inst, has_seeds: &[bool]) {
        let (function, node) = (self.graph.function, self.graph.inst(inst));
        let op = function.op(inst);
        self.graph.nodes[node].shown = (!matches!(op, Op::Drop(_))).then_some(inst);
        self.depend(node, self.graph.control(self.graph.uses.region(inst)));
        if self.is_seed[inst.index()] {
            self.seed(node);
        }
        match *op {
            Op::Call(Callee::Function(ref callee), ref arguments) => {
                return self.call(inst, callee.id(), arguments, has_seeds[callee.id().index()]);
            }
            Op::If(condition, ..) => return self.structure(inst, &[condition]),
            Op::For { start, end, body, .. } => {
                self.depend(self.graph.value(function.params(body)[0]), node);
                return self.structure(inst, &[start, end]);
            }
            Op::Loop { body, .. } => return self.structure(inst, &function.yields(body)[..1]),
            Op::Alloc(_, needed) | Op::Push(needed, _) => self.depend_on_values(node, &[needed]),
            _ => self.depend_on_values(node, &op.operands()),
        }
        function.results(inst).iter().for_each(|&result| self.depend(self.graph.value(result), node));
        // A print changes the world, but nothing in the function depends on what it found there.
        let ignores_world =
            matches!(op, Op::Call(Callee::Host(host), _) if host.only_does_io() && host.signature().results.is_empty());
        for (storage, touch) in self.memory.touches(self.id, inst) {
            if touch.contains(Touch::READ) && !(storage == Storage::WORLD && ignores_world) {
                self.read(storage, Aspect::Elements, node);
            }
            if touch.contains(Touch::MEASURE) {
                self.read(storage, Aspect::Length, node);
            }
            if touch.contains(Touch::RESIZE) {
                self.write(storage, Aspect::Length, node);
            }
            if touch.intersects(Touch::WRITE | Touch::CREATE) {
                let written = self.outcome(inst);
                self.depend_on_values(written, &op.operands());
                self.write(storage, Aspect::Elements, written);
            }
        }
    }

    fn structure(&mut self, inst: Inst, deciding: &[Value]) {
        let (function, node) = (self.graph.function, self.graph.inst(inst));
        self.depend_on_values(node, deciding);
        function.op(inst).regions().into_iter().for_each(|region| self.depend(self.graph.control(region), node));
        for merge in function.merges(inst) {
            if !self.graph.originals.is_idle(merge.result) {
                for merged in merge.param.into_iter().chain([merge.result]) {
                    self.depend(self.graph.value(merged), node);
                    self.depend_on_values(self.graph.value(merged), &merge.inputs);
                }
            }
        }
    }

    fn call(&mut self, inst: Inst, callee: FunctionId, arguments: &[Value], has_seeds: bool) {
        let touches: Vec<_> = self.memory.touches(self.id, inst).collect();
        let may = |storage, wanted: Touch| {
            touches.iter().any(|&(touched, touch)| touched == storage && touch.intersects(wanted))
        };
        let mut inputs = vec![self.add(None), self.add(None), self.add(None)];
        let mut outputs = vec![self.add(Some(inst)), self.add(None), self.add(None)];
        self.depend(inputs[CONTROL], self.graph.inst(inst));
        self.read(Storage::WORLD, Aspect::Elements, inputs[WORLD]);
        self.give(&mut inputs, arguments, Some(inst));
        if has_seeds {
            self.depend(inputs[CRITERION], self.criterion[0]);
            self.depend(outputs[CRITERION], self.graph.inst(inst));
            self.depend(self.criterion[1], outputs[CRITERION]);
        }
        if may(Storage::WORLD, Touch::WRITE) {
            outputs[WORLD] = self.passed_on(inst, Storage::WORLD, Aspect::Elements);
        }
        let results = self.graph.function.results(inst);
        for (place, &value) in arguments.iter().chain(results).enumerate() {
            let port = if place < arguments.len() { self.add(None) } else { self.outcome(inst) };
            if place >= arguments.len() {
                self.depend(self.graph.value(value), port);
            }
            outputs.push(port);
            for (storage, aspect, touch) in self.aspects(value) {
                outputs.push(if may(storage, touch | Touch::CREATE) {
                    self.passed_on(inst, storage, aspect)
                } else {
                    self.add(None)
                });
            }
        }
        let ports = self.by_direction(inputs, outputs);
        ports.entries.iter().for_each(|&node| self.graph.nodes[node].role = Role::Call(self.graph.calls.len()));
        self.graph.calls.push(Call { inst, callee, ports });
    }

    /// The output port of a call that may write `storage`.
    fn passed_on(&mut self, inst: Inst, storage: Storage, aspect: Aspect) -> Node {
        let port = self.outcome(inst);
        self.write(storage, aspect, port);
        port
    }

    /// Chains the writes of each history, so that the edges are linear in number.
    fn link_histories(&mut self) {
        for History { writes, reads } in std::mem::take(&mut self.histories).into_values() {
            let first_state = self.graph.nodes.len();
            for (count, &(_, write)) in writes.iter().enumerate() {
                let state = self.add(None);
                self.depend(state, write);
                if count > 0 {
                    self.depend(state, state - 1);
                }
            }
            for (position, read) in reads {
                if let Some(last) = writes.partition_point(|&(written, _)| written < position).checked_sub(1) {
                    self.depend(read, first_state + last);
                }
            }
        }
    }
}
