//! Calls of other functions, of host functions and of the runtime.

use std::mem::offset_of;
use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, types};
use cranelift_codegen::isa::CallConv;
use cranelift_module::{FuncId, Module as _};
use overdub_ir::{Callee, Fault, FunctionId, Host, Result, Value};

use super::facts::Fact;
use super::layout::{leaves_of, load_word, to_word};
use super::translator::Translator;
use super::{Linker, params, signature};
use crate::disassembly::Role;
use crate::runtime::{self, Context, FailureKind};

const SUCCEEDED: i32 = offset_of!(Context, succeeded) as i32;

/// It takes a runtime function and its three arguments. The convention has no results.
pub(super) fn trampoline_signature() -> ir::Signature {
    ir::Signature { returns: Vec::new(), ..signature(CallConv::PreserveAll, &[types::I64; 4], types::I8) }
}

impl Linker<'_> {
    pub fn define_trampoline(&mut self, id: FuncId) -> Result<()> {
        let role = Role::Function("rare call of the runtime".into());
        self.stack_bytes += self.define(id, role, trampoline_signature(), |linker, builder| {
            let [function, ref arguments @ ..] = params(builder)[..] else { unreachable!("it has four parameters") };
            let callee = signature(linker.jit.isa().default_call_conv(), &[types::I64; 3], types::I8);
            let callee = builder.import_signature(callee);
            let call = builder.ins().call_indirect(callee, function, arguments);
            let succeeded = builder.inst_results(call)[0];
            builder.ins().store(MemFlagsData::trusted(), succeeded, arguments[0], SUCCEEDED);
            builder.ins().return_(&[]);
            Ok(())
        })?;
        Ok(())
    }
}

impl Translator<'_, '_, '_> {
    pub fn call(&mut self, callee: &Callee, arguments: &[Value]) -> Vec<ir::Value> {
        let arguments = self.all_leaves(arguments);
        match callee {
            Callee::Function(function) => self.call_function(function.id(), arguments),
            Callee::Host(host) => self.call_host(host, &arguments),
            _ => unreachable!("the conformance suite covers every kind of callee"),
        }
    }

    fn call_function(&mut self, callee: FunctionId, mut arguments: Vec<ir::Value>) -> Vec<ir::Value> {
        if self.linker.reaches_recursion[callee.index()] && self.facts.learn(Fact::StackWasChecked) {
            let limit = self.builder.ins().load(
                types::I64,
                MemFlagsData::trusted(),
                self.context,
                offset_of!(Context, stack_limit) as i32,
            );
            let stack = self.builder.ins().get_stack_pointer(types::I64);
            let is_exhausted = self.compare(IntCC::UnsignedLessThan, stack, limit);
            self.fault_if(is_exhausted, Fault::StackOverflow);
        }
        arguments.insert(0, self.context);
        let reference = self.linker.reference(callee, callee == self.id, self.builder);
        let call = self.builder.ins().call(reference, &arguments);
        let mut results = self.builder.inst_results(call).to_vec();
        let (status, success) = (results.remove(0), self.block_for(&[]));
        self.builder.ins().brif(status, self.failed, [], success, []);
        self.builder.switch_to_block(success);
        results
    }

    fn call_host(&mut self, host: &Host, arguments: &[ir::Value]) -> Vec<ir::Value> {
        let result_types = leaves_of(&host.signature().results);
        let words = self.stack_words(arguments.len().max(result_types.len()));
        self.store_words(words, 0, arguments, false);
        let host = Arc::new(host.clone());
        let address = self.address_of(Arc::as_ptr(&host));
        self.linker.tables.hosts.push(host);
        self.call_rarely(runtime::call_host as *const u8, [address, words]);
        result_types.into_iter().enumerate().map(|(place, ty)| load_word(self.builder, words, place, ty)).collect()
    }

    /// Calls a runtime function that takes the context first, and fails if it returns false or null.
    pub fn call_runtime(&mut self, function: *const u8, arguments: &[ir::Value], result: ir::Type) -> ir::Value {
        let result = self.call_address(function, &[&[self.context], arguments].concat(), result);
        self.fail(result, false, FailureKind::Runtime, &[]);
        result
    }

    /// [`call_runtime`](Self::call_runtime) through a function that saves every register. Otherwise a call on a rare path
    /// of a loop would keep the loop's values in memory on every pass.
    pub fn call_rarely(&mut self, function: *const u8, [first, second]: [ir::Value; 2]) {
        self.linker.needs_trampoline = true;
        let function = self.address_of(function);
        let reference = self.linker.jit.declare_func_in_func(self.linker.trampoline, self.builder.func);
        self.builder.func.dfg.ext_funcs[reference].colocated = false;
        self.builder.ins().call(reference, &[function, self.context, first, second]);
        let succeeded = self.builder.ins().load(types::I8, MemFlagsData::trusted(), self.context, SUCCEEDED);
        self.fail(succeeded, false, FailureKind::Runtime, &[]);
    }

    /// Calls a C function.
    pub fn call_address(&mut self, function: *const u8, arguments: &[ir::Value], result: ir::Type) -> ir::Value {
        let params: Vec<_> = arguments.iter().map(|&argument| self.builder.func.dfg.value_type(argument)).collect();
        let signature =
            self.builder.import_signature(signature(self.linker.jit.isa().default_call_conv(), &params, result));
        let function = self.address_of(function);
        let call = self.builder.ins().call_indirect(signature, function, arguments);
        self.builder.inst_results(call)[0]
    }

    /// The address of `count` new words in the frame.
    pub fn stack_words(&mut self, count: usize) -> ir::Value {
        let slot = self.builder.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            8 * count.max(1) as u32,
            3,
        ));
        self.builder.ins().stack_addr(types::I64, slot, 0)
    }

    pub fn store_words(&mut self, words: ir::Value, first: usize, leaves: &[ir::Value], is_signed: bool) {
        for (place, &leaf) in leaves.iter().enumerate() {
            let word = to_word(self.builder, leaf, is_signed);
            self.builder.ins().store(MemFlagsData::trusted(), word, words, 8 * (first + place) as i32);
        }
    }
}
