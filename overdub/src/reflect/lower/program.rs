//! The functions of a module, and their signatures.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use overdub_ir::{
    Access, Builder, Error, FunctionId, FunctionRef, Module, Result, Signature, Source, remove_dead_code, verify,
};

use super::lower_function;
use crate::context::plan::Plan;
use crate::data::ty::{Form, Ty};
use crate::reflect::names::Name;
use crate::reflect::registry::{Callee, Instance, Role, refusal_of, unsupported};
use crate::reflect::syntax::{Function, Span};
use crate::reflect::witness::Witness;

/// The IR of `entry` and all that it calls, with the hooks of `plans`, which go from the innermost. `is_entered` says
/// that native code has run those of the function's own entry.
///
/// A callee that turns out to have no IR becomes a host call, unless there are hooks that it would then miss.
pub(crate) fn module(entry: Callee, plans: &[&Plan], is_entered: bool) -> Result<Module> {
    let Some(unused) = u64::BITS.checked_sub(plans.len() as u32) else {
        return Err(unsupported("a function under more than 64 contexts", "merge some of them"));
    };
    let (mut refused, applying) = (HashMap::new(), u64::MAX.checked_shr(unused).unwrap_or(0));
    loop {
        let mut program =
            Program { plans, refused: &refused, known: HashMap::new(), pending: Vec::new(), blamed: None };
        let built = build(&mut program, entry, applying, if is_entered { Entry::Native } else { Entry::Unannounced });
        match (built, program.blamed) {
            (Err(error), Some(callee)) if callee != entry.id && !refused.contains_key(&callee) => {
                refused.insert(callee, error);
            }
            (outcome, _) => return outcome,
        }
    }
}

fn build(program: &mut Program<'_>, function: Callee, applying: u64, entry: Entry) -> Result<Module> {
    let root = program.function(function.instance()?, Vec::new(), applying, entry)?.id();
    let mut module = Module::new(Builder::new(function.name, []).finish([]));
    while let Some(request) = program.pending.get_mut(module.len() - 1).and_then(Option::take) {
        let may_run_natively = request.applying == 0 || request.entry == Entry::Replacing;
        program.blamed = may_run_natively.then_some(request.function.instance.callee.id);
        module.add(lower_function(program, &request)?);
    }
    program.blamed = None;
    // Passes rename, wrap and inline the entry, so a function with its own derivative must be a callee.
    let root = match function.instance()? {
        instance if instance.derivative.is_some() => {
            let (ruled, callee) = (&module[root], module.reference(root));
            let ir = Builder::new(instance.definition.name, ruled.signature().params.clone());
            for (&old, new) in ruled.params(ruled.body()).iter().zip(ir.params()) {
                ruled.first_assignment(old).iter().for_each(|named| ir.set_name(new, named.name()));
            }
            ir.set_location(Some(&instance.definition.span.in_source(&instance.definition.source())));
            let results = ir.call(callee, ir.params());
            module.add(ir.finish(results)).id()
        }
        _ => root,
    };
    let module = module.rooted_at(root);
    verify(&module)?;
    Ok(remove_dead_code(&module))
}

/// The types of a function's parameters and result.
pub(crate) fn types_of(instance: &'static Instance) -> Result<(Vec<Ty>, Ty)> {
    let function = Typed::new(instance)?;
    Ok((function.params()?.into_iter().cloned().collect(), function.result()?.clone()))
}

/// Which hooks of its own entry a function has to run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Entry {
    Unannounced,
    /// Its caller's site has run the observers.
    Announced,
    /// That site knew only its name, so the observers that name it have yet to run.
    Unidentified,
    /// As `Unannounced`, for a replacement.
    Replacing,
    /// Native code has run all of them.
    Native,
}

/// The functions of the module being built.
pub(super) struct Program<'a> {
    pub plans: &'a [&'a Plan],
    /// The annotated functions that have no IR, each with the reason.
    refused: &'a HashMap<TypeId, Error>,
    /// The function that an error is now due to, if a host call could take its place.
    blamed: Option<TypeId>,
    known: HashMap<(TypeId, Vec<usize>, u64, Entry), FunctionRef>,
    /// The functions by their place less one, until they are lowered.
    pending: Vec<Option<Request>>,
}

/// An annotated function with the types that rustc gave it.
#[derive(Clone)]
pub(super) struct Typed {
    pub instance: &'static Instance,
    pub tree: &'static Function,
    pub witness: &'static Witness,
    pub source: Arc<Source>,
}

pub(super) struct Request {
    pub function: Typed,
    /// The `&mut` parameters whose referent is passed by value, and returned after the result.
    pub copied: Vec<usize>,
    /// A bit for each plan that applies. A replacement and its callees run outside its context, as they do natively.
    pub applying: u64,
    pub entry: Entry,
}

impl Program<'_> {
    /// Whether a call of `instance` is compiled, as far as is known yet.
    pub fn compiles(&self, instance: &Instance) -> bool {
        instance.definition.role == Role::Compiled && !self.refused.contains_key(&instance.callee.id)
    }

    /// Why the function item `id` has no IR, if it is annotated and has none.
    pub fn reason(&self, id: TypeId) -> Option<Error> {
        let reason = self.refused.get(&id)?;
        Some(
            Error::new(reason.kind(), reason.message())
                .at(reason.location())
                .with_help(reason.help().unwrap_or_default()),
        )
    }

    /// As [`reason`](Self::reason), for the name of a host call. A name may fit another function, so it is for messages.
    pub fn reason_by_name(&self, name: &str) -> Option<Error> {
        let name = Name::parse(name);
        let mut instances = Instance::named(&name.function).iter().filter(|own| name.may_mean(own.callee.name));
        instances.find_map(|instance| self.reason(instance.callee.id)).or_else(|| refusal_of(&name))
    }

    /// `instance` with the types of its signature, which a caller needs.
    pub fn callee(&mut self, instance: &'static Instance, may_run_natively: bool) -> Result<Typed> {
        if let Some(reason) = self.reason(instance.callee.id) {
            return Err(reason);
        }
        let typed = Typed::new(instance).and_then(|typed| typed.gives_references().map(|_| typed));
        typed.inspect_err(|_| self.blamed = may_run_natively.then_some(instance.callee.id).or(self.blamed))
    }

    pub fn function(
        &mut self,
        instance: &'static Instance,
        copied: Vec<usize>,
        applying: u64,
        entry: Entry,
    ) -> Result<FunctionRef> {
        let entry = if applying == 0 { Entry::Native } else { entry };
        let key = (instance.callee.id, copied.clone(), applying, entry);
        if !self.known.contains_key(&key) {
            let request = Request { function: Typed::new(instance)?, copied, applying, entry };
            let reference = FunctionRef::new(FunctionId::from_index(self.pending.len() + 1), request.signature()?);
            self.pending.push(Some(request));
            self.known.insert(key.clone(), reference);
        }
        Ok(self.known[&key].clone())
    }
}

impl Typed {
    pub fn new(instance: &'static Instance) -> Result<Typed> {
        let definition = instance.definition;
        Ok(Typed { instance, tree: definition.function()?, witness: instance.witness(), source: definition.source() })
    }

    /// The type in `slot`, which must be one that compiled code can hold.
    pub fn ty(&self, slot: usize) -> Result<&'static Ty> {
        let probed = &self.witness.slots[slot];
        let remedy = match self.instance.definition.is_generic {
            true => {
                "derive `overdub::Reflect` for your own types, and use type parameters in place of associated types"
            }
            false => {
                "put #[derive(overdub::Reflect)] on it if it is yours; if not, keep it inside an unannotated callee"
            }
        };
        let ty = probed.ty.as_ref().ok_or_else(|| unsupported(format!("a value of type `{}`", probed.name), remedy))?;
        match ty.find(&|part| matches!(part, Ty::Unsupported(..))) {
            Some(Ty::Unsupported(what, remedy)) => Err(unsupported(what, remedy)),
            _ => Ok(ty),
        }
    }

    pub fn params(&self) -> Result<Vec<&'static Ty>> {
        let located = |span: Span| move |error: Error| error.at(&span.in_source(&self.source));
        self.tree.params.iter().map(|param| self.ty(param.slot).map_err(located(param.span))).collect()
    }

    /// Whether a caller may come to hold a reference that the function made.
    pub fn gives_references(&self) -> Result<bool> {
        let params = self.params()?;
        let is_outlet = |ty: &Ty| mutable_referent(ty).is_some_and(|referent| referent.holds_reference(None));
        Ok(self.result()?.holds_reference(None) || params.iter().any(|ty| ty.find(&is_outlet).is_some()))
    }

    pub fn result(&self) -> Result<&'static Ty> {
        self.ty(self.tree.result).map_err(|error| error.at(&self.instance.definition.span.in_source(&self.source)))
    }
}

/// The type behind a `&mut`.
pub(super) fn mutable_referent(ty: &Ty) -> Option<&Ty> {
    if let Ty::Ref(Access::Mutable, referent) = ty { Some(referent) } else { None }
}

impl Request {
    pub fn signature(&self) -> Result<Signature> {
        let (function, mut signature) = (&self.function, Signature::default());
        let refuse = |span: Span| {
            let remedy = "behind `&mut`, use scalars, slices, `Vec`s and structs of those; take anything else by value";
            unsupported("this `&mut`", remedy).at(&span.in_source(&function.source))
        };
        let result = function.result()?.flatten(Form::Owned, &mut signature.results);
        result.ok_or_else(|| refuse(function.instance.definition.span))?;
        for (place, ty) in function.params()?.into_iter().enumerate() {
            let flattened = match mutable_referent(ty).filter(|_| self.copied.contains(&place)) {
                Some(ty) => {
                    ty.flatten(Form::Owned, &mut signature.params).and(ty.flatten(Form::Owned, &mut signature.results))
                }
                None => ty.flatten(Form::Owned, &mut signature.params),
            };
            flattened.ok_or_else(|| refuse(function.tree.params[place].span))?;
        }
        Ok(signature)
    }
}
