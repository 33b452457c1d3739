mod identities;

use overdub_ir::{
    Builder, Copier, Function, Inst, Literal, Module, Op, Overflow, Pass, Region, Result, Transform, Value, Values,
};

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
        Ok(module.map(|_, function| function.transform(&mut Folder)))
    }
}

struct Folder;

impl Transform for Folder {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let ir = copier.builder();
        match copier.op(inst) {
            Op::If(condition, then, otherwise) => Some(self.branch(copier, inst, condition, [then, otherwise])),
            Op::For { start, end, carried, .. } if is_empty_range(ir, start, end) => Some(carried),
            Op::For { carried, body, .. } | Op::Loop { carried, body } => {
                self.unchanged_carried(copier, inst, &carried, body)
            }
            Op::Assert(holds, _) if ir.literal(holds) == Some(true.into()) => Some(Values::new()),
            op => simplify(ir, &op, copier.source().overflow(inst)).map(|value| [value].into_iter().collect()),
        }
    }
}

impl Folder {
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
        let [(then, then_yields), (otherwise, otherwise_yields)] = [true, false].map(|holds| {
            let mut yields = Values::new();
            let region = ir.region([], |_| {
                copier.bind(&old_condition, &[ir.emit_literal(holds).id()]);
                yields = copier.splice(arms[usize::from(!holds)], &[], self);
                yields.clone()
            });
            (region, yields)
        });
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

    /// Uses the initial value wherever a loop carries one round unchanged.
    fn unchanged_carried(
        &mut self,
        copier: &Copier<'_>,
        inst: Inst,
        carried: &[Value],
        body: Region,
    ) -> Option<Values> {
        let source = copier.source();
        let (params, yields) = (source.params(body), source.yields(body));
        let (first_param, first_yield) = (params.len() - carried.len(), yields.len() - carried.len());
        let is_unchanged = |place: usize| params[first_param + place] == yields[first_yield + place];
        if !(0..carried.len()).any(is_unchanged) {
            return None;
        }
        let bypass = |values: &mut [Value]| {
            (0..carried.len()).filter(|&place| is_unchanged(place)).for_each(|place| values[place] = carried[place])
        };
        let body = copier.builder().region(params.iter().map(|&param| source.ty(param).clone()), |params| {
            let mut arguments = params.to_vec();
            bypass(&mut arguments[first_param..]);
            copier.splice(body, &arguments, self)
        });
        let mut results = copier.builder().push(copier.op(inst).map_regions(|_| body));
        bypass(&mut results);
        Some(results)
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
