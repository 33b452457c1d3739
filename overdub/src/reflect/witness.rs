//! The probes through which rustc tells the types in a function.
#![allow(missing_docs)]

use std::any::TypeId;
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;

use overdub_ir::Datum;

use super::thunk::{Call, Crosses, Thunk};
use crate::context::value::{Type, TypeInfo, describe};
use crate::data::Concrete;
use crate::data::arguments::Arguments;
use crate::data::ty::Ty;

macro_rules! tokens {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        pub struct $name<T: ?Sized>(PhantomData<fn(&T) -> &T>);

        impl<T: ?Sized> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T: ?Sized> Copy for $name<T> {}
    )*};
}

tokens! {
    /// Stands for a type that rustc infers from a probe.
    Slot;
    /// The gate of a type that [`Crosses`] to the host.
    Open;
    /// The gate of any other type. Code after its `enter` is dead, so rustc checks no borrows there.
    Shut;
}

pub fn slot<T: ?Sized>() -> Slot<T> {
    Slot(PhantomData)
}

/// Is bound beside the variable with this number.
#[derive(Clone, Copy)]
pub struct Binding<const VARIABLE: usize>;

pub fn probe<T>(_: Slot<T>, value: T) -> T {
    value
}

pub fn peek<T: ?Sized>(_: Slot<T>, _: &T) {}

/// Probes a place, which stays a place. Dead code may also move it or assign to it.
pub fn look<'a, T: ?Sized>(_: Slot<T>, _: *const T) -> &'a T {
    dead()
}

/// Lets a probe stand beside a place.
pub fn beside<B, T>(_: B, place: &T) -> &T {
    place
}

/// Evaluates a constant, and lends it to its argument.
pub trait Evaluator<T>: Fn(&mut dyn FnMut(&T)) {}

impl<T, F: Fn(&mut dyn FnMut(&T))> Evaluator<T> for F {}

/// Probes a constant. The closure is in dead code, but its type carries its code to [`Open::evaluate`].
pub fn constant<T, F: Fn(&mut dyn FnMut(&T))>(_: Slot<T>, _: Slot<F>, _: F) -> T {
    dead()
}

pub fn dead() -> ! {
    unreachable!("a witness never runs")
}

pub fn value_of<T>(_: Slot<T>) -> T {
    dead()
}

pub fn place_of<'a, T: ?Sized>(_: Slot<T>) -> &'a T {
    dead()
}

pub fn repeat<T, const N: usize>(_: T) -> [T; N] {
    dead()
}

pub fn returned<T>(_: Slot<T>, _: fn() -> T) {}

pub fn conjure<T>() -> T {
    dead()
}

/// Method lookup on `&slot` finds this first, and [`Unreflected`] if the type has no `Reflect`.
pub trait Reflected<T: ?Sized> {
    fn __overdub_gate(&self) -> Open<T> {
        Open(PhantomData)
    }
}

pub trait Unreflected<T: ?Sized> {
    fn __overdub_gate(&self) -> Shut<T> {
        Shut(PhantomData)
    }
}

impl<T: Crosses + ?Sized> Reflected<T> for Slot<T> {}
impl<T: ?Sized> Unreflected<T> for &Slot<T> {}

impl<T: Crosses + ?Sized> Open<T> {
    pub fn record(self, witness: &mut Witness) {
        witness.record::<T>(Some(T::ty));
    }

    /// Records how a parameter or the result crosses, when native code calls the function under passes.
    pub fn crossing(self, witness: &mut Witness, slot: usize)
    where
        T: Sized,
    {
        let crossing = Crossing {
            // SAFETY: see the fields.
            pass: |argument, arguments| unsafe { T::pass(&mut *argument.cast::<T>(), &mut *arguments.cast()) },
            // SAFETY: see the fields.
            read: |results, place| T::read(results).map(|result| unsafe { place.cast::<T>().write(result) }),
        };
        witness.crossings.insert(slot, crossing);
    }

    /// Records the value of the constant in the slot, unless the closure captures a variable, which is no constant.
    pub fn evaluate<F: Evaluator<T>>(self, witness: &mut Witness, slot: usize, _: Slot<F>)
    where
        T: Sized,
    {
        if size_of::<F>() == 0 && T::ty().find(&|ty| matches!(ty, Ty::Unsupported(..))).is_none() {
            // SAFETY: `F` is a closure of no size. If it captured anything, it would be by reference.
            let (evaluate, mut data) = (unsafe { std::ptr::NonNull::<F>::dangling().read() }, Vec::new());
            evaluate(&mut |value| T::show(value, &mut data));
            witness.slots[slot].constant = Some(data);
        }
    }

    pub fn enter(self) {}

    pub fn take(self, call: &mut Call<'_, '_>) -> Option<T>
    where
        T: Sized,
    {
        T::take(call)
    }

    pub fn take_boxed(self, call: &mut Call<'_, '_>) -> Option<Box<T>> {
        T::take_boxed(call)
    }

    /// `R` is `T` but for lifetimes, which dead code beside the call has told rustc.
    pub fn give<R>(self, call: &mut Call<'_, '_>, mut result: R) -> Option<()>
    where
        T: Sized,
    {
        // SAFETY: the types are the same but for lifetimes, and `give` keeps no reference.
        (typeid::of::<R>() == typeid::of::<T>()).then(|| T::give(unsafe { &mut *(&raw mut result).cast::<T>() }, call))
    }

    pub fn give_receiver(self, call: &mut Call<'_, '_>, receiver: Receiver<T>) -> Option<()> {
        // SAFETY: the thunk still owns the box, and nothing borrows it any more.
        let receiver = receiver.0.map(|receiver| unsafe { &mut **receiver });
        call.give_receiver(receiver)
    }
}

impl<T: ?Sized> Shut<T> {
    pub fn record(self, witness: &mut Witness) {
        witness.record::<T>(None);
    }

    pub fn crossing(self, _: &mut Witness, _: usize) {}

    pub fn evaluate<F>(self, witness: &mut Witness, slot: usize, _: Slot<F>)
    where
        T: Sized,
    {
        witness.slots[slot].constant = (size_of::<F>() == 0).then(Vec::new);
        witness.slots[slot].size = size_of::<T>();
    }

    pub fn enter(self) -> Infallible {
        dead()
    }

    pub fn take(self, _: &mut Call<'_, '_>) -> Option<T>
    where
        T: Sized,
    {
        None
    }

    pub fn take_boxed(self, _: &mut Call<'_, '_>) -> Option<Box<T>> {
        None
    }

    pub fn give<R>(self, _: &mut Call<'_, '_>, _: R) -> Option<()> {
        None
    }

    pub fn give_receiver(self, _: &mut Call<'_, '_>, _: Receiver<T>) -> Option<()> {
        None
    }
}

/// Where a thunk keeps the receiver of a method, unless the method takes it.
pub struct Receiver<T: ?Sized>(Option<*mut Box<T>>);

impl<T: ?Sized> Receiver<T> {
    /// rustc makes `method` capture the box by value just if the method moves the receiver, so that is no guess.
    ///
    /// # Safety
    /// `receiver` is the only thing with a destructor that `method` uses, and it stays in scope while the result does.
    pub unsafe fn unless_moved<F>(receiver: *mut Box<T>, _method: &F) -> Self {
        Receiver((!std::mem::needs_drop::<F>()).then_some(receiver))
    }
}

pub fn once<R, F: FnOnce(&mut Call<'_, '_>) -> Option<R>>(method: F) -> F {
    method
}

/// In dead code, makes two types the same but for lifetimes.
pub fn tie<T>(_: Slot<T>, _: Slot<T>) {}

/// An empty slice that notes whether it is borrowed mutably. rustc does that just if a method that is called on an
/// element takes `&mut self`, and the call itself is dead code after an index that returns.
pub struct Watched<'a, T: ?Sized>(&'a mut bool, [Box<T>; 0]);

pub fn watched<T: ?Sized>(_: Slot<T>, is_changed: &mut bool) -> Watched<'_, T> {
    Watched(is_changed, [])
}

impl<T: ?Sized> std::ops::Deref for Watched<'_, T> {
    type Target = [Box<T>];

    fn deref(&self) -> &[Box<T>] {
        &self.1
    }
}

impl<T: ?Sized> std::ops::DerefMut for Watched<'_, T> {
    fn deref_mut(&mut self) -> &mut [Box<T>] {
        *self.0 = true;
        &mut self.1
    }
}

/// What a decoy method returns. Lookup on a reference finds a decoy after the methods of other traits, and before those
/// of the referent.
pub struct Unshadowed;

/// What a call with a decoy in scope gave, and the type of the real call. If the first is open, it becomes the second.
pub struct Seen<D, R>(pub D, pub Slot<R>);

pub trait SeenReal {
    fn __overdub_seen(&self) {}
}

pub trait SeenOther<D> {
    fn __overdub_seen(&self) -> D {
        dead()
    }
}

impl<R> SeenReal for Seen<R, R> {}
impl<D, R> SeenOther<D> for &Seen<D, R> {}

/// Gives a literal whose type is still open the one that rustc would fall back on, since gates need to know the types
/// that depend on it.
impl Slot<i32> {
    pub fn __overdub_fall_back(self) {}
}

impl Slot<f64> {
    pub fn __overdub_fall_back(self) {}
}

pub trait IsSettled {
    fn __overdub_fall_back(&self) {}
}

impl<T> IsSettled for Slot<T> {}

/// What generic code knows about a type.
#[derive(Clone, Copy, PartialEq)]
pub enum Nature {
    Concrete,
    /// A type parameter that is a `num_traits::Float`.
    Float,
    Parameter,
}

macro_rules! natures {
    ($($name:ident $nature:ident: $([$($bound:tt)*] $ty:ty),*;)*) => {$(
        pub trait $name {
            fn __overdub_nature(&self) -> Nature {
                Nature::$nature
            }
        }
        $(impl<T: $($bound)*> $name for $ty {})*
    )*};
}

natures! {
    IsConcrete Concrete: [Concrete + ?Sized] &&Slot<T>;
    IsParameter Parameter: [?Sized] Slot<T>;
}

#[cfg(feature = "num")]
natures! { IsFloat Float: [num_traits::Float] &Slot<T>; }
#[cfg(feature = "num")]
natures! { IsFloatReference Float: [num_traits::Float] &Slot<&T>, [num_traits::Float] &Slot<&mut T>; }
#[cfg(feature = "num")]
natures! { IsFloatInFilter Float: [num_traits::Float] &Slot<&&T>; }

/// What is known about one slot.
pub(crate) struct Probed {
    /// The type with its lifetimes erased.
    pub id: TypeId,
    pub name: &'static str,
    pub described: Type,
    /// Known only for a constant that has no `Reflect`, such as a function item.
    pub size: usize,
    pub ty: Option<Ty>,
    pub constant: Option<Vec<Datum>>,
    pub variable: Option<usize>,
    pub nature: Nature,
}

pub(crate) struct Crossing {
    /// Takes the slot's type, which outlives the `Arguments`.
    pub pass: unsafe fn(*mut (), *mut Arguments<'_>),
    /// Writes the slot's type.
    pub read: unsafe fn(&mut [Datum], *mut ()) -> Option<()>,
}

#[derive(Default)]
pub struct Witness {
    pub(crate) crossings: HashMap<usize, Crossing>,
    pub(crate) slots: Vec<Probed>,
    pub(crate) thunks: HashMap<usize, Arc<Thunk>>,
    /// The sites of the methods that borrow their receiver mutably.
    pub(crate) changing: HashSet<usize>,
}

impl Witness {
    /// Records the next slot.
    fn record<T: ?Sized>(&mut self, ty: Option<fn() -> Ty>) {
        self.push(describe::<T>, ty);
    }

    fn push(&mut self, described: Type, ty: Option<fn() -> Ty>) {
        let (TypeInfo { id, name, .. }, ty) = (described(), ty.map(|ty| ty()));
        self.slots.push(Probed {
            id,
            name,
            described,
            size: usize::MAX,
            ty,
            constant: None,
            variable: None,
            nature: Nature::Concrete,
        });
    }

    /// Records the next slot, whose type is never that of a value.
    pub fn opaque<T>(&mut self, _: Slot<T>) {
        self.record::<T>(None);
    }

    pub fn binding<const VARIABLE: usize>(&mut self, slot: usize, _: Slot<Binding<VARIABLE>>) {
        self.slots[slot].variable = Some(VARIABLE);
    }

    pub fn nature(&mut self, slot: usize, nature: Nature) {
        self.slots[slot].nature = nature;
    }

    pub fn thunk(&mut self, site: usize, thunk: impl Fn(&mut Call<'_, '_>) -> Option<()> + Send + Sync + 'static) {
        self.thunks.insert(site, Arc::new(thunk));
    }

    pub fn watch(&mut self, site: usize, call: impl FnOnce(&mut bool)) {
        let mut is_changed = false;
        call(&mut is_changed);
        self.changing.extend(is_changed.then_some(site));
    }

    pub fn operator(&mut self, site: usize, thunk: Option<fn(&mut Call<'_, '_>) -> Option<()>>) {
        if let Some(thunk) = thunk {
            self.thunk(site, thunk);
        }
    }
}
