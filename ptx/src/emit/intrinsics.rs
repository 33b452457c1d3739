//! The ops that only a GPU has.

use overdub_ir::Scalar;

use super::Emitter;
use super::code::{Operand, op, suffix};
use crate::intrinsic::{Intrinsic, Space};
use crate::layout::Status;

/// A launch gives each word's low bytes, so a narrow one is declared as 32 bits.
pub fn param_type(ty: Scalar) -> &'static str {
    if ty.bytes() < 4 { "u32" } else { suffix(ty) }
}

fn spelling(space: Space) -> &'static str {
    match space {
        Space::Global => ".global",
        Space::ReadOnly => ".global.nc",
        Space::Shared => ".shared",
    }
}

impl Emitter<'_> {
    pub(super) fn status(&mut self) -> Operand {
        if !std::mem::replace(&mut self.kernel.has_status, true) {
            self.code.declare(format_args!(".reg .b64 %status"));
            self.code.at_start(format_args!("ld.param.u64 %status, [status]"));
        }
        Operand::named(Scalar::U64, "%status")
    }

    pub(super) fn status_word(&mut self, word: Status) -> Operand {
        let status = self.status();
        self.load(".global", &status, 8 * word as u64, &[Scalar::U64]).remove(0)
    }

    /// The thread's number in the grid, as a `u64`.
    pub(super) fn thread(&mut self) -> Operand {
        let [block, size, own] =
            ["%ctaid.x", "%ntid.x", "%tid.x"].map(|name| op!(self.code, Scalar::U32, "mov.u32", name));
        let number = op!(self.code, Scalar::U32, "mad.lo.u32", block, size, own);
        self.cast(&number, Scalar::U64)
    }

    fn param(&mut self, word: usize, ty: Scalar) -> Operand {
        self.params[word] = ty;
        let (t, held) = (param_type(ty), if ty.bytes() < 4 { Scalar::U32 } else { ty });
        let loaded = op!(self.code, held, "ld.param.{t}", format!("[p{word}]"));
        if ty == Scalar::Bool { op!(self.code, ty, "setp.ne.u32", loaded, 0) } else { self.cast(&loaded, ty) }
    }

    fn shuffle(&mut self, value: &Operand, mask: u32) -> Operand {
        if value.ty == Scalar::Bool {
            let number = self.cast(value, Scalar::U32);
            let other = self.shuffle(&number, mask);
            return op!(self.code, Scalar::Bool, "setp.ne.u32", other, 0);
        }
        let value = self.code.in_register(value);
        if value.ty.bits() < 64 {
            return op!(self.code, value.ty, "shfl.sync.bfly.b32", value, mask, 31, "0xffffffff");
        }
        let halves = self.code.registers([Scalar::U32; 2]);
        self.code.line(format_args!("mov.b64 {{{}, {}}}, {value}", halves[0], halves[1]));
        let [low, high] = [0, 1].map(|half| self.shuffle(&halves[half], mask));
        op!(self.code, value.ty, "mov.b64", format!("{{{low}, {high}}}"))
    }

    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, operands: &[Operand], results: &[Scalar]) -> Vec<Operand> {
        vec![match intrinsic {
            Intrinsic::Param(first) => return (first..).zip(results).map(|(word, &ty)| self.param(word, ty)).collect(),
            Intrinsic::Special(name) => op!(self.code, Scalar::U32, "mov.u32", name),
            Intrinsic::Status => self.status(),
            Intrinsic::Reinterpret => return operands.to_vec(),
            Intrinsic::Guard => self.code.constant(true.into()),
            Intrinsic::Position => self.guards[self.guard].position.clone(),
            Intrinsic::Load(space) => return self.load(spelling(space), &operands[0], 0, results),
            Intrinsic::Store(space) => {
                self.store(spelling(space), &operands[0], 0, &operands[1..]);
                return Vec::new();
            }
            Intrinsic::AtomicAdd => {
                let (address, ty) = (self.code.in_register(&operands[0]), results[0]);
                let t = suffix(if ty.is_float() { ty } else { ty.unsigned() });
                op!(self.code, ty, "atom.global.add.{t}", format!("[{address}]"), operands[1])
            }
            Intrinsic::Shuffle(mask) => self.shuffle(&operands[0], mask),
            Intrinsic::Divide => op!(self.code, Scalar::U64, "div.u64", operands[0], operands[1]),
            Intrinsic::Barrier => {
                self.code.line(format_args!("bar.sync 0"));
                return Vec::new();
            }
            Intrinsic::Shared(bytes) => {
                let name = self.code.name("shared");
                self.code.declare(format_args!(".shared .align 16 .b8 {name}[{bytes}]"));
                op!(self.code, Scalar::U32, "mov.u32", name)
            }
            Intrinsic::Local(bytes) => {
                let name = self.code.name("local");
                self.code.declare(format_args!(".local .align 16 .b8 {name}[{bytes}]"));
                let address = op!(self.code, Scalar::U64, "mov.u64", name);
                op!(self.code, Scalar::U64, "cvta.local.u64", address)
            }
            Intrinsic::Log => unreachable!("it was lowered"),
        }]
    }
}
