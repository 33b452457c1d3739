//! What `#[overdub::context]` implements, and what its replacements are handed.
#![allow(missing_docs)]

use std::any::TypeId;
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::call::{Call, CallKind, Callee, Site};
use super::plain::{Answer, Operand};
use super::plan::Plan;
use super::stack::Home;
use super::target::{SIMPLER, Target};
use super::value::{Type, Value, describe};

/// # Safety
/// `home` is this type's own, on the calling thread, and `replace` returns only after [`Offer::give`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a context",
    note = "put #[overdub::context] on an `impl` block of it"
)]
pub unsafe trait Hooks: Sized + 'static {
    /// The masks of the plan, for code that names the context.
    const OBSERVES: u64 = 0;
    const TARGETS: u64 = 0;
    const DESCENDS: bool = false;
    /// Whether a hook may ask for a call's depth.
    const USES_DEPTH: bool = false;

    /// Where the context is kept while it runs alone. Without one, it is always reached through a pointer.
    fn home() -> *const Home {
        std::ptr::null()
    }

    fn plan() -> &'static Arc<Plan>;

    /// The plan, if values of the type differ in what they replace.
    fn own_plan(&self) -> Option<Arc<Plan>> {
        None
    }

    fn before(&mut self, _: &Call<'_>) {}

    fn after(&mut self, _: &Call<'_>) {}

    fn descend(&mut self, _: &Call<'_>) -> bool {
        true
    }

    /// As `Plan::claim`, in code that folds.
    fn claim(_: &Call<'_>) -> Option<usize> {
        None
    }

    fn replace(&mut self, _: &Offer<'_>) {}
}

/// Whether the hooks that name no callee have seen `call`.
#[inline(always)]
pub fn is_repeat(call: &Call<'_>) -> bool {
    matches!(call.callee, Callee::Entered(.., true))
}

/// Whether the observer at `place` names the callee of `call`.
#[inline(always)]
pub fn observes<C: Hooks>(place: usize, target: Target, call: &Call<'_>) -> bool {
    // A site knows a method or an operator of scalars at a glance.
    let was_shown = is_repeat(call) && target.spelling.kind != CallKind::Function && target.takes_scalars();
    !was_shown && target.glance(call).unwrap_or_else(|| C::plan().observes(place, call))
}

/// Whether the replacement at `place` is that of `call`.
#[inline(always)]
pub fn replaces<C: Hooks>(place: usize, target: Target, call: &Call<'_>) -> bool {
    #[inline(never)]
    fn claim(plan: &Plan, call: &Call<'_>) -> Option<usize> {
        plan.claim(call).unwrap_or_else(|error| panic!("{error}"))
    }
    target.glance(call).unwrap_or_else(|| claim(C::plan(), call) == Some(place))
}

/// Where a result goes.
#[derive(Clone, Copy)]
pub struct Outlet {
    pub(crate) ty: Type,
    pub(crate) place: *mut (),
}

impl Outlet {
    /// # Safety
    /// `give` returns only after it has written to the outlet.
    #[inline(always)]
    pub(crate) unsafe fn receive<R>(give: impl FnOnce(Outlet)) -> R {
        let mut result = MaybeUninit::<R>::uninit();
        give(Outlet { ty: describe::<R>, place: result.as_mut_ptr().cast() });
        // SAFETY: as the caller promises.
        unsafe { result.assume_init() }
    }
}

/// A call that a replacement is to make.
pub struct Offer<'a> {
    /// The place of the replacement in its plan.
    pub place: usize,
    site: &'a Site,
    arguments: &'a [Value],
    result: Outlet,
    plan: &'a dyn Fn() -> &'a Plan,
}

impl<'a> Offer<'a> {
    #[inline(always)]
    pub(super) fn new(
        plan: &'a dyn Fn() -> &'a Plan,
        place: usize,
        site: &'a Site,
        arguments: &'a [Value],
        result: Outlet,
    ) -> Self {
        if site.has(Site::GUARDED | Site::FIXED) {
            refuse_site(plan(), place, site);
        }
        Offer { place, site, arguments, result, plan }
    }

    /// # Safety
    /// Each argument is taken once.
    #[inline(always)]
    pub unsafe fn take<T: Operand<M>, M>(&self, place: usize) -> T::At<'_> {
        // SAFETY: as the caller promises, and the site doesn't make the call.
        unsafe { T::take(&self.arguments[place]) }
            .unwrap_or_else(|| refuse_argument((self.plan)(), self.place, self.site, place, self.arguments[place].ty))
    }

    #[inline(always)]
    pub fn give<R: Answer<M>, M>(&self, result: R) {
        if (self.result.ty)().id != TypeId::of::<R>() {
            refuse_result((self.plan)(), self.place, self.site, self.result.ty);
        }
        // SAFETY: the place is for a type that differs from `R` at most in lifetimes, so `R` is a subtype of it.
        unsafe { self.result.place.cast::<R>().write(result) }
    }
}

/// An offer with no lifetime of its own, so that a replacement that keeps a borrow gets one error and not two.
pub struct Loan(*const Offer<'static>);

impl Loan {
    #[inline(always)]
    pub fn of(offer: &Offer<'_>) -> Loan {
        Loan((&raw const *offer).cast())
    }

    /// # Safety
    /// As for [`Offer::take`], and the offer outlives the loan.
    #[inline(always)]
    pub unsafe fn take<T: Operand<M>, M>(&self, place: usize) -> T::At<'_> {
        // SAFETY: as the caller promises.
        unsafe { (*self.0).take::<T, M>(place) }
    }
}

const UNSAFE_REMEDY: &str =
    "if its `unsafe` code doesn't rely on what calls do, write #[overdub(unsafe(replace))]; or use `overdub::skip!`";

#[cold]
fn refuse_site(plan: &Plan, place: usize, site: &Site) -> ! {
    let (why, help) = match site.kind {
        _ if site.has(Site::GUARDED) => ("the function holds `unsafe`", UNSAFE_REMEDY),
        CallKind::Index => ("the element is used as a place", "copy the element into a variable first"),
        _ => ("the call can be observed, but not left out", SIMPLER),
    };
    panic!("{}", plan.refusal(place, site, why, help))
}

#[cold]
fn refuse_argument(plan: &Plan, place: usize, site: &Site, argument: usize, ty: Type) -> ! {
    let ty = Value::hidden(ty).type_name().map_or(String::new(), |name| format!(", a `{name}`,"));
    let why = format!("argument {}{ty} can't be handed over", argument + 1);
    let help = match site.kind {
        CallKind::Function => "write the callee's generic arguments in the attribute, to replace one instance only",
        _ => super::target::AS_FUNCTION,
    };
    panic!("{}", plan.refusal(place, site, &why, help))
}

#[cold]
fn refuse_result(plan: &Plan, place: usize, site: &Site, ty: Type) -> ! {
    let why = format!("the result is taken as a `{}`", ty().name);
    let help = "bind the result to a variable first, or write the callee's generic arguments in the attribute";
    panic!("{}", plan.refusal(place, site, &why, help))
}
