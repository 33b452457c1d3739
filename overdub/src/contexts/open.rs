//! The calls that have begun and not ended.

use crate::context::call::Callee;
use crate::{Call, CallLocation};

#[derive(Debug)]
struct Open<T> {
    location: CallLocation,
    depth: usize,
    /// Whether every call inside it is deeper. An unannotated callee may run a closure at its own depth.
    is_annotated: bool,
    data: T,
}

/// A stack that gets over the calls that a panic ended, which have no `#[after]`.
#[derive(Debug)]
pub struct OpenCalls<T>(Vec<Open<T>>);

impl<T> Default for OpenCalls<T> {
    fn default() -> Self {
        OpenCalls(Vec::new())
    }
}

impl<T> OpenCalls<T> {
    /// Returns how many calls it is inside.
    pub fn begin(&mut self, call: &Call<'_>, data: T) -> usize {
        let (location, depth) = (call.location(), call.depth());
        while self.0.pop_if(|open| open.depth + usize::from(open.is_annotated) > depth).is_some() {}
        self.0.push(Open { location, depth, is_annotated: matches!(call.callee, Callee::Entered(..)), data });
        self.0.len() - 1
    }

    pub fn end(&mut self, call: &Call<'_>) -> Option<T> {
        let place = self.0.iter().rposition(|open| (open.location, open.depth) == (call.location(), call.depth()))?;
        self.0.drain(place..).next().map(|open| open.data)
    }

    pub fn innermost(&mut self) -> Option<&mut T> {
        self.0.last_mut().map(|open| &mut open.data)
    }
}
