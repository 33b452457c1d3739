//! The lazy array, and the functions that make one.

use std::fmt;
use std::marker::PhantomData;

use overdub_ir::{Error, ErrorKind, Primitive, Result};

use super::{Evaluation, Number, Operand, Operands, Plan, Scheduler, SlicedEvaluation, Target};
use crate::array::Array;
use crate::array::engine::Job;
use crate::array::engine::node::{Applied, ByAddress, Input, Operation};
use crate::gpu::Ptx;
use crate::reflect::registry::Callee;
use crate::{Func, Options, Program, Signature};

/// An array of `T` that is not computed yet. It borrows its data for `'a`, and is cheap to clone.
///
/// Operators and methods broadcast as NumPy's do, and only record what to do. Evaluating checks the shapes, fuses the
/// expression into loops and runs those. The code is cached by structure, so new data, lengths and scalars reuse it.
///
/// ```
/// # use overdub::prelude::*;
/// let (x, y) = (vec![0.0, 1.0, 2.0], vec![1.0, 1.0, 4.0]);
/// let loss = (lazy(&x) * 2.0 - &y).powi(2).sum(); // one loop, with no temporaries
/// assert_eq!(loss.value()?, 2.0);
/// # Ok::<(), overdub::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a lazy array does nothing until it is evaluated"]
pub struct Lazy<'a, T> {
    pub(crate) input: Input,
    borrow: PhantomData<(&'a (), T)>,
}

/// A borrowed slice, `Vec`, array or ndarray view, or a scalar, as a lazy array. Nothing is copied.
#[inline]
pub fn lazy<'a, T>(data: impl Operand<'a, T>) -> Lazy<'a, T> {
    data.into_lazy()
}

/// The numbers from zero up to `len`.
#[track_caller]
pub fn arange<T: Number>(len: usize) -> Lazy<'static, T> {
    Lazy::<i64>::node(Operation::Count(len), []).cast()
}

/// The parts, one after another along `axis`. Their other axes must be equal.
#[track_caller]
pub fn concatenate<'a, T>(axis: usize, parts: impl IntoIterator<Item: Operand<'a, T>>) -> Lazy<'a, T> {
    Lazy::node(Operation::Concatenate(axis), parts.into_iter().map(|part| part.into_lazy().input))
}

/// Applies an annotated function of scalars to each element of its operands, after broadcasting them.
///
/// It fuses with what is around it. If the function does IO, that happens once for each element, in row-major order.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn collatz(n: u32, odd_factor: u32) -> u32 {
///     if n % 2 == 0 { n / 2 } else { odd_factor * n + 1 }
/// }
///
/// assert_eq!(broadcast(collatz, (&[6, 7], 3)).eval()?, [3, 22]);
/// # Ok::<(), overdub::Error>(())
/// ```
#[track_caller]
pub fn broadcast<'a, F: Func<S>, S, O: Operands<'a, S>>(function: F, operands: O) -> Lazy<'a, O::Element> {
    operands.apply(Call(Applied::Function(Callee::of(&function))))
}

impl<S: Signature> Program<S> {
    /// [`broadcast`] of this program, which may have been through passes.
    #[track_caller]
    pub fn broadcast<'a, O: Operands<'a, S>>(&self, operands: O) -> Lazy<'a, O::Element> {
        operands.apply(Call(Applied::Module(ByAddress(self.module.clone()))))
    }
}

pub(super) fn not_one_value(shape: &[usize], caller: &std::panic::Location<'_>) -> Error {
    let error = Error::new(ErrorKind::Mismatch, format!("an array of shape {shape:?} is not one value"));
    error.at(&crate::Location::from(caller)).with_help("reduce it first, or call `eval`")
}

/// A function that is about to be broadcast. It can't be named outside, which seals [`Operands`].
pub struct Call(pub(super) Applied);

impl<'a, T> Lazy<'a, T> {
    /// `input` has elements of type `T`, and its arrays are borrowed for `'a`.
    #[inline]
    pub(crate) fn new(input: Input) -> Self {
        Lazy { input, borrow: PhantomData }
    }

    /// A node that may call the user's functions.
    #[inline]
    #[track_caller]
    pub(super) fn call(operation: Operation, inputs: impl IntoIterator<Item = Input>) -> Self {
        let call = Lazy::node(operation, inputs);
        crate::trace::note_call(&call.input);
        call
    }

    #[inline]
    #[track_caller]
    pub(super) fn node(operation: Operation, inputs: impl IntoIterator<Item = Input>) -> Self {
        Lazy::new(Input::node(operation, inputs))
    }

    #[inline]
    #[track_caller]
    pub(crate) fn then<U>(&self, operation: Operation) -> Lazy<'a, U> {
        Lazy::node(operation, [self.input.clone()])
    }

    #[inline]
    fn job(&self) -> Job<'_> {
        Job::new(std::slice::from_ref(&self.input))
    }
}

impl<'a, T: Primitive> Lazy<'a, T> {
    /// The length of each axis.
    ///
    /// # Errors
    /// Shapes in the expression don't fit together.
    pub fn shape(&self) -> Result<Vec<usize>> {
        Ok(self.job().shapes()?[0].to_vec())
    }

    /// Computes the array.
    ///
    /// # Errors
    /// Shapes don't fit together, a function has no IR, the array is too large, or an element fails.
    #[inline]
    pub fn eval(&self) -> Result<Array<T>> {
        super::evaluation::run_new(&self.job(), &mut Vec::new())
    }

    /// Computes the array's only element, as after a reduction over all axes.
    #[track_caller]
    pub fn value(&self) -> Result<T> {
        let (mut value, caller) = (T::default(), std::panic::Location::caller());
        // SAFETY: the inputs are borrowed for `'a`, and there is room for a result of one element.
        unsafe {
            self.job().run(&mut Vec::new(), |room| match room.next_shape() {
                shape if shape.iter().all(|&len| len == 1) => {
                    room.give(&raw mut value);
                    Ok(())
                }
                shape => Err(not_one_value(shape, caller)),
            })
        }?;
        Ok(value)
    }

    /// Computes the array into `target`, to whose shape it is broadcast. After an error in shapes, nothing is written.
    #[inline]
    pub fn eval_into<'t>(&self, target: impl Target<'t, T>) -> Result<()> {
        let target = target.into_view();
        super::evaluation::run_new(&Job { targets: std::slice::from_ref(&target.input), ..self.job() }, &mut Vec::new())
    }

    /// Computes the array under a [`Schedule`](super::Schedule), or any other scheduler.
    pub fn eval_with(&self, scheduler: impl Scheduler) -> Result<Array<T>> {
        super::evaluation::run_new(&Job { scheduler: Some(&scheduler), ..self.job() }, &mut Vec::new())
    }

    /// Its evaluation with these options, such as fast math.
    pub fn options(&self, options: Options) -> Evaluation<'a, Array<T>> {
        self.evaluation().options(options)
    }

    /// Its evaluation under this scheduler.
    pub fn schedule<S: Scheduler>(&self, scheduler: S) -> Evaluation<'a, Array<T>, S> {
        self.evaluation().schedule(scheduler)
    }

    /// Its evaluation with the IO of its functions moved into a callback.
    pub fn slice_io(&self) -> SlicedEvaluation<'a, Array<T>> {
        self.evaluation().slice_io()
    }

    /// The steps that [`eval`](Self::eval) takes, compiled.
    pub fn plan(&self) -> Result<Plan> {
        Plan::of(&self.job())
    }

    /// The kernels that compute it on a GPU. That needs no GPU.
    pub fn ptx(&self) -> Result<Ptx> {
        self.job().ptx()
    }

    /// Its evaluation, to keep and run many times.
    pub fn evaluation(&self) -> Evaluation<'a, Array<T>> {
        Evaluation::new([self.input.clone()])
    }

    /// The same array, which errors and plans call by this name.
    #[track_caller]
    pub fn named(&self, name: &str) -> Self {
        self.then(Operation::Named(name.into()))
    }
}

impl<T: Primitive> Array<T> {
    /// The array as a lazy one. Most of [`Lazy`]'s methods are here too.
    #[inline]
    pub fn lazy(&self) -> Lazy<'_, T> {
        Lazy::new(Input::Dense { ty: T::TYPE, start: self.as_ptr().expose_provenance(), shape: self.shape_address() })
    }
}

impl<T: Primitive> fmt::Debug for Lazy<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shape() {
            Ok(shape) => write!(f, "Lazy<{}>{shape:?}", T::TYPE),
            Err(error) => write!(f, "Lazy<{}>({})", T::TYPE, error.message()),
        }
    }
}

/// Defines methods of [`Lazy`], and the same ones of the arrays that own their elements.
macro_rules! methods {
    ($kind:ident; $(
        $(#[$doc:meta])*
        fn $name:ident $(<$generic:ident: $bound:ident>)? ($this:ident $(, $arg:ident: $ty:ty)*) -> $element:ty $body:block
    )*) => {
        impl<'a, T: $kind> $crate::array::Lazy<'a, T> {$(
            $(#[$doc])*
            #[inline]
            #[track_caller]
            pub fn $name $(<$generic: $bound>)? (&$this $(, $arg: $ty)*) -> $crate::array::Lazy<'a, $element> $body
        )*}

        impl<T: $kind> $crate::array::Array<T> {$(
            $(#[$doc])*
            #[inline]
            #[track_caller]
            pub fn $name<'a $(, $generic: $bound)?>(&'a self $(, $arg: $ty)*) -> $crate::array::Lazy<'a, $element> {
                self.lazy().$name($($arg),*)
            }
        )*}

        #[cfg(feature = "cuda")]
        impl<T: $kind> $crate::gpu::DeviceArray<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name<'a $(, $generic: $bound)?>(&'a self $(, $arg: $ty)*) -> $crate::array::Lazy<'a, $element> {
                self.lazy().$name($($arg),*)
            }
        )*}
    };
}
pub(super) use methods;
