//! What `#[overdub::context]` knows about a context, and the functions that were compiled under it.
#![allow(missing_docs)]

use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use overdub_ir::{Argument, Datum, Effects, Error, ErrorKind, Host, Module, Pass, Result, Signature, Type};

use super::active;
use super::operand::Answer;
use crate::reflect::lower::{self, Substitute};
use crate::reflect::registry::Callee;
use crate::reflect::std_functions::FloatFunction;

type Arguments<'a, 'data> = std::slice::IterMut<'a, Argument<'data>>;

/// Gives `None` if the context or an argument has another type.
type Call = dyn Fn(&mut dyn Any, &mut [Argument<'_>]) -> Option<Option<Datum>> + Send + Sync;

pub struct Replacement {
    pub(super) callee: Callee,
    pub(super) call: Box<Call>,
    signature: Signature,
    /// The replacement itself, if it is annotated and needs no state.
    annotated: Option<Callee>,
}

impl Replacement {
    pub fn new<C: 'static, R: Answer>(
        callee: &impl Sized,
        name: &'static str,
        params: Vec<Type>,
        call: fn(&mut C, &mut Arguments<'_, '_>) -> Option<R>,
    ) -> Replacement {
        Replacement {
            callee: Callee { name, ..Callee::of(callee) },
            call: Box::new(move |state, arguments| {
                call(state.downcast_mut()?, &mut arguments.iter_mut()).map(R::into_datum)
            }),
            signature: Signature::new(params, R::ty()),
            annotated: None,
        }
    }

    #[must_use]
    pub fn with_ir(self, replacement: &impl Sized) -> Replacement {
        Replacement { annotated: Some(Callee::of(replacement)), ..self }
    }

    fn substitute(&'static self) -> Substitute {
        if let Some(annotated) = self.annotated {
            return Substitute::Annotated(annotated);
        }
        if self.signature.params.iter().any(|ty| ty.as_scalar().is_none()) {
            return Substitute::Unavailable(self.callee.name);
        }
        Substitute::Host(Host::new(self.callee.name, self.signature.clone(), Effects::all(), |values, _| {
            let mut arguments: Vec<_> = values.iter().cloned().map(Argument::Value).collect();
            Ok(active::call(self, &mut arguments)?.into_iter().collect())
        }))
    }
}

pub fn pass(pass: impl Pass + Send + Sync + 'static) -> Box<dyn Pass + Send + Sync> {
    Box::new(pass)
}

pub struct Plan {
    pub(super) name: &'static str,
    replacements: Vec<Replacement>,
    passes: Vec<Box<dyn Pass + Send + Sync>>,
    compiled: RwLock<HashMap<TypeId, Arc<Compiled>>>,
}

impl Plan {
    pub fn new<C>(replacements: Vec<Replacement>, passes: Vec<Box<dyn Pass + Send + Sync>>) -> Plan {
        Plan { name: type_name::<C>(), replacements, passes, compiled: RwLock::default() }
    }

    pub(super) fn has_passes(&self) -> bool {
        !self.passes.is_empty()
    }

    pub(super) fn replacements(&self) -> &[Replacement] {
        &self.replacements
    }

    pub(super) fn replacement(&self, callee: TypeId) -> Option<&Replacement> {
        self.replacements.iter().find(|replacement| replacement.callee.id == callee)
    }

    /// Refuses a replacement that would never take effect.
    pub(super) fn check(&self) -> Result<()> {
        for (place, Replacement { callee, .. }) in self.replacements.iter().enumerate() {
            let is_math = FloatFunction::with_id(callee.id).is_some();
            let (problem, help) = if self.replacements[..place].iter().any(|earlier| earlier.callee.id == callee.id) {
                ("twice", "keep one of the replacements")
            } else if is_math || callee.find().is_some_and(|instance| instance.definition.is_intercepted) {
                continue;
            } else {
                (
                    "at all",
                    "replace a math function, or an #[overdub] function that is not const and has plain parameters",
                )
            };
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("`{}` can't replace `{}` {problem}", self.name, callee.name),
            )
            .with_help(help));
        }
        Ok(())
    }

    /// The IR of `function` with the replacements, after the passes.
    pub(crate) fn transform(&'static self, function: Callee) -> Result<Module> {
        self.check()?;
        let substitutes = self.replacements.iter().map(|replacement| (replacement.callee.id, replacement.substitute()));
        let module = lower::module(function, &substitutes.collect::<Vec<_>>())?;
        self.passes.iter().try_fold(module, |module, pass| module.apply(&**pass))
    }

    pub(super) fn compiled(&'static self, function: Callee) -> Result<Arc<Compiled>> {
        if let Some(compiled) = self.compiled.read().unwrap_or_else(PoisonError::into_inner).get(&function.id) {
            return Ok(compiled.clone());
        }
        // Passes are the user's code, and may call annotated functions, which must not start another compilation.
        let compiled =
            Arc::new(Compiled::compile(&active::suspended(|| self.transform(function))?, Default::default())?);
        Ok(self.compiled.write().unwrap_or_else(PoisonError::into_inner).entry(function.id).or_insert(compiled).clone())
    }
}

#[cfg(feature = "jit")]
use overdub_jit::Executable as Compiled;

/// Without the JIT, transformed functions are interpreted.
#[cfg(not(feature = "jit"))]
pub(super) struct Compiled(Module, overdub_ir::Math);

#[cfg(not(feature = "jit"))]
impl Compiled {
    fn compile(module: &Module, math: overdub_ir::Math) -> Result<Compiled> {
        Ok(Compiled(module.clone(), math))
    }

    pub fn call(&self, arguments: &mut [Argument<'_>], output: &mut overdub_ir::Output<'_>) -> Result<Vec<Datum>> {
        overdub_ir::interpret(&self.0, self.1, arguments, output)
    }
}
