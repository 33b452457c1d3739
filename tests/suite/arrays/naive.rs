//! Arrays of small whole numbers, computed by plain loops. Every type holds those exactly, whatever the order of a sum.

use overdub::Array;
use overdub::array::Number;
use overdub::ir::Literal;

#[derive(Clone, Debug, PartialEq)]
pub struct Naive {
    pub shape: Vec<usize>,
    pub items: Vec<i64>,
}

/// Each index of a shape, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> + '_ {
    (0..shape.iter().product()).map(|mut place: usize| {
        let mut index = vec![0; shape.len()];
        for axis in (0..shape.len()).rev() {
            (index[axis], place) = (place % shape[axis], place / shape[axis]);
        }
        index
    })
}

pub fn number<T: Number>(whole: i64) -> T {
    Literal::from_int(T::TYPE, whole.into()).get().unwrap()
}

impl Naive {
    pub fn new(shape: &[usize], mut item: impl FnMut(&[usize]) -> i64) -> Naive {
        Naive { shape: shape.to_vec(), items: indices(shape).map(|index| item(&index)).collect() }
    }

    pub fn place(&self, index: &[usize]) -> usize {
        let own = &index[index.len() - self.shape.len()..];
        own.iter().zip(&self.shape).fold(0, |place, (&index, &len)| place * len + if len == 1 { 0 } else { index })
    }

    /// It broadcasts.
    pub fn at(&self, index: &[usize]) -> i64 {
        self.items[self.place(index)]
    }

    pub fn map(&self, function: impl Fn(i64) -> i64) -> Naive {
        Naive { shape: self.shape.clone(), items: self.items.iter().map(|&item| function(item)).collect() }
    }

    pub fn typed<T: Number>(&self) -> Array<T> {
        Array::from_vec(&self.shape, self.items.iter().map(|&item| number(item)).collect()).unwrap()
    }

    /// The shape that two broadcast to, if they do.
    pub fn common(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
        let len = |shape: &[usize], from_end: usize| shape.len().checked_sub(from_end).map_or(1, |axis| shape[axis]);
        let common = |from_end| match (len(a, from_end), len(b, from_end)) {
            (1, len) | (len, 1) => Some(len),
            (a, b) => (a == b).then_some(a),
        };
        (1..=a.len().max(b.len())).rev().map(common).collect()
    }

    /// Keeps the axes, with length 1.
    pub fn reduce(&self, axes: &[usize], reduce: impl Fn(&[i64]) -> i64) -> Naive {
        let part = |is_reduced| {
            Vec::from_iter(
                (0..self.shape.len()).map(|axis| if axes.contains(&axis) == is_reduced { self.shape[axis] } else { 1 }),
            )
        };
        let inner = part(true);
        Naive::new(&part(false), |outer| {
            let item = |index: Vec<usize>| self.at(&index.iter().zip(outer).map(|(a, b)| a + b).collect::<Vec<_>>());
            reduce(&indices(&inner).map(item).collect::<Vec<_>>())
        })
    }
}
