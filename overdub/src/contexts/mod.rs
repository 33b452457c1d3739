//! Ready-made contexts. Each is used through [`Context`](crate::Context), and nests with any other.

mod clock;
pub(crate) mod json;
pub(crate) mod memoiser;
pub(crate) mod mock;
mod nan;
mod open;
mod output;
mod profiler;
mod tracer;

pub use clock::Clock;
pub use memoiser::Memoiser;
pub use mock::Mock;
pub use nan::{Nan, NanFinder};
pub use output::Capture;
pub use profiler::{Profile, Profiler};
pub use tracer::{TracedCall, Tracer};
