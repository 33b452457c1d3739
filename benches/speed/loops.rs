//! Plain annotated loops over one math function, beside the same source without the attribute.

use std::hint::black_box;

use overdub::{Options, Result, overdub, reflect};

use crate::{Contender, race, repeated, widths};

/// The arrays fit in cache, so the math sets the pace.
const LENGTH: usize = 4096;
const REPEATS: usize = 32;

macro_rules! race_loop {
    ($float:ident $function:ident $low:literal..$high:literal) => {{
        race_loop!(@define #[overdub] annotated $float $function);
        race_loop!(@define #[inline(never)] plain $float $function);
        let mut random = fastrand::Rng::with_seed(1);
        let x: &[$float] = &(0..LENGTH).map(|_| $low + ($high - $low) * random.$float()).collect::<Vec<_>>();
        let mut expected = vec![0.0; LENGTH];
        plain(x, &mut expected);
        let mut y = expected.clone();
        let rustc = repeated(REPEATS, move || plain(black_box(x), black_box(&mut y)));
        let mut contenders: Vec<Contender<'_>> = vec![("rustc".into(), rustc)];
        for vectors in widths() {
            let compiled = reflect(annotated)?.jit_with(Options::new().vectors(vectors))?;
            let mut y = vec![0.0; LENGTH];
            compiled.call(x, &mut y)?;
            assert!(y.iter().zip(&expected).all(|(y, want)| (y - want).abs() <= 4.0 * $float::EPSILON * want.abs()));
            let run = move || compiled.call(x, &mut y).expect("it ran before");
            contenders.push((vectors.to_string(), repeated(REPEATS, run)));
        }
        race(concat!(stringify!($function), " ", stringify!($float)), LENGTH * REPEATS, contenders);
    }};
    (@define #[$attribute:meta] $name:ident $float:ident $function:ident) => {
        #[$attribute]
        fn $name(x: &[$float], y: &mut [$float]) {
            for i in 0..x.len() {
                y[i] = x[i].$function();
            }
        }
    };
}

pub fn run() -> Result<()> {
    race_loop!(f64 exp -10.0..10.0);
    race_loop!(f64 ln 0.01..100.0);
    race_loop!(f64 sin -10.0..10.0);
    race_loop!(f64 tanh -4.0..4.0);
    race_loop!(f32 exp -10.0..10.0);
    race_loop!(f32 ln 0.01..100.0);
    race_loop!(f32 sin -10.0..10.0);
    race_loop!(f32 tanh -4.0..4.0);
    Ok(())
}
