//! Views, with their bounds checks, and loads and stores.

use overdub_ir::{Callee, Inst, Op, Scalar, Value};

use super::code::{Operand, op, suffix};
use super::failure::Cause;
use super::{Emitter, place_in};
use crate::intrinsic::Intrinsic;
use crate::layout::{element, field_offset};

/// The type of an instruction that moves `count` neighbours.
fn in_memory(ty: Scalar, count: usize) -> String {
    let vector = if count > 1 { format!(".v{count}") } else { String::new() };
    match ty.bytes() {
        4.. => format!("{vector}.{}", suffix(ty)),
        _ => format!("{vector}.{}{}", if ty.is_signed() { 's' } else { 'u' }, ty.bits()),
    }
}

fn list(operands: &[Operand]) -> String {
    let names = operands.iter().map(Operand::to_string).collect::<Vec<_>>().join(", ");
    if operands.len() > 1 { format!("{{{names}}}") } else { names }
}

impl Emitter<'_> {
    fn bracket(&mut self, address: &Operand, offset: u64) -> String {
        let address = self.code.in_register(address);
        if offset == 0 { format!("[{address}]") } else { format!("[{address}+{offset}]") }
    }

    /// The types are all the same.
    pub(super) fn load(&mut self, space: &str, address: &Operand, offset: u64, types: &[Scalar]) -> Vec<Operand> {
        let (ty, at) = (types[0], self.bracket(address, offset));
        let held = self.code.registers(types.iter().map(|&ty| if ty == Scalar::Bool { Scalar::U8 } else { ty }));
        self.code.line(format_args!("ld{space}{} {}, {at}", in_memory(ty, types.len()), list(&held)));
        let settle = |own: Operand| if ty == Scalar::Bool { op!(self.code, ty, "setp.ne.u32", own, 0) } else { own };
        held.into_iter().map(settle).collect()
    }

    pub(super) fn store(&mut self, space: &str, address: &Operand, offset: u64, values: &[Operand]) {
        let (ty, at) = (values[0].ty, self.bracket(address, offset));
        let hold = |own| if ty == Scalar::Bool { self.cast(own, Scalar::U8) } else { self.code.in_register(own) };
        let held: Vec<Operand> = values.iter().map(hold).collect();
        self.code.line(format_args!("st{space}{} {at}, {}", in_memory(ty, values.len()), list(&held)));
    }

    /// Any view that isn't known to come from the launch may be of the thread's own memory, and has a generic address.
    fn space(&self, view: Value) -> &'static str {
        match self.function.definition(self.function.origin(view)) {
            Some(Op::Call(Callee::Host(host), _)) if matches!(Intrinsic::of(host), Some(Intrinsic::Param(_))) => {
                ".global"
            }
            _ => "",
        }
    }

    fn advanced(&mut self, view: Value, index: &Operand) -> Operand {
        let offset = self.scaled(index, element(self.function.ty(view)).size().into());
        op!(self.code, Scalar::U64, "add.u64", self.scalar(view), offset)
    }

    fn length(&self, view: Value) -> Operand {
        self.values[view.index()][1].clone()
    }

    fn checked_address(&mut self, inst: Inst, view: Value, index: Value) -> Operand {
        let (index, len) = (self.scalar(index), self.length(view));
        let is_outside = op!(self.code, Scalar::Bool, "setp.ge.u64", index, len);
        self.fail_if(inst, format_args!("{is_outside}"), Cause::Index, &[index.clone(), len]);
        self.advanced(view, &index)
    }

    pub(super) fn memory_op(&mut self, inst: Inst) -> Vec<Operand> {
        let function = self.function;
        match *function.op(inst) {
            Op::Len(view) => vec![self.length(view)],
            Op::Share(view) => self.all(&[view]),
            Op::Data(ref data) if data.is_empty() => vec![Operand::int(Scalar::U64, 0); 2],
            Op::Data(ref data) => {
                let name = format!("table{}", place_in(&mut self.unit.tables, data.clone()));
                let address = op!(self.code, Scalar::U64, "mov.u64", name);
                vec![
                    op!(self.code, Scalar::U64, "cvta.global.u64", address),
                    Operand::int(Scalar::U64, data.len() as i128),
                ]
            }
            Op::Load(view, index) => {
                let (address, space) = (self.checked_address(inst, view, index), self.space(view));
                let leaves = element(function.ty(view)).leaves().into_iter();
                leaves.flat_map(|(offset, ty)| self.load(space, &address, offset, &[ty])).collect()
            }
            Op::Store(view, index, value) => {
                let (address, space) = (self.checked_address(inst, view, index), self.space(view));
                for ((offset, _), leaf) in function.ty(value).leaves().into_iter().zip(self.all(&[value])) {
                    self.store(space, &address, offset, &[leaf]);
                }
                Vec::new()
            }
            Op::Subview(view, start, end) => {
                let (start, end, len) = (self.scalar(start), self.scalar(end), self.length(view));
                let is_reversed = op!(self.code, Scalar::Bool, "setp.gt.u64", start, end);
                let is_wrong = op!(self.code, Scalar::Bool, "setp.gt.or.u64", end, len, is_reversed);
                self.fail_if(inst, format_args!("{is_wrong}"), Cause::Range, &[start.clone(), end.clone(), len]);
                vec![self.advanced(view, &start), op!(self.code, Scalar::U64, "sub.u64", end, start)]
            }
            Op::Part(view, index, field, count) => {
                let (tuple, offset) =
                    (self.checked_address(inst, view, index), field_offset(element(function.ty(view)), field));
                vec![op!(self.code, Scalar::U64, "add.u64", tuple, offset), Operand::int(Scalar::U64, count.into())]
            }
            ref op => unreachable!("`{}` was lowered", op.name()),
        }
    }
}
