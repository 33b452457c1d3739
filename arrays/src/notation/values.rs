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
            _ if self.integer(id).is_some() => Vec::new(),
            _ => expr.args.clone(),
        }
    }

    /// An integer that is written out, perhaps with a sign.
    fn integer(&self, id: ExprId) -> Option<i128> {
        let exprs = &self.statement.exprs;
        match (&exprs[id].kind, exprs[id].args.first().map(|&arg| &exprs[arg].kind)) {
            (&Kind::Int(int), _) => Some(int.into()),
            (Kind::Op("neg"), Some(&Kind::Int(int))) if self.types[id].is_int() => Some(-i128::from(int)),
            _ => None,
        }
    }

    /// What the sum or mean at `id` takes in.
    fn summand(&self, id: ExprId) -> ExprId {
        let expr = &self.statement.exprs[id];
        if matches!(expr.kind, Kind::Reduce(Reducer::Sum | Reducer::Mean)) { expr.args[0] } else { id }
    }

    /// The operands of a chain of `*`, and of `/` by what is not `summed` over. Anything else is a chain of one.
    fn chain(&self, mut rest: ExprId, summed: &[usize]) -> Vec<Factor> {
        let (exprs, mut factors) = (&self.statement.exprs, Vec::new());
        while let (Kind::Op(op @ ("mul" | "div")), &[left, right]) = (&exprs[rest].kind, &exprs[rest].args[..])
            && (*op == "mul"
                || self.types[rest].is_float()
                    && !self.statement.indices_in(right).any(|index| summed.contains(&index)))
        {
            factors.push((right, *op == "div"));
            rest = left;
        }
        [(rest, false)].into_iter().chain(factors.into_iter().rev()).collect()
    }

    /// The same, with the chains in parentheses opened.
    fn flat_chain(&self, id: ExprId, summed: &[usize]) -> Vec<Factor> {
        let chain = self.chain(id, summed);
        let open = |&(inner, divides): &Factor| match divides || chain.len() == 1 {
            true => vec![(inner, divides)],
            false => self.flat_chain(inner, summed),
        };
        chain.iter().flat_map(open).collect()
    }

    /// The factors of a product that is summed here.
    fn factors(&self, id: ExprId) -> Option<Vec<Factor>> {
        let summed = &self.statement.exprs[id].reduces;
        (!summed.is_empty()).then(|| self.flat_chain(self.summand(id), summed)).filter(|factors| factors.len() > 1)
    }

    fn whole_exponent(&self, id: ExprId) -> Option<i32> {
        let expr = &self.statement.exprs[id];
        let exponent = expr.args.last().filter(|_| expr.kind == Kind::Op("powf"))?;
        let exponent = Some(exponent).filter(|&&exponent| self.statement.indices_in(exponent).next().is_none())?;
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
            return self.sum_of_product(id, &factors, inputs, ranges);
        }
        let value = match expr.kind {
            _ if let Some(int) = self.integer(id) => {
                self.check_fit(id, [int; 2]).map(|()| self.literal(Literal::from_int(ty, int)))?
            }
            Kind::Int(_) => unreachable!("it is an integer"),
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
            Kind::Op(name) => {
                let widen = |(&arg, input): (&ExprId, Labelled)| match expr.args_of_its_type().contains(&arg) {
                    true => self.widened(arg, input, ty),
                    false => Ok(input),
                };
                let inputs = expr.args.iter().zip(inputs).map(widen).collect::<Result<Vec<_>>>()?;
                self.apply(op_named(name), &inputs)?
            }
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

    /// The value of `id` as a `ty`. They differ only where a subscript's arithmetic is `i64`.
    fn widened(&mut self, id: ExprId, mut value: Labelled, ty: Scalar) -> Result<Labelled> {
        if self.types[id] == ty {
            return Ok(value);
        }
        if self.types[id] == Scalar::U64 {
            let message = format!("a value of `{}` is too large for the arithmetic of a subscript", self.text(id));
            let limit = self.literal(1_u64 << 63);
            value = self.graph.map_labelled(Function::CheckIndex(message.into()), &[value, limit])?;
        }
        self.graph.map_labelled(Function::Cast(ty), &[value])
    }

    fn sum_of_product(
        &mut self,
        id: ExprId,
        factors: &[Factor],
        inputs: Vec<Labelled>,
        ranges: &Ranges,
    ) -> Result<Labelled> {
        let expr = &self.statement.exprs[id];
        let (summed, is_mean) = (&expr.reduces, expr.kind == Kind::Reduce(Reducer::Mean));
        let of_kind = |divides: bool| {
            factors.iter().zip(&inputs).filter(move |(factor, _)| factor.1 == divides).map(|pair| pair.1.clone())
        };
        let count = extents(summed, ranges).iter().try_fold(1_i64, |count, &len| count.checked_mul(len as i64));
        if (!is_mean || self.types[id].is_float() && count.is_some())
            && let Some(sum) = self.graph.contract_in_pairs(of_kind(false).collect(), summed)?
        {
            let count = count.filter(|_| is_mean).map(|count| self.number(count, self.types[id])).transpose()?;
            return of_kind(true).chain(count).try_fold(sum, |sum, divisor| self.apply(ScalarOp::Div, &[sum, divisor]));
        }
        let product = self.product_as_written(self.summand(id), summed, &mut inputs.iter())?;
        self.graph.reduce_labelled(if is_mean { Reducer::Mean } else { Reducer::Sum }, &product, summed)
    }

    /// `inputs` are the values of the flat chain.
    fn product_as_written(
        &mut self,
        id: ExprId,
        summed: &[usize],
        inputs: &mut std::slice::Iter<'_, Labelled>,
    ) -> Result<Labelled> {
        let (chain, mut product) = (self.chain(id, summed), None);
        for &(inner, divides) in &chain {
            let value = match divides || chain.len() == 1 {
                true => inputs.next().expect("each factor has a value").clone(),
                false => self.product_as_written(inner, summed, inputs)?,
            };
            let op = if divides { ScalarOp::Div } else { ScalarOp::Mul };
            product = Some(product.map_or(Ok(value.clone()), |product| self.apply(op, &[product, value]))?);
        }
        Ok(product.expect("a chain has a factor"))
    }
}
