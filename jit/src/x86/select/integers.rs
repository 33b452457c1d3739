//! Integer lane ops, with what AVX2 lacks made from other instructions.

use super::{Class, Fold, Form, Selection, Virtual, predicate};
use crate::vector::graph::{IntOp, Logic, Relation, Shift};
use crate::x86::encode::Map::{M0F, M0F3A, M0F38};

impl Selection {
    pub(super) fn int_op(&mut self, op: IntOp, a: Virtual, b: Virtual) -> Virtual {
        let (opcode, fold) = match op {
            IntOp::Add => (self.int(M0F, self.by_lane(0xfe, 0xd4)), Fold::Either),
            IntOp::Sub => (self.int(M0F, self.by_lane(0xfa, 0xfb)), Fold::Last),
            IntOp::Mul if self.has_wide_lanes() && !self.is_512() => return self.multiply_by_halves(a, b),
            IntOp::Mul => (self.int(M0F38, 0x40), Fold::Either),
            IntOp::ShiftLeft => (self.int(M0F38, 0x47), Fold::Last),
            IntOp::ShiftRight => (self.int(M0F38, 0x45), Fold::Last),
        };
        self.vector(opcode, Form::Binary(fold), &[a, b])
    }

    fn multiply_by_halves(&mut self, a: Virtual, b: Virtual) -> Virtual {
        let [a_high, b_high] = [a, b].map(|factor| self.shift(Shift::Right, factor, 32));
        let [low, left, right] = [[a, b], [a_high, b], [a, b_high]]
            .map(|pair| self.vector(self.int(M0F, 0xf4), Form::Binary(Fold::Either), &pair));
        let middle = self.int_op(IntOp::Add, left, right);
        let middle = self.shift(Shift::Left, middle, 32);
        self.int_op(IntOp::Add, low, middle)
    }

    pub(super) fn bits(&mut self, logic: Logic, a: Virtual, b: Virtual) -> Virtual {
        self.vector(self.int(M0F, [0xdb, 0xeb, 0xef][logic as usize]), Form::Binary(Fold::Either), &[a, b])
    }

    pub(super) fn shift(&mut self, shift: Shift, value: Virtual, by: u32) -> Virtual {
        let (byte, extension) = match shift {
            Shift::Left => (self.by_lane(0x72, 0x73), 6),
            Shift::Right => (self.by_lane(0x72, 0x73), 2),
            // AVX2 lacks this shift. Flipping the moved sign bit and subtracting it extends the sign.
            Shift::RightSigned if self.has_wide_lanes() && !self.is_512() => {
                let (shifted, sign) = (self.shift(Shift::Right, value, by), self.splat(1 << 63 >> by));
                let flipped = self.bits(Logic::Xor, shifted, sign);
                return self.int_op(IntOp::Sub, flipped, sign);
            }
            Shift::RightSigned => (0x72, 4),
        };
        self.emit(Class::Vector, self.int(M0F, byte), Form::ShiftByImmediate(extension), &[value], Some(by as u8))
    }

    pub(super) fn int_extreme(&mut self, is_max: bool, signed: bool, a: Virtual, b: Virtual) -> Virtual {
        if self.has_wide_lanes() && !self.is_512() {
            let is_less = self.compare_ints(Relation::Lt, signed, a, b);
            return if is_max { self.select(is_less, b, a) } else { self.select(is_less, a, b) };
        }
        let byte = 0x39 + 2 * u8::from(!signed) + 4 * u8::from(is_max);
        self.vector(self.int(M0F38, byte), Form::Binary(Fold::Either), &[a, b])
    }

    pub(super) fn compare_ints(&mut self, relation: Relation, signed: bool, a: Virtual, b: Virtual) -> Virtual {
        if self.is_512() {
            return self.emit(
                Class::Mask,
                self.int(M0F3A, 0x1e + u8::from(signed)),
                Form::Binary(Fold::Last),
                &[a, b],
                Some(predicate(relation)),
            );
        }
        // AVX2 has only `==` and a signed `>`.
        let result = if matches!(relation, Relation::Eq | Relation::Ne) {
            self.vector(
                self.by_lane(self.untyped(M0F, 0x76), self.untyped(M0F38, 0x29)),
                Form::Binary(Fold::Either),
                &[a, b],
            )
        } else {
            let mut operands = if relation == Relation::Lt { [b, a] } else { [a, b] };
            if !signed {
                let sign = self.splat(1 << (self.lane_bytes * 8 - 1));
                operands = operands.map(|operand| self.bits(Logic::Xor, operand, sign));
            }
            self.vector(
                self.by_lane(self.untyped(M0F, 0x66), self.untyped(M0F38, 0x37)),
                Form::Binary(Fold::Last),
                &operands,
            )
        };
        if matches!(relation, Relation::Ne | Relation::Le) { self.not(result) } else { result }
    }
}
