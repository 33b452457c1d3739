//! Splits a module into a function and a callback that runs chosen ops afterwards.

mod callback;
mod log;
mod plan;

use std::collections::HashSet;

use overdub_ir::{
    Access, Callee, Copier, EffectTable, Function, FunctionId, HostCall, Inst, Memory, Module, Op, Pass, Result,
    Transform, Type, Uses, Values, remove_dead_code, verify,
};

pub use self::log::Log;
use self::plan::{Plan, Planner, is_constant};
use crate::Inline;

/// How a callback gets the operands of the ops that move into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SplitMode {
    /// The function computes them and saves them. Only the selected ops move.
    #[default]
    Capture,
    /// Work that only the selected ops need moves too, and the function saves what that work starts from. If the work
    /// fails, it is the callback that fails.
    Recompute,
}

/// The two halves of a module. They share a [`Log`], which has an entry for each time that a selected op is reached.
#[derive(Clone, Debug)]
pub struct Split {
    function: Module,
    callback: Module,
}

impl Split {
    /// The original without the selected ops. It takes [`Log::for_function`] after its own arguments.
    pub fn function(&self) -> &Module {
        &self.function
    }

    /// Takes [`Log::for_callback`], and runs the selected ops in their original order.
    pub fn callback(&self) -> &Module {
        &self.callback
    }

    /// An empty log, for one call of the function.
    pub fn new_log(&self) -> Log {
        Log::new(self.callback.entry().signature().params.len() > 1)
    }

    /// The host calls that stay in the function. Those that may do IO do it before the callback's.
    pub fn host_calls(&self) -> Vec<HostCall> {
        let mut calls = self.function.host_calls();
        calls.retain(|call| call.host().signature().params.first() != Some(&log::kept_type()));
        calls
    }
}

/// Moves the IO of a module into a callback: each host call that [only does IO](overdub_ir::Host::only_does_io).
pub fn slice_io(module: &Module, mode: SplitMode) -> Result<Split> {
    verify(module)?;
    // Work moves only within a function, so a helper that logs must become part of its caller.
    let module = if mode == SplitMode::Recompute { &Inline.run(module)? } else { module };
    split(
        module,
        mode,
        |function, inst| matches!(function.op(inst), Op::Call(Callee::Host(host), _) if host.only_does_io()),
    )
}

/// Moves the ops that `select` chooses into a callback, through callees, branches, loops and recursion.
///
/// A chosen branch, loop or call moves whole. Slices and buffers that the ops use are copied, so the callback sees what
/// they held at the time. A `Drop` goes where its value does, whatever `select` says.
///
/// # Errors
/// The function needs the result of a chosen op, or can see memory that it writes.
pub fn split(module: &Module, mode: SplitMode, mut select: impl FnMut(&Function, Inst) -> bool) -> Result<Split> {
    verify(module)?;
    let mut selection = Vec::new();
    for (_, function) in module.functions() {
        let mut is_selected = vec![false; function.inst_count()];
        for inst in function.walk(function.body()).filter(|&inst| !matches!(function.op(inst), Op::Drop(_))) {
            is_selected[inst.index()] = select(function, inst);
        }
        selection.push(is_selected);
    }
    let logs = &module.reaching(|id| id == FunctionId::ENTRY || selection[id.index()].contains(&true));
    let (effects, memory) = (&EffectTable::new(module), &Memory::new(module));
    // A function that only moved code calls is not split.
    let (mut plans, mut pending): (Vec<Option<Plan>>, _) =
        (logs.iter().map(|_| None).collect(), vec![FunctionId::ENTRY]);
    while let Some(id) = pending.pop() {
        if logs[id.index()] && plans[id.index()].is_none() {
            let (function, is_selected) = (&module[id], &selection[id.index()]);
            let plan = Plan { sites: Vec::new(), homes: vec![None; function.inst_count()] };
            let plan =
                Planner { id, function, effects, memory, uses: Uses::new(function), mode, is_selected, logs, plan }
                    .finish()?;
            let staying = function.walk(function.body()).filter(|inst| plan.homes[inst.index()].is_none());
            pending.extend(staying.filter_map(|inst| match function.op(inst) {
                Op::Call(Callee::Function(callee), _) => Some(callee.id()),
                _ => None,
            }));
            plans[id.index()] = Some(plan);
        }
    }
    let (mut sites, mut first_sites) = (Vec::new(), Vec::new());
    for ((id, _), plan) in module.functions().zip(&plans) {
        first_sites.push(sites.len());
        sites.extend(plan.iter().flat_map(|plan| &plan.sites).map(|site| (id, site)));
    }
    let keeps =
        sites.iter().any(|&(id, site)| site.inputs.iter().any(|&input| log::holds_host_value(module[id].ty(input))));
    let with_kept = |words| [words].into_iter().chain(keeps.then(log::kept_type)).collect::<Vec<_>>();
    let takes_log: Vec<bool> = plans.iter().map(Option::is_some).collect();
    let function = module.thread_through(&takes_log, &with_kept(Type::buffer(log::WORD)), |id| {
        let plan = plans[id.index()].as_ref().expect("only planned functions take the log");
        let late_drops = plan.sites.iter().flat_map(|site| &site.late_drops).copied().collect();
        Logger { plan, first_site: first_sites[id.index()], late_drops }
    });
    let callback = callback::build(module, memory, &sites, with_kept(Type::view(log::WORD, Access::Shared)));
    let [function, callback] =
        [function.rooted_at(FunctionId::ENTRY), callback].map(|half| verify(&half).map(|()| remove_dead_code(&half)));
    Ok(Split { function: function?, callback: callback? })
}

/// Replaces each site by its entry in the log.
struct Logger<'a> {
    plan: &'a Plan,
    first_site: usize,
    late_drops: HashSet<Inst>,
}

impl Logger<'_> {
    fn drops_moved_value(&self, function: &Function, inst: Inst) -> bool {
        let &Op::Drop(handle) = function.op(inst) else { return false };
        function.producer(handle).is_some_and(|producer| self.plan.homes[producer.index()].is_some())
    }
}

impl Transform for Logger<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (function, ir) = (copier.source(), copier.builder());
        let Some(number) = self.plan.homes[inst.index()] else {
            return (self.late_drops.contains(&inst) || self.drops_moved_value(function, inst)).then(Values::new);
        };
        let site = &self.plan.sites[number];
        if site.members.last() == Some(&inst) {
            log::write(copier.threaded(), ir.emit_literal((self.first_site + number) as u64));
            for &input in site.inputs.iter().filter(|&&input| !is_constant(function, input)) {
                log::write(copier.threaded(), ir.value(copier.get(input)));
            }
            for &late in site.late_drops.iter().filter(|&&late| !self.drops_moved_value(function, late)) {
                copier.adopt(late);
                ir.push(copier.op(late));
            }
        }
        Some(Values::new())
    }
}
