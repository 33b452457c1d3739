//! Times one step of gradient descent on a classifier. `scripts/bench training` runs it beside jax.
//!
//! Arguments: the size of a batch, and then the width of each layer. It prints the seconds to the first result, those of a
//! later step, and the loss after three steps.

use std::time::Instant;

use overdub::array::keep;
use overdub::prelude::*;
use overdub::trace::{Traced, map_arrays, trace, value_and_grad};

type Layers<A> = Vec<(A, A)>;

fn loss(layers: Layers<Traced<f32>>, inputs: &Traced<f32>, labels: &Traced<f32>) -> Traced<f32> {
    let apply = |x: Traced<f32>, (depth, (weights, bias)): (usize, (Traced<f32>, Traced<f32>))| {
        (if depth == 0 { x } else { x.tanh() }).matmul(weights) + bias
    };
    let scores = layers.into_iter().enumerate().fold(inputs.clone(), apply);
    let shifted = &scores - overdub::trace::stop_gradient(scores.max_over(keep(1)));
    (shifted.exp().sum_over(1).ln() - (shifted * labels).sum_over(1)).mean()
}

fn filled(shape: &[usize], scale: f32) -> overdub::Result<Array<f32>> {
    let element = |place: usize| ((place * 7919 % 1009) as f32 / 1009.0 - 0.5) * scale;
    Array::from_vec(shape, (0..shape.iter().product()).map(element).collect())
}

fn main() -> overdub::Result<()> {
    let sizes: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let (batch, widths) = if sizes.len() > 2 { (sizes[0], &sizes[1..]) } else { (64, &[32, 64, 64, 10][..]) };
    let layer = |pair: &[usize]| Ok((filled(pair, 2.0 / (pair[0] as f32).sqrt())?, filled(&pair[1..], 0.1)?));
    let mut layers: Layers<Array<f32>> = widths.windows(2).map(layer).collect::<overdub::Result<_>>()?;
    let (inputs, classes) = (filled(&[batch, widths[0]], 2.0)?, widths[widths.len() - 1]);
    let labels = Array::from_fn([batch, classes], |[row, class]| f32::from(row % classes == class))?;

    let start = Instant::now();
    let step = trace((&layers, &inputs, &labels), |(layers, inputs, labels)| {
        let (loss, slopes) = value_and_grad(&layers, |layers| loss(layers, &inputs, &labels));
        (loss, map_arrays([&layers, &slopes], |[own, slope]| own - slope * 0.01_f32))
    })?;
    let mut advance = || -> overdub::Result<f32> {
        let loss;
        (loss, layers) = step.call((&layers, &inputs, &labels))?;
        Ok(loss[0])
    };
    advance()?;
    let first = start.elapsed().as_secs_f64();
    advance()?;
    let (third, start, mut best) = (advance()?, Instant::now(), f64::INFINITY);
    while start.elapsed().as_secs_f64() < 0.5 {
        let round = Instant::now();
        (0..20).try_for_each(|_| advance().map(drop))?;
        best = best.min(round.elapsed().as_secs_f64() / 20.0);
    }
    println!("{first} {best} {third}");
    Ok(())
}
