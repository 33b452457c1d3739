//! What the host and the kernels agree on: values as words, and the records in device memory.

use overdub_ir::{Scalar, Type};

/// The scalars that stand for a value. A view is its address and length, and a buffer its node and generation.
pub fn leaves(ty: &Type) -> Vec<Scalar> {
    match ty {
        Type::Scalar(scalar) => vec![*scalar],
        Type::Tuple(tuple) => tuple.fields().iter().flat_map(leaves).collect(),
        Type::View(..) | Type::Buffer(_) => vec![Scalar::U64; 2],
        _ => vec![Scalar::U64],
    }
}

/// Which of a tuple's leaves are those of one field.
pub fn field_leaves(tuple: &Type, field: u32) -> std::ops::Range<usize> {
    let Type::Tuple(tuple) = tuple else { unreachable!("the module was verified") };
    let start = tuple.fields()[..field as usize].iter().map(|field| leaves(field).len()).sum();
    start..start + leaves(&tuple.fields()[field as usize]).len()
}

pub fn element(array: &Type) -> &Type {
    array.element().expect("the module was verified")
}

pub fn field_offset(tuple: &Type, field: u32) -> u64 {
    let Type::Tuple(tuple) = tuple else { unreachable!("the module was verified") };
    tuple.offsets()[field as usize]
}

/// The words of the record that a kernel gets last, if it can fail, logs, allocates or recurses.
#[derive(Clone, Copy)]
pub enum Status {
    /// The least key of a failure, or all ones. A key is a position above [`THREAD_BITS`] of a thread's number.
    Failure,
    /// Where each thread has room for the site and operands of its failure.
    Slots,
    /// Counts on past the capacity, so that the host can say how much was needed.
    LogLength,
    LogCapacity,
    /// Pairs of a position and a word.
    Log,
    HeapTop,
    HeapEnd,
    /// For each thread, the first free node of each of the [`SIZE_CLASSES`].
    FreeLists,
    Stacks,
    StackBytes,
}

pub const STATUS_WORDS: usize = 10;
pub const THREAD_BITS: u32 = 20;
/// Failures past this position count as equally late.
pub const LAST_POSITION: u64 = (u64::MAX >> THREAD_BITS) - 1;

/// The words of a buffer's record. No view reaches it, so a stale one can't corrupt it.
#[derive(Clone, Copy)]
pub enum Node {
    Data,
    Len,
    Bytes,
    /// Counts its drops. A handle is live while it has the same.
    Generation,
    Next,
}

pub const NODE_BYTES: u64 = 48;
/// A node of class `c` has room for at least `2^c` bytes.
pub const SIZE_CLASSES: u64 = 48;
pub const SMALLEST_BLOCK: u64 = 32;
