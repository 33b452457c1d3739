struct Own(String);

#[overdub::context]
impl Own {
    #[replace(str::trim)]
    fn trim(&self, _: &str) -> &str {
        &self.0
    }
}

fn main() {}
