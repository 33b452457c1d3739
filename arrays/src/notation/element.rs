//! An array with subscripts.

use overdub_ir::{Literal, Result, Scalar, ScalarOp};
use overdub_notation::{Boundary, ExprId, Kind};

use super::Lowerer;
use super::linear::{LARGEST, Linear, Ranges, extents};
use crate::graph::{Function, Index, Labelled};

/// A subscript and the axis that it indexes.
pub struct Site<'a> {
    pub expr: ExprId,
    pub array: &'a str,
    pub axis: usize,
    pub len: usize,
}

impl Site<'_> {
    pub fn holds(&self, bounds: Option<[i128; 2]>) -> bool {
        bounds.is_none_or(|[least, greatest]| least >= 0 && greatest < self.len as i128)
    }
}

impl<'a> Lowerer<'a> {
    /// What is inside a subscript's `mod`, `clamp` or `pad`, if it has one.
    pub(super) fn inside_boundary(&self, subscript: ExprId) -> (ExprId, Option<Boundary>) {
        match self.statement.exprs[subscript].kind {
            Kind::Boundary(boundary) => (self.statement.exprs[subscript].args[0], Some(boundary)),
            _ => (subscript, None),
        }
    }

    pub(super) fn sites(&self, operand: usize, subscripts: &[ExprId]) -> Vec<(Site<'a>, Option<Boundary>)> {
        let site = |(axis, &subscript): (usize, &ExprId)| {
            let ((expr, boundary), len) =
                (self.inside_boundary(subscript), self.graph[self.array(operand)].shape[axis]);
            (Site { expr, array: &self.statement.operands[operand].name, axis, len }, boundary)
        };
        subscripts.iter().enumerate().map(site).collect()
    }

    pub(super) fn check_bounds(&self, site: &Site<'_>, linear: &Linear, ranges: &Ranges) -> Result<()> {
        let Some([least, greatest]) = linear.bounds(ranges).filter(|&bounds| !site.holds(Some(bounds))) else {
            return Ok(());
        };
        let (Site { array, axis, len, .. }, text) = (site, self.text(site.expr));
        let message =
            format!("`{text}` runs over {least}..{}, but axis {axis} of `{array}` has length {len}", greatest + 1);
        Err(self.graph.mismatch(message).with_help("shorten a range, or put the subscript in `mod`, `clamp` or `pad`"))
    }

    /// The values as indices, which fail when they are computed unless they are in bounds.
    pub(super) fn checked(&mut self, site: &Site<'_>, values: Labelled) -> Result<Labelled> {
        let (ty, text) = (self.graph[values.node].ty, self.text(site.expr));
        if !(ty.is_int() || ty.is_float()) {
            return Err(self.graph.mismatch(format!("`{text}` is a subscript, but is of type `{ty}`")));
        }
        let message = format!("a value of `{text}` is not an index of axis {} of `{}`", site.axis, site.array);
        let len = self.number(site.len as i64, Scalar::INDEX)?;
        self.graph.map_labelled(Function::CheckIndex(message.into()), &[values, len])
    }

    /// `computed` are the values of the subscripts that are not linear.
    pub(super) fn element(
        &mut self,
        operand: usize,
        subscripts: &[ExprId],
        computed: Vec<Labelled>,
        ranges: &Ranges,
    ) -> Result<Labelled> {
        let (array, sites) = (self.array(operand), self.sites(operand, subscripts));
        let linear = sites.iter().filter(|site| self.linear[site.0.expr].is_some());
        let mut labels: Vec<usize> = linear.flat_map(|site| self.statement.indices_in(site.0.expr)).collect();
        labels.extend(computed.iter().flat_map(|values| &values.labels));
        labels.sort_unstable();
        labels.dedup();
        let (shape, zero) = (extents(&labels, ranges), Literal::from_int(self.graph[array].ty, 0));
        self.graph.check_size(&shape)?;
        for (site, boundary) in &sites {
            match (boundary, &self.linear[site.expr]) {
                (None, Some(linear)) => self.check_bounds(site, linear, ranges)?,
                (Some(_), Some(linear))
                    if linear.bounds(ranges).is_some_and(|bounds| bounds.iter().any(|end| end.abs() > 4 * LARGEST)) =>
                {
                    return Err(self
                        .graph
                        .mismatch(format!("`{}` is too large for a subscript", self.text(site.expr))));
                }
                (Some(Boundary::Mod | Boundary::Clamp), _) if site.len == 0 && !shape.contains(&0) => {
                    return Err(self.graph.mismatch(format!(
                        "axis {} of `{}` is empty, so it has no element to read",
                        site.axis, site.array
                    )));
                }
                _ => {}
            }
        }
        if shape.contains(&0) || sites.iter().any(|site| site.0.len == 0 && site.1.is_some()) {
            return Ok(Labelled { node: self.graph.constant(zero, &shape), labels });
        }
        if let Some(node) = self.read_extended(array, &sites, &labels, ranges) {
            return Ok(Labelled { node, labels });
        }
        let (mut computed, mut indices, mut masks) = (computed.into_iter(), Vec::new(), Vec::new());
        for (site, boundary) in &sites {
            let values = match &self.linear[site.expr] {
                Some(linear) if site.holds(linear.bounds(ranges)) => {
                    indices.push(Index::Affine(linear.over(&labels, ranges)));
                    continue;
                }
                Some(linear) => Labelled {
                    node: self.graph.position(linear.over(&labels, ranges), &shape)?,
                    labels: labels.clone(),
                },
                None => computed.next().expect("each was computed"),
            };
            let values = match boundary {
                Some(boundary) => self.bounded(site, *boundary, values, &mut masks)?,
                None => values,
            };
            let checked = self.checked(site, values)?;
            indices.push(Index::Computed(self.graph.arranged(&checked, &labels, &shape)?));
        }
        let (read, zero) = (Labelled { node: self.graph.read(array, indices, &shape), labels }, self.literal(zero));
        masks
            .into_iter()
            .try_fold(read, |read, is_inside| self.apply(ScalarOp::Select, &[is_inside, read, zero.clone()]))
    }

    /// Brings `values` into the axis. For `pad`, it adds to `masks` where they were inside already.
    fn bounded(
        &mut self,
        site: &Site<'_>,
        boundary: Boundary,
        values: Labelled,
        masks: &mut Vec<Labelled>,
    ) -> Result<Labelled> {
        use ScalarOp::*;
        let own = self.graph[values.node].ty;
        if !(own.is_int() || own.is_float()) {
            return Ok(values);
        }
        // A float stays one, so that the check finds a fraction.
        let ty = [Scalar::F64, Scalar::I64, Scalar::U64][usize::from(own.is_int()) + usize::from(own.is_unsigned())];
        let values = self.graph.map_labelled(Function::Cast(ty), &[values])?;
        let (zero, len, last) = (
            self.literal(Literal::from_int(ty, 0)),
            self.number(site.len as i64, ty)?,
            self.number(site.len as i64 - 1, ty)?,
        );
        let (values, wrapped) = match boundary {
            Boundary::Mod => {
                let rest = self.apply(Rem, &[values, len.clone()])?;
                (rest.clone(), self.apply(Add, &[rest, len])?)
            }
            _ => (values, zero.clone()),
        };
        let is_below = self.apply(Lt, &[values.clone(), zero])?;
        let is_above = self.apply(Gt, &[values.clone(), last.clone()])?;
        if boundary == Boundary::Pad {
            let is_outside = self.apply(Or, &[is_below.clone(), is_above.clone()])?;
            masks.push(self.apply(Not, &[is_outside])?);
        }
        let raised = self.apply(Select, &[is_below, wrapped, values])?;
        self.apply(Select, &[is_above, last, raised])
    }
}
