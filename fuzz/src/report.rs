//! Compares the transcripts that a batch prints.

use std::fmt;

use crate::harness::{FAILED, NATIVE, SEPARATOR, SETUP, VECTORISED};

/// How the refusals start that are meant. Whether a closure might fail is more than the generator knows.
const EXPECTED_REFUSALS: [&str; 1] = ["`rev` after this chain"];

/// A run that differs from the native one, or a program that overdub refused or crashed on.
#[derive(Debug)]
pub struct Finding {
    /// The program's.
    pub seed: u64,
    /// The step or the way of running that went wrong.
    pub runner: String,
    /// What happened.
    pub detail: String,
}

/// What was run, and what was found.
#[derive(Debug, Default)]
pub struct Report {
    /// The count of programs.
    pub programs: usize,
    /// The count of programs that ran some vector code.
    pub vectorised: usize,
    /// The count of programs that were refused, as they should be.
    pub refused: usize,
    /// The count of native runs.
    pub runs: usize,
    /// The count of native runs that panicked.
    pub failing_runs: usize,
    /// The count of other runs, each of which was compared with a native one.
    pub comparisons: usize,
    /// The first for each program, and for each planted bug in it.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Adds the counts and findings of `other`.
    pub fn add(&mut self, other: Report) {
        self.programs += other.programs;
        self.vectorised += other.vectorised;
        self.refused += other.refused;
        self.runs += other.runs;
        self.failing_runs += other.failing_runs;
        self.comparisons += other.comparisons;
        self.findings.extend(other.findings);
    }

    /// Takes in the output of one process, and returns the last seed that it started.
    pub(crate) fn read(&mut self, output: &str, crash: Option<&str>) -> Option<u64> {
        let (mut natives, mut last) = (Vec::new(), None);
        let mut sections = output.split(SEPARATOR).skip(1).peekable();
        while let Some(section) = sections.next() {
            let (header, text) = section.split_once('\n')?;
            let (seed, rest) = header.split_once(' ')?;
            let (seed, (step, runner)) = (seed.parse().ok()?, rest.split_once(' ')?);
            if last.replace(seed) != Some(seed) {
                self.programs += 1;
                natives.clear();
            }
            match (crash.filter(|_| sections.peek().is_none()), step, runner) {
                (Some(crash), ..) => self.find(seed, runner, format!("crashed: {crash}")),
                (_, VECTORISED, _) => self.vectorised += 1,
                (_, SETUP, _) if text.is_empty() => {}
                (_, SETUP, _) if EXPECTED_REFUSALS.iter().any(|start| text.starts_with(start)) => self.refused += 1,
                (_, SETUP, _) => self.find(seed, runner, text.into()),
                (_, _, NATIVE) => {
                    self.runs += 1;
                    self.failing_runs += usize::from(text.contains(FAILED));
                    natives.push(text);
                }
                (_, input, _) => {
                    self.comparisons += 1;
                    let native = natives.get(input.parse::<usize>().ok()?)?;
                    if text != *native {
                        self.find(seed, runner, difference(native, text));
                    }
                }
            }
        }
        last
    }

    fn find(&mut self, seed: u64, runner: &str, detail: String) {
        let is_planted = |runner: &str| crate::PLANTED.iter().any(|planted| planted.name == runner);
        let repeats = |old: &Finding| old.runner == runner || !(is_planted(&old.runner) || is_planted(runner));
        if !self.findings.iter().rev().take_while(|old| old.seed == seed).any(repeats) {
            self.findings.push(Finding { seed, runner: runner.into(), detail });
        }
    }
}

/// The first line, which has the input, and the first lines that differ.
fn difference(native: &str, other: &str) -> String {
    let shared = native.lines().zip(other.lines()).take_while(|(a, b)| a == b).count();
    let [expected, actual] = [native, other].map(|text| text.lines().nth(shared).unwrap_or("(the end)"));
    let input = native.lines().next().unwrap_or_default();
    format!("differs in line {shared} of the transcript\n   rustc: {expected}\n overdub: {actual}\n{input}")
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}, {}: {}", self.seed, self.runner, self.detail.trim_end())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { programs, vectorised, refused, runs, failing_runs, comparisons, findings } = self;
        write!(f, "{programs} programs ({vectorised} ran vector code, {refused} refused), ")?;
        write!(f, "{runs} native runs ({failing_runs} panicked), {comparisons} comparisons, ")?;
        write!(f, "{} findings", findings.len())
    }
}
