//! Reverse mode. A forward sweep runs the function and fills tapes, and a backward sweep carries adjoints to the inputs.

mod addresses;
mod certain;
mod independent;
mod loops;
mod plan;
mod record;
mod sweep;

use std::collections::{HashMap, HashSet};

use overdub_ir::{
    Access, Builder, Copier, Error, ErrorKind, Expr, Function, FunctionId, FunctionRef, Memory, Module, Op, Overflow,
    Pass, Region, Result, Scalar, Signature, Type, Value, Values,
};

use self::addresses::{Addressed, Source};
use self::loops::Loops;
use self::plan::Plan;
use self::record::{Recorder, Tapes};
use self::sweep::Sweeper;
use super::activity::Activity;
use super::calls::Calls;
use super::{Rules, chosen_places, own, prepare, tidy};
use crate::Param;
use crate::values::{
    add_products, copy, each, element_of, elements, float_count, holds, map_floats, require_same_length, zeros,
};

/// Reverse-mode differentiation: the function, and its derivatives by many inputs at once.
///
/// After its own results, the entry returns a gradient for each chosen parameter. That has the parameter's type, or for
/// a view is a buffer, and what is no float in it is a copy. It is by the elements that the view has when the call starts.
#[derive(Clone, Debug)]
pub struct Reverse {
    params: Vec<Param>,
    outputs: Vec<Param>,
    is_seeded: bool,
    rules: Rules,
}

impl Reverse {
    /// The product of a *seed* with the Jacobian by these parameters, each chosen by its place or its name.
    ///
    /// After its own parameters, the entry takes a seed for each result, of that result's type.
    pub fn new(params: impl IntoIterator<Item: Into<Param>>) -> Reverse {
        let params = params.into_iter().map(Into::into).collect();
        Reverse { params, outputs: Vec::new(), is_seeded: true, rules: Rules::default() }
    }

    /// The gradient of a function that returns one float. It takes no seed.
    pub fn grad(params: impl IntoIterator<Item: Into<Param>>) -> Reverse {
        Reverse { is_seeded: false, ..Reverse::new(params) }
    }

    /// Counts what these mutable views hold after the call as results too. Each takes a shared view as its seed, last.
    #[must_use]
    pub fn outputs(self, params: impl IntoIterator<Item: Into<Param>>) -> Reverse {
        Reverse { outputs: params.into_iter().map(Into::into).collect(), ..self }
    }

    /// Gives it the derivatives that functions have of their own.
    #[must_use]
    pub fn rules(self, rules: Rules) -> Reverse {
        Reverse { rules, ..self }
    }

    /// The module with the seeds as parameters, and the one float to differentiate as a last result.
    fn with_objective(&self, module: &Module) -> Result<Module> {
        let (entry, Signature { params, results }) = (module.entry(), module.entry().signature());
        let refuse = |what: String, help| {
            Err(Error::new(ErrorKind::Mismatch, format!("`{}` {what}", entry.name())).with_help(help))
        };
        if !self.is_seeded && !matches!(results[..], [Type::Scalar(ty)] if ty.is_float()) {
            let what = format!("has the signature {}, so it has no gradient", entry.signature());
            return refuse(what, "return one float, or use `vjp` or `jacobian`");
        }
        let outputs = Param::all_places(&self.outputs, entry)?;
        let mut seeds = if self.is_seeded { results.clone() } else { Vec::new() };
        for &place in &outputs {
            let Type::View(element, Access::Mutable) = &params[place] else {
                return refuse(format!("has a {} as parameter {place}", params[place]), "an output is a mutable view");
            };
            seeds.push(Type::View(element.clone(), Access::Shared));
        }
        Ok(module.wrap(params.iter().chain(&seeds).cloned(), |ir, inner| {
            let all = ir.params();
            let (arguments, seeds) = all.split_at(params.len());
            let mut results = ir.call(inner, arguments.iter().copied());
            let start = if self.is_seeded { ir.emit_literal(0.0) } else { ir.value(results[0]) };
            let seeded =
                results.iter().copied().filter(|_| self.is_seeded).chain(outputs.iter().map(|&place| all[place]));
            let objective = seeded.zip(seeds).fold(start, |sum, (result, &seed)| {
                require_same_length(ir, [result, seed], "a seed's length is not that of its result");
                add_products(sum, result, seed)
            });
            results.push(objective.id());
            results
        }))
    }
}

impl Pass for Reverse {
    fn name(&self) -> &str {
        "reverse mode"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let chosen = chosen_places(&self.params, module.entry())?;
        let objective_place = module.entry().signature().results.len();
        let ends = |entry: &Function| {
            let inputs = chosen.iter().map(|&place| entry.params(entry.body())[place]).collect::<Vec<_>>();
            [inputs, vec![entry.yields(entry.body())[objective_place]]]
        };
        let mut calls = Calls::default();
        let module = own::write_out(prepare(&self.with_objective(module)?)?, &mut calls, &self.rules, ends)?;

        let [inputs, outputs] = ends(module.entry());
        let (activity, memory) = (&Activity::new(&module, &calls, &inputs, &outputs)?, &Memory::new(&module));
        let module = module.map(|id, function| function.transform(&mut Loops { activity, memory, id }));

        let [inputs, outputs] = ends(module.entry());
        let addressed =
            addresses::assign(&module, &Activity::new(&module, &calls, &inputs, &outputs)?, &calls, &chosen);

        let (module, [_, outputs]) = (&addressed.module, ends(addressed.module.entry()));
        let floats = addressed
            .sources
            .iter()
            .filter_map(|source| if let Source::Floats(floats) = source { Some(floats) } else { None });
        let activity = Activity::new(module, &calls, &floats.flatten().copied().collect::<Vec<_>>(), &outputs)?;
        let shared = Shared::new(&addressed, &activity, &calls);
        let mut result = module.clone();
        for &id in &activity.involved[1..] {
            shared.sweeps(id).into_iter().for_each(|function| drop(result.add(function)));
        }
        let certain = if self.is_seeded || !self.outputs.is_empty() {
            HashSet::new()
        } else {
            certain::find(module.entry(), &calls, outputs[0])
        };
        result.replace(FunctionId::ENTRY, shared.entry(&chosen, objective_place, certain));
        tidy(&result)
    }
}

/// What the sweeps of all functions have in common.
struct Shared<'a> {
    addressed: &'a Addressed,
    plans: HashMap<FunctionId, Plan<'a>>,
    /// The stacks of all functions but the entry.
    stacks: Vec<(FunctionId, Region, Type)>,
    /// The forward and the backward sweep of each callee. Both take those stacks last, and the second then the arenas.
    versions: HashMap<FunctionId, [FunctionRef; 2]>,
}

/// The active ones of `values`.
fn active(plan: &Plan<'_>, values: &[Value]) -> Values {
    values.iter().copied().filter(|&value| plan.is_active(value)).collect()
}

impl<'a> Shared<'a> {
    fn new(addressed: &'a Addressed, activity: &'a Activity<'a>, calls: &'a Calls) -> Shared<'a> {
        let (module, callees) = (&addressed.module, &activity.involved[1..]);
        let memory = Memory::new(module);
        let plans = activity.involved.iter().map(|&id| (id, Plan::new((id, &module[id]), activity, calls, &memory)));
        let plans: HashMap<_, _> = plans.collect();
        let stacks =
            callees.iter().flat_map(|&id| plans[&id].stacks().into_iter().map(move |(scope, ty)| (id, scope, ty)));
        let stacks: Vec<_> = stacks.collect();

        let threaded: Vec<Type> = stacks.iter().map(|stack| Type::buffer(stack.2.clone())).collect();
        let arenas: Vec<Type> =
            addressed.arenas.iter().map(|arena| Type::view(arena.element, Access::Mutable)).collect();
        let versions = callees.iter().enumerate().map(|(number, id)| {
            let (plan, function) = (&plans[id], &module[*id]);
            let types =
                |values| active(plan, values).iter().map(|&value| function.ty(value).clone()).collect::<Vec<_>>();
            let Signature { params, results } = function.signature().clone();
            let record = Signature::new([params, threaded.clone()].concat(), results);
            let seeds = types(function.yields(function.body()));
            let sweep = Signature::new(
                [seeds, threaded.clone(), arenas.clone()].concat(),
                types(function.params(function.body())),
            );
            let place = |offset| FunctionId::from_index(module.len() + 2 * number + offset);
            (*id, [FunctionRef::new(place(0), record), FunctionRef::new(place(1), sweep)])
        });
        Shared { addressed, versions: versions.collect(), plans, stacks }
    }

    fn tapes(&self, id: FunctionId, threaded: &[Value]) -> Tapes {
        let own = self.stacks.iter().zip(threaded).filter(|(stack, _)| stack.0 == id);
        let (stacks, (buffers, views, positions)) =
            (own.map(|(stack, &value)| (stack.1, value)).collect(), Default::default());
        Tapes { threaded: threaded.into(), stacks, buffers, views, positions }
    }

    /// The forward and the backward sweep of a callee.
    fn sweeps(&self, id: FunctionId) -> [Function; 2] {
        let (plan, [record, sweep]) = (&self.plans[&id], &self.versions[&id]);
        let (function, body) = (plan.function, plan.function.body());

        let ir = Builder::new(function.name(), record.signature().params.clone());
        let (copier, params) = (Copier::new(function, &ir), ir.params());
        let tapes = self.tapes(id, &params[function.params(body).len()..]);
        let mut recorder = Recorder { shared: self, plan, tapes, postponed: Vec::new() };
        let results = copier.splice(body, &params, &mut recorder);
        recorder.save(&copier, body);
        let record = ir.finish(results);

        let ir = Builder::new(&format!("{} backwards", function.name()), sweep.signature().params.clone());
        let (copier, params, yields) = (Copier::new(function, &ir), ir.params(), active(plan, function.yields(body)));
        let (threaded, arenas) = params[yields.len()..].split_at(self.stacks.len());
        let mut sweeper = Sweeper::new((self, plan), &copier, self.tapes(id, threaded), arenas.into(), HashSet::new());
        sweeper.add_all(&yields, &params);
        sweeper.scope(body);
        let results: Values =
            active(plan, function.params(body)).into_iter().map(|param| sweeper.take(param)).collect();
        [record, ir.finish(results)]
    }

    /// Both sweeps of the entry, as one function.
    fn entry(&self, chosen: &[usize], objective_place: usize, certain: HashSet<Value>) -> Function {
        let (plan, Addressed { arenas, sources, .. }) = (&self.plans[&FunctionId::ENTRY], self.addressed);
        let (function, body) = (plan.function, plan.function.body());
        let ir = Builder::new(function.name(), function.signature().params.iter().cloned());
        let (copier, params) = (Copier::new(function, &ir), ir.params());
        // The function may change its arguments, so their lengths and integers are taken now.
        let rooms = chosen.iter().zip(sources).map(|(&place, source)| match source {
            Source::Floats(_) | Source::Whole(_) => params[place],
            _ if holds(&ir.ty(params[place]), |scalar| !scalar.is_float()) => copy(&ir, params[place]).id(),
            _ => zeros(&element_of(&ir, params[place]), elements(&ir, params[place]).length()).id(),
        });
        let rooms: Vec<Value> = rooms.collect();

        let new_stack = |element: &Type| zeros(element, ir.emit_literal(0_u64)).id();
        let mut postponed: Vec<Value> = self.stacks.iter().map(|stack| new_stack(&stack.2)).collect();
        let mut tapes = self.tapes(FunctionId::ENTRY, &postponed);
        for (scope, element) in plan.stacks() {
            postponed.push(*tapes.stacks.entry(scope).or_insert(new_stack(&element)));
        }
        let mut recorder = Recorder { shared: self, plan, tapes, postponed };
        let mut results = copier.splice(body, &params, &mut recorder).to_vec();
        let Recorder { tapes, mut postponed, .. } = recorder;

        ir.set_overflow(Overflow::Wrap);
        let sizes = results.split_off(objective_place + 1);
        let buffers: Vec<Expr<'_>> =
            arenas.iter().zip(sizes).map(|(arena, size)| zeros(&arena.element.into(), ir.value(size))).collect();
        let views: Values = buffers.iter().map(|buffer| buffer.view().id()).collect();
        let mut sweeper = Sweeper::new((self, plan), &copier, tapes, views.clone(), certain);
        let objective = ir.value(results.pop().expect("the objective is the last result"));
        sweeper.add(function.yields(body)[objective_place], objective.like(1.0));
        sweeper.scope(body);

        ir.set_location(None);
        for (source, room) in sources.iter().zip(rooms) {
            results.push(match *source {
                Source::Floats(ref floats) => {
                    map_floats(&ir, room, |number, _| ir.value(sweeper.take(floats[number as usize])))
                }
                Source::Whole(arena) => buffers[arena].id(),
                Source::Part(arena, address) => fill(ir.value(room), Some((views[arena], copier.get(address)))),
                Source::Unused => fill(ir.value(room), None),
            });
        }
        postponed.extend(buffers.iter().map(|buffer| buffer.id()).filter(|buffer| !results.contains(buffer)));
        postponed.into_iter().for_each(|buffer| drop(ir.push(Op::Drop(buffer))));
        ir.finish(results)
    }
}

/// Sets the floats in `buffer` to those of an arena from an address on, or to zero.
fn fill(buffer: Expr<'_>, source: Option<(Value, Value)>) -> Value {
    let (ir, view) = (buffer.builder(), buffer.view());
    let stride = i128::from(float_count(&ir.ty(buffer.id())));
    each(view.length(), |index| {
        let adjoint = |number: u64, _| match source {
            Some((arena, address)) => ir.value(arena).load(index * stride + address + i128::from(number)),
            None => crate::values::blank(ir, &Scalar::F64.into()),
        };
        view.store(index, map_floats(ir, view.load(index).id(), adjoint));
    });
    buffer.id()
}
