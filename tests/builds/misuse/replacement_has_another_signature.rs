struct Narrow;

#[overdub::context]
impl Narrow {
    #[replace(f64::sin)]
    fn sin(x: f32) -> f32 {
        x
    }
}

fn main() {}
