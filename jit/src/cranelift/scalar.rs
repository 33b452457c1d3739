//! Scalar ops and casts. Cranelift's own traps kill the process, so each is checked for first.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, types};
use overdub_ir::{Fault, Literal, Overflow, Scalar, ScalarOp, Value};

use super::layout::{constant, machine_type, reinterpret, resize};
use super::translator::Translator;
use crate::runtime::std_math;

impl Translator<'_, '_, '_> {
    pub fn scalar_op(&mut self, op: ScalarOp, operands: &[Value], overflow: Overflow) -> ir::Value {
        if let Some(result) = self.small_multiple(op, operands).filter(|_| overflow == Overflow::Wrap) {
            return result;
        }
        let (ty, args) = (self.scalar(operands[0]), self.all_leaves(operands));
        let [a, b, c] = [0, 1, 2].map(|place| args.get(place).copied().unwrap_or(args[0]));
        let comparison = |float, signed, unsigned| Some((float, if ty.is_signed() { signed } else { unsigned }));
        let comparison = match op {
            ScalarOp::Eq => comparison(FloatCC::Equal, IntCC::Equal, IntCC::Equal),
            ScalarOp::Ne => comparison(FloatCC::NotEqual, IntCC::NotEqual, IntCC::NotEqual),
            ScalarOp::Lt => comparison(FloatCC::LessThan, IntCC::SignedLessThan, IntCC::UnsignedLessThan),
            ScalarOp::Le => {
                comparison(FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual, IntCC::UnsignedLessThanOrEqual)
            }
            ScalarOp::Gt => comparison(FloatCC::GreaterThan, IntCC::SignedGreaterThan, IntCC::UnsignedGreaterThan),
            ScalarOp::Ge => comparison(
                FloatCC::GreaterThanOrEqual,
                IntCC::SignedGreaterThanOrEqual,
                IntCC::UnsignedGreaterThanOrEqual,
            ),
            _ => None,
        };
        match (op, comparison) {
            (_, Some((relation, _))) if ty.is_float() => self.builder.ins().fcmp(relation, a, b),
            (_, Some((_, relation))) => self.compare(relation, a, b),
            (ScalarOp::Select, _) => self.builder.ins().select(a, b, c),
            (ScalarOp::Unlikely, _) => a,
            (ScalarOp::And, _) => self.builder.ins().band(a, b),
            (ScalarOp::Or, _) => self.builder.ins().bor(a, b),
            (ScalarOp::Xor, _) => self.builder.ins().bxor(a, b),
            (ScalarOp::Not, _) if ty == Scalar::Bool => self.builder.ins().icmp_imm_u(IntCC::Equal, a, 0),
            (ScalarOp::Not, _) => self.builder.ins().bnot(a),
            (ScalarOp::ToBits, _) => reinterpret(self.builder, a, machine_type(ty.unsigned())),
            (ScalarOp::FromBits, _) => {
                reinterpret(self.builder, a, if ty == Scalar::U32 { types::F32 } else { types::F64 })
            }
            _ if ty.is_float() => self.float_op(op, ty, &args),
            _ => self.int_op(op, ty, a, b, overflow),
        }
    }

    /// A product with 3, 5 or 9 as a shift and an add, which are one quick instruction.
    fn small_multiple(&mut self, op: ScalarOp, operands: &[Value]) -> Option<ir::Value> {
        let (ScalarOp::Mul, &[a, b]) = (op, operands) else { return None };
        let small = |value| self.function.literal(value)?.as_int().filter(|factor| matches!(factor, 3 | 5 | 9));
        let (value, factor) =
            [(a, b), (b, a)].into_iter().find_map(|(value, by)| Some((self.get(value), small(by)?)))?;
        let shifted = self.builder.ins().ishl_imm_u(value, i64::from(factor.ilog2()));
        Some(self.builder.ins().iadd(value, shifted))
    }

    fn float_op(&mut self, op: ScalarOp, ty: Scalar, args: &[ir::Value]) -> ir::Value {
        // On x86, Cranelift's own forms of these rebuild their mask at each use.
        if let (ScalarOp::Neg | ScalarOp::Abs, &[a], true) = (op, args, cfg!(target_arch = "x86_64")) {
            let sign = 1 << (ty.bits() - 1);
            let mask = constant(self.builder, machine_type(ty), if op == ScalarOp::Neg { sign } else { sign - 1 });
            return if op == ScalarOp::Neg {
                self.builder.ins().bxor(a, mask)
            } else {
                self.builder.ins().band(a, mask)
            };
        }
        let ins = self.builder.ins();
        match (op, args) {
            (ScalarOp::Add, &[a, b]) => ins.fadd(a, b),
            (ScalarOp::Sub, &[a, b]) => ins.fsub(a, b),
            (ScalarOp::Mul, &[a, b]) => ins.fmul(a, b),
            (ScalarOp::Div, &[a, b]) => ins.fdiv(a, b),
            (ScalarOp::Neg, &[a]) => ins.fneg(a),
            (ScalarOp::Abs, &[a]) => ins.fabs(a),
            (ScalarOp::MulAdd, &[a, b, c]) => ins.fma(a, b, c),
            (ScalarOp::Sqrt, &[a]) => ins.sqrt(a),
            (ScalarOp::Floor, &[a]) => ins.floor(a),
            (ScalarOp::Ceil, &[a]) => ins.ceil(a),
            (ScalarOp::Trunc, &[a]) => ins.trunc(a),
            (ScalarOp::RoundTiesEven, &[a]) => ins.nearest(a),
            (ScalarOp::Copysign, &[a, b]) => ins.fcopysign(a, b),
            // Cranelift's `fmin` and `fmax` return NaN, where Rust's ignore it.
            (ScalarOp::Min | ScalarOp::Max, &[a, b]) => {
                let (low, high) = if op == ScalarOp::Min { (b, a) } else { (a, b) };
                let takes_b = ins.fcmp(FloatCC::LessThan, low, high);
                let (extreme, is_nan) =
                    (self.builder.ins().select(takes_b, b, a), self.builder.ins().fcmp(FloatCC::Unordered, a, a));
                self.builder.ins().select(is_nan, b, extreme)
            }
            _ => self.call_address(
                std_math::address(op, ty).expect("the conformance suite covers every op"),
                args,
                machine_type(ty),
            ),
        }
    }

    fn int_op(&mut self, op: ScalarOp, ty: Scalar, a: ir::Value, b: ir::Value, overflow: Overflow) -> ir::Value {
        if overflow == Overflow::Fail {
            let overflows = self.overflows(op, ty, a, b);
            self.fault_if(overflows, Fault::Overflow(op));
        }
        if matches!(op, ScalarOp::Div | ScalarOp::Rem) {
            self.check_division(op, ty, a, b);
        }
        let ins = self.builder.ins();
        match (op, ty.is_signed()) {
            (ScalarOp::Add, _) => ins.iadd(a, b),
            (ScalarOp::Sub, _) => ins.isub(a, b),
            (ScalarOp::Mul, _) => ins.imul(a, b),
            (ScalarOp::Div, true) => ins.sdiv(a, b),
            (ScalarOp::Div, false) => ins.udiv(a, b),
            (ScalarOp::Rem, true) => ins.srem(a, b),
            (ScalarOp::Rem, false) => ins.urem(a, b),
            (ScalarOp::Neg, _) => ins.ineg(a),
            (ScalarOp::Abs, _) => ins.iabs(a),
            (ScalarOp::Min, true) => ins.smin(a, b),
            (ScalarOp::Min, false) => ins.umin(a, b),
            (ScalarOp::Max, true) => ins.smax(a, b),
            (ScalarOp::Max, false) => ins.umax(a, b),
            (ScalarOp::Shl, _) => ins.ishl(a, b),
            (ScalarOp::Shr, true) => ins.sshr(a, b),
            (ScalarOp::Shr, false) => ins.ushr(a, b),
            (ScalarOp::SwapBytes, _) if ty.bytes() == 1 => a,
            (ScalarOp::SwapBytes, _) => ins.bswap(a),
            (ScalarOp::ReverseBits, _) => ins.bitrev(a),
            (ScalarOp::RotateLeft, _) => ins.rotl(a, b),
            (ScalarOp::MulHigh, true) => ins.smulhi(a, b),
            (ScalarOp::MulHigh, false) => ins.umulhi(a, b),
            _ => self.count_bits(op, a),
        }
    }

    fn count_bits(&mut self, op: ScalarOp, a: ir::Value) -> ir::Value {
        let count = match op {
            ScalarOp::CountOnes => self.builder.ins().popcnt(a),
            ScalarOp::LeadingZeros => self.builder.ins().clz(a),
            ScalarOp::TrailingZeros => self.builder.ins().ctz(a),
            _ => unreachable!("the conformance suite covers every op"),
        };
        resize(self.builder, count, types::I32, false)
    }

    fn equals(&mut self, value: ir::Value, number: i128) -> ir::Value {
        let number = constant(self.builder, self.builder.func.dfg.value_type(value), number as u64);
        self.compare(IntCC::Equal, value, number)
    }

    fn overflows(&mut self, op: ScalarOp, ty: Scalar, a: ir::Value, b: ir::Value) -> ir::Value {
        let ins = self.builder.ins();
        match (op, ty.is_signed()) {
            (ScalarOp::Add, true) => ins.sadd_overflow(a, b).1,
            (ScalarOp::Add, false) => ins.uadd_overflow(a, b).1,
            (ScalarOp::Sub, true) => ins.ssub_overflow(a, b).1,
            (ScalarOp::Sub, false) => ins.usub_overflow(a, b).1,
            (ScalarOp::Mul, true) => ins.smul_overflow(a, b).1,
            (ScalarOp::Mul, false) => ins.umul_overflow(a, b).1,
            // As an unsigned number, a negative amount is too large as well.
            (ScalarOp::Shl | ScalarOp::Shr, _) => {
                ins.icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, b, i64::from(ty.bits()))
            }
            _ => self.equals(a, ty.int_range().0),
        }
    }

    fn check_division(&mut self, op: ScalarOp, ty: Scalar, dividend: ir::Value, divisor: ir::Value) {
        if self.constant_of(divisor).is_some_and(|bits| !matches!(Literal::from_bits(ty, bits).as_int(), Some(0 | -1)))
        {
            return;
        }
        let is_zero = self.equals(divisor, 0);
        self.fault_if(is_zero, Fault::ZeroDivisor(op));
        if ty.is_signed() {
            let (is_least, is_minus_one) = (self.equals(dividend, ty.int_range().0), self.equals(divisor, -1));
            let overflows = self.builder.ins().band(is_least, is_minus_one);
            self.fault_if(overflows, Fault::Overflow(op));
        }
    }

    pub fn cast(&mut self, value: ir::Value, from: Scalar, to: Scalar) -> ir::Value {
        let target = machine_type(to);
        match (from, to) {
            _ if from == to => value,
            (Scalar::F32, Scalar::F64) => self.builder.ins().fpromote(target, value),
            (Scalar::F64, Scalar::F32) => self.builder.ins().fdemote(target, value),
            (Scalar::U64, _) if to.is_float() => self.builder.ins().fcvt_from_uint(target, value),
            _ if to.is_float() => {
                let wide = resize(self.builder, value, types::I64, from.is_signed());
                self.builder.ins().fcvt_from_sint(target, wide)
            }
            (_, Scalar::U64) if from.is_float() => self.builder.ins().fcvt_to_uint_sat(target, value),
            _ if from.is_float() => {
                let (min, max) = to.int_range();
                let (wide, min, max) = (
                    self.builder.ins().fcvt_to_sint_sat(types::I64, value),
                    self.word(min as u64),
                    self.word(max as u64),
                );
                let above = self.builder.ins().smax(wide, min);
                let clamped = self.builder.ins().smin(above, max);
                resize(self.builder, clamped, target, true)
            }
            (_, Scalar::Char) => {
                let code = resize(self.builder, value, target, from.is_signed());
                self.valid_char(code)
            }
            _ => resize(self.builder, value, target, from.is_signed()),
        }
    }

    /// Rust code may be handed the result, and relies on its being a `char`.
    fn valid_char(&mut self, code: ir::Value) -> ir::Value {
        const SURROGATES: std::ops::Range<i64> = 0xd800..0xe000;
        let past_start = self.builder.ins().iadd_imm_s(code, -SURROGATES.start);
        let is_surrogate =
            self.builder.ins().icmp_imm_u(IntCC::UnsignedLessThan, past_start, SURROGATES.end - SURROGATES.start);
        let is_too_large = self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, code, char::MAX as i64);
        let is_invalid = self.builder.ins().bor(is_surrogate, is_too_large);
        let replacement = constant(self.builder, types::I32, char::REPLACEMENT_CHARACTER.into());
        self.builder.ins().select(is_invalid, replacement, code)
    }
}
