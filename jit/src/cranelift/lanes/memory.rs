//! Loads and stores of 128-bit vectors.

use cranelift_codegen::ir::{self, InstBuilder, types};

use super::{Emitter, unaligned};
use crate::cranelift::layout::{reinterpret, resize};
use crate::vector::graph::Stream;

pub fn int_of_bytes(bytes: u32) -> ir::Type {
    ir::Type::int_with_byte_size(bytes as u16).expect("the size is that of an integer")
}

impl Emitter<'_, '_> {
    fn address(&mut self, stream: Stream, first_lane: u32) -> (ir::Value, i32) {
        let (base, offset) =
            (self.pointer(stream.base), self.builder.ins().imul_imm_s(self.index, i64::from(stream.stride())));
        (self.builder.ins().iadd(base, offset), stream.vector_offset(first_lane, self.vector.lane_count()))
    }

    /// From the order of addresses to that of iterations, or back.
    pub(super) fn in_order(&mut self, stream: Stream, value: ir::Value) -> ir::Value {
        let size = self.lane_bytes();
        if stream.is_reversed { self.shuffle(value, |place| place ^ (16 - size)) } else { value }
    }

    fn shuffle(&mut self, value: ir::Value, source: impl Fn(u32) -> u32) -> ir::Value {
        let order = self.builder.func.dfg.immediates.push((0..16).map(|place| source(place) as u8).collect());
        let bytes = reinterpret(self.builder, value, types::I8X16);
        self.builder.ins().shuffle(bytes, bytes, order)
    }

    /// The vector type whose first lane holds all of a vector's elements of `bytes` each.
    fn packed_type(&self, bytes: u32) -> ir::Type {
        let packed_bytes = self.vector.lane_count() * bytes;
        int_of_bytes(packed_bytes).by(16 / packed_bytes).expect("the vector has 128 bits")
    }

    pub(super) fn load(&mut self, stream: Stream, first_lane: u32) -> ir::Value {
        let (address, offset) = self.address(stream, first_lane);
        if stream.bytes == self.lane_bytes() {
            return self.builder.ins().load(self.vector, unaligned(), address, offset);
        }
        let ty = self.packed_type(stream.bytes);
        let elements = self.builder.ins().load(ty.lane_type(), unaligned(), address, offset);
        let packed = self.builder.ins().splat(ty, elements);
        self.unpack(packed, stream.bytes)
    }

    /// Zero-extends the first elements, of `bytes` each, to whole lanes.
    pub(super) fn unpack(&mut self, packed: ir::Value, bytes: u32) -> ir::Value {
        let elements =
            reinterpret(self.builder, packed, int_of_bytes(bytes).by(16 / bytes).expect("the vector has 128 bits"));
        (bytes.ilog2()..self.lane_bytes().ilog2()).fold(elements, |narrower, _| self.builder.ins().uwiden_low(narrower))
    }

    /// The low `bytes` of each lane, side by side at the start of a vector.
    pub(super) fn pack(&mut self, value: ir::Value, bytes: u32) -> ir::Value {
        let size = self.lane_bytes();
        self.shuffle(value, |place| (place / bytes * size + place % bytes) % 16)
    }

    pub(super) fn store(&mut self, stream: Stream, first_lane: u32, value: ir::Value) {
        let mut value = self.in_order(stream, value);
        if stream.bytes < self.lane_bytes() {
            let (packed, ty) = (self.pack(value, stream.bytes), self.packed_type(stream.bytes));
            let packed = reinterpret(self.builder, packed, ty);
            value = self.builder.ins().extractlane(packed, 0);
        }
        let (address, offset) = self.address(stream, first_lane);
        self.builder.ins().store(unaligned(), value, address, offset);
    }

    /// The element of `bytes` at `address`, zero-extended to a lane.
    pub(super) fn element(&mut self, address: ir::Value, bytes: u32) -> ir::Value {
        let element = self.builder.ins().load(int_of_bytes(bytes), unaligned(), address, 0);
        resize(self.builder, element, self.vector.lane_type(), false)
    }

    pub(super) fn strided(&mut self, [base, stride]: [usize; 2], bytes: u32, first_lane: u32) -> ir::Value {
        let (base, stride) = (self.pointer(base), self.word(stride));
        let index = self.builder.ins().iadd_imm_u(self.index, i64::from(first_lane));
        let offset = self.builder.ins().imul(index, stride);
        let mut address = self.builder.ins().iadd(base, offset);
        let first = self.element(address, bytes);
        let first = self.builder.ins().scalar_to_vector(self.vector, first);
        (1..self.vector.lane_count() as u8).fold(first, |vector, lane| {
            address = self.builder.ins().iadd(address, stride);
            let element = self.element(address, bytes);
            self.builder.ins().insertlane(vector, element, lane)
        })
    }
}
