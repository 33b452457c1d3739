mod adjacent;
mod footprint;
mod pushes;
mod report;

use overdub_ir::{EffectTable, Function, Memory, Module, Pass, Result, Uses};

pub(crate) use self::adjacent::used_within;
use self::footprint::Facts;
pub use self::report::FusionReport;
use crate::buffers::allocates;
use crate::{CommonSubexpressions, Fold, Hoist, Inline, RemoveBuffers, run_all};

/// Joins loops that follow each other over one range, and removes the buffers that only carried values between them.
///
/// Results, failures and the writes before a failure stay the same, apart from memory running out. Where that depends on
/// the lengths of slices, they are checked first, and the separate loops run if one is short. Loops that could be told
/// from their fusion in any other way stay apart.
#[derive(Clone, Copy, Debug)]
pub struct Fuse;

/// The part of [`Fuse`] that removes `collect()` temporaries, unless that would take costly work out of vector code.
///
/// It expects callees to be inlined and constants folded.
#[derive(Clone, Copy, Debug)]
pub struct RemoveTemporaries;

/// Each round joins one more stage of a chain of filters.
const MOST_ROUNDS: usize = 4;

impl Pass for Fuse {
    fn name(&self) -> &str {
        "fuse"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let module = run_all(module, &[&Inline, &Fold, &Hoist, &CommonSubexpressions, &Fold])?;
        fuse(run_all(&module, &[&RemoveBuffers, &CommonSubexpressions])?, false)
    }
}

impl Pass for RemoveTemporaries {
    fn name(&self) -> &str {
        "remove temporaries"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        match module.functions().any(|(_, function)| allocates(function)) {
            true => {
                fuse(run_all(module, &[&CommonSubexpressions, &Fold, &RemoveBuffers, &CommonSubexpressions])?, true)
            }
            false => {
                if report::is_wanted() {
                    step(&run_all(module, &[&CommonSubexpressions])?, adjacent::explain);
                }
                Ok(module.clone())
            }
        }
    }
}

fn fuse(mut module: Module, only_temporaries: bool) -> Result<Module> {
    let tidy =
        |module: &Module| run_all(module, &[&CommonSubexpressions, &RemoveBuffers, &Fold, &CommonSubexpressions]);
    for _ in 0..MOST_ROUNDS {
        let Some(fused) = step(&module, |facts| pushes::fuse(facts, only_temporaries)) else { break };
        module = tidy(&fused)?;
    }
    step(&module, |facts| adjacent::fuse(facts, only_temporaries)).map_or(Ok(module), |fused| tidy(&fused))
}

/// The module with the functions that `fuse` replaces, if it replaces any.
fn step(module: &Module, fuse: impl Fn(&Facts<'_>) -> Option<Function>) -> Option<Module> {
    let (effects, memory, mut result) = (&EffectTable::new(module), &Memory::new(module), None);
    for (id, function) in module.functions() {
        if let Some(fused) = fuse(&Facts { id, function, effects, memory, uses: Uses::new(function) }) {
            result.get_or_insert_with(|| module.clone()).replace(id, fused);
        }
    }
    result
}
