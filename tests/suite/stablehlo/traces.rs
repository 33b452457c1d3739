//! Traces and lazy expressions.

use overdub::prelude::*;
use overdub::random::Random;
use overdub::stablehlo::Sharding;
use overdub::trace::{Traced, cond, gather, repeat, trace, value_and_grad, vmap, while_at_most, while_loop};

use super::{Expected, Jobs, literals};
use crate::support::seeds;
use crate::traces::generated::{KINDS, differentiated};
use crate::traces::{Flat, through_ir};

pub fn interpreted(traced: &Flat, arguments: &[Array<f64>]) -> Expected {
    let results = through_ir(traced, arguments, false).map_err(|error| error.message().to_owned())?;
    Ok(results.iter().map(|result| literals(result)).collect())
}

/// A layer's loss and gradient, and a loop for each row. The rows are what is sharded.
pub fn training() -> (Flat, Vec<Array<f64>>) {
    let array = |shape| Array::from_fn(shape, |[i, j]| ((7 * i + 3 * j * j) % 11) as f64 / 8.0 - 0.6).unwrap();
    let arguments = vec![array([16, 8]), array([8, 9])];
    let traced = trace(&arguments, |arguments| {
        let (x, weights) = (&arguments[0], &arguments[1]);
        let (loss, slopes) = value_and_grad(weights, |weights| x.matmul(weights).tanh().powi(2).mean());
        let grown = vmap(x, |row| while_loop(row, |row| row.abs().max().less(5.0), |row| row * 1.5));
        vec![loss, slopes, grown]
    });
    (traced.unwrap(), arguments)
}

#[test]
fn traces_match_the_interpreter_on_one_device_and_on_four() {
    let mut jobs = Jobs::new("traces");
    for seed in seeds(KINDS) {
        let (traced, point) = differentiated(seed, true);
        jobs.add(seed, &traced.stablehlo().unwrap(), &point, interpreted(&traced, &point));
    }
    let (traced, arguments) = training();
    let export = traced.stablehlo().unwrap();
    let shardings = [
        Sharding::over(1),
        Sharding::over(4).argument(0, 0).result(2, 0),
        Sharding::over(4).argument(0, 1).argument(1, 0),
    ];
    for (place, sharding) in shardings.iter().enumerate() {
        jobs.add(
            format!("sharded{place}"),
            &export.shard(sharding).unwrap(),
            &arguments,
            interpreted(&traced, &arguments),
        );
    }

    let guarded = trace(vec![0.0], |x: Vec<Traced<f64>>| {
        let (x, whole) = (&x[0], x[0].cast::<i32>());
        let quotient = cond(whole.not_equal(0), (), |()| 12 / &whole, |()| 12 / (&whole - (x * 2.0).cast::<i32>() + 1));
        let halved = while_at_most(2, x, |x| x.greater(1.0), |x| x * 0.5);
        vec![quotient.cast(), halved, gather([1.0, 2.0], 0, x.less(0.0).cast::<u8>() * 2)]
    });
    let guarded = guarded.unwrap();
    for (x, fails) in [(0.0, false), (4.0, false), (0.5, true), (8.0, true), (-1.0, true)] {
        let arguments = vec![Array::from_vec([], vec![x]).unwrap()];
        let expected = interpreted(&guarded, &arguments);
        assert_eq!(expected.is_err(), fails);
        jobs.add(format!("guarded{x}"), &guarded.stablehlo().unwrap(), &arguments, expected);
    }

    let walk = trace(Random::new(5), |random| {
        repeat(3, ([0.0_f64; 8], random), |(x, mut random)| (x + random.normal::<f64>([8]), random)).0
    });
    let walk = walk.unwrap();
    let export = walk.stablehlo().unwrap().shard(&Sharding::over(4).result(0, 0)).unwrap();
    jobs.add("random", &export, Random::new(5), Ok(vec![literals(&walk.call(Random::new(5)).unwrap())]));

    let x = Array::from([[4.0, 9.0, 2.0, 9.0], [1.0, f64::NAN, 7.0, f64::NAN]]);
    let extremes = x.argmax_over(1).cast::<f64>() + x.max_over(1).is_nan().cast::<f64>() * 10.0 + x.at(1, 2);
    jobs.add("lazy", &extremes.stablehlo().unwrap(), (), Ok(vec![literals(&[3.0, 18.0])]));
    jobs.run();
}
