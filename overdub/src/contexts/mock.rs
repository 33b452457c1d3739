use std::any::type_name_of_val;
use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::context::compiled::InCompiledCode;
use crate::context::hooks::{Hooks, Offer};
use crate::context::plain::{Answer, Operand};
use crate::context::plan::Plan;
use crate::context::target::{Callable, Spelling, Target};
use crate::reflect::names::function_name;
use crate::signature::with_arities;
use crate::{CallKind, Error, ErrorKind, Location};

/// Replaces calls by closures.
///
/// ```
/// # use overdub::prelude::*;
/// use std::{fs, path::Path};
///
/// #[overdub]
/// fn port() -> Option<u16> {
///     fs::read_to_string("/etc/port").ok()?.trim().parse().ok()
/// }
///
/// let mut mock = overdub::contexts::Mock::new().replace(fs::read_to_string, |_: &Path| Ok("8080\n".into()));
/// assert_eq!(mock.run(port), Some(8080));
/// assert_eq!(mock.calls(), [1]);
/// ```
///
/// It sees only the calls that are written in annotated code: `Instant::elapsed` calls `Instant::now` inside std, where
/// no mock reaches. [`Clock`](super::Clock) replaces both.
///
/// # Panics
/// When it is dropped, if it has run and a closure of [`replace`](Self::replace) never answered a call. That is how a
/// forgotten `#[overdub]` shows.
#[derive(Default)]
pub struct Mock {
    targets: Targets,
    stand_ins: Vec<Box<Answerer>>,
    calls: Vec<u64>,
    /// For each stand-in, where it was added, unless it is optional.
    required: Vec<Option<Unused>>,
}

/// The user's line, for the complaint that what it made was never used.
pub(super) struct Unused(Location);

impl Unused {
    #[track_caller]
    pub fn here() -> Unused {
        Unused(std::panic::Location::caller().into())
    }

    pub fn report(&self, message: &str, help: &str) {
        // A second panic would abort, and hide the first.
        if !std::thread::panicking() {
            panic!("{}", Error::new(ErrorKind::Mismatch, message).at(&self.0).with_help(help));
        }
    }
}

type Answerer = dyn FnMut(&Offer<'_>) + Send;

/// The callees of a context that chooses them at run time.
#[derive(Default)]
pub(crate) struct Targets {
    /// Each, and whether it is optional.
    list: Vec<(Target, bool)>,
    plan: OnceLock<Arc<Plan>>,
}

impl Targets {
    /// Returns the place of the callee's replacement.
    pub fn add<Params, R>(&mut self, callee: impl Callable<Params, R>, is_one_instance: bool) -> usize {
        self.push(callee, is_one_instance, false)
    }

    fn push<Params, R>(&mut self, callee: impl Callable<Params, R>, is_one_instance: bool, is_optional: bool) -> usize {
        let path = type_name_of_val(&callee);
        let spelling = Spelling::new(path, function_name(path), CallKind::Function, is_one_instance);
        self.list.push((Target::new(spelling, callee), is_optional));
        self.plan.take();
        self.list.len() - 1
    }

    pub fn plan<C: 'static>(&self) -> Arc<Plan> {
        let build = || {
            let mut plan = Plan::new::<C>(false, false);
            for &(target, is_optional) in &self.list {
                plan.replace(target, is_optional, InCompiledCode::default());
            }
            plan.finish()
        };
        self.plan.get_or_init(build).clone()
    }
}

/// A closure that can take the place of a function with these parameters and this result.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this closure can't replace its callee",
    note = "it has the callee's signature, with the types of references written out, as in `|path: &Path| ..`",
    note = "its parameters are `T`, `&T` or `&mut T`, and its result is `T`, where `T` has `overdub::Plain`"
)]
pub trait StandIn<Params, R, Modes> {
    fn answer(&mut self, offer: &Offer<'_>);
}

macro_rules! stand_ins {
    ($($name:ident $ty:ident $mode:ident)*) => {
        // The second bound keeps the closure from holding on to a borrow.
        impl<Closure, R: Answer<M>, M, $($ty: Operand<$mode>, $mode),*> StandIn<($($ty,)*), R, (M, $($mode),*)>
            for Closure
        where
            Closure: FnMut($($ty),*) -> R + for<'a> FnMut($($ty::At<'a>),*) -> R,
        {
            #[allow(unused_mut, unused_variables, reason = "there may be no parameter")]
            fn answer(&mut self, offer: &Offer<'_>) {
                #[allow(clippy::too_many_arguments, reason = "the arity is the user's")]
                fn call<R, $($ty),*>(closure: &mut impl FnMut($($ty),*) -> R, $($name: $ty),*) -> R {
                    closure($($name),*)
                }
                let mut places = 0..;
                // SAFETY: each place is another.
                $(let $name = unsafe { offer.take::<$ty, $mode>(places.next().unwrap_or_default()) };)*
                offer.give(call::<R, $($ty::At<'_>),*>(self, $($name),*));
            }
        }
    };
}

with_arities!(stand_ins);

impl Mock {
    /// A mock that replaces nothing.
    pub fn new() -> Mock {
        Mock::default()
    }

    /// Makes `stand_in` answer the calls of `callee`, wherever `#[replace(callee)]` would apply. It runs outside the
    /// mock, so it can call the original. Compiled code can't call it.
    ///
    /// Write out the types of its references, as in `|path: &Path|`. The closure owns its state, so write `move`. To look at
    /// that state from outside, share it in an `Arc`, or write a [`context`](macro@crate::context), whose fields stay yours.
    #[must_use]
    #[track_caller]
    pub fn replace<Params, R, Modes>(
        self,
        callee: impl Callable<Params, R>,
        stand_in: impl StandIn<Params, R, Modes> + Send + 'static,
    ) -> Mock {
        self.with(callee, stand_in, Some(Unused::here()))
    }

    /// As [`replace`](Self::replace), for a callee that may never be called.
    #[must_use]
    pub fn replace_optional<Params, R, Modes>(
        self,
        callee: impl Callable<Params, R>,
        stand_in: impl StandIn<Params, R, Modes> + Send + 'static,
    ) -> Mock {
        self.with(callee, stand_in, None)
    }

    fn with<Params, R, Modes>(
        mut self,
        callee: impl Callable<Params, R>,
        mut stand_in: impl StandIn<Params, R, Modes> + Send + 'static,
        required: Option<Unused>,
    ) -> Mock {
        self.targets.push(callee, false, required.is_none());
        self.required.push(required);
        self.stand_ins.push(Box::new(move |offer| stand_in.answer(offer)));
        self.calls.push(0);
        self
    }

    /// How many calls each closure has answered, in the order that they were added.
    pub fn calls(&self) -> &[u64] {
        &self.calls
    }

    /// A plan is made on the first run after the last change.
    fn has_run(&self) -> bool {
        self.targets.plan.get().is_some()
    }

    pub(super) fn plan_for<C: 'static>(&self) -> Arc<Plan> {
        self.targets.plan::<C>()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        for ((required, &calls), (target, _)) in self.required.iter().zip(&self.calls).zip(&self.targets.list) {
            if let Some(required) = required.as_ref().filter(|_| calls == 0 && self.has_run()) {
                let help = "put #[overdub] on the function that makes the call, or use `replace_optional`";
                required.report(&format!("no call of `{}` reached this `Mock`", target.text()), help);
            }
        }
    }
}

// SAFETY: it has no home, and each stand-in gives a result.
unsafe impl Hooks for Mock {
    fn plan() -> &'static Arc<Plan> {
        static EMPTY: OnceLock<Arc<Plan>> = OnceLock::new();
        EMPTY.get_or_init(|| Targets::default().plan::<Mock>())
    }

    fn own_plan(&self) -> Option<Arc<Plan>> {
        Some(self.plan_for::<Mock>())
    }

    fn replace(&mut self, offer: &Offer<'_>) {
        self.calls[offer.place] += 1;
        self.stand_ins[offer.place](offer);
    }
}

impl fmt::Debug for Mock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mock").field("calls", &self.calls).finish_non_exhaustive()
    }
}
