//! Counted loops, and how a scalar loop takes turns with its vector kernel.

use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, Block, InstBuilder, MemFlagsData, types};
use overdub_ir::{Inst, Op, Region, Result, Value};

use super::control::Exit;
use super::layout::{load_word, machine_type, resize, to_word};
use super::params;
use super::translator::{Translator, block_args};
use crate::report::Vectorised;
use crate::vector::launch::{self, BURST, Kernel, SCALAR_END};
use crate::vector::reduction::Reduction;
use crate::vector::vectorise;
use crate::{LoopReport, Obstacle, Vectors};

/// A kernel, and the values from outside its loop with their argument words.
type Launch = (Arc<Kernel>, Vec<(Value, usize)>);

impl Translator<'_, '_, '_> {
    pub fn any_loop(&mut self, inst: Inst) -> Result<()> {
        let launch = if self.is_cold { None } else { self.kernel(inst)? };
        match *self.function.op(inst) {
            Op::For { start, end, ref carried, body } => {
                self.counter_ends.insert(self.function.params(body)[0], end);
                let results = self.function.results(inst);
                let done = self.block_for(results);
                match launch {
                    Some(launch) => self.vector_loop(&launch, [start, end], carried, body, done)?,
                    None => {
                        self.scalar_loop([self.get(start), self.get(end)], &self.all_leaves(carried), body, done)?
                    }
                }
                self.enter(done, results);
                Ok(())
            }
            Op::Loop { ref carried, body } => self.general_loop(inst, carried, body),
            _ => unreachable!("the op is a loop"),
        }
    }

    /// Compiles the loop's kernel if it can have one, and reports either way.
    fn kernel(&mut self, inst: Inst) -> Result<Option<Launch>> {
        let (function, vectors) = (self.function, self.linker.vectors);
        let vectorised = if vectors == Vectors::Off {
            Err(Obstacle::new("vectors are off", None))
        } else {
            vectorise(function, inst, self.linker.math)
        };
        let (outcome, launch) = match vectorised {
            Ok(mut vector_loop) => {
                let (captures, scalar_branches) =
                    (std::mem::take(&mut vector_loop.captures), std::mem::take(&mut vector_loop.scalar_branches));
                let is_signed = self.scalar(function.op(inst).operands()[0]).is_signed();
                let kernel = self.linker.define_kernel(vector_loop, is_signed)?;
                (Ok(Vectorised { vectors, kernel: kernel.clone(), scalar_branches }), Some((kernel, captures)))
            }
            Err(obstacle) => (Err(obstacle), None),
        };
        self.linker.tables.loops.push(LoopReport { location: function.location(inst).cloned(), outcome });
        Ok(launch)
    }

    fn less_than(&self, body: Region) -> IntCC {
        if self.scalar(self.function.params(body)[0]).is_signed() {
            IntCC::SignedLessThan
        } else {
            IntCC::UnsignedLessThan
        }
    }

    /// Runs `body` over `start..end`, then jumps to `done` with the carried values.
    fn scalar_loop(
        &mut self,
        [start, end]: [ir::Value; 2],
        initial: &[ir::Value],
        body: Region,
        done: Block,
    ) -> Result<()> {
        let body_params = self.function.params(body);
        let (top, bottom, less) =
            (self.block_for(body_params), self.block_for(&body_params[1..]), self.less_than(body));
        let pass_or_finish = |translator: &mut Self, index, carried: Vec<ir::Value>| {
            let has_more = translator.compare(less, index, end);
            let with_index: Vec<_> = [index].into_iter().chain(carried.iter().copied()).collect();
            translator.builder.ins().brif(has_more, top, &block_args(&with_index), done, &block_args(&carried));
        };
        pass_or_finish(self, start, initial.to_vec());
        self.enter(top, body_params);
        let mark = self.facts.mark();
        self.assume_less(body_params[0], self.counter_ends[&body_params[0]]);
        self.region(body, &Exit::Jump(bottom))?;
        self.facts.forget_since(mark);
        self.builder.switch_to_block(bottom);
        let index = self.get(body_params[0]);
        let next = self.builder.ins().iadd_imm_u(index, 1);
        pass_or_finish(self, next, params(self.builder));
        Ok(())
    }

    /// ```text
    /// while index < end {
    ///     (index, stop) = if enough is left { launch(index, end) } else { (index, end) }
    ///     scalar loop over index..stop, going on from the carried values that the kernel left
    ///     index = stop
    /// }
    /// ```
    fn vector_loop(
        &mut self,
        (kernel, captures): &Launch,
        [start, end]: [Value; 2],
        carried: &[Value],
        body: Region,
        done: Block,
    ) -> Result<()> {
        let head = self.block_for(&[&[start], carried].concat());
        let (choice, vector) = (self.block_for(&[]), self.block_for(&[]));
        let (scalar, resume) = (self.block_for(&[&[start, end], carried].concat()), self.block_for(carried));
        let with = |first: &[ir::Value], rest: &[ir::Value]| block_args(&[first, rest].concat());
        let (start, end, trusted) = (self.get(start), self.get(end), MemFlagsData::trusted());
        let (words, zero) = (self.stack_words(kernel.word_count), self.word(0));
        self.builder.ins().store(trusted, zero, words, 8 * BURST as i32);
        let initial = self.all_leaves(carried);
        self.builder.ins().jump(head, &with(&[start], &initial));

        self.builder.switch_to_block(head);
        let state = params(self.builder);
        let (index, current) = (state[0], &state[1..]);
        let has_more = self.compare(self.less_than(body), index, end);
        self.builder.ins().brif(has_more, choice, [], done, &block_args(current));

        self.builder.switch_to_block(choice);
        let [wide_index, wide_end] = [index, end].map(|bound| to_word(self.builder, bound, kernel.is_signed));
        let left = self.builder.ins().isub(wide_end, wide_index);
        let is_long =
            self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, left, kernel.shortest_run() as i64);
        self.builder.ins().brif(is_long, vector, [], scalar, &with(&[index, end], current));

        self.builder.switch_to_block(vector);
        for &(value, first_word) in captures {
            let is_signed = self.function.scalar(value).is_some_and(|ty| ty.is_signed());
            self.store_words(words, first_word, &self.all_leaves(&[value]), is_signed);
        }
        for (reduction, &value) in kernel.reductions.iter().zip(current) {
            self.store_words(words, reduction.word, &[value], false);
        }
        let address = self.address_of(Arc::as_ptr(kernel));
        let reached =
            self.call_address(launch::launch as *const u8, &[address, words, wide_index, wide_end], types::I64);
        let stop = self.builder.ins().load(types::I64, trusted, words, 8 * SCALAR_END as i32);
        let counter = self.builder.func.dfg.value_type(index);
        let range = [reached, stop].map(|bound| resize(self.builder, bound, counter, false));
        let reload = |reduction: &Reduction| load_word(self.builder, words, reduction.word, machine_type(reduction.ty));
        let reduced: Vec<_> = kernel.reductions.iter().map(reload).collect();
        self.builder.ins().jump(scalar, &with(&range, &reduced));

        self.builder.switch_to_block(scalar);
        let state = params(self.builder);
        self.scalar_loop([state[0], state[1]], &state[2..], body, resume)?;
        self.builder.switch_to_block(resume);
        let next = params(self.builder);
        self.builder.ins().jump(head, &with(&[state[1]], &next));
        Ok(())
    }
}
