//! Tracing closures on abstract arrays, and transforming the traces.
