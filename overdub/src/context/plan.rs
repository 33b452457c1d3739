//! What is known about a context, apart from its state.
#![allow(missing_docs)]

use std::any::{TypeId, type_name};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use overdub_ir::{Error, ErrorKind, Pass, Result};

use super::call::{Call, CallKind, ENTRIES, Site, bit};
use super::compiled::{Cache, InCompiledCode};
use super::target::{Doubt, Resolved, Target};
use crate::reflect::registry::{DEFINITIONS, Definition};

pub struct Replacement {
    pub(crate) callee: Resolved,
    pub(crate) compiled: InCompiledCode,
}

pub struct Plan {
    pub(crate) name: &'static str,
    pub(super) context: TypeId,
    /// Tells it from every other plan of the process.
    pub(super) serial: u64,
    pub(crate) replacements: Vec<Replacement>,
    /// The callees of the observers that name one.
    pub(super) observed: Vec<Resolved>,
    /// The masks of the names that it observes, and of those that its hooks name.
    pub(crate) observes: u64,
    pub(crate) targets: u64,
    pub(super) descends: bool,
    pub(super) passes: Vec<Box<dyn Pass + Send + Sync>>,
    pub(super) cache: Cache,
    /// The places of the optional callees among the replacements and then the observers.
    optional: Vec<(bool, usize)>,
    is_checked: OnceLock<()>,
}

impl Plan {
    pub fn new<C: 'static>(observes_all: bool, descends: bool) -> Plan {
        static PLANS: AtomicU64 = AtomicU64::new(0);
        Plan {
            name: type_name::<C>().rsplit("::").next().unwrap_or_default(),
            context: TypeId::of::<C>(),
            serial: PLANS.fetch_add(1, Ordering::Relaxed),
            replacements: Vec::new(),
            observed: Vec::new(),
            observes: if observes_all { u64::MAX } else { 0 },
            targets: 0,
            descends,
            passes: Vec::new(),
            cache: Cache::default(),
            optional: Vec::new(),
            is_checked: OnceLock::new(),
        }
    }

    pub fn replace(&mut self, target: Target, is_optional: bool, compiled: InCompiledCode) {
        self.optional.extend(is_optional.then_some((true, self.replacements.len())));
        self.targets |= bit(target.spelling.key);
        self.replacements.push(Replacement { callee: Resolved::new(target), compiled });
    }

    pub fn observe(&mut self, target: Target, is_optional: bool) {
        self.optional.extend(is_optional.then_some((false, self.observed.len())));
        self.observes |= bit(target.spelling.key) | ENTRIES;
        self.targets |= bit(target.spelling.key);
        self.observed.push(Resolved::new(target));
    }

    pub fn pass(&mut self, pass: impl Pass + Send + Sync + 'static) {
        self.passes.push(Box::new(pass));
    }

    pub fn finish(self) -> Arc<Plan> {
        Arc::new(self)
    }

    pub(crate) fn has_passes(&self) -> bool {
        !self.passes.is_empty()
    }

    /// The mask of the functions and sites that it has business with.
    pub(super) fn mask(&self) -> u64 {
        self.observes | self.targets | if self.descends || self.has_passes() { ENTRIES } else { 0 }
    }

    /// Refuses a hook that would never take effect.
    pub(super) fn check(&self) -> Result<()> {
        if self.is_checked.get().is_some() {
            return Ok(());
        }
        let refuse = |message: String, help| Err(Error::new(ErrorKind::Unsupported, message).with_help(help));
        if cfg!(overdub_off) || DEFINITIONS.iter().any(|definition| definition.is_off) {
            let message = format!("`{}` can't run, because the program was built with `--cfg overdub_off`", self.name);
            return refuse(message, "build without that flag");
        }
        let replaced = self.replacements.iter().map(|replacement| &replacement.callee).enumerate();
        let observed = self.observed.iter().enumerate().map(|(place, callee)| ((false, place), callee));
        for (place, callee) in replaced.map(|(place, callee)| ((true, place), callee)).chain(observed) {
            let (spelling, id) = (callee.target.spelling, (callee.target.item)().id);
            let is_print = spelling.kind == CallKind::Print;
            let is_same = |other: &Replacement| {
                let other = other.callee.target;
                (other.item)().id == id || (is_print && other.spelling.text == spelling.text)
            };
            let is_called = |definition: &Definition| {
                callee.is_among(definition.hidden) || definition.sites.iter().any(|site| site.may_call(spelling.key))
            };
            let (problem, help) = match place {
                (true, place) if self.replacements[..place].iter().any(is_same) => ("twice", "keep one replacement"),
                _ if !is_print && callee.name.function != spelling.name => {
                    ("under another name than its own", "write the function's own path, and no variable or alias")
                }
                _ if matches!(spelling.kind, CallKind::Operator | CallKind::Comparison) && !callee.is_operator() => {
                    ("as if it were an operator of std", "import the trait under another name")
                }
                _ if callee.is_operator() && spelling.name.ends_with("_assign") && callee.target.takes_scalars() => (
                    "though on scalars, `a += b` and its kind are calls of the plain operator",
                    "name that, as in `<f64 as Add>::add`",
                ),
                _ if is_print || self.optional.contains(&place) || !callee.definitions.is_empty() => continue,
                _ if DEFINITIONS.iter().any(is_called) => continue,
                _ => (
                    "though it is not annotated, and no annotated function calls it",
                    "put #[overdub] on its callers; if none is expected, write `optional` in the hook's attribute, or use \
                     `Mock::replace_optional`",
                ),
            };
            let verb = if place.0 { "replaces" } else { "observes" };
            return refuse(format!("`{}` {verb} `{}` {problem}", self.name, spelling.text), help);
        }
        self.is_checked.get_or_init(|| ());
        Ok(())
    }

    fn decide(&self, callee: &Resolved, call: &Call<'_>) -> Result<bool> {
        callee.matches(call).map_err(|Doubt(why, help)| {
            let (context, callee) = (self.name, callee.target.spelling.text);
            call.site.error(format!("`{context}` can't tell whether this is a call of `{callee}`: {why}"), help)
        })
    }

    /// The place of the replacement of `call`.
    pub(crate) fn claim(&self, call: &Call<'_>) -> Result<Option<usize>> {
        for (place, replacement) in self.replacements.iter().enumerate() {
            if call.site.may_call(replacement.callee.target.spelling.key) && self.decide(&replacement.callee, call)? {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    /// Whether the observer at `place` names the callee of `call`.
    #[inline(never)]
    pub(super) fn observes(&self, place: usize, call: &Call<'_>) -> bool {
        self.decide(&self.observed[place], call).unwrap_or_else(|error| panic!("{error}"))
    }

    /// The error for a call that the replacement at `place` is meant for, but can't have.
    pub(crate) fn refusal(&self, place: usize, site: &Site, why: &str, help: &str) -> Error {
        let callee = self.replacements[place].callee.target.spelling.text;
        site.error(format!("`{}` can't replace `{callee}` here: {why}", self.name), help)
    }

    /// Refuses a function that may call a replaced callee where there is no site.
    pub(super) fn check_hidden(&self, definition: &Definition, site: &Site) -> Result<()> {
        let is_hidden = |replacement: &Replacement| {
            replacement.callee.definitions.is_empty() && replacement.callee.is_among(definition.hidden)
        };
        let why = format!("`{}` may call it in a macro that is not std's, or uses it as a value", definition.name);
        let help =
            "call it outside the macro, or in a closure such as `|| f()`; or leave it unhooked with `overdub::skip!`";
        self.replacements.iter().position(is_hidden).map_or(Ok(()), |place| Err(self.refusal(place, site, &why, help)))
    }
}
