//! What a broadcast can be applied to.

use overdub_ir::Primitive;

use super::Broadcast;
use super::chain::Chain;
use crate::signature::with_arities;

/// An operand inside the crate. It can't be named outside, which seals the traits.
pub struct Column<'a>(pub(super) Chain<'a>);

/// A column of `T`: a borrowed slice, `Vec` or array, one `T` for every row, or another [`Broadcast`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a column of `{T}`",
    note = "an operand is a `{T}`, a borrowed slice, `Vec` or array of them, or a broadcast"
)]
pub trait Operand<'a, T> {
    #[doc(hidden)]
    fn column(self) -> Column<'a>;
}

/// A tuple with an [`Operand`] for each parameter of the signature `S`. A single column needs no tuple.
pub trait Operands<'a, S> {
    /// The result type of `S`.
    type Element: Primitive;
    #[doc(hidden)]
    fn chains(self) -> Vec<Column<'a>>;
}

impl<'a, T: Primitive> Operand<'a, T> for T {
    fn column(self) -> Column<'a> {
        Column(Chain::scalar(self.into()))
    }
}

macro_rules! columns {
    ($([$($generics:tt)*] $column:ty, |$self:ident| $chain:expr;)*) => {$(
        impl<'a, T: Primitive, $($generics)*> Operand<'a, T> for $column {
            fn column($self) -> Column<'a> {
                Column($chain)
            }
        }

        impl<'a, R: Primitive, T: Primitive, $($generics)*> Operands<'a, fn(T) -> R> for $column {
            type Element = R;

            fn chains(self) -> Vec<Column<'a>> {
                vec![Operand::<T>::column(self)]
            }
        }
    )*};
}

columns! {
    [] &'a [T], |self| Chain::slice(T::slice(self));
    [] &'a Vec<T>, |self| Chain::slice(T::slice(self));
    [const N: usize] &'a [T; N], |self| Chain::slice(T::slice(self));
    [] Broadcast<'a, T>, |self| self.chain;
    [] &Broadcast<'a, T>, |self| self.chain.clone();
}

macro_rules! tuples {
    ($($name:ident $ty:ident $operand:ident)*) => {
        impl<'a, R: Primitive, $($ty: Primitive, $operand: Operand<'a, $ty>),*> Operands<'a, fn($($ty),*) -> R>
            for ($($operand,)*)
        {
            type Element = R;

            fn chains(self) -> Vec<Column<'a>> {
                let ($($name,)*) = self;
                vec![$($name.column()),*]
            }
        }
    };
}

with_arities!(tuples);
