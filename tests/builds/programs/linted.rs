#![warn(clippy::pedantic, unused)]
#![forbid(unsafe_code)]

use overdub::prelude::*;

#[derive(overdub::Plain)]
struct Meter(u32);

#[overdub::context]
impl Meter {
    #[before]
    fn count(&mut self, _: &overdub::Call) {
        self.0 += 1;
    }

    #[replace(f64::sin)]
    fn sin(x: f64, original: fn(f64) -> f64) -> f64 {
        original(x) + 1.0
    }
}

#[overdub]
fn unused(x: u8) -> u8 {
    x + 1
}

#[overdub(Meter)]
fn twin((scale, _): (f64, u8), items: &mut [f64]) -> f64 {
    items[0] += scale.sin();
    assert!(items.len() > 1);
    items.iter().map(|item| -item * 2.0).sum()
}

#[overdub(Meter)]
fn in_place(mut items: Vec<u32>) -> impl Iterator<Item = u32> {
    items.push(1);
    if items[0] < 3 && !items.is_empty() {
        println!("{}", items[0] + 1);
        items[0] *= 2;
    }
    items.into_iter().filter(|item| *item > 0)
}

fn main() {
    Meter(0).run(|| twin((1.0, 0), &mut [1.0, 2.0]) + f64::from(in_place(vec![]).sum::<u32>()));
}
