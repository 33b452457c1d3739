struct Odd;

#[overdub::context]
impl Odd {
    #[replace]
    fn without_callee() {}

    #[replace(format!)]
    fn of_another_macro(_: std::fmt::Arguments<'_>) {}

    #[replace(Some)]
    fn of_a_constructor(_: u8) {}

    #[before]
    fn without_call(&mut self) {}

    #[after]
    fn with_result(_: &overdub::Call) -> u8 {
        1
    }

    #[before]
    fn by_value(self, _: &overdub::Call) {}

    #[descend]
    fn without_answer(_: &overdub::Call) {}
}

struct Borrowing<'a>(&'a str);

#[overdub::context]
impl<'a> Borrowing<'a> {}

fn main() {}
