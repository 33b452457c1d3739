//! The hooks of contexts. An observer is a host call. A replacement is compiled in if it can be.

use std::sync::Arc;

use overdub_ir::{self as ir, Access, Datum, Effects, Host, Op, Signature};

use super::host::HostCall;
use super::place::Place;
use super::sites::Described;
use super::value::{Origin, Val};
use super::{Lowered, Lowerer};
use crate::context::call::{Call, CallKind, Site};
use crate::context::compiled::{Needed, add_depth};
use crate::context::value::{Type, Value};
use crate::data::ty::Ty;
use crate::reflect::thunk::Terms;

/// The places of a plan, and of one of its replacements.
type Claim = (usize, usize);

impl Lowerer<'_, '_> {
    pub(super) fn count_depth(&self, change: i32) {
        if self.plans().any(|(_, plan)| plan.observes != 0) {
            let host = Host::new("depth", Signature::default(), Effects::all(), move |_, _| {
                add_depth(change);
                Ok(Vec::new())
            });
            self.ir.push(Op::Call(ir::Callee::Host(host), ir::Values::new()));
        }
    }

    /// Emits the host call of the observers, and returns the scalars that they see.
    pub(super) fn observe_site(
        &mut self,
        described: &Described,
        operands: &[Val],
        result: Option<&Val>,
    ) -> Lowered<Vec<Val>> {
        let observers = self.plans().filter(|(_, plan)| plan.observes & described.site.bit != 0);
        let observers: Vec<_> = observers.map(|(_, plan)| Needed::of(plan)).collect();
        if observers.is_empty() {
            return Ok(Vec::new());
        }
        let types: Vec<Type> = described.operands.iter().copied().chain([described.result]).collect();
        let mut shown = Vec::new();
        for (value, ty) in operands.iter().chain(result).zip(&types) {
            let is_scalar = ty().scalar.is_some() && *value != Val::Unset;
            shown.push(if is_scalar { self.snapshot(value)?.referent().clone() } else { Val::Unset });
        }
        let leaves = shown.iter().enumerate().filter_map(|(place, value)| match value {
            Val::Leaf(leaf) => Some((place, *leaf)),
            _ => None,
        });
        let (places, leaves): (Vec<usize>, ir::Values) = leaves.unzip();
        let (site, callee, is_over) = (described.site, described.callee, result.is_some());
        let name = format!("{} {}", if is_over { "after" } else { "before" }, site.name);
        let signature = Signature::new(leaves.iter().map(|&leaf| self.ir.ty(leaf)), []);
        let host = Host::new(name, signature, Effects::all(), move |data, _| {
            let mut values: smallvec::SmallVec<[Value; 4]> = types.iter().map(|&ty| Value::nothing_of(ty)).collect();
            for (&place, datum) in places.iter().zip(data) {
                if let Datum::Scalar(literal) = *datum {
                    values[place] = Value::from_literal(types[place], literal);
                }
            }
            let (result, arguments) = values.split_last().expect("the result has a type");
            Needed::observe(&observers, &Call { site: &site, callee, arguments, result, is_over, base: 0 })
                .map(|()| Vec::new())
        });
        self.ir.push(Op::Call(ir::Callee::Host(host), leaves));
        Ok(shown)
    }

    pub(super) fn claim(&self, Described { site, callee, operands, result }: &Described) -> Lowered<Option<Claim>> {
        let arguments: Vec<_> = operands.iter().map(|&ty| Value::hidden(ty)).collect();
        let call = Call {
            site,
            callee: *callee,
            arguments: &arguments,
            result: &Value::hidden(*result),
            is_over: false,
            base: 0,
        };
        for (place, plan) in self.plans() {
            if let Some(claimed) = plan.claim(&call)? {
                return Ok(Some((place, claimed)));
            }
        }
        Ok(None)
    }

    pub(super) fn replacement(&mut self, (owner, place): Claim, site: &Site, operands: &[Val]) -> Lowered {
        let plan = self.program.plans[owner];
        let (compiled, others) = (&plan.replacements[place].compiled, self.request.applying & !(1 << owner));
        if site.has(Site::FIXED) && site.kind == CallKind::Index {
            let help = "copy the element into a variable first";
            return Err(plan.refusal(place, site, "the element is used as a place", help).into());
        }
        // The original may be another context's to replace.
        let annotated = compiled.annotated.filter(|_| others == 0 || !compiled.calls_original);
        if let Some(instance) =
            annotated.and_then(|callee| callee.find()).filter(|instance| self.program.compiles(instance))
        {
            let params = self.program.callee(instance, true)?.params()?;
            let arguments = self.handed_over(operands, &params, (owner, place), site)?;
            return self.call_under(instance, arguments, others, true);
        }
        let Some(host) = compiled.host.clone() else {
            let help = "give it parameters and a result with `overdub::Reflect`, in an #[overdub::context] block";
            return Err(plan.refusal(place, site, "compiled code can't call it", help).into());
        };
        let params: Vec<&Ty> = host.params.iter().collect();
        let arguments = self.handed_over(operands, &params, (owner, place), site)?;
        let (needed, site, run) = (Needed::of(plan), Site { flags: 0, ..*site }, host.thunk);
        let thunk = Arc::new(move |call: &mut crate::reflect::thunk::Call<'_, '_>| match needed.claim(place) {
            Ok(claim) => run(call, claim, &site),
            Err(error) => call.fail_with(error),
        });
        let name = plan.replacements[place].callee.spelling().into();
        let call = HostCall { name, site: None, effects: Effects::all(), result: Some(&host.result), may_keep: false };
        let operands: Vec<_> = arguments.into_iter().zip(params).collect();
        let result = self.call_thunk(thunk, Terms::default(), call, None, &operands)?;
        operands.iter().for_each(|operand| self.drop(&operand.0));
        Ok(result)
    }

    /// The operands as a replacement's parameters have them.
    fn handed_over(
        &mut self,
        operands: &[Val],
        params: &[&Ty],
        (owner, place): Claim,
        site: &Site,
    ) -> Lowered<Vec<Val>> {
        let mut arguments = Vec::new();
        for (position, (operand, &param)) in operands.iter().zip(params).enumerate() {
            let is_receiver = position == 0 && site.kind == CallKind::Method;
            let is_lent = matches!(param, Ty::Ref(Access::Shared, _));
            if *operand == Val::Unset || (is_receiver && !is_lent && param.scalars().is_none()) {
                let why = format!("argument {} can't be handed over", position + 1);
                let help = crate::context::target::AS_FUNCTION;
                return Err(self.program.plans[owner].refusal(place, site, &why, help).into());
            }
            let argument = match param {
                Ty::Ref(..) if !operand.is_reference() => {
                    self.borrow(&Place::fixed(operand.clone(), Access::Shared, Origin::Short), Access::Shared)?
                }
                Ty::Ref(..) => operand.clone(),
                _ if operand.is_reference() => {
                    let reference = Place::fixed(operand.clone(), Access::Shared, Origin::Short);
                    self.through_references(reference).and_then(|(referent, _)| self.read(&referent))?
                }
                _ => operand.clone(),
            };
            arguments.push(self.coerce(argument, param)?);
        }
        Ok(arguments)
    }
}
