//! Subscripts that are linear in the indices. Their numbers come from users, so nothing here may overflow.

use std::ops::Range;

use overdub_ir::Result;
use overdub_notation::{IndexId, Kind};

use super::{Binding, Lowerer};
use crate::{Affine, Shape};

/// No number in a subscript or range is larger. A sum of 32 products of two such fits an `i128`.
pub const LARGEST: i128 = 1 << 60;

/// That of each index. None ends before it starts.
pub type Ranges = Vec<Range<i128>>;

pub fn extents(indices: &[IndexId], ranges: &Ranges) -> Shape {
    indices.iter().map(|&index| (ranges[index].end - ranges[index].start) as usize).collect()
}

#[derive(Clone)]
pub struct Linear {
    pub constant: i128,
    /// One for each index of the statement.
    pub coefficients: Vec<i128>,
}

impl Linear {
    pub fn indices(&self) -> impl Iterator<Item = IndexId> + '_ {
        (0..self.coefficients.len()).filter(|&index| self.coefficients[index] != 0)
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.indices().next().is_none().then_some(self.constant)
    }

    fn plus(mut self, factor: i128, other: &Linear) -> Linear {
        self.constant += factor * other.constant;
        self.coefficients.iter_mut().zip(&other.coefficients).for_each(|(own, other)| *own += factor * other);
        self
    }

    /// The least and the greatest value, unless there is none.
    pub fn bounds(&self, ranges: &Ranges) -> Option<[i128; 2]> {
        self.indices().try_fold([self.constant; 2], |[least, greatest], index| {
            let ends = [ranges[index].start, ranges[index].end - 1].map(|end| end * self.coefficients[index]);
            (!ranges[index].is_empty()).then_some([least + ends[0].min(ends[1]), greatest + ends[0].max(ends[1])])
        })
    }

    /// The values of `index` for which it stays `within`, whatever the other indices are.
    pub fn solve(&self, index: IndexId, within: &Range<i128>, ranges: &Ranges) -> Range<i128> {
        let (mut rest, factor) = (self.clone(), self.coefficients[index]);
        rest.coefficients[index] = 0;
        // An empty sum reads nothing, as if its indices were zero.
        let [least, greatest] = rest.bounds(ranges).unwrap_or([rest.constant; 2]);
        let [low, high] = [within.start - least, within.end - 1 - greatest];
        let [low, high] = if factor > 0 { [low, high] } else { [-high, -low] };
        let ends = [-(-low).div_euclid(factor.abs()), high.div_euclid(factor.abs()) + 1];
        let [start, end] = ends.map(|end| end.clamp(-2 * LARGEST, 2 * LARGEST));
        start..end.max(start)
    }

    /// As a function of axes that stand for the indices `labels`, each from the start of its range.
    pub fn over(&self, labels: &[IndexId], ranges: &Ranges) -> Affine {
        let first: i128 = self.indices().map(|index| self.coefficients[index] * ranges[index].start).sum();
        let strides = labels.iter().map(|&index| self.coefficients[index] as i64);
        Affine::strided((self.constant + first) as i64, strides).within(&extents(labels, ranges))
    }
}

impl Lowerer<'_> {
    pub(super) fn find_linear(&mut self) -> Result<()> {
        let zero = Linear { constant: 0, coefficients: vec![0; self.statement.indices.len()] };
        let constant = |constant| Linear { constant, ..zero.clone() };
        for expr in &self.statement.exprs {
            let args: Option<Vec<&Linear>> = expr.args.iter().map(|&arg| self.linear[arg].as_ref()).collect();
            let linear = args.and_then(|args| match (&expr.kind, &args[..]) {
                (&Kind::Int(int), _) => Some(constant(int.into())),
                (&Kind::Size(operand), _) => Some(constant(self.size(operand))),
                (&Kind::Index(index), _) => Some(Linear {
                    constant: 0,
                    coefficients: (0..zero.coefficients.len()).map(|own| (own == index).into()).collect(),
                }),
                (Kind::Op("neg"), [a]) => Some(constant(0).plus(-1, a)),
                (Kind::Op("add"), [a, b]) => Some((*a).clone().plus(1, b)),
                (Kind::Op("sub"), [a, b]) => Some((*a).clone().plus(-1, b)),
                (Kind::Op("mul"), [a, b]) => {
                    [(a, b), (b, a)].into_iter().find_map(|(a, b)| Some(constant(0).plus(a.as_constant()?, b)))
                }
                _ => None,
            });
            let is_small = |linear: &Linear| {
                linear.coefficients.iter().chain([&linear.constant]).all(|number| number.abs() <= LARGEST)
            };
            self.linear.push(linear.filter(is_small));
        }
        let elements =
            self.statement.exprs.iter().filter(|expr| matches!(expr.kind, Kind::Element(_) | Kind::Boundary(_)));
        let subscripts =
            elements.flat_map(|expr| expr.args.iter().copied()).chain(self.statement.left.iter().map(|own| own.expr));
        let bounds = self.statement.indices.iter().flat_map(|index| index.range.into_iter().flatten());
        let is_too_large = |&id: &usize| {
            let expr = &self.statement.exprs[id];
            let args = || expr.args.iter().map(|&arg| self.linear[arg].as_ref());
            let has_linear_form = match expr.kind {
                Kind::Op("mul") => args().flatten().any(|arg| arg.as_constant().is_some()),
                _ => matches!(expr.kind, Kind::Int(_) | Kind::Size(_) | Kind::Op("neg" | "add" | "sub")),
            };
            has_linear_form && args().all(|arg| arg.is_some()) && self.linear[id].is_none()
        };
        match subscripts.chain(bounds).flat_map(|root| self.statement.subtree(root)).find(is_too_large) {
            Some(expr) => {
                Err(self.graph.mismatch(format!("`{}` is too large for a subscript or a range", self.text(expr))))
            }
            None => Ok(()),
        }
    }

    pub(super) fn size(&self, operand: usize) -> i128 {
        let Binding::Size(size) = self.bindings[operand] else { unreachable!("each binding has its operand's role") };
        size
    }

    /// The value of a bound or a margin, which the parser saw to be constant.
    pub(super) fn constant(&self, expr: usize) -> i128 {
        self.linear[expr].as_ref().and_then(Linear::as_constant).expect("it has no index, and is not too large")
    }
}
