//! The methods and conversions of scalars.

use overdub_ir::{Access, Builder, Expr, Scalar};

use super::super::methods::Call;
use super::super::value::{Tag, Val};
use super::super::{Lowered, Lowerer};
use super::is_among;
use crate::data::ty::Ty;
use crate::reflect::names::Name;
use crate::reflect::numbers::{self, Outcome};
use crate::reflect::witness::Nature;

/// The scalars in the arguments of these types, if there is nothing else in them.
fn operand_types<'t>(types: impl IntoIterator<Item = &'t Ty>) -> Option<Vec<Scalar>> {
    types.into_iter().map(|ty| if let Ty::Scalar(scalar, _) = ty.referent() { Some(*scalar) } else { None }).collect()
}

/// Whether the method has IR on operands of these types.
fn exists(name: &str, types: &[Scalar], nature: Nature) -> bool {
    let ir = Builder::new(name, types.iter().map(|&ty| ty.into()));
    let operands: Vec<Expr<'_>> = (0..types.len()).map(|place| ir.param(place)).collect();
    match nature {
        Nature::Concrete => numbers::method(types[0], name, &operands).is_some(),
        Nature::Float => numbers::float_trait(&ir, types[0], name, &operands).is_some(),
        Nature::Parameter => false,
    }
}

/// Whether a type of another crate may have an inherent method of this name and these parameters.
pub(in super::super) fn may_be_std_method(name: &str, types: &[&Ty]) -> bool {
    let Some(Ty::Scalar(..)) = types.first().map(|ty| ty.referent()) else { return true };
    let families = "is_ to_ checked_ wrapping_ saturating_ overflowing_ strict_ unbounded_ unchecked_ carrying_ \
        borrowing_ widening_ escape_ encode_ make_ eq_ len_ then classify abs_sub";
    families.split_whitespace().any(|family| name.starts_with(family))
        || operand_types(types.iter().copied()).is_some_and(|types| exists(name, &types, Nature::Concrete))
}

impl<'a> Lowerer<'a, '_> {
    fn outcome(&self, outcome: Outcome<'a>) -> Val {
        match outcome {
            Outcome::Scalar(scalar) => scalar.into(),
            Outcome::Tuple(fields) => Val::tuple(fields.into_iter().map(Val::from)),
            Outcome::Array(bytes) => Tag::Array(Ty::Scalar(Scalar::U8, false)).of(bytes.into_iter().map(Val::from)),
            Outcome::Option { is_some, value } => self.option(is_some, value.into()),
            Outcome::Ordering(order) => self.ordering(order),
            Outcome::PartialOrdering { is_some, order } => self.option(is_some, self.ordering(order)),
        }
    }

    /// The scalars in `values`, which may be behind references or in arrays.
    fn scalars_in(&mut self, values: &[Val]) -> Lowered<Option<Vec<Expr<'a>>>> {
        let mut scalars = Vec::new();
        for value in values {
            let value = self.snapshot(value)?;
            match (value.referent().tag(), value.referent()) {
                (Some(Tag::Array(Ty::Scalar(..))), array) => {
                    array.for_each_leaf(&mut |leaf| scalars.push(self.ir.value(leaf)))
                }
                (None, leaf) => scalars.push(self.leaf(leaf)?),
                _ => return Ok(None),
            }
        }
        Ok(Some(scalars))
    }

    /// std's `owner::name`.
    pub(super) fn number_method(
        &mut self,
        owner: Scalar,
        name: &str,
        operands: &[Expr<'a>],
        nature: Nature,
    ) -> Lowered<Option<Val>> {
        if nature == Nature::Float {
            return Ok(numbers::float_trait(self.ir, owner, name, operands).map(|outcome| self.outcome(outcome)));
        }
        Ok(numbers::method(owner, name, operands).map(|outcome| self.outcome(outcome)))
    }

    pub(super) fn scalar_method(&mut self, call: &Call) -> Lowered<Option<Val>> {
        let name = call.method.name;
        let by_reference =
            is_among("cmp partial_cmp total_cmp eq_ignore_ascii_case is_zero is_one", name) || name.contains("_ascii");
        let is_of_trait = is_among("cmp partial_cmp", name);
        // `&&a` compares as `a` does.
        let is_first = self.is_first(call, by_reference.then_some(Access::Shared), !is_of_trait);
        let Some(&Ty::Scalar(owner, _)) = call.ty.map(Ty::referent).filter(|_| is_first) else { return Ok(None) };
        if is_among("into try_into", name) && call.layers.is_empty() && call.nature == Nature::Concrete {
            let value = self.read(&call.base)?;
            return call.result.map_or(Ok(None), |ty| self.convert(&value, ty));
        }
        if owner == Scalar::Bool && is_among("then then_some", name) && call.nature == Nature::Concrete {
            let (holds, [argument]) =
                (self.read(&call.base).and_then(|holds| self.leaf(&holds))?, self.arguments(call)?);
            let then = |lowerer: &mut Self| {
                let value = if name == "then" { lowerer.apply_once(&argument, [])? } else { argument.clone() };
                Ok(lowerer.some(value))
            };
            return self.branch(holds, then, |lowerer| Ok((lowerer.drop(&argument), lowerer.none()).1)).map(Some);
        }
        let types: Option<Vec<&Ty>> = call.method.arguments.iter().map(|node| self.known_ty(node.1)).collect();
        let types = types.and_then(|types| operand_types(call.ty.into_iter().chain(types)));
        if !types.is_some_and(|types| exists(name, &types, call.nature)) {
            return Ok(None);
        }
        let operands = [vec![self.read(&call.base)?], self.exprs(call.method.arguments)?].concat();
        let operands = self.scalars_in(&operands)?.expect("their types are scalars");
        self.number_method(owner, name, &operands, call.nature)
    }

    /// `From` and `TryFrom` between scalars.
    fn convert(&mut self, value: &Val, to: &Ty) -> Lowered<Option<Val>> {
        let &Val::Leaf(value) = value else { return Ok(None) };
        let value = self.ir.value(value);
        let from = value.scalar().expect("a bare leaf is a scalar");
        Ok(match to {
            &Ty::Scalar(to, _) => {
                Some(if from == Scalar::Bool && to.is_float() { value.cast(Scalar::U8) } else { value }.cast(to).into())
            }
            Ty::Record(shape, _, variants) if shape.is("core", "Result") && from.is_int() => match &variants[0][0] {
                &Ty::Scalar(to, _) if to.is_int() => {
                    let error = self.unflatten(&variants[1][0], crate::data::ty::Form::Owned, &mut std::iter::empty());
                    let tag = (!self.is_in_range(value, to)).cast(crate::data::ty::TAG);
                    Some(Tag::Record(shape).of([tag.into(), Val::tuple([value.cast(to).into()]), Val::tuple([error])]))
                }
                _ => None,
            },
            _ => None,
        })
    }

    fn is_in_range(&self, value: Expr<'a>, to: Scalar) -> Expr<'a> {
        let ((own_min, own_max), (min, max)) = (value.scalar().unwrap_or(to).int_range(), to.int_range());
        value.ge(min.max(own_min)) & value.le(max.min(own_max))
    }

    pub(super) fn scalar_function(
        &mut self,
        name: &Name,
        arguments: &[Val],
        result: Option<&Ty>,
    ) -> Lowered<Option<Val>> {
        let Some(owner) = name.scalar_owner() else { return Ok(None) };
        let (own_ty, function) = (Ty::Scalar(owner, false), &*name.function);
        match (&*name.path, arguments) {
            ("core::convert::From::from", [value]) => return self.convert(value, &own_ty),
            (
                "core::convert::Into::into" | "core::convert::TryFrom::try_from" | "core::convert::TryInto::try_into",
                [value],
            ) => {
                return result.map_or(Ok(None), |ty| self.convert(value, ty));
            }
            // Every number converts to a float, by `as`.
            ("num_traits::cast::NumCast::from", [value @ Val::Leaf(_)]) if owner.is_float() => {
                return Ok(self.convert(value, &own_ty)?.map(|value| self.some(value)));
            }
            _ => {}
        }
        let nature = match name.parent() {
            _ if name.is_std() && (!name.is_of_trait || is_among("Ord PartialOrd", name.parent())) => Nature::Concrete,
            "Float" | "FloatConst" | "Zero" | "One" if name.path.starts_with("num_traits::") && owner.is_float() => {
                Nature::Float
            }
            "Zero" | "One" if name.path.starts_with("num_traits::") && arguments.is_empty() => {
                return Ok(Some(
                    self.ir.emit_literal(overdub_ir::Literal::from_int(owner, (function == "one").into())).into(),
                ));
            }
            _ => return Ok(None),
        };
        let Some(operands) = self.scalars_in(arguments)? else { return Ok(None) };
        self.number_method(owner, function, &operands, nature)
    }
}
