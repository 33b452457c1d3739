fn launder(call: &overdub::Call) -> Option<&'static str> {
    call.arguments()[0].get::<&'static str>().copied()
}

fn main() {}
