//! What is known of each value. Indices stay linear in the lanes for as long as they can, which decides most bounds checks
//! and turns loads into slices.

use overdub_arrays::Affine;
use overdub_ir::{Literal, Overflow, Scalar, ScalarOp, Type};

use super::memory::View;
use super::{Emitted, Emitter};
use crate::scalar;
use crate::text::Tensor;

#[derive(Clone)]
pub enum Number<'h> {
    Const(Literal),
    /// An integer that depends on the lanes, and fits its type in all of them.
    Linear(Affine, Scalar),
    Tensor(Tensor<'h>),
}

#[derive(Clone)]
pub enum Val<'h> {
    Scalar(Number<'h>),
    Tuple(Vec<Val<'h>>),
    /// A view or a buffer.
    View(View<'h>),
    /// A value of the host that nothing opens.
    Opaque,
}

impl<'h> Number<'h> {
    pub fn of(tensor: Tensor<'h>) -> Number<'h> {
        tensor.literal().map_or(Number::Tensor(tensor), Number::Const)
    }

    pub fn index(index: usize) -> Number<'h> {
        Number::Const((index as u64).into())
    }

    pub fn literal(&self) -> Option<Literal> {
        if let Number::Const(literal) = self { Some(*literal) } else { None }
    }

    pub fn ty(&self) -> Scalar {
        match self {
            Number::Const(literal) => literal.ty(),
            Number::Linear(_, ty) => *ty,
            Number::Tensor(tensor) => tensor.ty(),
        }
    }

    pub fn affine(&self) -> Option<Affine> {
        match self {
            Number::Const(literal) if literal.ty().is_int() => {
                Some(Affine::constant(literal.as_int()?.try_into().ok()?))
            }
            Number::Linear(affine, _) => Some(affine.clone()),
            _ => None,
        }
    }
}

impl<'h> Val<'h> {
    pub fn into_number(self) -> Number<'h> {
        let Val::Scalar(number) = self else { unreachable!("the IR is verified") };
        number
    }

    pub fn blank(ty: &Type) -> Val<'h> {
        match ty {
            Type::Scalar(ty) => Val::Scalar(Number::Const(Literal::from_bits(*ty, 0))),
            Type::Tuple(tuple) => Val::Tuple(tuple.fields().iter().map(Val::blank).collect()),
            _ => ty.element().map_or(Val::Opaque, |element| Val::View(View::empty(element))),
        }
    }

    /// The value of a plain type with these scalars.
    pub fn assemble(ty: &Type, leaves: &mut dyn Iterator<Item = Number<'h>>) -> Val<'h> {
        match ty {
            Type::Tuple(tuple) => Val::Tuple(tuple.fields().iter().map(|field| Val::assemble(field, leaves)).collect()),
            _ => leaves.next().map_or_else(|| Val::blank(ty), Val::Scalar),
        }
    }

    /// Its scalars, and the bounds of its views.
    pub fn numbers(&mut self) -> Vec<&mut Number<'h>> {
        match self {
            Val::Scalar(number) => vec![number],
            Val::Tuple(fields) => fields.iter_mut().flat_map(Val::numbers).collect(),
            Val::View(view) => vec![&mut view.start, &mut view.len],
            Val::Opaque => Vec::new(),
        }
    }

    /// Whether its views are of the same memory as those of `other`, or of none.
    pub fn fits_into(&self, other: &Val<'h>) -> bool {
        match (self, other) {
            (Val::Tuple(own), Val::Tuple(other)) => own.iter().zip(other).all(|(own, other)| own.fits_into(other)),
            (Val::View(own), Val::View(other)) => own.columns.is_empty() || own.columns == other.columns,
            _ => true,
        }
    }
}

impl<'h> Emitter<'h, '_> {
    pub(super) fn tensor(&self, number: &Number<'h>) -> Tensor<'h> {
        match number {
            Number::Const(literal) => self.hlo.constant(*literal),
            Number::Linear(affine, ty) => {
                let rank = affine.variables().max().map_or(0, |last| last + 1);
                self.hlo.position(affine, &self.lanes[..rank]).convert(*ty)
            }
            Number::Tensor(tensor) => *tensor,
        }
    }

    /// `affine`, if it fits `ty` in every lane.
    pub(super) fn linear(&self, affine: Affine, ty: Scalar) -> Option<Number<'h>> {
        let (affine, (least, greatest)) = (affine.within(&self.lanes), ty.int_range());
        // So far from the ends of `i64`, no sum or difference of two can wrap.
        let range = least.max(-(1 << 60))..=greatest.min(1 << 60);
        affine.bounds(&self.lanes).iter().all(|bound| range.contains(bound)).then(|| match affine.as_constant() {
            Some(constant) => Number::Const(Literal::from_int(ty, constant.into())),
            None => Number::Linear(affine, ty),
        })
    }

    /// The result, if it follows from the linear forms of two integers.
    fn fold(&self, op: ScalarOp, operands: &[Number<'h>]) -> Option<Number<'h>> {
        let [a, b] = operands else { return None };
        let (ty, a, b) = (
            a.ty(),
            self.linear(a.affine()?, Scalar::I64)?.affine()?,
            self.linear(b.affine()?, Scalar::I64)?.affine()?,
        );
        let [least, greatest] = a.clone().plus(-1, &b).bounds(&self.lanes);
        let decided = |always: bool, never: bool| (always || never).then_some(Number::Const(always.into()));
        match op {
            ScalarOp::Add => self.linear(a.plus(1, &b), ty),
            ScalarOp::Sub => self.linear(a.plus(-1, &b), ty),
            ScalarOp::Mul => {
                let (factor, other) =
                    a.as_constant().map(|factor| (factor, &b)).or(b.as_constant().map(|factor| (factor, &a)))?;
                let fits = other.bounds(&self.lanes).iter().all(|bound| (bound * i128::from(factor)).abs() < 1 << 60);
                self.linear(Affine::default().plus(factor, other), ty).filter(|_| fits)
            }
            ScalarOp::Lt => decided(greatest < 0, least >= 0),
            ScalarOp::Le => decided(greatest <= 0, least > 0),
            ScalarOp::Gt => decided(least > 0, greatest <= 0),
            ScalarOp::Ge => decided(least >= 0, greatest < 0),
            ScalarOp::Eq => decided([least, greatest] == [0; 2], least > 0 || greatest < 0),
            ScalarOp::Ne => decided(least > 0 || greatest < 0, [least, greatest] == [0; 2]),
            _ => None,
        }
    }

    pub(super) fn apply(&self, op: ScalarOp, operands: &[Number<'h>], overflow: Overflow) -> Emitted<Number<'h>> {
        let literals: Option<Vec<Literal>> = operands.iter().map(Number::literal).collect();
        if let Some(Ok(literal)) = literals.and_then(|literals| op.evaluate(&literals, overflow)) {
            return Ok(Number::Const(literal));
        }
        if let (ScalarOp::Select, Some(test)) = (op, operands[0].literal()) {
            return Ok(operands[2 - test.bits() as usize].clone());
        }
        if let Some(number) = self.fold(op, operands) {
            return Ok(number);
        }
        let tensors: Vec<_> = operands.iter().map(|operand| self.tensor(operand)).collect();
        Ok(Number::of(scalar::apply(op, &tensors, overflow)?))
    }

    /// An op on two operands that wraps.
    pub(super) fn binary(&self, op: ScalarOp, a: &Number<'h>, b: &Number<'h>) -> Emitted<Number<'h>> {
        self.apply(op, &[a.clone(), b.clone()], Overflow::Wrap)
    }

    pub(super) fn cast(&self, number: Number<'h>, to: Scalar) -> Number<'h> {
        match &number {
            Number::Const(literal) => Number::Const(literal.cast(to)),
            Number::Linear(affine, _)
                if to.is_int()
                    && let Some(linear) = self.linear(affine.clone(), to) =>
            {
                linear
            }
            _ => Number::Tensor(scalar::cast(self.tensor(&number), to)),
        }
    }

    /// `then` in the lanes where `test` holds, and `otherwise` in the rest.
    pub(super) fn choose(&self, test: Tensor<'h>, then: &Val<'h>, otherwise: &Val<'h>) -> Emitted<Val<'h>> {
        let mut chosen = match (then, otherwise) {
            (Val::Tuple(then), Val::Tuple(otherwise)) => {
                let fields = then.iter().zip(otherwise).map(|(then, otherwise)| self.choose(test, then, otherwise));
                return fields.collect::<Emitted<_>>().map(Val::Tuple);
            }
            _ if then.fits_into(otherwise) => otherwise.clone(),
            _ if otherwise.fits_into(then) => then.clone(),
            _ => {
                return self
                    .refuse("StableHLO can't choose between two arrays' memory", "choose between their elements");
            }
        };
        let (mut then, mut otherwise) = (then.clone(), otherwise.clone());
        for (number, (a, b)) in chosen.numbers().into_iter().zip(then.numbers().into_iter().zip(otherwise.numbers())) {
            let is_same =
                a.affine().is_some() && a.affine() == b.affine() || a.literal().is_some() && a.literal() == b.literal();
            *number = if is_same { a.clone() } else { Number::Tensor(test.select(self.tensor(a), self.tensor(b))) };
        }
        Ok(chosen)
    }
}
