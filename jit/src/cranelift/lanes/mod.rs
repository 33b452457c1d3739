//! A routine in Cranelift's 128-bit vectors. Values and masks are held as integer vectors, and reinterpreted for float
//! ops.

mod loops;
mod memory;

use std::collections::BTreeMap;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, ConstantData, InstBuilder, MemFlagsData, types};
use cranelift_frontend::{FunctionBuilder, Variable};
use overdub_ir::Scalar;

use self::loops::Loops;
use self::memory::int_of_bytes;
use super::layout::{constant, reinterpret, resize};
use super::params;
use crate::vector::graph::{FloatOp, IntOp, LaneOp, Logic, NodeId, Relation, Rounding, Shift};
use crate::vector::routine::{Routine, Step};

pub(super) fn emit(builder: &mut FunctionBuilder<'_>, routine: &Routine) {
    let [words, start, end] = params(builder)[..] else { unreachable!("a routine has three parameters") };
    let [top, commit, salvage, done] = [(); 4].map(|()| builder.create_block());
    let (index, reached) = (builder.append_block_param(top, types::I64), builder.append_block_param(done, types::I64));
    let vector = if routine.lane_bits == 64 { types::I64X2 } else { types::I32X4 };
    let (exits, block) = (constant(builder, types::I64, 0), i64::from(routine.block));
    let (variables, values, loops) = (BTreeMap::new(), Vec::new(), Loops::default());
    let mut emitter = Emitter { builder, routine, vector, words, index, exits, variables, values, loops };
    let accumulators = emitter.load_accumulators();
    emitter.load_cursors();
    let last = emitter.builder.ins().iadd_imm_s(end, -block);
    emitter.builder.ins().jump(top, &[start.into()]);

    emitter.builder.switch_to_block(top);
    emitter.refuel();
    emitter.steps(routine.commit_start);
    if routine.can_exit() {
        emitter.builder.ins().brif(emitter.exits, salvage, [], commit, []);
        emitter.builder.switch_to_block(commit);
    }
    emitter.steps(routine.salvage_start);
    let next = emitter.builder.ins().iadd_imm_u(index, block);
    let (has_more, next) =
        (emitter.builder.ins().icmp(IntCC::UnsignedLessThan, next, end), emitter.builder.ins().umin(next, last));
    emitter.builder.ins().brif(has_more, top, &[next.into()], done, &[end.into()]);

    if routine.can_exit() {
        emitter.builder.set_cold_block(salvage);
        emitter.builder.switch_to_block(salvage);
        emitter.steps(routine.steps.len());
        let first_exit = emitter.first_exit();
        let unfinished = emitter.builder.ins().iadd(index, first_exit);
        builder.ins().jump(done, &[unfinished.into()]);
    }

    builder.switch_to_block(done);
    for (variable, address, offset) in accumulators {
        let value = builder.use_var(variable);
        builder.ins().store(unaligned(), value, address, offset);
    }
    builder.ins().return_(&[reached]);
}

struct Emitter<'a, 'builder> {
    builder: &'a mut FunctionBuilder<'builder>,
    routine: &'a Routine,
    vector: ir::Type,
    words: ir::Value,
    index: ir::Value,
    /// A bit for each lane of the block that exits.
    exits: ir::Value,
    /// What holds each accumulator, ring and variable of a loop, by its step.
    variables: BTreeMap<NodeId, Variable>,
    /// The value of each step so far. One without a result has a stand-in.
    values: Vec<ir::Value>,
    loops: Loops,
}

fn unaligned() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

fn float_vector(ty: Scalar) -> ir::Type {
    if ty == Scalar::F64 { types::F64X2 } else { types::F32X4 }
}

impl Emitter<'_, '_> {
    /// Returns the variable of each accumulator and ring, and the address and offset that it goes back to.
    fn load_accumulators(&mut self) -> Vec<(Variable, ir::Value, i32)> {
        let mut accumulators = Vec::new();
        for (step, id) in self.routine.steps.iter().zip(0..) {
            let (address, offset) = match step.node.op {
                LaneOp::Accumulator(word) => (self.words, 8 * word as i32),
                LaneOp::Ring(word) => (self.word(word), (step.first_lane * self.lane_bytes()) as i32),
                _ => continue,
            };
            let initial = self.builder.ins().load(self.vector, unaligned(), address, offset);
            let variable = self.new_variable(initial);
            self.variables.insert(NodeId(id), variable);
            accumulators.push((variable, address, offset));
        }
        accumulators
    }

    fn new_variable(&mut self, initial: ir::Value) -> Variable {
        let variable = self.builder.declare_var(self.builder.func.dfg.value_type(initial));
        self.builder.def_var(variable, initial);
        variable
    }

    /// Emits the steps that are still to do before `end`.
    fn steps(&mut self, end: usize) {
        for Step { node, first_lane } in &self.routine.steps[self.values.len()..end] {
            let id = NodeId(self.values.len() as u32);
            let args: Vec<_> = node.args.iter().map(|arg| self.values[arg.index()]).collect();
            let mut value = self.index;
            match node.op {
                LaneOp::Accumulator(_) | LaneOp::Ring(_) => value = self.builder.use_var(self.variables[&id]),
                LaneOp::Final => value = self.builder.use_var(self.variables[&node.args[0]]),
                LaneOp::Update | LaneOp::Next => self.builder.def_var(self.variables[&node.args[0]], args[1]),
                LaneOp::Variable(_) => self.variable(id, args[0]),
                LaneOp::Enter(inner) => self.enter(inner, args.first().copied()),
                LaneOp::Repeat(inner) => self.repeat(inner, args.first().copied()),
                LaneOp::Store(stream) => self.store(stream, *first_lane, args[0]),
                op => {
                    let result = self.step(op, &args, *first_lane);
                    value = reinterpret(self.builder, result, self.vector);
                }
            }
            self.values.push(value);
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
            LaneOp::Copy => args[0],
            LaneOp::Repeated { base, bytes } => {
                let address = self.pointer(base);
                let element = self.element(address, bytes);
                self.builder.ins().splat(self.vector, element)
            }
            LaneOp::Strided { base, stride, bytes } => self.strided([base, stride], bytes, first_lane),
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
                let bits = self.builder.ins().uextend(types::I64, bits);
                let placed = self.builder.ins().ishl_imm_u(bits, i64::from(first_lane));
                self.exits = self.builder.ins().bor(self.exits, placed);
                args[0]
            }
            _ => unreachable!("{op:?} is not a computation in a routine"),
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
        self.builder.ins().ctz(self.exits)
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
}
