//! A simulation that logs as it goes. Its logging is sliced out, and written by another thread while it runs on.

use std::sync::mpsc;
use std::thread;

use overdub::Callback;
use overdub::prelude::*;

#[overdub]
fn report(step: u32, heat: &[f64]) {
    let total: f64 = heat.iter().sum();
    let peak = heat.iter().fold(0.0, |peak: f64, &cell| peak.max(cell));
    let state = format!("total {total:.1}, peak {peak:.3}");
    println!("step {step}: {state}");
}

/// Lets heat spread along a rod, and returns the temperature of its middle.
#[overdub]
fn diffuse(heat: &mut [f64], first_step: u32, steps: u32) -> f64 {
    for step in first_step..first_step + steps {
        let before = heat.to_vec();
        for i in 1..heat.len() - 1 {
            heat[i] += 0.25 * (before[i - 1] - 2.0 * before[i] + before[i + 1]);
        }
        if step % 50 == 0 {
            report(step, heat);
        }
    }
    heat[heat.len() / 2]
}

fn main() -> overdub::Result<()> {
    // With `Recompute`, the sums and the formatting move to the callback too.
    let halves = reflect(diffuse)?.split_io(SplitMode::Recompute)?;
    let names = |calls: Vec<overdub::HostCall>| calls.iter().map(|call| call.name().to_owned()).collect::<Vec<_>>();
    println!("host calls in the function: {:?}", names(halves.host_calls()));
    println!("host calls in the callback: {:?}", names(halves.callback().host_calls()));

    let (sender, callbacks) = mpsc::channel::<Callback>();
    let logger = thread::spawn(move || callbacks.into_iter().try_for_each(Callback::run));
    let (fast, mut heat, mut middle) = (halves.jit()?, vec![0.0; 201], 0.0);
    heat[100] = 100.0;
    for batch in 0..3 {
        let log;
        (middle, log) = fast.call(&mut heat, 100 * batch, 100)?;
        if sender.send(log).is_err() {
            break;
        }
    }
    drop(sender);
    logger.join().expect("the logger doesn't panic")?;
    println!("the middle ends at {middle:.3}");
    Ok(())
}
