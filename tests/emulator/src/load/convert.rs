//! Moves and conversions.

use super::float::ROUNDINGS;
use super::operands::{FIELD, MOVE, NUMBERS, exactly};
use super::rounding::{direct, nearest, single_bits, value};
use super::tokens::Operand;
use super::{Decoder, Parsed};
use crate::code::{Kind, Lanewise, Mode, Rounding, Source, Type, lanewise};

const INTEGER_ROUNDINGS: [(&str, Rounding); 4] =
    [("rni", Rounding::Nearest), ("rzi", Rounding::Zero), ("rmi", Rounding::Down), ("rpi", Rounding::Up)];

fn whole(bits: u64, mode: Mode) -> f64 {
    let x = value(bits, mode.from);
    match mode.rounding {
        Rounding::Nearest => x.round_ties_even(),
        Rounding::Zero => x.trunc(),
        Rounding::Down => x.floor(),
        Rounding::Up => x.ceil(),
    }
}

fn float_to_integer(bits: u64, mode: Mode) -> u64 {
    match whole(bits, mode) {
        x if x.is_nan() && (mode.from.bits == 64 || mode.to.bits == 64) => 1 << (mode.to.bits - 1),
        x => mode.to.saturate(x as i128),
    }
}

fn integer_to_float(bits: u64, mode: Mode) -> u64 {
    let wide = mode.from.extend(bits);
    let rounded = match (mode.from.is_signed(), mode.to.bits) {
        (true, 32) => single_bits(wide as i64 as f32),
        (false, 32) => single_bits(wide as f32),
        (true, _) => (wide as i64 as f64).to_bits(),
        (false, _) => (wide as f64).to_bits(),
    };
    if mode.rounding == Rounding::Nearest {
        return rounded;
    }
    direct(rounded, mode.from.integer(bits).cmp(&(value(rounded, mode.to) as i128)), mode)
}

fn float_to_float(bits: u64, mode: Mode) -> u64 {
    let exact = value(bits, mode.from);
    let rounded = nearest(exact, mode.to);
    exact.partial_cmp(&value(rounded, mode.to)).map_or(rounded, |order| direct(rounded, order, mode))
}

impl<'a> Decoder<'a> {
    pub fn mov(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let ty = self.ty(&[Kind::Bits, Kind::Unsigned, Kind::Signed, Kind::Float, Kind::Predicate], 16)?;
        let part = |parts: &[Operand]| match parts.len() {
            count @ (2 | 4) if ty.kind == Kind::Bits && ty.bytes() >= count => {
                Ok(Type { bits: ty.bits / count as u8, ..ty })
            }
            _ => Err("these operands cannot be packed"),
        };
        match exactly(operands)? {
            [to, Operand::List(parts)] => {
                let part = part(parts)?;
                let sources = parts.iter().map(|operand| self.source(operand, part)).collect::<Parsed<Vec<_>>>()?;
                self.finish(
                    to,
                    Mode::new(part, ty),
                    &sources,
                    lanewise!(|a, b, c, d; mode| {
                        let width = mode.from.bits % 64;
                        ((d << width | c) << width | b) << width | a
                    }),
                )
            }
            [Operand::List(parts), from] => {
                let (part, from) = (part(parts)?, self.source(from, ty)?);
                let mut places = parts.iter().zip(0..);
                places.try_for_each(|(to, place)| {
                    self.finish(to, Mode::from(part).with(place * part.bits), &[from], FIELD)
                })
            }
            _ => self.plain(operands, &[ty], ty, MOVE),
        }
    }

    pub fn cvt(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let [target, source] = exactly(operands)?;
        let (from, to) = (self.ty(NUMBERS, 8)?, self.ty(NUMBERS, 8)?);
        let mut mode = Mode::new(from, to);
        let mut sources =
            [if from.kind == Kind::Float { self.source(source, from)? } else { self.wide_source(source, from)? }];
        let (flushed, saturates) = (self.flush_sources(from, &mut sources), self.flag("sat"));
        if to.kind == Kind::Float {
            let function: Lanewise = if from.kind != Kind::Float {
                mode.rounding = self.choice(&ROUNDINGS)?;
                lanewise!(|a; mode| integer_to_float(a, mode))
            } else if let Some(rounding) = (from == to).then(|| self.option(&INTEGER_ROUNDINGS)).flatten() {
                mode.rounding = rounding;
                lanewise!(|a; mode| nearest(whole(a, mode), mode.to))
            } else {
                if to.bits < from.bits {
                    mode.rounding = self.choice(&ROUNDINGS)?;
                }
                lanewise!(|a; mode| float_to_float(a, mode))
            };
            let flushes = to.bits == 32 && (flushed || self.flag("ftz"));
            return self.finish_float(target, mode, &sources, function, [flushes, saturates]);
        }
        let function: Lanewise = if from.kind == Kind::Float {
            mode.rounding = self.choice(&INTEGER_ROUNDINGS)?;
            lanewise!(|a; mode| float_to_integer(a, mode))
        } else if saturates {
            lanewise!(|a; mode| mode.to.saturate(mode.from.integer(a)))
        } else {
            FIELD
        };
        let (register, own) = self.wide_target(target, to)?;
        self.compute(register, mode, &sources, function);
        if own != to && to.is_signed() {
            self.compute(register, Mode::new(to, own), &[Source::Register(register)], FIELD);
        }
        Ok(())
    }
}
