//! The GPU: CUDA PTX, and launching it.
