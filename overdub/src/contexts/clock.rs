use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, thread};

use super::Mock;
use super::mock::Unused;
use crate::context::hooks::{Hooks, Offer};
use crate::context::plan::Plan;

/// A clock that moves only when it is told to, or when annotated code sleeps.
///
/// It answers `now` and `elapsed` of `Instant` and `SystemTime`, and `thread::sleep`, which returns at once.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// use overdub::{contexts::Clock, prelude::*};
///
/// #[overdub]
/// fn log_in() -> Instant {
///     Instant::now()
/// }
///
/// #[overdub]
/// fn has_expired(token: Instant) -> bool {
///     token.elapsed() > Duration::from_secs(3600)
/// }
///
/// let mut clock = Clock::new();
/// let token = clock.run(log_in);
/// clock.advance(Duration::from_secs(3601));
/// assert!(clock.run(|| has_expired(token)) && !has_expired(token));
/// ```
///
/// # Panics
/// When it is dropped, if it was advanced and no call ever reached it. The code under test has then read the real time.
/// Unannotated code and other threads always do.
pub struct Clock {
    mock: Mock,
    start: Instant,
    passed: Passed,
    unused: Unused,
}

/// The time since the clock was made.
#[derive(Clone, Default)]
struct Passed(Arc<Mutex<Duration>>);

impl Passed {
    fn lock(&self) -> MutexGuard<'_, Duration> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A clock that shows `start` at first.
    fn since<T: std::ops::Add<Duration, Output = T> + Copy>(&self, start: T) -> impl Fn() -> T + use<T> {
        let passed = self.clone();
        move || start + *passed.lock()
    }
}

impl Clock {
    /// A clock that has stopped at the present time.
    #[track_caller]
    pub fn new() -> Clock {
        Clock::at(SystemTime::now())
    }

    /// A clock that has stopped, and whose `SystemTime::now` is `date`.
    #[track_caller]
    pub fn at(date: SystemTime) -> Clock {
        let (passed, start) = (Passed::default(), Instant::now());
        let (instant, system, sleeper) = (passed.since(start), passed.since(date), passed.clone());
        let mock = Mock::new()
            .replace_optional(Instant::now, passed.since(start))
            .replace_optional(Instant::elapsed, move |then: &Instant| instant().duration_since(*then))
            .replace_optional(SystemTime::now, passed.since(date))
            .replace_optional(SystemTime::elapsed, move |then: &SystemTime| system().duration_since(*then))
            .replace_optional(thread::sleep, move |duration: Duration| *sleeper.lock() += duration);
        Clock { mock, start, passed, unused: Unused::here() }
    }

    /// Moves the time on.
    pub fn advance(&mut self, duration: Duration) {
        *self.passed.lock() += duration;
    }

    /// What `Instant::now` gives under it.
    pub fn now(&self) -> Instant {
        self.start + self.elapsed()
    }

    /// How far the time has moved, by [`advance`](Self::advance) and by sleeping.
    pub fn elapsed(&self) -> Duration {
        *self.passed.lock()
    }
}

impl Default for Clock {
    #[track_caller]
    fn default() -> Clock {
        Clock::new()
    }
}

// SAFETY: it has no home, and the mock gives each result.
unsafe impl Hooks for Clock {
    fn plan() -> &'static Arc<Plan> {
        Mock::plan()
    }

    fn own_plan(&self) -> Option<Arc<Plan>> {
        Some(self.mock.plan_for::<Clock>())
    }

    fn replace(&mut self, offer: &Offer<'_>) {
        Hooks::replace(&mut self.mock, offer);
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        if !self.elapsed().is_zero() && self.mock.calls().iter().all(|&calls| calls == 0) {
            self.unused
                .report("no call reached this `Clock`", "put #[overdub] on what reads the time, and call it in `run`");
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Clock").field("elapsed", &self.elapsed()).finish_non_exhaustive()
    }
}
