//! The values that go into and come out of traces: arrays, in any nesting.

use std::any::Any;
use std::marker::PhantomData;

use overdub_ir::{Primitive, Result, Scalar};

use super::Traced;
use super::structure::Token;
use crate::array::engine::node::Input;
use crate::signature::{with_arities, with_primitives};
use crate::{Array, Lazy, lazy};

/// Arrays in any nesting. An array is an [`Array`], a [`Lazy`], a slice, a flat Rust array or a scalar. Tuples, `Vec`s,
/// references and derived structs nest those, and [`Static`] values. So a `Vec<f64>` is many scalars, and its slice one array.
///
/// A struct is generic over what stands for its arrays:
///
/// ```
/// use overdub::prelude::*;
/// use overdub::trace::{Tree, run};
///
/// #[derive(Tree)]
/// struct Line<A> {
///     slope: A,
///     offset: A,
/// }
///
/// let line = Line { slope: Array::from([2.0, 4.0]), offset: Array::from([1.0, 1.0]) };
/// let inverse = run(&line, |line| Line { slope: line.slope.recip(), offset: -&line.offset / &line.slope })?;
/// assert_eq!(inverse.offset, [-0.5, -0.25]);
/// # Ok::<(), overdub::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't go into or come out of a trace",
    note = "use arrays, scalars, `Static`s, tuples, `Vec`s, and structs with #[derive(overdub::trace::Tree)]"
)]
pub trait Tree {
    /// The same tree inside a trace, where each array is a [`Traced`].
    type Traced: Tracers;

    #[doc(hidden)]
    fn show<'a>(&'a self, parts: &mut Parts<'a>);
}

/// A [`Tree`] whose arrays are all [`Traced`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tree of traced arrays",
    note = "in a derived struct, the type of an array is a parameter: `struct Layer<A> {{ weights: A }}`"
)]
pub trait Tracers: Tree<Traced = Self> + Sized {
    /// The same tree as a result, where each array is an [`Array`].
    type Values;

    #[doc(hidden)]
    fn read(source: &mut Source<'_>) -> Option<Self>;

    #[doc(hidden)]
    fn read_values(source: &mut Source<'_>) -> Option<Self::Values>;
}

/// A scalar that the traced closure gets as it is, so that it can decide shapes and Rust's own branches.
///
/// Its bits are part of a trace's [`Structure`](super::Structure): `0.0` and `-0.0` differ, and a NaN equals itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Static<T>(pub T);

/// An [`Array`] of any type, with the address of its elements.
pub(crate) struct Owned {
    pub array: Box<dyn Any>,
    pub address: usize,
}

impl Owned {
    fn new<T: Primitive>(mut array: Array<T>) -> Owned {
        Owned { address: array.as_mut_ptr().expose_provenance(), array: Box::new(array) }
    }
}

/// What takes the Rust type of an array's elements.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub ty: Scalar,
    pub zeros: fn(&[usize]) -> Result<Owned>,
    /// Its argument must be of this type, and still borrowed.
    pub eval: fn(&Input) -> Result<Owned>,
}

/// A tree, taken apart. Its arrays are borrowed for `'a`.
#[derive(Default)]
pub struct Parts<'a> {
    pub(crate) tokens: Vec<Token>,
    pub(crate) arrays: Vec<(Input, Element)>,
    /// Why the tree may not be passed here.
    pub(super) fault: Option<overdub_ir::Error>,
    borrow: PhantomData<&'a ()>,
}

impl<'a> Parts<'a> {
    pub(crate) fn of(tree: &'a impl Tree) -> Parts<'a> {
        let mut parts = Parts::default();
        tree.show(&mut parts);
        parts
    }

    /// Begins a struct, whose fields follow.
    pub fn record(&mut self, name: &'static str, fields: &'static [&'static str]) {
        self.tokens.push(Token::Struct(name, fields));
    }

    pub(super) fn array<T: Primitive>(&mut self, array: Lazy<'a, T>) {
        let zeros = |shape: &[usize]| Array::<T>::zeros(shape).map(Owned::new);
        let eval = |input: &Input| Lazy::<T>::new(input.clone()).eval().map(Owned::new);
        self.tokens.push(Token::Array);
        self.arrays.push((array.input, Element { ty: T::TYPE, zeros, eval }));
    }
}

/// What a tree is put together from.
pub struct Source<'a> {
    pub(super) tokens: std::slice::Iter<'a, Token>,
    pub(super) tracers: std::vec::IntoIter<(Input, Scalar)>,
    pub(super) values: std::vec::IntoIter<Owned>,
}

impl Source<'_> {
    /// Passes the beginning of a struct.
    pub fn record(&mut self) -> Option<()> {
        self.tokens.next().map(drop)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let &Token::List(len) = self.tokens.next()? else { return None };
        (0..len).map(|_| item(self)).collect()
    }
}

macro_rules! arrays {
    ($([$($generics:tt)*] $array:ty;)*) => {$(
        impl<$($generics)* T: Primitive> Tree for $array {
            type Traced = Traced<T>;

            fn show<'a>(&'a self, parts: &mut Parts<'a>) {
                parts.array::<T>(lazy(self));
            }
        }
    )*};
}

arrays! {
    [] Array<T>;
    [] Lazy<'_, T>;
    [] [T];
    [const N: usize,] [T; N];
}

macro_rules! scalars {
    ($($ty:ty)*) => {$(
        impl Tree for $ty {
            type Traced = Traced<$ty>;

            fn show<'a>(&'a self, parts: &mut Parts<'a>) {
                parts.array::<$ty>(lazy(*self));
            }
        }
    )*};
}

with_primitives!(scalars);

impl<T: Primitive> Tracers for Traced<T> {
    type Values = Array<T>;

    fn read(source: &mut Source<'_>) -> Option<Self> {
        source.tokens.next()?;
        source.tracers.next().filter(|tracer| tracer.1 == T::TYPE).map(|tracer| Lazy::new(tracer.0))
    }

    fn read_values(source: &mut Source<'_>) -> Option<Array<T>> {
        source.tokens.next()?;
        source.values.next()?.array.downcast().ok().map(|array| *array)
    }
}

impl<T: Tree + ?Sized> Tree for &T {
    type Traced = T::Traced;

    fn show<'a>(&'a self, parts: &mut Parts<'a>) {
        T::show(self, parts);
    }
}

impl<T: Primitive> Tree for Static<T> {
    type Traced = Self;

    fn show<'a>(&'a self, parts: &mut Parts<'a>) {
        parts.tokens.push(Token::Static(self.0.into()));
    }
}

impl<T: Primitive> Tracers for Static<T> {
    type Values = Self;

    fn read(source: &mut Source<'_>) -> Option<Self> {
        let Token::Static(literal) = source.tokens.next()? else { return None };
        literal.get().map(Static)
    }

    fn read_values(source: &mut Source<'_>) -> Option<Self> {
        Self::read(source)
    }
}

impl<T: Tree> Tree for Vec<T> {
    type Traced = Vec<T::Traced>;

    fn show<'a>(&'a self, parts: &mut Parts<'a>) {
        parts.tokens.push(Token::List(self.len()));
        self.iter().for_each(|item| item.show(parts));
    }
}

impl<T: Tracers> Tracers for Vec<T> {
    type Values = Vec<T::Values>;

    fn read(source: &mut Source<'_>) -> Option<Self> {
        source.list(T::read)
    }

    fn read_values(source: &mut Source<'_>) -> Option<Self::Values> {
        source.list(T::read_values)
    }
}

macro_rules! tuples {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<$($ty: Tree),*> Tree for ($($ty,)*) {
            type Traced = ($($ty::Traced,)*);

            fn show<'a>(&'a self, parts: &mut Parts<'a>) {
                let ($($name,)*) = self;
                parts.tokens.push(Token::Tuple(<[&str]>::len(&[$(stringify!($name)),*])));
                $($name.show(parts);)*
            }
        }

        impl<$($ty: Tracers),*> Tracers for ($($ty,)*) {
            type Values = ($($ty::Values,)*);

            fn read(source: &mut Source<'_>) -> Option<Self> {
                source.record()?;
                Some(($($ty::read(source)?,)*))
            }

            fn read_values(source: &mut Source<'_>) -> Option<Self::Values> {
                source.record()?;
                Some(($($ty::read_values(source)?,)*))
            }
        }
    };
}

with_arities!(tuples);
