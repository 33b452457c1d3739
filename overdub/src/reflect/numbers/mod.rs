//! The methods of std's scalars, as IR. They have no branches where they can do without, so that loops vectorise.

mod bytes;
mod characters;
mod float;
mod float_trait;
mod integer;
mod order;
mod overflowing;
#[cfg(test)]
mod tests;

use overdub_ir::{Expr, Op, Overflow, Scalar};

pub(crate) use self::float_trait::float_trait;

/// What a method returns.
pub(crate) enum Outcome<'ir> {
    Scalar(Expr<'ir>),
    Tuple(Vec<Expr<'ir>>),
    Array(Vec<Expr<'ir>>),
    Option {
        is_some: Expr<'ir>,
        value: Expr<'ir>,
    },
    /// An `i8` of -1, 0 or 1.
    Ordering(Expr<'ir>),
    PartialOrdering {
        is_some: Expr<'ir>,
        order: Expr<'ir>,
    },
}

/// Emits `owner::name`, an inherent function or a method of `Ord` or `PartialOrd`. The receiver comes first, references
/// have been read, and arrays are flattened. It emits nothing if the name is unknown or the operands don't fit.
pub(crate) fn method<'ir>(owner: Scalar, name: &str, operands: &[Expr<'ir>]) -> Option<Outcome<'ir>> {
    let ir = operands.first()?.builder();
    let types: Vec<Scalar> = operands.iter().map(|operand| operand.scalar()).collect::<Option<_>>()?;
    // Only a few of std's methods follow the user's build, so the arithmetic inside them wraps unless it says otherwise.
    let overflow = ir.set_overflow(Overflow::Wrap);
    let call = Call { owner, name, operands, types: &types, overflow };
    let families = [order::emit, bytes::emit, characters::emit, float::emit, integer::emit, overflowing::emit];
    let outcome = families.iter().find_map(|emit| emit(&call));
    ir.set_overflow(overflow);
    outcome
}

/// A call whose operands are all scalars.
struct Call<'a, 'ir> {
    owner: Scalar,
    name: &'a str,
    operands: &'a [Expr<'ir>],
    types: &'a [Scalar],
    /// The setting of the user's build.
    overflow: Overflow,
}

impl<'ir> Call<'_, 'ir> {
    /// The operands, if they have these types.
    fn typed<const N: usize>(&self, types: [Scalar; N]) -> Option<[Expr<'ir>; N]> {
        self.operands.try_into().ok().filter(|_| self.types == types)
    }

    /// The operands, if there are `N` and all have the owner's type.
    fn alike<const N: usize>(&self) -> Option<[Expr<'ir>; N]> {
        self.typed([self.owner; N])
    }

    /// Runs `emit` with the overflow checks of the user's build.
    fn inheriting_checks<T>(&self, emit: impl FnOnce() -> T) -> T {
        let ir = self.operands[0].builder();
        ir.set_overflow(self.overflow);
        let emitted = emit();
        ir.set_overflow(Overflow::Wrap);
        emitted
    }
}

fn assert(condition: Expr<'_>, message: &str) {
    condition.builder().push(Op::Assert(condition.id(), message.into()));
}

fn scalar_of(x: Expr<'_>) -> Scalar {
    x.scalar().expect("the operands are scalars")
}

/// The value of `x`, if it is an integer constant.
fn known(x: Expr<'_>) -> Option<i128> {
    x.builder().literal(x.id())?.as_int()
}

/// The signed integer type of the same width.
fn signed(ty: Scalar) -> Scalar {
    let is_counterpart = |other: &Scalar| other.is_signed() && other.bits() == ty.bits();
    Scalar::ALL.iter().copied().find(is_counterpart).expect("every width has a signed type")
}
