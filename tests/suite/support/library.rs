//! Annotated code that is built as a crate of its own, under the strictest lints.
#![forbid(unsafe_code)]
#![deny(warnings, unused, clippy::pedantic)]

use overdub::{Reflect, overdub};

#[overdub]
#[must_use]
pub fn twice(x: f64) -> f64 {
    let mut sum = Gain(0.0);
    sum.add(x);
    sum.add(x);
    sum.0
}

#[derive(Reflect)]
pub struct Gain(pub f64);

#[overdub]
impl Gain {
    #[must_use]
    pub fn apply(&self, x: f64) -> f64 {
        self.0 * x
    }

    fn add(&mut self, x: f64) {
        self.0 += x;
    }
}
