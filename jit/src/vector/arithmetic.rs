//! The IR's scalar ops as lane ops.

use overdub_ir::{Literal, Overflow, Scalar, ScalarOp};

use super::graph::{FloatOp, Graph, IntOp, LaneOp, Logic, Node, NodeId, Relation, Rounding, Shift};

/// A result, and the lanes in which it may be wrong or may fail. Those exit, and scalar code decides.
pub type Guarded = (NodeId, Option<NodeId>);

impl Graph {
    pub fn constant(&mut self, literal: Literal) -> NodeId {
        let node = self.splat(literal.as_int().map_or(literal.bits(), |int| int as u64));
        if literal.ty() == Scalar::Bool { self.is_nonzero(node) } else { node }
    }

    pub fn scalar_op(&mut self, op: ScalarOp, operands: &[(NodeId, Scalar)], overflow: Overflow) -> Guarded {
        let (a, ty) = operands[0];
        let [b, c] = [1, 2].map(|place| operands.get(place).map_or(a, |operand| operand.0));
        let is_division = ty.is_int() && matches!(op, ScalarOp::Div | ScalarOp::Rem);
        if operands.iter().any(|(_, ty)| ty.bits() > self.lane_bits) || (is_division && self.lane_bits < 64) {
            let too_wide = self.add(LaneOp::TooWide, []);
            return (too_wide, (overflow == Overflow::Fail || is_division).then_some(too_wide));
        }
        let result = match op {
            ScalarOp::Eq => self.compare(Relation::Eq, ty, a, b),
            ScalarOp::Ne => self.compare(Relation::Ne, ty, a, b),
            ScalarOp::Lt => self.compare(Relation::Lt, ty, a, b),
            ScalarOp::Le => self.compare(Relation::Le, ty, a, b),
            ScalarOp::Gt => self.compare(Relation::Lt, ty, b, a),
            ScalarOp::Ge => self.compare(Relation::Le, ty, b, a),
            ScalarOp::Select => self.choose(operands[1].1, a, b, c),
            ScalarOp::Unlikely | ScalarOp::FromBits => a,
            ScalarOp::ToBits => self.wrap(a, ty.unsigned()),
            ScalarOp::And => self.logic(Logic::And, ty, a, b),
            ScalarOp::Or => self.logic(Logic::Or, ty, a, b),
            ScalarOp::Xor => self.logic(Logic::Xor, ty, a, b),
            ScalarOp::Not if ty == Scalar::Bool => self.not(a),
            _ if ty.is_float() => self.float_op(op, ty, [a, b, c]),
            _ => return self.int_op(op, ty, [a, b], overflow),
        };
        (result, None)
    }

    fn logic(&mut self, logic: Logic, ty: Scalar, a: NodeId, b: NodeId) -> NodeId {
        self.add(if ty == Scalar::Bool { LaneOp::Mask(logic) } else { LaneOp::Bits(logic) }, [a, b])
    }

    pub fn with_constant(&mut self, op: LaneOp, a: NodeId, bits: u64) -> NodeId {
        let constant = self.splat(bits);
        self.add(op, [a, constant])
    }

    pub fn compare(&mut self, relation: Relation, ty: Scalar, a: NodeId, b: NodeId) -> NodeId {
        let operands = [a, b].map(|operand| match ty {
            Scalar::Bool => self.mask_to_int(operand),
            Scalar::F32 => self.lane_float(operand, ty),
            _ => operand,
        });
        // Signed comparisons are the cheaper ones, and are right for any integer narrower than the lane.
        let signed = ty.is_signed() || ty.bits() < self.lane_bits;
        self.add(
            if ty.is_float() { LaneOp::CompareFloat(relation) } else { LaneOp::CompareInt { relation, signed } },
            operands,
        )
    }

    /// A select between two values of type `ty`.
    pub fn choose(&mut self, ty: Scalar, mask: NodeId, a: NodeId, b: NodeId) -> NodeId {
        let Node { op, args } = self.node(mask).clone();
        match (op, &args[..]) {
            _ if a == b => a,
            _ if let Some(holds) = self.truth(mask) => [b, a][usize::from(holds)],
            (LaneOp::MaskNot, &[inner]) => self.choose(ty, inner, b, a),
            _ if ty == Scalar::Bool => {
                let inverse = self.not(mask);
                let [then, otherwise] = [(mask, a), (inverse, b)].map(|(mask, value)| self.and(mask, value));
                self.or(then, otherwise)
            }
            (LaneOp::CompareFloat(Relation::Lt), &[low, high]) if ty == self.lane_type() && (low, high) == (a, b) => {
                self.add(LaneOp::Float(FloatOp::Lesser, ty), [a, b])
            }
            (LaneOp::CompareFloat(Relation::Lt), &[low, high]) if ty == self.lane_type() && (low, high) == (b, a) => {
                self.add(LaneOp::Float(FloatOp::Greater, ty), [a, b])
            }
            _ => self.select(mask, a, b),
        }
    }

    fn float_op(&mut self, op: ScalarOp, ty: Scalar, [a, b, c]: [NodeId; 3]) -> NodeId {
        let sign = 1_u64 << (ty.bits() - 1);
        match op {
            ScalarOp::Add => self.add(LaneOp::Float(FloatOp::Add, ty), [a, b]),
            ScalarOp::Sub => self.add(LaneOp::Float(FloatOp::Sub, ty), [a, b]),
            ScalarOp::Mul => self.add(LaneOp::Float(FloatOp::Mul, ty), [a, b]),
            ScalarOp::Div => self.add(LaneOp::Float(FloatOp::Div, ty), [a, b]),
            ScalarOp::Sqrt => self.add(LaneOp::Sqrt(ty), [a]),
            ScalarOp::Floor => self.add(LaneOp::Round(Rounding::Down, ty), [a]),
            ScalarOp::Ceil => self.add(LaneOp::Round(Rounding::Up, ty), [a]),
            ScalarOp::Trunc => self.add(LaneOp::Round(Rounding::TowardZero, ty), [a]),
            ScalarOp::RoundTiesEven => self.add(LaneOp::Round(Rounding::TiesEven, ty), [a]),
            ScalarOp::Neg => self.with_constant(LaneOp::Bits(Logic::Xor), a, sign),
            ScalarOp::Abs => self.with_constant(LaneOp::Bits(Logic::And), a, sign - 1),
            ScalarOp::Copysign => {
                let parts = [(a, sign - 1), (b, sign)]
                    .map(|(value, bits)| self.with_constant(LaneOp::Bits(Logic::And), value, bits));
                self.add(LaneOp::Bits(Logic::Or), parts)
            }
            ScalarOp::Min | ScalarOp::Max => {
                let pick = if op == ScalarOp::Min { FloatOp::Lesser } else { FloatOp::Greater };
                let extreme = self.add(LaneOp::Float(pick, ty), [b, a]);
                let is_nan = self.compare(Relation::Ne, ty, a, a);
                self.select(is_nan, b, extreme)
            }
            ScalarOp::MulAdd => {
                let [(a, negate_a), (b, negate_b), (c, negate_addend)] =
                    [a, b, c].map(|operand| self.without_negation(operand, sign));
                self.add(LaneOp::MulAdd { ty, negate_product: negate_a != negate_b, negate_addend }, [a, b, c])
            }
            _ => unreachable!("`{}` is an obstacle", op.name()),
        }
    }

    fn without_negation(&self, value: NodeId, sign: u64) -> (NodeId, bool) {
        match self.node(value) {
            Node { op: LaneOp::Bits(Logic::Xor), args } if self.node(args[1]).op == LaneOp::Splat(sign) => {
                (args[0], true)
            }
            _ => (value, false),
        }
    }

    fn int_op(&mut self, op: ScalarOp, ty: Scalar, [a, b]: [NodeId; 2], overflow: Overflow) -> Guarded {
        let zero = self.splat(0);
        match op {
            ScalarOp::Add => self.int_arithmetic(IntOp::Add, ty, a, b, overflow),
            ScalarOp::Sub => self.int_arithmetic(IntOp::Sub, ty, a, b, overflow),
            ScalarOp::Mul => self.int_arithmetic(IntOp::Mul, ty, a, b, overflow),
            ScalarOp::Neg => self.int_arithmetic(IntOp::Sub, ty, zero, a, overflow),
            ScalarOp::Abs => {
                let (negated, overflows) = self.int_arithmetic(IntOp::Sub, ty, zero, a, overflow);
                let is_negative = self.compare(Relation::Lt, ty, a, zero);
                (self.select(is_negative, negated, a), overflows)
            }
            ScalarOp::Min | ScalarOp::Max => (self.add(LaneOp::int_extreme(op, ty, self.lane_bits), [a, b]), None),
            ScalarOp::Div | ScalarOp::Rem => self.divide(op, ty, a, b),
            ScalarOp::Not => {
                let ones = self.constant(Literal::from_int(ty, -1));
                (self.add(LaneOp::Bits(Logic::Xor), [a, ones]), None)
            }
            ScalarOp::Shl | ScalarOp::Shr => self.shift(op == ScalarOp::Shl, ty, a, b, overflow),
            _ => (self.bit_op(op, ty, [a, b]), None),
        }
    }

    fn int_arithmetic(&mut self, op: IntOp, ty: Scalar, a: NodeId, b: NodeId, overflow: Overflow) -> Guarded {
        let unwrapped = self.add(LaneOp::Int(op), [a, b]);
        let result = self.wrap(unwrapped, ty);
        let overflows = (overflow == Overflow::Fail).then(|| match op {
            // A narrower type has at most half the lane, so the lane holds the exact result.
            _ if ty.bits() < self.lane_bits => self.compare(Relation::Ne, ty, unwrapped, result),
            IntOp::Mul => {
                let is_large = [a, b].map(|factor| {
                    let low = self.extend(factor, ty.bits() / 2, ty.is_signed());
                    self.compare(Relation::Ne, ty, low, factor)
                });
                self.add(LaneOp::Mask(Logic::Or), is_large)
            }
            IntOp::Add if ty.is_unsigned() => self.compare(Relation::Lt, ty, result, a),
            _ if ty.is_unsigned() => self.compare(Relation::Lt, ty, a, b),
            _ => {
                let other = if op == IntOp::Add { [b, result] } else { [a, b] };
                let sign_changes = [[a, result], other].map(|pair| self.add(LaneOp::Bits(Logic::Xor), pair));
                let (both, zero) = (self.add(LaneOp::Bits(Logic::And), sign_changes), self.splat(0));
                self.compare(Relation::Lt, ty, both, zero)
            }
        });
        (result, overflows)
    }

    pub fn shift(&mut self, is_left: bool, ty: Scalar, a: NodeId, amount: NodeId, overflow: Overflow) -> Guarded {
        let greatest = u64::from(ty.bits() - 1);
        let wrapped = self.with_constant(LaneOp::Bits(Logic::And), amount, greatest);
        let known = match self.node(amount).op {
            LaneOp::Splat(bits) => Some(bits),
            _ => None,
        };
        let may_overflow = overflow == Overflow::Fail && known.is_none_or(|bits| bits > greatest);
        let overflows = may_overflow.then(|| self.compare(Relation::Ne, ty, wrapped, amount));
        let result = match known.map(|bits| (bits & greatest) as u32) {
            Some(by) if is_left => self.add(LaneOp::Shift(Shift::Left, by), [a]),
            Some(by) => {
                self.add(LaneOp::Shift(if ty.is_signed() { Shift::RightSigned } else { Shift::Right }, by), [a])
            }
            None if is_left => self.add(LaneOp::Int(IntOp::ShiftLeft), [a, wrapped]),
            None if ty.is_unsigned() => self.add(LaneOp::Int(IntOp::ShiftRight), [a, wrapped]),
            None => {
                let sign = self.add(LaneOp::Shift(Shift::RightSigned, self.lane_bits - 1), [a]);
                let magnitude = self.add(LaneOp::Bits(Logic::Xor), [a, sign]);
                let shifted = self.add(LaneOp::Int(IntOp::ShiftRight), [magnitude, wrapped]);
                self.add(LaneOp::Bits(Logic::Xor), [shifted, sign])
            }
        };
        (if is_left { self.wrap(result, ty) } else { result }, overflows)
    }
}
