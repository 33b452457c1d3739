//! Questions about a program: its host calls and its slices.

use overdub_ir::{HostCall, Result};
use overdub_passes::{Criterion, ForwardSlice, Listing, slice_backward, slice_forward};

use crate::{Program, Signature};

impl<S: Signature> Program<S> {
    /// The places where the program calls Rust code: printing, strings, marked effects and unannotated functions.
    ///
    /// The message of a failure is not one of them.
    pub fn host_calls(&self) -> Vec<HostCall> {
        self.module.host_calls()
    }

    /// The part of the program that `criterion` depends on.
    ///
    /// ```
    /// # use overdub::prelude::*;
    /// #[overdub]
    /// fn smallest(x: &[i32]) -> i32 {
    ///     let mut least = i32::MAX;
    ///     let mut sum = 0;
    ///     for &item in x {
    ///         least = least.min(item);
    ///         sum += item;
    ///     }
    ///     println!("{sum}");
    ///     least
    /// }
    ///
    /// let slice = reflect(smallest)?.slice_backward(Criterion::Results)?;
    /// println!("{}", slice.listing().ansi());
    /// assert!(slice.program().host_calls().is_empty());
    /// # Ok::<(), overdub::Error>(())
    /// ```
    ///
    /// # Errors
    /// The program has no such result, `&mut` argument, variable or line.
    pub fn slice_backward(&self, criterion: Criterion) -> Result<BackwardSlice> {
        let (module, listing) = slice_backward(&self.module, &criterion)?;
        Ok(BackwardSlice { program: Program::from_verified(module), listing })
    }

    /// The part of the program that `criterion` may affect.
    ///
    /// # Errors
    /// The program has no such argument, variable or line.
    pub fn slice_forward(&self, criterion: Criterion) -> Result<ForwardSlice> {
        slice_forward(&self.module, &criterion)
    }
}

/// What a [`Criterion`] depends on.
#[derive(Clone, Debug)]
pub struct BackwardSlice {
    program: Program,
    listing: Listing,
}

impl BackwardSlice {
    /// The slice as a program with the original's parameters. [`cast`](Program::cast) gives it a typed handle.
    ///
    /// It returns the chosen results, or the last value of a scalar variable, and otherwise nothing. Failures, IO and
    /// writes that the criterion doesn't depend on are gone, so it may succeed where the original fails.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The source, with the lines of the slice picked out.
    pub fn listing(&self) -> &Listing {
        &self.listing
    }
}
