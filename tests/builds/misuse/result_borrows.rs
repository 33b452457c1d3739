use overdub::prelude::*;

#[overdub]
fn head(x: &[f64]) -> &[f64] {
    &x[..1]
}

fn main() {
    let _ = reflect(head);
}
