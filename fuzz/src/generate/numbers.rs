//! Expressions of scalar type.
//!
//! None shows the sign or payload of a NaN, or which zero `min` and `max` return, since Rust leaves those open.

use super::Generator;
use super::types::{BOOL, CHAR, Mode, Scalar, Ty, U8, U32, USIZE};
use crate::inputs;

const EXACT_FLOAT_METHODS: &str =
    "abs floor ceil round round_ties_even trunc fract sqrt signum recip to_degrees next_up";
const MATH_FUNCTIONS: &str =
    "exp exp2 exp_m1 ln ln_1p log2 log10 cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh";

impl Generator {
    pub fn literal(&mut self, ty: Scalar) -> String {
        let is_edge = self.chance(22);
        let text = match ty {
            BOOL => self.random.bool().to_string(),
            CHAR => format!("{:?}", inputs::character(&mut self.random)),
            _ if is_edge && self.chance(20) => format!("{ty}::{}", self.word("MIN MAX")),
            _ if ty.is_int() => format!("{}{ty}", inputs::integer(&mut self.random, ty, is_edge)),
            _ => match inputs::float(&mut self.random, is_edge) {
                value if value.is_nan() => format!("{ty}::NAN"),
                value if value.abs() > f32::MAX.into() => format!("{ty}::{}", self.word("INFINITY NEG_INFINITY")),
                value => format!("{value:?}{ty}"),
            },
        };
        if text.starts_with('-') { format!("({text})") } else { text }
    }

    /// `value` as a `to`, if the types are the same or both are scalars.
    pub fn convert(&mut self, value: String, from: &Ty, to: &Ty) -> Option<String> {
        if from == to {
            return Some(value);
        }
        Some(match (from.scalar()?, to.scalar()?) {
            (from, BOOL) => format!("({value} {} {})", self.word("< <= > >= == !="), self.literal(from)),
            (BOOL | CHAR, to) if !to.is_int() => format!("({value} as u8 as {to})"),
            (_, CHAR) => format!("({value} as u8 as char)"),
            (_, to) => format!("({value} as {to})"),
        })
    }

    fn number(&mut self, ty: Scalar, depth: u32) -> String {
        self.expr(&ty.into(), depth)
    }

    /// The right operand of an operator, which may take its type from the left one.
    fn right(&mut self, ty: Scalar, depth: u32) -> String {
        match self.chance(20) {
            true if ty.is_int() => self.random.u8(1..12).to_string(),
            true if ty.is_float() => self.word("0.1 0.5 1.0 2.0 3.0 0.0").into(),
            _ => self.number(ty, depth),
        }
    }

    fn divisor(&mut self, ty: Scalar, depth: u32) -> String {
        match self.takes_risk() {
            true => self.number(ty, depth),
            false if self.chance(50) => self.word("1 2 3 4 7 10 64").into(),
            false => format!("({} | 1)", self.number(ty, depth)),
        }
    }

    /// An operator of `ty` that has an assigning form, and its right operand.
    pub fn operation(&mut self, ty: Scalar, depth: u32) -> (&'static str, String) {
        match self.random.u8(..10) {
            _ if ty == BOOL => (self.word("& | ^"), self.number(ty, depth)),
            _ if ty.is_float() => (self.word("+ + - - * * / / + - * %"), self.right(ty, depth)),
            0..5 => (self.word("+ + + + - * *"), self.right(ty, depth)),
            5 | 6 => (self.word("& | ^ ^"), self.right(ty, depth)),
            7 | 8 => (self.word("/ %"), self.divisor(ty, depth)),
            _ => {
                let (operator, amount_type) = (self.word("<< >>"), self.any_integer());
                let amount = self.number(amount_type, depth);
                (operator, if self.takes_risk() { amount } else { format!("({amount} & {})", ty.bits() - 1) })
            }
        }
    }

    pub fn scalar(&mut self, ty: Scalar, depth: u32) -> Option<String> {
        if self.chance(15) {
            let from = self.any_scalar();
            let value = self.number(from, depth + 1);
            return self.convert(value, &from.into(), &ty.into());
        }
        match ty {
            BOOL => self.boolean(depth),
            CHAR => Some(format!("{}.to_ascii_{}case()", self.number(CHAR, depth), self.word("upper lower"))),
            _ if self.chance(if ty.is_float() { 55 } else { 35 }) => {
                let (left, (operator, right)) = (self.number(ty, depth), self.operation(ty, depth));
                Some(format!("({left} {operator} {right})"))
            }
            _ if ty.is_float() => Some(self.float_method(ty, depth)),
            _ => self.integer_method(ty, depth),
        }
    }

    fn integer_method(&mut self, ty: Scalar, depth: u32) -> Option<String> {
        let (x, is_signed) = (self.number(ty, depth), ty.is_signed());
        let call = match self.random.u8(..24) {
            0..8 => format!(
                "{}_{}({})",
                self.word("wrapping wrapping saturating"),
                self.word("add sub mul"),
                self.right(ty, depth)
            ),
            8 | 9 => format!("{}({})", self.word("min max midpoint"), self.right(ty, depth)),
            10 if self.takes_risk() => format!("clamp({}, {})", self.number(ty, depth), self.number(ty, depth)),
            10 => "clamp(1, 100)".into(),
            11 => format!(
                "{}({})",
                self.word("div_euclid rem_euclid wrapping_div wrapping_rem saturating_div"),
                self.divisor(ty, depth)
            ),
            12 => format!(
                "{}({})",
                self.word("rotate_left rotate_right wrapping_shl wrapping_shr unbounded_shr"),
                self.right(U32, depth)
            ),
            13 => format!("{}({} % 4)", self.word("pow wrapping_pow saturating_pow"), self.number(U32, depth)),
            14 => format!("{}()", self.word("swap_bytes reverse_bits wrapping_neg to_be")),
            15 if is_signed => format!("{}()", self.word("abs signum wrapping_abs saturating_neg")),
            15 => format!("{}()", self.word("isqrt isqrt next_power_of_two")),
            16 if is_signed => format!("saturating_sub_unsigned({})", self.number(ty.counterpart(), depth)),
            16 => format!("{}({})", self.word("div_ceil next_multiple_of"), self.divisor(ty, depth)),
            17 => format!("overflowing_{}({}).0", self.word("add sub mul"), self.number(ty, depth)),
            18 => return Some(format!("({}{x})", if is_signed { self.word("- !") } else { "!" })),
            19 => return Some(format!("({x}.abs_diff({}) as {ty})", self.number(ty, depth))),
            20 => return Some(format!("{ty}::from_le_bytes({x}.to_be_bytes())")),
            21 => return Some(format!("{ty}::{}({x}, {})", self.word("wrapping_add max"), self.number(ty, depth))),
            22 if self.takes_risk() => return Some(format!("({x}.{}() as {ty})", self.word("ilog2 ilog10 isqrt"))),
            22 => {
                return Some(format!(
                    "({x}.{}() as {ty})",
                    self.word("count_ones leading_zeros trailing_zeros leading_ones")
                ));
            }
            _ => {
                let (slice, _) = self.scoped(|this| this.slice(Mode::Shared, &|_| true))?;
                return self.convert(slice + ".len()", &USIZE.into(), &ty.into());
            }
        };
        Some(format!("{x}.{call}"))
    }

    /// An `Option<ty>`.
    pub fn checked(&mut self, ty: Scalar, depth: u32) -> Option<String> {
        Some(match self.random.u8(..6) {
            _ if ty == CHAR => format!("char::from_u32({})", self.number(U32, depth)),
            _ if !ty.is_int() => return None,
            0 if ty == U32 => format!("{}.to_digit(16)", self.number(CHAR, depth)),
            1 => format!("{}.checked_{}({})", self.number(ty, depth), self.word("shl shr pow"), self.right(U32, depth)),
            _ => {
                let operation = self.word("add sub mul div rem rem_euclid");
                format!("{}.checked_{operation}({})", self.number(ty, depth), self.right(ty, depth))
            }
        })
    }

    fn float_method(&mut self, ty: Scalar, depth: u32) -> String {
        let x = self.number(ty, depth);
        match self.random.u8(..if self.scope.is_plain { 9 } else { 14 }) {
            0..4 => format!("{x}.{}()", self.word(EXACT_FLOAT_METHODS)),
            4 => format!("(-{x})"),
            5 | 6 => format!("({x}.{}({}) + 0.0)", self.word("min max"), self.right(ty, depth)),
            7 => format!("{x}.mul_add({}, {})", self.right(ty, depth), self.right(ty, depth)),
            8 if self.takes_risk() => format!("{x}.clamp({}, {})", self.number(ty, depth), self.number(ty, depth)),
            8 => format!("{x}.clamp(-1.0, 2.5)"),
            9 => format!("{x}.powi({} % 9)", self.number(Scalar("i32"), depth)),
            10 => format!(
                "{x}.{}({})",
                self.word("powf hypot atan2 log rem_euclid div_euclid midpoint"),
                self.right(ty, depth)
            ),
            11 => format!("{ty}::{}({x})", self.word(MATH_FUNCTIONS)),
            _ => format!("{x}.{}()", self.word(MATH_FUNCTIONS)),
        }
    }

    fn boolean(&mut self, depth: u32) -> Option<String> {
        let ty = self.any_scalar();
        Some(match self.random.u8(..16) {
            0..3 => {
                format!("({} {} {})", self.number(BOOL, depth), self.word("&& || && || ^ &"), self.number(BOOL, depth))
            }
            3 => format!("(!{})", self.number(BOOL, depth)),
            4 if ty.is_float() => {
                format!("{}.is_{}()", self.number(ty, depth), self.word("nan finite infinite normal"))
            }
            4 if ty.is_int() => format!(
                "{}.overflowing_{}({}).1",
                self.number(ty, depth),
                self.word("add sub mul"),
                self.right(ty, depth)
            ),
            4 => {
                let ty = self.pick(&[U8, CHAR]);
                format!("{}.is_ascii_{}()", self.number(ty, depth), self.word("digit alphabetic whitespace"))
            }
            5..9 if self.scope.is_plain => return None,
            5 => format!("{}.is_{}()", self.expr(&Ty::Option(Box::new(ty.into())), depth), self.word("some none")),
            6 | 7 => self.scoped(|this| {
                let (value, ty) = this.scrutinee(depth);
                format!("matches!({value}, {})", this.guarded_pattern(&ty, Mode::Value, depth))
            }),
            8 => self.frozen(|this| {
                let ty = this.pick(&[Ty::Option(Box::new(ty.into())), Ty::Tuple(vec![ty.into(), U8.into()])]);
                format!("({} {} {})", this.expr(&ty, depth), this.word("== != <"), this.expr(&ty, depth))
            }),
            _ => format!("({} {} {})", self.number(ty, depth), self.word("< < <= > >= == !="), self.right(ty, depth)),
        })
    }
}
