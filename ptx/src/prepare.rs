//! What happens to a module before kernels are made of it: refusals, slicing of IO, and optimisation.

use overdub_ir::{
    Callee, Error, ErrorKind, FunctionId, HostCall, Math, Module, Op, Pass, Result, Type, math, remove_dead_code,
};
use overdub_passes::{
    CommonSubexpressions, FastMath, Fold, ForgetRules, Hoist, Inline, MergeBranches, RemoveTemporaries, Split, Unroll,
};

use crate::intrinsic::Intrinsic;
use crate::lower;

/// The module with no math op and no call of the host. With a `split` of it, that is its function half, which logs.
pub fn prepare(whole: &Module, math: Math, split: Option<&Split>) -> Result<Module> {
    let mut module = split.map_or_else(|| Ok(whole.clone()), |split| logging(whole, split))?;
    module = run(&module, &[&ForgetRules, &Fold, &MergeBranches, &Inline, &Unroll])?.rooted_at(FunctionId::ENTRY);
    refuse(&module, math)?;
    module = run(&module, &[&RemoveTemporaries, &CommonSubexpressions, &Hoist])?;
    // Before the math functions expand, since their accuracy rests on each rounding.
    if math == Math::Fast {
        module = run(&module, &[&FastMath])?;
    }
    run(&lower::remainders(&math::expand(&module, math)), &[&Fold, &CommonSubexpressions])
}

fn run(module: &Module, passes: &[&dyn Pass]) -> Result<Module> {
    passes.iter().try_fold(module.clone(), |module, pass| Ok(remove_dead_code(&pass.run(&module)?)))
}

/// Whether the log of a split is all words, with no Rust values beside them.
pub fn logs_only_words(split: &Split) -> bool {
    split.callback().entry().signature().params.len() == 1
}

fn logging(whole: &Module, split: &Split) -> Result<Module> {
    if logs_only_words(split) {
        return Ok(lower::log(split.function()));
    }
    let takes_host_value = |call: &HostCall| call.host().signature().params.iter().any(holds_host_value);
    let help = "print numbers and slices, or have the callback make the value with `SplitMode::Recompute`";
    let call = whole.host_calls().into_iter().find(|call| call.host().only_does_io() && takes_host_value(call));
    Err(refusal("its IO needs a value that lives on the host".into(), help)
        .at(call.as_ref().and_then(HostCall::location)))
}

fn refusal(reason: String, help: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, format!("this can't run on the GPU: {reason}")).with_help(help)
}

fn host_call(host: &overdub_ir::Host) -> Error {
    let name = host.name().rsplit("::").next().filter(|_| !host.name().contains(['<', '"'])).unwrap_or(host.name());
    if let Some(way) = host.way_to_ir() {
        return refusal(format!("`{name}` has no IR, so it runs on the host"), way);
    }
    if host.effects().is_all() {
        let help = format!("add #[overdub] to `{name}`, or pass its result in as an argument");
        return refusal(format!("`{name}` is not annotated, so it runs on the host"), help);
    }
    let help = match host.signature().params.iter().any(|param| matches!(param, Type::Host(_))) {
        false if host.only_does_io() => "move it into a callback with `slice_io` or `split_io`, or remove it",
        false if host.only_fails() => "put only numbers in the message",
        _ => "do this in the caller, and pass numbers in and out",
    };
    refusal(format!("`{name}` runs on the host"), help)
}

fn holds_host_value(ty: &Type) -> bool {
    match ty {
        Type::Tuple(tuple) => tuple.fields().iter().any(holds_host_value),
        _ => matches!(ty, Type::Host(_)),
    }
}

fn refuse(module: &Module, math: Math) -> Result<()> {
    for (_, function) in module.functions() {
        for inst in function.walk(function.body()) {
            let error = match function.op(inst) {
                // The device saves the operands of a formatted panic, and the host words it.
                Op::Call(Callee::Host(host), _)
                    if host.only_fails() && host.signature().params.iter().all(Type::is_plain) =>
                {
                    continue;
                }
                Op::Call(Callee::Host(host), _) if Intrinsic::of(host).is_none() => host_call(host),
                op if math == Math::Std && op.scalar().is_some_and(|op| op.is_math()) => {
                    refusal(format!("std's `{}` runs on the host", op.name()), "use `Math::Accurate`, the default")
                }
                _ => continue,
            };
            return Err(error.at(function.location(inst)));
        }
    }
    let (entry, signature) = (module.entry(), module.entry().signature());
    if let Some(ty) = signature.params.iter().chain(&signature.results).find(|ty| holds_host_value(ty)) {
        let reason = format!("`{}` takes or returns a {ty}, which lives on the host", entry.name());
        let first = entry.walk(entry.body()).find_map(|inst| entry.location(inst));
        return Err(refusal(reason, "pass numbers, slices and structs of them").at(first));
    }
    Ok(())
}
