//! Finds the reductions of a loop: carried values that each pass only combines with terms, by one associative op.
//!
//! Such a pass can run with the op's identity in place of the carried value, and then yields just its own contribution.

use std::collections::HashMap;

use overdub_ir::{Function, Inst, Math, Op, Overflow, Region, ScalarOp, Value};

use super::obstacle::Obstacles;
use super::reduction::{Headroom, Reduction};
use crate::report::Obstacle;

/// An instruction that combines a partial result with a term.
#[derive(Clone, Copy)]
pub struct Link {
    /// The place of the carried value.
    pub chain: usize,
    /// The reduction's op, or `Sub` in a sum.
    pub op: ScalarOp,
    pub partial: Value,
    pub term: Value,
}

#[derive(Default)]
pub struct Chains {
    /// One for each carried value. Their words are not yet assigned.
    pub reductions: Vec<Reduction>,
    pub links: HashMap<Inst, Link>,
}

const NOT_A_REDUCTION: &str = "it carries a variable from one pass to the next, and not just to sum or reduce into it";

pub fn find(function: &Function, obstacles: &Obstacles<'_>, inst: Inst, math: Math) -> Result<Chains, Obstacle> {
    let body = function.op(inst).regions()[0];
    let carried = &function.params(body)[1..];
    let refuse = |reason| Obstacle::new(reason, function.location(inst));
    let mut finder = Finder {
        function,
        obstacles,
        partials: carried.iter().copied().zip(0..).collect(),
        comparisons: HashMap::new(),
        ops: vec![None; carried.len()],
        links: HashMap::new(),
    };
    finder.region(body).ok_or_else(|| refuse(NOT_A_REDUCTION))?;
    let reduction = |(chain, &next): (usize, &Value)| {
        let is_chain = finder.partials.get(&next) == Some(&chain);
        let ty = function.scalar(next).filter(|_| is_chain).ok_or(NOT_A_REDUCTION)?;
        // A value that only scalar code changes gets nothing but the identity, of any op.
        let op = finder.ops[chain].unwrap_or(if ty.is_float() { ScalarOp::Add } else { ScalarOp::Or });
        if ty.is_float() && finder.ops[chain].is_some() && math != Math::Fast {
            return Err("it reduces floats, whose order affects the result; `Math::Fast` allows another order");
        }
        let links = || finder.links.iter().filter(|(_, link)| link.chain == chain);
        let is_checked = links().any(|(&inst, _)| function.overflow(inst) == Overflow::Fail);
        if is_checked && op == ScalarOp::Mul {
            return Err("it checks a running product for overflow; `wrapping_mul` or a release build doesn't");
        }
        let has = |op| links().any(|(_, link)| link.op == op);
        let headroom =
            Headroom { terms: links().count() as u64, adds: has(ScalarOp::Add), subtracts: has(ScalarOp::Sub) };
        Ok(Reduction { op, ty, headroom: is_checked.then_some(headroom), word: 0 })
    };
    let reductions =
        function.yields(body).iter().enumerate().map(reduction).collect::<Result<_, _>>().map_err(refuse)?;
    Ok(Chains { reductions, links: finder.links })
}

struct Finder<'a> {
    function: &'a Function,
    obstacles: &'a Obstacles<'a>,
    /// The carried values and what is computed from them, each with its chain.
    partials: HashMap<Value, usize>,
    /// For each comparison of a partial result, the link that it makes if it selects the term when it holds.
    comparisons: HashMap<Value, Link>,
    ops: Vec<Option<ScalarOp>>,
    links: HashMap<Inst, Link>,
}

impl Finder<'_> {
    fn is_term(&self, value: Value) -> bool {
        !self.partials.contains_key(&value) && !self.comparisons.contains_key(&value)
    }

    /// `None` if a partial result has any other use in vector code. Scalar code has the true value, and may do anything.
    fn region(&mut self, region: Region) -> Option<()> {
        self.function.insts(region).iter().try_for_each(|&inst| self.inst(inst))
    }

    fn inst(&mut self, inst: Inst) -> Option<()> {
        let (function, op) = (self.function, self.function.op(inst));
        if let Op::If(condition, then, otherwise) = *op {
            return self.branch(inst, condition, [then, otherwise]);
        }
        if let Op::For { body, .. } | Op::Loop { body, .. } = *op {
            // An inner loop may compute terms, but not reduce.
            let links = self.links.len();
            self.region(body)?;
            let mut passed = op.operands().into_iter().chain(function.yields(body).iter().copied());
            return (self.links.len() == links && passed.all(|value| self.is_term(value))).then_some(());
        }
        if op.operands().iter().all(|&operand| self.is_term(operand)) {
            return Some(());
        }
        let result = *function.results(inst).first()?;
        match *op {
            Op::Add(a, b)
            | Op::Mul(a, b)
            | Op::Min(a, b)
            | Op::Max(a, b)
            | Op::And(a, b)
            | Op::Or(a, b)
            | Op::Xor(a, b) => {
                let link = self.link(op.scalar()?, a, b).or_else(|| self.link(op.scalar()?, b, a))?;
                self.extend(inst, link)
            }
            Op::Sub(a, b) => self.extend(inst, self.link(ScalarOp::Sub, a, b)?),
            Op::MulAdd(a, b, partial) if self.is_term(a) && self.is_term(b) => {
                self.join(result, *self.partials.get(&partial)?, ScalarOp::Add)
            }
            Op::Lt(low, high) | Op::Le(low, high) | Op::Gt(high, low) | Op::Ge(high, low) => {
                let link = self.link(ScalarOp::Max, low, high).or_else(|| self.link(ScalarOp::Min, high, low))?;
                self.comparisons.insert(result, link);
                Some(())
            }
            Op::Select(condition, a, b) => match self.comparisons.get(&condition) {
                Some(&link) if (a, b) == (link.term, link.partial) => self.extend(inst, link),
                // This way round, a float would take on a NaN.
                Some(&link) if (a, b) == (link.partial, link.term) && function.scalar(a)?.is_int() => {
                    let op = if link.op == ScalarOp::Min { ScalarOp::Max } else { ScalarOp::Min };
                    self.extend(inst, Link { op, ..link })
                }
                _ => self.is_term(condition).then(|| self.merge(result, &[a, b]))?,
            },
            _ => None,
        }
    }

    fn branch(&mut self, inst: Inst, condition: Value, arms: [Region; 2]) -> Option<()> {
        let function = self.function;
        self.is_term(condition).then_some(())?;
        let is_vector = self.obstacles.vector_arms(condition, arms);
        let arms: Vec<Region> = (0..2).filter(|&arm| is_vector[arm]).map(|arm| arms[arm]).collect();
        arms.iter().try_for_each(|&arm| self.region(arm))?;
        function.results(inst).iter().enumerate().try_for_each(|(place, &result)| {
            self.merge(result, &arms.iter().map(|&arm| function.yields(arm)[place]).collect::<Vec<_>>())
        })
    }

    /// Notes that `result` is one of `choices`, which must all be terms or all be of one chain. Setting a flag is an `Or`
    /// with `true`, and clearing it an `And` with `false`.
    fn merge(&mut self, result: Value, choices: &[Value]) -> Option<()> {
        let Some(partial) = choices.iter().find(|&&choice| !self.is_term(choice)) else { return Some(()) };
        let chain = *self.partials.get(partial)?;
        for choice in choices {
            match self.function.literal(*choice) {
                Some(flag) if flag == true.into() => self.join(result, chain, ScalarOp::Or)?,
                Some(flag) if flag == false.into() => self.join(result, chain, ScalarOp::And)?,
                _ => (self.partials.get(choice) == Some(&chain)).then_some(())?,
            }
        }
        self.partials.insert(result, chain);
        Some(())
    }

    fn link(&self, op: ScalarOp, partial: Value, term: Value) -> Option<Link> {
        let is_number = self.function.scalar(term).is_some_and(|ty| ty.is_int() || ty.is_float());
        let fits = self.is_term(term) && (is_number || matches!(op, ScalarOp::And | ScalarOp::Or | ScalarOp::Xor));
        self.partials.get(&partial).filter(|_| fits).map(|&chain| Link { chain, op, partial, term })
    }

    fn extend(&mut self, inst: Inst, link: Link) -> Option<()> {
        self.links.insert(inst, link);
        let op = if link.op == ScalarOp::Sub { ScalarOp::Add } else { link.op };
        self.join(self.function.results(inst)[0], link.chain, op)
    }

    fn join(&mut self, result: Value, chain: usize, op: ScalarOp) -> Option<()> {
        self.partials.insert(result, chain);
        (*self.ops[chain].get_or_insert(op) == op).then_some(())
    }
}
