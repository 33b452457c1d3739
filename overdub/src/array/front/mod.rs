//! The typed face of lazy arrays. Its lifetimes are what make the engine's addresses valid.

#[cfg(feature = "cuda")]
mod device_array;
#[cfg(feature = "cuda")]
mod device_evaluation;
mod elements;
mod elementwise;
mod evaluation;
#[doc(hidden)]
pub mod expansion;
mod lazy;
#[cfg(feature = "ndarray")]
mod ndarray;
mod notation;
mod operand;
mod reductions;
mod results;
mod target;
mod views;

pub use overdub_arrays::{DefaultScheduler, LoopNest, Schedule, Scheduler};

#[cfg(feature = "cuda")]
pub(crate) mod on_device {
    pub use super::device_array::DeviceArray;
    pub use super::device_evaluation::{DeviceEvaluation, DeviceResults, SlicedDeviceEvaluation};
}
pub use self::elements::{Bits, Float, Integer, Number, Signed, Truth};
pub use self::evaluation::{Evaluation, Plan, SlicedEvaluation, together};
pub use self::lazy::{Lazy, arange, broadcast, concatenate, lazy};
pub use self::notation::{Bindings, Notation};
pub use self::operand::{Operand, Operands};
pub use self::reductions::{Axes, keep};
pub use self::results::{Results, Several, Targets};
pub use self::target::{Target, ViewMut, view_mut};
