//! Carried values that are only totals, so that each thread can keep a part.

use std::collections::HashSet;

use overdub_ir::{Function, Inst, Literal, Math, Merge, Op, Overflow, Scalar, ScalarOp, Use, Uses, Value};

#[derive(Clone, Copy)]
pub struct Total {
    pub op: ScalarOp,
    pub ty: Scalar,
}

impl Total {
    pub fn identity(self) -> Literal {
        let Total { op, ty } = self;
        match op {
            ScalarOp::Min | ScalarOp::Max if ty.is_float() => Literal::from_float(ty, f64::NAN),
            ScalarOp::Min => Literal::from_int(ty, ty.int_range().1),
            ScalarOp::Max => Literal::from_int(ty, ty.int_range().0),
            ScalarOp::And => Literal::from_int(ty, -1),
            ScalarOp::Mul => Literal::from_int(ty, 1),
            _ if ty.is_float() => Literal::from_float(ty, -0.0),
            _ => Literal::from_int(ty, 0),
        }
    }
}

/// The total that each carried value of a `For` is. The error says why one isn't.
pub fn totals(function: &Function, uses: &Uses, inst: Inst, math: Math) -> Result<Vec<Total>, &'static str> {
    let total = |merge| match Chain::follow(function, uses, inst, merge) {
        None => Err("it carries a variable from one pass to the next"),
        Some((_, true)) => Err("its total is checked for overflow, which needs the terms in order"),
        Some((total, _)) if total.ty.is_float() && math != Math::Fast => {
            Err("it reduces floats, which keep their order except under `Math::Fast`")
        }
        Some((total, _)) => Ok(total),
    };
    function.merges(inst).map(total).collect()
}

/// The values that a carried one flows into during a pass.
struct Chain(HashSet<Value>);

impl Chain {
    /// The total, and whether it is checked for overflow.
    fn follow(function: &Function, uses: &Uses, inst: Inst, own: Merge) -> Option<(Total, bool)> {
        let (param, mut users) = (own.param?, HashSet::new());
        let (mut chain, mut pending) = (Chain(HashSet::from([param])), vec![param]);
        while let Some(value) = pending.pop() {
            for &found in uses.of(value) {
                let user = match found {
                    Use::Operand(user) => user,
                    Use::Yield(region) => uses.owner(region)?,
                };
                let next: Vec<Value> = match function.op(user) {
                    _ if user == inst => Vec::new(),
                    op if op.regions().is_empty() => function.results(user).to_vec(),
                    _ => {
                        let merges = function.merges(user).filter(|merge| merge.inputs.contains(&value));
                        merges.flat_map(|merge| merge.param.into_iter().chain([merge.result])).collect()
                    }
                };
                users.insert(user);
                pending.extend(next.into_iter().filter(|&next| chain.0.insert(next)));
            }
        }
        let yielded: Vec<Merge> = function.merges(inst).filter(|merge| chain.has(merge.inputs[1])).collect();
        users.remove(&inst);
        let mut ops = HashSet::new();
        for &user in &users {
            ops.extend(chain.step(function, user)?);
        }
        let op = ops.iter().next().copied().filter(|_| ops.len() == 1 && yielded == [own])?;
        let is_checked = users.iter().any(|&user| function.overflow(user) == Overflow::Fail);
        Some((Total { op, ty: function.scalar(param)? }, is_checked))
    }

    fn has(&self, value: Value) -> bool {
        self.0.contains(&value)
    }

    /// If `user` only passes the total on, the op by which it adds a term, if any.
    fn step(&self, function: &Function, user: Inst) -> Option<Option<ScalarOp>> {
        let (op, has) = (function.op(user), |value| self.has(value));
        let merges_totals = || {
            let mut merges = function.merges(user).filter(|merge| has(merge.result));
            merges.all(|merge| merge.inputs.into_iter().all(has))
        };
        match *op {
            Op::Add(a, b)
            | Op::Mul(a, b)
            | Op::Min(a, b)
            | Op::Max(a, b)
            | Op::And(a, b)
            | Op::Or(a, b)
            | Op::Xor(a, b) => (has(a) != has(b)).then(|| op.scalar()),
            Op::Sub(_, term) => (!has(term)).then_some(Some(ScalarOp::Add)),
            Op::MulAdd(a, b, _) => (!has(a) && !has(b)).then_some(Some(ScalarOp::Add)),
            Op::Select(condition, a, b) => (!has(condition) && has(a) && has(b)).then_some(None),
            Op::If(condition, ..) => (!has(condition) && merges_totals()).then_some(None),
            Op::For { start, end, .. } => (!has(start) && !has(end) && merges_totals()).then_some(None),
            Op::Loop { body, .. } => (!has(function.yields(body)[0]) && merges_totals()).then_some(None),
            _ => None,
        }
    }
}
