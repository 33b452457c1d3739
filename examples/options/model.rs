//! Black-Scholes, as ordinary Rust.

use std::f64::consts::PI;

use overdub::overdub;

/// The standard normal distribution function, by formula 26.2.17 of Abramowitz and Stegun.
#[overdub]
pub fn normal_cdf(x: f64) -> f64 {
    let t = 1.0 / (1.0 + 0.2316419 * x.abs());
    let series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
    let tail = series * (-0.5 * x * x).exp() / (2.0 * PI).sqrt();
    if x >= 0.0 { 1.0 - tail } else { tail }
}

/// The price of a European option on a stock that pays no dividends.
#[overdub]
pub fn black_scholes(spot: f64, strike: f64, rate: f64, volatility: f64, years: f64, is_call: bool) -> f64 {
    let spread = volatility * years.sqrt();
    let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * years) / spread;
    let d2 = d1 - spread;
    let discounted_strike = strike * (-rate * years).exp();
    let price = if is_call {
        spot * normal_cdf(d1) - discounted_strike * normal_cdf(d2)
    } else {
        discounted_strike * normal_cdf(-d2) - spot * normal_cdf(-d1)
    };
    if price < 1e-6 * spot {
        println!("warning: deep out of the money: spot {spot}, strike {strike}");
    }
    price
}
