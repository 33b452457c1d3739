//! Scalar constants.

use std::fmt;

use crate::{Primitive, Scalar};

/// A scalar value with its type. Equality is by bits, so `0.0` and `-0.0` differ and a NaN equals itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Literal {
    ty: Scalar,
    bits: u64,
}

impl Literal {
    /// The value of type `ty` in the low bits of `bits`.
    ///
    /// The result is always valid: any non-zero byte is `true`, and a number that is no `char` gives U+FFFD.
    #[inline]
    pub fn from_bits(ty: Scalar, bits: u64) -> Literal {
        let bits = bits & (u64::MAX >> (64 - ty.bits()));
        let bits = match ty {
            Scalar::Bool => u64::from(bits != 0),
            Scalar::Char => char::from_u32(bits as u32).unwrap_or(char::REPLACEMENT_CHARACTER).into(),
            _ => bits,
        };
        Literal { ty, bits }
    }

    /// `value as ty`: integers wrap and floats round.
    pub fn from_int(ty: Scalar, value: i128) -> Literal {
        match ty {
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => (value as f64).into(),
            _ => Literal::from_bits(ty, value as u64),
        }
    }

    /// `value as ty`: integers saturate and `f32` rounds.
    pub fn from_float(ty: Scalar, value: f64) -> Literal {
        match ty {
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => value.into(),
            _ => {
                let (min, max) = ty.int_range();
                Literal::from_int(ty, (value as i128).clamp(min, max))
            }
        }
    }

    /// The type.
    #[inline]
    pub fn ty(self) -> Scalar {
        self.ty
    }

    /// The bits, zero-extended.
    #[inline]
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value, if it has the type `T`.
    #[inline]
    pub fn get<T: Primitive>(self) -> Option<T> {
        (self.ty == T::TYPE).then(|| T::from_bits(self.bits))
    }

    /// The number that an integer, `bool` or `char` stands for.
    pub fn as_int(self) -> Option<i128> {
        (!self.ty.is_float()).then(|| self.int())
    }

    /// The value of a float, widened exactly.
    pub fn as_float(self) -> Option<f64> {
        match self.ty {
            Scalar::F32 => Some(f32::from_bits(self.bits as u32).into()),
            Scalar::F64 => Some(f64::from_bits(self.bits)),
            _ => None,
        }
    }

    pub(crate) fn int(self) -> i128 {
        let unused = 64 - self.ty.bits();
        if self.ty.is_signed() { ((self.bits << unused) as i64 >> unused).into() } else { self.bits.into() }
    }

    /// Rust's `as`.
    pub fn cast(self, to: Scalar) -> Literal {
        match self.as_float() {
            _ if to == self.ty => self,
            Some(float) => Literal::from_float(to, float),
            None => Literal::from_int(to, self.int()),
        }
    }
}

/// The value as the text form spells it, without its type.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.ty, self.as_float()) {
            (_, Some(float)) if float.is_nan() => write!(f, "{:#x}", self.bits),
            (Scalar::F32, Some(float)) => write!(f, "{:?}", float as f32),
            (_, Some(float)) => write!(f, "{float:?}"),
            (Scalar::Bool, _) => write!(f, "{}", self.bits != 0),
            _ => write!(f, "{}", self.int()),
        }
    }
}

impl fmt::Debug for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {self}", self.ty)
    }
}
