//! Operators: on scalars, through annotated and derived impls, and else on the host.

use overdub_ir::{Access, Effects, Expr, ScalarOp};

use super::host::HostCall;
use super::value::{Tag, Val};
use super::{Lowered, Lowerer};
use crate::CallKind;
use crate::data::ty::{HostTy, Ty};
use crate::reflect::syntax::Node;
use crate::reflect::witness::Nature;

/// Each operator with its op, its trait and its method.
const OPERATORS: [(&str, ScalarOp, &str, &str); 16] = {
    use ScalarOp::*;
    [
        ("+", Add, "Add", "add"),
        ("-", Sub, "Sub", "sub"),
        ("*", Mul, "Mul", "mul"),
        ("/", Div, "Div", "div"),
        ("%", Rem, "Rem", "rem"),
        ("&", And, "BitAnd", "bitand"),
        ("|", Or, "BitOr", "bitor"),
        ("^", Xor, "BitXor", "bitxor"),
        ("<<", Shl, "Shl", "shl"),
        (">>", Shr, "Shr", "shr"),
        ("==", Eq, "PartialEq", "eq"),
        ("!=", Ne, "PartialEq", "ne"),
        ("<", Lt, "PartialOrd", "lt"),
        ("<=", Le, "PartialOrd", "le"),
        (">", Gt, "PartialOrd", "gt"),
        (">=", Ge, "PartialOrd", "ge"),
    ]
};

fn operator(spelling: &str) -> (ScalarOp, &'static str, &'static str) {
    let (_, op, of_trait, method) =
        OPERATORS.into_iter().find(|known| known.0 == spelling).expect("the macro knows it too");
    (op, of_trait, method)
}

/// The op of the method `name` of an operator's trait.
pub(super) fn op_of_method(of_trait: &str, name: &str) -> Option<ScalarOp> {
    OPERATORS.into_iter().find(|known| (known.2, known.3) == (of_trait, name)).map(|known| known.1)
}

impl<'a> Lowerer<'a, '_> {
    /// `op` on scalars or complex numbers, or on references to them.
    pub(super) fn arithmetic(&mut self, op: ScalarOp, operands: &[Val]) -> Lowered<Option<Val>> {
        let operands = operands
            .iter()
            .map(|operand| self.snapshot(operand).map(|value| value.referent().clone()))
            .collect::<Lowered<Vec<_>>>()?;
        if operands.iter().any(|operand| operand.tag().is_some() && !operand.is_unit()) {
            return self.complex_arithmetic(op, &operands);
        }
        let leaves = operands.iter().map(|operand| self.leaf(operand).map(Expr::id)).collect::<Lowered<Vec<_>>>()?;
        let types: Option<Vec<_>> = leaves.iter().map(|&leaf| self.ir.scalar(leaf)).collect();
        Ok(types
            .and_then(|types| op.result_type(&types))
            .and_then(|_| op.with(&leaves))
            .map(|op| self.ir.emit(op).into()))
    }

    /// Calls the impl of an operator that isn't built in.
    fn overloaded(
        &mut self,
        of_trait: &str,
        method: &str,
        operands: &[(Val, &Ty)],
        site: Option<usize>,
        result: Option<&Ty>,
    ) -> Lowered {
        let types: Vec<&Ty> = operands.iter().map(|operand| operand.1).collect();
        if let Some(instance) = self.annotated_impl(of_trait, method, &types, None) {
            return self.call_annotated(instance, operands.iter().map(|operand| operand.0.clone()).collect());
        }
        let is_text = types.iter().all(|ty| *ty.referent() == Ty::Host(HostTy::TEXT));
        let effects = if is_text { Effects::READ } else { Effects::all() };
        let call = HostCall { name: format!("{of_trait}::{method}"), site, effects, result, may_keep: !is_text };
        let result = self.call_host(call, None, operands)?;
        operands.iter().for_each(|operand| self.drop(&operand.0));
        Ok(result)
    }

    pub(super) fn unary(&mut self, spelling: &str, operand: Node, site: Option<usize>, node: Node) -> Lowered {
        let (op, of_trait, method) =
            if spelling == "-" { (ScalarOp::Neg, "Neg", "neg") } else { (ScalarOp::Not, "Not", "not") };
        let value = self.expr(operand)?;
        let (hooked, values) = (self.operator_site(method, CallKind::Operator, &[operand], node.1), [value.clone()]);
        self.at_site(hooked, &values, |lowerer| match lowerer.arithmetic(op, &values)? {
            Some(result) => Ok(result),
            None => {
                let (operands, result) = ([(value, lowerer.node_ty(operand)?)], lowerer.node_ty(node)?);
                lowerer.overloaded(of_trait, method, &operands, site, Some(result))
            }
        })
    }

    pub(super) fn binary(&mut self, left: Node, spelling: &str, right: Node, site: usize, node: Node) -> Lowered {
        let (op, of_trait, method) = operator(spelling);
        if of_trait.starts_with("Partial") {
            return self.comparison(left, spelling, right, site);
        }
        let operands = [self.expr(left)?, self.expr(right)?];
        let hooked = self.operator_site(method, CallKind::Operator, &[left, right], node.1);
        self.at_site(hooked, &operands, |lowerer| {
            if let Some(result) = lowerer.arithmetic(op, &operands)? {
                return Ok(result);
            }
            let [a, b] = operands.clone();
            let operands = [(a, lowerer.node_ty(left)?), (b, lowerer.node_ty(right)?)];
            lowerer.overloaded(of_trait, method, &operands, Some(site), Some(lowerer.node_ty(node)?))
        })
    }

    pub(super) fn compound(&mut self, target: Node, spelling: &str, value: Node, site: usize) -> Lowered<()> {
        let (op, of_trait, method) = operator(spelling);
        let (target_ty, value_ty, value_node) = (self.node_ty(target)?, self.node_ty(value)?, value);
        let is_concrete =
            target.1.is_some_and(|slot| self.request.function.witness.slots[slot].nature == Nature::Concrete);
        // On two scalars the right side comes first. Anything else is a call, whose receiver does.
        let (place, value) = if let (Ty::Scalar(..), Ty::Scalar(..), true) = (target_ty, value_ty, is_concrete) {
            let value = self.expr(value)?;
            (self.place_for(target, Access::Mutable)?, value)
        } else {
            (self.place_for(target, Access::Mutable).and_then(|place| self.checked(place))?, self.expr(value)?)
        };
        let (old, name) = (self.observe(&place)?, format!("{method}_assign"));
        if let (Ty::Scalar(..), Ty::Scalar(..)) = (target_ty, value_ty.referent()) {
            let (hooked, operands) =
                (self.operator_site(method, CallKind::Operator, &[target, value_node], target.1), [old, value]);
            let result = self.at_site(hooked, &operands, |lowerer| {
                lowerer
                    .arithmetic(op, &operands)?
                    .ok_or_else(|| lowerer.refuse("this operator", "use scalars of one type"))
            })?;
            return self.write(&place, result);
        }
        let hooked = self.operator_site(&name, CallKind::Operator, &[target, value_node], None);
        let lent = if hooked.is_some() { self.borrow(&place, Access::Mutable)? } else { Val::Unset };
        let assigned = self.at_site(hooked, &[lent, value.clone()], |lowerer| {
            if let Some(result) = lowerer.arithmetic(op, &[old, value.clone()])? {
                return lowerer.write(&place, result).map(|()| Val::unit());
            }
            let receiver_ty = Ty::Ref(Access::Mutable, target_ty.clone().into());
            let operands = [(lowerer.borrow(&place, Access::Mutable)?, &receiver_ty), (value, value_ty)];
            lowerer.overloaded(&format!("{of_trait}Assign"), &name, &operands, Some(site), None).map(|_| Val::unit())
        });
        assigned.map(drop)
    }

    fn comparison(&mut self, left: Node, spelling: &str, right: Node, site: usize) -> Lowered {
        let mut operand = |node| self.place(node).and_then(|place| self.borrow(&place, Access::Shared));
        let operands = [operand(left)?, operand(right)?];
        let hooked = self.operator_site(operator(spelling).2, CallKind::Comparison, &[left, right], None);
        self.at_site(hooked, &operands, |lowerer| lowerer.compared([left, right], spelling, operands.clone(), site))
    }

    fn compared(&mut self, [left, right]: [Node; 2], spelling: &str, [a, b]: [Val; 2], site: usize) -> Lowered {
        let (op, of_trait, method) = operator(spelling);
        if a.referent().tag().is_none() && b.referent().tag().is_none() {
            return self
                .arithmetic(op, &[a, b])?
                .ok_or_else(|| self.refuse("this comparison", "compare scalars of one type"));
        }
        let (left_ty, right_ty) = (self.node_ty(left)?, self.node_ty(right)?);
        let element = |ty: &'static Ty| match ty.referent() {
            Ty::Array(element, _) | Ty::Slice(element) | Ty::Vec(element) => (true, &**element),
            ty => (false, ty),
        };
        if element(left_ty) == element(right_ty) && Self::derives(left_ty, of_trait) {
            return Ok(match op {
                ScalarOp::Eq => self.structurally_equal(&a, &b)?,
                ScalarOp::Ne => !self.structurally_equal(&a, &b)?,
                _ => self.structural_order(&a, &b).map(|order| Self::holds(op, order))?,
            }
            .into());
        }
        // std's impls on references forward to those on their referents.
        let depth = left_ty.reference_depth();
        let (types, plain) =
            ([left_ty, right_ty].map(|ty| Self::shared_ty(ty.referent())), depth == right_ty.reference_depth());
        let basis = if of_trait == "PartialEq" { "eq" } else { "partial_cmp" };
        let find = |method| self.annotated_impl(of_trait, method, &[&types[0], &types[1]], None).filter(|_| plain);
        if let Some(instance) = find(method) {
            return self.call_annotated(instance, vec![a, b]);
        }
        if let Some(instance) = find(basis).filter(|instance| !instance.may_have_sibling(method)) {
            let answer = self.call_annotated(instance, vec![a, b])?;
            return Ok(if op == ScalarOp::Ne {
                !self.leaf(&answer)?
            } else {
                Self::holds(op, self.order_in(&answer)?)
            }
            .into());
        }
        let types = [left_ty, right_ty].map(Self::shared_ty);
        let result = Ty::Scalar(overdub_ir::Scalar::Bool, false);
        self.overloaded(of_trait, method, &[(a, &types[0]), (b, &types[1])], Some(site), Some(&result))
    }

    /// Whether every type in `ty` has std's or a derived impl of the trait, which lowering can then write out.
    pub(super) fn derives(ty: &Ty, of_trait: &str) -> bool {
        let is_opaque = |part: &Ty| match part {
            Ty::Record(shape, ..) => !shape.derives.contains(&of_trait),
            Ty::Host(host) => *host != HostTy::TEXT || of_trait.contains("Ord"),
            Ty::Slice(_) | Ty::Vec(_) => of_trait.contains("Ord"),
            Ty::Array(..) => of_trait.contains("Ord") && part.is_long_array(),
            _ => false,
        };
        ty.find(&is_opaque).is_none()
    }

    /// Whether two snapshots are equal, field by field.
    pub(super) fn structurally_equal(&mut self, a: &Val, b: &Val) -> Lowered<Expr<'a>> {
        let (a, b) = (a.referent(), b.referent());
        match (a.tag(), b.tag()) {
            _ if *a == Val::Unset || *b == Val::Unset => Ok(self.truth(true)),
            (None, None) => Ok(self.leaf(a)?.eq(self.leaf(b)?)),
            (Some(Tag::Host(HostTy::TEXT)), _) => Ok(self.texts_are_equal(self.part(a, 0)?, self.part(b, 0)?)),
            (Some(Tag::Elements(..)), _) | (_, Some(Tag::Elements(..))) => self.sequences_are_equal(a, b),
            (Some(Tag::Record(shape)), _) if shape.is_enum => {
                let tag = self.part(a, 0)?;
                let mut equal = tag.eq(self.part(b, 0)?);
                for variant in (0..shape.variants.len()).filter(|&variant| !shape.variants[variant].fields.is_empty()) {
                    let compare = |lowerer: &mut Self| {
                        lowerer.structurally_equal(&a.child(variant + 1), &b.child(variant + 1)).map(Val::from)
                    };
                    let is_it = self.both(equal, self.has_tag(tag, variant));
                    equal = self.branch(is_it, compare, |_| Ok(equal.into())).and_then(|equal| self.leaf(&equal))?;
                }
                Ok(equal)
            }
            (Some(Tag::Record(_) | Tag::Array(_)), _) => {
                let all = self.truth(a.children().len() == b.children().len());
                a.children()
                    .iter()
                    .zip(b.children())
                    .try_fold(all, |all, (a, b)| self.structurally_equal(a, b).map(|equal| self.both(all, equal)))
            }
            _ => Err(self.refuse("this comparison", "compare them in an unannotated callee")),
        }
    }

    /// How two snapshots compare, field by field: an `i8` that is -1, 0, 1, or 2 if they have no order.
    pub(super) fn structural_order(&mut self, a: &Val, b: &Val) -> Lowered<Expr<'a>> {
        let (a, b, ir) = (a.referent(), b.referent(), self.ir);
        let (number, equal) = (|order: i8| ir.emit_literal(order), ir.emit_literal(0_i8));
        match a.tag() {
            _ if *a == Val::Unset || *b == Val::Unset => Ok(equal),
            None => {
                let (a, b) = (self.leaf(a)?, self.leaf(b)?);
                Ok(a.lt(b).select(number(-1), a.gt(b).select(number(1), a.eq(b).select(equal, number(2)))))
            }
            Some(Tag::Record(shape)) if shape.is_enum => {
                let (tag, numbers) = (self.part(a, 0)?, shape.variants.iter().map(|variant| variant.discriminant));
                if !numbers.is_sorted() {
                    return Err(self
                        .refuse("ordering an enum with its own discriminants", "compare the numbers that `as` gives"));
                }
                let mut within = equal;
                for variant in 0..shape.variants.len() {
                    within = self
                        .has_tag(tag, variant)
                        .select(self.structural_order(&a.child(variant + 1), &b.child(variant + 1))?, within);
                }
                let between = self.structural_order(&a.child(0), &b.child(0))?;
                Ok(between.eq(0).select(within, between))
            }
            Some(Tag::Record(_) | Tag::Array(_)) => {
                a.children().iter().zip(b.children()).rev().try_fold(equal, |later, (a, b)| {
                    self.structural_order(a, b).map(|order| order.eq(0).select(later, order))
                })
            }
            _ => Err(self.refuse("ordering these values", "compare scalars, or use `min_by` and `max_by`")),
        }
    }

    /// Whether the comparison `op` holds, given an order as [`structural_order`](Self::structural_order) has it.
    fn holds(op: ScalarOp, order: Expr<'a>) -> Expr<'a> {
        match op {
            ScalarOp::Lt => order.eq(-1),
            ScalarOp::Le => order.le(0),
            ScalarOp::Gt => order.eq(1),
            _ => order.eq(0) | order.eq(1),
        }
    }
}
