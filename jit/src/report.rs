//! What became of each loop.

use std::fmt;
use std::sync::Arc;

use overdub_ir::Location;

use crate::Vectors;
use crate::vector::launch::Kernel;

/// Something that vector code can't do.
#[derive(Clone, Debug)]
pub struct Obstacle {
    reason: String,
    location: Option<Location>,
}

impl Obstacle {
    pub(crate) fn new(reason: impl Into<String>, location: Option<&Location>) -> Obstacle {
        Obstacle { reason: reason.into(), location: location.cloned() }
    }

    /// The cause, as a clause about the loop or branch.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The code that is the cause.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.location.iter().try_for_each(|location| write!(f, " ({location})"))
    }
}

/// Whether one loop runs as vector code, and if not, why. `Display` says it in words.
pub struct LoopReport {
    pub(crate) location: Option<Location>,
    pub(crate) outcome: Result<Vectorised, Obstacle>,
}

pub(crate) struct Vectorised {
    pub vectors: Vectors,
    pub kernel: Arc<Kernel>,
    pub scalar_branches: Vec<Obstacle>,
}

impl LoopReport {
    /// Where the loop is.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }

    /// The instructions that the loop uses: [`Vectors::Off`] if it is scalar.
    pub fn vectors(&self) -> Vectors {
        self.outcome.as_ref().map_or(Vectors::Off, |vectorised| vectorised.vectors)
    }

    /// Why the loop is scalar, if it is.
    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.outcome.as_ref().err()
    }

    /// The branches of a vector loop whose passes are handed to scalar code one by one.
    pub fn scalar_branches(&self) -> &[Obstacle] {
        self.outcome.as_ref().map_or(&[], |vectorised| &vectorised.scalar_branches)
    }

    /// How many passes vector code has run, over all calls so far. Short loops and overlapping slices run as scalar
    /// code.
    pub fn vector_passes(&self) -> u64 {
        self.outcome.as_ref().map_or(0, |vectorised| vectorised.kernel.passes.get())
    }
}

impl fmt::Display for LoopReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the loop")?;
        self.location.iter().try_for_each(|location| write!(f, " at {location}"))?;
        match &self.outcome {
            Err(obstacle) => write!(f, " is scalar: {obstacle}"),
            Ok(Vectorised { vectors, kernel, scalar_branches }) => {
                write!(
                    f,
                    " is vector code: {vectors}, {} x {} lanes",
                    kernel.gears.wide.block / kernel.lanes,
                    kernel.lanes
                )?;
                scalar_branches.iter().try_for_each(|branch| write!(f, "\n  one branch is scalar: {branch}"))
            }
        }
    }
}

impl fmt::Debug for LoopReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
