use overdub::prelude::*;

struct Plain;

#[overdub(Plain)]
fn one() {}

#[overdub]
struct NoFunction;

#[overdub(unsafe)]
fn half_an_opt_in() {}

fn main() {}
