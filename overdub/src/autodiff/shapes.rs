//! Checks that a tangent or a seed has the shape of its array. To the passes, a shape is only more integers.

use overdub_ir::{Access, Builder, Module, Op, Result, Value};
use overdub_passes::Inline;
use overdub_passes::values::{copy, each, elements, require};

use crate::data::ty::{Form, Shape, Ty};

/// The places of the shapes of arrays, among the values of these types in the IR.
pub(super) fn places(types: &[Ty]) -> Vec<usize> {
    let (mut count, mut found) = (0, Vec::new());
    types.iter().for_each(|ty| find(ty, &mut count, &mut found));
    found
}

fn find(ty: &Ty, count: &mut usize, found: &mut Vec<usize>) {
    match ty {
        Ty::Ref(Access::Shared, target) => find(target, count, found),
        Ty::Record(shape, ..) => {
            *count += usize::from(shape.is_enum);
            ty.parts().for_each(|part| find(part, count, found));
            found.extend((*shape == Shape::ARRAY).then(|| *count - 1));
        }
        Ty::Array(element, len) if !ty.is_long_array() => (0..*len).for_each(|_| find(element, count, found)),
        _ => {
            let mut types = Vec::new();
            ty.flatten(Form::Owned, &mut types);
            *count += types.len();
        }
    }
}

fn require_equal(ir: &Builder, shapes: [Value; 2], message: &str) {
    let [a, b] = shapes.map(|shape| elements(ir, shape));
    require(a.length().eq(b.length()), message);
    each(a.length(), |axis| require(a.load(axis).eq(b.load(axis)), message));
}

/// `module`, failing unless each of these pairs of parameters is equal.
pub(super) fn check_tangents(module: Module, pairs: &[[usize; 2]]) -> Result<Module> {
    if pairs.is_empty() {
        return Ok(module);
    }
    let checked = module.wrap(module.entry().signature().params.clone(), |ir, inner| {
        for pair in pairs {
            require_equal(ir, pair.map(|place| ir.param(place).id()), "a tangent's shape is not that of its argument");
        }
        ir.call(inner, ir.params())
    });
    checked.apply(Inline)
}

/// `module`, failing unless each of these results equals its seed. The seeds start at the parameter `first_seed`.
pub(super) fn check_seeds(module: Module, results: &[usize], first_seed: usize) -> Result<Module> {
    if results.is_empty() {
        return Ok(module);
    }
    let checked = module.wrap(module.entry().signature().params.clone(), |ir, inner| {
        // The call consumes the seeds.
        let kept = |place: &usize| copy(ir, elements(ir, ir.param(first_seed + place).id()).id()).id();
        let (seeds, all) = (Vec::from_iter(results.iter().map(kept)), ir.call(inner, ir.params()));
        for (&place, seed) in results.iter().zip(seeds) {
            require_equal(ir, [all[place], seed], "a seed's shape is not that of its result");
            ir.push(Op::Drop(seed));
        }
        all
    });
    checked.apply(Inline)
}
