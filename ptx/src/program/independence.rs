//! Decides at launch, on the real addresses and strides, whether the passes of a loop may run side by side.

use overdub_ir::Value;

use super::footprint::{Access, Footprint};

/// A polynomial is its true value only while that fits, so anything that reaches this is given up on.
const HUGE: i128 = 1 << 62;

/// The values from before a loop.
pub trait Known {
    fn number(&self, value: Value) -> i128;
    /// The addresses of a view.
    fn bytes(&self, view: Value) -> [i128; 2];
}

/// An access with numbers for its terms.
struct Reach {
    /// The coefficient of each counter, and then the address. It is empty if the access may be anywhere in its view.
    terms: Vec<i128>,
    bytes: i128,
    /// All that it may touch.
    span: [i128; 2],
    writes: bool,
}

/// The least and greatest value of linear `terms`, given those of each variable.
fn extremes(terms: &[i128], ranges: &[[i128; 2]]) -> Option<[i128; 2]> {
    terms.iter().zip(ranges).try_fold([terms[terms.len() - 1]; 2], |[least, greatest], (&coefficient, range)| {
        let [a, b] = range.map(|end| coefficient * end);
        Some([least + a.min(b), greatest + a.max(b)]).filter(|sum| -HUGE < sum[0] && sum[1] < HUGE)
    })
}

/// Whether blocks of `bytes` never meet, when they are moved by each step up to the count beside it.
fn are_apart(bytes: i128, steps: impl Iterator<Item = (i128, i128)>) -> bool {
    let mut steps: Vec<_> = steps.filter(|step| step.1 > 0).map(|(step, count)| (step.abs(), count)).collect();
    steps.sort_unstable();
    steps.into_iter().try_fold(bytes, |reach, (step, count)| (step >= reach).then(|| reach + step * count)).is_some()
}

impl Footprint {
    /// Whether passes that differ in any of the `spread` counters touch different elements.
    pub fn is_independent(&self, spread: &[Value], known: &dyn Known) -> bool {
        self.check(spread, known).unwrap_or(false)
    }

    fn check(&self, spread: &[Value], known: &dyn Known) -> Option<bool> {
        let variables: Vec<Value> = self.counters.iter().map(|counter| counter.value).collect();
        let number = &|value| known.number(value);
        let mut ranges = Vec::new();
        for counter in &self.counters {
            let [start, end] = counter.bounds.each_ref().map(|bound| bound.linear(&variables, number));
            let (first, past) = (extremes(&start, &ranges)?, extremes(&end, &ranges)?);
            let floor = if counter.is_signed { -HUGE } else { 0 };
            if first[0].min(past[0]) < floor || first[1].max(past[1]) >= HUGE {
                return None;
            }
            let [least, past] = if counter.is_absolute {
                [first[0], past[1]]
            } else {
                [0, end[variables.len()] - start[variables.len()]]
            };
            ranges.push([least, (past - 1).max(least)]);
        }
        let reach = |&Access { view, ref offset, bytes, writes }: &Access| {
            let (whole, bytes) = (known.bytes(view), i128::from(bytes));
            let Some(offset) = offset else { return Some(Reach { terms: Vec::new(), bytes, span: whole, writes }) };
            let mut terms = offset.linear(&variables, number);
            terms[variables.len()] += whole[0];
            let [least, greatest] = extremes(&terms, &ranges)?;
            Some(Reach { terms, bytes, span: [least.max(whole[0]), (greatest + bytes).min(whole[1])], writes })
        };
        let reaches: Vec<Reach> = self.accesses.iter().map(reach).collect::<Option<_>>()?;
        let (outer, inner): (Vec<usize>, Vec<usize>) =
            (0..variables.len()).partition(|&own| spread.contains(&variables[own]));
        let step = |reach: &Reach, place: usize| (reach.terms[place], ranges[place][1] - ranges[place][0]);
        let never_meet = |a: &Reach, b: &Reach| {
            if a.span[0].max(b.span[0]) >= a.span[1].min(b.span[1]) {
                return Some(true);
            }
            if b.terms.is_empty() || outer.iter().any(|&place| a.terms[place] != b.terms[place]) {
                return Some(false);
            }
            let mut in_one_pass = ranges.clone();
            outer.iter().for_each(|&place| in_one_pass[place] = [0, 0]);
            let (own, other) = (extremes(&a.terms, &in_one_pass)?, extremes(&b.terms, &in_one_pass)?);
            let block = (own[1] + a.bytes).max(other[1] + b.bytes) - own[0].min(other[0]);
            // Columns interleave, so they are no blocks. But one formula that gives no address twice is as good.
            let moving = inner.iter().filter(|&&place| a.terms[place] != 0).chain(&outer);
            let is_one_to_one =
                a.terms == b.terms && are_apart(a.bytes.max(b.bytes), moving.map(|&place| step(a, place)));
            Some(is_one_to_one || are_apart(block, outer.iter().map(|&place| step(a, place))))
        };
        let mut writes = reaches.iter().filter(|reach| reach.writes);
        Some(writes.all(|write| reaches.iter().all(|other| never_meet(write, other) == Some(true))))
    }
}
