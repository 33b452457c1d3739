struct Keep;

#[overdub::context]
impl Keep {
    #[before]
    fn keep(_: &'static overdub::Call<'static>) {}
}

fn main() {}
