//! Run-time expressions.
