use overdub_ir::{
    Callee, Copier, Function, FunctionId, Inst, MAX_NESTING, Module, Op, Pass, Result, Transform, Values,
};

/// Inlines a small function into itself a few levels deep, so that most of its calls, and the cheapest, disappear.
pub struct UnrollRecursion;

const MOST_LEVELS: u32 = 3;
/// The most instructions in the result. It also keeps the nesting within its limit.
const LARGEST_RESULT: usize = MAX_NESTING;

impl Pass for UnrollRecursion {
    fn name(&self) -> &str {
        "unroll recursion"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        Ok(module.map(|id, function| match levels(id, function) {
            0 => function.clone(),
            levels => function.transform(&mut Unroller { id, levels }),
        }))
    }
}

fn levels(id: FunctionId, function: &Function) -> u32 {
    let calls = function.callees().filter(|&callee| callee == id).count();
    // Next to a loop a call costs little, and each copy of the loop would need its own kernel and report.
    let loops =
        function.walk(function.body()).any(|inst| matches!(function.op(inst), Op::For { .. } | Op::Loop { .. }));
    if calls == 0 || loops || function.inst_count() > LARGEST_RESULT {
        return 0;
    }
    let copies = |levels: u32| (0..=levels).map(|level| calls.pow(level)).sum::<usize>();
    (0..=MOST_LEVELS).rfind(|&levels| copies(levels) * function.inst_count() <= LARGEST_RESULT).unwrap_or(0)
}

struct Unroller {
    id: FunctionId,
    levels: u32,
}

impl Transform for Unroller {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let function = copier.source();
        let Op::Call(Callee::Function(callee), arguments) = function.op(inst) else { return None };
        (callee.id() == self.id && self.levels > 0).then(|| {
            let deeper = &mut Unroller { levels: self.levels - 1, ..*self };
            Copier::new(function, copier.builder()).splice(function.body(), &copier.get_all(arguments), deeper)
        })
    }
}
