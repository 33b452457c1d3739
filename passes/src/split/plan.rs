//! Decides which instructions of one function move, and to which entry of the log.
//!
//! A site is a selected instruction, its root, with the work that only it uses. It is logged where the root stood.

use std::collections::HashSet;

use overdub_ir::{
    Callee, EffectTable, Error, ErrorKind, Function, FunctionId, Inst, Memory, Op, Region, Result, Storage, Touch,
    Uses, Value,
};

use super::SplitMode;
use crate::fuse::used_within;

/// How often a site may be planned again, after a buffer turned out not to be its own.
const MOST_ATTEMPTS: usize = 8;

pub(super) struct Site {
    /// In order, with the root last.
    pub members: Vec<Inst>,
    /// The values from outside that the members use.
    pub inputs: Vec<Value>,
    /// Drops between the members, which wait until the inputs are logged.
    pub late_drops: Vec<Inst>,
}

pub(super) struct Plan {
    pub sites: Vec<Site>,
    /// For each instruction, the site that it moves to.
    pub homes: Vec<Option<usize>>,
}

pub(super) struct Planner<'a> {
    pub id: FunctionId,
    pub function: &'a Function,
    pub effects: &'a EffectTable,
    pub memory: &'a Memory<'a>,
    pub uses: Uses,
    pub mode: SplitMode,
    pub is_selected: &'a [bool],
    /// For each function, whether a call of it may add to the log.
    pub logs: &'a [bool],
    pub plan: Plan,
}

/// A site while the instructions before its root are looked at, from the last to the first.
#[derive(Default)]
struct Span {
    members: Vec<Inst>,
    drops: Vec<Inst>,
    drops_among_members: usize,
    /// The storage that members use.
    used: HashSet<Storage>,
    /// The storage that must be made within the site, since members write it or would copy it for little.
    owned: HashSet<Storage>,
    /// The storage that changes between here and the root.
    changed: HashSet<Storage>,
    has_passed_effects: bool,
}

impl Planner<'_> {
    pub fn finish(mut self) -> Result<Plan> {
        self.region(self.function.body())?;
        for index in 0..self.plan.sites.len() {
            let mut members = std::mem::take(&mut self.plan.sites[index].members);
            members.sort_by_key(|&member| self.uses.span(member).start);
            self.plan.sites[index].inputs = self.inputs(&members, index);
            self.plan.sites[index].members = members;
        }
        Ok(self.plan)
    }

    fn region(&mut self, region: Region) -> Result<()> {
        let insts = self.function.insts(region);
        for (place, &inst) in insts.iter().enumerate().rev() {
            let (is_selected, users) = (self.is_selected[inst.index()], self.users(inst));
            match users[..] {
                _ if self.plan.homes[inst.index()].is_some() => {}
                [] if is_selected => self.open_site(inst, &insts[..place])?,
                [Some(site)] if self.may_sink(inst, site) => {
                    self.set_home(inst, Some(site));
                    self.plan.sites[site].members.push(inst);
                }
                _ if is_selected && users.contains(&None) => {
                    let help = "do this before the call, and pass the result in as an argument";
                    return Err(self.refusal(inst, "the function needs its result", help));
                }
                _ if is_selected => {
                    let help = "use the result only once, directly afterwards";
                    return Err(self.refusal(inst, "its result would have to outlast other effects", help));
                }
                _ => self.function.op(inst).regions().into_iter().try_for_each(|inner| self.region(inner))?,
            }
        }
        Ok(())
    }

    fn refusal(&self, inst: Inst, reason: &str, help: &str) -> Error {
        let name = match self.function.op(inst) {
            Op::Call(Callee::Host(host), _) => host.name(),
            op => op.name(),
        };
        let error = Error::new(ErrorKind::Unsupported, format!("`{name}` can't be deferred: {reason}"));
        error.at(self.function.location(inst)).with_help(help)
    }

    /// The sites that use a result of `inst`, and `None` if the function does more than drop one.
    fn users(&self, inst: Inst) -> Vec<Option<usize>> {
        let users = self.function.results(inst).iter().flat_map(|&result| self.uses.users(result));
        let mut homes: Vec<_> = users
            .map(|user| (user, user.and_then(|user| self.plan.homes[user.index()])))
            .filter(|&(user, home)| {
                home.is_some() || !user.is_some_and(|user| matches!(self.function.op(user), Op::Drop(_)))
            })
            .map(|(_, home)| home)
            .collect();
        homes.sort_unstable();
        homes.dedup();
        homes
    }

    fn set_home(&mut self, inst: Inst, site: Option<usize>) {
        self.function.walk_from(inst).for_each(|inner| self.plan.homes[inner.index()] = site);
    }

    fn logs_within(&self, inst: Inst) -> bool {
        self.function.walk_from(inst).any(|inner| {
            self.is_selected[inner.index()] || matches!(self.function.op(inner), Op::Call(Callee::Function(callee), _) if self.logs[callee.id().index()])
        })
    }

    /// The values from outside `inst` that it uses.
    fn outer_values(&self, inst: Inst) -> impl Iterator<Item = Value> + '_ {
        used_within(self.function, inst).filter(move |&value| !self.uses.defines(self.function, inst, value))
    }

    fn inputs(&self, members: &[Inst], site: usize) -> Vec<Value> {
        let is_outside = |&value: &Value| {
            self.function.producer(value).is_none_or(|inst| self.plan.homes[inst.index()] != Some(site))
        };
        let mut inputs: Vec<Value> =
            members.iter().flat_map(|&member| self.outer_values(member)).filter(is_outside).collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    fn is_wanted(&self, inst: Inst) -> bool {
        let is_literal = self.function.op(inst).operands().is_empty()
            && self.function.op(inst).regions().is_empty()
            && self.is_pure(inst);
        self.is_selected[inst.index()] || (!self.logs_within(inst) && (is_literal || self.mode == SplitMode::Recompute))
    }

    /// Making a string counts as pure here, since its drop moves with it.
    fn is_pure(&self, inst: Inst) -> bool {
        let has_no_effects = match self.function.op(inst) {
            Op::Call(Callee::Host(host), _) => host.effects().is_empty(),
            _ => self.effects.of(self.id, inst).is_empty(),
        };
        has_no_effects && self.outer_values(inst).all(|value| self.function.ty(value).is_plain())
    }

    /// Whether `inst` can join `site` from any distance. Work from outside the site's loop would be repeated.
    fn may_sink(&self, inst: Inst, site: usize) -> bool {
        let root = self.plan.sites[site].members[0];
        let is_as_often = self.uses.enclosing_loop(inst) == self.uses.enclosing_loop(root);
        let is_leaf = self.outer_values(inst).next().is_none() && self.function.op(inst).regions().is_empty();
        self.is_wanted(inst) && self.is_pure(inst) && (is_as_often || is_leaf || self.is_selected[inst.index()])
    }

    fn open_site(&mut self, root: Inst, before: &[Inst]) -> Result<()> {
        let (site, mut shared) = (self.plan.sites.len(), HashSet::new());
        for attempt in 0..=MOST_ATTEMPTS {
            let mut span = self.span(site, root, if attempt < MOST_ATTEMPTS { before } else { &[] }, &shared);
            let inputs = self.inputs(&span.members, site);
            let captured = inputs.iter().filter_map(|&input| self.memory.storage(self.id, input));
            let clashes: Vec<Storage> = captured.filter(|storage| span.owned.contains(storage)).collect();
            if clashes.is_empty() {
                span.drops.truncate(span.drops_among_members);
                span.drops.reverse();
                self.plan.sites.push(Site { members: span.members, inputs, late_drops: span.drops });
                return Ok(());
            }
            span.members.iter().for_each(|&member| self.set_home(member, None));
            shared.extend(clashes);
        }
        Err(self.refusal(root, "it writes memory that the function can see", "leave it out of the selection"))
    }

    /// Gathers what can run just before `root` instead of in its own place. `shared` storage is known not to be the site's.
    fn span(&mut self, site: usize, root: Inst, before: &[Inst], shared: &HashSet<Storage>) -> Span {
        let mut span = Span::default();
        self.admit(site, root, &mut span);
        for &inst in before.iter().rev() {
            if let Some(owned) = self.fit(site, inst, &span, shared) {
                span.owned.extend(owned);
                self.admit(site, inst, &mut span);
            } else if self.logs_within(inst) {
                break;
            } else if let Op::Drop(_) = self.function.op(inst) {
                span.drops.push(inst);
            } else {
                span.has_passed_effects |= !self.effects.of(self.id, inst).is_empty();
                span.changed.extend(self.storage_with(inst, Touch::CHANGE));
            }
        }
        span
    }

    fn admit(&mut self, site: usize, inst: Inst, span: &mut Span) {
        self.set_home(inst, Some(site));
        span.members.push(inst);
        span.drops_among_members = span.drops.len();
        span.used.extend(self.outer_values(inst).filter_map(|value| self.memory.storage(self.id, value)));
        span.owned.extend(self.storage_with(inst, Touch::WRITE | Touch::RESIZE));
    }

    fn storage_with(&self, inst: Inst, wanted: Touch) -> impl Iterator<Item = Storage> + '_ {
        let touches = self.memory.touches_within(self.id, inst);
        touches.filter(move |(_, touch)| touch.intersects(wanted)).map(|(storage, _)| storage)
    }

    /// If `inst` can join the span, the storage that the site must own for that.
    fn fit(&self, site: usize, inst: Inst, span: &Span, shared: &HashSet<Storage>) -> Option<Vec<Storage>> {
        let is_selected = self.is_selected[inst.index()];
        let may_own = |storage: &Storage| {
            !shared.contains(storage) && self.memory.total(self.id, *storage).contains(Touch::CREATE)
        };
        let is_needed = match self.users(inst)[..] {
            [] => self.storage_with(inst, Touch::WRITE | Touch::RESIZE).any(|storage| span.used.contains(&storage)),
            [user] => user == Some(site),
            _ => false,
        };
        if !is_needed || !self.is_wanted(inst) {
            return None;
        }
        let meets_world = self.storage_with(inst, Touch::all()).any(|storage| storage == Storage::WORLD);
        let mut written =
            self.storage_with(inst, Touch::WRITE | Touch::RESIZE).filter(|&storage| storage != Storage::WORLD);
        if (meets_world && (!is_selected || span.has_passed_effects)) || !written.all(|storage| may_own(&storage)) {
            return None;
        }
        let mut owned = Vec::new();
        for value in self.outer_values(inst) {
            match self.memory.storage(self.id, value) {
                None => {}
                Some(storage) if span.changed.contains(&storage) => return None,
                Some(storage) if is_selected || self.is_worth_a_copy(inst, value, storage) => {}
                Some(storage) if may_own(&storage) => owned.push(storage),
                Some(_) => return None,
            }
        }
        Some(owned)
    }

    /// Whether logging `value` costs no more than `inst` spends on it: it is no array, or `inst` goes over all of it.
    fn is_worth_a_copy(&self, inst: Inst, value: Value, storage: Storage) -> bool {
        let function = self.function;
        let is_its = |value| self.memory.storage(self.id, value) == Some(storage);
        let measures = |end| {
            let near = function.definition(end).into_iter().flat_map(Op::operands);
            near.chain([end]).any(|len| matches!(function.definition(len), Some(&Op::Len(view)) if is_its(view)))
        };
        let sweeps = |inner| match function.op(inner) {
            &Op::For { end, .. } => measures(end),
            Op::Call(_, arguments) => arguments.iter().copied().any(is_its),
            _ => false,
        };
        function.ty(value).element().is_none() || is_constant(function, value) || function.walk_from(inst).any(sweeps)
    }
}

/// Whether the callback can make `value` itself, so that it is not logged.
pub(super) fn is_constant(function: &Function, value: Value) -> bool {
    matches!(function.definition(value), Some(Op::Const(_) | Op::Data(_) | Op::Placeholder(_)))
}
