use std::collections::HashMap;
use std::fmt;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::open::OpenCalls;
use crate::Call;

/// Counts calls by their callee's name, and can time them. `Display` shows a table.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn fib(n: u32) -> u32 {
///     if n < 3 { 1 } else { fib(n - 1) + fib(n - 2) }
/// }
///
/// let mut profiler = overdub::contexts::Profiler::timing();
/// profiler.run(|| fib(10));
/// assert_eq!((profiler.count("fib"), profiler.count("add")), (109, 54));
/// println!("{profiler}");
/// ```
#[derive(Debug, Default)]
pub struct Profiler {
    is_timing: bool,
    profiles: HashMap<&'static str, Profile>,
    /// Each thread's calls that haven't ended.
    open: HashMap<ThreadId, OpenCalls<Timer>>,
}

/// What a [`Profiler`] has for one name.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// As [`Call::name`].
    pub name: &'static str,
    /// How many calls began.
    pub count: u64,
    /// Their time, without that of the calls inside them. Each call also has some tens of nanoseconds of timing.
    pub own_time: Duration,
}

#[derive(Debug)]
struct Timer {
    began: Instant,
    inner_time: Duration,
}

#[crate::context]
impl Profiler {
    #[before]
    fn open(&mut self, call: &Call<'_>) {
        let name = call.name();
        self.profiles.entry(name).or_insert(Profile { name, count: 0, own_time: Duration::ZERO }).count += 1;
        if self.is_timing {
            let open = self.open.entry(thread::current().id()).or_default();
            open.begin(call, Timer { inner_time: Duration::ZERO, began: Instant::now() });
        }
    }

    #[after]
    fn close(&mut self, call: &Call<'_>) {
        let Some(now) = self.is_timing.then(Instant::now) else { return };
        let open = self.open.entry(thread::current().id()).or_default();
        let Some(Timer { began, inner_time }) = open.end(call) else { return };
        let time = now - began;
        if let Some(outer) = open.innermost() {
            outer.inner_time += time;
        }
        self.profiles.entry(call.name()).and_modify(|profile| profile.own_time += time.saturating_sub(inner_time));
    }
}

impl Profiler {
    /// A profiler that only counts.
    pub fn counting() -> Profiler {
        Profiler::default()
    }

    /// A profiler that counts and times.
    pub fn timing() -> Profiler {
        Profiler { is_timing: true, ..Profiler::default() }
    }

    /// How many calls had this name.
    pub fn count(&self, name: &str) -> u64 {
        self.profiles.get(name).map_or(0, |profile| profile.count)
    }

    /// Every name, the slowest first, and then the most called.
    pub fn profiles(&self) -> Vec<Profile> {
        let mut profiles: Vec<_> = self.profiles.values().copied().collect();
        profiles.sort_by_key(|profile| (std::cmp::Reverse((profile.own_time, profile.count)), profile.name));
        profiles
    }
}

impl fmt::Display for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Profile { name, count, own_time } in self.profiles() {
            match self.is_timing {
                true => writeln!(f, "{count:>10} {own_time:>10.1?}  {name}")?,
                false => writeln!(f, "{count:>10}  {name}")?,
            }
        }
        Ok(())
    }
}
