use overdub::prelude::*;

fn keep(kept: std::sync::mpsc::Sender<&'static str>) -> impl Context {
    overdub::contexts::Mock::new().replace(str::len, move |text: &'static str| kept.send(text).map_or(0, |()| 1))
}

fn main() {}
