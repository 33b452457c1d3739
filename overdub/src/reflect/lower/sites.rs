//! The calls at which native code has sites, so that contexts apply to compiled code in the same places.

use overdub_ir::Access;

use super::methods;
use super::place::Place;
use super::program::Entry;
use super::value::{Origin, Val};
use super::{Lowered, Lowerer};
use crate::context::call::{CallKind, Callee, Receiver, Site};
use crate::context::compiled::Needed;
use crate::context::plan::Plan;
use crate::context::value::{Type, Unknown, describe};
use crate::reflect::names::{Name, function_name};
use crate::reflect::syntax::{Kind, Node, Span};
use crate::reflect::thunk::Printer;
use crate::reflect::witness::Nature;

/// A call, without the values of its operands.
pub(super) struct Described {
    pub site: Site,
    pub callee: Callee,
    pub operands: Vec<Type>,
    pub result: Type,
}

/// Whether native code leaves `node` to the compiler, with no site.
fn is_constant(node: Node) -> bool {
    match node.2 {
        Kind::Literal(..) | Kind::Constant => true,
        Kind::Unary(_, operand, _) | Kind::Cast(operand) | Kind::Field(operand, _) => is_constant(operand),
        Kind::Binary(left, _, right, _) | Kind::Index(left, right, _) => is_constant(left) && is_constant(right),
        _ => false,
    }
}

impl<'a, 'program> Lowerer<'a, 'program> {
    /// The plans that apply, from the innermost.
    pub(super) fn plans(&self) -> impl Iterator<Item = (usize, &'program Plan)> + use<'program> {
        let applying = self.request.applying;
        self.program.plans.iter().copied().enumerate().filter(move |(place, _)| applying >> place & 1 == 1)
    }

    fn type_in(&self, slot: Option<usize>) -> Type {
        slot.map_or(describe::<Unknown>, |slot| self.request.function.witness.slots[slot].described)
    }

    fn is_hooked(&self, site: &Site) -> bool {
        !self.is_skipping && self.plans().any(|(_, plan)| (plan.observes | plan.targets) & site.bit != 0)
    }

    /// The last site of this name up to `end`, if the function has one and a context hooks it.
    fn native_site(&self, name: &str, kind: CallKind, end: Span) -> Option<Site> {
        self.plans().next()?;
        let sites = self.request.function.instance.definition.sites.iter().skip(1);
        let sites = sites.filter(|site| site.name == name && site.kind == kind);
        let position = |site: &&Site| Some((site.line, site.column)).filter(|&position| position <= (end.0, end.1));
        sites.max_by_key(position).copied().filter(|site| self.is_hooked(site))
    }

    /// The site of an operator, whose last operand is the last of `nodes`.
    pub(super) fn operator_site(
        &self,
        name: &str,
        kind: CallKind,
        nodes: &[Node],
        result: Option<usize>,
    ) -> Option<Described> {
        let site =
            self.native_site(name, kind, nodes.last()?.0).filter(|_| !nodes.iter().all(|node| is_constant(node)))?;
        let operands = nodes.iter().map(|node| self.type_in(node.1)).collect();
        let result = match kind {
            CallKind::Comparison => describe::<bool>,
            _ if name.ends_with("_assign") => describe::<()>,
            _ => self.type_in(result),
        };
        Some(Described { site, callee: Callee::Written(Receiver::default()), operands, result })
    }

    /// The site of a call of the function item in `slot`. Without `nodes`, the function is used as a value.
    pub(super) fn item_site(&self, slot: usize, nodes: Option<(&[Node], Node)>, count: usize) -> Option<Described> {
        self.plans().next()?;
        let probed = &self.request.function.witness.slots[slot];
        let (name, here) = (Name::parse(probed.name), self.ir.location()?);
        let written = function_name(probed.name);
        let file = self.request.function.instance.definition.file;
        let site = self
            .native_site(written, CallKind::Function, Span(here.line(), u32::MAX, 0))
            .filter(|site| site.line == here.line())
            .unwrap_or(Site::new(written, CallKind::Function, file, here.line(), here.column()));
        let operands = match nodes {
            Some((nodes, _)) => nodes.iter().map(|node| self.type_in(node.1)).collect(),
            None => vec![self.type_in(None); count],
        };
        let (callee, result) = (Callee::Item(probed.described), self.type_in(nodes.and_then(|nodes| nodes.1.1)));
        (!name.is_constructor && self.is_hooked(&site)).then_some(Described { site, callee, operands, result })
    }

    /// The site of a call of the closure in the variable `callee`.
    pub(super) fn closure_site(&self, callee: Node, nodes: &[Node], node: Node) -> Option<Described> {
        let Kind::Variable(variable) = callee.2 else { return None };
        let site = self.native_site(self.request.function.tree.variables[variable].0, CallKind::Closure, callee.0)?;
        let operands = nodes.iter().map(|node| self.type_in(node.1)).collect();
        Some(Described { site, callee: Callee::Written(Receiver::default()), operands, result: self.type_in(node.1) })
    }

    /// Lowers `original` inside the hooks of its site, or what replaces it.
    pub(super) fn at_site(
        &mut self,
        site: Option<Described>,
        operands: &[Val],
        original: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        let Some(described) = site else { return original(self) };
        let shown = self.observe_site(&described, operands, None)?;
        let result = match self.claim(&described)? {
            Some(claim) => self.replacement(claim, &described.site, operands)?,
            None => {
                let entry = if let Callee::Item(_) = described.callee { Entry::Announced } else { Entry::Unidentified };
                let outer = self.announced.replace((described.site.name, entry));
                let result = original(self);
                self.announced = outer;
                result?
            }
        };
        self.observe_site(&described, &shown, Some(&result)).map(|_| result)
    }

    /// Lowers the function's body inside the hooks of its entry.
    pub(super) fn at_entry(&mut self, arguments: &[Val], body: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        let (function, entry) = (&self.request.function, self.request.entry);
        let definition = function.instance.definition;
        if entry == Entry::Native || !definition.has_entry || self.plans().next().is_none() {
            return body(self);
        }
        let is_named = || self.plans().any(|(_, plan)| plan.targets & definition.sites[0].bit != 0);
        let is_reported = entry != Entry::Announced && (entry != Entry::Unidentified || is_named());
        let described = Described {
            site: definition.sites[0],
            callee: Callee::Entered(
                definition,
                if definition.is_generic { function.instance.callee.name } else { "" },
                entry == Entry::Unidentified,
            ),
            operands: function.tree.params.iter().map(|param| self.type_in(Some(param.slot))).collect(),
            result: self.type_in(Some(function.tree.result)),
        };
        let shown = is_reported.then(|| self.observe_site(&described, arguments, None)).transpose()?;
        let result = match self.claim(&described)? {
            Some(claim) => self.replacement(claim, &described.site, arguments)?,
            None => {
                self.count_depth(1);
                body(self).inspect(|_| self.count_depth(-1))?
            }
        };
        shown.map(|shown| self.observe_site(&described, &shown, Some(&result))).transpose().map(|_| result)
    }

    /// Lowers a method call, whose receiver has been evaluated, inside the hooks of its site.
    pub(super) fn at_method(
        &mut self,
        mut call: methods::Call,
        node: Node,
        original: impl FnOnce(&mut Self, methods::Call) -> Lowered,
    ) -> Lowered {
        let method = call.method;
        let Some(site) = self.native_site(method.name, CallKind::Method, method.name_span) else {
            return original(self, call);
        };
        let (mut ty, mut receiver) = (self.type_in(method.receiver.1), Receiver::default());
        let first = match ty().scalar {
            Some(behind) => {
                let is_probed = behind.layers > 0 && method.decoy.is_some() && call.nature == Nature::Concrete;
                let is_shadowed = is_probed.then(|| !self.is_unshadowed(&call));
                let is_parameter = Some(call.nature != Nature::Concrete);
                (ty, receiver) = (behind.ty, Receiver { layers: behind.layers, is_shadowed, is_parameter });
                let value = self.observe(&call.base)?;
                // The arguments may change the variable, after it was read.
                if call.layers.is_empty() && !self.changes_receiver(method) {
                    call.base = Place::fixed(value.clone(), Access::Shared, Origin::Short);
                    call.receiver = call.base.clone();
                }
                value
            }
            None if call.ty.is_some() => self.borrow(&call.base, Access::Shared)?,
            None => Val::Unset,
        };
        let operands = [ty].into_iter().chain(method.arguments.iter().map(|node| self.type_in(node.1))).collect();
        let described = Described { site, callee: Callee::Written(receiver), operands, result: self.type_in(node.1) };
        self.with_evaluated(method.arguments, |lowerer, arguments| {
            lowerer.at_site(Some(described), &[vec![first], arguments].concat(), |lowerer| original(lowerer, call))
        })
    }

    /// Evaluates the `nodes` that have types, and lets `lower` find their values in place of evaluating them again.
    fn with_evaluated(&mut self, nodes: &[Node], lower: impl FnOnce(&mut Self, Vec<Val>) -> Lowered) -> Lowered {
        let (mut values, count) = (Vec::new(), self.evaluated.len());
        for &node in nodes {
            values.push(if self.known_ty(node.1).is_some() { self.expr(node)? } else { Val::Unset });
        }
        self.evaluated.extend(nodes.iter().copied().zip(values.clone()).filter(|pair| pair.1 != Val::Unset));
        let result = lower(self, values);
        self.evaluated.truncate(count);
        result
    }

    pub(super) fn evaluated(&self, node: Node) -> Option<Val> {
        self.evaluated.iter().rfind(|pair| std::ptr::eq(pair.0, node)).map(|pair| pair.1.clone())
    }

    /// The value of `base[index]`, if a context hooks that.
    pub(super) fn element_at_site(&mut self, node: Node, original: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        let Kind::Index(base, index, _) = node.2 else { return original(self) };
        let Some(mut described) = self.operator_site("index", CallKind::Index, &[base, index], node.1) else {
            return original(self);
        };
        described.site.flags &= !Site::FIXED;
        let (count, whole) =
            (self.evaluated.len(), self.place(base).and_then(|place| self.borrow(&place, Access::Shared))?);
        let result = self.with_evaluated(&[index], |lowerer, position| {
            lowerer.evaluated.push((base, whole.clone()));
            lowerer.at_site(Some(described), &[vec![whole], position].concat(), original)
        });
        self.evaluated.truncate(count);
        result
    }

    /// The index of `base[index]` as a place.
    pub(super) fn index_at_site(&mut self, base: Node, index: Node, access: Access) -> Lowered {
        let (is_in_site, position) = (self.evaluated(base).is_some(), self.expr(index)?);
        let site = |name| self.operator_site(name, CallKind::Index, &[base, index], None).filter(|_| !is_in_site);
        let site = site("index_mut").filter(|_| access == Access::Mutable).or_else(|| site("index"));
        let site = site.map(|site| Described { site: Site { flags: Site::FIXED, ..site.site }, ..site });
        self.at_site(site, &[Val::Unset, position.clone()], |_| Ok(Val::Unset)).map(|_| position)
    }

    /// Lowers a print macro inside the hooks of its site. `print` gets what replaces the printing.
    pub(super) fn at_print(
        &mut self,
        name: &str,
        print: impl FnOnce(&mut Self, Option<Box<Printer>>) -> Lowered,
    ) -> Lowered {
        let end = self.ir.location().map_or(Span(0, 0, 0), |here| Span(here.line(), u32::MAX, 0));
        let Some(site) = self.native_site(name.trim_end_matches('!'), CallKind::Print, end) else {
            return print(self, None);
        };
        let (callee, operands) =
            (Callee::Written(Receiver::default()), vec![describe::<std::fmt::Arguments<'_>> as Type]);
        let described = Described { site, callee, operands, result: describe::<()> };
        self.observe_site(&described, &[Val::Unset], None)?;
        let printer = self.claim(&described)?.map(|(plan, place)| -> Box<Printer> {
            let needed = Needed::of(self.program.plans[plan]);
            Box::new(move |text| {
                let text = text.to_string();
                let text = text.strip_suffix('\n').filter(|_| site.name.ends_with("ln")).unwrap_or(&text);
                needed.print(place, &site, format_args!("{text}"))
            })
        });
        let result = print(self, printer)?;
        self.observe_site(&described, &[Val::Unset], Some(&result)).map(|_| result)
    }
}
