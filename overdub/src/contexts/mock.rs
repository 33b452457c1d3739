use std::any::type_name_of_val;
use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::CallKind;
use crate::context::compiled::InCompiledCode;
use crate::context::hooks::{Hooks, Offer};
use crate::context::plain::{Answer, Operand};
use crate::context::plan::Plan;
use crate::context::target::{Callable, Spelling, Target};
use crate::reflect::names::function_name;
use crate::signature::with_arities;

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
#[derive(Default)]
pub struct Mock {
    targets: Targets,
    stand_ins: Vec<Box<Answerer>>,
    calls: Vec<u64>,
}

type Answerer = dyn FnMut(&Offer<'_>) + Send;

/// The callees of a context that chooses them at run time.
#[derive(Default)]
pub(crate) struct Targets {
    list: Vec<Target>,
    plan: OnceLock<Arc<Plan>>,
}

impl Targets {
    /// Returns the place of the callee's replacement.
    pub fn add<Params, R>(&mut self, callee: impl Callable<Params, R>, is_one_instance: bool) -> usize {
        let path = type_name_of_val(&callee);
        self.list
            .push(Target::new(Spelling::new(path, function_name(path), CallKind::Function, is_one_instance), callee));
        self.plan.take();
        self.list.len() - 1
    }

    pub fn plan<C: 'static>(&self) -> Arc<Plan> {
        let build = || {
            let mut plan = Plan::new::<C>(false, false);
            self.list.iter().for_each(|&target| plan.replace(target, false, InCompiledCode::default()));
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
    #[must_use]
    pub fn replace<Params, R, Modes>(
        mut self,
        callee: impl Callable<Params, R>,
        mut stand_in: impl StandIn<Params, R, Modes> + Send + 'static,
    ) -> Mock {
        self.targets.add(callee, false);
        self.stand_ins.push(Box::new(move |offer| stand_in.answer(offer)));
        self.calls.push(0);
        self
    }

    /// How many calls each closure has answered, in the order that they were added.
    pub fn calls(&self) -> &[u64] {
        &self.calls
    }
}

// SAFETY: it has no home, and each stand-in gives a result.
unsafe impl Hooks for Mock {
    fn plan() -> &'static Arc<Plan> {
        static EMPTY: OnceLock<Arc<Plan>> = OnceLock::new();
        EMPTY.get_or_init(|| Targets::default().plan::<Mock>())
    }

    fn own_plan(&self) -> Option<Arc<Plan>> {
        Some(self.targets.plan::<Mock>())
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
