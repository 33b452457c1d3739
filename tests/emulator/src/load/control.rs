//! Branches, calls, barriers and the instructions that a warp runs together.

use super::operands::{MOVE, NOT, exactly};
use super::tokens::{Number, Operand};
use super::{Decoder, Parsed, Symbol};
use crate::code::{
    Call, Collective, Exchange, Kind, Lanewise, Mode, Op, Register, Shuffle, Source, Special, Type, ZERO, lanewise,
};

impl<'a> Decoder<'a> {
    pub fn emit_return(&mut self) {
        let op = if self.current().kernel.is_some() { Op::Exit } else { Op::Return };
        self.emit(op);
    }

    pub fn jump(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        self.flag("uni");
        match (opcode, operands) {
            ("bra", &[Operand::Name(label, 0)]) => {
                let here = self.module.code.len();
                self.names().branches.push((here, label));
                self.emit(Op::Branch(here));
            }
            ("ret", []) => self.emit_return(),
            ("exit", []) => self.emit(Op::Exit),
            ("trap", []) => {
                let always = self.constant(1);
                self.emit(Op::FailIf(always, "trap"));
            }
            _ => return Err(format!("`{opcode}` does not take these operands")),
        }
        Ok(())
    }

    /// The rows of `operand`, if it is a `.param` variable of `size` bytes. Anything else must be one value.
    fn rows_of(
        &mut self,
        operand: &Operand<'a>,
        (ty, size): (Type, usize),
    ) -> Parsed<Option<std::ops::Range<Register>>> {
        let symbol = if let Operand::Name(name, 0) = *operand { self.find(name) } else { None };
        match symbol {
            Some(Symbol::Parameter { first, size: own }) if own == size => {
                Ok(Some(first..first + size.div_ceil(8) as Register))
            }
            _ if size == ty.bytes() => Ok(None),
            _ => Err(format!("expected a `.param` of {size} bytes")),
        }
    }

    pub fn call(&mut self, operands: &[Operand<'a>]) -> Parsed {
        self.flag("uni");
        let (results, name, arguments) = match operands {
            [Operand::Name(name, 0)] => (&[][..], name, &[][..]),
            [Operand::Name(name, 0), Operand::List(arguments)] => (&[][..], name, &arguments[..]),
            [Operand::List(results), Operand::Name(name, 0)] => (&results[..], name, &[][..]),
            [Operand::List(results), Operand::Name(name, 0), Operand::List(arguments)] => {
                (&results[..], name, &arguments[..])
            }
            _ => return Err("the emulator has direct calls only".into()),
        };
        let callee = match self.lookup(name)? {
            Symbol::Function(callee) if self.module.functions[callee].kernel.is_none() => callee,
            _ => return Err(format!("`{name}` is not a `.func`")),
        };
        let signature = self.signatures[callee].clone();
        if (results.len(), arguments.len()) != (signature.results.len(), signature.parameters.len()) {
            return Err(format!("the call does not match the signature of `{name}`"));
        }
        let mut call = Call { caller: self.function, callee, results: Vec::new(), arguments: Vec::new() };
        for (result, formal) in results.iter().zip(signature.results) {
            match self.rows_of(result, formal)? {
                Some(rows) => call.results.extend(rows),
                None => call.results.push(self.target(result, formal.0)?),
            }
        }
        for (argument, formal) in arguments.iter().zip(signature.parameters) {
            match self.rows_of(argument, formal)? {
                Some(rows) => call.arguments.extend(rows.map(Source::Register)),
                None => call.arguments.push(self.source(argument, formal.0)?),
            }
        }
        if !self.current().callees.contains(&callee) {
            self.current().callees.push(callee);
        }
        self.emit(Op::Call(Box::new(call)));
        Ok(())
    }

    pub fn barrier(&mut self, operands: &[Operand<'a>]) -> Parsed {
        self.flag("cta");
        self.flag("aligned");
        match (self.choice(&[("sync", false), ("red", true)])?, operands) {
            (false, [Operand::Number(Number::Integer(0..16))]) => self.emit(Op::Barrier(None)),
            (true, [to, Operand::Number(Number::Integer(0..16)), predicate]) => {
                let ty = self.ty(&[Kind::Unsigned, Kind::Predicate], 32)?;
                let mut counted = self.source(predicate, Type::PREDICATE)?;
                let (counts_false, function): (bool, Lanewise) = self.choice(&[
                    ("popc", (false, MOVE)),
                    ("or", (false, lanewise!(|count| u64::from(count != 0)))),
                    ("and", (true, lanewise!(|count| u64::from(count == 0)))),
                ])?;
                if counts_false {
                    counted = self.step(Type::PREDICATE, &[counted], NOT);
                }
                let count = self.scratch();
                self.emit(Op::Barrier(Some((count, counted))));
                self.finish(to, Mode::new(Type::U32, ty), &[Source::Register(count)], function)?;
            }
            _ => return Err("the emulator has barriers only for a whole block, numbered by a constant".into()),
        }
        Ok(())
    }

    pub fn activemask(&mut self, operands: &[Operand<'a>]) -> Parsed {
        let [to] = exactly(operands)?;
        self.required("b32")?;
        let mask = self.read_special(Special::ActiveMask);
        self.finish(to, Type::U32, &[mask], MOVE)
    }

    pub fn collective(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Parsed {
        const WORD: Type = Type::U32;
        self.required("sync")?;
        let mut to = [self.scratch(), self.scratch()];
        let (exchange, result, types): (_, _, &[Type]) = match opcode {
            "bar" => {
                self.required("warp")?;
                let members = self.source(&exactly::<1>(operands)?[0], WORD)?;
                self.emit(Op::Collective(Box::new(Collective {
                    exchange: Exchange::Barrier,
                    members,
                    from: [ZERO; 3],
                    to,
                })));
                return Ok(());
            }
            "shfl" => {
                self.required("b32")?;
                let modes = [
                    ("up", Shuffle::Up),
                    ("down", Shuffle::Down),
                    ("bfly", Shuffle::Butterfly),
                    ("idx", Shuffle::Index),
                ];
                (Exchange::Shuffle(self.choice(&modes)?), WORD, &[WORD; 4])
            }
            "vote" if self.flag("ballot") => {
                self.required("b32")?;
                (Exchange::Ballot, WORD, &[Type::PREDICATE, WORD])
            }
            "vote" => {
                self.required("pred")?;
                let modes = [("all", Exchange::All), ("any", Exchange::Any), ("uni", Exchange::Uniform)];
                (self.choice(&modes)?, Type::PREDICATE, &[Type::PREDICATE, WORD])
            }
            _ => {
                self.required("any")?;
                (Exchange::MatchAny, WORD, &[self.ty(&[Kind::Bits], 32)?, WORD])
            }
        };
        let mut sources = self.sources(operands, types)?;
        let members = sources.pop().expect("the mask is the last operand");
        let (value, in_range) = if opcode == "shfl" { operands[0].split() } else { (&operands[0], None) };
        to[0] = self.target(value, result)?;
        if let Some(in_range) = in_range {
            to[1] = self.target(in_range, Type::PREDICATE)?;
        }
        let from = std::array::from_fn(|index| sources.get(index).copied().unwrap_or(ZERO));
        self.emit(Op::Collective(Box::new(Collective { exchange, members, from, to })));
        Ok(())
    }
}
