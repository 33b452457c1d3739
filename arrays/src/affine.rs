//! Linear functions of loop counters, which is what most indices and addresses are.

use smallvec::{SmallVec, smallvec};

/// `constant + Σ coefficient * variable`. Arithmetic wraps, which is exact wherever the true value fits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    pub constant: i64,
    /// In order of variable, and without zeros.
    terms: SmallVec<[(usize, i64); 3]>,
}

impl Affine {
    pub fn constant(constant: i64) -> Affine {
        Affine { constant, terms: SmallVec::new() }
    }

    pub fn variable(variable: usize) -> Affine {
        Affine { constant: 0, terms: smallvec![(variable, 1)] }
    }

    /// With these coefficients for the variables from zero on.
    pub fn strided(constant: i64, strides: impl IntoIterator<Item = i64>) -> Affine {
        Affine { constant, terms: strides.into_iter().enumerate().filter(|term| term.1 != 0).collect() }
    }

    /// The place of an element in an array of this shape.
    pub fn row_major(shape: &[usize]) -> Affine {
        let stride = |axis: usize| shape[axis + 1..].iter().fold(1_i64, |stride, &len| stride.wrapping_mul(len as i64));
        Affine::strided(0, (0..shape.len()).map(|axis| if shape[axis] > 1 { stride(axis) } else { 0 }))
    }

    pub fn terms(&self) -> &[(usize, i64)] {
        &self.terms
    }

    pub fn variables(&self) -> impl Iterator<Item = usize> + '_ {
        self.terms.iter().map(|term| term.0)
    }

    pub fn coefficient(&self, variable: usize) -> i64 {
        self.terms.iter().find(|term| term.0 == variable).map_or(0, |term| term.1)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `self + factor * other`
    #[must_use]
    pub fn plus(mut self, factor: i64, other: &Affine) -> Affine {
        self.constant = self.constant.wrapping_add(factor.wrapping_mul(other.constant));
        for &(variable, coefficient) in &other.terms {
            let added = factor.wrapping_mul(coefficient);
            match self.terms.binary_search_by_key(&variable, |term| term.0) {
                Ok(place) => self.terms[place].1 = self.terms[place].1.wrapping_add(added),
                Err(place) => self.terms.insert(place, (variable, added)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    #[must_use]
    pub fn shifted(self, by: i64) -> Affine {
        self.plus(by, &Affine::constant(1))
    }

    /// With each variable replaced.
    #[must_use]
    pub fn substitute(&self, value: impl Fn(usize) -> Affine) -> Affine {
        self.terms
            .iter()
            .fold(Affine::constant(self.constant), |sum, &(variable, factor)| sum.plus(factor, &value(variable)))
    }

    /// Without the variables that are only ever zero.
    #[must_use]
    pub fn within(mut self, extents: &[usize]) -> Affine {
        self.terms.retain(|term| extents[term.0] > 1);
        self
    }

    /// The least and the greatest value, when each variable runs from zero to its extent, which is not zero.
    pub fn bounds(&self, extents: &[usize]) -> [i128; 2] {
        self.terms.iter().fold([self.constant.into(); 2], |[least, greatest], &(variable, coefficient)| {
            let reach = i128::from(coefficient) * (extents[variable] as i128 - 1);
            [least.saturating_add(reach.min(0)), greatest.saturating_add(reach.max(0))]
        })
    }

    /// Whether different values of `variables` surely give different results.
    pub fn is_injective(&self, variables: impl Iterator<Item = usize>, extents: &[usize]) -> bool {
        let mut steps: Vec<(u128, usize)> = variables
            .filter(|&variable| extents[variable] > 1)
            .map(|variable| (self.coefficient(variable).unsigned_abs().into(), extents[variable]))
            .collect();
        steps.sort_unstable();
        let cover =
            |reach: u128, (step, extent): (u128, usize)| (step > reach).then(|| reach + step * (extent as u128 - 1));
        steps.into_iter().try_fold(0, cover).is_some()
    }
}
