//! Regions to blocks. The flags that stand for `break` and `return` become jumps again here.

use cranelift_codegen::ir::{Block, InstBuilder, types};
use overdub_ir::{Inst, Op, Region, Result, Value, Values};

use super::branches::is_worth_selecting;
use super::translator::{Translator, block_args};

/// Where control goes with a region's yields.
pub(super) enum Exit<'a> {
    Return,
    Jump(Block),
    /// The yield at this place chooses between the blocks for true and false, which take the other yields.
    Choice(usize, [Block; 2]),
    /// The region is an arm of the `If` that ends another region, so the arm can take that region's exit itself.
    Tail {
        results: &'a [Value],
        yields: &'a [Value],
        outer: &'a Exit<'a>,
    },
}

impl Exit<'_> {
    /// The exit at the end of any tails, and what `values` are by then.
    fn follow(&self, mut values: Values) -> (Values, &Self) {
        let mut exit = self;
        while let &Exit::Tail { results, yields, outer } = exit {
            let place = |value| results.iter().position(|result| result == value);
            (values, exit) =
                (yields.iter().map(|value| place(value).map_or(*value, |place| values[place])).collect(), outer);
        }
        (values, exit)
    }
}

/// An `If` on a flag that the `If` just before it yields.
struct Follower {
    /// The flag's place among the results of the first.
    flag: usize,
    /// The arms for when the flag is true and false.
    arms: [Region; 2],
    /// The condition, if it is the flag's negation.
    negation: Option<Value>,
    /// How many instructions after the first it is.
    distance: usize,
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
        let (mut rest, yields) = (function.insts(region), function.yields(region));
        while let Some(&inst) = rest.first() {
            self.locate(inst);
            self.newest_buffer.take_if(|_| !function.op(inst).regions().is_empty());
            let mut taken = 1;
            match *function.op(inst) {
                Op::If(..) if let Some(arm) = self.decided_arm(inst) => {
                    for &inner in function.insts(arm) {
                        self.locate(inner);
                        self.simple(inner);
                    }
                    self.bind(function.results(inst), &self.all_leaves(function.yields(arm)));
                }
                Op::If(condition, then, otherwise)
                    if is_worth_selecting(function, inst) && !self.decides(condition, yields) =>
                {
                    self.select_between(inst, condition, [then, otherwise]);
                }
                Op::If(condition, then, otherwise) => {
                    let follower = self.follower(rest);
                    taken += follower.as_ref().map_or(0, |follower| follower.distance);
                    let results = function.results(rest[taken - 1]);
                    let join = (taken < rest.len()).then(|| self.block_for(results));
                    let exit = join.map_or(Exit::Tail { results, yields, outer: exit }, Exit::Jump);
                    match follower {
                        Some(follower) => self.branch_twice(inst, condition, [then, otherwise], &follower, &exit)?,
                        None => self.branch(condition, [then, otherwise], &exit)?,
                    }
                    let Some(join) = join else { return Ok(()) };
                    self.enter(join, results);
                }
                Op::For { .. } | Op::Loop { .. } => self.any_loop(inst)?,
                _ => self.simple(inst),
            }
            rest = &rest[taken..];
        }
        self.leave(yields.into(), exit)
    }

    /// The arm that the `If` surely takes, if that has no regions and so can go in line. Its constants then stay in sight.
    fn decided_arm(&self, inst: Inst) -> Option<Region> {
        let Op::If(condition, then, otherwise) = *self.function.op(inst) else { return None };
        let arm = if self.truth(condition)? { then } else { otherwise };
        self.function.insts(arm).iter().all(|&inner| self.function.op(inner).regions().is_empty()).then_some(arm)
    }

    /// Whether the region yields `condition`, as a loop does that ends on it.
    fn decides(&self, condition: Value, yields: &[Value]) -> bool {
        yields.iter().any(|&value| value == condition || self.function.definition(value) == Some(&Op::Not(condition)))
    }

    /// The follower of the `If` that `insts` begins with, if the first can jump straight into its arms. Values of the first
    /// then end with the second, so that must end the region, unless the flag is the only one and is known in each arm.
    fn follower(&self, insts: &[Inst]) -> Option<Follower> {
        let (function, results) = (self.function, self.function.results(insts[0]));
        let (negated, distance) = match *function.op(*insts.get(1)?) {
            Op::Not(flag) => (Some(flag), 2),
            _ => (None, 1),
        };
        let Op::If(condition, then, otherwise) = *function.op(*insts.get(distance)?) else { return None };
        let negation = negated.map(|_| function.results(insts[1])[0]);
        let flag = results.iter().position(|&result| result == negated.unwrap_or(condition))?;
        let is_used_once = |value: Value| self.uses.of(value).len() == 1;
        let ends_there = distance + 1 == insts.len()
            || results.iter().copied().chain(negation).all(is_used_once) && results.len() == 1;
        let arms = if negation.is_some() { [otherwise, then] } else { [then, otherwise] };
        (ends_there && negation.is_none_or(|negation| negation == condition)).then_some(Follower {
            flag,
            arms,
            negation,
            distance,
        })
    }

    fn branch_twice(
        &mut self,
        first: Inst,
        condition: Value,
        arms: [Region; 2],
        follower: &Follower,
        exit: &Exit<'_>,
    ) -> Result<()> {
        let mut others = self.function.results(first).to_vec();
        let (flag, was_cold) = (others.remove(follower.flag), self.is_cold);
        let blocks = [(); 2].map(|()| self.block_for(&others));
        self.branch(condition, arms, &Exit::Choice(follower.flag, blocks))?;
        for (arm, holds) in [true, false].into_iter().enumerate() {
            self.is_cold = was_cold;
            self.enter(blocks[arm], &others);
            let mark = self.facts.mark();
            for (value, holds) in
                [(flag, holds)].into_iter().chain(follower.negation.map(|negation| (negation, !holds)))
            {
                let constant = self.builder.ins().iconst(types::I8, i64::from(holds));
                self.bind(&[value], &[constant]);
                self.assume(value, holds);
            }
            self.region(follower.arms[arm], exit)?;
            self.facts.forget_since(mark);
        }
        Ok(())
    }

    fn branch(&mut self, condition: Value, arms: [Region; 2], exit: &Exit<'_>) -> Result<()> {
        let mark = self.facts.mark();
        self.assume(condition, false);
        let (values, last) = exit.follow(self.function.yields(arms[1]).into());
        let else_ends_loop = matches!(*last, Exit::Choice(place, _) if self.truth(values[place]) == Some(false));
        self.facts.forget_since(mark);
        self.fork(condition, else_ends_loop, |translator, arm| translator.region(arms[arm], exit))
    }

    /// Branches on `condition`, and has `emit` fill the arm for true, which is number zero, and that for false.
    fn fork(
        &mut self,
        condition: Value,
        is_expected: bool,
        mut emit: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let was_cold = self.is_cold;
        let is_cold = [was_cold || self.function.is_unlikely(condition), was_cold];
        let blocks = is_cold.map(|is_cold| {
            self.is_cold = is_cold;
            self.block_for(&[])
        });
        // Cranelift lays out the block for false first, so that it is reached without a jump.
        let [first, second] = if is_expected { [blocks[0], blocks[1]] } else { [blocks[1], blocks[0]] };
        let takes_second = self.test(condition, !is_expected);
        self.builder.ins().brif(takes_second, second, [], first, []);
        for arm in 0..2 {
            self.is_cold = is_cold[arm];
            self.builder.switch_to_block(blocks[arm]);
            let mark = self.facts.mark();
            self.assume(condition, arm == 0);
            emit(self, arm)?;
            self.facts.forget_since(mark);
        }
        Ok(())
    }

    fn leave(&mut self, values: Values, exit: &Exit<'_>) -> Result<()> {
        let (mut values, exit) = exit.follow(values);
        match *exit {
            Exit::Return => {
                let mut leaves = self.leaves_on_path(&values);
                if let Some(words) = self.result_words {
                    self.store_words(words, 0, &std::mem::take(&mut leaves), false);
                }
                leaves.insert(0, self.builder.ins().iconst(types::I32, 0));
                self.builder.ins().return_(&leaves);
            }
            Exit::Jump(block) => self.jump(block, &values),
            Exit::Choice(place, blocks) => {
                let flag = values.remove(place);
                match self.truth(flag) {
                    Some(holds) => self.jump(blocks[usize::from(!holds)], &values),
                    None => self.fork(flag, true, |translator, arm| {
                        translator.jump(blocks[arm], &values);
                        Ok(())
                    })?,
                }
            }
            Exit::Tail { .. } => unreachable!("the tails were followed"),
        }
        Ok(())
    }

    pub fn jump(&mut self, block: Block, values: &[Value]) {
        let leaves = self.leaves_on_path(values);
        self.builder.ins().jump(block, &block_args(&leaves));
    }
}
