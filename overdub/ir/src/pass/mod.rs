//! The pass interface.

mod compose;
mod dead_code;
mod signatures;

use std::borrow::Cow;

use smallvec::smallvec;

pub use compose::{ModulePass, Pipeline};
pub use dead_code::remove_dead_code;

use crate::{Builder, Copier, Expr, Inst, Module, Op, Result, verify};

/// A transformation from one module to another.
pub trait Pass {
    /// The name in error messages.
    fn name(&self) -> &str;

    /// Transforms a verified module.
    fn run(&self, module: &Module) -> Result<Module>;

    /// The pass that runs this one and then `next`.
    fn then<P: Pass>(self, next: P) -> Pipeline<Self, P>
    where
        Self: Sized,
    {
        Pipeline::new(self, next)
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<P: Pass + ?Sized> Pass for $pointer {
            fn name(&self) -> &str {
                (**self).name()
            }

            fn run(&self, module: &Module) -> Result<Module> {
                (**self).run(module)
            }
        }
    )*};
}

pointers!(&P, Box<P>, std::sync::Arc<P>);

impl Module {
    /// Runs `pass`, with the module verified before and after, and removes the code that the pass left dead.
    pub fn apply(&self, pass: impl Pass) -> Result<Module> {
        verify(self)?;
        let result = pass.run(self)?;
        verify(&result).map_err(|error| error.prefixed(&format!("the pass `{}` made invalid IR: ", pass.name())))?;
        Ok(remove_dead_code(&result))
    }
}

/// A pass that offers each op with one result to a closure, in every function and region.
///
/// The op's operands are already values of the new function. What the closure emits takes the op's location. The
/// closure may borrow, and a function that makes a `Rewrite` returns `impl Pass`.
///
/// ```
/// use overdub_ir::{Op, Rewrite};
///
/// let halve = Rewrite::new("halve", |op, ir| match op {
///     Op::Div(x, y) if ir.constant(y) == Some(2.0) => Some(ir.value(x) * 0.5),
///     _ => None,
/// });
/// ```
#[derive(Clone)]
pub struct Rewrite<Rule> {
    name: Cow<'static, str>,
    rule: Rule,
}

impl<Rule> std::fmt::Debug for Rewrite<Rule> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rewrite").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<Rule: for<'ir> Fn(Op, &'ir Builder) -> Option<Expr<'ir>>> Rewrite<Rule> {
    /// A pass that replaces an op by what `rule` returns, and keeps it on `None`.
    pub fn new(name: impl Into<Cow<'static, str>>, rule: Rule) -> Self {
        Rewrite { name: name.into(), rule }
    }
}

impl<Rule: for<'ir> Fn(Op, &'ir Builder) -> Option<Expr<'ir>>> Pass for Rewrite<Rule> {
    fn name(&self) -> &str {
        &self.name
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let mut offer = |copier: &Copier<'_>, inst: Inst| {
            if copier.source().results(inst).len() != 1 || !copier.source().op(inst).regions().is_empty() {
                return None;
            }
            (self.rule)(copier.op(inst), copier.builder()).map(|replacement| smallvec![replacement.id()])
        };
        Ok(module.map(|_, function| function.transform(&mut offer)))
    }
}
