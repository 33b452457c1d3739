//! Loops that log on 1 pass in 1,000, with the logging sliced out and dropped, beside the same loops without it.

use std::hint::black_box;

use overdub::{Func, Result, jit, overdub, slice_io};

use crate::{race, repeated};

const LENGTH: usize = 100_000;

#[overdub]
fn smooth(x: &[f64], y: &mut [f64]) {
    let mut level = 0.0;
    for i in 0..x.len() {
        level = 0.9 * level + 0.1 * x[i];
        y[i] = level;
    }
}

#[overdub]
fn smooth_logged(x: &[f64], y: &mut [f64]) {
    let mut level = 0.0;
    for i in 0..x.len() {
        level = 0.9 * level + 0.1 * x[i];
        y[i] = level;
        if i % 1000 == 0 {
            println!("step {i}: the level is {level:.3}");
        }
    }
}

#[overdub]
fn damp(x: &[f64], y: &mut [f64]) {
    for i in 0..x.len() {
        y[i] = (-x[i]).exp() * x[i].sin();
    }
}

#[overdub]
fn damp_logged(x: &[f64], y: &mut [f64]) {
    for i in 0..x.len() {
        y[i] = (-x[i]).exp() * x[i].sin();
        if x[i] > 1.0 {
            println!("row {i}: {} is out of range", x[i]);
        }
    }
}

type Kernel = fn(&'static [f64], &'static mut [f64]);

fn race_pair(kernel: &str, silent: impl Func<Kernel>, logged: impl Func<Kernel>) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let x: &[f64] = &(0..LENGTH).map(|row| if row % 1000 == 500 { 2.0 } else { random.f64() }).collect::<Vec<_>>();
    let (silent, logged) = (jit(silent)?, slice_io(logged)?);
    let (mut expected, mut actual, mut text) = (vec![0.0; LENGTH], vec![0.0; LENGTH], Vec::new());
    silent.call(x, &mut expected)?;
    logged.call(x, &mut actual)?.1.write_to(&mut text)?;
    assert!(actual == expected && text.iter().filter(|&&byte| byte == b'\n').count() == LENGTH / 1000);
    let contenders = vec![
        ("no logging".into(), repeated(1, move || drop(black_box(silent.call(x, &mut expected))))),
        ("sliced".into(), repeated(1, move || drop(black_box(logged.call(x, &mut actual))))),
    ];
    race(kernel, LENGTH, contenders);
    Ok(())
}

pub fn run() -> Result<()> {
    race_pair("scalar loop", smooth, smooth_logged)?;
    race_pair("vector loop", damp, damp_logged)
}
