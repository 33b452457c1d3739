//! Expressions as arrays. Each has an axis only for the indices that are in it, so fusion can see what is repeated.

use std::collections::HashMap;

use overdub_ir::{Error, Literal, Result, Scalar, ScalarOp};
use overdub_notation::{ExprId, Kind, Reducer};

use super::Lowerer;
use super::linear::{Ranges, extents};
use super::types::op_named;
use crate::Affine;
use crate::graph::{Function, Labelled};

/// An operand of a chain of `*` and `/`, and whether it divides.
type Factor = (ExprId, bool);

impl Lowerer<'_> {
    pub(super) fn value(&mut self, root: ExprId, ranges: &Ranges) -> Result<Labelled> {
        let (mut needed, mut pending) = (Vec::new(), vec![root]);
        while let Some(id) = pending.pop() {
            needed.push(id);
            pending.extend(self.inputs(id));
        }
        let mut values = HashMap::new();
        for &id in needed.iter().rev() {
            let inputs = self.inputs(id).iter().filter_map(|input| values.remove(input)).collect();
            values.insert(id, self.expr(id, inputs, ranges)?);
        }
        Ok(values.remove(&root).expect("the root is computed last"))
    }

    /// The expressions whose values this one is made of.
    fn inputs(&self, id: ExprId) -> Vec<ExprId> {
        let expr = &self.statement.exprs[id];
        match expr.kind {
            _ if let Some(factors) = self.factors(id) => factors.into_iter().map(|factor| factor.0).collect(),
            Kind::Element(_) => expr
                .args
                .iter()
                .map(|&arg| self.inside_boundary(arg).0)
                .filter(|&arg| self.linear[arg].is_none())
                .collect(),
            _ if self.whole_exponent(id).is_some() => vec![expr.args[0]],
            _ => expr.args.clone(),
        }
    }

    /// The factors of a product that is summed here.
    fn factors(&self, id: ExprId) -> Option<Vec<Factor>> {
        let (exprs, summed) = (&self.statement.exprs, &self.statement.exprs[id].reduces);
        let (mut rest, mut factors) =
            (if exprs[id].kind == Kind::Reduce(Reducer::Sum) { exprs[id].args[0] } else { id }, Vec::new());
        while let (Kind::Op(op @ ("mul" | "div")), &[left, right], false) =
            (&exprs[rest].kind, &exprs[rest].args[..], summed.is_empty())
            && (*op == "mul"
                || self.types[rest].is_float()
                    && !self.statement.indices_in(right).any(|index| summed.contains(&index)))
        {
            factors.push((right, *op == "div"));
            rest = left;
        }
        (!factors.is_empty()).then(|| [(rest, false)].into_iter().chain(factors.into_iter().rev()).collect())
    }

    fn whole_exponent(&self, id: ExprId) -> Option<i32> {
        let expr = &self.statement.exprs[id];
        let exponent = expr.args.last().filter(|_| expr.kind == Kind::Op("powf"))?;
        let exponent = i32::try_from(self.linear[*exponent].as_ref()?.as_constant()?).ok()?;
        (exponent >= 0 || self.types[id].is_float()).then_some(exponent)
    }

    pub(super) fn apply(&mut self, op: ScalarOp, args: &[Labelled]) -> Result<Labelled> {
        self.graph.map_labelled(Function::Scalar(op), args)
    }

    pub(super) fn literal(&mut self, literal: impl Into<Literal>) -> Labelled {
        Labelled { node: self.graph.constant(literal.into(), &[]), labels: Vec::new() }
    }

    /// A number that the kernel is called with, so that another needs no new code.
    pub(super) fn number(&mut self, number: i64, ty: Scalar) -> Result<Labelled> {
        let node = self.graph.position(Affine::constant(number), &[])?;
        Ok(Labelled { node: self.graph.cast(node, ty)?, labels: Vec::new() })
    }

    fn misfit(&self, id: ExprId) -> Error {
        let error = self.graph.mismatch(format!(
            "`{}` doesn't fit the type `{}` that is needed there",
            self.text(id),
            self.types[id]
        ));
        error.with_help("convert what it stands beside with `as`")
    }

    fn check_fit(&self, id: ExprId, values: [i128; 2]) -> Result<()> {
        let ty = self.types[id];
        let fits = |value| ty.is_float() || ty.is_int() && Literal::from_int(ty, value).as_int() == Some(value);
        if values.into_iter().all(fits) { Ok(()) } else { Err(self.misfit(id)) }
    }

    fn expr(&mut self, id: ExprId, inputs: Vec<Labelled>, ranges: &Ranges) -> Result<Labelled> {
        let (expr, ty) = (&self.statement.exprs[id], self.types[id]);
        if let Some(factors) = self.factors(id) {
            return self.sum_of_product(&factors, inputs, &expr.reduces);
        }
        let value = match expr.kind {
            Kind::Int(int) => {
                self.check_fit(id, [int.into(); 2]).map(|()| self.literal(Literal::from_int(ty, int.into())))?
            }
            Kind::Float(ref digits) => match ty {
                Scalar::F32 => self.literal(digits.parse::<f32>().expect("the parser read it")),
                Scalar::F64 => self.literal(digits.parse::<f64>().expect("the parser read it")),
                _ => return Err(self.misfit(id)),
            },
            Kind::Bool(flag) => self.literal(flag),
            Kind::Size(operand) => {
                self.check_fit(id, [self.size(operand); 2])?;
                self.number(i64::try_from(self.size(operand)).map_err(|_| self.misfit(id))?, ty)?
            }
            Kind::Index(index) => {
                let range = &ranges[index];
                self.check_fit(id, if range.is_empty() { [0; 2] } else { [range.start, range.end - 1] })?;
                let node =
                    self.graph.position(Affine::variable(0).shifted(range.start as i64), &extents(&[index], ranges))?;
                Labelled { node: self.graph.cast(node, ty)?, labels: vec![index] }
            }
            Kind::Element(operand) => self.element(operand, &expr.args, inputs, ranges)?,
            _ if let Some(exponent) = self.whole_exponent(id) => {
                Labelled { node: self.graph.power(inputs[0].node, exponent)?, ..inputs[0].clone() }
            }
            Kind::Op(name) => self.apply(op_named(name), &inputs)?,
            Kind::Cast(_) => self.graph.map_labelled(Function::Cast(ty), &inputs)?,
            Kind::Call(operand) => self.graph.map_labelled(Function::Call(self.callee(operand).clone()), &inputs)?,
            Kind::Reduce(reducer @ (Reducer::ArgMin | Reducer::ArgMax)) => {
                let (place, start) =
                    (self.graph.reduce_labelled(reducer, &inputs[0], &expr.reduces)?, ranges[expr.reduces[0]].start);
                self.check_fit(id, [start; 2])?;
                let start = self.number(start as i64, ty)?;
                return self.apply(ScalarOp::Add, &[place, start]);
            }
            Kind::Reduce(reducer) => return self.graph.reduce_labelled(reducer, &inputs[0], &expr.reduces),
            Kind::Boundary(_) => unreachable!("it is part of an element"),
        };
        self.graph.reduce_labelled(Reducer::Sum, &value, &expr.reduces)
    }

    fn sum_of_product(&mut self, factors: &[Factor], inputs: Vec<Labelled>, summed: &[usize]) -> Result<Labelled> {
        let of_kind = |divides: bool| {
            factors.iter().zip(&inputs).filter(move |(factor, _)| factor.1 == divides).map(|pair| pair.1.clone())
        };
        if let Some(sum) = self.graph.contract_in_pairs(of_kind(false).collect(), summed)? {
            return of_kind(true).try_fold(sum, |sum, divisor| self.apply(ScalarOp::Div, &[sum, divisor]));
        }
        let step = |product, (factor, input): (&Factor, &Labelled)| {
            self.apply(if factor.1 { ScalarOp::Div } else { ScalarOp::Mul }, &[product, input.clone()])
        };
        let product = factors.iter().zip(&inputs).skip(1).try_fold(inputs[0].clone(), step)?;
        self.graph.reduce_labelled(Reducer::Sum, &product, summed)
    }
}
