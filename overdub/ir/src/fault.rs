//! The ways in which a running program fails. Every executor words them from here.

use std::fmt;

use crate::{Error, ErrorKind, ScalarOp};

/// A run-time failure. Where rustc has a panic for it, `Display` gives that panic's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are the numbers in the message")]
pub enum Fault {
    /// An integer result did not fit its type.
    Overflow(ScalarOp),
    /// The divisor of this integer `Div` or `Rem` was zero.
    ZeroDivisor(ScalarOp),
    /// An index was out of bounds.
    Index { index: u64, len: u64 },
    /// A range was reversed or out of bounds.
    Range { start: u64, end: u64, len: u64 },
    /// A buffer or host value was used after its `Drop`.
    Dropped,
    /// A buffer could not be allocated.
    OutOfMemory,
    /// Calls nested too deeply.
    StackOverflow,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Fault::Overflow(op) => {
                let verb = match op {
                    ScalarOp::Add => "add",
                    ScalarOp::Sub => "subtract",
                    ScalarOp::Mul => "multiply",
                    ScalarOp::Div => "divide",
                    ScalarOp::Rem => "calculate the remainder",
                    ScalarOp::Shl => "shift left",
                    ScalarOp::Shr => "shift right",
                    _ => "negate",
                };
                write!(f, "attempt to {verb} with overflow")
            }
            Fault::ZeroDivisor(ScalarOp::Rem) => {
                f.write_str("attempt to calculate the remainder with a divisor of zero")
            }
            Fault::ZeroDivisor(_) => f.write_str("attempt to divide by zero"),
            Fault::Index { index, len } => write!(f, "index out of bounds: the len is {len} but the index is {index}"),
            Fault::Range { start, len, .. } if start > len => {
                write!(f, "range start index {start} out of range for slice of length {len}")
            }
            Fault::Range { end, len, .. } if end > len => {
                write!(f, "range end index {end} out of range for slice of length {len}")
            }
            Fault::Range { start, end, .. } => write!(f, "slice index starts at {start} but ends at {end}"),
            Fault::Dropped => f.write_str("use of a dropped value"),
            Fault::OutOfMemory => f.write_str("memory allocation failed"),
            Fault::StackOverflow => f.write_str("recursion is too deep for the stack"),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        Error::new(ErrorKind::Failed, fault.to_string())
    }
}
