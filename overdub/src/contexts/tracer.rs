use std::fmt;
use std::time::{Duration, Instant};

use super::json::Json;
use super::open::OpenCalls;
use crate::{Call, CallKind, CallLocation};

/// Records every call, as a tree. `Display` shows that, one call a line.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn f(x: i32, y: i32) -> i32 {
///     x * y + 1
/// }
///
/// let mut tracer = overdub::contexts::Tracer::new();
/// tracer.run(|| f(2, 3));
/// assert_eq!(tracer.to_string(), "f(2, 3) = 7\n  mul(2, 3) = 6\n  add(6, 1) = 7\n");
/// ```
#[derive(Debug)]
pub struct Tracer {
    began: Instant,
    calls: Vec<TracedCall>,
    /// The places of those that haven't ended.
    open: OpenCalls<usize>,
}

/// A call that a [`Tracer`] saw.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TracedCall {
    /// As [`Call::name`].
    pub name: &'static str,
    /// As [`Call::kind`].
    pub kind: CallKind,
    /// As [`Call::location`].
    pub location: CallLocation,
    /// How many calls it is inside.
    pub level: usize,
    /// Each argument, as [`Value`](crate::Value) shows it.
    pub arguments: Vec<String>,
    /// The result, unless the call panicked.
    pub result: Option<String>,
    /// When it began, after the tracer was made.
    pub start: Duration,
    /// How long it took, with the tracing of the calls inside it.
    pub duration: Duration,
}

#[crate::context]
impl Tracer {
    #[before]
    fn open(&mut self, call: &Call<'_>) {
        let arguments = call.arguments().iter().map(|argument| format!("{argument:?}")).collect();
        let (name, kind, location, level) =
            (call.name(), call.kind(), call.location(), self.open.begin(call, self.calls.len()));
        let (start, duration) = (self.began.elapsed(), Duration::ZERO);
        self.calls.push(TracedCall { name, kind, location, level, arguments, result: None, start, duration });
    }

    #[after]
    fn close(&mut self, call: &Call<'_>) {
        let Some(place) = self.open.end(call) else { return };
        let traced = &mut self.calls[place];
        traced.duration = self.began.elapsed() - traced.start;
        traced.result = call.result().map(|result| format!("{result:?}"));
    }
}

impl Tracer {
    /// A tracer that has seen nothing.
    pub fn new() -> Tracer {
        Tracer { began: Instant::now(), calls: Vec::new(), open: OpenCalls::default() }
    }

    /// The calls in the order that they began, so each is followed by those inside it.
    pub fn calls(&self) -> &[TracedCall] {
        &self.calls
    }

    /// The trace in Chrome's JSON trace event format, which Perfetto opens.
    pub fn to_perfetto(&self) -> String {
        let event = |call: &TracedCall| {
            let [start, duration] = [call.start, call.duration].map(|time| time.as_secs_f64() * 1e6);
            let (name, kind) = (Json(call.name), call.kind);
            let [text, location] = [call.to_string(), call.location.to_string()];
            let details = format!(r#"{{"call":{},"location":{}}}"#, Json(&text), Json(&location));
            let time = format!(r#""ph":"X","ts":{start:.3},"dur":{duration:.3}"#);
            format!(r#"{{"name":{name},"cat":"{kind:?}",{time},"pid":1,"tid":1,"args":{details}}}"#)
        };
        format!("{{\"traceEvents\":[\n{}\n]}}\n", self.calls.iter().map(event).collect::<Vec<_>>().join(",\n"))
    }
}

impl Default for Tracer {
    fn default() -> Tracer {
        Tracer::new()
    }
}

#[cfg(feature = "jit")]
impl Drop for Tracer {
    fn drop(&mut self) {
        if let Some(first) = self.calls.first() {
            crate::viewer::write_if_asked(&format!("{}-calls", first.name), || crate::viewer::View::to_html(self));
        }
    }
}

impl fmt::Display for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.calls.iter().try_for_each(|call| writeln!(f, "{}{call}", "  ".repeat(call.level)))
    }
}

impl fmt::Display for TracedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name, self.arguments.join(", "))?;
        self.result.iter().try_for_each(|result| write!(f, " = {result}"))
    }
}
