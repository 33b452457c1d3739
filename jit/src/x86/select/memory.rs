//! Loads and stores, and the shuffles between the order and size of elements and those of lanes.

use overdub_ir::Scalar;

use super::{Class, Fold, Form, Memory, Selection, Virtual};
use crate::vector::graph::{Relation, Stream};
use crate::x86::encode::Map::{M0F, M0F3A, M0F38};
use crate::x86::encode::{Length, Opcode, Prefix};

impl Selection {
    /// From the order of addresses to that of iterations, or back.
    pub(super) fn in_order(&mut self, stream: Stream, value: Virtual) -> Virtual {
        if !stream.is_reversed {
            return value;
        }
        // The permutation is of 32-bit parts, two to a wide lane.
        let (last, is_wide) = (u64::from(self.lanes()) - 1, self.has_wide_lanes());
        let order = self.constant(|lane| if is_wide { (last - lane) * 0x2_0000_0002 + (1 << 32) } else { last - lane });
        // Repeating a lane from memory would repeat only such a part.
        let is_stream = matches!(self.registers[value].home, Some(Memory::Stream { .. }));
        self.vector(
            self.untyped(M0F38, 0x36),
            Form::Binary(if is_stream { Fold::Last } else { Fold::Never }),
            &[order, value],
        )
    }

    pub(super) fn zero_extension(&self, bytes: u32) -> Opcode {
        self.untyped(M0F38, self.resizing_byte(bytes))
    }

    /// The opcode of both `vpmovzx` from elements of `bytes` and AVX-512's `vpmov` to them.
    fn resizing_byte(&self, bytes: u32) -> u8 {
        0x31 + 2 * bytes.ilog2() as u8 + u8::from(self.has_wide_lanes() && bytes < 4)
    }

    pub(super) fn load(&mut self, memory: Memory, bytes: u32, is_written: bool) -> Virtual {
        match bytes == self.lane_bytes {
            true if !is_written => self.register(Class::Vector, Some(memory)),
            true => self.vector(self.float(Scalar::F32, 0x10), Form::Load(memory), &[]),
            false => self.vector(self.zero_extension(bytes), Form::Load(memory), &[]),
        }
    }

    pub(super) fn gather(&mut self, base: usize, bytes: u32, indices: Virtual) -> Virtual {
        let all = self.compare_ints(Relation::Eq, true, indices, indices);
        let gathered = self.vector(
            self.opcode(Prefix::P66, M0F38, 0x91, bytes == 8),
            Form::Gather { base, bytes },
            &[indices, all],
        );
        if bytes == 8 {
            gathered
        } else {
            self.vector(self.zero_extension(bytes), Form::Unary(Fold::Never), &[gathered])
        }
    }

    /// The low `bytes` of each lane, side by side at the start of a register.
    pub(super) fn pack(&mut self, value: Virtual, bytes: u32) -> Virtual {
        if self.is_512() {
            return self.vector(
                self.opcode(Prefix::PF3, M0F38, self.resizing_byte(bytes), false),
                Form::Extract,
                &[value],
            );
        }
        // AVX2 shuffles bytes only within each half, so the halves are packed apart and then joined.
        let order: Vec<u8> =
            (0..32).map(|place| ((place % 16 / bytes * self.lane_bytes + place % bytes) % 16) as u8).collect();
        let home = Memory::Pool(self.pooled(&order));
        let order = self.register(Class::Vector, Some(home));
        let low = self.vector(self.untyped(M0F38, 0x00), Form::Binary(Fold::Last), &[value, order]);
        let high = self.emit(Class::Vector, self.untyped(M0F3A, 0x39), Form::Extract, &[low], Some(1));
        let interleave = match 16 / self.lane_bytes * bytes {
            2 => 0x61,
            4 => 0x62,
            _ => 0x6c,
        };
        self.vector(self.untyped(M0F, interleave), Form::Binary(Fold::Never), &[low, high])
    }

    pub(super) fn store(&mut self, stream: Stream, first_lane: u32, value: Virtual) -> Virtual {
        let (form, value) = (Form::Store(Memory::Stream { stream, first_lane }), self.in_order(stream, value));
        if self.is_streaming {
            self.effect(self.float(Scalar::F32, 0x2b), form, &[value]) // vmovntps
        } else if stream.bytes == self.lane_bytes {
            self.effect(self.transfer(Class::Vector, true), form, &[value])
        } else if self.is_512() {
            self.effect(self.opcode(Prefix::PF3, M0F38, self.resizing_byte(stream.bytes), false), form, &[value])
        } else {
            let packed = self.pack(value, stream.bytes);
            let byte = match 32 / self.lane_bytes * stream.bytes {
                4 => 0x7e,
                8 => 0xd6,
                _ => 0x11,
            };
            self.effect(Opcode { length: Length::Bits128, ..self.untyped(M0F, byte) }, form, &[packed])
        }
    }

    pub(super) fn repeated(&mut self, base: usize, bytes: u32) -> Virtual {
        let byte = [0x78, 0x79, 0x58, 0x59][bytes.ilog2() as usize];
        self.vector(self.opcode(Prefix::P66, M0F38, byte, bytes == 8), Form::Load(Memory::Behind(base)), &[])
    }

    /// `vpinsr`, which puts an element of `bytes` into the low 128 bits of a register.
    pub(super) fn insertion(&self, bytes: u32) -> Opcode {
        let (map, byte) = [(M0F3A, 0x20), (M0F, 0xc4), (M0F3A, 0x22), (M0F3A, 0x22)][bytes.ilog2() as usize];
        Opcode { prefix: Prefix::P66, map, byte, wide: bytes == 8, length: Length::Bits128 }
    }
}
