//! Regions to blocks. The flags that stand for `break` and `return` become jumps again here.

use cranelift_codegen::ir::{Block, InstBuilder, types};
use overdub_ir::{Inst, Op, Region, Result, Value, Values};

use super::translator::{Translator, block_args};

/// Where control goes with a region's yields.
pub(super) enum Exit<'a> {
    Return,
    Jump(Block),
    /// The first yield chooses between the blocks.
    Loop {
        again: Block,
        done: Block,
    },
    /// The region is an arm of the `If` that ends another region, so the arm can take that region's exit itself.
    Tail {
        results: &'a [Value],
        yields: &'a [Value],
        outer: &'a Exit<'a>,
    },
}

impl Translator<'_, '_, '_> {
    pub fn region(&mut self, region: Region, exit: &Exit<'_>) -> Result<()> {
        let mark = self.facts.mark();
        self.insts(region, exit)?;
        self.facts.forget_since(mark);
        Ok(())
    }

    fn insts(&mut self, region: Region, exit: &Exit<'_>) -> Result<()> {
        let function = self.function;
        let (insts, yields) = (function.insts(region), function.yields(region));
        for (place, &inst) in insts.iter().enumerate() {
            self.location = function.location(inst);
            let results = function.results(inst);
            self.newest_buffer.take_if(|_| !function.op(inst).regions().is_empty());
            match *function.op(inst) {
                Op::If(condition, then, otherwise) if place + 1 == insts.len() => {
                    return self.branch(condition, [then, otherwise], &Exit::Tail { results, yields, outer: exit });
                }
                Op::If(condition, then, otherwise) => {
                    let join = self.block_for(results);
                    self.branch(condition, [then, otherwise], &Exit::Jump(join))?;
                    self.enter(join, results);
                }
                Op::For { .. } | Op::Loop { .. } => self.any_loop(inst)?,
                _ => self.simple(inst),
            }
        }
        self.leave(yields.into(), exit);
        Ok(())
    }

    fn branch(&mut self, condition: Value, arms: [Region; 2], exit: &Exit<'_>) -> Result<()> {
        let was_cold = self.is_cold;
        let is_cold = [was_cold || self.function.is_unlikely(condition), was_cold];
        let blocks = is_cold.map(|is_cold| {
            self.is_cold = is_cold;
            self.block_for(&[])
        });
        let holds = self.get(condition);
        self.builder.ins().brif(holds, blocks[0], [], blocks[1], []);
        for arm in 0..2 {
            self.is_cold = is_cold[arm];
            self.builder.switch_to_block(blocks[arm]);
            let mark = self.facts.mark();
            self.assume(condition, arm == 0);
            self.region(arms[arm], exit)?;
            self.facts.forget_since(mark);
        }
        Ok(())
    }

    fn leave(&mut self, mut values: Values, mut exit: &Exit<'_>) {
        while let &Exit::Tail { results, yields, outer } = exit {
            values = yields
                .iter()
                .map(|value| results.iter().position(|result| result == value).map_or(*value, |place| values[place]))
                .collect();
            exit = outer;
        }
        let mut leaves = self.all_leaves(&values);
        match *exit {
            Exit::Return => {
                if let Some(words) = self.result_words {
                    self.store_words(words, 0, &std::mem::take(&mut leaves), false);
                }
                leaves.insert(0, self.builder.ins().iconst(types::I32, 0));
                self.builder.ins().return_(&leaves)
            }
            Exit::Jump(block) => self.builder.ins().jump(block, &block_args(&leaves)),
            Exit::Loop { again, done } => {
                let carried = block_args(&leaves[1..]);
                match self.truth(values[0]) {
                    Some(go_on) => self.builder.ins().jump(if go_on { again } else { done }, &carried),
                    None => self.builder.ins().brif(leaves[0], again, &carried, done, &carried),
                }
            }
            Exit::Tail { .. } => unreachable!("the tails were followed"),
        };
    }

    pub fn general_loop(&mut self, inst: Inst, carried: &[Value], body: Region) -> Result<()> {
        let (params, results) = (self.function.params(body), self.function.results(inst));
        let (again, done) = (self.block_for(params), self.block_for(results));
        let initial = block_args(&self.all_leaves(carried));
        self.builder.ins().jump(again, &initial);
        self.enter(again, params);
        self.region(body, &Exit::Loop { again, done })?;
        self.enter(done, results);
        Ok(())
    }
}
