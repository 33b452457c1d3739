struct Keep(Option<&'static overdub::Value>);

#[overdub::context]
impl Keep {
    #[before]
    fn keep(&mut self, call: &overdub::Call) {
        self.0 = call.arguments().first();
    }
}

fn main() {}
