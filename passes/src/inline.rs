use overdub_ir::{
    Callee, Copier, Function, FunctionId, Inst, MAX_NESTING, Module, Op, Pass, Region, Result, Transform, Values,
    Verbatim,
};

/// Replaces calls by the callee's body.
///
/// A callee stays a call if it reaches recursion, or if copying it would make the caller very large or too deep.
#[derive(Clone, Copy, Debug)]
pub struct Inline;

/// A callee with more instructions is inlined only where it has a single call.
const LARGE_CALLEE: usize = 1_000;
/// How many instructions a caller may gain from callees that have several calls. It bounds a tree of calls that doubles.
const GROWTH_BUDGET: usize = 20_000;

impl Pass for Inline {
    fn name(&self) -> &str {
        "inline"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let mut callees = vec![CalleeFacts::default(); module.len()];
        for callee in module.functions().flat_map(|(_, function)| function.callees()) {
            callees[callee.index()].calls += 1;
        }
        let reaches_recursion = module.reaches_recursion();
        let mut result = module.clone();
        for id in module.post_order(FunctionId::ENTRY) {
            let function =
                module[id].transform(&mut Inliner { module: &result, callees: &callees, depth: 0, growth: 0 });
            callees[id.index()].depth = (!reaches_recursion[id.index()]).then(|| depth(&function, function.body()));
            result.replace(id, function);
        }
        Ok(result)
    }
}

#[derive(Clone, Default)]
struct CalleeFacts {
    calls: usize,
    /// How deeply its regions nest, if it can be inlined.
    depth: Option<usize>,
}

struct Inliner<'a> {
    module: &'a Module,
    callees: &'a [CalleeFacts],
    depth: usize,
    growth: usize,
}

impl Transform for Inliner<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let Op::Call(Callee::Function(callee), arguments) = copier.source().op(inst) else { return None };
        let (facts, callee) = (&self.callees[callee.id().index()], &self.module[callee.id()]);
        if self.depth + facts.depth? > MAX_NESTING {
            return None;
        }
        if facts.calls > 1 {
            if callee.inst_count() > LARGE_CALLEE || self.growth > GROWTH_BUDGET {
                return None;
            }
            self.growth += callee.inst_count();
        }
        Some(Copier::new(callee, copier.builder()).splice(callee.body(), &copier.get_all(arguments), &mut Verbatim))
    }

    fn enter_region(&mut self) {
        self.depth += 1;
    }

    fn leave_region(&mut self) {
        self.depth -= 1;
    }
}

fn depth(function: &Function, region: Region) -> usize {
    let inner = function.insts(region).iter().flat_map(|&inst| function.op(inst).regions());
    inner.map(|region| 1 + depth(function, region)).max().unwrap_or(0)
}
