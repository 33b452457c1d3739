//! The GPU back end. Most of its checks are those of the other back ends, which `support::gpu` runs on it too.

mod arrays;
mod assembly;
mod driver;
mod functions;
mod kernels;
mod sample;
