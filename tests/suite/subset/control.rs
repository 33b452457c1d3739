use overdub::{Reflect, overdub};

use super::data::{Point, SHAPES, Shape};
use crate::support::typed::same;

#[test]
fn variables() {
    #[overdub]
    fn shuffled((mut a, mut b): (i32, i32), Point { x, .. }: Point, items: &mut [i32]) -> (i32, i32, f64) {
        let late;
        let a = {
            (a, b) = (b, a + b);
            [items[0], _, items[1]] = [a, 0, b];
            a * 2
        };
        Point { y: late, .. } = Point { x: 0.0, y: x };
        (a, b, late)
    }
    same!(shuffled((1, 2), Point { x: 0.5, y: 0.0 }, &mut items[..len]) with items = [0; 2]; for len in [2, 1]);
}

#[test]
fn patterns() {
    const LIMIT: i32 = 100;
    #[overdub]
    fn classify(n: i32, c: char, pair: (Option<u8>, bool)) -> i32 {
        let first = match n {
            i32::MIN..0 => -1,
            0 | 2 | 4 => 0,
            small @ (1..=9 | 20) if small % 3 == 0 => small,
            LIMIT => 7,
            _ if c == 'x' => 8,
            LIMIT.. => 9,
            other => other * 2,
        };
        let second = match (c, pair) {
            ('a'..='f', (Some(0), _)) | (_, (None, true)) => 10,
            (_, (Some(x @ 1..), false) | (Some(x), true)) => x as i32,
            (.., (_, _)) => 30,
        };
        first * 100 + second
    }
    #[overdub]
    fn ends(x: &[i32], shape: &Shape) -> i32 {
        let bonus =
            if let Shape::Rectangle { corner: Point { y, .. }, is_filled: true } = shape { *y as i32 } else { 0 };
        bonus
            + match x {
                [] => 0,
                &[only] => only,
                [1, rest @ ..] => rest.len() as i32,
                [first, .., last] => first + last,
            }
    }
    #[overdub]
    fn retried(pair: (i32, i32)) -> (i32, i32) {
        let mut tries = 0;
        let found = match pair {
            (x, _) | (_, x)
                if {
                    tries += 1;
                    x > 5
                } =>
            {
                x
            }
            _ => -1,
        };
        (found, tries)
    }
    #[overdub]
    fn moved(items: Option<Vec<u8>>) -> Vec<u8> {
        match items {
            Some(items) if items.len() > 1 => items,
            Some(mut items) => {
                items.push(9);
                items
            }
            None => Vec::new(),
        }
    }
    let cases = [-5, 0, 3, 5, 20, 100, 101]
        .into_iter()
        .flat_map(|n| [(n, 'b', (Some(0), false)), (n, 'x', (Some(4), n > 3)), (n, 'z', (None, n > 3))]);
    same!(classify(n, c, pair); for (n, c, pair) in cases);
    same!(ends(x, &shape); for (x, shape) in [&[][..], &[4], &[1, 2, 3], &[5, 6, 7]].into_iter().zip(SHAPES));
    same!(retried(pair); for pair in [(9, 0), (0, 9), (0, 0)]);
    same!(moved(items.clone()); for items in [None, Some(vec![1]), Some(vec![1, 2])]);
}

#[test]
fn conditions() {
    #[overdub]
    fn nested(a: Option<i32>, b: &[u8]) -> i32 {
        #[cfg(any())]
        return missing();
        #[cfg(test)]
        let Some(&first) = b.first() else { return -1 };
        if let Some(x) = a
            && x > 0
            && let Some(y) = x.checked_mul(first as i32)
            && y != 6
        {
            return y;
        }
        let mut stack = vec![first, 2, 3];
        let mut sum = 0;
        while let Some(top) = stack.pop() {
            sum = sum * 10 + top as i32;
        }
        if a.is_none() || 10 / a.unwrap() > 2 { sum } else { -sum }
    }
    same!(nested(a, b);
        for (a, b) in [(None, &[][..]), (None, &[1]), (Some(2), &[4]), (Some(2), &[3]), (Some(0), &[3])]);
}

#[test]
fn jumps() {
    #[overdub]
    fn search(grid: &[i32], wanted: i32) -> (Option<(usize, usize)>, i32) {
        let mut visited = 0;
        let found = 'search: {
            'rows: for row in 0..3 {
                let mut column = 0;
                let total = loop {
                    if column == 3 {
                        break column * 2;
                    }
                    match grid[row * 3 + column] {
                        0 => continue 'rows,
                        -1 => return (None, -1),
                        value if value == wanted => break 'search Some((row, column)),
                        _ => visited += 1,
                    }
                    column += 1;
                };
                visited += total as i32;
            }
            None
        };
        (found, visited)
    }
    same!(search(&[1, 2, 3, 4, 0, 5, 6, 7, last][..len], wanted);
        for (last, len, wanted) in [(8, 9, 7), (8, 9, 5), (-1, 9, 99), (8, 7, 99)]);
}

#[test]
fn question_mark() {
    #[derive(Reflect, Debug)]
    enum Trouble {
        Empty,
        Odd(i32),
    }
    #[overdub]
    impl From<i32> for Trouble {
        fn from(odd: i32) -> Self {
            Self::Odd(odd)
        }
    }
    #[overdub]
    fn half(n: i32) -> Result<i32, i32> {
        if n % 2 == 0 { Ok(n / 2) } else { Err(n) }
    }
    #[overdub]
    fn total(x: &[i32]) -> Result<i32, Trouble> {
        let second = |x: &[i32]| -> Option<i32> { x.get(1)?.checked_add(*x.first()?) };
        let mut sum = second(x).ok_or(Trouble::Empty)?;
        for &n in x {
            sum += half(half(n)?)?;
        }
        Ok(sum)
    }
    same!(total(x); for x in [&[][..], &[4, 8], &[4, 6], &[4, 8, 1]]);
    assert!(matches!(total(&[4, 6]), Err(Trouble::Odd(3))));
}

#[test]
fn closures() {
    #[overdub]
    fn counted(x: &mut [i32], mut scale: i32) -> (i32, i32, i32) {
        let mut calls = 0;
        let mut set = |i: usize, value| {
            calls += 1;
            if value < 0 {
                return;
            }
            x[i] = value;
        };
        let frozen = move |n: i32| n * scale;
        scale += 1;
        let mut ticks = 0;
        let mut tick = move || {
            ticks += 1;
            ticks
        };
        for i in 0..3 {
            set(i, frozen(tick()) - 3);
        }
        let twice = |n| frozen(frozen(n));
        (calls, ticks + (|| scale)(), (1..4).map(twice).sum())
    }
    same!(counted(&mut x[..len], 2) with x = [9; 3]; for len in [3, 2]);
}
