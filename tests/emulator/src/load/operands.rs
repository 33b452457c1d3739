//! What the instructions' decoders share: taking modifiers, resolving operands and emitting steps.

use super::tokens::Operand;
use super::{Decoder, Parsed, Symbol};
use crate::code::{
    Instruction, Kind, LOCAL_BASE, Lanewise, Mode, Op, Register, SCRATCH, Source, Space, Special, Type, ZERO, lanewise,
};
use crate::heap::VARIABLE_WINDOW;

pub const MOVE: Lanewise = lanewise!(|a| a);
pub const ADD: Lanewise = lanewise!(|a, b| a.wrapping_add(b));
pub const NOT: Lanewise = lanewise!(|a| !a);
/// The field of `mode.from` that starts at bit `mode.choice`.
pub const FIELD: Lanewise = lanewise!(|a; mode| mode.from.extend(a >> (mode.choice % 64)));

pub const INTEGERS: &[Kind] = &[Kind::Unsigned, Kind::Signed];
pub const NUMBERS: &[Kind] = &[Kind::Unsigned, Kind::Signed, Kind::Float];
pub const VALUES: &[Kind] = &[Kind::Bits, Kind::Unsigned, Kind::Signed, Kind::Float];

pub fn exactly<'o, 'a, const N: usize>(operands: &'o [Operand<'a>]) -> Parsed<&'o [Operand<'a>; N]> {
    operands.try_into().map_err(|_| format!("expected {N} operands, found {}", operands.len()))
}

impl<'a> Decoder<'a> {
    /// Takes the modifier `name`, if the statement has it.
    pub fn flag(&mut self, name: &str) -> bool {
        let place = self.modifiers.iter().position(|modifier| *modifier == name);
        place.map(|place| self.modifiers.remove(place)).is_some()
    }

    pub fn option<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|choice| self.flag(choice.0)).map(|choice| choice.1)
    }

    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Parsed<T> {
        self.option(choices).ok_or_else(|| {
            format!("expected one of .{}", choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(" ."))
        })
    }

    pub fn required(&mut self, name: &str) -> Parsed {
        self.choice(&[(name, ())])
    }

    /// Takes the last modifier, which must be a type of one of these kinds and, unless a predicate, of `least` bits.
    pub fn ty(&mut self, kinds: &[Kind], least: u8) -> Parsed<Type> {
        let name = self.modifiers.pop().ok_or("a type is missing")?;
        let fits = |ty: &Type| kinds.contains(&ty.kind) && (ty.bits >= least || *ty == Type::PREDICATE);
        Type::named(name)
            .filter(fits)
            .ok_or_else(|| format!("unknown modifier: `.{name}` is no type of this instruction"))
    }

    pub fn emit(&mut self, op: Op) {
        self.module.code.push(Instruction { guard: self.guard, line: self.line, op });
    }

    pub fn constant(&mut self, value: u64) -> Source {
        let rows = &mut self.module.constants;
        Source::Constant(*self.constants.entry(value).or_insert_with(|| {
            rows.push([value; 32]);
            rows.len() as u32 - 1
        }))
    }

    pub fn scratch(&mut self) -> Register {
        self.next_scratch += 1;
        if self.next_scratch <= SCRATCH.end { self.next_scratch - 1 } else { self.new_rows(1) }
    }

    pub fn compute(&mut self, to: Register, mode: impl Into<Mode>, sources: &[Source], function: Lanewise) {
        let from = std::array::from_fn(|index| sources.get(index).copied().unwrap_or(ZERO));
        self.emit(Op::Compute { function, mode: mode.into(), to, from });
    }

    /// Computes into a scratch register.
    pub fn step(&mut self, mode: impl Into<Mode>, sources: &[Source], function: Lanewise) -> Source {
        let to = self.scratch();
        self.compute(to, mode, sources, function);
        Source::Register(to)
    }

    /// Computes into the operand `to`, which has the mode's result type.
    pub fn finish(
        &mut self,
        to: &Operand<'a>,
        mode: impl Into<Mode>,
        sources: &[Source],
        function: Lanewise,
    ) -> Parsed {
        let mode = mode.into();
        let to = self.target(to, mode.to)?;
        self.compute(to, mode, sources, function);
        Ok(())
    }

    /// An instruction whose first operand is the result, and whose others have `types`.
    pub fn plain(
        &mut self,
        operands: &[Operand<'a>],
        types: &[Type],
        mode: impl Into<Mode>,
        function: Lanewise,
    ) -> Parsed {
        let sources = self.sources(operands, types)?;
        self.finish(&operands[0], mode, &sources, function)
    }

    /// The operands after the first.
    pub fn sources(&mut self, operands: &[Operand<'a>], types: &[Type]) -> Parsed<Vec<Source>> {
        if operands.len() != types.len() + 1 {
            return Err(format!("expected {} operands, found {}", types.len() + 1, operands.len()));
        }
        operands[1..].iter().zip(types).map(|(operand, &ty)| self.source(operand, ty)).collect()
    }

    /// A register at least as wide as `ty`, as `ld`, `st` and `cvt` allow, and the type of its own width.
    pub fn wide_target(&mut self, operand: &Operand<'a>, ty: Type) -> Parsed<(Register, Type)> {
        match *operand {
            Operand::Name("_", 0) => Ok((self.scratch(), ty)),
            Operand::Name(name, 0) => match self.lookup(name)? {
                Symbol::Register { register, bits } if bits >= ty.bits => Ok((register, Type { bits, ..ty })),
                _ => Err(format!("`{name}` is not a register of {} bits", ty.bits)),
            },
            _ => Err("expected a register".into()),
        }
    }

    pub fn target(&mut self, operand: &Operand<'a>, ty: Type) -> Parsed<Register> {
        let (register, own) = self.wide_target(operand, ty)?;
        if own == ty { Ok(register) } else { Err(format!("a register has {} bits, not {}", own.bits, ty.bits)) }
    }

    pub fn wide_source(&mut self, operand: &Operand<'a>, ty: Type) -> Parsed<Source> {
        if let Operand::Name(name, 0) = *operand
            && let Some(Symbol::Register { register, bits }) = self.find(name)
            && bits > ty.bits
        {
            return Ok(Source::Register(register));
        }
        self.source(operand, ty)
    }

    pub fn source(&mut self, operand: &Operand<'a>, ty: Type) -> Parsed<Source> {
        match *operand {
            Operand::Number(number) => Ok(self.constant(number.bits(ty)?)),
            Operand::Not(name) if ty == Type::PREDICATE => {
                let predicate = self.source(&Operand::Name(name, 0), ty)?;
                Ok(self.step(ty, &[predicate], NOT))
            }
            Operand::Name(name, offset) => match self.find(name) {
                Some(Symbol::Register { register, bits }) if offset == 0 && bits == ty.bits => {
                    Ok(Source::Register(register))
                }
                Some(Symbol::Variable { space, address, .. })
                    if ty.bits == 64 || ty.bits == 32 && !matches!(space, Space::Global | Space::Constant) =>
                {
                    Ok(self.variable(space, address, offset))
                }
                None if offset == 0 && ty.bits <= 32 => self.special(name, ty),
                None => Err(format!("`{name}` is not declared")),
                Some(_) => Err(format!("`{name}` is not a value of {} bits", ty.bits)),
            },
            _ => Err("expected a register or a constant".into()),
        }
    }

    /// The address of a variable within its space, plus `offset`.
    pub fn variable(&mut self, space: Space, address: u64, offset: u64) -> Source {
        let index = (address / VARIABLE_WINDOW) as usize;
        if space == Space::Shared && !self.current().shared.contains(&index) {
            self.current().shared.push(index);
        }
        let address = self.constant(address.wrapping_add(offset));
        if space == Space::Local {
            self.step(Type::U64, &[Source::Register(LOCAL_BASE), address], ADD)
        } else {
            address
        }
    }

    pub fn read_special(&mut self, special: Special) -> Source {
        let to = self.scratch();
        self.emit(Op::Special(to, special));
        Source::Register(to)
    }

    fn special(&mut self, name: &str, ty: Type) -> Parsed<Source> {
        let (stem, axis) = name.split_once('.').unwrap_or((name, ""));
        let special = match (stem, ["x", "y", "z"].iter().position(|known| *known == axis)) {
            ("%tid", Some(axis)) => Special::Thread(axis),
            ("%ntid", Some(axis)) => Special::BlockSize(axis),
            ("%ctaid", Some(axis)) => Special::Block(axis),
            ("%nctaid", Some(axis)) => Special::GridSize(axis),
            _ if name == "%laneid" => Special::Lane,
            _ if name == "%warpid" => Special::Warp,
            _ if name == "WARP_SZ" => return Ok(self.constant(32)),
            _ => {
                let function: Lanewise = match name {
                    "%lanemask_eq" => lanewise!(|lane| 1 << lane),
                    "%lanemask_lt" => lanewise!(|lane| (1 << lane) - 1),
                    "%lanemask_le" => lanewise!(|lane| (2 << lane) - 1),
                    "%lanemask_ge" => lanewise!(|lane| u64::MAX << lane),
                    "%lanemask_gt" => lanewise!(|lane| u64::MAX << lane << 1),
                    _ => return Err(format!("`{name}` is not declared")),
                };
                let lane = self.read_special(Special::Lane);
                return Ok(self.step(ty, &[lane], function));
            }
        };
        Ok(self.read_special(special))
    }
}
