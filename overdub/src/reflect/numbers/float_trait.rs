//! `num_traits::Float`, its supertraits and `FloatConst`, on `f32` and `f64`.

use overdub_ir::{Builder, Expr, Literal, Overflow, Primitive, Scalar};

use super::float::signed_bits;
use super::{Outcome, method, scalar_of};

/// Emits the traits' function `name` for `owner`, under the same terms as [`method`].
pub(crate) fn float_trait<'ir>(
    ir: &'ir Builder,
    owner: Scalar,
    name: &str,
    operands: &[Expr<'ir>],
) -> Option<Outcome<'ir>> {
    if !owner.is_float() {
        return None;
    }
    let all_are_owners = operands.iter().all(|operand| operand.scalar() == Some(owner));
    let own = match *operands {
        [] => constant(name, owner).map(|constant| Outcome::Scalar(ir.emit_literal(constant))),
        [x] if name == "from" => convert(x, owner),
        [x] if all_are_owners => unary(name, x),
        [a, b] if all_are_owners => operator(name, a, b).map(Outcome::Scalar),
        _ => None,
    };
    // The crate forwards the rest to std.
    own.or_else(|| method(owner, name, operands))
}

fn constant(name: &str, ty: Scalar) -> Option<Literal> {
    macro_rules! of_type {
        ($float:ident) => {
            of_type!($float: E FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6
                FRAC_PI_8 LN_10 LN_2 LOG10_2 LOG10_E LOG2_10 LOG2_E PI SQRT_2 TAU)
        };
        ($float:ident: $($constant:ident)*) => {
            Literal::from(match name {
                "zero" => 0.0,
                "neg_zero" => -0.0,
                "one" => 1.0,
                "nan" => $float::NAN,
                "infinity" => $float::INFINITY,
                "neg_infinity" => $float::NEG_INFINITY,
                "epsilon" => $float::EPSILON,
                "min_value" => $float::MIN,
                "max_value" => $float::MAX,
                "min_positive_value" => $float::MIN_POSITIVE,
                $(stringify!($constant) => std::$float::consts::$constant,)*
                _ => return None,
            })
        };
    }
    Some(if ty == Scalar::F32 { of_type!(f32) } else { of_type!(f64) })
}

fn unary<'ir>(name: &str, x: Expr<'ir>) -> Option<Outcome<'ir>> {
    match name {
        "is_zero" => Some(Outcome::Scalar(x.eq(0.0))),
        "is_one" => Some(Outcome::Scalar(x.eq(1.0))),
        "neg" => Some(Outcome::Scalar(-x)),
        "integer_decode" => Some(integer_decode(x)),
        "to_usize" => convert(x, usize::TYPE),
        "to_isize" => convert(x, isize::TYPE),
        _ => convert(x, *Scalar::ALL.iter().find(|ty| name.strip_prefix("to_") == Some(ty.name()))?),
    }
}

fn operator<'ir>(name: &str, a: Expr<'ir>, b: Expr<'ir>) -> Option<Expr<'ir>> {
    Some(match name {
        "add" => a + b,
        "sub" => a - b,
        "mul" => a * b,
        "div" => a / b,
        "rem" => a % b,
        "eq" => a.eq(b),
        "ne" => a.ne(b),
        "lt" => a.lt(b),
        "le" => a.le(b),
        "gt" => a.gt(b),
        "ge" => a.ge(b),
        _ => return None,
    })
}

/// `NumCast` and `ToPrimitive`, where `x` or `to` is a float.
fn convert(x: Expr<'_>, to: Scalar) -> Option<Outcome<'_>> {
    let is_number = |ty: Scalar| ty.is_int() || ty.is_float();
    if !is_number(x.scalar()?) || !is_number(to) {
        return None;
    }
    let is_some = if to.is_float() {
        x.builder().emit_literal(true)
    } else {
        let (whole, (min, max)) = (x.trunc(), to.int_range());
        whole.ge(min) & whole.lt(max + 1)
    };
    Some(Outcome::Option { is_some, value: x.cast(to) })
}

fn integer_decode(x: Expr<'_>) -> Outcome<'_> {
    let (fraction_bits, bias) = if scalar_of(x) == Scalar::F32 { (23, 127) } else { (52, 1023) };
    let overflow = x.builder().set_overflow(Overflow::Wrap);
    let bits = x.abs().to_bits();
    let (field, fraction) = (bits >> fraction_bits, bits & ((1 << fraction_bits) - 1));
    let mantissa = field.eq(0).select(fraction << 1, fraction | (1 << fraction_bits)).cast(Scalar::U64);
    let exponent = field.cast(Scalar::I16) - (bias + fraction_bits);
    let sign = signed_bits(x).lt(0).select(x.builder().emit_literal(-1_i8), 1);
    x.builder().set_overflow(overflow);
    Outcome::Tuple(vec![mantissa, exponent, sign])
}
