//! Scalar ops and casts, with Rust's meaning where PTX has another.
//!
//! Float arithmetic names its rounding, which keeps the assembler from fusing a product into a sum.

use overdub_ir::Scalar::{Bool, Char, F32, F64, I32, I64, U32, U64};
use overdub_ir::{Fault, Inst, Literal, Overflow, Scalar, ScalarOp};

use super::Emitter;
use super::code::{Operand, op, suffix, untyped};
use super::failure::Cause;

/// The bits of the register that holds an integer.
fn held_bits(ty: Scalar) -> u32 {
    ty.bits().max(32)
}

impl Emitter<'_> {
    pub(super) fn bitcast(&mut self, value: &Operand, to: Scalar) -> Operand {
        let (value, b) = (self.code.in_register(value), untyped(to));
        op!(self.code, to, "mov.{b}", value)
    }

    /// The low bits of a register as the integer `ty`, extended.
    fn wrapped(&mut self, value: &Operand, ty: Scalar) -> Operand {
        match ty.bits() {
            32.. => value.retyped(ty),
            bits if ty.is_signed() => op!(self.code, ty, "bfe.s32", value, 0, bits),
            bits => op!(self.code, ty, "and.b32", value, (1 << bits) - 1),
        }
    }

    fn select(&mut self, condition: &Operand, a: &Operand, b: &Operand) -> Operand {
        if a.ty != Bool {
            let t = suffix(a.ty);
            return op!(self.code, a.ty, "selp.{t}", a, b, condition);
        }
        let differs = op!(self.code, Bool, "xor.pred", a, b);
        let flips = op!(self.code, Bool, "and.pred", differs, condition);
        op!(self.code, Bool, "xor.pred", b, flips)
    }

    pub(super) fn cast(&mut self, value: &Operand, to: Scalar) -> Operand {
        let from = value.ty;
        if from == to {
            return value.clone();
        }
        let (value, s, t) = (&self.code.in_register(value), suffix(from), suffix(to));
        match (from, to) {
            (Bool, _) => op!(self.code, to, "selp.{t}", 1, 0, value),
            (F32, F64) => op!(self.code, to, "cvt.f64.f32", value),
            (_, F32 | F64) => op!(self.code, to, "cvt.rn.{t}.{s}", value),
            (F32 | F64, _) => {
                let mut whole = op!(self.code, to, "cvt.rzi.{t}.{s}", value);
                if to.bits() < 32 {
                    whole = op!(self.code, to, "min.{t}", whole, to.int_range().1);
                    whole = op!(self.code, to, "max.{t}", whole, to.int_range().0);
                }
                let is_nan = op!(self.code, Bool, "setp.nan.{s}", value, value);
                op!(self.code, to, "selp.{t}", 0, whole, is_nan)
            }
            (_, Char) => {
                let code = self.cast(value, U32);
                // This moves the surrogates to the bottom, from where they wrap to the top.
                let moved = op!(self.code, U32, "xor.b32", code, 0xd800);
                let moved = op!(self.code, U32, "sub.u32", moved, 0x800);
                let is_valid = op!(self.code, Bool, "setp.lt.u32", moved, 0x11_0000 - 0x800);
                op!(self.code, Char, "selp.u32", code, u32::from(char::REPLACEMENT_CHARACTER), is_valid)
            }
            _ if held_bits(from) < held_bits(to) && from.is_signed() => op!(self.code, to, "cvt.s64.s32", value),
            _ if held_bits(from) < held_bits(to) => op!(self.code, to, "cvt.u64.u32", value),
            _ if held_bits(from) > held_bits(to) => {
                let low = op!(self.code, U32, "cvt.u32.u64", value);
                self.wrapped(&low, to)
            }
            _ => self.wrapped(value, to),
        }
    }

    pub(super) fn scalar_op(&mut self, inst: Inst) -> Operand {
        use ScalarOp::*;
        let source = self.function.op(inst);
        let (op, operands) = (source.scalar().expect("the op is scalar"), self.all(&source.operands()));
        let (a, b, name) = (&operands[0], &operands[operands.len().min(2) - 1], op.name());
        match op {
            Unlikely => a.clone(),
            Select => self.select(a, b, &operands[2]),
            ToBits => self.bitcast(a, a.ty.unsigned()),
            FromBits => self.bitcast(a, if a.ty == U32 { F32 } else { F64 }),
            Eq | Ne | Lt | Le | Gt | Ge => {
                let [a, b] = [a, b].map(|own| if own.ty == Bool { self.cast(own, U32) } else { own.clone() });
                let (unordered, t) = (if op == Ne && a.ty.is_float() { "u" } else { "" }, suffix(a.ty));
                op!(self.code, Bool, "setp.{name}{unordered}.{t}", a, b)
            }
            And | Or | Xor => {
                let t = untyped(a.ty);
                op!(self.code, a.ty, "{name}.{t}", a, b)
            }
            Not if a.ty == Bool => op!(self.code, Bool, "not.pred", a),
            _ if a.ty.is_float() => self.float_op(inst, op, &operands),
            Add | Sub | Mul => self.arithmetic(inst, op, op, [a, b]),
            Neg => self.arithmetic(inst, Sub, op, [&Operand::int(a.ty, 0), a]),
            Abs => {
                let (negated, t) = (self.arithmetic(inst, Sub, op, [&Operand::int(a.ty, 0), a]), suffix(a.ty));
                op!(self.code, a.ty, "max.{t}", a, negated)
            }
            Div | Rem => self.division(inst, op, [a, b]),
            Shl | Shr => self.shift(inst, op, [a, b]),
            _ => self.integer_op(op, [a, b]),
        }
    }

    fn float_op(&mut self, inst: Inst, op: ScalarOp, operands: &[Operand]) -> Operand {
        use ScalarOp::*;
        let (ty, t, name) = (operands[0].ty, suffix(operands[0].ty), op.name());
        // `min` orders the two zeros, where Rust's keeps the first. Beside any other constant they agree.
        let is_plain =
            |&value: &_| self.function.literal(value).and_then(Literal::as_float).is_some_and(|x| x.abs() > 0.0);
        let opcode = match op {
            Add | Sub | Mul | Div | Sqrt => format!("{name}.rn.{t}"),
            MulAdd => format!("fma.rn.{t}"),
            Floor => format!("cvt.rmi.{t}.{t}"),
            Ceil => format!("cvt.rpi.{t}.{t}"),
            Trunc => format!("cvt.rzi.{t}.{t}"),
            RoundTiesEven => format!("cvt.rni.{t}.{t}"),
            Copysign => return op!(self.code, ty, "copysign.{t}", operands[1], operands[0]),
            Min | Max if !self.function.op(inst).operands().iter().any(is_plain) => {
                let (a, b, order) = (&operands[0], &operands[1], if op == Min { "lt" } else { "gt" });
                let is_nan = op!(self.code, Bool, "setp.nan.{t}", a, a);
                let takes_b = op!(self.code, Bool, "setp.{order}.or.{t}", b, a, is_nan);
                return self.select(&takes_b, b, a);
            }
            Neg | Abs | Min | Max => format!("{name}.{t}"),
            _ => unreachable!("`{name}` was expanded"),
        };
        self.code.op(ty, &opcode, &operands.iter().map(Operand::to_string).collect::<Vec<_>>())
    }

    /// `Add`, `Sub` or `Mul`. An overflow is reported as that of `blamed`.
    fn arithmetic(&mut self, inst: Inst, op: ScalarOp, blamed: ScalarOp, [a, b]: [&Operand; 2]) -> Operand {
        let (ty, t, bits) = (a.ty, suffix(a.ty), untyped(a.ty));
        let name = if op == ScalarOp::Mul { "mul.lo" } else { op.name() };
        let whole = match (op == ScalarOp::Mul).then(|| self.second_constant(inst)).flatten() {
            Some(factor) => self.scaled(a, factor),
            None => op!(self.code, ty, "{name}.{t}", a, b),
        };
        let result = self.wrapped(&whole, ty);
        if self.function.overflow(inst) == Overflow::Wrap {
            return result;
        }
        let overflows = match op {
            _ if ty.bits() < 32 => op!(self.code, Bool, "setp.ne.{t}", whole, result),
            ScalarOp::Mul => {
                let high = op!(self.code, ty, "mul.hi.{t}", a, b);
                let fill = if ty.is_signed() {
                    op!(self.code, ty, "shr.{t}", result, ty.bits() - 1)
                } else {
                    Operand::int(ty, 0)
                };
                op!(self.code, Bool, "setp.ne.{bits}", high, fill)
            }
            _ if ty.is_signed() => {
                let direction = if op == ScalarOp::Add { "lt" } else { "gt" };
                let should_fall = op!(self.code, Bool, "setp.{direction}.{t}", b, 0);
                op!(self.code, Bool, "setp.lt.xor.{t}", result, a, should_fall)
            }
            ScalarOp::Add => op!(self.code, Bool, "setp.lt.{t}", result, a),
            _ => op!(self.code, Bool, "setp.lt.{t}", a, b),
        };
        self.fail_if(inst, format_args!("{overflows}"), Cause::Fault(Fault::Overflow(blamed)), &[]);
        result
    }

    /// The assembler folds a shift into an address, but not a product.
    pub(super) fn scaled(&mut self, a: &Operand, factor: i128) -> Operand {
        let (t, bits) = (suffix(a.ty), untyped(a.ty));
        match factor.count_ones() {
            1 if factor > 0 => op!(self.code, a.ty, "shl.{bits}", a, factor.ilog2()),
            _ => op!(self.code, a.ty, "mul.lo.{t}", a, Operand::int(a.ty, factor)),
        }
    }

    fn second_constant(&self, inst: Inst) -> Option<i128> {
        self.function.literal(self.function.op(inst).operands()[1])?.as_int()
    }

    fn division(&mut self, inst: Inst, op: ScalarOp, [a, b]: [&Operand; 2]) -> Operand {
        let (ty, t, name, known) = (a.ty, suffix(a.ty), op.name(), self.second_constant(inst));
        if let Some(divisor) = known.filter(|&divisor| ty.is_unsigned() && divisor.count_ones() == 1) {
            let bits = untyped(ty);
            return match op {
                ScalarOp::Div => op!(self.code, ty, "shr.{t}", a, divisor.ilog2()),
                _ => op!(self.code, ty, "and.{bits}", a, Operand::int(ty, divisor - 1)),
            };
        }
        // The assembler rejects a division by a constant zero, even where it is never reached.
        if known == Some(0) {
            self.fail(inst, "", Cause::Fault(Fault::ZeroDivisor(op)), &[]);
            return b.clone();
        }
        if known.is_none() {
            let is_zero = op!(self.code, Bool, "setp.eq.{t}", b, 0);
            self.fail_if(inst, format_args!("{is_zero}"), Cause::Fault(Fault::ZeroDivisor(op)), &[]);
        }
        if ty.is_signed() && known.is_none_or(|divisor| divisor == -1) {
            let is_least = op!(self.code, Bool, "setp.eq.{t}", a, Operand::int(ty, ty.int_range().0));
            let overflows = op!(self.code, Bool, "setp.eq.and.{t}", b, -1, is_least);
            self.fail_if(inst, format_args!("{overflows}"), Cause::Fault(Fault::Overflow(op)), &[]);
        }
        op!(self.code, ty, "{name}.{t}", a, b)
    }

    fn shift(&mut self, inst: Inst, op: ScalarOp, [a, b]: [&Operand; 2]) -> Operand {
        let (ty, bits, known) = (a.ty, i128::from(a.ty.bits()), self.second_constant(inst));
        if self.function.overflow(inst) == Overflow::Fail && known.is_none_or(|by| !(0..bits).contains(&by)) {
            let (by, unsigned) = (self.code.in_register(b), suffix(b.ty.unsigned()));
            let overflows = op!(self.code, Bool, "setp.ge.{unsigned}", by, bits);
            self.fail_if(inst, format_args!("{overflows}"), Cause::Fault(Fault::Overflow(op)), &[]);
        }
        let by = known.map(|by| Operand::int(U32, by & (bits - 1))).unwrap_or_else(|| {
            let by = self.cast(b, U32);
            op!(self.code, U32, "and.b32", by, bits - 1)
        });
        let (t, b) = (suffix(ty), untyped(ty));
        if op == ScalarOp::Shr {
            return op!(self.code, ty, "shr.{t}", a, by);
        }
        let shifted = op!(self.code, ty, "shl.{b}", a, by);
        self.wrapped(&shifted, ty)
    }

    fn integer_op(&mut self, op: ScalarOp, [a, b]: [&Operand; 2]) -> Operand {
        use ScalarOp::*;
        let (ty, t, w, name) = (a.ty, suffix(a.ty), untyped(a.ty), op.name());
        let (bits, spare, u) = (ty.bits(), held_bits(ty) - ty.bits(), suffix(ty.unsigned()));
        match op {
            Min | Max => return op!(self.code, ty, "{name}.{t}", a, b),
            MulHigh if spare == 0 => return op!(self.code, ty, "mul.hi.{t}", a, b),
            MulHigh => {
                let product = op!(self.code, ty, "mul.lo.{t}", a, b);
                return op!(self.code, ty, "shr.{t}", product, bits);
            }
            _ => {}
        }
        let a = self.cast(a, ty.unsigned());
        let result = match op {
            CountOnes => return op!(self.code, U32, "popc.{w}", a),
            LeadingZeros => {
                let count = op!(self.code, U32, "clz.{w}", a);
                return op!(self.code, U32, "sub.u32", count, spare);
            }
            TrailingZeros => {
                let reversed = op!(self.code, ty, "brev.{w}", a);
                let count = op!(self.code, U32, "clz.{w}", reversed);
                return op!(self.code, U32, "min.u32", count, bits);
            }
            Not => op!(self.code, ty, "not.{w}", a),
            ReverseBits => {
                let reversed = op!(self.code, ty, "brev.{w}", a);
                op!(self.code, ty, "shr.{u}", reversed, spare)
            }
            SwapBytes if matches!(ty, I64 | U64) => {
                let (a, halves) = (self.code.in_register(&a), self.code.registers([I32; 2]));
                self.code.line(format_args!("mov.b64 {{{}, {}}}, {a}", halves[0], halves[1]));
                let [low, high] = [1, 0].map(|half| op!(self.code, U32, "prmt.b32", halves[half], 0, "0x0123"));
                op!(self.code, ty, "mov.b64", format!("{{{low}, {high}}}"))
            }
            SwapBytes => {
                let swapped = op!(self.code, ty, "prmt.b32", a, 0, "0x0123");
                op!(self.code, ty, "shr.u32", swapped, spare)
            }
            RotateLeft if bits == 32 => op!(self.code, ty, "shf.l.wrap.b32", a, a, b),
            RotateLeft => {
                let left = op!(self.code, U32, "and.b32", b, bits - 1);
                let right = op!(self.code, U32, "sub.u32", bits, left);
                let (high, low) = (op!(self.code, ty, "shl.{w}", a, left), op!(self.code, ty, "shr.{u}", a, right));
                op!(self.code, ty, "or.{w}", high, low)
            }
            _ => unreachable!("`{name}` has no form on integers"),
        };
        self.wrapped(&result, ty)
    }
}
