//! What compiled code puts into a kernel's argument words before each launch.

use overdub_ir::Value;

use super::sum::Sum;

#[derive(Default)]
pub struct Arguments {
    /// Values from outside the loop, each with its first word. A view has two: its address and its length.
    pub values: Vec<(Value, usize)>,
    pub sums: Vec<(Sum, usize)>,
    pub runs: Vec<Run>,
}

/// The elements `view[offset + direction * counter]`. Compiled code finds how many passes keep them in bounds.
pub struct Run {
    pub view: Value,
    pub offset: Sum,
    /// 1, 0 or -1.
    pub direction: i8,
    pub bytes: u32,
    /// The word that gets the address of the element for a counter of zero.
    pub word: usize,
}

impl Arguments {
    pub fn rename(&mut self, rename: impl Fn(Value) -> Value) {
        self.values.iter_mut().for_each(|(value, _)| *value = rename(*value));
        self.sums.iter_mut().for_each(|(sum, _)| *sum = sum.renamed(&rename));
        for run in &mut self.runs {
            (run.view, run.offset) = (rename(run.view), run.offset.renamed(&rename));
        }
    }
}
