//! Each form of instruction, encoded with the registers that its sources and its result get.

use super::{Allocator, TRANSFER_SLOT};
use crate::x86::Isa;
use crate::x86::encode::{Map, Opcode, Operands, Prefix, RAX, RCX, RSI, Rm};
use crate::x86::select::{Class, Fold, Form, Instruction, Memory, Virtual};

impl Allocator<'_> {
    /// Gives the result a register, which may be that of a source that dies here, and encodes the instruction.
    fn finish(&mut self, instruction: &Instruction, rm: Virtual, fields: impl FnOnce(u8, Rm) -> Operands) {
        let result = instruction.result.expect("the instruction has a result");
        let reusable = instruction
            .sources
            .iter()
            .filter(|&&source| self.dies_here(source) && self.class(source) == self.class(result));
        let mut reusable = reusable.filter_map(|&source| self.places.register[source]);
        let holders = &self.places.holders[self.class(result) as usize];
        let wish = self.wishes[result]
            .filter(|&wish| holders[usize::from(wish)].is_none() || reusable.clone().any(|register| register == wish));
        let register = wish.or_else(|| reusable.next()).unwrap_or_else(|| self.free_register(self.class(result)));
        let (rm, broadcast) = self.locate(rm);
        let operands = fields(register, rm);
        self.code.vector(
            instruction.opcode,
            Operands { broadcast, immediate: operands.immediate.or(instruction.immediate), ..operands },
        );
        self.define(instruction, register);
    }

    fn define(&mut self, instruction: &Instruction, register: u8) {
        self.release(&instruction.sources);
        let result = instruction.result.expect("the instruction has a result");
        self.assign(result, register);
        self.release(&[result]);
    }

    pub(super) fn instruction(&mut self, instruction: &Instruction) {
        let &Instruction { opcode, form, .. } = instruction;
        match (form, &instruction.sources[..]) {
            (Form::Unary(fold), &[a]) => {
                self.prepare(a, fold);
                self.finish(instruction, a, |result, a| Operands::new(result, 0, a));
            }
            (Form::Binary(fold), &[a, b]) => {
                let (a, b) = if fold == Fold::Either && self.places.register[a].is_none() { (b, a) } else { (a, b) };
                let a = self.in_register(a);
                self.prepare(b, fold);
                self.finish(instruction, b, |result, b| Operands::new(result, a, b));
            }
            (Form::ShiftByImmediate(extension), &[a]) => {
                self.in_register(a);
                self.finish(instruction, a, |result, a| Operands::new(extension, result, a));
            }
            (Form::Extract, &[a]) => {
                let source = self.in_register(a);
                self.finish(instruction, a, |result, _| Operands::new(source, 0, Rm::Register(result)));
            }
            (Form::Blend, &[clear, set, mask]) => {
                let (clear, mask, isa) = (self.in_register(clear), self.in_register(mask), self.selection.isa);
                self.prepare(set, Fold::Last);
                self.finish(instruction, set, |result, set| match isa {
                    Isa::Avx2 => Operands { immediate: Some(mask << 4), ..Operands::new(result, clear, set) },
                    Isa::Avx512 => Operands { mask, ..Operands::new(result, clear, set) },
                });
            }
            (Form::MulAdd, &[a, b, c]) => self.mul_add(instruction, [a, b, c]),
            (Form::Load(memory), []) => {
                let (register, address) = (self.free_register(Class::Vector), self.address(memory));
                self.code.vector(opcode, Operands::new(register, 0, address));
                self.define(instruction, register);
            }
            (Form::Store(memory), &[value]) => {
                let (register, address) = (self.in_register(value), self.address(memory));
                self.code.vector(opcode, Operands::new(register, 0, address));
                self.release(&[value]);
            }
            (Form::Update(accumulator), &[value]) => {
                let register = self.in_register(value);
                let pinned = self.places.register[accumulator].filter(|_| self.is_pinned[accumulator]);
                let target = pinned.map_or_else(|| self.home(accumulator), Rm::Register);
                self.code.vector(opcode, Operands::new(register, 0, target));
                self.release(&[value]);
            }
            (Form::Gather { base, bytes }, &[indices, mask]) => {
                let (index, mask, register) =
                    (self.in_register(indices), self.in_register(mask), self.free_register(Class::Vector));
                let address = Rm::Indexed { base: self.pointer(base), index, scale: bytes, offset: 0 };
                self.code.vector(
                    opcode,
                    match self.selection.isa {
                        Isa::Avx2 => Operands::new(register, mask, address),
                        Isa::Avx512 => Operands { mask, ..Operands::new(register, 0, address) },
                    },
                );
                self.define(instruction, register);
            }
            (Form::Strided { base, stride, bytes, first_lane }, []) => {
                self.strided(instruction, [base, stride], bytes, first_lane);
            }
            (Form::Any, &[mask]) => {
                let (register, slot) = (self.in_register(mask), self.address(Memory::Slot(TRANSFER_SLOT)));
                self.code.vector(opcode, Operands::new(RAX, 0, Rm::Register(register)));
                self.code.store(slot, RAX);
                self.release(&[mask]);
            }
            (Form::Enter(inner), _) => self.enter_loop(&self.selection.loops[inner]),
            (Form::Repeat(inner), _) => self.repeat_loop(&self.selection.loops[inner]),
            (Form::Broadcast(source), []) => {
                let (register, slot) = (self.free_register(Class::Vector), self.address(Memory::Slot(TRANSFER_SLOT)));
                self.code.store(slot, source);
                self.code.vector(opcode, Operands::new(register, 0, slot));
                self.define(instruction, register);
            }
            (Form::Exit(first_lane), &[mask]) => {
                let register = self.in_register(mask);
                self.code.vector(opcode, Operands::new(RAX, 0, Rm::Register(register)));
                if first_lane > 0 {
                    self.code.general(&[0xc1], 4, Rm::Register(RAX), &[first_lane as u8]); // shl
                }
                self.code.general(&[0x0b], RCX, Rm::Register(RAX), &[]); // or
                self.release(&[mask]);
            }
            _ => unreachable!("{form:?} has the wrong count of sources"),
        }
    }

    /// An FMA overwrites one source. Its three forms let that be any of them, and let any other be in memory.
    fn mul_add(&mut self, instruction: &Instruction, sources: [Virtual; 3]) {
        const ADDEND: usize = 2;
        let is_in_register = |allocator: &Self, place: usize| allocator.places.register[sources[place]].is_some();
        // Best is a register that is no longer needed; next, a value that has to be loaded in any case.
        let overwritten = (0..3).rev().find(|&place| is_in_register(self, place) && self.dies_here(sources[place]));
        let overwritten =
            overwritten.or_else(|| (0..3).rev().find(|&place| !is_in_register(self, place))).unwrap_or(ADDEND);
        let [first, second] = [(overwritten + 1) % 3, (overwritten + 2) % 3];
        let (held, anywhere) = if is_in_register(self, first) { (first, second) } else { (second, first) };
        let source = self.in_register(sources[held]);
        self.prepare(sources[anywhere], Fold::Last);
        self.prepare(sources[overwritten], Fold::Last);
        let register = self.places.register[sources[overwritten]]
            .filter(|_| self.dies_here(sources[overwritten]))
            .unwrap_or_else(|| {
                let register = self.free_register(Class::Vector);
                self.load(sources[overwritten], register);
                register
            });
        let form = match (overwritten, anywhere) {
            (ADDEND, _) => 0x20, // 231
            (_, ADDEND) => 0x10, // 213
            _ => 0,              // 132
        };
        let (rm, broadcast) = self.locate(sources[anywhere]);
        self.code.vector(
            Opcode { byte: instruction.opcode.byte + form, ..instruction.opcode },
            Operands { broadcast, ..Operands::new(register, source, rm) },
        );
        self.define(instruction, register);
    }

    /// Fills each 128 bits of the result element by element, which is faster than a gather on most CPUs.
    fn strided(&mut self, instruction: &Instruction, [base, stride]: [usize; 2], bytes: u32, first_lane: u32) {
        let (selection, insert) = (self.selection, instruction.opcode);
        let (result, whole) = (instruction.result.expect("a load has a result"), self.free_register(Class::Vector));
        self.assign(result, whole);
        self.locked.push(result);
        let (spare, stride, element) = (self.free_register(Class::Vector), self.word(stride), Rm::Based(RAX, 0));
        self.code.general(&[0x8d], RAX, Rm::Based(RSI, first_lane as i32), &[]); // lea
        self.code.general(&[0x0f, 0xaf], RAX, stride, &[]); // imul
        self.code.general(&[0x03], RAX, self.word(base), &[]); // add
        let (per_part, short) = (16 / selection.lane_bytes, |byte| Opcode { map: Map::M0F, byte, ..insert });
        for lane in 0..selection.lanes() {
            let (part, place) = (lane / per_part, lane % per_part);
            let register = if part == 0 { whole } else { spare };
            if lane > 0 {
                self.code.general(&[0x03], RAX, stride, &[]); // add
            }
            if place == 0 && bytes >= 4 {
                self.code.vector(short(0x6e), Operands::new(register, 0, element)); // vmovd, vmovq
                continue;
            } else if place == 0 {
                self.code.vector(short(0xef), Operands::new(register, register, Rm::Register(register))); // vpxor
            }
            let immediate = Some((place * selection.lane_bytes / bytes) as u8);
            self.code.vector(insert, Operands { immediate, ..Operands::new(register, register, element) });
            if part > 0 && place + 1 == per_part {
                let operands = Operands::new(whole, whole, Rm::Register(spare));
                let join = selection.opcode(Prefix::P66, Map::M0F3A, 0x38, false); // vinserti128, vinserti32x4
                self.code.vector(join, Operands { immediate: Some(part as u8), ..operands });
            }
        }
        self.release(&[result]);
    }
}
