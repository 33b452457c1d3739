//! What random Rust programs have found, cut down.
#![allow(clippy::all, reason = "the forms are under test, whether or not they are good style")]

use overdub::overdub;

use crate::support::typed::same;

#[test]
fn a_failure_in_a_macros_argument_is_placed_at_the_argument() {
    #[overdub]
    fn check(which: u8, a: i32, flags: &[bool]) -> bool {
        match which {
            0 => assert!(flags[1]),
            1 => assert_eq!(1, 10 / a),
            _ => {}
        }
        matches!(10 % a, 0..3)
    }
    same!(check(which, 0, &[true]); for which in 0..3);
}

#[test]
fn a_loop_settles_when_a_jump_leaves_a_temporary_behind() {
    #[overdub]
    fn count(xs: &[i32], mut n: i32) -> Option<i32> {
        while n < 20 {
            n += match &xs[1..] {
                [_, middle @ .., _] => middle.iter().copied().skip(2).sum::<i32>(),
                [only] => {
                    if *only > 7 {
                        3
                    } else {
                        return None;
                    }
                }
                _ => 1,
            };
        }
        Some(n)
    }
    same!(count(xs, 0); for xs in [&[][..], &[0], &[0, 1], &[0, 9], &[1, 2, 3, 4, 5, 6, 7]]);
}

#[test]
fn zip_makes_a_spare_item_only_if_it_cannot_know_the_length() {
    #[overdub]
    fn quotients(x: &[i32], y: &[i32], is_filtered: bool) -> i32 {
        let quotients = x.iter().map(|a| 100 / a);
        if is_filtered {
            quotients.filter(|_| true).zip(y).map(|(a, b)| a + b).sum()
        } else {
            quotients.zip(y).map(|(a, b)| a + b).sum()
        }
    }
    same!(quotients(&[5, 0], &[1], is_filtered); for is_filtered in [false, true]);
}

#[test]
fn a_move_closure_keeps_its_copy_of_an_array_in_memory() {
    #[overdub]
    fn pick(mut short: [u32; 2], i: usize) -> [u32; 4] {
        let mut long = ([1; 40], 2);
        long.0[i] = 5;
        short[i..].fill(3);
        let before = move || short[i % 2] + long.0[i] + long.1;
        let first = before();
        short = [70; 2];
        long = ([800; 40], 9000);
        [first, before(), short[i % 2], long.0[i] + long.1]
    }
    same!(pick([1, 2], i); for i in 0..4);
}
