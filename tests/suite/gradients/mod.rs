//! Derivatives of annotated functions.
