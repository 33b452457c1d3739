//! What fusion made of neighbouring loops.

use std::cell::RefCell;
use std::fmt;

use overdub_ir::{Function, Inst, Location};

thread_local! {
    static REPORTS: RefCell<Option<Vec<FusionReport>>> = const { RefCell::new(None) };
}

/// Whether two neighbouring loops were joined, and if not, why. `Display` says it in words.
#[derive(Clone, Debug)]
pub struct FusionReport {
    loops: [Option<Location>; 2],
    obstacle: Option<&'static str>,
}

impl FusionReport {
    /// Runs `body`, and reports on all the fusion that it tries on this thread, also inside pipelines and other passes.
    pub fn collect<R>(body: impl FnOnce() -> R) -> (R, Vec<FusionReport>) {
        /// Hands the reports on to an outer collector, after a panic too.
        struct Outer(Option<Vec<FusionReport>>);

        impl Drop for Outer {
            fn drop(&mut self) {
                let own = REPORTS.take().unwrap_or_default();
                REPORTS.set(self.0.take().map(|outer| [outer, own].concat()));
            }
        }

        let _outer = Outer(REPORTS.replace(Some(Vec::new())));
        (body(), REPORTS.with_borrow(|reports| reports.clone().unwrap_or_default()))
    }

    /// Where the earlier and the later loop are.
    pub fn loops(&self) -> [Option<&Location>; 2] {
        self.loops.each_ref().map(Option::as_ref)
    }

    /// Why they stay apart, if they do.
    pub fn obstacle(&self) -> Option<&str> {
        self.obstacle
    }
}

impl fmt::Display for FusionReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the loops")?;
        if let [Some(first), Some(second)] = &self.loops {
            write!(f, " at {first} and {second}")?;
        }
        match self.obstacle {
            Some(obstacle) => write!(f, " stay apart: {obstacle}"),
            None => f.write_str(" are fused"),
        }
    }
}

pub(super) fn is_wanted() -> bool {
    REPORTS.with_borrow(Option::is_some)
}

pub(super) fn note(function: &Function, loops: [Inst; 2], obstacle: Option<&'static str>) {
    let report = || FusionReport { loops: loops.map(|inst| function.location(inst).cloned()), obstacle };
    REPORTS.with_borrow_mut(|reports| reports.iter_mut().for_each(|reports| reports.push(report())));
}
