//! Live computation graphs.
