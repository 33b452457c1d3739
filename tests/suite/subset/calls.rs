use std::ops::{Add, AddAssign, Mul, Neg};
use std::sync::atomic::{AtomicU32, Ordering};

use num_complex::Complex;
use num_traits::Float;
use overdub::{Options, Reflect, overdub, reflect};

use super::data::Point;
use crate::support::typed::same;

#[derive(Reflect, Clone, Copy, Debug)]
struct Vector<T> {
    x: T,
    y: T,
}

#[overdub]
impl<T: Float> Vector<T> {
    fn new(x: T, y: T) -> Self {
        Self { x, y }
    }

    fn length(&self) -> T {
        (self.x * self.x + self.y.powi(2)).sqrt()
    }

    fn normalise(&mut self) {
        let length = self.length().max(T::epsilon());
        *self = Self::new(self.x / length, self.y / length);
    }

    fn flipped(self) -> Self {
        Vector { x: self.y, y: self.x }
    }
}

#[overdub]
mod operators {
    use super::*;

    impl<T: Add<Output = T>> Add for Vector<T> {
        type Output = Self;

        fn add(self, other: Self) -> Self::Output {
            Vector { x: self.x + other.x, y: self.y + other.y }
        }
    }

    impl Mul<&Vector<f64>> for f64 {
        type Output = Vector<f64>;

        fn mul(self, other: &Vector<f64>) -> Vector<f64> {
            Vector::new(self * other.x, self * other.y)
        }
    }

    impl Neg for &Vector<f64> {
        type Output = Vector<f64>;

        fn neg(self) -> Self::Output {
            -1.0 * self
        }
    }

    impl AddAssign for Vector<f64> {
        fn add_assign(&mut self, other: Self) {
            *self = *self + other;
        }
    }

    impl PartialEq for Vector<f64> {
        fn eq(&self, other: &Self) -> bool {
            self.length() == other.length()
        }
    }
}

#[test]
fn functions() {
    #[overdub]
    fn ackermann(m: u32, n: u32) -> u32 {
        match (m, n) {
            (0, n) => n + 1,
            (m, 0) => ackermann(m - 1, 1),
            (m, n) => ackermann(m - 1, ackermann(m, n - 1)),
        }
    }
    #[overdub]
    fn sort(x: &mut [i32], swaps: &mut u32) {
        let Some(&pivot) = x.last() else { return };
        let mut split = 0;
        for i in 0..x.len() {
            if x[i] <= pivot {
                x.swap(i, split);
                split += 1;
                *swaps += 1;
            }
        }
        sort(&mut x[..split - 1], swaps);
        sort(&mut x[split..], swaps);
    }
    #[overdub]
    fn sorted(mut x: [i32; 5]) -> ([i32; 5], u32) {
        let mut swaps = 0;
        sort(&mut x, &mut swaps);
        (x, swaps)
    }
    #[overdub]
    fn elsewhere(x: f64) -> f64 {
        overdub_suite::library::Gain(2.0).apply(overdub_suite::library::twice(x))
    }
    same!(ackermann(2, 3));
    same!(sorted([3, 1, 4, 1, 5]));
    same!(elsewhere(1.5));
}

#[test]
fn methods() {
    trait Area {
        fn area(&self, scale: f64) -> f64;
    }
    #[overdub]
    impl Area for Point {
        fn area(&self, scale: f64) -> f64 {
            self.x * self.y * scale
        }
    }
    #[overdub]
    impl Area for f64 {
        fn area(&self, scale: f64) -> f64 {
            self * self * scale
        }
    }
    #[overdub]
    fn measure(all: &mut [Vector<f32>], p: Point) -> (f32, f64) {
        let mut own = Vector::new(3.0, 4.0);
        own.normalise();
        for vector in all.iter_mut() {
            vector.normalise();
            *vector = vector.flipped();
        }
        (own.length() + all[0].length(), p.area(2.0) + p.x.area(3.0) + Area::area(&p, 1.0))
    }
    same!(measure(&mut all, Point { x: 2.0, y: 5.0 })
        with all = [Vector { x: 1.0, y: 2.0 }, Vector { x: 0.0, y: 0.0 }]);
}

#[test]
fn operators() {
    #[overdub]
    fn step(mut v: Vector<f64>, all: &mut [Vector<f64>]) -> (Vector<f64>, bool, bool) {
        v += 2.0 * &v + -&all[0];
        all[1] += v;
        (v, v == v.flipped(), &v != &all[0])
    }
    same!(step(Vector { x: 1.0, y: 2.0 }, &mut all[..len])
        with all = [Vector { x: 0.5, y: 3.0 }; 2]; for len in [2, 1]);
}

#[test]
fn generics() {
    #[overdub]
    fn largest<T: PartialOrd + Copy>(items: &[T]) -> Option<T> {
        let mut best = *items.first()?;
        for &item in items {
            if item > best {
                best = item;
            }
        }
        Some(best)
    }
    #[overdub]
    fn softplus<T>(x: &[T]) -> T
    where
        T: Float,
    {
        let half = T::from(0.5).unwrap();
        x.iter().map(|x| (T::one() + x.exp()).ln() * half).fold(T::zero(), |a, b| a + b)
    }
    #[overdub(instances(<f32, 3>, <i64, 20>))]
    fn dot<T: Copy + Default + Add<Output = T> + Mul<Output = T>, const N: usize>(a: &[T; N], b: [T; N]) -> T {
        (0..N).fold(T::default(), |sum, i| sum + a[i] * b[i])
    }
    same!(largest::<u8>(&[3, 9, 2]));
    same!(largest::<char>(&[]));
    same!(softplus::<f32>(&[0.5, -2.0]));
    same!(softplus::<f64>(&[0.5, -2.0]));
    same!(dot::<f32, 3>(&[1.0, 2.0, 3.0], [0.5; 3]));
    same!(dot::<i64, 20>(&[3; 20], [-2; 20]));
    let unlisted = reflect(dot::<f32, 4>).unwrap_err();
    assert!(unlisted.message().contains("not listed") && unlisted.location().is_some(), "{unlisted}");
}

#[test]
fn complex_numbers() {
    #[overdub]
    fn orbit(c: Complex<f64>, out: &mut [Complex<f64>]) -> (u32, f64, Complex<f64>) {
        let (mut z, mut steps) = (Complex::new(0.0, 0.0), 0);
        while z.norm_sqr() < 4.0 && steps < 20 {
            z = z * z + c;
            steps += 1;
        }
        out[0] /= z.conj() - 0.25;
        out[1] *= 3.0 / c + (1.0 - z).inv() * Complex::from_polar(2.0, z.arg());
        (steps, z.norm(), -out.iter().sum::<Complex<f64>>())
    }
    #[overdub]
    fn rarer(z: Complex<f32>) -> Complex<f32> {
        z.sqrt() + z.exp()
    }
    same!(orbit(Complex::new(re, 0.6), &mut out) with out = [Complex::new(1.5, -0.3); 2]; for re in [-0.1, 0.7]);
    same!(hosted rarer(Complex::new(0.3, -2.0)));
}

#[test]
fn host_calls() {
    #[derive(Reflect, Clone, Debug, Default)]
    #[reflect(opaque)]
    struct Tally(std::collections::BTreeMap<u8, u32>);
    impl Tally {
        fn note(&mut self, key: u8) {
            *self.0.entry(key).or_default() += 1;
        }

        fn into_total(self) -> u32 {
            self.0.values().sum()
        }
    }
    fn smallest_two(x: &mut [u8], count: &mut usize, p: &Point) -> Option<(u8, u8)> {
        x.sort();
        *count += p.x as usize;
        Some((*x.first()?, *x.get(1)?))
    }
    #[overdub]
    fn mixed(x: &mut [u8]) -> (Option<(u8, u8)>, usize, u32, Vec<u8>) {
        let (mut count, mut tally, mut copy) = (1, Tally::default(), x.to_vec());
        let two = smallest_two(x, &mut count, &Point { x: 2.0, y: 0.0 });
        for &key in x.iter() {
            tally.note(key);
        }
        copy.dedup();
        x[1..].rotate_left(1);
        (two, count, tally.into_total(), copy)
    }
    same!(hosted mixed(&mut x) with x = [5, 5, 1, 9]);

    let program = reflect(mixed).unwrap();
    let names: Vec<String> =
        program.host_calls().iter().map(|call| call.name().rsplit("::").next().unwrap().into()).collect();
    assert_eq!(names, ["default", "smallest_two", "note", "dedup", "rotate_left", "into_total"]);
    let refusal = program.jit_with(Options::new().strict(true)).unwrap_err();
    assert!(refusal.location().unwrap().line_text().unwrap().contains("Tally::default()"), "{refusal}");
}

#[test]
fn marked_functions() {
    static RECORDED: AtomicU32 = AtomicU32::new(0);
    #[overdub(effect)]
    fn record(amount: u32) {
        RECORDED.fetch_add(amount, Ordering::Relaxed);
    }
    #[overdub(no_ir)]
    fn wide(x: u32) -> u32 {
        (u128::from(x).pow(3) >> 64) as u32
    }
    #[overdub]
    fn both(x: u32) -> u32 {
        record(x % 10);
        wide(x)
    }
    let (result, io) = overdub::slice_io(both).unwrap().call(u32::MAX).unwrap();
    assert_eq!((result, RECORDED.load(Ordering::Relaxed)), (wide(u32::MAX), 0));
    io.run().unwrap();
    assert_eq!(RECORDED.load(Ordering::Relaxed), 5);
}
