//! The fixed cost of a call of compiled code, beside that of a native call that is not inlined.

use std::hint::black_box;

use overdub::{Result, jit};

use crate::{against_rustc, twice};

const CALLS: u64 = 100_000;

twice! {
    pub fn add(a: u64, b: u64) -> u64 {
        a + b
    }

    pub fn pick(items: &[u64], place: usize) -> u64 {
        items[place]
    }
}

pub fn run() -> Result<()> {
    let (native, compiled) = (black_box(plain::add as fn(_, _) -> _), jit(annotated::add)?);
    against_rustc(
        "call with two scalars",
        CALLS as usize,
        || (0..CALLS).fold(0, native),
        || (0..CALLS).try_fold(0, |total, number| compiled.call(total, number)),
    )?;

    let (native, compiled) = (black_box(plain::pick as fn(&[u64], _) -> _), jit(annotated::pick)?);
    let (items, places) = ([3, 1, 4, 1], || (0..CALLS as usize).map(|number| number % 4));
    against_rustc(
        "call with a slice",
        CALLS as usize,
        || places().map(|place| native(&items, place)).sum::<u64>(),
        || places().map(|place| compiled.call(&items, place)).sum(),
    )
}
