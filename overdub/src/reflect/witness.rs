//! The probes through which rustc tells the types in a function.
#![allow(missing_docs)]

use std::any::TypeId;
use std::marker::PhantomData;

use overdub_ir::Literal;

use super::erased;

/// Stands for a type that rustc infers from a probe.
pub struct Slot<T>(PhantomData<fn() -> T>);

impl<T> Slot<T> {
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        Slot(PhantomData)
    }
}

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slot<T> {}

/// Is bound beside the variable with this number.
#[derive(Clone, Copy)]
pub struct Binding<const VARIABLE: usize>;

pub fn probe<T>(_: Slot<T>, value: T) -> T {
    value
}

pub fn peek<T>(_: Slot<T>, _: &T) {}

/// Lets a probe stand beside a place, which stays a place.
pub fn beside<B, T>(_: B, place: &mut T) -> &mut T {
    place
}

pub fn like<T>(_: &T) -> T {
    dead()
}

/// What a [`Decoy`] method returns.
pub struct Unshadowed;

macro_rules! decoy {
    ($($method:ident)*) => {
        /// Method lookup on a reference finds these after the methods of other traits, and before those of its target.
        pub trait Decoy {
            $(fn $method(&mut self) -> Unshadowed { Unshadowed })*
        }
    };
}

decoy!(len is_empty iter exp ln sin cos tanh sqrt abs floor ceil trunc round round_ties_even recip is_nan);

impl<T> Decoy for &mut [T] {}
impl Decoy for &f32 {}
impl Decoy for &f64 {}
impl Decoy for &mut f32 {}
impl Decoy for &mut f64 {}

pub fn dead() -> ! {
    unreachable!("a witness never runs")
}

pub fn conjure<T>() -> T {
    dead()
}

/// What is known about one slot.
pub(crate) struct Probed {
    /// The type with its lifetimes erased.
    pub id: TypeId,
    pub name: &'static str,
    pub constant: Option<Literal>,
    pub variable: Option<usize>,
}

/// Evaluates a constant, and lends it to its argument.
type Show<T> = fn(&mut dyn FnMut(&T));

#[derive(Default)]
pub struct Witness {
    pub(crate) slots: Vec<Probed>,
}

impl Witness {
    /// Records the next slot.
    pub fn record<T>(&mut self, _: Slot<T>) {
        self.slots.push(Probed {
            id: typeid::of::<T>(),
            name: std::any::type_name::<T>(),
            constant: None,
            variable: None,
        });
    }

    /// `show` is called only for a scalar, which has no `Drop` to run.
    pub fn constant<T>(&mut self, slot: usize, _: Slot<T>, show: Show<T>) {
        if erased::ir_type(typeid::of::<T>()).is_some_and(|ty| ty.as_scalar().is_some()) {
            show(&mut |value| self.slots[slot].constant = erased::literal(value));
        }
    }

    pub fn binding<const VARIABLE: usize>(&mut self, slot: usize, _: Slot<Binding<VARIABLE>>) {
        self.slots[slot].variable = Some(VARIABLE);
    }
}
