//! The callee that a hook names, and whether a call is one of it.
//!
//! A call by path has its callee's type, and an annotated function knows itself. A method or an operator has only a
//! name and types, so it counts as the target only if nothing else can be meant. In between, the context fails loudly.
#![allow(missing_docs)]

use super::call::{Call, CallKind, Callee, Receiver, Site, enclosing, key};
use super::value::{Type, TypeInfo, Value, describe};
use crate::reflect::names::{Name, without_arguments};
use crate::reflect::registry::{self, DEFINITIONS, Definition};
use crate::reflect::syntax::{Namesake, Takes};
use crate::signature::with_arities;

/// A function with these parameters and this result.
#[diagnostic::on_unimplemented(
    message = "the hook doesn't have the signature of its callee",
    label = "this doesn't take `{Params}` and return `{R}`",
    note = "a replacement has its callee's parameters and result, and the callee is the path of a safe function, with no `()`"
)]
pub trait Callable<Params, R> {
    const PARAMS: &'static [Type];
}

macro_rules! callable {
    ($($name:ident $ty:ident $spare:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<Function: FnOnce($($ty),*) -> R, R, $($ty),*> Callable<($($ty,)*), R> for Function {
            const PARAMS: &'static [Type] = &[$(describe::<$ty>),*];
        }
    };
}

with_arities!(callable);

/// How a hook's attribute writes its callee.
#[derive(Clone, Copy)]
pub struct Spelling {
    pub(super) text: &'static str,
    pub(super) name: &'static str,
    pub(super) key: u64,
    /// The kind of site that is taken to be a call of it without a closer look, if its operands are scalars.
    pub(super) kind: CallKind,
    has_generic_arguments: bool,
}

impl Spelling {
    pub const fn new(text: &'static str, name: &'static str, kind: CallKind, has_generic_arguments: bool) -> Spelling {
        Spelling { text, name, key: key(name), kind, has_generic_arguments }
    }
}

#[derive(Clone, Copy)]
pub struct Target {
    pub(super) spelling: Spelling,
    pub(super) item: Type,
    params: &'static [Type],
    pub(super) result: Type,
}

/// Why a call may or may not be one of a target, and a remedy.
#[derive(Clone, Copy)]
pub(crate) struct Doubt(pub &'static str, pub &'static str);

const BY_PATH: &str = "call it by its path there, as in `f64::sin(x)`, or leave it unhooked with `overdub::skip!`";

pub(crate) const AS_FUNCTION: &str =
    "call it by its path there, as in `Instant::elapsed(&start)` or `Vec::push(&mut v, x)`, or annotate the callee";

/// std's smart pointers, which a site can't follow.
const POINTERS: &str = "Box Rc Arc Ref RefMut MutexGuard RwLockReadGuard RwLockWriteGuard Cow Pin LazyLock LazyCell \
    ManuallyDrop AssertUnwindSafe";

/// The methods that `String` and `Vec` have themselves, as well as what they dereference to.
const OF_OWNERS_TOO: [&str; 5] = ["len", "is_empty", "as_bytes", "as_ptr", "as_mut_ptr"];

impl Target {
    #[inline(always)]
    pub fn new<Params, R, F: Callable<Params, R>>(spelling: Spelling, _: F) -> Target {
        Target { spelling, item: describe::<F>, params: F::PARAMS, result: describe::<R> }
    }

    /// The callee, as the hook writes it.
    pub(crate) fn text(&self) -> &'static str {
        self.spelling.text
    }

    #[inline(always)]
    pub(super) fn takes_scalars(&self) -> bool {
        self.params.first().is_some_and(|first| first().scalar.is_some())
    }

    /// The answer where a look at the types gives it. For a named context, that look happens at compile time.
    #[inline(always)]
    pub(super) fn glance(&self, call: &Call<'_>) -> Option<bool> {
        let site = call.site;
        if !site.may_call(self.spelling.key) || call.arguments.len() != self.params.len() {
            return Some(false);
        }
        let receiver = match call.callee {
            Callee::Item(ty) if ty().id == (self.item)().id => return Some(true),
            Callee::Item(_) => return None,
            Callee::Entered(..) => return None,
            Callee::Written(receiver) => receiver,
        };
        if site.kind == CallKind::Print || self.spelling.kind == CallKind::Print {
            return Some(site.kind == self.spelling.kind);
        }
        let is_same = |place: usize| match call.arguments.get(place) {
            Some(argument) => Some((argument.ty)().scalar?.id == self.params[place]().scalar?.id),
            None => Some(true),
        };
        if !is_same(0)? || !is_same(1)? {
            return Some(false);
        }
        let is_by_value = receiver.layers == 0 && self.params.first()?().scalar?.layers == 0;
        let is_alone = (is_by_value || site.has(Site::ALONE) || receiver.is_shadowed == Some(false))
            && (!site.has(Site::GENERIC) || receiver.is_parameter == Some(false));
        let is_plain = site.kind == self.spelling.kind && (site.kind != CallKind::Method || is_alone);
        (is_plain && self.params.len() <= 2 && (call.result.ty)().id == (self.result)().id).then_some(true)
    }
}

/// A target with what takes time to find out.
pub struct Resolved {
    pub(super) target: Target,
    pub(super) name: Name,
    /// The annotated functions that it may be an instance of.
    pub(super) definitions: Vec<&'static Definition>,
}

/// A type's name without its references, and how the outermost of those borrows.
fn referent(mut name: &str) -> (&str, Takes, usize) {
    let (mut takes, mut layers) = (Takes::Value, 0);
    while let Some(rest) = name.strip_prefix('&') {
        if layers == 0 {
            takes = if rest.starts_with("mut ") { Takes::Mutable } else { Takes::Shared };
        }
        (name, layers) = (rest.strip_prefix("mut ").unwrap_or(rest), layers + 1);
    }
    (name, takes, layers)
}

/// A type's name as an `impl` block may end it.
fn last_name(name: &str) -> &str {
    match name.chars().next() {
        Some('[') => "[]",
        Some('(') => "()",
        _ => name.split('<').next().unwrap_or_default().rsplit("::").next().unwrap_or_default(),
    }
}

/// Whether `owner` is a `String`, `PathBuf`, `Vec` or array, and `wanted` is what it lends.
fn lends(owner: &str, wanted: &str) -> bool {
    match (last_name(owner), wanted.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'))) {
        ("Vec", Some(element)) => owner.split_once('<').and_then(|parts| parts.1.strip_suffix('>')) == Some(element),
        ("[]", Some(element)) => owner[1..].rsplit_once("; ").is_some_and(|parts| parts.0 == element),
        (owner, _) => matches!((owner, last_name(wanted)), ("String", "str") | ("PathBuf", "Path")),
    }
}

/// Whether `given` is `wanted` or what lends that, behind at least one smart pointer.
fn points_to(given: &str, wanted: &str) -> bool {
    let pointee = given.split_once('<').filter(|_| POINTERS.split_whitespace().any(|known| known == last_name(given)));
    pointee.and_then(|parts| parts.1.strip_suffix('>')).is_some_and(|pointee| {
        let pointee = referent(pointee.trim_start_matches("'_, ")).0;
        pointee == wanted || lends(pointee, wanted) || points_to(pointee, wanted)
    })
}

impl Resolved {
    pub(crate) fn new(target: Target) -> Resolved {
        let TypeInfo { id, name: path, .. } = (target.item)();
        let name = Name::parse(path);
        let is_it = |definition: &&Definition| {
            definition.name == name.function && {
                let own = Name::parse(definition.path());
                let is_any_owner = own.owner.is_empty() || own.owner.contains('_') && definition.is_generic;
                own.path == name.path
                    && (is_any_owner || without_arguments(&own.owner) == without_arguments(&name.owner))
            }
        };
        let mut definitions: Vec<_> = match (registry::Callee { id, name: path }).find() {
            Some(instance) => vec![instance.definition],
            None => DEFINITIONS.iter().filter(is_it).collect(),
        };
        // These have no entry, so their calls are found as those of unannotated functions are.
        definitions.retain(|definition| definition.has_entry);
        Resolved { target, name, definitions }
    }

    pub(crate) fn spelling(&self) -> &'static str {
        self.target.spelling.text
    }

    /// Whether it may be one of `names`, each with the type that it is written after, if that is known.
    pub(super) fn is_among(&self, names: &[(&str, &str)]) -> bool {
        let path = (self.target.item)().name;
        names.iter().any(|&(name, owner)| name == self.target.spelling.name && path.contains(owner))
    }

    pub(super) fn is_operator(&self) -> bool {
        self.name.path.starts_with("core::ops::") || self.name.path.starts_with("core::cmp::Partial")
    }

    pub(crate) fn matches(&self, call: &Call<'_>) -> Result<bool, Doubt> {
        if let Some(answer) = self.target.glance(call) {
            return Ok(answer);
        }
        match call.callee {
            Callee::Item(ty) => Ok(self.definitions.is_empty() && self.covers(ty().name, call)),
            Callee::Entered(definition, instance, _) => {
                let is_it = self.definitions.iter().any(|own| std::ptr::eq(*own, definition));
                let is_instance = |name| name == (self.target.item)().name || self.covers(name, call);
                Ok(is_it
                    && if instance.is_empty() { self.fits(call, 0, false) } else { is_instance(enclosing(instance)) })
            }
            Callee::Written(_) if self.has_entry(call.site) => Ok(false),
            Callee::Written(receiver) => match call.site.kind {
                CallKind::Closure | CallKind::Print => Ok(false),
                CallKind::Function => Err(Doubt("the site can't tell which function it calls", SIMPLER)),
                CallKind::Method => self.is_method(call, receiver),
                _ if !self.is_operator() => Ok(false),
                CallKind::Index
                    if call.arguments[0]
                        .type_name()
                        .is_some_and(|given| points_to(referent(given).0, self.owner())) =>
                {
                    if self.fits(call, 1, true) {
                        Err(Doubt("a smart pointer is indexed", "bind a slice of it to a variable first"))
                    } else {
                        Ok(false)
                    }
                }
                CallKind::Index
                    if call
                        .result
                        .type_name()
                        .is_some_and(|given| referent(given).0 != referent((self.target.result)().name).0) =>
                {
                    Ok(false)
                }
                _ if !self.fits(call, 0, true) => Ok(false),
                _ if call.arguments.iter().all(|argument| argument.info().is_some()) => Ok(true),
                _ => Err(Doubt("an operand can't be looked at", "bind each operand to a variable first")),
            },
        }
    }

    /// The type of the first parameter, without its references.
    fn owner(&self) -> &'static str {
        referent(self.target.params[0]().name).0
    }

    /// Whether the callee intercepts itself. A type may override a default method that does, with one that doesn't.
    fn has_entry(&self, site: &Site) -> bool {
        let is_default = |definition: &&Definition| self.name.is_of_trait && !definition.path().starts_with('<');
        let is_override = |rival: &Namesake| rival.1 == self.name.parent() && rival.0 == last_name(self.owner());
        let is_overridden = site.rivals.iter().any(is_override) && self.definitions.iter().all(is_default);
        !self.definitions.is_empty() && !is_overridden
    }

    /// Whether the function item called `name` is another instance of a target whose generic arguments are left open.
    /// If the signatures are the same, the hook's was not what chose the instance.
    fn covers(&self, name: &str, call: &Call<'_>) -> bool {
        let own = (self.target.item)().name;
        let stem = |name| stem(name).filter(|_| !self.target.spelling.has_generic_arguments);
        stem(own).is_some_and(|own| stem(name) == Some(own)) && !(self.fits(call, 0, false) && self.gives(call))
    }

    /// Whether each argument from `first` on has its parameter's type, as far as is known.
    fn fits(&self, call: &Call<'_>, first: usize, ignores_references: bool) -> bool {
        let fits = |(argument, param): (&Value, &Type)| {
            let (Some(given), wanted) = (argument.info(), param()) else { return true };
            // Compiled code has the scalar that an argument refers to.
            let is_same_scalar = given.scalar.zip(wanted.scalar).is_some_and(|(a, b)| a.id == b.id);
            let (given_name, wanted_name) = (referent(given.name).0, referent(wanted.name).0);
            given.id == wanted.id
                || (ignores_references && (is_same_scalar || given_name == wanted_name))
                || (call.site.kind == CallKind::Index && lends(given_name, wanted_name))
        };
        call.arguments.iter().zip(self.target.params).skip(first).all(fits)
    }

    fn gives(&self, call: &Call<'_>) -> bool {
        call.result.info().is_none_or(|info| info.id == (self.target.result)().id)
    }

    fn is_method(&self, call: &Call<'_>, receiver: Receiver) -> Result<bool, Doubt> {
        let (site, (wanted, takes, _)) = (call.site, referent(self.target.params[0]().name));
        let path = (self.target.item)().name;
        // A free function, or an associated one of another type, is no method of its first parameter.
        let owner =
            if self.name.owner.is_empty() { self.name.parent() } else { last_name(referent(&self.name.owner).0) };
        let is_open = stem(path).is_some() && !self.target.spelling.has_generic_arguments;
        let is_generic = stem(path).is_some() || self.name.is_of_trait;
        if owner != last_name(wanted) || !(is_open || (self.fits(call, 1, true) && (!is_generic || self.gives(call)))) {
            return Ok(false);
        }
        let Some(given) = call.arguments[0].info() else {
            let help = "call it by its path there, as in `Client::ping(&self.client)`, or make the closure `move`";
            let doubt = Doubt("its receiver can't be looked at", help);
            return if self.gives(call) { Err(doubt) } else { Ok(false) };
        };
        let (given, given_takes, layers) = referent(given.name);
        let is_for = |rival: &Namesake, name: &str| rival.0 == "*" || rival.0 == last_name(name);
        let is_std_lent = lends(given, wanted)
            && (!OF_OWNERS_TOO.contains(&site.name) || given.starts_with('['))
            && !(self.name.is_of_trait
                && (self.name.is_std()
                    || site.rivals.iter().any(|rival| rival.1 == self.name.parent() && rival.0 == last_name(given))));
        if given != wanted && !is_std_lent {
            let has_own = site.rivals.iter().any(|rival| rival.1.is_empty() && rival.0 == last_name(given));
            let is_pointer = points_to(given, wanted)
                || (self.name.is_of_trait && given.contains("dyn ") && !self.name.is_std())
                || site.rivals.iter().any(|rival| rival.1 == "Deref" && rival.0 == last_name(given));
            let doubt = Doubt("its receiver may dereference to the callee's", AS_FUNCTION);
            return if is_pointer && !has_own && self.gives(call) { Err(doubt) } else { Ok(false) };
        }
        let own_trait = if self.name.is_of_trait { self.name.parent() } else { "" };
        let mut rivals = (site.rivals.iter()).filter(|rival| {
            rival.1 != own_trait && rival.1 != "Deref" && (is_for(rival, given) || is_for(rival, wanted))
        });
        let is_concrete = !site.has(Site::GENERIC) || receiver.is_parameter == Some(false);
        let is_scalar = self.target.params[0]().scalar.is_some();
        let unsure = Err(Doubt("the crate has another method of that name for the receiver", BY_PATH));
        if !self.name.is_of_trait {
            let layers = layers + usize::from(receiver.layers);
            let is_exact = given == wanted && layers <= 1 && given_takes == takes && receiver.layers == 0;
            return match (receiver.is_parameter, receiver.is_shadowed) {
                (Some(true), _) | (_, Some(true)) => Ok(false),
                _ if is_concrete && (is_exact || receiver.is_shadowed == Some(false)) => Ok(true),
                // Of two methods that take `self` in one way, rustc chooses the inherent one.
                _ if rivals.all(|rival| is_concrete && given == wanted && rival.2 == takes) => Ok(true),
                _ => unsure,
            };
        }
        let has_inherent = is_scalar && site.has(Site::NUMERIC) && !self.name.is_std() && is_concrete;
        match rivals.next() {
            _ if has_inherent && (receiver.layers == 0 || receiver.is_shadowed == Some(false)) => Ok(false),
            None if !has_inherent || receiver.is_shadowed == Some(true) => Ok(true),
            Some(rival) if is_concrete && rival.1.is_empty() && rival.0 != "*" && rival.2 == takes => Ok(false),
            _ => unsure,
        }
    }
}

pub(super) const SIMPLER: &str = "bind its arguments to variables first, or leave it unhooked with `overdub::skip!`";

/// The path of a generic function's instance, without the function's own generic arguments.
fn stem(name: &str) -> Option<&str> {
    let mut depth = 0;
    name.strip_suffix('>')?;
    name.char_indices().rev().find_map(|(place, c)| {
        depth += i32::from(c == '>' && !name[..place].ends_with('-')) - i32::from(c == '<');
        (depth == 0).then(|| &name[..place])
    })
}
