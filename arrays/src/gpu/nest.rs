//! A loop nest as a kernel.

use std::collections::HashMap;

use overdub_ir::{Builder, Expr, Literal, Scalar, Value, Values};
use overdub_ptx::{Space, Threads};

use super::address::{Key, Params};
use super::mapping::is_heavy;
use super::{GpuKernel, Mapping, Word, can_fail, needs_guard};
use crate::graph::Buffer;
use crate::nest::{Access, AffineId, Applier, Levels, Nest, Reduction, Store, Term, TermId, Var, combine, identity};

/// A pass that costs more is bound by its arithmetic, and running several at once would only take registers.
const LIGHT_PASS: f64 = 40.0;

/// Below this many elements, offsets take 32 bits, which saves a stencil half of its instructions.
const NARROW: f64 = 1e9;

/// What the innermost of some loops is for.
#[derive(Clone, Copy)]
enum Sink<'a> {
    Stores,
    /// The rest of the outer loops and then the stores, on this thread.
    Loops(&'a [Var]),
    Reduce(&'a Reduction),
}

/// The threads that share some loops.
#[derive(Clone, Copy)]
struct Team<'a> {
    member: Expr<'a>,
    size: Expr<'a>,
    /// Counts the times that it has run them.
    round: Option<Expr<'a>>,
}

/// Neighbouring passes of one loop that a thread runs together.
struct Group<'a> {
    var: Var,
    lane: usize,
    loaded: HashMap<TermId, Vec<Expr<'a>>>,
    /// For each store that waits for the last lane, its values so far.
    stored: HashMap<usize, Vec<Expr<'a>>>,
}

struct Emitter<'a> {
    ir: &'a Builder,
    params: &'a Params<'a>,
    nest: &'a Nest,
    levels: &'a Levels,
    mapping: &'a Mapping,
    misaligned: &'a [usize],
    is_guarded: bool,
    applier: Applier,
    counters: Vec<Option<Expr<'a>>>,
    values: Vec<Option<Expr<'a>>>,
    group: Option<Group<'a>>,
}

impl GpuKernel {
    pub(crate) fn of_nest(nest: &Nest, mapping: &Mapping, misaligned: &[usize], buffers: &[Buffer]) -> GpuKernel {
        let (ir, levels) = (Builder::new("loops", []), &nest.levels());
        let accesses = nest.body.loads().map(|load| load.1).chain(nest.body.stores.iter().map(|store| &store.access));
        let loops = levels.live.iter().map(|&id| nest.body.terms[id].0.loops()).chain([&nest.body.outer[..]]);
        // A block's limit counts down from the length of the whole reduction.
        let limits = nest.body.limits.iter().flatten().map(|&limit| nest.affines[limit].constant as f64);
        let mut sizes = accesses
            .map(|access| buffers[access.buffer].len as f64)
            .chain(limits)
            .chain(loops.map(|vars| nest.volume(vars.iter().copied())));
        // A failure's position takes 64 bits.
        let is_guarded = can_fail(nest, levels);
        let index = if !is_guarded && sizes.all(|size| size < NARROW) { Scalar::U32 } else { Scalar::U64 };
        let params = Params::new(Threads::new(&ir), index);
        let mut emitter = Emitter {
            ir: &ir,
            params: &params,
            nest,
            levels,
            mapping,
            misaligned,
            is_guarded,
            applier: Applier::default(),
            counters: vec![None; nest.extents.len()],
            values: vec![None; nest.body.terms.len()],
            group: None,
        };
        let threads = emitter.kernel();
        let Emitter { applier, .. } = emitter;
        let words = params.into_words();
        GpuKernel { module: applier.finish(ir), words, threads: if mapping.is_serial { 1 } else { threads } }
    }
}

impl<'a> Emitter<'a> {
    /// Gives the count of threads that have work.
    fn kernel(&mut self) -> u64 {
        let (ir, threads, lanes) = (self.ir, &self.params.threads, self.mapping.lanes);
        let (rows, rest) = self.nest.body.outer.split_at(self.mapping.spread);
        self.terms_where(|own, id| own.levels.level(id).is_none() && own.is_calm(id));
        let [member, size] = [threads.global_thread(), threads.global_threads()]
            .map(|own| (own / i128::from(lanes)).cast(self.params.index));
        if lanes == 1 {
            let sink = if rest.is_empty() { Sink::Stores } else { Sink::Loops(rest) };
            self.share(rows, Team { member, size, round: None }, Values::new(), sink);
            return self.count(rows).div_ceil(self.width(rows, sink) as u64);
        }
        let lane = (threads.thread() % i128::from(lanes)).cast(self.params.index);
        threads.strided([member, self.total(rows, 1), size], None, &[], |row, _| {
            let team = Team { member: lane, size: lane.like(i128::from(lanes)), round: Some(row) };
            self.unflatten(rows, row, 1);
            for &id in &self.levels.live {
                match &self.nest.body.terms[id].0 {
                    _ if self.values[id].is_some() || !self.is_open(id) => {}
                    Term::Reduce(reduction) => self.values[id] = Some(self.reduce(reduction, Some(team))),
                    _ if self.is_calm(id) && self.has_args(id) => self.values[id] = Some(self.term(id)),
                    _ => {}
                }
            }
            if !rest.is_empty() {
                return self.share(rest, team, Values::new(), Sink::Stores);
            }
            ir.if_else(lane.eq(0), || self.sink(Sink::Stores, Values::new()), Values::new)
        });
        self.count(rows).saturating_mul(lanes.into())
    }

    fn is_calm(&self, id: TermId) -> bool {
        !(is_heavy(&self.nest.body.terms[id].0) || self.is_guarded && needs_guard(&self.nest.body.terms[id]))
    }

    /// Whether the loops that the term is in have begun.
    fn is_open(&self, id: TermId) -> bool {
        self.levels.level(id).is_none_or(|var| self.counters[var].is_some())
    }

    fn has_args(&self, id: TermId) -> bool {
        let term = &self.nest.body.terms[id].0;
        !term.loops().is_empty() || term.args().iter().all(|&arg| self.values[arg].is_some())
    }

    /// Computes each `wanted` term that is still missing and can be computed.
    fn terms_where(&mut self, wanted: impl Fn(&Self, TermId) -> bool) {
        for &id in &self.levels.live {
            if self.values[id].is_none() && self.is_open(id) && self.has_args(id) && wanted(self, id) {
                self.values[id] = Some(self.term(id));
            }
        }
    }

    /// Computes the terms of the loop of `var`, and those further out that had to wait for a guard.
    fn terms_in(&mut self, var: Option<Var>) {
        self.terms_where(|own, id| own.levels.level(id) == var || own.nest.body.terms[id].0.loops().is_empty());
    }

    fn value(&self, id: TermId) -> Expr<'a> {
        self.values[id].expect("a term comes before its uses")
    }

    fn count(&self, vars: &[Var]) -> u64 {
        vars.iter().fold(1, |count, &var| count.saturating_mul(self.nest.extents[var] as u64))
    }

    /// The passes of `var`, in groups of `width`.
    fn extent(&self, var: Var, width: usize) -> Expr<'a> {
        let whole = self.params.number("extent", var, self.nest.extents[var] as u64);
        self.nest.body.limits[var].map_or(whole, |limit| whole.min(self.affine(limit, self.params.index)))
            / width as i128
    }

    /// The passes of `vars` together, with those of the last in groups of `width`.
    fn total(&self, vars: &[Var], width: usize) -> Expr<'a> {
        let extents = vars.iter().map(|&var| self.extent(var, if vars.last() == Some(&var) { width } else { 1 }));
        extents
            .reduce(|total, extent| total * extent)
            .unwrap_or_else(|| self.ir.emit_literal(Literal::from_int(self.params.index, 1)))
    }

    /// Sets the counters of `vars` to those of a pass of their [`total`](Self::total).
    fn unflatten(&mut self, vars: &[Var], mut flat: Expr<'a>, mut width: usize) {
        for (place, &var) in vars.iter().enumerate().rev() {
            let mut own = flat;
            if place > 0 {
                let known = self.nest.body.limits[var].is_none().then_some((self.nest.extents[var] / width) as u64);
                [flat, own] = self.params.divide(var, flat, self.count(vars), self.extent(var, width), known);
            }
            self.counters[var] = Some(own * std::mem::replace(&mut width, 1) as i128);
        }
    }

    /// Runs `build`, whose counters and terms go out of scope afterwards.
    fn scoped<R>(&mut self, build: impl FnOnce(&mut Self) -> R) -> R {
        let outer = (self.counters.clone(), self.values.clone());
        let result = build(self);
        (self.counters, self.values) = outer;
        result
    }

    /// Runs the loops of `vars` with their passes shared among `team`.
    fn share(&mut self, vars: &'a [Var], team: Team<'a>, carried: Values, sink: Sink<'a>) -> Values {
        let has_heavy = |&var: &Var| self.levels.terms_at(Some(var)).any(|id| is_heavy(&self.nest.body.terms[id].0));
        let (shared, own) = vars.split_at(vars.iter().position(has_heavy).map_or(vars.len(), |place| place + 1));
        let (threads, width) = (&self.params.threads, self.width(vars, sink));
        let (groups, whole) = (self.total(shared, width), self.total(shared, 1));
        let origin =
            self.is_guarded.then(|| team.round.map_or(whole.like(0), |round| round * i128::from(self.count(shared))));
        let carried = threads.strided([team.member, groups, team.size], origin, &carried, |flat, carried| {
            self.scoped(|emitter| {
                emitter.unflatten(shared, flat, width);
                match shared.last() {
                    Some(&var) if width > 1 => emitter.run_group(var, width, carried.into(), sink),
                    last => {
                        emitter.terms_in(last.copied());
                        emitter.loops(own, carried.into(), sink)
                    }
                }
            })
        });
        if !shared.last().is_some_and(|&var| width > 1 && self.has_tail(var, width)) {
            return carried;
        }
        // A grid of one thread has all of the tail to itself.
        threads.strided([groups * width as i128 + team.member, whole, team.size], None, &carried, |index, carried| {
            self.scoped(|emitter| {
                emitter.counters[shared[0]] = Some(index);
                emitter.terms_in(Some(shared[0]));
                emitter.sink(sink, carried.into())
            })
        })
    }

    /// Runs the loops of `vars` on this thread.
    fn loops(&mut self, vars: &[Var], carried: Values, sink: Sink<'a>) -> Values {
        let Some((&var, inner)) = vars.split_first() else { return self.sink(sink, carried) };
        let (ir, end) = (self.ir, self.extent(var, 1));
        ir.for_range(end.like(0), end, &carried, |counter, carried| {
            self.scoped(|emitter| {
                emitter.counters[var] = Some(ir.value(counter.id()));
                emitter.terms_where(|own, id| own.levels.level(id) == Some(var));
                emitter.loops(inner, carried.into(), sink)
            })
        })
    }

    fn sink(&mut self, sink: Sink<'a>, carried: Values) -> Values {
        match sink {
            Sink::Stores => (0..self.nest.body.stores.len()).for_each(|place| self.store(place)),
            Sink::Loops(vars) => return self.loops(vars, carried, Sink::Stores),
            Sink::Reduce(reduction) => {
                let position = reduction.position.map(|position| self.value(position).cast(Scalar::INDEX));
                let term: Vec<_> = [self.value(reduction.value)].into_iter().chain(position).collect();
                return combine(reduction.reducer, &self.exprs(&carried), &term, false)
                    .into_iter()
                    .map(Expr::id)
                    .collect();
            }
        }
        carried
    }

    fn exprs(&self, values: &[Value]) -> Vec<Expr<'a>> {
        values.iter().map(|&value| self.ir.value(value)).collect()
    }

    fn reduce(&mut self, reduction: &'a Reduction, team: Option<Team<'a>>) -> Expr<'a> {
        let (reducer, sink) = (reduction.reducer, Sink::Reduce(reduction));
        let initial = [identity(reducer, self.nest.body.terms[reduction.value].1)].into_iter();
        let initial =
            initial.chain(reduction.position.map(|_| 0_u64.into())).map(|own| self.ir.emit_literal(own).id()).collect();
        let state = match team {
            Some(team) => {
                let parts = self.share(&reduction.vars, team, initial, sink);
                self.params
                    .threads
                    .all_reduce(self.mapping.lanes, self.exprs(&parts), |a, b| combine(reducer, a, b, true))
            }
            None => {
                let state = self.loops(&reduction.vars, initial, sink);
                self.exprs(&state)
            }
        };
        state[state.len() - 1]
    }

    fn has_tail(&self, var: Var, width: usize) -> bool {
        !self.nest.extents[var].is_multiple_of(width) || self.nest.body.limits[var].is_some()
    }

    /// Whether each `width` passes of `var` reach neighbours that are aligned for one access.
    fn is_wide(&self, access: &Access, var: Var, width: usize) -> bool {
        let address = &self.nest.affines[access.address];
        let others = address.terms().iter().filter(|term| term.0 != var).map(|term| term.1);
        access.computed.is_empty()
            && !self.misaligned.contains(&access.buffer)
            && address.coefficient(var) == 1
            && others.chain([address.constant]).all(|number| number % width as i64 == 0)
    }

    /// How many passes of the last of `vars` a thread takes at once: 16 bytes of the widest elements, or four.
    fn width(&self, vars: &[Var], sink: Sink<'_>) -> usize {
        let (body, levels) = (&self.nest.body, self.levels);
        let Some(&var) = vars.last().filter(|_| !self.is_guarded && !self.mapping.is_serial) else { return 1 };
        let stores = if let Sink::Stores = sink { &body.stores[..] } else { &[] };
        let loads = body.loads().filter(|load| levels.level(load.0) == Some(var));
        let accesses = loads.chain(stores.iter().map(|store| (store.value, &store.access)));
        let in_order: Vec<_> = accesses.filter(|own| self.nest.affines[own.1.address].coefficient(var) == 1).collect();
        let width = in_order.iter().map(|own| 16 / body.terms[own.0].1.bytes() as usize).fold(4, usize::min);
        let cost = |id: TermId| match &body.terms[id].0 {
            term if is_heavy(term) => f64::INFINITY,
            Term::Apply(function, ..) => function.cost(),
            _ => 0.0,
        };
        let is_light = vars.iter().flat_map(|&var| levels.terms_at(Some(var))).map(cost).sum::<f64>() <= LIGHT_PASS;
        let fits = (vars.len() == 1 || !self.has_tail(var, width)) && self.nest.extents[var] >= width;
        let is_useful = !matches!(sink, Sink::Loops(_)) && in_order.iter().any(|own| self.is_wide(own.1, var, width));
        if is_light && fits && is_useful { width } else { 1 }
    }

    fn run_group(&mut self, var: Var, width: usize, mut carried: Values, sink: Sink<'a>) -> Values {
        let (body, threads) = (&self.nest.body, &self.params.threads);
        self.terms_where(|own, id| own.levels.level(id) != Some(var) && own.nest.body.terms[id].0.loops().is_empty());
        let loads =
            body.loads().filter(|load| self.levels.level(load.0) == Some(var) && self.is_wide(load.1, var, width));
        let load = |(id, access): (TermId, &Access)| {
            (id, threads.load(self.space(access), self.address(access, body.terms[id].1), body.terms[id].1, width))
        };
        let is_wide = |store: &Store| {
            matches!(sink, Sink::Stores) && !store.accumulates && self.is_wide(&store.access, var, width)
        };
        let waiting: Vec<usize> = (0..body.stores.len()).filter(|&place| is_wide(&body.stores[place])).collect();
        let (loaded, stored) = (loads.map(load).collect(), waiting.iter().map(|&place| (place, Vec::new())).collect());
        self.group = Some(Group { var, lane: 0, loaded, stored });
        for lane in 0..width {
            self.group.iter_mut().for_each(|group| group.lane = lane);
            carried = self.scoped(|emitter| {
                emitter.terms_where(|own, id| own.levels.level(id) == Some(var));
                emitter.sink(sink, carried)
            });
        }
        let Group { stored, .. } = self.group.take().expect("the group is running");
        for place in waiting {
            let Store { access, value, .. } = &body.stores[place];
            threads.store(Space::Global, self.address(access, body.terms[*value].1), &stored[&place]);
        }
        carried
    }

    /// `affine` without its constant, and with the lane of a group kept apart, where the assembler can fold it.
    fn linear(&self, id: AffineId, ty: Scalar) -> [Expr<'a>; 2] {
        let affine = &self.nest.affines[id];
        let first = self.params.linear(affine, ty, |var| self.counters[var].expect("the loop is open"));
        [
            first,
            self.group
                .as_ref()
                .map_or(first.like(0), |group| self.params.step(affine, group.var, ty) * group.lane as i128),
        ]
    }

    fn affine(&self, id: AffineId, ty: Scalar) -> Expr<'a> {
        let ([first, lane], constant) = (self.linear(id, ty), Word::Number(self.nest.affines[id].constant as u64));
        self.params.get(Key::Own("constant", id), constant, Scalar::U64).cast(ty) + first + lane
    }

    fn address(&self, access: &Access, ty: Scalar) -> Expr<'a> {
        let (own, affine) = (self.params.index, &self.nest.affines[access.address]);
        let add =
            |sum, &(index, stride): &(TermId, AffineId)| sum + self.value(index).cast(own) * self.affine(stride, own);
        let index = access.computed.iter().fold(self.linear(access.address, own)[0], add);
        self.params.address(access.buffer, ty, affine, index)
            + self.linear(access.address, Scalar::U64)[1] * i128::from(ty.bytes())
    }

    fn space(&self, access: &Access) -> Space {
        let is_written = self.nest.body.stores.iter().any(|store| store.access.buffer == access.buffer);
        if is_written { Space::Global } else { Space::ReadOnly }
    }

    fn store(&mut self, place: usize) {
        let (Store { access, value, accumulates }, threads) = (&self.nest.body.stores[place], &self.params.threads);
        let (ty, mut value) = (self.nest.body.terms[*value].1, self.value(*value));
        if let Some(waiting) = self.group.as_mut().and_then(|group| group.stored.get_mut(&place)) {
            return waiting.push(value);
        }
        let address = self.address(access, ty);
        if self.mapping.is_atomic {
            threads.atomic_add(address, value);
            return;
        }
        if *accumulates {
            let old = threads.load(Space::Global, address, ty, 1)[0];
            value = if ty == Scalar::Bool { old | value } else { old + value };
        }
        threads.store(Space::Global, address, &[value]);
    }

    fn term(&mut self, id: TermId) -> Expr<'a> {
        let (term, ty) = &self.nest.body.terms[id];
        match term {
            _ if let Some(lane) = self.group.as_ref().and_then(|group| Some(group.loaded.get(&id)?[group.lane])) => {
                lane
            }
            Term::Const(literal) => self.ir.emit_literal(*literal),
            Term::Argument(place) => self.params.get(Key::Own("argument", *place), Word::Argument(*place), *ty),
            Term::Position(affine) => self.affine(*affine, Scalar::U64).cast(Scalar::I64),
            Term::Load(access, _) => self.params.threads.load(self.space(access), self.address(access, *ty), *ty, 1)[0],
            Term::Apply(function, args, at) => {
                let args = args.iter().map(|&arg| self.value(arg).id()).collect();
                self.applier.apply(self.ir, function, args, at)
            }
            Term::Reduce(reduction) => self.reduce(reduction, None),
            Term::Row { .. } => unreachable!("a GPU's plan has no rows"),
        }
    }
}
