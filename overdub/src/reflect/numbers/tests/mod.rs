//! Each method against std, or against `num_traits`. Set `OVERDUB_EXHAUSTIVE` to try every pair of 8-bit operands.

mod harness;

use std::hint::black_box;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use num_traits::{Float, FloatConst, NumCast, One, ToPrimitive, Zero};
use overdub_ir::{Builder, Overflow, Primitive, Scalar};

use self::harness::{Emit, Flat, Method, catch};
use super::{float_trait, method};

const INHERENT: Emit = |_, owner, name, operands| method(owner, name, operands);

/// The methods whose results depend on the build's overflow checks.
const INHERITING: [&str; 4] = ["abs", "pow", "next_power_of_two", "next_multiple_of"];

/// A [`Method`] whose native side is `|parameters| body`.
macro_rules! one {
    ($emit:expr, $owner:ty, $name:ident, ($($operand:ident: $param:ty),*) $body:expr) => {
        Method {
            emit: $emit,
            owner: <$owner>::TYPE,
            name: stringify!($name),
            params: vec![$(<$param>::TYPE),*],
            native: |_bits| {
                $(let $operand = <$param as Primitive>::from_bits(_bits.next().unwrap());)*
                $body.flat()
            },
        }
    };
}

/// Checks each group of functions at `$path`, which share their parameters and the way to pass them.
macro_rules! check {
    ($emit:expr, $owner:ty, $path:tt; $($params:tt $arguments:tt: $($name:ident)*;)*) => {
        $($(in_both_modes(one!($emit, $owner, $name, $params check!(@call $path $name $arguments)));)*)*
    };
    (@call [$($path:tt)*] $name:ident $arguments:tt) => { $($path)*::$name $arguments };
}

fn in_both_modes(method: Method) {
    let this_build = if catch(|| black_box(i8::MIN).abs()).is_err() { Overflow::Fail } else { Overflow::Wrap };
    for overflow in [Overflow::Fail, Overflow::Wrap] {
        if overflow == this_build || !(method.owner.is_int() && INHERITING.contains(&method.name)) {
            method.check(overflow);
        }
    }
}

macro_rules! ordered {
    ($t:ty) => {
        check! { INHERENT, $t, [<$t>];
            (a: $t, b: $t) (a, b): min max;
            (a: $t, b: $t) (&a, &b): partial_cmp;
            (x: $t, low: $t, high: $t) (x, low, high): clamp;
        }
    };
}

macro_rules! bytes {
    ($t:ty: $($byte:ident)*) => {
        check! { INHERENT, $t, [<$t>];
            (x: $t) (x): to_be_bytes to_le_bytes to_ne_bytes;
            ($($byte: u8),*) ([$($byte),*]): from_be_bytes from_le_bytes from_ne_bytes;
        }
    };
}

macro_rules! integer {
    ($t:ident: $($byte:ident)*) => {
        ordered!($t);
        bytes!($t: $($byte)*);
        check! { INHERENT, $t, [$t];
            (x: $t) (x): count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones swap_bytes
                reverse_bits to_be to_le from_be from_le isqrt ilog2 ilog10 checked_ilog2 checked_ilog10
                wrapping_neg checked_neg overflowing_neg strict_neg;
            (a: $t, b: $t) (&a, &b): cmp;
            (a: $t, b: $t) (a, b): abs_diff midpoint div_euclid rem_euclid ilog checked_ilog
                wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_div_euclid wrapping_rem_euclid
                checked_add checked_sub checked_mul checked_div checked_rem checked_div_euclid checked_rem_euclid
                strict_add strict_sub strict_mul strict_div strict_rem strict_div_euclid strict_rem_euclid
                overflowing_add overflowing_sub overflowing_mul overflowing_div overflowing_rem overflowing_div_euclid
                overflowing_rem_euclid saturating_add saturating_sub saturating_mul saturating_div;
            (x: $t, n: u32) (x, n): rotate_left rotate_right unbounded_shl unbounded_shr pow saturating_pow
                wrapping_shl wrapping_shr wrapping_pow checked_shl checked_shr checked_pow
                overflowing_shl overflowing_shr overflowing_pow strict_shl strict_shr strict_pow;
        }
        one!(INHERENT, $t, pow, (x: $t, n: u32) x.wrapping_pow(n)).check(Overflow::Wrap);
    };
}

macro_rules! integers {
    ($($i:ident $u:ident: $($byte:ident)*;)*) => {$(
        #[test]
        fn $i() {
            integer!($i: $($byte)*);
            check! { INHERENT, $i, [$i];
                (x: $i) (x): abs unsigned_abs cast_unsigned signum is_positive is_negative checked_isqrt saturating_neg
                    wrapping_abs checked_abs overflowing_abs saturating_abs strict_abs;
                (a: $i, b: $u) (a, b): wrapping_add_unsigned checked_add_unsigned overflowing_add_unsigned
                    saturating_add_unsigned strict_add_unsigned wrapping_sub_unsigned checked_sub_unsigned
                    overflowing_sub_unsigned saturating_sub_unsigned strict_sub_unsigned;
            }
            one!(INHERENT, $i, abs, (x: $i) x.wrapping_abs()).check(Overflow::Wrap);
        }

        #[test]
        fn $u() {
            integer!($u: $($byte)*);
            check! { INHERENT, $u, [$u];
                (x: $u) (x): cast_signed is_power_of_two next_power_of_two checked_next_power_of_two;
                (a: $u, b: $u) (a, b): div_ceil is_multiple_of next_multiple_of checked_next_multiple_of
                    checked_signed_diff;
                (a: $u, b: $i) (a, b): wrapping_add_signed checked_add_signed overflowing_add_signed
                    saturating_add_signed strict_add_signed wrapping_sub_signed checked_sub_signed
                    overflowing_sub_signed saturating_sub_signed strict_sub_signed;
                (a: $u, b: $u, carry: bool) (a, b, carry): carrying_add borrowing_sub;
                (a: $u, b: $u, carry: $u) (a, b, carry): carrying_mul;
                (a: $u, b: $u, carry: $u, term: $u) (a, b, carry, term): carrying_mul_add;
            }
            one!(INHERENT, $u, next_power_of_two, (x: $u) x.checked_next_power_of_two().unwrap_or(0))
                .check(Overflow::Wrap);
            one!(INHERENT, $u, next_multiple_of, (a: $u, b: $u) u128::next_multiple_of(a.into(), b.into()) as $u)
                .check(Overflow::Wrap);
        }
    )*};
}

integers! {
    i8 u8: a;
    i16 u16: a b;
    i32 u32: a b c d;
    i64 u64: a b c d e f g h;
}

/// The functions that std and `Float` both have.
macro_rules! float_functions {
    ($emit:expr, $t:ident, $path:tt) => {
        check! { $emit, $t, $path;
            (x: $t) (x): abs signum floor ceil round trunc fract recip sqrt cbrt exp exp2 exp_m1 ln ln_1p log2 log10
                sin cos tan sin_cos asin acos atan sinh cosh tanh asinh acosh atanh to_degrees to_radians
                is_nan is_infinite is_finite is_normal is_subnormal is_sign_positive is_sign_negative;
            (a: $t, b: $t) (a, b): min max copysign powf log hypot atan2 abs_sub;
            (x: $t, n: i32) (x, n): powi;
            (a: $t, b: $t, c: $t) (a, b, c): mul_add clamp;
        }
    };
}

macro_rules! floats {
    ($($t:ident $bits:ident: $($byte:ident)*;)*) => {$(
        #[test]
        #[expect(deprecated, reason = "`abs_sub` is still there")]
        fn $t() {
            ordered!($t);
            bytes!($t: $($byte)*);
            float_functions!(INHERENT, $t, [$t]);
            check! { INHERENT, $t, [$t];
                (x: $t) (x): round_ties_even next_up next_down to_bits;
                (bits: $bits) (bits): from_bits;
                (a: $t, b: $t) (a, b): div_euclid rem_euclid midpoint;
                (a: $t, b: $t) (&a, &b): total_cmp;
            }

            float_functions!(float_trait, $t, [<$t as Float>]);
            check! { float_trait, $t, [$t];
                () (): zero one nan infinity neg_infinity neg_zero min_value max_value min_positive_value epsilon
                    E FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8
                    LN_10 LN_2 LOG10_2 LOG10_E LOG2_10 LOG2_E PI SQRT_2 TAU;
                (x: $t) (x): integer_decode neg;
                (x: $t) (&x): is_zero is_one to_i8 to_i16 to_i32 to_i64 to_isize to_u8 to_u16 to_u32 to_u64 to_usize
                    to_f32 to_f64;
                (a: $t, b: $t) (a, b): add sub mul div rem;
                (a: $t, b: $t) (&a, &b): eq ne lt le gt ge partial_cmp;
            }
            check! { float_trait, $t, [<$t as NumCast>];
                (x: f64) (x): from;
                (x: f32) (x): from;
                (x: i32) (x): from;
                (x: u64) (x): from;
            }
        }
    )*};
}

floats! {
    f32 u32: a b c d;
    f64 u64: a b c d e f g h;
}

#[test]
fn characters_and_bool() {
    macro_rules! ascii {
        ($($t:ident)*) => {$(
            check! { INHERENT, $t, [$t];
                (x: $t) (&x): is_ascii is_ascii_alphabetic is_ascii_alphanumeric is_ascii_control is_ascii_digit
                    is_ascii_graphic is_ascii_hexdigit is_ascii_lowercase is_ascii_punctuation is_ascii_uppercase
                    is_ascii_whitespace to_ascii_lowercase to_ascii_uppercase;
                (a: $t, b: $t) (&a, &b): eq_ignore_ascii_case cmp;
            }
        )*};
    }
    ascii!(u8 char);
    ordered!(char);
    ordered!(bool);
    check! { INHERENT, char, [char];
        (x: char) (x): is_control len_utf8 len_utf16;
        (code: u32) (code): from_u32;
        (x: char, radix: u32) (x, radix): is_digit to_digit;
        (digit: u32, radix: u32) (digit, radix): from_digit;
    }
}

#[test]
fn what_std_lacks_emits_nothing() {
    use Scalar::*;
    let calls: [(Scalar, &str, &[Scalar]); 14] = [
        (U8, "abs", &[U8]),
        (I8, "div_ceil", &[I8, I8]),
        (I8, "wrapping_add", &[I8, U8]),
        (I8, "wrapping_add_signed", &[I8, I8]),
        (U8, "saturating_neg", &[U8]),
        (U8, "saturating_shl", &[U8, U32]),
        (U8, "checked_isqrt", &[U8]),
        (U16, "from_le_bytes", &[U8]),
        (I8, "is_ascii", &[I8]),
        (F32, "sin", &[F64]),
        (F32, "cmp", &[F32, F32]),
        (F32, "to_be", &[F32]),
        (F64, "clamp", &[F64, F64]),
        (Char, "is_alphabetic", &[Char]),
    ];
    for (owner, name, types) in calls {
        let ir = Builder::new("nothing", types.iter().map(|&ty| ty.into()));
        let operands: Vec<_> = (0..types.len()).map(|index| ir.param(index)).collect();
        assert!(method(owner, name, &operands).is_none(), "{owner}::{name}");
        assert!(float_trait(&ir, owner, name, &operands).is_none(), "{owner}::{name}");
        assert_eq!(ir.finish([]).inst_count(), 0, "{owner}::{name}");
    }
}
