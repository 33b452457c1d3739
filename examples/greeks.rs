//! The Greeks of options, by differentiating the function that prices them, beside their closed forms.

#[path = "options/model.rs"]
mod model;

use std::process::ExitCode;

use model::{black_scholes, normal_cdf};
use overdub::prelude::*;

const NAMES: [&str; 5] = ["delta", "gamma", "vega", "theta", "rho"];
const SPOT: f64 = 100.0;
const RATE: f64 = 0.05;
const VOLATILITY: f64 = 0.2;
const YEARS: f64 = 0.5;

/// The model approximates the normal distribution, and each derivative of that is a little further from the true one.
const TOLERANCE: f64 = 5e-4;

fn closed_forms(strike: f64, is_call: bool) -> [f64; 5] {
    let (sign, spread) = (if is_call { 1.0 } else { -1.0 }, VOLATILITY * YEARS.sqrt());
    let d1 = ((SPOT / strike).ln() + RATE * YEARS) / spread + 0.5 * spread;
    let density = (-0.5 * d1 * d1).exp() / std::f64::consts::TAU.sqrt();
    let owed = sign * strike * (-RATE * YEARS).exp() * normal_cdf(sign * (d1 - spread));
    let vega = SPOT * density * YEARS.sqrt();
    let theta = -0.5 * vega * VOLATILITY / YEARS - RATE * owed;
    [sign * normal_cdf(sign * d1), density / (SPOT * spread), vega, theta, YEARS * owed]
}

fn main() -> overdub::Result<ExitCode> {
    let strikes = [80.0, 100.0, 120.0, 80.0, 100.0, 120.0];
    let are_calls = [true, true, true, false, false, false];

    // One backward sweep gives the price's derivatives by the spot, rate, volatility and time.
    let (price, book) = (reflect(black_scholes)?, (Same, Each, Same, Same, Same, Each));
    let first = price.value_and_grad((Wrt::<0>, Wrt::<2>, Wrt::<3>, Wrt::<4>))?.vmap(book)?.jit()?;
    let second = price.grad(Wrt::<0>)?.grad(Wrt::<0>)?.vmap(book)?.jit()?;
    let (prices, (delta, rho, vega, by_years)) = first.call(SPOT, &strikes, RATE, VOLATILITY, YEARS, &are_calls)?;
    let gamma = second.call(SPOT, &strikes, RATE, VOLATILITY, YEARS, &are_calls)?;

    println!("kind  strike     price{}", NAMES.map(|name| format!("{name:>10}")).concat());
    let mut worst = 0.0_f64;
    for (i, (strike, is_call)) in strikes.into_iter().zip(are_calls).enumerate() {
        let greeks = [delta[i], gamma[i], vega[i], -by_years[i], rho[i]];
        let cells = greeks.map(|greek| format!("{greek:10.4}")).concat();
        println!("{:4}{strike:8}{:10.4}{cells}", if is_call { "call" } else { "put" }, prices[i]);
        for (greek, exact) in greeks.into_iter().zip(closed_forms(strike, is_call)) {
            worst = [worst, (greek / exact - 1.0).abs()].into_iter().max_by(f64::total_cmp).unwrap_or(worst);
        }
    }
    eprintln!("largest relative difference from the closed forms: {worst:.1e}");
    Ok(if worst < TOLERANCE { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
