//! Bit counts and bit permutations as lane ops, from shifts and masks, which every vector width has.

use overdub_ir::{Overflow, Scalar, ScalarOp};

use super::graph::{Graph, IntOp, LaneOp, Logic, NodeId, Shift};

/// The lower of each two neighbouring groups of `width` bits: `0x55..`, `0x33..`, `0x0f..` and so on.
fn lower_groups(width: u32) -> u64 {
    u64::MAX / ((1 << width) + 1)
}

/// The powers of two from `first` that are below the width of `ty`.
fn group_widths(first: u32, ty: Scalar) -> impl Iterator<Item = u32> {
    (first.ilog2()..ty.bits().ilog2()).map(|power| 1 << power)
}

impl Graph {
    pub fn bit_op(&mut self, op: ScalarOp, ty: Scalar, [a, b]: [NodeId; 2]) -> NodeId {
        let (bits, ones) = (self.wrap(a, ty.unsigned()), u64::MAX >> (64 - ty.bits()));
        match op {
            ScalarOp::CountOnes => self.count_ones(bits, ty),
            ScalarOp::LeadingZeros => {
                let smeared = group_widths(1, ty).fold(bits, |smeared, width| {
                    let lower = self.add(LaneOp::Shift(Shift::Right, width), [smeared]);
                    self.add(LaneOp::Bits(Logic::Or), [smeared, lower])
                });
                let above = self.with_constant(LaneOp::Bits(Logic::Xor), smeared, ones);
                self.count_ones(above, ty)
            }
            ScalarOp::TrailingZeros => {
                let borrowed = self.with_constant(LaneOp::Int(IntOp::Sub), bits, 1);
                let zeros = self.with_constant(LaneOp::Bits(Logic::Xor), bits, ones);
                let below = self.add(LaneOp::Bits(Logic::And), [borrowed, zeros]);
                self.count_ones(below, ty)
            }
            ScalarOp::SwapBytes => self.reverse_groups(bits, 8, ty),
            ScalarOp::ReverseBits => self.reverse_groups(bits, 1, ty),
            ScalarOp::RotateLeft => {
                let back = match self.node(b).op {
                    LaneOp::Splat(amount) => self.splat(amount.wrapping_neg()),
                    _ => {
                        let zero = self.splat(0);
                        self.add(LaneOp::Int(IntOp::Sub), [zero, b])
                    }
                };
                let parts = [(true, b), (false, back)]
                    .map(|(is_left, amount)| self.shift(is_left, ty.unsigned(), bits, amount, Overflow::Wrap).0);
                let rotated = self.add(LaneOp::Bits(Logic::Or), parts);
                self.loaded(rotated, ty)
            }
            ScalarOp::MulHigh if ty.bits() == self.lane_bits => self.add(LaneOp::TooWide, []),
            ScalarOp::MulHigh => {
                let product = self.add(LaneOp::Int(IntOp::Mul), [a, b]);
                let shift = if ty.is_signed() { Shift::RightSigned } else { Shift::Right };
                self.add(LaneOp::Shift(shift, ty.bits()), [product])
            }
            _ => unreachable!("`{}` is an obstacle", op.name()),
        }
    }

    /// The lower and the upper of each two groups of `width` bits, both in the lower one's place.
    fn split_groups(&mut self, bits: NodeId, width: u32) -> [NodeId; 2] {
        let upper = self.add(LaneOp::Shift(Shift::Right, width), [bits]);
        [bits, upper].map(|part| self.with_constant(LaneOp::Bits(Logic::And), part, lower_groups(width)))
    }

    fn count_ones(&mut self, bits: NodeId, ty: Scalar) -> NodeId {
        let of_bytes = [1, 2, 4].into_iter().fold(bits, |counts, width| {
            let halves = self.split_groups(counts, width);
            self.add(LaneOp::Int(IntOp::Add), halves)
        });
        let total = group_widths(8, ty).fold(of_bytes, |counts, width| {
            let upper = self.add(LaneOp::Shift(Shift::Right, width), [counts]);
            self.add(LaneOp::Int(IntOp::Add), [counts, upper])
        });
        self.wrap(total, Scalar::U8)
    }

    fn reverse_groups(&mut self, bits: NodeId, group: u32, ty: Scalar) -> NodeId {
        let reversed = group_widths(group, ty).fold(bits, |bits, width| {
            let [lower, upper] = self.split_groups(bits, width);
            let raised = self.add(LaneOp::Shift(Shift::Left, width), [lower]);
            self.add(LaneOp::Bits(Logic::Or), [raised, upper])
        });
        self.loaded(reversed, ty)
    }
}
