//! Makes `mod`, `clamp` and `pad` cheap. The inside of a large result is computed apart, where they do nothing. Elsewhere the
//! part of the array that is read is copied with its border, so the loop that reads it is a plain one too.

use std::ops::Range;

use overdub_ir::Literal;
use overdub_notation::{Boundary, Kind};

use super::Lowerer;
use super::element::Site;
use super::linear::{Ranges, extents};
use super::ranges::intersection;
use crate::graph::{ArrayOp, Index, NodeId, Write};
use crate::{Affine, Shape, volume};

/// The most pieces that a copy with its border is made of.
const MOST_PIECES: usize = 81;
/// A smaller result costs less to pad whole than to divide.
const FEWEST_DIVIDED: f64 = 32_768.0;
/// The border of the last axis is widened to fill a block of vectors.
const NARROWEST_BORDER: i128 = 32;

/// A stretch of an extended axis: its subscripts, and the index and the step from which they read, unless they read zero.
type Piece = (Range<i128>, Option<(i128, i64)>);

fn pieces(wanted: &Range<i128>, len: i128, boundary: Option<Boundary>) -> Option<Vec<Piece>> {
    let edge = |index| (boundary == Some(Boundary::Clamp)).then_some((index, 0));
    let pieces: Vec<Piece> = if boundary == Some(Boundary::Mod) {
        let periods = (wanted.start.div_euclid(len)..=(wanted.end - 1).div_euclid(len)).take(MOST_PIECES + 1);
        let own = periods.map(|period| intersection(wanted, &(period * len..(period + 1) * len)));
        own.map(|own| (own.clone(), Some((own.start.rem_euclid(len), 1)))).collect()
    } else {
        let whole =
            [(wanted.start..0, edge(0)), (0..len, Some((wanted.start.max(0), 1))), (len..wanted.end, edge(len - 1))];
        whole
            .into_iter()
            .map(|(own, source)| (intersection(wanted, &own), source))
            .filter(|piece| !piece.0.is_empty())
            .collect()
    };
    (pieces.len() <= MOST_PIECES).then_some(pieces)
}

impl Lowerer<'_> {
    /// The elements at linear subscripts that pass the ends of `array`, if a copy with a border is the cheap way to them.
    pub(super) fn read_extended(
        &mut self,
        array: NodeId,
        sites: &[(Site<'_>, Option<Boundary>)],
        labels: &[usize],
        ranges: &Ranges,
    ) -> Option<NodeId> {
        let (mut wanted, mut axes, mut indices) = (Vec::new(), Vec::new(), Vec::new());
        for (site, boundary) in sites {
            let linear = self.linear[site.expr].as_ref()?;
            let [least, greatest] = linear.bounds(ranges)?;
            axes.push(pieces(&(least..greatest + 1), site.len as i128, *boundary)?);
            indices.push(Index::Affine(linear.over(labels, ranges).shifted(-least as i64)));
            wanted.push(least..greatest + 1);
        }
        let length = |range: &Range<i128>| (range.end - range.start) as usize;
        let (ty, shape, extended) =
            (self.graph[array].ty, extents(labels, ranges), wanted.iter().map(length).collect::<Shape>());
        let count = axes
            .iter()
            .try_fold(1_usize, |count, pieces| count.checked_mul(pieces.len()))
            .filter(|&count| count <= MOST_PIECES)?;
        let most = (2.0 * volume(shape.iter().copied())).min(4.0 * self.graph[array].size() + 4096.0);
        if count > 1 && volume(extended.iter().copied()) > most {
            return None;
        }
        let write = |mut number: usize| {
            let mut next = |pieces: &Vec<Piece>| {
                let place = number % pieces.len();
                number /= pieces.len();
                pieces[place].clone()
            };
            let own: Vec<Piece> = axes.iter().map(&mut next).collect();
            let size: Shape = own.iter().map(|piece| length(&piece.0)).collect();
            let along = |axis, first: i128, step| {
                Index::Affine(Affine::constant(first as i64).plus(step, &Affine::variable(axis)))
            };
            let source =
                own.iter().enumerate().map(|(axis, piece)| piece.1.map(|(first, step)| along(axis, first, step)));
            let values = match source.collect() {
                Some(source) => self.graph.read(array, source, &size),
                None => self.graph.constant(Literal::from_int(ty, 0), &size),
            };
            let indices = (0..own.len()).map(|axis| along(axis, own[axis].0.start - wanted[axis].start, 1)).collect();
            Write { indices, values, accumulates: false }
        };
        let writes: Vec<Write> = (0..count).map(write).collect();
        let source =
            if count == 1 { writes[0].values } else { self.graph.add(ArrayOp::Overlay(writes), ty, &extended) };
        Some(self.graph.read(source, indices, &shape))
    }

    /// Boxes that divide `ranges`: the inside, and a border on each side of each index on the left that needs one.
    pub(super) fn regions(&self, ranges: &Ranges) -> Vec<Ranges> {
        let (free, mut inside) = (self.free(), ranges.clone());
        for expr in &self.statement.exprs {
            let Kind::Element(operand) = expr.kind else { continue };
            for (site, _) in self.sites(operand, &expr.args).into_iter().filter(|site| site.1.is_some()) {
                let Some(linear) = &self.linear[site.expr] else { continue };
                if let [index] = linear.indices().filter(|index| free.contains(index)).collect::<Vec<_>>()[..] {
                    inside[index] = intersection(&inside[index], &linear.solve(index, &(0..site.len as i128), ranges));
                }
            }
        }
        if let Some(&last) = free.last() {
            let (whole, own) = (&ranges[last], &mut inside[last]);
            let margin = |is_needed: bool| i128::from(is_needed) * NARROWEST_BORDER;
            *own = intersection(
                own,
                &(whole.start + margin(own.start > whole.start)..whole.end - margin(own.end < whole.end)),
            );
        }
        let [size, inner_size] = [ranges, &inside].map(|ranges| volume(extents(&free, ranges)));
        let has_effects = self
            .bindings
            .iter()
            .any(|binding| matches!(binding, super::Binding::Function(callee) if callee.has_effects()));
        if size < FEWEST_DIVIDED || inner_size < 0.75 * size || has_effects {
            return vec![ranges.clone()];
        }
        let (mut regions, mut rest) = (Vec::new(), ranges.clone());
        for index in free {
            for border in [rest[index].start..inside[index].start, inside[index].end..rest[index].end] {
                rest[index] = border;
                regions.extend((!rest[index].is_empty()).then(|| rest.clone()));
            }
            rest[index] = inside[index].clone();
        }
        [vec![inside], regions].concat()
    }
}
