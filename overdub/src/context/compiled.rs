//! Contexts and compiled code: functions under passes, and the host calls that lead back to hooks.
#![allow(missing_docs)]

use std::any::TypeId;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::{Arc, PoisonError, RwLock};

use overdub_ir::{Datum, Error, ErrorKind, Output, Result};
use smallvec::SmallVec;

use super::call::{Call, Site, enclosing};
use super::dispatch::{Claim, Dynamic, announce, retract};
use super::hooks::Outlet;
use super::owned::replaced;
use super::plan::Plan;
use super::stack::{self, Frame, outside};
use super::value::Value;
use crate::data::arguments::{Arguments, invalid_value};
use crate::data::ty::Ty;
use crate::reflect::registry::{Callee, Definition, Instance};
use crate::reflect::{lower, thunk};
use crate::signature::{entry_signature, with_arities};
use crate::{Program, Reflect};

/// What a replacement can be in compiled code.
#[derive(Default)]
pub struct InCompiledCode {
    /// An annotated function that does the same, if the replacement needs no state.
    pub(crate) annotated: Option<Callee>,
    /// Whether that calls the original.
    pub(crate) calls_original: bool,
    pub(crate) host: Option<HostReplacement>,
}

#[derive(Clone)]
pub struct HostReplacement {
    pub(crate) params: Vec<Ty>,
    pub(crate) result: Ty,
    pub(crate) thunk: fn(&mut thunk::Call<'_, '_>, Claim, &Site) -> Option<()>,
}

impl InCompiledCode {
    pub fn new(host: Option<HostReplacement>) -> InCompiledCode {
        InCompiledCode { host, ..InCompiledCode::default() }
    }

    #[must_use]
    pub fn with_ir(self, function: &impl Sized, calls_original: bool) -> InCompiledCode {
        InCompiledCode { annotated: Some(Callee::of(function)), calls_original, ..self }
    }
}

/// Method lookup on a reference to this finds [`Crossing`] if the types have `Reflect`.
pub struct Signature<Params, R>(pub PhantomData<fn(Params) -> R>);

pub trait Crossing {
    fn __overdub_host(&self) -> Option<HostReplacement>;
}

pub trait NotCrossing {
    fn __overdub_host(&self) -> Option<HostReplacement> {
        None
    }
}

impl<Params, R> NotCrossing for &Signature<Params, R> {}

macro_rules! crossing {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<R: Reflect, $($ty: Reflect),*> Crossing for Signature<($($ty,)*), R> {
            fn __overdub_host(&self) -> Option<HostReplacement> {
                Some(HostReplacement {
                    params: vec![$($ty::ty()),*],
                    result: R::ty(),
                    thunk: |call, claim, site| {
                        let result = replaced::<Dynamic, _, R>(claim, site, ($(call.take::<$ty>()?,)*));
                        call.answer(result)
                    },
                })
            }
        }
    };
}

with_arities!(crossing);

/// A plan, as compiled code refers to it. The plan may own that code.
#[derive(Clone, Copy)]
pub(crate) struct Needed {
    serial: u64,
    name: &'static str,
}

impl Needed {
    pub fn of(plan: &Plan) -> Needed {
        Needed { serial: plan.serial, name: plan.name }
    }

    fn frame<'a>(self) -> Result<(usize, &'a Frame)> {
        let mut frames = stack::top().into_iter().flat_map(Frame::chain).enumerate();
        frames.find(|(_, frame)| frame.is_ready() && frame.plan.serial == self.serial).ok_or_else(|| {
            let message =
                format!("compiled code needs the context `{}`, which is not running on this thread", self.name);
            Error::new(ErrorKind::Unsupported, message)
                .with_help("call it inside `run`; only a replacement that doesn't use `self` is compiled in")
        })
    }

    pub fn claim(self, place: usize) -> Result<Claim> {
        self.frame().map(|(frame, _)| Claim { frame, place })
    }

    /// Runs the hooks that come before or after `call`. `plans` go from the innermost, and may hold a plan twice.
    pub fn observe(plans: &[Needed], call: &Call<'_>) -> Result<()> {
        plans.iter().try_for_each(|plan| plan.frame().map(drop))?;
        let is_meant = |frame: &&Frame| plans.iter().any(|plan| plan.serial == frame.plan.serial);
        let mut frames: SmallVec<[&Frame; 4]> = stack::ready().filter(is_meant).collect();
        if !call.is_over {
            frames.reverse();
        }
        retract();
        for frame in frames {
            frame.show(call, |table| if call.is_over { table.after } else { table.before });
        }
        if !call.is_over && !matches!(call.callee, super::call::Callee::Entered(..)) {
            announce(call, 0);
        }
        Ok(())
    }

    /// Hands the text of a print macro to the replacement at `place`.
    pub fn print(self, place: usize, site: &Site, text: std::fmt::Arguments<'_>) -> Result<()> {
        self.claim(place).map(|claim| replaced::<Dynamic, _, ()>(claim, site, (text,)))
    }
}

/// Notes that compiled code enters or leaves an annotated function.
pub(crate) fn add_depth(change: i32) {
    retract();
    stack::with(|state| state.depth.set(state.depth.get().saturating_add_signed(change)));
}

/// The IR of `function` with the hooks of `plans`, after their passes. The plans go from the innermost.
///
/// `is_entered` says that native code has run the hooks of the function's own entry.
pub(crate) fn transform(function: Callee, plans: &[&Plan], is_entered: bool) -> Result<Program> {
    plans.iter().try_for_each(|plan| plan.check())?;
    if let Some(plan) = plans.iter().find(|plan| plan.descends) {
        let message = format!("`{}` has a #[descend] hook, which compiled code can't obey", plan.name);
        return Err(Error::new(ErrorKind::Unsupported, message).with_help("run it where no context has passes"));
    }
    // Passes are the user's code, and may call annotated functions, which must not start another compilation.
    outside(|| {
        let mut passes = plans.iter().flat_map(|plan| &plan.passes);
        let lowered = Program::from_verified(lower::module(function, plans, is_entered)?);
        passes.try_fold(lowered, |program, pass| program.apply(&**pass))
    })
}

type Key = (TypeId, SmallVec<[u64; 2]>);

/// The functions that were compiled under a plan and older ones.
#[derive(Default)]
pub(super) struct Cache(RwLock<HashMap<Key, Arc<Compiled>>>);

/// Whether a running context has passes.
pub(super) fn is_wanted() -> bool {
    stack::ready().any(|frame| frame.plan.has_passes())
}

pub(super) fn refusal(definition: &'static Definition, why: &str, help: &str) -> Error {
    let context = stack::ready().find(|frame| frame.plan.has_passes()).map_or("", |frame| frame.plan.name);
    let message = format!("`{}` can't run under `{context}`, which has passes: {why}", definition.name);
    let error = Error::new(ErrorKind::Unsupported, message).with_help(help);
    definition.function().err().unwrap_or(error.at(&definition.span.in_source(&definition.source())))
}

/// Runs the annotated function under the passes of the running contexts.
pub(super) fn call(definition: &'static Definition, name: &str, arguments: &[Value], result: Outlet) {
    if let Err(error) = try_call(definition, enclosing(name), arguments, result) {
        panic!("{error}");
    }
}

fn try_call(definition: &'static Definition, name: &str, arguments: &[Value], result: Outlet) -> Result<()> {
    let function = definition.function()?;
    let slots = || function.params.iter().map(|param| param.slot).chain([function.result]);
    let is_it = |instance: &&&Instance| {
        let (witness, types) = (|| instance.witness(), arguments.iter().map(|argument| argument.ty).chain([result.ty]));
        std::ptr::eq(instance.definition, definition)
            && (name.is_empty() || name == instance.callee.name)
            && slots().map(|slot| witness().slots[slot].id).eq(types.map(|ty| ty().id))
    };
    let Some(instance) = Instance::named(definition.name).iter().find(is_it) else {
        let help = "list it, as in #[overdub(instances(<f64, 3>))]";
        return Err(refusal(definition, &format!("its instance `{name}` has no IR"), help));
    };
    let (compiled, crossings) = (compile(instance)?, &instance.witness().crossings);
    let mut list = Arguments::default();
    for (argument, param) in arguments.iter().zip(function.params) {
        let address = argument.owned((argument.ty)().id).expect("arguments are lent");
        // SAFETY: the argument has the slot's type, and is not used until compiled code has returned.
        unsafe { (crossings[&param.slot].pass)(address.cast(), &raw mut list) };
    }
    let mut results: Vec<Datum> = list.call(|arguments| compiled.call(arguments, &mut Output::Standard))?;
    // SAFETY: the outlet has the slot's type, in which `entry_signature` found no borrow.
    unsafe { (crossings[&function.result].read)(&mut results, result.place) }.ok_or_else(invalid_value)
}

fn compile(instance: &'static Instance) -> Result<Arc<Compiled>> {
    let plans: SmallVec<[&Plan; 4]> = stack::ready().map(|frame| &*frame.plan).collect();
    let key = (instance.callee.id, plans.iter().map(|plan| plan.serial).collect());
    // The newest plan may be a mock's, and takes the code with it when it goes.
    let Cache(cache) = &plans.iter().max_by_key(|plan| plan.serial).expect("a context has passes").cache;
    if let Some(compiled) = cache.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
        return Ok(compiled.clone());
    }
    let (program, (params, result)) = (transform(instance.callee, &plans, true)?, lower::types_of(instance)?);
    let here = |error: Error| error.at(&instance.definition.span.in_source(&instance.definition.source()));
    crate::program::check_signature(program.module(), &entry_signature(&params, &result).map_err(here)?)
        .map_err(here)?;
    let compiled = Arc::new(prepare(&program)?);
    Ok(cache.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(compiled).clone())
}

#[cfg(feature = "jit")]
use overdub_jit::Executable as Compiled;

#[cfg(feature = "jit")]
fn prepare(program: &Program) -> Result<Compiled> {
    crate::handle::compile(program.module(), &program.history, crate::Options::new())
}

#[cfg(not(feature = "jit"))]
fn prepare(program: &Program) -> Result<Compiled> {
    Ok(Compiled(program.module().clone(), overdub_ir::Math::default()))
}

/// Without the JIT, transformed functions are interpreted.
#[cfg(not(feature = "jit"))]
struct Compiled(overdub_ir::Module, overdub_ir::Math);

#[cfg(not(feature = "jit"))]
impl Compiled {
    fn call(&self, arguments: &mut [overdub_ir::Argument<'_>], output: &mut Output<'_>) -> Result<Vec<Datum>> {
        overdub_ir::interpret(&self.0, self.1, arguments, output)
    }
}
