//! The state of one function's translation, and how it fails. The neighbouring files add the ops.

use std::collections::{HashMap, HashSet};
use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, Block, BlockArg, InstBuilder, MemFlagsData, types};
use cranelift_frontend::FunctionBuilder;
use overdub_ir::{Fault, Function, FunctionId, Inst, Location, Op, Result, Scalar, Uses, Value};
use smallvec::smallvec;

use super::control::Exit;
use super::facts::Facts;
use super::layout::{Leaves, constant, leaves_of, machine_type};
use super::{Linker, params};
use crate::runtime::{Context, FailureKind, FailureSite};

pub(super) struct Translator<'a, 'linker, 'builder> {
    pub linker: &'a mut Linker<'linker>,
    pub builder: &'a mut FunctionBuilder<'builder>,
    pub id: FunctionId,
    pub function: &'linker Function,
    pub uses: Uses,
    pub context: ir::Value,
    /// The location of the instruction being translated.
    pub location: Option<&'linker Location>,
    /// Whether that instruction is in an unlikely arm.
    pub is_cold: bool,
    /// The end of each `For`, by its counter.
    pub counter_ends: HashMap<Value, Value>,
    pub facts: Facts,
    /// The loops that the kernel of a loop around them runs in its lanes.
    pub loops_in_lanes: HashSet<Inst>,
    /// The buffers that live in the frame, with their lengths. The leaves of such a buffer are those of its view.
    pub frame_buffers: HashMap<Value, u64>,
    /// The buffer that the instruction just before has made, with its length.
    pub newest_buffer: Option<(Value, ir::Value)>,
    /// Where the results go, if Rust calls the function itself.
    pub result_words: Option<ir::Value>,
    /// Returns the status of a failure. It takes no parameter, since thousands of sites may jump to it, and one value
    /// merged from them all makes register allocation quadratic.
    pub failed: Block,
    values: Vec<Leaves>,
}

/// Translates a function that takes `context` and `arguments`. With `result_words`, it returns only its status.
pub(super) fn translate(
    linker: &mut Linker<'_>,
    builder: &mut FunctionBuilder<'_>,
    id: FunctionId,
    (context, arguments): (ir::Value, &[ir::Value]),
    result_words: Option<ir::Value>,
) -> Result<()> {
    let (function, failed) = (&linker.source[id], builder.create_block());
    // Larger frames would make recursion run out of stack sooner than it does natively.
    let frame_buffers = if linker.reaches_recursion[id.index()] {
        HashMap::new()
    } else {
        overdub_passes::frame_buffers(function, 8 << 10)
    };
    builder.set_cold_block(failed);
    let mut translator = Translator {
        linker,
        builder,
        id,
        function,
        uses: Uses::new(function),
        context,
        location: None,
        is_cold: false,
        counter_ends: HashMap::new(),
        facts: Facts::default(),
        loops_in_lanes: HashSet::new(),
        frame_buffers,
        newest_buffer: None,
        result_words,
        failed,
        values: vec![Leaves::new(); function.value_count()],
    };
    translator.bind(function.params(function.body()), arguments);
    translator.region(function.body(), &Exit::Return)?;
    builder.switch_to_block(failed);
    let status = constant(builder, types::I32, 1);
    let unused = leaves_of(&function.signature().results)
        .into_iter()
        .filter(|_| result_words.is_none())
        .map(|ty| constant(builder, ty, 0));
    let results: Vec<_> = [status].into_iter().chain(unused).collect();
    builder.ins().return_(&results);
    Ok(())
}

pub(super) fn block_args(values: &[ir::Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

impl Translator<'_, '_, '_> {
    /// Gives the location of `inst` to the code and the failures that follow.
    pub fn locate(&mut self, inst: Inst) {
        self.location = self.function.location(inst);
        let locations = &mut self.linker.locations;
        self.builder.set_srcloc(self.location.map_or_else(ir::SourceLoc::default, |location| {
            locations.push(location.clone());
            ir::SourceLoc::new(locations.len() as u32 - 1)
        }));
    }

    pub fn leaves(&self, value: Value) -> &[ir::Value] {
        &self.values[value.index()]
    }

    pub fn all_leaves(&self, values: &[Value]) -> Vec<ir::Value> {
        values.iter().flat_map(|&value| self.leaves(value)).copied().collect()
    }

    /// The only leaf of a scalar or host value.
    pub fn get(&self, value: Value) -> ir::Value {
        self.leaves(value)[0]
    }

    pub fn scalar(&self, value: Value) -> Scalar {
        self.function.scalar(value).expect("the module was verified")
    }

    /// Shares `leaves` out among `values`.
    pub fn bind(&mut self, values: &[Value], mut leaves: &[ir::Value]) {
        for &value in values {
            let own;
            (own, leaves) = leaves.split_at(leaves_of([self.function.ty(value)]).len());
            self.values[value.index()] = own.into();
        }
    }

    /// A new block whose parameters are the leaves of `values`.
    pub fn block_for(&mut self, values: &[Value]) -> Block {
        let block = self.builder.create_block();
        for ty in leaves_of(values.iter().map(|&value| self.function.ty(value))) {
            self.builder.append_block_param(block, ty);
        }
        if self.is_cold {
            self.builder.set_cold_block(block);
        }
        block
    }

    /// Goes on in a block from [`block_for`](Self::block_for), with `values` as its parameters.
    pub fn enter(&mut self, block: Block, values: &[Value]) {
        self.builder.switch_to_block(block);
        let leaves = params(self.builder);
        self.bind(values, &leaves);
    }

    pub fn word(&mut self, bits: u64) -> ir::Value {
        constant(self.builder, types::I64, bits)
    }

    pub fn address_of<T>(&mut self, pointer: *const T) -> ir::Value {
        self.word(pointer.expose_provenance() as u64)
    }

    /// Fails with `kind` and its `details` where `condition` has the truth value `fails_when`.
    pub fn fail(&mut self, condition: ir::Value, fails_when: bool, kind: FailureKind, details: &[ir::Value]) {
        let (failure, success) = (self.builder.create_block(), self.block_for(&[]));
        let (then, otherwise) = if fails_when { (failure, success) } else { (success, failure) };
        self.builder.ins().brif(condition, then, [], otherwise, []);
        self.builder.set_cold_block(failure);
        self.builder.switch_to_block(failure);
        for (place, &detail) in details.iter().enumerate() {
            self.builder.ins().store(
                MemFlagsData::trusted(),
                detail,
                self.context,
                (offset_of!(Context, details) + 8 * place) as i32,
            );
        }
        let site = self.word(self.linker.tables.failures.len() as u64);
        self.builder.ins().store(MemFlagsData::trusted(), site, self.context, offset_of!(Context, failed_site) as i32);
        self.linker.tables.failures.push(FailureSite { kind, location: self.location.cloned() });
        self.builder.ins().jump(self.failed, []);
        self.builder.switch_to_block(success);
    }

    pub fn fault_if(&mut self, condition: ir::Value, fault: Fault) {
        self.fail(condition, true, FailureKind::Fault(fault), &[]);
    }

    pub fn compare(&mut self, relation: IntCC, a: ir::Value, b: ir::Value) -> ir::Value {
        self.builder.ins().icmp(relation, a, b)
    }

    /// Translates an instruction that has no regions.
    pub fn simple(&mut self, inst: Inst) {
        let function = self.function;
        let results: Leaves = match *function.op(inst) {
            Op::Const(literal) => smallvec![constant(self.builder, machine_type(literal.ty()), literal.bits())],
            Op::Cast(value, to) => smallvec![self.cast(self.get(value), self.scalar(value), to)],
            Op::Tuple(ref fields) => self.all_leaves(fields).into(),
            Op::Field(tuple, field) => self.field(tuple, field as usize, function.results(inst)[0]),
            Op::Call(ref callee, ref arguments) => self.call(callee, arguments).into(),
            Op::Assert(holds, ref message) => {
                self.fail(self.get(holds), false, FailureKind::Assertion(message.clone()), &[]);
                self.assume(holds, true);
                Leaves::new()
            }
            ref op => match op.scalar() {
                Some(scalar) => smallvec![self.scalar_op(scalar, &op.operands(), function.overflow(inst))],
                None => self.memory_op(inst),
            },
        };
        self.bind(function.results(inst), &results);
        self.newest_buffer = match *function.op(inst) {
            Op::Alloc(_, len) => Some((function.results(inst)[0], self.get(len))),
            _ => None,
        };
    }

    fn field(&self, tuple: Value, field: usize, result: Value) -> Leaves {
        let overdub_ir::Type::Tuple(aggregate) = self.function.ty(tuple) else {
            unreachable!("the module was verified")
        };
        let first = leaves_of(&aggregate.fields()[..field]).len();
        self.leaves(tuple)[first..][..leaves_of([self.function.ty(result)]).len()].into()
    }
}
