//! Integer arithmetic, logic and shifts.

use super::operands::{ADD, INTEGERS, MOVE, NOT};
use super::tokens::{Number, Operand};
use super::{Decoder, Parsed};
use crate::code::{Kind, Lanewise, Mode, Op, Register, Source, Type, ZERO, lanewise};

pub const LOGIC: [(&str, Lanewise); 3] =
    [("and", lanewise!(|a, b| a & b)), ("or", lanewise!(|a, b| a | b)), ("xor", lanewise!(|a, b| a ^ b))];

/// The low half of a product, or all of it if the result is twice as wide, plus a third operand.
const MULTIPLY_ADD: Lanewise =
    lanewise!(|a, b, c; mode| mode.from.extend(a).wrapping_mul(mode.from.extend(b)).wrapping_add(c));
const MULTIPLY_HIGH_ADD: Lanewise = lanewise!(|a, b, c; mode| {
    ((mode.from.integer(a).wrapping_mul(mode.from.integer(b)) >> mode.from.bits) as u64).wrapping_add(c)
});

fn low_bits(count: u64) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

#[inline]
fn shift_left(value: u64, count: u64) -> u64 {
    if count < 64 { value << count } else { 0 }
}

#[inline]
fn shift_right(value: u64, count: u64, ty: Type) -> u64 {
    match count {
        _ if ty.is_signed() => (ty.extend(value) as i64 >> count.min(63)) as u64,
        0..64 => value >> count,
        _ => 0,
    }
}

fn extract(value: u64, start: u64, length: u64, ty: Type) -> u64 {
    let field = shift_right(value, start, ty);
    let is_negative = ty.is_signed() && length > 0 && field >> (length - 1).min(63) & 1 == 1;
    if is_negative { field | !low_bits(length) } else { field & low_bits(length) }
}

/// The place of the highest bit that is not a sign bit, or with `as_shift` its distance from the top.
fn highest_bit(value: u64, ty: Type, as_shift: bool) -> u64 {
    match if value & ty.sign() == 0 { value } else { !value & ty.mask() }.checked_ilog2() {
        None => u64::MAX,
        Some(place) if as_shift => u64::from(ty.bits) - 1 - u64::from(place),
        Some(place) => place.into(),
    }
}

fn permute(bytes: u64, selectors: u64) -> u64 {
    (0..4).fold(0, |result, place| {
        let selector = selectors >> (4 * place);
        let byte = (bytes >> (8 * (selector & 7))) as i8;
        result | u64::from(if selector & 8 == 0 { byte } else { byte >> 7 } as u8) << (8 * place)
    })
}

fn look_up(table: u8, [a, b, c]: [u64; 3]) -> u64 {
    let literal = |value: u64, wanted: u8| if wanted == 0 { !value } else { value };
    let rows = (0..8).filter(|row| table >> row & 1 == 1);
    rows.fold(0, |result, row| result | literal(a, row & 4) & literal(b, row & 2) & literal(c, row & 1))
}

impl<'a> Decoder<'a> {
    pub fn integer(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        match opcode {
            "add" | "sub" | "addc" | "subc" => self.sum(opcode, operands),
            "mul" | "mad" | "madc" => self.product(opcode, operands),
            "div" | "rem" => self.quotient(opcode, operands),
            "min" | "max" | "sad" => {
                let ty = self.ty(INTEGERS, 16)?;
                let (count, function): (_, Lanewise) = match opcode {
                    "min" => {
                        (2, lanewise!(|a, b; mode| if a ^ mode.from.sign() < b ^ mode.from.sign() { a } else { b }))
                    }
                    "max" => {
                        (2, lanewise!(|a, b; mode| if a ^ mode.from.sign() > b ^ mode.from.sign() { a } else { b }))
                    }
                    _ => (
                        3,
                        lanewise!(|a, b, c; mode| (a ^ mode.from.sign()).abs_diff(b ^ mode.from.sign()).wrapping_add(c)),
                    ),
                };
                self.plain(operands, &[ty; 3][..count], ty, function)
            }
            "abs" | "neg" => {
                let ty = self.ty(&[Kind::Signed], 16)?;
                let function: Lanewise = match opcode {
                    "abs" => lanewise!(|a; mode| (mode.from.extend(a) as i64).unsigned_abs()),
                    _ => lanewise!(|a| a.wrapping_neg()),
                };
                self.plain(operands, &[ty], ty, function)
            }
            _ => self.bitwise(opcode, operands),
        }
    }

    fn bitwise(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        const COUNT: Type = Type::U32;
        if let Some(&(_, function)) = LOGIC.iter().find(|entry| entry.0 == opcode) {
            let ty = self.ty(&[Kind::Bits, Kind::Predicate], 16)?;
            return self.plain(operands, &[ty, ty], ty, function);
        }
        let ty = match opcode {
            "not" => self.ty(&[Kind::Bits, Kind::Predicate], 16)?,
            "cnot" | "shl" => self.ty(&[Kind::Bits], 16)?,
            "shr" => self.ty(&[Kind::Bits, Kind::Unsigned, Kind::Signed], 16)?,
            "popc" | "clz" | "brev" | "bfi" => self.ty(&[Kind::Bits], 32)?,
            "bfe" | "bfind" => self.ty(INTEGERS, 32)?,
            "shf" | "prmt" | "lop3" => self.required("b32").map(|()| Type::U32)?,
            _ => return Err(format!("unknown instruction `{opcode}`")),
        };
        let (same, counted) = (Mode::from(ty), Mode::new(ty, COUNT));
        let (types, mode, function): (&[Type], Mode, Lanewise) = match opcode {
            "not" => (&[ty], same, NOT),
            "cnot" => (&[ty], same, lanewise!(|a| u64::from(a == 0))),
            "shl" => (&[ty, COUNT], same, lanewise!(|a, b| shift_left(a, b))),
            "shr" => (&[ty, COUNT], same, lanewise!(|a, b; mode| shift_right(a, b, mode.from))),
            "popc" => (&[ty], counted, lanewise!(|a| a.count_ones().into())),
            "clz" => {
                (&[ty], counted, lanewise!(|a; mode| u64::from(a.leading_zeros() + u32::from(mode.from.bits) - 64)))
            }
            "brev" => (&[ty], same, lanewise!(|a; mode| a.reverse_bits() >> (64 - mode.from.bits))),
            "bfind" => {
                let mode = counted.with(self.flag("shiftamt").into());
                (&[ty], mode, lanewise!(|a; mode| highest_bit(a, mode.from, mode.choice == 1)))
            }
            "bfe" => (&[ty, COUNT, COUNT], same, lanewise!(|a, b, c; mode| extract(a, b & 255, c & 255, mode.from))),
            "bfi" => (
                &[ty, ty, COUNT, COUNT],
                same,
                lanewise!(|a, b, start, length| {
                    let field = shift_left(low_bits(length & 255), start & 255);
                    shift_left(a, start & 255) & field | b & !field
                }),
            ),
            "shf" => {
                let mode = same.with(self.choice(&[("wrap", 0), ("clamp", 1)])?);
                fn count(count: u64, mode: Mode) -> u64 {
                    if mode.choice == 0 { count % 32 } else { count.min(32) }
                }
                let left: Lanewise = lanewise!(|a, b, c; mode| (b << 32 | a) << count(c, mode) >> 32);
                let right: Lanewise = lanewise!(|a, b, c; mode| (b << 32 | a) >> count(c, mode));
                (&[ty; 3], mode, self.choice(&[("l", left), ("r", right)])?)
            }
            "prmt" => (&[ty; 3], same, lanewise!(|a, b, c| permute(b << 32 | a, c))),
            _ => {
                let Some((&Operand::Number(Number::Integer(table @ 0..256)), operands)) = operands.split_last() else {
                    return Err("expected a table of 8 bits".into());
                };
                let function: Lanewise = lanewise!(|a, b, c; mode| look_up(mode.choice, [a, b, c]));
                return self.plain(operands, &[ty; 3], same.with(table as u8), function);
            }
        };
        self.plain(operands, types, mode, function)
    }

    fn sum(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        let ty = self.ty(INTEGERS, 16)?;
        let (subtracts, takes_carry) = (opcode.starts_with("sub"), opcode.ends_with('c'));
        if takes_carry || self.modifiers.contains(&"cc") {
            let sources = self.sources(operands, &[ty, ty])?;
            return self.carry_chain(&operands[0], ty, [sources[0], sources[1]], subtracts, takes_carry);
        }
        let saturates = ty.is_signed() && ty.bits == 32 && self.flag("sat");
        let function: Lanewise = match (subtracts, saturates) {
            (false, false) => ADD,
            (true, false) => lanewise!(|a, b| a.wrapping_sub(b)),
            (false, true) => lanewise!(|a, b| (a as i32).saturating_add(b as i32) as u64),
            (true, true) => lanewise!(|a, b| (a as i32).saturating_sub(b as i32) as u64),
        };
        self.plain(operands, &[ty, ty], ty, function)
    }

    fn carry_flag(&mut self) -> Register {
        let flag = self.carry.unwrap_or_else(|| self.new_rows(1));
        *self.carry.insert(flag)
    }

    fn carry_chain(
        &mut self,
        to: &Operand<'a>,
        ty: Type,
        [a, b]: [Source; 2],
        subtracts: bool,
        takes_carry: bool,
    ) -> Parsed {
        fn exact([a, b, carry]: [u64; 3], mode: Mode) -> i128 {
            let other = i128::from(b) + i128::from(carry);
            i128::from(a) + if mode.choice == 1 { -other } else { other }
        }
        let (flag, mode) = (self.carry_flag(), Mode::from(ty).with(subtracts.into()));
        let sources = [a, b, if takes_carry { Source::Register(flag) } else { ZERO }];
        let value = self.step(mode, &sources, lanewise!(|a, b, c; mode| exact([a, b, c], mode) as u64));
        if self.flag("cc") {
            self.compute(
                flag,
                mode,
                &sources,
                lanewise!(|a, b, c; mode| (exact([a, b, c], mode) >> mode.from.bits) as u64 & 1),
            );
        }
        self.finish(to, ty, &[value], MOVE)
    }

    fn product(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        let ty = self.ty(INTEGERS, 16)?;
        let (function, result) = if ty.bits < 64 && self.flag("wide") {
            (MULTIPLY_ADD, Type { bits: ty.bits * 2, ..ty })
        } else {
            (self.choice(&[("lo", MULTIPLY_ADD), ("hi", MULTIPLY_HIGH_ADD)])?, ty)
        };
        let sources = self.sources(operands, &[ty, ty, result][..if opcode == "mul" { 2 } else { 3 }])?;
        if result == ty && (opcode == "madc" || opcode == "mad" && self.modifiers.contains(&"cc")) {
            let product = self.step(ty, &sources[..2], function);
            return self.carry_chain(&operands[0], ty, [product, sources[2]], false, opcode == "madc");
        }
        self.finish(&operands[0], Mode::new(ty, result), &sources, function)
    }

    fn quotient(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        let ty = self.ty(INTEGERS, 16)?;
        let sources = self.sources(operands, &[ty, ty])?;
        let unspecified = self.step(
            ty,
            &sources,
            lanewise!(|a, b; mode| {
                u64::from(b == 0 || mode.from.is_signed() && a == mode.from.sign() && b == mode.from.mask())
            }),
        );
        self.emit(Op::FailIf(unspecified, "division by zero, or of the least integer by -1, has no specified result"));
        let function: Lanewise = match (opcode, ty.is_signed()) {
            ("div", false) => lanewise!(|a, b| a / b),
            ("div", true) => lanewise!(|a, b; mode| (mode.from.extend(a) as i64 / mode.from.extend(b) as i64) as u64),
            (_, false) => lanewise!(|a, b| a % b),
            (_, true) => lanewise!(|a, b; mode| (mode.from.extend(a) as i64 % mode.from.extend(b) as i64) as u64),
        };
        self.finish(&operands[0], ty, &sources, function)
    }
}
