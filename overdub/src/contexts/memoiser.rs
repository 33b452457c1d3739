use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use overdub_ir::{HostValue, Literal};

use super::mock::Targets;
use crate::context::hooks::{Hooks, Offer};
use crate::context::owned::original;
use crate::context::plain::{Answer, Operand};
use crate::context::plan::Plan;
use crate::context::target::Callable;
use crate::data::Sink;
use crate::signature::with_arities;
use crate::{Context, Reflect};

/// Remembers the results of chosen functions, by the bits of their arguments. Recursive calls are remembered too.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn fib(n: u32) -> u64 {
///     if n < 3 { 1 } else { fib(n - 1) + fib(n - 2) }
/// }
///
/// let mut memoiser = overdub::contexts::Memoiser::new().remember(fib);
/// assert_eq!(memoiser.run(|| fib(90)), 2_880_067_194_370_816_120);
/// assert_eq!(memoiser.len(), 90);
/// ```
#[derive(Default)]
pub struct Memoiser {
    targets: Targets,
    functions: Vec<Arc<Answerer>>,
    /// By the place of the function, and then the words of its arguments.
    results: HashMap<Vec<u64>, Box<dyn Any + Send>>,
}

type Answerer = dyn Fn(&mut Memoiser, &Offer<'_>) + Send + Sync;

/// The words that tell one list of arguments from every other.
struct Key(Vec<u64>);

impl<'a> Sink<'a> for Key {
    fn scalar(&mut self, scalar: Literal) {
        self.0.push(scalar.bits());
    }

    fn host(&mut self, value: HostValue) {
        let text = value.get::<String>().expect("a memoised function can't take an opaque type, which has no key");
        self.elements(text.as_bytes());
    }

    fn elements<T: Reflect>(&mut self, items: &[T]) {
        self.0.push(items.len() as u64);
        items.iter().for_each(|item| item.show(self));
    }

    fn blank_elements<T: Reflect>(&mut self, _: usize) {}
}

/// A function whose results can be remembered.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this function's results can't be remembered",
    note = "its parameters are `T` or `&T`, where `T` has `overdub::Reflect` and `overdub::Plain`",
    note = "its result has `overdub::Plain`, `Clone` and `Send`"
)]
pub trait Memoisable<Params, R, Modes>: Callable<Params, R> {
    fn answer(&self, memoiser: &mut Memoiser, offer: &Offer<'_>);
}

/// The modes of parameters that a call doesn't change.
#[doc(hidden)]
pub trait Unchanged {}

impl Unchanged for crate::context::plain::Mode<0> {}
impl Unchanged for crate::context::plain::Mode<1> {}

macro_rules! memoisable {
    ($($name:ident $ty:ident $mode:ident)*) => {
        impl<Function, R, M, $($ty, $mode),*> Memoisable<($($ty,)*), R, (M, $($mode),*)> for Function
        where
            Function: Fn($($ty),*) -> R + for<'a> Fn($($ty::At<'a>),*) -> R,
            R: Answer<M> + Clone + Send,
            $($ty: Operand<$mode> + Reflect, $mode: Unchanged,)*
        {
            #[allow(unused_mut, unused_variables, reason = "there may be no parameter")]
            fn answer(&self, memoiser: &mut Memoiser, offer: &Offer<'_>) {
                fn call<R, $($ty),*>(function: &impl Fn($($ty),*) -> R, ($($name,)*): ($($ty,)*)) -> R {
                    function($($name),*)
                }
                let (mut places, mut key) = (0.., Key(vec![offer.place as u64]));
                // SAFETY: each place is another. `At` differs from its type only in the lifetime of a reference.
                $(let $name = unsafe {
                    let argument = offer.take::<$ty, $mode>(places.next().unwrap_or_default());
                    Reflect::show(&*(&raw const argument).cast::<$ty>(), &mut key);
                    argument
                };)*
                if let Some(result) = memoiser.results.get(&key.0).and_then(|result| result.downcast_ref::<R>()) {
                    return offer.give(result.clone());
                }
                let call = |arguments| call::<R, $($ty::At<'_>),*>(self, arguments);
                let result = memoiser.run(|| original::<Memoiser, _, R>(offer.place, ($($name,)*), call));
                memoiser.results.insert(key.0, Box::new(result.clone()));
                offer.give(result);
            }
        }
    };
}

with_arities!(memoisable);

impl Memoiser {
    /// A memoiser that remembers nothing.
    pub fn new() -> Memoiser {
        Memoiser::default()
    }

    /// Remembers the results of `function`, wherever `#[replace(function)]` would apply. Compiled code can't use them.
    #[must_use]
    pub fn remember<Params, R, Modes>(
        mut self,
        function: impl Memoisable<Params, R, Modes> + Copy + Send + Sync + 'static,
    ) -> Self {
        self.targets.add(function, true);
        self.functions.push(Arc::new(move |memoiser, offer| function.answer(memoiser, offer)));
        self
    }

    /// How many results it holds.
    pub fn len(&self) -> usize {
        self.results.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    /// Forgets the results.
    pub fn clear(&mut self) {
        self.results.clear();
    }
}

// SAFETY: it has no home, and each function gives a result.
unsafe impl Hooks for Memoiser {
    fn plan() -> &'static Arc<Plan> {
        static EMPTY: OnceLock<Arc<Plan>> = OnceLock::new();
        EMPTY.get_or_init(|| Targets::default().plan::<Memoiser>())
    }

    fn own_plan(&self) -> Option<Arc<Plan>> {
        Some(self.targets.plan::<Memoiser>())
    }

    fn replace(&mut self, offer: &Offer<'_>) {
        self.functions[offer.place].clone()(self, offer);
    }
}

impl fmt::Debug for Memoiser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memoiser").field("len", &self.len()).finish_non_exhaustive()
    }
}
