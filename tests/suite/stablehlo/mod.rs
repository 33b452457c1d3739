//! StableHLO export.
