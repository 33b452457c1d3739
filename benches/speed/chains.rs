//! Iterator chains beside the plain `for` loops that do the same.

use std::hint::black_box;

use overdub::{Math, Options, Result, reflect};

use crate::{race, repeated, twice};

/// The slices fit in cache.
const LENGTH: usize = 4096;
const REPEATS: usize = 32;

twice! {
    pub fn dot_chain(x: &[f32], y: &mut [f32]) -> f32 {
        x.iter().zip(y.iter()).map(|(a, b)| a * b).sum()
    }

    pub fn dot_loop(x: &[f32], y: &mut [f32]) -> f32 {
        let mut total = 0.0;
        for i in 0..x.len() {
            total += x[i] * y[i];
        }
        total
    }

    pub fn filtered_chain(x: &[i32], _: &mut [i32]) -> i32 {
        x.iter().filter(|&&item| item > 3).map(|item| item * item).sum()
    }

    pub fn filtered_loop(x: &[i32], _: &mut [i32]) -> i32 {
        let mut total = 0;
        for i in 0..x.len() {
            if x[i] > 3 {
                total += x[i] * x[i];
            }
        }
        total
    }

    pub fn multiples_chain(x: &[i32], _: &mut [i32]) -> usize {
        x.iter().filter(|&&item| item % 3 == 0).count()
    }

    pub fn multiples_loop(x: &[i32], _: &mut [i32]) -> usize {
        let mut count = 0;
        for i in 0..x.len() {
            if x[i] % 3 == 0 {
                count += 1;
            }
        }
        count
    }

    pub fn steepest_chain(x: &[i32], _: &mut [i32]) -> i32 {
        x.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(i32::MIN)
    }

    pub fn steepest_loop(x: &[i32], _: &mut [i32]) -> i32 {
        let mut steepest = i32::MIN;
        for i in 1..x.len() {
            steepest = steepest.max(x[i] - x[i - 1]);
        }
        steepest
    }

    pub fn mirror_chain(x: &[i32], y: &mut [i32]) {
        y.iter_mut().zip(x.iter().rev()).for_each(|(to, from)| *to = 2 * from + 1);
    }

    pub fn mirror_loop(x: &[i32], y: &mut [i32]) {
        for i in 0..x.len() {
            y[i] = 2 * x[x.len() - 1 - i] + 1;
        }
    }
}

/// The items are small whole numbers, so that floats add exactly in any order.
macro_rules! race_pair {
    ($kernel:literal $ty:ident $math:ident $chain:ident $looped:ident) => {{
        let mut random = fastrand::Rng::with_seed(1);
        let x: &[$ty] = &(0..LENGTH).map(|_| random.u8(..8) as $ty).collect::<Vec<_>>();
        let (mut written, mut also_written) = (x.to_vec(), x.to_vec());
        let expected = plain::$chain(x, &mut written);
        assert_eq!((plain::$looped(x, &mut also_written), &also_written), (expected, &written));
        let native = move || _ = black_box(plain::$chain(black_box(x), black_box(&mut also_written)));
        let mut contenders = vec![("rustc".into(), repeated(REPEATS, native))];
        for (name, program) in [("chain", reflect(annotated::$chain)?), ("for loop", reflect(annotated::$looped)?)] {
            let (compiled, mut y) = (program.jit_with(Options::new().math(Math::$math))?, x.to_vec());
            assert_eq!((compiled.call(x, &mut y)?, &y), (expected, &written));
            contenders.push((name.into(), repeated(REPEATS, move || _ = black_box(compiled.call(x, &mut y)))));
        }
        race($kernel, LENGTH * REPEATS, contenders);
    }};
}

pub fn run() -> Result<()> {
    race_pair!("zip map sum, fast math" f32 Fast dot_chain dot_loop);
    race_pair!("filter map sum" i32 Accurate filtered_chain filtered_loop);
    race_pair!("filter count" i32 Accurate multiples_chain multiples_loop);
    race_pair!("windows map max" i32 Accurate steepest_chain steepest_loop);
    race_pair!("rev zip for_each" i32 Accurate mirror_chain mirror_loop);
    Ok(())
}
