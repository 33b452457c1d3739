//! Views, buffers and host values. The bounds checks here are what makes compiled code safe.

use std::mem::offset_of;
use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use overdub_ir::{Fault, Inst, Op, Type, Value};
use smallvec::smallvec;

use super::layout::{Leaves, constant, leaf_offsets, leaves_of, machine_type};
use super::translator::Translator;
use crate::runtime::{self, FailureKind, Header};
use crate::vector::RING_LENGTHS;

const DATA: usize = offset_of!(Header, data);
const LEN: usize = offset_of!(Header, len);
const CAPACITY: usize = offset_of!(Header, capacity);
const GENERATION: usize = offset_of!(Header, generation);

impl<'linker> Translator<'_, 'linker, '_> {
    pub fn memory_op(&mut self, inst: Inst) -> Leaves {
        match *self.function.op(inst) {
            Op::View(buffer) if self.frame_buffers.contains_key(&buffer) => return self.leaves(buffer).into(),
            Op::Drop(buffer) if self.frame_buffers.contains_key(&buffer) => {}
            Op::Alloc(fill, _) if let Some(&len) = self.frame_buffers.get(&self.function.results(inst)[0]) => {
                return self.alloc_in_frame(fill, len);
            }
            Op::View(buffer) if let Some((_, len)) = self.newest_buffer.filter(|newest| newest.0 == buffer) => {
                return smallvec![self.read(self.get(buffer), DATA), len];
            }
            Op::Placeholder(ref ty) => return self.placeholder(ty),
            Op::Len(view) => return smallvec![self.leaves(view)[1]],
            Op::Share(view) => return self.leaves(view).into(),
            Op::Subview(view, start, end) => return self.subview(view, start, end),
            Op::Alloc(fill, len) => return self.alloc(fill, self.get(len)),
            Op::Load(view, index) => {
                let (address, element) = (self.checked_address(view, index), self.element(view));
                let load = |(ty, offset)| self.builder.ins().load(ty, MemFlagsData::trusted(), address, offset);
                return leaves_of([element]).into_iter().zip(leaf_offsets(element)).map(load).collect();
            }
            Op::View(buffer) => {
                let (header, generation) = (self.leaves(buffer)[0], self.leaves(buffer)[1]);
                let [data, len, current] = [DATA, LEN, GENERATION].map(|field| self.read(header, field));
                let (is_live, zero) = (self.compare(IntCC::Equal, current, generation), self.word(0));
                return smallvec![data, self.builder.ins().select(is_live, len, zero)];
            }
            Op::Part(view, index, field, count) => {
                let Type::Tuple(tuple) = self.element(view) else { unreachable!("the module was verified") };
                let element = self.checked_address(view, index);
                let start = self.builder.ins().iadd_imm_u(element, tuple.offsets()[field as usize] as i64);
                return smallvec![start, self.word(count.into())];
            }
            Op::Data(ref data) => {
                let kept = self.linker.tables.data.get(data).unwrap_or(data).clone();
                let view = smallvec![self.address_of(kept.as_bytes().as_ptr()), self.word(kept.len() as u64)];
                self.linker.tables.data.insert(kept);
                return view;
            }
            Op::Store(view, index, value) => {
                let address = self.checked_address(view, index);
                self.store(address, value);
            }
            Op::Push(buffer, value) => self.push(buffer, value),
            Op::Truncate(buffer, limit) => {
                let header = self.live_header(buffer);
                let (len, limit) = (self.read(header, LEN), self.get(limit));
                let shorter = self.builder.ins().umin(len, limit);
                self.builder.ins().store(MemFlagsData::trusted(), shorter, header, LEN as i32);
            }
            Op::Drop(handle) => {
                let function = match self.function.ty(handle) {
                    Type::Buffer(_) => runtime::drop_buffer as *const u8,
                    _ => runtime::drop_host as *const u8,
                };
                self.call_runtime(function, &self.all_leaves(&[handle]), types::I8);
            }
            _ => unreachable!("the conformance suite covers every op"),
        }
        Leaves::new()
    }

    fn placeholder(&mut self, ty: &Type) -> Leaves {
        match ty {
            Type::Tuple(tuple) => tuple.fields().iter().flat_map(|field| self.placeholder(field)).collect(),
            Type::Buffer(_) => smallvec![self.address_of(Header::placeholder()), self.word(0)],
            _ => leaves_of([ty]).into_iter().map(|leaf| constant(self.builder, leaf, 0)).collect(),
        }
    }

    fn element(&self, array: Value) -> &'linker Type {
        self.function.ty(array).element().expect("the module was verified")
    }

    fn offset(&mut self, base: ir::Value, index: ir::Value, element: &Type) -> ir::Value {
        let bytes = self.builder.ins().imul_imm_u(index, element.size() as i64);
        self.builder.ins().iadd(base, bytes)
    }

    fn checked_address(&mut self, view: Value, index: Value) -> ir::Value {
        let (base, len, at) = (self.leaves(view)[0], self.leaves(view)[1], self.get(index));
        if self.needs_check(index, len) {
            let is_inside = self.compare(IntCC::UnsignedLessThan, at, len);
            self.fail(is_inside, false, FailureKind::Index, &[at, len]);
        }
        self.offset(base, at, self.element(view))
    }

    fn subview(&mut self, view: Value, start: Value, end: Value) -> Leaves {
        let known_len = match self.function.definition(end) {
            Some(&Op::Add(a, b)) if a == start || b == start => self.function.literal(if a == start { b } else { a }),
            _ => None,
        };
        let (start, end) = (self.get(start), self.get(end));
        let (base, len) = (self.leaves(view)[0], self.leaves(view)[1]);
        for (low, high) in [(start, end), (end, len)] {
            let is_ordered = self.compare(IntCC::UnsignedLessThanOrEqual, low, high);
            self.fail(is_ordered, false, FailureKind::Range, &[start, end, len]);
        }
        let len = match known_len {
            Some(len) => self.word(len.bits()),
            None => self.builder.ins().isub(end, start),
        };
        smallvec![self.offset(base, start, self.element(view)), len]
    }

    fn store(&mut self, address: ir::Value, value: Value) {
        for (leaf, offset) in self.all_leaves(&[value]).into_iter().zip(leaf_offsets(self.function.ty(value))) {
            self.builder.ins().store(MemFlagsData::trusted(), leaf, address, offset);
        }
    }

    fn read(&mut self, header: ir::Value, field: usize) -> ir::Value {
        self.builder.ins().load(types::I64, MemFlagsData::trusted(), header, field as i32)
    }

    fn live_header(&mut self, buffer: Value) -> ir::Value {
        let (header, generation) = (self.leaves(buffer)[0], self.leaves(buffer)[1]);
        let current = self.read(header, GENERATION);
        let is_dropped = self.compare(IntCC::NotEqual, current, generation);
        self.fault_if(is_dropped, Fault::Dropped);
        header
    }

    fn alloc(&mut self, fill: Value, len: ir::Value) -> Leaves {
        let element = Arc::new(self.function.ty(fill).clone());
        let element_address = self.address_of(Arc::as_ptr(&element));
        let header = self.call_runtime(runtime::allocate as *const u8, &[element_address, len], types::I64);
        let start = self.read(header, DATA);
        // Even an empty buffer has room for an element.
        self.fill(start, fill, len);
        self.linker.tables.types.push(element);
        smallvec![header, self.read(header, GENERATION)]
    }

    fn alloc_in_frame(&mut self, fill: Value, len: u64) -> Leaves {
        const MOST_STORES: u64 = 32;
        let size = self.function.ty(fill).size();
        let may_be_ring = self.function.scalar(fill).is_some() && RING_LENGTHS.contains(&len);
        let words = (len * size).div_ceil(8) as usize;
        let (start, len_word) =
            (if may_be_ring { self.stack_lines(words) } else { self.stack_words(words) }, self.word(len));
        if let (Some(ty), 0, ..=MOST_STORES) = (self.function.scalar(fill), len * size % 16, len * size / 16) {
            let (vector, value) =
                (machine_type(ty).by(16 / ty.bytes()).expect("128 bits are a vector"), self.get(fill));
            let copies = self.builder.ins().splat(vector, value);
            for offset in (0..len * size).step_by(16) {
                self.builder.ins().store(MemFlagsData::new().with_notrap(), copies, start, offset as i32);
            }
        } else if len * self.leaves(fill).len() as u64 > MOST_STORES {
            self.fill(start, fill, len_word);
        } else {
            for index in 0..len {
                let address = self.builder.ins().iadd_imm_u(start, (index * size) as i64);
                self.store(address, fill);
            }
        }
        smallvec![start, len_word]
    }

    /// Words that start a cache line. A vector store across two lines is not forwarded to the loads after it.
    fn stack_lines(&mut self, count: usize) -> ir::Value {
        let room = self.stack_words(count + 7);
        let last = self.builder.ins().iadd_imm_u(room, 56);
        self.builder.ins().band_imm_s(last, -64)
    }

    fn fill(&mut self, start: ir::Value, value: Value, len: ir::Value) {
        self.store(start, value);
        let size = self.function.ty(value).size();
        // Zeros are one byte repeated, which is the quickest fill.
        let (size, len) = match self.function.literal(value) {
            Some(literal) if literal.bits() == 0 => (self.word(1), self.builder.ins().imul_imm_u(len, size as i64)),
            _ => (self.word(size), len),
        };
        self.call_address(runtime::repeat_first as *const u8, &[start, size, len], types::I8);
    }

    fn push(&mut self, buffer: Value, value: Value) {
        let header = self.live_header(buffer);
        let (len, capacity) = (self.read(header, LEN), self.read(header, CAPACITY));
        let (has_room, full, ready) =
            (self.compare(IntCC::UnsignedLessThan, len, capacity), self.builder.create_block(), self.block_for(&[]));
        self.builder.ins().brif(has_room, ready, [], full, []);
        self.builder.set_cold_block(full);
        self.builder.switch_to_block(full);
        let was_cold = std::mem::replace(&mut self.is_cold, true);
        self.call_rarely(runtime::grow as *const u8, [header, capacity]);
        self.is_cold = was_cold;
        self.builder.ins().jump(ready, []);
        self.builder.switch_to_block(ready);
        let data = self.read(header, DATA);
        let address = self.offset(data, len, self.element(buffer));
        self.store(address, value);
        let longer = self.builder.ins().iadd_imm_u(len, 1);
        self.builder.ins().store(MemFlagsData::trusted(), longer, header, LEN as i32);
    }
}
