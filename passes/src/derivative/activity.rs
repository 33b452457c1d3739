//! Which values are *active*: they change with a chosen input, and an output changes with them.
//!
//! Views and buffers that may overlap, in any functions, form one *class*, which is active as a whole.

use std::collections::HashSet;

use overdub_ir::{
    Access, Callee, Effects, Error, ErrorKind, Function, FunctionId, Host, Inst, Module, Op, Result, Scalar, Type,
    Value,
};

use super::calls::{Calls, Flow, Marker};
use super::rules::has_slope;
use crate::values::{holds, holds_floats};

pub(super) struct Activity<'m> {
    module: &'m Module,
    /// Where the nodes of each function's values start.
    starts: Vec<usize>,
    /// The node that stands for each. Those of a class share one.
    roots: Vec<usize>,
    is_active: Vec<bool>,
    active_calls: HashSet<(FunctionId, Inst)>,
    /// The functions that have an active value or a marker, or call one that has. The entry is first.
    pub involved: Vec<FunctionId>,
}

/// A node, and whether it is of the integers that hold the bits of floats. Those are followed only to be refused.
type Point = (usize, bool);

struct Graph<'m> {
    module: &'m Module,
    calls: &'m Calls,
    starts: Vec<usize>,
    parents: Vec<usize>,
    edges: Vec<[Point; 2]>,
    sources: Vec<Point>,
    sinks: Vec<Point>,
    /// The calls with no body to follow and the `from_bits`, each with a node that all its flow goes through.
    gates: Vec<(FunctionId, Inst, usize)>,
    /// The state that host calls share, in all functions but the entry.
    inner_world: usize,
}

impl<'m> Activity<'m> {
    /// `inputs` and `outputs` are values of the entry.
    pub fn new(module: &'m Module, calls: &'m Calls, inputs: &[Value], outputs: &[Value]) -> Result<Activity<'m>> {
        let mut starts = vec![0];
        module.functions().for_each(|(id, function)| starts.push(starts[id.index()] + function.value_count()));
        let inner_world = starts[module.len()];
        let points = |values: &[Value]| {
            let floats = values.iter().filter(|&&value| holds_floats(module.entry().ty(value)));
            floats.map(|value| (value.index(), false)).collect()
        };
        let (parents, (edges, gates)) = ((0..=inner_world).collect(), Default::default());
        let (sources, sinks) = (points(inputs), points(outputs));
        let mut graph = Graph { module, calls, starts, parents, edges, sources, sinks, gates, inner_world };
        let reached = reached(module, calls);
        reached.iter().for_each(|&id| graph.add_function(id));

        let roots: Vec<usize> = (0..graph.parents.len()).map(|node| graph.find(node)).collect();
        let [varies, matters] =
            [(&graph.sources, 0), (&graph.sinks, 1)].map(|(seeds, from)| graph.spread(&roots, seeds, from));
        let is_active: Vec<bool> = (0..roots.len()).map(|node| varies[2 * node] && matters[2 * node]).collect();
        let active_gates = graph.gates.iter().filter(|gate| is_active[gate.2]);
        let active_calls: Vec<_> = active_gates.map(|&(id, inst, _)| (id, inst)).collect();
        active_calls.iter().try_for_each(|&(id, inst)| check_gate(&module[id], inst, calls))?;

        let (starts, active_calls) = (graph.starts, active_calls.into_iter().collect());
        let mut activity = Activity { module, starts, roots, is_active, active_calls, involved: Vec::new() };
        let mut has_activity = vec![false; module.len()];
        for &id in &reached {
            has_activity[id.index()] = id == FunctionId::ENTRY || activity.survey(id, calls)?;
        }
        activity.survey(FunctionId::ENTRY, calls)?;
        let reaches = module.reaching(|id| has_activity[id.index()]);
        activity.involved = reached.into_iter().filter(|id| reaches[id.index()]).collect();
        Ok(activity)
    }

    pub fn is_active(&self, id: FunctionId, value: Value) -> bool {
        self.is_active[self.class(id, value)] && holds_floats(self.module[id].ty(value))
    }

    /// Whether a derivative goes through this call of a function that has a rule.
    pub fn is_active_call(&self, id: FunctionId, inst: Inst) -> bool {
        self.active_calls.contains(&(id, inst))
    }

    /// A number that the views and buffers of one class share.
    pub fn class(&self, id: FunctionId, value: Value) -> usize {
        self.roots[self.starts[id.index()] + value.index()]
    }

    /// For each result of a branch or loop, whether it or the parameter that carries it is active.
    pub fn slots(&self, id: FunctionId, inst: Inst) -> Vec<bool> {
        let merges = self.module[id].merges(inst);
        merges
            .map(|merge| merge.param.into_iter().chain([merge.result]).any(|value| self.is_active(id, value)))
            .collect()
    }

    /// Whether the function has an active value or a marker.
    fn survey(&self, id: FunctionId, calls: &Calls) -> Result<bool> {
        let function = &self.module[id];
        let mut has_marker = false;
        let mut values: Vec<Value> = function.params(function.body()).to_vec();
        for inst in function.walk(function.body()) {
            has_marker |= calls.marker(function.op(inst)).is_some();
            values.extend(function.results(inst));
        }
        values.retain(|&value| self.is_active(id, value));
        match values.iter().find(|&&value| !function.ty(value).is_plain() && function.ty(value).element().is_none()) {
            Some(&tuple) => Err(Error::new(
                ErrorKind::Unsupported,
                format!("a value of type {} can't be differentiated", function.ty(tuple)),
            )
            .at(function.producer(tuple).and_then(|inst| function.location(inst)))
            .with_help("keep views and handles out of tuples")),
            None => Ok(has_marker || !values.is_empty()),
        }
    }
}

/// The functions whose bodies derivatives may pass through, the entry first.
pub(super) fn reached(module: &Module, calls: &Calls) -> Vec<FunctionId> {
    let (mut reached, mut seen, mut next) = (vec![FunctionId::ENTRY], HashSet::from([FunctionId::ENTRY]), 0);
    while let Some(function) = reached.get(next).map(|&id| &module[id]) {
        for inst in function.walk(function.body()) {
            if let Op::Call(callee @ Callee::Function(inner), _) = function.op(inst)
                && calls.flow(callee) == Flow::Inside
                && seen.insert(inner.id())
            {
                reached.push(inner.id());
            }
        }
        next += 1;
    }
    reached
}

fn check_gate(function: &Function, inst: Inst, calls: &Calls) -> Result<()> {
    let (message, help) = match function.op(inst) {
        Op::Call(callee @ Callee::Host(host), _) if calls.flow(callee) == Flow::Unknown => (
            format!(
                "`{}` runs on the host and has no derivative, but the result may depend on what it is given",
                host.name()
            ),
            host.way_to_ir().unwrap_or_else(|| {
                "annotate it, give it a rule with #[overdub(no_ir, derivative = ..)], or pass its arguments through \
                 `stop_gradient`; if it only does IO, mark it with #[overdub(effect)]"
                    .into()
            }),
        ),
        Op::FromBits(_) => (
            "a float that is made from the bits of another has no derivative".into(),
            "give the function a rule with #[overdub(derivative = ..)], or pass the float through `stop_gradient`"
                .into(),
        ),
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::Unsupported, message).at(function.location(inst)).with_help(help))
}

fn is_memory(ty: &Type) -> bool {
    !ty.is_plain() && !matches!(ty, Type::Host(_))
}

fn may_write_world(host: &Host) -> bool {
    host.effects().is_all() || (host.effects().contains(Effects::WRITE) && host.consumed().is_empty())
}

type Place = (FunctionId, Value);

impl Graph<'_> {
    fn node(&mut self) -> usize {
        self.parents.push(self.parents.len());
        self.parents.len() - 1
    }

    fn find(&mut self, mut node: usize) -> usize {
        while self.parents[node] != node {
            self.parents[node] = self.parents[self.parents[node]];
            node = self.parents[node];
        }
        node
    }

    /// The point of a value among the floats or among the bits, if its type has any.
    fn point(&self, (id, value): Place, is_bits: bool) -> Option<Point> {
        let ty = self.module[id].ty(value);
        let is_opaque = !ty.is_plain() && ty.element().is_none();
        let has_any = is_opaque || holds(ty, if is_bits { Scalar::is_int } else { Scalar::is_float });
        has_any.then(|| (self.starts[id.index()] + value.index(), is_bits))
    }

    fn edge(&mut self, from: Option<Point>, to: Option<Point>) {
        self.edges.extend(from.zip(to).map(<[Point; 2]>::from));
    }

    /// What `from` holds ends up in `to`.
    fn flow(&mut self, from: Place, to: Place) {
        for is_bits in [false, true] {
            self.edge(self.point(from, is_bits), self.point(to, is_bits));
        }
    }

    /// `to` is `from`, or a part or a whole of it.
    fn link(&mut self, from: Place, to: Place) {
        if ![from, to].iter().all(|&(id, value)| is_memory(self.module[id].ty(value))) {
            self.flow(from, to);
        } else if !matches!(self.module[from.0].definition(from.1), Some(Op::Placeholder(_))) {
            let [a, b] = [from, to].map(|(id, value)| self.find(self.starts[id.index()] + value.index()));
            self.parents[a.max(b)] = a.min(b);
        }
    }

    fn add_function(&mut self, id: FunctionId) {
        let function = &self.module[id];
        let mut world = if id == FunctionId::ENTRY { self.node() } else { self.inner_world };
        for &outer in function.insts(function.body()) {
            // In the entry, a host call sees only what earlier ones wrote, or others of the same branch or loop.
            if id == FunctionId::ENTRY
                && function.walk_from(outer).any(|inst| matches!(function.op(inst), Op::Call(..)))
            {
                let next = self.node();
                self.edges.push([(world, false), (next, false)]);
                world = next;
            }
            function.walk_from(outer).for_each(|inst| self.add_inst(id, inst, world));
        }
    }

    fn add_inst(&mut self, id: FunctionId, inst: Inst, world: usize) {
        let function = &self.module[id];
        let (op, results) = (function.op(inst), function.results(inst));
        let result = || (id, results[0]);
        match *op {
            Op::If(..) | Op::For { .. } | Op::Loop { .. } => {
                for merge in function.merges(inst) {
                    for target in merge.param.into_iter().chain([merge.result]) {
                        merge.inputs.into_iter().for_each(|input| self.link((id, input), (id, target)));
                    }
                    if let Some(param) = merge.param.filter(|&param| is_memory(function.ty(param))) {
                        self.link((id, param), (id, merge.result));
                    }
                }
            }
            Op::Call(ref callee, ref arguments) => self.add_call(id, inst, callee, arguments, world),
            Op::Load(from, _) | Op::Alloc(from, _) | Op::Cast(from, _) => self.flow((id, from), result()),
            Op::Store(run, _, value) | Op::Push(run, value) => self.flow((id, value), (id, run)),
            Op::Subview(whole, ..) | Op::Part(whole, ..) | Op::Share(whole) | Op::View(whole) | Op::Field(whole, _) => {
                self.link((id, whole), result());
            }
            Op::Tuple(ref fields) => fields.iter().for_each(|&field| self.link((id, field), result())),
            Op::ToBits(float) => self.edge(self.point((id, float), false), self.point(result(), true)),
            Op::FromBits(bits) => {
                let gate = self.gate(id, inst);
                self.edge(self.point((id, bits), true), gate);
                self.edge(gate, self.point(result(), false));
            }
            _ => {
                let Some(scalar) = op.scalar() else { return };
                let is_float = function.scalar(results[0]).is_some_and(Scalar::is_float);
                for (place, operand) in op.operands().into_iter().enumerate() {
                    if !is_float || has_slope(scalar, place) {
                        self.flow((id, operand), result());
                    }
                }
            }
        }
    }

    fn gate(&mut self, id: FunctionId, inst: Inst) -> Option<Point> {
        let node = self.node();
        self.gates.push((id, inst, node));
        Some((node, false))
    }

    fn add_call(&mut self, id: FunctionId, inst: Inst, callee: &Callee, arguments: &[Value], world: usize) {
        let (function, world) = (&self.module[id], Some((world, false)));
        let results = function.results(inst);
        match (self.calls.flow(callee), callee) {
            (Flow::Blocked, _) => {}
            (Flow::Marked(Marker::Attach), _) => self.flow((id, arguments[1]), (id, results[0])),
            (Flow::Marked(Marker::Read(_)), _) => self.sources.extend(self.point((id, results[0]), false)),
            (Flow::Marked(Marker::Write(_)), _) => self.sinks.extend(self.point((id, arguments[0]), false)),
            (Flow::Inside, Callee::Function(callee)) => {
                let (inner, body) = (callee.id(), &self.module[callee.id()]);
                for (&argument, &param) in arguments.iter().zip(body.params(body.body())) {
                    self.link((id, argument), (inner, param));
                }
                for (&yielded, &result) in body.yields(body.body()).iter().zip(results) {
                    self.link((inner, yielded), (id, result));
                }
                self.edge(world, Some((self.inner_world, false)));
                self.edge(Some((self.inner_world, false)), world);
            }
            (flow, _) => {
                let gate = self.gate(id, inst);
                for &argument in arguments {
                    [false, true].into_iter().for_each(|is_bits| self.edge(self.point((id, argument), is_bits), gate));
                    let is_lent = matches!(function.ty(argument), Type::View(_, Access::Mutable) | Type::Buffer(_));
                    self.edge(gate.filter(|_| is_lent && flow == Flow::Ruled), self.point((id, argument), false));
                }
                results.iter().for_each(|&result| self.edge(gate, self.point((id, result), false)));
                if let (Flow::Unknown, Callee::Host(host)) = (flow, callee) {
                    // Its integers may be the bits of floats.
                    results.iter().for_each(|&result| self.edge(gate, self.point((id, result), true)));
                    self.edge(world.filter(|_| host.effects().contains(Effects::READ)), gate);
                    self.edge(gate.filter(|_| may_write_world(host)), world);
                }
            }
        }
    }

    /// Whether each point can be reached from `seeds`, along edges that are entered at their end `from`.
    fn spread(&self, roots: &[usize], seeds: &[Point], from: usize) -> Vec<bool> {
        let number = |(node, is_bits): Point| 2 * roots[node] + usize::from(is_bits);
        let mut edges: Vec<(usize, usize)> =
            self.edges.iter().map(|edge| (number(edge[from]), number(edge[1 - from]))).collect();
        edges.sort_unstable();
        let mut is_reached = vec![false; 2 * roots.len()];
        let mut pending: Vec<usize> = seeds.iter().copied().map(number).collect();
        while let Some(point) = pending.pop() {
            if !std::mem::replace(&mut is_reached[point], true) {
                let onward = &edges[edges.partition_point(|edge| edge.0 < point)..];
                pending.extend(onward.iter().take_while(|edge| edge.0 == point).map(|edge| edge.1));
            }
        }
        is_reached
    }
}
