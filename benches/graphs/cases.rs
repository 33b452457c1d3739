//! The graphs and edits of the benchmark, which overdub and salsa both run.

use std::time::Instant;

/// A node. Its inputs come before it.
#[derive(Clone, Copy)]
pub enum Spec {
    Input,
    Mix(usize),
    /// It gives the same for every value that the edits set.
    Sign(usize),
    Add(usize, usize),
}

pub fn mix(x: u64) -> u64 {
    x.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(17)
}

pub fn sign(x: u64) -> u64 {
    x >> 63
}

pub enum Edit {
    Set {
        input: usize,
        value: u64,
    },
    /// Makes a `Mix` read another node.
    Rewire {
        node: usize,
        old: usize,
        new: usize,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Separate chains. An edit sets the start of one, and demands its end.
    Chains,
    /// The same, where the first link's value comes out equal.
    CutOff,
    /// The same, where an edit connects the first link to the other of two inputs.
    Rewiring,
    /// The same, where only that link is demanded.
    Narrow,
    /// A tree of sums. An edit sets a leaf, and demands the root.
    Tree,
}

pub struct Case {
    pub kind: Kind,
    pub nodes: usize,
    /// The nodes downstream of an edit.
    pub cone: usize,
}

const fn case(kind: Kind, nodes: usize, cone: usize) -> Case {
    Case { kind, nodes, cone }
}

pub const CASES: &[Case] = &[
    case(Kind::Chains, 1_000, 100),
    case(Kind::Chains, 30_000, 100),
    case(Kind::Chains, 1_000_000, 100),
    case(Kind::Chains, 100_000, 1),
    case(Kind::Chains, 100_000, 10),
    case(Kind::Chains, 100_000, 1_000),
    case(Kind::Chains, 100_000, 10_000),
    case(Kind::CutOff, 100_000, 100),
    case(Kind::Rewiring, 100_000, 1),
    case(Kind::Rewiring, 100_000, 100),
    case(Kind::Narrow, 100_000, 1_000),
    case(Kind::Tree, 2_047, 10),
    case(Kind::Tree, 131_071, 16),
];

/// Edits go round this many places, spread over the graph.
const PLACES: usize = 8;

impl Case {
    pub fn specs(&self) -> Vec<Spec> {
        let leaves = self.nodes.div_ceil(2);
        let spec = |node: usize| match (self.kind, node % (self.cone + 2)) {
            (Kind::Tree, _) if node < leaves => Spec::Input,
            (Kind::Tree, _) => Spec::Add(2 * (node - leaves), 2 * (node - leaves) + 1),
            (_, 0 | 1) => Spec::Input,
            (Kind::CutOff, 2) => Spec::Sign(node - 1),
            _ => Spec::Mix(node - 1),
        };
        (0..self.nodes).map(spec).collect()
    }

    /// The edit of this number, and the node to demand after it.
    fn edit(&self, number: usize) -> (Edit, usize) {
        let (place, round, value) = (number % PLACES, number / PLACES, (self.nodes + number) as u64);
        if self.kind == Kind::Tree {
            return (Edit::Set { input: place * (self.nodes / 2 / PLACES), value }, self.nodes - 1);
        }
        let start = place * (self.nodes / (self.cone + 2) / PLACES) * (self.cone + 2);
        let edit = match self.kind {
            Kind::Rewiring | Kind::Narrow => {
                Edit::Rewire { node: start + 2, old: start + 1 - round % 2, new: start + round % 2 }
            }
            _ => Edit::Set { input: start + 1, value },
        };
        (edit, start + 1 + if self.kind == Kind::Narrow { 1 } else { self.cone })
    }

    /// The least time for an edit and its demand, in nanoseconds, and a checksum of the first values. Every input starts
    /// as its own number, and `step` returns the demanded value.
    pub fn measure(&self, mut step: impl FnMut(Edit, usize) -> u64) -> (f64, u64) {
        let mut numbers = 0..;
        let mut run = |edits: usize| {
            let began = Instant::now();
            let edits_and_demands = numbers.by_ref().take(edits).map(|number| self.edit(number));
            let checksum = edits_and_demands.fold(0, |sum, (edit, demanded)| mix(sum) ^ step(edit, demanded));
            (began.elapsed().as_secs_f64() / edits as f64, checksum)
        };
        let checksum = run(4 * PLACES).1;
        let rounds = (0.01 / run(PLACES).0 / PLACES as f64).ceil() as usize;
        ((0..7).map(|_| run(rounds * PLACES).0 * 1e9).fold(f64::INFINITY, f64::min), checksum)
    }
}
