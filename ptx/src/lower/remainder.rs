//! `%` on floats, exactly, by long division of the mantissas.

use overdub_ir::{Copier, Expr, Inst, Module, Op, Scalar};

const FRACTION_BITS: i128 = 52;
/// A remainder has 53 bits, so it can take this many more at a time.
const SPARE_BITS: i128 = 11;

pub fn remainders(module: &Module) -> Module {
    module.map(|_, function| {
        function.transform(&mut |copier: &Copier<'_>, inst: Inst| {
            let (Op::Rem(x, y), ir) = (copier.op(inst), copier.builder()) else { return None };
            let ty = ir.scalar(x).filter(|ty| ty.is_float())?;
            let [x, y] = [x, y].map(|value| ir.value(value).cast(Scalar::F64));
            Some([remainder(x, y).cast(ty).id()][..].into())
        })
    })
}

/// The mantissa and the biased exponent of a float that is not negative.
fn parts(x: Expr<'_>) -> [Expr<'_>; 2] {
    let exponent = (x.to_bits() >> FRACTION_BITS).max(1);
    [x.to_bits() - ((exponent - 1) << FRACTION_BITS), exponent]
}

fn remainder<'ir>(x: Expr<'ir>, y: Expr<'ir>) -> Expr<'ir> {
    let (ir, dividend, divisor) = (x.builder(), x.abs(), y.abs());
    let is_defined = dividend.lt(f64::INFINITY) & divisor.gt(0.0);
    let divide = || {
        let ([high, from], [low, to]) = (parts(dividend), parts(divisor));
        let rest = ir.repeat(&[(high % low).id(), (from - to).id()], |carried| {
            let (rest, bits) = (ir.value(carried[0]), ir.value(carried[1]));
            let taken = bits.min(SPARE_BITS);
            (bits.gt(SPARE_BITS).id(), [((rest << taken) % low).id(), (bits - taken).id()])
        });
        let last_place = (to << FRACTION_BITS).to_float() * f64::EPSILON;
        [(ir.value(rest[0]).cast(Scalar::F64) * last_place).copysign(x).id()]
    };
    ir.value(ir.if_else(is_defined & dividend.ge(divisor), divide, || [is_defined.select(x, f64::NAN).id()])[0])
}
