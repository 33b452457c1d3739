//! Which function a method call means.
//!
//! No probe can name it. But rustc tries the receiver, a reference to it and a mutable one, then the same for what it
//! dereferences to, and at each step takes an inherent method before a trait's. So a candidate is certain if nothing
//! can come before it. Where something might, the call is a host call, which rustc resolves.

use std::any::TypeId;

use overdub_ir::{Access, Effects};

use super::host::{HostCall, Receiver};
use super::library::{is_among, is_text_method, may_be_std_method};
use super::place::Place;
use super::value::Tag;
use super::{Lowered, Lowerer, Typed};
use crate::data::ty::{HostTy, Shape, Ty};
use crate::reflect::names::{Name, without_arguments};
use crate::reflect::registry::{Instance, Role};
use crate::reflect::syntax::{Method, Namesake, Node};
use crate::reflect::witness::{Nature, Unshadowed};

/// The methods of std's traits that many types have, and that take `self` by value or apply to references.
const OF_STD_TRAITS: &str =
    "min max clamp into try_into into_iter add sub mul div rem neg not bitand bitor bitxor shl shr";

/// Methods of std's scalars and slices that keep no reference.
const ONLY_READING: &str = "to_string to_owned binary_search starts_with ends_with is_sorted try_into cmp partial_cmp";

/// A method call whose receiver has been evaluated.
pub(super) struct Call {
    pub method: &'static Method,
    /// The receiver as it is written.
    pub receiver: Place,
    /// What is behind its references, and the access of each of those.
    pub base: Place,
    pub layers: Vec<Access>,
    pub ty: Option<&'static Ty>,
    pub result: Option<&'static Ty>,
    pub nature: Nature,
}

/// The names by which an `impl` block may be for a receiver of this type.
fn spellings(ty: Option<&Ty>, name: &str) -> Vec<String> {
    match ty.map(Ty::referent) {
        Some(Ty::Vec(_) | Ty::Array(..) | Ty::Slice(_)) => vec!["Vec".into(), "[]".into()],
        Some(Ty::Record(shape, ..)) if *shape == Shape::ARRAY => vec!["Array".into(), "[]".into()],
        Some(Ty::Host(HostTy::TEXT)) => vec!["String".into(), "str".into()],
        Some(Ty::Record(shape, ..)) if *shape == Shape::TUPLE => vec!["()".into()],
        _ => vec![without_arguments(name).rsplit([':', '&', ' ']).next().unwrap_or_default().into()],
    }
}

impl Lowerer<'_, '_> {
    /// The traits, or `""` for inherent impls, under which `namesakes` may be methods of the receiver.
    fn rivals(&self, call: &Call, namesakes: &'static [Namesake]) -> Vec<&'static str> {
        let slot = call.method.receiver.1.expect("receivers are probed");
        let spellings = spellings(call.ty, self.request.function.witness.slots[slot].name);
        let applies =
            |namesake: &&Namesake| namesake.0 == "*" || spellings.iter().any(|spelling| spelling == namesake.0);
        namesakes.iter().filter(applies).map(|namesake| namesake.1).collect()
    }

    pub(super) fn is_unshadowed(&self, call: &Call) -> bool {
        call.method.decoy.is_some_and(|slot| self.request.function.witness.slots[slot].id == TypeId::of::<Unshadowed>())
    }

    /// Whether no trait's method comes before one of the base that takes `self` by value or with this access.
    /// `is_inherent` says that it is the base's own, and not a trait's or one behind a `Deref`.
    pub(super) fn is_first(&self, call: &Call, takes: Option<Access>, is_inherent: bool) -> bool {
        let (is_unshadowed, innermost) = (self.is_unshadowed(call), call.layers.last().copied());
        let is_exact = match takes {
            None => call.layers.is_empty() || is_unshadowed,
            _ => call.layers.len() == 1 && innermost == takes,
        };
        let passes_references = call.layers.is_empty() || is_unshadowed || (takes.is_some() && innermost == takes);
        (is_exact && is_inherent)
            || (passes_references
                && self.rivals(call, call.method.namesakes).iter().all(|of_trait| of_trait.is_empty()))
    }

    pub(super) fn method(&mut self, method: &'static Method, node: Node) -> Lowered {
        let access = if self.changes_receiver(method) { Access::Mutable } else { Access::Shared };
        let mut receiver = self.place_for(method.receiver, access)?;
        // A scalar is read at once, which checks its bounds.
        if !matches!(self.known_ty(method.receiver.1), Some(Ty::Scalar(..))) {
            receiver = self.checked(receiver)?;
        }
        let (base, layers) = self.through_references(receiver.clone())?;
        let nature =
            method.receiver.1.map_or(Nature::Concrete, |slot| self.request.function.witness.slots[slot].nature);
        let call = Call {
            method,
            receiver,
            base,
            layers,
            ty: self.known_ty(method.receiver.1),
            result: self.known_ty(node.1),
            nature,
        };
        // `#[track_caller]` reports the method's name.
        self.locate(method.name_span);
        self.at_method(call, node, |lowerer, call| lowerer.resolved_method(call, node))
    }

    fn resolved_method(&mut self, call: Call, node: Node) -> Lowered {
        let annotated = self.annotated_method(&call);
        if let Some((instance, takes)) = annotated.filter(|found| self.program.compiles(found.0)) {
            return self.call_annotated_method(&call, instance, takes);
        }
        if let Some(result) = self.library_method(&call)? {
            return Ok(result);
        }
        self.host_method(call, node)
    }

    /// The annotated method that is certain to be meant, and the type of its `self`.
    fn annotated_method(&self, call: &Call) -> Option<(&'static Instance, &'static Ty)> {
        let (method, base) = (call.method, call.ty?.referent());
        let given: Vec<&Ty> = method.arguments.iter().map(|node| self.known_ty(node.1)).collect::<Option<_>>()?;
        let mut found = Vec::new();
        for &instance in Instance::named(method.name).iter().filter(|instance| instance.definition.namesakes.is_some())
        {
            let Ok(function) = Typed::new(instance) else { continue };
            let (Ok(params), Ok(result)) = (function.params(), function.result()) else { continue };
            let Some((&receiver, params)) = params.split_first() else { continue };
            let converts = |(given, param): (&&Ty, &&Ty)| {
                given == param || (given.reference_depth() > 0 && coerces(given.referent(), param))
            };
            let fits = params.len() == given.len() && given.iter().zip(params).all(converts);
            let gives = call.result.is_some_and(|ty| ty == result || *result == Ty::Never || converts((&result, &ty)));
            if receiver.referent() == base && receiver.reference_depth() <= 1 && fits && gives {
                found.push((instance, receiver, Name::parse(instance.callee.name)));
            }
        }
        if found.iter().any(|found| !found.2.is_of_trait) && call.nature == Nature::Concrete {
            found.retain(|found| !found.2.is_of_trait);
        } else {
            found.retain(|found| found.2.is_of_trait);
        }
        let [(instance, receiver, name)] = &found[..] else { return None };
        let takes = if let Ty::Ref(access, _) = receiver { Some(*access) } else { None };
        let is_exact = call.layers.last().copied() == takes && call.layers.len() <= 1;
        let is_certain = if name.is_of_trait {
            let lists = [method.namesakes, instance.definition.namesakes.unwrap_or_default()];
            let is_alone =
                lists.iter().all(|list| self.rivals(call, list).iter().all(|of_trait| *of_trait == name.parent()));
            // A type of another crate may have an inherent method of that name, which would come first.
            let home = instance.definition.module.split("::").next();
            let is_own_type = matches!(base, Ty::Record(shape, ..) if shape.module.split("::").next() == home);
            let is_hidden = call.nature == Nature::Concrete
                && !is_own_type
                && may_be_std_method(method.name, &[&[base], &given[..]].concat());
            is_alone
                && !is_hidden
                && (is_exact || call.layers.is_empty() || self.is_unshadowed(call) || method.decoy.is_none())
        } else {
            let may_be_derived = is_among(OF_STD_TRAITS, method.name) && call.result != Some(&Ty::tuple(Vec::new()));
            let has_rival_at_home = self
                .rivals(call, instance.definition.namesakes.unwrap_or_default())
                .iter()
                .any(|of_trait| !of_trait.is_empty());
            let is_exact = is_exact || (takes.is_none() && self.is_unshadowed(call));
            self.is_first(call, takes, true) && (is_exact || !(may_be_derived || has_rival_at_home))
        };
        // Generic arguments that are written out needn't show in the signature.
        let is_determined = !(method.has_turbofish && instance.definition.is_generic);
        (is_certain && is_determined).then_some((*instance, *receiver))
    }

    fn call_annotated_method(&mut self, call: &Call, instance: &'static Instance, takes: &Ty) -> Lowered {
        let receiver = match takes {
            Ty::Ref(access, _) => self.borrow(&call.base, *access)?,
            _ => self.read(&call.base)?,
        };
        let arguments = self.exprs(call.method.arguments)?;
        self.call_annotated(instance, [vec![receiver], arguments].concat())
    }

    fn host_method(&mut self, call: Call, node: Node) -> Lowered {
        let (method, before) = (call.method, self.peek(&call.receiver)?);
        if let Some(Tag::Iterator(_) | Tag::Range { .. }) = self.peek(&call.base)?.tag() {
            return Err(self.refuse(
                format!("`{}` on this iterator", method.name),
                "write a `for` loop, or use the methods in docs/subset.md",
            ));
        }
        let (ty, result) = (self.node_ty(method.receiver)?, self.node_ty(node)?);
        let owner = without_arguments(
            self.request.function.witness.slots[method.receiver.1.expect("receivers are probed")].name,
        );
        let name = format!("{}::{}", owner.rsplit([':', '&', ' ']).next().unwrap_or_default(), method.name);
        let is_plainly_std = self.rivals(&call, method.namesakes).is_empty()
            && call.nature == Nature::Concrete
            && !matches!(ty.referent(), Ty::Record(..));
        let is_std = is_plainly_std && *ty.referent() == Ty::Host(HostTy::TEXT) && is_text_method(method.name);
        let effects = if is_std { Effects::READ | Effects::TRAP } else { Self::effects_of(self.marked_effect(&call)) };
        // A `&mut` to the receiver starts after the arguments. Any other use of it comes before them.
        let home = (self.changes_receiver(method) && call.layers.is_empty()).then_some(call.receiver.clone());
        let early = if before.is_reference() { before } else { self.observe(&call.receiver)? };
        let arguments = self.exprs(method.arguments)?;
        let value = home.as_ref().map_or(Ok(early), |home| self.observe(home))?;
        let may_keep = !(is_std || (is_plainly_std && is_among(ONLY_READING, method.name)));
        let call = HostCall { name, site: method.site, effects, result: Some(result), may_keep };
        self.call_host_on(call, Some(Receiver { value, ty, home }), arguments, method.arguments)
    }

    pub(super) fn changes_receiver(&self, method: &Method) -> bool {
        method.site.is_some_and(|site| self.request.function.witness.changing.contains(&site))
    }

    /// The method, if it is marked as an effect and nothing else of its name could be meant.
    fn marked_effect(&self, call: &Call) -> Option<&'static Instance> {
        let Ty::Record(shape, ..) = call.ty?.referent() else {
            let Ty::Host(host) = call.ty?.referent() else { return None };
            return self.effect_of(call, host.name.rsplit("::").next()?);
        };
        self.effect_of(call, shape.name)
    }

    fn effect_of(&self, call: &Call, owner: &str) -> Option<&'static Instance> {
        let is_it = |instance: &&Instance| {
            let name = Name::parse(instance.callee.name);
            instance.definition.role == Role::Effect
                && (name.parent() == owner || without_arguments(&name.owner).rsplit("::").next() == Some(owner))
        };
        Instance::named(call.method.name)
            .iter()
            .copied()
            .find(is_it)
            .filter(|_| self.rivals(call, call.method.namesakes).len() <= 1)
    }
}

/// Whether a reference to `given` coerces to `param`.
fn coerces(given: &Ty, param: &Ty) -> bool {
    match (given, param.referent()) {
        _ if param.reference_depth() == 0 => false,
        (Ty::Vec(element) | Ty::Array(element, _), Ty::Slice(wanted)) => element == wanted,
        (given, wanted) => given == wanted,
    }
}
