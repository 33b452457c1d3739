//! Running a math function on a batch of inputs, and making inputs.

use std::fmt::Debug;

use overdub_ir::{Access, Builder, Expr, Literal, Math, Module, Output, Primitive, Type, interpret, math};

use crate::reference::scale;

pub const MODES: [Math; 2] = [Math::Accurate, Math::Fast];

pub trait Float: Primitive + Debug + Into<f64> {
    const DIGITS: i32;
    const MAX_EXPONENT: i32;
    /// The exponent of the least subnormal.
    const LEAST_EXPONENT: i32 = 3 - Self::MAX_EXPONENT - Self::DIGITS;

    fn round_from(x: f64) -> Self;
    fn std_powi(self, n: i32) -> Self;
}

macro_rules! floats {
    ($($float:ident),*) => {$(
        impl Float for $float {
            const DIGITS: i32 = $float::MANTISSA_DIGITS as i32;
            const MAX_EXPONENT: i32 = $float::MAX_EXP;

            fn round_from(x: f64) -> Self {
                x as $float
            }

            fn std_powi(self, n: i32) -> Self {
                std::hint::black_box(self).powi(std::hint::black_box(n))
            }
        }
    )*};
}

floats!(f32, f64);

/// The modes, or only one if `function` has the same definition in both.
pub fn distinct_modes<T: Float>(function: impl for<'ir> Fn(Expr<'ir>, Expr<'ir>) -> Expr<'ir>) -> Vec<Math> {
    let ir = Builder::new("once", [T::TYPE.into(), T::TYPE.into()]);
    let result = function(ir.param(0), ir.param(1)).id();
    let module = Module::new(ir.finish([result]));
    let mut modes = MODES.to_vec();
    modes.dedup_by_key(|math| math::expand(&module, *math).to_string());
    modes
}

/// `function` of each pair, in one run of the interpreter.
pub fn run<T: Float, U: Primitive>(
    math: Math,
    inputs: &[(T, U)],
    function: impl for<'ir> Fn(Expr<'ir>, Expr<'ir>) -> Expr<'ir>,
) -> Vec<T> {
    let views = [(T::TYPE, Access::Shared), (U::TYPE, Access::Shared), (T::TYPE, Access::Mutable)];
    let ir = Builder::new("batch", views.map(|(element, access)| Type::view(element, access)));
    ir.for_range(ir.emit_literal(0u64), ir.param(0).length(), &[], |index, _| {
        ir.param(2).store(index, function(ir.param(0).load(index), ir.param(1).load(index)));
        []
    });
    // Left to itself, the interpreter would use the accurate definitions in both modes.
    let module = math::expand(&Module::new(ir.finish([])), math);
    assert!(
        !module
            .entry()
            .walk(module.entry().body())
            .any(|inst| { module.entry().op(inst).scalar().is_some_and(|op| op.is_math()) })
    );
    let (left, right): (Vec<T>, Vec<U>) = inputs.iter().copied().unzip();
    let mut results = vec![T::default(); inputs.len()];
    let arguments = &mut [left[..].into(), right[..].into(), (&mut results[..]).into()];
    interpret(&module, math, arguments, &mut Output::Standard).unwrap();
    results
}

/// Whether the bits are equal, or both are NaN.
pub fn same<T: Float>(a: T, b: T) -> bool {
    Literal::from(a) == Literal::from(b) || (a.into().is_nan() && b.into().is_nan())
}

/// `x` and the `reach` floats on each side of it.
pub fn around<T: Float>(x: f64, reach: i64) -> impl Iterator<Item = f64> {
    let bits = Literal::from(T::round_from(x)).bits();
    (-reach..=reach).filter_map(move |step| Literal::from_bits(T::TYPE, bits.wrapping_add_signed(step)).as_float())
}

/// A linear congruential generator with a fixed seed.
#[derive(Default)]
pub struct Random(u128);

impl Random {
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0 = self.0.wrapping_mul(5u128.pow(55)).wrapping_add(1);
        low + (high - low) * scale((self.0 >> 64) as f64, -64)
    }

    pub fn many(&mut self, count: usize, low: f64, high: f64) -> Vec<f64> {
        (0..count).map(|_| self.between(low, high)).collect()
    }

    /// One number from each binade, subnormal ones included, with either sign.
    pub fn in_each_binade<T: Float>(&mut self) -> Vec<f64> {
        let number = |exponent| scale(self.between(1.0, 1.999), exponent).copysign(self.between(-1.0, 1.0));
        (T::LEAST_EXPONENT..T::MAX_EXPONENT).map(number).collect()
    }

    /// As [`Random::in_each_binade`], but thinned out where a number is neither near 1 nor near an end of the range.
    pub fn across_the_range<T: Float>(&mut self) -> Vec<f64> {
        let is_kept = |exponent: i32| !(70..T::MAX_EXPONENT - 10).contains(&exponent.abs()) || exponent % 16 == 0;
        let numbers = self.in_each_binade::<T>().into_iter().zip(T::LEAST_EXPONENT..);
        numbers.filter(|&(_, exponent)| is_kept(exponent)).map(|(number, _)| number).collect()
    }
}
