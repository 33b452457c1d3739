//! Loops in the forms that reverse mode needs.

use std::collections::HashSet;

use overdub_ir::{
    Copier, Function, FunctionId, Inst, Memory, Merge, Op, Overflow, Region, Touch, Transform, Type, Value, Values,
    Verbatim,
};

use crate::derivative::activity::Activity;

/// Gives each `Loop` its count of passes as a last result, and takes maxima and minima out of `For`s.
///
/// An extreme is one of its terms. That one is found and computed again after the loop, so the loop needs no tape.
pub(super) struct Loops<'a> {
    pub activity: &'a Activity<'a>,
    pub memory: &'a Memory<'a>,
    pub id: FunctionId,
}

impl Transform for Loops<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (function, ir) = (copier.source(), copier.builder());
        match copier.op(inst) {
            Op::Loop { mut carried, body } => {
                carried.push(ir.emit_literal(0_u64).id());
                let types = function.params(body).iter().map(|&param| function.ty(param).clone());
                let body = ir.region(types.chain([Type::INDEX]), |params| {
                    let next = ir.value(params[params.len() - 1]) + 1;
                    copier.splice(body, params, self).into_iter().chain([next.id()])
                });
                Some(ir.push(Op::Loop { carried, body }))
            }
            Op::For { start, end, body, .. } => {
                let mut results = copier.keep(inst, self);
                for (merge, result) in function.merges(inst).zip(&mut results) {
                    if self.activity.is_active(self.id, merge.result)
                        && let Some(term) = extreme_term(function, merge)
                        && let Some(recipe) = self.recipe(function, inst, body, term)
                    {
                        let term_at = |index: Value| {
                            copier.bind(&function.params(body)[..1], &[index]);
                            recipe.iter().for_each(|&inst| copier.visit(inst, &mut Verbatim));
                            ir.set_overflow(Overflow::Wrap);
                            ir.value(copier.get(term))
                        };
                        let first = ir.for_range(start, end, &[end], |index, first| {
                            [term_at(index.id()).eq(*result).select(ir.value(first[0]).min(index), first[0]).id()]
                        })[0];
                        let initial = ir.value(copier.get(merge.inputs[0]));
                        let is_a_term = ir.value(first).lt(end) & initial.ne(*result);
                        *result = ir.if_else(is_a_term, || [term_at(first).id()], || [initial.id()])[0];
                    }
                }
                Some(results)
            }
            _ => None,
        }
    }
}

/// The term of each pass, if the merge keeps the first greatest or least of them.
fn extreme_term(function: &Function, merge: Merge) -> Option<Value> {
    match *function.definition(merge.inputs[1])? {
        Op::Max(best, term) | Op::Min(best, term) => (Some(best) == merge.param).then_some(term),
        Op::Select(condition, term, best) if Some(best) == merge.param => match *function.definition(condition)? {
            Op::Lt(a, b) | Op::Gt(a, b) => ([a, b] == [term, best] || [a, b] == [best, term]).then_some(term),
            _ => None,
        },
        _ => None,
    }
}

impl Loops<'_> {
    /// The instructions that give `term` from the counter, if they give the same bits after the loop.
    fn recipe(&self, function: &Function, owner: Inst, body: Region, term: Value) -> Option<Vec<Inst>> {
        let touches = self.memory.touches_within(self.id, owner);
        let changed: HashSet<_> =
            touches.filter(|touch| touch.1.intersects(Touch::CHANGE)).map(|touch| touch.0).collect();
        let (mut wanted, mut recipe, mut roundings) = (HashSet::from([term]), Vec::new(), 0);
        for &inst in function.insts(body).iter().rev() {
            let Some(&result) = function.results(inst).iter().find(|result| wanted.contains(result)) else { continue };
            match *function.op(inst) {
                Op::Load(view, _) if !changed.contains(&self.memory.storage(self.id, view)?) => {}
                Op::Const(_) | Op::Cast(..) | Op::Field(..) | Op::Abs(_) | Op::Neg(_) => {}
                ref op => roundings += op.scalar().and(function.scalar(result)).map(|ty| usize::from(ty.is_float()))?,
            }
            wanted.extend(function.op(inst).operands());
            recipe.push(inst);
        }
        recipe.reverse();
        // Fast math may join two roundings in one copy and not in the other.
        (roundings <= 1 && !function.params(body)[1..].iter().any(|param| wanted.contains(param))).then_some(recipe)
    }
}
