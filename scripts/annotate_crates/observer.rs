//! A context that looks at every value. It adds its count of calls to the file that `OBSERVED` names.

use std::io::{Write, sink};

pub use observed::observed;
use overdub::{Call, Context};

/// Showing values is slow, and the first calls of a test reach nearly all of its sites.
const SHOWN: u64 = 20_000;

struct Everything(u64);

#[overdub::context]
impl Everything {
    #[before]
    #[after]
    fn look(&mut self, call: &Call) {
        self.0 += u64::from(call.result().is_none());
        if self.0 < SHOWN {
            sink().write_all(format!("{call:?}").as_bytes()).unwrap();
        }
    }
}

pub fn run<R>(test: impl FnOnce() -> R) -> R {
    let Some(path) = std::env::var_os("OBSERVED") else { return test() };
    let mut context = Everything(0);
    let result = context.run(test);
    let mut file = std::fs::OpenOptions::new().create(true).append(true).open(path).unwrap();
    file.write_all(format!("{}\n", context.0).as_bytes()).unwrap();
    result
}
