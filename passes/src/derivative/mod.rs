//! Automatic differentiation. Each mode takes any IR and makes ordinary IR, so they nest to any order.

mod activity;
mod calls;
mod forward;
mod jacobian;
mod own;
mod reverse;
mod rules;
mod widen;

use overdub_ir::{Error, ErrorKind, Function, FunctionId, Module, Result};

pub use self::forward::Forward;
pub use self::jacobian::Jacobian;
pub(crate) use self::own::has_rule;
pub use self::own::{ForgetRules, Rules};
pub use self::reverse::Reverse;
pub use self::rules::{chain_rule, has_slope};
use crate::values::holds_floats;
use crate::{CommonSubexpressions, Fold, Hoist, Inline, Param, RemoveBuffers, RemoveTemporaries, Unroll, run_all};

/// The places of the parameters to differentiate by.
fn chosen_places(params: &[Param], entry: &Function) -> Result<Vec<usize>> {
    let (places, types) = (Param::all_places(params, entry)?, &entry.signature().params);
    let refuse = |what: String, help| {
        let first = places.first().and_then(|&place| entry.first_assignment(entry.params(entry.body())[place]));
        let error = Error::new(ErrorKind::Mismatch, format!("`{}` can't be differentiated by {what}", entry.name()));
        Err(error.at(first.and_then(|named| named.location())).with_help(help))
    };
    let mut chosen = places.iter().map(|&place| &types[place]);
    if let Some(ty) = chosen.clone().chain(&entry.signature().results).find(|ty| is_mixed(ty)) {
        return refuse(format!("or for a value of type {ty}"), "keep views and handles out of tuples");
    }
    if let Some(ty) = chosen.clone().find(|ty| !ty.is_plain() && ty.element().is_none()) {
        return refuse(format!("a value of type {ty}"), "pass strings and opaque values as arguments of their own");
    }
    if !chosen.any(holds_floats) {
        let help = "choose an argument that is or holds an `f32` or `f64`: `grad(f)` takes the first, and \
                    `reflect(f)?.grad(Wrt::<1>)` the second";
        return refuse("arguments that hold no float".into(), help);
    }
    Ok(places)
}

fn is_mixed(ty: &overdub_ir::Type) -> bool {
    matches!(ty, overdub_ir::Type::Tuple(_)) && !ty.is_plain()
}

/// Simplifies the function first, since all that is left in it may need a derivative and a tape.
fn prepare(module: &Module) -> Result<Module> {
    run_all(
        module,
        &[&Inline, &Unroll, &RemoveTemporaries, &CommonSubexpressions, &Hoist, &Fold, &CommonSubexpressions],
    )
}

fn tidy(module: &Module) -> Result<Module> {
    let module = module.rooted_at(FunctionId::ENTRY);
    run_all(&module, &[&Inline, &Fold, &CommonSubexpressions, &RemoveBuffers, &Fold])
}
