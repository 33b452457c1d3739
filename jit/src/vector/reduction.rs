//! A reduction at run time. Each lane accumulates its own iterations, and the launcher folds the lanes into the value.

use overdub_ir::{Literal, Scalar, ScalarOp};

use super::graph::{FloatOp, IntOp, LaneOp, Logic};

/// The argument words of the widest vector.
const VECTOR_WORDS: usize = 8;

/// The most iterations of a checked sum in one launch. The fewer they are, the larger each term may be.
pub const LONGEST_CHECKED_RUN: u64 = 1024;

#[derive(Clone, Copy)]
pub struct Reduction {
    /// `Add`, `Mul`, `Min`, `Max`, `And`, `Or` or `Xor`.
    pub op: ScalarOp,
    pub ty: Scalar,
    pub headroom: Option<Headroom>,
    /// The argument word with the carried value. The reduction's other words follow it.
    pub word: usize,
}

/// What a sum that fails on overflow does in one iteration. The launcher shares out the room that the sum has left among
/// all the terms to come, and a term that is larger than its share exits. So no partial sum in vector code can overflow.
#[derive(Clone, Copy)]
pub struct Headroom {
    pub terms: u64,
    pub adds: bool,
    pub subtracts: bool,
}

impl Reduction {
    pub const WORDS: usize = 2 + VECTOR_WORDS;

    /// The word with the greatest magnitude that a term may have.
    pub fn share_word(&self) -> usize {
        self.word + 1
    }

    /// The first word of the lanes' accumulators.
    pub fn lanes_word(&self) -> usize {
        self.word + 2
    }

    pub fn identity(&self) -> Literal {
        let ty = self.ty;
        match self.op {
            ScalarOp::Add if ty.is_float() => Literal::from_float(ty, -0.0),
            ScalarOp::Mul => Literal::from_int(ty, 1),
            ScalarOp::Min => Literal::from_float(ty, f64::INFINITY),
            ScalarOp::Max => Literal::from_float(ty, f64::NEG_INFINITY),
            ScalarOp::And => Literal::from_int(ty, -1),
            _ => Literal::from_int(ty, 0),
        }
    }

    /// The identity as it fills a lane. A `bool` accumulates as an integer.
    pub fn identity_bits(&self, lane_bits: u32) -> u64 {
        let identity = self.identity();
        identity.as_int().map_or(identity.bits(), |int| int as u64) & (u64::MAX >> (64 - lane_bits))
    }

    /// The op on a term and a partial result, in that order. It passes over a NaN term of a minimum or maximum.
    pub fn lane_op(&self, lane_bits: u32) -> LaneOp {
        let ty = self.ty;
        match (self.op, ty.is_float()) {
            (ScalarOp::Add, true) => LaneOp::Float(FloatOp::Add, ty),
            (ScalarOp::Mul, true) => LaneOp::Float(FloatOp::Mul, ty),
            (ScalarOp::Min, true) => LaneOp::Float(FloatOp::Lesser, ty),
            (ScalarOp::Max, true) => LaneOp::Float(FloatOp::Greater, ty),
            (ScalarOp::Add, _) => LaneOp::Int(IntOp::Add),
            (ScalarOp::Mul, _) => LaneOp::Int(IntOp::Mul),
            (ScalarOp::And, _) => LaneOp::Bits(Logic::And),
            (ScalarOp::Or, _) => LaneOp::Bits(Logic::Or),
            (ScalarOp::Xor, _) => LaneOp::Bits(Logic::Xor),
            (op, _) => LaneOp::int_extreme(op, ty, lane_bits),
        }
    }

    /// Whether vector code can go on from the carried value. The lanes of a minimum or maximum can't stand for a NaN.
    pub fn can_start(&self, words: &[u64]) -> bool {
        !(matches!(self.op, ScalarOp::Min | ScalarOp::Max) && self.value(words).as_float().is_some_and(f64::is_nan))
    }

    /// Prepares the words for a run of `iterations`.
    pub fn start(&self, words: &mut [u64], lane_bits: u32, iterations: u64) {
        let identity = self.identity_bits(lane_bits);
        words[self.lanes_word()..][..VECTOR_WORDS].fill(if lane_bits == 64 {
            identity
        } else {
            identity << 32 | identity
        });
        if let (Some(Headroom { terms, adds, subtracts }), Some(sum)) = (self.headroom, self.value(words).as_int()) {
            let ((min, max), is_signed) = (self.ty.int_range(), self.ty.is_signed());
            let above = if adds || is_signed { max - sum } else { max };
            let below = if subtracts || is_signed { sum - min } else { max };
            words[self.share_word()] = above.min(below) as u64 / (terms * iterations);
        }
    }

    /// Folds the accumulators of `lanes` lanes into the carried value.
    pub fn finish(&self, words: &mut [u64], lane_bits: u32, lanes: usize) {
        let (initial, vector) = (words[self.word], &words[self.lanes_word()..][..VECTOR_WORDS]);
        let each = (0..lanes).map(|lane| match lane_bits {
            64 => vector[lane],
            _ => vector[lane / 2] >> (lane % 2 * 32),
        });
        macro_rules! fold_floats {
            ($float:ident $bits:ident) => {{
                let (initial, each) =
                    ($float::from_bits(initial as $bits), each.map(|bits| $float::from_bits(bits as $bits)));
                u64::from($float::to_bits(match self.op {
                    ScalarOp::Add => each.fold(initial, |a, b| a + b),
                    ScalarOp::Mul => each.fold(initial, |a, b| a * b),
                    ScalarOp::Min => each.fold(initial, $float::min),
                    _ => each.fold(initial, $float::max),
                }))
            }};
        }
        // Integers are ordered as these keys are.
        let key = |bits: u64| (bits << (64 - self.ty.bits())) ^ (u64::from(self.ty.is_signed()) << 63);
        words[self.word] = match (self.ty, self.op) {
            (Scalar::F32, _) => fold_floats!(f32 u32),
            (Scalar::F64, _) => fold_floats!(f64 u64),
            (_, ScalarOp::Add) => each.fold(initial, u64::wrapping_add),
            (_, ScalarOp::Mul) => each.fold(initial, u64::wrapping_mul),
            (_, ScalarOp::And) => each.fold(initial, |a, b| a & b),
            (_, ScalarOp::Or) => each.fold(initial, |a, b| a | b),
            (_, ScalarOp::Xor) => each.fold(initial, |a, b| a ^ b),
            (_, ScalarOp::Min) => each.fold(initial, |a, b| if key(b) < key(a) { b } else { a }),
            _ => each.fold(initial, |a, b| if key(b) > key(a) { b } else { a }),
        };
    }

    fn value(&self, words: &[u64]) -> Literal {
        Literal::from_bits(self.ty, words[self.word])
    }
}
