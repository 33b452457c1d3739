//! Each row of `docs/subset.md`, against the native function.
#![allow(
    clippy::needless_range_loop,
    clippy::needless_late_init,
    clippy::never_loop,
    reason = "these forms are under test"
)]

use overdub::overdub;

use crate::support::backends::{mutable, shared};
use crate::support::native::agrees;

#[test]
fn literals_take_the_types_that_rustc_infers() {
    #[overdub]
    #[allow(clippy::excessive_precision, clippy::unnecessary_cast, clippy::char_lit_as_u8)]
    fn literals(out: &mut [f64], flag: bool) {
        out[0] = 3_000_000_000 as u64 as f64;
        out[1] = -128i8 as f64 + (-(3) as i64) as f64 + { 1 << 4 } as f64;
        // Through `f64`, this one would round twice.
        out[2] = 1.00000005960464477539062500001 as f32 as f64;
        out[3] = 0.1 as f64 + 7 as f64 + 2.9 as u8 as f64 + 97 as char as u32 as f64 + 1f32 as f64;
        let narrow = 0.1;
        out[4] = (narrow + out[0] as f32) as f64;
        out[5] = (if flag { 0xff } else { 0o7 }) as f64 + !0 as u16 as f64 + u64::MAX as f64 + 'é' as u8 as f64;
    }
    agrees!(literals(mutable(&[0.0; 6]), flag) for flag in [false, true]);
}

#[test]
fn constants_and_statics() {
    const SCALE: f64 = 2.5;
    #[allow(non_upper_case_globals)]
    static offset: i32 = -3;
    #[overdub]
    fn constants(x: f64) -> f64 {
        x * SCALE + std::f64::consts::PI + offset as f64 + f64::EPSILON + <i8>::MIN as f64
    }
    agrees!(constants(1.5));
}

#[test]
fn constants_and_imports_inside_the_body() {
    #[overdub]
    fn local(x: f64) -> f64 {
        use std::f64::consts::*;
        let inner = {
            const GAIN: f64 = 3.0;
            GAIN * x
        };
        const GAIN: f64 = 2.0 * PI;
        inner + GAIN + E
    }
    agrees!(local(1.5));
}

#[test]
fn variables_shadow_and_start_late() {
    #[overdub]
    fn variables(mut x: i32, flag: bool) -> i32 {
        let late;
        if flag {
            late = 1;
        } else {
            let x = 100;
            late = x + 1;
        }
        x += late;
        let _ = x;
        let x = {
            let x = x * 2;
            x + 1
        };
        let mut x: i64 = x as i64;
        for _ in 0..3 {
            x <<= 1;
        }
        x as i32
    }
    agrees!(variables(5, flag) for flag in [false, true]);
}

#[test]
fn two_variables_of_one_spelling_keep_their_hygiene() {
    macro_rules! define {
        ($parameter:ident, $value:expr) => {
            #[overdub]
            fn hygienic($parameter: i32) -> i32 {
                let t = 100;
                println!("{} {}", $value * 2, $value);
                $value * 2 + t
            }
        };
    }
    define!(t, t + 1);
    let outcome = agrees!(hygienic(3));
    assert_eq!((outcome.results.unwrap(), &*outcome.printed), (vec![108.into()], "8 4\n"));
}

#[test]
fn operands_are_evaluated_in_rustcs_order() {
    #[overdub]
    #[allow(unused_assignments)]
    fn order(y: &mut [i32]) -> i32 {
        let mut x = 1;
        y[0] = x + {
            x = 10;
            1
        };
        x += {
            x = 7;
            1
        };
        y[{
            x += 1;
            1
        }] = x;
        y[{
            x *= 2;
            2
        }] += x;
        x.wrapping_add({
            x = 0;
            1
        }) + x
    }
    agrees!(order(mutable(&[0; 3])));
}

#[test]
fn short_circuits_skip_their_right_side() {
    #[overdub]
    fn guarded(n: i32, d: i32) -> bool {
        (d != 0 && n / d > 2) || (d == 0 || n % d == 1) && n > 0
    }
    agrees!(guarded(n, d) for (n, d) in [(0, 0), (9, 0), (9, 2), (3, 2), (4, 2)]);
}

#[test]
fn carried_values_swap_and_rotate() {
    #[overdub]
    #[allow(clippy::manual_swap)]
    fn rotate(n: u32) -> u32 {
        let mut a = 1;
        let mut b = 2;
        let mut c = 3;
        for _ in 0..n {
            let first = a;
            a = b;
            b = c;
            c = first;
        }
        100 * a + 10 * b + c
    }
    let outcomes = agrees!(rotate(n) for n in 0..4_u32);
    assert_eq!(outcomes[1].results, Ok(vec![231_u32.into()]));
}

#[test]
fn ranges_reach_the_ends_of_their_types() {
    #[overdub]
    fn narrow(a: i8, b: i8) -> i32 {
        let mut sum = 0;
        for i in a..=b {
            sum = sum * 3 % 1009 + i as i32;
        }
        for i in a..b {
            sum ^= i as i32;
        }
        sum
    }
    #[overdub]
    fn wide(a: u64, b: u64) -> u64 {
        let mut sum = 0_u64;
        for i in a..=b {
            sum = sum.wrapping_mul(3).wrapping_add(i);
        }
        sum
    }
    agrees!(narrow(a, b) for (a, b) in [(i8::MIN, i8::MAX), (5, 5), (5, 4), (i8::MAX, i8::MAX), (-3, 2)]);
    agrees!(wide(a, b)
        for (a, b) in [(0, 0), (3, 2), (u64::MAX - 2, u64::MAX), (u64::MAX, u64::MAX), (u64::MAX, 0), (1, 9)]);
}

#[test]
fn loops_break_continue_and_return() {
    #[overdub]
    fn search(x: &[i32], wanted: i32, trace: &mut [i32]) -> i32 {
        let mut steps = 0;
        'rows: for i in 0..x.len() {
            if x[i] < 0 {
                continue;
            }
            let mut j = 0;
            while j < i {
                j += 1;
                steps += 1;
                if x[j] == 7 {
                    continue 'rows;
                } else if x[i] + x[j] == wanted {
                    return steps;
                }
                loop {
                    if x[j] > wanted {
                        break 'rows;
                    }
                    if steps % 2 == 0 {
                        trace[j] += 1;
                    } else {
                        break;
                    }
                    steps += 1;
                }
                trace[i] += 10;
            }
            trace[0] += if steps > 20 { break } else { 100 };
        }
        -steps
    }
    let x = [3, -1, 4, 9, 1, 5, 7, 2, 6];
    agrees!(search(shared(&x), wanted, mutable(&[0; 9])) for wanted in -1..20);
}

#[test]
fn a_jump_inside_an_expression_skips_the_rest_of_it() {
    #[overdub]
    fn early(a: i32, y: &mut [i32]) -> i32 {
        y[0] = 100 / (a + if a == 0 { return -1 } else { 0 });
        let found;
        loop {
            if y[0] > 5 && {
                y[1] += 1;
                if y[1] == 3 {
                    return 9;
                }
                true
            } {
                y[0] /= 2;
                continue;
            }
            found = y[0];
            break;
        }
        found
    }
    agrees!(early(a, mutable(&[0, 0])) for a in [0, 1, 10, 50]);
}

#[test]
fn slices_are_cut_chosen_and_iterated() {
    #[overdub]
    fn middle(x: &[u8]) -> &[u8] {
        if x.len() < 2 { x } else { &x[1..x.len() - 1] }
    }
    #[overdub]
    fn total(x: &[u8]) -> u32 {
        let mut sum = 0;
        for &item in x {
            sum += item as u32;
        }
        sum
    }
    #[overdub]
    fn slices(x: &[u8], y: &mut [u8]) -> u32 {
        for item in y.iter_mut() {
            *item += 1;
        }
        let mut rest = middle(x);
        while !rest.is_empty() {
            let tail = &mut y[rest.len()..];
            tail[0] ^= rest[0];
            rest = &rest[1..];
        }
        let mut sum = 0;
        for item in x[..2].iter() {
            sum += item * 2 + *item;
        }
        total(y) + total(&y[..]) + sum as u32
    }
    agrees!(slices(shared(&[1_u8, 2, 3, 4, 5][..n]), mutable(&[9_u8; 4])) for n in 0..=5);
}

#[test]
fn float_methods_through_element_references() {
    #[overdub]
    fn through(x: &[f32], y: &mut [f64]) -> f32 {
        for v in y.iter_mut() {
            *v = v.exp() + v.ln() + v.sin() + v.cos() + v.tanh() + v.sqrt() + v.abs() + v.recip();
        }
        let mut sum = 0.0;
        for v in x {
            sum += v.floor() + v.ceil() * v.trunc() + v.round() / v.round_ties_even() + v.is_nan() as u8 as f32;
        }
        sum
    }
    agrees!(through(shared(&[2.5_f32, -7.25]), mutable(&[0.5, 3.0])));
}

#[test]
fn callees_return_early_and_copy_their_arguments() {
    #[overdub]
    fn half(mut k: u32) -> u32 {
        if k > 100 {
            return 9;
        }
        k /= 2;
        k
    }
    #[overdub]
    fn caller(k: u32) -> u32 {
        half(k) + k
    }
    let outcomes = agrees!(caller(k) for k in [10_u32, 101]);
    assert_eq!([&outcomes[0].results, &outcomes[1].results], [&Ok(vec![15_u32.into()]), &Ok(vec![110_u32.into()])]);
}

#[test]
fn recursion_is_direct_or_mutual() {
    #[overdub]
    fn fib(n: u32) -> u64 {
        if n < 2 { n as u64 } else { fib(n - 1) + fib(n - 2) + (is_even(n) && n > 99) as u64 }
    }
    #[overdub]
    fn is_even(n: u32) -> bool {
        n == 0 || is_odd(n - 1)
    }
    #[overdub]
    fn is_odd(n: u32) -> bool {
        n != 0 && is_even(n - 1)
    }
    assert_eq!(agrees!(fib(12_u32)).results.unwrap(), [144_u64.into()]);
}

#[test]
fn associated_functions_const_functions_and_lifetimes() {
    struct Circle;
    #[overdub]
    impl Circle {
        const TURN: f64 = 6.25;

        fn arc(radius: f64) -> f64 {
            Self::TURN * Self::same(radius)
        }

        fn same(x: f64) -> f64 {
            x
        }
    }
    #[overdub]
    const fn double(x: f64) -> f64 {
        2.0 * x
    }
    #[overdub]
    #[allow(clippy::needless_lifetimes)]
    fn first_arc<'a>(x: &'a [f64]) -> f64 {
        double(Circle::arc(x[0]))
    }
    const { assert!(double(1.0) == 2.0) };
    assert_eq!(agrees!(first_arc(shared(&[2.0]))).results.unwrap(), [25.0.into()]);
}

#[test]
fn printing_keeps_every_format_spec() {
    macro_rules! both {
        ($x:ident $n:ident $items:ident $width:ident: $(($($format:tt)*))*) => {{
            #[overdub]
            fn show($x: f64, $n: i16, $items: &[f32], $width: usize) {
                $(println!($($format)*);)*
                print!("a");
                eprint!("b");
                eprintln!();
            }
            let ($x, $n, $items, $width) = (-1234.5678, -42_i16, &[0.1_f32, 2.0][..], 7_usize);
            assert_eq!(agrees!(show($x, $n, shared($items), $width)).printed, [$(format!($($format)*)),*].join("\n") + "\nab\n");
        }};
    }
    both!(x n items width:
        ("{x} {n:?} {{literal}} {}", "text")
        ("{x:>12.2} {x:+e} {n:#06x} {n:b} {:o} {0:E}", n + 1)
        ("{x:width$.*} {n:01$} {2:}>9}", 1, width, 'c')
        ("{items:.2?} {:#?} {name}", &items[1..], name = x > 0.0)
    );
}
