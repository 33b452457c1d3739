//! The ways in which a site reaches the running contexts.
#![allow(missing_docs)]

use std::marker::PhantomData;

use super::call::{Call, Callee, ENTRIES, Site, key};
use super::hooks::{Hooks, Offer, Outlet};
use super::plan::Plan;
use super::stack::{self, Finally, Frame, Home, ORIGINAL, Status, UNIDENTIFIED};
use super::value::Value;
use crate::reflect::names::function_name;

/// A replacement that is to make a call.
#[derive(Clone, Copy)]
pub struct Claim {
    /// Counted from the innermost.
    pub(crate) frame: usize,
    pub(crate) place: usize,
}

pub trait Dispatch {
    /// Whether a context may have business with a name in `mask`.
    fn is_on(mask: u64) -> bool;
    /// Whether a hook may name a callee in `mask`.
    fn targets(mask: u64) -> bool;
    fn before(call: &Call<'_>);
    fn after(call: &Call<'_>);
    fn claim(call: &Call<'_>) -> Option<Claim>;
    fn replace(claim: Claim, site: &Site, arguments: &[Value], result: Outlet);

    /// Asks whether to descend into the function that is called. `true` means that [`ascend`](Self::ascend) is due.
    fn descend(call: &Call<'_>) -> bool;
    fn ascend();

    #[inline(always)]
    fn descends() -> bool {
        true
    }

    /// Tells LLVM what runs at a site that is on, so that it drops the entry check of a callee that it inlines.
    #[inline(always)]
    fn remind() {}

    /// Whether functions are to count their depth.
    fn counts_depth() -> bool;
    fn has_passes() -> bool;
}

/// Whether any context is running.
#[inline(always)]
pub fn is_on() -> bool {
    stack::with(|state| state.is_on.get())
}

/// Whether `C` is the only context, and its code can be compiled in. One is running.
#[inline(always)]
pub fn is_sole<C: Hooks>() -> bool {
    // SAFETY: a home is null or a thread-local with no destructor.
    unsafe { C::home().as_ref() }.is_some_and(|home| home.is_sole.get())
        && (!C::DESCENDS || stack::top().is_some_and(Frame::is_ready))
}

/// What stands for a callee in [`announce`].
#[inline(always)]
pub(super) fn token(key: u64) -> u32 {
    (key >> 32) as u32 & !(ORIGINAL | UNIDENTIFIED)
}

/// Lets the callee of `call` know that it has been reported, in case it is annotated. Returns what was announced, to be
/// put back after the call, since a site may be in the receiver of one that has started.
#[inline(always)]
pub(super) fn announce(call: &Call<'_>, flags: u32) -> u32 {
    let key = match call.callee {
        Callee::Item(ty) if call.site.has(Site::RENAMED) => key(function_name(ty().name)),
        _ => call.site.key,
    };
    put_back(token(key) | flags | if matches!(call.callee, Callee::Written(_)) { UNIDENTIFIED } else { 0 })
}

#[inline(always)]
pub(super) fn put_back(announced: u32) -> u32 {
    stack::with(|state| state.announced.replace(announced))
}

#[inline(always)]
pub(super) fn retract() {
    put_back(0);
}

/// Any contexts, through their tables.
pub struct Dynamic;

impl Dynamic {
    #[inline(never)]
    fn before_from(frame: &Frame, call: &Call<'_>) {
        if let Some(parent) = frame.parent() {
            Dynamic::before_from(parent, call);
        }
        if frame.is_ready() && frame.plan.observes & call.site.bit != 0 {
            frame.show(call, |table| table.before);
        }
    }

    #[inline(never)]
    fn after_from(top: &Frame, call: &Call<'_>) {
        for frame in top.chain().filter(|frame| frame.is_ready() && frame.plan.observes & call.site.bit != 0) {
            frame.show(call, |table| table.after);
        }
    }

    /// The innermost replacement of `call`, among the frames from `first` on.
    #[inline(never)]
    pub(super) fn claim_from(first: usize, call: &Call<'_>) -> Option<Claim> {
        let mut frames = stack::top()?.chain().enumerate().skip(first).filter(|(_, frame)| frame.is_ready());
        frames.find_map(|(place, frame)| {
            let claimed = frame.claim(call)?;
            Some(Claim { frame: place, place: claimed })
        })
    }

    fn frame<'a>(claim: Claim) -> &'a Frame {
        stack::top().and_then(|top| top.chain().nth(claim.frame)).expect("a claim is used at once")
    }

    #[inline(always)]
    fn observer<'a>(call: &Call<'_>) -> Option<&'a Frame> {
        stack::top().filter(|_| stack::with(|state| state.setting.get().observes) & call.site.bit != 0)
    }
}

impl Dispatch for Dynamic {
    #[inline]
    fn is_on(mask: u64) -> bool {
        stack::with(|state| state.is_on.get() && state.setting.get().mask & mask != 0)
    }

    #[inline]
    fn targets(mask: u64) -> bool {
        stack::with(|state| state.setting.get().targets & mask != 0)
    }

    #[inline]
    fn before(call: &Call<'_>) {
        if let Some(top) = Dynamic::observer(call) {
            Dynamic::before_from(top, call);
        }
    }

    #[inline]
    fn after(call: &Call<'_>) {
        if let Some(top) = Dynamic::observer(call) {
            Dynamic::after_from(top, call);
        }
    }

    #[inline]
    fn claim(call: &Call<'_>) -> Option<Claim> {
        if Dynamic::targets(call.site.bit) { Dynamic::claim_from(0, call) } else { None }
    }

    #[inline(never)]
    fn replace(claim: Claim, site: &Site, arguments: &[Value], result: Outlet) {
        let frame = Dynamic::frame(claim);
        let plan = || &*frame.plan;
        let offer = Offer::new(&plan, claim.place, site, arguments, result);
        // SAFETY: the pointer is the table's, and the frame is paused.
        frame.pausing(|table, state| unsafe { (table.replace)(state, &offer) });
    }

    #[inline]
    fn descend(call: &Call<'_>) -> bool {
        #[inline(never)]
        fn ask(call: &Call<'_>) -> bool {
            // A hook that panics leaves no frame above.
            let (mut is_due, depth, on_panic) =
                (false, stack::with(|state| state.depth.get()), Finally(Dynamic::ascend));
            for frame in stack::ready().filter(|frame| frame.plan.descends) {
                if !frame.show(call, |table| table.descend) {
                    frame.status.set(Status::Above(depth));
                    is_due = true;
                }
            }
            std::mem::forget(on_panic);
            is_due
        }
        stack::with(|state| state.setting.get().descends) && ask(call)
    }

    fn ascend() {
        let above = Status::Above(stack::with(|state| state.depth.get()));
        for frame in stack::top().into_iter().flat_map(Frame::chain).filter(|frame| frame.status.get() == above) {
            frame.status.set(Status::Ready);
        }
    }

    #[inline(always)]
    fn counts_depth() -> bool {
        true
    }

    #[inline]
    fn has_passes() -> bool {
        stack::with(|state| state.setting.get().has_passes)
    }
}

/// `C` alone, in its home, with its hooks inlined. A function uses it only after [`is_sole`], and outside closures.
pub struct Named<C>(PhantomData<C>);

impl<C: Hooks> Named<C> {
    pub const MASK: u64 = C::OBSERVES | C::TARGETS | if C::DESCENDS { ENTRIES } else { 0 };

    #[inline(always)]
    fn pausing<R>(hook: impl FnOnce(&mut C) -> R) -> R {
        // SAFETY: the context is in its home, and no site reaches it while the thread's contexts are off.
        stack::outside(
            #[inline(always)]
            || hook(unsafe { &mut *Home::context::<C>(C::home()) }),
        )
    }
}

impl<C: Hooks> Dispatch for Named<C> {
    #[inline(always)]
    fn is_on(mask: u64) -> bool {
        Self::MASK & mask != 0 && (!C::DESCENDS || is_on())
    }

    #[inline(always)]
    fn targets(mask: u64) -> bool {
        C::TARGETS & mask != 0
    }

    #[inline(always)]
    fn before(call: &Call<'_>) {
        if C::OBSERVES & call.site.bit != 0 {
            Self::pausing(|context| context.before(call));
        }
    }

    #[inline(always)]
    fn after(call: &Call<'_>) {
        if C::OBSERVES & call.site.bit != 0 {
            Self::pausing(|context| context.after(call));
        }
    }

    #[inline(always)]
    fn claim(call: &Call<'_>) -> Option<Claim> {
        C::claim(call).map(|place| Claim { frame: 0, place })
    }

    #[inline(always)]
    fn replace(claim: Claim, site: &Site, arguments: &[Value], result: Outlet) {
        let plan = || -> &Plan { C::plan() };
        let offer = Offer::new(&plan, claim.place, site, arguments, result);
        Self::pausing(|context| context.replace(&offer));
    }

    #[inline(always)]
    fn descend(call: &Call<'_>) -> bool {
        let stays_above = C::DESCENDS && !Self::pausing(|context| context.descend(call));
        if stays_above {
            stack::with(|state| state.is_on.set(false));
        }
        stays_above
    }

    #[inline(always)]
    fn ascend() {
        stack::with(|state| state.is_on.set(true));
    }

    #[inline(always)]
    fn remind() {
        // SAFETY: that held when the function chose this twin, and whatever it has called since has put things back.
        unsafe { std::hint::assert_unchecked(is_sole::<C>() & is_on()) };
    }

    #[inline(always)]
    fn descends() -> bool {
        C::DESCENDS
    }

    #[inline(always)]
    fn counts_depth() -> bool {
        C::USES_DEPTH
    }

    #[inline(always)]
    fn has_passes() -> bool {
        false
    }
}

/// [`Named`] if `C` is running alone, and else [`Dynamic`]. It serves closures, which may outlive their function, and
/// bodies that exist only once.
pub struct Checked<C>(PhantomData<C>);

macro_rules! either {
    ($($name:ident($($parameter:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $name($($parameter: $ty),*) -> $result {
            if is_on() && is_sole::<C>() { Named::<C>::$name($($parameter),*) } else { Dynamic::$name($($parameter),*) }
        }
    )*};
}

impl<C: Hooks> Dispatch for Checked<C> {
    either! {
        is_on(mask: u64) -> bool;
        targets(mask: u64) -> bool;
        before(call: &Call<'_>) -> ();
        after(call: &Call<'_>) -> ();
        claim(call: &Call<'_>) -> Option<Claim>;
        replace(claim: Claim, site: &Site, arguments: &[Value], result: Outlet) -> ();
        has_passes() -> bool;
    }

    fn descend(call: &Call<'_>) -> bool {
        Dynamic::descend(call)
    }

    fn ascend() {
        Dynamic::ascend();
    }

    fn counts_depth() -> bool {
        true
    }
}
