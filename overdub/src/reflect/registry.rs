//! Every annotated function of the program, found by the type of its function item.
#![allow(missing_docs)]

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use overdub_ir::{Error, ErrorKind, Location, Module, Result, Source};

use super::lower;
use super::names::Name;
use super::syntax::{Function, Namesake, Refusal, Span};
use super::witness::Witness;
use crate::context::call::Site;

#[linkme::distributed_slice]
pub static DEFINITIONS: [Definition];

pub struct Definition {
    pub name: &'static str,
    pub module: &'static str,
    pub file: &'static str,
    pub first_line: u32,
    pub text: &'static str,
    /// The span of the name.
    pub span: Span,
    pub checks_overflow: bool,
    /// The name of a type that is declared in the function's body.
    pub inside: fn() -> &'static str,
    /// Whether the function looks for a context when it is called.
    pub has_entry: bool,
    /// Whether it was built with `--cfg overdub_off`.
    pub is_off: bool,
    pub sites: &'static [Site],
    /// The callees that it names where it has no site, each with the type that it is written after, or nothing.
    pub hidden: &'static [(&'static str, &'static str)],
    pub is_generic: bool,
    pub role: Role,
    /// If the function takes `self`, the other methods of its name in its crate.
    pub namesakes: Option<&'static [Namesake]>,
    pub instances: fn(&mut Instances),
    pub tree: Result<Function, Refusal>,
}

/// What a call of the function becomes.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Compiled,
    /// A host call, as if it weren't annotated.
    Native,
    /// A host call that does IO and nothing else.
    Effect,
}

type Describe = fn(&mut Witness);

/// The function items of one definition, each with what describes it.
#[derive(Default)]
pub struct Instances(Vec<(Callee, Describe, Option<Callee>)>);

impl Instances {
    pub fn add(&mut self, function: &impl Sized, describe: Describe) {
        self.0.push((Callee::of(function), describe, None));
    }

    /// Gives `derivative` to the functions that `add` adds.
    pub fn with_derivative(&mut self, derivative: &impl Sized, add: impl FnOnce(&mut Instances)) {
        let first = self.0.len();
        add(self);
        self.0[first..].iter_mut().for_each(|added| added.2 = Some(Callee::of(derivative)));
    }

    /// Adds `function` if it is the one whose body declares `Inside`.
    pub fn add_if_enclosing<Inside>(&mut self, function: &impl Sized, describe: Describe) {
        let name = std::any::type_name_of_val(function);
        let name = name.split_once('<').filter(|_| name.ends_with('>')).map_or(name, |(path, _)| path);
        if type_name::<Inside>().strip_prefix(name).is_some_and(|rest| rest.starts_with("::")) {
            self.add(function, describe);
        }
    }
}

/// Lookup on `&Candidate<T>` finds a function's own trait if `T` meets its bounds, and else this one.
pub struct Candidate<T>(pub std::marker::PhantomData<T>);

pub trait Unfit {
    fn __overdub_add(&self, _: &mut Instances) {}
}

impl<T> Unfit for &Candidate<T> {}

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

    pub(crate) fn path(&self) -> &'static str {
        (self.inside)().rsplit_once("::").map_or(self.name, |(path, _)| path)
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

/// A function item, annotated or not.
#[derive(Clone, Copy)]
pub(crate) struct Callee {
    pub id: TypeId,
    pub name: &'static str,
}

/// An annotated function item.
pub(crate) struct Instance {
    pub callee: Callee,
    pub definition: &'static Definition,
    /// The function that gives its derivatives.
    pub derivative: Option<Callee>,
    describe: Describe,
    witness: OnceLock<Witness>,
    module: OnceLock<Arc<Module>>,
}

#[derive(Default)]
struct Registry {
    by_id: HashMap<TypeId, &'static Instance>,
    by_name: HashMap<&'static str, Vec<&'static Instance>>,
    /// The derivatives that functions have of their own, by the paths of those. A path that two have gives neither.
    derivatives: HashMap<&'static str, Option<Callee>>,
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::default();
    for definition in DEFINITIONS {
        let mut instances = Instances::default();
        (definition.instances)(&mut instances);
        for (callee, describe, derivative) in instances.0 {
            let (witness, module) = Default::default();
            let instance =
                &*Box::leak(Box::new(Instance { callee, definition, derivative, describe, witness, module }));
            if registry.by_id.insert(callee.id, instance).is_none() {
                registry.by_name.entry(definition.name).or_default().push(instance);
                if derivative.is_some() {
                    registry.derivatives.entry(callee.name).and_modify(|rival| *rival = None).or_insert(derivative);
                }
            }
        }
    }
    registry
});

impl Instance {
    pub fn named(name: &str) -> &'static [&'static Instance] {
        REGISTRY.by_name.get(name).map_or(&[], |instances| instances)
    }

    /// Whether the same `impl` block may have an annotated method of this name.
    pub fn may_have_sibling(&self, name: &str) -> bool {
        let owner = Name::parse(self.callee.name).owner;
        Instance::named(name).iter().any(|other| Name::parse(other.callee.name).owner == owner)
    }

    pub fn witness(&self) -> &Witness {
        self.witness.get_or_init(|| {
            let mut witness = Witness::default();
            (self.describe)(&mut witness);
            witness
        })
    }
}

impl Callee {
    pub fn of<F>(_: &F) -> Callee {
        Callee { id: typeid::of::<F>(), name: type_name::<F>() }
    }

    pub fn find(self) -> Option<&'static Instance> {
        REGISTRY.by_id.get(&self.id).copied()
    }

    /// The annotated generic function that this is an unlisted instance of.
    pub fn unlisted_in(self) -> Option<&'static Definition> {
        let name = Name::parse(self.name);
        let is_it = |definition: &&Definition| {
            definition.is_generic && definition.name == name.function && name.path.starts_with(definition.module)
        };
        DEFINITIONS.iter().filter(|_| self.name.contains('<')).find(is_it)
    }

    pub fn instance(self) -> Result<&'static Instance> {
        self.find().ok_or_else(|| {
            if let Some(definition) = self.unlisted_in() {
                let remedy = "list it, as in #[overdub(instances(<f64, 3>, <Point, 2>))]";
                let unlisted = unsupported(format!("`{}`, an instance that is not listed,", self.name), remedy);
                let unlisted = unlisted.at(&definition.span.in_source(&definition.source()));
                return definition.function().err().unwrap_or(unlisted);
            }
            if let Some(refusal) = refusal_of(&Name::parse(self.name)) {
                return refusal;
            }
            let help = match self.name {
                name if name.ends_with("{{closure}}") || name.starts_with("fn(") || name.starts_with("for<") => {
                    "pass an annotated function by its name"
                }
                _ => "add #[overdub] to it, or to its `impl` block",
            };
            Error::new(ErrorKind::Unsupported, format!("`{}` is not annotated, so it can't be compiled", self.name))
                .with_help(help)
        })
    }
}

/// Why the function has no syntax tree, if it has the attribute and no tree.
pub(crate) fn refusal_of(name: &Name) -> Option<Error> {
    let is_it = |definition: &&Definition| {
        definition.name == name.function && definition.role == Role::Compiled && name.may_mean(definition.path())
    };
    DEFINITIONS.iter().filter(is_it).find_map(|definition| definition.function().err())
}

/// The IR of the derivative that the function at `path` has of its own.
pub(crate) fn derivative_of(path: &str) -> Option<Result<Arc<Module>>> {
    let ambiguous =
        || unsupported(format!("the derivative of `{path}`, which names two functions,"), "rename one of them");
    Some(REGISTRY.derivatives.get(path)?.ok_or_else(ambiguous).and_then(module_of))
}

/// The IR of `callee`, which is built once.
pub(crate) fn module_of(callee: Callee) -> Result<Arc<Module>> {
    if usize::BITS != 64 {
        return Err(overdub_ir::Error::new(overdub_ir::ErrorKind::Unsupported, "IR needs a 64-bit target")
            .with_help("contexts without passes work here"));
    }
    let instance = callee.instance()?;
    if let Some(module) = instance.module.get() {
        return Ok(module.clone());
    }
    let module = Arc::new(lower::module(callee, &[], false)?);
    Ok(instance.module.get_or_init(|| module).clone())
}
