//! The passes that every compilation runs.

use overdub_ir::{Math, Module, Result, math};
use overdub_passes::{CommonSubexpressions, FastMath, Fold, Hoist, Inline, MergeBranches};

/// Prepares a verified module for code generation. Math ops remain only under [`Math::Std`].
pub fn optimise(module: &Module, math: Math) -> Result<Module> {
    let mut module =
        module.apply(Fold)?.apply(MergeBranches)?.apply(Inline)?.apply(Fold)?.apply(CommonSubexpressions)?;
    // Before the math functions expand, since their accuracy rests on each rounding.
    if math == Math::Fast {
        module = module.apply(FastMath)?;
    }
    // Hoisting first moves an invariant math op whole. Once expanded it has branches, which stay where they are.
    module = math::expand(&module.apply(Hoist)?, math);
    module.apply(Fold)?.apply(Hoist)?.apply(CommonSubexpressions)
}
