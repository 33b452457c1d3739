//! The inputs and the timing that overdub's side and the peers' side share.
#![allow(dead_code, reason = "each side uses a part")]

use std::fmt;
use std::time::Instant;

use fastrand::Rng;

pub const FEATURES: [&str; 5] = ["a", "b", "c", "d", "e1"];
pub const ROWS: usize = 1000;
pub const IMAGE_SIZE: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Unary {
    Neg,
    Cos,
    Exp,
}

/// A plain boxed tree.
#[derive(Clone)]
pub enum Tree {
    Constant(f64),
    Feature(usize),
    Unary(Unary, Box<Tree>),
    Binary(char, Box<Tree>, Box<Tree>),
}

impl Tree {
    /// A tree of exactly `size` nodes. Each operator is as likely as any other, and half of the leaves are constants.
    fn random(size: usize, unary: &[Unary], random: &mut Rng) -> Tree {
        let pick = random.usize(..4 + unary.len());
        if size == 1 {
            let leaves = [Tree::Constant(4.0 * random.f64() - 2.0), Tree::Feature(random.usize(..FEATURES.len()))];
            return leaves[random.usize(..2)].clone();
        } else if size == 2 || pick >= 4 {
            let operator = random.choice(unary).copied().unwrap_or(Unary::Neg);
            return Tree::Unary(operator, Box::new(Tree::random(size - 1, unary, random)));
        }
        // Only a unary operator makes an even size, so the left is odd and leaves those to chance.
        let left = 1 + 2 * random.usize(..(size - 1) / 2);
        let [left, right] = [left, size - 1 - left].map(|size| Box::new(Tree::random(size, unary, random)));
        Tree::Binary(['+', '-', '*', '/'][pick], left, right)
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Tree::Constant(value) => write!(f, "({value})"),
            Tree::Feature(feature) => f.write_str(FEATURES[*feature]),
            Tree::Unary(operator, operand) => write!(f, "({}({operand}))", ["-", "cos", "exp"][*operator as usize]),
            Tree::Binary(mark, left, right) => write!(f, "({left} {mark} {right})"),
        }
    }
}

fn trees(count: usize, size: usize, unary: &[Unary]) -> Vec<Tree> {
    let mut random = Rng::with_seed(size as u64);
    (0..count).map(|_| Tree::random(size, unary, &mut random)).collect()
}

/// Trees of 20 nodes, over `+ - * / cos exp`.
pub fn fresh_trees() -> Vec<Tree> {
    trees(1000, 20, &[Unary::Cos, Unary::Exp])
}

pub fn arithmetic_trees(count: usize, size: usize) -> Vec<Tree> {
    trees(count, size, &[])
}

/// Columns that are close to standard normal.
pub fn features() -> Vec<Vec<f64>> {
    let mut random = Rng::with_seed(1);
    let mut normal = || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
    FEATURES.iter().map(|_| (0..ROWS).map(|_| normal()).collect()).collect()
}

/// A sum of the values that a few chaotic ones can't move far.
pub fn checksum(values: &[f64]) -> f64 {
    values.iter().filter(|value| !value.is_nan()).map(|value| value.abs().min(1.0)).sum()
}

/// The x and y of each pixel.
pub fn pixels() -> [Vec<f32>; 2] {
    let centre = |place: usize| ((2 * place + 1) as f32 - IMAGE_SIZE as f32) / IMAGE_SIZE as f32;
    let all = || 0..IMAGE_SIZE * IMAGE_SIZE;
    [all().map(|pixel| centre(pixel % IMAGE_SIZE)).collect(), all().map(|pixel| -centre(pixel / IMAGE_SIZE)).collect()]
}

pub fn prospero() -> Option<String> {
    let path = std::path::Path::new(&std::env::var_os("OVERDUB_DATA")?).join("prospero.vm");
    Some(std::fs::read_to_string(path).expect("OVERDUB_DATA is the folder of prospero.vm"))
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The shortest of several runs.
pub fn best(runs: usize, mut work: impl FnMut()) -> f64 {
    (0..runs).map(|_| seconds(&mut work)).fold(f64::INFINITY, f64::min)
}

/// A line for `compare.py`. All sides of a workload must have about the same `check`.
pub fn report(workload: &str, side: &str, seconds: f64, check: f64) {
    println!("{workload}\t{side}\t{seconds:e}\t{check}");
}
