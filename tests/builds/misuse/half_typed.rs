#[overdub::overdub]
fn half(s: &str) -> usize {
    s.
}

fn main() {
    half("");
}
