//! Scalar functions over slices, lazily.

mod cache;
mod chain;
mod operands;

use std::marker::PhantomData;

use overdub_ir::{Argument, Callback, Error, ErrorKind, Output, Primitive, Result};
use overdub_jit::Options;

use self::chain::{Applied, Chain, Shape};
pub use self::operands::{Operand, Operands};
use crate::reflect::registry::Callee;
use crate::{Func, Jit, Program, Signature, Sliced, Untyped};

/// Applies an annotated scalar function to each row of its operands: slices, scalars and other broadcasts.
///
/// Nothing runs until [`eval`](Broadcast::eval). A chain of broadcasts is one loop with no temporaries. It goes row by
/// row, so IO and failures come in row order. A scalar or a slice of one element stands for a whole column.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn scale(x: f64, factor: f64) -> f64 {
///     x * factor
/// }
///
/// let x = vec![1.0, 2.0, 3.0];
/// let doubled = broadcast(scale, (&x, 2.0));
/// assert_eq!(broadcast(scale, (doubled, &x)).eval()?, [2.0, 8.0, 18.0]);
/// # Ok::<(), overdub::Error>(())
/// ```
#[track_caller]
pub fn broadcast<'a, F: Func<S>, S, O: Operands<'a, S>>(function: F, operands: O) -> Broadcast<'a, O::Element> {
    Broadcast::new(Applied::Function(Callee::of(&function)), operands)
}

impl<S: Signature> Program<S> {
    /// [`broadcast`] of this program, which may have been through passes.
    #[track_caller]
    pub fn broadcast<'a, O: Operands<'a, S>>(&self, operands: O) -> Broadcast<'a, O::Element> {
        Broadcast::new(Applied::Module(self.module.clone()), operands)
    }
}

/// A column of `T` that is not computed yet. Its code is cached by structure, so new data doesn't compile again.
#[derive(Clone)]
#[must_use = "a broadcast does nothing until it is evaluated"]
pub struct Broadcast<'a, T> {
    chain: Chain<'a>,
    options: Options,
    element: PhantomData<T>,
}

impl<'a, T: Primitive> Broadcast<'a, T> {
    #[track_caller]
    fn new<S>(function: Applied, operands: impl Operands<'a, S>) -> Self {
        let chain = Chain::apply(
            function,
            operands.chains().into_iter().map(|column| column.0),
            T::TYPE,
            std::panic::Location::caller(),
        );
        Broadcast { chain, options: Options::new(), element: PhantomData }
    }

    /// Chooses how the whole chain is compiled. Options set on its operands are ignored.
    pub fn options(self, options: Options) -> Self {
        Broadcast { options, ..self }
    }

    /// Moves the chain's IO into a callback. IO that few rows do then leaves the loop as vector code at full speed.
    pub fn slice_io(self) -> SlicedBroadcast<'a, T> {
        SlicedBroadcast(self)
    }

    /// Computes the column.
    ///
    /// # Errors
    /// A function has no IR, the slices differ in length, or a row fails.
    pub fn eval(&self) -> Result<Vec<T>> {
        let mut column = self.blank_column()?;
        self.eval_into(&mut column).map(|()| column)
    }

    /// Computes the column into `output`. If a row fails, the rows before it have been written.
    pub fn eval_into(&self, output: &mut [T]) -> Result<()> {
        let (shape, mut arguments) = self.prepare(output)?;
        cache::plain(shape, self.options)?.call_untyped(&mut arguments, &mut Output::Standard).map(drop)
    }

    /// The loop as IR. It takes each slice and scalar, and then the output.
    pub fn program(&self) -> Result<Program> {
        Program::new(self.shape()?.module()?)
    }

    /// The compiled loop, whose [`loops`](Jit::loops) says whether it is vector code.
    pub fn jit(&self) -> Result<Jit> {
        cache::plain(self.shape()?, self.options)
    }

    fn shape(&self) -> Result<Shape> {
        Ok(self.chain.flatten(self.chain.rows()?)?.0)
    }

    fn blank_column(&self) -> Result<Vec<T>> {
        Ok(vec![T::default(); self.chain.rows()?])
    }

    fn prepare<'b>(&'b self, output: &'b mut [T]) -> Result<(Shape, Vec<Argument<'b>>)> {
        let rows = self.chain.rows()?;
        if rows != output.len() && rows != 1 {
            let error = Error::new(
                ErrorKind::Mismatch,
                format!("the broadcast has {rows} rows, but its output has {}", output.len()),
            );
            return Err(error.at(&self.chain.location()));
        }
        let (shape, mut arguments) = self.chain.flatten(output.len())?;
        arguments.push(output.into());
        Ok((shape, arguments))
    }
}

/// A [`Broadcast`] that returns its IO as a [`Callback`]. If a row fails, the error carries the IO from before it.
#[derive(Clone)]
#[must_use = "a broadcast does nothing until it is evaluated"]
pub struct SlicedBroadcast<'a, T>(Broadcast<'a, T>);

impl<T: Primitive> SlicedBroadcast<'_, T> {
    /// Computes the column.
    pub fn eval(&self) -> Result<(Vec<T>, Callback)> {
        let mut column = self.0.blank_column()?;
        self.eval_into(&mut column).map(|io| (column, io))
    }

    /// Computes the column into `output`.
    pub fn eval_into(&self, output: &mut [T]) -> Result<Callback> {
        let (shape, mut arguments) = self.0.prepare(output)?;
        Ok(cache::sliced(shape, self.0.options)?.call_untyped(&mut arguments)?.1)
    }

    /// The compiled loop, whose [`loops`](Sliced::loops) says whether it is vector code.
    pub fn jit(&self) -> Result<Sliced<Untyped>> {
        cache::sliced(self.0.shape()?, self.0.options)
    }
}
