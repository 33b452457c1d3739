//! Passes made from closures and from other passes.

use std::borrow::Cow;

use crate::{Module, Pass, Result};

/// A pass that is a closure from one module to another.
#[derive(Clone)]
pub struct ModulePass<Body> {
    name: Cow<'static, str>,
    body: Body,
}

impl<Body> std::fmt::Debug for ModulePass<Body> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModulePass").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<Body: Fn(&Module) -> Result<Module>> ModulePass<Body> {
    /// A pass that runs `body`.
    pub fn new(name: impl Into<Cow<'static, str>>, body: Body) -> Self {
        ModulePass { name: name.into(), body }
    }
}

impl<Body: Fn(&Module) -> Result<Module>> Pass for ModulePass<Body> {
    fn name(&self) -> &str {
        &self.name
    }

    fn run(&self, module: &Module) -> Result<Module> {
        (self.body)(module)
    }
}

/// Two passes in a row, made by [`Pass::then`]. Each is verified, so an error names the one at fault.
#[derive(Clone, Debug)]
pub struct Pipeline<A, B> {
    name: String,
    first: A,
    second: B,
}

impl<A: Pass, B: Pass> Pipeline<A, B> {
    pub(super) fn new(first: A, second: B) -> Self {
        Pipeline { name: format!("{}, {}", first.name(), second.name()), first, second }
    }

    /// The pipeline under a name of its own. By default it lists its passes.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Pipeline { name: name.into(), ..self }
    }
}

impl<A: Pass, B: Pass> Pass for Pipeline<A, B> {
    fn name(&self) -> &str {
        &self.name
    }

    fn run(&self, module: &Module) -> Result<Module> {
        module.apply(&self.first)?.apply(&self.second)
    }
}
