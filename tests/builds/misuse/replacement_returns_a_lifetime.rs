use std::cell::Cell;

fn slot() -> Cell<&'static str> {
    Cell::new("")
}

struct Slots;

#[overdub::context]
impl Slots {
    #[replace(slot)]
    fn slot() -> Cell<&'static str> {
        Cell::new("")
    }
}

fn main() {}
