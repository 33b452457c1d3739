//! std's float functions, for the ops that compiled code calls instead of computing.

use overdub_ir::{Scalar, ScalarOp};

macro_rules! functions {
    ($($op:ident |$a:ident $(, $b:ident: $second:ty)*| $body:expr;)*) => {
        /// The address of a C function that does `op` on floats of type `ty`.
        pub fn address(op: ScalarOp, ty: Scalar) -> Option<*const u8> {
            match (op, ty) {
                $(
                    (ScalarOp::$op, Scalar::F32) => functions!(@one f32, $a $(, $b: $second)* => $body),
                    (ScalarOp::$op, Scalar::F64) => functions!(@one f64, $a $(, $b: $second)* => $body),
                )*
                _ => None,
            }
        }
    };
    (@one $float:ty, $a:ident $(, $b:ident: $second:ty)* => $body:expr) => {{
        type Float = $float;
        extern "C" fn function($a: Float $(, $b: $second)*) -> Float {
            $body
        }
        Some(function as *const u8)
    }};
}

functions! {
    Rem |a, b: Float| a % b;
    Exp |a| a.exp();
    Ln |a| a.ln();
    Sin |a| a.sin();
    Cos |a| a.cos();
    Tanh |a| a.tanh();
    Powi |a, b: i32| a.powi(b);
    Powf |a, b: Float| a.powf(b);
    Exp2 |a| a.exp2();
    ExpM1 |a| a.exp_m1();
    Ln1p |a| a.ln_1p();
    Log2 |a| a.log2();
    Log10 |a| a.log10();
    Tan |a| a.tan();
    Asin |a| a.asin();
    Acos |a| a.acos();
    Atan |a| a.atan();
    Atan2 |a, b: Float| a.atan2(b);
    Sinh |a| a.sinh();
    Cosh |a| a.cosh();
    Asinh |a| a.asinh();
    Acosh |a| a.acosh();
    Atanh |a| a.atanh();
    Cbrt |a| a.cbrt();
    Hypot |a, b: Float| a.hypot(b);
    MulAdd |a, b: Float, c: Float| a.mul_add(b, c);
    Floor |a| a.floor();
    Ceil |a| a.ceil();
    Trunc |a| a.trunc();
    RoundTiesEven |a| a.round_ties_even();
}

/// The C functions that Cranelift calls on a CPU without the instruction.
pub fn library_calls() -> impl Iterator<Item = (String, *const u8)> {
    let names = [
        ("fma", ScalarOp::MulAdd),
        ("floor", ScalarOp::Floor),
        ("ceil", ScalarOp::Ceil),
        ("trunc", ScalarOp::Trunc),
        ("nearbyint", ScalarOp::RoundTiesEven),
    ];
    let variants = |(name, op)| {
        [("f", Scalar::F32), ("", Scalar::F64)].map(|(suffix, ty)| Some((format!("{name}{suffix}"), address(op, ty)?)))
    };
    names.into_iter().flat_map(variants).flatten()
}
