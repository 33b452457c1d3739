//! The callback: a loop over the log that runs the site of each entry.

use std::collections::{HashMap, HashSet};

use overdub_ir::{
    Builder, Callee, Copier, Expr, FunctionId, FunctionRef, Inst, Memory, Module, Op, Touch, Type, Value,
};

use super::log::Reader;
use super::plan::{Site, is_constant};

pub(super) fn build(module: &Module, memory: &Memory<'_>, sites: &[(FunctionId, &Site)], params: Vec<Type>) -> Module {
    let ir = Builder::new(&format!("{}.callback", module.entry().name()), params);
    let with_sites: HashSet<FunctionId> = sites.iter().map(|&(id, _)| id).collect();
    let copiers = with_sites.into_iter().map(|id| (id, Copier::new(&module[id], &ir))).collect();
    let replay = Replay { memory, copiers };
    if !sites.is_empty() {
        ir.repeat(&[ir.emit_literal(0_u64).id()], |carried| {
            let (log, place) = (ir.param(0), ir.value(carried[0]));
            let has_more = place.lt(log.length());
            let next =
                ir.if_else(has_more, || [replay.dispatch(log.load(place), place + 1, sites, 0)], || [place.id()]);
            (has_more.id(), next)
        });
    }
    let mut callback = Module::new(ir.finish([]));
    callback.import(module);
    callback.rooted_at(FunctionId::ENTRY)
}

struct Replay<'a> {
    memory: &'a Memory<'a>,
    copiers: HashMap<FunctionId, Copier<'a>>,
}

impl Replay<'_> {
    /// Runs site `number`, which is among `sites` (numbered from `first`), and returns the place of the next entry.
    fn dispatch(&self, number: Expr<'_>, place: Expr<'_>, sites: &[(FunctionId, &Site)], first: usize) -> Value {
        if let [(id, site)] = *sites {
            return self.run(id, site, place);
        }
        let (low, high) = sites.split_at(sites.len() / 2);
        let middle = first + low.len();
        number.builder().if_else(
            number.lt(middle as i128),
            || [self.dispatch(number, place, low, first)],
            || [self.dispatch(number, place, high, middle)],
        )[0]
    }

    fn run(&self, id: FunctionId, site: &Site, place: Expr<'_>) -> Value {
        let (copier, ir) = (&self.copiers[&id], place.builder());
        let function = copier.source();
        let touches = site.members.iter().flat_map(|&member| self.memory.touches_within(id, member));
        let freed: HashSet<_> =
            touches.filter(|(_, touch)| touch.contains(Touch::FREE)).map(|(storage, _)| Some(storage)).collect();
        // What the site may drop itself is left to it, or to the end of the callback.
        let is_ours =
            |value| matches!(function.ty(value), Type::View(..)) || !freed.contains(&self.memory.storage(id, value));
        let (mut reader, mut made) = (Reader { ir, place, copies: Vec::new() }, Vec::new());
        ir.set_location(site.members.last().and_then(|&root| function.location(root)));
        ir.set_overflow(Default::default());
        for &input in &site.inputs {
            let value = match function.definition(input) {
                Some(op) if is_constant(function, input) => ir.emit(op.clone()),
                _ => reader.read(function.ty(input)),
            };
            copier.bind(&[input], &[value.id()]);
            made.extend(reader.copies.drain(..).filter(|_| is_ours(input)));
        }
        // The original functions follow the callback in its module.
        let mut renumber = |copier: &Copier<'_>, inst: Inst| {
            let Op::Call(Callee::Function(callee), arguments) = copier.op(inst) else { return None };
            let id = FunctionId::from_index(callee.id().index() + 1);
            Some(ir.call(FunctionRef::new(id, callee.signature().clone()), arguments))
        };
        for &member in &site.members {
            copier.visit(member, &mut renumber);
            if let Op::Alloc(..) | Op::Call(Callee::Host(_), _) = function.op(member) {
                let handles = function
                    .results(member)
                    .iter()
                    .filter(|&&result| matches!(function.ty(result), Type::Buffer(_) | Type::Host(_)));
                made.extend(handles.filter(|&&handle| is_ours(handle)).map(|&handle| copier.get(handle)));
            }
        }
        ir.set_overflow(Default::default());
        made.into_iter().for_each(|handle| drop(ir.push(Op::Drop(handle))));
        reader.place.id()
    }
}
