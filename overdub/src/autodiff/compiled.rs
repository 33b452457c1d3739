//! The transformations of an annotated function, compiled with the default options.

use super::{Axes, Choice, Extensible, Gradient, Jvp, Typed, ValueAndGrad, Vjp, Wrt};
use crate::{Arg, Array, Func, Jit, Result, reflect};

/// Compiles the gradient of a function by its first argument. [`Program::grad`](crate::Program::grad) can choose others.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn product(x: &[f64]) -> f64 {
///     x.iter().product()
/// }
///
/// assert_eq!(grad(product)?.call(&[2.0, 0.0, 5.0])?, [0.0, 10.0, 0.0]);
/// # Ok::<(), overdub::Error>(())
/// ```
pub fn grad<F: Func<S>, S: Typed>(function: F) -> Result<Jit<S::Returning<Gradient<S, Wrt<0>>>>>
where
    Wrt<0>: Choice<S::Params>,
{
    reflect(function)?.grad(Wrt::<0>)?.jit()
}

/// Compiles [`Program::value_and_grad`](crate::Program::value_and_grad) by the first argument.
pub fn value_and_grad<F: Func<S>, S: Typed>(function: F) -> Result<Jit<ValueAndGrad<S, Wrt<0>>>>
where
    Wrt<0>: Choice<S::Params>,
{
    reflect(function)?.value_and_grad(Wrt::<0>)?.jit()
}

/// Compiles [`Program::jvp`](crate::Program::jvp) by the first argument.
pub fn jvp<F: Func<S>, S: Extensible>(function: F) -> Result<Jit<Jvp<S, Wrt<0>>>>
where
    Wrt<0>: Choice<S::Params>,
{
    reflect(function)?.jvp(Wrt::<0>)?.jit()
}

/// Compiles [`Program::vjp`](crate::Program::vjp) by the first argument.
pub fn vjp<F: Func<S>, S: Extensible<Result: Arg>>(function: F) -> Result<Jit<Vjp<S, Wrt<0>>>>
where
    Wrt<0>: Choice<S::Params>,
{
    reflect(function)?.vjp(Wrt::<0>)?.jit()
}

/// Compiles [`Program::jacobian`](crate::Program::jacobian) by the first argument.
pub fn jacobian<F: Func<S>, S: Typed>(function: F) -> Result<Jit<S::Returning<Array<f64>>>>
where
    Wrt<0>: Choice<S::Params>,
{
    reflect(function)?.jacobian(Wrt::<0>)?.jit()
}

/// Compiles [`Program::hessian`](crate::Program::hessian) by the first argument.
pub fn hessian<F: Func<S>, S: Typed>(function: F) -> Result<Jit<S::Returning<Array<f64>>>>
where
    Wrt<0>: Choice<S::Params>,
{
    reflect(function)?.hessian(Wrt::<0>)?.jit()
}

/// Compiles [`Program::vmap`](crate::Program::vmap).
pub fn vmap<F: Func<S>, S: Typed, A: Axes<S>>(function: F, axes: A) -> Result<Jit<A::Mapped>> {
    reflect(function)?.vmap(axes)?.jit()
}
