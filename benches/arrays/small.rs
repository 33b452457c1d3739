//! Evaluations of 16 elements, where only the fixed costs show. Each side returns a new array.

use std::hint::black_box;

use overdub::prelude::*;

use crate::race;

pub fn run() {
    let numbers: [Vec<f64>; 3] =
        [1.0, 2.0, 3.0].map(|scale| (0..16).map(|place| scale * f64::from(place) / 16.0).collect());
    let [x, y, z] = &numbers.clone().map(Array::from);
    let [u, v, w] = &numbers.map(ndarray::Array1::from);
    macro_rules! compare {
        ($name:literal, $ours:expr, $theirs:expr) => {
            let kept = $ours.evaluation();
            assert!(kept.eval().unwrap().iter().zip(&$theirs).all(|(ours, theirs)| (ours - theirs).abs() < 1e-14));
            race(
                concat!("small\t", $name),
                &mut (),
                &[
                    ("built and evaluated", &|()| drop(black_box($ours.eval()))),
                    ("evaluated again", &|()| drop(black_box(kept.eval()))),
                    ("ndarray", &|()| drop(black_box($theirs))),
                ],
            );
        };
    }
    compare!("x + y", x + y, u + v);
    compare!("a*x + b*y*z - c", 1.5 * x + 2.5 * y * z - 0.5, 1.5 * u + 2.5 * v * w - 0.5);
    compare!(
        "exp(-x*x) * cos(3x)",
        (-x * x).exp() * (3.0 * x).cos(),
        (-u * u).mapv_into(f64::exp) * (3.0 * u).mapv_into(f64::cos)
    );
}
