mod identities;
mod unroll;
mod views;

use overdub_ir::{
    Builder, Callee, Copier, Function, FunctionId, Inst, Literal, Module, Op, Overflow, Pass, Region, Result,
    Transform, Value, Values,
};

pub(crate) use self::unroll::Unrolling;
use crate::originals::Originals;

/// Computes what is known at compile time: ops on constants, exact identities, and branches that are decided or
/// trivial.
///
/// An op that would fail stays, so that it fails at run time. Math functions stay too, since their bits depend on the
/// [`Math`](overdub_ir::Math) option.
#[derive(Clone, Copy, Debug)]
pub struct Fold;

impl Pass for Fold {
    fn name(&self) -> &str {
        "fold"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        Ok(fold(module, |_| Unrolling::NONE))
    }
}

/// [`Fold`], which also writes out short loops with constant bounds, so that their indices become constants.
#[derive(Clone, Copy, Debug)]
pub struct Unroll;

impl Pass for Unroll {
    fn name(&self) -> &str {
        "unroll"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        Ok(fold(module, |_| Unrolling::SHORT))
    }
}

pub(crate) fn fold(module: &Module, unrolling: impl Fn(FunctionId) -> Unrolling) -> Module {
    let originals = &module.functions().map(|(_, function)| Originals::new(function)).collect::<Vec<_>>();
    module.map(|id, function| {
        let (counters, calls) = Default::default();
        function.transform(&mut Folder { module, originals, id, unrolling: unrolling(id), counters, depth: 0, calls })
    })
}

struct Folder<'a> {
    module: &'a Module,
    originals: &'a [Originals],
    /// The function being read.
    id: FunctionId,
    unrolling: Unrolling,
    /// The counter and end of each loop around the current instruction.
    counters: Vec<(Value, Value)>,
    /// How many branches and loops are around it.
    depth: usize,
    /// The calls being written out, each with the depth where it was made.
    calls: Vec<(FunctionId, usize)>,
}

impl Transform for Folder<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let ir = copier.builder();
        match copier.op(inst) {
            Op::If(condition, then, otherwise) => Some(self.branch(copier, inst, condition, [then, otherwise])),
            Op::For { start, end, carried, .. } if is_empty_range(ir, start, end) => Some(carried),
            Op::For { start, end, carried, body } => self
                .unroll_for(copier, [start, end], &carried, body)
                .or_else(|| Some(self.keep_loop(copier, inst, Some(end), body))),
            Op::Loop { carried, body } => self
                .unroll_loop(copier, inst, &carried, body)
                .or_else(|| Some(self.keep_loop(copier, inst, None, body))),
            Op::Call(Callee::Function(callee), arguments) => self.unroll_call(ir, callee.id(), &arguments),
            Op::Assert(holds, _) if ir.literal(holds) == Some(true.into()) => Some(Values::new()),
            Op::Drop(handle) if matches!(ir.definition(handle), Some(Op::Placeholder(_))) => Some(Values::new()),
            Op::Lt(index, end) if self.counters.contains(&(index, end)) => Some(ir.push(Op::Const(true.into()))),
            op => simplify(ir, &op, copier.source().overflow(inst)).map(|value| [value].into_iter().collect()),
        }
    }
}

impl Folder<'_> {
    fn branch(&mut self, copier: &Copier<'_>, inst: Inst, condition: Value, arms: [Region; 2]) -> Values {
        let (source, ir) = (copier.source(), copier.builder());
        if let Some(known) = ir.literal(condition) {
            return copier.splice(arms[usize::from(known.bits() == 0)], &[], self);
        }
        let select = |a, b| {
            let op = Op::Select(condition, a, b);
            simplify(ir, &op, Overflow::Wrap).unwrap_or_else(|| ir.emit(op).id())
        };
        let is_unlikely = matches!(ir.definition(condition), Some(Op::Unlikely(_)));
        if !is_unlikely && arms.iter().all(|&arm| is_trivial(source, arm)) {
            let [then, otherwise] = arms.map(|arm| copier.splice(arm, &[], self));
            copier.adopt(inst);
            return then.into_iter().zip(otherwise).map(|(a, b)| select(a, b)).collect();
        }
        // Inside an arm, the condition is a constant.
        let old_condition = source.op(inst).operands();
        self.depth += 1;
        let [(then, then_yields), (otherwise, otherwise_yields)] = [true, false].map(|holds| {
            let mut yields = Values::new();
            let region = ir.region([], |_| {
                copier.bind(&old_condition, &[ir.emit_literal(holds).id()]);
                yields = copier.splice(arms[usize::from(!holds)], &[], self);
                yields.clone()
            });
            (region, yields)
        });
        self.depth -= 1;
        copier.bind(&old_condition, &[condition]);
        // Decided results go before the branch, so that it stays last in its region and a back end can thread jumps
        // through it.
        let decided = then_yields.iter().zip(&otherwise_yields).map(|(&a, &b)| match (ir.literal(a), ir.literal(b)) {
            (Some(a), Some(b)) if a == b => Some(ir.emit_literal(a).id()),
            (Some(a), Some(b)) if (a, b) == (true.into(), false.into()) => Some(condition),
            _ => (a == b).then_some(a),
        });
        let decided: Vec<_> = decided.collect();
        decided
            .into_iter()
            .zip(ir.push(Op::If(condition, then, otherwise)))
            .map(|(decided, result)| decided.unwrap_or(result))
            .collect()
    }

    /// Copies a loop, and uses the initial value wherever it carries one round unchanged.
    fn keep_loop(&mut self, copier: &Copier<'_>, inst: Inst, end: Option<Value>, body: Region) -> Values {
        let (source, originals) = (copier.source(), &self.originals[self.id.index()]);
        let idle =
            source.merges(inst).map(|merge| originals.is_idle(merge.result).then(|| copier.get(merge.inputs[0])));
        let idle: Vec<Option<Value>> = idle.collect();
        let bypass = |values: &mut [Value]| {
            values.iter_mut().rev().zip(idle.iter().rev()).for_each(|(value, idle)| *value = idle.unwrap_or(*value));
        };
        let (op, outer) = (copier.op(inst), self.counters.len());
        self.depth += 1;
        let body =
            copier.builder().region(source.params(body).iter().map(|&param| source.ty(param).clone()), |params| {
                self.counters.extend(end.map(|end| (params[0], end)));
                let mut arguments = params.to_vec();
                bypass(&mut arguments);
                copier.splice(body, &arguments, self)
            });
        self.depth -= 1;
        self.counters.truncate(outer);
        let mut results = copier.builder().push(op.map_regions(|_| body));
        bypass(&mut results);
        results
    }
}

fn is_empty_range(ir: &Builder, start: Value, end: Value) -> bool {
    start == end || ir.literal(start).zip(ir.literal(end)).is_some_and(|(start, end)| start.as_int() >= end.as_int())
}

/// Whether running `arm` costs less than branching around it.
fn is_trivial(function: &Function, arm: Region) -> bool {
    let is_cheap = |inst| {
        matches!(function.op(inst), Op::Add(..) | Op::Sub(..) | Op::Neg(_) | Op::Not(_))
            && function.overflow(inst) == Overflow::Wrap
    };
    let mut work = function.insts(arm).iter().copied().filter(|&inst| !matches!(function.op(inst), Op::Const(_)));
    work.next().is_none_or(is_cheap)
        && work.next().is_none()
        && function.yields(arm).iter().all(|&value| function.scalar(value).is_some())
}

/// A value that equals the result of `op` and is cheaper to get.
fn simplify(ir: &Builder, op: &Op, overflow: Overflow) -> Option<Value> {
    evaluate(ir, op, overflow).map(|literal| ir.emit_literal(literal).id()).or_else(|| identities::apply(ir, op))
}

fn evaluate(ir: &Builder, op: &Op, overflow: Overflow) -> Option<Literal> {
    match op {
        Op::Cast(value, to) => Some(ir.literal(*value)?.cast(*to)),
        Op::Placeholder(ty) => Some(Literal::from_bits(ty.as_scalar()?, 0)),
        _ => {
            let scalar = op.scalar().filter(|op| !op.is_math())?;
            let operands: Option<Vec<Literal>> = op.operands().iter().map(|&operand| ir.literal(operand)).collect();
            scalar.evaluate(&operands?, overflow)?.ok()
        }
    }
}
