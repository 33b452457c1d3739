//! Arrays of any rank.

mod owned;

pub use self::owned::Array;
