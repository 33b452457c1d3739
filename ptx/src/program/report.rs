//! What became of each loop.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use overdub_ir::Location;

/// Whether a loop is spread over the GPU's threads, and if not, why.
#[derive(Debug)]
pub struct GpuLoop {
    location: Option<Location>,
    obstacle: Option<&'static str>,
    passes: AtomicU64,
}

impl GpuLoop {
    pub(super) fn new(location: Option<&Location>, obstacle: Option<&'static str>) -> GpuLoop {
        GpuLoop { location: location.cloned(), obstacle, passes: AtomicU64::new(0) }
    }

    pub(crate) fn count(&self, passes: u64) {
        self.passes.fetch_add(passes, Relaxed);
    }

    /// Where the loop is.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }

    /// Why its passes always run in turn. With no obstacle they still do when they would touch the same elements.
    pub fn obstacle(&self) -> Option<&str> {
        self.obstacle
    }

    /// How many passes have run side by side, over all calls. Those of loops that share its grid multiply.
    pub fn grid_passes(&self) -> u64 {
        self.passes.load(Relaxed)
    }
}

impl fmt::Display for GpuLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the loop")?;
        self.location().map_or(Ok(()), |location| write!(f, " at {location}"))?;
        match self.obstacle {
            Some(obstacle) => write!(f, " runs in turn: {obstacle}"),
            None => write!(f, " is a grid if its passes touch different elements, as {} have", self.grid_passes()),
        }
    }
}
