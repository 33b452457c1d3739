//! Source code that is deep, wide or long.

use overdub::overdub;

use crate::support::typed::same;

#[test]
fn branches_and_loops_nest_200_deep_on_a_small_stack() {
    macro_rules! nested {
        ($x:ident [] $body:block) => { #[overdub] fn deep(mut $x: u32) -> u32 { $body; $x } };
        ($x:ident [$_:tt $($more:tt)*] $body:block) => {
            nested!($x [$($more)*] { if $x > 0 { for _ in 0..1 { $x -= 1; if $x != 999 { for _ in 0..1 $body } } } });
        };
    }
    nested!(x [0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0]
        { x += 1000; });
    let results = || {
        let compiled = overdub::jit(deep).unwrap();
        [7, 60].map(|x| compiled.call(x).unwrap())
    };
    assert_eq!(std::thread::Builder::new().stack_size(2 << 20).spawn(results).unwrap().join().unwrap(), [0, 1010]);
}

#[test]
fn a_match_may_have_more_arms_than_code_may_nest() {
    macro_rules! table {
        ([$($outer:literal)*] $inner:tt) => { table!(@ [] [$($outer)*] $inner); };
        (@ [$($arms:tt)*] [] $_:tt) => {
            #[overdub]
            fn lookup(key: (u8, u8)) -> u8 {
                match key { $($arms)* _ => 0 }
            }
        };
        (@ [$($arms:tt)*] [$first:literal $($rest:literal)*] [$($inner:literal)*]) => {
            table!(@ [$($arms)* $(($first, $inner) => $inner,)*] [$($rest)*] [$($inner)*]);
        };
    }
    table!([0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16] [1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16]);
    same!(lookup(key); for key in [(0, 1), (8, 8), (8, 9), (16, 16), (17, 1), (3, 0)]);
}
