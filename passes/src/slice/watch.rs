//! Makes a module return the last value of a scalar variable, so that a slice on the variable has something to show.

use overdub_ir::{Access, Assignment, Copier, Inst, Literal, Module, Op, Scalar, Transform, Type, Values};

use super::criterion::Seeds;

/// The module returns the last value, and whether there is one. `None` if the variable is not one scalar of one type.
pub(super) fn returning_last_value(module: &Module, seeds: &[Seeds<'_>]) -> Option<Module> {
    let mut types = module.functions().zip(seeds).flat_map(|((_, function), seeds)| {
        seeds.assignments.iter().map(|assignment| function.scalar(assignment.value()))
    });
    let ty = types.next()??;
    // The fields of a struct are assigned together.
    let has_fields = |seeds: &Seeds<'_>| {
        seeds
            .assignments
            .windows(2)
            .any(|pair| pair[0].point() == pair[1].point() && pair[0].location() == pair[1].location())
    };
    if types.any(|other| other != Some(ty)) || seeds.iter().any(has_fields) {
        return None;
    }
    let cells = [ty, Scalar::Bool];
    let takes = module.reaching(|id| id.index() == 0 || !seeds[id.index()].is_empty());
    let watched = module.thread_through(&takes, &cells.map(|ty| Type::view(ty, Access::Mutable)), |id| Watcher {
        name: seeds[id.index()].assignments.first().map(|assignment| assignment.name()),
    });
    let params = &module.entry().signature().params;
    Some(watched.wrap(params.iter().cloned(), |ir, inner| {
        let one = ir.emit_literal(1_u64).id();
        let [last, is_set] =
            cells.map(|ty| ir.emit(Op::Alloc(ir.emit_literal(Literal::from_bits(ty, 0)).id(), one)).view());
        ir.call(inner, ir.params().into_iter().chain([last.id(), is_set.id()]));
        [last.load(0).id(), is_set.load(0).id()]
    }))
}

/// Turns the second result of a watching module into a failure. It comes after slicing, which would remove it.
pub(super) fn failing_without_value(watching: &Module, name: &str) -> Module {
    watching.wrap(watching.entry().signature().params.iter().cloned(), |ir, inner| {
        let results = ir.call(inner, ir.params());
        ir.push(Op::Assert(results[1], format!("`{name}` never got a value").into()));
        [results[0]]
    })
}

struct Watcher<'a> {
    name: Option<&'a str>,
}

impl Transform for Watcher<'_> {
    fn inst(&mut self, _: &Copier<'_>, _: Inst) -> Option<Values> {
        None
    }

    fn assignment(&mut self, copier: &Copier<'_>, assignment: &Assignment) {
        if self.name == Some(assignment.name()) {
            let ir = copier.builder();
            ir.set_location(assignment.location());
            ir.value(copier.threaded()[0]).store(0, copier.get(assignment.value()));
            ir.value(copier.threaded()[1]).store(0, ir.emit_literal(true));
        }
    }
}
