//! The integer methods, apart from the arithmetic that comes in a form for each way of handling overflow.

use overdub_ir::{Expr, Scalar};

use super::overflowing::{div_euclid, rem_euclid, widening_mul};
use super::{Call, Outcome, assert, scalar_of, signed};

const BAD_LOGARITHM: &str = "argument of integer logarithm must be positive";

pub(super) fn emit<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    if !call.owner.is_int() {
        return None;
    }
    let name = call.name;
    let scalar = (call.alike().and_then(|[x]| unary(name, x)))
        .or_else(|| call.alike().and_then(|[a, b]| binary(name, a, b)))
        .or_else(|| call.typed([call.owner, Scalar::U32]).and_then(|[x, amount]| shift(name, x, amount)));
    (scalar.map(Outcome::Scalar))
        .or_else(|| partial(call))
        .or_else(|| if call.owner.is_signed() { only_signed(call).map(Outcome::Scalar) } else { only_unsigned(call) })
}

fn unary<'ir>(name: &str, x: Expr<'ir>) -> Option<Expr<'ir>> {
    Some(match name {
        "count_ones" => x.count_ones(),
        "count_zeros" => (!x).count_ones(),
        "leading_zeros" => x.leading_zeros(),
        "leading_ones" => (!x).leading_zeros(),
        "trailing_zeros" => x.trailing_zeros(),
        "trailing_ones" => (!x).trailing_zeros(),
        "swap_bytes" => x.swap_bytes(),
        "reverse_bits" => x.reverse_bits(),
        _ => return None,
    })
}

fn binary<'ir>(name: &str, a: Expr<'ir>, b: Expr<'ir>) -> Option<Expr<'ir>> {
    let ty = scalar_of(a);
    Some(match name {
        "abs_diff" => (a.max(b) - a.min(b)).cast(ty.unsigned()),
        "div_euclid" => div_euclid(a, b),
        "rem_euclid" => rem_euclid(a, b),
        "midpoint" => {
            let differing = a ^ b;
            let floor = (a & b) + (differing >> 1);
            if ty.is_signed() { floor + (floor.lt(0).cast(ty) & differing) } else { floor }
        }
        _ => return None,
    })
}

fn shift<'ir>(name: &str, x: Expr<'ir>, amount: Expr<'ir>) -> Option<Expr<'ir>> {
    let width = i128::from(scalar_of(x).bits());
    Some(match name {
        "rotate_left" => x.rotate_left(amount),
        "rotate_right" => x.rotate_left(amount.like(0) - amount),
        "unbounded_shl" => amount.lt(width).select(x << amount, 0),
        "unbounded_shr" if scalar_of(x).is_signed() => x >> amount.min(width - 1),
        "unbounded_shr" => amount.lt(width).select(x >> amount, 0),
        _ => return None,
    })
}

/// The roots and logarithms. Outside its domain each fails, and its `checked_` form gives `None`.
fn partial<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    let checked = call.name.strip_prefix("checked_");
    let (is_some, message, value) = match checked.unwrap_or(call.name) {
        "isqrt" if call.owner.is_signed() => {
            call.alike().map(|[x]| (x.ge(0), "argument of integer square root cannot be negative", isqrt(x)))?
        }
        "isqrt" if checked.is_none() => return call.alike().map(|[x]| Outcome::Scalar(isqrt(x))),
        "ilog2" => call.alike().map(|[x]| (x.gt(0), BAD_LOGARITHM, ilog2(x)))?,
        "ilog10" => call.alike().map(|[x]| (x.gt(0), BAD_LOGARITHM, ilog10(x)))?,
        "ilog" => {
            let [x, base] = call.alike()?;
            if checked.is_none() {
                assert(base.ge(2), "base of integer logarithm must be at least 2");
            }
            (x.gt(0) & base.ge(2), BAD_LOGARITHM, ilog(x, base.max(2)))
        }
        _ => return None,
    };
    if checked.is_some() {
        return Some(Outcome::Option { is_some, value });
    }
    assert(is_some, message);
    Some(Outcome::Scalar(value))
}

fn isqrt(x: Expr<'_>) -> Expr<'_> {
    let ty = scalar_of(x);
    let root = x.cast(Scalar::F64).sqrt().cast(Scalar::U32).cast(ty);
    // A 64-bit number just under a square may round up to it.
    if ty.bits() == 64 { root - (root * root).gt(x).cast(ty) } else { root }
}

fn ilog2(x: Expr<'_>) -> Expr<'_> {
    x.leading_zeros() ^ i128::from(scalar_of(x).bits() - 1)
}

fn ilog10(x: Expr<'_>) -> Expr<'_> {
    let powers = (1..=scalar_of(x).int_range().1.ilog10()).map(|exponent| 10_i128.pow(exponent));
    powers.map(|power| x.ge(power).cast(Scalar::U32)).reduce(|a, b| a + b).expect("every type reaches 10")
}

fn ilog<'ir>(x: Expr<'ir>, base: Expr<'ir>) -> Expr<'ir> {
    let ir = x.builder();
    // The last pass finds nothing left to divide, so the count starts at -1.
    let results = ir.repeat(&[ir.emit_literal(u32::MAX).id(), x.id()], |carried| {
        let (count, rest) = (ir.value(carried[0]), ir.value(carried[1]));
        (rest.ge(base).id(), [(count + 1).id(), (rest / base).id()])
    });
    ir.value(results[0])
}

fn only_signed<'ir>(call: &Call<'_, 'ir>) -> Option<Expr<'ir>> {
    let [x] = call.alike()?;
    Some(match call.name {
        "abs" => call.inheriting_checks(|| x.abs()),
        "unsigned_abs" => x.abs().cast(call.owner.unsigned()),
        "cast_unsigned" => x.cast(call.owner.unsigned()),
        "signum" => x.max(-1).min(1),
        "is_positive" => x.gt(0),
        "is_negative" => x.lt(0),
        _ => return None,
    })
}

fn only_unsigned<'ir>(call: &Call<'_, 'ir>) -> Option<Outcome<'ir>> {
    let owner = call.owner;
    let scalar = match (call.name, call.alike(), call.alike()) {
        ("cast_signed", Some([x]), _) => x.cast(signed(owner)),
        ("is_power_of_two", Some([x]), _) => (x ^ (x - 1)).gt(x - 1),
        ("next_power_of_two", Some([x]), _) => {
            let below = below_next_power_of_two(x);
            call.inheriting_checks(|| below + 1)
        }
        ("checked_next_power_of_two", Some([x]), _) => {
            let value = below_next_power_of_two(x) + 1;
            return Some(Outcome::Option { is_some: value.ne(0), value });
        }
        ("div_ceil", _, Some([a, b])) => a / b + (a % b).ne(0).cast(owner),
        ("is_multiple_of", _, Some([a, b])) => b.eq(0).select(a, a % b.max(1)).eq(0),
        ("next_multiple_of", _, Some([a, b])) => {
            let gap = gap_to_multiple(a, b);
            call.inheriting_checks(|| a + gap)
        }
        ("checked_next_multiple_of", _, Some([a, b])) => {
            let value = a + gap_to_multiple(a, b.max(1));
            return Some(Outcome::Option { is_some: b.ne(0) & value.ge(a), value });
        }
        ("checked_signed_diff", _, Some([a, b])) => {
            let value = (a - b).cast(signed(owner));
            return Some(Outcome::Option { is_some: !(a.lt(b) ^ value.lt(0)), value });
        }
        _ => return with_carry(call).map(|(low, carry)| Outcome::Tuple(vec![low, carry])),
    };
    Some(Outcome::Scalar(scalar))
}

fn below_next_power_of_two(x: Expr<'_>) -> Expr<'_> {
    x.le(1).select(x.like(0), x.like(-1) >> (x - 1).leading_zeros())
}

fn gap_to_multiple<'ir>(x: Expr<'ir>, factor: Expr<'ir>) -> Expr<'ir> {
    let rest = x % factor;
    rest.eq(0).select(rest, factor - rest)
}

/// The steps of arithmetic on numbers of several words.
fn with_carry<'ir>(call: &Call<'_, 'ir>) -> Option<(Expr<'ir>, Expr<'ir>)> {
    let owner = call.owner;
    let add = |(low, high): (Expr<'ir>, Expr<'ir>), term: Expr<'ir>| {
        let sum = low + term;
        (sum, high + sum.lt(low).cast(owner))
    };
    match call.name {
        "carrying_add" => call.typed([owner, owner, Scalar::Bool]).map(|[a, b, carry]| {
            let sum = a + b + carry.cast(owner);
            (sum, sum.lt(a) | (sum.eq(a) & carry))
        }),
        "borrowing_sub" => call
            .typed([owner, owner, Scalar::Bool])
            .map(|[a, b, borrow]| (a - b - borrow.cast(owner), a.lt(b) | (a.eq(b) & borrow))),
        "carrying_mul" => call.alike().map(|[a, b, carry]| add(widening_mul(a, b), carry)),
        "carrying_mul_add" => call.alike().map(|[a, b, carry, term]| add(add(widening_mul(a, b), carry), term)),
        _ => None,
    }
}
