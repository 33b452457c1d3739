//! The context that is running on this thread.
#![allow(missing_docs)]

use std::any::Any;
use std::cell::Cell;
use std::ptr::NonNull;

use overdub_ir::{Argument, Datum, Error, ErrorKind, Output, Result};

use super::Context;
use super::plan::{Plan, Replacement};
use crate::reflect::erased;
use crate::reflect::registry::{Callee, Definition, Role};

#[derive(Clone, Copy)]
struct Active {
    plan: &'static Plan,
    /// Borrowed mutably by `run`, for as long as this is set.
    state: NonNull<dyn Any>,
}

thread_local! {
    static ACTIVE: Cell<Option<Active>> = const { Cell::new(None) };
}

/// Puts back what was active, also on a panic.
struct Restore(Option<Active>);

impl Drop for Restore {
    fn drop(&mut self) {
        ACTIVE.set(self.0);
    }
}

#[track_caller]
pub(super) fn run<C: Context, R>(context: &mut C, body: impl FnOnce() -> R) -> R {
    let plan = C::__plan();
    if let Err(error) = plan.check() {
        panic!("{error}");
    }
    if let Some(outer) = self::plan() {
        panic!("`{}` can't run inside `{}`: contexts don't nest", plan.name, outer.name);
    }
    let _restore = Restore(ACTIVE.replace(Some(Active { plan, state: NonNull::from(context as &mut dyn Any) })));
    body()
}

#[inline]
pub(super) fn plan() -> Option<&'static Plan> {
    ACTIVE.with(|active| active.get().map(|active| active.plan))
}

#[inline]
pub fn context_is_active() -> bool {
    plan().is_some()
}

/// Marks the path that calls it as rare.
#[cold]
#[inline]
pub fn cold() {}

pub fn is_context<C: Context>() {}

/// Runs `body` outside the context.
pub(super) fn suspended<R>(body: impl FnOnce() -> R) -> R {
    let _restore = Restore(ACTIVE.take());
    body()
}

/// Calls a replacement of the running context. The context doesn't apply meanwhile.
pub(super) fn call(replacement: &Replacement, arguments: &mut [Argument<'_>]) -> Result<Option<Datum>> {
    let restore = Restore(ACTIVE.take());
    // SAFETY: `run` holds the only other borrow, and doesn't use it. The pointer has left the thread-local, so no
    // second call can reach it.
    let state = restore.0.map(|mut active| unsafe { active.state.as_mut() });
    state.and_then(|state| (replacement.call)(state, arguments)).ok_or_else(|| {
        let message = format!(
            "the replacement of `{}` needs its context, which is not running on this thread",
            replacement.callee.name
        );
        Error::new(ErrorKind::Unsupported, message)
            .with_help("call the function inside `run`, or make the replacement an #[overdub] function without `self`")
    })
}

/// The result of the annotated function under the running context, unless its own body is to run.
pub fn intercept<R, const N: usize>(
    definition: &'static Definition,
    mut arguments: [Option<Argument<'_>>; N],
) -> Option<R> {
    let result = outcome(definition, &mut arguments).unwrap_or_else(|error| panic!("{error}"))?;
    Some(
        erased::result(result).unwrap_or_else(|| {
            panic!("`{}` can't return its result under a context: it is not a scalar", definition.name)
        }),
    )
}

fn outcome(definition: &'static Definition, arguments: &mut [Option<Argument<'_>>]) -> Result<Option<Option<Datum>>> {
    let Some(plan) = plan() else { return Ok(None) };
    let id = definition.callee().map(|callee| callee.id);
    let replacement = id.and_then(|id| plan.replacement(id));
    if replacement.is_none() && (!plan.has_passes() || definition.role != Role::Compiled) {
        return Ok(None);
    }
    let refuse = |what: &str, help| {
        let error = Error::new(
            ErrorKind::Unsupported,
            format!("`{}` can't run under `{}`: {what}", definition.name, plan.name),
        );
        error.at(&definition.span.in_source(&definition.source())).with_help(help)
    };
    let id = id.ok_or_else(|| refuse("it is an associated function", "put #[overdub] on its `impl` block"))?;
    let arguments: Option<Vec<_>> = arguments.iter_mut().map(Option::take).collect();
    let mut arguments = arguments.ok_or_else(|| {
        refuse("a parameter is not a scalar or a slice", "write each as a scalar, `&[T]` or `&mut [T]`")
    })?;
    Ok(Some(match replacement {
        Some(replacement) => call(replacement, &mut arguments)?,
        None => plan.compiled(Callee { id, name: definition.name })?.call(&mut arguments, &mut Output::Standard)?.pop(),
    }))
}

/// The entry of a function whose arguments can't be handed to a context.
pub fn refuse_passes(definition: &'static Definition) {
    if let Some(plan) = plan().filter(|plan| plan.has_passes() && definition.role == Role::Compiled) {
        let message = format!("`{}` can't run under `{}`, which has passes", definition.name, plan.name);
        let help = "call it from an annotated function that is not generic, and whose parameters have plain names";
        let error = Error::new(ErrorKind::Unsupported, message).with_help(help);
        panic!("{}", definition.function().err().unwrap_or(error.at(&definition.span.in_source(&definition.source()))));
    }
}
