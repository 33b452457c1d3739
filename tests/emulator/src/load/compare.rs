//! Comparisons and selections.

use super::integer::LOGIC;
use super::operands::{MOVE, NOT, NUMBERS, VALUES};
use super::rounding::{single, value};
use super::tokens::Operand;
use super::{Decoder, Parsed};
use crate::code::{Kind, Lanewise, Mode, Source, Type, ZERO, lanewise};

// A comparison is the set of outcomes for which it holds.
const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

const EQUALITIES: [(&str, u8); 2] = [("eq", EQUAL), ("ne", LESS | GREATER)];
const ORDERS: [(&str, u8); 4] = [("lt", LESS), ("le", LESS | EQUAL), ("gt", GREATER), ("ge", GREATER | EQUAL)];
const UNSIGNED_ORDERS: [(&str, u8); 4] = [("lo", LESS), ("ls", LESS | EQUAL), ("hi", GREATER), ("hs", GREATER | EQUAL)];
const FLOAT_ORDERS: [(&str, u8); 8] = [
    ("equ", UNORDERED | EQUAL),
    ("neu", UNORDERED | LESS | GREATER),
    ("ltu", UNORDERED | LESS),
    ("leu", UNORDERED | LESS | EQUAL),
    ("gtu", UNORDERED | GREATER),
    ("geu", UNORDERED | GREATER | EQUAL),
    ("num", LESS | EQUAL | GREATER),
    ("nan", UNORDERED),
];

const SELECT: Lanewise = lanewise!(|a, b, condition| b ^ (a ^ b) & condition.wrapping_neg());

#[inline]
fn holds<T: PartialOrd>(a: T, b: T, outcomes: u8) -> u64 {
    let outcome = (u8::from(a < b) * LESS) | (u8::from(a == b) * EQUAL) | (u8::from(a > b) * GREATER);
    u64::from(outcomes & if outcome == 0 { UNORDERED } else { outcome } != 0)
}

fn comparison(ty: Type) -> Lanewise {
    match ty.kind {
        Kind::Float => lanewise!(|a, b; mode| holds(value(a, mode.from), value(b, mode.from), mode.choice)),
        _ => lanewise!(|a, b; mode| holds(a ^ mode.from.sign(), b ^ mode.from.sign(), mode.choice)),
    }
}

/// A decoded comparison, and the logic and predicate that it is then combined with.
struct Comparison {
    mode: Mode,
    sources: Vec<Source>,
    combination: Option<(Lanewise, Source)>,
}

impl<'a> Decoder<'a> {
    fn comparison(&mut self, operands: &[Operand<'a>]) -> Parsed<Comparison> {
        let ty = self.ty(VALUES, 16)?;
        let outcomes = (self.option(&EQUALITIES))
            .or_else(|| self.option(if ty.kind == Kind::Bits { &[] } else { &ORDERS }))
            .or_else(|| self.option(if ty.kind == Kind::Unsigned { &UNSIGNED_ORDERS } else { &[] }))
            .or_else(|| self.option(if ty.kind == Kind::Float { &FLOAT_ORDERS } else { &[] }))
            .ok_or("unknown modifier: this type has no such comparison")?;
        let logic = self.option(&LOGIC);
        let mut sources = self.sources(operands, &[ty, ty, Type::PREDICATE][..2 + usize::from(logic.is_some())])?;
        let combination = logic.and_then(|logic| Some((logic, sources.pop()?)));
        self.flush_sources(ty, &mut sources);
        Ok(Comparison { mode: Mode::new(ty, Type::PREDICATE).with(outcomes), sources, combination })
    }

    /// The comparison's result, or that of its opposite, in a scratch register.
    fn evaluate(&mut self, test: &Comparison, opposite: bool) -> Source {
        let mut result = self.step(test.mode, &test.sources, comparison(test.mode.from));
        if opposite {
            result = self.step(Type::PREDICATE, &[result], NOT);
        }
        test.combination.map_or(result, |(logic, other)| self.step(Type::PREDICATE, &[result, other], logic))
    }

    pub fn setp(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let test = self.comparison(operands)?;
        match operands[0].split() {
            (to, None) if test.combination.is_none() => {
                self.finish(to, test.mode, &test.sources, comparison(test.mode.from))
            }
            (to, other) => {
                let mut results = vec![(self.target(to, Type::PREDICATE)?, self.evaluate(&test, false))];
                if let Some(other) = other {
                    results.push((self.target(other, Type::PREDICATE)?, self.evaluate(&test, true)));
                }
                // The guard must last until the other is written.
                results.sort_by_key(|&(to, _)| self.guard.is_some_and(|guard| guard.0 == to));
                results.into_iter().for_each(|(to, result)| self.compute(to, Type::PREDICATE, &[result], MOVE));
                Ok(())
            }
        }
    }

    pub fn set(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let test = self.comparison(operands)?;
        let truth = self.choice(&[("u32", u32::MAX), ("s32", u32::MAX), ("f32", 1f32.to_bits())])?;
        let sources = [self.constant(truth.into()), ZERO, self.evaluate(&test, false)];
        self.finish(&operands[0], Type::U32, &sources, SELECT)
    }

    pub fn selp(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let ty = self.ty(VALUES, 16)?;
        self.plain(operands, &[ty, ty, Type::PREDICATE], ty, SELECT)
    }

    pub fn slct(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let (tested, ty) = (self.ty(NUMBERS, 32)?, self.ty(VALUES, 16)?);
        let mut sources = self.sources(operands, &[ty, ty, tested])?;
        self.flush_sources(tested, &mut sources[2..]);
        let mode = Mode::new(tested, Type::PREDICATE).with(GREATER | EQUAL);
        sources[2] = self.step(mode, &[sources[2], ZERO], comparison(tested));
        self.finish(&operands[0], ty, &sources, SELECT)
    }

    pub fn testp(&mut self, operands: &[Operand<'a>]) -> Parsed {
        use std::num::FpCategory;
        // Zero counts as normal.
        const NORMAL: u8 = 1;
        const SUBNORMAL: u8 = 2;
        const INFINITE: u8 = 4;
        const NAN: u8 = 8;
        let ty = self.ty(&[Kind::Float], 32)?;
        let classes = self.choice(&[
            ("finite", NORMAL | SUBNORMAL),
            ("infinite", INFINITE),
            ("number", !NAN),
            ("notanumber", NAN),
            ("normal", NORMAL),
            ("subnormal", SUBNORMAL),
        ])?;
        self.plain(operands, &[ty], Mode::new(ty, Type::PREDICATE).with(classes), lanewise!(|a; mode| {
            let class = match if mode.from.bits == 32 { single(a).classify() } else { f64::from_bits(a).classify() } {
                FpCategory::Zero | FpCategory::Normal => NORMAL,
                FpCategory::Subnormal => SUBNORMAL,
                FpCategory::Infinite => INFINITE,
                FpCategory::Nan => NAN,
            };
            u64::from(mode.choice & class != 0)
        }))
    }
}
