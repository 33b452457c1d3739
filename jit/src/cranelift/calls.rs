//! Calls of other functions, of host functions and of the runtime.

use std::mem::offset_of;
use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, types};
use cranelift_module::Module as _;
use overdub_ir::{Callee, Fault, FunctionId, Host, Value};

use super::facts::Fact;
use super::layout::{from_word, leaves_of, to_word};
use super::signature;
use super::translator::Translator;
use crate::runtime::{self, Context, FailureKind};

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
        self.call_runtime(runtime::call_host as *const u8, &[address, words], types::I8);
        let load = |(place, ty)| {
            let word = self.builder.ins().load(types::I64, MemFlagsData::trusted(), words, 8 * place as i32);
            from_word(self.builder, word, ty)
        };
        result_types.into_iter().enumerate().map(load).collect()
    }

    /// Calls a runtime function that takes the context first, and fails if it returns false or null.
    pub fn call_runtime(&mut self, function: *const u8, arguments: &[ir::Value], result: ir::Type) -> ir::Value {
        let result = self.call_address(function, &[&[self.context], arguments].concat(), result);
        self.fail(result, false, FailureKind::Runtime, &[]);
        result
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
