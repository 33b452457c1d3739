struct Name<'a>(&'a str);

fn greet(_: Name<'_>) {}

struct Keep(&'static str);

#[overdub::context]
impl Keep {
    #[replace(greet)]
    fn greet(&mut self, name: Name<'static>) {
        self.0 = name.0;
    }
}

fn main() {}
