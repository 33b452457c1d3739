//! The entry of an annotated function, where it intercepts itself. That covers every way of calling it.
#![allow(missing_docs)]

use std::marker::PhantomData;

use super::call::{Call, Callee, Site};
use super::compiled;
use super::dispatch::{Claim, Dispatch, retract};
use super::hooks::Outlet;
use super::owned::{Operands, end, replaced};
use super::stack::{self, ORIGINAL, RENAMED};
use super::value::{Value, describe};
use crate::reflect::names::Name;
use crate::reflect::registry::{Definition, Role};

/// Lasts as long as the function runs.
pub struct Entry<D: Dispatch, const N: usize> {
    /// The depth outside the function, once it is counted.
    depth: Option<u32>,
    /// The function, while its end is still to be reported.
    reported: Option<(&'static Site, &'static Definition)>,
    is_above: bool,
    values: [Value; N],
    dispatch: PhantomData<fn(D)>,
}

/// The function's body is not to run. A replacement makes the call, or with none, compiled code.
pub struct Handover<R>(Option<Claim>, &'static Site, &'static Definition, PhantomData<fn(R) -> R>);

#[inline(never)]
fn is_renamed(definition: &Definition) -> bool {
    let item = stack::with(|state| state.announced_item.get()).map(|item| item().name);
    item.is_some_and(|item| item.contains(definition.name) && Name::parse(item).function == definition.name)
}

#[cold]
fn check_hidden(definition: &Definition, site: &Site) {
    if let Err(error) = stack::ready().try_for_each(|frame| frame.plan.check_hidden(definition, site)) {
        panic!("{error}");
    }
}

impl<D: Dispatch, const N: usize> Entry<D, N> {
    #[inline(always)]
    #[expect(clippy::new_without_default, reason = "only expansions use it")]
    pub fn new() -> Self {
        Entry { depth: None, reported: None, is_above: false, values: [Value::UNKNOWN; N], dispatch: PhantomData }
    }

    /// `hidden` is the mask of the callees that the function names where it has no site.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn enter<R>(
        &mut self,
        site: &'static Site,
        definition: &'static Definition,
        hidden: u64,
        values: [Value; N],
    ) -> Option<Handover<R>> {
        self.values = values;
        let announced = stack::with(|state| state.announced.replace(0));
        let is_announced = announced & !0xff == site.key || (announced & RENAMED != 0 && is_renamed(definition));
        let (callee, result) = (Callee::Entered(definition), Value::hidden(describe::<R>));
        let call = Call { site, callee, arguments: &self.values, result: &result, is_over: false };
        if !is_announced {
            D::before(&call);
            self.reported = Some((site, definition));
        }
        let claim = if is_announced && announced & ORIGINAL != 0 { None } else { D::claim(&call) };
        if claim.is_none() {
            self.is_above = D::descend(&call);
            if D::counts_depth() {
                self.depth = Some(stack::with(|state| state.depth.replace(state.depth.get() + 1)));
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
    fn unwind(&mut self) {
        if let Some(depth) = self.depth.take() {
            stack::with(|state| state.depth.set(depth));
        }
        if std::mem::take(&mut self.is_above) {
            D::ascend();
        }
    }

    #[inline(always)]
    fn report(&mut self, result: &Value) {
        if let Some((site, definition)) = self.reported.take() {
            end::<D>(site, Callee::Entered(definition), &self.values, result, 0);
        }
    }
}

/// Ends the function with `result`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn leave<R, D: Dispatch, const N: usize>(result: R, entry: &mut Entry<D, N>) -> R {
    entry.unwind();
    entry.report(&Value::of(&result));
    result
}

impl<D: Dispatch, const N: usize> Drop for Entry<D, N> {
    /// Ends a function that panics, or leaves where [`leave`] can't be put.
    #[inline(always)]
    fn drop(&mut self) {
        if self.depth.is_some() {
            retract();
        }
        self.unwind();
        if self.reported.is_some() && !std::thread::panicking() {
            self.report(&Value::UNKNOWN);
        }
    }
}

impl<R> Handover<R> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn call<D: Dispatch, A: Operands, const N: usize>(self, entry: &mut Entry<D, N>, arguments: A) -> R {
        let Handover(claim, site, definition, _) = self;
        let result = match claim {
            Some(claim) => replaced::<D, A, R>(claim, site, arguments),
            // SAFETY: compiled code gives a result or panics.
            None => unsafe {
                Outlet::receive(|result| arguments.lend(|arguments| compiled::call(definition, arguments, result)))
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
