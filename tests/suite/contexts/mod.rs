//! Contexts. Each row of the table in `docs/contexts.md` is in `observing`, `replacing` or `refusing`.

mod compiled;
mod nesting;
mod observing;
mod ready_made;
mod refusing;
mod replacing;

use overdub::Call;
use overdub::prelude::*;

use crate::support::native::catch;

#[derive(Default)]
struct SinToCos {
    calls: u32,
}

#[overdub::context]
impl SinToCos {
    #[replace(f64::sin)]
    fn sin(&mut self, x: f64) -> f64 {
        self.calls += 1;
        x.cos()
    }
}

#[overdub(SinToCos)]
fn wave(x: f64) -> f64 {
    x.sin() + x.cos()
}

/// Each call's start and end, with its depth.
#[derive(Default)]
struct Log(Vec<String>);

#[overdub::context]
impl Log {
    #[before]
    #[after]
    fn note(&mut self, call: &Call) {
        self.0.push(format!("{} {call}", call.depth()));
    }
}

impl Log {
    /// The calls of `body` that ended, without their depths.
    fn ends<R>(body: impl FnOnce() -> R) -> Vec<String> {
        let mut log = Log::default();
        log.run(body);
        assert_eq!(log.0.iter().filter(|event| event.contains(" = ")).count() * 2, log.0.len(), "{:#?}", log.0);
        log.0.iter().filter(|event| event.contains(" = ")).map(|event| event[2..].to_owned()).collect()
    }
}

/// The message of the panic that `body` must end with.
#[track_caller]
fn refusal<R>(body: impl FnOnce() -> R) -> String {
    catch(body).map(drop).expect_err("it must be refused").0
}
