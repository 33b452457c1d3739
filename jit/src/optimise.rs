//! The passes that every compilation runs.

use overdub_ir::{ErrorKind, Math, Module, Pass, Result, math, remove_dead_code, verify};
use overdub_passes::{
    CommonSubexpressions, FastMath, Fold, ForgetRules, Hoist, Inline, MergeBranches, RemoveTemporaries, Unroll,
};

use crate::stage_sums::StageSums;
use crate::unroll_recursion::UnrollRecursion;
use crate::{Executable, Options, Vectors, divisibility};

impl Executable {
    /// Runs the passes that [`compile`](Self::compile) does, and shows `watch` the name and the result of each.
    pub fn watch_passes(module: &Module, options: Options, watch: &mut dyn FnMut(&str, &Module)) -> Result<()> {
        verify(module)?;
        optimise_watched(module, options.math, options.chosen_vectors()?, watch).map(drop)
    }
}

/// Prepares a verified module for code generation, where its own loops may use `vectors`. Math ops remain only under
/// [`Math::Std`].
pub fn optimise(module: &Module, math: Math, vectors: Vectors) -> Result<Module> {
    optimise_watched(module, math, vectors, &mut |_, _| ())
}

fn optimise_watched(
    module: &Module,
    math: Math,
    vectors: Vectors,
    watch: &mut dyn FnMut(&str, &Module),
) -> Result<Module> {
    let module = run(&ForgetRules.run(module)?, &[&Fold, &MergeBranches, &Inline, &UnrollRecursion, &Unroll], watch)?;
    let mut module = run(&module, &[&RemoveTemporaries, &divisibility::pass(), &CommonSubexpressions], watch)?;
    // Before the math functions expand, since their accuracy rests on each rounding.
    if math == Math::Fast {
        module = run(&module, &[&Hoist, &FastMath], watch)?;
    }
    // Hoisting first moves an invariant math op whole. Once expanded it has branches, which stay where they are.
    module = run(&module, &[&Hoist], watch)?;
    if math == Math::Accurate && vectors != Vectors::Off {
        module = run(&module, &[&StageSums], watch)?;
    }
    module = math::expand(&module, math);
    watch("expand math", &module);
    module = run(&module, &[&Fold, &Hoist, &CommonSubexpressions], watch)?;
    match verify(&module) {
        Err(error) if error.kind() == ErrorKind::Invalid => Err(error),
        // The math functions may nest a little past the limit that the user's code keeps to.
        _ => Ok(module),
    }
}

fn run(module: &Module, passes: &[&dyn Pass], watch: &mut dyn FnMut(&str, &Module)) -> Result<Module> {
    passes.iter().try_fold(module.clone(), |module, pass| {
        let module = remove_dead_code(&pass.run(&module)?);
        watch(pass.name(), &module);
        Ok(module)
    })
}
