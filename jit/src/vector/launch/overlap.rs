//! Whether what a run of iterations writes is apart from all else that it touches.

use std::ops::Range;

use crate::vector::graph::Stream;

/// The memory that one access may touch, in terms of the argument words.
#[derive(Clone, Copy)]
pub enum Span {
    Stream(Stream),
    /// The word has the element's address.
    Element {
        word: usize,
        bytes: u32,
    },
    /// The word has the view's address, and the next its length.
    View {
        word: usize,
        bytes: u32,
    },
}

impl Span {
    fn addresses(self, words: &[u64], iterations: &Range<u64>) -> Range<u64> {
        let (start, count, bytes) = match self {
            Span::Stream(stream) => {
                let lowest = if stream.is_reversed { iterations.end - 1 } else { iterations.start };
                let start = words[stream.base].wrapping_add(lowest.wrapping_mul(stream.stride() as u64));
                (start, iterations.end - iterations.start, stream.bytes)
            }
            Span::Element { word, bytes } => (words[word], 1, bytes),
            Span::View { word, bytes } => (words[word], words[word + 1], bytes),
        };
        start..start + count * u64::from(bytes)
    }
}

/// The pairs of spans that must be apart.
#[derive(Default)]
pub struct Overlaps {
    /// Streams that keep their distance, as nearly all do: their two words, and the size of an element.
    parallel: Vec<(usize, usize, u64)>,
    others: Vec<[Span; 2]>,
}

impl Overlaps {
    pub fn forbid(&mut self, a: Span, b: Span) {
        match (a, b) {
            (Span::Stream(a), Span::Stream(b)) if a.stride() == b.stride() => {
                self.parallel.push((a.base, b.base, a.bytes.into()));
            }
            _ => self.others.push([a, b]),
        }
    }

    /// `iterations` is not empty, and in bounds.
    #[inline(always)]
    pub fn exist(&self, words: &[u64], iterations: Range<u64>) -> bool {
        let count = iterations.end - iterations.start;
        let is_near = |&(a, b, bytes): &(usize, usize, u64)| {
            (words[a].wrapping_sub(words[b]) as i64).unsigned_abs() < count * bytes
        };
        let meet = |spans: &[Span; 2]| {
            let [a, b] = [spans[0].addresses(words, &iterations), spans[1].addresses(words, &iterations)];
            a.start < b.end && b.start < a.end
        };
        self.parallel.iter().any(is_near) || self.others.iter().any(meet)
    }
}
