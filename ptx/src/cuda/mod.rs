//! Launches kernels through cudarc.

mod arguments;
mod control;
mod device;
mod launch;
mod session;
mod steps;

pub use cudarc;

pub use self::arguments::DeviceArgument;
pub use self::device::{Device, Loaded, Memory};
pub use self::session::Session;
