use overdub_ir::{
    Callee, Copier, Function, FunctionId, Inst, MAX_NESTING, Module, Op, Pass, Region, Result, Transform, Values,
};

use crate::derivative::has_rule;

/// Replaces calls by the callee's body.
///
/// A callee stays a call if it reaches recursion, has [a derivative of its own](crate::Rules), or if copying it would make
/// the module very large or too deep.
#[derive(Clone, Copy, Debug)]
pub struct Inline;

/// A callee with more instructions is inlined only where it has a single call.
const LARGE_CALLEE: usize = 1_000;
/// How many instructions may be copied, beyond the module's own size. It bounds a tree of calls that doubles.
const GROWTH_BUDGET: usize = 50_000;
/// How many calls deep one function takes in its callees. The next one down starts afresh.
const MAX_CHAIN: usize = 100;

impl Pass for Inline {
    fn name(&self) -> &str {
        "inline"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let mut calls = vec![0; module.len()];
        module.functions().flat_map(|(_, function)| function.callees()).for_each(|callee| calls[callee.index()] += 1);
        let reaches_recursion = module.reaches_recursion();
        let depths = module.functions().map(|(id, function)| {
            let is_wanted =
                !reaches_recursion[id.index()] && (calls[id.index()] == 1 || function.inst_count() <= LARGE_CALLEE);
            (is_wanted && !has_rule(function)).then(|| depth(function, function.body()))
        });
        let budget = GROWTH_BUDGET + module.functions().map(|(_, function)| function.inst_count() + 1).sum::<usize>();
        let mut inliner = Inliner { module, depths: depths.collect(), budget, depth: 0, chain: 0 };
        // Only the functions that are still called afterwards need transforming.
        let (mut result, mut is_done, mut pending) =
            (module.clone(), vec![false; module.len()], vec![FunctionId::ENTRY]);
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut is_done[id.index()], true) {
                result.replace(id, module[id].transform(&mut inliner));
                pending.extend(result[id].callees());
            }
        }
        Ok(result)
    }
}

struct Inliner<'a> {
    module: &'a Module,
    /// For each function that may be inlined, how deeply its regions nest.
    depths: Vec<Option<usize>>,
    budget: usize,
    /// The regions and the inlined calls that enclose the current instruction.
    depth: usize,
    chain: usize,
}

impl Transform for Inliner<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let Op::Call(Callee::Function(callee), arguments) = copier.source().op(inst) else { return None };
        if self.depth + self.depths[callee.id().index()]? > MAX_NESTING || self.chain == MAX_CHAIN {
            return None;
        }
        let callee = &self.module[callee.id()];
        self.budget = self.budget.checked_sub(callee.inst_count() + 1)?;
        self.chain += 1;
        let results = Copier::new(callee, copier.builder()).splice(callee.body(), &copier.get_all(arguments), self);
        self.chain -= 1;
        Some(results)
    }

    fn enter_region(&mut self) {
        self.depth += 1;
    }

    fn leave_region(&mut self) {
        self.depth -= 1;
    }
}

pub(crate) fn depth(function: &Function, region: Region) -> usize {
    let inner = function.insts(region).iter().flat_map(|&inst| function.op(inst).regions());
    inner.map(|region| 1 + depth(function, region)).max().unwrap_or(0)
}
