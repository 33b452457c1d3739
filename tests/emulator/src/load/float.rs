//! Floating-point arithmetic. An approximate instruction gives a value within its stated error, not a device's bits.

use super::rounding::{self, SINGLE_NAN, double, flush, nearest, single, single_bits, value};
use super::tokens::Operand;
use super::{Decoder, Parsed};
use crate::code::{Kind, Lanewise, Mode, Rounding, Source, Type, lanewise};

pub const ROUNDINGS: [(&str, Rounding); 4] =
    [("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)];

pub const FLUSH: Lanewise = lanewise!(|a| flush(a));

const SATURATE: Lanewise = lanewise!(|a; mode| {
    let x = value(a, mode.from);
    if x > 0.0 { nearest(x.min(1.0), mode.to) } else { 0 }
});

/// The NaN of an instruction that does not say which it gives. It keeps neither the sign nor the payload.
fn any_nan(ty: Type) -> u64 {
    if ty.bits == 32 { SINGLE_NAN } else { u64::MAX >> 1 }
}

/// The lesser, or with a choice of 1 the greater. A number wins over a NaN, and -0 is less than +0.
#[inline]
fn extreme(a: u64, b: u64, mode: Mode) -> u64 {
    match (value(a, mode.from), value(b, mode.from)) {
        (x, y) if x.is_nan() && y.is_nan() => any_nan(mode.from),
        (x, _) if x.is_nan() => b,
        (x, y) if y.is_nan() || x.total_cmp(&y).is_lt() == (mode.choice == 0) => a,
        _ => b,
    }
}

/// An operation that is rounded to the nearest float.
fn to_nearest(opcode: &str, ty: Type) -> Lanewise {
    match (opcode, ty.bits) {
        ("add", 32) => lanewise!(|a, b| single_bits(single(a) + single(b))),
        ("add", _) => lanewise!(|a, b| (double(a) + double(b)).to_bits()),
        ("sub", 32) => lanewise!(|a, b| single_bits(single(a) - single(b))),
        ("sub", _) => lanewise!(|a, b| (double(a) - double(b)).to_bits()),
        ("mul", 32) => lanewise!(|a, b| single_bits(single(a) * single(b))),
        ("mul", _) => lanewise!(|a, b| (double(a) * double(b)).to_bits()),
        ("div", 32) => lanewise!(|a, b| single_bits(single(a) / single(b))),
        ("div", _) => lanewise!(|a, b| (double(a) / double(b)).to_bits()),
        ("rcp", _) => lanewise!(|a; mode| nearest(value(a, mode.from).recip(), mode.to)),
        ("sqrt", _) => lanewise!(|a; mode| nearest(value(a, mode.from).sqrt(), mode.to)),
        (_, 32) => lanewise!(|a, b, c| single_bits(single(a).mul_add(single(b), single(c)))),
        _ => lanewise!(|a, b, c| double(a).mul_add(double(b), double(c)).to_bits()),
    }
}

fn directed(opcode: &str) -> Lanewise {
    match opcode {
        "add" => lanewise!(|a, b; m| rounding::fma(value(a, m.from), 1.0, value(b, m.from), m)),
        "sub" => lanewise!(|a, b; m| rounding::fma(value(b, m.from), -1.0, value(a, m.from), m)),
        "mul" => lanewise!(|a, b; m| rounding::multiply(value(a, m.from), value(b, m.from), m)),
        "div" => lanewise!(|a, b; m| rounding::divide(value(a, m.from), value(b, m.from), m)),
        "rcp" => lanewise!(|a; m| rounding::divide(1.0, value(a, m.from), m)),
        "sqrt" => lanewise!(|a; m| rounding::square_root(value(a, m.from), m)),
        _ => lanewise!(|a, b, c; m| rounding::fma(value(a, m.from), value(b, m.from), value(c, m.from), m)),
    }
}

type Unary = fn(f64) -> f64;

const APPROXIMATE: [(&str, Unary); 8] = [
    ("rcp", f64::recip),
    ("rsqrt", |x| x.sqrt().recip()),
    ("sqrt", f64::sqrt),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("lg2", f64::log2),
    ("ex2", f64::exp2),
    ("tanh", f64::tanh),
];

/// `rcp` and `rsqrt` with `.approx.ftz.f64` read and write the high 32 bits alone.
fn coarse(bits: u64, function: Unary) -> u64 {
    let high = |x: f64| double(x.to_bits() & if x.is_subnormal() { 1 << 63 } else { u64::MAX << 32 });
    let result = function(high(double(bits)));
    if result.is_nan() || double(bits).is_nan() { SINGLE_NAN << 32 } else { high(result).to_bits() }
}

impl<'a> Decoder<'a> {
    pub fn float(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        let mut mode = Mode::from(self.ty(&[Kind::Float], 32)?);
        let (ty, is_single) = (mode.from, mode.from.bits == 32);
        let approximation = APPROXIMATE.iter().position(|entry| entry.0 == opcode);
        let (count, function): (usize, Lanewise) = match (opcode, approximation) {
            (_, Some(index)) if (is_single || index < 2) && self.flag("approx") => {
                mode.choice = index as u8;
                if !is_single && self.flag("ftz") {
                    (1, lanewise!(|a; mode| coarse(a, APPROXIMATE[mode.choice as usize].1)))
                } else {
                    (1, lanewise!(|a; mode| nearest(APPROXIMATE[mode.choice as usize].1(value(a, mode.from)), mode.to)))
                }
            }
            ("div", _) if is_single && self.flag("full") => (2, to_nearest(opcode, ty)),
            ("div", _) if is_single && self.flag("approx") => (
                2,
                lanewise!(|a, b| {
                    let (a, b) = (single(a), single(b));
                    single_bits(if b.recip().is_subnormal() { a * (0.0 * b.signum()) } else { a / b })
                }),
            ),
            ("add" | "sub" | "mul" | "fma" | "mad" | "div" | "rcp" | "sqrt", _) => {
                mode.rounding = match opcode {
                    "add" | "sub" | "mul" => self.option(&ROUNDINGS).unwrap_or(Rounding::Nearest),
                    _ => self.choice(&ROUNDINGS)?,
                };
                let count = match opcode {
                    "rcp" | "sqrt" => 1,
                    "fma" | "mad" => 3,
                    _ => 2,
                };
                (count, if mode.rounding == Rounding::Nearest { to_nearest(opcode, ty) } else { directed(opcode) })
            }
            ("min" | "max", _) => {
                mode.choice = (opcode == "max").into();
                (2, lanewise!(|a, b; mode| extreme(a, b, mode)))
            }
            ("abs", _) if is_single => (1, lanewise!(|a| single_bits(single(a).abs()))),
            // A NaN keeps its sign.
            ("abs", _) => (1, lanewise!(|a| if double(a).is_nan() { a } else { double(a).abs().to_bits() })),
            ("neg", _) if is_single => (1, lanewise!(|a| single_bits(-single(a)))),
            ("neg", _) => (1, lanewise!(|a; mode| if double(a).is_nan() { any_nan(mode.to) } else { a ^ 1 << 63 })),
            // The sign comes from the first operand.
            ("copysign", _) => (2, lanewise!(|a, b; mode| a & !(mode.to.mask() >> 1) | b & mode.to.mask() >> 1)),
            (_, Some(_)) => return Err(format!("`{opcode}` needs .approx and a type that has it")),
            _ => return Err(format!("unknown instruction `{opcode}`")),
        };
        let mut sources = self.sources(operands, &[ty; 3][..count])?;
        let flushes = self.flush_sources(ty, &mut sources);
        let saturates = is_single && matches!(opcode, "add" | "sub" | "mul" | "fma" | "mad") && self.flag("sat");
        self.finish_float(&operands[0], mode, &sources, function, [flushes, saturates])
    }

    /// Takes `.ftz` and applies it, if the sources are singles.
    pub fn flush_sources(&mut self, ty: Type, sources: &mut [Source]) -> bool {
        let flushes = ty.kind == Kind::Float && ty.bits == 32 && self.flag("ftz");
        if flushes {
            sources.iter_mut().for_each(|source| *source = self.step(ty, &[*source], FLUSH));
        }
        flushes
    }

    pub fn finish_float(
        &mut self,
        to: &Operand<'a>,
        mode: Mode,
        sources: &[Source],
        function: Lanewise,
        [flushes, saturates]: [bool; 2],
    ) -> Parsed {
        let to = self.target(to, mode.to)?;
        self.compute(to, mode, sources, function);
        for (wanted, function) in [(flushes, FLUSH), (saturates, SATURATE)] {
            if wanted {
                self.compute(to, mode.to, &[Source::Register(to)], function);
            }
        }
        Ok(())
    }
}
