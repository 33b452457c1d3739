//! Instruction selection: a routine's steps as machine instructions on unlimited registers.

mod integers;
mod loops;
mod memory;

use overdub_ir::Scalar;
use smallvec::SmallVec;

pub use self::loops::{Loop, Variable};
use super::Isa;
use super::encode::Map::{self, M0F, M0F3A, M0F38};
use super::encode::{Gpr, Length, Opcode, Prefix, RCX, RSI};
use crate::vector::graph::{FloatOp, LaneOp, Logic, Relation, Stream};
use crate::vector::routine::{Routine, Step};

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
    /// A whole vector, this many bytes past the address in an argument word.
    Ring {
        word: usize,
        offset: u32,
    },
    /// At the address in an argument word.
    Behind(usize),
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
    /// How many instructions come before it.
    pub born: usize,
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
    /// Loads each lane on its own, from addresses that are as far apart as the word `stride` says.
    Strided {
        base: usize,
        stride: usize,
        bytes: u32,
        first_lane: u32,
    },
    Broadcast(Gpr),
    /// Replaces this accumulator, wherever it is kept. It is the only value that is ever written again.
    Update(Virtual),
    /// Adds a mask's bits, shifted by this much, to the exits in `rcx`.
    Exit(u32),
    /// Notes whether a mask has a lane set, for the `Enter` or `Repeat` that comes next.
    Any,
    /// Begins the loop of this number. Sources: the initial values of its variables.
    Enter(usize),
    /// Ends a pass of that loop. Sources: their next values.
    Repeat(usize),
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
    pub loops: Vec<Loop>,
    pub needs_fuel: bool,
    pub needs_fence: bool,
    /// Whether the stores from here on go past the caches.
    is_streaming: bool,
    /// The variables of the loop that is about to begin.
    entering: Vec<Variable>,
    /// The loops around the current step.
    open_loops: Vec<usize>,
}

impl Selection {
    pub fn new(routine: &Routine, isa: Isa) -> Selection {
        let mut selection = Selection {
            isa,
            lane_bytes: routine.lane_bits / 8,
            block: routine.block,
            instructions: Vec::with_capacity(routine.steps.len()),
            commit_start: 0,
            salvage_start: 0,
            can_exit: routine.can_exit(),
            registers: Vec::with_capacity(routine.steps.len()),
            pool: Vec::new(),
            loops: routine.loops.iter().cloned().map(Loop::new).collect(),
            needs_fuel: routine.needs_fuel(),
            needs_fence: routine.is_streaming,
            is_streaming: routine.is_streaming,
            entering: Vec::new(),
            open_loops: Vec::new(),
        };
        let mut values = Vec::with_capacity(routine.steps.len());
        selection.steps(&routine.steps[..routine.commit_start], &mut values);
        selection.commit_start = selection.instructions.len();
        selection.steps(&routine.steps[routine.commit_start..routine.salvage_start], &mut values);
        selection.salvage_start = selection.instructions.len();
        selection.is_streaming = false;
        selection.steps(&routine.steps[routine.salvage_start..], &mut values);
        selection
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

    /// Moves a whole register of `class`, to or from memory or between registers.
    pub fn transfer(&self, class: Class, is_store: bool) -> Opcode {
        match class {
            Class::Vector => self.opcode(Prefix::None, M0F, 0x10 + u8::from(is_store), false),
            Class::Mask => self.on_masks(0x90 + u8::from(is_store), Length::Bits128),
        }
    }

    /// Moves a bit for each lane of a mask to a general register.
    fn mask_to_bits(&self) -> Opcode {
        if self.is_512() {
            self.on_masks(0x93, Length::Bits128)
        } else {
            self.opcode(self.by_lane(Prefix::None, Prefix::P66), M0F, 0x50, false)
        }
    }

    fn register(&mut self, class: Class, home: Option<Memory>) -> Virtual {
        self.registers.push(Register { class, home, born: self.instructions.len() });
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

    /// Returns a stand-in for the result, which no step uses.
    fn effect(&mut self, opcode: Opcode, form: Form, sources: &[Virtual]) -> Virtual {
        self.instructions.push(Instruction { opcode, form, result: None, sources: sources.into(), immediate: None });
        Virtual::MAX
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
            LaneOp::Store(stream) => self.store(stream, first_lane, args[0]),
            LaneOp::Repeated { base, bytes } => self.repeated(base, bytes),
            LaneOp::Strided { base, stride, bytes } => {
                self.vector(self.insertion(bytes), Form::Strided { base, stride, bytes, first_lane }, &[])
            }
            LaneOp::Ring(word) => {
                self.register(Class::Vector, Some(Memory::Ring { word, offset: first_lane * self.lane_bytes }))
            }
            LaneOp::Update => self.effect(self.transfer(Class::Vector, true), Form::Update(args[0]), &args[1..]),
            LaneOp::Copy => {
                let class = self.registers[args[0]].class;
                self.emit(class, self.transfer(class, false), Form::Unary(Fold::Never), args, None)
            }
            LaneOp::Variable(_) => self.variable(args[0]),
            LaneOp::Enter(inner) => self.enter(inner, args),
            LaneOp::Next => self.next(args[0], args[1]),
            LaneOp::Repeat(inner) => self.repeat(inner, args),
            LaneOp::Final => self.final_value(args[0]),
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
            LaneOp::Exit => self.effect(self.mask_to_bits(), Form::Exit(first_lane), args),
            LaneOp::InWindow => unreachable!("a routine spells out its window"),
            LaneOp::TooWide => unreachable!("the vectoriser widens the lanes"),
        }
    }

    fn select(&mut self, mask: Virtual, then: Virtual, otherwise: Virtual) -> Virtual {
        let opcode = if self.is_512() { self.int(M0F38, 0x64) } else { self.untyped(M0F3A, self.by_lane(0x4a, 0x4b)) };
        self.vector(opcode, Form::Blend, &[otherwise, then, mask])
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
