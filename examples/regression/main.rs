//! Symbolic regression: finds the energy of a pendulum from noisy samples of its angle, its speed and the humidity.
//!
//! `regression [GENERATIONS [SEED]]` shows each improvement on standard error, and prints the formula that it ends with.

mod breed;
mod fit;

use std::process::ExitCode;
use std::time::Instant;

use breed::Breeder;
use fastrand::Rng;
use overdub::Result;
use overdub::expression::{Expression, Language, Loss, Workspace};

const USAGE: &str = "usage: regression [GENERATIONS [SEED]]";

/// The search sees only samples of it.
const LAW: &str = "0.5 * speed^2 + 9.81 * (1 - cos(angle))";
const NOISE: f64 = 0.1;
const SAMPLES: usize = 128;

const POPULATION: usize = 100;
const LARGEST: usize = 20;

struct Member {
    expression: Expression,
    error: f64,
}

impl Member {
    /// Each node must pay for itself by taking 3% off the error.
    fn score(&self) -> f64 {
        self.error.ln() + 0.03 * self.expression.size() as f64
    }
}

fn main() -> ExitCode {
    let numbers: Option<Vec<u64>> = std::env::args_os().skip(1).map(|word| word.to_str()?.parse().ok()).collect();
    let outcome = match numbers.as_deref() {
        Some([]) => search(100, 1),
        Some(&[generations]) => search(generations, 1),
        Some(&[generations, seed]) => search(generations, seed),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(best) => println!("{best:.4}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn search(generations: u64, seed: u64) -> Result<Expression> {
    let (language, mut random) = (Language::with_variables(["angle", "speed", "humidity"])?, Rng::with_seed(seed));
    let features =
        [3.0, 5.0, 1.0].map(|range| (0..SAMPLES).map(|_| range * (2.0 * random.f64() - 1.0)).collect::<Vec<_>>());
    let mut targets = language.parse(LAW)?.eval(&features)?;
    // Twelve uniform numbers add up to nearly a normal one.
    targets.iter_mut().for_each(|target| *target += NOISE * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0));
    eprintln!("{SAMPLES} samples of {LAW}, with noise of {NOISE}");

    let (loss, mut workspace) = (Loss::squared(&features, &targets)?, Workspace::new().early_exit(true));
    let (mut breeder, mut population) = (Breeder { language, random }, Vec::<Member>::new());
    let (start, mut best_score) = (Instant::now(), f64::INFINITY);
    let mut children: Vec<Expression> = (0..POPULATION).map(|_| breeder.tree(2)).collect::<Result<_>>()?;
    for generation in 0..=generations {
        children.retain(|child| child.size() <= LARGEST);
        let fitted = workspace.map(children, |workspace, mut expression| {
            fit::fit(workspace, &mut expression, &loss).map(|error| Member { expression, error })
        });
        population.extend(fitted.into_iter().collect::<Result<Vec<_>>>()?);
        select(&mut population);
        let best = &population[0];
        if best.score() < best_score - 0.01 {
            best_score = best.score();
            let (error, time) = (best.error.sqrt(), start.elapsed());
            eprintln!("generation {generation:3}, {time:8.1?}: error {error:.4}  {:.4}", best.expression);
        }
        let child = |_| {
            let [parent, mate] = [(); 2].map(|()| &population[breeder.random.usize(..population.len())].expression);
            breeder.child(parent, mate)
        };
        children = (0..POPULATION).map(child).collect::<Result<_>>()?;
    }
    Ok(population.swap_remove(0).expression)
}

/// Keeps the best few of each size, so that small ideas survive beside large ones. The best of all comes first.
fn select(population: &mut Vec<Member>) {
    population.sort_by(|a, b| a.score().total_cmp(&b.score()));
    let mut kept = vec![Vec::<f64>::new(); LARGEST + 1];
    population.retain(|member| {
        let errors = &mut kept[member.expression.size()];
        let is_new = errors.len() < 2 && errors.last().is_none_or(|last| member.error > 1.01 * last);
        errors.extend(is_new.then_some(member.error));
        is_new
    });
}
