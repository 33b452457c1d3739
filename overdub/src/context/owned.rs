//! The sites that own their operands: calls by path, arithmetic, and the print macros.
//!
//! Each makes its call through a closure that is written at the user's position, so panics report that.
#![allow(missing_docs)]
#![allow(clippy::not_unsafe_ptr_arg_deref, reason = "an `unsafe` block in an expansion would cover the user's code")]

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::call::{Call, CallKind, Callee, Receiver, Site};
use super::dispatch::{Claim, Dispatch, Dynamic, announce, put_back, retract};
use super::hooks::{Hooks, Outlet};
use super::stack::{self, Finally, ORIGINAL};
use super::value::{Lent, Type, Value, describe};
use crate::signature::with_arities;

/// A tuple of arguments.
pub trait Operands: Sized {
    type Values: AsRef<[Value]> + AsMut<[Value]>;

    fn values(&self) -> Self::Values;

    /// Lets `take` move any of them.
    fn lend(self, take: impl FnOnce(&[Value]));
}

macro_rules! operands {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<$($ty),*> Operands for ($($ty,)*) {
            type Values = [Value; 0 $(+ operands!(@one $name))*];

            #[inline(always)]
            fn values(&self) -> Self::Values {
                let ($($name,)*) = self;
                [$(Value::of($name)),*]
            }

            #[inline(always)]
            fn lend(self, take: impl FnOnce(&[Value])) {
                let ($($name,)*) = self;
                $(let mut $name = Lent::new($name);)*
                take(&[$($name.value()),*]);
            }
        }
    };
    (@one $name:ident) => {
        1
    };
}

with_arities!(operands);

#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn replaced<D: Dispatch, A: Operands, R>(claim: Claim, site: &Site, arguments: A) -> R {
    // SAFETY: a replacement gives a result or panics.
    unsafe { Outlet::receive(|result| arguments.lend(|arguments| D::replace(claim, site, arguments, result))) }
}

/// Runs the hooks that come before a call. Returns who is to make it, and what to pass to [`end`].
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn start<D: Dispatch>(
    site: &Site,
    callee: Callee,
    arguments: &[Value],
    result: Type,
) -> (Option<Claim>, u32) {
    let call = Call { site, callee, arguments, result: &Value::hidden(result), is_over: false, base: 0 };
    D::before(&call);
    let claim = D::claim(&call);
    if matches!(site.kind, CallKind::Function | CallKind::Method) {
        D::remind();
    }
    (claim, if claim.is_none() { announce(&call, 0) } else { put_back(0) })
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn end<D: Dispatch>(site: &Site, callee: Callee, arguments: &[Value], result: &Value, announced: u32) {
    put_back(announced);
    D::after(&Call { site, callee, arguments, result, is_over: true, base: 0 });
}

const WRITTEN: Callee = Callee::Written(Receiver { layers: 0, is_shadowed: None, is_parameter: None });

#[cfg_attr(not(debug_assertions), inline(always))]
fn through<D: Dispatch, A: Operands, R>(site: &Site, callee: Callee, arguments: A, call: impl FnOnce(A) -> R) -> R {
    if !D::is_on(site.bit) {
        return call(arguments);
    }
    let mut values = arguments.values();
    let (claim, announced) = start::<D>(site, callee, values.as_ref(), describe::<R>);
    for value in values.as_mut() {
        value.detach();
    }
    let result = match claim {
        Some(claim) => replaced::<D, A, R>(claim, site, arguments),
        None => call(arguments),
    };
    end::<D>(site, callee, values.as_ref(), &Value::of(&result), announced);
    result
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn unary<D: Dispatch, A, R>(site: &Site, a: A, apply: fn(A) -> R) -> R {
    through::<D, _, _>(site, WRITTEN, (a,), |(a,)| apply(a))
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn binary<D: Dispatch, A, B, R>(site: &Site, a: A, b: B, apply: fn(A, B) -> R) -> R {
    through::<D, _, _>(site, WRITTEN, (a, b), |(a, b)| apply(a, b))
}

/// The size of a type on which an operator needs no reference, so that it may be in a packed struct.
#[inline(always)]
pub(super) fn primitive_size<T: ?Sized>() -> Option<usize> {
    let info = describe::<T>();
    match info.scalar {
        Some(behind) if behind.layers == 0 => Some(behind.size.into()),
        _ if matches!(info.name, "i128" | "u128") => Some(16),
        _ => None,
    }
}

/// `address` as a pointer to the sized type `T`.
#[inline(always)]
pub(super) fn thin<T: ?Sized>(address: *mut u8) -> *mut T {
    // SAFETY: a pointer has at most two words, and the second isn't read for a sized type.
    unsafe { std::mem::transmute_copy(&[address; 2]) }
}

/// `*place += b`. The sites are those of `add` and of `add_assign`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn assign<D: Dispatch, A: ?Sized, B>(sites: [&Site; 2], b: B, place: *mut A, apply: fn(&mut A, B)) {
    let Some(size) = primitive_size::<A>() else {
        // SAFETY: rustc has just checked a mutable borrow of the place, and only a number can be unaligned.
        return through::<D, _, _>(sites[1], WRITTEN, (unsafe { &mut *place }, b), |(a, b)| apply(a, b));
    };
    let (site, mut room) = (sites[0], MaybeUninit::<u128>::uninit());
    let (address, copy) = (room.as_mut_ptr().cast::<u8>(), thin::<A>(room.as_mut_ptr().cast()));
    // SAFETY: the copy is an aligned number of type `A`, whose size that is.
    unsafe {
        address.copy_from_nonoverlapping(place.cast(), size);
        if D::is_on(site.bit) {
            let mut values = [Value::at(copy), Value::of(&b)];
            values[0].settle();
            let (claim, announced) = start::<D>(site, WRITTEN, &values, describe::<A>);
            values[0].detach();
            values[1].detach();
            match claim {
                Some(claim) => (b,).lend(|b| {
                    let arguments = [Value::at(copy), std::ptr::read(&b[0])];
                    D::replace(claim, site, &arguments, Outlet { ty: describe::<A>, place: address.cast() });
                }),
                None => apply(&mut *copy, b),
            }
            end::<D>(site, WRITTEN, &values, &Value::at(copy), announced);
        } else {
            apply(&mut *copy, b);
        }
        place.cast::<u8>().copy_from_nonoverlapping(address, size);
    }
}

/// A call by path, before it has its arguments. `call` has the callee's signature, so they coerce as they would have.
pub struct Link<D, F, A, R> {
    site: &'static Site,
    callee: F,
    apply: fn(F, A) -> (R,),
    /// With variance, an expected result type wouldn't reach the arguments.
    invariant: Invariant<(D, F, A, R)>,
}

type Invariant<T> = PhantomData<fn(T) -> T>;

/// For a callee that is no `FnOnce`, as an `extern "C"` function isn't.
pub trait Untied: Sized {
    #[inline(always)]
    fn __overdub_tied(self) -> Self {
        self
    }
}

impl<D, F, A, R> Untied for Link<D, F, A, R> {}

macro_rules! links {
    ($($link:ident($($name:ident $ty:ident)*))*) => {$(
        #[inline(always)]
        pub fn $link<D, F, R, $($ty),*>(
            site: &'static Site,
            _: PhantomData<D>,
            callee: F,
            apply: fn(F, ($($ty,)*)) -> (R,),
        ) -> Link<D, F, ($($ty,)*), R> {
            Link { site, callee, apply, invariant: PhantomData }
        }

        impl<D, F: FnOnce($($ty),*) -> R, R, $($ty),*> Link<D, F, ($($ty,)*), R> {
            /// Ties the types to the callee's generic parameters.
            #[inline(always)]
            pub fn __overdub_tied(self) -> Self {
                self
            }
        }

        impl<D: Dispatch, F, R, $($ty),*> Link<D, F, ($($ty,)*), R> {
            #[allow(clippy::too_many_arguments, reason = "the arity is the user's")]
            #[cfg_attr(not(debug_assertions), inline(always))]
            pub fn call(self, $($name: $ty),*) -> R {
                let Link { site, callee, apply, .. } = self;
                let call = |arguments| apply(callee, arguments).0;
                through::<D, _, _>(site, Callee::Item(describe::<F>), ($($name,)*), call)
            }
        }
    )*};
}

links! {
    link0() link1(a A) link2(a A b B) link3(a A b B c C) link4(a A b B c C e E) link5(a A b B c C e E g G)
    link6(a A b B c C e E g G h H) link7(a A b B c C e E g G h H i I) link8(a A b B c C e E g G h H i I j J)
}

/// Calls the callee of the replacement at `place` of `C`, or what a context outside `C` puts in its place.
pub fn original<C: Hooks, A: Operands, R>(place: usize, arguments: A, call: impl FnOnce(A) -> R) -> R {
    let mut frames = stack::top().into_iter().flat_map(stack::Frame::chain).enumerate();
    let own = frames.find(|(_, frame)| frame.plan.context == std::any::TypeId::of::<C>());
    let Some((own, frame)) = own else { return call(arguments) };
    let Some(target) = frame.plan.replacements.get(place).map(|own| own.callee.target) else { return call(arguments) };
    let site = Site::new(target.spelling.name, target.spelling.kind, "", 0, 0);
    let callee = if site.kind == CallKind::Print { WRITTEN } else { Callee::Item(target.item) };
    let (values, result) = (arguments.values(), Value::hidden(describe::<R>));
    let offered = Call { site: &site, callee, arguments: values.as_ref(), result: &result, is_over: false, base: 0 };
    if let Some(claim) = Dynamic::claim_from(own + 1, &offered) {
        return replaced::<Dynamic, A, R>(claim, &site, arguments);
    }
    announce(&offered, ORIGINAL);
    let _retract = Finally(retract);
    call(arguments)
}
