//! Fits the constants of an expression by BFGS, on the gradient of the fused loss.

use overdub::Result;
use overdub::expression::{Expression, Loss, Workspace};

/// How many times the loss and its gradient are computed, at most.
const EVALUATIONS: usize = 24;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Leaves the best constants that it finds in `expression`, and returns their loss. No step recompiles anything.
pub fn fit(workspace: &mut Workspace, expression: &mut Expression, loss: &Loss<'_>) -> Result<f64> {
    let mut constants = expression.constants();
    let count = constants.len();
    let (mut slopes, mut new_slopes) = (vec![0.0; count], vec![0.0; count]);
    let mut error = workspace.loss_and_grad(expression, loss, &mut slopes)?;
    // An estimate of the inverse of the Hessian, row by row.
    let mut inverse: Vec<Vec<f64>> = (0..count).map(|i| (0..count).map(|j| f64::from(i == j)).collect()).collect();
    let mut reach = 1.0 / dot(&slopes, &slopes).sqrt().max(1.0);
    for _ in 1..EVALUATIONS {
        let step: Vec<f64> = inverse.iter().map(|row| -reach * dot(row, &slopes)).collect();
        let expected_gain = -dot(&step, &slopes);
        if !error.is_finite() || expected_gain <= 1e-4 * error {
            break;
        }
        let trial: Vec<f64> = constants.iter().zip(&step).map(|(constant, step)| constant + step).collect();
        expression.set_constants(&trial)?;
        let new_error = workspace.loss_and_grad(expression, loss, &mut new_slopes)?;
        if new_error >= error {
            reach /= 4.0;
            continue;
        }
        let change: Vec<f64> = new_slopes.iter().zip(&slopes).map(|(new, old)| new - old).collect();
        update(&mut inverse, &step, &change);
        (constants, error, reach) = (trial, new_error, 1.0);
        slopes.copy_from_slice(&new_slopes);
    }
    expression.set_constants(&constants)?;
    Ok(error)
}

/// Makes `inverse` map the `change` of the gradient to the `step` that caused it.
fn update(inverse: &mut [Vec<f64>], step: &[f64], change: &[f64]) {
    let curvature = dot(step, change);
    if curvature > 0.0 {
        let mapped: Vec<f64> = inverse.iter().map(|row| dot(row, change)).collect();
        let scale = 1.0 + dot(change, &mapped) / curvature;
        for (i, row) in inverse.iter_mut().enumerate() {
            for (j, cell) in row.iter_mut().enumerate() {
                *cell += (scale * step[i] * step[j] - mapped[i] * step[j] - step[i] * mapped[j]) / curvature;
            }
        }
    }
}
