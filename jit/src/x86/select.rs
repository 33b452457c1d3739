//! Instruction selection: a routine's steps as machine instructions on unlimited registers.

use overdub_ir::Scalar;
use smallvec::{SmallVec, smallvec};

use super::Isa;
use super::encode::Map::{self, M0F, M0F3A, M0F38};
use super::encode::{Gpr, Length, Opcode, Prefix, RCX, RSI};
use crate::vector::graph::{FloatOp, IntOp, LaneOp, Logic, NodeId, Relation, Shift, Stream};
use crate::vector::routine::{Routine, Step, Store, Update};

/// A virtual register. Each is written once.
pub type Virtual = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Vector,
    /// An AVX-512 `k` register. AVX2 keeps masks in vectors.
    Mask,
}

#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// A whole vector in the constant pool.
    Pool(u32),
    /// One lane in the constant pool, which AVX-512 repeats.
    PoolLane(u32),
    /// An argument word, to be repeated.
    Word(usize),
    /// A whole vector in the argument words, from this one on.
    Accumulator(usize),
    /// A slot of the stack frame.
    Slot(u32),
    Stream {
        stream: Stream,
        first_lane: u32,
    },
}

#[derive(Clone, Copy)]
pub struct Register {
    pub class: Class,
    /// Where the value can be read from at any time, if no instruction computes it.
    pub home: Option<Memory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Never,
    /// The last source may be in memory.
    Last,
    /// The sources may swap, so either may be in memory.
    Either,
}

/// How an instruction's sources map to its encoding.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Unary(Fold),
    Binary(Fold),
    /// The result is in the extra source field, and the `reg` field extends the opcode.
    ShiftByImmediate(u8),
    /// The result is in the r/m field.
    Extract,
    /// Sources: the value where the mask is clear, the value where it is set, the mask.
    Blend,
    /// `a * b + c`. The opcode is that of the 132 form.
    MulAdd,
    Load(Memory),
    Store(Memory),
    /// Sources: the indices, and a full mask that it destroys.
    Gather {
        base: usize,
        bytes: u32,
    },
    Broadcast(Gpr),
    /// Replaces this accumulator, wherever it is kept. It is the only value that is ever written again.
    Update(Virtual),
    /// Adds a mask's bits, shifted by this much, to the exits in `rcx`.
    Exit(u32),
}

pub struct Instruction {
    pub opcode: Opcode,
    pub form: Form,
    pub result: Option<Virtual>,
    pub sources: SmallVec<[Virtual; 3]>,
    pub immediate: Option<u8>,
}

/// The instructions of the body, then of the commit, then of the exit path.
pub struct Selection {
    pub isa: Isa,
    pub lane_bytes: u32,
    pub block: u32,
    pub instructions: Vec<Instruction>,
    pub commit_start: usize,
    pub salvage_start: usize,
    pub can_exit: bool,
    pub registers: Vec<Register>,
    pub pool: Vec<u8>,
}

impl Selection {
    pub fn new(routine: &Routine, isa: Isa) -> Selection {
        let mut selection = Selection {
            isa,
            lane_bytes: routine.lane_bits / 8,
            block: routine.block,
            instructions: Vec::new(),
            commit_start: 0,
            salvage_start: 0,
            can_exit: routine.can_exit(),
            registers: Vec::new(),
            pool: Vec::new(),
        };
        let mut values = Vec::new();
        selection.steps(&routine.steps[..routine.hot_steps], &mut values);
        selection.commit_start = selection.instructions.len();
        selection.stores(&routine.commit, &values);
        selection.updates(&routine.updates, |update| update.commit, &values);
        selection.salvage_start = selection.instructions.len();
        selection.steps(&routine.steps[routine.hot_steps..], &mut values);
        selection.stores(&routine.salvage, &values);
        selection.updates(&routine.updates, |update| update.salvage, &values);
        selection
    }

    fn updates(&mut self, updates: &[Update], next: fn(&Update) -> NodeId, values: &[Virtual]) {
        for update in updates {
            let form = Form::Update(values[update.accumulator.index()]);
            self.effect(self.float(Scalar::F32, 0x11), form, values[next(update).index()]);
        }
    }

    pub fn lanes(&self) -> u32 {
        self.isa.vector_bytes() / self.lane_bytes
    }

    fn is_512(&self) -> bool {
        self.isa == Isa::Avx512
    }

    fn has_wide_lanes(&self) -> bool {
        self.lane_bytes == 8
    }

    /// `narrow` for 32-bit lanes, `wide` for 64.
    fn by_lane<T>(&self, narrow: T, wide: T) -> T {
        if self.has_wide_lanes() { wide } else { narrow }
    }

    pub fn opcode(&self, prefix: Prefix, map: Map, byte: u8, wide: bool) -> Opcode {
        // Of these VEX instructions, only variable shifts, gathers and FMAs read W. Valgrind rejects it on the others.
        let wide = wide && (self.is_512() || matches!((map, byte), (M0F38, 0x45 | 0x47 | 0x91..)));
        Opcode { prefix, map, byte, wide, length: if self.is_512() { Length::Bits512 } else { Length::Bits256 } }
    }

    /// An integer instruction whose W bit gives the lane size, or is ignored.
    fn int(&self, map: Map, byte: u8) -> Opcode {
        self.opcode(Prefix::P66, map, byte, self.has_wide_lanes())
    }

    fn untyped(&self, map: Map, byte: u8) -> Opcode {
        self.opcode(Prefix::P66, map, byte, false)
    }

    fn float(&self, ty: Scalar, byte: u8) -> Opcode {
        self.opcode(if ty == Scalar::F64 { Prefix::P66 } else { Prefix::None }, M0F, byte, ty == Scalar::F64)
    }

    /// A `k` register instruction on as many bits as there are lanes.
    pub fn on_masks(&self, byte: u8, length: Length) -> Opcode {
        Opcode { prefix: self.by_lane(Prefix::None, Prefix::P66), map: M0F, byte, wide: false, length }
    }

    pub fn broadcast(&self) -> Opcode {
        self.int(M0F38, self.by_lane(0x58, 0x59))
    }

    fn register(&mut self, class: Class, home: Option<Memory>) -> Virtual {
        self.registers.push(Register { class, home });
        self.registers.len() - 1
    }

    fn emit(
        &mut self,
        class: Class,
        opcode: Opcode,
        form: Form,
        sources: &[Virtual],
        immediate: Option<u8>,
    ) -> Virtual {
        let result = self.register(class, None);
        self.instructions.push(Instruction { opcode, form, result: Some(result), sources: sources.into(), immediate });
        result
    }

    fn vector(&mut self, opcode: Opcode, form: Form, sources: &[Virtual]) -> Virtual {
        self.emit(Class::Vector, opcode, form, sources, None)
    }

    fn effect(&mut self, opcode: Opcode, form: Form, source: Virtual) {
        self.instructions.push(Instruction { opcode, form, result: None, sources: smallvec![source], immediate: None });
    }

    fn pooled(&mut self, bytes: &[u8]) -> u32 {
        let known = self
            .pool
            .chunks_exact(bytes.len())
            .take(256)
            .position(|chunk| chunk == bytes)
            .map(|place| place * bytes.len());
        known.unwrap_or_else(|| {
            self.pool.resize(self.pool.len().next_multiple_of(bytes.len()), 0);
            self.pool.extend(bytes);
            self.pool.len() - bytes.len()
        }) as u32
    }

    fn constant(&mut self, lane: impl Fn(u64) -> u64) -> Virtual {
        let (size, lanes) = (self.lane_bytes as usize, self.lanes());
        let bytes: Vec<u8> =
            (0..lanes.into()).flat_map(|place| lane(place).to_le_bytes().into_iter().take(size)).collect();
        let home = Memory::Pool(self.pooled(&bytes));
        self.register(Class::Vector, Some(home))
    }

    fn splat(&mut self, bits: u64) -> Virtual {
        if !self.is_512() {
            return self.constant(|_| bits);
        }
        let home = Memory::PoolLane(self.pooled(&bits.to_le_bytes()[..self.lane_bytes as usize]));
        self.register(Class::Vector, Some(home))
    }

    fn steps(&mut self, steps: &[Step], values: &mut Vec<Virtual>) {
        for step in steps {
            let args: SmallVec<[Virtual; 3]> = step.node.args.iter().map(|arg| values[arg.index()]).collect();
            values.push(self.step(step.node.op, &args, step.first_lane));
        }
    }

    fn step(&mut self, op: LaneOp, args: &[Virtual], first_lane: u32) -> Virtual {
        match op {
            LaneOp::Splat(bits) => self.splat(bits),
            LaneOp::Word(word) => self.register(Class::Vector, Some(Memory::Word(word))),
            LaneOp::LanePlace => self.constant(|lane| lane + u64::from(first_lane)),
            LaneOp::BlockStart => self.vector(self.broadcast(), Form::Broadcast(RSI), &[]),
            LaneOp::FirstExit => self.vector(self.broadcast(), Form::Broadcast(RCX), &[]),
            LaneOp::Load { stream, is_written } => {
                let loaded = self.load(Memory::Stream { stream, first_lane }, stream.bytes, is_written);
                self.in_order(stream, loaded)
            }
            LaneOp::Accumulator(word) => self.register(Class::Vector, Some(Memory::Accumulator(word))),
            LaneOp::IntExtreme { is_max, signed } => self.int_extreme(is_max, signed, args[0], args[1]),
            LaneOp::Gather { base, bytes } => self.gather(base, bytes, args[0]),
            LaneOp::Float(op, ty) => {
                let (byte, fold) = match op {
                    FloatOp::Add => (0x58, Fold::Either),
                    FloatOp::Mul => (0x59, Fold::Either),
                    FloatOp::Sub => (0x5c, Fold::Last),
                    FloatOp::Lesser => (0x5d, Fold::Last),
                    FloatOp::Div => (0x5e, Fold::Last),
                    FloatOp::Greater => (0x5f, Fold::Last),
                };
                self.vector(self.float(ty, byte), Form::Binary(fold), args)
            }
            LaneOp::MulAdd { ty, negate_product, negate_addend } => {
                let byte = 0x98 + 2 * u8::from(negate_addend) + 4 * u8::from(negate_product);
                self.vector(self.opcode(Prefix::P66, M0F38, byte, ty == Scalar::F64), Form::MulAdd, args)
            }
            LaneOp::Sqrt(ty) => self.vector(self.float(ty, 0x51), Form::Unary(Fold::Last), args),
            LaneOp::Round(rounding, ty) => {
                const NO_EXCEPTIONS: u8 = 8;
                let opcode = self.opcode(Prefix::P66, M0F3A, 0x08 + u8::from(ty == Scalar::F64), ty == Scalar::F64);
                self.emit(Class::Vector, opcode, Form::Unary(Fold::Last), args, Some(NO_EXCEPTIONS | rounding as u8))
            }
            LaneOp::Widen => {
                let packed = self.pack(args[0], 4);
                self.vector(self.float(Scalar::F32, 0x5a), Form::Unary(Fold::Never), &[packed])
            }
            LaneOp::Narrow => {
                let packed = self.vector(self.float(Scalar::F64, 0x5a), Form::Unary(Fold::Last), args);
                self.vector(self.zero_extension(4), Form::Unary(Fold::Never), &[packed])
            }
            LaneOp::Int(op) => self.int_op(op, args[0], args[1]),
            LaneOp::Bits(logic) => self.bits(logic, args[0], args[1]),
            LaneOp::Shift(shift, by) => self.shift(shift, args[0], by),
            LaneOp::CompareFloat(relation) => {
                let (predicate, class) = (predicate(relation), if self.is_512() { Class::Mask } else { Class::Vector });
                self.emit(
                    class,
                    self.float(self.by_lane(Scalar::F32, Scalar::F64), 0xc2),
                    Form::Binary(Fold::Last),
                    args,
                    Some(predicate),
                )
            }
            LaneOp::CompareInt { relation, signed } => self.compare_ints(relation, signed, args[0], args[1]),
            LaneOp::Mask(logic) if self.is_512() => {
                let byte = [0x41, 0x45, 0x47][logic as usize];
                self.emit(Class::Mask, self.on_masks(byte, Length::Bits256), Form::Binary(Fold::Never), args, None)
            }
            LaneOp::Mask(logic) => self.bits(logic, args[0], args[1]),
            LaneOp::MaskNot => self.not(args[0]),
            LaneOp::Select => self.select(args[0], args[1], args[2]),
            LaneOp::Exit => {
                let to_bits = if self.is_512() {
                    self.on_masks(0x93, Length::Bits128)
                } else {
                    self.opcode(self.by_lane(Prefix::None, Prefix::P66), M0F, 0x50, false)
                };
                self.effect(to_bits, Form::Exit(first_lane), args[0]);
                args[0]
            }
            LaneOp::TooWide => unreachable!("the vectoriser widens the lanes"),
        }
    }

    fn select(&mut self, mask: Virtual, then: Virtual, otherwise: Virtual) -> Virtual {
        let opcode = if self.is_512() { self.int(M0F38, 0x64) } else { self.untyped(M0F3A, self.by_lane(0x4a, 0x4b)) };
        self.vector(opcode, Form::Blend, &[otherwise, then, mask])
    }

    fn int_extreme(&mut self, is_max: bool, signed: bool, a: Virtual, b: Virtual) -> Virtual {
        if self.has_wide_lanes() && !self.is_512() {
            let is_less = self.compare_ints(Relation::Lt, signed, a, b);
            return if is_max { self.select(is_less, b, a) } else { self.select(is_less, a, b) };
        }
        let byte = 0x39 + 2 * u8::from(!signed) + 4 * u8::from(is_max);
        self.vector(self.int(M0F38, byte), Form::Binary(Fold::Either), &[a, b])
    }

    /// From the order of addresses to that of iterations, or back.
    fn in_order(&mut self, stream: Stream, value: Virtual) -> Virtual {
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

    fn zero_extension(&self, bytes: u32) -> Opcode {
        self.untyped(M0F38, self.resizing_byte(bytes))
    }

    /// The opcode of both `vpmovzx` from elements of `bytes` and AVX-512's `vpmov` to them.
    fn resizing_byte(&self, bytes: u32) -> u8 {
        0x31 + 2 * bytes.ilog2() as u8 + u8::from(self.has_wide_lanes() && bytes < 4)
    }

    fn load(&mut self, memory: Memory, bytes: u32, is_written: bool) -> Virtual {
        match bytes == self.lane_bytes {
            true if !is_written => self.register(Class::Vector, Some(memory)),
            true => self.vector(self.float(Scalar::F32, 0x10), Form::Load(memory), &[]),
            false => self.vector(self.zero_extension(bytes), Form::Load(memory), &[]),
        }
    }

    fn gather(&mut self, base: usize, bytes: u32, indices: Virtual) -> Virtual {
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
    fn pack(&mut self, value: Virtual, bytes: u32) -> Virtual {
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

    fn stores(&mut self, stores: &[Store], values: &[Virtual]) {
        for &Store { stream, first_lane, value } in stores {
            let (form, value) =
                (Form::Store(Memory::Stream { stream, first_lane }), self.in_order(stream, values[value.index()]));
            if stream.bytes == self.lane_bytes {
                self.effect(self.float(Scalar::F32, 0x11), form, value);
            } else if self.is_512() {
                self.effect(self.opcode(Prefix::PF3, M0F38, self.resizing_byte(stream.bytes), false), form, value);
            } else {
                let packed = self.pack(value, stream.bytes);
                let byte = match 32 / self.lane_bytes * stream.bytes {
                    4 => 0x7e,
                    8 => 0xd6,
                    _ => 0x11,
                };
                self.effect(Opcode { length: Length::Bits128, ..self.untyped(M0F, byte) }, form, packed);
            }
        }
    }

    fn int_op(&mut self, op: IntOp, a: Virtual, b: Virtual) -> Virtual {
        let (opcode, fold) = match op {
            IntOp::Add => (self.int(M0F, self.by_lane(0xfe, 0xd4)), Fold::Either),
            IntOp::Sub => (self.int(M0F, self.by_lane(0xfa, 0xfb)), Fold::Last),
            IntOp::Mul if self.has_wide_lanes() && !self.is_512() => return self.multiply_by_halves(a, b),
            IntOp::Mul => (self.int(M0F38, 0x40), Fold::Either),
            IntOp::ShiftLeft => (self.int(M0F38, 0x47), Fold::Last),
            IntOp::ShiftRight => (self.int(M0F38, 0x45), Fold::Last),
        };
        self.vector(opcode, Form::Binary(fold), &[a, b])
    }

    fn multiply_by_halves(&mut self, a: Virtual, b: Virtual) -> Virtual {
        let [a_high, b_high] = [a, b].map(|factor| self.shift(Shift::Right, factor, 32));
        let [low, left, right] = [[a, b], [a_high, b], [a, b_high]]
            .map(|pair| self.vector(self.int(M0F, 0xf4), Form::Binary(Fold::Either), &pair));
        let middle = self.int_op(IntOp::Add, left, right);
        let middle = self.shift(Shift::Left, middle, 32);
        self.int_op(IntOp::Add, low, middle)
    }

    fn bits(&mut self, logic: Logic, a: Virtual, b: Virtual) -> Virtual {
        self.vector(self.int(M0F, [0xdb, 0xeb, 0xef][logic as usize]), Form::Binary(Fold::Either), &[a, b])
    }

    fn shift(&mut self, shift: Shift, value: Virtual, by: u32) -> Virtual {
        let (byte, extension) = match shift {
            Shift::Left => (self.by_lane(0x72, 0x73), 6),
            Shift::Right => (self.by_lane(0x72, 0x73), 2),
            // AVX2 lacks this shift. Flipping the moved sign bit and subtracting it extends the sign.
            Shift::RightSigned if self.has_wide_lanes() && !self.is_512() => {
                let (shifted, sign) = (self.shift(Shift::Right, value, by), self.splat(1 << 63 >> by));
                let flipped = self.bits(Logic::Xor, shifted, sign);
                return self.int_op(IntOp::Sub, flipped, sign);
            }
            Shift::RightSigned => (0x72, 4),
        };
        self.emit(Class::Vector, self.int(M0F, byte), Form::ShiftByImmediate(extension), &[value], Some(by as u8))
    }

    fn not(&mut self, mask: Virtual) -> Virtual {
        if self.is_512() {
            return self.emit(
                Class::Mask,
                self.on_masks(0x44, Length::Bits128),
                Form::Unary(Fold::Never),
                &[mask],
                None,
            );
        }
        let ones = self.splat(u64::MAX);
        self.bits(Logic::Xor, mask, ones)
    }

    fn compare_ints(&mut self, relation: Relation, signed: bool, a: Virtual, b: Virtual) -> Virtual {
        if self.is_512() {
            return self.emit(
                Class::Mask,
                self.int(M0F3A, 0x1e + u8::from(signed)),
                Form::Binary(Fold::Last),
                &[a, b],
                Some(predicate(relation)),
            );
        }
        // AVX2 has only `==` and a signed `>`.
        let result = if matches!(relation, Relation::Eq | Relation::Ne) {
            self.vector(
                self.by_lane(self.untyped(M0F, 0x76), self.untyped(M0F38, 0x29)),
                Form::Binary(Fold::Either),
                &[a, b],
            )
        } else {
            let mut operands = if relation == Relation::Lt { [b, a] } else { [a, b] };
            if !signed {
                let sign = self.splat(1 << (self.lane_bytes * 8 - 1));
                operands = operands.map(|operand| self.bits(Logic::Xor, operand, sign));
            }
            self.vector(
                self.by_lane(self.untyped(M0F, 0x66), self.untyped(M0F38, 0x37)),
                Form::Binary(Fold::Last),
                &operands,
            )
        };
        if matches!(relation, Relation::Ne | Relation::Le) { self.not(result) } else { result }
    }
}

/// The immediate of `vcmp` and `vpcmp`. Of these, only `Ne` holds for NaN.
fn predicate(relation: Relation) -> u8 {
    match relation {
        Relation::Eq => 0,
        Relation::Lt => 1,
        Relation::Le => 2,
        Relation::Ne => 4,
    }
}
