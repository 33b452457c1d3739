//! Contexts: hooks and passes that apply to annotated functions while a closure runs.
//!
//! The hidden functions here keep addresses with no lifetime, and are sound only as expansions call them.

pub mod call;
pub mod compiled;
pub mod dispatch;
pub mod entry;
pub mod hooks;
pub mod owned;
pub mod plain;
pub mod plan;
pub mod stack;
pub mod tap;
pub mod target;
pub mod value;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;

use self::hooks::Hooks;

/// Observes and replaces the calls inside annotated functions, and can carry passes. Implement it with
/// [`context`](macro@crate::context), and see `docs/contexts.md`.
///
/// ```
/// use overdub::prelude::*;
///
/// #[derive(Default)]
/// struct SinToCos {
///     calls: u32,
/// }
///
/// #[overdub::context]
/// impl SinToCos {
///     #[replace(f64::sin)]
///     fn sin(&mut self, x: f64) -> f64 {
///         self.calls += 1;
///         x.cos()
///     }
/// }
///
/// #[overdub(SinToCos)]
/// fn wave(x: f64) -> f64 {
///     x.sin() + x.cos()
/// }
///
/// let mut context = SinToCos::default();
/// assert_eq!(context.run(|| wave(0.5)), 2.0 * 0.5_f64.cos());
/// assert_eq!(context.calls, 1);
/// assert_eq!(wave(0.5), 0.5_f64.sin() + 0.5_f64.cos());
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a context",
    note = "put #[overdub::context] on an `impl` block of it"
)]
pub trait Context: Hooks {
    /// Runs `body` on this thread, with the context applied to every annotated function that it reaches. Contexts that
    /// are running already go on applying.
    ///
    /// Without passes, those functions run natively. With passes, each runs transformed, and is compiled on its first
    /// use.
    ///
    /// # Panics
    /// - A hook names a callee that no call could match, or a call that it is meant for can't be replaced.
    /// - The context has passes, and an annotated function can't be compiled, or fails as the native one would panic.
    /// - The program was built with `--cfg overdub_off`.
    #[track_caller]
    fn run<R>(&mut self, body: impl FnOnce() -> R) -> R {
        stack::run(self, body)
    }

    /// As [`run`](Self::run), for a context that several threads use at once. Each hook locks it.
    ///
    /// ```
    /// # use overdub::prelude::*;
    /// use overdub::contexts::Profiler;
    ///
    /// #[overdub]
    /// fn work() {}
    ///
    /// let profiler = std::sync::Mutex::new(Profiler::counting());
    /// std::thread::scope(|scope| {
    ///     for _ in 0..3 {
    ///         scope.spawn(|| Context::run_shared(&profiler, work));
    ///     }
    /// });
    /// assert_eq!(profiler.lock().unwrap().count("work"), 3);
    /// ```
    #[track_caller]
    fn run_shared<R>(context: &Mutex<Self>, body: impl FnOnce() -> R) -> R {
        stack::run_shared(context, body)
    }

    /// Awaits `future`, with each poll inside [`run`](Self::run), on whichever thread that is.
    fn run_async<F: IntoFuture>(&mut self, future: F) -> impl Future<Output = F::Output> {
        let future = future.into_future();
        async move {
            let mut future = pin!(future);
            poll_fn(|waker| self.run(|| future.as_mut().poll(waker))).await
        }
    }
}

#[diagnostic::do_not_recommend]
impl<C: Hooks> Context for C {}

/// An expression whose calls get no site, inside an annotated function.
///
/// An annotated callee still reports and intercepts itself. [`outside`](crate::outside) stops that too.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn area(r: f64) -> f64 {
///     3.0 * overdub::skip!(r * r)
/// }
///
/// let mut tracer = overdub::contexts::Tracer::new();
/// tracer.run(|| area(2.0));
/// assert_eq!(tracer.to_string(), "area(2.0) = 12.0\n  mul(3.0, 4.0) = 12.0\n");
/// ```
#[macro_export]
macro_rules! skip {
    ($expression:expr $(,)?) => {
        $expression
    };
}
