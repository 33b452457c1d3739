#[derive(overdub::Plain)]
struct Name<'a>(&'a str);

fn main() {}
