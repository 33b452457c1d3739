//! Prices an Asian call option and finds its delta by Monte Carlo: here, and sharded over four devices on XLA.
//!
//! Usage: monte_carlo [PATHS] [--xla PYTHON], where PYTHON has jax. `scripts/xla_tools` installs one and prints its path.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::process::{Command, ExitCode};
use std::time::Instant;

use overdub::prelude::*;
use overdub::stablehlo::{Export, RUNNER, Sharding, read_result};
use overdub::trace::{Generator, Traced, Tree, jvp, repeat, trace, vmap};

const SPOT: f64 = 100.0;
const STRIKE: f64 = 100.0;
const RATE: f64 = 0.05;
const VOLATILITY: f64 = 0.2;
/// The option lasts a year, and pays on the geometric mean of the prices at the ends of this many periods.
const PERIODS: usize = 12;
const DEVICES: usize = 4;

/// The discounted payoffs of `paths` paths.
fn payoffs(spot: Traced<f64>, random: Generator, paths: usize) -> Traced<f64> {
    let period = 1.0 / PERIODS as f64;
    let start = (spot.ln().broadcast_to([paths]), lazy(0.0).broadcast_to([paths]), random);
    let (_, total, _) = repeat(PERIODS, start, |(level, total, mut random)| {
        let shock = random.normal::<f64>([paths]) * (VOLATILITY * period.sqrt());
        let level = level + (RATE - 0.5 * VOLATILITY * VOLATILITY) * period + shock;
        (level.clone(), total + level, random)
    });
    ((total / PERIODS as f64).exp() - STRIKE).maximum(0.0) * (-RATE).exp()
}

/// What the mean over endless paths would be.
fn exact_price() -> f64 {
    let n = PERIODS as f64;
    let mean = SPOT.ln() + (RATE - 0.5 * VOLATILITY * VOLATILITY) * (n + 1.0) / (2.0 * n);
    let spread = VOLATILITY * ((n + 1.0) * (2.0 * n + 1.0) / (6.0 * n * n)).sqrt();
    let weighted = |z: f64| ((mean + spread * z).exp() - STRIKE).max(0.0) * (-0.5 * z * z).exp();
    let integral: f64 = (-80_000..80_000).map(|step| weighted(f64::from(step) * 1e-4) * 1e-4).sum();
    (-RATE).exp() * integral / std::f64::consts::TAU.sqrt()
}

fn report(place: &str, start: Instant, [price, delta, error]: [f64; 3]) {
    println!("{place}: price {price}, delta {delta}, standard error {error:.5}");
    eprintln!("{:.0} ms, with starting and compiling", start.elapsed().as_secs_f64() * 1e3);
}

fn on_xla(python: &OsStr, export: &Export, arguments: impl Tree) -> Result<[f64; 3], Box<dyn Error>> {
    let folder = std::env::temp_dir().join(format!("overdub-monte-carlo-{}", std::process::id()));
    std::fs::create_dir(&folder).map_err(|cause| format!("{}: {cause}", folder.display()))?;
    let run = || -> Result<_, Box<dyn Error>> {
        export.save(&folder, arguments)?;
        let mut command = Command::new(python);
        command.args(["-c", RUNNER, "--cpu-devices", &DEVICES.to_string()]).arg(&folder);
        if !command.status().map_err(|cause| format!("{}: {cause}", python.display()))?.success() {
            return Err("the runner failed".into());
        }
        Ok([read_result(&folder, 0)?[0], read_result(&folder, 1)?[0], read_result(&folder, 2)?[0]])
    };
    let outcome = run();
    std::fs::remove_dir_all(&folder)?;
    outcome
}

fn price(paths: usize, python: Option<&OsString>) -> Result<(), Box<dyn Error>> {
    // Each device gets one key, and draws all of its paths from that.
    let (start, each) = (Instant::now(), paths.div_ceil(DEVICES));
    let arguments = (SPOT, std::array::from_fn::<u64, DEVICES, _>(|key| key as u64));
    let pricer = trace(arguments, |(spot, keys)| {
        let (payoffs, slopes) = jvp(spot, 1.0, |spot| vmap(keys, |key| payoffs(spot, Generator::new(key), each)));
        let variance = (&payoffs - payoffs.mean()).powi(2).mean();
        (payoffs.mean(), slopes.mean(), (variance / (each * DEVICES) as f64).sqrt())
    })?;
    let (price, delta, error) = pricer.call(arguments)?;
    report("here", start, [price[0], delta[0], error[0]]);
    if let Some(python) = python {
        let (start, export) = (Instant::now(), pricer.stablehlo()?.shard(&Sharding::over(DEVICES).argument(1, 0))?);
        report("XLA", start, on_xla(python, &export, arguments)?);
    }
    println!("exact: price {:.5}", exact_price());
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let (rest, python) = match &arguments[..] {
        [rest @ .., flag, python] if flag == "--xla" => (rest, Some(python)),
        all => (all, None),
    };
    let paths = match rest {
        [] => Some(1_000_000),
        [paths] => {
            paths.to_str().and_then(|paths| paths.parse().ok()).filter(|paths| (1..=100_000_000).contains(paths))
        }
        _ => None,
    };
    let Some(paths) = paths else {
        eprintln!("usage: monte_carlo [PATHS] [--xla PYTHON], with 1 to 100000000 paths");
        return ExitCode::from(2);
    };
    if let Err(error) = price(paths, python) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
