use overdub::prelude::*;

#[overdub]
fn twice(x: i32) -> i32 {
    x * 2
}

fn main() {
    println!("{}", twice(2));
    let mut tracer = overdub::contexts::Tracer::new();
    tracer.run(|| twice(2));
    print!("{tracer}");
}
