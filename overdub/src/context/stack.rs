//! The contexts that are running on this thread.
//!
//! Each `run` has a frame on the machine stack, which links to the one outside it. A hook holds `&mut` to its context,
//! so the frame is paused meanwhile, and nothing else reaches the context.
#![allow(missing_docs)]

use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use super::call::Call;
use super::hooks::{Hooks, Offer};
use super::plan::Plan;

/// What `run` sets, and puts back when it ends.
#[derive(Clone, Copy)]
pub(super) struct Setting {
    top: *const Frame,
    /// The home of the context, if there is just one and it is there.
    sole: *const Home,
    /// The unions of the plans' masks.
    pub mask: u64,
    pub observes: u64,
    pub targets: u64,
    pub descends: bool,
    pub has_passes: bool,
}

const NO_CONTEXT: Setting = Setting {
    top: ptr::null(),
    sole: ptr::null(),
    mask: 0,
    observes: 0,
    targets: 0,
    descends: false,
    has_passes: false,
};

pub(super) struct State {
    /// Whether `setting` applies. LLVM moves a test of a flag out of loops, and not one of a mask.
    pub is_on: Flag,
    pub setting: Cell<Setting>,
    pub depth: Cell<u32>,
    /// The token of the callee that a site is calling. If that is annotated, its entry doesn't report again.
    pub announced: Cell<u32>,
}

/// A `bool` whose bits a test doesn't tell LLVM, which then sees that putting them back stores nothing new.
pub(super) struct Flag(Cell<u8>);

impl Flag {
    #[inline(always)]
    pub fn get(&self) -> bool {
        self.0.get() != 0
    }

    #[inline(always)]
    pub fn set(&self, is_on: bool) {
        self.0.set(is_on.into());
    }
}

/// Flags an announced callee whose replacements have had their turn.
pub(super) const ORIGINAL: u32 = 1;
/// Flags one that the site knows only by its name.
pub(super) const UNIDENTIFIED: u32 = 2;

impl State {
    fn set(&self, setting: Setting) {
        for (home, is_sole) in [(self.setting.replace(setting).sole, false), (setting.sole, true)] {
            // SAFETY: a home is null or a thread-local with no destructor.
            unsafe { home.as_ref() }.inspect(|home| home.is_sole.set(is_sole));
        }
    }
}

thread_local! {
    static STATE: State = const {
        State {
            is_on: Flag(Cell::new(0)),
            setting: Cell::new(NO_CONTEXT),
            depth: Cell::new(0),
            announced: Cell::new(0),
        }
    };
}

#[inline(always)]
pub(super) fn with<R>(look: impl FnOnce(&State) -> R) -> R {
    // SAFETY: the state has no destructor, so it lasts as long as the thread.
    look(unsafe { &*address() })
}

/// One instance of `LocalKey::with` serves every use, which keeps users' builds short.
#[inline]
fn address() -> *const State {
    STATE.with(|state| &raw const *state)
}

/// A thread-local place for a context, which LLVM knows that nothing else points at.
pub struct Home {
    is_taken: Cell<bool>,
    pub(super) is_sole: Cell<bool>,
    context: UnsafeCell<MaybeUninit<[u128; 16]>>,
}

impl Home {
    #[expect(clippy::new_without_default, reason = "it is made in a `const`")]
    pub const fn new() -> Home {
        Home { is_taken: Cell::new(false), is_sole: Cell::new(false), context: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    /// # Safety
    /// `home` is a live thread-local.
    #[inline(always)]
    pub(super) unsafe fn context<C>(home: *const Home) -> *mut C {
        // SAFETY: as the caller promises.
        unsafe { UnsafeCell::raw_get(&raw const (*home).context).cast() }
    }
}

/// The hooks of a context, on a pointer to what holds it.
pub(super) struct Table {
    pub before: unsafe fn(*mut (), &Call<'_>),
    pub after: unsafe fn(*mut (), &Call<'_>),
    pub descend: unsafe fn(*mut (), &Call<'_>) -> bool,
    pub replace: unsafe fn(*mut (), &Offer<'_>),
}

macro_rules! table {
    ($state:ident => $context:expr) => {
        table!(@hooks $state, $context, before after descend replace)
    };
    (@hooks $state:ident, $context:expr, $($hook:ident)*) => {
        // SAFETY: a table is called only with the pointer that it was made for, and while its frame is paused.
        const { &Table { $($hook: |$state, event| unsafe { C::$hook($context, event) }),* } }
    };
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Ready,
    InHook,
    /// It chose not to descend into the function at this depth.
    Above(u32),
}

pub(super) struct Frame {
    parent: *const Frame,
    pub plan: Arc<Plan>,
    holder: Cell<(*mut (), &'static Table)>,
    pub status: Cell<Status>,
    base: u32,
    /// As [`Plan::claim`], and faster.
    claim: Option<fn(&Call<'_>) -> Option<usize>>,
}

/// Runs a closure when it is dropped, also on a panic.
pub(super) struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0();
    }
}

impl Frame {
    pub fn parent(&self) -> Option<&Frame> {
        // SAFETY: an outer `run` outlives an inner one.
        unsafe { self.parent.as_ref() }
    }

    pub fn is_ready(&self) -> bool {
        self.status.get() == Status::Ready
    }

    /// Calls the hook that `choose` picks.
    #[inline(always)]
    pub fn show<R>(&self, call: &Call<'_>, choose: impl FnOnce(&Table) -> unsafe fn(*mut (), &Call<'_>) -> R) -> R {
        // A copy of what was just written stalls the processor.
        let call = if self.base == 0 { call } else { &Call { base: self.base, ..*call } };
        // SAFETY: the pointer is the table's, and the frame is paused.
        self.pausing(|table, state| unsafe { choose(table)(state, call) })
    }

    pub fn claim(&self, call: &Call<'_>) -> Option<usize> {
        self.claim.map_or_else(|| self.plan.claim(call).unwrap_or_else(|error| panic!("{error}")), |claim| claim(call))
    }

    /// This frame and those outside it.
    pub fn chain(&self) -> impl Iterator<Item = &Frame> {
        std::iter::successors(Some(self), |frame| frame.parent())
    }

    /// Calls a hook, which must be one of `table`'s on the pointer that comes with it.
    #[inline(always)]
    pub fn pausing<R>(&self, hook: impl FnOnce(&Table, *mut ()) -> R) -> R {
        assert!(self.is_ready(), "a context is used by two hooks at once");
        self.status.set(Status::InHook);
        // With no other context, what the hook calls can take its plain body.
        with(|state| state.is_on.set(!self.parent.is_null() || !ptr::eq(state.setting.get().top, self)));
        let _resume = Finally(|| {
            self.status.set(Status::Ready);
            with(|state| state.is_on.set(true));
        });
        let (state, table) = self.holder.get();
        hook(table, state)
    }
}

/// The innermost frame, which is alive for as long as the caller doesn't return from the closure of a `run`.
#[inline(always)]
pub(super) fn top<'a>() -> Option<&'a Frame> {
    // SAFETY: `run` unlinks a frame before it ends.
    with(|state| unsafe { state.setting.get().top.as_ref() }.filter(|_| state.is_on.get()))
}

/// The frames that apply now, from the innermost.
pub(super) fn ready<'a>() -> impl Iterator<Item = &'a Frame> {
    top().into_iter().flat_map(Frame::chain).filter(|frame| frame.is_ready())
}

/// Runs `body` with no context.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn twice(x: i32) -> i32 {
///     x * 2
/// }
///
/// let mut tracer = overdub::contexts::Tracer::new();
/// tracer.run(|| overdub::outside(|| twice(1)) + twice(2));
/// assert_eq!(tracer.to_string(), "twice(2) = 4\n  mul(2, 2) = 4\n");
/// ```
#[inline(always)]
pub fn outside<R>(body: impl FnOnce() -> R) -> R {
    // LLVM drops both stores if the body calls nothing.
    let bits = with(|state| state.is_on.0.replace(0));
    let _restore = Finally(move || with(|state| state.is_on.0.set(bits)));
    body()
}

#[track_caller]
fn checked_plan<C: Hooks>(context: &C) -> Arc<Plan> {
    let plan = context.own_plan().unwrap_or_else(|| C::plan().clone());
    match plan.check() {
        Ok(()) => plan,
        Err(error) => panic!("{error}"),
    }
}

#[track_caller]
pub(super) fn run<C: Hooks, R>(context: &mut C, body: impl FnOnce() -> R) -> R {
    let (plan, context, home) = (checked_plan(context), &raw mut *context, C::home());
    let table = table!(state => &mut *state.cast::<C>());
    let fits = size_of::<C>() <= size_of::<[u128; 16]>() && align_of::<C>() <= align_of::<u128>();
    // SAFETY: a home is null or a thread-local with no destructor.
    let is_free = unsafe { home.as_ref() }.is_some_and(|home| !home.is_taken.get());
    if !(fits && is_free && top().is_none() && !plan.has_passes()) {
        return enter::<C, R>(plan, (context.cast(), table), ptr::null(), body);
    }
    // SAFETY: the home is free and has room. The context is borrowed mutably, and moves back before that ends.
    let (moved, _move_back) = unsafe {
        let moved = Home::context::<C>(home);
        (*home).is_taken.set(true);
        moved.write(context.read());
        let move_back = move || {
            context.write(moved.read());
            (*home).is_taken.set(false);
        };
        (moved, Finally(move_back))
    };
    enter::<C, R>(plan, (moved.cast(), table), home, body)
}

#[track_caller]
pub(super) fn run_shared<C: Hooks, R>(context: &Mutex<C>, body: impl FnOnce() -> R) -> R {
    let plan = checked_plan(&*context.lock().unwrap_or_else(PoisonError::into_inner));
    let table = table!(state => &mut (*state.cast::<Mutex<C>>()).lock().unwrap_or_else(PoisonError::into_inner));
    enter::<C, R>(plan, ((&raw const *context).cast_mut().cast(), table), ptr::null(), body)
}

fn enter<C: Hooks, R>(
    plan: Arc<Plan>,
    holder: (*mut (), &'static Table),
    sole: *const Home,
    body: impl FnOnce() -> R,
) -> R {
    let (was_on, saved, depth) = with(|state| (state.is_on.get(), state.setting.get(), state.depth.get()));
    let is_own_hook = |frame: &&Frame| frame.status.get() == Status::InHook && frame.plan.serial == plan.serial;
    // A hook that runs its own context again keeps its place among the others.
    let paused = top().into_iter().flat_map(Frame::chain).find(is_own_hook).map(|frame| {
        frame.status.set(Status::Ready);
        (frame, frame.holder.replace(holder))
    });
    let outer = if was_on { saved } else { NO_CONTEXT };
    let (base, claim) = (if was_on { depth } else { 0 }, (C::TARGETS != 0).then_some(C::claim as fn(&Call<'_>) -> _));
    let frame =
        Frame { parent: outer.top, plan, holder: Cell::new(holder), status: Cell::new(Status::Ready), base, claim };
    let _restore = Finally(|| {
        if let Some((frame, holder)) = paused {
            frame.status.set(Status::InHook);
            frame.holder.set(holder);
        }
        with(|state| {
            state.is_on.set(was_on);
            state.set(saved);
            state.depth.set(depth);
            state.announced.set(0);
        });
    });
    if paused.is_none() {
        let plan = &frame.plan;
        let setting = Setting {
            top: &raw const frame,
            sole,
            mask: outer.mask | plan.mask(),
            observes: outer.observes | plan.observes,
            targets: outer.targets | plan.targets,
            descends: outer.descends || plan.descends,
            has_passes: outer.has_passes || plan.has_passes(),
        };
        with(|state| (state.set(setting), state.is_on.set(true), state.depth.set(base)));
    }
    body()
}
