//! Traces of array code, and the transformations that compose on them. `docs/tracing.md` is the guide.
//!
//! [`trace`] runs a closure on lazy arrays that have only a type and a shape. The other functions here work inside such a
//! closure. They return no `Result`: the first error among them is the trace's.
//!
//! ```
//! use overdub::prelude::*;
//! use overdub::trace::{grad, run, vmap};
//!
//! let x = Array::from([[1.0, 2.0], [3.0, 4.0]]);
//! let slopes = run(&x, |x| vmap(x, |row| grad(row, |a| tensor!(s := a[i] * a[j]))))?;
//! assert_eq!(slopes, Array::from([[6.0, 6.0], [14.0, 14.0]]));
//! # Ok::<(), overdub::Error>(())
//! ```

mod cached;
mod control;
mod derivatives;
mod lowering;
mod mapping;
mod random;
mod routine;
mod scope;
mod structure;
mod traced;
mod tree;

pub use overdub_macros::Tree;

pub use self::cached::{Cached, cached};
pub use self::control::{cond, repeat, scan, while_at_most, while_loop};
pub use self::derivatives::{
    Pullback, grad, hessian, hessian_blocks, jacobian, jacobian_forward, jvp, stop_gradient, value_and_grad, vjp,
};
pub use self::mapping::{gather, map_arrays, scatter_add, vmap, vmap_over};
pub use self::random::Generator;
pub(crate) use self::scope::note_call;
pub use self::scope::{constant, placeholder};
pub use self::structure::Structure;
pub(crate) use self::traced::InMemory;
pub use self::traced::{Outcome, Trace, run, trace};
#[doc(hidden)]
pub use self::tree::{Parts, Source};
pub use self::tree::{Static, Tracers, Tree};

/// An array inside a trace. It has a type and a shape but no elements, so evaluating it is an error.
pub type Traced<T> = crate::Lazy<'static, T>;
