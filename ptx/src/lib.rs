//! The CUDA PTX back end of overdub.
