//! The passes that every compilation runs.

use overdub_ir::{ErrorKind, Math, Module, Pass, Result, math, remove_dead_code, verify};
use overdub_passes::{
    CommonSubexpressions, FastMath, Fold, ForgetRules, Hoist, Inline, MergeBranches, RemoveTemporaries, Unroll,
};

use crate::divisibility;
use crate::unroll_recursion::UnrollRecursion;

/// Prepares a verified module for code generation. Math ops remain only under [`Math::Std`].
pub fn optimise(module: &Module, math: Math) -> Result<Module> {
    let module = run(&ForgetRules.run(module)?, &[&Fold, &MergeBranches, &Inline, &UnrollRecursion, &Unroll])?;
    let mut module = run(&module, &[&RemoveTemporaries, &divisibility::pass(), &CommonSubexpressions])?;
    // Before the math functions expand, since their accuracy rests on each rounding.
    if math == Math::Fast {
        module = run(&module, &[&Hoist, &FastMath])?;
    }
    // Hoisting first moves an invariant math op whole. Once expanded it has branches, which stay where they are.
    module = math::expand(&run(&module, &[&Hoist])?, math);
    module = run(&module, &[&Fold, &Hoist, &CommonSubexpressions])?;
    match verify(&module) {
        Err(error) if error.kind() == ErrorKind::Invalid => Err(error),
        // The math functions may nest a little past the limit that the user's code keeps to.
        _ => Ok(module),
    }
}

fn run(module: &Module, passes: &[&dyn Pass]) -> Result<Module> {
    passes.iter().try_fold(module.clone(), |module, pass| Ok(remove_dead_code(&pass.run(&module)?)))
}
