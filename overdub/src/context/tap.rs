//! The sites that leave a call in place and only look at its operands: methods, comparisons and indexing.
//!
//! So they can't change how rustc resolves the call. If it is replaced, the site jumps past it.
#![allow(missing_docs)]
#![allow(clippy::not_unsafe_ptr_arg_deref, reason = "an `unsafe` block in an expansion would cover the user's code")]

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::call::{CallKind, Callee, Receiver, Site};
use super::dispatch::Dispatch;
use super::hooks::Outlet;
use super::owned::{end, primitive_size, start, thin};
use super::value::{Type, Unknown, Value, describe};
use crate::reflect::witness::{Slot, Unshadowed};
use crate::signature::with_primitives;

pub struct Tap<D, R, const N: usize> {
    pub is_on: bool,
    /// Whether `result` is there, and the call is to be left out.
    pub is_replaced: bool,
    site: &'static Site,
    values: [Value; N],
    receiver: Receiver,
    item: Option<Type>,
    announced: u32,
    /// Whether the first operand stays as it is until the call has ended.
    is_first_steady: bool,
    result: MaybeUninit<R>,
    invariant: PhantomData<fn(D, R) -> R>,
}

// SAFETY: a future holds a tap while it awaits an operand. The result is set after the last one, and taken at once.
unsafe impl<D, R, const N: usize> Send for Tap<D, R, N> {}
// SAFETY: nothing is reached through a shared reference but the flags.
unsafe impl<D, R, const N: usize> Sync for Tap<D, R, N> {}

#[inline(always)]
pub fn tap<D: Dispatch, R, const N: usize>(site: &'static Site) -> Tap<D, R, N> {
    Tap {
        is_on: D::is_on(site.bit),
        is_replaced: false,
        site,
        values: [Value::UNKNOWN; N],
        receiver: Receiver::default(),
        item: None,
        announced: 0,
        is_first_steady: false,
        result: MaybeUninit::uninit(),
        invariant: PhantomData,
    }
}

impl<D: Dispatch, R, const N: usize> Tap<D, R, N> {
    /// Whether a place is to be looked at even if that runs a `Deref` a second time.
    #[inline(always)]
    pub fn must_look(&self) -> bool {
        self.is_on && D::targets(self.site.bit)
    }

    #[inline(always)]
    fn put(&mut self, place: usize, value: Value) {
        self.values[place] = value;
        if (place == 0 && self.site.kind == CallKind::Method) || self.site.kind == CallKind::Comparison {
            let behind = self.values[place].settle();
            if let (0, Some(behind)) = (place, behind) {
                self.receiver.layers = behind.layers;
            }
            // A method may take a copy of what its receiver refers to, and the arguments are then free to drop that.
            if self.site.kind == CallKind::Method && !self.site.has(Site::INERT) {
                self.values[0].doubt();
            }
        }
    }

    /// Looks at the first operand. `is_alone` says that the others can't change it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn look<T: ?Sized>(&mut self, place: *const T, is_alone: bool) {
        let (name, is_shared) = (describe::<T>().name, Value::at(place).is_harmless());
        self.put(0, Value::at(place));
        // A method may move its receiver, or borrow it mutably.
        let is_method = self.site.kind == CallKind::Method;
        self.is_first_steady = is_alone && (is_shared || !is_method);
        if !is_alone {
            self.values[0].expose();
            if !is_method && (name.starts_with('[') || primitive_size::<T>() == Some(16)) {
                // An array is indexed, and a number compared, with no borrow.
                self.values[0].detach();
            }
        } else if N > 1 && !self.is_first_steady {
            self.values[0].expire();
        }
    }

    /// Looks at a first operand that is gone before the call starts.
    #[inline(always)]
    pub fn glimpse<T: ?Sized>(&mut self, place: *const T) {
        self.put(0, Value::at(place));
        self.values[0].detach();
    }

    /// Looks at an argument that is a variable, if it is a scalar.
    #[inline(always)]
    pub fn glimpse_scalar<T>(&mut self, variable: *const T, place: usize) {
        if primitive_size::<T>().is_some_and(|size| size <= 8) {
            self.values[place] = Value::at(variable);
            self.values[place].settle();
        }
    }

    /// Notes the type of a first operand that can't be looked at.
    #[inline(always)]
    pub fn hidden<T: ?Sized>(&mut self, _: Slot<T>) {
        self.values[0] = Value::hidden(describe::<T>);
    }

    /// Notes what a call with a decoy in scope gave.
    #[inline(always)]
    pub fn shadowing<T>(&mut self, _: Slot<T>) {
        self.receiver.is_shadowed = Some(typeid::of::<T>() != typeid::of::<Unshadowed>());
    }

    /// Notes whether generic code knows that the receiver is a scalar.
    #[inline(always)]
    pub fn known<T>(&mut self, _: Slot<T>) {
        self.receiver.is_parameter = Some(typeid::of::<T>() != typeid::of::<KnownScalar>());
    }

    #[inline(always)]
    fn callee(&self) -> Callee {
        let is_scalar = N > 0 && (self.values[0].ty)().scalar.is_some();
        self.item.map_or(Callee::Written(if is_scalar { self.receiver } else { Receiver::default() }), Callee::Item)
    }

    /// Runs the hooks that come before the call, and its replacement.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn start(&mut self) {
        if !self.is_on {
            return;
        }
        let claim;
        (claim, self.announced) = start::<D>(self.site, self.callee(), &self.values, describe::<R>);
        if let Some(claim) = claim {
            let result = Outlet { ty: describe::<R>, place: self.result.as_mut_ptr().cast() };
            D::replace(claim, self.site, &self.values, result);
            self.is_replaced = true;
        }
        // A callee that took a copy of the receiver's referent may drop that, through another argument.
        if self.site.kind == CallKind::Method && !self.values.iter().skip(1).all(Value::is_harmless) {
            self.values[0].doubt();
        }
        for (place, value) in self.values.iter_mut().enumerate() {
            if place > 0 || !self.is_first_steady {
                value.detach();
            }
        }
    }

    #[inline(always)]
    pub fn result(&mut self) -> R {
        assert!(std::mem::take(&mut self.is_replaced));
        // SAFETY: a replacement gave it, and it is read once.
        finish(unsafe { self.result.assume_init_read() }, self)
    }

    /// Makes `R` the type of `result`, with no coercion.
    #[inline(always)]
    pub fn tie(&self, _result: &R) {}
}

/// Looks at an operand on its way to the call.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn pass<T, D: Dispatch, R, const N: usize>(operand: T, tap: &mut Tap<D, R, N>, place: usize, is_last: bool) -> T {
    if tap.is_on {
        tap.put(place, Value::of(&operand));
        if is_last {
            tap.start();
        }
        tap.values[place].detach();
    }
    operand
}

/// Looks at the function item that is called. Bound to a variable, it wouldn't give a closure its signature.
#[inline(always)]
pub fn item<F, D: Dispatch, R, const N: usize>(callee: F, tap: &mut Tap<D, R, N>, is_last: bool) -> F {
    tap.item = Some(describe::<F>);
    if is_last {
        tap.start();
    }
    callee
}

/// Lets `look` glimpse a field of `whole`, which is the receiver.
#[inline(always)]
pub fn pass_whole<T, D: Dispatch, R, const N: usize>(
    whole: T,
    tap: &mut Tap<D, R, N>,
    look: impl FnOnce(&T, &mut Tap<D, R, N>),
) -> T {
    look(&whole, tap);
    whole
}

/// Room for an aligned copy of a number.
pub struct Room(MaybeUninit<u128>);

#[inline(always)]
pub fn room() -> Room {
    Room(MaybeUninit::uninit())
}

/// Looks at an operand that the call only reads, and which stays a place.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn hold<'a, T: ?Sized, D: Dispatch, R, const N: usize>(
    mut operand: *const T,
    room: &'a mut Room,
    tap: &mut Tap<D, R, N>,
    place: usize,
    is_last: bool,
) -> &'a T {
    let is_pointer = size_of::<*const T>() == size_of::<usize>() && describe::<T>().name.starts_with('*');
    // SAFETY: the plain body borrows the operand until the call has ended, unless it is a number, which is copied here.
    unsafe {
        let size = primitive_size::<T>();
        let size =
            size.or((is_pointer && !operand.addr().is_multiple_of(size_of::<usize>())).then_some(size_of::<usize>()));
        if let Some(size) = size {
            room.0.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(operand.cast(), size);
            operand = thin(room.0.as_mut_ptr().cast());
        }
        if tap.is_on {
            tap.put(place, Value::at(operand));
            if place == 0 && tap.site.kind == CallKind::Comparison {
                tap.is_first_steady = true;
            } else if place == 0 {
                tap.values[0].expose();
            }
            if is_last {
                tap.start();
            }
        }
        &*operand
    }
}

/// Lets a jump stand after an operand.
#[inline(always)]
pub fn then<T>(operand: T, _: ()) -> T {
    operand
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn finish<D: Dispatch, R, const N: usize>(result: R, tap: &mut Tap<D, R, N>) -> R {
    if tap.is_on {
        end::<D>(tap.site, tap.callee(), &tap.values, &Value::of(&result), tap.announced);
    }
    result
}

/// The site of `a[index]` where that is a place, which has no end and no value.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn index<D: Dispatch, I>(index: I, tap: &mut Tap<D, Unknown, 2>) -> I {
    let index = pass(index, tap, 1, true);
    if tap.is_on {
        end::<D>(tap.site, tap.callee(), &tap.values, &Value::UNKNOWN, tap.announced);
    }
    index
}

/// Lookup on a reference finds this for its referent, so a closure borrows that and not the variable.
pub trait Address {
    #[inline(always)]
    fn __overdub_address(&self) -> *const Self {
        self
    }
}

impl<T: ?Sized> Address for T {}

pub struct KnownScalar;

/// The scalars, and references to them. A type parameter is none, whatever it stands for.
pub trait Scalar {}

macro_rules! scalars {
    ($($scalar:ty)*) => {
        $(impl Scalar for $scalar {} impl Number for $scalar {})*
    };
}

/// A type on whose references a decoy method is found.
pub trait Number {}

with_primitives!(scalars);
impl<T: Scalar> Scalar for &T {}
impl<T: Scalar> Scalar for &mut T {}

pub trait IsScalar {
    fn __overdub_scalar(&self) -> KnownScalar {
        KnownScalar
    }
}

pub trait MayBeScalar {
    fn __overdub_scalar(&self) {}
}

impl<T: Scalar + ?Sized> IsScalar for Slot<T> {}
impl<T: ?Sized> MayBeScalar for &Slot<T> {}

/// Makes `T` the type in a slot.
#[inline(always)]
pub fn typed<T: ?Sized>(_: Slot<T>, place: *const T) -> *const T {
    place
}
