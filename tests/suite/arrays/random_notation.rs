//! Random statements, written as text at run time, against plain loops.

use std::fmt::Debug;

use fastrand::Rng;
use overdub::array::{LoopNest, Notation, Number};

use super::naive::{Naive, indices};
use super::{in_pool, random_schedule, seeds};

use crate::support::gpu::device;

const NAMES: [&str; 5] = ["i", "j", "k", "p", "q"];

struct Subscript {
    constant: i64,
    /// Each index with its coefficient.
    terms: Vec<(usize, i64)>,
    boundary: &'static str,
    /// An array of indices that the sum looks up.
    table: Option<usize>,
}

struct Element {
    array: usize,
    subscripts: Vec<Subscript>,
}

struct Term {
    is_maximum: bool,
    factors: Vec<Element>,
}

struct Statement {
    random: Rng,
    ranges: Vec<std::ops::Range<i64>>,
    /// The first is the one on the left.
    arrays: Vec<Naive>,
}

impl Subscript {
    fn text(&self) -> String {
        let terms = self.terms.iter().map(|&(index, factor)| format!("{factor} * {} + ", NAMES[index]));
        let sum = format!("{}{}", terms.collect::<String>(), self.constant);
        format!("{}({})", self.boundary, self.table.map_or(sum.clone(), |table| format!("a{table}[{sum}]")))
    }

    /// `None` reads zero.
    fn value(&self, at: &[i64], len: usize, arrays: &[Naive]) -> Option<usize> {
        let sum = self.constant + self.terms.iter().map(|&(index, factor)| factor * at[index]).sum::<i64>();
        let (value, len) = (self.table.map_or(sum, |table| arrays[table].items[sum as usize]), len as i64);
        match self.boundary {
            "mod" => Some(value.rem_euclid(len) as usize),
            "clamp" => Some(value.clamp(0, len - 1) as usize),
            _ => (0..len).contains(&value).then_some(value as usize),
        }
    }
}

impl Element {
    fn text(&self) -> String {
        format!("a{}[{}]", self.array, self.subscripts.iter().map(Subscript::text).collect::<Vec<_>>().join(", "))
    }

    fn place(&self, at: &[i64], arrays: &[Naive]) -> Option<usize> {
        let index = self
            .subscripts
            .iter()
            .zip(&arrays[self.array].shape)
            .map(|(subscript, &len)| subscript.value(at, len, arrays));
        Some(arrays[self.array].place(&index.collect::<Option<Vec<_>>>()?))
    }

    fn uses(&self, index: usize) -> bool {
        self.subscripts.iter().any(|subscript| subscript.terms.iter().any(|term| term.0 == index))
    }
}

impl Statement {
    fn array(&mut self, shape: &[usize], values: std::ops::Range<i64>) -> usize {
        self.arrays.push(Naive::new(shape, |_| self.random.i64(values.clone())));
        self.arrays.len() - 1
    }

    /// A subscript that starts at zero, and its length.
    fn subscript(&mut self, first: usize, choices: usize) -> (Subscript, usize) {
        let second = Some(self.random.usize(..choices)).filter(|&second| second != first && self.random.u8(..4) == 0);
        let terms: Vec<_> = [first]
            .into_iter()
            .chain(second)
            .map(|index| (index, self.random.choice([1, 1, 1, 1, -1, 2]).unwrap()))
            .collect();
        let ends = |&(index, factor): &(usize, i64)| {
            [self.ranges[index].start * factor, (self.ranges[index].end - 1) * factor]
        };
        let [least, greatest] =
            [i64::min, i64::max].map(|pick| terms.iter().map(ends).map(|[a, b]| pick(a, b)).sum::<i64>());
        (Subscript { constant: -least, terms, boundary: "", table: None }, (greatest - least + 1) as usize)
    }

    fn element(&mut self, left: &Element) -> Element {
        let (mut subscripts, mut shape) = (Vec::new(), Vec::new());
        let reads_target = self.random.u8(..8) == 0;
        for axis in 0..if reads_target { left.subscripts.len() } else { self.random.usize(..3) + 1 } {
            let first = self.random.usize(..self.ranges.len());
            let (mut subscript, mut len) = self.subscript(first, self.ranges.len());
            if self.random.u8(..10) == 0 {
                let values = 0..self.random.i64(1..9);
                (subscript.table, len) = (Some(self.array(&[len], values.clone())), values.end as usize);
            }
            if reads_target || self.random.u8(..4) == 0 {
                subscript.boundary = self.random.choice(["mod", "clamp", "pad"]).unwrap();
                subscript.constant -= if subscript.table.is_none() { self.random.i64(0..4) } else { 0 };
                len = if reads_target {
                    self.arrays[0].shape[axis]
                } else {
                    len.saturating_sub(self.random.usize(..5)).max(1)
                };
            }
            subscripts.push(subscript);
            shape.push(len);
        }
        match shape.iter().product::<usize>() {
            _ if reads_target => Element { array: 0, subscripts },
            0..200_000 => Element { array: self.array(&shape, -2..3), subscripts },
            _ => self.element(left),
        }
    }

    /// Each value of `chosen`, with the other indices as in `at`.
    fn points(&self, chosen: &[usize], at: &[i64]) -> Vec<Vec<i64>> {
        let shape: Vec<usize> = chosen.iter().map(|&index| self.ranges[index].clone().count()).collect();
        let point = |steps: Vec<usize>| {
            let mut point = at.to_vec();
            chosen.iter().zip(steps).for_each(|(&index, step)| point[index] = self.ranges[index].start + step as i64);
            point
        };
        indices(&shape).map(point).collect()
    }
}

fn check<T: Number + PartialEq + Debug>(seed: u64) {
    let mut random = Rng::with_seed(seed);
    // The large ones are divided into an inside and borders.
    let (lengths, free) = match random.u8(..16) {
        0 => (vec![100, 400, 2], 2),
        _ => {
            let mut lengths: Vec<i64> =
                (0..random.usize(1..6)).map(|_| random.choice([1, 2, 3, 9, 9, 12, 35]).unwrap()).collect();
            while lengths.iter().product::<i64>() > 20_000 {
                lengths.pop();
            }
            let free = random.usize(..=lengths.len().min(3));
            (lengths, free)
        }
    };
    let ranges = lengths.iter().map(|len| (random.i64(-2..3), len)).map(|(start, len)| start..start + len).collect();
    let mut statement = Statement { random: random.fork(), ranges, arrays: vec![Naive::new(&[], |_| 0)] };
    let mode = random.choice([":=", "=", "+="]).unwrap();
    let (mut subscripts, mut shape): (Vec<_>, Vec<_>) = (0..free).map(|index| statement.subscript(index, free)).unzip();
    if mode != ":=" && free > 0 && random.u8(..4) == 0 {
        (subscripts[0].table, shape[0]) = (Some(statement.array(&[shape[0]], 0..5)), 5);
    }
    statement.arrays[0] = Naive::new(&shape, |_| random.i64(-2..3));
    let left = Element { array: 0, subscripts };
    let term = |_| Term {
        is_maximum: random.u8(..5) == 0,
        factors: (0..random.usize(1..4)).map(|_| statement.element(&left)).collect(),
    };
    let terms: Vec<Term> = (0..1 + seed % 2).map(term).collect();
    let reduced = |term: &Term| {
        Vec::from_iter((free..lengths.len()).filter(|&index| term.factors.iter().any(|factor| factor.uses(index))))
    };

    let text_of = |term: &Term| {
        let product = term.factors.iter().map(Element::text).collect::<Vec<_>>().join(" * ");
        if term.is_maximum && !reduced(term).is_empty() { format!("max({product})") } else { product }
    };
    let used =
        (0..lengths.len()).filter(|&index| index < free || terms.iter().any(|term| reduced(term).contains(&index)));
    let ranges: String = used.map(|index| format!(", {} in {:?}", NAMES[index], statement.ranges[index])).collect();
    let text = format!("{} {mode} {}{ranges}", left.text(), terms.iter().map(text_of).collect::<Vec<_>>().join(" + "));

    let (arrays, points) = (&statement.arrays, statement.points(&Vec::from_iter(0..free), &[0; 5]));
    let mut expected = if mode == ":=" { arrays[0].map(|_| 0) } else { arrays[0].clone() };
    points.iter().filter(|_| mode == "=").for_each(|at| expected.items[left.place(at, arrays).unwrap()] = 0);
    for (at, term) in points.iter().flat_map(|at| terms.iter().map(move |term| (at, term))) {
        let factor = |at: &[i64], factor: &Element| {
            factor.place(at, arrays).map_or(0, |place| arrays[factor.array].items[place])
        };
        let values = statement
            .points(&reduced(term), at)
            .into_iter()
            .map(|at| term.factors.iter().map(|own| factor(&at, own)).product::<i64>());
        expected.items[left.place(at, arrays).unwrap()] +=
            if term.is_maximum { values.max().unwrap() } else { values.sum() };
    }

    let notation: Notation = text.parse().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let typed: Vec<_> = arrays.iter().map(Naive::typed::<T>).collect();
    let read = text[if mode == ":=" { 2 } else { 0 }..].to_owned();
    let is_bound = |place: &usize| read.contains(&format!("a{place}[")) && (*place > 0 || mode == ":=");
    let bindings = (0..typed.len())
        .filter(is_bound)
        .fold(notation.bind(), |bindings, place| bindings.array(&format!("a{place}"), &typed[place]));
    let scheduler = |nest: &LoopNest| random_schedule(&mut Rng::with_seed(seed), nest.shape().len());
    for is_on_gpu in [false, true] {
        let (bindings, mut target) = (bindings.clone(), arrays[0].typed::<T>());
        let outcome = match (mode, is_on_gpu) {
            (":=", false) => bindings.lazy::<T>().and_then(|lazy| lazy.eval_with(scheduler)).map(|new| target = new),
            (":=", true) => bindings.lazy::<T>().and_then(|lazy| lazy.on(device()).eval()).map(|new| target = new),
            (_, false) => bindings.assign(&mut target).and_then(|update| update.eval_with(scheduler)),
            (_, true) => bindings.assign(&mut target).and_then(|update| update.on(device()).eval()),
        };
        outcome.unwrap_or_else(|error| panic!("seed {seed}, GPU {is_on_gpu}: {text}\n{error}"));
        assert!(target == expected.typed(), "seed {seed}, GPU {is_on_gpu}: {text}");
    }
}

#[test]
fn random_statements_match_plain_loops() {
    in_pool(3, || seeds(120).for_each(|seed| [check::<f64>, check::<f32>, check::<i32>][seed as usize % 3](seed)));
}
