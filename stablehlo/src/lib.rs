//! The StableHLO back end of overdub.
