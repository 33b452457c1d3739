//! The code that launches a kernel: it fills in the argument words, and finds how long the runs stay in bounds.

use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};
use overdub_ir::Value;

use super::layout::{load_word, machine_type, resize, to_word};
use super::translator::Translator;
use crate::vector::Takeover;
use crate::vector::arguments::{Arguments, Run};
use crate::vector::launch::{self, BURST, Kernel};
use crate::vector::reduction::Reduction;
use crate::vector::sum::Sum;

pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub arguments: Arguments,
    pub takeover: Option<Takeover>,
}

impl Translator<'_, '_, '_> {
    pub fn launch_words(&mut self, launch: &Launch) -> ir::Value {
        let (words, zero) = (self.stack_words(launch.kernel.word_count), self.word(0));
        self.store_words(words, BURST, &[zero], false);
        words
    }

    /// Whether a range that is not empty is worth a launch.
    pub fn is_long(&mut self, Launch { kernel, .. }: &Launch, range: [ir::Value; 2]) -> ir::Value {
        let [index, end] = range.map(|bound| to_word(self.builder, bound, kernel.is_signed));
        let left = self.builder.ins().isub(end, index);
        self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, left, kernel.shortest_run as i64)
    }

    /// Runs the kernel from the `current` values of its reductions. Returns the index that it reached, and their values.
    pub fn launch(
        &mut self,
        Launch { kernel, arguments, .. }: &Launch,
        words: ir::Value,
        range: [ir::Value; 2],
        current: &[ir::Value],
    ) -> (ir::Value, Vec<ir::Value>) {
        for &(value, first_word) in &arguments.values {
            self.store_words(words, first_word, &self.all_leaves(&[value]), self.is_signed(value));
        }
        for (sum, word) in &arguments.sums {
            let sum = self.sum(sum);
            self.store_words(words, *word, &[sum], false);
        }
        let reductions = &kernel.preparation.reductions;
        for (reduction, &value) in reductions.iter().zip(current) {
            self.store_words(words, reduction.word, &[value], false);
        }
        let [index, end] = range.map(|bound| to_word(self.builder, bound, kernel.is_signed));
        let mut room = self.builder.ins().isub(end, index);
        for run in &arguments.runs {
            room = self.aim(run, words, index, room);
        }
        let address = self.address_of(Arc::as_ptr(kernel));
        let reached = self.call_address(launch::launch as *const u8, &[address, words, index, end, room], types::I64);
        let reached = resize(self.builder, reached, self.builder.func.dfg.value_type(range[0]), false);
        let reload = |reduction: &Reduction| load_word(self.builder, words, reduction.word, machine_type(reduction.ty));
        (reached, reductions.iter().map(reload).collect())
    }

    /// Stores the address of `run`. Returns for how many of the `wanted` iterations from `index` it is in bounds.
    fn aim(&mut self, run: &Run, words: ir::Value, index: ir::Value, wanted: ir::Value) -> ir::Value {
        let (start, len) = (self.leaves(run.view)[0], self.leaves(run.view)[1]);
        let (offset, zero) = (self.sum(&run.offset), self.word(0));
        let bytes = self.builder.ins().imul_imm_u(offset, i64::from(run.bytes));
        let address = self.builder.ins().iadd(start, bytes);
        self.store_words(words, run.word, &[address], false);
        let (first, room) = match run.direction {
            0 => (offset, wanted),
            1 => {
                let first = self.builder.ins().iadd(offset, index);
                (first, self.builder.ins().isub(len, first))
            }
            _ => {
                let first = self.builder.ins().isub(offset, index);
                (first, self.builder.ins().iadd_imm_u(first, 1))
            }
        };
        let (is_inside, room) =
            (self.compare(IntCC::UnsignedLessThan, first, len), self.builder.ins().umin(room, wanted));
        self.builder.ins().select(is_inside, room, zero)
    }

    fn is_signed(&self, value: Value) -> bool {
        self.function.scalar(value).is_some_and(|ty| ty.is_signed())
    }

    fn sum(&mut self, sum: &Sum) -> ir::Value {
        let mut total = self.word(0);
        for (factors, coefficient) in sum.terms() {
            let mut product = self.word(coefficient);
            for factor in factors {
                let (value, is_signed) = (self.get(factor), self.is_signed(factor));
                let factor = to_word(self.builder, value, is_signed);
                product = self.builder.ins().imul(product, factor);
            }
            total = self.builder.ins().iadd(total, product);
        }
        total
    }
}
