//! How the IR's values map to Cranelift's: each is a list of leaves, in the order of its words.

use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use cranelift_frontend::FunctionBuilder;
use overdub_ir::{Scalar, Type};
use smallvec::SmallVec;

pub type Leaves = SmallVec<[ir::Value; 2]>;

pub fn machine_type(scalar: Scalar) -> ir::Type {
    match scalar {
        Scalar::F32 => types::F32,
        Scalar::F64 => types::F64,
        _ => ir::Type::int(scalar.bits() as u16).expect("scalars have the sizes of integers"),
    }
}

pub fn leaves_of<'a>(types: impl IntoIterator<Item = &'a Type>) -> Vec<ir::Type> {
    fn collect(ty: &Type, leaves: &mut Vec<ir::Type>) {
        match ty {
            Type::Scalar(scalar) => leaves.push(machine_type(*scalar)),
            Type::Tuple(tuple) => tuple.fields().iter().for_each(|field| collect(field, leaves)),
            Type::View(..) | Type::Buffer(_) => leaves.extend([types::I64; 2]),
            _ => leaves.push(types::I64),
        }
    }
    let mut leaves = Vec::new();
    types.into_iter().for_each(|ty| collect(ty, &mut leaves));
    leaves
}

/// The offset of each leaf of a plain type in memory.
pub fn leaf_offsets(ty: &Type) -> Vec<i32> {
    ty.leaves().into_iter().map(|(offset, _)| offset as i32).collect()
}

/// The constant of type `ty` with these bits.
pub fn constant(builder: &mut FunctionBuilder<'_>, ty: ir::Type, bits: u64) -> ir::Value {
    match ty {
        // Cranelift rebuilds a float constant from an integer at each use, even in a loop. It keeps a vector's lane.
        types::F32 | types::F64 => {
            let lane = &bits.to_le_bytes()[..ty.bytes() as usize];
            let data = builder.func.dfg.constants.insert(lane.repeat(16 / lane.len()).into());
            let vector = builder.ins().vconst(if ty == types::F32 { types::F32X4 } else { types::F64X2 }, data);
            builder.ins().extractlane(vector, 0)
        }
        _ => builder.ins().iconst(ty, (bits & (u64::MAX >> (64 - ty.bits()))) as i64),
    }
}

/// An integer truncated or extended to `to`.
pub fn resize(builder: &mut FunctionBuilder<'_>, value: ir::Value, to: ir::Type, is_signed: bool) -> ir::Value {
    match builder.func.dfg.value_type(value).bits().cmp(&to.bits()) {
        std::cmp::Ordering::Equal => value,
        std::cmp::Ordering::Greater => builder.ins().ireduce(to, value),
        std::cmp::Ordering::Less if is_signed => builder.ins().sextend(to, value),
        std::cmp::Ordering::Less => builder.ins().uextend(to, value),
    }
}

pub fn reinterpret(builder: &mut FunctionBuilder<'_>, value: ir::Value, to: ir::Type) -> ir::Value {
    if builder.func.dfg.value_type(value) == to {
        return value;
    }
    builder.ins().bitcast(to, MemFlagsData::new().with_endianness(ir::Endianness::Little), value)
}

pub fn to_word(builder: &mut FunctionBuilder<'_>, value: ir::Value, is_signed: bool) -> ir::Value {
    let bits = builder.func.dfg.value_type(value).as_int();
    let bits = reinterpret(builder, value, bits);
    resize(builder, bits, types::I64, is_signed)
}

/// The value of type `ty` in the word at this place.
pub fn load_word(builder: &mut FunctionBuilder<'_>, words: ir::Value, place: usize, ty: ir::Type) -> ir::Value {
    let high_bytes = if cfg!(target_endian = "big") { 8 - ty.bytes() as i32 } else { 0 };
    builder.ins().load(ty, MemFlagsData::trusted(), words, 8 * place as i32 + high_bytes)
}
