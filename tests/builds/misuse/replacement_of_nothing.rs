struct Typo;

#[overdub::context]
impl Typo {
    #[replace(f64::sine)]
    fn sin(x: f64) -> f64 {
        x
    }
}

fn main() {}
