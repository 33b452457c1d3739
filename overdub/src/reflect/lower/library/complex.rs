//! `num_complex::Complex` of floats, with that crate's order of operations.

use overdub_ir::{Access, Expr, ScalarOp};

use super::super::methods::Call;
use super::super::value::{Tag, Val};
use super::super::{Lowered, Lowerer};
use super::is_among;
use crate::data::ty::Ty;

fn is_complex(value: &Val) -> bool {
    value.shape().is_some_and(|shape| shape.is("num_complex", "Complex"))
}

impl<'a> Lowerer<'a, '_> {
    /// The parts of a complex number, or a real number alone.
    fn float_parts(&self, value: &Val) -> Option<Vec<Expr<'a>>> {
        let float = |part: &Val| {
            if let Val::Leaf(part) = part {
                self.ir.scalar(*part)?.is_float().then(|| self.ir.value(*part))
            } else {
                None
            }
        };
        if is_complex(value) { value.children().iter().map(float).collect() } else { Some(vec![float(value)?]) }
    }

    pub(in super::super) fn complex_arithmetic(&mut self, op: ScalarOp, operands: &[Val]) -> Lowered<Option<Val>> {
        use ScalarOp::*;
        let Some(complex) = operands.iter().find(|operand| is_complex(operand)) else { return Ok(None) };
        let Some(parts) = operands.iter().map(|operand| self.float_parts(operand)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let (re, im) = match (op, &parts[0][..], parts.get(1).map_or(&[][..], Vec::as_slice)) {
            (Neg, &[a, b], []) => (-a, -b),
            (Add, &[a, b], &[c, d]) => (a + c, b + d),
            (Sub, &[a, b], &[c, d]) => (a - c, b - d),
            (Mul, &[a, b], &[c, d]) => (a * c - b * d, a * d + b * c),
            (Div, &[a, b], &[c, d]) => {
                let norm = c * c + d * d;
                ((a * c + b * d) / norm, (b * c - a * d) / norm)
            }
            (Add, &[a, b], &[t]) | (Add, &[t], &[a, b]) => (a + t, b),
            (Sub, &[a, b], &[t]) => (a - t, b),
            (Sub, &[t], &[c, d]) => (t - c, 0.0 - d),
            (Mul, &[a, b], &[t]) | (Mul, &[t], &[a, b]) => (a * t, b * t),
            (Div, &[a, b], &[t]) => (a / t, b / t),
            (Div, &[t], &[c, d]) => {
                let norm = c * c + d * d;
                (t * c / norm, 0.0 - t * d / norm)
            }
            _ => return Ok(None),
        };
        Ok(Some(complex.with_children([re.into(), im.into()])))
    }

    pub(super) fn complex_method(&mut self, call: &Call) -> Lowered<Option<Val>> {
        let name = call.method.name;
        let takes = is_among("conj norm_sqr l1_norm scale unscale inv", name).then_some(Access::Shared);
        let is_of_floats = call.ty.is_some_and(|ty| {
            ty.referent().parts().all(|part| matches!(part, Ty::Scalar(scalar, _) if scalar.is_float()))
        });
        // By value, `Inv::inv` would come first. It gives the same.
        if !(takes.is_some() || is_among("norm arg to_polar", name))
            || !is_of_floats
            || !self.is_first(call, takes, true)
        {
            return Ok(None);
        }
        let operands = [vec![self.observe(&call.base)?], self.exprs(call.method.arguments)?].concat();
        self.complex_function(name, &operands, call.result)
    }

    pub(super) fn complex_function(
        &mut self,
        name: &str,
        operands: &[Val],
        result: Option<&Ty>,
    ) -> Lowered<Option<Val>> {
        let shape = if let Some(Ty::Record(shape, ..)) = result { Some(*shape) } else { None };
        if let ("new", Some(shape)) = (name, shape) {
            return Ok(Some(Tag::Record(shape).of(operands.iter().cloned())));
        }
        let Some(parts) =
            operands.iter().map(|operand| self.float_parts(operand.referent())).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        let (re, im) = match (name, &parts.concat()[..]) {
            ("conj", &[a, b]) => (a, -b),
            ("scale", &[a, b, t]) => (a * t, b * t),
            ("unscale", &[a, b, t]) => (a / t, b / t),
            ("inv", &[a, b]) => {
                let norm = a * a + b * b;
                (a / norm, -b / norm)
            }
            ("from_polar", &[radius, angle]) => (radius * angle.cos(), radius * angle.sin()),
            ("cis", &[angle]) => (angle.cos(), angle.sin()),
            ("to_polar", &[a, b]) => (a.hypot(b), b.atan2(a)),
            ("norm_sqr", &[a, b]) => return Ok(Some((a * a + b * b).into())),
            ("l1_norm", &[a, b]) => return Ok(Some((a.abs() + b.abs()).into())),
            ("norm", &[a, b]) => return Ok(Some(a.hypot(b).into())),
            ("arg", &[a, b]) => return Ok(Some(b.atan2(a).into())),
            _ => return Ok(None),
        };
        Ok(shape.map(|shape| Tag::Record(shape).of([re.into(), im.into()])))
    }
}
