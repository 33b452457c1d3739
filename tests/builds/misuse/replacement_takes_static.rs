struct Keep(&'static str);

#[overdub::context]
impl Keep {
    #[replace(str::len)]
    fn len(&mut self, text: &'static str) -> usize {
        self.0 = text;
        0
    }
}

fn main() {}
