//! Contexts: replacements and passes that apply to annotated functions while a closure runs.

pub mod active;
pub mod operand;
pub mod plan;
pub mod site;

use self::plan::Plan;

/// Replaces calls inside annotated functions, and can carry passes. Implement it with
/// [`context`](macro@crate::context).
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
///
/// A replacement must have its callee's signature:
///
/// ```compile_fail,E0308
/// struct Narrow;
///
/// #[overdub::context]
/// impl Narrow {
///     #[replace(f64::sin)]
///     fn sin(x: f32) -> f32 {
///         x
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a context",
    note = "put #[overdub::context] on an `impl` block of it"
)]
pub trait Context: Sized + 'static {
    /// Runs `body` on this thread, with the context applied to every annotated function that it reaches.
    ///
    /// Without passes, those functions run natively. With passes, each runs transformed, and is compiled on its first
    /// use. A `const fn` can't look for a context, so it is transformed only where another annotated function calls it.
    ///
    /// # Panics
    /// - A replacement names a callee that can't be replaced.
    /// - Another context is running on this thread.
    /// - The context has passes, and an annotated function can't be compiled, or fails as the native one would panic.
    #[track_caller]
    fn run<R>(&mut self, body: impl FnOnce() -> R) -> R {
        active::run(self, body)
    }

    #[doc(hidden)]
    fn __plan() -> &'static Plan;
}
