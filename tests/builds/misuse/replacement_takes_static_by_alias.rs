type Text = &'static str;

struct Keep(Text);

#[overdub::context]
impl Keep {
    #[replace(str::len)]
    fn len(&mut self, text: Text) -> usize {
        self.0 = text;
        0
    }
}

fn main() {}
