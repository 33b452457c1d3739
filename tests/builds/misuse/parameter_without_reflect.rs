use overdub::prelude::*;

struct Params {
    slope: f64,
}

#[overdub]
fn line(params: &Params, x: f64) -> f64 {
    params.slope * x
}

fn main() {
    let _ = reflect(line);
}
