//! Calls that were not inlined, as jumps within the kernel.
//!
//! The driver's stack can't be checked, and overflowing it kills the context. So a call that may come back to its
//! caller saves the caller's registers on a stack of the kernel's own, which has a limit that it can test.

use std::collections::HashSet;

use overdub_ir::{Fault, FunctionId, Inst, Scalar};

use super::Emitter;
use super::code::{Operand, ascii, op};
use super::failure::Cause;
use crate::layout::{Status, leaves};

/// A function's code. Each guard has its own copy, so that a failure knows where to go.
#[derive(Clone)]
pub struct Routine {
    id: FunctionId,
    guard: usize,
    label: String,
    params: Vec<Operand>,
    results: Vec<Operand>,
    /// Says which of `returns` the running call goes back to.
    caller: Operand,
    returns: Vec<String>,
}

impl Emitter<'_> {
    /// A failure leaves its calls without returning from them.
    pub(super) fn empty_stack(&mut self) {
        if !self.kernel.recurses {
            return;
        }
        if self.guard == 0 {
            self.code.declare(format_args!(".reg .b64 %stack, %stack_end"));
        }
        let (stacks, bytes, thread) =
            (self.status_word(Status::Stacks), self.status_word(Status::StackBytes), self.thread());
        self.code.line(format_args!("mad.lo.u64 %stack, {thread}, {bytes}, {stacks}"));
        self.code.line(format_args!("add.u64 %stack_end, %stack, {bytes}"));
    }

    fn routine(&mut self, id: FunctionId) -> usize {
        *self.routine_places.entry((self.guard, id)).or_insert_with(|| {
            let signature = self.module[id].signature();
            let [params, results] =
                [&signature.params, &signature.results].map(|types| self.code.registers(types.iter().flat_map(leaves)));
            let (label, caller) = (self.code.name("$function"), self.code.register(Scalar::U32));
            self.routines.push(Routine { id, guard: self.guard, label, params, results, caller, returns: Vec::new() });
            self.routines.len() - 1
        })
    }

    pub(super) fn call(&mut self, inst: Inst, callee: FunctionId, arguments: &[Operand]) -> Vec<Operand> {
        let comes_back = self.kernel.recurses && self.module.post_order(callee).contains(&self.id);
        let mut seen = HashSet::new();
        let saved: Vec<Operand> =
            self.in_scope.iter().filter(|register| comes_back && seen.insert(register.to_string())).cloned().collect();
        let (stack, frame) = (Operand::named(Scalar::U64, "%stack"), 8 * saved.len());
        if comes_back {
            let top = op!(self.code, Scalar::U64, "add.u64", stack, frame);
            let is_full = op!(self.code, Scalar::Bool, "setp.gt.u64", top, "%stack_end");
            self.fail_if(inst, format_args!("{is_full}"), Cause::Fault(Fault::StackOverflow), &[]);
            for (place, register) in saved.iter().enumerate() {
                self.store(".global", &stack, 8 * place as u64, std::slice::from_ref(register));
            }
            self.code.assign(&stack, &top);
        }
        let (place, back) = (self.routine(callee), self.code.name("$return"));
        self.routines[place].returns.push(back.clone());
        let Routine { label, params, results, caller, returns, .. } = &self.routines[place];
        self.code.assign_all(params, arguments);
        self.code.line(format_args!("mov.u32 {caller}, {}", returns.len() - 1));
        self.code.line(format_args!("bra {label}"));
        self.code.label(&back);
        let results = results.iter().map(|result| self.code.copy(result)).collect();
        if comes_back {
            self.code.line(format_args!("sub.u64 {stack}, {stack}, {frame}"));
            for (place, register) in saved.iter().enumerate() {
                let restored = self.load(".global", &stack, 8 * place as u64, &[register.ty]);
                self.code.assign(register, &restored[0]);
            }
        }
        results
    }

    /// Writes every function that is called. The ways back come last, when all are known.
    pub(super) fn routines(&mut self) {
        let mut done = 0;
        while let Some(Routine { id, guard, label, params, results, caller, .. }) = self.routines.get(done).cloned() {
            let function = &self.module[id];
            (self.id, self.function, self.guard, self.location) = (id, function, guard, None);
            (self.values, self.in_scope) = (vec![Vec::new(); function.value_count()], vec![caller]);
            self.code.raw(format_args!("{label}: // {}", ascii(function.name())));
            self.define(function.params(function.body()), &params);
            let yields = self.region(function.body());
            self.code.assign_all(&results, &yields);
            self.code.line(format_args!("bra {label}_done"));
            done += 1;
        }
        for Routine { label, caller, returns, .. } in std::mem::take(&mut self.routines) {
            self.code.label(&format!("{label}_done"));
            for (number, back) in returns.iter().enumerate().skip(1) {
                let is_caller = op!(self.code, Scalar::Bool, "setp.eq.u32", caller, number);
                self.code.line(format_args!("@{is_caller} bra {back}"));
            }
            self.code.line(format_args!("bra {}", returns[0]));
        }
    }
}
