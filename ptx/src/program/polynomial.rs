//! An integer as a sum of products of other values, modulo 2^64.

use std::collections::BTreeMap;

use overdub_ir::Value;

/// Products with more terms or factors than this are given up on.
const MOST_TERMS: usize = 64;
const MOST_FACTORS: usize = 6;

/// The coefficient of each product, whose factors are in order.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Polynomial(BTreeMap<Vec<Value>, u64>);

impl Polynomial {
    pub fn constant(constant: u64) -> Polynomial {
        Polynomial::default().with(Vec::new(), constant)
    }

    pub fn variable(value: Value) -> Polynomial {
        Polynomial::default().with(vec![value], 1)
    }

    fn with(mut self, factors: Vec<Value>, coefficient: u64) -> Polynomial {
        let sum = self.0.remove(&factors).unwrap_or(0).wrapping_add(coefficient);
        self.0.extend((sum != 0).then_some((factors, sum)));
        self
    }

    /// `self + factor * other`
    pub fn plus(self, factor: i64, other: &Polynomial) -> Polynomial {
        other.0.iter().fold(self, |sum, (factors, own)| sum.with(factors.clone(), own.wrapping_mul(factor as u64)))
    }

    pub fn times(&self, other: &Polynomial) -> Polynomial {
        let pairs = self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b)));
        pairs.fold(Polynomial::default(), |sum, (a, b)| {
            let mut factors = [&a.0[..], b.0].concat();
            factors.sort_unstable();
            sum.with(factors, a.1.wrapping_mul(*b.1))
        })
    }

    pub fn is_small(&self) -> bool {
        self.0.len() <= MOST_TERMS && self.0.keys().all(|factors| factors.len() <= MOST_FACTORS)
    }

    /// The most factors of one product that are `chosen`.
    pub fn degree(&self, chosen: impl Fn(Value) -> bool) -> usize {
        self.0.keys().map(|factors| factors.iter().filter(|&&factor| chosen(factor)).count()).max().unwrap_or(0)
    }

    /// The coefficient of each of `variables`, in which it is linear, and then the constant. `number` gives the others.
    pub fn linear(&self, variables: &[Value], number: &dyn Fn(Value) -> i128) -> Vec<i128> {
        let mut sums = vec![0_u64; variables.len() + 1];
        for (factors, &coefficient) in &self.0 {
            let place = variables.iter().position(|own| factors.contains(own)).unwrap_or(variables.len());
            let others = factors.iter().filter(|factor| !variables.contains(factor));
            let product = others.fold(coefficient, |product, &factor| product.wrapping_mul(number(factor) as u64));
            sums[place] = sums[place].wrapping_add(product);
        }
        sums.into_iter().map(|sum| (sum as i64).into()).collect()
    }
}
