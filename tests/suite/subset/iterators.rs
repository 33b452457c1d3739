use overdub::{Math, Options, overdub, reflect};

use super::data::Point;
use crate::support::typed::same;

const INPUTS: [&[i32]; 4] = [&[], &[5], &[3, -1, 4, 1, -5, 9, 2, 6, 9], &[i32::MAX, 1, 0, i32::MIN]];

#[test]
fn sources() {
    #[overdub]
    fn walk(x: &[i32], low: u8) -> Vec<i64> {
        let mut seen = Vec::new();
        for n in low..=255 {
            seen.push(n as i64);
        }
        for n in (u64::MAX - 1..=u64::MAX).chain(3..3) {
            seen.push(n as i64);
        }
        for pair in x.windows(2) {
            seen.push(pair[0] as i64 - pair[1] as i64);
        }
        for chunk in x.chunks(4).chain(x.chunks_exact(low as usize - 252)) {
            seen.push(chunk.len() as i64);
        }
        for (n, item) in (-2_i8..).zip([7, 8, 9]) {
            seen.push(n as i64 * item);
        }
        for item in seen.clone() {
            seen.push(item / 2);
        }
        seen
    }
    #[overdub]
    fn scale(points: &mut [Point], mut local: [f64; 3]) -> [f64; 3] {
        for (point, factor) in points.iter_mut().zip(&mut local) {
            point.x *= *factor;
            *factor = point.y;
        }
        points.chunks_mut(2).for_each(|pair| pair[0].y = pair.len() as f64);
        local
    }
    same!(walk(x, low); for (x, low) in INPUTS.into_iter().zip([253, 255, 254, 252]));
    same!(scale(&mut points, [2.0, 3.0, 4.0]) with points = [Point { x: 1.5, y: 7.0 }; 5]);
}

#[test]
fn adaptors() {
    #[overdub]
    fn counted(x: &[i32], n: usize) -> Vec<(usize, i32, usize)> {
        x.iter()
            .copied()
            .enumerate()
            .skip(1)
            .rev()
            .step_by(n)
            .zip((0..20).rev().take(3))
            .map(|((i, a), b)| (i, a, b))
            .collect()
    }
    #[overdub]
    fn filtered(x: &[i32], n: usize) -> Vec<(usize, i32)> {
        let odd = x.iter().filter(|&&a| a % 2 != 0).rev().skip(n).step_by(2);
        let small = x.iter().filter_map(|a| a.checked_mul(2)).take_while(|a| *a < 10);
        odd.zip(small).map(|(a, b)| a - b).take(3).enumerate().collect()
    }
    #[overdub]
    fn noticed(x: &[i32], n: usize) -> (i32, usize, i32) {
        let mut calls = 0;
        let sum = x
            .iter()
            .map(|a| {
                calls += 1;
                a / 2
            })
            .skip(n)
            .step_by(2)
            .take(2)
            .sum();
        (sum, calls, x.iter().map(|a| 100 / a).skip(3).sum())
    }
    for x in INPUTS {
        same!(counted(x, n); for n in [0, 1, 3]);
    }
    same!(filtered(x, n); for (x, n) in INPUTS.into_iter().flat_map(|x| [(x, 0), (x, 1)]));
    same!(noticed(x, n); for (x, n) in INPUTS.into_iter().flat_map(|x| [(x, 0), (x, 2)]));
}

#[test]
fn consumers() {
    #[overdub]
    fn totals(x: &[i32]) -> (f32, usize, i64, Option<i32>, u64, i32) {
        let positive = x.iter().filter(|a| **a > 0).count();
        let folded = x.iter().fold(1_i64, |so_far, &a| so_far * 3 + a as i64);
        (
            x.iter().map(|&a| a as f32).sum(),
            positive,
            folded,
            x.iter().copied().reduce(|a, b| a ^ b),
            (1..=x.len() as u64).product(),
            x.iter().sum(),
        )
    }
    #[overdub]
    fn extremes(
        x: &[i32],
    ) -> (Option<i32>, Option<i32>, Option<(i32, usize)>, Option<usize>, Option<usize>, Option<f64>) {
        (
            x.iter().min().copied(),
            x.iter().copied().filter(|a| *a < 4).max(),
            x.iter().copied().zip(0..).max(),
            (0..x.len()).max_by_key(|&i| x[i] / 4),
            (0..x.len()).min_by_key(|&i| x[i] / 4),
            x.iter().map(|&a| a as f64).max_by(|a, b| a.partial_cmp(b).unwrap()),
        )
    }
    #[overdub]
    fn searches(x: &[i32]) -> (bool, bool, Option<usize>, Option<i32>, Option<usize>, Option<i32>, Option<i32>) {
        let mut rest = x.iter();
        let (first, negative) = (rest.next().copied(), rest.position(|&a| a < 0));
        let after = rest.find(|a| **a > 3).copied();
        (
            x.iter().any(|&a| a == 4),
            x.iter().all(|a| (0..=5).contains(a)),
            x.iter().rev().position(|&a| a == 1),
            first,
            negative,
            after,
            rest.last().copied(),
        )
    }
    same!(totals(x); for x in INPUTS);
    same!(extremes(x); for x in INPUTS);
    same!(searches(x); for x in INPUTS);
}

#[test]
fn loops_that_one_chain_makes_are_told_apart() {
    #[overdub]
    fn skipped_twice(x: &[i32]) -> i32 {
        let mut sum = 0;
        for a in x.iter().filter(|a| if **a < 0 { return false } else { **a != 4 }).skip(1).skip(2) {
            sum ^= a;
        }
        sum
    }
    same!(skipped_twice(x); for x in INPUTS);
}

#[test]
fn chains_vectorise_as_plain_loops_do() {
    #[overdub]
    fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
        y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
    }
    #[overdub]
    fn differences(x: &[f64]) -> Vec<f64> {
        x.iter().skip(1).zip(x).map(|(a, b)| a - b).collect()
    }
    #[overdub]
    fn smoothed(x: &[f64], y: &mut [f64]) {
        for (y, window) in y.iter_mut().zip(x.windows(3)) {
            *y = window[0] + window[1] + window[2];
        }
    }
    #[overdub]
    fn counts(x: &[i32]) -> (usize, Option<i32>, i32) {
        (x.iter().filter(|&&a| a > 0).count(), x.iter().copied().max(), x.iter().fold(0, |sum, a| sum.wrapping_add(*a)))
    }
    #[overdub]
    fn dot(x: &[f64], y: &[f64]) -> f64 {
        x.iter().zip(y).map(|(a, b)| a * b).sum()
    }
    let exact = [
        reflect(saxpy).unwrap().cast::<overdub::Untyped>(),
        reflect(differences).unwrap().cast(),
        reflect(smoothed).unwrap().cast(),
        reflect(counts).unwrap().cast(),
    ];
    let fast = reflect(dot).unwrap().cast().jit_with(Options::new().math(Math::Fast)).unwrap();
    for compiled in exact.iter().map(|program| program.jit().unwrap()).chain([fast]) {
        assert!(!compiled.loops().is_empty());
        assert!(
            compiled.loops().iter().all(|report| report.obstacle().is_none()),
            "{:?}\n{:#}",
            compiled.loops(),
            compiled.optimised()
        );
    }
    assert!(overdub::jit(dot).unwrap().loops()[0].obstacle().is_some());
    let x: Vec<f64> = (0..100).map(|i| f64::from(i * i)).collect();
    same!(differences(&x));
    same!(smoothed(&x, &mut y) with y = [0.0; 99]);
    same!(counts(&Vec::from_iter((0..100).map(|i| i * 37 % 101 - 50))));
}
