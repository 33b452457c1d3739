use std::mem;

use overdub::{Reflect, overdub};

use crate::support::typed::same;

#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

#[derive(Reflect, Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Dot,
    Circle(f64),
    Rectangle { corner: Point, is_filled: bool },
}

pub const SHAPES: [Shape; 4] = [
    Shape::Dot,
    Shape::Circle(2.0),
    Shape::Circle(-1.0),
    Shape::Rectangle { corner: Point { x: 1.0, y: 2.0 }, is_filled: true },
];

#[derive(Reflect, Clone, Debug, PartialEq)]
struct Padded {
    flag: u8,
    position: [f32; 3],
    mass: f64,
}

#[derive(Reflect, Clone, Debug, PartialEq)]
struct Stack {
    items: Vec<i32>,
    pushes: u32,
}

#[test]
fn scalars() {
    #[overdub]
    fn mixed(a: i8, b: u64, c: char, d: bool) -> (f32, u16, char, usize) {
        (a as f32 / 3.0, (b >> 3) as u16 + c as u16, (a as u8) as char, 3_000_000_000 as usize + d as usize)
    }
    #[overdub]
    fn converted(a: i32, flag: bool) -> (f64, i64, Option<u8>, f32, bool) {
        let small: Result<i8, _> = a.try_into();
        (f64::from(a), a.into(), u8::try_from(a).ok(), f32::from(flag), small.is_err())
    }
    same!(mixed(a, u64::MAX / 7, 'é', a < 0); for a in [-128, 0, 100]);
    same!(converted(a, a > 5); for a in [-1, 0, 127, 128, 256]);
}

#[test]
fn numeric_methods() {
    #[overdub]
    fn integers(a: i32, b: &u32) -> (Option<i32>, (i32, bool), u32, i32, [u8; 4], u32) {
        (
            a.checked_mul(a),
            a.overflowing_add(1),
            b.rotate_left(7).count_ones(),
            a.rem_euclid(7).clamp(1, 5),
            a.to_le_bytes(),
            u32::pow(*b, 2),
        )
    }
    #[overdub]
    fn floats(x: &[f64]) -> f64 {
        x.iter().filter(|x| x.abs() < 9.0).map(|x| x.powi(2).asinh() + x.atan2(0.5).round()).fold(0.0, f64::max)
    }
    same!(integers(a, &(a as u32)); for a in [0, -9, 70_000, i32::MAX]);
    same!(floats(&[0.25, -3.0, 10.0]));
}

#[test]
fn tuples_and_structs() {
    #[derive(Reflect, Debug)]
    struct Meters(f64);
    #[overdub]
    fn mirrored(p: Point, scale: (f64, (i32,))) -> (Point, Meters, bool) {
        let mut q = if p.x > 0.0 { Point { x: -p.x, ..p } } else { Point { y: 1.0, x: 2.0 } };
        q.y *= scale.0 + scale.1.0 as f64;
        (q, Meters(q.x), p == q || p < q || q == Point::default())
    }
    same!(mirrored(Point { x, y: 2.0 }, (0.5, (3,))); for x in [1.0, -1.0, f64::NAN]);
}

#[test]
fn enums() {
    #[derive(Reflect, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
    enum Level {
        Low = 3,
        High = 10,
    }
    #[overdub]
    fn grown(shape: Shape, level: Level) -> (Shape, i32, bool, std::cmp::Ordering) {
        let grown = match shape {
            Shape::Dot => Shape::Circle(1.0),
            Shape::Circle(radius) => Shape::Rectangle { corner: Point { x: radius, y: 0.0 }, is_filled: false },
            other => other,
        };
        (grown, level as i32, grown != shape, level.cmp(&Level::High))
    }
    #[overdub]
    fn doubled(shapes: &mut [Shape]) {
        for shape in shapes {
            match shape {
                Shape::Circle(radius) if *radius > 0.0 => *radius *= 2.0,
                Shape::Circle(_) => *shape = Shape::Dot,
                Shape::Rectangle { corner: Point { x, .. }, .. } => *x += 1.0,
                Shape::Dot => {}
            }
        }
    }
    same!(grown(shape, level); for (shape, level) in SHAPES.into_iter().zip([Level::Low, Level::High].repeat(2)));
    same!(doubled(&mut shapes) with shapes = SHAPES);
}

#[test]
fn option_and_result() {
    #[overdub]
    fn chained(a: Option<i32>, b: Result<u8, i8>) -> (i32, Option<f32>, Result<u8, i32>, bool) {
        let mut slot = a;
        let taken = slot.take().filter(|x| *x > 1).or(b.ok().map(i32::from));
        if let Some(x) = slot.as_mut() {
            *x += 1;
        }
        let halved = a.and_then(|x| (x % 2 == 0).then(|| x as f32 / 2.0));
        (
            taken.unwrap_or(-1) + a.map_or(7, |x| x * 2),
            halved,
            b.map_err(|e| e as i32).or_else(|e| Err(e - 1)),
            slot.is_none(),
        )
    }
    #[overdub]
    fn unwrapped(a: Option<i32>, b: Result<u8, i8>) -> i32 {
        a.expect("a is needed") + b.unwrap() as i32 + a.and_then(|a| a.checked_sub(i32::MAX)).unwrap()
    }
    let cases = [(None, Ok(1)), (Some(1), Err(-3)), (Some(4), Ok(9)), (Some(-2), Ok(0))];
    same!(chained(a, b); for (a, b) in cases);
    same!(unwrapped(a, b); for (a, b) in cases);
}

#[test]
fn arrays() {
    const PRIMES: [u32; 6] = [2, 3, 5, 7, 11, 13];
    static SQUARES: [u16; 40] = {
        let (mut squares, mut i) = ([0; 40], 0);
        while i < 40 {
            squares[i] = (i * i) as u16;
            i += 1;
        }
        squares
    };
    #[overdub]
    fn short(mut grid: [[i32; 3]; 2], i: usize, j: usize) -> ([[i32; 3]; 2], [i32; 3]) {
        let copy = grid[0];
        grid[i][j] += PRIMES[j * 3] as i32;
        grid.swap(0, 1);
        (grid, copy.map(|x| x + SQUARES[i * 30] as i32))
    }
    #[overdub]
    fn long(bytes: &[u8]) -> ([u32; 64], u32) {
        let mut counts = [0; 64];
        let before = counts;
        for &byte in bytes {
            counts[byte as usize] += 1;
        }
        (counts, before[1] + counts[1..3].iter().sum::<u32>())
    }
    #[overdub]
    fn matrix(n: usize) -> f64 {
        let mut rows = [[1.0; 20]; 20];
        let mut small = [1.0, 2.0, 3.0];
        small[1..].fill(n as f64);
        rows[n][3] = small[2];
        rows[0] = rows[n];
        rows.iter().map(|row| row.iter().sum::<f64>()).sum()
    }
    same!(short([[1, 2, 3], [4, 5, 6]], i, j); for (i, j) in [(0, 0), (1, 1), (2, 0), (0, 2), (0, 3)]);
    same!(long(bytes); for bytes in [&[1, 2, 2, 63][..], &[64]]);
    same!(matrix(n); for n in [5, 20]);
}

#[test]
fn references() {
    #[overdub]
    fn bump(x: &mut i32, by: &&i32) {
        *x += **by;
    }
    #[overdub]
    fn larger<'a>(a: &'a mut i32, b: &'a mut i32) -> &'a mut i32 {
        if *a > *b { a } else { b }
    }
    #[overdub]
    fn chosen(out: &mut Point, items: &mut [i32], flag: bool) -> (i32, i32) {
        let (mut a, mut b) = (1, 20);
        let target = if flag { &mut a } else { &mut items[0] };
        *target += 100;
        bump(&mut b, &&a);
        *larger(&mut a, &mut b) = 0;
        mem::swap(&mut out.x, &mut out.y);
        bump(&mut items[1], &&mem::replace(&mut a, 5));
        (a, b)
    }
    #[overdub]
    fn accelerate(bodies: &mut [Padded], axis: usize) {
        for i in 1..bodies.len() {
            let (before, after) = bodies.split_at_mut(i);
            let body = &mut after[0];
            body.flag += 1;
            body.position[axis] += before[i - 1].mass as f32;
        }
    }
    same!(chosen(&mut out, &mut items[..len], flag) with out = Point { x: 1.0, y: 2.0 }, items = [7, 8];
        for (len, flag) in [(2, true), (2, false), (1, true), (0, false)]);
    same!(accelerate(&mut bodies, axis)
        with bodies = vec![Padded { flag: 1, position: [0.5; 3], mass: 2.0 }; 3]; for axis in [2, 3]);
}

#[test]
fn slices() {
    #[overdub]
    fn edit(x: &mut [i32], a: usize, b: usize) -> (Option<i32>, Option<i32>, bool, bool) {
        x.swap(0, a);
        x[a..=b].reverse();
        let (left, right) = x.split_at_mut(2);
        left.copy_from_slice(&right[..b - 1]);
        if let Some(last) = x.last_mut() {
            *last += 1;
        }
        (x.get(b + 1).copied(), x.get(a..9).map(|rest| rest[0]), x.contains(&3), x[..2] == x[2..4] || *x == [1])
    }
    #[overdub]
    fn centre(points: &[Point]) -> Point {
        let mut rest = points;
        let mut sum = Point { x: 0.0, y: 0.0 };
        while !rest.is_empty() {
            sum.x += rest[0].x;
            sum.y += rest.first().unwrap().y;
            rest = &rest[1..];
        }
        sum
    }
    same!(edit(&mut x, a, b) with x = [1, 2, 3, 4, 5]; for (a, b) in [(1, 3), (0, 4), (5, 1), (2, 5), (4, 1), (3, 2)]);
    same!(centre(&[Point { x: 1.0, y: 2.0 }, Point { x: 3.0, y: 5.0 }]));
}

#[test]
fn vec() {
    #[overdub]
    fn primes(limit: usize) -> Vec<usize> {
        let mut is_prime = vec![true; limit];
        let mut found = Vec::new();
        for n in 2..limit {
            if is_prime[n] {
                found.push(n);
                (n * n..limit).step_by(n).for_each(|multiple| is_prime[multiple] = false);
            }
        }
        found
    }
    #[overdub]
    fn smooth(start: &Vec<f64>, rounds: u32) -> Vec<f64> {
        let (mut a, mut b) = (start.clone(), vec![0.0, 0.0, 0.0]);
        let (mut current, mut next) = (&mut a, &mut b);
        for _ in 0..rounds {
            let scratch: Vec<f64> = current.iter().map(|x| x / 2.0).collect();
            next[1] = scratch[0] + scratch[2];
            mem::swap(&mut current, &mut next);
        }
        if rounds > 1 { a } else { b }
    }
    #[overdub]
    fn record(stack: &mut Stack, extra: Vec<i32>, at: usize) -> Option<i32> {
        stack.items.extend(extra.iter().rev());
        stack.pushes += 1;
        stack.items.push(stack.items[at]);
        stack.items.resize(6, -1);
        if at == 0 {
            stack.items = extra;
        }
        stack.items.pop()
    }
    #[overdub]
    fn local(at: usize) -> Stack {
        let mut stack = Stack { items: vec![1], pushes: 0 };
        while let Some(top) = record(&mut stack, vec![2, 3], at) {
            if top < 0 || stack.pushes > 2 {
                break;
            }
        }
        stack
    }
    same!(primes(limit); for limit in [0, 50]);
    same!(smooth(&vec![1.0; len], rounds); for (len, rounds) in [(3, 1), (3, 4), (2, 1)]);
    same!(record(&mut stack, vec![4, 5], at) with stack = Stack { items: vec![1], pushes: 0 }; for at in [0, 2, 3]);
    same!(local(at); for at in [0, 1]);
}

#[test]
fn constants() {
    const ORIGIN: Point = Point { x: 0.5, y: -0.5 };
    const BYTES: &[u8] = b"overdub";
    #[overdub]
    fn read(i: usize) -> (f64, u8, Shape, i64, u32) {
        const SCALE: f64 = 2.0 * std::f64::consts::PI;
        use std::f64::consts::E;
        (ORIGIN.y * SCALE + E, BYTES[i] + b"ab"[i % 2] % 2, SHAPES[i], i64::MIN, const { 1 << 4 })
    }
    same!(read(i); for i in [1, 3, 4, 7]);
}

#[test]
fn strings() {
    #[overdub]
    fn greet(name: &str, times: usize) -> (String, usize, Result<f64, &'static str>) {
        let mut text = String::from("hello");
        for i in 0..times {
            text.push_str(name.trim());
            text += &i.to_string();
        }
        let kind = match name {
            "" => Err("empty"),
            _ => name.parse::<f64>().map_err(|_| "not a number"),
        };
        let len = text.len() + usize::from(text == "hello");
        (text.clone() + "!", len, kind)
    }
    same!(hosted greet(name, times); for (name, times) in [(" a ", 2), ("", 0), ("2.5", 1)]);
}
