//! `Option`, `Result`, `Ordering` and `?`.

use std::cmp::Ordering;

use overdub_ir::{Access, Datum, Effects, Expr, Scalar};

use super::super::host::HostCall;
use super::super::methods::Call;
use super::super::value::{Tag, Val};
use super::super::{Lowered, Lowerer, Stop};
use super::is_among;
use crate::Reflect;
use crate::data::ty::{HostTy, Shape, TAG, Ty};
use crate::reflect::names::Name;
use crate::reflect::syntax::{Kind, Node};
use crate::reflect::thunk::Terms;

fn shape_of<T: Reflect>() -> &'static Shape {
    if let Ty::Record(shape, ..) = T::ty() { shape } else { unreachable!("it is an enum") }
}

/// The enum that the constructor `name` makes, if it is one of std's.
pub(in super::super) fn std_enum(name: &Name) -> Option<&'static Shape> {
    match name.parent() {
        "Option" if name.is_std() => Some(shape_of::<Option<()>>()),
        "Result" if name.is_std() => Some(shape_of::<Result<(), ()>>()),
        _ => None,
    }
}

/// An `Option` or `Result`, taken apart.
struct Attempt<'a> {
    is_option: bool,
    succeeded: Expr<'a>,
    value: Val,
    /// The unit, for an `Option`.
    error: Val,
}

impl<'a> Lowerer<'a, '_> {
    pub(super) fn none(&self) -> Val {
        self.record(shape_of::<Option<()>>(), 0, [])
    }

    pub(super) fn some(&self, value: Val) -> Val {
        self.record(shape_of::<Option<()>>(), 1, [value])
    }

    /// `value` must own nothing, since it is there either way.
    pub(super) fn option(&self, is_some: Expr<'a>, value: Val) -> Val {
        Tag::Record(shape_of::<Option<()>>()).of([is_some.cast(TAG).into(), Val::unit(), Val::tuple([value])])
    }

    /// The `Ordering` that is -1, 0 or 1.
    pub(super) fn ordering(&self, order: Expr<'a>) -> Val {
        let tag = self.wrapping(|| order + 1).cast(TAG);
        Tag::Record(shape_of::<Ordering>()).of([tag.into(), Val::unit(), Val::unit(), Val::unit()])
    }

    /// The number of an `Ordering`, or of an `Option` of one, where `None` is 2. For a `bool`, it is just that.
    pub(in super::super) fn order_in(&self, value: &Val) -> Lowered<Expr<'a>> {
        if !value.shape().is_some_and(|shape| shape.is("core", "Option")) {
            return self.part(value, 0).map(|tag| self.wrapping(|| tag.cast(Scalar::I8) - 1));
        }
        let (attempt, unordered) = (self.take_apart(value)?, self.ir.emit_literal(2_i8));
        Ok(if attempt.value == Val::Unset {
            unordered
        } else {
            attempt.succeeded.select(self.order_in(&attempt.value)?, unordered)
        })
    }

    fn take_apart(&self, value: &Val) -> Lowered<Attempt<'a>> {
        let is_option = match value.shape().filter(|shape| shape.module == "core").map(|shape| shape.name) {
            Some("Option") => true,
            Some("Result") => false,
            _ if *value == Val::Unset || value.is_unit() => return Err(self.unreachable()),
            _ => return Err(self.refuse("this operand", "use an `Option` or a `Result`")),
        };
        let success = usize::from(is_option);
        let (payload, failure) = (value.child(success + 1), value.child(2 - success));
        let succeeded = match (&payload, &failure) {
            (Val::Unset, _) => self.truth(false),
            (_, Val::Unset) => self.truth(true),
            _ => self.has_tag(self.part(value, 0)?, success),
        };
        Ok(Attempt {
            is_option,
            succeeded,
            value: payload.child(0),
            error: if is_option { Val::unit() } else { failure.child(0) },
        })
    }

    /// Whether `option` holds a value, and that value.
    pub(super) fn open_option(&self, option: &Val) -> Lowered<(Expr<'a>, Val)> {
        self.take_apart(option).map(|attempt| (attempt.succeeded, attempt.value))
    }

    pub(super) fn success(&self, is_option: bool, value: Val) -> Val {
        if is_option { self.some(value) } else { self.record(shape_of::<Result<(), ()>>(), 0, [value]) }
    }

    fn failure(&self, is_option: bool, error: Val) -> Val {
        if is_option { self.none() } else { self.record(shape_of::<Result<(), ()>>(), 1, [error]) }
    }

    /// `operand?`, which leaves the target `id`, whose type is in the slot `result`.
    pub(in super::super) fn attempt(&mut self, operand: Node, id: usize, result: usize, site: usize) -> Lowered {
        let Attempt { is_option, succeeded, value, error } =
            self.expr(operand).and_then(|value| self.take_apart(&value))?;
        let leave = |lowerer: &mut Self| {
            let error = if is_option { error } else { lowerer.converted(error, operand, result, site)? };
            Ok(lowerer.leave(lowerer.depth_of(id), lowerer.failure(is_option, error)))
        };
        self.guard(succeeded, false, |lowerer| leave(lowerer).unwrap_or_else(|stop: Stop| stop))?;
        Ok(value)
    }

    fn converted(&mut self, error: Val, operand: Node, result: usize, site: usize) -> Lowered {
        let (Some(from), Some(to)) = (self.node_ty(operand)?.parts().last(), self.ty(result)?.parts().last()) else {
            return Ok(error);
        };
        if from == to || *from == Ty::Never {
            return Ok(error);
        }
        if let Some(instance) = self.annotated_impl("From", "from", &[from], Some(to)) {
            return self.call_annotated(instance, vec![error]);
        }
        let call = HostCall {
            name: "From::from".into(),
            site: Some(site),
            effects: Effects::all(),
            result: Some(to),
            may_keep: true,
        };
        let converted = self.call_host(call, None, &[(error.clone(), from)])?;
        self.drop(&error);
        Ok(converted)
    }

    pub(super) fn enum_method(&mut self, call: &Call, shape: &Shape) -> Lowered<Option<Val>> {
        let name = call.method.name;
        let (by_value, takes) = match shape.name {
            "Ordering" => ("reverse then then_with is_eq is_ne is_lt is_le is_gt is_ge", None),
            "Option" | "Result" if is_among("is_some is_none is_ok is_err as_ref", name) => {
                (name, Some(Access::Shared))
            }
            "Option" | "Result" if name == "as_mut" || (shape.name == "Option" && is_among("take replace", name)) => {
                (name, Some(Access::Mutable))
            }
            "Option" | "Result" => (
                "unwrap expect unwrap_or unwrap_or_else unwrap_or_default map map_or map_or_else map_err and_then or \
                 or_else ok err ok_or ok_or_else filter copied cloned is_some_and is_none_or",
                None,
            ),
            _ => return Ok(None),
        };
        let clones = name != "cloned" || call.result.is_some_and(|ty| Self::derives(ty, "Clone"));
        let default = call.result.filter(|_| name == "unwrap_or_default").and_then(|ty| self.default(ty));
        if !is_among(by_value, name)
            || !self.is_first(call, takes, true)
            || !clones
            || (name == "unwrap_or_default" && default.is_none())
        {
            return Ok(None);
        }
        Ok(Some(match takes {
            Some(access) => self.borrowing_method(call, access)?,
            None if shape.name == "Ordering" => {
                self.read(&call.base).and_then(|value| self.order_method(call, &value))?
            }
            None => {
                let attempt = self.read(&call.base).and_then(|value| self.take_apart(&value))?;
                if is_among("unwrap expect", name) {
                    self.unwrap(call, attempt)?
                } else {
                    self.combinator(call, attempt, default)?
                }
            }
        }))
    }

    fn order_method(&mut self, call: &Call, value: &Val) -> Lowered {
        let (order, arguments) = (self.order_in(value)?, self.exprs(call.method.arguments)?);
        Ok(match (call.method.name, &arguments[..]) {
            ("reverse", _) => self.ordering(self.wrapping(|| -order)),
            ("then", [other]) => self.select(order.eq(0), other, value)?,
            ("then_with", [other]) => {
                self.branch(order.eq(0), |lowerer| lowerer.apply_once(other, []), |_| Ok(value.clone()))?
            }
            ("is_eq", _) => order.eq(0).into(),
            ("is_ne", _) => order.ne(0).into(),
            ("is_lt", _) => order.lt(0).into(),
            ("is_le", _) => order.le(0).into(),
            ("is_gt", _) => order.gt(0).into(),
            _ => order.ge(0).into(),
        })
    }

    fn borrowing_method(&mut self, call: &Call, access: Access) -> Lowered {
        let name = call.method.name;
        if is_among("take replace", name) {
            let new = self.exprs(call.method.arguments)?.pop().map_or_else(|| self.none(), |value| self.some(value));
            return self.replace(&call.base, new);
        }
        let whole = self.observe(&call.base)?;
        let Attempt { is_option, succeeded, .. } = self.take_apart(&whole)?;
        let borrowed = |lowerer: &mut Self, variant: usize| {
            let field = lowerer.member(&call.base, variant + 1).and_then(|payload| lowerer.member(&payload, 0))?;
            lowerer.borrow(&field, access)
        };
        match name {
            "is_some" | "is_ok" => Ok(succeeded.into()),
            "is_none" | "is_err" => Ok((!succeeded).into()),
            _ => self.branch(
                succeeded,
                |lowerer| borrowed(lowerer, usize::from(is_option)).map(|value| lowerer.success(is_option, value)),
                |lowerer| {
                    if is_option {
                        Ok(lowerer.none())
                    } else {
                        borrowed(lowerer, 1).map(|error| lowerer.failure(false, error))
                    }
                },
            ),
        }
    }

    fn unwrap(&mut self, call: &Call, attempt: Attempt<'a>) -> Lowered {
        let slots = &self.request.function.witness.slots;
        let (fixed, given) = match call.method.arguments {
            [] if attempt.is_option => (Some("called `Option::unwrap()` on a `None` value"), None),
            [] => (Some("called `Result::unwrap()` on an `Err` value"), None),
            [node, ..] => match (&node.2, node.1.and_then(|slot| slots[slot].constant.as_deref())) {
                (Kind::Constant, Some([Datum::Host(text)])) => (text.get::<String>().map(String::as_str), None),
                _ => (None, Some(self.expr(node)?)),
            },
        };
        if let (true, Some(message)) = (attempt.is_option, fixed) {
            self.assert(attempt.succeeded, message);
            return if self.known(attempt.succeeded) == Some(false) { Err(Stop::Failed) } else { Ok(attempt.value) };
        }
        let has_failed = self.known(attempt.succeeded).map_or_else(|| !attempt.succeeded, |known| self.truth(!known));
        self.fail_if(has_failed, |lowerer| {
            let Some(error_ty) =
                lowerer.node_ty(call.method.receiver)?.referent().parts().last().filter(|_| !attempt.is_option)
            else {
                let word = |text: &[Datum]| {
                    if let [Datum::Host(text)] = text { text.get().cloned().unwrap_or_default() } else { String::new() }
                };
                return Err(lowerer.fail_with(
                    "expect",
                    &[lowerer.part(given.unwrap_or_default().referent(), 0)?],
                    word,
                ));
            };
            let (types, error) =
                ([&Ty::Host(HostTy::TEXT), error_ty].map(Self::shared_ty), lowerer.shared(&attempt.error)?);
            let name = format!("Result::{}", call.method.name);
            let call = HostCall {
                name,
                site: call.method.failure,
                effects: Effects::TRAP,
                result: Some(&Ty::Never),
                may_keep: false,
            };
            let operands: Vec<_> =
                given.map(|message| (message, &types[0])).into_iter().chain([(error, &types[1])]).collect();
            lowerer.call_host_with(
                Terms { message: fixed.map(str::to_owned), ..Terms::default() },
                call,
                None,
                &operands,
            )
        })?;
        Ok(attempt.value)
    }

    fn combinator(&mut self, call: &Call, attempt: Attempt<'a>, default: Option<Val>) -> Lowered {
        let (name, Attempt { is_option, succeeded, value, error }) = (call.method.name, attempt);
        let arguments = [self.exprs(call.method.arguments)?, Vec::from_iter(default)].concat();
        let [first, last] = [arguments.first(), arguments.last()].map(|argument| argument.cloned().unwrap_or_default());
        let on_success = |lowerer: &mut Self| {
            // An argument that is a fallback is not needed.
            lowerer.drop(&first);
            Ok(match name {
                "unwrap_or" | "unwrap_or_else" | "unwrap_or_default" => value.clone(),
                "map" => {
                    lowerer.apply_once(&first, [value.clone()]).map(|mapped| lowerer.success(is_option, mapped))?
                }
                "map_or" | "map_or_else" | "and_then" | "is_some_and" | "is_none_or" => {
                    lowerer.apply_once(&last, [value.clone()])?
                }
                "ok" => lowerer.some(value.clone()),
                "err" => (lowerer.drop(&value), lowerer.none()).1,
                "ok_or" | "ok_or_else" => lowerer.success(false, value.clone()),
                "copied" | "cloned" => lowerer.copy_referent(&value).map(|copy| lowerer.success(is_option, copy))?,
                "filter" => {
                    let is_kept = lowerer.holds_for(&first, &value)?;
                    lowerer.branch(
                        is_kept,
                        |lowerer| Ok(lowerer.some(value.clone())),
                        |lowerer| Ok((lowerer.drop(&value), lowerer.none()).1),
                    )?
                }
                _ => lowerer.success(is_option, value.clone()),
            })
        };
        let on_failure = |lowerer: &mut Self| {
            let given = if is_option { Vec::new() } else { vec![error.clone()] };
            Ok(match name {
                "unwrap_or" | "unwrap_or_default" | "map_or" | "or" => (lowerer.drop(&error), first.clone()).1,
                "unwrap_or_else" | "map_or_else" | "or_else" => lowerer.apply_once(&first, given)?,
                "map_err" => lowerer.apply_once(&first, given).map(|error| lowerer.failure(false, error))?,
                "ok" => (lowerer.drop(&error), lowerer.none()).1,
                "err" => lowerer.some(error.clone()),
                "ok_or" => lowerer.failure(false, first.clone()),
                "ok_or_else" => lowerer.apply_once(&first, []).map(|error| lowerer.failure(false, error))?,
                "is_some_and" | "is_none_or" => lowerer.truth(name == "is_none_or").into(),
                _ => lowerer.failure(is_option, error.clone()),
            })
        };
        self.branch(succeeded, on_success, on_failure)
    }

    /// Whether `predicate` holds for a reference to `value`.
    pub(super) fn holds_for(&mut self, predicate: &Val, value: &Val) -> Lowered<Expr<'a>> {
        let reference = self.shared(value)?;
        self.apply(predicate, [reference]).and_then(|holds| self.leaf(&holds))
    }

    pub(super) fn copy_referent(&mut self, reference: &Val) -> Lowered {
        let target = self.target(reference).ok_or_else(|| self.unreachable())?;
        let value = self.observe(&target)?;
        if value.has(&|part| part.shape().is_some_and(|shape| !shape.derives.contains(&"Clone"))) {
            return Err(
                self.refuse("copying a type that has its own `Clone`", "derive `Clone`, or write `map(|x| *x)`")
            );
        }
        self.duplicate(&value)
    }
}
