//! The heat equation on a plate with one hot edge, as a stencil in index notation.

use std::time::Instant;

use overdub::prelude::*;

const SIDE: usize = 130;
const STEPS: usize = 20_000;

fn main() -> overdub::Result<()> {
    let mut plate = Array::from_fn([SIDE, SIDE], |[row, _]| if row == 0 { 100.0 } else { 0.0 })?;
    let (mut next, rate, start) = (plate.clone(), 0.24, Instant::now());
    for step in 1..=STEPS {
        // The shifts keep `i` and `j` off the edges, so those stay as they are.
        tensor!(next[i, j] = plate[i, j]
            + rate * (plate[i - 1, j] + plate[i + 1, j] + plate[i, j - 1] + plate[i, j + 1] - 4 * plate[i, j]))
        .eval()?;
        std::mem::swap(&mut plate, &mut next);
        if step % (STEPS / 5) == 0 {
            let change = (&plate - &next).abs().max().value()?;
            // By symmetry the middle tends to a quarter of the hot edge.
            let middle = plate.slice(0, SIDE / 2 - 1..=SIDE / 2).at(1, SIDE / 2).mean().value()?;
            println!("step {step}: the middle is at {middle:.2}, and no cell moved by over {change:.1e}");
        }
    }
    eprintln!("{:.2} ns for each cell and step", start.elapsed().as_secs_f64() * 1e9 / (STEPS * SIDE * SIDE) as f64);
    Ok(())
}
