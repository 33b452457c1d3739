//! Casts and integer division as lane ops.
//!
//! Integers and floats convert through a magic number, since AVX2 and SSE lack most conversions.

use overdub_ir::{Literal, Scalar, ScalarOp};

use super::arithmetic::Guarded;
use super::graph::{FloatOp, Graph, IntOp, LaneOp, Logic, NodeId, Relation, Rounding, Shift};

impl Graph {
    pub fn is_nonzero(&mut self, value: NodeId) -> NodeId {
        self.with_constant(LaneOp::CompareInt { relation: Relation::Ne, signed: true }, value, 0)
    }

    pub fn mask_to_int(&mut self, mask: NodeId) -> NodeId {
        let (one, zero) = (self.splat(1), self.splat(0));
        self.select(mask, one, zero)
    }

    /// The value of type `ty` whose zero-extended bits are `bits`.
    pub fn loaded(&mut self, bits: NodeId, ty: Scalar) -> NodeId {
        match ty {
            Scalar::Bool => self.is_nonzero(bits),
            _ if ty.is_signed() => self.wrap(bits, ty),
            _ => bits,
        }
    }

    /// The integer of type `ty` in the low bits of `value`.
    pub fn wrap(&mut self, value: NodeId, ty: Scalar) -> NodeId {
        self.extend(value, ty.bits(), ty.is_signed())
    }

    pub fn extend(&mut self, value: NodeId, bits: u32, signed: bool) -> NodeId {
        match self.lane_bits.saturating_sub(bits) {
            0 => value,
            spare if signed => {
                let high = self.add(LaneOp::Shift(Shift::Left, spare), [value]);
                self.add(LaneOp::Shift(Shift::RightSigned, spare), [high])
            }
            _ => self.with_constant(LaneOp::Bits(Logic::And), value, (1 << bits) - 1),
        }
    }

    /// The float that fills a lane.
    pub fn lane_type(&self) -> Scalar {
        if self.lane_bits == 64 { Scalar::F64 } else { Scalar::F32 }
    }

    /// A float of type `ty` as the float that fills a lane.
    pub fn lane_float(&mut self, value: NodeId, ty: Scalar) -> NodeId {
        match self.node(value).op {
            _ if ty == self.lane_type() => value,
            LaneOp::Splat(bits) => self.constant(Literal::from_bits(ty, bits).cast(Scalar::F64)),
            _ => self.add(LaneOp::Widen, [value]),
        }
    }

    fn float(&mut self, value: f64) -> NodeId {
        self.constant(Literal::from_float(self.lane_type(), value))
    }

    /// Integers of fewer bits than this, added to the magic number's bits, read as the float `magic + integer`.
    fn exact_bits(&self) -> u32 {
        if self.lane_bits == 64 { f64::MANTISSA_DIGITS - 2 } else { f32::MANTISSA_DIGITS - 2 }
    }

    fn magic(&mut self) -> NodeId {
        self.float((3_u64 << self.exact_bits()) as f64)
    }

    pub fn cast(&mut self, value: NodeId, from: Scalar, to: Scalar) -> Guarded {
        let is_long_from_float = from.is_float() && to.is_int() && to.bits() == 32;
        if from.bits().max(to.bits()) > self.lane_bits || (is_long_from_float && self.lane_bits == 32) {
            return (self.add(LaneOp::TooWide, []), None);
        }
        let result = match (from, to) {
            _ if from == to => value,
            (Scalar::Bool, _) => self.mask_to_int(value),
            (Scalar::F32, Scalar::F64) => self.lane_float(value, from),
            (Scalar::F64, Scalar::F32) => self.add(LaneOp::Narrow, [value]),
            _ if from.is_float() => return self.float_to_int(value, from, to),
            _ if to.is_float() => self.int_to_float(value, from, to),
            _ => self.wrap(value, to),
        };
        (result, None)
    }

    fn int_to_float(&mut self, mut value: NodeId, from: Scalar, to: Scalar) -> NodeId {
        let ty = self.lane_type();
        if from.bits() == 64 && to == Scalar::F32 {
            value = self.round_to_odd(value, from);
        }
        let float = if from.bits() < self.exact_bits() {
            self.small_int_to_float(value)
        } else {
            let half = self.lane_bits / 2;
            let high = self
                .add(LaneOp::Shift(if from.is_signed() { Shift::RightSigned } else { Shift::Right }, half), [value]);
            let low = self.extend(value, half, false);
            let (high, low, scale) =
                (self.small_int_to_float(high), self.small_int_to_float(low), self.float((1_u64 << half) as f64));
            let high = self.add(LaneOp::Float(FloatOp::Mul, ty), [high, scale]);
            self.add(LaneOp::Float(FloatOp::Add, ty), [high, low])
        };
        if to == ty { float } else { self.add(LaneOp::Narrow, [float]) }
    }

    fn small_int_to_float(&mut self, value: NodeId) -> NodeId {
        let magic = self.magic();
        let biased = self.add(LaneOp::Int(IntOp::Add), [value, magic]);
        self.add(LaneOp::Float(FloatOp::Sub, self.lane_type()), [biased, magic])
    }

    /// Folds the bits that an `f64` would lose into one sticky bit, so that going on to `f32` rounds only once.
    fn round_to_odd(&mut self, value: NodeId, ty: Scalar) -> NodeId {
        const LOST: u64 = (1 << (64 - f64::MANTISSA_DIGITS)) - 1;
        let lost = self.with_constant(LaneOp::Bits(Logic::And), value, LOST);
        let sticky = self.with_constant(LaneOp::Int(IntOp::Add), lost, LOST);
        let marked = self.add(LaneOp::Bits(Logic::Or), [value, sticky]);
        let rounded = self.with_constant(LaneOp::Bits(Logic::And), marked, !LOST);
        let exact = self.extend(value, f64::MANTISSA_DIGITS, ty.is_signed());
        let fits = self.compare(Relation::Eq, ty, exact, value);
        self.select(fits, value, rounded)
    }

    /// An integer `Div` or `Rem` through `f64`, in 64-bit lanes. Operands of over `DIVISION_BITS` exit.
    pub fn divide(&mut self, op: ScalarOp, ty: Scalar, a: NodeId, b: NodeId) -> Guarded {
        /// A quotient of such numbers is further from the next integer than a few roundings can move it.
        const DIVISION_BITS: u32 = 48;
        let known = match self.node(b).op {
            LaneOp::Splat(bits) => Literal::from_bits(ty, bits).as_int(),
            _ => None,
        };
        let known = known.filter(|&divisor| !matches!(divisor, 0 | -1) && divisor.abs() < 1 << DIVISION_BITS);
        let mut exits = Vec::new();
        for operand in [a].into_iter().chain(known.is_none().then_some(b)).filter(|_| ty.bits() == 64) {
            let low = self.extend(operand, DIVISION_BITS, ty.is_signed());
            exits.push(self.compare(Relation::Ne, ty, low, operand));
        }
        let dividend = self.small_int_to_float(a);
        let ratio = if let Some(divisor) = known {
            // Erring upward keeps a whole quotient from falling just short.
            let reciprocal = self.float((divisor.abs() as f64).recip().next_up().copysign(divisor as f64));
            self.add(LaneOp::Float(FloatOp::Mul, Scalar::F64), [dividend, reciprocal])
        } else {
            let (divisor, is_nonzero) = (self.small_int_to_float(b), self.is_nonzero(b));
            exits.push(self.not(is_nonzero));
            if ty.is_signed() {
                let least = self.constant(Literal::from_int(ty, ty.int_range().0));
                exits.push(self.compare(Relation::Eq, ty, a, least));
            }
            self.add(LaneOp::Float(FloatOp::Div, Scalar::F64), [dividend, divisor])
        };
        let mut result = self.small_float_to_int(ratio);
        if op == ScalarOp::Rem {
            let multiple = self.add(LaneOp::Int(IntOp::Mul), [result, b]);
            result = self.add(LaneOp::Int(IntOp::Sub), [a, multiple]);
        }
        (result, exits.into_iter().reduce(|a, b| self.add(LaneOp::Mask(Logic::Or), [a, b])))
    }

    fn small_float_to_int(&mut self, value: NodeId) -> NodeId {
        let (ty, magic) = (self.lane_type(), self.magic());
        let whole = self.add(LaneOp::Round(Rounding::TowardZero, ty), [value]);
        let biased = self.add(LaneOp::Float(FloatOp::Add, ty), [whole, magic]);
        self.add(LaneOp::Int(IntOp::Sub), [biased, magic])
    }

    fn float_to_int(&mut self, value: NodeId, from: Scalar, to: Scalar) -> Guarded {
        let (ty, (min, max)) = (self.lane_type(), to.int_range());
        let value = self.lane_float(value, from);
        let (zero, min, max) = (self.splat(0), self.float(min as f64), self.float(max as f64));
        let is_number = self.compare(Relation::Eq, ty, value, value);
        let number = self.select(is_number, value, zero);
        let above = self.add(LaneOp::Float(FloatOp::Greater, ty), [number, min]);
        let clamped = self.add(LaneOp::Float(FloatOp::Lesser, ty), [above, max]);
        let is_large = (to.bits() >= self.exact_bits()).then(|| {
            let size = self.with_constant(LaneOp::Bits(Logic::And), clamped, u64::MAX >> 1);
            let limit = self.float((1_u64 << self.exact_bits()) as f64);
            self.compare(Relation::Le, ty, limit, size)
        });
        (self.small_float_to_int(clamped), is_large)
    }
}
