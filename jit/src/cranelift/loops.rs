//! Loops, and how a scalar loop takes turns with its vector kernel.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, Block, InstBuilder};
use overdub_ir::{Inst, Op, Region, Result, Value};

use super::control::Exit;
use super::launch::Launch;
use super::layout::load_word;
use super::params;
use super::translator::{Translator, block_args};
use crate::report::Vectorised;
use crate::stage_sums::is_scaffolding;
use crate::vector::launch::SCALAR_END;
use crate::vector::{Takeover, VectorLoop, vectorise};
use crate::{LoopReport, Obstacle, Vectors};

/// A loop that may end early runs this many passes before its first launch, since many end within those.
const PASSES_BEFORE_LAUNCH: i64 = 32;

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
            Op::Loop { ref carried, body } => self.general_loop(inst, carried, body, launch.as_ref()),
            _ => unreachable!("the op is a loop"),
        }
    }

    /// Compiles the loop's kernel if it can have one, and reports either way.
    fn kernel(&mut self, inst: Inst) -> Result<Option<Launch>> {
        let (function, vectors) = (self.function, self.linker.vectors);
        let mut vectorised = if vectors == Vectors::Off {
            Err(Obstacle::new("vectors are off", None))
        } else {
            vectorise(function, inst, self.linker.math)
        };
        // This is the code for the passes that the outer kernel leaves, whose float totals must be the same as there.
        let keeps_order = |(vector_loop, _): &(VectorLoop, _)| {
            vector_loop.preparation.reductions.iter().all(|reduction| !reduction.ty.is_float())
        };
        if self.loops_in_lanes.contains(&inst) && !vectorised.as_ref().is_ok_and(keeps_order) {
            let reason = "the loop around it is vector code, and runs it in each lane";
            vectorised = Err(Obstacle::new(reason, function.location(inst)));
        }
        let (outcome, launch) = match vectorised {
            Ok((VectorLoop { body, arguments, preparation, word_count, inner_loops, scalar_branches }, takeover)) => {
                self.loops_in_lanes.extend(inner_loops);
                let counter =
                    takeover.as_ref().map_or_else(|| function.op(inst).operands()[0], |takeover| takeover.range[0]);
                let is_signed = self.scalar(counter).is_signed();
                let (kernel, routines) =
                    self.linker.define_kernel(&body, preparation, word_count, is_signed, self.location)?;
                (
                    Ok(Vectorised { vectors, kernel: kernel.clone(), scalar_branches }),
                    Some(Launch { kernel, routines, arguments, takeover }),
                )
            }
            Err(obstacle) => (Err(obstacle), None),
        };
        let location = function.location(inst).cloned();
        if !location.as_ref().is_some_and(is_scaffolding) {
            self.linker.tables.loops.push(LoopReport { location, outcome });
        }
        Ok(launch)
    }

    fn less_than(&self, counter: Value) -> IntCC {
        if self.scalar(counter).is_signed() { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan }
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
        let (top, bottom, less) = (
            self.block_for(body_params),
            self.block_for(&body_params[1..]),
            self.less_than(self.function.params(body)[0]),
        );
        let (has_any, first) = (self.compare(less, start, end), [vec![start], self.detached(initial)].concat());
        self.builder.ins().brif(has_any, top, &block_args(&first), done, &block_args(initial));
        self.enter(top, body_params);
        let mark = self.facts.mark();
        self.assume_less(body_params[0], self.counter_ends[&body_params[0]]);
        self.region(body, &Exit::Jump(bottom))?;
        self.facts.forget_since(mark);
        self.builder.switch_to_block(bottom);
        let index = self.get(body_params[0]);
        let next = self.builder.ins().iadd_imm_u(index, 1);
        let (has_more, carried, exit) = (self.compare(less, next, end), params(self.builder), self.block_for(&[]));
        self.builder.ins().brif(has_more, top, &block_args(&[&[next], &carried[..]].concat()), exit, []);
        self.builder.switch_to_block(exit);
        let results = self.detached(&carried);
        self.builder.ins().jump(done, &block_args(&results));
        Ok(())
    }

    /// The values, with each float copied by an op that Cranelift keeps. A float that lives across a call has to be in
    /// memory, and the register allocator would otherwise give a loop's variable the place of its start or its result.
    fn detached(&mut self, values: &[ir::Value]) -> Vec<ir::Value> {
        let copy = |&value| match self.builder.func.dfg.value_type(value).is_float() {
            true => self.builder.ins().fcopysign(value, value),
            false => value,
        };
        values.iter().map(copy).collect()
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
        launch: &Launch,
        [start, end]: [Value; 2],
        carried: &[Value],
        body: Region,
        done: Block,
    ) -> Result<()> {
        let head = self.block_for(&[&[start], carried].concat());
        let (choice, vector) = (self.block_for(&[]), self.block_for(&[]));
        let (scalar, resume) = (self.block_for(&[&[start, end], carried].concat()), self.block_for(carried));
        let with = |first: &[ir::Value], rest: &[ir::Value]| block_args(&[first, rest].concat());
        let (start, end, words) = (self.get(start), self.get(end), self.launch_words(launch));
        let initial = self.all_leaves(carried);
        self.builder.ins().jump(head, &with(&[start], &initial));

        self.builder.switch_to_block(head);
        let state = params(self.builder);
        let (index, current) = (state[0], &state[1..]);
        let has_more = self.compare(self.less_than(self.function.params(body)[0]), index, end);
        self.builder.ins().brif(has_more, choice, [], done, &block_args(current));

        self.builder.switch_to_block(choice);
        let is_long = self.is_long(launch, [index, end]);
        self.builder.ins().brif(is_long, vector, [], scalar, &with(&[index, end], current));

        self.builder.switch_to_block(vector);
        let (reached, reduced) = self.launch(launch, words, [index, end], current);
        let (is_done, turn) = (self.compare(IntCC::Equal, reached, end), self.block_for(&[]));
        self.builder.ins().brif(is_done, done, &block_args(&reduced), turn, []);
        self.builder.switch_to_block(turn);
        let stop = load_word(self.builder, words, SCALAR_END, self.builder.func.dfg.value_type(index));
        self.builder.ins().jump(scalar, &with(&[reached, stop], &reduced));

        self.builder.switch_to_block(scalar);
        let state = params(self.builder);
        self.scalar_loop([state[0], state[1]], &state[2..], body, resume)?;
        self.builder.switch_to_block(resume);
        let next = params(self.builder);
        self.builder.ins().jump(head, &with(&[state[1]], &next));
        Ok(())
    }

    fn general_loop(&mut self, inst: Inst, carried: &[Value], body: Region, launch: Option<&Launch>) -> Result<()> {
        let (params, results) = (self.function.params(body), self.function.results(inst));
        let (again, done) = (self.block_for(params), self.block_for(results));
        match launch.and_then(|launch| Some((launch, launch.takeover.as_ref()?))) {
            Some((launch, takeover)) => self.skip_ahead(launch, takeover, carried, params, again),
            None => {
                self.jump(again, carried);
                self.enter(again, params);
            }
        }
        self.region(body, &Exit::Choice(0, [again, done]))?;
        self.enter(done, results);
        Ok(())
    }

    /// Begins a `Loop` whose passes start at `again`. Whenever its counter gets to where scalar code should stop, the
    /// kernel runs as many passes as it can.
    fn skip_ahead(&mut self, launch: &Launch, takeover: &Takeover, carried: &[Value], params: &[Value], again: Block) {
        let ([counter, end], words) = (takeover.range, self.launch_words(launch));
        let (due, vector, pass) = (self.builder.create_block(), self.builder.create_block(), self.block_for(params));
        [due, vector].into_iter().for_each(|block| self.builder.set_cold_block(block));
        self.bind(params, &self.all_leaves(carried));
        let first = self.get(counter);
        let first_stop = self.builder.ins().iadd_imm_u(first, PASSES_BEFORE_LAUNCH);
        self.store_words(words, SCALAR_END, &[first_stop], false);
        self.jump(again, carried);

        self.enter(again, params);
        let (index, end, unchanged) = (self.get(counter), self.get(end), block_args(&self.all_leaves(params)));
        let stop = load_word(self.builder, words, SCALAR_END, self.builder.func.dfg.value_type(index));
        let is_early = self.compare(IntCC::NotEqual, index, stop);
        self.builder.ins().brif(is_early, pass, &unchanged, due, []);

        self.builder.switch_to_block(due);
        let (has_more, is_long) =
            (self.compare(self.less_than(counter), index, end), self.is_long(launch, [index, end]));
        let is_worthwhile = self.builder.ins().band(has_more, is_long);
        self.builder.ins().brif(is_worthwhile, vector, [], pass, &unchanged);

        self.builder.switch_to_block(vector);
        let (reached, reduced) = self.launch(launch, words, [index, end], &self.all_leaves(&takeover.reduced));
        self.bind(&[counter], &[reached]);
        self.bind(&takeover.reduced, &reduced);
        self.jump(pass, params);
        self.enter(pass, params);
    }
}
