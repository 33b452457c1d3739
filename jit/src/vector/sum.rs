//! Indices as polynomials, in wrapping 64-bit arithmetic.

use std::collections::BTreeMap;

use overdub_ir::Value;
use smallvec::{SmallVec, smallvec};

/// Values to multiply, in order. A narrow integer stands for its extension to 64 bits.
pub type Factors = SmallVec<[Value; 2]>;

/// Larger sums are not followed, which bounds the analysis.
const MOST_TERMS: usize = 24;
const MOST_FACTORS: usize = 6;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    /// Each product with its coefficient, which is not zero.
    terms: BTreeMap<Factors, u64>,
}

impl FromIterator<(Factors, u64)> for Sum {
    fn from_iter<T: IntoIterator<Item = (Factors, u64)>>(parts: T) -> Sum {
        let mut terms = BTreeMap::<Factors, u64>::new();
        for (mut factors, coefficient) in parts {
            factors.sort_unstable();
            let total = terms.entry(factors).or_default();
            *total = total.wrapping_add(coefficient);
        }
        terms.retain(|_, coefficient| *coefficient != 0);
        Sum { terms }
    }
}

impl Sum {
    pub fn constant(constant: u64) -> Sum {
        Sum::from_iter([(Factors::new(), constant)])
    }

    pub fn of(value: Value) -> Sum {
        Sum::from_iter([(smallvec![value], 1)])
    }

    pub fn terms(&self) -> impl Iterator<Item = (Factors, u64)> + '_ {
        self.terms.iter().map(|(factors, &coefficient)| (factors.clone(), coefficient))
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.keys().all(Factors::is_empty).then(|| self.terms.values().sum::<u64>() as i64)
    }

    pub fn is_small(&self) -> bool {
        self.terms.len() <= MOST_TERMS && self.terms.keys().all(|factors| factors.len() <= MOST_FACTORS)
    }

    pub fn plus(&self, other: &Sum) -> Sum {
        self.terms().chain(other.terms()).collect()
    }

    pub fn minus(&self, other: &Sum) -> Sum {
        self.terms().chain(other.terms().map(|(factors, coefficient)| (factors, coefficient.wrapping_neg()))).collect()
    }

    pub fn times(&self, other: &Sum) -> Sum {
        let by_other = |(left, a): (Factors, u64)| {
            other.terms().map(move |(right, b)| (left.iter().copied().chain(right).collect(), a.wrapping_mul(b)))
        };
        self.terms().flat_map(by_other).collect()
    }

    /// `[a, b]` such that this is `a * value + b`, and `b` is free of `value`.
    pub fn split(&self, value: Value) -> [Sum; 2] {
        let divided = self.terms().filter_map(|(mut factors, coefficient)| {
            factors.remove(factors.iter().position(|&factor| factor == value)?);
            Some((factors, coefficient))
        });
        [divided.collect(), self.terms().filter(|(factors, _)| !factors.contains(&value)).collect()]
    }

    pub fn renamed(&self, rename: impl Fn(Value) -> Value) -> Sum {
        self.terms().map(|(factors, coefficient)| (factors.into_iter().map(&rename).collect(), coefficient)).collect()
    }
}
