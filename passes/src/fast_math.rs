use std::collections::HashSet;

use overdub_ir::{Copier, Function, Inst, Literal, Module, Op, Pass, Region, Result, Rewrite};

/// Fuses a float multiplication into the addition that uses it, and divides through the reciprocal of a divisor
/// that is a constant, or comes from outside the loop.
///
/// Results change by a rounding. NaN and infinity are not assumed away.
#[derive(Clone, Copy, Debug)]
pub struct FastMath;

impl Pass for FastMath {
    fn name(&self) -> &str {
        "fast math"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let rewrite = Rewrite::new("fast math", |op, ir| {
            let ty = ir.scalar(*op.operands().first()?).filter(|ty| ty.is_float())?;
            let product = |value| match ir.definition(value)? {
                Op::Mul(a, b) => Some((ir.value(a), b)),
                _ => None,
            };
            match op {
                Op::Add(a, b) => [(a, b), (b, a)]
                    .into_iter()
                    .find_map(|(term, addend)| product(term).map(|(x, y)| x.mul_add(y, addend))),
                Op::Sub(a, b) => product(a)
                    .map(|(x, y)| x.mul_add(y, -ir.value(b)))
                    .or_else(|| product(b).map(|(x, y)| (-x).mul_add(y, a))),
                Op::Div(a, b) => {
                    let reciprocal = Literal::from_float(ty, ir.constant(b)?.recip()).as_float()?;
                    // A reciprocal near the ends of the type's range has lost bits, or overflowed.
                    (1e-30..1e30).contains(&reciprocal.abs()).then(|| ir.value(a) * reciprocal)
                }
                _ => None,
            }
        });
        rewrite.run(&module.map(|_, function| without_repeated_divisions(function)))
    }
}

/// What depends only on the divisor is left for [`Hoist`](crate::Hoist).
fn without_repeated_divisions(function: &Function) -> Function {
    let mut divisions = HashSet::new();
    find_repeated_divisions(function, function.body(), None, &mut divisions);
    function.transform(&mut |copier: &Copier<'_>, inst: Inst| {
        let Op::Div(dividend, divisor) = divisions.contains(&inst).then(|| copier.op(inst))? else { return None };
        let (dividend, divisor) = (copier.builder().value(dividend), copier.builder().value(divisor));
        // Scaling keeps the reciprocal a normal number, where the divisor is near either end of its range.
        let (size, huge, step) = (divisor.abs(), 2.0_f64.powi(120), 2.0_f64.powi(64));
        let if_not_tiny = size.gt(huge).select(divisor.like(step.recip()), 1.0);
        let scale = size.lt(huge.recip()).select(divisor.like(step), if_not_tiny);
        Some([(dividend * (1.0 / (divisor * scale)) * scale).id()].into_iter().collect())
    })
}

/// `in_loop` has the regions around `region` up to the body of the innermost loop, if there is one.
fn find_repeated_divisions(function: &Function, region: Region, in_loop: Option<&[Region]>, found: &mut HashSet<Inst>) {
    let in_loop = in_loop.map(|regions| [regions, &[region]].concat());
    for &inst in function.insts(region) {
        let op = function.op(inst);
        if let (&Op::Div(_, divisor), Some(regions)) = (op, &in_loop)
            && function.scalar(divisor).is_some_and(|ty| ty.is_float())
            && function.literal(divisor).is_none()
            && !regions.contains(&function.home(divisor))
        {
            found.insert(inst);
        }
        let around = if matches!(op, Op::For { .. } | Op::Loop { .. }) { Some(&[][..]) } else { in_loop.as_deref() };
        op.regions().into_iter().for_each(|inner| find_repeated_divisions(function, inner, around, found));
    }
}
