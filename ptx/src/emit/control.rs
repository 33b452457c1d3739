//! Regions, branches and loops.

use overdub_ir::{Callee, Inst, Literal, Op, Region, Scalar, Value};

use super::code::{Operand, ascii, op, suffix};
use super::failure::Cause;
use super::{Emitter, place_in};
use crate::intrinsic::Intrinsic;
use crate::layout::{field_leaves, leaves};

impl Emitter<'_> {
    pub(super) fn scalar(&self, value: Value) -> Operand {
        self.values[value.index()][0].clone()
    }

    pub(super) fn all(&self, values: &[Value]) -> Vec<Operand> {
        values.iter().flat_map(|value| &self.values[value.index()]).cloned().collect()
    }

    pub(super) fn types(&self, values: &[Value]) -> Vec<Scalar> {
        values.iter().flat_map(|&value| leaves(self.function.ty(value))).collect()
    }

    pub(super) fn define(&mut self, values: &[Value], operands: &[Operand]) {
        let mut rest = operands.iter().cloned();
        for &value in values {
            self.values[value.index()] = rest.by_ref().take(leaves(self.function.ty(value)).len()).collect();
        }
        self.in_scope.extend(operands.iter().filter(|operand| operand.is_register()).cloned());
    }

    /// Gives what the region yields.
    pub(super) fn region(&mut self, region: Region) -> Vec<Operand> {
        let (function, outer) = (self.function, self.in_scope.len());
        for &inst in function.insts(region) {
            self.locate(inst);
            let results = self.inst(inst);
            self.define(function.results(inst), &results);
        }
        self.in_scope.truncate(outer);
        self.all(function.yields(region))
    }

    /// Cites the source line of `inst`, if it is a new one.
    fn locate(&mut self, inst: Inst) {
        let is_silent = matches!(self.function.op(inst), Op::Const(_) | Op::Len(_) | Op::Field(..) | Op::Tuple(_));
        let Some(at) = self.function.location(inst).filter(|_| !is_silent) else { return };
        if self.location.as_ref().is_none_or(|last| (last.file(), last.line()) != (at.file(), at.line())) {
            let file = place_in(&mut self.unit.files, at.file().to_owned()) + 1;
            let text = at.line_text().map_or(String::new(), |text| format!(" // {}", ascii(text.trim())));
            self.code.raw(format_args!("    .loc {file} {} {}{}", at.line(), at.column(), text.trim_end_matches('\\')));
            self.location = Some(at.clone());
        }
    }

    fn inst(&mut self, inst: Inst) -> Vec<Operand> {
        let function = self.function;
        match function.op(inst) {
            Op::Const(literal) => vec![self.code.constant(*literal)],
            Op::Placeholder(ty) => {
                leaves(ty).into_iter().map(|ty| self.code.constant(Literal::from_bits(ty, 0))).collect()
            }
            &Op::Cast(value, to) => vec![self.cast(&self.scalar(value), to)],
            Op::Tuple(fields) => self.all(fields),
            &Op::Field(tuple, field) => self.all(&[tuple])[field_leaves(function.ty(tuple), field)].to_vec(),
            Op::Assert(holds, message) => {
                self.fail_if(inst, format_args!("!{}", self.scalar(*holds)), Cause::Message(message.clone()), &[]);
                Vec::new()
            }
            Op::Call(Callee::Function(callee), arguments) => self.call(inst, callee.id(), &self.all(arguments)),
            Op::Call(Callee::Host(host), arguments) => match Intrinsic::of(host) {
                Some(intrinsic) => self.intrinsic(intrinsic, &self.all(arguments), &self.types(function.results(inst))),
                None => {
                    self.fail(inst, "", Cause::Host(host.clone()), &self.all(arguments));
                    Vec::new()
                }
            },
            &Op::If(condition, then, otherwise) => self.branch(inst, condition, [then, otherwise]),
            Op::For { start, end, carried, body } => self.counted([*start, *end], carried, *body),
            Op::Loop { carried, body } => self.repeat(carried, *body),
            op if op.scalar().is_some() => vec![self.scalar_op(inst)],
            _ => self.memory_op(inst),
        }
    }

    fn branch(&mut self, inst: Inst, condition: Value, [then, otherwise]: [Region; 2]) -> Vec<Operand> {
        let function = self.function;
        let results = self.code.registers(self.types(function.results(inst)));
        let (other, end, outer) = (self.code.name("$else"), self.code.name("$endif"), self.guard);
        match function.definition(condition) {
            Some(Op::Call(Callee::Host(host), position)) if Intrinsic::of(host) == Some(Intrinsic::Guard) => {
                self.enter_guard(self.scalar(position[0]), &other);
            }
            _ => self.code.line(format_args!("@!{} bra {other}", self.scalar(condition))),
        }
        let yields = self.region(then);
        self.code.assign_all(&results, &yields);
        self.guard = outer;
        if results.is_empty() && function.insts(otherwise).is_empty() {
            self.code.label(&other);
            return results;
        }
        self.code.line(format_args!("bra {end}"));
        self.code.label(&other);
        let yields = self.region(otherwise);
        self.code.assign_all(&results, &yields);
        self.code.label(&end);
        results
    }

    fn copies(&mut self, values: &[Value]) -> Vec<Operand> {
        self.all(values).iter().map(|operand| self.code.copy(operand)).collect()
    }

    fn counted(&mut self, [start, end]: [Value; 2], carried: &[Value], body: Region) -> Vec<Operand> {
        let (params, end, outer) = (self.copies(&[&[start], carried].concat()), self.scalar(end), self.in_scope.len());
        let (counter, t) = (&params[0], suffix(end.ty));
        let (again, done) = (self.code.name("$for"), self.code.name("$endfor"));
        let is_empty = op!(self.code, Scalar::Bool, "setp.ge.{t}", counter, end);
        self.code.line(format_args!("@{is_empty} bra {done}"));
        self.code.label(&again);
        self.define(self.function.params(body), &params);
        let yields = self.region(body);
        self.code.assign_all(&params[1..], &yields);
        self.code.line(format_args!("add.{t} {counter}, {counter}, 1"));
        let goes_on = op!(self.code, Scalar::Bool, "setp.lt.{t}", counter, end);
        self.code.line(format_args!("@{goes_on} bra {again}"));
        self.code.label(&done);
        self.in_scope.truncate(outer);
        params[1..].to_vec()
    }

    fn repeat(&mut self, carried: &[Value], body: Region) -> Vec<Operand> {
        let (params, again, outer) = (self.copies(carried), self.code.name("$loop"), self.in_scope.len());
        self.code.label(&again);
        self.define(self.function.params(body), &params);
        let yields = self.region(body);
        let goes_on = if params.contains(&yields[0]) { self.code.copy(&yields[0]) } else { yields[0].clone() };
        self.code.assign_all(&params, &yields[1..]);
        self.code.line(format_args!("@{goes_on} bra {again}"));
        self.in_scope.truncate(outer);
        params
    }
}
