struct Typo;

#[overdub::context]
impl Typo {
    #[replace(f64::wobble_about)]
    fn sin(x: f64) -> f64 {
        x
    }
}

fn main() {}
