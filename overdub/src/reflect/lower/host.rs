//! Host calls: whatever has no IR runs in a thunk that rustc compiled.

use std::sync::Arc;

use overdub_ir::{self as ir, Access, Datum, Effects, Error, ErrorKind, Expr, Host, Op, Signature, Type, Value};

use super::place::Place;
use super::value::{Origin, Tag, Val};
use super::{Lowered, Lowerer, Stop, mutable_referent};
use crate::data::ty::{Form, HostTy, Ty};
use crate::reflect::syntax::{Format, Kind, Node, Purpose};
use crate::reflect::thunk::{self, Terms, Thunk};

pub(super) struct HostCall<'t> {
    pub name: String,
    pub site: Option<usize>,
    pub effects: Effects,
    pub result: Option<&'t Ty>,
    /// Whether the callee is one that might keep a `'static` reference.
    pub may_keep: bool,
}

/// The receiver of a method.
pub(super) struct Receiver<'t> {
    pub value: Val,
    pub ty: &'t Ty,
    /// Where to put it back, if the method may change it.
    pub home: Option<Place>,
}

/// Whether a `&mut` in `ty` can be written through, other than the one that `ty` is.
fn hides_mutable(ty: &Ty) -> bool {
    ty.parts().any(|part| {
        !matches!(ty, Ty::Ref(Access::Shared, _)) && (mutable_referent(part).is_some() || hides_mutable(part))
    })
}

impl<'a> Lowerer<'a, '_> {
    /// Makes a host call on `arguments`, which `nodes` gave, and drops what it took.
    pub(super) fn call_host_on(
        &mut self,
        call: HostCall<'_>,
        receiver: Option<Receiver<'_>>,
        arguments: Vec<Val>,
        nodes: &[Node],
    ) -> Lowered {
        let types = nodes.iter().map(|node| self.node_ty(node)).collect::<Lowered<Vec<_>>>()?;
        let result = self.call_host(call, receiver, &arguments.iter().cloned().zip(types).collect::<Vec<_>>())?;
        for (argument, node) in arguments.iter().zip(nodes) {
            // No one else has the handle that was made for a string literal.
            let is_literal =
                matches!(node.2, Kind::Constant) && argument.child(0).tag() == Some(&Tag::Host(HostTy::TEXT));
            self.drop(if is_literal { argument.referent() } else { argument });
        }
        Ok(result)
    }

    /// Makes a host call, which gets copies of the operands.
    pub(super) fn call_host(
        &mut self,
        call: HostCall<'_>,
        receiver: Option<Receiver<'_>>,
        operands: &[(Val, &Ty)],
    ) -> Lowered {
        self.call_host_with(Terms::default(), call, receiver, operands)
    }

    pub(super) fn call_host_with(
        &mut self,
        terms: Terms,
        call: HostCall<'_>,
        receiver: Option<Receiver<'_>>,
        operands: &[(Val, &Ty)],
    ) -> Lowered {
        let Some(thunk) = call.site.and_then(|site| self.request.function.witness.thunks.get(&site)).cloned() else {
            let remedy = "move it into an unannotated function that takes and returns types with `Reflect`";
            return Err(self.refuse(format!("`{}` on these operands", call.name), remedy));
        };
        self.call_thunk(thunk, terms, call, receiver, operands)
    }

    pub(super) fn call_thunk(
        &mut self,
        thunk: Arc<Thunk>,
        mut terms: Terms,
        call: HostCall<'_>,
        receiver: Option<Receiver<'_>>,
        operands: &[(Val, &Ty)],
    ) -> Lowered {
        let name = call.name;
        let all: Vec<(Val, &Ty)> = receiver
            .iter()
            .map(|receiver| (receiver.value.clone(), receiver.ty))
            .chain(operands.iter().cloned())
            .collect();
        // A copy would have other strides, on which even the result of `sum` depends.
        if all.iter().map(|operand| operand.1).chain(call.result).any(Ty::holds_strided) {
            let remedy = "index the array, annotate the callee, or make this call outside the function";
            return Err(self.refuse(format!("a host call of `{name}` with an array of ndarray's"), remedy));
        }
        let gives_mutable = call.result.is_some_and(|ty| ty.holds_reference(Some(Access::Mutable)));
        if gives_mutable || all.iter().any(|operand| hides_mutable(operand.1)) {
            let remedy = "annotate the callee, or pass each `&mut` on its own and return values";
            return Err(self
                .refuse(format!("a host call of `{name}` with a `&mut` in its result or inside an operand"), remedy));
        }
        // What the callee may change comes back as further results, in this order.
        let home = receiver.and_then(|receiver| Some((receiver.home?, receiver.ty)));
        let (mut values, mut consumed) = (Vec::new(), Vec::new());
        let mut changed: Vec<(Place, &Ty)> = Vec::new();
        for (place, (value, ty)) in all.iter().enumerate() {
            let outlet = home.clone().filter(|_| place == 0).or_else(|| self.target(value).zip(mutable_referent(ty)));
            if let Some((target @ Place::Cell(..), Ty::Host(HostTy { is_copy: false, .. }))) = &outlet {
                consumed.push((values.len(), target.clone()));
            }
            changed.extend(outlet);
            let snapshot = self.snapshot(value)?;
            terms.may_be_kept.push(call.may_keep && self.may_be_static(&snapshot, &name)?);
            self.flatten(&snapshot, ty, Form::Borrowed, &mut values)?;
        }
        let mut types = Vec::new();
        for ty in call.result.into_iter().chain(changed.iter().map(|changed| changed.1)) {
            types.extend(self.flat_types(ty, Form::Owned)?);
        }
        terms.changes_receiver = home.is_some();
        // Borrowed elements come back as copies, which last until the outermost call ends.
        let returned = types
            .iter()
            .map(|ty| if let Type::View(element, _) = ty { Type::Buffer(element.clone()) } else { ty.clone() });
        let signature = Signature::new(values.iter().map(|&value| self.ir.ty(value)), returned);
        let refusal = self.program.reason_by_name(&name);
        let host = Host::new(name, signature, call.effects, move |operands, output| {
            thunk::run(&*thunk, &terms, operands, output)
        });
        let host = host.refused_for(refusal);
        let results = self.ir.push(Op::Call(
            ir::Callee::Host(host.consuming(consumed.iter().map(|consumed| consumed.0))),
            values.into(),
        ));
        if call.result == Some(&Ty::Never) {
            return Err(Stop::Failed);
        }
        let viewed = |(result, ty): (Value, &Type)| {
            if let Type::View(..) = ty { self.ir.value(result).view().share().id() } else { result }
        };
        let mut results = results.into_iter().zip(&types).map(viewed).collect::<Vec<_>>().into_iter();
        let result = call.result.map_or(Val::unit(), |ty| self.unflatten(ty, Form::Owned, &mut results));
        for (_, target) in consumed {
            self.put(&target, &Val::Unset)?;
        }
        for (target, ty) in changed {
            self.write(&target, self.unflatten(ty, Form::Owned, &mut results))?;
        }
        Ok(result)
    }

    /// Whether a reference in `value` may be `'static` in the native function. Its copy is then kept for ever, which is
    /// bounded for constants, and for strings by their count.
    fn may_be_static(&self, value: &Val, callee: &str) -> Lowered<bool> {
        let is_text = |part: &Val| part.child(0).tag() == Some(&Tag::Host(HostTy::TEXT));
        let is_kept = value.origin() == Origin::Lasting;
        if is_kept && !self.is_constant(value) && value.has(&|part| part.is_reference() && !is_text(part)) {
            let remedy = "copy the value into a variable, and pass a reference to that";
            return Err(
                self.refuse(format!("a host call of `{callee}` with a reference that may be `'static`"), remedy)
            );
        }
        Ok(is_kept)
    }

    /// Whether rustc might have evaluated `value` at compile time.
    pub(super) fn is_constant(&self, value: &Val) -> bool {
        /// Past this depth, a computation is taken to be constant.
        const DEPTH: usize = 8;
        !value.has(&|leaf| matches!(leaf, Val::Leaf(leaf) if !self.is_made_of_constants(*leaf, DEPTH)))
    }

    fn is_made_of_constants(&self, value: Value, depth: usize) -> bool {
        self.constant_copies.contains(&value)
            || self.ir.definition(value).is_some_and(|op| {
                let is_computed = op.regions().is_empty() && !matches!(op, Op::Call(..) | Op::Alloc(..));
                is_computed
                    && op.operands().iter().all(|&operand| depth == 0 || self.is_made_of_constants(operand, depth - 1))
            })
    }

    pub(super) fn format(&mut self, format: &'static Format) -> Lowered {
        let Some(is_enabled) = format.is_enabled else { return self.formatted(format) };
        let (name, result) = (format!("whether {} is on", format.name), Ty::Scalar(ir::Scalar::Bool, false));
        let call =
            HostCall { name, site: Some(is_enabled), effects: Effects::READ, result: Some(&result), may_keep: false };
        // The thunk can be made only if the operands' types can cross.
        format.arguments.iter().try_for_each(|node| self.node_ty(node).map(drop))?;
        let is_enabled = self.call_host(call, None, &[]).and_then(|answer| self.leaf(&answer))?;
        self.when(is_enabled, |lowerer| lowerer.formatted(format).map(drop)).map(|()| Val::unit())
    }

    fn formatted(&mut self, format: &'static Format) -> Lowered {
        self.scoped(|lowerer| {
            lowerer.owning_temporaries(|lowerer| {
                let arguments = lowerer.exprs(format.arguments)?;
                let is_users = |ty: &Ty| {
                    matches!(ty, Ty::Record(shape, ..) if shape.module != "core")
                        || matches!(ty, Ty::Host(host) if *host != HostTy::TEXT)
                };
                let runs_user_code = format
                    .arguments
                    .iter()
                    .any(|node| lowerer.known_ty(node.1).is_some_and(|ty| ty.find(&is_users).is_some()));
                let (effects, result) = match format.purpose {
                    Purpose::Output => (Effects::IO | Effects::TRAP, None),
                    Purpose::Text => {
                        (if runs_user_code { Effects::all() } else { Effects::empty() }, Some(Ty::Host(HostTy::TEXT)))
                    }
                    Purpose::Failure => (Effects::TRAP, Some(Ty::Never)),
                };
                let call = HostCall {
                    name: format.name.into(),
                    site: Some(format.site),
                    effects,
                    result: result.as_ref(),
                    may_keep: false,
                };
                lowerer.at_print(format.name, |lowerer, printer| {
                    if printer.is_none() {
                        return lowerer.call_host_on(call, None, arguments, format.arguments);
                    }
                    let types =
                        format.arguments.iter().map(|node| lowerer.node_ty(node)).collect::<Lowered<Vec<_>>>()?;
                    let (terms, call) =
                        (Terms { printer, ..Terms::default() }, HostCall { effects: Effects::all(), ..call });
                    lowerer.call_host_with(terms, call, None, &arguments.into_iter().zip(types).collect::<Vec<_>>())
                })
            })
        })
    }

    /// A second handle to a host value, which is immutable and so can be shared.
    pub(super) fn clone_host(&mut self, value: &Val, host: HostTy) -> Lowered {
        let Val::Leaf(handle) = value.child(0) else { return Ok(value.clone()) };
        let clone = Host::new("clone", Signature::new([host.ir()], [host.ir()]), Effects::empty(), |value, _| {
            Ok(value.to_vec())
        });
        Ok(value.with_children([self.ir.emit(Op::Call(ir::Callee::Host(clone), [handle][..].into())).into()]))
    }

    pub(super) fn texts_are_equal(&self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        let text = |datum: &Datum| if let Datum::Host(value) = datum { value.get::<String>().cloned() } else { None };
        let signature = Signature::new([HostTy::TEXT.ir(), HostTy::TEXT.ir()], [Type::BOOL]);
        let equal = Host::new("str::eq", signature, Effects::empty(), move |texts, _| {
            Ok(vec![(text(&texts[0]) == text(&texts[1])).into()])
        });
        self.ir.emit(Op::Call(ir::Callee::Host(equal), [a.id(), b.id()][..].into()))
    }

    /// Fails with a message that `word` makes from the values of `operands`.
    pub(super) fn fail_with(&self, name: &str, operands: &[Expr<'a>], word: fn(&[Datum]) -> String) -> Stop {
        let signature = Signature::new(operands.iter().map(|operand| self.ir.ty(operand.id())), []);
        let host = Host::new(name, signature, Effects::TRAP, move |values, _| {
            Err(Error::new(ErrorKind::Failed, word(values)))
        });
        self.ir.push(Op::Call(ir::Callee::Host(host), operands.iter().map(|operand| operand.id()).collect()));
        Stop::Failed
    }
}
