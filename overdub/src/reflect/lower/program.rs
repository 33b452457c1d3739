//! The functions of a module, and their signatures.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use overdub_ir::{
    self as ir, Access, Builder, Error, FunctionId, FunctionRef, Module, Result, Signature, Source, remove_dead_code,
    verify,
};

use super::lower_function;
use crate::data::ty::{Form, Ty};
use crate::reflect::registry::{Callee, Instance, Role, unsupported};
use crate::reflect::syntax::{Function, Span};
use crate::reflect::witness::Witness;

/// What a context puts in the place of a callee.
pub(crate) enum Substitute {
    Annotated(Callee),
    Host(ir::Host),
    /// A host call that would need a slice, with its callee's name.
    Unavailable(&'static str),
}

/// The IR of `entry` and all that it calls, with the callees in `substitutes` replaced.
///
/// A callee that turns out to have no IR becomes a host call, unless there are replacements that it would then miss.
pub(crate) fn module(entry: Callee, substitutes: &[(TypeId, Substitute)]) -> Result<Module> {
    let mut refused = HashMap::new();
    loop {
        let mut program =
            Program { substitutes, refused: &refused, known: HashMap::new(), pending: Vec::new(), blamed: entry.id };
        match (build(&mut program, entry), program.blamed) {
            (Err(error), callee) if callee != entry.id && substitutes.is_empty() && !refused.contains_key(&callee) => {
                refused.insert(callee, error);
            }
            (outcome, _) => return outcome,
        }
    }
}

fn build(program: &mut Program<'_>, entry: Callee) -> Result<Module> {
    let callee = match program.substitute(entry.id, true) {
        Some(substitute) => substitute?,
        None => program.function(entry.instance()?, Vec::new(), true)?,
    };
    let mut module = Module::new(Builder::new(entry.name, []).finish([]));
    while let Some(request) = program.pending.get_mut(module.len() - 1).and_then(Option::take) {
        program.blamed = request.function.instance.callee.id;
        module.add(lower_function(program, &request)?);
    }
    program.blamed = entry.id;
    let root = match callee {
        ir::Callee::Function(function) => function.id(),
        _ => {
            let ir = Builder::new(entry.name, callee.signature().params.clone());
            let results = ir.push(ir::Op::Call(callee, ir.params()));
            module.add(ir.finish(results)).id()
        }
    };
    let module = module.rooted_at(root);
    verify(&module)?;
    Ok(remove_dead_code(&module))
}

/// The functions of the module being built.
pub(super) struct Program<'a> {
    substitutes: &'a [(TypeId, Substitute)],
    /// The annotated functions that have no IR, each with the reason.
    refused: &'a HashMap<TypeId, Error>,
    /// The function that an error is now due to.
    blamed: TypeId,
    known: HashMap<(TypeId, Vec<usize>, bool), FunctionRef>,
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
    /// A replacement and its callees run outside the context, as they do natively.
    pub is_under_context: bool,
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

    /// `instance` with the types of its signature, which a caller needs.
    pub fn callee(&mut self, instance: &'static Instance) -> Result<Typed> {
        if let Some(reason) = self.reason(instance.callee.id) {
            return Err(reason);
        }
        let typed = Typed::new(instance).and_then(|typed| typed.gives_references().map(|_| typed));
        typed.inspect_err(|_| self.blamed = instance.callee.id)
    }

    pub fn substitute(&mut self, id: TypeId, is_under_context: bool) -> Option<Result<ir::Callee>> {
        let (_, substitute) = self.substitutes.iter().find(|substitute| is_under_context && substitute.0 == id)?;
        Some(match substitute {
            Substitute::Annotated(replacement) => {
                replacement.instance().and_then(|instance| self.function(instance, Vec::new(), false))
            }
            Substitute::Host(host) => Ok(ir::Callee::Host(host.clone())),
            Substitute::Unavailable(name) => Err(unsupported(
                format!("the replacement of `{name}`, which takes a slice,"),
                "make it an #[overdub] function without `self`",
            )),
        })
    }

    pub fn function(
        &mut self,
        instance: &'static Instance,
        copied: Vec<usize>,
        is_under_context: bool,
    ) -> Result<ir::Callee> {
        let key = (instance.callee.id, copied.clone(), is_under_context);
        if !self.known.contains_key(&key) {
            let request = Request { function: Typed::new(instance)?, copied, is_under_context };
            let reference = FunctionRef::new(FunctionId::from_index(self.pending.len() + 1), request.signature()?);
            self.pending.push(Some(request));
            self.known.insert(key.clone(), reference);
        }
        Ok(ir::Callee::Function(self.known[&key].clone()))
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
            false => "put #[derive(overdub::Reflect)] on your own types, and see docs/subset.md for those of std",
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
