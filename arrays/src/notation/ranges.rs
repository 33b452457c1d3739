//! Infers the range of each index from the arrays that it indexes.

use std::ops::Range;

use overdub_ir::Result;
use overdub_notation::{ExprId, IndexId, Kind};

use super::Lowerer;
use super::linear::{LARGEST, Linear, Ranges};

/// A linear subscript, and the values that it may take.
struct Constraint<'a> {
    linear: &'a Linear,
    within: Range<i128>,
    array: &'a str,
    axis: usize,
    /// Whether the subscript is an index and nothing else.
    is_plain: bool,
    /// Whether any value would do, as in `mod` with no margin. Then it only offers the axis's own range.
    is_loose: bool,
}

pub fn intersection(a: &Range<i128>, b: &Range<i128>) -> Range<i128> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

impl Lowerer<'_> {
    fn constraints(&self) -> Vec<Constraint<'_>> {
        let statement = self.statement;
        let left = statement.left.iter().enumerate().filter(|(_, subscript)| !subscript.is_rebased);
        let left = left.filter_map(|(axis, subscript)| Some((statement.target?, axis, subscript.expr)));
        let right = statement.exprs.iter().flat_map(|expr| {
            let operand = if let Kind::Element(operand) = expr.kind { Some(operand) } else { None };
            expr.args.iter().enumerate().filter_map(move |(axis, &arg)| Some((operand?, axis, arg)))
        });
        let constraint = |(operand, axis, id): (usize, usize, ExprId)| {
            let (expr, len) =
                (&statement.exprs[id], (self.graph[self.array(operand)].shape[axis] as i128).min(LARGEST));
            let is_boundary = matches!(expr.kind, Kind::Boundary(_));
            let margin = expr.args.get(1).filter(|_| is_boundary).map(|&margin| self.constant(margin));
            Some(Constraint {
                linear: self.linear[if is_boundary { expr.args[0] } else { id }].as_ref()?,
                within: -margin.unwrap_or(0)..len + margin.unwrap_or(0),
                array: &statement.operands[operand].name,
                axis,
                is_plain: matches!(expr.kind, Kind::Index(_)),
                is_loose: is_boundary && margin.is_none(),
            })
        };
        left.chain(right).filter_map(constraint).collect()
    }

    pub(super) fn ranges(&self) -> Result<Ranges> {
        let (indices, constraints) = (&self.statement.indices, self.constraints());
        let strict = || constraints.iter().filter(|constraint| !constraint.is_loose);
        let mut ranges: Ranges = vec![0..0; indices.len()];
        let mut unknown: Vec<IndexId> = Vec::new();
        for (id, index) in indices.iter().enumerate() {
            let own = || strict().filter(|constraint| constraint.linear.indices().eq([id]));
            let solved =
                own().map(|own| own.linear.solve(id, &own.within, &ranges)).reduce(|a, b| intersection(&a, &b));
            match (index.range.map(|bounds| bounds.map(|bound| self.constant(bound))), solved) {
                (Some([start, end]), _) => ranges[id] = start..end.max(start),
                (None, Some(range)) => ranges[id] = range,
                (None, None) => unknown.push(id),
            }
            let is_shifted = |other: &Constraint| !other.is_plain && self.narrowed(other) == Some(id);
            if let (None, Some(first), false) = (index.range, own().next(), strict().any(is_shifted))
                && let Some(other) = own().find(|other| other.within != first.within)
            {
                let [one, other] = [first, other].map(|own| (own.axis, own.array, own.within.end));
                let message = format!(
                    "`{}` runs over axis {} of `{}`, of length {}, and over axis {} of `{}`, of length {}",
                    index.name, one.0, one.1, one.2, other.0, other.1, other.2
                );
                return Err(self
                    .graph
                    .mismatch(message)
                    .with_help(format!("to use a part of one, give `{}` a range", index.name)));
            }
        }
        let mut unused: Vec<&Constraint> =
            strict().filter(|constraint| constraint.linear.indices().count() > 1).collect();
        while let Some(&first) = unknown.first() {
            let only_unknown = |constraint: &Constraint| {
                let mut own = constraint.linear.indices().filter(|index| unknown.contains(index));
                own.next().filter(|_| own.next().is_none())
            };
            let index = if let Some(index) = unused.iter().find_map(|constraint| only_unknown(constraint)) {
                let used = unused.extract_if(.., |constraint| only_unknown(constraint) == Some(index));
                let solved =
                    used.map(|own| own.linear.solve(index, &own.within, &ranges)).reduce(|a, b| intersection(&a, &b));
                ranges[index] = solved.expect("one was found");
                index
            } else {
                let loose = constraints.iter().filter(|constraint| constraint.is_loose);
                let found = loose.filter_map(|constraint| Some((only_unknown(constraint)?, constraint))).next();
                let (index, constraint) = found.ok_or_else(|| self.mistake(indices[first].lacks_range()))?;
                let step = constraint.linear.coefficients[index].abs();
                ranges[index] = 0..(constraint.within.end + step - 1) / step;
                index
            };
            unknown.retain(|&own| own != index);
        }
        for constraint in unused {
            if let Some(index) = self.narrowed(constraint) {
                ranges[index] =
                    intersection(&ranges[index], &constraint.linear.solve(index, &constraint.within, &ranges));
            }
        }
        Ok(ranges)
    }

    /// The index, if there is just one, that gives way to keep a subscript in bounds: its only one, or else the only one that
    /// is on the left and has no written range.
    fn narrowed(&self, constraint: &Constraint<'_>) -> Option<IndexId> {
        let mut own: Vec<IndexId> = constraint.linear.indices().collect();
        if own.len() > 1 {
            own.retain(|&index| self.statement.indices[index].is_free && self.statement.indices[index].range.is_none());
        }
        own.pop().filter(|_| own.is_empty())
    }
}
