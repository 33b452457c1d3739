//! Fits a small neural network to a wavy surface, with `value_and_grad` over a struct of parameters.
//!
//! Usage: network [STEPS]

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Instant;

use overdub::prelude::*;
use overdub::random::Random;
use overdub::trace::{Generator, Traced, Tree, map_arrays, run, trace, value_and_grad};

const WIDTHS: [usize; 4] = [2, 24, 24, 1];
const POINTS: usize = 128;

#[derive(Tree)]
struct Layer<A> {
    weights: A,
    bias: A,
}

/// The parameters, with the running means of their slopes and of the squares of those, as Adam keeps them.
#[derive(Tree)]
struct Training<A> {
    layers: Vec<Layer<A>>,
    mean: Vec<Layer<A>>,
    square: Vec<Layer<A>>,
}

fn predict(layers: &[Layer<Traced<f32>>], points: &Traced<f32>) -> Traced<f32> {
    let apply = |x: Traced<f32>, (depth, layer): (usize, &Layer<Traced<f32>>)| {
        (if depth == 0 { x } else { x.tanh() }).matmul(&layer.weights) + &layer.bias
    };
    layers.iter().enumerate().fold(points.clone(), apply).at(1, 0)
}

fn begin(mut random: Generator) -> Training<Traced<f32>> {
    let layer = |sizes: &[usize]| Layer {
        weights: random.normal::<f32>(sizes) / (sizes[0] as f32).sqrt(),
        bias: random.normal::<f32>([sizes[1]]) * 0.3,
    };
    let layers: Vec<_> = WIDTHS.windows(2).map(layer).collect();
    let zeros = || map_arrays([&layers], |[array]| array * 0.0_f32);
    Training { mean: zeros(), square: zeros(), layers }
}

/// One step on a new batch of points. It gives the loss before the step.
fn step(
    (old, count, mut random): (Training<Traced<f32>>, Traced<f32>, Generator),
) -> (Training<Traced<f32>>, Traced<f32>, Generator) {
    let points = random.uniform::<f32>([POINTS, 2]) * 2.0 - 1.0;
    let heights = tensor!(h[i] := sin(3 * points[i, 0]) * cos(2 * points[i, 1]));
    let (loss, slopes) = value_and_grad(&old.layers, |layers| (predict(&layers, &points) - &heights).powi(2).mean());
    let mean = map_arrays([&old.mean, &slopes], |[mean, slope]| mean * 0.9_f32 + slope * 0.1);
    let square = map_arrays([&old.square, &slopes], |[square, slope]| square * 0.99_f32 + &slope * &slope * 0.01);
    let rate =
        (1.0 - lazy(0.99_f32).powf(&count)).sqrt() / (1.0 - lazy(0.9_f32).powf(&count)) * 0.03 / (count / 200.0 + 1.0);
    let layers =
        map_arrays([&old.layers, &mean, &square], |[own, mean, square]| own - &rate * mean / (square.sqrt() + 1e-8));
    (Training { layers, mean, square }, loss, random)
}

fn show_progress(done: usize, steps: usize, loss: f32) {
    const WIDTH: usize = 40;
    let (filled, is_terminal) = (done * WIDTH / steps, std::io::stderr().is_terminal());
    if done == steps || is_terminal && filled > (done - 1) * WIDTH / steps {
        let (start, end) = (if is_terminal { "\r" } else { "" }, if done == steps { "\n" } else { "" });
        eprint!("{start}[{:<WIDTH$}] {done}/{steps}, loss {loss:.5}{end}", "#".repeat(filled));
    }
}

/// The losses on a logarithmic scale.
fn plot(losses: &[f32]) {
    const SIZE: [usize; 2] = [14, 64];
    let mean = |part: &[f32]| (part.iter().sum::<f32>() / part.len() as f32).log10();
    let columns: Vec<f32> = losses.chunks(losses.len().div_ceil(SIZE[1])).map(mean).collect();
    let (low, high) = columns.iter().fold((f32::MAX, f32::MIN), |(low, high), &own| (low.min(own), high.max(own)));
    let row_height = (high - low).max(1e-3) / (SIZE[0] - 1) as f32;
    for row in 0..SIZE[0] {
        let mark = |&own: &f32| if ((high - own) / row_height).round() as usize == row { '*' } else { ' ' };
        let line: String = columns.iter().map(mark).collect();
        println!("{:8.5} |{}", 10_f32.powf(high - row as f32 * row_height), line.trim_end());
    }
    println!("{:8} +{} step {}", "", "-".repeat(columns.len()), losses.len());
}

fn fit(steps: usize) -> overdub::Result<()> {
    let (start, mut losses) = (Instant::now(), Vec::new());
    let (mut training, mut random) = (run(Random::new(1), begin)?, Random::new(2));
    let step = trace((&training, 0.0_f32, &random), step)?;
    for count in 1..=steps {
        let loss;
        (training, loss, random) = step.call((&training, count as f32, &random))?;
        losses.push(loss[0]);
        show_progress(count, steps, loss[0]);
    }
    eprintln!("{:.0} ms in all, with compilation", start.elapsed().as_secs_f64() * 1e3);
    plot(&losses);
    println!("first loss {:.5}, last loss {:.5}", losses[0], losses[steps - 1]);
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let steps = match &arguments[..] {
        [] => Some(3000),
        [steps] => {
            steps.to_str().and_then(|steps| steps.parse().ok()).filter(|steps| (1..=100_000_000).contains(steps))
        }
        _ => None,
    };
    let Some(steps) = steps else {
        eprintln!("usage: network [STEPS], with 1 to 100000000 steps");
        return ExitCode::from(2);
    };
    fit(steps).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
