//! Lazy arrays, index notation and schedules. `docs/arrays.md` and `docs/index-notation.md` are the guides.
//!
//! ```
//! # #[cfg(feature = "jit")] {
//! use overdub::prelude::*;
//!
//! let (a, x) = (Array::from([[1.0, 2.0], [3.0, 4.0]]), vec![10.0, 100.0]);
//! assert_eq!((&a * &x + 1.0).sum_over(1).eval()?, [212.0, 432.0]);
//! assert_eq!(tensor!(y[i] := a[i, j] * x[j]).eval()?, [210.0, 430.0]);
//! # }
//! # Ok::<(), overdub::Error>(())
//! ```

#[cfg(feature = "jit")]
pub(crate) mod engine;
#[cfg(feature = "jit")]
mod front;
#[cfg(feature = "ndarray")]
mod ndarray;
pub(crate) mod owned;
mod pages;

#[cfg(feature = "jit")]
pub use self::front::*;
pub use self::owned::Array;
