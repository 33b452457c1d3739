//! Splits a module into a part that computes and a part that does its IO afterwards.

mod log;

use overdub_ir::{
    Builder, Callee, Copier, Effects, Error, ErrorKind, Function, FunctionId, FunctionRef, Host, Inst, Location,
    Module, Op, Result, Signature, Type,
};

/// The two halves of a module. They share a log of `u64` words: for each deferred call, its site and then its
/// arguments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SlicedModule {
    /// The original entry with one more parameter, a `buffer[u64]`, to which it appends instead of doing IO.
    pub compute: Module,
    /// Takes the log as a `&[u64]`, and does the IO in the original order.
    pub replay: Module,
}

/// Moves the IO of a verified module into a callback, through callees, branches, loops and recursion.
///
/// It moves each host call whose only effects are IO and failure, such as the print macros. Slices among the arguments
/// are copied, so the callback sees what they held at the call. Host calls with other effects stay where they are.
pub fn slice_io(module: &Module) -> Result<SlicedModule> {
    let mut sites = Vec::new();
    let mut first_sites = Vec::new();
    for (_, function) in module.functions() {
        first_sites.push(sites.len());
        for inst in function.walk(function.body()) {
            if let Some(host) = deferrable(function, inst) {
                check(host).map_err(|error| error.at(function.location(inst)))?;
                sites.push(Site { host: host.clone(), location: function.location(inst).cloned() });
            }
        }
    }
    let takes_log = functions_that_log(module);
    let compute = module.map(|id, function| match takes_log[id.index()] {
        true => with_log(function, &takes_log, first_sites[id.index()]),
        false => function.clone(),
    });
    Ok(SlicedModule { compute, replay: Module::new(log::replay(module.entry().name(), &sites)) })
}

struct Site {
    host: Host,
    location: Option<Location>,
}

fn deferrable(function: &Function, inst: Inst) -> Option<&Host> {
    match function.op(inst) {
        Op::Call(Callee::Host(host), _) if host.effects().difference(Effects::TRAP) == Effects::IO => Some(host),
        _ => None,
    }
}

fn check(host: &Host) -> Result<()> {
    let refuse = |reason: String, help| {
        Err(Error::new(ErrorKind::Unsupported, format!("`{}` can't be deferred: {reason}", host.name()))
            .with_help(help))
    };
    if !host.signature().results.is_empty() {
        return refuse(
            "the function needs its result".into(),
            "do this IO before the call, and pass the result in as an argument",
        );
    }
    match host.signature().params.iter().find(|ty| !log::can_hold(ty)) {
        Some(ty) => {
            refuse(format!("a {ty} can't be saved for later"), "pass it the numbers that the value is made from")
        }
        None => Ok(()),
    }
}

/// For each function, whether it needs the log: it is the entry, defers a call, or calls a function that needs it.
fn functions_that_log(module: &Module) -> Vec<bool> {
    let defers = |function: &Function| function.walk(function.body()).any(|inst| deferrable(function, inst).is_some());
    let mut takes_log: Vec<bool> =
        module.functions().map(|(id, function)| id == FunctionId::ENTRY || defers(function)).collect();
    let mut callers = vec![Vec::new(); module.len()];
    for (id, function) in module.functions() {
        function.callees().for_each(|callee| callers[callee.index()].push(id.index()));
    }
    let mut pending: Vec<usize> = (0..module.len()).filter(|&index| takes_log[index]).collect();
    while let Some(index) = pending.pop() {
        pending.extend(callers[index].iter().filter(|&&caller| !std::mem::replace(&mut takes_log[caller], true)));
    }
    takes_log
}

fn signature_with_log(signature: &Signature) -> Signature {
    Signature::new(signature.params.iter().cloned().chain([Type::buffer(log::WORD)]), signature.results.clone())
}

fn with_log(function: &Function, takes_log: &[bool], mut next_site: usize) -> Function {
    let ir = Builder::new(function.name(), signature_with_log(function.signature()).params);
    let log = ir.param(function.signature().params.len()).id();
    let mut defer = |copier: &Copier<'_>, inst: Inst| match copier.op(inst) {
        Op::Call(Callee::Function(callee), mut arguments) if takes_log[callee.id().index()] => {
            arguments.push(log);
            Some(ir.push(Op::Call(
                Callee::Function(FunctionRef::new(callee.id(), signature_with_log(callee.signature()))),
                arguments,
            )))
        }
        Op::Call(_, arguments) if deferrable(function, inst).is_some() => {
            log::append(&ir, log, next_site, &arguments);
            next_site += 1;
            Some(Default::default())
        }
        _ => None,
    };
    let results = Copier::new(function, &ir).splice(function.body(), &ir.params(), &mut defer);
    ir.finish(results)
}
