//! Every annotated function of the program, found by the type of its function item.
#![allow(missing_docs)]

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use overdub_ir::{Error, ErrorKind, Location, Module, Result, Source};

use super::lower;
use super::syntax::{Function, Refusal, Span};

#[linkme::distributed_slice]
pub static DEFINITIONS: [Definition];

pub struct Definition {
    pub name: &'static str,
    pub file: &'static str,
    pub first_line: u32,
    pub text: &'static str,
    /// The span of the name.
    pub span: Span,
    pub checks_overflow: bool,
    /// Whether the function offers its arguments to a context on entry.
    pub is_intercepted: bool,
    /// The type of the function item, unless the function is generic.
    pub identity: fn() -> Option<TypeId>,
    pub tree: Result<Function, Refusal>,
}

impl Definition {
    pub(crate) fn source(&self) -> Arc<Source> {
        Source::new(self.file, self.first_line, self.text)
    }

    /// The syntax tree, or the error that says why there is none.
    pub(crate) fn function(&self) -> Result<&Function> {
        self.tree
            .as_ref()
            .map_err(|refusal| unsupported(refusal.what, refusal.remedy).at(&refusal.span.in_source(&self.source())))
    }
}

impl Span {
    pub(crate) fn in_source(self, source: &Arc<Source>) -> Location {
        Location::new(source, self.0, self.1, self.2)
    }
}

pub(crate) fn unsupported(what: impl std::fmt::Display, remedy: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} can't be compiled")).with_help(remedy)
}

/// The type of `function`, if it is the one whose body declares `Inside`.
pub fn identity_if_enclosing<Inside>(function: &impl Sized) -> Option<TypeId> {
    let name = std::any::type_name_of_val(function);
    let name = name.split_once('<').filter(|_| name.ends_with('>')).map_or(name, |(path, _)| path);
    type_name::<Inside>().strip_prefix(name)?.starts_with("::").then(|| super::erased::identity(function))
}

/// A function item, annotated or not.
#[derive(Clone, Copy)]
pub(crate) struct Callee {
    pub id: TypeId,
    pub name: &'static str,
}

struct Entry {
    definition: &'static Definition,
    module: OnceLock<Arc<Module>>,
}

static ENTRIES: LazyLock<HashMap<TypeId, Entry>> = LazyLock::new(|| {
    DEFINITIONS
        .iter()
        .filter_map(|definition| Some(((definition.identity)()?, Entry { definition, module: OnceLock::new() })))
        .collect()
});

impl Callee {
    pub fn of<F>(_: &F) -> Callee {
        Callee { id: typeid::of::<F>(), name: type_name::<F>() }
    }

    pub fn definition(self) -> Result<&'static Definition> {
        self.entry().map(|entry| entry.definition)
    }

    fn entry(self) -> Result<&'static Entry> {
        ENTRIES.get(&self.id).ok_or_else(|| {
            let help = match self.name {
                name if name.ends_with("{{closure}}") || name.starts_with("fn(") || name.starts_with("for<") => {
                    "pass an annotated function by its name"
                }
                name if name.ends_with('>') => "generic functions have no IR; annotate one with concrete types",
                name if ["std::", "core::", "alloc::"].iter().any(|prefix| name.starts_with(prefix)) => {
                    "compute it outside the function, and pass the result in"
                }
                _ => "add #[overdub] to it, or pass its result in as an argument",
            };
            Error::new(ErrorKind::Unsupported, format!("`{}` is not annotated, so it can't be compiled", self.name))
                .with_help(help)
        })
    }
}

/// The IR of `callee`, which is built once.
pub(crate) fn module_of(callee: Callee) -> Result<Arc<Module>> {
    let entry = callee.entry()?;
    if let Some(module) = entry.module.get() {
        return Ok(module.clone());
    }
    let module = Arc::new(lower::module(callee, &[])?);
    Ok(entry.module.get_or_init(|| module).clone())
}
