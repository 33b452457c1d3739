//! A routine in Cranelift's 128-bit vectors. Values and masks are held as integer vectors, and reinterpreted for float
//! ops.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, ConstantData, InstBuilder, MemFlagsData, types};
use cranelift_frontend::FunctionBuilder;
use overdub_ir::Scalar;

use super::layout::{constant, reinterpret, resize};
use super::params;
use super::translator::block_args;
use crate::vector::graph::{FloatOp, IntOp, LaneOp, Logic, NodeId, Relation, Rounding, Shift, Stream};
use crate::vector::routine::{Routine, Step, Store};

pub(super) fn emit(builder: &mut FunctionBuilder<'_>, routine: &Routine) {
    let [words, start, end] = params(builder)[..] else { unreachable!("a routine has three parameters") };
    let [top, commit, salvage, done] = [(); 4].map(|()| builder.create_block());
    let (index, reached) = (builder.append_block_param(top, types::I64), builder.append_block_param(done, types::I64));
    let vector = if routine.lane_bits == 64 { types::I64X2 } else { types::I32X4 };
    let (mut initial, mut accumulators) = (vec![start], Vec::new());
    for update in &routine.updates {
        initial.push(builder.ins().load(vector, unaligned(), words, 8 * update.word as i32));
        accumulators.push((update.word, builder.append_block_param(top, vector)));
        builder.append_block_param(done, vector);
    }
    builder.ins().jump(top, &block_args(&initial));

    builder.switch_to_block(top);
    let exits = constant(builder, types::I32, 0);
    let mut emitter = Emitter { builder, vector, words, index, exits, accumulators, values: Vec::new() };
    emitter.steps(&routine.steps[..routine.hot_steps]);
    if routine.can_exit() {
        emitter.builder.ins().brif(emitter.exits, salvage, [], commit, []);
        emitter.builder.switch_to_block(commit);
    }
    emitter.stores(&routine.commit);
    let next = emitter.builder.ins().iadd_imm_u(index, i64::from(routine.block));
    let has_more = emitter.builder.ins().icmp(IntCC::UnsignedLessThan, next, end);
    let state = emitter.state(next, routine.updates.iter().map(|update| update.commit));
    emitter.builder.ins().brif(has_more, top, &state, done, &state);

    if routine.can_exit() {
        emitter.builder.set_cold_block(salvage);
        emitter.builder.switch_to_block(salvage);
        emitter.steps(&routine.steps[routine.hot_steps..]);
        emitter.stores(&routine.salvage);
        let first_exit = emitter.first_exit();
        let unfinished = emitter.builder.ins().iadd(index, first_exit);
        let state = emitter.state(unfinished, routine.updates.iter().map(|update| update.salvage));
        builder.ins().jump(done, &state);
    }

    builder.switch_to_block(done);
    for (update, &value) in routine.updates.iter().zip(&params(builder)[1..]) {
        builder.ins().store(unaligned(), value, words, 8 * update.word as i32);
    }
    builder.ins().return_(&[reached]);
}

struct Emitter<'a, 'builder> {
    builder: &'a mut FunctionBuilder<'builder>,
    vector: ir::Type,
    words: ir::Value,
    index: ir::Value,
    /// A bit for each lane of the block that exits.
    exits: ir::Value,
    /// Each with its first word.
    accumulators: Vec<(usize, ir::Value)>,
    values: Vec<ir::Value>,
}

fn unaligned() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

fn float_vector(ty: Scalar) -> ir::Type {
    if ty == Scalar::F64 { types::F64X2 } else { types::F32X4 }
}

fn int_of_bytes(bytes: u32) -> ir::Type {
    ir::Type::int_with_byte_size(bytes as u16).expect("the size is that of an integer")
}

impl Emitter<'_, '_> {
    /// What one block hands on: an index and the accumulators.
    fn state(&self, index: ir::Value, accumulators: impl Iterator<Item = NodeId>) -> Vec<ir::BlockArg> {
        [index].into_iter().chain(accumulators.map(|node| self.values[node.index()])).map(Into::into).collect()
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            let args: Vec<_> = step.node.args.iter().map(|arg| self.values[arg.index()]).collect();
            let value = self.step(step.node.op, &args, step.first_lane);
            self.values.push(reinterpret(self.builder, value, self.vector));
        }
    }

    fn step(&mut self, op: LaneOp, args: &[ir::Value], first_lane: u32) -> ir::Value {
        match op {
            LaneOp::Splat(bits) => self.constant(|_| bits),
            LaneOp::LanePlace => self.constant(|lane| lane + u64::from(first_lane)),
            LaneOp::Word(word) => {
                let word = self.word(word);
                self.splat(word)
            }
            LaneOp::BlockStart => self.splat(self.index),
            LaneOp::FirstExit => {
                let first_exit = self.first_exit();
                self.splat(first_exit)
            }
            LaneOp::Accumulator(word) => {
                self.accumulators.iter().find(|accumulator| accumulator.0 == word).expect("it has an update").1
            }
            LaneOp::Load { stream, .. } => {
                let loaded = self.load(stream, first_lane);
                self.in_order(stream, loaded)
            }
            LaneOp::IntExtreme { is_max: false, signed: true } => self.builder.ins().smin(args[0], args[1]),
            LaneOp::IntExtreme { is_max: false, signed: false } => self.builder.ins().umin(args[0], args[1]),
            LaneOp::IntExtreme { is_max: true, signed: true } => self.builder.ins().smax(args[0], args[1]),
            LaneOp::IntExtreme { is_max: true, signed: false } => self.builder.ins().umax(args[0], args[1]),
            LaneOp::Gather { base, bytes } => {
                let base = self.word(base);
                self.lane_by_lane(args, |builder, lane| {
                    let offset = builder.ins().imul_imm_u(lane[0], i64::from(bytes));
                    let address = builder.ins().iadd(base, offset);
                    let element = builder.ins().load(int_of_bytes(bytes), unaligned(), address, 0);
                    resize(builder, element, types::I64, false)
                })
            }
            LaneOp::Float(_, ty) | LaneOp::MulAdd { ty, .. } | LaneOp::Sqrt(ty) | LaneOp::Round(_, ty) => {
                let args = self.as_floats(args, ty);
                self.float_op(op, &args)
            }
            LaneOp::Widen => {
                let packed = self.pack(args[0], 4);
                let singles = reinterpret(self.builder, packed, types::F32X4);
                self.builder.ins().fvpromote_low(singles)
            }
            LaneOp::Narrow => {
                let doubles = reinterpret(self.builder, args[0], types::F64X2);
                let packed = self.builder.ins().fvdemote(doubles);
                self.unpack(packed, 4)
            }
            LaneOp::Int(IntOp::Add) => self.builder.ins().iadd(args[0], args[1]),
            LaneOp::Int(IntOp::Sub) => self.builder.ins().isub(args[0], args[1]),
            LaneOp::Int(IntOp::Mul) => self.builder.ins().imul(args[0], args[1]),
            LaneOp::Int(IntOp::ShiftLeft) => {
                self.lane_by_lane(args, |builder, lane| builder.ins().ishl(lane[0], lane[1]))
            }
            LaneOp::Int(IntOp::ShiftRight) => {
                self.lane_by_lane(args, |builder, lane| builder.ins().ushr(lane[0], lane[1]))
            }
            LaneOp::Bits(Logic::And) | LaneOp::Mask(Logic::And) => self.builder.ins().band(args[0], args[1]),
            LaneOp::Bits(Logic::Or) | LaneOp::Mask(Logic::Or) => self.builder.ins().bor(args[0], args[1]),
            LaneOp::Bits(Logic::Xor) | LaneOp::Mask(Logic::Xor) => self.builder.ins().bxor(args[0], args[1]),
            LaneOp::MaskNot => self.builder.ins().bnot(args[0]),
            LaneOp::Shift(shift, by) => {
                let by = constant(self.builder, types::I32, by.into());
                match shift {
                    Shift::Left => self.builder.ins().ishl(args[0], by),
                    Shift::Right => self.builder.ins().ushr(args[0], by),
                    Shift::RightSigned => self.builder.ins().sshr(args[0], by),
                }
            }
            LaneOp::CompareFloat(relation) => {
                let args = self.as_floats(args, if self.vector == types::I64X2 { Scalar::F64 } else { Scalar::F32 });
                let relations = [FloatCC::Equal, FloatCC::NotEqual, FloatCC::LessThan, FloatCC::LessThanOrEqual];
                self.builder.ins().fcmp(relations[relation as usize], args[0], args[1])
            }
            LaneOp::CompareInt { relation, signed } => {
                let relation = match relation {
                    Relation::Eq => IntCC::Equal,
                    Relation::Ne => IntCC::NotEqual,
                    Relation::Lt => IntCC::SignedLessThan,
                    Relation::Le => IntCC::SignedLessThanOrEqual,
                };
                self.builder.ins().icmp(if signed { relation } else { relation.unsigned() }, args[0], args[1])
            }
            LaneOp::Select => self.builder.ins().bitselect(args[0], args[1], args[2]),
            LaneOp::Exit => {
                let bits = self.builder.ins().vhigh_bits(types::I32, args[0]);
                let placed = self.builder.ins().ishl_imm_u(bits, i64::from(first_lane));
                self.exits = self.builder.ins().bor(self.exits, placed);
                args[0]
            }
            LaneOp::TooWide => unreachable!("the vectoriser widens the lanes"),
        }
    }

    fn as_floats(&mut self, args: &[ir::Value], ty: Scalar) -> Vec<ir::Value> {
        args.iter().map(|&arg| reinterpret(self.builder, arg, float_vector(ty))).collect()
    }

    fn float_op(&mut self, op: LaneOp, args: &[ir::Value]) -> ir::Value {
        let ins = self.builder.ins();
        match (op, args) {
            (LaneOp::Float(FloatOp::Add, _), &[a, b]) => ins.fadd(a, b),
            (LaneOp::Float(FloatOp::Sub, _), &[a, b]) => ins.fsub(a, b),
            (LaneOp::Float(FloatOp::Mul, _), &[a, b]) => ins.fmul(a, b),
            (LaneOp::Float(FloatOp::Div, _), &[a, b]) => ins.fdiv(a, b),
            (LaneOp::Float(extreme, ty), &[a, b]) => {
                let takes_a = if extreme == FloatOp::Lesser {
                    ins.fcmp(FloatCC::LessThan, a, b)
                } else {
                    ins.fcmp(FloatCC::LessThan, b, a)
                };
                let takes_a = reinterpret(self.builder, takes_a, float_vector(ty));
                self.builder.ins().bitselect(takes_a, a, b)
            }
            (LaneOp::MulAdd { negate_product, negate_addend, .. }, &[a, b, c]) => {
                let [a, c] = [(a, negate_product), (c, negate_addend)]
                    .map(|(value, negate)| if negate { self.builder.ins().fneg(value) } else { value });
                self.builder.ins().fma(a, b, c)
            }
            (LaneOp::Sqrt(_), &[a]) => ins.sqrt(a),
            (LaneOp::Round(Rounding::TiesEven, _), &[a]) => ins.nearest(a),
            (LaneOp::Round(Rounding::Down, _), &[a]) => ins.floor(a),
            (LaneOp::Round(Rounding::Up, _), &[a]) => ins.ceil(a),
            (LaneOp::Round(Rounding::TowardZero, _), &[a]) => ins.trunc(a),
            _ => unreachable!("{op:?} is not a float op"),
        }
    }

    fn lane_bytes(&self) -> u32 {
        self.vector.lane_bits() / 8
    }

    fn constant(&mut self, lane: impl Fn(u64) -> u64) -> ir::Value {
        let bytes = (0..self.vector.lane_count().into())
            .flat_map(|place| lane(place).to_le_bytes().into_iter().take(self.lane_bytes() as usize));
        let data: ConstantData = bytes.collect();
        let data = self.builder.func.dfg.constants.insert(data);
        self.builder.ins().vconst(self.vector, data)
    }

    /// The words don't change while a routine runs, so Cranelift may hoist this out of the loop.
    fn word(&mut self, word: usize) -> ir::Value {
        self.builder.ins().load(
            types::I64,
            MemFlagsData::trusted().with_readonly().with_can_move(),
            self.words,
            8 * word as i32,
        )
    }

    fn splat(&mut self, word: ir::Value) -> ir::Value {
        let lane = resize(self.builder, word, self.vector.lane_type(), false);
        self.builder.ins().splat(self.vector, lane)
    }

    fn first_exit(&mut self) -> ir::Value {
        let place = self.builder.ins().ctz(self.exits);
        self.builder.ins().uextend(types::I64, place)
    }

    fn lane_by_lane(
        &mut self,
        args: &[ir::Value],
        compute: impl Fn(&mut FunctionBuilder<'_>, &[ir::Value]) -> ir::Value,
    ) -> ir::Value {
        (0..self.vector.lane_count() as u8).fold(args[0], |result, lane| {
            let operands: Vec<_> = args.iter().map(|&arg| self.builder.ins().extractlane(arg, lane)).collect();
            let value = compute(self.builder, &operands);
            self.builder.ins().insertlane(result, value, lane)
        })
    }

    fn address(&mut self, stream: Stream, first_lane: u32) -> (ir::Value, i32) {
        let (base, offset) =
            (self.word(stream.base), self.builder.ins().imul_imm_s(self.index, i64::from(stream.stride())));
        (self.builder.ins().iadd(base, offset), stream.vector_offset(first_lane, self.vector.lane_count()))
    }

    /// From the order of addresses to that of iterations, or back.
    fn in_order(&mut self, stream: Stream, value: ir::Value) -> ir::Value {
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

    fn load(&mut self, stream: Stream, first_lane: u32) -> ir::Value {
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
    fn unpack(&mut self, packed: ir::Value, bytes: u32) -> ir::Value {
        let elements =
            reinterpret(self.builder, packed, int_of_bytes(bytes).by(16 / bytes).expect("the vector has 128 bits"));
        (bytes.ilog2()..self.lane_bytes().ilog2()).fold(elements, |narrower, _| self.builder.ins().uwiden_low(narrower))
    }

    /// The low `bytes` of each lane, side by side at the start of a vector.
    fn pack(&mut self, value: ir::Value, bytes: u32) -> ir::Value {
        let size = self.lane_bytes();
        self.shuffle(value, |place| (place / bytes * size + place % bytes) % 16)
    }

    fn stores(&mut self, stores: &[Store]) {
        for &Store { stream, first_lane, value } in stores {
            let mut value = self.in_order(stream, self.values[value.index()]);
            if stream.bytes < self.lane_bytes() {
                let (packed, ty) = (self.pack(value, stream.bytes), self.packed_type(stream.bytes));
                let packed = reinterpret(self.builder, packed, ty);
                value = self.builder.ins().extractlane(packed, 0);
            }
            let (address, offset) = self.address(stream, first_lane);
            self.builder.ins().store(unaligned(), value, address, offset);
        }
    }
}
