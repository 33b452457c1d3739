//! Fusion: decides which arrays get memory, and makes a loop nest for each of those in which the others are inlined.
//!
//! One walk from the results to the inputs finds the indices at which each nest uses each node, which is what the cost rule
//! needs. One walk back builds the terms. Neither recurses.

use super::costs::{costs, cuts};
use super::{Memory, Task};
use crate::graph::{ArrayOp, Graph, Index, NodeId, Place, Write, reshaped};
use crate::nest::{Access, NestBuilder, Reduction, Store, Term, TermId, Var};
use crate::{Affine, Reducer};

/// An array is stored if inlining would repeat more instructions than this for each of its elements.
const STORING_COST: f64 = 6.0;
/// A load and one instruction are as quick as the load of a stored copy.
const FREE_COST: f64 = 2.0;
/// An array is stored too if it is used at more places than this, which bounds the size of a nest.
const MOST_USES: usize = 32;
/// A row up to this size is still in cache when it is read again.
const LONGEST_ROW_BYTES: usize = 256 << 10;

/// Where no row can be kept, one is computed again for each of this many uses, if it costs no more than this.
const MOST_REPEATS: usize = 3;
const REPEATED_COST: f64 = 64.0;

/// A node at some indices, in one stage.
#[derive(Clone, PartialEq)]
struct Use {
    stage: usize,
    indices: Vec<Affine>,
}

/// The place of a use among those of its node.
#[derive(Clone, Copy)]
struct UseId(NodeId, usize);

/// A node that is computed at one use.
struct Expansion {
    at: Use,
    args: Vec<UseId>,
    reduced: Vec<Var>,
}

#[derive(Default)]
enum Fate {
    #[default]
    Inlined,
    Stored(Place),
    /// Computed a row at a time, by this loop, into this buffer.
    Row(Var, usize),
}

#[derive(Default)]
struct NodeState {
    uses: Vec<Use>,
    needs_memory: bool,
    /// The part of a result that is its memory.
    home: Option<Place>,
    fate: Fate,
    /// One for each use if it is inlined. Otherwise at most one.
    expansions: Vec<Expansion>,
    /// The term of each use, and then that of a stored node's own stage.
    terms: Vec<TermId>,
}

struct PendingStore {
    place: Place,
    indices: Vec<Index>,
    computed: Vec<UseId>,
    value: UseId,
    accumulates: bool,
}

struct Stage {
    builder: NestBuilder,
    /// For each variable, those of the loops around it and itself, in the default order.
    chains: Vec<Vec<Var>>,
    stores: Vec<PendingStore>,
    checks: Vec<UseId>,
    /// Stages run in this order.
    rank: usize,
    is_result: bool,
}

struct Fuser<'a> {
    graph: &'a Graph,
    memory: &'a mut Memory,
    states: Vec<NodeState>,
    stages: Vec<Stage>,
}

/// The tasks that make `writes`, in order. Arrays are built in the results' own memory unless `is_in_place`.
pub fn fuse(graph: &Graph, writes: &[(NodeId, Write)], is_in_place: bool, memory: &mut Memory) -> Vec<Task> {
    let states = graph.nodes.iter().map(|_| NodeState::default()).collect();
    let mut fuser = Fuser { graph, memory, states, stages: Vec::new() };
    fuser.results(writes, is_in_place);
    let (costs, cuts) = (costs(graph), cuts(graph));
    for id in (0..graph.nodes.len()).rev() {
        let state = &mut fuser.states[id];
        state.needs_memory |= cuts.contains(&id) && !state.uses.is_empty();
        fuser.decide(NodeId(id), costs[id]);
    }
    (0..graph.nodes.len()).for_each(|id| fuser.build(NodeId(id)));
    fuser.finish()
}

fn identity(rank: usize) -> Vec<Affine> {
    (0..rank).map(Affine::variable).collect()
}

fn is_whole(write: &Write, shape: &[usize], graph: &Graph) -> bool {
    graph[write.values].shape[..] == *shape
        && !write.accumulates
        && Index::all_affine(&write.indices) == Some(identity(shape.len()))
}

/// The part of `place`'s address that the affine ones of `indices` give.
fn affine_part(place: &Place, indices: &[Index]) -> Affine {
    place
        .address
        .substitute(|axis| if let Index::Affine(affine) = &indices[axis] { affine.clone() } else { Affine::default() })
}

impl Stage {
    /// The loops that something at these indices is inside.
    fn chain(&self, indices: &[Affine]) -> &[Var] {
        let chains = indices.iter().flat_map(Affine::variables).map(|var| &self.chains[var][..]);
        chains.max_by_key(|chain| chain.len()).unwrap_or(&[])
    }

    fn evaluations(&self, indices: &[Affine]) -> f64 {
        self.builder.nest.volume(self.chain(indices).iter().copied())
    }

    /// Adds loops of these extents inside those of `indices`.
    fn nest(&mut self, indices: &[Affine], extents: &[usize]) -> Vec<Var> {
        let mut chain = self.chain(indices).to_vec();
        let new_var = |&extent: &usize| {
            chain.push(self.builder.nest.new_var(extent));
            self.chains.push(chain.clone());
            self.chains.len() - 1
        };
        extents.iter().map(new_var).collect()
    }
}

impl Fuser<'_> {
    fn results(&mut self, writes: &[(NodeId, Write)], is_in_place: bool) {
        let (graph, last) = (self.graph, self.graph.nodes.len());
        let mut shared: Vec<(&[usize], usize)> = Vec::new();
        for (target, write) in writes.iter().filter(|(_, write)| !graph[write.values].is_empty()) {
            let (place, values) = (graph.place(*target), &graph[write.values]);
            let is_whole = is_whole(write, &graph[*target].shape, graph);
            let can_live_there = match values.op {
                ArrayOp::MatMul(..) | ArrayOp::Overlay(_) => true,
                ArrayOp::Reshape(source) => reshaped(&place.address, &values.shape, &graph[source].shape).is_some(),
                _ => false,
            };
            if is_whole && can_live_there && !is_in_place && self.states[write.values.0].home.is_none() {
                self.states[write.values.0].home = Some(place);
                self.states[write.values.0].needs_memory = true;
                continue;
            }
            let computed: Vec<NodeId> = write.indices.iter().filter_map(Index::computed).collect();
            if !computed.is_empty() {
                let stage = self.stage(&values.shape, &Affine::row_major(&values.shape), last, false);
                self.stages[stage].checks = computed.iter().map(|&index| self.use_whole(index, stage)).collect();
            }
            let stage = match shared.iter().find(|(shape, _)| is_whole && values.shape[..] == **shape) {
                Some(&(_, stage)) => stage,
                None => self.stage(&values.shape, &affine_part(&place, &write.indices), last + 1, true),
            };
            shared.extend(is_whole.then_some((&values.shape[..], stage)));
            self.write(stage, place, write);
        }
    }

    /// A stage with a variable for each axis, whose loops will follow the order of `address`.
    fn stage(&mut self, shape: &[usize], address: &Affine, rank: usize, is_result: bool) -> usize {
        let mut builder = NestBuilder::default();
        builder.nest.body.outer = shape.iter().map(|&extent| builder.nest.new_var(extent)).collect();
        let order = crate::schedule::in_memory_order((0..shape.len()).map(|axis| address.coefficient(axis) as isize));
        let chain =
            |var| order[..=order.iter().position(|&own| own == var).expect("the order has every axis")].to_vec();
        let chains = (0..shape.len()).map(chain).collect();
        self.stages.push(Stage { builder, chains, stores: Vec::new(), checks: Vec::new(), rank, is_result });
        self.stages.len() - 1
    }

    fn write(&mut self, stage: usize, place: Place, write: &Write) {
        let computed =
            write.indices.iter().filter_map(Index::computed).map(|index| self.use_whole(index, stage)).collect();
        let (value, accumulates) = (self.use_whole(write.values, stage), write.accumulates);
        self.stages[stage].stores.push(PendingStore {
            place,
            indices: write.indices.clone(),
            computed,
            value,
            accumulates,
        });
    }

    fn use_whole(&mut self, node: NodeId, stage: usize) -> UseId {
        self.add_use(node, stage, identity(self.graph[node].shape.len()))
    }

    fn add_use(&mut self, node: NodeId, stage: usize, indices: Vec<Affine>) -> UseId {
        let extents = &self.stages[stage].builder.nest.extents;
        let new = Use { stage, indices: indices.into_iter().map(|index| index.within(extents)).collect() };
        let uses = &mut self.states[node.0].uses;
        let place =
            uses.iter().rev().take(MOST_USES + 1).position(|known| *known == new).map(|back| uses.len() - 1 - back);
        UseId(
            node,
            place.unwrap_or_else(|| {
                uses.push(new);
                uses.len() - 1
            }),
        )
    }

    /// The node that `node` is a view of, and the indices of that view.
    fn viewed(&self, node: NodeId) -> (NodeId, Vec<Affine>) {
        match &self.graph[node].op {
            ArrayOp::Read(source, indices) if let Some(indices) = Index::all_affine(indices) => (*source, indices),
            _ => (node, identity(self.graph[node].shape.len())),
        }
    }

    fn require_memory(&mut self, node: NodeId) {
        let (node, _) = self.viewed(node);
        self.states[node.0].needs_memory = true;
    }

    fn place_of(&self, node: NodeId) -> Place {
        let (node, indices) = self.viewed(node);
        let Fate::Stored(place) = &self.states[node.0].fate else { unreachable!("the node was given memory") };
        Place { buffer: place.buffer, address: place.address.substitute(|axis| indices[axis].clone()) }
    }

    /// The cost rule.
    fn is_worth_storing(&self, id: NodeId, cost: f64) -> bool {
        let (node, uses) = (&self.graph[id], &self.states[id.0].uses);
        let evaluations: f64 = uses.iter().map(|at| self.stages[at.stage].evaluations(&at.indices)).sum();
        // A nest with effects runs its loops in the order of their variables.
        let is_each_in_turn = |Use { stage, indices }: &Use| {
            let (chain, nest) = (self.stages[*stage].chain(indices), &self.stages[*stage].builder.nest);
            let last_outer = chain.iter().filter(|var| nest.body.outer.contains(var)).max();
            let loops: Vec<Var> =
                (0..nest.extents.len()).filter(|var| Some(var) <= last_outer || chain.contains(var)).collect();
            let element = Affine::row_major(&node.shape).substitute(|axis| indices[axis].clone());
            element == nest.row_major(&loops) && nest.volume(loops) == node.size()
        };
        // Whatever is outside all loops is computed again for each tile.
        let is_outside_loops = |Use { stage, indices }: &Use| {
            let (stage, nest) = (&self.stages[*stage], &self.stages[*stage].builder.nest);
            stage.chain(indices).is_empty() && nest.volume(nest.body.outer.iter().copied()) > 1.0
        };
        match &node.op {
            ArrayOp::Map(function, ..) if function.has_effects() => uses.len() > 1 || !uses.iter().all(is_each_in_turn),
            ArrayOp::Reduce(..) if uses.iter().any(is_outside_loops) => true,
            ArrayOp::Read(_, indices) if Index::all_affine(indices).is_some() => false,
            ArrayOp::Const(_) | ArrayOp::Argument(_) | ArrayOp::Position(_) => false,
            _ => {
                uses.len() > MOST_USES || (evaluations / node.size() - 1.0) * (cost - FREE_COST).max(0.0) > STORING_COST
            }
        }
    }

    /// The indices of the one row of the node that all uses are in, if no row would be computed twice.
    fn shared_row(&self, id: NodeId) -> Option<Use> {
        let (node, uses) = (&self.graph[id], &self.states[id.0].uses);
        let ((&len, rows), first) = (node.shape.split_last()?, uses.first()?);
        let (row, stage) = (&first.indices[..rows.len()], &self.stages[first.stage]);
        let is_shared = uses.iter().all(|at| at.stage == first.stage && at.indices[..rows.len()] == *row);
        let is_pure = !matches!(&node.op, ArrayOp::Map(function, ..) if function.has_effects());
        let fits = len > 1 && len <= LONGEST_ROW_BYTES / node.ty.bytes() as usize;
        let is_once = !stage.chain(row).is_empty() && stage.evaluations(row) <= crate::volume(rows.iter().copied());
        (is_shared && is_pure && fits && is_once).then(|| Use { stage: first.stage, indices: row.to_vec() })
    }

    fn decide(&mut self, id: NodeId, cost: f64) {
        let (node, state) = (&self.graph[id], &self.states[id.0]);
        let (needs_memory, is_result) = (state.needs_memory, state.home.is_some());
        if state.uses.is_empty() && !needs_memory {
            return;
        }
        if let ArrayOp::Buffer(place) = &node.op {
            self.states[id.0].fate = Fate::Stored(place.clone());
            return;
        }
        let needs_memory =
            needs_memory || matches!(node.op, ArrayOp::MatMul(..) | ArrayOp::Overlay(_) | ArrayOp::Reshape(_));
        if !needs_memory && !self.is_worth_storing(id, cost) {
            return self.states[id.0].uses.clone().into_iter().for_each(|at| self.expand(id, at));
        }
        let row = self.shared_row(id).filter(|_| !needs_memory);
        if row.is_some() && !self.memory.has_rows && state.uses.len() <= MOST_REPEATS && cost <= REPEATED_COST {
            return state.uses.clone().into_iter().for_each(|at| self.expand(id, at));
        }
        if let Some(mut row) = row.filter(|_| self.memory.has_rows) {
            let len = node.shape[row.indices.len()];
            let var = self.stages[row.stage].nest(&row.indices, &[len])[0];
            row.indices.push(Affine::variable(var));
            self.states[id.0].fate = Fate::Row(var, self.memory.row(node.ty, len));
            return self.expand(id, row);
        }
        let place = self.states[id.0].home.take().unwrap_or_else(|| {
            let buffer = self.memory.temporary(node.ty, node.shape.iter().product());
            Place { buffer, address: Affine::row_major(&node.shape) }
        });
        self.states[id.0].fate = Fate::Stored(place.clone());
        self.store(id, place, is_result);
    }

    /// Adds the stages that compute a node into `place`.
    fn store(&mut self, id: NodeId, place: Place, is_result: bool) {
        let (graph, node) = (self.graph, &self.graph[id]);
        let whole = |values: NodeId| Write {
            indices: (0..graph[values].shape.len()).map(Index::axis).collect(),
            values,
            accumulates: false,
        };
        match &node.op {
            _ if node.is_empty() => {}
            &ArrayOp::MatMul(a, b) => [a, b].into_iter().for_each(|factor| self.require_memory(factor)),
            ArrayOp::Overlay(writes) => {
                for write in writes.iter().filter(|write| !graph[write.values].is_empty()) {
                    let (shape, address) = (&graph[write.values].shape, affine_part(&place, &write.indices));
                    let stage = self.stage(shape, &address, id.0, is_result && shape.len() == node.shape.len());
                    self.write(stage, place.clone(), write);
                }
            }
            &ArrayOp::Reshape(source) => {
                let address =
                    reshaped(&place.address, &node.shape, &graph[source].shape).expect("the place was chosen to fit");
                let stage = self.stage(&graph[source].shape, &address, id.0, false);
                self.write(stage, Place { address, ..place }, &whole(source));
            }
            _ => {
                let (stage, Write { indices, .. }) = (self.stage(&node.shape, &place.address, id.0, false), whole(id));
                let value = UseId(id, self.states[id.0].uses.len());
                self.stages[stage].stores.push(PendingStore {
                    place,
                    indices,
                    computed: Vec::new(),
                    value,
                    accumulates: false,
                });
                self.expand(
                    id,
                    Use {
                        stage,
                        indices: identity(node.shape.len())
                            .into_iter()
                            .map(|index| index.within(&node.shape))
                            .collect(),
                    },
                );
            }
        }
    }

    /// Notes the uses that computing the node `at` makes.
    fn expand(&mut self, id: NodeId, at: Use) {
        let (graph, mut reduced) = (self.graph, Vec::new());
        let args = match &graph[id].op {
            ArrayOp::Map(_, args, _) => {
                args.iter().map(|&arg| self.add_use(arg, at.stage, at.indices.clone())).collect()
            }
            ArrayOp::Read(source, indices) if let Some(indices) = Index::all_affine(indices) => {
                let indices = indices.iter().map(|index| index.substitute(|axis| at.indices[axis].clone()));
                vec![self.add_use(*source, at.stage, indices.collect())]
            }
            ArrayOp::Read(source, indices) => {
                self.require_memory(*source);
                indices
                    .iter()
                    .filter_map(Index::computed)
                    .map(|index| self.add_use(index, at.stage, at.indices.clone()))
                    .collect()
            }
            ArrayOp::Reduce(_, source) => {
                reduced = self.stages[at.stage].nest(&at.indices, &graph[*source].shape[at.indices.len()..]);
                let indices = at.indices.iter().cloned().chain(reduced.iter().copied().map(Affine::variable));
                vec![self.add_use(*source, at.stage, indices.collect())]
            }
            _ => Vec::new(),
        };
        self.states[id.0].expansions.push(Expansion { at, args, reduced });
    }

    fn terms(&self, uses: &[UseId]) -> Vec<TermId> {
        uses.iter().map(|&UseId(node, place)| self.states[node.0].terms[place]).collect()
    }

    /// The element of `place` at `indices`, which are functions of axes that have the values `at`.
    fn access(&mut self, at: &Use, place: &Place, indices: &[Index], computed: &[UseId]) -> Access {
        let (computed, builder) = (self.terms(computed), &mut self.stages[at.stage].builder);
        let address = builder.affine(affine_part(place, indices).substitute(|axis| at.indices[axis].clone()));
        let axes = (0..indices.len()).filter(|&axis| indices[axis].computed().is_some());
        let strides = axes.map(|axis| builder.affine(Affine::constant(place.address.coefficient(axis))));
        Access { buffer: place.buffer, address, computed: computed.into_iter().zip(strides).collect() }
    }

    fn build(&mut self, id: NodeId) {
        let NodeState { uses, expansions, fate, .. } = std::mem::take(&mut self.states[id.0]);
        let (ty, mut terms) =
            (self.graph[id].ty, expansions.iter().map(|expansion| self.compute(id, expansion)).collect::<Vec<_>>());
        let mut load = |at: &Use, buffer, address: Affine, row| {
            let builder = &mut self.stages[at.stage].builder;
            let access = Access { buffer, address: builder.affine(address), computed: Vec::new() };
            builder.term(Term::Load(access, row), ty)
        };
        match fate {
            Fate::Inlined => {}
            Fate::Stored(Place { buffer, ref address }) => {
                let loads =
                    uses.iter().map(|at| load(at, buffer, address.substitute(|axis| at.indices[axis].clone()), None));
                terms = loads.chain(terms).collect();
            }
            Fate::Row(var, buffer) => {
                let builder = &mut self.stages[uses[0].stage].builder;
                let row = builder.term(Term::Row { var, value: terms[0], buffer }, ty);
                let load = |at: &Use| {
                    let address = builder.affine(at.indices[at.indices.len() - 1].clone());
                    builder.term(Term::Load(Access { buffer, address, computed: Vec::new() }, Some(row)), ty)
                };
                terms = uses.iter().map(load).collect();
            }
        }
        self.states[id.0] = NodeState { fate, terms, ..NodeState::default() };
    }

    fn compute(&mut self, id: NodeId, Expansion { at, args, reduced }: &Expansion) -> TermId {
        let (node, mut terms) = (&self.graph[id], self.terms(args));
        let position = |builder: &mut NestBuilder, affine: Affine| {
            let affine = builder.affine(affine);
            builder.term(Term::Position(affine), overdub_ir::Scalar::I64)
        };
        let here = |affine: &Affine| affine.substitute(|axis| at.indices[axis].clone());
        let builder = &mut self.stages[at.stage].builder;
        let term = match &node.op {
            ArrayOp::Const(literal) => Term::Const(*literal),
            ArrayOp::Argument(place) => Term::Argument(*place),
            ArrayOp::Position(affine) => return position(builder, here(affine)),
            ArrayOp::Map(function, _, location) => {
                terms.extend(function.has_effects().then(|| position(builder, here(&Affine::row_major(&node.shape)))));
                Term::Apply(function.clone(), terms, location.clone())
            }
            ArrayOp::Read(_, indices) if Index::all_affine(indices).is_some() => return terms[0],
            ArrayOp::Read(source, indices) => Term::Load(self.access(at, &self.place_of(*source), indices, args), None),
            &ArrayOp::Reduce(reducer, _) => {
                let flat =
                    matches!(reducer, Reducer::ArgMin | Reducer::ArgMax).then(|| builder.nest.row_major(reduced));
                let position = flat.map(|flat| position(builder, flat));
                Term::Reduce(Reduction { reducer, vars: reduced.clone(), value: terms[0], position, is_along: false })
            }
            ArrayOp::Buffer(_) | ArrayOp::Reshape(_) | ArrayOp::MatMul(..) | ArrayOp::Overlay(_) => {
                unreachable!("it is stored")
            }
        };
        self.stages[at.stage].builder.term(term, node.ty)
    }

    fn finish(mut self) -> Vec<Task> {
        let mut tasks = Vec::new();
        for stage in 0..self.stages.len() {
            let at = Use { stage, indices: identity(self.stages[stage].builder.nest.body.outer.len()) };
            for PendingStore { place, indices, computed, value, accumulates } in
                std::mem::take(&mut self.stages[stage].stores)
            {
                let store = Store {
                    access: self.access(&at, &place, &indices, &computed),
                    value: self.terms(&[value])[0],
                    accumulates,
                };
                self.stages[stage].builder.nest.body.stores.push(store);
            }
            let checks = self.terms(&self.stages[stage].checks);
            let Stage { builder, rank, is_result, .. } = &mut self.stages[stage];
            builder.nest.body.checks = checks;
            tasks.push((*rank, Task::Nest(std::mem::take(&mut builder.nest), *is_result)));
        }
        for (id, node) in self.graph.nodes.iter().enumerate() {
            if let (&ArrayOp::MatMul(a, b), Fate::Stored(_)) = (&node.op, &self.states[id].fate) {
                let (places, summed) =
                    ([a, b, NodeId(id)].map(|node| self.place_of(node)), self.graph[a].shape[node.shape.len() - 1]);
                tasks.push((
                    id,
                    Task::MatMul(super::MatMul { ty: node.ty, shape: node.shape.to_vec(), summed, places, threads: 1 }),
                ));
            }
        }
        tasks.sort_by_key(|task| task.0);
        tasks.into_iter().map(|task| task.1).collect()
    }
}
