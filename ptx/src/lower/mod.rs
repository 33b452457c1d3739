//! Rewrites in the IR of what PTX has no instruction for.

mod heap;
mod log;
mod remainder;

use overdub_ir::{Builder, Expr, Scalar};

pub use self::heap::buffers;
pub use self::log::{append, is_append, log};
pub use self::remainder::remainders;
use crate::intrinsic::{Intrinsic, Space};
use crate::layout::Status;

/// The address of a word of the status record.
fn status(ir: &Builder, word: Status) -> Expr<'_> {
    Intrinsic::Status.value(ir, &[], Scalar::U64) + 8 * word as i128
}

fn peek(address: Expr<'_>) -> Expr<'_> {
    Intrinsic::Load(Space::Global).value(address.builder(), &[address.id()], Scalar::U64)
}

fn poke(address: Expr<'_>, word: Expr<'_>) {
    Intrinsic::Store(Space::Global).call(address.builder(), &[address.id(), word.id()], []);
}

fn only_if(condition: Expr<'_>, work: impl FnOnce()) {
    let then = || {
        work();
        []
    };
    condition.builder().if_else(condition, then, || []);
}
