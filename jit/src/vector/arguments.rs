//! What compiled code puts into a kernel's argument words before each launch, and what it checks itself.

use overdub_ir::Value;

use super::sum::Sum;

#[derive(Default)]
pub struct Arguments {
    /// Values from outside the loop, each with its first word. A view has two: its address and its length.
    pub values: Vec<(Value, usize)>,
    pub sums: Vec<(Sum, usize)>,
    pub spans: Vec<Span>,
    /// The pairs of spans that must not overlap, by their places.
    pub apart: Vec<[usize; 2]>,
}

/// The elements that one access may touch. Compiled code finds how many iterations keep them in bounds.
pub struct Span {
    pub view: Value,
    pub offset: Sum,
    pub reach: Reach,
    pub bytes: u32,
    /// The word that gets the address of `view[offset]`.
    pub word: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The offset plus the counter.
    Forward,
    /// The offset minus the counter.
    Reversed,
    /// This many from the offset on. Only a span that starts at zero has more than one.
    Fixed(u64),
    /// Any element of a view that is not empty.
    Any,
    /// The same, where the launcher checks the bounds.
    Unchecked,
}

impl Arguments {
    pub fn rename(&mut self, rename: impl Fn(Value) -> Value) {
        self.values.iter_mut().for_each(|(value, _)| *value = rename(*value));
        self.sums.iter_mut().for_each(|(sum, _)| *sum = sum.renamed(&rename));
        for span in &mut self.spans {
            (span.view, span.offset) = (rename(span.view), span.offset.renamed(&rename));
        }
    }
}
