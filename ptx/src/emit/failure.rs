//! How a thread reports a failure, and how the host words it.
//!
//! Every failing thread offers its position to one atomic minimum. It writes the details to a slot of its own, so the host
//! finds those of the first failure whole.

use std::fmt;
use std::sync::Arc;

use overdub_ir::{Datum, Error, ErrorKind, Fault, Host, Inst, Literal, Location, Output, Scalar, Type};

use super::Emitter;
use super::code::{Operand, op};
use crate::layout::{LAST_POSITION, Status, THREAD_BITS};

pub enum Cause {
    Fault(Fault),
    /// With the index and the length.
    Index,
    /// With the start, the end and the length.
    Range,
    Message(Arc<str>),
    /// With the arguments of a call that only fails.
    Host(Host),
}

/// A check in a kernel.
pub struct Site {
    cause: Cause,
    location: Option<Location>,
}

/// Code whose failures all go one way.
pub struct Guard {
    pub position: Operand,
    pub exit: String,
    /// The number of each site, with its operands.
    sites: Vec<(usize, Vec<Operand>)>,
}

impl Guard {
    pub fn outermost() -> Guard {
        Guard { position: Operand::int(Scalar::U64, 0), exit: "$exit".into(), sites: Vec::new() }
    }
}

/// The plain value of type `ty` that the next words are.
pub fn datum(ty: &Type, words: &mut dyn Iterator<Item = u64>) -> Datum {
    match ty {
        Type::Tuple(tuple) => Datum::Tuple(tuple.fields().iter().map(|field| datum(field, words)).collect()),
        _ => Datum::Scalar(Literal::from_bits(ty.as_scalar().expect("the type is plain"), words.next().unwrap_or(0))),
    }
}

impl Site {
    pub fn error(&self, words: &[u64]) -> Error {
        let error = match &self.cause {
            Cause::Fault(fault) => (*fault).into(),
            Cause::Index => Fault::Index { index: words[0], len: words[1] }.into(),
            Cause::Range => Fault::Range { start: words[0], end: words[1], len: words[2] }.into(),
            Cause::Message(message) => Error::new(ErrorKind::Failed, &**message),
            Cause::Host(host) => {
                let mut words = words.iter().copied();
                let mut arguments: Vec<_> = host.signature().params.iter().map(|ty| datum(ty, &mut words)).collect();
                host.call(&mut arguments, &mut Output::Standard).err().unwrap_or_else(|| {
                    let message = format!("this can't run on the GPU: `{}` runs on the host", host.name());
                    Error::new(ErrorKind::Unsupported, message).with_help("call it only where it is sure to fail")
                })
            }
        };
        let needs_room =
            [Fault::OutOfMemory, Fault::StackOverflow].iter().any(|full| full.to_string() == error.message());
        let error =
            if needs_room { error.with_help("`Device::heap_bytes` gives the threads more room") } else { error };
        error.at(&self.location)
    }
}

impl Emitter<'_> {
    pub(super) fn enter_guard(&mut self, position: Operand, exit: &str) {
        self.guards.push(Guard { position, exit: exit.into(), sites: Vec::new() });
        self.guard = self.guards.len() - 1;
        self.empty_stack();
    }

    /// `predicate` is a register, after `!` to fail unless it holds.
    pub(super) fn fail_if(&mut self, inst: Inst, predicate: fmt::Arguments<'_>, cause: Cause, operands: &[Operand]) {
        self.fail(inst, &format!("@{predicate} "), cause, operands);
    }

    pub(super) fn fail(&mut self, inst: Inst, prefix: &str, cause: Cause, operands: &[Operand]) {
        let number = self.unit.sites.len();
        self.unit.sites.push(Site { cause, location: self.function.location(inst).cloned() });
        self.guards[self.guard].sites.push((number, operands.to_vec()));
        self.kernel.slot_words = self.kernel.slot_words.max(1 + operands.len());
        self.code.line(format_args!("{prefix}bra $fail{number}"));
    }

    /// Writes the code that the checks jump to.
    pub(super) fn failures(&mut self) {
        for Guard { position, exit, sites } in std::mem::take(&mut self.guards) {
            if sites.is_empty() {
                continue;
            }
            let (words, report) =
                (self.code.registers(vec![Scalar::U64; self.kernel.slot_words]), self.code.name("$report"));
            for (number, operands) in sites {
                self.code.label(&format!("$fail{number}"));
                let mut own = vec![Operand::int(Scalar::U64, number as i128)];
                own.extend(operands.iter().map(|operand| self.as_word(operand)));
                own.resize(words.len(), Operand::int(Scalar::U64, 0));
                self.code.assign_all(&words, &own);
                self.code.line(format_args!("bra {report}"));
            }
            self.code.label(&report);
            let (status, thread) = (self.status(), self.thread());
            let position = op!(self.code, Scalar::U64, "min.u64", position, LAST_POSITION);
            let key = op!(self.code, Scalar::U64, "mad.lo.u64", position, 1 << THREAD_BITS, thread);
            let least = op!(
                self.code,
                Scalar::U64,
                "atom.global.min.u64",
                format!("[{status}+{}]", 8 * Status::Failure as u64),
                key
            );
            let is_late = op!(self.code, Scalar::Bool, "setp.le.u64", least, key);
            self.code.line(format_args!("@{is_late} bra {exit}"));
            let slots = self.status_word(Status::Slots);
            let slot = op!(self.code, Scalar::U64, "mad.lo.u64", thread, 8 * words.len(), slots);
            for (place, word) in words.into_iter().enumerate() {
                self.store(".global", &slot, 8 * place as u64, &[word]);
            }
            self.code.line(format_args!("bra {exit}"));
        }
    }

    fn as_word(&mut self, operand: &Operand) -> Operand {
        let bits = if operand.ty.is_float() { self.bitcast(operand, operand.ty.unsigned()) } else { operand.clone() };
        self.cast(&bits, Scalar::U64)
    }
}
