use overdub_ir::{Literal, Module, Op, Pass, Result, Rewrite};

/// Fuses a float multiplication into the addition that uses it, and divides by a constant through its reciprocal.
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
        rewrite.run(module)
    }
}
