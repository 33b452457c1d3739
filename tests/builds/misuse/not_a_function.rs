use overdub::prelude::*;

fn main() {
    let _ = reflect(1.5);
}
