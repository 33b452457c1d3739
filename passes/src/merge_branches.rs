use overdub_ir::{
    Callee, Copier, EffectTable, Function, FunctionId, Inst, Module, Op, Pass, Region, Result, ScalarOp, Transform,
    Value, Values,
};

/// Does the costly work that both arms of a pure branch share once, on selected operands.
///
/// ```text
/// if c { a * f(x) } else { f(y) - b }   becomes   let r = f(select(c, x, y)); select(c, a * r, r - b)
/// ```
///
/// Vector code runs both arms of a branch, so this can halve its work. Run it before [`Inline`](crate::Inline), while
/// the calls can still be paired.
#[derive(Clone, Copy, Debug)]
pub struct MergeBranches;

/// Pairing is quadratic, so longer arms are left alone.
const LONGEST_ARM: usize = 256;
/// Costs are in simple instructions. Work that costs less than this is not worth the selects.
const WORTH_PAIRING: usize = 8;

impl Pass for MergeBranches {
    fn name(&self) -> &str {
        "merge branches"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let mut call_costs = vec![0; module.len()];
        for id in module.post_order(FunctionId::ENTRY) {
            let function = &module[id];
            call_costs[id.index()] = function
                .walk(function.body())
                .map(|inst| cost(function, inst, &call_costs))
                .sum::<usize>()
                .min(1 << 20);
        }
        let (effects, call_costs) = (&EffectTable::new(module), &call_costs);
        Ok(module.map(|id, function| function.transform(&mut Merger { effects, id, call_costs })))
    }
}

fn cost(function: &Function, inst: Inst, call_costs: &[usize]) -> usize {
    match function.op(inst) {
        Op::Const(_) => 0,
        Op::Call(Callee::Function(callee), _) => call_costs[callee.id().index()],
        Op::For { .. } | Op::Call(..) => 1 << 20,
        Op::Div(..) | Op::Sqrt(_) => 10,
        op if op.scalar().is_some_and(|op| op.is_math() && op != ScalarOp::Powi) => 25,
        _ => 1,
    }
}

struct Merger<'a> {
    effects: &'a EffectTable,
    id: FunctionId,
    call_costs: &'a [usize],
}

impl Merger<'_> {
    /// What pairing `a` with `b` saves.
    fn saving(&self, function: &Function, a: Inst, b: Inst) -> usize {
        let (op_a, op_b) = (function.op(a), function.op(b));
        let is_same_op = match (op_a, op_b) {
            (Op::Call(Callee::Function(a), _), Op::Call(Callee::Function(b), _)) => a == b,
            _ => op_a.scalar().is_some() && op_a.scalar() == op_b.scalar(),
        };
        let cost = cost(function, a, self.call_costs);
        // An integer division is pure only while its divisor stays a constant.
        let is_int_op =
            op_a.scalar().is_some() && function.scalar(function.results(a)[0]).is_some_and(|ty| ty.is_int());
        let can_select =
            |(a, b): (Value, Value)| a == b || (function.scalar(a).is_some() && function.ty(a) == function.ty(b));
        let fits = is_same_op
            && !is_int_op
            && cost >= WORTH_PAIRING
            && op_a.operands().into_iter().zip(op_b.operands()).all(can_select);
        if fits { cost } else { 0 }
    }

    /// The pairs, in order, that save the most: a weighted longest common subsequence.
    fn pairs(&self, function: &Function, then: &[Inst], otherwise: &[Inst]) -> (usize, Vec<(usize, usize)>) {
        let mut best = vec![vec![0; otherwise.len() + 1]; then.len() + 1];
        for (a, &inst_a) in then.iter().enumerate().rev() {
            for (b, &inst_b) in otherwise.iter().enumerate().rev() {
                best[a][b] = (best[a + 1][b + 1] + self.saving(function, inst_a, inst_b))
                    .max(best[a + 1][b])
                    .max(best[a][b + 1]);
            }
        }
        let (mut a, mut b, mut pairs) = (0, 0, Vec::new());
        while best[a][b] > 0 {
            if best[a][b] == best[a + 1][b] {
                a += 1;
            } else if best[a][b] == best[a][b + 1] {
                b += 1;
            } else {
                pairs.push((a, b));
                (a, b) = (a + 1, b + 1);
            }
        }
        (best[0][0], pairs)
    }

    fn total_cost(&self, function: &Function, arm: Region) -> usize {
        function.walk(arm).map(|inst| cost(function, inst, self.call_costs)).sum()
    }
}

impl Transform for Merger<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (function, ir) = (copier.source(), copier.builder());
        let &Op::If(condition, then, otherwise) = function.op(inst) else { return None };
        let (then_insts, otherwise_insts) = (function.insts(then), function.insts(otherwise));
        let has_scalar_results = function.results(inst).iter().all(|&result| function.scalar(result).is_some());
        if !self.effects.of(self.id, inst).is_empty()
            || !has_scalar_results
            || then_insts.len().max(otherwise_insts.len()) > LONGEST_ARM
        {
            return None;
        }
        let (saving, pairs) = self.pairs(function, then_insts, otherwise_insts);
        // Scalar code now runs what is unpaired in both arms, which must not outweigh the shared part.
        let total = self.total_cost(function, then) + self.total_cost(function, otherwise);
        if saving == 0 || total - 2 * saving > saving || total >= 1 << 20 {
            return None;
        }
        let select = |(&a, &b): (&Value, &Value)| match (copier.get(a), copier.get(b)) {
            (a, b) if a == b => a,
            (a, b) => ir.emit(Op::Select(copier.get(condition), a, b)).id(),
        };
        let (mut next_a, mut next_b) = (0, 0);
        for (a, b) in pairs {
            then_insts[next_a..a].iter().chain(&otherwise_insts[next_b..b]).for_each(|&inst| copier.visit(inst, self));
            let (inst_a, inst_b) = (then_insts[a], otherwise_insts[b]);
            copier.adopt(inst_a);
            let operands: Values =
                function.op(inst_a).operands().iter().zip(&function.op(inst_b).operands()).map(select).collect();
            let mut operands = operands.into_iter();
            let results = ir.push(function.op(inst_a).clone().map_operands(|old| operands.next().unwrap_or(old)));
            copier.bind(function.results(inst_a), &results);
            copier.bind(function.results(inst_b), &results);
            (next_a, next_b) = (a + 1, b + 1);
        }
        then_insts[next_a..].iter().chain(&otherwise_insts[next_b..]).for_each(|&inst| copier.visit(inst, self));
        copier.adopt(inst);
        Some(function.yields(then).iter().zip(function.yields(otherwise)).map(select).collect())
    }
}
