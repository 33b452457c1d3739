use overdub::prelude::*;

#[overdub]
fn n() -> u8 {
    true
}

fn main() {}
