//! The entry of an annotated function, where it intercepts itself. That covers every way of calling it.
#![allow(missing_docs)]

use std::marker::PhantomData;

use super::call::{Call, Callee, Site};
use super::compiled;
use super::dispatch::{Claim, Dispatch, put_back, retract, token};
use super::hooks::Outlet;
use super::owned::{Operands, replaced};
use super::stack::{self, ORIGINAL, UNIDENTIFIED};
use super::value::{Value, describe};
use crate::reflect::registry::{Definition, Role};

/// Lasts as long as the function runs.
pub struct Entry<D: Dispatch, const N: usize> {
    scope: Scope<D>,
    site: &'static Site,
    definition: &'static Definition,
    instance: &'static str,
    /// Whether its end is still to be reported.
    is_reported: bool,
    is_repeat: bool,
    values: [Value; N],
}

/// What has to be undone when the function ends, also by a panic. It is small, so that LLVM inlines its destructor.
struct Scope<D: Dispatch> {
    /// The depth outside the function, once it is counted.
    depth: Option<u32>,
    is_above: bool,
    dispatch: PhantomData<fn(D)>,
}

impl<D: Dispatch> Scope<D> {
    #[inline(always)]
    fn end(&mut self) {
        if let Some(depth) = self.depth.take().filter(|_| D::counts_depth()) {
            stack::with(|state| state.depth.set(depth));
            retract();
        }
        if std::mem::take(&mut self.is_above) && D::descends() {
            D::ascend();
        }
    }
}

impl<D: Dispatch> Drop for Scope<D> {
    #[inline(always)]
    fn drop(&mut self) {
        self.end();
    }
}

/// The entry of a function that may end where [`leave`] can't be put, as at a `?`. Its result is then unknown.
pub struct Unattended<D: Dispatch, const N: usize>(pub Entry<D, N>);

impl<D: Dispatch, const N: usize> Drop for Unattended<D, N> {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_reported && !std::thread::panicking() {
            self.0.end(&Value::UNKNOWN);
        }
    }
}

/// The function's body is not to run. A replacement makes the call, or with none, compiled code.
pub struct Handover<R>(Option<Claim>, &'static Site, &'static Definition, PhantomData<fn(R) -> R>);

#[cold]
fn check_hidden(definition: &Definition, site: &Site) {
    if let Err(error) = stack::ready().try_for_each(|frame| frame.plan.check_hidden(definition, site)) {
        panic!("{error}");
    }
}

impl<D: Dispatch, const N: usize> Entry<D, N> {
    #[inline(always)]
    pub fn new(site: &'static Site, definition: &'static Definition, instance: &'static str) -> Self {
        let scope = Scope { depth: None, is_above: false, dispatch: PhantomData };
        Entry { scope, site, definition, instance, is_reported: false, is_repeat: false, values: [Value::UNKNOWN; N] }
    }

    /// `hidden` is the mask of the callees that the function names where it has no site.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn enter<R>(&mut self, hidden: u64, values: [Value; N]) -> Option<Handover<R>> {
        let Entry { site, definition, .. } = *self;
        self.values = values;
        let announced = put_back(0);
        let is_announced = announced & !(ORIGINAL | UNIDENTIFIED) == token(site.key);
        self.is_repeat = D::targets(site.bit) && is_announced && announced & UNIDENTIFIED != 0;
        let (callee, result) =
            (Callee::Entered(definition, self.instance, self.is_repeat), Value::hidden(describe::<R>));
        let call = Call { site, callee, arguments: &self.values, result: &result, is_over: false, base: 0 };
        if !is_announced || self.is_repeat {
            D::before(&call);
            self.is_reported = true;
        }
        let claim = if is_announced && announced & ORIGINAL != 0 { None } else { D::claim(&call) };
        if claim.is_none() {
            self.scope.is_above = D::descend(&call);
            if D::counts_depth() {
                self.scope.depth = Some(stack::with(|state| state.depth.replace(state.depth.get() + 1)));
            }
            if D::targets(hidden) {
                check_hidden(definition, site);
            }
        }
        for value in &mut self.values {
            value.detach();
        }
        let is_compiled = || D::has_passes() && definition.role == Role::Compiled && compiled::is_wanted();
        (claim.is_some() || is_compiled()).then_some(Handover(claim, site, definition, PhantomData))
    }

    #[inline(always)]
    fn end(&mut self, result: &Value) {
        self.scope.end();
        if std::mem::take(&mut self.is_reported) {
            let (site, callee, arguments) =
                (self.site, Callee::Entered(self.definition, self.instance, self.is_repeat), &self.values);
            D::after(&Call { site, callee, arguments, result, is_over: true, base: 0 });
        }
    }
}

/// Ends the function with `result`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn leave<R, D: Dispatch, const N: usize>(result: R, entry: &mut Entry<D, N>) -> R {
    entry.end(&Value::of(&result));
    result
}

impl<R> Handover<R> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn call<D: Dispatch, A: Operands, const N: usize>(self, entry: &mut Entry<D, N>, arguments: A) -> R {
        let (Handover(claim, site, definition, _), instance) = (self, entry.instance);
        let result = match claim {
            Some(claim) => replaced::<D, A, R>(claim, site, arguments),
            // SAFETY: compiled code gives a result or panics.
            None => unsafe {
                Outlet::receive(|result| {
                    arguments.lend(|arguments| compiled::call(definition, instance, arguments, result))
                })
            },
        };
        leave(result, entry)
    }

    /// For a function that has no way to hand over its arguments or to take a result.
    #[cold]
    pub fn refuse(self) -> ! {
        let Handover(claim, site, definition, _) = self;
        let (why, help) =
            ("its signature can't be handed over", "name its result type, and give it at most 12 parameters");
        let error = match claim.and_then(|claim| Some((stack::top()?.chain().nth(claim.frame)?, claim.place))) {
            Some((frame, place)) => frame.plan.refusal(place, site, why, help),
            None => compiled::refusal(definition, why, help),
        };
        panic!("{error}")
    }
}

/// Keeps a function's instrumented twin out of its plain body, so that LLVM still inlines that.
#[cold]
#[inline(never)]
pub fn outline<R>(twin: impl FnOnce() -> R) -> R {
    twin()
}

/// Calls a closure that is the body of a function, so that its `return` comes back.
#[inline(always)]
pub fn body<R>(body: impl FnOnce() -> R) -> R {
    body()
}
