struct Keep(Option<&'static str>);

#[overdub::context]
impl Keep {
    #[after]
    fn keep(&mut self, call: &overdub::Call) {
        self.0 = call.result().and_then(|result| result.get::<str>());
    }
}

fn main() {}
