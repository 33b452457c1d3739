//! Calls of functions by their paths, and the passing of arguments to annotated ones.

use overdub_ir::{self as ir, Access, Effects, Op};

use super::host::HostCall;
use super::library::is_array_constructor;
use super::place::Place;
use super::program::Entry;
use super::value::{Origin, Tag, Val};
use super::{Lowered, Lowerer, Stop, Typed, mutable_referent};
use crate::data::ty::{Form, Ty};
use crate::reflect::names::Name;
use crate::reflect::registry::{Callee, Instance, Role};
use crate::reflect::syntax::Node;

impl Lowerer<'_, '_> {
    pub(super) fn call(
        &mut self,
        slot: usize,
        value: Option<Node>,
        nodes: &[Node],
        site: Option<usize>,
        node: Node,
    ) -> Lowered {
        let probed = &self.request.function.witness.slots[slot];
        if let Some(value) = value {
            // Under another hygiene, the variable's name could mean a function.
            if value.1.is_some_and(|own| self.request.function.witness.slots[own].id != probed.id) {
                return Err(self.refuse("a callee that is spelled like a variable", "rename the variable"));
            }
            let (place, arguments) = (self.place(value)?, self.exprs(nodes)?);
            let site = self.closure_site(value, nodes, node);
            return self.at_site(site, &arguments, |lowerer| lowerer.call_place(&place, arguments.clone()));
        }
        let (arguments, hooked) = (self.exprs(nodes)?, self.item_site(slot, Some((nodes, node)), nodes.len()));
        self.at_site(hooked, &arguments, |lowerer| lowerer.call_path(slot, arguments.clone(), nodes, site, node))
    }

    fn call_path(
        &mut self,
        slot: usize,
        arguments: Vec<Val>,
        nodes: &[Node],
        site: Option<usize>,
        node: Node,
    ) -> Lowered {
        let probed = &self.request.function.witness.slots[slot];
        match self.call_item(slot, &arguments, self.known_ty(node.1))? {
            Some(result) => Ok(result),
            None if is_array_constructor(&Name::parse(probed.name), &arguments) => {
                let (name, effects, result) = (probed.name.into(), Effects::READ | Effects::TRAP, self.node_ty(node)?);
                let call = HostCall { name, site, effects, result: Some(result), may_keep: false };
                self.new_array(&arguments, result, |lowerer| lowerer.call_host_on(call, None, arguments.clone(), nodes))
            }
            None => {
                let callee = Callee { id: probed.id, name: probed.name };
                let effects = Self::effects_of(callee.find());
                let result = self.node_ty(node).and_then(|result| {
                    let call =
                        HostCall { name: probed.name.into(), site, effects, result: Some(result), may_keep: true };
                    self.call_host_on(call, None, arguments, nodes)
                });
                result.map_err(|stop| match (stop, self.program.reason(probed.id)) {
                    (Stop::Refused(_), Some(reason)) => reason.into(),
                    (stop, _) => stop,
                })
            }
        }
    }

    /// The effects of a host call of a function.
    pub(super) fn effects_of(instance: Option<&Instance>) -> Effects {
        match instance.map(|instance| instance.definition.role) {
            Some(Role::Effect) => Effects::IO | Effects::TRAP,
            _ => Effects::all(),
        }
    }

    /// Calls the function item in `slot`, if that needs no host call.
    pub(super) fn call_item(&mut self, slot: usize, arguments: &[Val], result: Option<&Ty>) -> Lowered<Option<Val>> {
        let probed = &self.request.function.witness.slots[slot];
        let callee = Callee { id: probed.id, name: probed.name };
        if let Some(instance) = callee.find() {
            return self
                .program
                .compiles(instance)
                .then(|| self.call_annotated(instance, arguments.to_vec()))
                .transpose();
        }
        let name = Name::parse(probed.name);
        if !name.is_constructor {
            return self.library_function(&name, arguments, result);
        }
        let shape = match result {
            Some(Ty::Record(shape, ..)) => Some(*shape),
            _ => super::library::std_enum(&name),
        };
        let Some(shape) = shape else { return Ok(None) };
        Ok(Some(self.record(shape, self.variant(shape, &name.function)?, arguments.iter().cloned())))
    }

    pub(super) fn call_annotated(&mut self, instance: &'static Instance, arguments: Vec<Val>) -> Lowered {
        self.call_under(instance, arguments, self.request.applying, false)
    }

    /// Calls an annotated function, with a bit in `applying` for each plan that applies inside it.
    pub(super) fn call_under(
        &mut self,
        instance: &'static Instance,
        arguments: Vec<Val>,
        applying: u64,
        is_replacement: bool,
    ) -> Lowered {
        let entry = match self.announced {
            _ if is_replacement => Entry::Replacing,
            Some((name, entry)) if name == instance.definition.name => entry,
            _ => Entry::Unannounced,
        };
        let function = self.program.callee(instance, applying == 0 || is_replacement)?;
        let (params, result) = (function.params()?, function.result()?);
        // A reference that the callee gives out would point into its own copy.
        let gives_references = function.gives_references()?;
        let origin = Val::tuple(arguments.iter().cloned()).origin();
        let (mut values, mut copied, mut copies) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (argument, ty)) in arguments.into_iter().zip(params).enumerate() {
            let argument = self.coerce(argument, ty)?;
            let can_be_lent = ty.flatten(Form::Owned, &mut Vec::new()).is_some();
            match (argument.tag(), mutable_referent(ty), self.target(&argument)) {
                (Some(Tag::Pointer(..)), Some(referent), Some(target))
                    if !gives_references || (!can_be_lent && !self.has_views(&target)?) =>
                {
                    let copy = self.extract(&target)?;
                    self.flatten(&copy, referent, Form::Owned, &mut values)?;
                    copied.push(place);
                    copies.push((target, referent));
                }
                _ => self.flatten(&argument, ty, Form::Owned, &mut values)?,
            }
        }
        let callee = ir::Callee::Function(self.program.function(instance, copied, applying, entry)?);
        let mut results = self.ir.push(Op::Call(callee, values.into())).into_iter();
        if *result == Ty::Never {
            return Err(Stop::Failed);
        }
        let is_tied = function.tree.elided_references == result.reference_count();
        let result = self.unflatten(result, Form::Owned, &mut results).with_origin(if is_tied {
            origin
        } else {
            Origin::Lasting
        });
        for (target, ty) in copies {
            self.write(&target, self.unflatten(ty, Form::Owned, &mut results))?;
        }
        Ok(result)
    }

    /// Whether a reference into `place` could be a view of an array in it.
    fn has_views(&mut self, place: &Place) -> Lowered<bool> {
        let is_array = |value: &Val| matches!(value.tag(), Some(Tag::Array(_) | Tag::Buffer { is_pinned: true, .. }));
        Ok(self.peek(place)?.has(&is_array))
    }

    /// The annotated method `name` of the std trait `of_trait` that takes just these types.
    pub(super) fn annotated_impl(
        &self,
        of_trait: &str,
        name: &str,
        types: &[&Ty],
        result: Option<&Ty>,
    ) -> Option<&'static Instance> {
        Instance::named(name).iter().copied().find(|instance| {
            let path = Name::parse(instance.callee.name);
            let fits = |function: Typed| {
                function.params().is_ok_and(|params| params == types)
                    && result.is_none_or(|ty| function.result().is_ok_and(|own| own == ty))
            };
            self.program.compiles(instance)
                && path.is_std()
                && path.parent() == of_trait
                && Typed::new(instance).is_ok_and(fits)
        })
    }

    pub(super) fn shared_ty(ty: &Ty) -> Ty {
        Ty::Ref(Access::Shared, ty.clone().into())
    }
}
