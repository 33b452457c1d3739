//! The math functions: their error bounds and their special cases, for both float types and both modes.

#[path = "math/accuracy.rs"]
mod accuracy;
#[path = "math/exact.rs"]
mod exact;
#[path = "math/harness.rs"]
mod harness;
#[path = "math/reference.rs"]
mod reference;
#[path = "math/wide.rs"]
mod wide;

macro_rules! for_both_types {
    ($($module:ident::$test:ident,)*) => {$(
        mod $test {
            #[test]
            fn single() {
                crate::$module::$test::<f32>();
            }

            #[test]
            fn double() {
                crate::$module::$test::<f64>();
            }
        }
    )*};
}

for_both_types! {
    accuracy::exp,
    accuracy::ln,
    accuracy::trigonometric,
    accuracy::tanh,
    accuracy::powf,
    accuracy::exp2_and_exp_m1,
    accuracy::other_logarithms,
    accuracy::inverse_trigonometric,
    accuracy::sinh_and_cosh,
    accuracy::inverse_hyperbolic,
    accuracy::cbrt,
    accuracy::atan2_and_hypot,
    exact::special_cases_match_std,
    exact::special_pairs_match_std,
    exact::exact_cases_are_exact,
    exact::a_constant_exponent_changes_no_bit,
    exact::powi_has_the_bits_of_std,
}
